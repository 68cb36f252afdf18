"""Tells the formats apart, and reads a history in one."""

import re
import reprlib
from collections.abc import Sequence
from typing import Any

from token_budget.core.errors import InputError
from token_budget.core.format import Format
from token_budget.core.progress import checkpoint
from token_budget.core.transcript import Json, Message, Transcript
from token_budget.formats import langchain
from token_budget.formats.agent_framework import AGENT_FRAMEWORK
from token_budget.formats.anthropic import ANTHROPIC
from token_budget.formats.gemini import GEMINI
from token_budget.formats.openai_chat import OPENAI_CHAT
from token_budget.formats.openai_responses import OPENAI_RESPONSES
from token_budget.formats.preambles import read_preamble
from token_budget.models.profile import Model

_MESSAGES_PER_CHECKPOINT = 5_000
FORMATS = {
    each.name: each for each in (OPENAI_CHAT, ANTHROPIC, OPENAI_RESPONSES, GEMINI, AGENT_FRAMEWORK, langchain.LANGCHAIN)
}

_BLOCK_TYPES = {
    **dict.fromkeys(("image_url", "input_audio", "file"), OPENAI_CHAT),
    **dict.fromkeys(("input_text", "output_text", "input_image", "input_file"), OPENAI_RESPONSES),
    **dict.fromkeys(
        (
            "tool_use",
            "tool_result",
            "thinking",
            "redacted_thinking",
            "image",
            "document",
            "server_tool_use",
            "compaction",
        ),
        ANTHROPIC,
    ),
}
_RESPONSES_ITEM = re.compile(r"\w+_(?:call|output|reference|tools|request|response|update)|reasoning|compaction\w*")


def format_named(name: str) -> Format:
    if found := FORMATS.get(name.strip().lower().replace("_", "-")):
        return found
    raise InputError(f"Unknown format {name[:60]!r}. Use one of {', '.join(FORMATS)}, or leave it out.")


def recognise(messages: Sequence[Any], body: Json, model: Model) -> Format:
    """The first message that only one format could hold decides. Plain text is told by what surrounds it."""
    if "messages" not in body and ("input" in body or "contents" in body):
        return OPENAI_RESPONSES if "input" in body else GEMINI
    objects = [raw for raw in messages if isinstance(raw, dict)]
    for raw in objects:
        if found := _only_format_of(raw):
            return found
    tools = body["tools"] if isinstance(body.get("tools"), list) else []
    if (
        "system" in body
        or "anthropic_version" in body
        or any(isinstance(t, dict) and "input_schema" in t for t in tools)
    ):
        return ANTHROPIC
    fits_anthropic = (
        not tools
        and "response_format" not in body
        and all(
            raw.get("role") in (("user", "assistant") if number else ("user",))
            and raw.get("content")
            and "name" not in raw
            for number, raw in enumerate(objects)
        )
    )
    return ANTHROPIC if fits_anthropic and model.native_format == ANTHROPIC.name else OPENAI_CHAT


def _only_format_of(raw: Json) -> Format | None:
    if "parts" in raw and "content" not in raw:
        return GEMINI
    if "contents" in raw:
        return AGENT_FRAMEWORK
    if "role" not in raw or langchain.message_type(raw) == "chat":
        if str(langchain.message_type(raw)) in (*langchain.ROLES, "chat"):
            return langchain.LANGCHAIN
        return OPENAI_RESPONSES if "call_id" in raw or _RESPONSES_ITEM.fullmatch(str(raw.get("type"))) else None
    if raw["role"] in ("tool", "function") or raw.get("tool_calls") or raw.get("function_call"):
        return OPENAI_CHAT
    if "output_config" in raw:
        return ANTHROPIC
    for block in raw["content"] if isinstance(raw.get("content"), list) else ():
        if isinstance(block, dict) and (found := _BLOCK_TYPES.get(str(block.get("type")))):
            return found
    return None


def read_transcript(format: Format, messages: Sequence[Any], body: Json) -> Transcript:
    read: list[Message] = []
    try:
        for start in range(0, len(messages), _MESSAGES_PER_CHECKPOINT):
            checkpoint(f"Reading message {start + 1:,} of {len(messages):,}")
            for raw in messages[start : start + _MESSAGES_PER_CHECKPOINT]:
                if not isinstance(raw, dict):
                    raise InputError(f"it must be an object, and is {reprlib.repr(raw)}")
                read.append(format.read(raw))
    except InputError as error:
        raise InputError(f"Message {len(read)} (counting from 0) is not valid {format.name}: {error}.") from None
    return Transcript(format.name, read, read_preamble(format.name, body))
