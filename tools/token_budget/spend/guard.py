"""The classic hook's view of `ConversationGuard`."""

import re
from decimal import Decimal
from pathlib import Path

from token_budget.runtime.workspace import Workspace
from token_budget.spend.conversations import ConversationGuard

_CAP_REQUEST = re.compile(r"(?:/(?:token-budget:)?cap\s+\$?|stop me at \$)(\d{1,9}(?:\.\d{1,4})?)[.!]?", re.IGNORECASE)


def requested_cap(prompt: str) -> Decimal | None:
    found = _CAP_REQUEST.fullmatch(prompt.strip())
    return Decimal(found[1]) if found else None


class SpendGuard(ConversationGuard):
    cap_usd = None

    def __init__(self, log: Path, workspace: Workspace) -> None:
        super().__init__(workspace, log.stem, log, "/token-budget:cap")

    def stop_reason(self) -> str | None:
        return self.check().reason
