"""Splits a history into its smallest removable units."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from token_budget.core.transcript import ANY_CALL, Message, Part

GroupKind = Literal["system", "user", "assistant_text", "tool_call"]


class Spot(NamedTuple):
    """A part's place: the message's position in the history, and the part's in the message."""

    position: int
    part: int


class Exchange(NamedTuple):
    call: Spot
    result: Spot | None


class Group(NamedTuple):
    id: int
    """Its index in the list of groups."""
    kind: GroupKind
    positions: tuple[int, ...]
    exchanges: tuple[Exchange, ...]
    """Each call once, with its last result."""
    updates: tuple[Exchange, ...] = ()
    """The earlier results of calls that have several, in order."""
    anchored: bool = False
    """Something outside the group needs it, so its results may be shortened but it cannot be removed.

    It has a call that is still running, loads a tool that another group calls, or answers a call that is not shown.
    """


_Answer = tuple[Spot, Spot]
_Answers = dict[Spot, Spot | None]


@dataclass(frozen=True)
class Grouping:
    groups: Sequence[Group]
    orphans: Sequence[Spot]
    """Results that answer no call."""


def group_messages(messages: Sequence[Message], *, split_replies: bool = False) -> Grouping:
    """Group a history. With `split_replies`, neighbouring assistant messages are one reply of the model."""
    # A union-find over positions: each entry leads towards the first message of its group.
    leaders = _reply_leaders(messages, split_replies)
    answers, later, orphans = _pair(messages, leaders)
    orphans = _tie_to_opaque_calls(messages, leaders, answers, orphans)
    _join_results(messages, leaders, answers, later)
    updates = []
    for call, result in later:
        updates.append((call, answers[call]))
        answers[call] = result

    members: dict[int, list[int]] = {}
    for position, message in enumerate(messages):
        if message.role != "unsent":
            members.setdefault(_leader(leaders, position), []).append(position)
    exchanges, earlier = _by_leader(answers.items(), leaders), _by_leader(updates, leaders)
    anchors = {_leader(leaders, position) for position in _anchors(messages, leaders, answers, orphans)}
    groups = [
        Group(
            number,
            _kind(messages[leader], leader in exchanges),
            tuple(positions),
            tuple(exchanges.get(leader, ())),
            tuple(earlier[leader]) if leader in earlier else (),
            leader in anchors,
        )
        for number, (leader, positions) in enumerate(members.items())
    ]
    return Grouping(groups, orphans)


def _by_leader(pairs: Iterable[tuple[Spot, Spot | None]], leaders: list[int]) -> dict[int, list[Exchange]]:
    found: dict[int, list[Exchange]] = {}
    for call, result in pairs:
        found.setdefault(_leader(leaders, call.position), []).append(Exchange(call, result))
    return found


def _join_results(messages: Sequence[Message], leaders: list[int], answers: _Answers, later: list[_Answer]) -> None:
    """Join each call with its results, and with the messages that must stay for those to be in place."""
    turn_end = 0
    for call, result in answers.items():
        if result:
            _join(leaders, call.position, result.position)
        if result and result.position > call.position + 1:
            # Further messages of the model, between a call and its result, are the rest of the same turn.
            turn_end = max(turn_end, call.position)
            while turn_end + 1 < result.position and messages[turn_end + 1].role == "assistant":
                turn_end += 1
                _join(leaders, call.position, turn_end)
    for call, result in later:
        _join(leaders, call.position, result.position)
        if messages[result.position].role == "user":  # Behind the user's own words, it would not open its turn.
            _join(leaders, result.position - 1, result.position)


def _anchors(messages: Sequence[Message], leaders: list[int], answers: _Answers, orphans: list[Spot]) -> Iterator[int]:
    yield from (orphan.position for orphan in orphans)
    if not any(part.loads or part.stays_open for message in messages for part in message.parts):
        return
    loaders = [(position, part) for position, message in enumerate(messages) for part in message.parts if part.loads]
    first_loader = {tool.name: position for position, part in reversed(loaders) for tool in part.loads}
    for call, result in answers.items():
        position, number = result or call
        if messages[position].parts[number].stays_open:
            yield position
        loader = first_loader.get(messages[call.position].parts[call.part].name)
        if loader is not None and _leader(leaders, loader) != _leader(leaders, call.position):
            yield loader


def _reply_leaders(messages: Sequence[Message], split_replies: bool) -> list[int]:
    """For each message, the first message of the same reply. Reasoning on its own belongs to what follows it.

    An instruction that has expired has no parts, and goes with the message that it was for.
    """
    leaders = list(range(len(messages)))
    for position in range(1, len(messages)):
        before = messages[position - 1]
        role, parts, _, _ = messages[position]
        if role == before.role == "assistant":
            if split_replies or (before.parts and all(part.kind == "reasoning" for part in before.parts)):
                leaders[position] = leaders[position - 1]
        elif role == "system" and not parts and before.role != "unsent":
            leaders[position] = leaders[position - 1]
    if split_replies:
        _join_interleaved_calls(messages, leaders)
    return leaders


def _join_interleaved_calls(messages: Sequence[Message], leaders: list[int]) -> None:
    """Keeps parallel calls with their reasoning where a harness stores them as call, result, call, result.

    Nothing says which reply a call came from, so one that has the provider's id joins the last reasoning before it.
    """
    reasoned = None
    for position, message in enumerate(messages):
        if message.role == "tool":
            continue
        if leaders[position] != position:
            leaders[position] = leaders[leaders[position]]
        elif reasoned is not None and any(part.stored for part in message.parts):
            leaders[position] = reasoned
        else:
            reasoned = None
        if message.has("reasoning"):
            reasoned = leaders[position]


def _pair(messages: Sequence[Message], replies: Sequence[int]) -> tuple[_Answers, list[_Answer], list[Spot]]:
    """Match each result with the nearest open call of its id, or of its name where one side has no id.

    Returns each call's first result, the further results of calls that take several, and the results without a call.
    """
    answers: _Answers = {}
    unpaired: list[Spot] = []
    waiting: dict[tuple[str, str], deque[Spot]] = {}
    for position, message in enumerate(messages):
        for number, part in enumerate(message.parts):
            if part.kind == "call":
                spot = Spot(position, number)
                answers[spot] = None
                # Some compatible servers leave ids empty, and then a result may have no name either.
                known_by = [("id", part.call_id)] if part.call_id else [("bare", part.name), ("name", "")]
                for key in (*known_by, ("name", part.name)):
                    queue = waiting.get(key)
                    if queue and replies[queue[0].position] == replies[position]:
                        queue.append(spot)
                    else:
                        waiting[key] = deque((spot,))
            elif part.kind == "result":
                keys = (("id", part.call_id), ("bare", part.name)) if part.call_id else (("name", part.name),)
                for key in keys:
                    queue = waiting.get(key)
                    while queue and answers[queue[0]]:
                        queue.popleft()
                    if queue:
                        answers[queue.popleft()] = Spot(position, number)
                        break
                else:
                    unpaired.append(Spot(position, number))
    return answers, *_further_results(messages, answers, unpaired)


def _further_results(
    messages: Sequence[Message], answers: _Answers, unpaired: list[Spot]
) -> tuple[list[_Answer], list[Spot]]:
    """Sorts the results that found no waiting call into those for a call that is still open, and orphans."""
    calls = {result: call for call, result in answers.items() if result} if unpaired else {}
    latest: dict[str, tuple[Spot, Part]] = {}
    later, orphans = [], []
    for spot in sorted([*calls, *unpaired]):
        part = messages[spot.position].parts[spot.part]
        key = part.call_id or part.name
        if spot in calls:
            latest[key] = calls[spot], part
        elif key in latest and (part.repeatable or latest[key][1].stays_open):
            later.append((latest[key][0], spot))
            latest[key] = latest[key][0], part
        else:
            orphans.append(spot)
    return later, orphans


def _tie_to_opaque_calls(
    messages: Sequence[Message], leaders: list[int], answers: _Answers, unpaired: Sequence[Spot]
) -> list[Spot]:
    """Links the calls that need no answer, such as a search that the provider runs, with what refers to them.

    An unpaired result may answer one of these. Returns the results that do not.
    """
    if not unpaired and not any(part.follows for message in messages for part in message.parts):
        return []
    orphans = dict.fromkeys(unpaired)
    positions: dict[str, int] = {}
    opaque_calls: dict[str, list[Spot]] = {}
    for position, message in enumerate(messages):
        for number, part in enumerate(message.parts):
            spot = Spot(position, number)
            if part.follows in positions:
                _join(leaders, positions[part.follows], position)
            if spot in orphans and (calls := opaque_calls.get(part.call_id) or opaque_calls.get(ANY_CALL)):
                answers[calls.pop()] = spot
                del orphans[spot]
            elif part.call_id and part.kind != "result":
                positions[part.call_id] = position
                if part.kind == "opaque":
                    opaque_calls.setdefault(part.call_id, []).append(spot)
    return list(orphans)


def _leader(leaders: list[int], position: int) -> int:
    while leaders[position] != position:
        leaders[position] = leaders[leaders[position]]
        position = leaders[position]
    return position


def _join(leaders: list[int], one: int, other: int) -> None:
    one, other = _leader(leaders, one), _leader(leaders, other)
    leaders[max(one, other)] = min(one, other)


def _kind(first: Message, has_calls: bool) -> GroupKind:
    if has_calls or first.role == "tool":
        return "tool_call"
    if first.role == "assistant":
        return "assistant_text"
    return "system" if first.role == "system" else "user"
