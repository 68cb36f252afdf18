"""Checks input, with messages that name the cause and never echo a large value."""

import difflib
import reprlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Annotated

from pydantic import BeforeValidator, Field, ValidationError

from token_budget.core.errors import InputError, LimitError

MAX_TOKENS = 10**12
_MOST_SHOWN = 5


def _no_truth_value(given: object) -> object:
    if isinstance(given, bool):
        raise ValueError("must be a number, not true or false")
    return given


Tokens = Annotated[int, Field(ge=0, le=MAX_TOKENS), BeforeValidator(_no_truth_value)]
PositiveTokens = Annotated[int, Field(gt=0, le=MAX_TOKENS), BeforeValidator(_no_truth_value)]


@contextmanager
def checked_input(known_names: Iterable[str] = ()) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        raise InputError(explain(error, known_names)) from None


@contextmanager
def within_limits() -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise LimitError("The input nests deeper than the limit of about 1,000 levels, or holds itself.") from None
    except MemoryError:
        raise LimitError("The input needs more memory than this process may use. Split it.") from None


def did_you_mean(name: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(name.lower()[:100], list(known), n=1)
    return f" Did you mean `{close[0]}`?" if close else ""


def explain(error: ValidationError, known_names: Iterable[str] = ()) -> str:
    sentences = []
    for found in error.errors(include_url=False)[:_MOST_SHOWN]:
        place = "".join(f"[{step}]" if isinstance(step, int) else f".{step[:60]}" for step in found["loc"]).lstrip(".")
        if found["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
            sentences.append(f"Unknown name `{place}`.{did_you_mean(place, known_names)}")
        elif found["type"].startswith("missing"):
            sentences.append(f"`{place}` is required.")
        else:
            cause = found["msg"].removeprefix("Value error, ")[:400]
            sentences.append(f"`{place}`: {cause}; got {reprlib.repr(found['input'])}.")
    return " ".join(sentences)
