"""A history as every format reads it: frozen parts that point into the original JSON."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from token_budget.core.media import Media
from token_budget.core.preamble import Preamble, ToolDefinition

Json = dict[str, Any]
Location = tuple[str | int, ...]

Role = Literal["system", "user", "assistant", "tool", "unsent"]
"""`unsent` never reaches the model, as when the provider's own summary replaces it. It has no parts and no group."""

PartKind = Literal["text", "call", "result", "reasoning", "media", "opaque", "state"]
"""`opaque` is counted but never edited, such as a provider-side search. `state` must also never be dropped."""

ANY_CALL = "*"
"""The `call_id` of a reference to an item that the provider holds, which may be a call of any id."""


# Parts and messages are tuples because a history has 100,000s of them, and a frozen dataclass builds 3x slower.
class Part(NamedTuple):
    kind: PartKind
    text: str
    """What the model reads: never base64 or ciphertext. For a call, its arguments (JSON unless free-form)."""
    at: Location = ()
    """Where `block` is in the raw message."""
    block: Any = None
    call_id: str = ""
    """On an opaque part, the id by which a result or a later part may refer to it. It needs no answer."""
    name: str = ""
    """The tool's name, on a call and on a result that states it."""
    arguments: Json | None = None
    """A call's arguments or a result's content, where the format holds them as an object."""
    media: tuple[Media, ...] = ()
    """The media of a `media` part, or those nested in a result."""
    sealed: bool = False
    """Signed or strictly structured, so it must not be rewritten."""
    encrypted_chars: int = 0
    """The length of the signature or ciphertext that the part carries."""
    failed: bool = False
    follows: str = ""
    """The `call_id` of an earlier part that this one cannot be sent without, such as a provider-side call."""
    copies: tuple[Location, ...] = ()
    """Where else the raw message holds a call's arguments, or this reasoning."""
    stored: bool = False
    """The provider knows this call by an id of its own, and refuses it without the reasoning that led to it."""
    stays_open: bool = False
    """On a call, its result may come at any later time. On a result, more are to come for the same call."""
    repeatable: bool = False
    """The provider accepts this result even if its call has one already."""
    loads: tuple[ToolDefinition, ...] = ()
    """The tools that this part shows to the model. One with only a name refers to a tool of the request."""


class Message(NamedTuple):
    role: Role
    parts: tuple[Part, ...]
    raw: Json
    name: str = ""
    """The participant's name, where the provider shows it to the model."""

    def has(self, kind: PartKind) -> bool:
        for part in self.parts:  # noqa: SIM110  A generator takes three times as long, and this runs for every message.
            if part.kind == kind:
                return True
        return False

    @property
    def text(self) -> str:
        """The text parts alone."""
        return "\n".join(part.text for part in self.parts if part.kind == "text")


@dataclass(frozen=True)
class Transcript:
    format_name: str
    messages: Sequence[Message]
    preamble: Preamble
