"""Reads the request fields that several providers share: instructions, the choice of tool, an output schema."""

from typing import Any

from token_budget.core.preamble import OutputSchema, ThinkingMode, ToolChoice
from token_budget.core.transcript import Json
from token_budget.formats.fields import object_at, plain_value, schema_at, text_at, value_at

_CHOICES: dict[str, ToolChoice] = {"none": "none", "required": "any", "any": "any"}


def read_texts(body: Json, *keys: str) -> tuple[str, ...]:
    """A string, a list of strings or blocks, or a Gemini content."""
    value = plain_value(value_at(body, *keys), keys[0])
    value = value_at(value, "parts") or value
    items = [plain_value(item, keys[0]) for item in (value if isinstance(value, list) else [value])]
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


def read_output_schema(holder: object, key: str) -> OutputSchema | None:
    """From an object that names the schema, or from a Python type, which the SDKs' `parse` methods take."""
    fields = value_at(holder, key)
    if not isinstance(fields, dict):
        fields = {"name": getattr(fields, "__name__", ""), "schema": schema_at(holder, key)}
    fields = object_at(fields, "json_schema") or fields
    schema = schema_at(fields, "schema")
    return OutputSchema(text_at(fields, "name"), text_at(fields, "description"), schema) if schema else None


def read_thinking_mode(kind: str) -> ThinkingMode:
    """From the `type` of Claude's `thinking` setting."""
    return "budget" if kind == "enabled" else "adaptive" if kind == "adaptive" else "off"
