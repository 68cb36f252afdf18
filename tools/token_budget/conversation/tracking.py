"""Follows the history that a caller passes on every turn, and reads only the messages that are new or changed."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, count
from operator import attrgetter, ne
from typing import Any

from token_budget.conversation.loading import LoadedHistory, load_history
from token_budget.core.errors import InputError
from token_budget.core.transcript import Json, Message, Part
from token_budget.formats.sdk_objects import same
from token_budget.runtime.workspace import Workspace

PIN_FLAG = "pinned"
_METADATA_KEYS = ("additional_kwargs", "additional_properties", "metadata")
"""Where LangChain, Agent Framework and pydantic-ai let a program attach its own data to a message."""


class _PinnedMessage(dict[str, Any]):
    """A pinned message without its flag, which providers refuse. It stays pinned if the caller passes it back."""


@dataclass(eq=False)
class TrackedMessage:
    message: Message
    pinned: bool
    has_flag: bool

    @cached_property
    def fingerprint(self) -> bytes:
        return fingerprint(self.message)


class TrackedHistory:
    """One conversation's history, as it was last passed to `update`."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self.given: list[Any] = []
        """The caller's own objects, ready to be sent."""
        self.tracked: list[TrackedMessage] = []
        self._snapshots: list[Any] = []
        self._samples: list[Json] = []
        self._loaded: LoadedHistory | None = None

    @property
    def loaded(self) -> LoadedHistory:
        """Gives the format, the model and the preamble. Its messages are only those that were read last."""
        assert self._loaded
        return self._loaded

    def update(self, messages: Sequence[Any], request: Json, model: str, format: str | None) -> None:
        given, states = list(messages), _states_of(messages)
        stale = [*differences(states, self._snapshots), *range(len(self._snapshots), len(given))]
        snapshots = {index: copied(states[index]) for index in stale}

        def load(samples: list[Json], indexes: Sequence[int]) -> LoadedHistory:
            # A dictionary is read from its snapshot, which the caller cannot change afterwards.
            own = (snapshots[index] if isinstance(given[index], dict) else given[index] for index in indexes)
            body = {**request, "messages": [*samples, *map(_without_flag, own)]}
            return load_history(request=body, model=model, format=format, workspace=self._workspace)

        loaded = None
        if self._loaded and stale[:1] != [0]:
            with suppress(InputError):  # Reading them all gives the error again, with the message's true index.
                loaded = load(self._samples, stale)
        if not (loaded and loaded.format.name == self.loaded.format.name):
            stale = list(range(len(given)))
            snapshots = dict(enumerate(self._snapshots)) | snapshots
            loaded = load([], stale)
        read = loaded.transcript.messages[len(loaded.transcript.messages) - len(stale) :]
        del self.tracked[len(given) :], self._snapshots[len(given) :]
        for index, message in zip(stale, read, strict=True):
            if message.role in ("unsent", "system"):  # Later messages may hide it now, and be taken back.
                message = loaded.format.read(message.raw)
            self.tracked[index : index + 1] = [_tracked(message, given[index])]
            self._snapshots[index : index + 1] = [snapshots[index]]
        self._samples = _samples_of(loaded.transcript.messages)
        for index in compress(count(), map(attrgetter("has_flag"), self.tracked)):
            given[index] = _without_flag(given[index])
        self.given, self._loaded = given, loaded


def fingerprint(message: Message) -> bytes:
    """Stands for what was said. It ignores cache markers, the spelling of content, and ids or names added later."""
    fields: list[str | bytes] = [message.role]
    for part in message.parts:
        fields += (part.kind, part.call_id, part.name, _text_in_any_key_order(part), str(part.encrypted_chars))
        fields += (media.data or media.name for media in part.media)
    encoded = (field if isinstance(field, bytes) else field.encode(errors="surrogatepass") for field in fields)
    return hashlib.sha256(b"\xff".join(encoded)).digest()


def state_of(message: Any) -> Any:
    """What to compare in order to see a change. Unlike a dump of the message, it costs nothing to get."""
    return message if isinstance(message, dict) else getattr(message, "__dict__", message)


def _states_of(messages: Sequence[Any]) -> list[Any]:
    """Most histories are all dictionaries or all objects, and then need no Python code for each message."""
    kinds = set(map(type, messages))
    if kinds == {dict}:
        return list(messages)
    if all(kind.__dictoffset__ and not issubclass(kind, dict) for kind in kinds):
        return list(map(vars, messages))
    return list(map(state_of, messages))


def copied(value: Any) -> Any:
    """Copies containers and shares the rest, so that comparing the copy finds the very same strings, which is fast."""
    if isinstance(value, dict):
        return {key: item if type(item) is str else copied(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(copied, value))
    return tuple(map(copied, value)) if type(value) is tuple else value


def differences(ones: Sequence[Any], others: Sequence[Any]) -> list[int]:
    """The indexes at which both have an item, and these differ."""
    try:
        return list(compress(count(), map(ne, ones, others)))
    except (ValueError, RuntimeError):
        return [index for index, pair in enumerate(zip(ones, others, strict=False)) if not same(*pair)]


def _text_in_any_key_order(part: Part) -> str:
    """Databases hand JSON back with its keys in an order of their own."""
    return part.text if part.arguments is None else json.dumps(part.arguments, sort_keys=True, default=str)


def _samples_of(messages: Sequence[Message]) -> list[Json]:
    """Plain text looks alike in several formats, so new messages are read behind these, which tell them apart."""
    telling = (message for message in messages[1:] if any(part.kind != "text" for part in message.parts))
    return [message.raw for message in (*messages[:1], next(telling, None)) if message]


def _tracked(message: Message, given: Any) -> TrackedMessage:
    holders = (given, *map(message.raw.get, _METADATA_KEYS))
    pinned = isinstance(given, _PinnedMessage) or any(isinstance(each, dict) and each.get(PIN_FLAG) for each in holders)
    return TrackedMessage(message, pinned, has_flag=isinstance(given, dict) and PIN_FLAG in given)


def _without_flag(message: Any) -> Any:
    if not (isinstance(message, dict) and PIN_FLAG in message):
        return message
    rest = {key: value for key, value in message.items() if key != PIN_FLAG}
    return _PinnedMessage(rest) if message[PIN_FLAG] else rest
