"""A subcommand for each tool, with options drawn from its schema."""

import argparse
import atexit
import gc
import os
import re
import sys
from pathlib import Path
from typing import Any

from token_budget.core.errors import InputError
from token_budget.core.json_text import encode_json
from token_budget.core.transcript import Json
from token_budget.runtime import disk_cache
from token_budget.runtime.files import decode, encoding_problem, file_errors, read_bytes, read_stream
from token_budget.runtime.json_files import parse_document
from token_budget.runtime.workspace import Workspace
from token_budget_server import schemas
from token_budget_server.cli.tables import laid_out

_POSITIONALS = {"recall": "handle", "read_excerpt": "path", "record_usage": "usage"}
_INLINE = ("messages", "request")
_OTHER_INPUTS = ("transcript", "text", "files", "input_tokens")
_READ_A_HISTORY = ("count_tokens", "estimate_cost", "annotate_groups", "compact_messages")
# Help for the arguments whose schema has no description, since a model pays for every word of one.
_HELP = {
    "model": "Such as claude-sonnet-4-5 or gpt-5",
    "models": "Several, side by side",
    "text": "Or - for standard input",
    "context_window": "Default: the model's input limit",
    "reserved_output_tokens": "Default: the request's own output limit, else the configured one",
    "safety_margin_tokens": "Room left free in the window",
    "max_summary_tokens": "For the summarization strategy",
    "output_path": "A new file. Default: one in the data folder",
    "dry_run": "Write and archive nothing",
    "offset": "Where the long list starts",
    "query": "Words to look for",
    "line": "Show what is around this line",
    "budget_tokens": "The most to print",
    "batch": "At the batch API's rates",
    "turns": "Forecast a loop of this length",
    "run": "A name for the requests that are totalled together",
    "reservation": "From check_spend --reserve",
    "request_id": "A repeated one is counted once",
}


def add_options(parser: argparse.ArgumentParser, name: str) -> None:
    tool = schemas.tool_named(name)
    parser.description = schemas.description(tool)
    properties = schemas.input_schema(tool)["properties"]
    positional = _POSITIONALS.get(name, "transcript")
    about = properties[positional].get("description", positional.capitalize())
    reads_input = name in _READ_A_HISTORY or name == "record_usage"
    about += "; or standard input" * reads_input
    if name == "count_tokens":
        parser.add_argument("given", nargs="*", metavar="PATH", help=f"{about}. Or text files, folders and globs")
    else:
        parser.add_argument("given", nargs="?", metavar=positional.upper(), help=about)
    for argument, schema in properties.items():
        if argument not in _INLINE:
            parser.add_argument(f"--{argument.replace('_', '-')}", help=_help(argument, schema), **_parsing(schema))
            if "_" in argument:
                parser.add_argument(f"--{argument}", help=argparse.SUPPRESS, **_parsing(schema))
    parser.add_argument("--json", action="store_true", help="Print JSON")
    parser.set_defaults(handler=lambda options: _run(name, properties, positional, options))


def _help(argument: str, schema: Json) -> str:
    choices = schema.get("enum") or schema.get("items", {}).get("enum")
    about = schema.get("description") or _HELP.get(argument)
    return "; ".join(filter(None, (about, choices and " | ".join(choices)))).replace("%", "%%")


def _parsing(schema: Json) -> Json:
    """Values stay strings, for the tool to convert and check."""
    if schema.get("type") == "boolean":
        return {"action": "store_const", "const": True}
    if schema.get("type") == "array":
        return {"action": "extend", "nargs": "*"}
    return {"metavar": "N" if schema.get("type") in ("integer", "number") else None}


def _run(name: str, properties: Json, positional: str, options: argparse.Namespace) -> int:
    disk_cache.allow_writing()
    atexit.register(gc.freeze)  # Or Python's exit scans all that was imported, which takes a tenth of a small command.
    given = {argument: value for argument in properties if (value := getattr(options, argument, None)) is not None}
    if isinstance(options.given, list):
        if len(options.given) == 1 and "files" not in given and _may_be_history(options.given[0]):
            options.given = options.given[0]
        elif options.given:
            given["files"] = [*options.given, *given.get("files", ())]
    if isinstance(options.given, str):
        if positional in given:
            raise InputError(f"The {positional} was given twice.")
        given[positional] = options.given
    lacks_input = name in _READ_A_HISTORY and not any(argument in given for argument in _OTHER_INPUTS)
    if (lacks_input or name == "record_usage") and not sys.stdin.isatty():
        given.setdefault(positional, "-")
    arguments = {argument: _value(argument, value, properties[argument]) for argument, value in given.items()}
    reply = schemas.call_tool(name, arguments, Workspace(archive=True, standard_input=sys.stdin.buffer))
    if options.json:
        sys.stdout.buffer.write(encode_json({"text": reply} if isinstance(reply, str) else reply.to_json()) + b"\n")
    elif isinstance(reply, str):
        print(reply, end="" if reply.endswith("\n") or not sys.stdout.isatty() else "\n")
    else:
        _print_tables(reply.to_json(), reply.paged, int(float(arguments.get("offset", 0))))
    return 0


def _may_be_history(path: str) -> bool:
    """False for a folder, a glob, and a text file that does not open as JSON does."""
    if not os.path.isfile(path):  # noqa: PTH113  Path.is_file can raise.
        return not (os.path.isdir(path) or re.search(r"[*?[{]", path))  # noqa: PTH112
    with file_errors("read", path), Path(path).open("rb") as file:
        return path.lower().endswith((".json", ".jsonl")) or decode(file.read(4_096)).lstrip().startswith(("{", "["))


def _value(argument: str, value: Any, schema: Json) -> Any:
    if argument == "text" and value == "-":
        data = read_stream(sys.stdin.buffer)
        if problem := encoding_problem(data):
            raise InputError(f"Standard input {problem}")
        return decode(data)
    if schema.get("type") == "object":
        return _json(argument, value)
    if schema.get("items", {}).get("type") == "object":
        items = (item if item.replace("-", "_").isidentifier() else _json(argument, item) for item in value)
        return [each for item in items for each in (item if isinstance(item, list) else [item])]
    return value


def _json(argument: str, value: str) -> Any:
    """JSON itself, the path of a file with it, or - for standard input."""
    if value.lstrip().startswith(("{", "[")):
        return parse_document(value.encode(errors="surrogateescape"), f"`{argument}`").value
    if value == "-":
        return parse_document(read_stream(sys.stdin.buffer), "Standard input").value
    return parse_document(read_bytes(Path(value)), value).value


def _print_tables(reply: Json, paged: str, offset: int) -> None:
    """A history that came through a pipe goes on through it, and then the tables go to standard error."""
    histories = [reply.pop(name) for name in _INLINE if isinstance(reply.get(name), dict | list)]
    print(laid_out(reply, paged, offset), file=sys.stderr if histories else sys.stdout)
    for history in histories:
        sys.stdout.buffer.write(encode_json(history) + b"\n")
