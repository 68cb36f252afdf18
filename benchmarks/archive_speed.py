"""Fills the archive past its limit, and times stores, fetches and searches on the full file."""

import argparse
import json
import random
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count, islice
from pathlib import Path

from token_budget.api.recall import recall
from token_budget.core.markers import handle_for
from token_budget.runtime.workspace import Workspace
from token_budget.store.archive import Archive
from token_budget.store.archive_index import MAX_BACKLOG_BYTES

STORE_BYTES = 500_000
NEEDLE = "the quokka lost its lease on shard 8817264"
QUERIES = (
    "quokka",
    "which shard lost its lease",
    "8817264",
    "error in the test file",
    "module_7 value_1234",
    "zebrafinch",
    "qzj",
    "flux",
)


def cpu_milliseconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return (time.process_time() - started) * 1000


def generated_texts() -> Iterator[str]:
    chance = random.Random(0)
    while True:
        numbers = ((chance.randrange(999), chance.randrange(10**6), chance.random()) for _ in range(26))
        yield "".join(f"src/module_{a}.py: value_{b} = load({c}, hot)\n" for a, b, c in numbers)


def texts_of_runs(folder: Path) -> Iterator[str]:
    """The messages over and over, each time under a new number."""
    runs = [json.loads(path.read_bytes())["messages"] for path in sorted(folder.glob("*.json"))]
    texts = [message["content"] for run in runs for message in run if isinstance(message.get("content"), str)]
    return (f"{number}\n{text}" for number in count() for text in texts if len(text) > 200)


def next_spans(texts: Iterator[str]) -> list[tuple[str, str]]:
    spans, size = [], 0
    while size < STORE_BYTES:
        spans.append((handle_for(text := next(texts)), text))
        size += len(text)
    return spans


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=500, help="the archive's limit")
    parser.add_argument("--runs", type=Path, help="a folder of Chat Completions histories, for real text")
    parser.add_argument("--folder", type=Path, help="keep the archive here, and fill it only once")
    options = parser.parse_args()
    texts = texts_of_runs(options.runs) if options.runs else generated_texts()
    with tempfile.TemporaryDirectory() as scratch:
        workspace = Workspace(data_folder=options.folder or Path(scratch))
        workspace.config_path.write_text(f"[archive]\nmax_megabytes = {options.megabytes}\n")
        archive, new, again = Archive(workspace), [], []
        stores = 0 if archive.path.exists() else options.megabytes * 1_000_000 // STORE_BYTES
        for number in range(stores):
            archive.store([*next_spans(texts), *[(handle_for(NEEDLE), NEEDLE)] * (number == stores // 2)])
        for _ in range(9):
            spans = next_spans(f"{time.time()}\n{text}" for text in islice(texts, 10_000))
            new.append(cpu_milliseconds(partial(archive.store, spans)))
            again.append(cpu_milliseconds(partial(archive.store, spans)))
        ask = partial(recall, model="gpt-4o", workspace=workspace)
        assert all(NEEDLE in ask(query=query) for query in QUERIES[:3])
        timings = {"store 500 kB": new, "store it again": again, "store 500 kB, mean": [statistics.mean(new)]}
        for _ in range(MAX_BACKLOG_BYTES // STORE_BYTES - 1):
            archive.store(next_spans(f"{time.time()}\n{text}" for text in texts))
        timings["first search after 1.5 MB was stored"] = [cpu_milliseconds(partial(ask, query=QUERIES[0]))]
        timings["recall by handle"] = [cpu_milliseconds(partial(ask, handle=spans[0][0])) for _ in range(9)]
        for query in QUERIES:
            timings[f"search for {query!r}"] = [cpu_milliseconds(partial(ask, query=query)) for _ in range(5)]
        print(f"Archive: {archive.path.stat().st_size / 1e6:.1f} MB on disk. Median CPU milliseconds:")
        for name, times in timings.items():
            print(f"  {name}: {statistics.median(times):.1f}")


if __name__ == "__main__":
    main()
