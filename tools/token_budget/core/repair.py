"""Finds and mends what a provider is known to refuse. The engine also uses it to check its own result."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import count, groupby, pairwise, takewhile

from token_budget.core.draft import Draft, Entry, in_accepted_order, revise
from token_budget.core.format import Format
from token_budget.core.groups import Exchange, Group, Grouping, Spot, group_messages
from token_budget.core.transcript import Message, Part

_NO_RESULT = "[No result was recorded for this call.]"


@dataclass
class Repair:
    """A draft while it is being mended, and the problems that were found in it."""

    draft: Draft
    format: Format
    problems: list[str] = field(default_factory=list)
    remedies: list[str] = field(default_factory=list)
    """What was done about each problem."""
    removed_texts: list[str] = field(default_factory=list)
    grouping: Grouping = field(init=False)

    def replace(self, draft: Draft) -> None:
        self.draft = draft
        self.grouping = group_messages([entry.message for entry in draft], split_replies=self.format.split_replies)

    def part(self, spot: Spot) -> Part:
        return self.draft[spot.position].message.parts[spot.part]

    def report(self, position: int, problem: str, remedy: str) -> None:
        self.problems.append(f"Message {self.draft[position].origin} {problem}")
        self.remedies.append(remedy)


def repair(draft: Draft, format: Format, *, chained: bool) -> Repair:
    """With `chained`, the provider holds the start of the conversation, and with it the calls of early results."""
    work = Repair(draft, format)
    original = [entry.message for entry in draft]
    work.replace(list(_without_empty_content(work)))
    if not chained:
        _remove_orphans(work)
    _place_results(work, left_open=bool(original) and _leaves_calls_open(original[-1]))
    _rename_repeated_calls(work)
    order_rules = replace(format, tolerates=lambda before, after: not before or format.tolerates(before, after))
    ordered = in_accepted_order(work.draft, order_rules if chained else format, original)
    if len(ordered) > len(work.draft):
        work.problems.append("The provider refuses this order of speakers")
        work.remedies.append("short messages were put in between")
        work.replace(ordered)
    return work


def awaits_results(group: Group, messages: Sequence[Message]) -> bool:
    """Whether the history ends with this group's calls, which the caller is about to run."""
    return (
        group.positions[-1] == len(messages) - 1
        and _leaves_calls_open(messages[-1])
        and any(exchange.result is None for exchange in group.exchanges)
    )


def _leaves_calls_open(last: Message) -> bool:
    """Whether a history that ends with this message may lack results: the model just spoke, or got an approval."""
    return last.role == "assistant" or (last.role == "user" and any(part.follows for part in last.parts))


def _without_empty_content(work: Repair) -> Iterator[Entry]:
    for position, entry in enumerate(work.draft):
        raw = entry.message.raw if entry.message.role == "unsent" else work.format.tidy(entry.message.raw)
        is_prefill = raw is None and entry is work.draft[-1] and entry.message.role == "assistant"
        if raw is entry.message.raw or (is_prefill and work.format.empty_prefill):
            yield entry
        else:
            work.report(position, "has empty content", "that was removed")
            if raw is not None:
                yield Entry(work.format.read(raw), entry.origin)


def _remove_orphans(work: Repair) -> None:
    if not work.grouping.orphans:
        return
    # A call that the provider's own summary hides is still in the request, and may get its result later.
    hidden = (work.format.read(message.raw) for message, _ in work.draft if message.role == "unsent")
    hidden_calls = {part.call_id for message in hidden for part in message.parts if part.kind == "call"}
    changes: dict[int, dict[int, None]] = {}
    for spot in (spot for spot in work.grouping.orphans if work.part(spot).call_id not in hidden_calls):
        work.report(spot.position, f"has a result that answers no call ({_label(work.part(spot))})", "it was removed")
        work.removed_texts.append(work.part(spot).text)
        changes.setdefault(spot.position, {})[spot.part] = None
    if changes:
        work.replace(revise(work.draft, work.format, changes))


def _place_results(work: Repair, left_open: bool) -> None:
    """Give every call a result, where the provider expects it."""
    messages = [entry.message for entry in work.draft]
    moved: dict[int, dict[int, None]] = {}
    inserted: dict[int, list[Entry]] = {}
    answered_in_turn = cache(partial(_answered_in_turn, messages, work))
    for group in work.grouping.groups:
        end = group.positions[-1] + 1
        due = _first_results(group, messages) if group.anchored or group.updates else group.exchanges
        if due and left_open and awaits_results(group, messages):
            # Only the calls since the last result are about to be run.
            end = max((result.position + 1 for _, result in due if result), default=0)
            due = [exchange for exchange in due if exchange.call.position < end]
        if not work.format.adjacent_results:
            if stubs := [_stub(work, call) for call, result in due if result is None]:
                inserted[end] = stubs
            continue
        for position, turn in groupby(sorted(due), lambda exchange: exchange.call.position) if due else ():
            exchanges = list(turn)
            if not (_follow_directly(position, exchanges, work.format) or position in answered_in_turn()):
                inserted[position + 1] = _gathered_results(work, exchanges)
                for _, result in exchanges:
                    if result:
                        moved.setdefault(result.position, {})[result.part] = None
    if inserted:
        work.replace(revise(work.draft, work.format, moved, inserted))


def _first_results(group: Group, messages: Sequence[Message]) -> Sequence[Exchange]:
    """The calls that need a result at once, each with the first that it got."""
    due = [each for each in group.exchanges if not messages[each.call.position].parts[each.call.part].stays_open]
    first = dict(reversed(group.updates))
    return [Exchange(call, first.get(call, result)) for call, result in due]


def _answered_in_turn(messages: Sequence[Message], work: Repair) -> set[int]:
    """The messages of each turn whose calls all have their results at the start of the next turn.

    A turn can be several messages, and results for earlier calls may stand among the new ones.
    """
    turns: list[list[int]] = []
    for position, message in enumerate(messages):
        if not (position and work.format.same_turn(messages[position - 1], message)):
            turns.append([])
        turns[-1].append(position)
    results: dict[int, list[Spot | None]] = {}
    for group in work.grouping.groups:
        for call, result in _first_results(group, messages):
            results.setdefault(call.position, []).append(result)
    answered: set[int] = set()
    for turn, following in pairwise(turns):
        spots = (Spot(position, number) for position in following for number in range(len(messages[position].parts)))
        opening = set(takewhile(lambda spot: work.part(spot).kind == "result", spots))
        if all(opening.issuperset(results.get(position, ())) for position in turn):
            answered.update(turn)
    return answered


def _follow_directly(position: int, exchanges: Sequence[Exchange], format: Format) -> bool:
    """The common case: the results are the first blocks of the next message, or the next messages, one each."""
    slots = range(len(exchanges))
    expected = {(position + 1, slot) if format.join_results else (position + 1 + slot, 0) for slot in slots}
    return expected == {exchange.result for exchange in exchanges}


def _gathered_results(work: Repair, exchanges: Sequence[Exchange]) -> list[Entry]:
    if all(exchange.result for exchange in exchanges):
        work.report(exchanges[0].call.position, "is not directly followed by its results", "they were moved there")
    entries = [_result_alone(work, result) if result else _stub(work, call) for call, result in exchanges]
    if work.format.join_results:
        joined = work.format.read(work.format.join_results([entry.message.raw for entry in entries]))
        return [Entry(joined, max(entry.origin for entry in entries))]
    return entries


def _result_alone(work: Repair, result: Spot) -> Entry:
    message, origin = work.draft[result.position]
    if len(message.parts) == 1:
        return Entry(message, origin)
    part = message.parts[result.part]
    return Entry(work.format.patched(message, [(part.at[:-1], [part.block])]) or message, origin)


def _stub(work: Repair, call: Spot) -> Entry:
    part = work.part(call)
    work.report(call.position, f"has a call without a result ({_label(part)})", "a stub result was added")
    return Entry(work.format.read(work.format.write_result(work.draft[call.position].message, part, _NO_RESULT)))


def _rename_repeated_calls(work: Repair) -> None:
    if not (rename := work.format.rename_call):
        return
    exchanges = [exchange for group in work.grouping.groups for exchange in group.exchanges]
    taken = {work.part(call).call_id for call, _ in exchanges}
    seen, suffixes = set(), count(2)
    earlier: dict[Spot, list[Spot | None]] = {}
    for call, result in (update for group in work.grouping.groups for update in group.updates):
        earlier.setdefault(call, []).append(result)
    renamed: dict[int, list[tuple[Part, str]]] = {}
    for call, result in exchanges:
        call_id = work.part(call).call_id
        if call_id in seen:
            fresh = next(name for suffix in suffixes if (name := f"{call_id}_{suffix}") not in taken)
            work.report(call.position, f"repeats a call id ({_label(work.part(call))})", f"it is now {fresh[:80]}")
            for spot in filter(None, (call, result, *earlier.get(call, ()))):
                renamed.setdefault(spot.position, []).append((work.part(spot), fresh))
        seen.add(call_id)
    if renamed:
        draft = list(work.draft)
        for position, parts in renamed.items():
            message, origin = draft[position]
            patches = [patch for part, fresh in parts for patch in rename(part, fresh)]
            draft[position] = Entry(work.format.patched(message, patches) or message, origin)
        work.replace(draft)


def _label(part: Part) -> str:
    return (part.call_id or part.name)[:80]
