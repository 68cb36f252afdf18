"""What a message format provides: how to recognise, read and write it, and its provider's rules."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from token_budget.core.preamble import Preamble
from token_budget.core.transcript import Json, Location, Message, Part

Speaker = Literal["user", "assistant"]
Patches = Iterable[tuple[Location, Any]]

REMOVED = object()
"""As the value of a patch, it deletes what is at that location."""


@dataclass(frozen=True)
class Format:
    name: str
    claims: Callable[[Json], bool]
    """Whether a message has something that shows it to be in this format. It must not raise on any JSON."""
    read: Callable[[Json], Message]
    rewrite: Callable[[Message, Part, str], Patches]
    """The values to set so that a part holds this text and no media."""
    write_text: Callable[[Speaker, str, Json], Json]
    """A new message. The last argument is one of the history's own, for formats with several spellings."""
    write_result: Callable[[Message, Part, str], Json]
    """A new message that answers a call."""
    list_key: str = "messages"
    """Where a request body holds its messages."""
    listed: Callable[[Any, Json], Any] = lambda value, body: value
    """Given the value at `list_key` and the body, spells out a short form, such as one string, as a list."""
    claims_plain: Callable[[Sequence[Json], Json, bool], bool] = lambda messages, body, is_native: False
    """Asked when no format claims any message. The last argument says whether the model's maker uses this format."""
    request_fields: Collection[str] = ()
    """Every top-level field of its requests, billed or not."""
    read_request: Callable[[Json], Preamble] = lambda body: Preamble()
    """Its own request fields. It also sees other formats' requests, and `tools` is read for it if it gives none."""
    as_shown: Callable[[Sequence[Message]], Sequence[Message]] = lambda messages: messages
    """The messages that were read, less what later ones hide from the model. Applying it twice changes nothing."""
    tidy: Callable[[Json], Json | None] = lambda raw: raw
    """The message without empty pieces that the provider refuses: itself if it has none, None if nothing is left."""
    speaker_between: Callable[[Message | None, Message], Speaker | None] = lambda before, after: None
    """Who must speak between two messages for the provider to accept their order."""
    tolerates: Callable[[Message | None, Message], bool] = lambda before, after: False
    """An order that only some hosts or models refuse. It is left alone in the input, and never made by a cut."""
    same_turn: Callable[[Message, Message], bool] = lambda before, after: False
    """Whether the provider reads two neighbouring messages as one."""
    join_results: Callable[[Sequence[Json]], Json] | None = None
    """Given where the results of parallel calls must share one message."""
    rename_call: Callable[[Part, str], Patches] | None = None
    """Given where call ids may not repeat."""
    adjacent_results: bool = True
    """Results must directly follow their calls."""
    split_replies: bool = False
    """One reply of the model is several list items, which stay or go together."""
    ends_with_user: bool = False
    """A cut must not leave the model's message last, unless the input ended with one."""
    empty_prefill: bool = False
    """A final assistant message may be empty."""
    holds_claude_thinking: bool = False
    """If the model is Claude, its reasoning parts get the next two rules as that model has them."""
    is_claudes: Callable[[Part], bool] | None = None
    """For a format that holds many makers' reasoning: the rules then apply once one part passes this test."""
    reasoning_opens_turn: bool = False
    """A tool loop in progress must keep its opening reasoning, while that of finished turns may go."""
    binds_reasoning: bool = False
    """The model refuses reasoning that follows an edit."""

    def edited(self, message: Message, changes: Mapping[int, str | None]) -> Message | None:
        """A copy with these parts rewritten or, for None, removed. None if no part is left."""
        removed = [message.parts[number] for number in sorted(changes, reverse=True) if changes[number] is None]
        if len(removed) == len(message.parts):
            return None
        patches = [
            patch
            for number, text in changes.items()
            if text is not None
            for patch in self.rewrite(message, message.parts[number], text)
        ]
        return self.patched(
            message, [*patches, *((at, REMOVED) for part in removed for at in (part.at, *_own_copies(part)))]
        )

    def patched(self, message: Message, patches: Patches) -> Message | None:
        raw = self.tidy(with_patches(message.raw, patches))
        return None if raw is None else self.read(raw)


def _own_copies(part: Part) -> tuple[Location, ...]:
    return part.copies if part.kind == "reasoning" else ()


def with_patches(raw: Json, patches: Patches) -> Json:
    """Copies only the containers on the way to each change, and each of them once."""
    root = dict(raw)
    copies: dict[Location, Any] = {(): root}
    for location, value in patches:
        for depth in range(1, len(location)):
            if location[:depth] not in copies:
                parent, step = copies[location[: depth - 1]], location[depth - 1]
                copies[location[:depth]] = parent[step] = parent[step].copy()
        if value is REMOVED:
            del copies[location[:-1]][location[-1]]
        else:
            copies[location[:-1]][location[-1]] = value
    return root
