"""Fit the weights with which `distill` predicts what an agent will need, and write them into the package.

    python benchmarks/fit_distill.py RUNS_DIR FACTS_JSON [--cross-validate]

For names and lines, each run is cut at up to 13 points, and those that the next 10 turns' calls use are the ones to
predict. For the story, they are the sentences and lines that hold the quotes in FACTS_JSON: a list of
`{"run", "messages", "facts": [{"evidence": [[quote, ...], ...]}]}`, where any one list of quotes proves a fact.

A piece's score is the exponential of its weighted signals, and a line's or name's is the sum over its copies. The
weights raise the share that goes to each one that was needed, until it is enough to be kept. Needs scipy.

`--cross-validate` writes nothing. It deals the runs into four folds, and scores each with weights fitted on the rest:
by the measures of retention.py, and by the share of facts that keep all the quotes of one of their lists.
"""

import argparse
import json
from collections import defaultdict
from itertools import accumulate, compress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

import chat
import retention
from retention import HORIZON, WORD
from token_budget import compact_messages
from token_budget.strategies.distill import weights
from token_budget.strategies.distill.passages import read_passages
from token_budget.strategies.distill.signals import QUOTABLE_CHARS, Signals
from token_budget.strategies.distill.table import PieceTable
from token_budget.strategies.distill.worth import is_content

CUTS = np.arange(0.2, 0.97, 0.06)
FOLDS = 4
LEAST_TOKENS = 5_000
SAMPLED_UNUSED = 400
RIDGE, STORY_RIDGE = 0.002, 0.005
STORY_PRIORS = {
    "report": 0.6,
    "cue_cause": 0.5,
    "cue_decision": 0.5,
    "cue_finding": 0.4,
    "cue_change": 0.4,
    "cue_pending": 0.3,
}
"""A few hundred facts say little about a rare signal, so its weight is drawn towards these values instead of 0."""
ENOUGH_TOKENS = 200
"""A term whose share of the need is worth this many of the history's tokens is kept even in a deep cut."""


class Example(NamedTuple):
    """A sample of one cut's terms (its lines or its names), with a row of signals for each copy of one."""

    rows: np.ndarray
    term_of_row: np.ndarray
    need: np.ndarray
    """Per term."""
    stands_for: np.ndarray
    """Per term, the inverse of its chance to be in the sample."""
    history_tokens: int


class Recorder:
    type = reason = "record"

    def propose(self, history):
        self.history = history
        return []


class Cut:
    """A history as `distill` sees it."""

    def __init__(self, messages):
        compact_messages(messages=messages, model="gpt-4o", strategies=[recorder := Recorder()])
        self.tokens = recorder.history.tally.tokens
        self.table = table = PieceTable(read_passages(recorder.history))
        self.signals = signals = Signals(table)
        self.of_pieces = {name: values[table.passage] for name, values in signals.of_passages()}
        self.of_pieces |= dict(signals.of_pieces())
        self.of_names = dict(signals.of_names())
        self.rows = np.array(list(self.of_pieces.values()), np.float32).T
        self.protected = np.isin(table.group, list(recorder.history.protected))
        self.content = is_content(signals) & ~signals.states.outdated
        self.random = np.random.default_rng(0)

    def lines(self, future):
        quoted = {line.lstrip("+-").strip() for line in future.splitlines()}
        need = [text in quoted for text in self.table.lines]
        pieces = np.flatnonzero(self.table.chars >= QUOTABLE_CHARS)
        return self._sample(self.rows[pieces], pieces, self.table.line[pieces], need, SAMPLED_UNUSED)

    def names(self, future):
        names, named = self.table.names, set(WORD.findall(future))
        rows = np.hstack([self.rows[names.holders], np.array(list(self.of_names.values()), np.float32).T[names.ids]])
        need = [name in named for name in names.spellings]
        return self._sample(rows, names.holders, names.ids, need, SAMPLED_UNUSED)

    def story(self, facts):
        """Each fact is one unit of need, shared among its lists of quotes, their quotes, and the lines of each."""
        need = np.zeros(len(self.table.lines))
        for evidence in (fact["evidence"] for fact in facts):
            for quotes in evidence:
                for lines in map(self._lines_holding, quotes):
                    need[lines] += 1 / (len(evidence) * len(quotes) * max(len(lines), 1))
        return self._sample(self.rows, self.table.index, self.table.line, need, len(need) ** 2)

    def _lines_holding(self, quote):
        found = set()
        for start, passage in zip(self.table.starts, self.table.passages, strict=True):
            if (at := "".join(passage.pieces).find(quote)) >= 0:
                ends = list(accumulate(map(len, passage.pieces)))
                first, last = np.searchsorted(ends, [at + 1, at + len(quote)])
                found.update(range(start + first, start + last + 1))
        return sorted({self.table.line[piece] for piece in found if self.content[piece]})

    def _sample(self, rows, pieces, terms, need, size):
        """Every needed term and some of the rest, fresh ones most often. One that is protected is not in question."""
        usable = self.content[pieces]
        is_open = (np.bincount(terms, self.protected[pieces], len(need)) == 0) & (
            np.bincount(terms, usable, len(need)) > 0
        )
        need = np.array(need, float) * is_open
        appeal = np.sqrt(np.bincount(terms, self.signals.freshness[pieces], len(need))) * (is_open & (need == 0))
        chance = np.where(need > 0, 1, np.minimum(appeal * size / (appeal.sum() or 1), 1))
        copies = (self.random.random(len(chance)) < chance)[terms] & usable
        taken, term_of_row = np.unique(terms[copies], return_inverse=True)
        return Example(rows[copies], term_of_row, need[taken], 1 / chance[taken], self.tokens)


def examples_of(path, labelled):
    """A run's examples for the story, for lines and for names."""
    messages = json.loads(path.read_text(encoding="utf-8"))["messages"]
    turns = [index for index, message in enumerate(messages) if message["role"] == "assistant"]
    story = [Cut(messages[: row["messages"]]).story(row["facts"]) for row in labelled if row["run"] == path.stem]
    lines, names = [], []
    for at in sorted({int(len(turns) * cut) for cut in CUTS}):
        if (cut := Cut(messages[: turns[at]])).tokens >= LEAST_TOKENS:
            future = "\n".join(chat.argument_text(messages[turn]) for turn in turns[at : at + HORIZON])
            lines.append(cut.lines(future))
            names.append(cut.names(future))
    return story, lines, names


def fit(examples, ridge, priors=0.0):
    examples = list(compress(examples, [example.need.any() for example in examples]))
    rows, need, stands_for = (np.concatenate([e[field] for e in examples]) for field in (0, 2, 3))
    sizes, tokens = [len(e.need) for e in examples], np.array([e.history_tokens for e in examples])
    term = np.concatenate([e.term_of_row + start for e, start in zip(examples, np.cumsum([0, *sizes]), strict=False)])
    cut = np.repeat(np.arange(len(examples)), sizes)
    hits = np.bincount(cut, need)
    say = hits / (hits + 1.5)  # Cuts count alike, but for those with so few uses that they are mostly noise.
    target = need * (say / say.sum() / hits)[cut]
    rows -= rows.mean(axis=0)
    scale = rows.std(axis=0) + 0.2

    def loss_and_gradient(scaled):
        fitted = scaled / scale
        scores = np.exp(rows @ fitted.astype(np.float32)).astype(np.float64)
        of_terms = np.bincount(term, scores)
        of_cuts = np.bincount(cut, of_terms * stands_for)
        shortfall = ENOUGH_TOKENS / tokens[cut] * of_cuts[cut] / of_terms
        loss = target @ np.log1p(shortfall) + ridge * np.sum((fitted - priors) ** 2)
        pull = target * shortfall / (1 + shortfall)
        slopes = ((np.bincount(cut, pull) / of_cuts)[cut] * stands_for - pull / of_terms)[term] * scores
        return loss, (rows.T @ slopes.astype(np.float32) + 2 * ridge * (fitted - priors)) / scale

    found = minimize(loss_and_gradient, np.zeros(len(scale)), jac=True, method="L-BFGS-B", options={"maxiter": 80})
    return [round(float(weight), 2) + 0.0 for weight in found.x / scale]


def fitted_tables(examples_of_runs):
    story, lines, names = ([each for run in kind for each in run] for kind in zip(*examples_of_runs, strict=True))
    signals = Cut([{"role": "user", "content": "Any history names the signals: see a/b.py"}])
    for_story = fit(story, STORY_RIDGE, np.array([STORY_PRIORS.get(name, 0) for name in signals.of_pieces]))
    for_lines, for_names = fit(lines, RIDGE), fit(names, RIDGE)
    return (
        dict(zip(signals.of_pieces, zip(for_story, for_lines, for_names, strict=False), strict=True)),
        dict(zip(signals.of_names, zip(for_names[len(signals.of_pieces) :], strict=True), strict=True)),
    )


def write_weights(pieces, names):
    def table(name, rows, docstring):
        entries = "".join(f'    "{signal}": {row},\n' for signal, row in rows.items())
        return f'\n{name}: dict[str, tuple[float, ...]] = {{\n{entries}}}\n"""{docstring}"""\n'

    Path(weights.__file__).write_text(
        '"""The weight of each signal, as a natural logarithm. Written by benchmarks/fit_distill.py."""\n'
        + table("PIECES", pieces, "For the signals of passages and pieces: towards the story, a line, and its names.")
        + table("NAMES", names, "For the signals of names."),
        encoding="utf-8",
    )


def cross_validate(runs_dir, examples, labelled):
    order = list(dict.fromkeys([*(row["run"] for row in labelled), *examples]))  # Spreads the labelled runs evenly.
    fold = {run: number % FOLDS for number, run in enumerate(order)}
    tables = [fitted_tables([each for run, each in examples.items() if fold[run] != k]) for k in range(FOLDS)]
    facts = {(row["run"], row["messages"]): row["facts"] for row in labelled}
    scores = defaultdict(list)
    for case in retention.cases(runs_dir):
        weights.PIECES, weights.NAMES = tables[fold[case.run]]
        limits = {"budget_tokens": case.budget, "archive": True, "dry_run": True}
        text = chat.visible_text(compact_messages(messages=case.history, model="gpt-4o", **limits).messages)
        for kind, items in case.needed.items():
            scores[f"{kind}@{case.share:.0%}"] += [np.mean([item in text for item in items])] if items else []
        for fact in facts.get((case.run, len(case.history)), ()):
            scores[f"facts@{case.share:.0%}"].append(any(all(q in text for q in quotes) for quotes in fact["evidence"]))
    return {name: round(100 * float(np.mean(values)), 1) for name, values in sorted(scores.items())}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("runs_dir", type=Path)
    parser.add_argument("facts_json", type=Path)
    parser.add_argument("--cross-validate", action="store_true")
    args = parser.parse_args()
    labelled = json.loads(args.facts_json.read_text(encoding="utf-8"))
    examples = {path.stem: examples_of(path, labelled) for path in sorted(args.runs_dir.glob("*.json"))}
    if args.cross_validate:
        print(json.dumps(cross_validate(args.runs_dir, examples, labelled)))
    else:
        write_weights(*fitted_tables(examples.values()))


if __name__ == "__main__":
    main()
