"""Lets the engine, which is synchronous, call a summarizer that is a coroutine function."""

import inspect
from collections.abc import Awaitable, Callable

from token_budget.core.history import Summarizer

AnySummarizer = Callable[[str, str], str | Awaitable[str]]


def blocking(summarizer: AnySummarizer) -> Summarizer:
    def summarise(instructions: str, text: str) -> str:
        summary = summarizer(instructions, text)
        return _awaited(summary) if inspect.isawaitable(summary) else summary

    return summarise


def _awaited(summary: Awaitable[str]) -> str:
    """On the caller's event loop where that is free, since an SDK's async client belongs to one loop."""
    from anyio import from_thread

    async def wait() -> str:
        return await summary

    try:
        from_thread.run_sync(bool)
    except RuntimeError:  # Not one of our worker threads: there is no loop, or this very call is blocking it.
        with from_thread.start_blocking_portal() as portal:
            return portal.call(wait)
    return from_thread.run(wait)
