"""Each reply counts once, on its own day and terms."""

import json
from datetime import UTC, date, datetime

import pytest

from clients import made_logs as made
from clients.made_logs import save, user
from reports.billed_logs import SONNET, START, billed, conversation, costs, totals
from token_budget import InputError, Workspace, compact_messages
from token_budget.pricing.cost import price
from token_budget.pricing.usage import Usage
from token_budget.spend.log_spend import period_named
from token_budget_server.cli.main import main


def test_days_weeks_and_months_are_local(claude, zone):
    claude("s", [billed("a"), billed("b", at=8 * 3_600 + 900), billed("c", at=-11 * 3_600)])
    assert costs("day") == {"2026-02-28": 0.3, "2026-03-01": 0.6}
    zone("NPT-5:45")
    assert costs("day") == {"2026-03-01": 0.6, "2026-03-02": 0.3}
    assert costs("week") == {"2026-02-23": 0.6, "2026-03-02": 0.3}
    assert costs("month") == {"2026-03": 0.9}
    assert costs("day", since="2026-03-01", until="2026-03-01") == {"2026-03-01": 0.6}


@pytest.mark.parametrize("period", [("soon", "all"), ("2026-03-02", "2026-03-01"), ("all", "9999-12-31")])
def test_a_bad_period_is_refused(period):
    with pytest.raises(InputError):
        totals("day", *period)


@pytest.mark.parametrize(
    ("name", "days"),
    [
        ("This week", ("2026-03-02", None)),
        ("last week", ("2026-02-23", "2026-03-02")),
        ("last_month", ("2026-02-01", "2026-03-01")),
        ("7d", ("2026-02-26", None)),
        ("2025-12", ("2025-12-01", "2026-01-01")),
        ("2026-01-30 .. yesterday", ("2026-01-30", "2026-03-04")),
    ],
)
def test_periods_are_named_as_people_do(monkeypatch, name, days):
    class Wednesday(date):
        @classmethod
        def today(cls):
            return date(2026, 3, 4)

    monkeypatch.setattr("token_budget.spend.periods.date", Wednesday)
    assert tuple(moment and str(moment.date()) for moment in period_named(name)) == days


def test_every_client_is_totalled(scratch_home, claude, codex):
    claude("s", [billed("a")])
    codex("r", made.codex_log(cwd="/codex"))
    save(scratch_home / ".cline/data/sessions/c/c.messages.json", made.cline_session())
    save(scratch_home / ".cline/data/tasks/1/ui_messages.json", [made.cline_request(3, 700)])
    save(scratch_home / ".gemini/tmp/app/chats/session-1.json", made.gemini_chat())
    save(scratch_home / ".qwen/projects/-q/chats/q.jsonl", made.qwen_log())
    rows = {row["client"]: (row["requests"], row["input_tokens"]) for row in totals("client")["rows"]}
    assert rows == {
        "claude-code": (1, 100_000),
        "codex": (2, 3_000),
        "cline": (2, 1_600),
        "gemini-cli": (2, 2_000),
        "qwen-code": (3, 2_500),
    }


def test_each_reply_is_priced_on_its_own_terms(claude):
    advisor = {"type": "advisor_message", "model": "claude-haiku-4-5", "input_tokens": 100_000, "output_tokens": 0}
    lines = [
        billed("long", fresh=300_000, model="claude-sonnet-4-5"),
        billed("short", model="claude-sonnet-4-5"),
        billed("hour", 0, written=100_000, at=86_400, usage={"cache_creation": {"ephemeral_1h_input_tokens": 50_000}}),
        billed("searched", at=2 * 86_400, usage={"server_tool_use": {"web_search_requests": 3}}),
        billed("advised", at=3 * 86_400, usage={"iterations": [advisor]}),
    ]
    log = claude("s", lines)
    assert list(costs("day").values()) == [2.1, 0.4875, 0.33, 0.4]
    assert totals()["input_tokens"] == conversation(log).totals.input_tokens == 800_000


def test_off_peak_rates_apply_by_the_hour(claude):
    claude(
        "s",
        [billed("day", model="deepseek-chat-v3-0324"), billed("night", model="deepseek-chat-v3-0324", at=8 * 3_600)],
    )
    moments = (datetime.fromtimestamp(START + at, UTC) for at in (0, 8 * 3_600))
    day, night = (price("deepseek-chat-v3-0324", Usage(100_000), Workspace().config, at).total_usd for at in moments)
    assert day != night
    assert totals()["cost_usd"] == float(day + night)


def test_a_model_without_a_price_is_named_and_counts_once_it_has_one(claude):
    claude("s", [billed("a"), billed("b", model="house-1")])
    assert (costs("model"), list(totals()["unpriced_models"])) == ({SONNET: 0.3, "house-1": None}, ["house-1"])
    Workspace().config_path.write_text('[models."house-1"]\ninput_usd_per_mtok = 10\noutput_usd_per_mtok = 10')
    assert (costs("model"), totals()["unpriced_models"]) == ({"house-1": 1, SONNET: 0.3}, {})


def test_odd_lines_lose_nothing_else_and_an_unread_log_says_so(claude):
    log = claude("s", [billed("a", fresh="100000"), {**billed("b"), "cwd": "\ud800", "data": 5}])
    log.write_text(f"\ufeff{log.read_text()}{json.dumps(billed('torn'))[:-9]}\r\n\r\n{json.dumps(billed('c'))}")
    claude("junk", []).write_text("not a log\n" * 9)
    found = totals()
    assert (found["cost_usd"], len(found["problems"])) == (0.9, 2)
    assert found["problems"][1].endswith("usage: 1.")
    assert "junk.jsonl went mostly unread" in found["problems"][0]


def test_replies_to_which_a_relay_gave_one_id_count_in_each_conversation(claude):
    for name, start in (("s", 0), ("t", 60)):
        lines = [billed("a", 1_000 * n, 50, at=start + n, message_id="relay") for n in (1, 2)]
        claude(name, [lines[0], lines[0], user("u", None, "Next"), lines[1]])
    assert (totals()["requests"], totals()["input_tokens"]) == (4, 6_000)


@pytest.mark.parametrize("mark", [{"requestSessionId": "s", "sessionId": "fork"}, {}])
def test_a_fork_counts_only_its_own_replies_but_its_cap_sees_what_came_before(claude, mark):
    fork = claude("fork", [billed("b", at=1, **mark), billed("c", at=2, sessionId="fork")])
    claude("s", [billed("a"), billed("b", at=1), billed("later", at=3)])
    spend = conversation(fork)
    assert (spend.ids, float(spend.totals.cost_usd)) == (("fork", "s"), 0.9)
    assert costs("conversation") == {"s": 0.9, "fork": 0.3}


@pytest.mark.parametrize("has_whole_id", [True, False])
def test_the_spend_follows_our_own_resumable_copy(scratch_home, claude, has_whole_id):
    original = claude("0123456789", made.claude_log())
    compact_messages(transcript=original, budget_tokens=400, resumable=True)
    (created,) = set(original.parent.iterdir()) - {original}
    if not has_whole_id:
        created.write_text(created.read_text().replace("compactedFrom", "other"))
    spend = conversation(created)
    assert (spend.ids, spend.totals.input_tokens) == ((created.stem, "0123456789"), 4_000)


def test_a_new_log_has_spent_nothing(claude):
    spend = conversation(claude("s", [{"type": "queue-operation", "sessionId": "s"}]))
    assert (spend.ids, spend.totals.requests, spend.problems) == (("s",), 0, [])


def test_subagents_belong_to_their_conversation(claude, codex):
    log = claude("s", [billed("a")])
    claude("s/subagents/agent-1", [billed("b", isSidechain=True)])
    claude("agent-old", [billed("c", isSidechain=True)])
    parent = codex("1", made.codex_log())
    codex("2", made.codex_log(id="child", parent_thread_id="thread"))
    codex("3", made.codex_log(id="grandchild", parent_thread_id="child"))
    assert [(each.totals.requests, each.iterations) for each in map(conversation, (log, parent))] == [(3, 1), (6, 2)]
    assert {row["key"]: row["requests"] for row in totals("conversation")["rows"]} == {"s": 3, "thread": 6}


def test_the_command_prints_tables_or_json(claude, capsys):
    assert main(["report"]) == 0
    assert "No client's log" in capsys.readouterr().out
    claude("s", [billed("a"), {**billed("b", 50_000), "sessionId": "s"}, billed("c", model="odd\x1b[2J")])
    assert main(["report", "--by", "Model"]) == 0
    shown = capsys.readouterr().out
    assert all(part in shown for part in ("$0.45  ████", "unknown", "Where it went"))
    assert "\x1b" not in shown
    assert main(["report", "--json"]) == 0
    assert json.loads(capsys.readouterr().out).items() >= {"cost_usd": 0.45, "requests": 3}.items()
