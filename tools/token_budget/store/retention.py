"""Erases users' stored text, wherever it is kept: when it expires, and when they ask."""

import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from token_budget.core.errors import FileError, InputError
from token_budget.runtime.workspace import Workspace
from token_budget.store.project_files import DAY_SECONDS, erase_expired_files, purge_files

_CHECK_SECONDS = 600
_checked_at: dict[tuple[Path, float], float] = {}


class Purged(NamedTuple):
    spans: int
    files: int


def erase_expired(workspace: Workspace) -> None:
    """For every project. It never fails or waits for a lock, and a process repeats it only every ten minutes."""
    with suppress(FileError, InputError):
        max_age_days, now = workspace.config.archive.max_age_days, time.time()
        key = (workspace.data_folder, max_age_days)
        if abs(now - _checked_at.get(key, 0)) < min(_CHECK_SECONDS, max_age_days * DAY_SECONDS / 10):
            return
        _checked_at[key] = now
        erase_expired_files(workspace)
        from token_budget.store.archive import Archive

        Archive(workspace).erase_expired()


def purge(workspace: Workspace, *, all_projects: bool = False) -> Purged:
    from token_budget.store.archive import Archive

    files = purge_files(workspace, all_projects=all_projects)
    return Purged(Archive(workspace).purge(all_projects=all_projects), files)
