"""Compare our counts with the input tokens that providers reported for the same requests.

    python benchmarks/count_accuracy.py reported-counts.jsonl

Each line holds `api`, `model`, `request`, `input_tokens`, `tags` and `source` (`owner/repository@...`). A count is
right within 2% or 5 tokens. For the two held-out columns, every overhead is fitted again from zero: without the fifth
of the recordings that holds the row, and without its whole repository. An overhead that no other row shows is then 0.
The layouts of tools, the published tool prompts and the rates for media and ciphertext stay as they are.
"""

import argparse
import json
import statistics
import zlib
from collections import defaultdict
from dataclasses import dataclass, fields, replace
from operator import attrgetter
from pathlib import Path

import numpy as np

from token_budget import compact_messages
from token_budget.conversation.loading import load_history
from token_budget.counting.counters import text_counter
from token_budget.counting.framing import framing_for
from token_budget.counting.framing.rules import Overheads
from token_budget.counting.meter import RequestMeter
from token_budget.models.profile import resolve_model
from token_budget.runtime.workspace import Workspace

OPAQUE_TAGS = {"image", "document", "audio_video", "encrypted_reasoning"}


@dataclass
class Row:
    kind: str
    fold: int
    repository: str
    framing: str
    reported: int
    counted: int
    margin: int
    exact: bool
    unframed: int
    uses: list[int]
    """How often the request incurs each overhead."""


def measure(record, workspace):
    transcript = load_history(request=record["request"], model=record["model"], workspace=workspace).transcript
    framing, counter = (
        framing_for(resolve_model(record["model"], workspace.config), transcript.format_name),
        text_counter(record["model"], workspace),
    )

    def tally(overheads):
        return RequestMeter(transcript.preamble, replace(framing, overheads=overheads), counter).tally(
            transcript.messages
        )

    shipped, unframed = tally(framing.overheads), tally(Overheads()).tokens
    return Row(
        "opaque" if OPAQUE_TAGS & set(record["tags"]) else record["api"],
        zlib.crc32(record["source"].encode()) % 5,
        record["source"].partition("@")[0],
        framing.name,
        record["input_tokens"],
        shipped.tokens,
        shipped.margin_tokens,
        shipped.accuracy == "exact",
        unframed,
        [tally(Overheads(**{field.name: 1})).tokens - unframed for field in fields(Overheads)],
    )


def fit(rows):
    """Least absolute error, by reweighting, so that a few odd bills do not move the result."""
    if not rows:
        return np.zeros(len(fields(Overheads)))
    uses, gaps = np.array([row.uses for row in rows]), np.array([row.reported - row.unframed for row in rows])
    weights = np.ones(len(rows))
    for _ in range(40):
        overheads = np.linalg.lstsq(uses * weights[:, None], gaps * weights)[0]
        weights = np.maximum(abs(gaps - uses @ overheads), 0.3) ** -0.5
    return overheads


def held_out_counts(rows, group):
    """Each row's count with overheads that were fitted outside its group."""
    fitted = {}
    for row in rows:
        if (key := (row.framing, group(row))) not in fitted:
            fitted[key] = fit([peer for peer in rows if peer.framing == row.framing and group(peer) != group(row)])
        yield round(row.unframed + fitted[key] @ row.uses)


def is_right(counted, reported):
    return abs(counted - reported) <= max(5, 0.02 * reported)


def summarise(results):
    rows, *held_out = zip(*results, strict=True)
    errors = [abs(row.counted - row.reported) / row.reported for row in rows]
    shares = (
        *(
            statistics.mean(map(is_right, counts, (row.reported for row in rows)))
            for counts in ([row.counted for row in rows], *held_out)
        ),
        statistics.median(errors),
        statistics.quantiles(errors, n=20)[-1],
        statistics.mean(row.counted + row.margin + 5 >= row.reported for row in rows),
    )
    return " | ".join([str(len(rows)), *(f"{share:.1%}" for share in shares)])


def unchanged(record, workspace):
    options = {"model": record["model"], "budget_tokens": 10_000_000, "workspace": workspace}
    return compact_messages(request=record["request"], **options).request == record["request"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rows", type=Path)
    workspace = Workspace()
    with parser.parse_args().rows.open(encoding="utf-8") as lines:
        records = [json.loads(line) for line in lines]
    rows = [measure(record, workspace) for record in records]
    overcounts = sum(row.counted > 2 * row.reported + 200 for row in rows)
    print(f"Of {len(rows)} requests, {sum(unchanged(record, workspace) for record in records)} come back unchanged,")
    print(f"and {overcounts} ({overcounts / len(rows):.1%}) count more than twice the bill plus 200 tokens.\n")
    by_kind = defaultdict(list)
    held_out = [held_out_counts(rows, attrgetter(group)) for group in ("fold", "repository")]
    for result in zip(rows, *held_out, strict=True):
        by_kind[result[0].kind].append(result)
    print("| Requests | Rows | Right | Unseen recordings | Unseen repository | Median error | p95 | Within margin |")
    print("|---" * 8 + "|")
    for kind, results in sorted(by_kind.items()):
        print(f"| {kind} | {summarise(results)} |")
    exact = [row for row in rows if row.exact]
    print(f"\nCalled exact: {len(exact)}, of which equal: {sum(row.counted == row.reported for row in exact)}")


if __name__ == "__main__":
    main()
