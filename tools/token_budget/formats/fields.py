"""Lenient reading of optional settings, whose mistakes are the provider's to refuse and must not stop a count."""

import re
from functools import cache
from typing import Any

from token_budget.core.transcript import Json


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


@cache
def camel_case(key: str) -> str:
    return re.sub("_(.)", lambda found: found[1].upper(), key)
