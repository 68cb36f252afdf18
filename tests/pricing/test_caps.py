"""Caps on clients' conversations: who sets them, what they follow, and what they are set against."""

import argparse
import hashlib
import json
import re
import subprocess
import sys
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import pytest

from token_budget import InputError, Workspace, check_spend, compact_messages, record_usage
from token_budget.spend.conversations import ConversationGuard
from token_budget.spend.verdict import Call, dollars
from token_budget_server.cli.cap import add_options

pytestmark = pytest.mark.usefixtures("house")


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def spend(name, cost_usd, project=None, days_ago=0):
    """Add a reply to a Claude Code log in the client's own folder."""
    project = str(project or Path.cwd())
    log = Path.home() / ".claude/projects" / re.sub(r"\W|_", "-", project) / f"{name}.jsonl"
    log.parent.mkdir(parents=True, exist_ok=True)
    number = len(log.read_text().splitlines()) if log.exists() else 0
    usage = {"input_tokens": 0, "output_tokens": round(cost_usd * 100_000)}
    reply = {"id": f"msg_{name}{number}", "role": "assistant", "model": "house", "usage": usage, "content": "Done."}
    common = {"sessionId": name, "cwd": project, "timestamp": (datetime.now(UTC) - timedelta(days_ago)).isoformat()}
    with log.open("a") as file:
        for at, message in enumerate(({"role": "user", "content": "Go on. " * 50}, reply), number):
            ids = {"uuid": f"{name}-{at}", "parentUuid": f"{name}-{at - 1}" if at else None}
            print(json.dumps({"type": message["role"], "message": message, **ids, **common}), file=file)
    return log


def guard(log):
    return ConversationGuard(Workspace(), log.stem, log)


def assistant_asks(log, **arguments):
    return check_spend(transcript=log, workspace=replace(Workspace(), roots=(Path.cwd(),)), **arguments)


@pytest.fixture
def cap(capsys):
    def run(*words):
        add_options(parser := argparse.ArgumentParser())
        options = parser.parse_args([*words, "--json"])
        assert options.handler(options) == 0
        shown = json.loads(capsys.readouterr().out)
        return shown["run_cap_usd"], shown["daily_cap_usd"]

    return run


def test_amounts_are_rounded_for_reading():
    amounts = {
        "0": "$0.00",
        "1234.567": "$1,234.57",
        "0.6579476": "$0.66",
        "0.125": "$0.125",
        "0.0000123456": "$0.0000123",
    }
    assert {amount: dollars(Decimal(amount)) for amount in amounts} == amounts


def test_a_plugin_enforces_no_cap_that_nobody_set():
    log = spend("a", 99)
    assert not guard(log).check(Decimal(99), Call("house", 1_000)).stop
    advice = check_spend(transcript=log)
    assert (advice.stop, advice.enforced, "only advice" in advice.reason) == (True, False, True)


def test_a_default_cap_is_called_advice_beside_one_that_is_set(cap):
    spend("other", 60)
    log = spend("a", 12)
    assert "only advice" in assistant_asks(log, run_cap_usd=20).reason
    cap("off", "--daily", "30")
    assert assistant_asks(log).reason == "The daily cap of $30.00 is reached: $72.00 spent."


def test_a_period_shows_only_a_cap_that_is_set(cap):
    spend("a", 60)
    week = check_spend(period="week")
    assert (week.stop, week.daily_cap_usd, week.remaining_usd) == (False, None, None)
    cap("--daily", "70")
    assert check_spend(period="week").remaining_usd == 10


def test_a_bare_check_shows_todays_logs_which_stop_no_run():
    spend("a", 60)
    bare = check_spend()
    assert (bare.daily_cost_usd, bare.cost_usd, bare.stop, "$60.00" in bare.warnings[0]) == (60, 0, False, True)
    assert check_spend(model="house", next_input_tokens=10).daily_cost_usd == 0
    record_usage(model="house", usage={"input_tokens": 0, "output_tokens": 100_000})
    assert (check_spend().daily_cost_usd, check_spend().stop) == (61, False)


@pytest.mark.parametrize(
    "arguments",
    [
        {"run_cap_usd": 5},
        {"daily_cap_usd": 5},
        {"run": "current", "run_cap_usd": 5},
        {"period": "today", "daily_cap_usd": 5},
    ],
)
def test_a_cap_that_is_not_saved_says_so(arguments):
    assert "not saved" in check_spend(**arguments).warnings[-1]
    record_usage(model="house", usage={"input_tokens": 1, "output_tokens": 1})
    assert "not saved" in check_spend(**arguments).warnings[-1]


def test_a_zero_from_the_assistant_is_not_saved():
    log = spend("a", 1)
    assert "not saved" in assistant_asks(log, run_cap_usd=0).warnings[0]
    assert not guard(log).check().stop


def test_a_conversation_is_named_by_the_start_of_its_id(cap):
    first, second = spend("0a1b-11", 3), spend("0a1b-22", 3, "/work/other")
    with pytest.raises(InputError, match="2 conversations"):
        cap("1", "--conversation", "0a1b")
    cap("1", "--conversation", "0A1B-2")
    assert (guard(first).check().stop, guard(second).check().stop) == (False, True)


def test_a_cap_for_an_unknown_id_warns_and_holds_once_it_exists(capsys):
    add_options(parser := argparse.ArgumentParser())
    options = parser.parse_args(["1", "--conversation", "later"])
    options.handler(options)
    assert "no conversation has the id" in capsys.readouterr().err
    assert guard(spend("later", 3)).check().stop


def test_a_check_without_a_cap_loads_nothing_heavy():
    code = (
        "import sys, pathlib; from token_budget import Workspace;"
        "from token_budget.spend.conversations import ConversationGuard;"
        "assert not ConversationGuard(Workspace(), 'a', pathlib.Path(sys.argv[1])).check().stop;"
        "sys.exit(' '.join({'pydantic', 'genai_prices', 'sqlite3'} & set(sys.modules)) or None)"
    )
    subprocess.run([sys.executable, "-c", code, spend("a", 1)], check=True)


def test_the_command_sets_and_lifts_caps_for_a_guard_that_is_running(cap):
    running = guard(spend("a", 6))
    assert cap() == (None, None)
    assert cap("$5") == (5, None)
    assert "run cap of $5.00 is reached" in running.check().reason
    assert cap("7", "--daily", "5.5") == (7, 5.5)
    assert "daily cap of $5.50" in running.check().reason
    assert cap("--daily", "OFF") == (7, None)
    assert cap("1", "--conversation", "current") == (1, None)
    assert (running.check().stop, cap()) == (True, (7, None))
    assert cap("off") == (None, None)
    assert not running.check().stop


@pytest.mark.parametrize("amount", ["five", "nan", "1e3", "5,5", "", "9" * 12])
def test_an_amount_that_is_none_changes_nothing(cap, amount):
    cap("5")
    with pytest.raises(InputError, match="amount in dollars"):
        cap("9", "--daily", amount)
    assert cap() == (5, None)


def test_the_later_of_the_command_and_the_config_holds(cap, configure):
    configure("Run_Cap_USD = 3")
    assert cap() == (3, None)
    assert cap("8") == (8, None)
    assert check_spend(run="nightly").run_cap_usd == 8
    configure("run_cap_usd = 4")
    assert cap() == (4, None)
    assert cap("off") == (None, None)


def test_the_day_is_every_log_of_today_and_the_ledger_but_a_runs_day_is_the_ledgers(cap):
    logs = [spend(f"s{number}", 9, f"/work/p{number}") for number in range(5)]
    spend("s0", 0.5, "/work/p0", days_ago=2)
    record_usage(model="house", usage={"input_tokens": 0, "output_tokens": 600_000}, run="nightly")
    checked = check_spend(transcript=logs[0])
    assert (checked.cost_usd, checked.daily_cost_usd, "daily cap" in checked.reason) == (Decimal("9.5"), 51, True)
    assert check_spend(run="nightly").daily_cost_usd == 6
    cap("--daily", "50")
    assert "$51.00 spent" in guard(logs[1]).check().reason


def test_a_gateways_request_that_a_log_has_too_counts_once(cap):
    log, unpriced = spend("a", 2), spend("b", 4)
    unpriced.write_text(unpriced.read_text().replace("house", "gateway-alias"))
    for request_id, tokens in (("msg_a0", 200_000), ("msg_b0", 400_000), ("msg_elsewhere", 100_000)):
        usage = {"input_tokens": 0, "output_tokens": tokens}
        record_usage(model="house", usage=usage, run="gateway", request_id=request_id)
    today = check_spend(period="today")
    assert (today.cost_usd, today.ledger_cost_usd, today.daily_cost_usd) == (2, 5, 7)
    cap("--daily", "8")
    assert guard(log).check().daily_usd == check_spend(run="gateway").daily_cost_usd == 7


def test_a_period_totals_all_conversations_and_names_no_project():
    spend("a", 2, "/work/secret-project")
    spend("b", 3, "/work/other", days_ago=40)
    week = check_spend(period="week")
    assert (week.cost_usd, week.requests, week.stop, check_spend(period="all").cost_usd) == (2, 1, False, 5)
    assert "secret" not in json.dumps(week.to_json())
    with pytest.raises(InputError, match="yesterday"):
        check_spend(period="fortnight")


def test_the_assistant_can_set_and_lower_a_cap_but_only_the_person_can_raise_it(cap):
    log = spend("a", 4)
    first = assistant_asks(log, run_cap_usd=5)
    assert (first.enforced, "is saved" in first.warnings[0]) == (False, True)
    assert "Nothing enforces" in first.warnings[1]
    assert not guard(log).check().stop
    raised = assistant_asks(log, run_cap_usd=50)
    assert (raised.run_cap_usd, raised.enforced, "stays at $5.00" in raised.warnings[0]) == (5, True, True)
    assert check_spend(transcript="current", run_cap_usd=3).stop
    assert guard(log).check().cap_usd == 3
    cap("2", "--daily", "1")
    assert (guard(log).check().cap_usd, assistant_asks(log, daily_cap_usd=99).daily_cap_usd) == (2, 1)
    assert "stops at $20.00" in guard(log).answer_prompt("/token-budget:cap 20")
    assert assistant_asks(log).run_cap_usd == 20


def test_a_programs_cap_for_a_log_is_not_saved():
    log = spend("a", 4)
    assert "not saved" in check_spend(transcript=log, run_cap_usd=1).warnings[0]
    assert not guard(log).check().stop


@pytest.mark.parametrize(
    ("prompt", "cap_usd"),
    [("Please stop me at $5.", 5), ("/cap $1,000", 1_000), ("/cap off", None), ("/cap", 9), ("/cap lots", 9)],
)
def test_a_prompt_that_is_only_a_cap_is_answered(prompt, cap_usd):
    held = guard(spend("a", 1))
    held.set_cap(Decimal(9))
    assert held.answer_prompt("Why does 'stop me at $2' fail?") is None
    assert held.answer_prompt(prompt)
    assert held.check().cap_usd == cap_usd


def test_a_cap_from_the_first_versions_hook_still_holds():
    log = spend("0a1b", 3)
    path = Workspace().data_folder / "conversations" / f"{hashlib.sha256(b'0a1b.jsonl').hexdigest()[:32]}.cap"
    path.parent.mkdir()
    path.write_text("2.5")
    assert "cap of $2.50" in guard(log).check().reason


def test_a_cap_and_its_spend_follow_a_compacted_conversation():
    for _ in range(8):
        log = spend("0123456789", 0.5)
    guard(log).set_cap(Decimal(5))
    command = compact_messages(transcript=log, budget_tokens=600, model="house", resumable=True).resume
    following = guard(log.with_stem(command.split()[-1]))
    assert (following.check(Decimal(0)).cap_usd, following.check(Decimal("0.5")).spent_usd) == (5, Decimal("4.5"))
    assert following.check(Decimal(1)).stop
    following.set_cap(Decimal(6))
    assert (following.check(Decimal(1)).stop, guard(log).check().cap_usd) == (False, 5)


@pytest.mark.parametrize("copies_name", ["old", "new"])
def test_a_cap_follows_a_conversation_resumed_into_a_new_log(copies_name):
    old = spend("old", 3)
    guard(old).set_cap(Decimal(4))
    copied = old.read_text().replace('"sessionId": "old"', f'"sessionId": "{copies_name}"')
    old.with_stem("new").write_text(copied)
    verdict = guard(spend("new", 1)).check()
    assert (verdict.stop, verdict.cap_usd, verdict.spent_usd) == (True, 4, 4)


def test_a_log_that_holds_no_message_yet_goes_ahead():
    guard(spend("other", 1)).set_cap(Decimal(5))
    log = spend("a", 1)
    for text in ("", '{"type": "queue-operation", "operation": "enqueue", "sessionId": "a"}\n', '{"type": "us'):
        log.write_text(text)
        assert not guard(log).check().stop
        assert "stops at $1.00" in guard(log).set_cap(Decimal(1))
        assert not guard(log).check(Decimal(0), Call("house", 10)).stop


@pytest.mark.parametrize(
    ("config", "stops"),
    [
        ("run_cap_usd = 5\nmodle = 'x'", True),
        ("run_cp_usd = 5", True),
        ("daily_cap = 5 5", True),
        ("modle = 1 # cap", False),
    ],
)
def test_a_config_typo_stops_work_only_where_a_cap_may_be_set(config, stops):
    Workspace().config_path.write_text(config)
    verdict = guard(spend("a", 1)).check(Decimal(1))
    assert verdict.stop == stops
    assert not stops or "config.toml" in verdict.reason


def test_with_a_config_typo_anothers_cap_stops_only_its_forks():
    held = guard(capped := spend("a", 1))
    held.set_cap(Decimal(5))
    assert not held.check().stop
    config = (path := Workspace().config_path).read_text()
    path.write_text("[live]\nbudget_token = 50000")
    (fork := capped.with_stem("fork")).write_text(capped.read_text().replace('"sessionId": "a"', '"sessionId": "fork"'))
    assert not guard(capped.with_stem("unwritten")).check().stop
    assert not guard(other := spend("b", 2)).check().stop
    assert "config.toml" in guard(fork).check().reason
    path.write_text(config)
    assert guard(other).status().spent_usd == 2


@pytest.mark.parametrize("name", ["ledger.sqlite3", "reservations.sqlite3", "caps.json"])
def test_damage_stops_capped_work_with_the_cause(cap, name):
    cap("--daily", "5")
    (Workspace().data_folder / name).write_text("not a database" * 100)
    reason = guard(spend("a", 1)).check(Decimal(1)).reason
    assert name in reason
    assert "damaged" in reason
    cap("off")
    assert not guard(spend("a", 1)).check(Decimal(1)).stop


def test_a_conversations_cap_holds_through_a_damaged_ledger():
    held = guard(spend("a", 1))
    held.set_cap(Decimal(2))
    (Workspace().data_folder / "ledger.sqlite3").write_text("not a database" * 100)
    assert [held.check(Decimal(usd)).stop for usd in (1, 2)] == [False, True]


def test_subagents_wait_for_each_other_near_the_cap():
    held, call = guard(spend("a", 1)), Call("house", 100_000)  # $0.20, and $0.64 of output is held.
    held.set_cap(Decimal(2))
    assert not held.check(Decimal(1), call, "first").stop
    assert held.check(Decimal(1), call, "second").busy
    held.release("first")
    assert not held.check(Decimal("1.7"), call, "second").stop
    last = held.check(Decimal("1.9"), call, "second")
    assert (last.stop, last.busy) == (True, False)
    assert held.check(Decimal("1.7"), call, "late").stop  # A figure that arrives out of order lowers nothing.


def test_a_client_that_counts_each_run_from_zero_is_held_to_the_whole():
    held = guard(spend("a", 3))
    held.set_cap(Decimal(5))
    assert [held.check(Decimal(usd)).spent_usd for usd in (0, 1, 0, 1)] == [3, 4, 4, 5]


def test_what_a_client_has_not_logged_yet_counts_once_for_the_day(cap):
    cap("--daily", "10")
    first, second = guard(spend("a", 1)), guard(spend("b", 2))
    first.check(Decimal(1))
    first.status(Decimal(4))
    assert second.check(Decimal(2)).daily_usd == 6
    spend("a", 3)
    assert second.check(Decimal(2)).daily_usd == 6


def test_a_model_without_a_price_stops_capped_work_unless_the_client_knows_the_cost():
    log = spend("a", 1)
    log.write_text(log.read_text().replace("house", "guest"))
    guard(log).set_cap(Decimal(5))
    assert "No price is known" in guard(log).check().reason
    assert not guard(log).check(Decimal(1), Call("guest", 1_000)).stop
