"""Reads labelled facts about the runs: what an agent must know to carry on, and the quotes that prove each.

story_labels.txt has 784 model-labelled facts about 56 histories. The runs are other people's, so it holds only where
each quote is. A heading `RUN@MESSAGES CRC32` names a history and checks its text. Each line below is a fact: lists of
quotes between bars, any one of which proves it, with each quote as `START+LENGTH` in `chat.visible_text(history)`.
"""

import json
import zlib
from pathlib import Path

import chat


def own_labels(runs_dir):
    """As rows of `{"run", "messages", "facts": [{"evidence": [[quote, ...], ...]}]}`."""
    for section in Path(__file__).with_suffix(".txt").read_text(encoding="utf-8").split("\n\n"):
        heading, *facts = section.splitlines()
        run, size, checksum = heading.replace("@", " ").split()
        messages = json.loads(Path(runs_dir, f"{run}.json").read_text(encoding="utf-8"))["messages"]
        text = chat.visible_text(messages[: int(size)])
        if zlib.crc32(text.encode(errors="replace")) != int(checksum):
            raise SystemExit(f"{run} is not the text that was labelled.")
        evidence = ([quotes_at(places, text) for places in fact.split("|")] for fact in facts)
        yield {"run": run, "messages": int(size), "facts": [{"evidence": each} for each in evidence]}


def quotes_at(places, text):
    spans = (map(int, place.split("+")) for place in places.split())
    return [text[start : start + length] for start, length in spans]


def is_kept(fact, text):
    return any(all(quote in text for quote in quotes) for quotes in fact["evidence"])
