"""What the clients' logs say was spent: in a period, or in one conversation."""

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime
from decimal import Decimal
from functools import reduce
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from token_budget.clients.folders import CLINE_TASK_NAME
from token_budget.core.errors import InputError, TokenBudgetError
from token_budget.runtime.workspace import Workspace
from token_budget.spend.periods import period_named
from token_budget.spend.refresh import Refresher
from token_budget.store.ledger import Totals
from token_budget.store.log_index import LogIndex, Sums, open_log_index

if TYPE_CHECKING:
    from token_budget.clients.bill import Bill, BilledReply

__all__ = ["ConversationSpend", "LogSpend", "PeriodSpend", "open_log_spend", "period_named"]

_LATEST_KEPT = 10


@dataclass
class PeriodSpend:
    by_model: dict[str, Totals] = field(default_factory=dict)
    unpriced: dict[str, str] = field(default_factory=dict)
    """Why, by model."""
    problems: list[str] = field(default_factory=list)

    @property
    def totals(self) -> Totals:
        return reduce(Totals.plus, self.by_model.values(), Totals())


@dataclass
class ConversationSpend(PeriodSpend):
    ids: tuple[str, ...] = ()
    """The client's id of the conversation, and then those of the conversations that it continues."""
    priced_by_client: set[str] = field(default_factory=set)
    client_cost_usd: Decimal | None = None
    iterations: int = 0
    """The requests of the conversation itself, without those of subagents."""
    first_prompt_tokens: int = 0
    latest: list[tuple[str, int, Decimal | None]] = field(default_factory=list)
    """The model, prompt size and cost of the last iterations."""


class LogSpend:
    """Shows the logs as they were when it was opened. Open another for a later view."""

    def __init__(self, index: LogIndex, workspace: Workspace) -> None:
        self._index, self._workspace = index, workspace
        self._refresher = Refresher(index, workspace)
        self._unindexed: dict[str, BilledReply] = {}
        """From logs outside the clients' folders."""

    def period(self, since: datetime | None, until: datetime | None = None) -> PeriodSpend:
        """Of all logs. The limits count to the quarter of an hour, and `until` is left out."""
        start, end = since.timestamp() if since else 0, until.timestamp() if until else math.inf
        self._refresher.read(lambda log: log.modified >= start)
        by_model = {model: _totals(sums) for model, sums in self._index.sums("model", since, until).items()}
        spend = PeriodSpend(by_model, self._index.why_unpriced(since, until), self._refresher.problems)
        if others := [each for each in self._unindexed.values() if start <= each.at < end]:
            more = self._priced(others)
            spend.unpriced |= more.unpriced
            for model, totals in more.by_model.items():
                by_model[model] = by_model.get(model, Totals()).plus(totals)
        return spend

    def conversation(self, log: Path) -> ConversationSpend:
        """With its subagents, and what was spent on the conversations that it continues before it began."""
        indexed = os.path.realpath(log.with_name("ui_messages.json") if log.name == CLINE_TASK_NAME else log)
        self._refresher.read(lambda other: other.path == indexed)
        if not (found := self._index.find(indexed)):
            return self._unindexed_conversation(log)
        about = self._index.log(found[0])
        ids: list[str] = []
        replies: dict[str, BilledReply] = {}
        why_unpriced: dict[str, str] = {}
        conversation, began = about.conversation, math.inf
        while conversation and conversation not in ids:
            ids.append(conversation)
            bills = self._family(about.client, conversation)
            own = {reply.id: reply for reply in _billed(bills) if reply.at <= began}
            replies = own | replies | {key: reply for key, reply in own.items() if reply.is_counted}
            why_unpriced |= {model: why for bill in bills for model, why in bill.why_unpriced.items()}
            began = min((reply.at for reply in own.values() if reply.is_counted and not reply.is_copy), default=began)
            earlier = next((bill.continues for bill in bills if bill.continues), "")
            conversation = earlier and self._index.conversation_starting(earlier)
        spend = _conversation_spend(list(replies.values()), why_unpriced)
        spend.ids = tuple(ids)
        spend.problems = [problem for problem in self._refresher.problems if problem.startswith(indexed)]
        if about.unread_lines:
            spend.problems.append(f"Skipped torn lines of the log (not JSON): {about.unread_lines:,}.")
        return spend

    def replies(self, replies: Sequence["BilledReply"]) -> ConversationSpend:
        """Of a log that was read whole. Its replies then count in this object's periods too, but are not stored."""
        indexed = self._index.counted_in([reply.id for reply in replies])
        self._unindexed |= {reply.id: reply for reply in replies if reply.id not in indexed}
        return self._priced(replies)

    def priced_among(self, ids: Sequence[str]) -> set[str]:
        """Those of these replies whose cost is in the logs that have been read."""
        unindexed = (id for id in ids if id in self._unindexed and self._unindexed[id].cost_usd is not None)
        return self._index.priced_among(ids).union(unindexed)

    def _family(self, client: str, conversation: str) -> list["Bill"]:
        """The bills of a conversation and its subagents, brought up to date."""
        from token_budget.clients.scanning import unpack

        self._refresher.read(lambda log: conversation in log.path)
        began = self._index.first_used(conversation)
        self._refresher.read(lambda log: log.client == client and log.hides_parent and log.modified >= began)
        return [unpack(self._index.packed_bill(number)) for number in self._index.family(client, conversation)]

    def _unindexed_conversation(self, path: Path) -> ConversationSpend:
        from token_budget.clients.reading import read_log
        from token_budget.runtime.files import read_bytes
        from token_budget.runtime.json_files import parse_document

        if not (log := read_log(path, parse_document(read_bytes(path), str(path)))):
            raise InputError(
                f"{path} is not a log of Claude Code, Cline, Codex, Gemini CLI or Qwen Code, so it records no usage. "
                "Price a plain history with estimate_cost."
            )
        spend = self.replies(log.replies)
        spend.ids, spend.problems = (log.conversation or path.stem,), list(log.problems)
        return spend

    def _priced(self, replies: Sequence["BilledReply"]) -> ConversationSpend:
        from token_budget.spend.reply_costs import ReplyPricer

        return _conversation_spend(replies, ReplyPricer(self._workspace).price(replies).why_unpriced)


@contextmanager
def open_log_spend(workspace: Workspace) -> Iterator[LogSpend]:
    with open_log_index(workspace.data_folder) as index:
        yield LogSpend(index, workspace)


@contextmanager
def open_log_lineage(workspace: Workspace) -> Iterator[LogSpend]:
    """For asking only which conversations continue which, as that does not depend on the config.

    If the config is invalid, this works on a copy of the index, so that no cost at the default prices is kept.
    """
    with ExitStack() as stack:
        index = stack.enter_context(open_log_index(workspace.data_folder))
        try:
            _ = workspace.config
        except TokenBudgetError:
            workspace = replace(workspace, data_folder=Path(stack.enter_context(TemporaryDirectory())))
            copy = stack.enter_context(open_log_index(workspace.data_folder))
            index.copy_to(copy)
            index = copy
        yield LogSpend(index, workspace)


def _billed(bills: Sequence["Bill"]) -> Iterable["BilledReply"]:
    from token_budget.clients.bill import best_copies

    return [*best_copies(bills).values(), *(call for bill in bills for call in bill.side_calls)]


def _conversation_spend(replies: Sequence["BilledReply"], why_unpriced: dict[str, str]) -> ConversationSpend:
    spend = ConversationSpend()
    by_model: dict[str, list[BilledReply]] = {}
    for reply in replies:
        by_model.setdefault(reply.model or "unknown", []).append(reply)
    for model, same in by_model.items():
        costs = [reply.cost_usd for reply in same if reply.cost_usd is not None]
        prompt, cached, output = map(sum, zip(*map(_tokens, same), strict=True))
        spend.by_model[model] = Totals(len(same), len(same) - len(costs), prompt, cached, output, _usd(sum(costs)))
        if len(costs) < len(same):
            spend.unpriced[model] = why_unpriced[model]
        elif model in why_unpriced:
            spend.priced_by_client.add(model)
    if by_client := [reply.client_cost_usd for reply in replies if reply.client_cost_usd is not None]:
        spend.client_cost_usd = _usd(sum(by_client))
    prompted = [reply for reply in replies if reply.prompt_tokens]
    if iterations := [reply for reply in prompted if not reply.subagent] or prompted:
        spend.iterations, spend.first_prompt_tokens = len(iterations), iterations[0].prompt_tokens
        spend.latest = [
            (reply.model or "unknown", reply.prompt_tokens, None if reply.cost_usd is None else _usd(reply.cost_usd))
            for reply in iterations[-_LATEST_KEPT:]
        ]
    return spend


def _tokens(reply: "BilledReply") -> tuple[int, int, int]:
    if not reply.usage or reply.cost_usd is None:
        return reply.prompt_tokens, reply.cache_read_tokens, reply.output_tokens
    from token_budget.pricing.usage import read_usage

    requests = read_usage(reply.usage).all_requests
    return (
        sum(request.input_tokens for request in requests),
        sum(request.cache_read_tokens for request in requests),
        sum(request.output_tokens for request in requests),
    )


def _totals(sums: Sums) -> Totals:
    tokens = sums.input_tokens, sums.cache_read_tokens, sums.output_tokens
    return Totals(sums.requests, sums.unpriced_requests, *tokens, _usd(sums.cost_usd))


def _usd(amount: float) -> Decimal:
    """To a billionth of a dollar, which removes the noise of floating-point sums."""
    return Decimal(repr(round(amount, 9)))
