"""Turns real runs into examples of what an agent went on to need, for fit_distill.py."""

import json
from itertools import accumulate
from typing import NamedTuple

import numpy as np

import chat
from retention import HORIZON, WORD
from token_budget import compact_messages
from token_budget.strategies.distill.passages import read_passages
from token_budget.strategies.distill.signals import QUOTABLE_CHARS, Signals
from token_budget.strategies.distill.table import PieceTable
from token_budget.strategies.distill.worth import is_content

CUTS = np.arange(0.15, 0.97, 0.03)
LEAST_TOKENS = 7_000
SAMPLED_UNUSED = 200
LATER_HORIZON, LATER_NEED = 25, 0.3
"""What is used only in later turns still counts for something."""


class Example(NamedTuple):
    """A sample of one cut's terms (its lines or its names), with a row of signals for each copy of one."""

    signals: list[str]
    rows: np.ndarray
    term_of_row: np.ndarray
    need: np.ndarray
    """Per term."""
    stands_for: np.ndarray
    """Per term, the inverse of its chance to be in the sample."""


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
        self.protected = np.isin(table.group, list(recorder.history.protected))
        self.content = is_content(signals) & ~signals.states.outdated
        self.random = np.random.default_rng(0)

    def lines(self, calls):
        used = [{line.lstrip("+-").strip() for line in text.splitlines()} for text in calls]
        pieces = np.flatnonzero(self.table.chars >= QUOTABLE_CHARS)
        return self._sample(pieces, self.table.line[pieces], need_of(self.table.lines, used), SAMPLED_UNUSED)

    def names(self, calls):
        names, used = self.table.names, [set(WORD.findall(text)) for text in calls]
        need = need_of(names.spellings, used)
        return self._sample(names.holders, names.ids, need, SAMPLED_UNUSED, self.signals.of_names())

    def story(self, facts):
        """Each fact is one unit of need, shared among its lists of quotes, their quotes, and the lines of each."""
        need = np.zeros(len(self.table.lines))
        for evidence in (fact["evidence"] for fact in facts):
            for quotes in evidence:
                for lines in map(self._lines_holding, quotes):
                    need[lines] += 1 / (len(evidence) * len(quotes) * max(len(lines), 1))
        return self._sample(self.table.index, self.table.line, need, len(need) ** 2)

    def _lines_holding(self, quote):
        found = set()
        for start, passage in zip(self.table.starts, self.table.passages, strict=True):
            if (at := "".join(passage.pieces).find(quote)) >= 0:
                ends = list(accumulate(map(len, passage.pieces)))
                first, last = np.searchsorted(ends, [at + 1, at + len(quote)])
                found.update(range(start + first, start + last + 1))
        return sorted({self.table.line[piece] for piece in found if self.content[piece]})

    def _sample(self, pieces, terms, need, size, of_terms=()):
        """Every needed term and some of the rest, fresh ones most often. One that is protected is not in question."""
        usable = self.content[pieces]
        is_open = np.bincount(terms, self.protected[pieces], len(need)) == 0
        is_open &= np.bincount(terms, usable, len(need)) > 0
        need = np.array(need, float) * is_open
        appeal = np.sqrt(np.bincount(terms, self.signals.freshness[pieces], len(need))) * (is_open & (need == 0))
        chance = np.where(need > 0, 1, np.minimum(appeal * size / (appeal.sum() or 1), 1))
        copies = (self.random.random(len(chance)) < chance)[terms] & usable
        pieces, terms = pieces[copies], terms[copies]
        columns = {name: values[pieces] for name, values in self.of_pieces.items()}
        columns |= {name: values[terms] for name, values in of_terms}
        taken, term_of_row = np.unique(terms, return_inverse=True)
        rows = np.array(list(columns.values()), np.float16).T
        return Example(list(columns), rows, term_of_row, need[taken], 1 / chance[taken])


def need_of(terms, used):
    """`used` has a set for each turn to come."""
    soon, later = set().union(*used[:HORIZON]), set().union(*used[:LATER_HORIZON])
    return [1 if term in soon else LATER_NEED * (term in later) for term in terms]


def examples_of(path, labelled):
    """A run's examples for each network."""
    messages = json.loads(path.read_text(encoding="utf-8"))["messages"]
    turns = [index for index, message in enumerate(messages) if message["role"] == "assistant"]
    story = [Cut(messages[: row["messages"]]).story(row["facts"]) for row in labelled if row["run"] == path.stem]
    examples = {"story": story, "quoted": [], "named": []}
    for at in sorted({int(len(turns) * cut) for cut in CUTS}):
        if (cut := Cut(messages[: turns[at]])).tokens >= LEAST_TOKENS:
            calls = [chat.argument_text(messages[turn]) for turn in turns[at : at + LATER_HORIZON]]
            examples["quoted"].append(cut.lines(calls))
            examples["named"].append(cut.names(calls))
    return {name: [example for example in some if example.need.any()] for name, some in examples.items()}
