"""How time and memory grow. Needs no data.

python benchmarks/scaling.py [growth] [recount] [start-up] [peak-memory] [flat-memory]
"""

import gc
import json
import os
import shlex
import statistics
import sys
import tempfile
import time
from pathlib import Path

from generated import history
from stdio import Server
from token_budget import compact_messages, count_tokens
from token_budget.strategies.registry import STRATEGIES

SERVE = f"{shlex.quote(sys.executable)} -m token_budget_server serve"
BARE_SERVER = (
    "from mcp.server.mcpserver import MCPServer\n"
    "server = MCPServer('bare')\n"
    "@server.tool()\n"
    "def add(a: int, b: int) -> int: return a + b\n"
    "server.run()"
)
REQUIRED_OPTIONS = {"sliding_window": {"keep_last_groups": 500}, "truncation": {"max_n": 2_000, "compact_to": 1_000}}


def cpu_seconds(work, **arguments):
    started = time.process_time()
    work(**arguments)
    return time.process_time() - started


def growth():
    """Each strategy at a quarter of the size, the best of three, on 5,000 and 50,000 messages."""
    gc.set_threshold(100_000)  # As the command and the server do.
    histories = [history(size) for size in (5_000, 50_000)]
    budgets = [count_tokens(messages=messages, model="gpt-4o").tokens // 4 for messages in histories]
    for name in STRATEGIES:
        chain = {"model": "gpt-4o", "strategies": [{"type": name, **REQUIRED_OPTIONS.get(name, {})}]}
        small, large = (
            min(cpu_seconds(compact_messages, messages=messages, budget_tokens=budget, **chain) for _ in range(3))
            for messages, budget in zip(histories, budgets, strict=True)
        )
        print(f"{name:24} {small:6.2f} s {large:6.2f} s {large / small:5.1f}x", flush=True)


def recount():
    """A Claude history of 200,000 tokens, and then the same with one more turn, each parsed anew."""
    model = "claude-sonnet-4-5"
    count_tokens(text="warm", model=model)
    for seed in (1, 2, 3):
        messages = history(482, lines_per_result=90, seed=seed)
        first = cpu_seconds(count_tokens, messages=json.loads(json.dumps(messages[:-2])), model=model)
        again = cpu_seconds(count_tokens, messages=json.loads(json.dumps(messages)), model=model)
        tokens = count_tokens(messages=messages, model=model).tokens
        print(f"{tokens:,} tokens: {first * 1e3:.1f} ms, then {again * 1e3:.1f} ms: {again / first:.3f}")


def start_up():
    """From the start of the process to the reply to tools/list, in turns, the median of nine."""
    seconds = {SERVE: [], f"{shlex.quote(sys.executable)} -c {shlex.quote(BARE_SERVER)}": []}
    for _ in range(9):
        for command, found in seconds.items():
            with Server(command) as server:
                found.append(server.start_seconds)
    ours, bare = map(statistics.median, seconds.values())
    print(f"ours {ours:.2f} s, a bare SDK server {bare:.2f} s: {ours / bare:.2f}x")


def megabytes(server, field):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(status.partition(f"{field}:")[2].split()[0]) // 1024


def peak_memory():
    """The server's peak while it compacts a history of over two million tokens to a tenth."""
    Path("large.json").write_text(json.dumps(history(13_000, lines_per_result=40)))
    for model in ("gpt-4o", "claude-sonnet-4-5"):
        with Server(SERVE) as server:
            reply = server.call("compact_messages", transcript="large.json", model=model, budget_tokens=200_000)
            print(f"{model}: {reply['tokens_before']:,} tokens, {megabytes(server, 'VmHWM')} MB")


def flat_memory():
    """The server's size over 5,000 calls of every tool, each history a new one."""
    with Server(SERVE) as server:
        for number in range(5_000):
            model = ("gpt-4o", "claude-sonnet-4-5", "gemini-2.5-flash")[number % 3]
            given = {"messages": history(24, lines_per_result=30, seed=number), "model": model}
            Path("log.txt").write_text(json.dumps(given["messages"], indent=1))
            usage = {"prompt_tokens": number, "completion_tokens": 9}
            tool, arguments = [
                ("count_tokens", given),
                ("estimate_cost", given),
                ("annotate_groups", given),
                ("compact_messages", {**given, "budget_tokens": 1_200}),
                ("recall", {"query": "return self"}),
                ("read_excerpt", {"path": "log.txt", "budget_tokens": 400, "model": model}),
                ("record_usage", {"model": "gpt-4o", "usage": usage, "run": f"run {number % 50}"}),
                ("check_spend", {"run": "run 6"}),
            ][number % 8]
            server.text(tool, **arguments)
            if number % 1_000 == 999:
                print(f"{number + 1:,} calls: {megabytes(server, 'VmRSS')} MB", flush=True)


def main():
    measures = {f.__name__.replace("_", "-"): f for f in (growth, recount, start_up, peak_memory, flat_memory)}
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["TOKEN_BUDGET_HOME"] = f"{scratch}/data"
        os.chdir(scratch)
        for name in sys.argv[1:] or measures:
            print(f"# {name}")
            measures[name]()


if __name__ == "__main__":
    main()
