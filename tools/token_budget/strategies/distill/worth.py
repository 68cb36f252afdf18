"""Scores each piece by how much the agent is likely to need it."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from token_budget.core.history import History
from token_budget.selection.failures import is_failure
from token_budget.selection.words import Flags, Indexes, Numbers, max_by, number_items, sum_by
from token_budget.strategies.distill import weights
from token_budget.strategies.distill.passages import QUOTABLE_CHARS, RESULTS, Genre
from token_budget.strategies.distill.signals import Signal, Signals
from token_budget.strategies.distill.table import PieceTable


def shares_of_need(table: PieceTable, signals: Signals, staying: Flags) -> tuple[Numbers, Numbers]:
    """Per line and per name. Each adds up to 1, and is 0 for what a staying piece holds."""
    scores = _scores(signals.of_passages(), weights.PIECES)[:, table.passage]
    for_lines, for_names = np.exp(scores + _scores(signals.of_pieces(), weights.PIECES))
    holders, ids = table.names.holders, table.names.ids
    lines = sum_by(table.line, for_lines * (table.chars >= QUOTABLE_CHARS), len(table.lines))
    names = sum_by(ids, for_names[holders], len(table.names.spellings))
    names *= np.exp(_scores(signals.of_names(), weights.NAMES)[0])
    lines[table.line[staying]] = 0
    names[ids[staying[holders]]] = 0
    return as_shares(lines), as_shares(names)


def as_shares(amounts: Numbers) -> Numbers:
    return amounts / (amounts.sum() or 1.0)


def _scores(signals: Iterable[Signal], table: Mapping[str, tuple[float, ...]]) -> Numbers:
    """One row for each column of the table."""
    return np.asarray(sum(np.multiply.outer(table[name], values) for name, values in signals))


_NAMES = 1.3
_FOCUS = 1.0
_FAILURES = 0.15
_DECISIONS = 0.15
_USERS_LINES = 0.1
_MENTIONED = 0.06
_LATEST_STEPS = 0.1
_EDITS = 0.05
_MEDIA = 0.2
_THE_REST = 0.05

_BAD_EXIT = re.compile(r"(?:[Ee]xit(?:ed with)? (?:code|status):? |<returncode>)-?[1-9]")
_DECISION = re.compile(
    r"because|instead|decid|decision|chose|root cause|the (?:fix|bug|issue|problem|cause|plan) is|turns out|must "
    r"|should not|won't|confirmed|conclu|next step"
)


@dataclass(frozen=True)
class Worth:
    values: Numbers
    """Per piece, whatever else is kept."""
    holders: Indexes
    terms: Indexes
    """Piece `holders[i]` holds term `terms[i]`: a line or a name, which is worth having once."""
    weights: Numbers


def appraise(history: History, table: PieceTable, protected: Flags, focus: str) -> Worth:
    """`protected` is per piece."""
    signals = Signals(table, len(history.groups))
    # Reasoning may lapse with an edit, so what it holds is not held for sure.
    lasting = table.source != Genre.REASONING
    lines, names = shares_of_need(table, signals, protected & lasting)
    freshness = signals.freshness * ~protected
    for share, amounts in (
        (_FAILURES, _damped(table, _failures(history, table)) * freshness**0.7),
        (_DECISIONS, _damped(table, _decisions(history, table)) * freshness**0.5),
        (_USERS_LINES, _damped(table, _opening_first(table) * (table.source == Genre.USER)) * freshness**0.5),
        (_MENTIONED, signals.mentioned**2 * table.comes_from(*RESULTS) * freshness**0.25),
        (_FOCUS, _in_focus(table, focus) * freshness**0.25),
    ):
        lines += share * as_shares(max_by(table.line, amounts, len(lines)))

    # Every piece gets a little, so that a roomy budget fills, and the latest copy of a line is the one that stays.
    unrepeated = table.costs / np.sqrt(np.bincount(table.line)[table.line])
    values = _THE_REST * as_shares(unrepeated * freshness * np.where(lasting, 1, 0.1))
    values += _LATEST_STEPS * as_shares(_damped(table, table.costs * lasting) * freshness**3)
    values += _EDITS * as_shares(_last_edits(table) * freshness**0.5)
    values += _MEDIA * as_shares((table.source == Genre.MEDIA) * freshness**2)

    holders = np.concatenate([np.arange(len(table.line)), table.names.holders])
    terms = np.concatenate([table.line, table.names.ids + len(lines)])
    weights = np.concatenate([lines, _NAMES * names])
    counts = (weights[terms] > 0) & (lasting & ~_read_again(table))[holders]
    return Worth(values, holders[counts], terms[counts], weights)


def _damped(table: PieceTable, amounts: Numbers) -> Numbers:
    """A passage with a hundred failures is worth more than one with a single failure, but not a hundred times more."""
    return np.asarray(amounts / np.sqrt(np.maximum(table.per_passage(amounts), 1))[table.passage])


def _opening_first(table: PieceTable) -> Numbers:
    return np.minimum(table.chars / 40, 1) / (1 + table.offset / 2)


def _read_again(table: PieceTable) -> Flags:
    """Lines that a later read of the same file shows too. Kept here, they could stand among lines since changed."""
    reads = np.flatnonzero(table.source == Genre.READ)[::-1]
    file = table.spread(number_items([passage.origin.label for passage in table.passages])[1])
    again = table.source == Genre.READ
    again[reads[np.unique((file * len(table.lines) + table.line)[reads], return_index=True)[1]]] = False
    return again


def _last_edits(table: PieceTable) -> Flags:
    """For each file that was changed, the piece that names it in the last call to do so."""
    edits = table.spread([passage.origin.edits for passage in table.passages]) > 0
    naming = np.flatnonzero(edits & (table.heads | table.file_heading)).tolist()
    last = np.zeros(len(edits), np.bool_)
    last[list(dict(zip(table.line[naming].tolist(), naming, strict=True)).values())] = True
    return last


def _failures(history: History, table: PieceTable) -> Numbers:
    """Reports of failure and the line after each, and the opening of a result that is flagged as failed."""
    is_result = table.comes_from(*RESULTS)
    # A file that was read may well quote errors; a tool's own complaint is short.
    printed = table.comes_from(Genre.OUTPUT, Genre.EXCERPT) | (is_result & (table.sizes[table.passage] <= 8))
    lines = np.unique(table.line[printed])
    reports = np.zeros(len(table.lines))
    reports[lines] = [is_failure(table.lines[line]) for line in lines.tolist()]
    amounts = reports[table.line] * printed * ~table.opens_with("Traceback ")
    amounts = np.maximum(amounts, np.roll(amounts, 1) * (table.offset > 0) * np.minimum(table.chars / 100, 0.4))
    openings = np.flatnonzero(is_result & (table.offset < 4))
    amounts[openings] += [0.3 * bool(_BAD_EXIT.search(table.pieces[piece])) for piece in openings.tolist()]
    flagged = table.spread([history.part(passage.origin.spot).failed for passage in table.passages])
    return np.maximum(amounts, flagged * _opening_first(table))


def _decisions(history: History, table: PieceTable) -> Numbers:
    """The agent's own sentences: most of all those that give a reason, and the replies that end a turn."""
    said = np.flatnonzero(table.comes_from(Genre.AGENT, Genre.EXCERPT) & (table.chars >= 20))
    amounts = np.zeros(len(table.line))
    amounts[said] = [2 * bool(_DECISION.search(table.pieces[piece].lower())) for piece in said.tolist()]
    replies = np.array([group.kind == "assistant_text" for group in history.groups])[table.group]
    return amounts + (table.source == Genre.AGENT) * _opening_first(table) * np.where(replies, 2, 0.3)


def _in_focus(table: PieceTable, focus: str) -> Numbers:
    """Each word of the focus is shared among the lines that hold it, so a rare one counts most."""
    amounts = np.zeros(len(table.lines))
    if words := sorted(set(re.findall(r"\w+(?:[./-]\w+)*", focus.casefold()))):
        lines = [line.casefold() for line in table.lines]
        for word in words:
            amounts += as_shares(np.array([word in line for line in lines], np.float64))
    return amounts[table.line]
