"""How well caps hold and what checking them costs. Run it with a scratch HOME: it writes logs and a ledger there.

python benchmarks/caps.py [workers] [late] [guard]
"""

import json
import multiprocessing
import random
import statistics
import sys
import tempfile
import time
from datetime import UTC, datetime
from decimal import Decimal
from functools import partial
from pathlib import Path

from token_budget import Workspace, check_spend, record_usage
from token_budget.spend.caps import set_general_cap
from token_budget.spend.conversations import ConversationGuard
from token_budget.spend.verdict import Call
from token_budget.store.ledger import RecordedRequest, Totals, writing_ledger

MODEL = "claude-sonnet-4-6"


def timed(call, repeats=1):
    """The median, as text."""
    times = []
    for _ in range(repeats):
        wall, cpu = time.perf_counter(), time.process_time()
        call()
        times.append((time.perf_counter() - wall, time.process_time() - cpu))
    wall, cpu = (statistics.median(column) * 1_000 for column in zip(*times, strict=True))
    return f"{wall:,.1f} ms ({cpu:,.1f} of CPU)"


def work(folder, reserve, seed):
    chance, shared = random.Random(seed), {"run": "shared", "model": MODEL, "workspace": Workspace(data_folder=folder)}
    while True:
        usage = {"input_tokens": chance.randrange(10_000, 100_000), "output_tokens": chance.randrange(8_000)}
        check = check_spend(run_cap_usd=5, next_input_tokens=usage["input_tokens"], reserve=reserve, **shared)
        if check.stop and not check.busy:
            return
        time.sleep(0.2)
        if not check.stop:
            record_usage(usage=usage, reservation=check.reservation, **shared)


def workers(folder):
    print("Eight processes, a cap of $5, and up to $0.12 of unknown output a reply. Spent in five trials:")
    with multiprocessing.Pool(8) as pool:
        for reserve in (False, True):
            totals = []
            for trial in range(5):
                data = folder / f"{reserve}-{trial}"
                pool.map(partial(work, data, reserve), range(trial * 8, trial * 8 + 8), chunksize=1)
                totals.append(check_spend(run="shared", workspace=Workspace(data_folder=data)).cost_usd)
            print(f"  reserve={reserve}: {', '.join(f'${usd:.2f}' for usd in totals)}")


def late(folder):
    usage = {"input_tokens": 1_000, "output_tokens": 10}
    with writing_ledger(folder) as ledger:
        for _ in range(100_000):
            ledger.add("a", None, RecordedRequest(datetime.now(UTC), "guest", 1_000, None, usage), Totals(1, 1))

    def record():
        record_usage(model="guest", usage=usage, run="a", workspace=Workspace(data_folder=folder))

    print(f"record_usage after 100,000 records without a price: {timed(record, 21)}")
    (folder / "config.toml").write_text("[models.guest]\ninput_usd_per_mtok = 1\noutput_usd_per_mtok = 1")
    print(f"  the first call once they have one: {timed(record)}")
    print(f"  later calls: {timed(record, 21)}")


def guard(folder):
    def add_reply(log, number):
        usage = {"input_tokens": 10, "cache_read_input_tokens": 1_000, "output_tokens": 10}
        message = {
            "id": f"{log.stem}-{number}",
            "role": "assistant",
            "model": MODEL,
            "usage": usage,
            "content": "Done.",
        }
        line = {"type": "assistant", "uuid": message["id"], "parentUuid": None, "sessionId": log.stem, "cwd": "/p"}
        log.parent.mkdir(parents=True, exist_ok=True)
        with log.open("a") as file:
            print(json.dumps({**line, "timestamp": datetime.now(UTC).isoformat(), "message": message}), file=file)

    def turn():
        number = next(numbers)
        verdict = held.check(Decimal(number) / 2_000, Call(MODEL, 1_000))
        assert not verdict.stop, verdict.reason
        add_reply(logs[0], number)
        held.release()

    projects = Path.home() / ".claude/projects"
    if projects.exists():
        sys.exit(f"{projects} exists. Use a scratch HOME.")
    logs = [projects / f"p{number % 30}/s{number}.jsonl" for number in range(1_000)]
    for log in logs:
        for number in range(500 if log is logs[0] else 5):
            add_reply(log, number)
    workspace, numbers = Workspace(data_folder=folder), iter(range(500, 10_000))
    held = ConversationGuard(workspace, logs[0].stem, logs[0])
    print("A plugin's check and release, at 500 replies, with 1,000 logs on disk:")
    for name in (None, "run_cap_usd", "daily_cap_usd"):
        if name:
            set_general_cap(workspace, name, Decimal(100))
        print(f"  {name or 'no cap'}: first {timed(turn)}, then {timed(turn, 51)}")


if __name__ == "__main__":
    for part in (workers, late, guard):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            with tempfile.TemporaryDirectory() as scratch:
                part(Path(scratch))
