"""Files in the data folder that hold users' text. They belong to one project, expire, and go with `purge`."""

import os
import re
import shutil
import time
from contextlib import suppress
from pathlib import Path
from typing import Literal

from token_budget.runtime.files import file_errors, make_private_folder, read_bytes, replace_file
from token_budget.runtime.workspace import Workspace, opaque_name

Kind = Literal["output", "state", "temporary"]

DAY_SECONDS = 86_400
_GENERATED_NAME = re.compile(r"-[0-9a-f]{8}\.jsonl?$")
_PLAIN_NAME = re.compile(r"[a-z0-9][a-z0-9_.-]{0,99}")


class ProjectFiles:
    """The files of one kind that the workspace's project and conversation keep. Any string can be a file's name."""

    def __init__(self, workspace: Workspace, kind: Kind) -> None:
        self._workspace = workspace
        self._kind = kind
        self.folder = workspace.conversation_folder / kind

    def path(self, name: str) -> Path:
        """Where a file of this name goes. Its folder exists on return."""
        make_private_folder(self.folder)
        return self._path(name)

    def write(self, name: str, data: bytes) -> Path:
        replace_file(path := self.path(name), data)
        return path

    def read(self, name: str) -> bytes | None:
        """None if there is no such file, or it has expired. Reading renews it."""
        path = self._path(name)
        with file_errors("read", path), suppress(FileNotFoundError):
            if path.stat().st_mtime >= _oldest(self._kind, self._workspace):
                os.utime(path)
                return read_bytes(path)
            path.unlink()
        return None

    def remove(self, name: str) -> None:
        with file_errors("remove", path := self._path(name)):
            path.unlink(missing_ok=True)

    def _path(self, name: str) -> Path:
        return self.folder / (name if _PLAIN_NAME.fullmatch(name) else opaque_name(name))


def erase_expired_files(workspace: Workspace) -> None:
    """Of every project. What cannot be removed now is left for the next time."""
    top = workspace.projects_folder
    for folder, _, names in os.walk(top, topdown=False):
        levels = Path(folder).relative_to(top).parts  # Project, conversation, kind.
        oldest = _oldest(levels[2] if len(levels) > 2 else "", workspace)
        for path in (Path(folder, name) for name in names):
            with suppress(OSError):
                if path.lstat().st_mtime < oldest:
                    path.unlink()
        with suppress(OSError):
            # A newer empty folder may be about to get its first file.
            if not names and Path(folder).stat().st_mtime < time.time() - DAY_SECONDS:
                Path(folder).rmdir()


def purge_files(workspace: Workspace, *, all_projects: bool) -> int:
    """Erase this project's files, or every project's. Returns how many there were."""
    folder = workspace.projects_folder if all_projects else workspace.project_folder
    erased = sum(len(names) for _, _, names in os.walk(folder))
    with file_errors("erase", folder), suppress(FileNotFoundError):
        shutil.rmtree(folder)
    for path in unowned_files(workspace) if all_projects else ():
        with file_errors("erase", path):
            path.unlink()
        erased += 1
    return erased


def unowned_files(workspace: Workspace) -> list[Path]:
    """Version 0.1's compacted files, known by their names: TOKEN_BUDGET_HOME may hold a user's own `output` folder."""
    return [path for path in workspace.unowned_output_folder.glob("*.json*") if _GENERATED_NAME.search(path.name)]


def _oldest(kind: str, workspace: Workspace) -> float:
    days = workspace.config.archive.max_age_days
    return time.time() - (min(days, 1) if kind == "temporary" else days) * DAY_SECONDS
