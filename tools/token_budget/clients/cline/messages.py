"""What both of Cline's layouts share: Anthropic-style messages with fields of Cline's own, and its usage figures."""

import json
from typing import Any

from token_budget.clients.fields import as_blocks, as_name, as_object, as_sent, as_text
from token_budget.core.transcript import Json

_API_FIELDS = {
    "text": ("text",),
    "tool_use": ("id", "name", "input"),
    "tool_result": ("tool_use_id", "content", "is_error"),
    "thinking": ("thinking", "signature"),
    "redacted_thinking": ("data",),
}


def model_of(message: Json) -> str | None:
    info = as_object(message.get("modelInfo"))
    return as_name(info.get("id") or info.get("modelId")) or None


def api_messages(messages: list[Json], max_result_chars: int | None = None) -> tuple[list[Json], list[int]]:
    """The messages as the API takes them, and for each stored message how many of those come before it."""
    sent: list[Json] = []
    starts = []
    for message in messages:
        starts.append(len(sent))
        role = message.get("role")
        blocks = [_api_block(block, max_result_chars) for block in as_blocks(message.get("content"))]
        if not blocks or role not in ("user", "assistant"):
            continue
        if sent and blocks[0].get("type") == sent[-1]["content"][-1].get("type") == "tool_result":
            sent[-1]["content"] += blocks  # Parallel calls are answered in one message.
        else:
            sent.append({"role": role, "content": blocks})
    return sent, [*starts, len(sent)]


def _api_block(block: Json, max_result_chars: int | None) -> Json:
    kind = as_text(block.get("type"))
    if kind == "file":
        path, content = as_text(block.get("path")), as_text(block.get("content"))
        return {"type": "text", "text": f'<file_content path="{path}">\n{content}\n</file_content>'}
    if kind == "image" and "source" not in block:
        source = {"type": "base64", "media_type": block.get("mediaType"), "data": block.get("data")}
        return {"type": "image", "source": source}
    if kind not in _API_FIELDS:
        return block
    sent = {"type": kind} | {name: block[name] for name in _API_FIELDS[kind] if name in block}
    if kind == "tool_result" and "content" in sent:
        sent["content"] = _result_content(sent["content"], max_result_chars)
    elif kind == "tool_use":
        sent["input"] = as_object(sent.get("input"))
    return sent


def _result_content(content: Any, max_chars: int | None) -> str | list[Json]:
    """A tool's own objects reach the model as JSON."""
    if isinstance(content, list) and all(as_object(item).get("type") in ("text", "image", "file") for item in content):
        return [_api_block(block, None) for block in as_blocks(_shortened(content, max_chars))]
    content = _shortened(content, max_chars)
    return content if isinstance(content, str) else json.dumps(content, ensure_ascii=False, separators=(",", ":"))


def _shortened(value: Any, max_chars: int | None) -> Any:
    if not max_chars:
        return value
    if isinstance(value, list):
        return [_shortened(item, max_chars) for item in value]
    if isinstance(value, dict) and value.get("type") != "image":
        return {key: _shortened(item, max_chars) for key, item in value.items()}
    return as_sent(value, max_chars) if isinstance(value, str) else value
