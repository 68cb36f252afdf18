"""Reads the request fields that several providers share: instructions, tools, the choice of tool, an output schema."""

from collections.abc import Iterator
from typing import Any

from token_budget.core.preamble import OutputSchema, ToolChoice, ToolDefinition
from token_budget.core.transcript import Json
from token_budget.formats.fields import object_at, objects_at, text_at, value_at

_FUNCTION_TYPES = ("", "function", "custom")
_SCHEMA_KEYS = ("parameters", "input_schema", "parameters_json_schema")
_CHOICES: dict[str, ToolChoice] = {"none": "none", "required": "any", "any": "any"}


def read_texts(value: Any) -> tuple[str, ...]:
    """A string, a list of strings or blocks, or a Gemini content."""
    value = value_at(value, "parts") or value
    items = value if isinstance(value, list) else [value]
    return tuple(filter(None, (item if isinstance(item, str) else text_at(item, "text", "content") for item in items)))


def read_limit(body: Json, *keys: str) -> int | None:
    limit = value_at(body, *keys)
    return limit if type(limit) is int and limit > 0 else None


def read_tool_choice(choice: Any) -> tuple[ToolChoice, str]:
    """The kind of choice, and the tool's name if one is named."""
    if name := text_at(choice, "name") or text_at(object_at(choice, "function", "custom"), "name"):
        return "named", name
    mode = choice if isinstance(choice, str) else text_at(choice, "mode", "type")
    return _CHOICES.get(mode.lower(), "auto"), ""


def read_output_schema(fields: Json) -> OutputSchema | None:
    schema = object_at(fields, "schema")
    return OutputSchema(text_at(fields, "name"), text_at(fields, "description"), schema) if schema else None


def read_tools(holder: Json, *keys: str) -> tuple[ToolDefinition, ...]:
    """Takes every provider's spelling, since gateways let one list mix them."""
    return tuple(tool for entry in objects_at(holder, *keys) for tool in _tools(entry))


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
