"""The tools as MCP and the command line see them: descriptions and schemas drawn from their Python signatures."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from typing import Any

from pydantic import BaseModel, create_model
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

import token_budget
from token_budget.api.tool import PythonOnly
from token_budget.core.transcript import Json
from token_budget.runtime.workspace import Workspace

Tool = Callable[..., Any]

# The call checks all of these anyway, and every request of the model pays for a schema.
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "minLength", "maxLength", "minItems", "maxItems")
_OMITTED_KEYWORDS = {"title", "default", "format", "pattern", *_BOUNDS}


class _Terse(GenerateJsonSchema):
    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def decimal_schema(self, schema: core_schema.DecimalSchema) -> JsonSchemaValue:
        return {"type": "number"}


def tool_named(name: str) -> Tool:
    tool: Tool = getattr(token_budget, name)
    return tool


def call_tool(name: str, arguments: Json, workspace: Workspace) -> Any:
    """On behalf of the client that started this process, if one did."""
    if name == "recall":
        from token_budget.clients.locating import current_conversation

        workspace = dataclasses.replace(workspace, client_conversation=current_conversation())
    return tool_named(name)(**arguments, workspace=workspace)


def description(tool: Tool) -> str:
    return " ".join((tool.__doc__ or "").split())


@functools.cache
def open_parameters(tool: Tool) -> dict[str, inspect.Parameter]:
    """Those that a caller outside Python may pass."""
    return {
        name: parameter
        for name, parameter in inspect.signature(tool).parameters.items()
        if PythonOnly not in getattr(parameter.annotation, "__metadata__", ())
    }


def input_schema(tool: Tool) -> Json:
    fields: dict[str, Any] = {
        name: (parameter.annotation, ... if parameter.default is parameter.empty else parameter.default)
        for name, parameter in open_parameters(tool).items()
    }
    schema = create_model(tool.__name__, **fields).model_json_schema(schema_generator=_Terse)
    return {**_pruned(schema), "additionalProperties": False}


def output_schema(tool: Tool) -> Json | None:
    """None for a tool that answers in plain text."""
    reply = inspect.signature(tool).return_annotation
    if not issubclass(reply, BaseModel):
        return None
    schema: Json = reply.model_json_schema(mode="serialization", schema_generator=_Terse)
    return _pruned(schema)


def _pruned(schema: Json) -> Json:
    pruned = {}
    for keyword, value in schema.items():
        if keyword in ("properties", "$defs"):
            pruned[keyword] = {name: _pruned(inner) for name, inner in value.items()}
        elif keyword not in _OMITTED_KEYWORDS and (keyword, value) != ("additionalProperties", True):
            pruned[keyword] = _pruned(value) if isinstance(value, dict) else value
    return pruned
