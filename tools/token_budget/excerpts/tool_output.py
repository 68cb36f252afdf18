"""Decides for every client which tool output to shrink, and archives the whole of it first.

This runs after each tool call, so it imports nothing heavy until an output is large.
"""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from token_budget import TOOL_NAMES
from token_budget.core.transcript import Json
from token_budget.runtime.secret_files import secret_read_by
from token_budget.runtime.workspace import Workspace

FAR_LARGER = 3
"""Output that is no log stays whole up to this many times the trigger. The model mostly wants all of it, and would pay
for the excerpt and a further call on top."""

_ALWAYS_SMALL_CHARS = 2_000
_LOSSLESS_SHARE = 0.7
_SHELL = re.compile(
    r"(?i)(?:ba|z)?sh|p(?:ower)?(?:shell|wsh)|(?:\w+_)?shell(?:_command)?|(?:exec|execute|run)\w*_(?:commands?|cmd)"
)
# The model will quote these in an edit, or they are instructions or another agent's report.
_EXACT_TOOL = re.compile(
    r"\b(?:read|get|view|open)\b.*\bfiles?\b|^(?:read|view|skills?|task|agent)$|\b(?:edit|editor|write|patch)\b"
)
_READING = re.compile(r"\b(?:read|view|open|cat)\b")
_PATH_KEY = re.compile(r"(?i)path|file")
_BETWEEN_WORDS = re.compile(r"[_.-]|(?<=[a-z])(?=[A-Z])")
_COMMAND_START = r"(?:^|[;&\n({]|\|\||\b(?:do|then|xargs|sudo)\b|\s-(?:l?c|Command)\s+['\"]?)[ \t]*"
# Commands whose output is text that the model will quote in an edit, or that is within a budget already.
_EXACT_COMMAND = re.compile(
    _COMMAND_START
    + r"(?:(?:cat|nl|bat|head|tail|less|more|gc|(?i:type|Get-Content))\s+[^\s<>]|sed\s+-n|\S{0,200}token-budget\s)"
)
_SEARCH = re.compile(
    r"(?i)(?:cd \S+ *(?:&&|;) *)?(?:[ef]?grep|rg|ag|git grep|Select-String|findstr|find|ls|jq)(?:\s|$)"
)
_DIFF_COMMAND = re.compile(_COMMAND_START + r"git\s+(?:-\S+\s+(?:[^\s-]\S*\s+)?){0,3}(?:diff|show|blame)\b")


def shrunken_output(
    tool: str,
    arguments: Json,
    text: str,
    *,
    workspace: Workspace,
    failed: bool = False,
    cut_by_client: bool = False,
    model: str | None = None,
) -> str | None:
    """What the model should see in place of `text`, with a handle to recall it by. None leaves it as it is.

    `cut_by_client` says that the model would not get the whole text in any case.
    """
    if len(text) <= _ALWAYS_SMALL_CHARS or not workspace.archiving:
        return None
    settings = workspace.config.hook
    if len(text.encode(errors="surrogatepass")) <= settings.trigger_tokens or text.isspace():
        return None
    if _stays_exact(tool, arguments, settings.exact, cut_by_client=cut_by_client) or secret_read_by(arguments):
        return None
    from token_budget.core.markers import handle_for
    from token_budget.store.archive import Archive

    handle = handle_for(text)
    is_search = bool(_SEARCH.match(_command(arguments) or tool))
    shrunken = _shrunken(
        text, handle, workspace, model, is_log=False if is_search else failed or None, cut_by_client=cut_by_client
    )
    if shrunken:
        Archive(workspace).store([(handle, text)])
    return shrunken


def _stays_exact(tool: str, arguments: Json, listed: Sequence[str], *, cut_by_client: bool) -> bool:
    """`listed` holds names of tools, which may have wildcards, and the first words of commands."""
    name = tool.rpartition("__")[2]
    if name in TOOL_NAMES or any(fnmatchcase(each.lower(), entry.lower()) for entry in listed for each in (tool, name)):
        return True
    if not _SHELL.fullmatch(name):
        words = _BETWEEN_WORDS.sub(" ", name).lower()
        reads_path = _READING.search(words) and any(map(_PATH_KEY.search, arguments))
        return bool(reads_path or _EXACT_TOOL.search(words))
    command = _command(arguments)
    starts = (r"\s+".join(map(re.escape, entry.split())).replace(r"\*", r"\S*") for entry in listed if entry.strip())
    patterns = (rf"(?i)(?:{_COMMAND_START}|\|\s*)(?:\w+=\S*\s+)*(?:\S*/)?{each}(?![\w-])" for each in starts)
    # Of a diff that the client would cut, a list of its files serves better than its first lines.
    is_quoted = _EXACT_COMMAND.search(command) or (not cut_by_client and _DIFF_COMMAND.search(command))
    return bool(is_quoted) or any(re.search(pattern, command) for pattern in patterns)


def _command(arguments: Json) -> str:
    """A list may hold the words of one command, or several commands, so it is given in both ways."""
    given = arguments.get("command") or arguments.get("cmd") or arguments.get("commands") or ""
    return "\n".join([" ".join(map(str, given)), *map(str, given)]) if isinstance(given, list) else str(given)


def _shrunken(
    text: str, handle: str, workspace: Workspace, model: str | None, *, is_log: bool | None, cut_by_client: bool
) -> str | None:
    """`is_log` is what the call suggests, if anything. Data is never a log."""
    from token_budget.counting.counters import text_counter

    settings = workspace.config.hook
    counter = text_counter(model or workspace.config.model, workspace)
    (tokens,) = counter.count([text])
    trigger_tokens = max(settings.trigger_tokens, settings.budget_tokens)
    if tokens <= trigger_tokens:
        return None
    from token_budget.excerpts.allowance import Allowance
    from token_budget.excerpts.overview import Overview

    overview = Overview(text)
    could_stay = tokens <= FAR_LARGER * trigger_tokens and not cut_by_client
    if whole := overview.lossless(Allowance(counter, int(_LOSSLESS_SHARE * tokens) if could_stay else trigger_tokens)):
        return (
            f"[token-budget: {tokens:,} tokens of output in a shorter form. For the original, recall {handle}]\n{whole}"
        )
    if could_stay and (overview.has_structure or not (overview.is_log if is_log is None else is_log)):
        return None
    heading = f"[token-budget: an excerpt of {tokens:,} tokens of output. For the rest, recall {handle}]\n"
    return overview.excerpt(Allowance(counter, settings.budget_tokens), heading, has_failed=bool(is_log))
