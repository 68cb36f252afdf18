"""Checks whether the index of logs is current. Where it is, this loads neither the readers nor the prices."""

import os
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from itertools import filterfalse

from token_budget.clients.listing import FoundLog, all_logs
from token_budget.runtime.workspace import Workspace
from token_budget.store.log_index import LogIndex


class Refresher:
    """Lists the changed logs once, and reads each only when a question needs it."""

    def __init__(self, index: LogIndex, workspace: Workspace, processes: int = 1) -> None:
        """More than one process is only for a caller that has no threads."""
        self._index, self._workspace, self._processes = index, workspace, processes
        self._problems: list[str] = []
        stamps = index.stamps()
        self._changed = all_logs(self._problems, stamps)
        self._prices_stamp = f"{_installed_stamp()} {_file_stamp(workspace.config_path)}"
        if stamps and index.setting("prices_stamp") != self._prices_stamp:
            self._update([])

    @property
    def problems(self) -> list[str]:
        unread = filter(os.path.exists, self._index.mostly_unread())
        return [*self._problems, *(f"{path} went mostly unread: its lines are not JSON." for path in unread)]

    def read(self, is_needed: Callable[[FoundLog], bool]) -> None:
        """Also reads the logs that these were forked from, so that no copy passes for an original."""
        if needed := list(filter(is_needed, self._changed)):
            self._changed = list(filterfalse(is_needed, self._changed))
            origins = self._update(needed)
            self.read(lambda log: any(origin in log.path for origin in origins))

    def _update(self, logs: list[FoundLog]) -> set[str]:
        from token_budget.spend.indexing import Indexer

        indexer = Indexer(self._index, self._workspace)
        self._problems += indexer.update(logs, self._prices_stamp, self._processes)
        return indexer.origins


@cache
def _installed_stamp() -> str:
    """Changes with any release of the prices or of this package, and is quicker to get than their versions."""
    spec = find_spec("genai_prices")
    return f"{_file_stamp((spec and spec.origin) or '')} {_file_stamp(__file__)}"


def _file_stamp(path: str | os.PathLike[str]) -> str:
    try:
        stat = os.stat(path)  # noqa: PTH116
    except OSError:
        return ""
    return f"{stat.st_size}:{stat.st_mtime_ns}:{stat.st_ctime_ns}"
