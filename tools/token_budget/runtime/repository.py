"""Finds the git repository that a folder belongs to, without running git."""

import os
from pathlib import Path

from token_budget.core.errors import TokenBudgetError
from token_budget.runtime.files import read_bytes


def is_checkout(folder: Path) -> bool:
    return os.path.lexists(folder / ".git")


def repository_of(folder: Path) -> Path:
    """The main checkout, from any of its subfolders and worktrees. Outside a repository, the resolved folder itself."""
    home = Path(os.path.realpath(os.path.expanduser("~")))  # noqa: PTH111  Path.expanduser can raise.
    for candidate in (folder, *folder.parents):
        if home.is_relative_to(candidate):
            break  # A repository of dotfiles in the home folder does not make one project of everything below it.
        if is_checkout(candidate):
            return _main_checkout(candidate) or candidate
    return folder


def _main_checkout(worktree: Path) -> Path | None:
    """A worktree's `.git` is a file that names a folder in the repository, which names the worktree in turn."""
    try:
        records = _path_in(worktree / ".git")
        if _path_in(records / "gitdir") != worktree / ".git":
            return None  # Any download can hold a `.git` file, so it is believed only if the repository agrees.
        common = _path_in(records / "commondir")
    except (TokenBudgetError, ValueError):
        return None
    return common.parent if common.name == ".git" else common


def _path_in(file: Path) -> Path:
    named = os.fsdecode(read_bytes(file)).removeprefix("gitdir:").strip()
    return Path(os.path.realpath(file.parent / named))
