"""Runs blocking work from async code, and stops it when its task is cancelled."""

import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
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


class PreferredThread:
    """Runs work on one and the same thread whenever that is free, and else on the caller's.

    The tokenizer keeps a cache for each thread, so calls that take turns among anyio's threads are a quarter slower.
    """

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1)
        self._in_use = threading.Lock()

    def run(self, work: Callable[[], Returned]) -> Returned:
        if not self._in_use.acquire(blocking=False):
            return work()
        try:
            return self._thread.submit(contextvars.copy_context().run, work).result()
        finally:
            self._in_use.release()
