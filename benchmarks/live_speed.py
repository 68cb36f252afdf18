"""Time what the installed plugins add to a turn and to a cut, in the real clients against the mock model.

    python benchmarks/live_speed.py CLIENTS_DIR [--client claude-code|cline] [--turns N] [--rounds N]

Each turn prints one of this project's source files. The time is from the end of one reply to the arrival of the next
request, and includes the client's own work, so the same turns are also run without the plugin. No summary is asked for.
Other load on the machine multiplies these times, so the round with the lowest median counts. A cut takes 120 turns.
"""

import argparse
import statistics
import sys
import tempfile
from itertools import cycle, islice, pairwise
from pathlib import Path

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests"))

from real_clients.rig import Rig, call  # noqa: E402

SETUPS = {"without": None, "with": "live.summary = false", "with a cap": "run_cap_usd = 900\nlive.summary = false"}
THINKING = {"seconds": 0.05}
"""The mock waits this long before each reply, as any model would."""


def gaps_ms(clients, client, config, turns):
    """Of the ordinary turns, and of those with a cut."""
    files = [path for path in sorted((ROOT / "tools").rglob("*.py")) if 2_000 < path.stat().st_size < 8_000]
    commands = [f"cat {path.name}" for path in islice(cycle(files), turns)]
    with tempfile.TemporaryDirectory() as scratch:
        rig = Rig(clients, Path(scratch))
        for path in files:
            (rig.project / path.name).write_bytes(path.read_bytes())
        if config:
            rig.configure(config)
            rig.command("install", client)
        if client == "cline":
            run = rig.cline("Read these", [call("run_commands", commands=[each]) | THINKING for each in commands])
        else:
            run = rig.claude(["Read these"], [call("Bash", command=each) | THINKING for each in commands])
    assert len(run.turns) > turns, run.output
    gaps = {True: [], False: []}
    for before, after in pairwise(run.turns):
        gaps[after["tokens"] > 0.7 * before["tokens"]].append(1000 * (after["received"] - before["answered"]))
    return gaps[True], gaps[False]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clients_dir", type=Path)
    parser.add_argument("--client", choices=["claude-code", "cline"], default="claude-code")
    parser.add_argument("--turns", type=int, default=120)
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    turns, cuts = ({name: [] for name in SETUPS} for _ in range(2))
    for _ in range(given.rounds):
        for name, config in SETUPS.items():
            ordinary, cutting = gaps_ms(given.clients_dir, given.client, config, given.turns)
            turns[name].append(statistics.median(ordinary))
            cuts[name] += cutting
    base = min(turns["without"])
    for name in SETUPS:
        median = min(turns[name])
        cut = f"; {len(cuts[name])} cuts, the longest {max(cuts[name]) - base:+.0f} ms" if cuts[name] else ""
        print(f"{name:12} median turn {median:.1f} ms ({median - base:+.1f}){cut}; by round", *map(round, turns[name]))


if __name__ == "__main__":
    main()
