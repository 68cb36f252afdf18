"""Resolves `transcript`: a path below a root, one of this project's client logs, or "current"."""

import os
import re
import time
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from token_budget.clients.cline.running import noted_session
from token_budget.clients.folders import (
    CLINE_SESSION_SUFFIX,
    LogFolder,
    claude_folders,
    claude_home,
    cline_manifest,
    cline_sessions_folder,
    field_in_head,
    listed,
    other_folders,
    parent_thread,
)
from token_budget.core.errors import FileError, InputError
from token_budget.core.progress import checkpoint
from token_budget.runtime.workspace import Workspace

CURRENT = "current"

_ACTIVE_SECONDS = 600
_LOGS_LISTED = 8


class _Candidate(NamedTuple):
    modified: float
    path: Path


def locate_log(transcript: Path, workspace: Workspace) -> Path:
    """The resolved path. The clients' folders are outside the roots, and serve only this project's logs."""
    if str(transcript).strip().lower() == CURRENT:
        return _current(project_of(workspace))
    try:
        return workspace.quotable(transcript)
    except FileError:
        resolved, project = workspace.resolve(transcript), project_of(workspace)
        folders = (*claude_folders(project), *other_folders())
        if not workspace.allows(resolved) and any(folder.holds(resolved, project) for folder in folders):
            return resolved
        raise


def project_of(workspace: Workspace) -> Path:
    """Claude Code names its project, in case the server was started in a folder below it."""
    project = workspace.resolve(".")
    named = workspace.resolve(os.environ.get("CLAUDE_PROJECT_DIR") or ".")
    return named if project.is_relative_to(named) else project


def current_conversation() -> str | None:
    """The id of the client's conversation that started this process, if the client tells."""
    if first_id := os.environ.get("CLAUDE_CODE_SESSION_ID"):
        return _live_session_id() or first_id
    return os.environ.get("CODEX_THREAD_ID") or _running_cline_session()


def _running_cline_session() -> str | None:
    """A session's folder is named by its id. Only the newest are opened, since a user may have thousands."""
    logs = sorted(listed(cline_sessions_folder(), f"*/*{CLINE_SESSION_SUFFIX}"), key=_modified, reverse=True)
    return next((log.parent.name for log in logs[:_LOGS_LISTED] if _is_calling_clines(log)), None)


def _current(project: Path) -> Path:
    if (first_id := os.environ.get("CLAUDE_CODE_SESSION_ID")) and (log := _claude_code_log(first_id, project)):
        return log
    logs = list(islice(_newest_first((*claude_folders(project), *other_folders()), project), _LOGS_LISTED + 1))
    thread_id = os.environ.get("CODEX_THREAD_ID")
    callers = [log for log in logs if (thread_id and thread_id == _thread_of(log.path)) or _is_calling_clines(log.path)]
    if not logs:
        raise FileError(
            f"No log of Claude Code, Cline, Codex, Gemini CLI or Qwen Code was found for the project {project}. "
            "Start the server in the project's folder, or pass the log's path as `transcript`."
        )
    logs = callers or logs
    active = [log for log in logs if time.time() - log.modified < _ACTIVE_SECONDS]
    return _only(active or logs)


def _claude_code_log(first_id: str, project: Path) -> Path | None:
    """The id in a server's environment is that of the first conversation, and is stale after `/clear`."""
    logs = list(_newest_first(claude_folders(project), project))
    if live_id := _live_session_id():
        for log in logs:
            if log.path.stem == live_id:
                return log.path
        if os.environ.get("CLAUDE_PROJECT_DIR"):
            raise FileError(
                f"Claude Code has saved no log of conversation {live_id[:40]} for {project} yet. Ask again."
            )
    # Any log that was written after the first one's last line may be the one that replaced it.
    ids = [log.path.stem for log in logs]
    return _only(logs[: ids.index(first_id) + 1]) if first_id in ids else None


def _live_session_id() -> str:
    """Each running Claude Code keeps its conversation's id in sessions/<process id>.json."""
    socket = os.environ.get("CLAUDE_CODE_MESSAGING_SOCKET")
    process_ids = (str(os.getppid()), os.environ.get("CLAUDE_PID"))
    entries = sorted(listed(claude_home() / "sessions", "*.json"), key=lambda entry: entry.stem != process_ids[0])
    for entry in entries:
        # The socket's path still tells where a launcher, such as uvx, stands between the client and us.
        if entry.stem in process_ids or field_in_head(entry, "messagingSocketPath") == socket:
            return field_in_head(entry, "sessionId")
    return ""


def _is_calling_clines(log: Path) -> bool:
    """Whether the Cline that started this process is running the session now.

    A resumed session's manifest still has the id of its first process, so our plugin's note comes first.
    """
    manifest, noted = cline_manifest(log), noted_session()
    is_own = log.parent.name == noted if noted else field_in_head(manifest, "pid") == str(os.getppid())
    return is_own and field_in_head(manifest, "status") == "running"


def _newest_first(folders: Iterable[LogFolder], project: Path) -> Iterator[_Candidate]:
    """The project's conversations. A file is opened only when its turn comes, since a user may have thousands."""
    found = {Path(os.path.realpath(path)): folder for folder in folders for path in listed(folder.path, folder.pattern)}
    newest_of_thread = {_thread_of(path) or path: path for path in sorted(found, key=lambda path: path.name)}
    for log in sorted((_Candidate(_modified(path), path) for path in newest_of_thread.values()), reverse=True):
        checkpoint()
        if log.modified and found[log.path].holds(log.path, project) and not _is_subagent_log(log.path):
            yield log


def _thread_of(log: Path) -> str | None:
    """After a revert, a Codex thread goes on in a new file, rollout-TIME-THREAD_ROLLOUT.jsonl."""
    found = re.match(r"rollout-[\d-]{10}T[\d-]{8}-([^_]+)", log.stem)
    return found[1] if found else None


def _modified(path: Path) -> float:
    try:
        return path.stat().st_mtime
    except OSError:
        return 0


def _is_subagent_log(log: Path) -> bool:
    if log.name.endswith(CLINE_SESSION_SUFFIX):
        return log.name != log.parent.name + CLINE_SESSION_SUFFIX
    return log.name.startswith("agent-") or (log.name.startswith("rollout-") and bool(parent_thread(log)))


def _only(logs: list[_Candidate]) -> Path:
    if len(logs) == 1:
        return logs[0].path
    lines = [f"{path} (written {datetime.fromtimestamp(at):%Y-%m-%d %H:%M:%S})" for at, path in logs[:_LOGS_LISTED]]
    more = ["and older ones"] if len(logs) > _LOGS_LISTED else []
    heading = '"current" could mean several of this project\'s logs. Pass one as `transcript`; the newest is first:'
    raise InputError("\n".join([heading, *lines, *more]))
