"""Tells whether a file is a client's log, and whose."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from token_budget.clients.fields import as_objects
from token_budget.clients.log import ClientLog
from token_budget.clients.side_files import SideFiles
from token_budget.core.errors import LimitError
from token_budget.runtime.json_files import Document

_RECORDS_TRIED = 200
_MAX_PROBLEMS = 8


def read_log(path: Path | None, document: Document) -> ClientLog | None:
    """None if it is not a client's log. Without a path, there are no side files."""
    files = SideFiles(path)
    files.note_torn_lines(document, "the log")
    try:
        log = _read(document.value, files)
    except RecursionError:
        raise LimitError(f"{path or 'The log'} nests deeper than the limit of a few hundred levels.") from None
    problems = files.problems[:_MAX_PROBLEMS]
    if more := len(files.problems) - len(problems):
        problems.append(f"There are {more:,} more such problems.")
    return log and replace(log, problems=problems)


def _read(value: Any, files: SideFiles) -> ClientLog | None:
    # The readers are slow to import, and counting a text needs none of them.
    from token_budget.clients import gemini_cli, qwen_code
    from token_budget.clients.claude_code import log as claude_code
    from token_budget.clients.cline import session as cline_session
    from token_budget.clients.cline import task as cline_task
    from token_budget.clients.codex import log as codex

    if isinstance(value, dict) and cline_session.is_session(value):
        return cline_session.read_session(value, files)
    if cline_task.is_task(value, files.log):
        return cline_task.read_task(as_objects(value), files)
    records = value if isinstance(value, list) else [value]
    for record in as_objects(records[:_RECORDS_TRIED]):
        if gemini_cli.is_record(record):
            return gemini_cli.read_gemini_cli(as_objects(records), files)
        if record.keys() & {"role", "messages", "input", "contents", "parts"} and "toolUseId" not in record:
            break  # It is a message or a request, whatever other fields it has been given.
        if qwen_code.is_record(record):  # Its lines would pass for Claude Code's.
            return qwen_code.read_qwen_code(as_objects(records), files)
        if claude_code.is_record(record):
            return claude_code.read_claude_code(as_objects(records), files)
        if codex.is_record(record):
            return codex.read_codex(as_objects(records), files)
    return None
