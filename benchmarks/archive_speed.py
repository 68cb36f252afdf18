"""How long the archive takes to store a compaction's spans, to fetch one and to search them all."""

import argparse
import random
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from token_budget.api.recall import recall
from token_budget.core.markers import handle_for
from token_budget.runtime.workspace import Workspace
from token_budget.store.archive import Archive

SPANS_PER_STORE = 300
LINES_PER_SPAN = 26  # Which makes a store about 500 kB.


def cpu_milliseconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return (time.process_time() - started) * 1000


def make_spans(chance: random.Random) -> dict[str, str]:
    def line() -> str:
        module, value = chance.randrange(999), chance.randrange(10**6)
        return f"src/module_{module}.py: value_{value} = load({chance.random()}, hot)\n"

    texts = ("".join(line() for _ in range(LINES_PER_SPAN)) for _ in range(SPANS_PER_STORE))
    return {handle_for(text): text for text in texts}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stores", type=int, default=100)
    chance, new, again = random.Random(0), [], []
    with tempfile.TemporaryDirectory() as folder:
        workspace = Workspace(data_folder=Path(folder))
        archive = Archive(workspace)
        for _ in range(parser.parse_args().stores):
            spans = make_spans(chance)
            new.append(cpu_milliseconds(partial(archive.store, spans.items())))
            again.append(cpu_milliseconds(partial(archive.store, spans.items())))
        fetch = partial(recall, handle=next(iter(spans)), model="gpt-4o", workspace=workspace)
        search = partial(recall, query="module_7 value_1234", model="gpt-4o", workspace=workspace)
        print(f"Archive: {archive.path.stat().st_size / 1e6:.0f} MB. Median CPU milliseconds:")
        for name, times in {
            "store, new spans": new,
            "store, known spans": again,
            "recall by handle": [cpu_milliseconds(fetch) for _ in range(9)],
            "recall by query": [cpu_milliseconds(search) for _ in range(3)],
        }.items():
            print(f"  {name}: {statistics.median(times):.1f}")


if __name__ == "__main__":
    main()
