"""Gemini bills tools in one of three ways: by their strings alone, as Python code, or in its own tagged notation."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from token_budget.core.calls import arguments_of
from token_budget.core.preamble import OutputSchema, ToolDefinition
from token_budget.core.transcript import Part
from token_budget.counting.framing.media_costs import gemini_media
from token_budget.counting.framing.rules import Framing, Overheads, Reasoning, Spelling
from token_budget.counting.framing.shapes import NO_DEFAULT, Shape, ShapeReader, compact_json, spaced_json
from token_budget.models.profile import Model

_NEWEST = (3, 6)
_KEEPS_ALL_REASONING_FROM = (3, 5)
_PYTHON_TYPES = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}
_TURNS = Overheads(system_text=1, message=1)
_SIGNATURES = Reasoning("current_turn", 130, 0.209, text_always_billed=True, signed_parts=True)
_FREE_SIGNATURES = replace(_SIGNATURES, signed_parts=False, tokens_per_char=0)


def gemini_framing(model: Model) -> Framing:
    # Google's own tools add nothing to the prompt's count.
    return replace(_by_version(model), built_in_tools={"": 0})


def _by_version(model: Model) -> Framing:
    version = model.version or _NEWEST
    media = gemini_media(version)
    if version < (2, 5) or model.is_on_vertex:
        strings = (_tool_strings, _schema_strings, media, _part_strings, _part_strings)
        return Framing("Gemini 2.0 and Vertex AI", Overheads(), _FREE_SIGNATURES, *strings, name_repeats=2)
    if version < (3, 0):
        overheads = replace(_TURNS, tool=1, call=11)
        spellers = (_python_tools, None, media, _json_part, _json_part)
        return Framing("Gemini 2.5", overheads, _FREE_SIGNATURES, *spellers, name_repeats=2)
    reasoning = replace(_SIGNATURES, kept="all_turns") if version >= _KEEPS_ALL_REASONING_FROM else _SIGNATURES
    spellers = (_tagged_tools, None, media, _tagged_part, _tagged_part)
    return Framing("Gemini 3", replace(_TURNS, tool=4, call=8), reasoning, *spellers, name_repeats=2)


def _payload(part: Part) -> Any:
    """Calls and results are objects, so plain text from another format is wrapped in one."""
    if part.arguments is not None:
        return part.arguments
    if part.kind == "result":
        return {"output": part.text}
    return arguments_of(part) or ({} if part.text in ("", "{}") else {"input": part.text})


# Up to 2.0, and on Vertex AI: names, keys and strings are billed, and nothing between them.


def _bare(strings: Iterable[str]) -> Spelling:
    """A space joins the word after it, so it parts two strings for nothing."""
    return Spelling(" ".join(filter(None, strings)))


def _part_strings(part: Part) -> Spelling:
    return _bare(_strings(_payload(part)))


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield str(key)
            yield from _strings(inner)
    elif isinstance(value, list):
        for inner in value:
            yield from _strings(inner)
    elif isinstance(value, str):
        yield value


def _tool_strings(tools: Sequence[ToolDefinition]) -> Spelling:
    reader = ShapeReader()
    schemas = [
        schema for tool in tools if not tool.raw_schema for schema in (tool.schema, tool.result_schema) if schema
    ]
    headings = [text for tool in tools for text in (tool.name, tool.description)]
    return _bare([*headings, *(text for schema in schemas for text in _shape_strings(reader.read(schema)))])


def _schema_strings(output: OutputSchema) -> Spelling:
    return Spelling("") if output.raw_schema else _bare(_shape_strings(ShapeReader().read(output.schema)))


def _shape_strings(root: Shape) -> Iterator[str]:
    for shape in root.walk():
        yield from (shape.type, shape.description, *shape.properties, *shape.required, *map(str, shape.choices))


# 2.5: a Python function for each tool, with a dataclass for each nested object.


def _json_part(part: Part) -> Spelling:
    return Spelling(spaced_json(_payload(part)))


def _python_tools(tools: Sequence[ToolDefinition]) -> Spelling:
    reader = ShapeReader()
    blocks: list[str] = []
    for tool in tools:
        shape = reader.read(tool.schema)
        parameters = "".join(f"    {field},\n" for field in _fields(shape, _class_name(tool.name), blocks))
        blocks.append(f"def {tool.name}(\n{parameters}) -> dict:\n{_docstring(tool.description, 'Args', shape)}")
    return Spelling("".join(blocks))


def _fields(shape: Shape, owner: str, blocks: list[str]) -> list[str]:
    required = set(shape.required)
    return [
        f"{name}: {_python_type(inner, owner + _class_name(name), blocks)}"
        + ("" if name in required else f" | None = {None if inner.default is NO_DEFAULT else inner.default!r}")
        for name, inner in shape.properties.items()
    ]


def _python_type(shape: Shape, name: str, blocks: list[str]) -> str:
    if shape.choices:
        return f"Literal{list(shape.choices)!r}"
    if shape.properties:
        fields = "".join(f"  {field}\n" for field in _fields(shape, name, blocks))
        docstring = _docstring(shape.description, "Attributes", shape)
        blocks.append(f"@dataclasses.dataclass(kw_only=True)\nclass {name}:\n{docstring}\n{fields}\n\n")
        return name
    if shape.variants:
        return " | ".join(_python_type(variant, name, blocks) for variant in shape.variants)
    if shape.type == "array":
        return f"list[{_python_type(shape.items or Shape(), name, blocks)}]"
    return _PYTHON_TYPES.get(shape.type, "dict")


def _docstring(summary: str, heading: str, shape: Shape) -> str:
    entries = "".join(f"    {name}: {inner.description}\n" for name, inner in shape.properties.items())
    return f'  """{summary}\n\n  {heading}:\n{entries}  """'


def _class_name(name: str) -> str:
    return name[:64].title().replace("_", "")


# From 3: JSON without quotes or escapes. A special token delimits each string, and a line break stands in for it.


def _tagged_part(part: Part) -> Spelling:
    return Spelling(_tagged(_payload(part)))


def _tagged_tools(tools: Sequence[ToolDefinition]) -> Spelling:
    reader = ShapeReader()
    declarations = []
    for tool in tools:
        schemas = {"parameters": reader.read(tool.schema), "response": reader.read(tool.result_schema)}
        declarations.append(tool.name + _tagged(_without_empty({"description": tool.description, **schemas})))
    return Spelling("".join(declarations))


def _tagged(value: Any) -> str:
    if isinstance(value, str):
        return f"\n{value}\n"
    if isinstance(value, Shape):
        value = _shown(value)
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{_tagged(inner)}" for key, inner in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(_tagged, value)) + "]"
    return compact_json(value)


def _shown(shape: Shape) -> dict[str, Any]:
    keywords = {"anyOf": shape.variants, "default": shape.default, "description": shape.description}
    keywords |= {"enum": shape.choices, "items": shape.items, **shape.constraints, "properties": shape.properties}
    return _without_empty(keywords | {"required": shape.required, "title": shape.title, "type": shape.type.upper()})


def _without_empty(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value not in (None, NO_DEFAULT, "", (), {}, Shape())}
