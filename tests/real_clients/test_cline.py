"""The installed plugin in Cline's command line."""

import json
import sys
from decimal import Decimal
from pathlib import Path

import pytest

from real_clients import scenes
from real_clients.rig import call, say, thinking
from real_clients.scenes import CAUSE, FIRST_RULE, MIDDLE_RULE, assert_valid, cost_usd, cuts_in, listing, suite

TOOLS = ("count_tokens", "annotate_groups", "check_spend")


@pytest.fixture(autouse=True)
def installed(rig):
    rig.command("install", "cline")


def shell(*commands, **step):
    return call("run_commands", commands=commands, **step)


def work(turns):
    return [thinking(shell(listing(turn))) for turn in turns]


def test_cline_gets_whole_replies_about_its_own_conversation(rig):
    rig.cline("Another conversation", [])
    earlier = set(rig.home.glob(".cline/data/sessions/*/*.messages.json"))
    # So many groups that the reply is as long as one gets.
    history = [{"role": role, "content": f'Say "{number}"'} for number in range(400) for role in ("user", "assistant")]
    (rig.project / "history.json").write_text(json.dumps(history))
    steps = [call(f"token-budget__{tool}", transcript="current") for tool in TOOLS]
    run = rig.cline(
        "What fills my context?", [*steps, call("token-budget__annotate_groups", transcript="history.json")]
    )

    *replies, longest = (json.loads(json.loads(result)["content"][0]["text"]) for result in run.results)
    (log,) = set(rig.home.glob(".cline/data/sessions/*/*.messages.json")) - earlier
    assert {reply["transcript"] for reply in replies} == {str(log)}
    assert replies[-1]["cost_usd"] == replies[-1]["client_cost_usd"] > 0
    assert longest["group_count"] == 800


def test_200_turns_stay_within_the_budget_and_keep_the_rules(rig):
    rig.configure("[live]\nbudget_tokens = 50_000\ntarget_tokens = 20_000")
    first = rig.cline(FIRST_RULE, work(range(100)))
    (session,) = rig.home.glob(".cline/data/sessions/*")
    cuts = cuts_in(first.turns)
    first_cut = json.dumps(first.turns[cuts[0]]["body"])
    lines = (f"Shelf 3 has box {n} with the label {(n + 7) ** 3 * 14} " for n in range(60))
    lost = next(line for line in lines if line not in first_cut)
    recall = call("token-budget__recall", query=lost)
    keys = [[None, "Ask anything"], [MIDDLE_RULE, "All finished"]]  # Only the terminal interface resumes a session.
    second = rig.cline_terminal(keys, [*work(range(100, 200)), recall, say("All finished")], "--id", session.name)

    records = first.records + second.records
    assert len(records) == 203
    assert max(record["tokens"] for record in records) <= 50_000
    for record in records:
        assert_valid(record)
    assert 4 <= len(cuts) + len(cuts_in(second.turns)) <= 16
    assert FIRST_RULE in second.last_text and MIDDLE_RULE in second.last_text
    assert lost not in json.dumps(second.requests[0]) and lost in second.results[-1]


def test_a_subagent_is_compacted_and_capped_too(rig):
    rig.configure("run_cap_usd = 0.5\nlive.budget_tokens = 22_000")
    steps = [call("spawn_agent", systemPrompt="You look.", task=FIRST_RULE), *work(range(20))]
    run = rig.cline("Hand it over", [*steps, shell("true", output_tokens=50_000), *work(range(5))], "--act")
    assert len(run.records) == 22
    assert cuts_in(run.records[2:]) and FIRST_RULE in run.last_text
    assert "cap of $0.50" in run.output


def test_clines_own_compaction_does_not_start_on_what_was_cut(rig):
    (rig.project / "big.txt").write_text("".join(f"Line {n} of the long file\n" for n in range(300)))
    steps = [shell(*[f"cat big.txt # {turn}"] * 6) for turn in range(22)]
    run = rig.cline(FIRST_RULE, steps, "--model", "claude-haiku-4-5")
    assert len(run.records) == 23 and cuts_in(run.turns)
    assert not list(rig.home.glob(".cline/data/sessions/*/*.compaction.json"))


def test_a_cap_is_passed_by_one_reply_at_most_and_the_person_sees_why(rig):
    rig.command("cap", "1")
    run = rig.cline("Work on it", [shell(f"echo {number}", output_tokens=30_000) for number in range(20)])
    assert Decimal("0.9") < sum(map(cost_usd, run.records)) <= 1 + Decimal("0.30")
    assert "cap of $1" in run.output


def test_output_is_excerpted_with_its_exit_code_and_can_be_recalled(rig):
    settings = rig.home / ".cline/data/settings/cline_mcp_settings.json"
    other = {"command": sys.executable, "args": [str(Path(__file__).with_name("noisy_server.py"))], "timeout": 60}
    settings.write_text(json.dumps({"mcpServers": json.loads(settings.read_text())["mcpServers"] | {"other": other}}))
    recall = call("token-budget__recall", handle="LAST_HANDLE", query="test_case_77")
    run = rig.cline(
        "Run the tests", [shell(suite(1_000, 3), "echo fine"), recall, call("other__fetch_log", lines=1_000)]
    )
    excerpt, recalled, fetched = run.results
    failed, fine = json.loads(excerpt)
    assert CAUSE in failed["result"] and len(failed["result"]) < 2_000
    assert (failed["error"], fine["result"]) == ("Command exited with code 3", "fine\n")
    assert "test_case_77 PASSED" in recalled
    assert "TimeoutError" in fetched and len(fetched) < 2_000


@pytest.mark.parametrize("signal", ["SIGKILL", "SIGSTOP"])
def test_a_killed_or_hung_process_is_replaced_and_the_prefix_stays(rig, signal):
    rig.configure("live.budget_tokens = 30_000")
    run = rig.cline("Go on", [*work(range(25)), shell(scenes.signal_our_process(signal)), shell("echo after")])
    assert "signalled" in run.results[-2]
    assert cuts_in(run.turns)
    assert run.turns[-1]["extends"] and run.turns[-2]["extends"]


@pytest.mark.parametrize("command", [scenes.MISSING, scenes.HUNG], ids=["missing", "hung"])
def test_without_our_process_the_client_works_and_the_person_is_told_once(rig, command):
    scenes.break_shim(rig.home / ".cline/plugins/token-budget.js", command)
    run = rig.cline("Go on", work(range(7)))
    assert len(run.results) == 7
    assert run.output.count("Off: nothing is compacted") == 1
