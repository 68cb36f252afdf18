"""Loads a history, however it was given, and puts a changed one back into the same shape."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from token_budget.clients.locating import locate_log
from token_budget.clients.log import ClientLog
from token_budget.clients.reading import read_log
from token_budget.core.errors import InputError, LimitError
from token_budget.core.format import Format
from token_budget.core.transcript import Json, Transcript
from token_budget.formats.cache_markers import carry_markers
from token_budget.formats.citations import renumber_citations
from token_budget.formats.fields import text_at
from token_budget.formats.recognition import format_named, keys_of_histories, listed_messages, read_history, recognise
from token_budget.formats.sdk_objects import as_json
from token_budget.models.profile import Model, resolve_model
from token_budget.runtime.files import read_bytes, read_stream
from token_budget.runtime.json_files import Document, parse_document
from token_budget.runtime.workspace import Workspace

MAX_MESSAGES = 500_000


@dataclass(frozen=True)
class LoadedHistory:
    transcript: Transcript
    format: Format
    model: Model
    body: Json | None = None
    """The object around the messages, if there is one."""
    list_key: str = "messages"
    path: Path | None = None
    is_lines: bool = False
    log: ClientLog | None = None
    given: Sequence[Any] = ()
    """The messages as a Python caller holds them, SDK objects included."""

    @property
    def problems(self) -> Sequence[str]:
        """What was skipped in reading."""
        return self.log.problems if self.log else ()

    def relinked(self, kept: list[Json], origins: Sequence[int]) -> list[Json]:
        """After a cut, mends what refers to places in the history: citations and cache markers."""
        given = [message.raw for message in self.transcript.messages]
        return carry_markers(given, renumber_citations(given, kept), origins)

    def holding(self, messages: list[Json]) -> Json | list[Json]:
        """The history as it came, with these messages in the place of its own."""
        own = self.transcript.messages
        is_unchanged = len(own) == len(messages) and all(old.raw is new for old, new in zip(own, messages, strict=True))
        if is_unchanged and self.body is not None:
            return self.body  # It may hold a bare string where the list would be.
        objects = {id(read.raw): given for read, given in zip(own, self.given, strict=False) if read.raw is not given}
        messages = [objects.get(id(raw), raw) for raw in messages] if objects else messages
        return messages if self.body is None else {**self.body, self.list_key: messages}


def load_history(
    *,
    messages: list[Any] | None = None,
    request: Json | None = None,
    transcript: Path | None = None,
    format: str | None = None,
    model: str | None = None,
    workspace: Workspace,
) -> LoadedHistory:
    exactly_one(messages=messages, request=request, transcript=transcript)
    if transcript is not None:
        return _load_saved(transcript, format, model, workspace)
    key, given = ("messages", messages or []) if request is None else listed_messages(request, "`request`")
    source = _read(list(map(as_json, given)), request, format, model, workspace)
    return replace(source, list_key=key, given=given)


def _load_saved(transcript: Path, format: str | None, model: str | None, workspace: Workspace) -> LoadedHistory:
    path, document = _open(transcript, workspace)
    label = str(path or "Standard input")
    if log := read_log(path, document):
        format, model = format or log.format_name, model or log.model
    value = log.request if log else _saved_history(document, label)
    if isinstance(value, list):
        is_lines = document.is_lines or value is not document.value
        return replace(_read(value, None, format, model, workspace), path=path, is_lines=is_lines)
    key, listed = listed_messages(value, label)
    return replace(_read(listed, value, format, model, workspace), list_key=key, path=path, log=log)


def _read(
    messages: list[Any], body: Json | None, format: str | None, model: str | None, workspace: Workspace
) -> LoadedHistory:
    if len(messages) > MAX_MESSAGES:
        raise LimitError(f"The history has {len(messages):,} messages, and the limit is {MAX_MESSAGES:,}. Split it.")
    fields = body or {}
    name = (model or text_at(fields, "model", "model_id")).strip() or workspace.config.model
    profile = resolve_model(name, workspace.config)
    chosen = format_named(format) if format else recognise(messages, fields, profile)
    chosen, transcript = read_history(chosen, messages, fields, profile)
    return LoadedHistory(transcript, chosen, profile, body)


def read_client_log(transcript: Path, workspace: Workspace) -> tuple[Path, ClientLog]:
    path, document = _open(transcript, workspace)
    if log := read_log(path, document):
        return path or transcript, log
    raise InputError(
        f"{path or 'Standard input'} is not a log of Claude Code, Cline, Codex, Gemini CLI or Qwen Code, so it "
        "records no usage. Price a plain history with estimate_cost."
    )


def exactly_one(**choices: object) -> None:
    given = [f"`{name}`" for name, value in choices.items() if value is not None]
    if len(given) != 1:
        names = ", ".join(f"`{name}`" for name in choices)
        raise InputError(f"Give exactly one of {names}; got {' and '.join(given) or 'none'}.")


def _open(transcript: Path, workspace: Workspace) -> tuple[Path | None, Document]:
    if workspace.standard_input and str(transcript) == "-":
        return None, parse_document(read_stream(workspace.standard_input), "Standard input")
    path = locate_log(transcript, workspace)
    return path, parse_document(read_bytes(path), str(path))


def _saved_history(document: Document, label: str) -> Json | list[Any]:
    if document.torn_lines:  # Only a client's log is still being written; elsewhere, skipping a line would lose it.
        raise InputError(f"Line {document.torn_lines[0]} of {label} is not JSON. Mend or remove that line.")
    value = document.value
    if isinstance(value, dict) and "messages" not in value and ("role" in value or "type" in value):
        return value if keys_of_histories(value) else [value]  # The second is JSON Lines of one message.
    if isinstance(value, dict | list):
        return value
    raise InputError(f"{label} holds neither a list of messages nor a request.")
