"""What is particular to each client's bill."""

import json
import sqlite3
import sys
from contextlib import closing

import pytest

from clients import made_logs as made
from clients.made_logs import save
from reports.billed_logs import SONNET, START, append, billed, conversation, cost_state, costs, stamp, totals

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd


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
