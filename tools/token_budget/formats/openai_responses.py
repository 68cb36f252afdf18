"""OpenAI Responses input items."""

import re
from collections.abc import Sequence
from typing import Any

from token_budget.core.errors import InputError
from token_budget.core.format import Format, Patches
from token_budget.core.preamble import Preamble
from token_budget.core.transcript import ANY_CALL, Json, Message, Part, Role
from token_budget.formats import blocks
from token_budget.formats.blocks import expect, optional_text
from token_budget.formats.fields import object_at, objects_at, text_at, value_at
from token_budget.formats.preambles import read_limit, read_output_schema, read_texts

_ROLES: dict[str, Role] = {"system": "system", "developer": "system", "user": "user", "assistant": "assistant"}
_ARGUMENT_KEYS = {"function_call": "arguments", "custom_tool_call": "input"}
_STRUCTURED_CALLS = ("computer_call", "shell_call", "local_shell_call", "apply_patch_call")
_TEXT_OUTPUTS = (
    "function_call_output",
    "custom_tool_call_output",
    "local_shell_call_output",
    "apply_patch_call_output",
)
_STRUCTURED_OUTPUTS = ("computer_call_output", "shell_call_output")
_SUMMARIES = ("compaction", "compaction_summary")
_STATE = (*_SUMMARIES, "compaction_trigger", "additional_tools", "configuration_update")
_BLANK_SCREENSHOT = (
    "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
)
_ITEM_TYPE = re.compile(
    r"\w+_(?:call|output|reference|tools|request|response|update|reminder)|(?:reasoning|compaction)\w*"
)
_ITEM_ID = re.compile(r"[a-z]+_[\w-]+")
_REQUEST_FIELDS = """
    access_programs background background_options context_management conversation image include input instructions
    max_output_tokens max_tool_calls metadata model moderation parallel_tool_calls previous_response_id prompt
    prompt_cache_key prompt_cache_options prompt_cache_retention reasoning safety_identifier service_tier
    storage_routing store stream stream_options temperature text text_format tool_choice tools top_logprobs top_p
    truncation user
"""


def _claims(raw: Json) -> bool:
    if "role" not in raw:
        return "call_id" in raw or bool(_ITEM_TYPE.fullmatch(str(raw.get("type"))))
    if raw.get("type") == "additional_tools":
        return True
    return raw["role"] != "tool" and blocks.has_block(raw, ("input_text", "output_text", "input_image", "input_file"))


def _listed(value: Any, body: Json) -> Any:
    is_stored = value_at(body, "previous_response_id", "conversation") or object_at(body, "prompt")
    if value is None and "model" in body and is_stored:
        return []
    return [{"role": "user", "content": value}] if isinstance(value, str) else value


def _read_request(body: Json) -> Preamble:
    return Preamble(
        system=read_texts(body, "instructions"),
        max_output_tokens=read_limit(body, "max_output_tokens"),
        chained=bool(value_at(body, "previous_response_id") or value_at(body, "conversation")),
        stored_prompt=bool(object_at(body, "prompt")),
        provider_trims=isinstance(edits := body.get("context_management"), list) and bool(edits),
        output_schema=read_output_schema(body.get("text"), "format") or read_output_schema(body, "text_format"),
        keeps_reasoning={"all_turns": True, "current_turn": False}.get(text_at(body.get("reasoning"), "context")),
    )


def _read(raw: Json) -> Message:
    kind = optional_text(raw, "type") or _implied_type(raw)
    if kind == "message":
        role = blocks.read_role(raw.get("role"), _ROLES)
        return Message(role, blocks.required_content(raw), raw)
    part = _read_item(kind, raw)
    if part.kind == "call" and raw.get("id"):
        part = part._replace(stored=True)
    roles: dict[str, Role] = {"result": "tool", "state": "system"}
    return Message(roles.get(part.kind, "assistant"), (part,), raw)


def _implied_type(raw: Json) -> str:
    if "role" not in raw and "call_id" in raw:
        return "function_call_output" if "output" in raw else "function_call"
    return "item_reference" if raw.keys() - {"type"} == {"id"} else "message"


def _read_item(kind: str, raw: Json) -> Part:
    if kind in _ARGUMENT_KEYS:
        name = expect(raw.get("name"), str, "name")
        call = blocks.with_caller(blocks.read_call(raw.get(_ARGUMENT_KEYS[kind]), (), raw, _call_id(raw), name))
        # The SDK's objects spell it `async_`.
        return call._replace(stays_open=True) if raw.get("async") or raw.get("async_") else call
    # A function's output may stand alone, under the tool's name.
    if kind in _TEXT_OUTPUTS and (raw.get("call_id") or not raw.get("name")):
        if isinstance(output := raw.get("output"), str):  # Nearly always, and `_replace` is slow.
            return Part("result", output, (), raw, _call_id(raw), repeatable=True)
        return blocks.read_result(output, (), raw, _call_id(raw))._replace(repeatable=True)
    if kind == "reasoning":
        shown = [
            *blocks.read_content(raw.get("summary"), ("summary",)),
            *blocks.read_content(raw.get("content"), ("content",)),
        ]
        text, ciphertext = "\n".join(part.text for part in shown), optional_text(raw, "encrypted_content")
        return Part("reasoning", text, (), raw, sealed=True, encrypted_chars=len(ciphertext))
    if kind not in (*_TEXT_OUTPUTS, "item_reference"):
        _refuse_foreign(kind, raw)
    # A generated image's `result` is base64.
    part = blocks.read_opaque({**raw, "result": None} if kind == "image_generation_call" else raw, ())
    if kind in _STRUCTURED_CALLS or kind == "mcp_approval_request":
        return blocks.with_caller(part._replace(kind="call", call_id=_call_id(raw), name=kind.removesuffix("_call")))
    if kind in _STRUCTURED_OUTPUTS or kind == "mcp_approval_response":
        return part._replace(kind="result", call_id=_call_id(raw), sealed=kind != "shell_call_output", follows="")
    if kind == "item_reference" and not part.call_id.startswith(("msg_", "rs_")):
        return part._replace(call_id=ANY_CALL)
    if kind == "mcp_call":
        return part._replace(follows=optional_text(raw, "approval_request_id"))
    return part._replace(kind="state") if kind in _STATE else part


def _refuse_foreign(kind: str, raw: Json) -> None:
    """Logs and Gemini's Interactions API also have typed items. A new item of OpenAI's has an id like the others'."""
    blocks.refuse_foreign(raw, ())
    has_id = kind.isidentifier() and _ITEM_ID.fullmatch(text_at(raw, "call_id", "id"))
    if kind in ("user_input", "model_output") or not (has_id or kind == "program" or _ITEM_TYPE.fullmatch(kind)):
        raise InputError(f"there is no item of type {kind[:40]!r}")


def _as_shown(messages: Sequence[Message]) -> Sequence[Message]:
    """A compaction item replaces the items before it.

    The compact endpoint is the exception: it returns the user's messages ahead of its item, for the model to see.
    """
    ends = [position for position, m in enumerate(messages) if m.role == "system" and m.raw.get("type") in _SUMMARIES]
    if not ends or all(message.role in ("user", "system") for message in messages[: ends[-1]]):
        return messages
    return blocks.hide_before(messages, ends[-1])


def _call_id(raw: Json) -> str:
    return expect(raw.get("call_id") or raw.get("approval_request_id") or raw.get("id"), str, "call_id")


def _rewrite(message: Message, part: Part, text: str) -> Patches:
    kind = message.raw.get("type")
    if part.kind == "call":
        return [((_ARGUMENT_KEYS[kind or "function_call"],), blocks.written_arguments(part, text))]
    if kind == "shell_call_output":
        chunks = objects_at(message.raw, "output")
        return [(("output",), _shell_output(text, chunks[-1].get("outcome") if chunks else None))]
    if part.kind == "result":
        return [(("output",), text)]
    patch = blocks.text_patch(part, text, "output_text" if message.role == "assistant" else "input_text")
    # Annotations point at positions in the old text.
    stale = [key for key in ("annotations", "logprobs") if part.kind == "text" and value_at(part.block, key)]
    return [patch, *(((*part.at, key), []) for key in stale)]


def _shell_output(text: str, outcome: Json | None) -> list[Json]:
    return [{"stdout": text, "stderr": "", "outcome": outcome or {"type": "timeout"}}]


def _write_result(message: Message, call: Part, text: str) -> Json:
    kind = message.raw.get("type") or "function_call"
    item = {"type": f"{kind}_output", "call_id": call.call_id, "output": text}
    match kind:
        case "mcp_approval_request":
            return {
                "type": "mcp_approval_response",
                "approval_request_id": call.call_id,
                "approve": False,
                "reason": text,
            }
        case "computer_call":
            return {**item, "output": {"type": "computer_screenshot", "image_url": _BLANK_SCREENSHOT}}
        case "shell_call":
            return {**item, "output": _shell_output(text, None)}
        case "apply_patch_call":
            return {**item, "status": "failed"}
        case "local_shell_call":
            return {**item, "id": call.call_id}
    return item


OPENAI_RESPONSES = Format(
    "openai-responses",
    _claims,
    _read,
    _rewrite,
    blocks.plain_message,
    _write_result,
    list_key="input",
    listed=_listed,
    request_fields=_REQUEST_FIELDS.split(),
    read_request=_read_request,
    as_shown=_as_shown,
    adjacent_results=False,
    split_replies=True,
)
