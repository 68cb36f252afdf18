"""The excerpts that are asked for: the lines that match a query, or those around a line."""

import math
import re
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from token_budget.core.errors import InputError
from token_budget.core.markers import counted
from token_budget.core.progress import checkpoint
from token_budget.excerpts.allowance import Allowance
from token_budget.excerpts.data.tables import Dataset, read_dataset
from token_budget.excerpts.logs.rarity import rarity
from token_budget.excerpts.numbered import NumberedText, choose, shortlist, shortlist_size
from token_budget.selection.words import Flags, Numbers

MAX_TERMS = 32

_FILLER = re.compile(
    r"an?|and|are|a[st]|b[ey]|did|do|does|for|from|how|i[nst]?|o[fnr]|the|this|to|was|wh(?:at|en|ere|ich|o|y)|with"
)
_ENDING = re.compile(r"(?<=[a-z]{4})(?:ing|ed|es|s)$")
_UNSPACED = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]{3,}")
_LINES_BEFORE, _LINES_AFTER = 4, 12
_NEAR_LINES = 4
_LONGEST_WHOLE_RECORD_LINES = 20


@dataclass(frozen=True)
class Query:
    """Plain text, matched in any letter case. No character is an operator."""

    phrase: str
    terms: tuple[str, ...]
    """What to look for: the whole phrase, then its parts."""

    @classmethod
    def of(cls, text: str) -> "Query":
        phrase = text.strip().casefold()
        if not phrase:
            raise InputError("query is blank. Give the words to look for.")
        words = re.findall(r"\w+", phrase)
        words = [word for word in words if not _FILLER.fullmatch(word)] or words
        compounds = [part.strip("\"'`?,") for part in phrase.split() if len(re.findall(r"\w+", part)) > 1]
        pairs = [run[start : start + 2] for run in _UNSPACED.findall(phrase) for start in range(len(run) - 1)]
        terms = dict.fromkeys((phrase, *(_ENDING.sub("", word) for word in words), *compounds, *pairs))
        return cls(phrase, tuple(terms)[:MAX_TERMS])

    def scores(self, pieces: Sequence[str]) -> Numbers:
        """Per piece: more for more terms, rarer ones, whole words and other terms nearby. 0 if it holds none."""
        folded = [piece.casefold() for piece in pieces]
        scores, nearby = np.zeros((2, len(pieces)))
        for term in self.terms:
            checkpoint("Searching")
            holders = [index for index, piece in enumerate(folded) if term in piece]
            word = re.compile(rf"{re.escape(term)}(?<![^\W_]{re.escape(term)})(?:ing|ed|e?s|e)?(?![^\W_])")
            whole = [index for index in holders if word.search(folded[index])]
            for found in (holders, whole):
                scores[found] += math.log(1 + len(pieces) / (1 + len(found)))
            nearby[_near(whole, holders, len(pieces))] += math.log(1 + len(pieces) / (1 + len(whole))) / 2
        return np.where(scores > 0, scores + nearby, 0)


def _near(found: list[int], holders: list[int], size: int) -> Flags:
    """The pieces within a few lines of one that was found, but for the holders."""
    near, places = np.zeros(size, np.bool_), np.array(found, np.intp)
    for shift in range(-_NEAR_LINES, _NEAR_LINES + 1):
        near[np.clip(places + shift, 0, size - 1)] = True
    near[holders] = False
    return near


def _match_priorities(pieces: Sequence[str], scores: Numbers, most: int) -> dict[int, float]:
    """The best matches, with less for each repeat of a form, and the lines next to them. Some score is above 0."""
    matches = np.flatnonzero(scores)
    matches = matches[np.argsort(-scores[matches], kind="stable")[: 50 * most]]
    forms = rarity([pieces[index] for index in matches.tolist()]).forms.tolist()
    best, seen = scores.max(), dict.fromkeys(forms, 0)
    priorities = {}
    for index, form in zip(matches.tolist(), forms, strict=True):
        seen[form] += 1
        priorities[index] = (scores[index] / best) ** 4 / seen[form] ** 0.5
    wanted: dict[int, float] = {}
    ranked = sorted(priorities, key=lambda index: -priorities[index])[:most]
    least = priorities[ranked[0]] / 200  # Weak matches would only pad a reply that has strong ones.
    for index in ranked:
        for near in range(max(0, index - _LINES_BEFORE), min(len(pieces), index + _LINES_AFTER + 1)):
            share = 1 if near == index else 0.1 / (near - index) if near > index else 0.04 / (index - near)
            if priorities[index] * share >= least:
                wanted[near] = max(wanted.get(near, 0), priorities[index] * share)
    return wanted


def matching(texts: Mapping[str, NumberedText], query: Query, allowance: Allowance) -> str | None:
    """The best matches, under the name of the text that each is from. None if nothing matches."""
    names, parts = list(texts), list(texts.values())
    starts = np.cumsum([0, *(len(part.pieces) for part in parts)]).tolist()
    pieces = [piece for part in parts for piece in part.searchable()]
    scores = query.scores(pieces)
    if not scores.any():
        return None
    wanted = _match_priorities(pieces, scores, shortlist_size(allowance))

    def by_text(indexes: list[int]) -> dict[int, list[int]]:
        grouped: dict[int, list[int]] = {}
        for index in indexes:
            number = bisect_right(starts, index) - 1
            grouped.setdefault(number, []).append(index - starts[number])
        return grouped

    @cache
    def dataset(number: int) -> Dataset | None:
        return read_dataset("\n".join(parts[number].lines), parts[number].lines)

    def section(number: int, kept: list[int]) -> str:
        hits = scores[starts[number] : starts[number + 1]] > 0
        part = parts[number]
        if not hits[kept].any():
            return ""  # Only the surroundings of a match in the next text.
        kept = _in_their_records(part, dataset(number), kept, hits) or kept
        shown = f"{np.count_nonzero(hits[kept]):,} of {np.count_nonzero(hits):,}"
        return f"[{names[number]}, {counted(len(part.lines), 'line')}: best {shown} matches]\n{part.render(kept)}\n"

    def render(kept: list[int]) -> str:
        return "".join(section(*group) for group in by_text(kept).items()).removesuffix("\n")

    listed = shortlist(wanted, allowance)
    costs = [cost for number, own in by_text(listed).items() for cost in parts[number].costs(own, allowance)]
    return choose(wanted, dict(zip(listed, costs, strict=True)), render, allowance)


def _in_their_records(numbered: NumberedText, dataset: Dataset | None, kept: list[int], hits: Flags) -> list[int]:
    """In data, a match means little without the header and its record's id, and other records are no context."""
    if not dataset or not dataset.tables or numbered.columns.keys() & kept:
        return []
    shown = numbered.line_numbers[kept].tolist()
    wanted = {table.header_line for table in dataset.tables if table.header_line}
    for line in numbered.line_numbers[kept][hits[kept]].tolist():
        record = next(filter(None, (table.record_at(line) for table in dataset.tables)), None)
        lines, id_name = record or (range(line, line + 1), None)
        if len(lines) <= _LONGEST_WHOLE_RECORD_LINES:
            wanted.update(lines)
            continue
        named = (n for n in lines if numbered.lines[n - 1].lstrip(' -"').startswith((f"{id_name}:", f'{id_name}"')))
        # Nested objects may have such a field too, further indented.
        own = min(named, key=lambda n: numbered.lines[n - 1].find(str(id_name)), default=lines.start)
        wanted.update((lines.start, own, *(near for near in shown if near in lines)))
    return [int(index) for index in np.flatnonzero(np.isin(numbered.line_numbers, list(wanted)))]


def around(numbered: NumberedText, line: int, column: int, allowance: Allowance, heading: str) -> str:
    """As much as fits on both sides of a place."""
    total = len(numbered.pieces)
    first, stop = np.searchsorted(numbered.line_numbers, (line, line + 1)).tolist()
    centre = min(first + sum(numbered.columns[index] <= column for index in range(first + 1, stop)), total - 1)

    def render(size: int) -> str:
        start = max(0, min(centre - (size - 1) // 2, total - size))
        return heading + numbered.render(range(start, start + size))

    return allowance.fill(render, min(total, allowance.budget_tokens))
