"""What stands out in a text: failures and their causes, rare lines, the opening and the ending."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from functools import cache, partial

import numpy as np

from token_budget.excerpts.allowance import Allowance
from token_budget.excerpts.failures import CAUSE, LESSER_CAUSE, Failures
from token_budget.excerpts.log import FREQUENT_LINES, Log
from token_budget.excerpts.log_lines import (
    LineKind,
    bare,
    clipped,
    without_bookkeeping,
    without_layout,
    without_prefixes,
)
from token_budget.excerpts.numbered import CUT, NumberedText, Priorities, choose, shortlist_size

_VERDICT = 3 * CAUSE
_ODD_LINE = 0.1
_EDGE = 0.1
_NOTABLE = 0.05
_OUTLINE = 0.01
_SAMPLE = 0.004
_CLIPPED_CHARS = (240, 190, 150, 120, 100)
_ENDING_LINES = 30
_SAMPLED_FORMS = 5
_HEADING = re.compile(
    r"(?: *\d+\t)? {0,4}(?:#{1,4}|diff|(?:(?:export|pub|async) )*(?:def|class|func|function|fn|impl|struct)) "
)


def highlights(numbered: NumberedText, allowance: Allowance, heading: str = "") -> str:
    """The text has at least one piece."""
    most = shortlist_size(allowance)
    numbered, messages = _with_messages(numbered)
    log, wanted = Log(messages), Priorities()
    causes = Failures(log, wanted, 2 * most).causes
    has_failures = any(map(log.freshness, causes))
    _want_edges(wanted, log, most, has_failures=has_failures)
    _want_odd_lines(wanted, log, most, _ODD_LINE / 8 if has_failures else _ODD_LINE)
    _want_samples(wanted, log)
    if not causes:
        _want_outline(wanted, numbered.pieces[: 20 * most])
    shortlist = wanted.narrow(most)
    shown = _mildest_abbreviation(numbered, messages, wanted, allowance, LESSER_CAUSE if has_failures else _NOTABLE)

    def render(kept: list[int]) -> str:
        folded = _folded(kept, log, causes)
        return heading + numbered.render(kept, lambda index: shown(index) + folded.get(index, ""))

    costs = dict(zip(shortlist, numbered.costs(shortlist, allowance, shown), strict=True))
    return choose(wanted, costs, render, allowance)


def _with_messages(numbered: NumberedText) -> tuple[NumberedText, Sequence[str]]:
    """Each piece without its prefix. A line that is only a prefix counts as blank."""
    messages = without_prefixes(numbered.pieces)
    if messages is numbered.pieces:
        return numbered, messages
    said = [index for index, message in enumerate(messages) if message.strip() or index in numbered.columns]
    return (numbered.only(said), [messages[index] for index in said]) if said else (numbered, numbered.pieces)


def _want_edges(wanted: Priorities, log: Log, most: int, *, has_failures: bool) -> None:
    """The verdict, then the ending and the opening for as far as they are more than repetition."""
    is_log = has_failures or log.is_repetitive
    always = 2 if has_failures else 6
    ending, opening = (_EDGE, _EDGE / 4) if is_log else (_EDGE / 2, _EDGE)
    for distance in range(min(log.size, most // 2)):
        for index, priority in ((log.size - 1 - distance, ending), (distance, opening)):
            if distance < always or not (is_log and (log.routine[index] or log.kind(index) is LineKind.SUCCESS)):
                wanted.want(index, priority / (1 + distance))
    last_lines = range(max(0, log.size - _ENDING_LINES), log.size)
    for index in [index for index in last_lines if log.kind(index) is LineKind.TALLY][-2:]:
        wanted.want(index, _VERDICT)
    wanted.want(log.size - 1, _VERDICT / 2)


def _want_odd_lines(wanted: Priorities, log: Log, most: int, priority: float) -> None:
    """Rare lines among routine ones. Where few lines are routine, as in prose or code, rarity says nothing."""
    if not log.is_repetitive:
        return
    odd = np.flatnonzero(~log.routine)
    for index in odd[np.argsort(log.commonness[odd], kind="stable")[:most]].tolist():
        if log.kind(index) in (LineKind.PLAIN, LineKind.CHATTER, LineKind.LOCATED):
            wanted.want(index, priority * log.freshness(index) * log.repeats[index] ** -0.2, log.text(index))


def _want_samples(wanted: Priorities, log: Log) -> None:
    """One line of each form that fills much of the text."""
    if not log.is_repetitive:
        return
    _, firsts, counts = np.unique(log.forms, return_index=True, return_counts=True)
    for form in np.argsort(-counts, kind="stable")[:_SAMPLED_FORMS]:
        if counts[form] > max(FREQUENT_LINES, log.size / 50):
            wanted.want(int(firsts[form]), _SAMPLE, ("form", log.forms[firsts[form]]))


def _want_outline(wanted: Priorities, pieces: Sequence[str]) -> None:
    for index, piece in enumerate(pieces):
        if _HEADING.match(piece):
            wanted.want(index, _OUTLINE / (2 if piece.startswith(" ") else 1), piece)


def _mildest_abbreviation(
    numbered: NumberedText, messages: Sequence[str], wanted: Priorities, allowance: Allowance, essential: float
) -> Callable[[int], str]:
    """Layout gives way to the names of failed tests. Anything more gives way only to facts of `essential` priority."""

    def shortened(abbreviate: Callable[[str], str], index: int) -> str:
        piece = numbered.pieces[index]
        if index in numbered.columns:
            return piece
        short = abbreviate(messages[index])
        return short if piece == messages[index] or short.startswith(CUT) else CUT + short

    def fits(shown: Callable[[int], str], priority: float) -> bool:
        costs = partial(numbered.costs, allowance=allowance, shown=shown)
        return wanted.cost_of_facts(priority, costs) <= 0.9 * allowance.budget_tokens

    def whole(index: int) -> str:
        return numbered.pieces[index] if index in numbered.columns else numbered.pieces[index].rstrip()

    if fits(whole, _NOTABLE):
        return whole
    shared = _shared_words([bare(messages[index]) for index in wanted.holders(essential)])
    clips = (partial(clipped, most_chars=chars, shared_words=shared) for chars in _CLIPPED_CHARS)
    ways: tuple[Callable[[str], str], ...] = (without_layout, without_bookkeeping, bare, *clips)
    for abbreviate in ways:
        if fits(shown := cache(partial(shortened, abbreviate)), essential):
            break
    return shown


def _shared_words(lines: Sequence[str]) -> set[str]:
    counts = Counter(word for line in lines for word in set(line.split()))
    return {word for word, count in counts.items() if count > 2 + len(lines) / 4}


def _folded(kept: Sequence[int], log: Log, causes: Collection[int]) -> dict[int, str]:
    """A count to put after the first kept line that stands for many: of its form, or of the very same cause."""
    shown_forms, shown_texts = Counter(log.forms[kept].tolist()), Counter(map(log.text, kept))
    copies = Counter(map(log.text, causes))
    folded = {}
    for index in kept:
        if index in causes or (
            log.is_repetitive and log.kind(index) not in (LineKind.TITLE, LineKind.FRAME, LineKind.COMPARISON)
        ):
            text, shown = log.text(index), shown_forms.pop(log.forms[index], 0)
            hidden = int(log.repeats[index]) - shown
            if not shown or hidden <= max(shown, FREQUENT_LINES):
                hidden = copies.pop(text, 0) - shown_texts[text]
            if hidden > 1:
                folded[index] = f" [+{hidden:,} similar]"
    return folded
