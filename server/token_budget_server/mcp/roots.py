"""The folders that the server may read and write."""

import secrets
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
    here, home = anywhere.resolve("."), anywhere.resolve("~")
    if not home.is_relative_to(here):
        roots.insert(0, here)
    project = roots[0] if roots else here
    # Clients start servers for unrelated work in the home folder or at /. Each keeps what it stores to itself.
    conversation = secrets.token_hex() if home.is_relative_to(project) else None
    return Workspace(project=project, roots=tuple(roots), archive=True, conversation=conversation)
