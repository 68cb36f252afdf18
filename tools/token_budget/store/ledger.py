"""Every recorded request and what it cost. Money is decimal text, because SQLite's own sums would round it."""

import json
import math
import operator
import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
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
    """
    ALTER TABLE run_totals ADD COLUMN most_output_tokens INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE period_totals ADD COLUMN unpriced_requests INTEGER NOT NULL DEFAULT 0;
    UPDATE period_totals SET unpriced_requests = (
        SELECT count(*) FROM requests
        WHERE cost_usd IS NULL AND recorded_at >= period * 900 AND recorded_at < (period + 1) * 900
    );
    DROP INDEX unpriced_by_time;
    CREATE TABLE tried_prices (version TEXT);
    INSERT INTO tried_prices VALUES (NULL);
    """,
    """
    CREATE INDEX replies_by_time ON requests (recorded_at, request_id, cost_usd)
    WHERE request_id GLOB 'msg_*' OR request_id GLOB 'resp_*';
    """,
)
_REQUESTS = "SELECT id, recorded_at, model, prompt_tokens, cost_usd, figures FROM requests"


class RecordedRequest(NamedTuple):
    at: datetime
    model: str
    prompt_tokens: int
    cost_usd: Decimal | None
    """None until the model has a price."""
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
        self._execute = connection.execute

    def add(self, run: str, request_id: str | None, request: RecordedRequest, totals: Totals) -> None:
        at, model, prompt_tokens, cost_usd, figures = request
        cost = None if cost_usd is None else str(cost_usd)
        self._execute(
            "INSERT INTO requests VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)",
            (run, request_id, at.timestamp(), model, prompt_tokens, cost, json.dumps(figures)),
        )
        self._add_to_run(run, model, totals)
        self._add_to_period(_period(at), totals)

    def set_costs(self, run: str, model: str, costs: Sequence[tuple[int, datetime, Decimal]]) -> None:
        """Give requests from `unpriced` their cost. Each comes with its number and time."""
        rows = ((str(usd), number) for number, _, usd in costs)
        self._connection.executemany("UPDATE requests SET cost_usd = ? WHERE id = ?", rows)
        by_period: dict[int, list[Decimal]] = defaultdict(list)
        for _, at, usd in costs:
            by_period[_period(at)].append(usd)
        for period, amounts in by_period.items():
            change = Totals(unpriced_requests=-len(amounts), cost_usd=sum(amounts, Decimal(0)))
            self._add_to_run(run, model, change)
            self._add_to_period(period, change)

    def find(self, run: str, request_id: str | None) -> RecordedRequest | None:
        return next((found for _, found in self._requests("WHERE run = ? AND request_id = ?", run, request_id)), None)

    def first(self, run: str) -> RecordedRequest | None:
        return next((found for _, found in self._requests("WHERE run = ? ORDER BY id LIMIT 1", run)), None)

    def latest(self, run: str, count: int) -> list[RecordedRequest]:
        """Oldest first."""
        return [found for _, found in self._requests("WHERE run = ? ORDER BY id DESC LIMIT ?", run, count)][::-1]

    def totals(self, run: str) -> dict[str, Totals]:
        """By model."""
        rows = self._execute("SELECT * FROM run_totals WHERE run = ?", (run,))
        return {model: Totals._make([*counts, Decimal(cost)]) for _, model, *counts, cost, _ in rows}

    def most_output_tokens(self, run: str) -> int:
        query = "SELECT max(most_output_tokens) FROM run_totals WHERE run = ?"
        return self._execute(query, (run,)).fetchone()[0] or 0

    def period(self, since: datetime | None, until: datetime | None = None) -> Totals:
        """The cost and the unpriced requests of all runs, to the quarter of an hour. `until` is not included."""
        end = _period(until) if until else _period(datetime.now(UTC)) + 1
        return self._periods(_period(since) if since else 0, end)

    def replies(self, since: datetime | None, until: datetime | None = None) -> list[tuple[str, str | None]]:
        """The requests that were recorded under Anthropic's or OpenAI's id of the reply, each with its cost as text."""
        query = (
            "SELECT request_id, cost_usd FROM requests WHERE recorded_at >= ? AND recorded_at < ?"
            " AND (request_id GLOB 'msg_*' OR request_id GLOB 'resp_*')"
        )
        limits = since.timestamp() if since else 0, until.timestamp() if until else math.inf
        return self._execute(query, limits).fetchall()

    def has_unpriced(self) -> bool:
        query = "SELECT 1 FROM requests INDEXED BY unpriced_by_run WHERE cost_usd IS NULL LIMIT 1"
        return self._execute(query).fetchone() is not None

    def unpriced_runs(self) -> dict[str, list[str]]:
        """By model."""
        runs = defaultdict(list)
        for model, run in self._execute("SELECT model, run FROM run_totals WHERE unpriced_requests"):
            runs[model].append(run)
        return runs

    def unpriced(self, run: str, model: str) -> Iterator[tuple[int, RecordedRequest]]:
        """Each with its number in the ledger."""
        return self._requests("WHERE run = ? AND model = ? AND cost_usd IS NULL", run, model)

    @property
    def tried_prices(self) -> str | None:
        """The version of the prices that has no cost for any unpriced request."""
        version: str | None = self._execute("SELECT version FROM tried_prices").fetchone()[0]
        return version

    @tried_prices.setter
    def tried_prices(self, version: str) -> None:
        self._execute("UPDATE tried_prices SET version = ?", (version,))

    def _add_to_run(self, run: str, model: str, change: Totals) -> None:
        *counts, usd = self.totals(run).get(model, Totals()).plus(change)
        row = (run, model, *counts, str(usd), max(change.output_tokens, self.most_output_tokens(run)))
        self._execute("REPLACE INTO run_totals VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", row)

    def _add_to_period(self, period: int, change: Totals) -> None:
        totals = self._periods(period, period + 1).plus(change)
        row = (period, str(totals.cost_usd), totals.unpriced_requests)
        self._execute("REPLACE INTO period_totals VALUES (?, ?, ?)", row)

    def _periods(self, start: int, end: int) -> Totals:
        query = "SELECT unpriced_requests, cost_usd FROM period_totals WHERE period >= ? AND period < ?"
        rows = self._execute(query, (start, end)).fetchall()
        cost_usd = sum((Decimal(usd) for _, usd in rows), Decimal(0))
        return Totals(unpriced_requests=sum(count for count, _ in rows), cost_usd=cost_usd)

    def _requests(self, condition: str, *values: object) -> Iterator[tuple[int, RecordedRequest]]:
        for number, at, model, prompt_tokens, cost, figures in self._execute(f"{_REQUESTS} {condition}", values):
            moment, cost_usd = datetime.fromtimestamp(at, UTC), None if cost is None else Decimal(cost)
            yield number, RecordedRequest(moment, model, prompt_tokens, cost_usd, json.loads(figures))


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
