"""What a conversation or a period has cost, set against the caps, for the assistant or a person who asks."""

from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from token_budget.clients.bill import BilledReply
from token_budget.clients.listing import all_logs
from token_budget.clients.locating import CURRENT, locate_log
from token_budget.core.errors import InputError, TokenBudgetError
from token_budget.runtime.workspace import Workspace
from token_budget.spend import caps as stored
from token_budget.spend.caps import Caps
from token_budget.spend.log_spend import ConversationSpend, LogSpend, open_log_spend
from token_budget.spend.periods import period_named
from token_budget.spend.totals import Spend, Standing, call_cost, left_out_today, priced_ledger
from token_budget.spend.verdict import ZERO, Allowance, Call, Verdict, decide, dollars
from token_budget.store.ledger import Totals
from token_budget.store.reservations import Reservations, has_reservations, locked_reservations

_SHOWN = 5
_ONLY_A_DEFAULT = "That cap is a default, which nobody set: it is only advice, and work may go on."


class ConversationReview(NamedTuple):
    standing: Standing
    client_cost_usd: Decimal | None
    is_enforced: bool


def spent_today(
    workspace: Workspace, logs: LogSpend, reservations: Reservations | None, own_log: Path | None = None
) -> Totals:
    """Every client's logs, the ledger, and what running clients have told a plugin but not yet logged.

    The caller adds what `own_log` lacks, since it has totalled that log already.
    """
    midnight, _ = period_named("today")
    totals = Totals()
    if reservations and midnight:
        for log, told_usd in reservations.client_totals(midnight).items():
            if log == own_log:
                continue
            if log.exists() and (unlogged_usd := told_usd - logs.conversation(log).totals.cost_usd) > 0:
                totals = totals.plus(Totals(cost_usd=unlogged_usd))
            else:
                reservations.set_client_total(log, None)
    return totals.plus(logs.period(midnight).totals).plus(_only_in_ledger(workspace, logs, midnight))


def review_conversation(
    workspace: Workspace, log: Path | Sequence[BilledReply], given: Caps, call: Call, is_assistants: bool
) -> ConversationReview:
    """The assistant's run cap is kept, and none of its caps can exceed one that is set. Others' hold for this check."""
    with open_log_spend(workspace) as logs:
        logged = logs.conversation(log) if isinstance(log, Path) else logs.replies(log)
        today = _today(workspace, logs)
    # Models often fill an optional number with 0, and a saved cap of nothing would end the conversation.
    if is_assistants and logged.ids and given.run_cap_usd:
        stored.lower_conversation_cap(workspace, logged.ids, given.run_cap_usd)
    general = stored.general_caps(workspace)
    held = general._replace(run_cap_usd=stored.conversation_cap(workspace, logged.ids, general.run_cap_usd))
    chosen = (given.at_most(held) if is_assistants else given).otherwise(held)
    caps = chosen.otherwise(stored.default_caps(workspace))
    is_watched = bool(logged.ids) and stored.is_watched(workspace, logged.ids[0])

    spend = Spend(logged.by_model, logged.unpriced, logged.iterations, logged.first_prompt_tokens, logged.latest)
    next_usd, no_price = call_cost(spend.with_model(call, workspace.config), workspace.config)

    def under(limits: Caps) -> Verdict:
        own, day = map(Allowance, limits, (spend.totals.cost_usd, today.cost_usd))
        return decide(own, day, next_usd or ZERO, spend.unknown_cost or no_price)

    verdict = under(caps)
    # A cap that somebody chose is the reason to give, even where a default was reached as well.
    if reason := under(chosen).reason:
        verdict = replace(verdict, reason=reason)
    elif verdict.stop:
        verdict = replace(verdict, reason=f"{verdict.reason} {_ONLY_A_DEFAULT}")
    warnings = [
        *_cap_notes(given, held, is_assistants, is_watched),
        *spend.warnings(),
        *_log_notes(logged),
        *([] if spend.unpriced else left_out_today(today.unpriced_requests)),
    ]
    is_enforced = is_watched and held.run_cap_usd == caps.run_cap_usd
    return ConversationReview(Standing(spend, verdict, next_usd, warnings), logged.client_cost_usd, is_enforced)


def review_period(workspace: Workspace, period: str, given: Caps) -> tuple[Standing, Decimal]:
    """All clients' logs of the period, and apart from them what the ledger holds. Only a set daily cap applies."""
    since, until = period_named(period)
    with open_log_spend(workspace) as logs:
        logged, today = logs.period(since, until), _today(workspace, logs)
        recorded_usd = _only_in_ledger(workspace, logs, since, until).cost_usd
    caps = given.otherwise(stored.general_caps(workspace))
    verdict = decide(Allowance(), Allowance(caps.daily_cap_usd, today.cost_usd))
    # The problems name other projects' logs, which only the command line may show.
    warnings = ["Some logs could not be read whole: see `token-budget report`."] if logged.problems else []
    if unpriced := logged.totals.unpriced_requests:
        warnings.append(f"The cost leaves out {unpriced:,} request(s) without a price.")
    return Standing(Spend(logged.by_model, logged.unpriced), verdict, None, warnings), recorded_usd


def with_logs_of_today(workspace: Workspace, standing: Standing) -> Standing:
    """For whoever asks what was spent, and names no run. The logs are shown, and stop no run."""
    with suppress(TokenBudgetError), open_log_spend(workspace) as logs:
        today_usd = _today(workspace, logs).cost_usd
        if (logged_usd := today_usd - standing.verdict.daily_usd) > 0:
            note = f"Clients' chats cost {dollars(logged_usd)} today. They count against no run's caps."
            verdict = replace(standing.verdict, daily_usd=today_usd)
            return standing._replace(verdict=verdict, warnings=[note, *standing.warnings])
    return standing


def conversation_ids(workspace: Workspace, name: str) -> tuple[str, ...]:
    """The ids of a conversation and of those that it continues. Empty if `name` fits none.

    `name` is `current`, the path of a log, an id or the start of one.
    """
    with open_log_spend(workspace) as logs:
        if name.lower() == CURRENT or Path(name).is_file():
            return logs.conversation(locate_log(Path(name), workspace)).ids
        paths = (log.path for log in all_logs([]) if name.lower() in log.path.lower())
        found = {ids[0]: ids for path in paths if (ids := logs.conversation(Path(path)).ids)}
    fitting = [name] if name in found else sorted(id for id in found if id.lower().startswith(name.lower()))
    if len(fitting) > 1:
        raise InputError(
            f"{len(fitting):,} conversations start with {name!r}, such as {fitting[0]}. Give more of the id."
        )
    return found[fitting[0]] if fitting else ()


def unsaved_note(name: str, cap_usd: Decimal) -> str:
    """`name` is `run` or `daily`."""
    command = "token-budget cap --daily" if name == "daily" else "token-budget cap"
    return f"The {name} cap of {dollars(cap_usd)} is not saved: it held for this check only. `{command}` sets one."


def _only_in_ledger(
    workspace: Workspace, logs: LogSpend, since: datetime | None, until: datetime | None = None
) -> Totals:
    """A gateway records requests that its client logs too. Call this after the period's logs have been read."""
    with priced_ledger(workspace) as ledger:
        if ledger is None:
            return Totals()
        totals, replies = ledger.period(since, until), ledger.replies(since, until)
    logged = logs.priced_among([id for id, _ in replies])
    twice = [usd for id, usd in replies if id in logged]
    twice_usd = sum((Decimal(usd) for usd in twice if usd), ZERO)
    return totals.plus(Totals(unpriced_requests=-twice.count(None), cost_usd=-twice_usd))


def _today(workspace: Workspace, logs: LogSpend) -> Totals:
    folder = workspace.data_folder
    with locked_reservations(folder) if has_reservations(folder) else nullcontext() as reservations:
        return spent_today(workspace, logs, reservations)


def _log_notes(logged: ConversationSpend) -> list[str]:
    notes = list(logged.problems[:_SHOWN]) + ([] if logged.totals.requests else ["This log records no usage."])
    if models := sorted(logged.priced_by_client)[:_SHOWN]:
        notes.insert(0, f"No price is known for {', '.join(models)}, so the client's own figures are used.")
    return notes


def _cap_notes(given: Caps, held: Caps, is_assistants: bool, is_watched: bool) -> list[str]:
    """Say what became of the caps in the arguments, and whether anything will really stop the conversation."""
    notes = []
    for name, asked_usd, held_usd in zip(("run", "daily"), given, held, strict=True):
        if asked_usd is None or asked_usd == held_usd:
            continue
        if is_assistants and held_usd is not None and asked_usd > held_usd:
            notes.append(f"The {name} cap stays at {dollars(held_usd)}. Only the user can raise it.")
        else:
            notes.append(unsaved_note(name, asked_usd))
    if given.run_cap_usd is not None and given.run_cap_usd == held.run_cap_usd:
        notes.append(f"This conversation's cap of {dollars(given.run_cap_usd)} is saved. Only the user can raise it.")
    if held != Caps() and not is_watched:
        notes.append(
            "Nothing enforces the cap, as no token-budget plugin is running in this conversation. Tell the user "
            "(`token-budget install` adds one); until then, check as you work and obey `stop`."
        )
    return notes
