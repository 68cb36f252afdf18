"""The tools as coroutine functions, for asyncio and Trio. Each runs in a worker thread and stops when cancelled."""

import functools
from collections.abc import Callable, Coroutine
from typing import Any

import token_budget
from token_budget.api.tool import Arguments, Returned
from token_budget.runtime.threads import Job


def _in_thread(tool: Callable[Arguments, Returned]) -> Callable[Arguments, Coroutine[Any, Any, Returned]]:
    @functools.wraps(tool)
    async def run(*positional: Arguments.args, **arguments: Arguments.kwargs) -> Returned:
        return await Job().run(lambda: tool(*positional, **arguments))

    return run


count_tokens = _in_thread(token_budget.count_tokens)
estimate_cost = _in_thread(token_budget.estimate_cost)
annotate_groups = _in_thread(token_budget.annotate_groups)
compact_messages = _in_thread(token_budget.compact_messages)
recall = _in_thread(token_budget.recall)
read_excerpt = _in_thread(token_budget.read_excerpt)
record_usage = _in_thread(token_budget.record_usage)
check_spend = _in_thread(token_budget.check_spend)
