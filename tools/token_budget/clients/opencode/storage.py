"""OpenCode keeps all sessions in one SQLite database, and before version 1.2 kept a JSON file for each message."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from token_budget.clients.folders import field_in_head, listed, opencode_home

_SESSIONS = """
SELECT id, time_updated,
    (SELECT count(*) FROM message WHERE session_id = session.id),
    (SELECT time_updated FROM message WHERE session_id = session.id ORDER BY time_created DESC, id DESC LIMIT 1)
FROM session
"""


class Session(NamedTuple):
    id: str
    parent: str
    folder: str
    messages: list[bytes]
    """Each is JSON with the role, model and usage. The text is stored elsewhere."""


def sessions(problems: list[str]) -> Iterator[tuple[str, str, float]]:
    """Each session's address, a stamp that changes with it, and when it last changed."""
    home = opencode_home()
    databases = {*listed(home, "opencode*.db"), home / (os.environ.get("OPENCODE_DB") or "opencode.db")}
    for database in sorted(filter(Path.is_file, databases)):
        try:
            for session_id, updated, count, latest in _query(database, _SESSIONS):
                yield f"{database}#{session_id}", f"{updated}:{count}:{latest}", (updated or 0) / 1000
        except sqlite3.Error as error:
            problems.append(f"{database} was left out: {error}.")
    for folder in listed(home / "storage/message", "*"):
        try:
            messages = listed(folder, "*.json")
            modified = max(messages, default=folder).stat().st_mtime
        except OSError:
            continue
        yield f"{home / 'storage'}#{folder.name}", f"{len(messages)}:{modified}", modified


def read_session(address: str) -> Session:
    name, _, session_id = address.rpartition("#")
    store = Path(name)
    if store.is_dir():
        about = next(iter(listed(store, f"session/*/{session_id}.json")), store)
        messages = [path.read_bytes() for path in listed(store / "message" / session_id, "*.json")]
        return Session(session_id, field_in_head(about, "parentID"), field_in_head(about, "directory"), messages)
    rows = _query(store, "SELECT parent_id, directory FROM session WHERE id = ?", session_id)
    parent, folder = rows[0] if rows else ("", "")
    rows = _query(
        store, "SELECT CAST(data AS BLOB) FROM message WHERE session_id = ? ORDER BY time_created", session_id
    )
    return Session(session_id, parent or "", folder or "", [data for (data,) in rows])


def _query(database: Path, statement: str, *values: str) -> list[Any]:
    with closing(sqlite3.connect(f"{database.absolute().as_uri()}?mode=ro", uri=True)) as connection:
        return connection.execute(statement, values).fetchall()
