"""The text that compaction removed, kept by handle for the project that it came from."""

import json
import os
import sqlite3
import time
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import accumulate, count, groupby

from token_budget.core.errors import FileError, InputError, LimitError
from token_budget.core.progress import checkpoint
from token_budget.runtime.files import file_errors
from token_budget.runtime.workspace import Workspace
from token_budget.store.database import open_database, transaction

MIGRATIONS = (
    """
    CREATE TABLE projects (id INTEGER PRIMARY KEY, path BLOB NOT NULL UNIQUE);

    -- A row outlives its text, so that a handle can say what became of it.
    CREATE TABLE spans (
        id INTEGER PRIMARY KEY,
        project_id INTEGER NOT NULL,
        handle TEXT NOT NULL,
        crc32 INTEGER NOT NULL,  -- Tells apart two texts with one handle, and shows damage.
        size_bytes INTEGER NOT NULL,
        stored_at REAL NOT NULL,  -- Seconds since 1970, of the latest time that it was stored.
        state TEXT NOT NULL,  -- kept, expired, evicted or purged.
        UNIQUE (project_id, handle, crc32)
    );
    CREATE INDEX spans_by_age ON spans (state, stored_at, size_bytes);

    -- Apart from the spans, so that a new date does not rewrite a long text. UTF-8, with lone surrogates passed.
    CREATE TABLE texts (span_id INTEGER PRIMARY KEY, text BLOB NOT NULL);
    """,
)

REMEMBERED_DAYS = 180
"""How long past the age limit a handle without a text still says what became of it."""

_DAY_SECONDS = 86_400
_MEGABYTE = 1_000_000
_BATCH_BYTES = 2_000_000
_THIS_PROJECT = "project_id = (SELECT id FROM projects WHERE path = :project)"


@dataclass(frozen=True)
class Span:
    handle: str
    text: str


class Archive:
    """Makes no file until something is stored. Safe to use from several threads and processes."""

    def __init__(self, workspace: Workspace) -> None:
        self.path = workspace.data_folder / "archive.sqlite3"
        self._project = os.fsencode(workspace.resolve("."))
        self._settings = workspace.config.archive
        self._config_path = workspace.config_path

    def store(self, spans: Collection[tuple[str, str]]) -> None:
        """Keep each text under the handle before it: all or none, and on disk on return. Older spans make room."""
        if not spans:
            return
        if not self._settings.enabled:
            raise InputError(f"The archive is off. Set archive.enabled = true in {self._config_path}.")
        encoded = ((handle, text.encode(errors="surrogatepass")) for handle, text in spans)
        texts = {(handle, zlib.crc32(text)): text for handle, text in encoded}
        if (size_bytes := sum(map(len, texts.values()))) > self._max_bytes:
            raise LimitError(
                f"The removed text ({size_bytes / _MEGABYTE:,.2f} MB) is more than the archive holds "
                f"({self._settings.max_megabytes:g} MB). Raise archive.max_megabytes in {self._config_path}."
            )
        with self._open() as database, transaction(database):
            now = time.time()
            database.execute("INSERT OR IGNORE INTO projects (path) VALUES (?)", (self._project,))
            (project_id,) = database.execute("SELECT id FROM projects WHERE path = ?", (self._project,)).fetchone()
            _keep(database, project_id, texts, now)
            self._expire(database, now)
            self._evict(database, now)

    def fetch(self, handle: str) -> Span:
        """The span, or an error that says why it is gone. Texts that share a handle are HANDLE.1, HANDLE.2, etc."""
        shared_handle = handle.partition(".")[0]
        rows = []
        if self._exists():
            with self._open() as database:
                rows = database.execute(
                    "SELECT state, stored_at, crc32, text FROM spans LEFT JOIN texts ON span_id = id"
                    f" WHERE {_THIS_PROJECT} AND handle = :handle ORDER BY id",
                    {"project": self._project, "handle": shared_handle},
                ).fetchall()
        named = {
            f"{shared_handle}.{number}" if len(rows) > 1 else shared_handle: row for number, row in enumerate(rows, 1)
        }
        if rows and handle not in named:
            raise InputError(f"Texts that differ may share a handle. Ask for {' or '.join(named)}, oldest first.")
        if not rows:
            off = "" if self._settings.enabled else " The archive is off."
            raise InputError(f"{handle} is not in this project's archive.{off} Check the handle, or search with query.")
        state, stored_at, crc32, text = named[handle]
        if state != "kept" or stored_at < self._oldest(time.time()):
            raise InputError(f"{handle} {self._fate(state)}. Read or run its source again.")
        return self._span(handle, crc32, text)

    def spans(self) -> Iterator[Span]:
        """This project's spans, newest first. No lock is held between them."""
        if not self._exists():
            return
        with self._open() as database:
            rows = database.execute(
                f"SELECT stored_at, id, handle, crc32, size_bytes, state FROM spans WHERE {_THIS_PROJECT}",
                {"project": self._project},
            ).fetchall()
            sharing: defaultdict[str, list[int]] = defaultdict(list)
            for _, span_id, handle, *_ in rows:
                sharing[handle].append(span_id)
            oldest = self._oldest(time.time())
            kept = sorted((row for row in rows if row[0] >= oldest and row[-1] == "kept"), reverse=True)
            batches = (size // _BATCH_BYTES for size in accumulate(row[4] for row in kept))
            for _, members in groupby(kept, lambda _: next(batches)):
                checkpoint()
                batch = list(members)
                ids = json.dumps([row[1] for row in batch])
                texts = dict(
                    database.execute("SELECT span_id, text FROM json_each(?) JOIN texts ON span_id = value", (ids,))
                )
                for _, span_id, handle, crc32, *_ in batch:
                    if span_id in texts:  # Another process may have removed it since.
                        same = sharing[handle]
                        name = handle if len(same) == 1 else f"{handle}.{sorted(same).index(span_id) + 1}"
                        yield self._span(name, crc32, texts[span_id])

    def purge(self, *, all_projects: bool = False) -> int:
        """Erase this project's texts, or every project's, from the disk. Returns how many there were."""
        if not self._exists():
            return 0
        with self._open() as database:
            with transaction(database):
                purged = _remove(database, "purged", "1" if all_projects else _THIS_PROJECT, project=self._project)
            database.execute("VACUUM")  # Deleting leaves the stale copies that SQLite made when it moved a row.
        return purged

    @property
    def _max_bytes(self) -> float:
        return self._settings.max_megabytes * _MEGABYTE

    def _exists(self) -> bool:
        with file_errors("read", self.path):
            return self.path.exists()

    def _open(self) -> AbstractContextManager[sqlite3.Connection]:
        return open_database(self.path, MIGRATIONS)

    def _oldest(self, now: float) -> float:
        return now - self._settings.max_age_days * _DAY_SECONDS

    def _span(self, handle: str, crc32: int, text: object) -> Span:
        if not isinstance(text, bytes) or zlib.crc32(text) != crc32:
            raise FileError(f"The text of {handle} in {self.path} is damaged. Run `token-budget purge`.")
        return Span(handle, text.decode(errors="surrogatepass"))

    def _fate(self, state: str) -> str:
        if state == "purged":
            return "was purged from the archive"
        if state == "evicted":
            return f"has expired: newer text filled the archive's {self._settings.max_megabytes:g} MB"
        return f"has expired: the archive keeps text for {self._settings.max_age_days:g} days"

    def _expire(self, database: sqlite3.Connection, now: float) -> None:
        oldest = self._oldest(now)
        _remove(database, "expired", "stored_at < :oldest", oldest=oldest)
        database.execute(
            "DELETE FROM spans WHERE state IN ('expired', 'evicted', 'purged') AND stored_at < ?",
            (oldest - REMEMBERED_DAYS * _DAY_SECONDS,),
        )

    def _evict(self, database: sqlite3.Connection, now: float) -> None:
        """Oldest first, down to the size limit, sparing what was stored `now`."""
        (file_bytes,) = database.execute(
            "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        ).fetchone()
        if file_bytes <= self._max_bytes:
            return
        (kept_bytes,) = database.execute("SELECT total(size_bytes) FROM spans WHERE state = 'kept'").fetchone()
        evicted = []
        for span_id, size_bytes in database.execute(
            "SELECT id, size_bytes FROM spans WHERE state = 'kept' AND stored_at != ? ORDER BY stored_at", (now,)
        ):
            if kept_bytes <= self._max_bytes:
                break
            kept_bytes -= size_bytes
            evicted.append(span_id)
        for span_id in evicted:
            _remove(database, "evicted", "id = :id", id=span_id)


def _keep(database: sqlite3.Connection, project_id: int, texts: Mapping[tuple[str, int], bytes], now: float) -> None:
    """Write the texts that are not there yet, and renew the date of those that are."""
    missing = dict(texts)
    ids, renewed = {}, []
    for span_id, handle, crc32, state in database.execute(
        "SELECT id, handle, crc32, state FROM spans"
        " WHERE project_id = ? AND handle IN (SELECT value FROM json_each(?))",
        (project_id, json.dumps([handle for handle, _ in texts])),
    ).fetchall():
        if (handle, crc32) in missing:
            renewed.append(span_id)
            ids[handle, crc32] = span_id
            if state == "kept":
                del missing[handle, crc32]
    database.execute(
        "UPDATE spans SET stored_at = ?, state = 'kept' WHERE id IN (SELECT value FROM json_each(?))",
        (now, json.dumps(renewed)),
    )
    (last_id,) = database.execute("SELECT coalesce(max(id), 0) FROM spans").fetchone()
    new_ids = dict(zip((key for key in missing if key not in ids), count(last_id + 1), strict=False))
    database.executemany(
        "INSERT INTO spans VALUES (?, ?, ?, ?, ?, ?, 'kept')",
        [(span_id, project_id, *key, len(missing[key]), now) for key, span_id in new_ids.items()],
    )
    ids |= new_ids
    database.executemany("INSERT INTO texts VALUES (?, ?)", [(ids[key], text) for key, text in missing.items()])


def _remove(database: sqlite3.Connection, state: str, condition: str, **values: object) -> int:
    chosen = f"state = 'kept' AND {condition}"
    database.execute(f"DELETE FROM texts WHERE span_id IN (SELECT id FROM spans WHERE {chosen})", values)
    return database.execute(f"UPDATE spans SET state = :state WHERE {chosen}", {"state": state, **values}).rowcount
