"""Totals every conversation in the clients' logs."""

import os
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import cache
from pathlib import Path
from typing import Any

from token_budget.core.errors import InputError
from token_budget.runtime.repository import repository_of
from token_budget.runtime.workspace import Workspace
from token_budget.spend.advice import explained, usd
from token_budget.spend.periods import period_named
from token_budget.spend.refresh import Refresher
from token_budget.store.log_index import IndexedLog, LogIndex, Sums, open_log_index, summed

TIME_KEYS = ("day", "week", "month")
KEYS = (*TIME_KEYS, "project", "model", "client", "conversation")


def report(workspace: Workspace, by: str, since: str, until: str, processes: int = 1) -> dict[str, Any]:
    """As JSON. `since` and `until` are what `period_named` takes, and both are included."""
    first, after = period_named(since)[0], period_named(until)[1]
    if first and after and first >= after:
        raise InputError(f"The period ends ({until}) before it starts ({since}).")
    with open_log_index(workspace.data_folder) as index:
        refresher = Refresher(index, workspace, processes)
        refresher.read(lambda _: True)  # Whatever the period, so that the totals are kept before a log is deleted.
        problems = refresher.problems
        if torn := index.torn_lines():
            problems.append(f"Skipped torn lines of the logs (not JSON), which may have held usage: {torn:,}.")
        if by in (*TIME_KEYS, "model"):
            groups = [({by: name}, sums) for name, sums in index.sums(by, first, after).items()]
        else:
            groups = _by_log(index, by, first, after)
        unpriced = index.why_unpriced(first, after)
    if by not in TIME_KEYS:
        groups.sort(key=lambda group: -group[1].cost_usd)
    total = summed(sums for _, sums in groups)
    return {
        "by": by,
        "since": first and str(first.date()),
        "until": after and str(after.date() - timedelta(1)),
        **_figures(total),
        "rows": [{"key": names[by], **names, **_figures(sums)} for names, sums in groups],
        **explained(total, workspace.config_path),
        "unpriced_models": unpriced,
        "problems": problems,
    }


def _by_log(
    index: LogIndex, by: str, first: datetime | None, after: datetime | None
) -> list[tuple[dict[str, str], Sums]]:
    logs, project_of = index.logs(), cache(_project_of)
    root_of = _roots(list(logs.values()))
    groups: dict[tuple[str, ...], tuple[dict[str, str], list[Sums]]] = {}
    for number, sums in index.sums("log", first, after).items():
        log = root_of(logs[number])
        names = {"conversation": log.parent or log.conversation, "client": log.client}
        names["project"] = project_of(log.folder)
        key = (names[by], log.client) if by == "conversation" else (names[by],)
        groups.setdefault(key, (names if by == "conversation" else {by: names[by]}, []))[1].append(sums)
    return [(names, summed(parts)) for names, parts in groups.values()]


def _roots(logs: list[IndexedLog]) -> Callable[[IndexedLog], IndexedLog]:
    """A subagent's spend belongs to the conversation that started it, and to that one's project."""
    by_id = {(log.client, log.conversation): log for log in logs}

    def root_of(log: IndexedLog) -> IndexedLog:
        seen = {log.conversation}
        while log.parent not in seen and (parent := by_id.get((log.client, log.parent))):
            seen.add(log.parent)
            log = parent
        return log

    return root_of


def _project_of(folder: str) -> str:
    folder = folder.partition(f"{os.sep}.claude{os.sep}worktrees{os.sep}")[0]
    is_here = Path(folder).is_absolute() and os.path.lexists(folder)
    return str(repository_of(Path(folder))) if is_here else folder or "unknown"


def _figures(sums: Sums) -> dict[str, Any]:
    return {
        "cost_usd": None if 0 < sums.requests == sums.unpriced_requests else usd(sums.cost_usd),
        "requests": sums.requests,
        "input_tokens": sums.input_tokens,
        "cache_read_tokens": sums.cache_read_tokens,
        "cache_write_tokens": sums.cache_write_tokens,
        "output_tokens": sums.output_tokens,
        "unpriced_requests": sums.unpriced_requests,
    }
