"""Replaces a tool's oversized output with an excerpt, once the whole of it is in the archive."""

import re
from pathlib import Path
from typing import Any

from token_budget.core.transcript import Json, Part
from token_budget.runtime.workspace import Workspace

_ALWAYS_SMALL_CHARS = 2_000
_MAX_SAVED_BYTES = 20_000_000
_SAVED_OUTPUT = re.compile(
    r"Error: result \([^)]*\) exceeds maximum allowed tokens\. Output has been saved to (.+)\.\n"
)
# Commands whose output is text that the model will quote in an edit, or that is within a budget already.
_EXACT_COMMAND = re.compile(
    r"(?:^|[;&\n(]|\bdo\b|\bxargs\b)[ \t]*"
    r"(?:(?:cat|nl|bat|head|tail|less|more)\s+[^\s<>]|sed\s+-n|git\s+(?:-\S+\s+(?:[^\s-]\S*\s+)?){0,3}(?:diff|show)\b"
    r"|\S{0,200}token-budget\s)"
)


def shrunken_output(event: Json, workspace: Workspace) -> Any:
    """In the shape that the output came in. None leaves it as it is."""
    name, output = event["tool_name"], event["tool_response"]
    if name == "Bash" and isinstance(output, dict):
        is_exact = output.get("isImage") or _EXACT_COMMAND.search(event["tool_input"]["command"])
        return None if is_exact else _command_output(output, event, workspace)
    if not name.startswith("mcp__") or _reads_files(name, event["tool_input"]):
        return None
    if isinstance(output, str):
        saved = _SAVED_OUTPUT.match(output)
        return _excerpt(_saved_text(saved[1], event) if saved else output, event, workspace)
    if isinstance(output, list):
        texts = [block["text"] for block in output if block.get("type") == "text"]
        if excerpt := _excerpt("\n".join(texts), event, workspace):
            return [{"type": "text", "text": excerpt}, *(block for block in output if block.get("type") != "text")]
    return None


def _reads_files(name: str, arguments: Json) -> bool:
    from token_budget.clients.conventions import file_read

    tool = name.rpartition("__")[2]
    call = Part("call", "", name=tool, arguments=arguments)
    return bool(file_read(call) or re.search(r"(?:read|get|view)\w*file", tool, re.IGNORECASE))


def _command_output(output: Json, event: Json, workspace: Workspace) -> Json | None:
    """Past 30,000 characters, the client hands over only the start, and the path where it saved the whole."""
    saved = output.get("persistedOutputPath")
    stdout = _saved_text(saved, event) if saved else output["stdout"]
    excerpts = {
        name: _excerpt(text, event, workspace) for name, text in (("stdout", stdout), ("stderr", output["stderr"]))
    }
    if not any(excerpts.values()):
        return None
    if excerpts["stdout"]:  # While these remain, the client shows its own preview instead.
        output = {name: value for name, value in output.items() if not name.startswith("persistedOutput")}
    return output | {name: text for name, text in excerpts.items() if text}


def _saved_text(path: str, event: Json) -> str:
    """Empty unless the client saved it for this conversation: a tool can print any path that it likes."""
    from token_budget.runtime.files import read_text

    saved, folder = Path(path).resolve(), Path(event["transcript_path"]).resolve().with_suffix("") / "tool-results"
    return read_text(saved) if saved.parent == folder and saved.stat().st_size <= _MAX_SAVED_BYTES else ""


def _excerpt(text: str, event: Json, workspace: Workspace) -> str | None:
    if len(text) <= _ALWAYS_SMALL_CHARS or not workspace.archiving:
        return None
    settings = workspace.config.hook
    if len(text.encode(errors="surrogatepass")) <= settings.trigger_tokens:
        return None
    from token_budget.core.markers import handle_for
    from token_budget.counting.counters import text_counter

    counter = text_counter(event.get("model") or workspace.config.model, workspace)
    (tokens,) = counter.count([text])
    if tokens <= max(settings.trigger_tokens, settings.budget_tokens):
        return None
    from token_budget.excerpts import excerpt_text
    from token_budget.store.archive import Archive

    handle = handle_for(text)
    heading = (
        f"[token-budget: an excerpt of {tokens:,} tokens of output, by line number. For the rest, recall {handle}]"
    )
    excerpt = excerpt_text(text, counter, settings.budget_tokens - sum(counter.count([heading, "\n"])))
    Archive(workspace).store([(handle, text)])
    return f"{heading}\n{excerpt}"
