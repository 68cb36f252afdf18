"""Where each client keeps its logs, and which of them are a project's."""

import json
import os
import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

CLINE_SESSION_SUFFIX = ".messages.json"
CLINE_TASK_NAME = "api_conversation_history.json"

_HEAD_BYTES = 1 << 17
_MAX_FOLDER_NAME = 200
_EDITORS = ("Code", "Code - Insiders", "VSCodium", "Cursor", "Windsurf")
_CLINE_STORAGE = "User/globalStorage/saoudrizwan.claude-dev"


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


def claude_projects_folders() -> list[Path]:
    """Some versions of 2025 kept their files below ~/.config."""
    older = [] if os.environ.get("CLAUDE_CONFIG_DIR") else [_config_home() / "claude"]
    return [home / "projects" for home in (claude_home(), *older)]


def claude_folder(project: Path) -> Path:
    """Where Claude Code looks for the project's conversations."""
    return _named_claude_folder() or _claude_folders_by_path(project)[0]


def claude_folders(project: Path) -> list[LogFolder]:
    """The project's own, and those of the worktrees that Claude Code made inside it."""
    projects = (project, *listed(project, ".claude/worktrees/*"))
    folders = [(path, _is_claude_log_of) for each in projects for path in _claude_folders_by_path(each)]
    if named := _named_claude_folder():  # Other projects may have been given the same name.
        folders.append((named, _has_cwd_in))
    return [LogFolder(path, "*.jsonl", is_of_project, "*/subagents/*.jsonl") for path, is_of_project in folders]


def other_folders() -> Iterator[LogFolder]:
    yield LogFolder(cline_sessions_folder(), f"*/*{CLINE_SESSION_SUFFIX}", _is_cline_session_of)
    for tasks in cline_tasks_folders():
        yield LogFolder(tasks, f"*/{CLINE_TASK_NAME}", lambda log, project: _is_inside(cline_task_folder(log), project))
    yield LogFolder(codex_home() / "sessions", "*/*/*/rollout-*.jsonl", _has_cwd_in)
    yield LogFolder(codex_home() / "archived_sessions", "rollout-*.jsonl", _has_cwd_in)
    yield LogFolder(gemini_projects_folder(), "*/chats/session-*.json*", _is_gemini_chat_of, "*/chats/*/*.json*")
    yield LogFolder(qwen_projects_folder(), "*/chats/*.jsonl", _has_cwd_in)


def cline_home() -> Path:
    return _folder("CLINE_DIR", _home() / ".cline")


def cline_data_folder() -> Path:
    return _folder("CLINE_DATA_DIR", cline_home() / "data")


def cline_sessions_folder() -> Path:
    return _folder("CLINE_SESSION_DATA_DIR", cline_data_folder() / "sessions")


def cline_tasks_folders() -> list[Path]:
    settings = (
        _config_home(),
        _home() / "Library/Application Support",
        _folder("APPDATA", _home() / "AppData/Roaming"),
    )
    editors = [folder / editor for folder in settings if os.path.lexists(folder) for editor in _EDITORS]
    editors.append(_home() / ".vscode-server/data")
    return [cline_data_folder() / "tasks", *(editor / _CLINE_STORAGE / "tasks" for editor in editors)]


def codex_home() -> Path:
    return _folder("CODEX_HOME", _home() / ".codex")


def gemini_projects_folder() -> Path:
    return _folder("GEMINI_CLI_HOME", _home()) / ".gemini/tmp"


def qwen_projects_folder() -> Path:
    return _folder("QWEN_RUNTIME_DIR", _folder("QWEN_HOME", _home() / ".qwen")) / "projects"


def opencode_home() -> Path:
    return _folder("XDG_DATA_HOME", _home() / ".local/share") / "opencode"


def cline_task_folder(log: Path) -> str:
    """The working directory, which only the first message names."""
    found = re.search(r"# Current Working Directory \((.{1,1000}?)\) Files", head_of(log))
    return found[1] if found else ""


def parent_thread(rollout: Path) -> str | None:
    """The Codex thread that started this one as its subagent."""
    found = re.search(r'"parent_thread_id":\s*"([\w-]+)"', head_of(rollout).partition("\n")[0])
    return found[1] if found else None


def cline_manifest(log: Path) -> Path:
    return log.with_name(f"{log.parent.name}.json")


def listed(folder: Path, pattern: str) -> list[Path]:
    try:
        return sorted(folder.glob(pattern))
    except OSError:
        return []


def head_of(path: Path) -> str:
    """The start of a file, which is enough to tell whose it is. Empty if it cannot be read."""
    try:
        if not path.is_file():
            return ""
        with path.open("rb") as file:
            return file.read(_HEAD_BYTES).decode(errors="replace")
    except OSError:
        return ""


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
    named = os.environ.get(variable, "").strip()
    return Path(os.path.expanduser(named)) if named else default  # noqa: PTH111


def _config_home() -> Path:
    return _folder("XDG_CONFIG_HOME", _home() / ".config")


def _named_claude_folder() -> Path | None:
    """Claude Code heeds this name only together with CLAUDE_CONFIG_DIR."""
    name = os.environ.get("CLAUDE_CODE_PROJECT_DIR_NAME", "")
    is_heeded = os.environ.get("CLAUDE_CONFIG_DIR") and re.fullmatch(r"[\w-]+", name)
    return claude_home() / "projects" / name if is_heeded else None


def _claude_folders_by_path(project: Path) -> list[Path]:
    """The client may have composed the path's accents or not, so then any folder that exists for either will do."""
    parent, own = claude_home() / "projects", _claude_folder_name(str(project))
    if str(project).isascii():
        return [parent / own]
    names = (own, _claude_folder_name(_composed(project)))
    return [path for path in listed(parent, "*") if _dashed(_composed(path.name)) in names] or [parent / own]


def _claude_folder_name(project: str) -> str:
    """A long name is cut, and ends in a hash of the path."""
    name = _dashed(project)
    return name if len(name) <= _MAX_FOLDER_NAME else f"{name[:_MAX_FOLDER_NAME]}-{_java_hash(project)}"


def _composed(path: str | Path) -> str:
    """A file system may spell é as e and an accent, where a client logs one character."""
    return unicodedata.normalize("NFC", str(path))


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
    resolved, home, project = (Path(_composed(os.path.realpath(each))) for each in (folder, _home(), project))
    return resolved == project or (resolved.is_relative_to(project) and not home.is_relative_to(project))


def _is_claude_log_of(log: Path, project: Path) -> bool:
    """The projects /a/b-c and /a/b/c share a log folder, so the log's own `cwd` decides between them."""
    folder = field_in_head(log, "cwd")
    return _dashed(_composed(folder)) != _dashed(_composed(project)) or _is_inside(folder, project)


def _is_cline_session_of(log: Path, project: Path) -> bool:
    return any(_is_inside(field_in_head(cline_manifest(log), name), project) for name in ("cwd", "workspace_root"))


def _has_cwd_in(log: Path, project: Path) -> bool:
    return _is_inside(field_in_head(log, "cwd"), project)


def _is_gemini_chat_of(log: Path, project: Path) -> bool:
    from hashlib import sha256  # Slow to import, and a report needs the rest of this module.

    hashes = (sha256(os.fsencode(path)).hexdigest() for path in (project, _composed(project)))
    return field_in_head(log, "projectHash") in hashes
