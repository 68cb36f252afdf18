"""The folders that the server may read and write."""

from collections.abc import Sequence
from pathlib import Path

from token_budget.core.errors import FileError
from token_budget.runtime.workspace import Workspace


def served_workspace(given_roots: Sequence[Path]) -> Workspace:
    """Each given root, and the working directory unless it is the home folder or above it."""
    anywhere = Workspace()
    roots = [anywhere.resolve(root) for root in given_roots]
    if missing := [root for root in roots if not root.is_dir()]:
        raise FileError(f"The root {missing[0]} is not a folder.")
    here = anywhere.resolve(".")
    if not anywhere.resolve("~").is_relative_to(here):
        roots.insert(0, here)
    return Workspace(project=roots[0] if roots else here, roots=tuple(roots), archive=True)
