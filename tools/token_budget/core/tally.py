"""What the core needs from a token counter."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from token_budget.core.transcript import Message

Accuracy = Literal["exact", "close", "estimate"]


class TextCounter(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def accuracy(self) -> Accuracy: ...

    @property
    def margin(self) -> float:
        """The share by which a count may be too low; 0 unless it is an estimate."""

    def count(self, texts: Sequence[str]) -> list[int]:
        """The tokens of each text alone, with no message frame. Any string is accepted."""


@dataclass(frozen=True)
class Tally:
    """The count of a whole request. `tokens` less the other fields is the request's own framing."""

    tokens: int
    system_tokens: int
    """The instructions outside the message list."""
    tool_definition_tokens: int
    message_tokens: Sequence[int]
    """Per message, framing included."""
    part_tokens: Sequence[Sequence[int]]
    """Per message and part: its text and media, without framing. 0 for what the provider does not bill."""
    accuracy: Accuracy
    margin_tokens: int = 0
    """How much more the provider may count, because of what was estimated."""
    notes: tuple[str, ...] = ()
    unexplained_tokens: int | None = None
    """What the provider reported beyond our count of a log, such as the client's own prompt. It is in `tokens`."""


class Meter(Protocol):
    @property
    def counter(self) -> TextCounter: ...

    def tally(self, messages: Sequence[Message]) -> Tally:
        """Count the request with these messages in it. A meter tokenises a message that it has seen only once."""
