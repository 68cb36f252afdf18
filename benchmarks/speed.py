"""Time the server over stdio beside its peers in process, on the same runs, in one go.

    python benchmarks/speed.py RUNS_DIR [--server 'token-budget serve'] [--cpu]

Each ratio is the peer's time over the server's: above 1 the server is faster. Vocabularies are
loaded beforehand on both sides, and each measurement gets a fresh server that has seen no text.
On a busy Linux machine, --cpu compares CPU time, which leaves out waits for the disk.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import chat
import peers
from stdio import Server

CLAUDE = "claude-sonnet-4-5"
SAME_CHAIN = [{"type": "tool_result_compaction", "keep_last_tool_call_groups": 4}]


def cpu_clock(server=None):
    """This process's CPU seconds, with those of the server's threads."""
    threads = Path(f"/proc/{server.process.pid}/task").glob("*/schedstat") if server else ()
    return time.process_time() + sum(int(path.read_text().split()[0]) for path in threads) / 1e9


def wall_clock(server=None):
    return time.perf_counter()


def ratios(runs_dir, command, clock):
    import ctok
    import tiktoken

    runs_dir = Path(runs_dir).resolve()
    runs = {str(p): json.loads(p.read_text(encoding="utf-8"))["messages"] for p in sorted(runs_dir.glob("*.json"))}
    texts = {path: [chat.visible_text([m]) for m in messages] for path, messages in runs.items()}
    long_runs = [path for path in runs if chat.tokens(runs[path]) > 50_000]
    budgets = {path: chat.tokens(runs[path]) // 3 for path in long_runs}
    encode = tiktoken.get_encoding("o200k_base").encode_ordinary
    ctok.token_count("warm")
    peers.agent_framework([{"role": "user", "content": "warm"}], 100)

    def seconds(work, items, server=None):
        started = clock(server)
        for item in items:
            work(item)
        return clock(server) - started

    def served(tool, model, paths, arguments=lambda path: {}):
        with Server(command, cwd=runs_dir) as server:
            server.call("count_tokens", text="warm", model=model)
            replies = {}

            def work(path):
                replies[path] = server.call(tool, transcript=path, model=model, **arguments(path))

            return seconds(work, paths, server), replies

    def counted(model, paths, reference):
        took, replies = served("count_tokens", model, paths)
        for path in paths:  # Loose: framing differs by design. Accuracy has its own scorer.
            assert 0.9 < replies[path]["tokens"] / reference[path] < 2, f"wrong count for {path}"
        return took

    def compacted(**chain):
        with tempfile.TemporaryDirectory(dir=runs_dir) as out:

            def arguments(path):
                return {"budget_tokens": budgets[path], "output_path": f"{out}/{Path(path).name}", **chain}

            took, _ = served("compact_messages", "gpt-4o", long_runs, arguments)
            for path in long_runs:
                saved = json.loads(Path(arguments(path)["output_path"]).read_text(encoding="utf-8"))
                assert 0 < chat.tokens(saved["messages"]) <= budgets[path] * 1.03, f"over budget for {path}"
            return took

    some, sizes = list(runs)[::6], {path: chat.tokens(messages) for path, messages in runs.items()}
    tiktoken_s = seconds(lambda path: list(map(encode, texts[path])), runs)
    ctok_s = seconds(lambda path: list(map(ctok.token_count, texts[path])), some)
    framework_s = seconds(lambda path: peers.agent_framework(runs[path], budgets[path]), long_runs)
    found = {
        "count_vs_tiktoken": tiktoken_s / counted("gpt-4o", runs, sizes),
        "count_vs_ctok": ctok_s / counted(CLAUDE, some, sizes),
        "same_chain_vs_agent_framework": framework_s / compacted(strategies=SAME_CHAIN),
        "default_chain_vs_agent_framework": framework_s / compacted(),
    }
    return {name: round(ratio, 2) for name, ratio in found.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("runs_dir")
    parser.add_argument("--server", default="token-budget serve")
    parser.add_argument("--cpu", action="store_true")
    args = parser.parse_args()
    print(json.dumps(ratios(args.runs_dir, args.server, cpu_clock if args.cpu else wall_clock)))


if __name__ == "__main__":
    main()
