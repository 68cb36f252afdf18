"""Brings the index up to date with the logs that changed, so that each reply is counted in exactly one of them."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import islice

from msgspec.structs import astuple

from token_budget.clients.bill import Bill
from token_budget.clients.claude_code.billing import ClaudeBill
from token_budget.clients.claude_code.side_calls import side_calls
from token_budget.clients.listing import FoundLog
from token_budget.clients.scanning import pack, scan, unpack
from token_budget.core.progress import checkpoint
from token_budget.runtime.workspace import Workspace
from token_budget.spend.reply_costs import ReplyPricer
from token_budget.store.log_index import IndexedLog, LogIndex

_LOGS_PER_COMMIT = 200
_BYTES_PER_PROCESS = 50_000_000


class Indexer:
    def __init__(self, index: LogIndex, workspace: Workspace) -> None:
        self._index = index
        self._workspace = replace(workspace)  # Without the config that a long-lived caller may have read long ago.
        self._pricer = ReplyPricer(self._workspace, index)
        self._bills: dict[int, Bill] = {}
        self._changed: set[int] = set()
        self.origins: set[str] = set()
        """The conversations that the logs which were read had been forked or started from."""

    def update(self, logs: Sequence[FoundLog], prices_stamp: str, processes: int) -> list[str]:
        """Returns why any of the logs could not be read."""
        logs = sorted(logs, key=lambda log: log.modified)  # Of two equal copies, the older log's is counted.
        known = [self._index.find(log.path) for log in logs]
        earlier = [entry and self._index.packed_bill(entry[0]) for entry in known]
        problems = []
        with ExitStack() as stack:
            scanned = zip(logs, known, _scanned(logs, earlier, processes, stack), strict=True)
            self._follow_prices(prices_stamp)  # Loading the prices overlaps the other processes' reading.
            while batch := list(islice(scanned, _LOGS_PER_COMMIT)):
                with self._index.writing():
                    for log, entry, result in batch:
                        if isinstance(result, str):
                            problems.append(result)
                        elif self._index.find(log.path) == entry:  # Or another process has been quicker.
                            self._add(log, unpack(result), entry[0] if entry else None)
                    self._save_changed()
        return problems

    def _follow_prices(self, stamp: str) -> None:
        if self._index.setting("prices_stamp") == stamp:
            return
        from token_budget.pricing.rates import prices_version

        version = prices_version(self._workspace.config)
        with self._index.writing():
            if self._index.setting("prices_version") != version:
                self._index.forget_rates()
                for number in self._index.logs():
                    checkpoint("Pricing the logs anew")
                    self._save(number, unpack(self._index.packed_bill(number)))
            self._index.save_setting("prices_version", version)
            self._index.save_setting("prices_stamp", stamp)

    def _add(self, log: FoundLog, bill: Bill, number: int | None) -> None:
        stored = None if number is None else self._bill(number)
        number = self._index.save_log(number, log.path, log.stamp, _indexed(log, bill))
        self.origins.update(filter(None, (bill.continues, bill.parent)))
        self._bills[number] = bill
        self._changed.add(number)
        for key, reply in stored.replies.items() if stored else ():
            if not reply.is_counted and bill.replies[key].is_counted:  # Another log took it while this one was read.
                bill.replies[key].is_counted = None
        undecided = [reply for reply in bill.replies.values() if reply.is_counted is None]
        for reply in undecided:
            reply.is_counted = True
        for key, other_number in self._index.claim(number, [reply.id for reply in undecided]).items():
            other = self._bill(other_number)
            reply, rival = bill.replies[key], other.replies[key]
            if reply.outranks(rival):
                self._index.move(key, number)
                self._changed.add(other_number)
                rival.is_counted = False
            else:
                reply.is_counted = False
                if not (bill.continues or bill.parent or other.parent) and bill.conversation != other.conversation:
                    bill.continues = other.conversation  # A fork that only its copies give away.
                    self._index.save_log(number, log.path, log.stamp, _indexed(log, bill))

    def _bill(self, number: int) -> Bill:
        if number not in self._bills:
            self._bills[number] = unpack(self._index.packed_bill(number))
        return self._bills[number]

    def _save_changed(self) -> None:
        changed = [self._bills[number] for number in self._changed]
        for parent in {bill.parent for bill in changed if isinstance(bill, ClaudeBill) and bill.parent}:
            for number in self._index.family("claude-code", parent)[:1]:  # Its side calls depend on its subagents.
                if getattr(self._bill(number), "cost_states", None):
                    self._changed.add(number)
        for number in self._changed:
            if isinstance(bill := self._bills[number], ClaudeBill) and bill.cost_states:
                self._find_side_calls(number, bill)
            self._save(number, bill)
        self._bills, self._changed = {}, set()

    def _find_side_calls(self, number: int, bill: ClaudeBill) -> None:
        family = self._index.family("claude-code", bill.conversation)
        origin = [self._bill(each) for each in self._index.family("claude-code", bill.continues)[:1] if bill.is_fork]
        earlier = [state for each in origin if isinstance(each, ClaudeBill) for state in each.cost_states]
        bill.side_calls = side_calls(bill, list(map(self._bill, family)), earlier)
        elsewhere = self._index.claim(number, [call.id for call in bill.side_calls])
        for call in bill.side_calls:
            call.is_counted = call.id not in elsewhere

    def _save(self, number: int, bill: Bill) -> None:
        rows, bill.why_unpriced = self._pricer.price([*bill.replies.values(), *bill.side_calls])
        totals = [
            (quarter, model, bill.why_unpriced[model] if row.unpriced_requests else None, *astuple(row))
            for (quarter, model), row in rows.items()
        ]
        self._index.save_bill(number, pack(bill), totals)


def _indexed(log: FoundLog, bill: Bill) -> IndexedLog:
    about = bill.conversation, bill.parent, bill.continues, bill.folder
    return IndexedLog(log.client, *about, bill.lines, bill.unread_lines)


def _scanned(
    logs: Sequence[FoundLog], earlier: Sequence[bytes | None], processes: int, stack: ExitStack
) -> Iterator[bytes | str]:
    new_bytes = sum(log.size_bytes for log, packed in zip(logs, earlier, strict=True) if not packed)
    if (processes := min(processes, new_bytes // _BYTES_PER_PROCESS)) > 1:
        from concurrent.futures import ProcessPoolExecutor
        from multiprocessing import get_context

        with suppress(OSError, NotImplementedError):  # A sandbox may allow no more processes.
            pool = ProcessPoolExecutor(processes, get_context("fork" if sys.platform == "linux" else "spawn"))
            stack.callback(pool.shutdown, cancel_futures=True)
            return pool.map(scan, logs, earlier, chunksize=len(logs) // (processes * 16) + 1)
    return map(_scan_observed, logs, earlier)


def _scan_observed(log: FoundLog, packed: bytes | None) -> bytes | str:
    checkpoint("Reading the clients' logs")
    return scan(log, packed)
