"""Holds a run, whose calls a program records in the ledger, to its caps."""

import secrets
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from decimal import Decimal
from typing import NamedTuple

from token_budget.core.errors import FileError, TokenBudgetError, UnknownModelError
from token_budget.pricing.cost import Pricer, left_out
from token_budget.pricing.usage import Usage, checked_usage, usage_from_figures
from token_budget.pricing.usage_figures import usage_figures
from token_budget.runtime.workspace import Workspace, opaque_name
from token_budget.spend.caps import Caps, default_caps, general_caps, with_current_config
from token_budget.spend.periods import period_named
from token_budget.spend.totals import (
    Standing,
    call_cost,
    held_cost,
    left_out_today,
    price_late,
    priced_ledger,
    spend_of_run,
    totals_of,
)
from token_budget.spend.verdict import ZERO, Allowance, Call, Verdict, decide, unchecked
from token_budget.store.ledger import Ledger, RecordedRequest, Totals, writing_ledger
from token_budget.store.reservations import has_reservations, locked_reservations

ASSUMED_OUTPUT_TOKENS = 8_192
"""Held for a call whose output is unknown, unless the run has had a longer reply."""
_POLL_SECONDS = 0.1
_USAGE_FIELDS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")


class Recorded(NamedTuple):
    request: RecordedRequest
    is_duplicate: bool
    standing: Standing


@dataclass(frozen=True)
class RunGuard:
    """Each cap is the one given here, else the one that the person set, else none."""

    workspace: Workspace
    run: str | None = None
    """None for this project's run of today."""
    run_cap_usd: Decimal | float | None = None
    daily_cap_usd: Decimal | float | None = None
    default_caps: bool = False
    """Whether the config's default caps apply where none is set."""

    @property
    def name(self) -> str:
        if self.run is not None:
            return self.run
        return f"{datetime.now().date()}-{opaque_name(str(self.workspace.repository))[:8]}"

    @property
    def is_capped(self) -> bool:
        try:
            return self._caps() != Caps()
        except TokenBudgetError:
            return True

    def check(self, call: Call | None = None) -> Verdict:
        """Never raises: if a cap is set and cannot be checked, that is the reason to stop."""
        return self._verdict(call, reserve=False)

    def reserve(self, call: Call, wait_seconds: float = 0) -> Verdict:
        """Like `check`, and if the call may go ahead, its cost is held until `settle` or `release`."""
        deadline = time.monotonic() + wait_seconds
        while (verdict := self._verdict(call, reserve=True)).busy and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
        return verdict

    def settle(self, reservation: str | None, model: str, usage: object, request_id: str | None = None) -> Verdict:
        """Record a finished call and free its reservation. Without `usage`, what was reserved is charged."""
        if usage is None and reservation:
            with locked_reservations(self.workspace.data_folder) as reservations:
                usage = reservations.figures(reservation)
        if usage is None:
            return self.check()
        return self.record(model, usage, request_id, reservation).standing.verdict

    def release(self, reservation: str | None) -> None:
        if reservation and has_reservations(self.workspace.data_folder):
            with locked_reservations(self.workspace.data_folder) as reservations:
                reservations.free(reservation)

    def for_reservation(self, reservation: str | None) -> "RunGuard":
        """Where no run is named, a call counts in the run that it was reserved for."""
        if self.run is None and reservation and has_reservations(self.workspace.data_folder):
            with suppress(FileError), locked_reservations(self.workspace.data_folder) as reservations:
                return replace(self, run=reservations.owner(reservation, "run"))
        return self

    def standing(self, call: Call | None = None, reserve: bool = False) -> Standing:
        """The run's totals and the verdict. Unlike `check`, it raises if the ledger or the config is unusable."""
        workspace, run = with_current_config(self.workspace), self.name
        if call and not call.model:
            with priced_ledger(workspace) as ledger:
                call = spend_of_run(ledger, run, workspace.config).with_model(call, workspace.config)
        cost = call_cost(call, workspace.config)  # Before the lock, since the first price takes a while to load.
        if not (reserve or has_reservations(workspace.data_folder)):
            with priced_ledger(workspace) as ledger:
                return self._standing(workspace, ledger, run, cost)
        with locked_reservations(workspace.data_folder) as reservations, priced_ledger(workspace) as ledger:
            held = reservations.held_usd("run", run), reservations.held_usd("run")
            standing = self._standing(workspace, ledger, run, cost, held)
            if not (reserve and call) or standing.verdict.stop:
                return standing
            assumed_tokens = max(ASSUMED_OUTPUT_TOKENS, ledger.most_output_tokens(run) if ledger else 0)
            reservation, held_usd = secrets.token_hex(8), held_cost(call, assumed_tokens, workspace.config)
            expected = {name: tokens for name, tokens in call._asdict().items() if name in _USAGE_FIELDS}
            reservations.hold(reservation, "run", run, held_usd, expected, not _answers_another_process(workspace))
        return standing._replace(verdict=replace(standing.verdict, reservation=reservation))

    def record(
        self, model: str, usage: object, request_id: str | None, reservation: str | None, batch: bool = False
    ) -> Recorded:
        workspace, run, now = with_current_config(self.workspace), self.name, datetime.now(UTC)
        figures = usage_figures(usage) | ({"service_tier": "batch"} if batch else {})
        used, cost_usd = checked_usage(figures), None
        warnings = _usage_warnings(used)
        with suppress(UnknownModelError):
            cost = Pricer(workspace.config).price(model, used, now)
            cost_usd = cost.total_usd
            warnings += left_out(used, cost.prices)
        request = RecordedRequest(now, model, used.input_tokens, cost_usd, figures)
        with writing_ledger(workspace.data_folder) as ledger:
            earlier = ledger.find(run, request_id)
            if earlier is None:
                ledger.add(run, request_id, request, totals_of(used, cost_usd))
            price_late(ledger, workspace.config)
            request = ledger.find(run, request_id) or request
        # The call is on record now. An error from here on would make the caller record it twice.
        with suppress(FileError):
            self.release(reservation)  # Not sooner, or other workers would count the money nowhere.
        if earlier and (earlier.model, usage_from_figures(earlier.figures)) != (model, used):
            warnings.append("This request_id was recorded before with other usage. The first record stands.")
        with priced_ledger(workspace) as current:
            standing = self._standing(workspace, current, run, (None, None))
        standing.warnings.extend(warnings)
        return Recorded(request, earlier is not None, standing)

    def _verdict(self, call: Call | None, reserve: bool) -> Verdict:
        if reserve and not self.is_capped:
            return Verdict()
        try:
            return self.standing(call, reserve).verdict
        except TokenBudgetError as error:
            return unchecked(error) if self.is_capped else Verdict()

    def _standing(
        self,
        workspace: Workspace,
        ledger: Ledger | None,
        run: str,
        next_cost: tuple[Decimal | None, str | None],
        held_usd: tuple[Decimal, Decimal] = (ZERO, ZERO),
    ) -> Standing:
        spend, (next_usd, no_price) = spend_of_run(ledger, run, workspace.config), next_cost
        today = ledger.period(period_named("today")[0]) if ledger else Totals()
        try:
            caps = self._caps()
        except FileError as error:
            verdict = replace(unchecked(error), spent_usd=spend.totals.cost_usd, daily_usd=today.cost_usd)
        else:
            own = Allowance(caps.run_cap_usd, spend.totals.cost_usd, held_usd[0])
            day = Allowance(caps.daily_cap_usd, today.cost_usd, held_usd[1])
            verdict = decide(own, day, next_usd or ZERO, spend.unknown_cost or no_price)
        warnings = spend.warnings() + ([] if spend.unpriced else left_out_today(today.unpriced_requests))
        return Standing(spend, verdict, next_usd, warnings)

    def _caps(self) -> Caps:
        given = Caps(*(None if usd is None else Decimal(str(usd)) for usd in (self.run_cap_usd, self.daily_cap_usd)))
        caps = given.otherwise(general_caps(self.workspace))
        return caps.otherwise(default_caps(self.workspace)) if self.default_caps else caps


def _answers_another_process(workspace: Workspace) -> bool:
    """The command line and the MCP server may well end while their caller's request is in flight."""
    return workspace.standard_input is not None or workspace.roots is not None


def _usage_warnings(usage: Usage) -> list[str]:
    if not usage.unexplained_tokens:
        return []
    return [
        f"The total is {usage.unexplained_tokens:,} tokens more than its parts. They are priced as output, "
        "which is how Gemini's hidden thinking shows."
    ]
