"""The index of the clients' logs: each log's bill, and its totals by quarter of an hour. It holds no message text.

Nothing is removed when a client deletes a log, so the totals outlive it.
"""

import json
import math
import os
import sqlite3
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from token_budget.store.database import open_database, transaction

QUARTER_SECONDS = 900
"""Every time zone's midnight falls on a quarter of an hour, so a local day is a whole number of these."""

_MIGRATIONS = (
    """
    CREATE TABLE logs (
        id INTEGER PRIMARY KEY,
        path BLOB NOT NULL UNIQUE,
        stamp TEXT NOT NULL,
        client TEXT NOT NULL,
        conversation TEXT NOT NULL,
        parent TEXT NOT NULL,
        continues TEXT NOT NULL,
        folder TEXT NOT NULL,
        lines INTEGER NOT NULL,
        unread_lines INTEGER NOT NULL
    );
    CREATE INDEX logs_by_conversation ON logs (conversation);
    CREATE INDEX logs_by_parent ON logs (parent);
    CREATE TABLE bills (log INTEGER PRIMARY KEY, packed BLOB NOT NULL);
    CREATE TABLE counted_in (reply TEXT PRIMARY KEY, log INTEGER NOT NULL) WITHOUT ROWID;
    CREATE TABLE totals (
        log INTEGER, quarter INTEGER, model TEXT, why_unpriced TEXT,
        requests INTEGER, unpriced_requests INTEGER,
        input_tokens INTEGER, cache_read_tokens INTEGER, cache_write_tokens INTEGER, output_tokens INTEGER,
        fresh_input_usd REAL, cache_read_usd REAL, cache_write_usd REAL, output_usd REAL, other_usd REAL,
        side_calls_usd REAL,
        idle_misses INTEGER, idle_usd REAL,
        changed_prefix_misses INTEGER, changed_prefix_usd REAL,
        changed_model_misses INTEGER, changed_model_usd REAL,
        saved_at_50k_usd REAL, saved_at_100k_usd REAL, saved_at_200k_usd REAL,
        PRIMARY KEY (log, quarter, model)
    ) WITHOUT ROWID;
    CREATE INDEX totals_by_quarter ON totals (quarter);
    CREATE INDEX unpriced_totals ON totals (quarter) WHERE why_unpriced IS NOT NULL;
    CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);
    """,
    "CREATE TABLE rates (model TEXT, service TEXT, day INTEGER, packed BLOB, PRIMARY KEY (model, service, day));",
)
# What `os.fsdecode` uses. Calling it for each of thousands of logs takes longer than the query.
_PATH_ENCODING, _PATH_ERRORS = sys.getfilesystemencoding(), sys.getfilesystemencodeerrors()
_LOCAL_TIME = f"quarter * {QUARTER_SECONDS}, 'unixepoch', 'localtime'"
_GROUPS = {
    "day": f"date({_LOCAL_TIME})",
    "week": f"date({_LOCAL_TIME}, '-6 days', 'weekday 1')",
    "month": f"strftime('%Y-%m', {_LOCAL_TIME})",
    "model": "model",
    "log": "log",
}
_FAMILY = """
WITH RECURSIVE family (conversation) AS (
    VALUES (:conversation) UNION SELECT logs.conversation FROM family JOIN logs ON parent = family.conversation
)
SELECT id FROM logs WHERE conversation IN family AND client = :client ORDER BY parent != '', id
"""


class Sums(NamedTuple):
    """Money is floating point here, which over any real total stays far within a billionth of a dollar."""

    requests: int = 0
    unpriced_requests: int = 0
    input_tokens: int = 0
    """Cached tokens included."""
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0
    fresh_input_usd: float = 0
    cache_read_usd: float = 0
    cache_write_usd: float = 0
    output_usd: float = 0
    other_usd: float = 0
    """Searches, advisors, and costs that only the client knows. The fields after this one overlap those before."""
    side_calls_usd: float = 0
    idle_misses: int = 0
    idle_usd: float = 0
    changed_prefix_misses: int = 0
    changed_prefix_usd: float = 0
    changed_model_misses: int = 0
    changed_model_usd: float = 0
    saved_at_50k_usd: float = 0
    saved_at_100k_usd: float = 0
    saved_at_200k_usd: float = 0

    @property
    def cost_usd(self) -> float:
        return self.fresh_input_usd + self.cache_read_usd + self.cache_write_usd + self.output_usd + self.other_usd


def summed(parts: Iterable[Sequence[float]]) -> Sums:
    columns: list[Any] = [sum(column) for column in zip(*parts, strict=True)]
    return Sums(*columns)


class IndexedLog(NamedTuple):
    client: str
    conversation: str
    parent: str
    continues: str
    folder: str
    lines: int
    unread_lines: int


class LogIndex:
    """Logs are known by a number, which `save_log` gives out."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        self._run = connection.execute

    def writing(self) -> AbstractContextManager[None]:
        return transaction(self._connection)

    def copy_to(self, other: "LogIndex") -> None:
        self._connection.backup(other._connection)

    def setting(self, name: str) -> str | None:
        return next((value for (value,) in self._run("SELECT value FROM settings WHERE name = ?", (name,))), None)

    def save_setting(self, name: str, value: str) -> None:
        self._run("REPLACE INTO settings VALUES (?, ?)", (name, value))

    def packed_rates(self, model: str, service: str, day: int) -> bytes | None:
        query = "SELECT packed FROM rates WHERE model = ? AND service = ? AND day = ?"
        return next((packed for (packed,) in self._run(query, (model, service, day))), None)

    def save_rates(self, model: str, service: str, day: int, packed: bytes) -> None:
        self._run("REPLACE INTO rates VALUES (?, ?, ?, ?)", (model, service, day, packed))

    def forget_rates(self) -> None:
        self._run("DELETE FROM rates")

    def stamps(self) -> dict[str, str]:
        """By path."""
        rows = self._run("SELECT path, stamp FROM logs")
        return {path.decode(_PATH_ENCODING, _PATH_ERRORS): stamp for path, stamp in rows}

    def find(self, path: str) -> tuple[int, str] | None:
        """The log's number and stamp."""
        rows = self._run("SELECT id, stamp FROM logs WHERE path = ?", (os.fsencode(path),)).fetchall()
        return (rows[0][0], rows[0][1]) if rows else None

    def log(self, number: int) -> IndexedLog:
        return IndexedLog(*self._run(f"SELECT {_LOG_COLUMNS} FROM logs WHERE id = ?", (number,)).fetchone())

    def logs(self) -> dict[int, IndexedLog]:
        return {row[0]: IndexedLog._make(row[1:]) for row in self._run(f"SELECT id, {_LOG_COLUMNS} FROM logs")}

    def mostly_unread(self) -> list[str]:
        return [os.fsdecode(path) for (path,) in self._run("SELECT path FROM logs WHERE unread_lines * 2 > lines")]

    def torn_lines(self) -> int:
        """In logs that were read otherwise."""
        return int(self._run("SELECT total(unread_lines) FROM logs WHERE unread_lines * 2 <= lines").fetchone()[0])

    def family(self, client: str, conversation: str) -> list[int]:
        """The conversation's own logs, and then those of its subagents."""
        return [number for (number,) in self._run(_FAMILY, {"client": client, "conversation": conversation})]

    def first_used(self, conversation: str) -> float:
        """In seconds, rounded down to a quarter of an hour. Infinite before its first reply."""
        query = "SELECT min(quarter) FROM totals WHERE log IN (SELECT id FROM logs WHERE conversation = ?)"
        (quarter,) = self._run(query, (conversation,)).fetchone()
        return math.inf if quarter is None else float(quarter * QUARTER_SECONDS)

    def conversation_starting(self, start: str) -> str:
        """The id in full, where only its start may be known."""
        query = "SELECT conversation FROM logs WHERE conversation >= ? AND parent = '' ORDER BY conversation LIMIT 1"
        return next((whole for (whole,) in self._run(query, (start,)) if whole.startswith(start)), start)

    def save_log(self, number: int | None, path: str, stamp: str, log: IndexedLog) -> int:
        """`number` is None for a new log."""
        values = (number, os.fsencode(path), stamp, *log)
        return self._run("REPLACE INTO logs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", values).lastrowid or 0

    def packed_bill(self, number: int) -> bytes:
        packed: bytes = self._run("SELECT packed FROM bills WHERE log = ?", (number,)).fetchone()[0]
        return packed

    def save_bill(self, number: int, packed: bytes, totals: Iterable[Sequence[object]]) -> None:
        """Each row of `totals` is a quarter, a model, why that has no price or None, and the fields of `Sums`."""
        self._run("REPLACE INTO bills VALUES (?, ?)", (number, packed))
        self._run("DELETE FROM totals WHERE log = ?", (number,))
        self._connection.executemany(_INSERT_TOTALS, [(number, *row) for row in totals])

    def claim(self, number: int, replies: Sequence[str]) -> dict[str, int]:
        """Count these replies in this log. Returns those that another log already counts, each with that log."""
        insert = "INSERT OR IGNORE INTO counted_in SELECT value, ? FROM json_each(?)"
        if self._run(insert, (number, json.dumps(replies))).rowcount == len(replies):
            return {}
        return {reply: log for reply, log in self.counted_in(replies).items() if log != number}

    def counted_in(self, replies: Sequence[str]) -> dict[str, int]:
        query = "SELECT reply, log FROM counted_in WHERE reply IN (SELECT value FROM json_each(?))"
        return dict(self._run(query, (json.dumps(replies),)))

    def priced_among(self, replies: Sequence[str]) -> set[str]:
        """Those that are counted in a log whose replies all have a cost."""
        query = (
            "SELECT reply FROM counted_in WHERE reply IN (SELECT value FROM json_each(?))"
            " AND log NOT IN (SELECT log FROM totals WHERE why_unpriced IS NOT NULL AND unpriced_requests)"
        )
        return {reply for (reply,) in self._run(query, (json.dumps(replies),))}

    def move(self, reply: str, number: int) -> None:
        self._run("UPDATE counted_in SET log = ? WHERE reply = ?", (number, reply))

    def sums(self, group: str, since: datetime | None, until: datetime | None) -> dict[Any, Sums]:
        """By day, week, month, model or log number. `until` is left out."""
        query = f"SELECT {_GROUPS[group]}, {_SUMS} FROM totals WHERE {_between(since, until)} GROUP BY 1"
        return {row[0]: Sums._make(row[1:]) for row in self._run(query)}

    def why_unpriced(self, since: datetime | None, until: datetime | None) -> dict[str, str]:
        query = f"SELECT model, why_unpriced FROM totals WHERE why_unpriced IS NOT NULL AND {_between(since, until)}"
        return dict(self._run(query))


_LOG_COLUMNS = ", ".join(IndexedLog._fields)
_SUMS = ", ".join(f"sum({name})" for name in Sums._fields)
_INSERT_TOTALS = f"INSERT INTO totals VALUES ({', '.join('?' * (4 + len(Sums._fields)))})"


@contextmanager
def open_log_index(data_folder: Path) -> Iterator[LogIndex]:
    with _writable(data_folder) as folder, open_database(Path(folder, "logs.db"), _MIGRATIONS) as connection:
        connection.execute("PRAGMA cache_size = -32000")  # In KiB. Reply ids are inserted in no order.
        connection.execute("PRAGMA secure_delete = OFF")  # There is no text to erase.
        connection.execute("PRAGMA synchronous = NORMAL")  # A daily cap commits here before each request.
        yield LogIndex(connection)


def _writable(data_folder: Path) -> AbstractContextManager[Path | str]:
    """In a read-only home, such as a sandbox's, the logs are totalled afresh each time."""
    existing = next(folder for folder in (data_folder, *data_folder.absolute().parents) if os.path.lexists(folder))
    return nullcontext(data_folder) if os.access(existing, os.W_OK) else TemporaryDirectory()


def _between(since: datetime | None, until: datetime | None) -> str:
    limits = ((">=", since), ("<", until))
    tests = [f"quarter {sign} {math.ceil(at.timestamp() / QUARTER_SECONDS)}" for sign, at in limits if at]
    return " AND ".join(tests) or "1"
