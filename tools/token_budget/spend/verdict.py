"""Decides whether work goes on, from what is spent, what is reserved and the caps."""

from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

from token_budget.core.errors import TokenBudgetError

ZERO = Decimal(0)


class CapReachedError(TokenBudgetError):
    """A cap stops the next call, or is set and cannot be checked."""


class Call(NamedTuple):
    """A request that is about to be sent."""

    model: str
    input_tokens: int
    """The whole prompt, cached part included."""
    output_tokens: int = 0
    """Zero if unknown. The call goes ahead only if this much output fits under the caps."""
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    max_output_tokens: int | None = None
    """The output that its reservation holds against other calls."""


class Allowance(NamedTuple):
    """One cap, and how much of it is taken."""

    cap_usd: Decimal | None = None
    spent_usd: Decimal = ZERO
    held_usd: Decimal = ZERO
    """Reserved by calls in flight."""
    remedy: str = ""
    """Added to the reason for a stop, such as how the person can raise the cap."""


@dataclass(frozen=True)
class Verdict:
    reason: str | None = None
    """Why work must stop, in words for the person."""
    busy: bool = False
    """Only other calls in flight are in the way, so it is worth asking again when they end."""
    spent_usd: Decimal = ZERO
    cap_usd: Decimal | None = None
    daily_usd: Decimal = ZERO
    daily_cap_usd: Decimal | None = None
    remaining_usd: Decimal | None = None
    """Under the nearer cap, less what other calls have reserved."""
    reservation: str | None = None

    @property
    def stop(self) -> bool:
        return self.reason is not None

    def raise_if_stop(self) -> None:
        if self.reason is not None:
            raise CapReachedError(self.reason)


def decide(own: Allowance, day: Allowance, next_usd: Decimal = ZERO, unknown: str | None = None) -> Verdict:
    """`own` is the run or conversation. `unknown` says why some of its cost is not known, which also stops it."""
    caps = [(name, each.cap_usd, each) for name, each in (("run", own), ("daily", day)) if each.cap_usd is not None]
    final, busy = [], []
    for name, cap_usd, (_, spent_usd, held_usd, remedy) in caps:
        cap, spent = f"{name} cap of {dollars(cap_usd)}", f"{dollars(spent_usd)} spent"
        if spent_usd >= cap_usd:
            final.append(f"The {cap} is reached: {spent}. {remedy}".rstrip())
        elif spent_usd + next_usd > cap_usd:
            final.append(f"The next call ({dollars(next_usd)}) would pass the {cap}: {spent}. {remedy}".rstrip())
        elif spent_usd + held_usd >= cap_usd or spent_usd + held_usd + next_usd > cap_usd:
            busy.append(f"Calls in flight hold the rest of the {cap}: {spent}, {dollars(held_usd)} reserved.")
    if caps and unknown:
        final.append(unknown)
    return Verdict(
        reason=next(iter(final + busy), None),
        busy=bool(busy) and not final,
        spent_usd=own.spent_usd,
        cap_usd=own.cap_usd,
        daily_usd=day.spent_usd,
        daily_cap_usd=day.cap_usd,
        remaining_usd=min((max(ZERO, usd - each.spent_usd - each.held_usd) for _, usd, each in caps), default=None),
    )


def unchecked(cause: Exception) -> Verdict:
    return Verdict(f"A spending cap is set, but cannot be checked. {cause}")


def dollars(amount: Decimal) -> str:
    """In cents, but with three digits of an amount that cents would blur, such as $0.0123 or a cap of $0.125."""
    if amount >= 1 or amount == round(amount, 2) or (amount >= Decimal("0.1") and amount != round(amount, 3)):
        return f"${amount:,.2f}"
    return f"${round(amount, 2 - amount.adjusted()).normalize():f}"
