"""The changes that a strategy can propose. Only the engine applies them."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Drop:
    """Remove these groups. Their text is archived as one span."""

    groups: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Rewrite:
    """Replace a part's text, and any media in it. Its old text is archived.

    A call's new text is a JSON object wherever the old one was. An empty text removes a text or reasoning part.
    """

    position: int
    part: int
    text: str


@dataclass(frozen=True, slots=True)
class Summarise:
    """Put one note, made with `markers.note`, where the first of these groups was. They go as in `Drop`."""

    groups: tuple[int, ...]
    text: str


@dataclass(frozen=True, slots=True)
class Insert:
    """Put a note ahead of the message at this position, which must be the first of its group."""

    position: int
    text: str


Edit = Drop | Rewrite | Summarise | Insert
