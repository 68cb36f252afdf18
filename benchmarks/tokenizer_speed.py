"""Time the text counters beside tiktoken and ctok in one process, and check that the counts are equal.

Needs Python 3.12, and tiktoken's o200k vocabulary in TIKTOKEN_CACHE_DIR. Times are CPU seconds. Vocabularies are
loaded beforehand on both sides, and no counter has seen the text.
"""

import argparse
import time
from pathlib import Path

import ctok
import tiktoken

from text_samples import run_texts
from token_budget.counting.counters import text_counter
from token_budget.runtime.workspace import Workspace

GENERATIONS = {"claude-sonnet-4-5": "4.5", "claude-opus-4-7": "4.7", "claude-opus-4-8": "4.8"}


def timed(count, texts):
    started = time.process_time()
    counts = count(texts)
    return time.process_time() - started, counts


def warm_counter(model):
    count = text_counter(model, Workspace()).count
    count(["warm"])
    return count


def compare(label, model, reference, texts):
    count = warm_counter(model)
    reference("warm")
    seconds, counts = timed(count, texts)
    reference_seconds, expected = timed(lambda texts: list(map(reference, texts)), texts)
    if counts != expected:
        raise SystemExit(f"{label}: the counts differ")
    megabytes = sum(map(len, texts)) / 1e6
    print(f"{label}: {megabytes:.1f} MB at {megabytes / seconds:.0f} MB/s, {reference_seconds / seconds:.1f}x")


def endless_word():
    """The input on which a tokenizer that merges pairs one by one takes quadratic time."""
    for model in ("gpt-4o", "claude-sonnet-4-5", "gemini-2.5-flash"):
        count = warm_counter(model)
        small, large = (timed(count, ["a" * repeats])[0] * 1e3 for repeats in (100_000, 1_000_000))
        print(f"{model}, one letter 100,000 and 1,000,000 times: {small:.0f} and {large:.0f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("runs", type=Path, help="a folder of Chat Completions histories")
    runs = [run_texts(path) for path in sorted(parser.parse_args().runs.glob("*.json"))]
    texts = [text for run in runs for text in run]
    encode = tiktoken.get_encoding("o200k_base").encode_ordinary
    compare("o200k, messages", "gpt-4o", lambda text: len(encode(text)), texts)
    compare("o200k, lines", "gpt-4o", lambda text: len(encode(text)), "\n".join(texts).splitlines())
    for model, version in GENERATIONS.items():
        frame = ctok.token_count("a", version) - 1

        def reference(text, version=version, frame=frame):
            return ctok.token_count(text, version) - frame

        compare(model, model, reference, [text for run in runs[::6] for text in run])
    endless_word()


if __name__ == "__main__":
    main()
