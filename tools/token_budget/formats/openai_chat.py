"""OpenAI Chat Completions."""

from token_budget.core.format import Format, Patches
from token_budget.core.media import Media
from token_budget.core.preamble import Preamble, ToolDefinition
from token_budget.core.transcript import Json, Location, Message, Part, Role
from token_budget.formats import blocks
from token_budget.formats.anthropic import read_claude_block
from token_budget.formats.blocks import expect, optional_text
from token_budget.formats.fields import object_at, objects_at, text_at, value_at
from token_budget.formats.preambles import read_limit, read_output_schema, read_tool_choice
from token_budget.formats.tools import read_tools

_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
    "tool": "tool",
    "function": "tool",
}
_COMMON_FIELDS = frozenset(("role", "content", "name", "tool_calls", "tool_call_id"))
# Gateways' fields. The lists can hold signed thinking, and the texts then repeat it.
_REASONING_LISTS = ("thinking_blocks", "reasoning_details")
_REASONING_TEXTS = ("reasoning_content", "reasoning", "thinking")
_REQUEST_FIELDS = """
    audio extra_body extra_headers extra_query frequency_penalty function_call functions logit_bias logprobs
    max_completion_tokens max_tokens messages metadata modalities model moderation n parallel_tool_calls prediction
    presence_penalty prompt_cache_key prompt_cache_options prompt_cache_retention reasoning_effort response_format
    safety_identifier seed service_tier stop store stream stream_options temperature timeout tool_choice tools
    top_logprobs top_p user verbosity web_search_options
"""


def _claims(raw: Json) -> bool:
    has_tool_fields = raw.get("role") in ("tool", "function") or any(
        map(raw.get, ("tool_calls", "function_call", "thinking_blocks"))
    )
    return bool(has_tool_fields) or blocks.has_block(raw, ("image_url", "input_audio", "file"))


def _read_request(body: Json) -> Preamble:
    tool_choice, chosen_tool = read_tool_choice(value_at(body, "tool_choice", "function_call"))
    search = [ToolDefinition("web_search", built_in="web_search_options")] * (
        body.get("web_search_options") is not None
    )
    return Preamble(
        tools=(*search, *read_tools(body, "tools", "functions")) if search else (),
        max_output_tokens=read_limit(body, "max_completion_tokens", "max_tokens"),
        tool_choice=tool_choice,
        chosen_tool=chosen_tool,
        parallel_calls=body.get("parallel_tool_calls") is not False,
        output_schema=read_output_schema(body, "response_format"),
    )


def _read(raw: Json) -> Message:
    role, content = blocks.read_role(raw.get("role"), _ROLES), raw.get("content")
    name = optional_text(raw, "name") if "name" in raw else ""
    if role == "tool":
        call_id = "" if raw["role"] == "function" else _answered_id(raw)
        return Message(role, (blocks.read_result(content, (), raw, call_id, name),), raw)
    if role != "assistant":
        parts = list(blocks.required_content(raw))
    else:
        parts = blocks.read_content(content, ("content",), _read_block)
        if calls := raw.get("tool_calls"):
            for number, call in enumerate(expect(calls, list, "tool_calls")):
                parts.append(_read_call(expect(call, dict, "tool_calls[]"), number))
    if not raw.keys() <= _COMMON_FIELDS:
        parts = _with_rare_fields(raw, parts, role)
    return Message(role, tuple(parts), raw, name)


def _answered_id(raw: Json) -> str:
    call_id = raw.get("tool_call_id")
    if call_id is None and isinstance(listed := raw.get("tool_call_ids"), list) and len(listed) == 1:  # SWE-agent's.
        call_id = listed[0]
    return expect(call_id, str, "tool_call_id")


def _read_block(block: Json, at: Location) -> Part | None:
    blocks.refuse_foreign(block, at)
    return read_claude_block(block, at)


def _with_rare_fields(raw: Json, parts: list[Part], role: Role) -> list[Part]:
    blocks.refuse_foreign_fields(raw, "tool_plan", *(() if raw.get("content") else ("text", "message", "contents")))
    images = raw["images"] if isinstance(raw.get("images"), list) else []  # Ollama's, in base64.
    media = [Media("image", image) for image in images if isinstance(image, str)]
    media += [Media("audio")] * bool(text_at(raw.get("audio"), "id"))  # An earlier spoken reply.
    if media:
        parts.append(Part("media", "", (), raw, media=tuple(media), sealed=True))
    if role != "assistant":
        return parts
    if refusal := optional_text(raw, "refusal"):
        parts.insert(0, Part("text", refusal, ("refusal",), refusal))
    if reasoning := _read_reasoning(raw):
        parts.insert(0, reasoning)
    if raw.get("function_call"):
        parts.append(_read_function(expect(raw["function_call"], dict, "function_call"), ("function_call",), raw, ""))
    return parts


def _read_reasoning(raw: Json) -> Part | None:
    """One part, however many fields repeat it, so that they all stay or go together."""
    keys = [key for key in _REASONING_LISTS if objects_at(raw, key)]
    thoughts = objects_at(raw, *keys)
    keys += [key for key in _REASONING_TEXTS if isinstance(raw.get(key), str) and raw[key]]
    if not keys:
        return None
    at, *copies = [(key,) for key in keys]
    own_fields = object_at(raw, "provider_specific_fields") if "provider_specific_fields" in raw else {}
    nested = [("provider_specific_fields", key) for key in (*_REASONING_LISTS, *_REASONING_TEXTS) if key in own_fields]
    text = "\n".join(filter(None, (text_at(each, "thinking", "text", "summary") for each in thoughts)))
    return Part(
        "reasoning",
        text or text_at(raw, *keys),
        at,
        raw[keys[0]],
        sealed=True,
        encrypted_chars=sum(len(text_at(each, "signature", "data")) for each in thoughts),
        copies=(*copies, *nested),
    )


def _is_claudes(reasoning: Part) -> bool:
    """Claude's is signed. OpenRouter passes on other makers' too, and names the maker in `format`."""
    thoughts = reasoning.block if isinstance(reasoning.block, list) else []
    return reasoning.encrypted_chars > 0 and all("claude" in (text_at(each, "format") or "claude") for each in thoughts)


def _read_call(call: Json, number: int) -> Part:
    key = "custom" if call.get("type") == "custom" else "function"
    call_id = expect(call.get("id"), str, "tool_calls[].id")
    part = _read_function(expect(call.get(key), dict, key), ("tool_calls", number, key), call, call_id)
    # Gemini's compatible endpoint puts its signature in `extra_content`.
    return part._replace(sealed=True) if "extra_content" in call else part


def _read_function(fields: Json, at: Location, block: Json, call_id: str) -> Part:
    name = expect(fields.get("name"), str, "function.name")
    return blocks.read_call(fields.get(_arguments_key(at)), at, block, call_id, name)


def _arguments_key(at: Location) -> str:
    return "input" if at[-1] == "custom" else "arguments"


def _rewrite(message: Message, part: Part, text: str) -> Patches:
    if part.kind == "call":
        return [((*part.at, _arguments_key(part.at)), blocks.written_arguments(part, text))]
    return [(("content",), text) if part.kind == "result" else blocks.text_patch(part, text)]


def _write_result(message: Message, call: Part, text: str) -> Json:
    if call.at == ("function_call",):
        return {"role": "function", "name": call.name, "content": text}
    return {"role": "tool", "tool_call_id": call.call_id, "content": text}


def _tidy(raw: Json) -> Json | None:
    """An empty list of calls or blocks is refused, and so is an assistant message that says nothing at all."""
    if raw["role"] != "assistant":
        return raw
    if raw.get("tool_calls") == [] or raw.get("content") == []:
        raw = {key: value for key, value in raw.items() if key not in ("tool_calls", "content") or value != []}
    others = ("tool_calls", "function_call", "refusal", "audio", "images", *_REASONING_LISTS)
    speaks = raw.get("content") is not None or any(map(raw.get, others))
    return raw if speaks else None


OPENAI_CHAT = Format(
    "openai-chat",
    _claims,
    _read,
    _rewrite,
    blocks.plain_message,
    _write_result,
    request_fields=_REQUEST_FIELDS.split(),
    read_request=_read_request,
    tidy=_tidy,
    is_claudes=_is_claudes,
)
