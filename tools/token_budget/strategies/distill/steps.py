"""Pairs calls with their output in a harness that sends both as plain messages."""

import re
from itertools import pairwise

from token_budget.core.calls import one_line
from token_budget.core.history import History
from token_budget.core.markers import is_note

_FENCED_LINE = re.compile(r"^```\w*\n(.+)", re.MULTILINE)


def text_results(history: History) -> frozenset[int]:
    """The groups that hold, in the user's name, the output of a call that the group before wrote as text."""
    if any(group.exchanges for group in history.groups):
        return frozenset()
    return frozenset(
        group.id
        for before, group in pairwise(history.groups)
        if (before.kind, group.kind) == ("assistant_text", "user")
        and not is_note(message := history.messages[group.positions[0]])
        and not history.conventions.person_wrote(message)
    )


def text_subject(history: History, result: int, max_chars: int) -> str:
    """The command in the call's last code block or, without one, the words that open its result."""
    call, output = (history.messages[history.groups[group].positions[-1]].text for group in (result - 1, result))
    commands = _FENCED_LINE.findall(call)
    return one_line(commands[-1] if commands else output.partition("\n")[0], max_chars)
