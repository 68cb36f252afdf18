"""Runs blocking work from async code, and stops it when its task is cancelled."""

from collections.abc import Callable
from typing import TypeVar

import anyio
from anyio.lowlevel import RunVar

from token_budget.core.errors import CancelledError
from token_budget.core.progress import observed_by

Returned = TypeVar("Returned")

_MAX_THREADS = 32
# Our own limiter: anyio's default one also serves standard input, which has to stay free to bring a cancellation.
_limiter: RunVar[anyio.CapacityLimiter] = RunVar("limiter")


class Job:
    """One piece of work. Its `activity` can be read while it runs."""

    def __init__(self) -> None:
        self.activity = "Working"
        self._abandoned = False

    async def run(self, work: Callable[[], Returned]) -> Returned:
        def observed() -> Returned:
            with observed_by(self._observe):
                return work()

        if (limiter := _limiter.get(None)) is None:
            _limiter.set(limiter := anyio.CapacityLimiter(_MAX_THREADS))
        try:
            return await anyio.to_thread.run_sync(observed, abandon_on_cancel=True, limiter=limiter)
        finally:
            self._abandoned = True

    def _observe(self, activity: str | None) -> None:
        if self._abandoned:
            raise CancelledError("The call was cancelled.")
        self.activity = activity or self.activity
