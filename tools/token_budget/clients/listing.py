"""Finds every log of every client, with a stamp that changes when the log does. It opens none of the files."""

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from token_budget.clients import folders
from token_budget.clients.opencode.storage import sessions

if TYPE_CHECKING:
    from token_budget.clients.log import Client

_MAX_DEPTH = 6
_WITHOUT_LOGS = ("tool-results", "memory")


class FoundLog(NamedTuple):
    path: str
    """For OpenCode, the store's path and the session's id, joined by `#`."""
    client: "Client"
    stamp: str
    modified: float
    size_bytes: int

    @property
    def hides_parent(self) -> bool:
        """Whether it may be a subagent's log, of a conversation that its path does not name."""
        folder, _, name = self.path.rpartition(os.sep)
        return self.client == "codex" or (name.startswith("agent-") and "subagents" not in folder)


def all_logs(problems: list[str], known_stamps: Mapping[str, str] | None = None) -> list[FoundLog]:
    """All but those whose stamp is still the one known for their path."""
    known, found = known_stamps or {}, []
    for client, folder, endings in _places():
        for path, stat in _walk(os.path.realpath(folder), endings, problems, _MAX_DEPTH):
            if (stamp := f"{stat.st_size}:{stat.st_mtime_ns}") != known.get(path):
                found.append(FoundLog(path, client, stamp, stat.st_mtime, stat.st_size))
    for path, stamp, modified in sessions(problems):
        if stamp != known.get(path):
            found.append(FoundLog(path, "opencode", stamp, modified, 0))
    return found


def _places() -> Iterator[tuple["Client", Path, tuple[str, ...]]]:
    for folder in folders.claude_projects_folders():
        yield "claude-code", folder, (".jsonl", ".jsonl.record")
    yield "cline", folders.cline_sessions_folder(), (folders.CLINE_SESSION_SUFFIX,)
    for folder in filter(os.path.isdir, folders.cline_tasks_folders()):
        yield "cline", folder, ("ui_messages.json",)
    for name in ("sessions", "archived_sessions"):
        yield "codex", folders.codex_home() / name, (".jsonl", ".jsonl.zst")
    for folder in folders.listed(folders.gemini_projects_folder(), "*/chats"):
        yield "gemini-cli", folder, (".json", ".jsonl")
    for folder in folders.listed(folders.qwen_projects_folder(), "*/chats"):
        yield "qwen-code", folder, (".jsonl",)


def _walk(folder: str, endings: tuple[str, ...], problems: list[str], depth: int) -> list[tuple[str, os.stat_result]]:
    found, prefix = [], os.path.join(folder, "")  # noqa: PTH118
    try:
        with _entries(folder) as entries:
            for entry in entries:
                if entry.name.endswith(endings) and entry.is_file():
                    try:
                        found.append((prefix + entry.name, entry.stat()))
                    except FileNotFoundError:
                        continue
                elif depth and entry.is_dir() and entry.name not in _WITHOUT_LOGS:
                    found += _walk(prefix + entry.name, endings, problems, depth - 1)
    except (FileNotFoundError, NotADirectoryError):
        pass
    except OSError as error:
        problems.append(f"The logs in {folder} were left out: {error.strerror}.")
    return found


@contextmanager
def _entries(folder: str) -> Iterator[Iterator[os.DirEntry[str]]]:
    """Through a descriptor where that is possible, so that each `stat` need not follow the whole path again."""
    with ExitStack() as stack:
        place: str | int = folder
        if os.scandir in os.supports_fd:
            stack.callback(os.close, place := os.open(folder, os.O_RDONLY | os.O_DIRECTORY))
        yield stack.enter_context(os.scandir(place))
