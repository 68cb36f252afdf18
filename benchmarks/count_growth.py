"""Compare our counts with the growth of the prompt that Claude Code's and Codex's logs report between two requests.

    python benchmarks/count_growth.py LOG.jsonl...

A step is what one request holds beyond the one before. It is explained if our count is within 30 tokens or 0.5% of the
growth. Where a Codex log has lost its ciphertext, that test takes the reasoning tokens that the log reports.
"""

import argparse
from collections import defaultdict
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from token_budget.clients.reading import read_log
from token_budget.conversation.loading import load_history
from token_budget.conversation.measuring import measure
from token_budget.runtime.json_files import Document, parse_document
from token_budget.runtime.workspace import Workspace


class Request(NamedTuple):
    client: str
    messages: list
    reported: int
    counted: int
    guessed: int
    """The part of `counted` that stands for reasoning without ciphertext."""
    reasoning: int
    """Of the reply, as reported."""


def requests_in(path, workspace):
    """Reads the log as it stood after each reply."""
    document, seen = parse_document(path.read_bytes(), str(path)), None
    for end, record in enumerate(document.value, 1):
        if record.get("type") != "assistant" and record.get("payload", {}).get("type") != "token_count":
            continue
        log = read_log(None, Document(document.value[:end]))
        if not log.reported or log.reported == seen:
            continue
        seen = log.reported
        messages = (log.request.get("input") or log.request["messages"])[: seen.messages]
        history = load_history(messages=messages, format=log.format_name, model=log.model, workspace=workspace)
        tally = measure(history, workspace)
        guessed = sum(
            tokens[0]
            for raw, tokens in zip(messages, tally.part_tokens, strict=True)
            if raw.get("type") == "reasoning" and not raw.get("encrypted_content")
        )
        usage = (record.get("payload", {}).get("info") or {}).get("last_token_usage", {})
        reasoning = usage.get("reasoning_output_tokens", 0)
        yield Request(log.client, messages, seen.prompt_tokens, tally.tokens, guessed, reasoning)


def step(before, after):
    """The growth, our error, and what is left of that error with the reported reasoning."""
    growth = after.reported - before.reported
    error = after.counted - before.counted - growth
    guessed = after.guessed - before.guessed
    return growth, error, error - guessed + before.reasoning if guessed > 0 else error


def summarise(steps):
    growth = sum(growth for growth, _, _ in steps)
    explained = [(growth, left) for growth, _, left in steps if abs(left) <= max(30, 0.005 * growth)]
    explained_growth, explained_error = map(sum, zip(*explained, strict=True))
    cells = (
        f"{len(steps)}",
        f"{growth:,}",
        f"{sum(error for _, error, _ in steps) / growth:+.1%}",
        f"{len(explained)}",
        f"{explained_growth:,}",
        f"{explained_error:+,}",
    )
    return " | ".join(cells)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("logs", type=Path, nargs="+")
    steps, workspace = defaultdict(list), Workspace()
    for path in parser.parse_args().logs:
        for before, after in pairwise(requests_in(path, workspace)):
            if after.messages[: len(before.messages)] == before.messages:
                steps[after.client].append(step(before, after))
    print("| Log | Steps | Growth | Error | Explained steps | Their growth | Their error, tokens |")
    print("|---" * 7 + "|")
    for client, found in sorted(steps.items()):
        print(f"| {client} | {summarise(found)} |")


if __name__ == "__main__":
    main()
