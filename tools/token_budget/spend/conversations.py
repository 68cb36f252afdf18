"""Holds a client's conversation to the caps that have been set for it. Plugins ask before every request.

Totals and prices are imported only once a cap is found, so that a check without one stays cheap.
"""

import re
from contextlib import nullcontext, suppress
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING

from token_budget.core.errors import TokenBudgetError
from token_budget.runtime.workspace import Workspace
from token_budget.spend import caps as stored
from token_budget.spend.verdict import ZERO, Allowance, Call, Verdict, decide, dollars, unchecked

if TYPE_CHECKING:
    from token_budget.spend.log_spend import ConversationSpend, LogSpend
    from token_budget.store.reservations import Reservations

ASSUMED_OUTPUT_TOKENS = 64_000
"""Held for a call without `max_output_tokens`. It can be generous, since a plugin waits when it is told `busy`."""

_LIKELY_CONTINUED_SECONDS = 7 * 86_400
_CAP_COMMAND = re.compile(r"/(?:token-budget:)?cap(?:\s+(.*?))?[.!]?", re.IGNORECASE)
_CAP_SENTENCE = re.compile(r"(?:please,? )?stop me at (\$[\d.,]*\d)(?:,? please)?[.!]?", re.IGNORECASE)


class ConversationGuard:
    def __init__(
        self, workspace: Workspace, conversation: str, log: Path | None = None, cap_command: str | None = None
    ) -> None:
        """`conversation` is the client's own id. `cap_command` is what the person types in the client to set a cap."""
        self.log = log
        self._workspace, self._conversation = workspace, conversation
        command = cap_command or f"token-budget cap --conversation {conversation}"
        self._remedy = f"To go on, type `{command} DOLLARS`, or `{command} off`."
        self._ids: tuple[str, ...] | None = None
        self._client_usd: Decimal | None = None
        self._earlier_usd = ZERO
        """What the log held beyond the client's figure when that was first seen, as after a fork or a new start."""
        self._has_reserved = False

    def check(self, client_cost_usd: Decimal | None = None, call: Call | None = None, agent: str = "") -> Verdict:
        """Whether a request may be sent. If `call` may, its cost is held for `agent` until `release`. Never raises."""
        stored.mark_watched(self._workspace, self._conversation)
        try:
            caps = self._caps()
            if caps == stored.Caps():
                return Verdict(spent_usd=client_cost_usd or ZERO)
            return self._verdict(caps, client_cost_usd, call, agent)
        except (TokenBudgetError, OSError) as error:
            return unchecked(error)

    def status(self, client_cost_usd: Decimal | None = None, with_day: bool = False) -> Verdict:
        """The figures to show. The day is totalled if it has a cap, or `with_day`. Never raises."""
        caps = None
        try:
            caps = self._caps()
            if caps == stored.Caps() and client_cost_usd is not None and not with_day:
                return Verdict(spent_usd=client_cost_usd)
            return self._verdict(caps, client_cost_usd, None, None, with_day)
        except (TokenBudgetError, OSError) as error:
            return Verdict(spent_usd=client_cost_usd or ZERO) if caps == stored.Caps() else unchecked(error)

    def release(self, agent: str = "") -> None:
        """Call `status` with the client's new figure first, so that the reply counts before its room is free."""
        if self._has_reserved:
            from token_budget.store.reservations import locked_reservations

            with suppress(TokenBudgetError), locked_reservations(self._workspace.data_folder) as reservations:
                reservations.free(self._reservation(agent))

    def set_cap(self, cap_usd: Decimal | None, client_cost_usd: Decimal | None = None) -> str:
        """For the person's own command, which the model cannot type. Returns what to tell them."""
        stored.set_conversation_cap(self._workspace, self._conversation, cap_usd)
        return self.describe(client_cost_usd)

    def describe(self, client_cost_usd: Decimal | None = None) -> str:
        now = self.status(client_cost_usd)
        if now.stop and now.remaining_usd is None:
            return str(now.reason)
        cap = "has no cap" if now.cap_usd is None else f"stops at {dollars(now.cap_usd)}"
        text = f"This conversation {cap}. It has cost ${now.spent_usd:,.2f} so far."
        if now.daily_cap_usd is not None:
            text += f" Today has cost ${now.daily_usd:,.2f}, and stops at {dollars(now.daily_cap_usd)}."
        return text

    def answer_prompt(self, prompt: str, client_cost_usd: Decimal | None = None) -> str | None:
        """The answer to a prompt that is nothing but a cap, such as `/cap 5` or `stop me at $5`. Else None."""
        prompt = prompt.strip()
        if len(prompt) > 100 or not (found := _CAP_COMMAND.fullmatch(prompt) or _CAP_SENTENCE.fullmatch(prompt)):
            return None
        try:
            if found[1]:
                return self.set_cap(stored.parse_cap(found[1]), client_cost_usd)
        except TokenBudgetError as error:
            return f"No cap was set. {error}"
        return self.describe(client_cost_usd)

    def _caps(self) -> stored.Caps:
        workspace = self._workspace
        if self._ids is None and self._has_log() and stored.count_conversation_caps(workspace):
            self._find_earlier_conversations()
        general = stored.general_caps(workspace)
        ids = (self._conversation, *(self._ids or ()))
        return general._replace(run_cap_usd=stored.conversation_cap(workspace, ids, general.run_cap_usd))

    def _find_earlier_conversations(self) -> None:
        """One that this conversation continues may have a cap."""
        from token_budget.spend.log_spend import open_log_lineage

        try:
            with open_log_lineage(stored.with_current_config(self._workspace)) as logs:
                self._logged(logs)
        except (TokenBudgetError, OSError):
            # Unknown, then. That stops work only if some conversation was given a cap lately.
            if stored.count_conversation_caps(self._workspace, within_seconds=_LIKELY_CONTINUED_SECONDS):
                raise

    def _verdict(
        self,
        caps: stored.Caps,
        client_usd: Decimal | None,
        call: Call | None,
        agent: str | None,
        with_day: bool = False,
    ) -> Verdict:
        """With no `agent`, nothing is about to be sent, so reservations are neither counted nor changed."""
        from token_budget.spend.log_spend import open_log_spend
        from token_budget.spend.totals import Spend, call_cost, held_cost
        from token_budget.store.reservations import locked_reservations

        workspace = stored.with_current_config(self._workspace)
        next_usd, no_price = call_cost(call, workspace.config)
        with_day = with_day or caps.daily_cap_usd is not None
        # Once the client's figure has been set against the log, it is enough for the conversation's own cap.
        reads_logs = with_day or (self._has_log() and not (client_usd and self._client_usd is not None))
        with (
            open_log_spend(workspace) if reads_logs else nullcontext() as logs,
            locked_reservations(workspace.data_folder) as reservations,
        ):
            logged = self._logged(logs) if logs else None
            logged_usd = logged.totals.cost_usd if logged else ZERO
            own = Allowance(caps.run_cap_usd, self._spent(logged_usd, client_usd), remedy=self._remedy)
            day = Allowance(caps.daily_cap_usd, remedy="To go on, raise it with `token-budget cap --daily DOLLARS`.")
            if logs and with_day:
                day = day._replace(spent_usd=self._today(logs, reservations, own.spent_usd, logged_usd))
            if call and agent is not None:
                self._free(reservations, agent)
                own = own._replace(held_usd=reservations.held_usd("conversation", self._conversation))
                day = day._replace(held_usd=reservations.held_usd())
            # Where the client keeps a running cost, that holds the cap even if we lack the model's price.
            unknown = Spend(unpriced=logged.unpriced).unknown_cost if logged and not client_usd else None
            verdict = decide(own, day, next_usd or ZERO, unknown or (no_price if client_usd is None else None))
            if call and agent is not None and not verdict.stop:
                held_usd = held_cost(call, ASSUMED_OUTPUT_TOKENS, workspace.config)
                reservations.hold(self._reservation(agent), "conversation", self._conversation, held_usd, {})
        return verdict

    def _spent(self, logged_usd: Decimal, client_usd: Decimal | None) -> Decimal:
        """A log lags and lacks summaries and side calls, while the client's figure lacks what came before its start."""
        known_usd = max(logged_usd, self._earlier_usd + (self._client_usd or ZERO))
        if client_usd is None:
            return known_usd
        if self._client_usd is None or not client_usd:  # Cline counts from zero in each run.
            self._earlier_usd, self._client_usd = max(ZERO, known_usd - client_usd), client_usd
        self._client_usd = max(self._client_usd, client_usd)  # Subagents' figures can arrive out of order.
        return max(known_usd, self._earlier_usd + self._client_usd)

    def _today(
        self, logs: "LogSpend", reservations: "Reservations", spent_usd: Decimal, logged_usd: Decimal
    ) -> Decimal:
        from token_budget.spend.reviews import spent_today

        if self.log:  # So that other conversations see what this one's log lacks.
            reservations.set_client_total(self.log, spent_usd if spent_usd > logged_usd else None)
        today = spent_today(stored.with_current_config(self._workspace), logs, reservations, self.log)
        return today.cost_usd + spent_usd - logged_usd

    def _logged(self, logs: "LogSpend") -> "ConversationSpend | None":
        if not (self.log and self._has_log()):
            return None
        logged = logs.conversation(self.log)
        if logged.totals.requests or len(logged.ids) > 1:  # Before that, a client may still be copying the old log.
            self._ids = logged.ids
        return logged

    def _has_log(self) -> bool:
        """A client writes it only after the first prompt."""
        return self.log is not None and self.log.exists() and self.log.stat().st_size > 0

    def _free(self, reservations: "Reservations", agent: str) -> None:
        if not self._has_reserved:  # What an earlier process held for this conversation ended with that process.
            reservations.free_all("conversation", self._conversation)
            self._has_reserved = True
        reservations.free(self._reservation(agent))

    def _reservation(self, agent: str) -> str:
        return f"{self._conversation}/{agent}"
