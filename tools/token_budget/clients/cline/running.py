"""Tells the server which session its Cline is running, through a note that the plugin leaves.

Cline starts both from one process, but names the session only to the plugin. Its own record of that process's id is out
of date once a session is resumed.
"""

import os
import time
from contextlib import suppress
from pathlib import Path

from token_budget.runtime.files import make_private_folder
from token_budget.runtime.workspace import default_data_folder

_KEPT_SECONDS = 86_400


def note_session(session_id: str) -> None:
    if noted_session() == session_id:
        return
    path = _note_path()
    with suppress(OSError):  # Without the note, `recall` still fetches by handle.
        for other in make_private_folder(path.parent).iterdir():
            if time.time() - other.stat().st_mtime > _KEPT_SECONDS:
                other.unlink()
        path.write_text(session_id)


def noted_session() -> str | None:
    with suppress(OSError):
        return _note_path().read_text() or None
    return None


def _note_path() -> Path:
    return default_data_folder() / "cline" / str(os.getppid())
