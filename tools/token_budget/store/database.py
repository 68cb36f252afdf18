"""A SQLite file that several processes share: private, migrated, and durable at each commit."""

import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from token_budget.core.errors import FileError
from token_budget.runtime.files import file_errors, make_private_folder

LOCK_TIMEOUT_SECONDS = 30

# A rollback journal writes new text once where a write-ahead log writes it twice, and keeps no copy after a commit.
_SETTINGS = """
PRAGMA synchronous = FULL;
PRAGMA journal_mode = TRUNCATE;
PRAGMA foreign_keys = ON;
PRAGMA secure_delete = ON;
"""

_DAMAGED = "The file is damaged: move it away, and a new one will be started."
_NOT_WRITABLE = "Make it and its folder writable, or set TOKEN_BUDGET_HOME to another folder."
_REMEDIES = {
    sqlite3.SQLITE_BUSY: "Another program is holding it: close that program or try again.",
    sqlite3.SQLITE_CANTOPEN: _NOT_WRITABLE,
    sqlite3.SQLITE_CORRUPT: _DAMAGED,
    sqlite3.SQLITE_FULL: "Free some disk space.",
    sqlite3.SQLITE_NOTADB: _DAMAGED,
    sqlite3.SQLITE_READONLY: _NOT_WRITABLE,
}

# Closing any descriptor of a file drops the whole process's locks on it, so no thread may connect during a creation.
_creating = threading.Lock()


@contextmanager
def open_database(
    path: Path, migrations: Sequence[str], timeout_seconds: float | None = None
) -> Iterator[sqlite3.Connection]:
    """A connection for one thread, closed on exit. Each statement commits by itself, except inside `transaction`.

    `migrations` are SQL scripts, oldest first, and a file's version is the number that it has had: add new ones at
    the end and never change one. Any SQLite error inside the block becomes a `FileError`.
    """
    _create(path)
    timeout_seconds = LOCK_TIMEOUT_SECONDS if timeout_seconds is None else timeout_seconds
    try:
        with closing(sqlite3.connect(path, timeout=timeout_seconds, isolation_level=None)) as connection:
            connection.executescript(_SETTINGS)
            _migrate(connection, path, migrations)
            yield connection
    except sqlite3.Error as error:
        primary_code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        remedy = _REMEDIES.get(primary_code, "Check the file and the free space on its disk.")
        raise FileError(f"Cannot use {path}: {error}. {remedy}") from None


@contextmanager
def transaction(connection: sqlite3.Connection) -> Iterator[None]:
    """All or nothing, and committed when the block ends. Other writers wait, so what is read inside stays true."""
    connection.execute("BEGIN IMMEDIATE")
    with connection:
        yield


@contextmanager
def snapshot(connection: sqlite3.Connection) -> Iterator[None]:
    """Several reads that see one state of the file. Other readers carry on."""
    connection.execute("BEGIN")
    with connection:
        yield


def _create(path: Path) -> None:
    try:
        make_private_folder(path.parent)
        with _creating, file_errors("create", path), suppress(FileExistsError):
            path.touch(mode=0o600, exist_ok=False)  # SQLite gives its journal the same mode.
    except FileError as error:
        raise FileError(f"{error} Make that folder writable, or set TOKEN_BUDGET_HOME to another.") from None


def _migrate(connection: sqlite3.Connection, path: Path, migrations: Sequence[str]) -> None:
    def version() -> int:
        found: int = connection.execute("PRAGMA user_version").fetchone()[0]
        if found > len(migrations):
            raise FileError(
                f"{path} was written by a newer token-budget (data version {found}; this one reads up to "
                f"{len(migrations)}). Upgrade token-budget, or set TOKEN_BUDGET_HOME to another folder."
            )
        return found

    if version() == len(migrations):
        return
    with transaction(connection):
        for script in migrations[version() :]:  # Asked again: another process may have been first.
            for statement in _statements(script):
                connection.execute(statement)
        connection.execute(f"PRAGMA user_version = {len(migrations)}")


def _statements(script: str) -> Iterator[str]:
    """One by one, because `executescript` would commit the transaction around it."""
    statement = ""
    for piece in script.split(";"):
        statement += f"{piece};"
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""
