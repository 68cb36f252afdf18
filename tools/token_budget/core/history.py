"""What a strategy sees."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from token_budget.core.edits import Edit
from token_budget.core.groups import Group, Spot
from token_budget.core.markers import handle_for
from token_budget.core.tally import Tally, TextCounter
from token_budget.core.transcript import Message, Part

Summarizer = Callable[[str, str], str]
"""Takes instructions and a text, and returns a summary of the text."""


class Conventions(Protocol):
    """What is known of how clients write a conversation. The core is given it, and so names no client."""

    def person_wrote(self, message: Message) -> bool: ...

    def persons_words(self, text: str) -> str: ...

    def file_read(self, call: Part) -> str | None: ...

    def files_changed(self, call: Part) -> Iterator[str]: ...


@dataclass(frozen=True)
class History:
    messages: Sequence[Message]
    groups: Sequence[Group]
    tally: Tally
    group_tokens: Sequence[int]
    protected: frozenset[int]
    """Groups that stay as they are. The engine leaves them out of any edit."""
    budget_tokens: int | None
    """The most that `tally.tokens` may be; the margin for an estimate is already taken off."""
    spare_reasoning: frozenset[int]
    """Positions of the messages whose reasoning may be removed while the rest of them stays."""
    counter: TextCounter
    conventions: Conventions
    archiving: bool
    measure: Callable[[Sequence[Edit]], int]
    """The tokens that these edits would leave, corrected for a change in the margin: they fit if this is in budget.

    It costs a pass over the history; the last one is reused.
    """
    summarizer: Summarizer | None = None
    summary: str | None = None
    """The caller's own summary of the conversation."""
    focus: str = ""
    """Words that the caller wants favoured."""
    notes: list[str] = field(default_factory=list)
    """For anything that the reply should tell the caller about this step."""
    _handles: dict[str, str] = field(default_factory=dict, repr=False)
    _rendered: dict[tuple[int, ...], str] = field(default_factory=dict, repr=False)

    def part(self, spot: Spot) -> Part:
        return self.messages[spot.position].parts[spot.part]

    def handle(self, text: str) -> str | None:
        """The handle under which a rewritten part's text, or the `render` of removed groups, will be archived."""
        if self.archiving and text and text not in self._handles:
            self._handles[text] = handle_for(text)
        return self._handles.get(text)

    def render(self, groups: Iterable[int]) -> str:
        """The groups as plain text, each part whole under a heading."""
        key = tuple(groups)
        if key not in self._rendered:
            messages = (self.messages[position] for group in key for position in self.groups[group].positions)
            sections = [
                text for role, parts, _, _ in messages for part in parts for text in (_heading(role, part), part.text)
            ]
            self._rendered[key] = "\n".join(sections)
        return self._rendered[key]


def _heading(role: str, part: Part) -> str:
    heading = f"--- {role if part.kind == 'text' else part.kind} {part.name}".rstrip()
    return " ".join((heading, *(media.kind for media in part.media))) if part.media else heading


class Strategy(Protocol):
    @property
    def type(self) -> str: ...

    @property
    def reason(self) -> str:
        """Why its edits were made, for the reply's `steps`."""

    def propose(self, history: History) -> Sequence[Edit]: ...
