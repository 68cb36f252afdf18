"""The report over all clients' logs, through the index."""

import json
import os
import random
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, date, datetime

import pytest

from clients import made_logs as made
from clients.made_logs import save, text, user
from token_budget import InputError, Workspace, compact_messages
from token_budget.pricing.cost import price
from token_budget.pricing.usage import Usage
from token_budget.spend.log_spend import open_log_spend, period_named
from token_budget.spend.report import report
from token_budget_server.cli.main import main

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

SONNET = "claude-sonnet-4-6"  # Per million tokens: $3 in, $15 out, $0.30 to read the cache, $3.75 or $6 to write it.
START = 1_772_359_200  # 2026-03-01T10:00:00Z, a Sunday.


@pytest.fixture(autouse=True)
def zone(monkeypatch):
    def move_to(name):
        monkeypatch.setenv("TZ", name)
        time.tzset()

    move_to("UTC")
    yield move_to
    monkeypatch.undo()
    time.tzset()


@pytest.fixture
def claude(scratch_home):
    return lambda name, lines, project="-p": save(scratch_home / f".claude/projects/{project}/{name}.jsonl", lines)


@pytest.fixture
def codex(scratch_home):
    return lambda name, lines: save(scratch_home / f".codex/sessions/2026/03/01/rollout-{name}.jsonl", lines)


def stamp(seconds):
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(START + seconds))


def billed(name, fresh=100_000, output=0, read=0, written=0, at=0, model=SONNET, usage=(), **fields):
    """By default $0.30."""
    counts = {"input_tokens": fresh, "cache_read_input_tokens": read, "cache_creation_input_tokens": written}
    line = made.reply(name, None, text("A secret answer."), model=model, timestamp=stamp(at), cwd="/p", **fields)
    line["message"]["usage"] = {**counts, "output_tokens": output, **dict(usage)}
    return line


def cost_state(tokens, started=1, model=SONNET):
    return {
        "type": "cost-state",
        "sessionId": "s",
        "startTime": started,
        "modelUsage": {model: {"inputTokens": tokens}},
    }


def totals(by="day", since="all", until="all"):
    return report(Workspace(), by, since, until)


def costs(by, **period):
    return {row["key"]: row["cost_usd"] for row in totals(by, **period)["rows"]}


def conversation(log):
    with open_log_spend(Workspace()) as logs:
        return logs.conversation(log)


def append(path, data):
    with path.open("a") as file:
        file.write(data if isinstance(data, str) else json.dumps(data) + "\n")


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


@pytest.mark.parametrize("seed", range(6))
def test_totals_do_not_depend_on_when_the_logs_were_looked_at(scratch_home, claude, seed):
    """Logs that copy each other's replies, some unfinished, grow in pieces that may end inside a line."""
    chance, final, pending = random.Random(seed), {}, {}
    for name in "abcd":
        lines = []
        for number in sorted(chance.sample(range(12), 7)):
            outputs = range(1, chance.randint(2, 4))
            final[number] = max(final.get(number, 0), outputs[-1])
            lines += [user("u", None, "Go"), *(billed(f"r{number}", output=n, at=number) for n in outputs)]
        pending[claude(name, [])] = "".join(json.dumps(line) + "\n" for line in lines)
    while growing := [path for path, rest in pending.items() if rest]:
        path, size = chance.choice(growing), chance.randint(1, 3_000)
        append(path, pending[path][:size])
        pending[path] = pending[path][size:]
        found = totals()
    assert (found["requests"], found["output_tokens"], found["problems"]) == (len(final), sum(final.values()), [])


def test_off_peak_rates_apply_by_the_hour(claude):
    claude(
        "s",
        [billed("day", model="deepseek-chat-v3-0324"), billed("night", model="deepseek-chat-v3-0324", at=8 * 3_600)],
    )
    moments = (datetime.fromtimestamp(START + at, UTC) for at in (0, 8 * 3_600))
    day, night = (price("deepseek-chat-v3-0324", Usage(100_000), Workspace().config, at).total_usd for at in moments)
    assert day != night
    assert totals()["cost_usd"] == float(day + night)


def test_only_what_was_appended_is_read(claude):
    log = claude("s", [billed("a"), user("u", None, "x" * 2_000)])
    totals()
    log.write_text(log.read_text().replace("100000", "900000"))
    append(log, billed("b"))
    assert totals()["input_tokens"] == 200_000


def test_totals_outlive_deleted_and_rewritten_logs_and_hold_no_text(claude):
    gone, rewritten = claude("s", [user("u", None, "A secret question."), billed("a")]), claude("t", [billed("b")])
    totals()
    gone.unlink()
    save(rewritten, [billed("c", output=1_000), billed("d")])
    assert costs("conversation") == {"t": 0.915, "s": 0.3}
    assert b"secret" not in (Workspace().data_folder / "logs.db").read_bytes()


def test_a_read_only_data_folder_does_not_stop_a_report(claude, monkeypatch):
    claude("s", [billed("a")])
    monkeypatch.setattr(os, "access", lambda *_: False)  # Tests may run as root, for whom every folder is writable.
    assert (totals()["cost_usd"], Workspace().data_folder.exists()) == (0.3, False)


def test_several_processes_read_the_same_totals(claude):
    for number in range(8):
        claude(f"s{number}", [billed("shared"), user("u", None, "x" * 600_000), billed(f"own{number}")])
    program = (
        "import token_budget as tb; from token_budget.spend import indexing, report; indexing._BYTES_PER_PROCESS = 1;"
        "print(report.report(tb.Workspace(), 'day', 'all', 'all', processes=2)['cost_usd'])"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "2.7\n"


def test_a_report_loads_no_price_table_for_a_model_that_it_has_priced_that_day(claude):
    log = claude("s", [billed("a")])
    totals()
    append(log, billed("b", at=3_600))
    program = "import sys; from token_budget_server.cli.main import main; main(['report']); print(*sys.modules)"
    shown = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout.split()
    assert {"$0.60", "genai_prices", "pydantic_core"}.intersection(shown) == {"$0.60"}


def test_reports_at_the_same_time_agree(claude):
    for number in range(30):
        claude(f"s{number}", [billed("shared"), billed(f"own{number}")])
    with ThreadPoolExecutor(6) as pool:
        assert set(pool.map(lambda _: totals()["requests"], range(6))) == {31}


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


def test_today_does_not_wait_for_older_logs(claude):
    os.utime(claude("old", [billed("a")]), (START, START))
    claude("new", [billed("b", at=time.time() - START)])
    with open_log_spend(Workspace()) as logs:
        assert float(logs.period(*period_named("today")).totals.cost_usd) == 0.3
    with closing(sqlite3.connect(Workspace().data_folder / "logs.db")) as index:
        assert index.execute("SELECT conversation FROM logs").fetchall() == [("new",)]


@pytest.mark.parametrize(
    ("lines", "side_usd"),
    [
        ([billed("a"), cost_state(150_000)], 0.15),
        ([billed("a"), cost_state(150_000), cost_state(150_000), billed("b", at=9), cost_state(260_000)], 0.18),
        ([billed("a"), cost_state(150_000), billed("b", at=9), cost_state(110_000, started=2)], 0.18),
        ([billed("a"), cost_state(150_000, model=f"{SONNET}[1m]")], 0.15),
        ([billed("a", model="claude-sonnet-4-5"), cost_state(150_000)], 0.15),
        ([billed("a"), billed("b"), cost_state(150_000)], 0),
        ([cost_state(300_000, model="claude-sonnet-4-5")], 0.9),
    ],
)
def test_side_calls_are_what_the_cost_state_holds_beyond_the_replies(claude, tmp_path, lines, side_usd):
    log = claude("s", lines)
    claude("s", lines, project="-a-copy")
    found = totals()
    assert found["side_calls_usd"] == side_usd
    for path in (log, save(tmp_path / "elsewhere.jsonl", lines)):
        assert float(conversation(path).totals.cost_usd) == found["cost_usd"]


def test_side_calls_leave_out_subagents_and_what_a_fork_inherited(claude):
    claude("s", [billed("a"), cost_state(250_000)])
    copied = billed("a", 0, sessionId="fork", requestSessionId="s")
    claude("fork", [copied, billed("b", at=9, sessionId="fork"), cost_state(360_000)])
    assert totals()["side_calls_usd"] == 0.48
    claude("s/subagents/agent-1", [billed("sub", isSidechain=True)])
    assert (totals()["side_calls_usd"], totals()["input_tokens"]) == (0.18, 360_000)


@pytest.mark.parametrize("written", ["3000", "3000.0", '"3000"'])
def test_a_codex_count_is_read_however_its_numbers_are_written(codex, written):
    log = codex("r", made.codex_log())
    before = totals()
    other = {"type": "response_item", "payload": {"type": "reasoning"}}
    lines = [other, made.counted(6_000, 3_000), other]
    with log.open("a") as file:
        file.writelines(json.dumps(line).replace(": 3000", f": {written}") + "\n" for line in lines)
    assert totals()["input_tokens"] - before["input_tokens"] == 3_000


def test_codex_is_priced_at_the_tier_in_force(codex):
    def tier(name):
        return made.rollout_line("event_msg", type="thread_settings_applied", thread_settings={"service_tier": name})

    log = codex("r", made.codex_log())
    standard = totals()["cost_usd"]
    for lines in ([tier("priority")], [made.counted(6_000, 3_000), tier("default"), made.counted(9_000, 3_000)]):
        for line in lines:
            append(log, line)
        found = totals()
    assert found["cost_usd"] == pytest.approx(standard * (1 + 2 + 1))


def test_what_a_codex_fork_copied_keeps_its_own_day_even_without_the_parent(codex):
    def uuid(seconds):
        digits = f"{(START + seconds) * 1_000:012x}"
        return f"{digits[:8]}-{digits[8:]}-7000-8000-000000000000"

    def turn(seconds, total):
        return [made.rollout_line("turn_context", model="gpt-5.4", turn_id=uuid(seconds)), made.counted(total, 1_000)]

    parent = [made.rollout_line("session_meta", id=uuid(-90_000)), *turn(-86_400, 1_000)]
    codex("fork", [made.rollout_line("session_meta", id=uuid(0)), *parent, *turn(0, 2_000)])
    before = costs("day")
    codex("parent", [{**line, "timestamp": stamp(-86_390)} for line in parent])
    assert (list(before), costs("day")) == (["2026-02-28", "2026-03-01"], before)


def test_a_compressed_rollout_is_read_and_counted_once(codex):
    log = codex("r", made.codex_log())
    log.with_suffix(".jsonl.zst").write_bytes(zstd.compress(log.read_bytes()))
    log.with_name("rollout-bad.jsonl.zst").write_bytes(b"not zstd")
    log.unlink()
    assert (totals()["input_tokens"], len(totals()["problems"])) == (3_000, 1)
    codex("r", made.codex_log())
    assert totals()["input_tokens"] == 3_000


def test_opencode_is_read_from_its_database_and_its_older_files(scratch_home):
    def message(at, **tokens):
        tokens = {"input": 1_000, "output": 10, "reasoning": 5, "cache": {"read": 500, "write": 0}, **tokens}
        return {"role": "assistant", "modelID": SONNET, "tokens": tokens, "time": {"created": (START + at) * 1_000}}

    def add(session, at):
        values = (f"{session}{at}", session, at, at, json.dumps(message(at)))
        store.execute("INSERT INTO message VALUES (?, ?, ?, ?, ?)", values)

    home = scratch_home / ".local/share/opencode"
    save(home / "storage/session/p/old.json", {"id": "old", "directory": "/before"})
    save(home / "storage/message/old/m.json", message(9, total=1_510))
    with closing(sqlite3.connect(home / "opencode.db", isolation_level=None)) as store:
        store.execute("CREATE TABLE session (id, parent_id, directory, time_updated)")
        store.execute("CREATE TABLE message (id, session_id, time_created, time_updated, data)")
        sessions = [("main", None, "/app", 1), ("helper", "main", "/app/sub", 1), ("fork", None, "/app", 2)]
        store.executemany("INSERT INTO session VALUES (?, ?, ?, ?)", sessions)
        for session, at in (("main", 1), ("helper", 2), ("fork", 1)):
            add(session, at)
        assert {row["key"]: row["output_tokens"] for row in totals("project")["rows"]} == {"/app": 30, "/before": 10}
        add("fork", 3)
    assert {row["key"]: row["requests"] for row in totals("conversation")["rows"]} == {"main": 2, "fork": 1, "old": 1}


def test_cache_misses_are_priced_and_put_down_to_their_cause(claude):
    hour = {"cache_creation": {"ephemeral_1h_input_tokens": 40_000}}
    claude(
        "s",
        [
            billed("first", 0, written=40_000),
            billed("hit", 0, read=40_000, at=60),
            billed("after-a-pause", 0, written=40_000, at=600),
            billed("subagent", 0, written=40_000, at=610, isSidechain=True),
            billed("tools-changed", 0, read=10_000, written=30_000, at=620),
            billed("other-model", 0, written=40_000, at=630, model="claude-haiku-4-5"),
            billed("compacted", 0, written=9_000, at=640),
        ],
    )
    claude("t", [billed("x", 0, written=40_000, usage=hour), billed("y", 0, written=40_000, at=900, usage=hour)])
    found = totals()
    assert {miss["cause"]: (miss["requests"], miss["cost_usd"]) for miss in found["cache_misses"]} == {
        "idle": (1, pytest.approx(0.04 * 3.45)),
        "changed_prefix": (2, pytest.approx(0.03 * 3.45 + 0.04 * 5.7)),
        "changed_model": (1, pytest.approx(0.04 * 1.15)),
    }
    assert sum(share["cost_usd"] for share in found["shares"]) == pytest.approx(found["cost_usd"])


def test_a_lower_budget_saves_cache_reads_and_pays_for_its_cuts(claude):
    claude("s", [billed("a", 0, written=45_000), *(billed(f"b{n}", 0, read=120_000, at=n) for n in range(50))])
    found = totals()
    cut_usd = 0.12 * 0.3 + 0.004 * 15 + 0.05 * 3.45
    assert [each["saved_usd"] for each in found["lower_budgets"]] == [0, pytest.approx(50 * 0.07 * 0.3 - cut_usd), 0]
    assert "Compacting at 100,000" in found["advice"][0]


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
