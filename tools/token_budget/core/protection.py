"""Which messages must survive compaction, and why."""

from collections.abc import Collection, Iterable, Sequence
from typing import Literal

from token_budget.core.conventions import Conventions
from token_budget.core.draft import ADDED, Draft
from token_budget.core.groups import Group
from token_budget.core.markers import is_note
from token_budget.core.repair import awaits_results
from token_budget.core.transcript import Message

Protection = Literal["instructions", "task", "latest"]
DEFAULT_PROTECTION: tuple[Protection, ...] = ("instructions", "task", "latest")
PINNED = "pinned"


def protected_origins(
    draft: Draft,
    groups: Sequence[Group],
    protect: Collection[Protection],
    pinned: Iterable[int],
    conventions: Conventions,
) -> dict[int, str]:
    """The reason for each protected message, by its index in the input."""
    messages = [entry.message for entry in draft]
    users = [position for position, message in enumerate(messages) if _is_users_turn(message)]
    last, person_wrote = last_group(groups), conventions.person_wrote
    claims: dict[str, Iterable[int]] = {
        "provider state": (position for position, message in enumerate(messages) if message.has("state")),
        "the final call": last.positions if last and awaits_results(last, messages) else (),
    }
    if "latest" in protect:
        person = next(([position] for position in reversed(users) if person_wrote(messages[position])), [])
        claims["latest"] = (*users[-1:], *person, *(last.positions if last else ()))
    if "task" in protect:
        first = next((number for number, position in enumerate(users) if person_wrote(messages[position])), 0)
        claims["task"] = users[: first + 1]
    if "instructions" in protect:
        claims["instructions"] = (position for position, m in enumerate(messages) if m.role == "system" and m.parts)
    reasons = {draft[position].origin: reason for reason, positions in claims.items() for position in positions}
    reasons.pop(ADDED, None)
    return reasons | dict.fromkeys(pinned, PINNED)


def last_group(groups: Sequence[Group]) -> Group | None:
    """The group of the newest message that is not an instruction."""
    return max(
        (group for group in groups if group.kind != "system"), key=lambda group: group.positions[-1], default=None
    )


def turn_opening(messages: Sequence[Message]) -> int | None:
    """The position of the model's first message in a tool loop that is still going on."""
    opening = None
    for position in reversed(range(len(messages))):
        message = messages[position]
        # The provider's own summary starts the history afresh, and hides whatever is put ahead of it.
        if opens_turn(message) or (message.role == "assistant" and message.has("state")):
            break
        if message.role == "assistant":
            opening = position
    return opening


def opens_turn(message: Message) -> bool:
    return message.role == "user" and not message.has("result")


def _is_users_turn(message: Message) -> bool:
    return message.role == "user" and any(part.kind != "result" for part in message.parts) and not is_note(message)
