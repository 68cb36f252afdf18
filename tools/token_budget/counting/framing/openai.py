"""OpenAI shows tools to the model as a TypeScript namespace. Models of unknown makers borrow this framing."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from token_budget.core.preamble import OutputSchema, ToolDefinition
from token_budget.counting.framing.media_costs import openai_media
from token_budget.counting.framing.rules import Framing, Overheads, Reasoning, Retention, Spelling
from token_budget.counting.framing.shapes import NO_DEFAULT, Shape, ShapeReader, compact_json
from token_budget.models.profile import Model

_MESSAGES = Overheads(
    request=3, system_text=4, message=4, participant_name=1, further_text=1, reasoning=3, call=5, loaded_tools=80
)
_CHAT_4 = replace(
    _MESSAGES, parallel_calls=15, further_call=6, parallel_name=-1, named_tool=6, output_schema=10, implied_system=3
)
_RESPONSES_4 = replace(_MESSAGES, tools=-3, named_tool=7, output_schema=7)
_FROM_5 = {"request": 2, "assistant_message": 2, "call": 9, "named_tool": 0}
_CHAT_5 = replace(_CHAT_4, **_FROM_5, tools=82, parallel_calls=18, further_call=2)
_RESPONSES_5 = replace(_RESPONSES_4, **_FROM_5, tools=2, implied_system=1, parallel_calls=16, further_call=-6)
_OVERHEADS = {
    "gpt-4": (_CHAT_4, _RESPONSES_4),
    # No recording shows the o-series with tools, so on Responses it lies midway between its neighbours.
    "o-series": (replace(_CHAT_4, request=2), replace(_RESPONSES_4, request=2, tools=0, call=8)),
    "gpt-5": (_CHAT_5, _RESPONSES_5),
}
_RETENTION: tuple[tuple[tuple[int, int], Retention], ...] = (
    ((5, 6), "all_turns"),
    ((5, 4), "until_answered"),
    ((0, 0), "current_turn"),
)
# No sizes are published. These come from bills, per call of the model.
_BUILT_IN_TO_4 = {"tool_search": 380, "file_search": 850, "code_interpreter": 600, "image_generation": 340}
_BUILT_IN_FROM_5 = _BUILT_IN_TO_4 | {"web_search_options": 300, "web_search": 4_200}
_TYPE_NAMES = {"integer": "number", "": "any"}
_UNSHOWN_SCHEMA_KEYS = ("required", "additionalProperties")


def openai_framing(model: Model, responses: bool) -> Framing:
    name, version, known = model.bare_name, model.version or (0, 0), model.maker == "openai"
    family = "gpt-5" if version >= (5, 0) else "o-series" if model.family == "o-series" else "gpt-4"
    exact = known and family == "gpt-4" and not re.search("audio|realtime|transcribe|tts|search|instruct|0301", name)
    kept = next(kept for first, kept in _RETENTION if version >= first)
    return Framing(
        f"{family} {'Responses' if responses else 'Chat'}" if known else "generic",
        _OVERHEADS[family][responses and known],
        Reasoning(kept, 920, 0.175, stored_tokens=175 if responses else 0),
        _spell_tools,
        _spell_schema,
        openai_media(name, version, responses),
        name_repeats=2,
        shows_chosen_tool=family != "gpt-5",
        built_in_tools=_BUILT_IN_FROM_5 if family == "gpt-5" else _BUILT_IN_TO_4,
        hides_idle_search=True,
        evidence="exact" if exact else "fitted" if known else "assumed",
    )


def _spell_tools(tools: Sequence[ToolDefinition]) -> Spelling:
    reader = ShapeReader()
    functions = "".join(_function(tool, reader.read(tool.schema)) for tool in tools)
    return Spelling(f"# Tools\n\n## functions\n\nnamespace functions {{\n\n{functions}}} // namespace functions")


def _function(tool: ToolDefinition, shape: Shape) -> str:
    argument = f"_: {_heading(shape)}{_type(shape)}" if shape.properties or shape.variants else ""
    return f"{_comment(tool.description)}{tool.grammar}type {tool.name} = ({argument}) => any;\n\n"


def _type(shape: Shape) -> str:
    if shape.choices:
        return " | ".join(map(compact_json, shape.choices))
    if shape.properties:
        return _object(shape)
    if shape.variants:
        return " | ".join(_heading(variant) + _type(variant) for variant in shape.variants)
    if shape.type == "array":
        return f"{_heading(shape.items)}{_type(shape.items)}[]" if shape.items else "any[]"
    return _TYPE_NAMES.get(shape.type, shape.type)


def _object(shape: Shape) -> str:
    """On one line, unless a field has a comment."""
    required = set(shape.required)
    fields = [
        (
            _heading(inner),
            f"{name}{'' if name in required else '?'}: {_type(inner)}",
            "" if inner.default is NO_DEFAULT else f" // default: {compact_json(inner.default)}",
        )
        for name, inner in shape.properties.items()
    ]
    if not any(above or beside for above, _, beside in fields):
        return "{ " + ", ".join(field for _, field, _ in fields) + " }"
    return "{\n" + "".join(f"{above}{field},{beside}\n" for above, field, beside in fields) + "}"


def _heading(shape: Shape) -> str:
    constraints = "".join(f"\n{key}: {compact_json(value)}" for key, value in shape.constraints.items())
    return _comment("\n\n".join(filter(None, (shape.title, shape.description))) + constraints)


def _comment(text: str) -> str:
    return "".join(f"// {line.strip()}".rstrip() + "\n" for line in text.strip().splitlines())


def _spell_schema(output: OutputSchema) -> Spelling:
    return Spelling(f"{output.name}\n{_comment(output.description)}{compact_json(_shown(output.schema))}", -1)


def _shown(schema: Any) -> Any:
    if isinstance(schema, dict):
        return {key: _shown(value) for key, value in schema.items() if key not in _UNSHOWN_SCHEMA_KEYS}
    return list(map(_shown, schema)) if isinstance(schema, list) else schema
