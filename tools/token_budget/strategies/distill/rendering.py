"""Turns a choice of groups and pieces into edits, with a marker for every gap."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby, repeat
from typing import Any, NamedTuple

import numpy as np

from token_budget.core import markers
from token_budget.core.calls import arguments_of
from token_budget.core.edits import Edit, Rewrite
from token_budget.core.groups import Spot
from token_budget.core.history import History
from token_budget.core.transcript import Location, Part
from token_budget.selection.runs import Run, runs
from token_budget.selection.words import Flags, Indexes
from token_budget.strategies.distill.layout import Choice
from token_budget.strategies.distill.notes import GAP, Excerpt, gap_note, is_gap_note, note_text
from token_budget.strategies.distill.passages import Genre, Passage, thinned, with_values
from token_budget.strategies.distill.table import PieceTable

LATER_GAP = "[…]"
EARLIER_CUT = re.compile(r"\[(\d[\d,]{0,12}) (line|character|item)s? cut(?: in all)?(?:; recall r\d{12})?\]")

_PADDING = re.compile(r"^ +(?=\d+[→\t])", re.MULTILINE)

Handles = Iterator[str | None]
"""One for each passage of a part. The first brings back the whole part, so the others go without."""


class Selection(NamedTuple):
    passage: Passage
    kept: bytes
    """A flag for each piece."""


def shortened(history: History, part: Part, selections: Sequence[Selection]) -> str | None:
    """The part's new text, or None where it is better left as it is."""
    if part.kind == "reasoning":
        return ""
    handles = chain([history.handle(part.text)], repeat(None))
    if part.media:
        *texts, media = selections
        if all(media.kept):  # A rewrite would remove them.
            return None
        lines = [_marked(selection, handles).removesuffix("\n") for selection in texts]
        return "\n".join([*lines, markers.cut(markers.counted(len(part.media), "attachment"), None)])
    if part.kind == "call" and (arguments := arguments_of(part)):
        values: dict[Location, Any] = {}
        for selection in selections:
            if (value := selection.passage.value) and not all(selection.kept):
                is_text = not value.is_collection
                values[value.at] = (
                    _marked(selection, handles)
                    if is_text
                    else thinned(arguments, value.at, _entries(selection, handles))
                )
        text = with_values(arguments, values)
    else:
        text = _marked(selections[0], handles)
    return text if len(text) < len(part.text) else None


def unpadded(pieces: Sequence[str]) -> str:
    """Joined, without the spaces that right-align line numbers: they cost two tokens a line."""
    text = "".join(pieces)
    return _PADDING.sub("", text) if _PADDING.match(text) else text


def _marked(selection: Selection, handles: Handles) -> str:
    """The kept pieces, with a marker on a line of its own for each gap."""
    pieces, text = selection.passage.pieces, []
    for (start, stop, _), marker in _with_markers(selection, handles):
        if marker:
            starts_inside = start > 0 and not pieces[start - 1].endswith("\n")
            text.append("\n" * starts_inside + marker + "\n" * (stop < len(pieces)))
        else:
            text.append(unpadded(pieces[start:stop]))
    return "".join(text)


def _entries(selection: Selection, handles: Handles) -> Iterator[int | str]:
    """The indexes of a collection's kept entries, and markers for the rest."""
    for (start, stop, _), marker in _with_markers(selection, handles):
        yield from (marker,) if marker else range(start, stop)


def _with_markers(selection: Selection, handles: Handles) -> Iterator[tuple[Run, str]]:
    """Each run, with its marker if it is a gap. The first marker gives the size of all the gaps."""
    found = list(runs(selection.kept))
    gaps = [run for run in found if not run.kept]
    for run in found:
        if run.kept or run is not gaps[0]:
            yield run, "" if run.kept else LATER_GAP
        else:
            marker = markers.cut(_size(selection.passage, gaps), next(handles))
            yield run, marker.replace(" cut", " cut in all") if len(gaps) > 1 else marker


def _size(passage: Passage, gaps: Sequence[Run]) -> str:
    """An earlier marker counts for what it stood for."""
    pieces = passage.pieces
    text = "".join(chain.from_iterable(pieces[start:stop] for start, stop, _ in gaps))
    lines, chars = text.count("\n", 0, len(text) - 1) + 1, len(text)
    if earlier := list(EARLIER_CUT.finditer(text) if " cut" in text else ()):
        lines -= text.count(LATER_GAP)
        chars -= text.count(LATER_GAP) * len(LATER_GAP)
    for marker in earlier:
        stood_for = int(marker[1].replace(",", ""))
        lines += stood_for - 1 if marker[2] != "character" else 0
        chars += stood_for - len(marker[0])
    if passage.value and passage.value.is_collection:
        return markers.counted(lines, "item")
    start = gaps[0].start
    opens_line = not start or pieces[start - 1].endswith("\n")
    is_one_line = opens_line and (text.endswith("\n") or (start > 0 and gaps[0].stop == len(pieces)))
    return markers.counted(lines, "line") if lines > 1 or is_one_line else markers.counted(chars, "character")


_LEAST_CUT_TOKENS = 20
"""A smaller cut saves next to nothing after its marker."""


class Renderer:
    """Remembers the parts that it has shortened, since one trial differs little from the last."""

    def __init__(self, history: History, table: PieceTable, most_notes: int) -> None:
        self._history, self._table, self._most_notes = history, table, most_notes
        self._headings = _file_headings(table)
        self._is_marker = _earlier_markers(table)
        self._least_cut = _LEAST_CUT_TOKENS * ~table.comes_from(Genre.REASONING, Genre.MEDIA)[table.starts]
        self._bounds = list(zip(table.starts.tolist(), (table.starts + table.sizes).tolist(), strict=True))
        self._is_turn = np.array([group.kind in ("user", "system") for group in history.groups])
        self._passages_of: dict[Spot, list[int]] = {}
        for number, passage in enumerate(table.passages):
            self._passages_of.setdefault(passage.origin.spot, []).append(number)
        self._shortened: dict[tuple[Spot, bytes], str | None] = {}

    def edits(self, choice: Choice) -> list[Edit]:
        table, kept = self._table, choice.pieces.copy()
        kept[self._headings[kept]] = True
        # An earlier marker joins the gaps beside it. Where there is no new gap, the passage stays as it is.
        in_place = choice.groups[table.group[table.starts]]
        is_cut = table.per_passage(table.costs * (~kept & ~self._is_marker)) > in_place * self._least_cut
        kept = np.where(is_cut[table.passage], kept & ~self._is_marker, True)
        cut_in_place = np.flatnonzero(is_cut & in_place).tolist()
        spots = dict.fromkeys(table.passages[passage].origin.spot for passage in cut_in_place)
        texts = ((spot, self._text(spot, kept)) for spot in spots)
        return [*(Rewrite(*spot, text) for spot, text in texts if text is not None), *self._notes(choice, kept)]

    def _text(self, spot: Spot, kept: Flags) -> str | None:
        passages = self._passages_of[spot]
        key = spot, kept[self._bounds[passages[0]][0] : self._bounds[passages[-1]][1]].tobytes()
        if key not in self._shortened:
            selections = [self._selection(passage, kept) for passage in passages]
            self._shortened[key] = shortened(self._history, self._history.part(spot), selections)
        return self._shortened[key]

    def _selection(self, passage: int, kept: Flags) -> Selection:
        return Selection(self._table.passages[passage], kept[slice(*self._bounds[passage])].tobytes())

    def _notes(self, choice: Choice, kept: Flags) -> Iterator[Edit]:
        history = self._history
        selections = (self._selection(passage, kept) for passage in np.flatnonzero(choice.excerpts).tolist())
        quoted = {group: list(some) for group, some in groupby(selections, key=lambda each: each.passage.origin.group)}
        for groups in self._stretches(choice):
            note = gap_note(history, groups, _excerpts(each for group in groups for each in quoted.get(group, ())))
            earlier = note_text(history, history.groups[groups[0]]) if len(groups) == 1 else ""
            if not is_gap_note(earlier) or earlier.partition("\n")[2] != note.text.partition("\n")[2]:
                yield note

    def _stretches(self, choice: Choice) -> list[list[int]]:
        """The groups that go, split at the user's messages that stay. The oldest share a note if there are many."""
        staying = choice.groups
        splits = staying & self._is_turn
        splits[list(self._overtaken_reads(choice))] = True
        turns = np.cumsum(splits).tolist()
        stretches = [list(gone) for _, gone in groupby(np.flatnonzero(~staying).tolist(), key=turns.__getitem__)]
        sharing = len(stretches) - self._most_notes + 1
        if sharing > 1:
            stretches[:sharing] = [[group for gone in stretches[:sharing] for group in gone]]
        return stretches

    def _overtaken_reads(self, choice: Choice) -> Iterator[int]:
        """Reads that stay and whose file a quoted call then edits. Its note must come after them."""
        reads: dict[str, int] = {}
        for passage, is_quoted in zip(self._table.passages, choice.excerpts.tolist(), strict=True):
            origin = passage.origin
            if passage.source == Genre.READ and choice.groups[origin.group]:
                reads[origin.file] = origin.group
            elif is_quoted and origin.edits and origin.file in reads:
                yield reads.pop(origin.file)


def _excerpts(selections: Iterable[Selection]) -> list[Excerpt]:
    """One for each part. A call that has nothing but its label lends that to its result."""
    excerpts: list[Excerpt] = []
    bare_call = None
    for _, same_part in groupby(selections, key=lambda each: id(each.passage.origin)):
        of_part = list(same_part)
        origin = of_part[0].passage.origin
        label = origin.label + "".join(passage.pieces[0] for passage, _ in of_part if passage.heads)
        if origin.call and origin.call == bare_call:
            label = excerpts.pop().label.replace(" call:", " result:", 1)
        kept = [text for selection in of_part for text in _kept_runs(selection) if text]
        label = " ".join(label.split())
        if excerpts and excerpts[-1].label == label:
            kept = excerpts.pop().lines[::2] + kept
        excerpts.append(Excerpt(label, [line for run in kept for line in (GAP, run)][1:]))
        bare_call = None if kept else origin.spot
    return excerpts


def _kept_runs(selection: Selection) -> Iterator[str]:
    passage = selection.passage
    for start, stop, is_kept in runs(selection.kept):
        if is_kept:
            yield unpadded(passage.pieces[max(start, passage.heads) : stop]).rstrip().lstrip("\r\n")


def _file_headings(table: PieceTable) -> Indexes:
    """Per piece, the heading that says which file of a patch or diff it is from; without one, the piece itself."""
    index = np.arange(len(table.line))
    latest = np.maximum.accumulate(np.where(table.file_heading, index, -1))
    return np.where(latest >= table.starts[table.passage], latest, index)


def _earlier_markers(table: PieceTable) -> Flags:
    found: Flags = (table.sign == "[") | (table.sign == GAP)
    texts = [table.pieces[piece].rstrip() for piece in np.flatnonzero(found).tolist()]
    is_excerpt = (table.source[found] == Genre.EXCERPT).tolist()
    found[found] = [
        text == GAP if quoted else text == LATER_GAP or bool(EARLIER_CUT.fullmatch(text))
        for text, quoted in zip(texts, is_excerpt, strict=True)
    ]
    return found
