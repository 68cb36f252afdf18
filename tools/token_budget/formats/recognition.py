"""The list of formats, and how a history finds its own and is read in it."""

import reprlib
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from token_budget.core.errors import InputError
from token_budget.core.format import Format
from token_budget.core.preamble import Preamble
from token_budget.core.progress import checkpoint
from token_budget.core.transcript import Json, Message, Transcript
from token_budget.formats.agent_framework import AGENT_FRAMEWORK
from token_budget.formats.anthropic import ANTHROPIC
from token_budget.formats.bedrock_converse import BEDROCK_CONVERSE
from token_budget.formats.fields import camel_case, object_at, text_at
from token_budget.formats.gemini import GEMINI
from token_budget.formats.langchain import LANGCHAIN
from token_budget.formats.openai_chat import OPENAI_CHAT
from token_budget.formats.openai_responses import OPENAI_RESPONSES
from token_budget.formats.pydantic_ai import PYDANTIC_AI
from token_budget.formats.tools import read_tools
from token_budget.formats.vercel_ai import VERCEL_AI
from token_budget.models.profile import Model

# The first to claim a message gets it, so a format goes ahead of those that it resembles.
FORMATS = {
    each.name: each
    for each in (
        BEDROCK_CONVERSE,
        PYDANTIC_AI,
        VERCEL_AI,
        GEMINI,
        AGENT_FRAMEWORK,
        LANGCHAIN,
        OPENAI_RESPONSES,
        OPENAI_CHAT,
        ANTHROPIC,
    )
}
REQUEST_FIELDS = frozenset(
    spelling for each in FORMATS.values() for field in each.request_fields for spelling in (field, camel_case(field))
)
_BY_LIST_KEY = {"messages": OPENAI_CHAT} | {f.list_key: f for f in FORMATS.values() if f.list_key != "messages"}
_OTHER_LISTS = REQUEST_FIELDS | {"content", "parts", "output"}
_MESSAGES_PER_CHECKPOINT = 5_000
_DEFAULTS = vars(Preamble())


def format_named(name: str) -> Format:
    if found := FORMATS.get(name.strip().lower().replace("_", "-")):
        return found
    raise InputError(f"Unknown format {name[:60]!r}. Use one of {', '.join(sorted(FORMATS))}, or leave it out.")


def listed_messages(body: Json, label: str) -> tuple[str, list[Any]]:
    """The key under which a request holds its messages, and those messages as a list."""
    for key, format in _BY_LIST_KEY.items():
        if (listed := format.listed(body.get(key), body)) is not None:
            if not isinstance(listed, list):
                raise InputError(f"`{key}` in {label} must be a list of messages.")
            return key, listed
    keys = keys_of_histories(body)
    if len(keys) == 1:
        return keys[0], body[keys[0]]
    if keys:
        named = " and ".join(f"`{key[:40]}`" for key in keys[:5])
        raise InputError(f"{label} has lists of messages under {named}. Put the one that is meant under `messages`.")
    raise InputError(f"{label} has no `messages`, `input` or `contents`, and no other list of messages.")


def keys_of_histories(body: Json) -> list[str]:
    """Agents save a history under a name of their own, as SWE-agent does under `history`."""
    firsts = {key: value[0] for key, value in body.items() if isinstance(value, list) and value}
    return [
        key
        for key, first in firsts.items()
        if key not in _OTHER_LISTS and isinstance(first, dict) and ("role" in first or _claimant(first))
    ]


def _claimant(raw: Json) -> Format | None:
    return next((each for each in FORMATS.values() if each.claims(raw)), None)


def recognise(messages: Sequence[Any], body: Json, model: Model) -> Format:
    """The first message that a format claims decides. Plain text is told by the request around it."""
    key = next((key for key in _BY_LIST_KEY if key in body), "messages")
    if key != "messages":
        return _BY_LIST_KEY[key]
    objects = [raw for raw in messages if isinstance(raw, dict)]
    for raw in objects:
        is_plain = len(raw) == 2 and "role" in raw and type(raw.get("content")) is str and raw["role"] != "tool"
        if not is_plain and (found := _claimant(raw)):
            return found
    claiming = (each for each in FORMATS.values() if each.claims_plain(objects, body, each.name == model.native_format))
    return next(claiming, OPENAI_CHAT)


def read_history(format: Format, messages: Sequence[Any], body: Json, model: Model) -> tuple[Format, Transcript]:
    """The history, and its format with the rules that this request's tools and model add."""
    preamble = read_preamble(format, {**body, format.list_key: messages})
    if async_tools := {tool.name for tool in preamble.tools if tool.runs_async}:
        format = replace(format, read=partial(_with_open_calls, format.read, async_tools))
    transcript = Transcript(format.name, format.as_shown(_read_messages(format, messages)), preamble)
    return _with_thinking_rules(format, transcript, model), transcript


def _read_messages(format: Format, messages: Sequence[Any]) -> list[Message]:
    read: list[Message] = []
    try:
        for start in range(0, len(messages), _MESSAGES_PER_CHECKPOINT):
            checkpoint(f"Reading message {start + 1:,} of {len(messages):,}")
            for raw in messages[start : start + _MESSAGES_PER_CHECKPOINT]:
                if not isinstance(raw, dict):
                    raise InputError(f"it must be an object, and is {reprlib.repr(raw)}")
                read.append(format.read(raw))
    except InputError as error:
        advice = _advice(format, messages[len(read)])
        raise InputError(
            f"Message {len(read)} (counting from 0) is not valid {format.name}: {error}. {advice}"
        ) from None
    return read


def _advice(format: Format, refused: Any) -> str:
    if object_at(refused, "message", "payload") and "role" not in refused:
        return "It looks like a record in the log of a client that is not supported. Export the plain messages."
    for other in FORMATS.values() if isinstance(refused, dict) else ():
        with suppress(InputError):
            if other.name != format.name and other.claims(refused) and other.read(refused):
                return f"It would be valid {other.name}, but a history must be in one format throughout."
    return (
        f"That is the nearest format. Mend the message, or convert the history to one of {', '.join(sorted(FORMATS))}."
    )


def _with_open_calls(read: Callable[[Json], Message], names: Collection[str], raw: Json) -> Message:
    message = read(raw)
    parts = (p._replace(stays_open=True) if p.kind == "call" and p.name in names else p for p in message.parts)
    return message._replace(parts=tuple(parts))


def read_preamble(format: Format, body: Json) -> Preamble:
    """Gateways and frameworks mix the providers' fields, so other formats fill in what its own leaves open."""
    found: dict[str, Any] = {}
    for each in (format, *(other for other in FORMATS.values() if other.name != format.name)):
        found = {key: value for key, value in vars(each.read_request(body)).items() if value != _DEFAULTS[key]} | found
    found["tools"] = found.get("tools") or read_tools(body, "tools", "functions")
    return Preamble(**found)


def _with_thinking_rules(format: Format, transcript: Transcript, model: Model) -> Format:
    """Adds Claude's rules for its thinking. The model may be only the default, so another maker's reasoning wins."""
    if not (model.signs_thinking and (format.holds_claude_thinking or format.is_claudes)):
        return format
    reasoning = [part for message in transcript.messages for part in message.parts if part.kind == "reasoning"]
    is_openais = any(text_at(part.block, "id").startswith("rs_") for part in reasoning)
    if is_openais or (format.is_claudes and not any(map(format.is_claudes, reasoning))):
        return format
    return replace(format, reasoning_opens_turn=True, binds_reasoning=model.binds_thinking)
