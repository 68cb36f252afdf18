"""What all tools share: checked arguments and the shape of a reply."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from pydantic import ConfigDict, validate_call

from token_budget.core.errors import InputError
from token_budget.runtime.replies import Reply, Usd
from token_budget.runtime.validation import checked_input, within_limits
from token_budget.runtime.workspace import Workspace
from token_budget.store.retention import erase_expired

__all__ = ["PythonOnly", "Reply", "Usd", "tool"]

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")


class PythonOnly:
    """Put in `Annotated` to keep an argument out of MCP and the command line."""


def tool(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """Check a tool's arguments against its signature. Its docstring is the description that a model reads."""
    names = inspect.signature(function).parameters

    @functools.cache
    def checker() -> Callable[..., dict[str, Any]]:
        # Checking apart from the call keeps a fault inside the tool from passing as the caller's.
        @functools.wraps(function)
        def collect(**arguments: Any) -> dict[str, Any]:
            return arguments

        return validate_call(config=ConfigDict(arbitrary_types_allowed=True, allow_inf_nan=False))(collect)

    @functools.wraps(function)
    def checked(*positional: Arguments.args, **arguments: Arguments.kwargs) -> Returned:
        if positional:
            raise InputError(f"{function.__name__} takes keyword arguments only.")
        with checked_input(names):
            valid = checker()(**arguments)
        valid["workspace"] = valid.get("workspace") or Workspace()
        erase_expired(valid["workspace"])
        with within_limits():
            return function(*positional, **valid)

    return checked
