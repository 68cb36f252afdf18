"""Holds a Claude Code conversation to its caps."""

import hashlib
import os
import re
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING

from token_budget.runtime.files import make_private_folder
from token_budget.runtime.workspace import Workspace

if TYPE_CHECKING:
    from token_budget.spend.totals import Spend

_CAP_REQUEST = re.compile(r"(?:/(?:token-budget:)?cap\s+\$?|stop me at \$)(\d{1,9}(?:\.\d{1,4})?)[.!]?", re.IGNORECASE)
_REMEDY = "To go on, raise this conversation's cap with /token-budget:cap DOLLARS, or change"


def requested_cap(prompt: str) -> Decimal | None:
    found = _CAP_REQUEST.fullmatch(prompt.strip())
    return Decimal(found[1]) if found else None


class SpendGuard:
    def __init__(self, log: Path, workspace: Workspace) -> None:
        self._log, self._workspace = log, workspace
        name = hashlib.sha256(os.fsencode(log.name)).hexdigest()[:32]
        self._cap_path = workspace.data_folder / "conversations" / f"{name}.cap"

    @property
    def cap_usd(self) -> Decimal | None:
        """The cap that the person set for this conversation, in the place of the configured one."""
        return Decimal(self._cap_path.read_text()) if self._cap_path.exists() else None

    def set_cap(self, cap_usd: Decimal) -> str:
        """Returns what to tell the person."""
        make_private_folder(self._workspace.data_folder)
        draft = make_private_folder(self._cap_path.parent) / f"{self._cap_path.stem}.{os.getpid()}"
        draft.write_text(str(cap_usd))
        draft.replace(self._cap_path)
        spent_usd = self._spend().totals.cost_usd
        return f"token-budget: this conversation stops at ${cap_usd:,}. It has cost ${spent_usd:,.2f} so far."

    def stop_reason(self) -> str | None:
        from token_budget.spend.totals import caps_usd

        reason = self._spend().stop_reason(*caps_usd(self._workspace.config, self.cap_usd, None))
        return reason and f"token-budget: {reason} {_REMEDY} {self._workspace.config_path}."

    def _spend(self) -> "Spend":
        from token_budget.clients.reading import read_log
        from token_budget.runtime.files import read_bytes
        from token_budget.runtime.json_files import parse_document
        from token_budget.spend.totals import spend_of_log

        data = read_bytes(self._log) if self._log.exists() else b""  # The client writes it after the first prompt.
        log = read_log(self._log, parse_document(data, str(self._log))) if data else None
        return spend_of_log(log.replies if log else (), self._workspace)
