"""The index gives the same totals however and whenever the logs were read."""

import json
import os
import random
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from clients.made_logs import save, user
from reports.billed_logs import START, append, billed, costs, totals
from token_budget import Workspace
from token_budget.spend.log_spend import open_log_spend, period_named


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


def test_today_does_not_wait_for_older_logs(claude):
    os.utime(claude("old", [billed("a")]), (START, START))
    claude("new", [billed("b", at=time.time() - START)])
    with open_log_spend(Workspace()) as logs:
        assert float(logs.period(*period_named("today")).totals.cost_usd) == 0.3
    with closing(sqlite3.connect(Workspace().data_folder / "logs.db")) as index:
        assert index.execute("SELECT conversation FROM logs").fetchall() == [("new",)]
