"""Fit the weights with which `distill` predicts what an agent will use next, and write them into the package.

    python benchmarks/fit_distill.py RUNS_DIR [--leave-out TEXT ...]

Each run is cut at up to 13 points. The lines and names that the next 10 turns' calls use are the ones to predict.
A piece's score is the exponential of its weighted signals, a line's or name's is the sum over its copies, and the
weights raise the share that goes to each one that was used, until it is enough to be kept. Needs scipy.
"""

import argparse
import json
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

import chat
from retention import HORIZON, WORD
from token_budget import compact_messages
from token_budget.strategies.distill import weights
from token_budget.strategies.distill.passages import QUOTABLE_CHARS, read_passages
from token_budget.strategies.distill.signals import Signals
from token_budget.strategies.distill.table import PieceTable

CUTS = np.arange(0.2, 0.97, 0.06)
LEAST_TOKENS = 5_000
SAMPLED_UNUSED = 400
RIDGE = 0.004
ENOUGH_TOKENS = 100
"""A term whose share of the need is worth this many of the history's tokens is kept even in a deep cut."""


class Example(NamedTuple):
    """A sample of one cut's terms (its lines or its names), with a row of signals for each copy of one."""

    rows: np.ndarray
    term_of_row: np.ndarray
    used: np.ndarray
    stands_for: np.ndarray
    """Per term, the inverse of its chance to be in the sample."""


class Recorder:
    type = reason = "record"

    def propose(self, history):
        self.history = history
        return []


def cuts(path):
    """Each history as a strategy sees it, with the text of the calls that came next."""
    messages = json.loads(path.read_text(encoding="utf-8"))["messages"]
    turns = [index for index, message in enumerate(messages) if message["role"] == "assistant"]
    for at in sorted({int(len(turns) * cut) for cut in CUTS}):
        recorder = Recorder()
        compact_messages(messages=messages[: turns[at]], model="gpt-4o", strategies=[recorder])
        if recorder.history.tally.tokens >= LEAST_TOKENS:
            yield recorder.history, "\n".join(chat.argument_text(messages[turn]) for turn in turns[at : at + HORIZON])


def examples(history, future, random):
    """The example for lines, that for names, the history's size, and the signals' names."""
    table = PieceTable(read_passages(history))
    signals = Signals(table, len(history.groups))
    of_pieces = {name: values[table.passage] for name, values in signals.of_passages()} | dict(signals.of_pieces())
    of_names = dict(signals.of_names())
    piece_rows, name_rows = (np.array(list(columns.values()), np.float32).T for columns in (of_pieces, of_names))
    protected = np.isin(table.group, list(history.protected))
    holders, ids = table.names.holders, table.names.ids

    quoted, named = {line.lstrip("+-").strip() for line in future.splitlines()}, set(WORD.findall(future))
    closed = protected | (table.chars < QUOTABLE_CHARS)
    lines = sample(piece_rows, table.line, closed, signals.freshness, [text in quoted for text in table.lines], random)
    rows = np.hstack([piece_rows[holders], name_rows[ids]])
    used = [name in named for name in table.names.spellings]
    names = sample(rows, ids, protected[holders], signals.freshness[holders], used, random)
    return lines, names, history.tally.tokens, (list(of_pieces), list(of_names))


def sample(rows, terms, closed, freshness, used, random):
    """Every used term and some of the rest, fresh ones most often. A term with a closed copy is not in question."""
    is_open = np.bincount(terms, closed) == 0
    used = np.array(used, bool) & is_open
    appeal = np.sqrt(np.bincount(terms, freshness)) * (is_open & ~used)
    chance = np.where(used, 1, np.minimum(appeal * SAMPLED_UNUSED / (appeal.sum() or 1), 1))
    copies = (random.random(len(chance)) < chance)[terms]
    taken, term_of_row = np.unique(terms[copies], return_inverse=True)
    return Example(rows[copies], term_of_row, used[taken], 1 / chance[taken])


def fit(examples, tokens):
    """`tokens` is the size of each example's history."""
    useful = [example.used.any() for example in examples]
    examples, tokens = list(compress(examples, useful)), np.array(tokens)[useful]
    rows, _, used, stands_for = map(np.concatenate, zip(*examples, strict=True))
    sizes = [len(example.used) for example in examples]
    term = np.concatenate([e.term_of_row + start for e, start in zip(examples, np.cumsum([0, *sizes]), strict=False)])
    cut = np.repeat(np.arange(len(examples)), sizes)
    hits = np.bincount(cut, used)
    say = hits / (hits + 1.5)  # Cuts count alike, but for those with so few uses that they are mostly noise.
    say /= say.sum()
    target = used * (say / hits)[cut]
    rows -= rows.mean(axis=0)
    scale = rows.std(axis=0) + 0.2

    def loss_and_gradient(scaled):
        fitted = scaled / scale
        scores = np.exp(rows @ fitted.astype(np.float32)).astype(np.float64)
        of_terms = np.bincount(term, scores)
        of_cuts = np.bincount(cut, of_terms * stands_for)
        shortfall = ENOUGH_TOKENS / tokens[cut] * of_cuts[cut] / of_terms
        loss = target @ np.log1p(shortfall) + RIDGE * fitted @ fitted
        pull = target * shortfall / (1 + shortfall)
        slopes = ((np.bincount(cut, pull) / of_cuts)[cut] * stands_for - pull / of_terms)[term] * scores
        return loss, (rows.T @ slopes.astype(np.float32) + 2 * RIDGE * fitted) / scale

    found = minimize(loss_and_gradient, np.zeros(len(scale)), jac=True, method="L-BFGS-B", options={"maxiter": 80})
    return [round(float(weight), 2) + 0.0 for weight in found.x / scale]


def fitted_tables(paths):
    random = np.random.default_rng(0)
    found = (examples(*cut, random) for path in paths for cut in cuts(path))
    lines, names, tokens, signals = zip(*found, strict=True)
    (of_pieces, of_names), for_lines, for_names = signals[0], fit(lines, tokens), fit(names, tokens)
    return (
        dict(zip(of_pieces, zip(for_lines, for_names, strict=False), strict=True)),
        dict(zip(of_names, zip(for_names[len(of_pieces) :], strict=True), strict=True)),
    )


def weight_table(name, rows, docstring):
    entries = "".join(f'    "{signal}": {row},\n' for signal, row in rows.items())
    return f'\n{name}: dict[str, tuple[float, ...]] = {{\n{entries}}}\n"""{docstring}"""\n'


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("runs_dir", type=Path)
    parser.add_argument("--leave-out", nargs="*", default=[], help="skip the runs with one of these in their name")
    args = parser.parse_args()
    runs = sorted(args.runs_dir.glob("*.json"))
    pieces, names = fitted_tables(path for path in runs if not any(text in path.name for text in args.leave_out))
    Path(weights.__file__).write_text(
        '"""The weight of each signal, as a natural logarithm. Written by benchmarks/fit_distill.py."""\n'
        + weight_table(
            "PIECES", pieces, "For the signals of passages and pieces: towards a line, and towards its names."
        )
        + weight_table("NAMES", names, "For the signals of names."),
        encoding="utf-8",
    )


if __name__ == "__main__":
    main()
