"""The note that stands for removed groups and quotes excerpts of them: how it is written, and read back later."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from token_budget.core import markers
from token_budget.core.edits import Summarise
from token_budget.core.groups import Group
from token_budget.core.history import History

GAP = "…"

_COUNT = re.compile(re.escape(markers.NOTE_OPENING) + r"(\d[\d,]{0,12}) messages?\b")
_LABEL_MARK = ">> "
"""A quoted line opens with `> `, so none can pass for a label."""
_LABEL = re.compile(
    r"(.*?)(?: (call|result): ?(.*?))?(?: \[(refused|approved|failed|exit -?\d+|[^][]+ cut|no output)\])?"
)


class Label(NamedTuple):
    """Says whose the lines below it are, as in `Bash result: pytest -q [exit 1]` or `assistant`."""

    speaker: str
    """A role or a tool. Empty for the result of the call above."""
    side: str = ""
    """`call` or `result`, for a tool."""
    subject: str = ""
    outcome: str = ""

    def __str__(self) -> str:
        if not self.speaker:
            return self.side
        words = (self.speaker, self.side and f"{self.side}:", self.subject, self.outcome and f"[{self.outcome}]")
        return " ".join(" ".join(words).split())


RESULT_OF_CALL_ABOVE = Label("", "result")


class Excerpt(NamedTuple):
    label: Label
    text: str


def gap_note(history: History, groups: Sequence[int], excerpts: Sequence[Excerpt]) -> Summarise:
    """One note for groups that go. It takes over the counts of earlier notes among them."""
    count = sum(messages_behind(history, history.groups[group]) for group in groups)
    scattered = groups[-1] - groups[0] >= len(groups)
    what = markers.counted(count, "message") + " here and below" * scattered + ", with excerpts" * bool(excerpts)
    sections = (section for label, text in excerpts for section in (f"{_LABEL_MARK}{label}", markers.quoted(text)))
    handle = history.handle(history.render(groups)) if history.archiving else None
    # Half a surrogate pair was harmless as an escape in a call's arguments; providers refuse it as text.
    body = "\n".join(filter(None, sections)).encode(errors="backslashreplace").decode()
    return Summarise(tuple(groups), markers.note(what, handle, body))


def note_text(history: History, group: Group) -> str:
    """The text of a group that an earlier compaction wrote, and nothing for any other."""
    message = history.messages[group.positions[0]]
    return message.text if len(group.positions) == 1 and markers.is_note(message) else ""


def is_gap_note(text: str) -> bool:
    """Whether this is a note with excerpts or with no body, and not one with a summary."""
    body = text.partition("\n")[2]
    return bool(text) and (not body or body.startswith(_LABEL_MARK))


def excerpts_in(note: str) -> Iterator[Excerpt]:
    for section in note.split(f"\n{_LABEL_MARK}")[1:]:
        heading, *lines = section.split("\n")
        fields = _LABEL.fullmatch(heading[:1_000])
        assert fields, "every part of the pattern is optional"
        label = RESULT_OF_CALL_ABOVE if heading == "result" else Label(*fields.groups(""))
        yield Excerpt(label, "".join(f"{line[2:] if line.startswith('>') else line}\n" for line in lines))


def messages_behind(history: History, group: Group) -> int:
    earlier = _COUNT.match(note_text(history, group))
    return int(earlier[1].replace(",", "")) if earlier else len(group.positions)
