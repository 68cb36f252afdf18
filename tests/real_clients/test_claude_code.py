"""The installed mod in the real client: its tools, compaction and caps, and what happens when it fails."""

import base64
import json
import re
from decimal import Decimal
from pathlib import Path

import pytest

from real_clients import scenes
from real_clients.rig import PLUGIN, call, say, thinking, together
from real_clients.scenes import CAUSE, FIRST_RULE, MIDDLE_RULE, assert_valid, cost_usd, cuts_in, listing, suite
from token_budget import check_spend

SERVER = "mcp__plugin_token-budget_token-budget"
OURS = f"{SERVER}__"
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="


@pytest.fixture(autouse=True)
def installed(rig):
    rig.command("install", "claude-code")


def logs(rig):
    return sorted(rig.home.glob(".claude/projects/*/*.jsonl"), key=lambda path: path.stat().st_mtime)


def work(turns):
    return [thinking(call("Bash", command=listing(turn))) for turn in turns]


def agent(**options):
    task = {"description": "Look", "prompt": FIRST_RULE, "subagent_type": "general-purpose"}
    return call("Agent", run_in_background=False, **task, **options)


def test_the_mod_passes_the_clients_checks(rig):
    rig.claude_plugin("validate", PLUGIN)


def test_the_tools_replies_arrive_whole_and_current_follows_clear(rig):
    tools = ("count_tokens", "annotate_groups", "check_spend")
    steps = [say("Hi"), say("Hi again"), *(call(OURS + tool, transcript="current") for tool in tools)]
    run = rig.claude(["Before", "/clear", "After", "What fills my context?"], steps, allowed=SERVER)
    counted, annotated, spent = map(json.loads, run.results)
    (path,) = {reply["transcript"] for reply in (counted, annotated, spent)}
    assert '"content":"After"' in Path(path).read_text()
    assert annotated["by_kind"]["tool_definitions"] > 5_000
    assert spent["cost_usd"] > 0


@pytest.mark.parametrize("summary", [True, False])
def test_200_turns_stay_within_the_budget_and_keep_the_rules(rig, summary):
    rig.configure(f"[live]\nbudget_tokens = 50_000\ntarget_tokens = 28_000\nsummary = {str(summary).lower()}")
    run = rig.claude([FIRST_RULE, MIDDLE_RULE], [*work(range(100)), say("Half done."), *work(range(100, 200))])
    assert len(run.turns) == 202
    assert max(record["tokens"] for record in run.turns) <= 50_000 + scenes.TURN_TOKENS
    for record in run.records:
        assert_valid(record)
    cuts = cuts_in(run.turns)
    assert 4 <= len(cuts) <= 12
    assert len(run.records) - len(run.turns) == (len(cuts) if summary else 0)
    assert all(run.turns[index]["tokens"] <= 28_000 for index in cuts)
    assert [run.last_text.count(words) for words in (FIRST_RULE, MIDDLE_RULE, "client's own summary")] == [
        1,
        1,
        summary,
    ]

    first_cut = json.dumps(run.turns[cuts[0]]["body"])
    lost = next(words for n in range(60) if (words := f"box {n} with the label {(n + 7) ** 3 * 14} ") not in first_cut)
    resumed = rig.claude(["Carry on"], [call(OURS + "recall", query=f"Shelf 3 has {lost}")], "--continue")
    before = json.dumps(resumed.requests[0]["messages"])
    assert_valid(resumed.records[0])
    assert abs(resumed.records[0]["tokens"] - run.turns[-1]["tokens"]) < 3_000
    assert FIRST_RULE in before and MIDDLE_RULE in before
    assert lost not in before and lost in resumed.results[-1]

    counted = json.loads(rig.command("annotate", str(logs(rig)[-1]), "--json"))
    assert abs(counted["tokens"] - resumed.records[-1]["tokens"]) < 500


def test_a_subagent_is_compacted_too(rig):
    rig.configure("[live]\nbudget_tokens = 35_000")
    run = rig.claude(["Delegate"], [agent()], agent_steps=work(range(40)))
    own = [record for record in run.records if record["agent"] and not record["is_summary"]]
    assert len(own) == 41
    assert max(record["tokens"] for record in own) <= 35_000 + scenes.TURN_TOKENS
    assert cuts_in(own)
    assert FIRST_RULE in json.dumps(own[-1]["body"]["messages"])


def test_the_clients_own_earlier_trigger_stands(rig):
    rig.environment |= {"CLAUDE_CODE_AUTO_COMPACT_WINDOW": "100000", "CLAUDE_AUTOCOMPACT_PCT_OVERRIDE": "40"}
    run = rig.claude([FIRST_RULE], work(range(30)))
    assert max(record["tokens"] for record in run.turns) <= 32_000 + scenes.TURN_TOKENS
    assert FIRST_RULE in run.last_text


@pytest.mark.parametrize("summary", [True, False])
def test_compact_keeps_its_focus_the_skills_and_a_latest_image(rig, summary):
    rig.configure(f"live.summary = {str(summary).lower()}")
    skill = rig.project / ".claude/skills/tidy/SKILL.md"
    skill.parent.mkdir(parents=True)
    skill.write_text("---\nname: tidy\ndescription: Tidies up\n---\nSort the imports last of all.")
    (rig.project / "dot.png").write_bytes(base64.b64decode(PIXEL))
    steps = [
        call("Skill", skill="tidy"),
        call("Bash", command="echo The walrus sleeps; " + listing(99)),
        *work(range(20)),
    ]
    steps += [
        say("Seen."),
        *work(range(20, 30)),
        call("Read", file_path=str(rig.project / "dot.png")),
        say("Seen too."),
    ]
    run = rig.claude([FIRST_RULE, "/compact walrus", "Go on", "/compact walrus", "Last"], steps)
    resumed = rig.claude(["Again"], [], "--continue")
    for each in (run, resumed):
        assert_valid(each.records[-1])
        assert each.records[-1]["tokens"] < 0.8 * run.turns[-2]["tokens"]
        assert each.last_text.count("Sort the imports last of all.") == 1
        assert all(words in each.last_text for words in (FIRST_RULE, "The walrus sleeps", '"type": "image"'))


@pytest.mark.parametrize("summary", [True, False])
def test_what_the_client_attached_to_old_prompts_goes_at_a_cut(rig, summary):
    rig.configure(f"live.summary = {str(summary).lower()}")
    (rig.project / "CLAUDE.md").write_text("Indent with tabs.")
    (rig.project / "a.txt").write_text("".join(f"Mentioned line {n} of the file\n" for n in range(900)))
    prompts = ["Look at @a.txt", "/token-budget:spend", "And on", "/compact", "Go on"]
    run = rig.claude(prompts, [*work(range(8)), say("Seen."), *work(range(8, 12))])
    assert "Mentioned line 800" in json.dumps(run.requests[0])
    wanted = {"Look at @a.txt": 1, "Indent with tabs.": 1, "# Environment": 1, "Mentioned line 800": 0, "has cost $": 0}
    assert {words: run.last_text.count(words) for words in wanted} == wanted


def test_a_compaction_that_changes_nothing_says_so(rig):
    rig.configure("live.summary = false")
    assert "nothing changed" in rig.claude(["Hello", "/compact"], []).output


def test_a_cap_is_passed_by_one_reply_at_most_with_subagents_running(rig):
    costly = [call("Bash", output_tokens=30_000, command="true") | {"seconds": 0.3}] * 20
    prompts = ["/token-budget:cap 2", "Work", "Keep going"]
    run = rig.claude(prompts, [together(agent(), agent(), agent(), agent())], agent_steps=costly)
    total_usd = sum(map(cost_usd, run.records))
    assert len({record["agent"] for record in run.records}) > 2
    assert Decimal("1.8") < total_usd <= 2 + Decimal("0.30")
    assert "cap of $2" in run.output
    assert rig.claude(["Keep going"], [], "--continue").records == []
    assert rig.claude(["stop me at $20", "Keep going"], [], "--continue").records


def test_a_summary_that_would_pass_the_cap_is_not_bought(rig):
    run = rig.claude(
        [FIRST_RULE, "/token-budget:cap 0.01", "/compact", "/token-budget:cap off", "Go on"], work(range(15))
    )
    assert not any(record["is_summary"] for record in run.records)
    assert run.turns[-1]["tokens"] < run.turns[-2]["tokens"] - 3_000


def test_slash_commands_call_no_model_and_stay_out_of_the_context(rig):
    run = rig.claude(["Hello", "/token-budget:context", "/token-budget:spend", "/token-budget:cap", "Bye"], [])
    assert len(run.records) == 2
    for words in ("The context holds about", "This conversation has cost $0.0"):
        assert words in run.output and words not in run.last_text


@pytest.mark.parametrize("rule", [None, "ask", "deny"])
def test_recall_needs_no_approval_unless_a_rule_says_so(rig, rule):
    settings = json.dumps({"permissions": {rule: [OURS + "recall"]} if rule else {}})
    steps = [call("Bash", command=suite(2_000)), call(OURS + "recall", handle="LAST_HANDLE", query="test_case_77")]
    assert ("test_case_77 PASSED" in rig.claude(["Go"], steps, "--settings", settings).results[-1]) == (rule is None)


@pytest.mark.parametrize("signal", ["SIGKILL", "SIGSTOP"])
def test_a_killed_or_hung_process_is_replaced(rig, signal):
    steps = [call("Bash", command=scenes.signal_our_process(signal)), call("Bash", command=suite(2_000, 1))]
    signalled, excerpt = rig.claude(["Go"], steps).results
    assert "signalled" in signalled and CAUSE in excerpt


@pytest.mark.parametrize("command", [scenes.MISSING, scenes.HUNG], ids=["missing", "hung"])
def test_without_our_process_the_client_works_and_the_person_is_told_once(rig, command):
    scenes.break_shim(rig.home / ".claude/skills/token-budget/hooks/mod.js", command)
    run = rig.claude(["Go", "/compact", "Go on"], work(range(3)))
    assert len(run.turns) == 5
    assert "client's own summary" in run.last_text
    assert run.output.count("Off: nothing is compacted") == 1


def test_a_broken_config_is_told_once(rig):
    rig.configure("not TOML")
    run = rig.claude(["Go"], [call("Bash", command=suite(500))] * 2)
    assert [len(result.splitlines()) for result in run.results] == [500, 500]
    assert run.output.count("is not valid TOML") == 1


def test_without_the_mod_the_client_and_the_tools_work_and_a_cap_holds(rig):
    hooks = rig.home / ".claude/skills/token-budget/hooks/hooks.json"  # The real switch is a machine-wide policy.
    hooks.write_text(json.dumps({"hooks": json.loads(hooks.read_text())["hooks"]}))
    steps = [call("Bash", command=suite(500)), call(OURS + "count_tokens", text="Hello"), say("Done")]
    steps += [call("Bash", output_tokens=200_000, command="sleep 0.3"), say("Done")]
    run = rig.claude(["Go", "stop me at $1", "Go on", "And on"], steps, allowed=f"Bash,{SERVER}")
    assert len(run.results[0].splitlines()) == 500
    assert json.loads(run.results[1])["tokens"]
    assert run.output.count("the mod is not running") == 1
    assert "cap of $1.00" in run.output and len(run.records) == 5


def test_with_all_hooks_forbidden_the_client_and_the_tools_work(rig):
    steps = [call("Bash", command=suite(500)), call(OURS + "count_tokens", text="Hello")]
    run = rig.claude(["Go"], steps, "--settings", '{"disableAllHooks": true}', allowed=f"Bash,{SERVER}")
    assert len(run.results[0].splitlines()) == 500
    assert json.loads(run.results[1])["tokens"]


def test_uninstall_leaves_the_client_as_it_was(rig):
    assert "token-budget" in json.dumps(rig.claude(["Hello"], []).requests)
    rig.command("uninstall", "claude-code")
    assert "token-budget" not in json.dumps(rig.claude(["Hello"], []).requests)
    assert not (rig.home / ".claude/skills").exists()


def test_a_compacted_copy_resumes_smaller_and_valid(rig):
    compact = call(OURS + "compact_messages", transcript="current", budget_tokens=24_000, resumable=True)
    steps = [*work(range(40)), say("It is in db.py."), compact]
    before = rig.claude([FIRST_RULE, "Now shrink this"], steps, allowed=f"Bash,{SERVER}")
    after = rig.claude(["Carry on"], [], *json.loads(before.results[-1])["resume"].split()[1:])
    assert_valid(after.records[0])
    assert len(after.last_text) < len(before.last_text) / 3
    assert FIRST_RULE in after.last_text


def test_spend_equals_the_clients_own_total_across_a_subagent_and_a_compaction(rig):
    run = rig.claude(["Start", "Go on", "/compact", "Last"], [agent(), say("First"), say("Second")])
    (log,) = logs(rig)
    total_usd = json.loads(run.output.splitlines()[-1])["total_cost_usd"]
    assert float(check_spend(transcript=log).cost_usd) == pytest.approx(total_usd)


def test_the_terminal_shows_the_status_and_words_typed_during_a_turn_survive_a_cut(rig):
    rig.configure("live.budget_tokens = 30_000")
    steps = [*work(range(3)), call("Bash", command="sleep 5"), *work(range(3, 25)), say("All finished")]
    keys = [
        [None, "token-budget:"],
        ["stop me at $5", "stops at"],
        [FIRST_RULE, "sleep 5"],
        [MIDDLE_RULE, "All finished"],
    ]
    run = rig.claude_terminal(keys, steps)
    assert "stop me" not in run.last_text
    assert re.search(r"token-budget: context \d+% of 30k · \$0\.\d\d of \$5\.00", run.output.split("\f")[-2])
    assert "Compacted from about" in run.output and "quoted data" not in run.output
    assert cuts_in(run.turns) and run.last_text.count(MIDDLE_RULE) == 1
