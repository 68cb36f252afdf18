"""Periods of local time, each as its first moment and the first moment after it."""

import re
from datetime import date, datetime, time, timedelta

from token_budget.core.errors import InputError

Period = tuple[datetime | None, datetime | None]


def period_named(name: str) -> Period:
    """Any of the forms that the error lists. Weeks start on Monday, and a period that includes today has no end."""
    start, separator, end = " ".join(name.lower().replace("_", " ").split()).partition("..")
    try:
        first, after = _days(start.strip())[0], _days((end if separator else start).strip())[1]
        if not (first and after and first >= after):
            return _midnight(first), _midnight(after)
    except (ValueError, OverflowError, OSError):
        pass
    today = date.today()
    raise InputError(
        f"{name[:40]!r} is not a period. Give today, yesterday, week, last week, month, last month, 7d, all, "
        f"{today}, {today:%Y-%m} or FIRST..LAST."
    )


def _days(name: str) -> tuple[date | None, date | None]:
    today = date.today()
    monday, first_of_month = today - timedelta(today.weekday()), today.replace(day=1)
    named = {
        "all": (None, None),
        "today": (today, None),
        "yesterday": (today - timedelta(1), today),
        "week": (monday, None),
        "last week": (monday - timedelta(7), monday),
        "month": (first_of_month, None),
        "last month": ((first_of_month - timedelta(1)).replace(day=1), first_of_month),
    }
    if days := named.get(name.removeprefix("this ")):
        return days
    if count := re.fullmatch(r"(?:last )?([1-9]\d*) ?d(?:ays?)?", name):
        return today - timedelta(int(count[1]) - 1), None
    if re.fullmatch(r"\d{4}-\d\d", name):
        first = date.fromisoformat(f"{name}-01")
        return first, (first + timedelta(31)).replace(day=1)
    day = date.fromisoformat(name)
    return day, day + timedelta(1)


def _midnight(day: date | None) -> datetime | None:
    # Built from the date, since the offset from UTC may change during the day.
    return datetime.combine(day, time.min).astimezone() if day else None
