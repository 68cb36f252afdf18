"""Reads optional fields. A mistyped one is the provider's to refuse, unless it would hide something billed."""

import re
from functools import cache
from typing import Any

from pydantic import PydanticUserError, TypeAdapter

from token_budget.core.errors import InputError
from token_budget.core.transcript import Json, Location

_SDK_MODULES = ("anthropic.", "openai.", "google.genai.", "mcp.", "mcp_types.")


def value_at(holder: object, *keys: str) -> Any:
    """The first of these keys that is set. Keys are given in snake_case and also found in camelCase."""
    if isinstance(holder, dict):
        for key in keys:
            if (value := holder.get(key)) is not None or (value := holder.get(camel_case(key))) is not None:
                return value
    return None


def text_at(holder: object, *keys: str) -> str:
    return next((value for key in keys if isinstance(value := value_at(holder, key), str)), "")


def object_at(holder: object, *keys: str) -> Json:
    return next((value for key in keys if isinstance(value := value_at(holder, key), dict)), {})


def objects_at(holder: object, *keys: str) -> list[Json]:
    """A list of objects, or one that stands alone."""
    value = value_at(holder, *keys)
    return [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, dict)]


def message_fields(raw: Json) -> tuple[Json, Location]:
    """A message's fields and where they are. LangChain wraps them."""
    for key in ("data", "kwargs"):
        if key in raw and isinstance(raw[key], dict) and "role" not in raw:
            return raw[key], (key,)
    return raw, ()


def plain_value(value: Any, field: str, remedy: str = "Pass it as the JSON that the provider gets") -> Any:
    """A billed field from a Python caller as JSON. What a framework's object becomes in a request cannot be known."""
    if value is None or isinstance(value, dict | list | str | int | float):
        return value
    if isinstance(value, tuple):
        return list(value)
    if f"{type(value).__module__}.".startswith(_SDK_MODULES):
        if not value:  # `omit` and `NOT_GIVEN`.
            return None
        if hasattr(value, "model_dump"):
            return value.model_dump(exclude_none=True)
        if hasattr(value, "to_dict"):
            return value.to_dict()
    raise InputError(f"`{field}` is a Python {type(value).__name__}, which cannot be counted. {remedy}.")


def schema_at(holder: object, *keys: str) -> Json:
    """A JSON Schema. The SDKs also take a Python type, such as a Pydantic model, and send its schema."""
    value = value_at(holder, *keys)
    if isinstance(value, type) or hasattr(value, "__origin__"):
        try:
            return TypeAdapter(value).json_schema()
        except PydanticUserError:
            raise InputError(f"`{keys[0]}` is a Python type that has no JSON Schema. Pass the schema.") from None
    return schema if isinstance(schema := plain_value(value, keys[0]), dict) else {}


@cache
def camel_case(key: str) -> str:
    return re.sub("_(.)", lambda found: found[1].upper(), key)
