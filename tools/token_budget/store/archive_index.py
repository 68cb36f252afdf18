"""When the archive's text is indexed: not as it is stored, since most of it is never searched.

A new pack gets signatures with every bit set, which rule nothing out. So a search is right even before it is indexed.
"""

import sqlite3

from token_budget.store.database import transaction

WINDOW_BYTES = 1 << 16
SIGNATURE_BYTES = 12 << 10
MAX_BACKLOG_BYTES = 2_000_000
"""The most text that waits to be indexed, and so the most that a search has to index first."""

_BACKLOG = "FROM packs WHERE NOT is_indexed"


def blank_signatures(size_bytes: int) -> bytes:
    """As long as the real ones, so that SQLite can later write those in place."""
    return b"\xff" * (SIGNATURE_BYTES * len(range(0, size_bytes or 1, WINDOW_BYTES)))


def limit_backlog(database: sqlite3.Connection) -> None:
    """For the end of a transaction that wrote packs."""
    if database.execute(f"SELECT total(length(texts)) {_BACKLOG}").fetchone()[0] > MAX_BACKLOG_BYTES:
        _index_packs(database)


def clear_backlog(database: sqlite3.Connection) -> None:
    """Takes the write lock only if some text is waiting."""
    if database.execute(f"SELECT 1 {_BACKLOG}").fetchone():
        with transaction(database):
            _index_packs(database)


def _index_packs(database: sqlite3.Connection) -> None:
    from token_budget.store.signatures import signatures_of  # NumPy is slow to import, and most stores need none.

    for (pack_id,) in database.execute(f"SELECT id {_BACKLOG}").fetchall():
        (texts,) = database.execute("SELECT texts FROM packs WHERE id = ?", (pack_id,)).fetchone()
        database.execute(
            "UPDATE packs SET is_indexed = 1, signatures = ? WHERE id = ?", (signatures_of(texts), pack_id)
        )
