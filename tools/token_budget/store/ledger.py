"""Every recorded request and what it cost. Money is decimal text, because SQLite's own sums would round it."""

import json
import operator
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

from token_budget.runtime.files import file_errors
from token_budget.store.database import open_database, transaction

# Every time zone's midnight falls on a quarter of an hour, so a local day is a whole number of these.
_PERIOD_SECONDS = 900

# The two tables of totals keep a check as quick after a million requests as after one.
_MIGRATIONS = (
    """
    CREATE TABLE requests (
        id INTEGER PRIMARY KEY,
        run TEXT NOT NULL,
        request_id TEXT,
        recorded_at REAL NOT NULL,
        model TEXT NOT NULL,
        prompt_tokens INTEGER NOT NULL,
        cost_usd TEXT,
        figures TEXT NOT NULL,
        UNIQUE (run, request_id)
    );
    CREATE INDEX requests_by_run ON requests (run);
    CREATE INDEX unpriced_by_run ON requests (run, model) WHERE cost_usd IS NULL;
    CREATE INDEX unpriced_by_time ON requests (recorded_at, run) WHERE cost_usd IS NULL;
    CREATE TABLE run_totals (
        run TEXT NOT NULL,
        model TEXT NOT NULL,
        requests INTEGER NOT NULL,
        unpriced_requests INTEGER NOT NULL,
        input_tokens INTEGER NOT NULL,
        cache_read_tokens INTEGER NOT NULL,
        output_tokens INTEGER NOT NULL,
        cost_usd TEXT NOT NULL,
        PRIMARY KEY (run, model)
    );
    CREATE TABLE period_totals (period INTEGER PRIMARY KEY, cost_usd TEXT NOT NULL);
    """,
)
_ENTRIES = "SELECT recorded_at, model, prompt_tokens, cost_usd, figures FROM requests"


class RecordedRequest(NamedTuple):
    at: datetime
    model: str
    prompt_tokens: int
    cost_usd: Decimal | None
    """None if the model had no price at the time."""
    figures: Mapping[str, Any]
    """The usage as it was reported, so that it can be priced later."""


class Totals(NamedTuple):
    requests: int = 0
    unpriced_requests: int = 0
    input_tokens: int = 0
    cache_read_tokens: int = 0
    output_tokens: int = 0
    cost_usd: Decimal = Decimal(0)

    @property
    def known_cost_usd(self) -> Decimal | None:
        """None, not zero, where no request has a price."""
        return None if 0 < self.requests == self.unpriced_requests else self.cost_usd

    def plus(self, other: "Totals") -> "Totals":
        return Totals._make(map(operator.add, self, other))


class Ledger:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def add(self, run: str, request_id: str | None, entry: RecordedRequest, totals: Totals) -> RecordedRequest | None:
        """Record a request. If the run has this `request_id` already, return that entry and change nothing."""
        execute = self._connection.execute
        if earlier := next(self._entries("WHERE run = ? AND request_id = ?", run, request_id), None):
            return earlier
        cost = None if entry.cost_usd is None else str(entry.cost_usd)
        execute(
            "INSERT INTO requests VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)",
            (run, request_id, entry.at.timestamp(), entry.model, entry.prompt_tokens, cost, json.dumps(entry.figures)),
        )
        *counts, run_usd = self.totals(run).get(entry.model, Totals()).plus(totals)
        execute("REPLACE INTO run_totals VALUES (?, ?, ?, ?, ?, ?, ?, ?)", (run, entry.model, *counts, str(run_usd)))
        period = _period(entry.at)
        execute("REPLACE INTO period_totals VALUES (?, ?)", (period, str(self._usd(period, period) + totals.cost_usd)))
        return None

    def totals(self, run: str) -> dict[str, Totals]:
        """By model."""
        rows = self._connection.execute("SELECT * FROM run_totals WHERE run = ?", (run,))
        return {model: Totals._make([*counts, Decimal(cost)]) for _, model, *counts, cost in rows}

    def first(self, run: str) -> RecordedRequest | None:
        return next(self._entries("WHERE run = ? ORDER BY id LIMIT 1", run), None)

    def latest(self, run: str, count: int) -> list[RecordedRequest]:
        """Oldest first."""
        return list(self._entries("WHERE run = ? ORDER BY id DESC LIMIT ?", run, count))[::-1]

    def unpriced(self, run: str, model: str) -> Iterator[RecordedRequest]:
        return self._entries("WHERE run = ? AND model = ? AND cost_usd IS NULL", run, model)

    def unpriced_elsewhere(self, run: str | None, since: datetime) -> int:
        query = "SELECT count(*) FROM requests WHERE cost_usd IS NULL AND recorded_at >= ? AND run IS NOT ?"
        return int(self._connection.execute(query, (since.timestamp(), run)).fetchone()[0])

    def cost_usd(self, since: datetime, until: datetime) -> Decimal:
        """Of all runs, to the quarter of an hour."""
        return self._usd(_period(since), _period(until))

    def _usd(self, first_period: int, last_period: int) -> Decimal:
        query = "SELECT cost_usd FROM period_totals WHERE period BETWEEN ? AND ?"
        return sum(
            (Decimal(cost) for (cost,) in self._connection.execute(query, (first_period, last_period))), Decimal(0)
        )

    def _entries(self, condition: str, *values: object) -> Iterator[RecordedRequest]:
        for at, model, prompt_tokens, cost, figures in self._connection.execute(f"{_ENTRIES} {condition}", values):
            cost_usd = None if cost is None else Decimal(cost)
            yield RecordedRequest(datetime.fromtimestamp(at, UTC), model, prompt_tokens, cost_usd, json.loads(figures))


@contextmanager
def writing_ledger(data_folder: Path) -> Iterator[Ledger]:
    """One transaction, on disk when the block ends. Other writers wait for it."""
    with open_database(_path(data_folder), _MIGRATIONS) as connection, transaction(connection):
        yield Ledger(connection)


@contextmanager
def reading_ledger(data_folder: Path) -> Iterator[Ledger | None]:
    """The ledger as it is at one moment. None if nothing was ever recorded: reading creates no file."""
    path = _path(data_folder)
    with file_errors("read", path):
        exists = path.exists()
    if not exists:
        yield None
        return
    with open_database(path, _MIGRATIONS) as connection:
        connection.execute("BEGIN")
        yield Ledger(connection)


def _path(data_folder: Path) -> Path:
    return data_folder / "ledger.sqlite3"


def _period(moment: datetime) -> int:
    return int(moment.timestamp() // _PERIOD_SECONDS)
