"""Where each client keeps its logs, and which of them are a project's."""

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from token_budget.clients.cline import session as cline_session
from token_budget.clients.cline import task as cline_task
from token_budget.clients.side_files import head_of

_MAX_FOLDER_NAME = 200
_EDITORS = ("Code", "Code - Insiders", "VSCodium", "Cursor", "Windsurf")
_CLINE_STORAGE = "User/globalStorage/saoudrizwan.claude-dev"
_TASK_FOLDER = re.compile(r"# Current Working Directory \((.{1,1000}?)\) Files")


@dataclass(frozen=True)
class LogFolder:
    path: Path
    pattern: str
    """Matches the logs of conversations."""
    is_of_project: Callable[[Path, Path], bool]
    subagent_pattern: str | None = None

    def holds(self, log: Path, project: Path) -> bool:
        """Whether `log`, a path with its links resolved, is one of the project's logs in this folder."""
        folder = Path(os.path.realpath(self.path))
        if not log.is_relative_to(folder):
            return False
        inner = log.relative_to(folder)
        patterns = filter(None, (self.pattern, self.subagent_pattern))
        is_log = any(inner.match(each) and len(inner.parts) == each.count("/") + 1 for each in patterns)
        return is_log and self.is_of_project(log, project)


def claude_home() -> Path:
    return _folder("CLAUDE_CONFIG_DIR", _home() / ".claude")


def claude_folder(project: Path) -> Path:
    """Named for the project's path. A long name is cut, and ends in a hash of the path."""
    name = _dashed(str(project))
    if len(name) > _MAX_FOLDER_NAME:
        name = f"{name[:_MAX_FOLDER_NAME]}-{_java_hash(str(project))}"
    return claude_home() / "projects" / name


def claude_folders(project: Path) -> list[LogFolder]:
    """The project's own, and those of the worktrees that Claude Code made inside it."""
    try:
        worktrees = sorted(project.glob(".claude/worktrees/*"))
    except OSError:
        worktrees = []
    return [
        LogFolder(claude_folder(each), "*.jsonl", _is_claude_log_of, "*/subagents/*.jsonl")
        for each in (project, *worktrees)
    ]


def other_folders() -> Iterator[LogFolder]:
    cline = _folder("CLINE_DATA_DIR", _folder("CLINE_DIR", _home() / ".cline") / "data")
    yield LogFolder(cline / "sessions", f"*/*{cline_session.SUFFIX}", _is_cline_session_of)
    settings = (
        _folder("XDG_CONFIG_HOME", _home() / ".config"),
        _home() / "Library/Application Support",
        _folder("APPDATA", _home() / "AppData/Roaming"),
    )
    editors = [folder / editor for folder in settings for editor in _EDITORS] + [_home() / ".vscode-server/data"]
    for storage in (cline, *(editor / _CLINE_STORAGE for editor in editors)):
        yield LogFolder(storage / "tasks", f"*/{cline_task.FILE_NAME}", _is_cline_task_of)
    codex = _folder("CODEX_HOME", _home() / ".codex")
    yield LogFolder(codex / "sessions", "*/*/*/rollout-*.jsonl", _is_rollout_of)
    yield LogFolder(codex / "archived_sessions", "rollout-*.jsonl", _is_rollout_of)
    yield LogFolder(_folder("GEMINI_CLI_HOME", _home()) / ".gemini/tmp", "*/chats/session-*.json*", _is_gemini_chat_of)


def cline_manifest(log: Path) -> Path:
    return log.with_name(f"{log.parent.name}.json")


def field_in_head(path: Path, name: str) -> str:
    """The first string or number under this key, without parsing a file that may be huge or half written."""
    found = re.search(rf'"{name}":\s*(\d{{1,18}}|"(?:[^"\\]|\\.){{0,4096}}")', head_of(path))
    try:
        return str(json.loads(found[1])) if found else ""
    except ValueError:
        return ""


def _home() -> Path:
    return Path(os.path.expanduser("~"))  # noqa: PTH111  Path.home() raises where the user has no home.


def _folder(variable: str, default: Path) -> Path:
    return Path(os.environ.get(variable) or default)


def _dashed(path: str) -> str:
    """As JavaScript does it, with a dash for each UTF-16 unit."""
    return re.sub(r"[^a-zA-Z0-9]", lambda found: "--" if found[0] > "\uffff" else "-", path)


def _java_hash(text: str) -> str:
    number = 0
    for unit in memoryview(text.encode("utf-16", "surrogatepass")).cast("H")[1:]:
        number = (number * 31 + unit) % 2**32
    number, digits = min(number, 2**32 - number), ""
    while number:
        number, digit = divmod(number, 36)
        digits = "0123456789abcdefghijklmnopqrstuvwxyz"[digit] + digits
    return digits


def _is_inside(folder: str, project: Path) -> bool:
    """A server that was started in the home folder must not get the logs of every project below it."""
    if not Path(folder).is_absolute() or not folder.isprintable():
        return False
    resolved = Path(os.path.realpath(folder))
    return resolved == project or (resolved.is_relative_to(project) and not _home().resolve().is_relative_to(project))


def _is_claude_log_of(log: Path, project: Path) -> bool:
    """The projects /a/b-c and /a/b/c share a log folder, so the log's own `cwd` decides between them."""
    folder = field_in_head(log, "cwd")
    return _dashed(folder) != _dashed(str(project)) or _is_inside(folder, project)


def _is_cline_session_of(log: Path, project: Path) -> bool:
    return any(_is_inside(field_in_head(cline_manifest(log), name), project) for name in ("cwd", "workspace_root"))


def _is_cline_task_of(log: Path, project: Path) -> bool:
    found = _TASK_FOLDER.search(head_of(log))
    return bool(found and _is_inside(found[1], project))


def _is_rollout_of(log: Path, project: Path) -> bool:
    return _is_inside(field_in_head(log, "cwd"), project)


def _is_gemini_chat_of(log: Path, project: Path) -> bool:
    return field_in_head(log, "projectHash") == hashlib.sha256(os.fsencode(project)).hexdigest()
