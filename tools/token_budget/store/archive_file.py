"""The archive's tables, how texts go into and out of them, and the upgrade from version 1."""

import json
import os
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from token_budget.core.progress import checkpoint
from token_budget.runtime.repository import repository_of
from token_budget.store.archive_index import blank_signatures, limit_backlog
from token_budget.store.database import open_database, transaction
from token_budget.store.project_files import DAY_SECONDS

MIGRATIONS = (
    """
    CREATE TABLE projects (id INTEGER PRIMARY KEY, path BLOB NOT NULL UNIQUE);
    CREATE TABLE spans (
        id INTEGER PRIMARY KEY,
        project_id INTEGER NOT NULL,
        handle TEXT NOT NULL,
        crc32 INTEGER NOT NULL,
        size_bytes INTEGER NOT NULL,
        stored_at REAL NOT NULL,
        state TEXT NOT NULL,
        UNIQUE (project_id, handle, crc32)
    );
    CREATE INDEX spans_by_age ON spans (state, stored_at, size_bytes);
    CREATE TABLE texts (span_id INTEGER PRIMARY KEY, text BLOB NOT NULL);
    """,
    """
    -- `_finish_upgrade` empties and drops version 1's tables.
    DROP INDEX spans_by_age;
    ALTER TABLE spans RENAME TO old_spans;

    -- A project's repository, and the hash of a conversation's id or '' for none.
    CREATE TABLE scopes (
        id INTEGER PRIMARY KEY, project BLOB NOT NULL, conversation TEXT NOT NULL, UNIQUE (project, conversation)
    );

    -- A row outlives its text, so that a handle can say what became of it.
    CREATE TABLE spans (
        id INTEGER PRIMARY KEY,
        scope_id INTEGER NOT NULL,
        handle TEXT NOT NULL,
        crc32 INTEGER NOT NULL,  -- Tells apart two texts with one handle, and shows damage.
        stored_at REAL NOT NULL,  -- Seconds since 1970, of the latest time that it was stored or renewed.
        state TEXT NOT NULL,  -- kept, expired, evicted or purged.
        pack_id INTEGER,  -- NULL unless kept.
        start INTEGER,
        size_bytes INTEGER,
        UNIQUE (handle, scope_id, crc32)
    );
    CREATE INDEX spans_by_age ON spans (state, stored_at);
    CREATE INDEX spans_by_pack ON spans (pack_id);

    -- A pack is texts of one scope, end to end: UTF-8, with lone surrogates passed. When SQLite moves a row it can
    -- leave a stale copy of the row's first page. The signatures are longer than a page, so no text is ever in that.
    CREATE TABLE packs (
        id INTEGER PRIMARY KEY,
        scope_id INTEGER NOT NULL,
        is_indexed INTEGER NOT NULL,
        signatures BLOB NOT NULL,
        texts BLOB NOT NULL
    );
    CREATE INDEX packs_by_scope ON packs (scope_id);
    CREATE INDEX packs_to_index ON packs (id) WHERE NOT is_indexed;
    """,
)

REMEMBERED_DAYS = 180
"""How long past the age limit a handle without a text still says what became of it."""

_LIMIT_BYTES_PER_REMEMBERED_HANDLE = 2_000  # Which gives such handles about a twentieth of the file.
_SPARE_SHARE = 0.005  # Eviction frees this much more of the limit than it must, so that not every store needs one.
_SELECT_GONE = "SELECT id FROM spans WHERE state IN ('expired', 'evicted', 'purged')"
_PAGE_BYTES = 4_096
_PACK_BYTES = 256 << 10
_OPEN_PACK_BYTES = 48 << 10
"""A scope's last pack takes further texts while it is smaller than this."""
_UPGRADE_BATCH_BYTES = 16 << 20


class Incoming(NamedTuple):
    handle: str
    crc32: int
    stored_at: float
    text: bytes


@contextmanager
def open_archive(path: Path, timeout_seconds: float | None = None) -> Iterator[sqlite3.Connection]:
    with open_database(path, MIGRATIONS, timeout_seconds) as database:
        if not database.execute("PRAGMA auto_vacuum").fetchone()[0]:
            _finish_upgrade(database)
        yield database


def scope_id_of(database: sqlite3.Connection, project: bytes, conversation: str) -> int:
    scope = (project, conversation)
    database.execute("INSERT OR IGNORE INTO scopes (project, conversation) VALUES (?, ?)", scope)
    return int(database.execute("SELECT id FROM scopes WHERE project = ? AND conversation = ?", scope).fetchone()[0])


def add_texts(database: sqlite3.Connection, scope_id: int, texts: Iterable[Incoming]) -> None:
    """Write the texts that the scope does not hold yet, and renew those that it does."""
    new = {}
    for text in texts:
        key = (text.handle, scope_id, text.crc32)
        database.execute(
            "INSERT INTO spans (handle, scope_id, crc32, stored_at, state) VALUES (?, ?, ?, ?, 'kept')"
            " ON CONFLICT (handle, scope_id, crc32) DO UPDATE SET stored_at = iif(state = 'kept',"
            " max(stored_at, excluded.stored_at), excluded.stored_at), state = 'kept'",
            (*key, text.stored_at),
        )
        span_id, pack_id = database.execute(
            "SELECT id, pack_id FROM spans WHERE handle = ? AND scope_id = ? AND crc32 = ?", key
        ).fetchone()
        if pack_id is None:
            new[span_id] = text.text
    last = database.execute(
        "SELECT id, length(texts) FROM packs WHERE scope_id = ? ORDER BY id DESC LIMIT 1", (scope_id,)
    ).fetchone()
    if new and last and last[1] < _OPEN_PACK_BYTES:
        new = _unpack(database, last[0]) | new
    pack: dict[int, bytes] = {}
    size_bytes = 0
    for span_id, data in new.items():
        if pack and size_bytes + len(data) > _PACK_BYTES:
            _write_pack(database, scope_id, pack)
            pack, size_bytes = {}, 0
        pack[span_id] = data
        size_bytes += len(data)
    _write_pack(database, scope_id, pack)
    limit_backlog(database)


def expire_before(database: sqlite3.Connection, oldest: float) -> None:
    """Takes the write lock only if something is due."""
    due = "SELECT id FROM spans WHERE state = 'kept' AND stored_at < :oldest"
    forgotten = f"{_SELECT_GONE} AND stored_at < :oldest - {REMEMBERED_DAYS * DAY_SECONDS}"
    if database.execute(f"SELECT EXISTS ({due}) OR EXISTS ({forgotten})", {"oldest": oldest}).fetchone()[0]:
        with transaction(database):
            _remove_texts(database, [span_id for (span_id,) in database.execute(due, {"oldest": oldest})], "expired")
            _forget(database, forgotten, oldest=oldest)


def shrink_to(database: sqlite3.Connection, max_bytes: float, spared_at: float) -> bool:
    """Evicts the oldest texts until the whole file fits. False if those stored at `spared_at` are too large alone."""
    if _file_bytes(database) > max_bytes:
        most = int(max_bytes / _LIMIT_BYTES_PER_REMEMBERED_HANDLE)
        _forget(database, f"{_SELECT_GONE} ORDER BY id DESC LIMIT -1 OFFSET :most", most=most)
    while (excess_bytes := _file_bytes(database) - max_bytes) > 0:
        excess_bytes += max_bytes * _SPARE_SHARE
        evicted = []
        oldest = "SELECT id, size_bytes FROM spans WHERE state = 'kept' AND stored_at != ? ORDER BY stored_at"
        with closing(database.execute(oldest, (spared_at,))) as rows:
            for span_id, size_bytes in rows:
                evicted.append(span_id)
                if (excess_bytes := excess_bytes - size_bytes) <= 0:
                    break
        if not evicted:
            return False
        _remove_texts(database, evicted, "evicted")
    return True


def read_pack(database: sqlite3.Connection, pack_id: int, start: int, size_bytes: int) -> bytes:
    with database.blobopen("packs", "texts", pack_id, readonly=True) as blob:
        blob.seek(min(start, len(blob)))
        return blob.read(size_bytes)


def _file_bytes(database: sqlite3.Connection) -> int:
    """The file's size after the next commit, which cuts off the free pages."""
    sizes = "pragma_page_count, pragma_freelist_count, pragma_page_size"
    return int(database.execute(f"SELECT (page_count - freelist_count) * page_size FROM {sizes}").fetchone()[0])


def _forget(database: sqlite3.Connection, selection: str, **values: float) -> None:
    if database.execute(f"DELETE FROM spans WHERE id IN ({selection})", values).rowcount:
        database.execute("DELETE FROM scopes WHERE id NOT IN (SELECT scope_id FROM spans)")


def _remove_texts(database: sqlite3.Connection, span_ids: Sequence[int], state: str) -> None:
    """Erase the texts of kept spans, and note why. Their packs are written again without them."""
    chosen, ids = "id IN (SELECT value FROM json_each(?))", json.dumps(span_ids)
    packs = database.execute(f"SELECT DISTINCT pack_id, scope_id FROM spans WHERE {chosen}", (ids,)).fetchall()
    database.execute(f"UPDATE spans SET state = ?, pack_id = NULL WHERE {chosen}", (state, ids))
    for pack_id, scope_id in packs:
        _write_pack(database, scope_id, _unpack(database, pack_id), pack_id)
    limit_backlog(database)


def _unpack(database: sqlite3.Connection, pack_id: int) -> dict[int, bytes]:
    """Deletes a pack, and returns the texts that spans still point to."""
    places = database.execute("SELECT id, start, size_bytes FROM spans WHERE pack_id = ?", (pack_id,)).fetchall()
    data = database.execute("SELECT texts FROM packs WHERE id = ?", (pack_id,)).fetchone()[0] if places else b""
    database.execute("DELETE FROM packs WHERE id = ?", (pack_id,))
    return {span_id: data[start : start + size_bytes] for span_id, start, size_bytes in places}


def _write_pack(
    database: sqlite3.Connection, scope_id: int, texts: dict[int, bytes], pack_id: int | None = None
) -> None:
    if not texts:
        return
    data = b"".join(texts.values())
    row = (pack_id, scope_id, blank_signatures(len(data)), data)
    pack_id = database.execute("INSERT INTO packs VALUES (?, ?, 0, ?, ?)", row).lastrowid
    places, start = [], 0
    for span_id, text in texts.items():
        places.append((pack_id, start, len(text), span_id))
        start += len(text)
    database.executemany("UPDATE spans SET pack_id = ?, start = ?, size_bytes = ? WHERE id = ?", places)


def _finish_upgrade(database: sqlite3.Connection) -> None:
    """Each batch is a transaction, so a process that is stopped loses nothing and the next one carries on."""
    is_done = False
    while not is_done:
        checkpoint("Upgrading the archive")
        with transaction(database):
            is_done = not database.execute("SELECT 1 FROM sqlite_master WHERE name = 'old_spans'").fetchone()
            if not is_done and not _move_batch(database):
                for table in ("old_spans", "texts", "projects"):
                    database.execute(f"DROP TABLE {table}")
    # From here on the file shrinks when text is erased. Both settings take effect only by a VACUUM.
    database.executescript(f"PRAGMA page_size = {_PAGE_BYTES}; PRAGMA auto_vacuum = FULL; VACUUM")


def _move_batch(database: sqlite3.Connection) -> bool:
    """Moves version 1's oldest spans, each from its folder to that folder's repository. False if none were left."""
    scope_ids = {
        project_id: scope_id_of(database, os.fsencode(repository_of(Path(os.fsdecode(path)))), "")
        for project_id, path in database.execute("SELECT id, path FROM projects").fetchall()
    }
    kept: defaultdict[int, list[Incoming]] = defaultdict(list)
    last_id, size_bytes = None, 0
    rows = database.execute(
        "SELECT id, project_id, handle, crc32, stored_at, state, CAST(text AS BLOB)"
        " FROM old_spans LEFT JOIN texts ON span_id = id ORDER BY id"
    )
    for last_id, project_id, handle, crc32, stored_at, state, text in rows:  # noqa: B007
        database.execute(
            "INSERT OR IGNORE INTO spans (scope_id, handle, crc32, stored_at, state) VALUES (?, ?, ?, ?, ?)",
            (scope_ids[project_id], handle, crc32, stored_at, state),
        )
        if state == "kept":
            kept[scope_ids[project_id]].append(Incoming(handle, crc32, stored_at, text or b""))
            if (size_bytes := size_bytes + len(text or b"")) > _UPGRADE_BATCH_BYTES:
                break
    rows.close()
    database.execute("DELETE FROM old_spans WHERE id <= ?", (last_id,))
    database.execute("DELETE FROM texts WHERE span_id <= ?", (last_id,))
    for scope_id, texts in kept.items():
        add_texts(database, scope_id, texts)
    return last_id is not None
