"""Periods of local time, each as its first moment and the first moment after it."""

from datetime import date, datetime, time, timedelta

from token_budget.core.errors import InputError

Period = tuple[datetime | None, datetime | None]


def period_named(name: str) -> Period:
    """`today`, `yesterday`, this `week` from Monday, this `month`, `all`, or a date such as 2026-11-02."""
    today, word = date.today(), name.strip().lower()
    if word == "all":
        return None, None
    if word in ("week", "month"):
        return _midnight(today - timedelta(today.weekday() if word == "week" else today.day - 1)), None
    try:
        day = {"today": today, "yesterday": today - timedelta(1)}.get(word) or date.fromisoformat(word)
        return _midnight(day), None if word == "today" else _midnight(day + timedelta(1))
    except (ValueError, OverflowError, OSError):
        raise InputError(
            f"{name[:40]!r} is neither a date such as {today}, nor today, yesterday, week, month or all."
        ) from None


def _midnight(day: date) -> datetime:
    # Built from the date, since the offset from UTC may change during the day.
    return datetime.combine(day, time.min).astimezone()
