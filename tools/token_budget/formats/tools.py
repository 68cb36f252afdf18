"""Reads tool definitions in every provider's spelling, since gateways let one list mix them."""

import reprlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from token_budget.core.errors import InputError
from token_budget.core.preamble import ToolDefinition
from token_budget.core.transcript import Json
from token_budget.formats.fields import object_at, objects_at, plain_value, schema_at, text_at, value_at

_FUNCTION_TYPES = ("", "function", "custom")
_SCHEMA_KEYS = ("parameters", "input_schema", "parameters_json_schema")
_FOREIGN_SCHEMA_KEYS = (
    *("args", "args_schema", "arguments", "inputs", "json_schema", "params", "params_json_schema"),
    *("parameter_definitions", "properties", "schema"),
)
_DECLARATIONS = ("function_declarations", "functionDeclarations")
_REMEDY = 'Pass tools as the JSON that the provider gets, such as {"name": …, "description": …, "parameters": …}'


def read_tools(holder: Json, *keys: str) -> tuple[ToolDefinition, ...]:
    """Refuses a tool that it cannot read, which would otherwise count as nothing."""
    listed = plain_value(value_at(holder, *keys), keys[0], _REMEDY) or []
    tools: list[ToolDefinition] = []
    for number, entry in enumerate(listed if isinstance(listed, list) else [listed]):
        if (entry := plain_value(entry, f"{keys[0]}[{number}]", _REMEDY)) and not _is_readable(entry):
            raise InputError(f"`{keys[0]}[{number}]` is no tool of a known format: {reprlib.repr(entry)}. {_REMEDY}.")
        tools += _tools(entry) if entry else ()
    return tuple(tools)


def _is_readable(entry: Any) -> bool:
    if not isinstance(entry, dict):
        return False
    fields = entry | object_at(entry, "function", "custom")
    if "name" in fields or "type" in fields:
        is_named = text_at(fields, "name") or text_at(entry, "type") not in _FUNCTION_TYPES
        return bool(is_named and (value_at(fields, *_SCHEMA_KEYS) or not value_at(fields, *_FOREIGN_SCHEMA_KEYS)))
    # What is left is Gemini's: declarations, or the settings of hosted tools under their names.
    settings = [value for key, value in entry.items() if key not in _DECLARATIONS and value is not None]
    return all(
        isinstance(each, dict | list) and not value_at(each, "description", *_SCHEMA_KEYS, *_FOREIGN_SCHEMA_KEYS)
        for each in settings
    )


def loaded_tools(block: Json) -> tuple[ToolDefinition, ...]:
    """The tools that a block or item inside the history shows to the model. A reference has only its name."""
    match block.get("type"):
        case "tool_reference":
            return (ToolDefinition(text_at(block, "tool_name", "name")),)
        case "tool_search_tool_result":
            references = objects_at(block.get("content"), "tool_references")
            return tuple(ToolDefinition(text_at(reference, "tool_name")) for reference in references)
        case "tool_addition":
            entries = [object_at(block.get("tool"), "definition") or {"name": text_at(block.get("tool"), "name")}]
        case "compaction":
            changes = (change for change in objects_at(block, "tool_changes") if change.get("type") == "tool_addition")
            return tuple(tool for change in changes for tool in loaded_tools(change))
        case "additional_tools" | "tool_search_output" | "mcp_list_tools" | "mcp_tool_listing":
            entries = objects_at(block, "tools")
        case "configuration_update":
            entries = objects_at(block.get("tools"), "add", "replace")
        case _:
            return ()
    return tuple(tool for entry in entries for tool in _tools(entry) if tool.name)


def _tools(entry: Json) -> Iterator[ToolDefinition]:
    kind = text_at(entry, "type")
    if kind == "namespace":
        yield ToolDefinition(text_at(entry, "name"), text_at(entry, "description"))
        yield from map(_function, objects_at(entry, "tools"))
    elif kind == "mcp_toolset" and entry.get("tools"):
        deferred = bool(value_at(entry.get("default_config"), "defer_loading"))
        yield from (replace(_function(tool), deferred=deferred) for tool in objects_at(entry, "tools"))
    elif kind not in _FUNCTION_TYPES and value_at(entry, *_SCHEMA_KEYS):  # Such as a tool search that the caller runs.
        yield _function({"name": kind} | entry)
    elif kind not in _FUNCTION_TYPES:
        yield ToolDefinition(text_at(entry, "name") or kind, deferred=bool(entry.get("defer_loading")), built_in=kind)
    elif "name" in entry or object_at(entry, "function", "custom"):
        yield _function(entry | object_at(entry, "function", "custom"))
    else:
        yield from read_tools(entry, "function_declarations")
        for key, settings in entry.items():
            if isinstance(settings, dict | list) and key not in _DECLARATIONS:
                yield ToolDefinition(str(key), built_in=str(key))


def _function(fields: Json) -> ToolDefinition:
    grammar = object_at(fields, "format")
    return ToolDefinition(
        text_at(fields, "name"),
        text_at(fields, "description"),
        schema_at(fields, *_SCHEMA_KEYS),
        raw_schema=bool(value_at(fields, "parameters_json_schema")),
        deferred=bool(fields.get("defer_loading")),
        grammar=text_at(grammar | object_at(grammar, "grammar"), "definition"),
        examples=tuple(objects_at(fields, "input_examples")),
        result_schema=schema_at(fields, "response", "response_json_schema"),
        runs_async=fields.get("async") is True or fields.get("behavior") == "NON_BLOCKING",
    )
