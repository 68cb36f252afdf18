"""Keeps what is slow to work out from an installed package, so that a short-lived command need not do it again.

The files are in the user's cache folder. They hold no users' text, and deleting them is always safe.
"""

import functools
import json
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import ParamSpec, TypeVar, cast

import platformdirs

from token_budget.core.errors import FileError
from token_budget.runtime.files import make_private_folder, replace_file
from token_budget.runtime.workspace import opaque_name

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")

_MAX_FILES = 100
_may_write = False


def allow_writing() -> None:
    """For commands. A program that imports the library, or the server, only reads what they have left."""
    global _may_write
    _may_write = True


def may_write() -> bool:
    return _may_write


def cached_on_disk(package: str) -> Callable[[Callable[Arguments, Value]], Callable[Arguments, Value]]:
    """For a function whose result is JSON data, and follows from its arguments and from `package`.

    A result holds until Python, a file of that package or a file beside the function's own changes. None is not kept.
    """

    def decorate(function: Callable[Arguments, Value]) -> Callable[Arguments, Value]:
        @functools.wraps(function)
        def cached(*positional: Arguments.args, **named: Arguments.kwargs) -> Value:
            source = function.__code__.co_filename
            name = opaque_name(repr((source, function.__name__, positional, named)))
            path = platformdirs.user_cache_path("token-budget", False) / f"{name}.json"
            spec = find_spec(package)
            version = repr((sys.version, _stamps(source), spec and spec.origin and _stamps(spec.origin)))
            with suppress(OSError, ValueError, KeyError, TypeError):
                return cast(Value, json.loads(path.read_bytes())[opaque_name(version)])
            if (value := function(*positional, **named)) is not None and _may_write:
                with suppress(FileError, OSError):
                    make_private_folder(path.parent)
                    replace_file(path, json.dumps({opaque_name(version): value}).encode())
                    for old in sorted(path.parent.glob("*.json"), key=os.path.getmtime)[:-_MAX_FILES]:
                        old.unlink()
            return value

        return cast(Callable[Arguments, Value], functools.lru_cache(maxsize=256)(cached))

    return decorate


@functools.cache
def _stamps(module_file: str) -> list[tuple[str, int, int]]:
    """The name, size and date of each source and data file in the module's folder and below."""
    paths = sorted(path for path in Path(module_file).parent.rglob("*") if path.suffix in (".py", ".json"))
    return [(path.name, (status := path.stat()).st_size, status.st_mtime_ns) for path in paths]
