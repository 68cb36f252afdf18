"""Turns a choice of groups and pieces into edits: shortened parts with a marker for every gap, and notes."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, compress, groupby

import numpy as np

from token_budget.core import markers
from token_budget.core.clipping import whole_cut
from token_budget.core.edits import Edit, Rewrite
from token_budget.core.groups import Spot
from token_budget.core.history import History
from token_budget.core.transcript import Part
from token_budget.selection.runs import runs
from token_budget.selection.words import Flags, sum_by
from token_budget.strategies.distill import notes
from token_budget.strategies.distill.layout import Choice
from token_budget.strategies.distill.notes import GAP, Excerpt, Label
from token_budget.strategies.distill.passages import Genre
from token_budget.strategies.distill.table import PieceTable

LATER_GAP = f"[{GAP}]"

_LEAST_CUT_TOKENS = 20
"""A smaller cut saves next to nothing after its marker."""
_ROOM_PER_EMPTY_NOTE = 600
_PADDING = re.compile(r"^ +(?=\d+[→\t])", re.MULTILINE)


class Renderer:
    """Remembers what it has written, since one trial differs little from the last."""

    def __init__(self, history: History, table: PieceTable, earlier_markers: Flags, room: int) -> None:
        self._earlier_markers = earlier_markers
        self._history, self._table, self._room = history, table, room
        self._bounds = list(zip(table.starts.tolist(), (table.starts + table.sizes).tolist(), strict=True))
        self._parts: dict[Spot, list[int]] = {}
        for number, passage in enumerate(table.passages):
            if passage.spot:
                self._parts.setdefault(passage.spot, []).append(number)
        self._always_cut = table.has_genre(Genre.REASONING, Genre.MEDIA)
        self._filled = ((table.chars > 0) | table.is_prose & (table.sign != "")).tobytes()
        """A note leaves out blank lines."""
        self._shortened: dict[tuple[Spot, bytes], str | None] = {}
        self._quotations: dict[tuple[int, bytes], str] = {}
        self._of_events: dict[tuple[tuple[int, ...], bytes], list[Excerpt]] = {}

    def edits(self, choice: Choice) -> list[Edit]:
        table, stays = self._table, choice.groups[self._table.group]
        # An earlier marker joins the new gaps. Where there are none, its part stays as it is.
        kept = (choice.pieces & ~self._earlier_markers).tobytes()
        cut = ~choice.pieces & ~self._earlier_markers & stays
        is_cut = sum_by(table.event, table.costs * cut, len(table.events)) > _LEAST_CUT_TOKENS
        passages = np.flatnonzero(table.per_passage(cut & (is_cut[table.event] | self._always_cut))).tolist()
        spots = dict.fromkeys(spot for passage in passages if (spot := table.passages[passage].spot))
        texts = ((spot, self._part_text(spot, kept)) for spot in spots)
        quoted = np.flatnonzero(table.per_passage(choice.pieces & ~stays)).tolist()
        rewrites = [Rewrite(*spot, text) for spot, text in texts if text is not None]
        return [*rewrites, *self._notes(choice.groups, quoted, kept)]

    def _part_text(self, spot: Spot, kept: bytes) -> str | None:
        """None where the part is better left as it is."""
        numbers = self._parts[spot]
        flags = kept[self._bounds[numbers[0]][0] : self._bounds[numbers[-1]][1]]
        if (spot, flags) not in self._shortened:
            pieces = list(chain.from_iterable(self._table.passages[number].pieces for number in numbers))
            self._shortened[spot, flags] = _shortened(self._history, self._history.part(spot), pieces, flags)
        return self._shortened[spot, flags]

    def _notes(self, staying: Flags, quoted: Sequence[int], kept: bytes) -> Iterator[Edit]:
        """One note for each stretch of groups that go. Where room is short, an empty one joins the note before it."""
        history, passages = self._history, self._table.passages
        of_group = {group: list(some) for group, some in groupby(quoted, lambda each: passages[each].event.group)}
        # The engine moves a note ahead of the group that opens a thinking turn, so that group parts no two notes.
        stretch_of = np.cumsum(
            staying & [history.thinking_turn not in group.positions for group in history.groups]
        ).tolist()
        stretches = [list(gone) for _, gone in groupby(np.flatnonzero(~staying).tolist(), stretch_of.__getitem__)]
        merged: list[tuple[list[int], list[Excerpt]]] = []
        for number, groups in enumerate(stretches):
            excerpts = self._excerpts([passage for group in groups for passage in of_group.get(group, ())], kept)
            if merged and not excerpts and len(stretches) - number > self._room // _ROOM_PER_EMPTY_NOTE:
                merged[-1][0].extend(groups)
            else:
                merged.append((groups, excerpts))
        for groups, excerpts in merged:
            note = notes.gap_note(history, groups, excerpts)
            earlier = notes.note_text(history, history.groups[groups[0]]) if len(groups) == 1 else ""
            if not notes.is_gap_note(earlier) or earlier.partition("\n")[2] != note.text.partition("\n")[2]:
                yield note

    def _excerpts(self, numbers: Sequence[int], kept: bytes) -> list[Excerpt]:
        excerpts: list[Excerpt] = []
        subject = None
        for event, of_event in groupby(numbers, lambda each: self._table.passages[each].event):
            own = tuple(of_event)
            key = (own, kept[self._bounds[own[0]][0] : self._bounds[own[-1]][1]])
            if key not in self._of_events:
                self._of_events[key] = self._of_event(own, kept)
            for excerpt in self._of_events[key]:
                if subject == event.action.subject and (label := _shared_label(excerpts[-1].label, excerpt.label)):
                    excerpt = Excerpt(label, _with_gaps([excerpts.pop().text, excerpt.text]))
                excerpts.append(excerpt)
                subject = event.action.subject
        return excerpts

    def _of_event(self, numbers: Sequence[int], kept: bytes) -> list[Excerpt]:
        event, subject = self._table.passages[numbers[0]].event, None
        own: list[str] = []
        result: list[str] = []
        for number in numbers:
            passage = self._table.passages[number]
            if passage.genre in (Genre.SUBJECT, Genre.FULL_SUBJECT):
                subject = passage.pieces[0]
            else:
                (result if passage.is_result else own).append(self._quotation(number, kept))
        own_text, result_text = _with_gaps(own), _with_gaps(result)
        if subject is None:
            return [Excerpt(Label(event.speaker), text)] if (text := _with_gaps([own_text, result_text])) else []
        outcome = "" if event.outcome == "exit 0" and not event.action.checks else event.outcome
        if result_text and not own_text:
            return [Excerpt(Label(event.speaker, "result", subject, outcome), result_text)]
        call = Excerpt(Label(event.speaker, "call", subject, outcome), own_text)
        return [call, Excerpt(notes.RESULT_OF_CALL_ABOVE, result_text)] if result_text else [call]

    def _quotation(self, number: int, kept: bytes) -> str:
        flags, pieces = kept[slice(*self._bounds[number])], self._table.passages[number].pieces
        if (number, flags) not in self._quotations:
            filled = self._filled[slice(*self._bounds[number])]
            kept_runs = (list(compress(pieces[a:b], filled[a:b])) for a, b, is_kept in runs(flags) if is_kept)
            self._quotations[number, flags] = _with_gaps([_unpadded(run).rstrip() for run in kept_runs])
        return self._quotations[number, flags]


def _shared_label(first: Label, second: Label) -> Label | None:
    """For two excerpts on one subject: the fuller label. Two results get none, or they would read as one run."""
    if first.side == "result" or first._replace(subject=second.subject) != second:
        return None
    return max(first, second, key=lambda label: len(label.subject))


def _with_gaps(texts: Sequence[str]) -> str:
    return f"\n{GAP}\n".join(filter(None, texts))


def _shortened(history: History, part: Part, pieces: Sequence[str], kept: bytes) -> str | None:
    if part.kind == "reasoning":
        return ""
    if not any(kept):
        return whole_cut(history, part) if part.media else _marked(history, part, pieces, kept)
    if not part.media:
        text = _marked(history, part, pieces, kept)
        return text if len(text) < len(part.text) else None
    if part.kind == "media":
        return f"[Excerpts of {markers.attachments(part.media)}]\n{_marked(history, part, pieces, kept)}"
    if kept[-1]:  # The last piece stands for the result's media, which a rewrite would remove.
        return None
    text = _marked(history, part, pieces[:-1], kept[:-1]).removesuffix("\n")
    return f"{text}\n{markers.cut(markers.attachments(part.media), None)}"


def _marked(history: History, part: Part, pieces: Sequence[str], kept: bytes) -> str:
    """The kept pieces, with a marker on a line of its own for each gap. The first gives the size of them all."""
    found = list(runs(kept))
    gaps = ["".join(pieces[start:stop]) for start, stop, is_kept in found if not is_kept]
    marker, text = None, []
    for start, stop, is_kept in found:
        if is_kept:
            text.append(_unpadded(pieces[start:stop]))
            continue
        starts_inside = start > 0 and not pieces[start - 1].endswith("\n")
        if marker:
            marker = LATER_GAP
        else:
            marker = history.cut_marker(part, _size(gaps, starts_inside))
            marker = marker.replace(" cut", " cut in all", len(gaps) > 1)
        text.append("\n" * starts_inside + marker + "\n" * (stop < len(pieces)))
    return "".join(text)


def _size(gaps: Sequence[str], starts_inside: bool) -> str:
    text = "".join(gaps)
    lines = text.count("\n", 0, len(text) - 1) + 1
    in_lines = lines > 1 or (not starts_inside and text.endswith("\n"))
    size = markers.counted(lines, "line") if in_lines else markers.counted(len(text), "character")
    # An earlier marker among them may stand for many more lines.
    return f"at least {size}" if (" cut" in text or LATER_GAP in text) and markers.CUT_LINE.search(text) else size


def _unpadded(pieces: Sequence[str]) -> str:
    """Joined, without the spaces that right-align line numbers: they cost two tokens a line."""
    text = "".join(pieces)
    return _PADDING.sub("", text) if _PADDING.match(text) else text
