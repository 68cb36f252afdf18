"""What the plugins of all clients share: the settings, the conversation's caps, and telling the person once."""

import shlex
import shutil
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

from token_budget.clients.fields import as_usd
from token_budget.clients.installing import MODULE
from token_budget.clients.plugin_defaults import BUDGET_TOKENS, TARGET_SHARE
from token_budget.core.errors import InputError
from token_budget.core.transcript import Json
from token_budget.runtime.workspace import Workspace
from token_budget.spend.conversations import ConversationGuard
from token_budget.spend.verdict import Call, Verdict

CHARS_PER_TOKEN = 2
"""Low on purpose: it sizes text that a cap must cover before the provider has counted it."""


class LivePlugin:
    """One object serves one running client. A subclass names its events in `handlers`."""

    workspace: Workspace
    guard: ConversationGuard
    log: Path | None
    cap_command: str | None = None
    """What the person types in the client to change the cap."""

    def __init__(self, workspace: Workspace) -> None:
        self.handlers: Mapping[str, Callable[[Json], Json | None]] = {}
        self.model: str | None = None
        self._base, self._config_stamp = workspace, 0
        self._session: Json = {}
        self._highest_usd = Decimal(0)
        self._told: set[str] = set()
        self._notices: list[str] = []
        self._is_capped = self._is_warm = False

    def reply(self, event: Json) -> Json:
        """Never raises. After a failure there is no `answer`, and the client goes on as it would without us."""
        reply: Json = {}
        try:
            self._follow(event["session"])
            if event["event"] not in self.handlers:
                raise InputError("The plugin is of another version. Run `token-budget install` again.")
            if (answer := self.handlers[event["event"]](event)) is not None:
                reply["answer"] = answer
        except Exception as error:
            self.warn_once(f"Not compacting or shrinking while this lasts: {error or type(error).__name__}")
        if self._notices:
            reply["notice"] = "\n".join(self._notices)
            self._notices.clear()
        return reply | {"is_capped": self._is_capped}

    def warm_up(self) -> None:
        """Loads the tokenizer and the strategies while the model writes its first reply, so that no cut waits."""
        if self._is_warm or not self.model:
            return
        self._is_warm = True
        from token_budget.conversation.compaction import CompactionOptions, compact_history
        from token_budget.conversation.loading import load_history
        from token_budget.store.retention import erase_expired

        with suppress(Exception):  # Whatever is wrong will be told when it matters.
            erase_expired(self.workspace)
            messages = [{"role": "user", "content": "Hello"}]
            history = load_history(messages=messages, model=self.model, workspace=self.workspace)
            compact_history(history, CompactionOptions(budget_tokens=BUDGET_TOKENS, dry_run=True), self.workspace)

    def open_conversation(self, session: Json) -> None:
        self._highest_usd = Decimal(0)
        self.log = Path(session["log"]) if session.get("log") else None
        self.guard = ConversationGuard(self.workspace, session["id"], self.log, self.cap_command)

    def say(self, text: str) -> None:
        self._notices.append(text)

    def warn_once(self, text: str) -> None:
        if text not in self._told:
            self._told.add(text)
            self.say(text)

    def budget_tokens(self, client_tokens: int | None) -> int:
        """Never later than the client itself would compact."""
        budget_tokens = self.workspace.config.live.budget_tokens or BUDGET_TOKENS
        return min(budget_tokens, client_tokens or budget_tokens)

    def target_tokens(self, budget_tokens: int) -> int:
        wanted = self.workspace.config.live.target_tokens
        return wanted if wanted and wanted < budget_tokens else int(budget_tokens * TARGET_SHARE)

    def admit(self, call: Call, cost_usd: Decimal | None, agent: str) -> Verdict:
        """Reserves the request's cost, until `guard.release(agent)`."""
        self.model = call.model
        return self._noted(self.guard.check(self._latest(cost_usd), call, agent))

    def spend(self, cost_usd: Decimal | None, with_day: bool = False) -> Verdict:
        return self._noted(self.guard.status(self._latest(cost_usd), with_day))

    def _latest(self, cost_usd: Decimal | None) -> Decimal | None:
        """Parallel agents read the client's running cost before they queue, so an older figure can come later."""
        if cost_usd is not None:
            self._highest_usd = cost_usd = max(cost_usd, self._highest_usd)
        return cost_usd

    def _noted(self, verdict: Verdict) -> Verdict:
        self._is_capped = verdict.stop or verdict.cap_usd is not None or verdict.daily_cap_usd is not None
        if verdict.reason and not shutil.which("token-budget"):  # The remedy must be a command that can be typed.
            command = shlex.join([sys.executable, "-m", MODULE])
            return replace(verdict, reason=verdict.reason.replace("`token-budget ", f"`{command} "))
        return verdict

    def _follow(self, session: Json) -> None:
        """Moves on to another conversation, or to settings that have changed."""
        path = self._base.config_path
        stamp = path.stat().st_mtime_ns if path.exists() else 0
        if (session, stamp) != (self._session, self._config_stamp):
            self.workspace = replace(self._base, project=Path(session["project"]), conversation=session["id"])
        if session != self._session:
            self.open_conversation(session)
        self._session, self._config_stamp = session, stamp


def reported_usd(value: object) -> Decimal | None:
    usd = as_usd(value)
    return None if usd is None else Decimal(str(usd))


def against_cap(spent_usd: Decimal | None, cap_usd: Decimal | None) -> str:
    spent = "an unknown amount" if spent_usd is None else f"${spent_usd:,.2f}"
    return spent if cap_usd is None else f"{spent} of ${cap_usd:,.2f}"
