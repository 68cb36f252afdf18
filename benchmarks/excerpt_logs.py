"""How much of what explains a real failure is in the excerpt of its log, and how long a large log takes.

The folder holds NAME.log.gz and signals.json, as `real_failures.py` writes them. For each NAME, signals.json lists
what an engineer must see. Each such signal is a list of texts, and is kept if any of them is in the excerpt.
"""

import argparse
import gzip
import json
import statistics
import tempfile
import time
from pathlib import Path

from token_budget.api.read_excerpt import read_excerpt


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="gpt-4o")
    parser.add_argument("--budget-tokens", type=int, default=1_700)
    parser.add_argument("--megabytes", type=float, help="time each log too, repeated to this size")
    parser.add_argument("--show", action="store_true", help="print the excerpts")
    options = parser.parse_args()
    shares, seconds = [], []
    with tempfile.TemporaryDirectory() as scratch:

        def excerpt(log: bytes) -> str:
            path = Path(scratch, "run.log")
            path.write_bytes(log)
            return read_excerpt(path=path, budget_tokens=options.budget_tokens, model=options.model)

        for name, signals in json.loads((options.folder / "signals.json").read_text()).items():
            log = gzip.decompress((options.folder / f"{name}.log.gz").read_bytes())
            shown = excerpt(log)
            missed = [texts[0] for texts in signals if not any(text in shown for text in texts)]
            shares.append(1 - len(missed) / len(signals))
            if missed or options.show:
                print(f"{name} misses {missed}", *[shown] * options.show, sep="\n")
            if options.megabytes:
                started = time.process_time()
                excerpt(log * max(1, round(options.megabytes * 1e6 / len(log))))
                seconds.append(time.process_time() - started)
    print(f"{statistics.mean(shares):.1%} of the signals, and all of them in {shares.count(1)} of {len(shares)} logs")
    if seconds:
        print(
            f"CPU seconds at {options.megabytes:g} MB: median {statistics.median(seconds):.2f}, most {max(seconds):.2f}"
        )


if __name__ == "__main__":
    main()
