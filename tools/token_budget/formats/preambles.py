"""Reads what a request body says besides its messages.

The providers' field names do not collide, and gateways mix them freely, so one reader takes them all.
"""

from collections.abc import Iterator
from typing import Any, Literal

from token_budget.core.preamble import OutputSchema, Preamble, ToolChoice, ToolDefinition
from token_budget.core.transcript import Json
from token_budget.formats.fields import object_at, objects_at, text_at, value_at
from token_budget.formats.media import resolution

_SYSTEM_KEYS = ("system", "instructions", "system_instruction", "system_prompt")
_FUNCTION_TYPES = ("", "function", "custom")
_SCHEMA_KEYS = ("parameters", "input_schema", "parameters_json_schema")
_CHOICES: dict[str, ToolChoice] = {"none": "none", "required": "any", "any": "any"}


def read_preamble(format_name: str, body: Json) -> Preamble:
    """`body` is empty for a bare list of messages."""
    # Google's SDK nests in `config` what its REST API has at the top or in `generationConfig`.
    body = object_at(body, "config") | object_at(body, "generation_config") | body
    tool_choice, chosen_tool = _tool_choice(body)
    limit = value_at(body, "max_completion_tokens", "max_output_tokens", "max_tokens")
    reasoning_context = text_at(body.get("reasoning"), "context")
    return Preamble(
        system=tuple(text for key in _SYSTEM_KEYS for text in _texts(value_at(body, key))),
        max_output_tokens=limit if type(limit) is int and limit > 0 else None,
        chained=bool(value_at(body, "previous_response_id") or value_at(body, "conversation")),
        stored_prompt=bool(value_at(body, "cached_content") or object_at(body, "prompt") or body.get("mcp_servers")),
        tools=tuple(tool for entry in objects_at(body, "tools", "functions") for tool in _tools(entry)),
        tool_choice=tool_choice,
        chosen_tool=chosen_tool,
        parallel_calls=body.get("parallel_tool_calls") is not False
        and not value_at(body.get("tool_choice"), "disable_parallel_tool_use"),
        output_schema=_output_schema(body),
        thinking=_thinking(body),
        keeps_reasoning={"all_turns": True, "current_turn": False}.get(reasoning_context),
        media_detail=resolution(text_at(body, "media_resolution")),
    )


def _texts(value: Any) -> list[str]:
    """A string, a list of strings or blocks, or a Gemini content."""
    value = value_at(value, "parts") or value
    items = value if isinstance(value, list) else [value]
    return list(filter(None, (item if isinstance(item, str) else text_at(item, "text", "content") for item in items)))


def _tools(entry: Json) -> Iterator[ToolDefinition]:
    kind = text_at(entry, "type")
    if kind == "namespace":
        yield from map(_function, objects_at(entry, "tools"))
    elif kind not in _FUNCTION_TYPES:
        yield ToolDefinition(text_at(entry, "name") or kind, deferred=bool(entry.get("defer_loading")), built_in=kind)
    elif "name" in entry or object_at(entry, "function", "custom"):
        yield _function(entry | object_at(entry, "function", "custom"))
    else:
        yield from map(_function, objects_at(entry, "function_declarations"))
        for key, settings in entry.items():
            if isinstance(settings, dict) and key not in ("function_declarations", "functionDeclarations"):
                yield ToolDefinition(str(key), built_in=str(key))


def _function(fields: Json) -> ToolDefinition:
    grammar = object_at(fields, "format")
    return ToolDefinition(
        text_at(fields, "name"),
        text_at(fields, "description"),
        object_at(fields, *_SCHEMA_KEYS),
        raw_schema=bool(object_at(fields, "parameters_json_schema")),
        deferred=bool(fields.get("defer_loading")),
        grammar=text_at(grammar | object_at(grammar, "grammar"), "definition"),
        examples=tuple(objects_at(fields, "input_examples")),
        result_schema=object_at(fields, "response", "response_json_schema"),
    )


def _tool_choice(body: Json) -> tuple[ToolChoice, str]:
    choice = value_at(body, "tool_choice", "function_call") or object_at(
        object_at(body, "tool_config"), "function_calling_config"
    )
    if name := text_at(choice, "name") or text_at(object_at(choice, "function", "custom"), "name"):
        return "named", name
    mode = choice if isinstance(choice, str) else text_at(choice, "mode", "type")
    return _CHOICES.get(mode.lower(), "auto"), ""


def _output_schema(body: Json) -> OutputSchema | None:
    if schema := object_at(body, "response_json_schema", "response_schema"):
        return OutputSchema(schema=schema, raw_schema=not object_at(body, "response_schema"))
    fields = (
        object_at(body.get("response_format"), "json_schema")
        or object_at(body.get("text"), "format")
        or object_at(body.get("output_config"), "format")
        or object_at(body, "output_format")
    )
    schema = object_at(fields, "schema")
    return OutputSchema(text_at(fields, "name"), text_at(fields, "description"), schema) if schema else None


def _thinking(body: Json) -> Literal["off", "budget", "adaptive"]:
    kind = text_at(body.get("thinking"), "type")
    return "budget" if kind == "enabled" else "adaptive" if kind == "adaptive" else "off"
