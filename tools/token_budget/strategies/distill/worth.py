"""Scores each piece by how much the agent is likely to need it.

Three fitted networks each share out one unit of worth: among the sentences and lines that tell the story so far, among
the lines that the next calls will quote, and among the names that they will use. A few rules add smaller shares.
"""

import re
from dataclasses import dataclass

import numpy as np

from token_budget.selection.words import Flags, Indexes, Numbers, flags_at, max_by, sum_by
from token_budget.strategies.distill.network import Scores, predict
from token_budget.strategies.distill.passages import RESULTS, Genre
from token_budget.strategies.distill.signals import QUOTABLE_CHARS, Signals
from token_budget.strategies.distill.table import PieceTable

_STORY = 3.6
_NAMES = 1.8
_LINES = 1.0
_FOCUS = 2.0
"""Times the share of lines, as is `_PERSONS_LINES`."""
_MEDIA = 0.2
_PLAN = 0.4
"""For one that is too long to be reserved whole."""
_OPENINGS = _REPORTS = 0.15
_FAILURES = _VERDICTS = _EDITS = _MENTIONED = _PERSONS_LINES = _LATEST_STEPS = 0.1
_THE_REST = 0.02

_LINES_BESIDE_SUMMARY, _NAMES_BESIDE_SUMMARY = 4.0, 4.5
"""Exact text is what a summary lacks."""
_UNTOLD_BY_SUMMARY = 0.1
"""Beside a summary, the story and the rules that serve it keep this much of their worth."""
_NAMES_POWER = 0.6
"""The next calls often use a name that nothing pointed to, so unlikely names get a little more."""
_CUE_FACTORS = {"cause": 2.0, "decision": 2.0, "finding": 1.3, "pending": 1.3, "intent": 0.5}
"""Reasons and decisions are few among the labelled facts, yet only a sentence can give them back."""
_IMPORT_FACTOR = 0.5
"""Agents often type the same imports again, but need no reminder of them."""
_LOOKUP_FACTOR = 0.2
"""That a file was read or searched says little without what was found."""


@dataclass(frozen=True)
class Worth:
    values: Numbers
    """Per piece, whatever else is kept."""
    holders: Indexes
    terms: Indexes
    """Piece `holders[i]` holds term `terms[i]`: a line or a name, which is worth having once."""
    weights: Numbers
    """Per term."""


def appraise(signals: Signals, staying: Flags, focus: str, has_summary: bool) -> Worth:
    """What the `staying` pieces hold is worth nothing more."""
    table, states, holders, ids = signals.table, signals.states, signals.table.names.holders, signals.table.names.ids
    lasting = table.genre != Genre.REASONING  # An edit may void reasoning, so what it holds is not held for sure.
    staying = staying & lasting
    counts = is_content(signals) & ~states.outdated & ~staying
    scores = predict(signals)
    heeded = counts * np.where(signals.structure.imports, _IMPORT_FACTOR, 1)
    story, quoted = story_scores(signals, scores) * heeded, scores.quoted * heeded
    freshness = signals.freshness * counts

    is_open = sum_by(table.line, staying, len(table.lines)) == 0
    lines_share, names_share = (_LINES_BESIDE_SUMMARY, _NAMES_BESIDE_SUMMARY) if has_summary else (_LINES, _NAMES)
    lines = lines_share * as_shares(
        is_open * sum_by(table.line, quoted * (table.chars >= QUOTABLE_CHARS), len(is_open))
    )
    untold = _UNTOLD_BY_SUMMARY if has_summary else 1
    lines += untold * _STORY * as_shares(is_open * sum_by(table.line, story, len(is_open)))
    is_plan = (table.genre == Genre.PLAN) & table.of_events([not event.failed for event in table.events])
    for share, amounts in (
        (untold * _FAILURES, _damped(table, _failures(signals)) * freshness**0.7),
        (
            _PERSONS_LINES * lines_share,
            _damped(table, _opening_first(table) * (table.genre == Genre.PERSON)) * freshness**0.5,
        ),
        (untold * _REPORTS, _damped(table, _opening_first(table) * (table.genre == Genre.REPORT)) * freshness**0.1),
        (untold * _PLAN, np.minimum(table.chars / 40, 1) * (is_plan & signals.structure.is_sentence) * counts),
        (_MENTIONED, signals.mentioned**2 * table.has_genre(*RESULTS) * freshness**0.25),
        (_FOCUS * lines_share, _in_focus(table, focus) * freshness**0.25),
    ):
        lines += share * as_shares(is_open * max_by(table.line, amounts, len(lines)))
    names = sum_by(ids, scores.named * heeded[holders], len(table.names.spellings))
    names[ids[staying[holders]]] = 0

    holders = np.concatenate([table.index, holders])
    terms = np.concatenate([table.line, ids + len(lines)])
    term_weights = np.concatenate([lines, names_share * as_shares(names ** (1 if has_summary else _NAMES_POWER))])
    used = (term_weights[terms] > 0) & (counts & ~_read_again(table))[holders]
    return Worth(_values(signals, counts, staying, untold), holders[used], terms[used], term_weights)


def story_scores(signals: Signals, scores: Scores) -> Numbers:
    """Per piece, how much it tells of the story so far."""
    table = signals.table
    is_lookup = table.of_events([event.action.reads or event.action.searches for event in table.events])
    story = scores.story.copy()
    story[is_lookup & table.has_genre(Genre.SUBJECT, Genre.FULL_SUBJECT)] *= _LOOKUP_FACTOR
    for cue, factor in _CUE_FACTORS.items():
        story[signals.wording.cues[cue]] *= factor
    return story


def is_content(signals: Signals) -> Flags:
    """Whether a piece has text that may be quoted as it is."""
    table, structure = signals.table, signals.structure
    unquotable = table.has_genre(Genre.ENVELOPE, Genre.REASONING, Genre.MEDIA, Genre.SECRET)
    unquotable |= table.removed | table.beside_removal
    says_nothing = structure.blank | structure.fence | structure.patch_edge | structure.earlier_gap | structure.progress
    return ~(unquotable | says_nothing)


def as_shares(amounts: Numbers) -> Numbers:
    return np.asarray(amounts / (amounts.sum() or 1.0))


def _values(signals: Signals, counts: Flags, staying: Flags, untold: float) -> Numbers:
    table, states, freshness = signals.table, signals.states, signals.freshness * ~staying
    # Every piece gets a little, so that a roomy budget fills, and the latest copy of a line is the one that stays.
    unrepeated = table.costs / np.sqrt(np.bincount(table.line)[table.line])
    values = _THE_REST * as_shares(
        unrepeated * freshness**0.5 * np.where(counts | (table.genre == Genre.SECRET), 1, 0.1)
    )
    values += _LATEST_STEPS * as_shares(_damped(table, table.costs * counts) * freshness**3)
    # A later run of other tests does not settle those that failed.
    unsettled = states.test_verdict & states.failed & ~states.repeated
    verdicts = states.verdict * np.maximum(states.latest_check * freshness**0.1, unsettled * freshness**0.3)
    values += untold * _VERDICTS * as_shares(verdicts)
    values += untold * _EDITS * as_shares((_last_edits(table) | _refusals(table)) * freshness**0.2)
    values += untold * _OPENINGS * as_shares((signals.structure.reply_openings() == table.index) * freshness**0.2)
    values += _MEDIA * as_shares((table.genre == Genre.MEDIA) * freshness**2)
    return values


def _damped(table: PieceTable, amounts: Numbers) -> Numbers:
    """A passage with a hundred failures is worth more than one with a single failure, but not a hundred times more."""
    return np.asarray(amounts / np.sqrt(np.maximum(table.per_passage(amounts), 1))[table.passage])


def _opening_first(table: PieceTable) -> Numbers:
    return np.minimum(table.chars / 40, 1) / (1 + table.offset / 2)


def _read_again(table: PieceTable) -> Flags:
    """Lines that a later read of the same file shows too. Kept here, they could stand among lines since changed."""
    again = table.genre == Genre.READ
    reads = np.flatnonzero(again)[::-1]
    again[reads[np.unique((table.file * len(table.lines) + table.line)[reads], return_index=True)[1]]] = False
    return again


def _last_edits(table: PieceTable) -> Flags:
    """For each file that was changed, the piece that names it in the last call to do so."""
    applied = table.of_events([event.action.edits and not event.failed for event in table.events])
    subjects = np.flatnonzero(applied & (table.genre == Genre.SUBJECT)).tolist()
    last = {table.passages[table.passage[piece]].event.action.path: piece for piece in subjects}
    return flags_at(list(last.values()), len(table.index)) | (applied & table.file_heading & (table.offset > 1))


def _refusals(table: PieceTable) -> Flags:
    """The subjects of the calls that the person refused, which the agent must not simply try again."""
    refused: Flags = table.of_events([event.outcome == "refused" for event in table.events])
    return refused & table.has_genre(Genre.SUBJECT)


def _failures(signals: Signals) -> Numbers:
    """Reports of failure and the line after each, and the opening of a result that is flagged as failed."""
    table, reports = signals.table, signals.states.failure
    amounts = np.maximum(reports, np.roll(reports, 1) * (table.offset > 0) * np.minimum(table.chars / 100, 0.4))
    flagged = table.of_events([event.outcome == "failed" for event in table.events]) & table.has_genre(*RESULTS)
    return np.asarray(np.maximum(amounts, flagged * _opening_first(table)))


def _in_focus(table: PieceTable, focus: str) -> Numbers:
    """Each word of the focus is shared among the lines that hold it, so a rare one counts most."""
    amounts = np.zeros(len(table.lines))
    if words := sorted(set(re.findall(r"\w+(?:[./-]\w+)*", focus.casefold()))):
        lines = [line.casefold() for line in table.lines]
        for word in words:
            amounts += as_shares(np.array([word in line for line in lines], np.float64))
    return amounts[table.line]
