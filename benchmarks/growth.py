"""Whether time and memory grow faster than the input: for each format, for excerpts and for reports. Needs no data.

    python benchmarks/growth.py [WORD ...]

Words choose cases by name. Each case runs at one size and at eight times that, so a ratio up to about 8 is linear.
Time is CPU time, the best of two. Memory is the peak of what Python allocates, in a run of its own.
"""

import gc
import io
import json
import os
import random
import sys
import tempfile
import time
import tracemalloc
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from unittest.mock import patch

import token_budget
from generated import history
from token_budget_server.cli.main import main as command

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from support.turns import SPELLINGS, Call, Reply, User

MODEL = "gpt-4o"
FACTOR = 8


def compaction(spell, scale):
    results = [message["content"] for message in history(1_000 * scale) if message["role"] == "tool"]
    turns = [User("Tidy the library.")]
    turns += [Reply(f"Step {n}.", (Call(f"c{n}", "run", {"step": n}, text),)) for n, text in enumerate(results)]
    request = spell("You are a coding agent.", turns)
    return partial(token_budget.compact_messages, request=request, model=MODEL, budget_tokens=20_000 * scale)


def records(count):
    chance = random.Random(0)
    return [
        {"id": n, "user": f"u{chance.getrandbits(40):x}", "state": chance.choice("ab"), "ms": chance.expovariate(0.01)}
        for n in range(count)
    ]


FILES = {
    "records.json": json.dumps,
    "nested.json": lambda rows: json.dumps({"data": {"pages": [{"item": row} for row in rows]}}, indent=1),
    "keyed.json": lambda rows: json.dumps({row["user"]: row for row in rows}),
    "ragged.json": lambda rows: json.dumps([{row["user"]: row["ms"], "id": row["id"]} for row in rows]),
    "numbers.json": lambda rows: json.dumps([row["ms"] for row in rows]),
    "lines.jsonl": lambda rows: "\n".join(map(json.dumps, rows)),
    "long.csv": lambda rows: "\n".join(",".join(map(str, row)) for row in [rows[0], *map(dict.values, rows)]),
    "wide.csv": lambda rows: "\n".join(",".join(str(row[key]) for row in rows) for key in ("user", "id", "ms", "id")),
    "server.log": lambda rows: "\n".join(f"{'ERROR' if row['ms'] > 400 else 'INFO'} {row}" for row in rows),
}


def excerpt(name, scale):
    Path(name).write_text(FILES[name](records(5_000 * scale)))
    return partial(token_budget.read_excerpt, path=name, model=MODEL)


def claude_code_line(log, number):
    usage = {"input_tokens": 10, "cache_read_input_tokens": 1_000 + number, "output_tokens": 10}
    message = {"id": f"msg_{log}_{number}", "model": "claude-sonnet-4-6", "usage": usage}
    return {"type": "assistant", "sessionId": f"s{log}", "cwd": "/p", "message": message}


def codex_line(log, number):
    if not number:
        return {"type": "turn_context", "payload": {"model": "gpt-5", "turn_id": f"t{log}"}}
    last, total = ({"input_tokens": 1_000 * n, "output_tokens": 10 * n} for n in (1, number))
    info = {"last_token_usage": last, "total_token_usage": total}
    return {"type": "event_msg", "payload": {"type": "token_count", "info": info}}


LOGS = {".claude/projects/p": claude_code_line, ".codex/sessions": codex_line}


def report(folder, many_logs, scale):
    home = Path(tempfile.mkdtemp(dir=Path.cwd()))
    (home / folder).mkdir(parents=True)
    for log in range(250 * scale if many_logs else 1):
        lines = (LOGS[folder](log, number) for number in range(20 if many_logs else 5_000 * scale))
        stamped = (json.dumps({"timestamp": "2026-03-01T12:00:00Z", **line}) + "\n" for line in lines)
        (home / folder / f"s{log}.jsonl").write_text("".join(stamped))

    def first_report():
        with (
            patch.dict(os.environ, {"HOME": str(home), "TOKEN_BUDGET_HOME": tempfile.mkdtemp(dir=home)}, clear=True),
            redirect_stdout(io.TextIOWrapper(printed := io.BytesIO())),
        ):
            command(["report", "--json"])
            assert json.loads(printed.getvalue())["requests"] > 4_000 * scale

    return first_report


CASES = {
    **{f"compact {name}": partial(compaction, spell) for name, spell in SPELLINGS.items()},
    **{f"excerpt {name}": partial(excerpt, name) for name in FILES},
    **{f"report {folder}, many logs": partial(report, folder, True) for folder in LOGS},
    **{f"report {folder}, one log": partial(report, folder, False) for folder in LOGS},
}


def measured(work):
    """Milliseconds and megabytes."""
    seconds = []
    for _ in range(2):
        started = time.process_time()
        work()
        seconds.append(time.process_time() - started)
    tracemalloc.start()
    work()
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return min(seconds) * 1e3, peak_bytes / 1e6


def main():
    gc.set_threshold(100_000)  # As the server and the commands do.
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["TOKEN_BUDGET_HOME"] = f"{scratch}/data"
        os.chdir(scratch)
        for name, prepare in CASES.items():
            if not sys.argv[1:] or any(word in name for word in sys.argv[1:]):
                pairs = zip(measured(prepare(1)), measured(prepare(FACTOR)), ("ms", "MB"), strict=True)
                cells = (f"{small:7.1f} to {large:7.1f} {unit} {large / small:5.1f}x" for small, large, unit in pairs)
                print(f"{name:40}", *cells, flush=True)


if __name__ == "__main__":
    main()
