"""A history on its way through compaction."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import takewhile
from typing import NamedTuple

from token_budget.core.format import Format, Speaker
from token_budget.core.markers import note
from token_budget.core.transcript import Message

ADDED = -1
_FILLER = note("messages were left out here", None)


class Entry(NamedTuple):
    message: Message
    origin: int = ADDED
    """Its index in the input."""


Draft = Sequence[Entry]


def start_draft(messages: Iterable[Message]) -> Draft:
    return [Entry(message, index) for index, message in enumerate(messages)]


def revise(
    draft: Draft,
    format: Format,
    changes: Mapping[int, Mapping[int, str | None]],
    inserted: Mapping[int, Sequence[Entry]] = {},
    dropped: Iterable[int] = (),
) -> Draft:
    """Change parts, insert entries ahead of positions and drop messages. All positions are those of `draft`."""
    gone = set(dropped)
    revised: list[Entry] = []
    for position, entry in enumerate(draft):
        revised += inserted.get(position, ())
        if position in gone:
            continue
        if position not in changes:
            revised.append(entry)
        elif message := format.edited(entry.message, changes[position]):
            revised.append(Entry(message, entry.origin))
    return [*revised, *inserted.get(len(draft), ())]


def new_entry(format: Format, speaker: Speaker, text: str, like: Message) -> Entry:
    return Entry(format.read(format.write_text(speaker, text, like.raw)))


def in_accepted_order(draft: Draft, format: Format, original: Sequence[Message]) -> Draft:
    """Add a short message wherever the provider would refuse the order of speakers, or an empty history."""
    if not original:
        return draft
    # Harnesses keep instructions at the head of the list and move them out when they send it.
    head = len(list(takewhile(lambda message: message.role == "system", original)))
    ordered = list(_with_speakers_between(draft, format, head))
    needs_reply = format.ends_with_user and _last_speaker(original) != "assistant"
    if not ordered or (needs_reply and ordered[-1].message.role == "assistant"):
        ordered.append(new_entry(format, "user", _FILLER, original[0]))
    return ordered


def _last_speaker(messages: Sequence[Message]) -> str:
    return next((message.role for message in reversed(messages) if message.role != "unsent"), "")


def _with_speakers_between(draft: Draft, format: Format, head: int) -> Iterator[Entry]:
    before = None
    next_origin: int | None = head
    for entry in draft:
        if not (0 <= entry.origin < head or entry.message.role == "unsent"):
            while speaker := format.speaker_between(before, entry.message):
                if entry.origin == next_origin and format.tolerates(before, entry.message):
                    break
                yield (filler := new_entry(format, speaker, _FILLER, entry.message))
                before = filler.message
            before, next_origin = entry.message, None if entry.origin == ADDED else entry.origin + 1
        yield entry


def first_change(draft: Draft, original: Sequence[Message]) -> int:
    """How many messages at the start are as they were."""
    for position, (entry, message) in enumerate(zip(draft, original, strict=False)):
        if entry.message is not message:
            return position
    return min(len(draft), len(original))


def without_reasoning(draft: Draft, format: Format, start: int) -> tuple[Draft, list[str]]:
    """The draft without reasoning from `start` on, and the texts of what went."""
    texts = []
    changes: dict[int, dict[int, None]] = {}
    for position in range(start, len(draft)):
        for number, part in enumerate(draft[position].message.parts):
            if part.kind == "reasoning":
                changes.setdefault(position, {})[number] = None
                texts.append(part.text)
    return revise(draft, format, changes) if changes else draft, texts
