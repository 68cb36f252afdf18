"""One request to a model, from the messages to send until its cost is in the ledger."""

from dataclasses import dataclass
from types import TracebackType
from typing import Any, Self

from token_budget.conversation.report import Compaction
from token_budget.core.errors import CancelledError, InputError
from token_budget.core.json_text import encode_json
from token_budget.core.progress import checkpoint
from token_budget.core.transcript import Json
from token_budget.formats.fields import value_at
from token_budget.formats.sdk_objects import as_json
from token_budget.runtime.threads import Job
from token_budget.spend.runs import RunGuard
from token_budget.spend.verdict import Call

_WAIT_SECONDS = 60
"""How long a call waits where only other calls in flight keep it from fitting under a cap."""
_BYTES_PER_UNREAD_TOKEN = 3


@dataclass
class ModelCall:
    """As a context manager around the request, it settles the reservation if the request raises."""

    messages: list[Any]
    origins: list[int]
    """For each message, its index in the caller's history, or -1."""
    model: str
    report: Compaction | None
    """None where compaction failed, and the messages go as they were."""
    guard: RunGuard
    reservation: str | None = None
    """Held only under a cap, and until the call is settled."""

    def reserve(self, request: Json) -> None:
        """At the price of an uncached prompt, since a cache may have expired. Raises `CapReachedError`."""
        if self.report:
            input_tokens = self.report.tokens_after + (self.report.margin_tokens or 0)
            if summary := self.report.summary_cost:
                self.guard.settle(None, summary.model, summary.model_dump(include={"input_tokens", "output_tokens"}))
        else:
            input_tokens = len(encode_json([request, *map(as_json, self.messages)])) // _BYTES_PER_UNREAD_TOKEN
        limit = value_at(request, "max_completion_tokens", "max_output_tokens", "max_tokens")
        expected = Call(self.model, input_tokens, max_output_tokens=limit if type(limit) is int else None)
        verdict = self.guard.reserve(expected, wait_seconds=_WAIT_SECONDS)
        verdict.raise_if_stop()
        self.reservation = verdict.reservation
        try:
            checkpoint()
        except CancelledError:  # The task that would have sent the request is gone.
            self.release()
            raise

    def settle(self, usage: object, request_id: str | None = None) -> None:
        """Without usage that can be read, the call is charged what was reserved for it."""
        reservation, self.reservation = self.reservation, None
        if reservation:
            try:
                self.guard.settle(reservation, self.model, usage, request_id)
            except InputError:
                self.guard.settle(reservation, self.model, None)

    async def asettle(self, usage: object, request_id: str | None = None) -> None:
        if self.reservation:
            await Job().run(lambda: self.settle(usage, request_id))

    def release(self) -> None:
        reservation, self.reservation = self.reservation, None
        if reservation:
            self.guard.release(reservation)

    def fail(self, error: BaseException | None) -> None:
        """A request that the provider refused is free. One that timed out or broke off may have been billed."""
        while error and not hasattr(error, "status_code"):
            error = error.__cause__
        if error:
            self.release()
        else:
            self.settle(None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        if error:
            self.fail(error)
