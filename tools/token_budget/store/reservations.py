"""Money that is spent or promised, but is not yet in the ledger or in a client's log.

The file is apart from the ledger because it changes twice per request, and need not wait for the disk each time.
"""

import json
import os
import sqlite3
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from typing import Any, Literal

from token_budget.store.database import open_database, transaction
from token_budget.store.holders import is_gone, own_holder

LAPSE_SECONDS = 15 * 60
"""After this long a reservation holds nothing, even if its process is still running or is not known."""
_KEPT_SECONDS = 86_400  # A slow call can still be settled at its reserved size.

_MIGRATIONS = (
    """
    CREATE TABLE reservations (
        id TEXT PRIMARY KEY,
        kind TEXT NOT NULL,
        owner TEXT NOT NULL,
        made_at REAL NOT NULL,
        held_usd TEXT NOT NULL,
        figures TEXT NOT NULL
    ) WITHOUT ROWID;
    CREATE TABLE client_totals (log BLOB PRIMARY KEY, told_at REAL NOT NULL, cost_usd TEXT NOT NULL) WITHOUT ROWID;
    """,
    "ALTER TABLE reservations ADD COLUMN holder INTEGER;",
)

Kind = Literal["run", "conversation"]


class Reservations:
    def __init__(self, connection: sqlite3.Connection, holders_path: Path) -> None:
        self._execute, self._holders_path = connection.execute, holders_path

    def hold(
        self, id: str, kind: Kind, owner: str, held_usd: Decimal, figures: Mapping[str, Any], is_own_call: bool = True
    ) -> None:
        """If this process makes the call itself, the reservation lapses as soon as the process ends."""
        now = time.time()
        self._execute("DELETE FROM reservations WHERE made_at < ?", (now - _KEPT_SECONDS,))
        holder = own_holder(self._holders_path) if is_own_call else None
        row = (id, kind, owner, now, str(held_usd), json.dumps(figures), holder)
        self._execute("REPLACE INTO reservations VALUES (?, ?, ?, ?, ?, ?, ?)", row)

    def free(self, id: str) -> None:
        self._execute("DELETE FROM reservations WHERE id = ?", (id,))

    def free_all(self, kind: Kind, owner: str) -> None:
        self._execute("DELETE FROM reservations WHERE kind = ? AND owner = ?", (kind, owner))

    def figures(self, id: str) -> dict[str, Any] | None:
        """The usage that was expected of the call."""
        row = self._execute("SELECT figures FROM reservations WHERE id = ?", (id,)).fetchone()
        return json.loads(row[0]) if row else None

    def owner(self, id: str, kind: Kind) -> str | None:
        row = self._execute("SELECT owner FROM reservations WHERE id = ? AND kind = ?", (id, kind)).fetchone()
        return row[0] if row else None

    def held_usd(self, kind: Kind | None = None, owner: str | None = None) -> Decimal:
        """By one owner, by all of one kind, or by all."""
        rows = self._execute(
            "SELECT held_usd, holder FROM reservations"
            " WHERE made_at > ? AND kind = coalesce(?, kind) AND owner = coalesce(?, owner)",
            (time.time() - LAPSE_SECONDS, kind, owner),
        )
        held = (Decimal(usd) for usd, holder in rows if holder is None or not is_gone(self._holders_path, holder))
        return sum(held, Decimal(0))

    def set_client_total(self, log: Path, cost_usd: Decimal | None) -> None:
        """What a running client says that its conversation has cost. None once its log shows as much."""
        if cost_usd is None:
            self._execute("DELETE FROM client_totals WHERE log = ?", (bytes(log),))
        else:
            self._execute("REPLACE INTO client_totals VALUES (?, ?, ?)", (bytes(log), time.time(), str(cost_usd)))

    def client_totals(self, since: datetime) -> dict[Path, Decimal]:
        self._execute("DELETE FROM client_totals WHERE told_at < ?", (since.timestamp(),))
        rows = self._execute("SELECT log, cost_usd FROM client_totals")
        return {Path(os.fsdecode(log)): Decimal(usd) for log, usd in rows}


def has_reservations(data_folder: Path) -> bool:
    return os.path.lexists(_path(data_folder))


@contextmanager
def locked_reservations(data_folder: Path) -> Iterator[Reservations]:
    """Other processes wait until the block ends, so no two of them can be given the same room under a cap."""
    with open_database(_path(data_folder), _MIGRATIONS) as connection:
        connection.execute("PRAGMA synchronous = OFF")
        with transaction(connection):
            yield Reservations(connection, data_folder / "reservations.lock")


def _path(data_folder: Path) -> Path:
    return data_folder / "reservations.sqlite3"
