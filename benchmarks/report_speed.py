"""Time `token-budget report` beside ccusage, and compare their token totals.

    python benchmarks/report_speed.py LOGS_DIR CCUSAGE [--gigabytes 1] [--rounds 5]

LOGS_DIR holds Claude Code logs. They are copied into a scratch home, with new ids and dates, until it has that size.
CCUSAGE is ccusage's native binary, so that Node's start is not counted against it. Times are medians.
"""

import argparse
import itertools
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from datetime import date, timedelta
from pathlib import Path

REPORT = [Path(sys.executable).with_name("token-budget"), "report", "--json"]


def fill(home, logs_dir, size_bytes):
    """90 days of conversations in 23 projects. Returns the last log."""
    sources, written = [path.read_bytes() for path in sorted(logs_dir.rglob("*.jsonl"))], 0
    for number, data in enumerate(itertools.cycle(sources)):
        session, day = uuid.UUID(int=number), date(2026, 1, 1) + timedelta(number // len(sources) % 90)
        data = re.sub(rb'"(msg_|req_)\w{6}', rb'"\g<1>%06x' % number, data)
        data = re.sub(rb'("timestamp": ?")[\d-]{10}', rb"\g<1>%s" % str(day).encode(), data)
        data = re.sub(rb'("sessionId": ?")[\w-]+', rb"\g<1>%s" % str(session).encode(), data)
        path = home / f".claude/projects/-project{number % 23}/{session}.jsonl"
        path.parent.mkdir(parents=True, exist_ok=True)
        if (written := written + path.write_bytes(data)) >= size_bytes:
            return path
    raise SystemExit(f"{logs_dir} holds no logs.")


def memory_mb(pid):
    """Of a process and its children, with shared pages counted once. Linux only."""
    try:
        own = int(re.search(r"Pss:\s+(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text())[1]) / 1_000
        return own + sum(map(memory_mb, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()))
    except (OSError, TypeError):
        return 0


def peak_mb(command, home):
    with subprocess.Popen(command, env={"HOME": home}, stdout=subprocess.DEVNULL) as process:
        peak = 0
        while process.poll() is None:
            peak = max(peak, memory_mb(process.pid))
            time.sleep(0.01)
    return peak


def timed(command, home):
    """The wall and CPU seconds, and the JSON printed."""
    started, cpu_before = time.perf_counter(), sum(os.times()[2:4])
    output = subprocess.run(command, env={"HOME": home}, capture_output=True, check=True).stdout
    return time.perf_counter() - started, sum(os.times()[2:4]) - cpu_before, json.loads(output)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("logs_dir", type=Path)
    parser.add_argument("ccusage", type=Path)
    parser.add_argument("--gigabytes", type=float, default=1)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    peer = [options.ccusage.resolve(), "claude", "daily", "--offline", "--json"]
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch)
        log = fill(home, options.logs_dir, options.gigabytes * 1e9)
        reply = next(line for line in log.read_bytes().splitlines(keepends=True) if b'"output_tokens"' in line)
        os.sync()
        memory = peak_mb(REPORT, home), peak_mb(peer, home)
        runs = {"first report": [], "next report": [], "after a new reply": [], "ccusage": []}
        for number in range(options.rounds):
            shutil.rmtree(home / ".local")
            runs["first report"].append(timed(REPORT, home))
            runs["next report"].append(timed(REPORT, home))
            with log.open("ab") as file:
                file.write(b"\n" + re.sub(rb'"(msg_|req_|uuid": ?")', rb'"\g<1>new%d' % number, reply))
            runs["after a new reply"].append(timed(REPORT, home))
            runs["ccusage"].append(timed(peer, home))
    medians = {name: [statistics.median(run[at] for run in own) for at in (0, 1)] for name, own in runs.items()}
    for name, (wall, cpu) in medians.items():
        print(f"{name:18} {wall:6.2f} s  {cpu:6.2f} s of CPU  {medians['ccusage'][0] / wall:5.1f} times as fast")
    print("peak memory        {:.0f} MB, ccusage {:.0f} MB".format(*memory))
    ours, theirs = runs["after a new reply"][-1][2], runs["ccusage"][-1][2]["totals"]
    print(f"tokens             {ours['input_tokens'] + ours['output_tokens']:,}, ccusage {theirs['totalTokens']:,}")
    print(f"cost               ${ours['cost_usd']:,.2f}, ccusage ${theirs['totalCost']:,.2f}")


if __name__ == "__main__":
    main()
