"""What a strategy sees."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from token_budget.core import markers
from token_budget.core.conventions import Conventions
from token_budget.core.edits import Edit
from token_budget.core.groups import Group, Spot
from token_budget.core.tally import Tally, TextCounter
from token_budget.core.transcript import Message, Part

Summarizer = Callable[[str, str], str]
"""Takes instructions and a text, and returns a summary of the text."""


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
    thinking_turn: int | None
    """The position of the reasoning that opens the tool loop in progress, if it must stay. Notes go ahead of it."""
    counter: TextCounter
    conventions: Conventions
    archiving: bool
    secrets: frozenset[str]
    """The texts of the parts that hold a secret file's content. They are never archived, quoted or summarised."""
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

    @property
    def protected_tokens(self) -> int:
        """What would be left if every group went that may."""
        return self.tally.tokens - sum(self.group_tokens) + sum(self.group_tokens[group] for group in self.protected)

    def part(self, spot: Spot) -> Part:
        return self.messages[spot.position].parts[spot.part]

    def handle(self, text: str) -> str | None:
        """The handle under which a rewritten part's text, or the `render` of removed groups, will be archived."""
        if self.archiving and text and text not in self._handles and text not in self.secrets:
            self._handles[text] = markers.handle_for(text)
        return self._handles.get(text)

    def cut_marker(self, part: Part, what: str) -> str:
        """Marks a cut in this part, and says how to get it back. `what` gives its size."""
        return markers.cut(what, self.handle(part.text), secret=part.text in self.secrets)

    def render(self, groups: Iterable[int]) -> str:
        """The groups as plain text, each part whole under a heading."""
        key = tuple(groups)
        if key not in self._rendered:
            messages = (self.messages[position] for group in key for position in self.groups[group].positions)
            sections = [text for message in messages for part in message.parts for text in self._section(message, part)]
            self._rendered[key] = "\n".join(sections)
        return self._rendered[key]

    def _section(self, message: Message, part: Part) -> tuple[str, str]:
        heading = f"--- {message.role if part.kind == 'text' else part.kind} {part.name}".rstrip()
        if part.media:
            heading += f" {markers.attachments(part.media)}"
        return heading, self.cut_marker(part, "text") if part.text in self.secrets else part.text


class Strategy(Protocol):
    @property
    def type(self) -> str: ...

    @property
    def reason(self) -> str:
        """Why its edits were made, for the reply's `steps`."""

    def propose(self, history: History) -> Sequence[Edit]: ...
