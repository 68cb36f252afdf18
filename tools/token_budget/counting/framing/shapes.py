"""Reads JSON Schemas, however sloppy, into the few things that providers show to a model."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from token_budget.core.errors import LimitError

MAX_DEPTH = 100
MAX_EXPANDED_CHARS = 10_000_000
NO_DEFAULT = object()  # Not None, which is the commonest default of all.
_NODE_CHARS = 100
_CONSTRAINTS = (
    *("format", "pattern", "minLength", "maxLength", "minItems", "maxItems", "examples"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
)

# Without the check for cycles, one ends in the same RecursionError as any other excess of nesting.
_encoder = partial(json.JSONEncoder, default=str, skipkeys=True, check_circular=False)
compact_json = _encoder(ensure_ascii=False, separators=(",", ":")).encode
spaced_json = _encoder(ensure_ascii=False).encode
ascii_json = _encoder().encode
indented_json = _encoder(indent=2).encode


@dataclass(frozen=True)
class Shape:
    type: str = ""
    title: str = ""
    description: str = ""
    choices: tuple[Any, ...] = ()
    default: Any = NO_DEFAULT
    constraints: Mapping[str, Any] = field(default_factory=dict)
    required: tuple[str, ...] = ()
    properties: Mapping[str, "Shape"] = field(default_factory=dict)
    items: "Shape | None" = None
    variants: tuple["Shape", ...] = ()

    def walk(self) -> Iterator["Shape"]:
        yield self
        for inner in (*self.properties.values(), *self.variants, *filter(None, [self.items])):
            yield from inner.walk()


class ShapeReader:
    """Puts definitions in the place of references, as providers do. One reader's schemas share one size limit."""

    def __init__(self) -> None:
        self._chars_left = MAX_EXPANDED_CHARS

    def read(self, schema: Mapping[str, Any]) -> Shape:
        return self._shape(schema, schema, frozenset("#"), 0)

    def _shape(self, node: Any, root: Mapping[str, Any], open_references: frozenset[str], depth: int) -> Shape:
        node = _typed(node, dict)
        self._spend(node, depth)
        if (reference := _typed(node.get("$ref"), str)) and reference not in open_references:
            own = {key: value for key, value in node.items() if key != "$ref"}
            return self._shape(_target(reference, root) | own, root, open_references | {reference}, depth + 1)

        def inner(child: Any) -> Shape:
            return self._shape(child, root, open_references, depth + 1)

        variants = [each for key in ("anyOf", "any_of", "oneOf", "allOf") for each in _typed(node.get(key), list)]
        if isinstance(types := node.get("type"), list):
            variants += [{"type": each, "items": node.get("items") if each == "array" else None} for each in types]
        return Shape(
            _typed(types, str).lower(),
            _typed(node.get("title"), str),
            _typed(node.get("description"), str),
            (node["const"],) if "const" in node else tuple(_typed(node.get("enum"), list)),
            node.get("default", NO_DEFAULT),
            {key: node[key] for key in _CONSTRAINTS if node.get(key) is not None},
            tuple(map(str, _typed(node.get("required"), list))),
            {str(name): inner(child) for name, child in _typed(node.get("properties"), dict).items()},
            inner(node["items"]) if node.get("items") and not isinstance(types, list) else None,
            tuple(map(inner, variants)),
        )

    def _spend(self, node: Mapping[str, Any], depth: int) -> None:
        """A few references to references can stand for gigabytes."""
        shown = [
            node.get(key) for key in ("title", "description", "enum", "const", "default", "required", *_CONSTRAINTS)
        ]
        self._chars_left -= _NODE_CHARS + len(str([*filter(None, shown), *_typed(node.get("properties"), dict)]))
        if depth > MAX_DEPTH or self._chars_left < 0:
            raise LimitError(
                f"With references expanded, the request's schemas pass the limit of {MAX_DEPTH} levels or "
                f"{MAX_EXPANDED_CHARS:,} characters. Simplify the tool definitions or the output schema."
            )


def _typed(value: Any, kind: type) -> Any:
    return value if isinstance(value, kind) else kind()


def _target(reference: str, root: Any) -> Any:
    for step in reference.split("/")[1:]:
        root = _typed(root, dict).get(step)
    return _typed(root, dict)
