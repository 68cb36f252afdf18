"""Summaries, titles, searches and mods' calls get no line in Claude Code's log. Only its `cost-state` includes them."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from token_budget.clients.bill import SIDE_CALLS, Bill, BilledReply, best_copies
from token_budget.clients.claude_code.billing import ClaudeBill, CostState
from token_budget.core.errors import InputError
from token_budget.models.names import bare_model_name, undated
from token_budget.pricing.usage import read_usage

_Counts = Sequence[int]
"""In the order of `CostState.tokens`."""
_NOTHING = (0,) * 6


def side_calls(bill: ClaudeBill, subagents: Sequence[Bill], earlier: Sequence[CostState] = ()) -> list[BilledReply]:
    """For each cost state and model, what the running total holds beyond the logged replies.

    A fork's total starts at its parent's, which is among the `earlier` states. Where it is not, the fork's first state
    serves as the start: that misses some side calls, but counts nothing twice.
    """
    if not bill.cost_states:
        return []
    best = best_copies([bill, *subagents])
    own = [best.pop(key) for key in bill.replies]
    began = next((reply.at for reply in own if not reply.is_copy), math.inf)
    previous = next((state for state in reversed(earlier) if state.at <= began), None)
    known = _by_model(previous.tokens.items() if previous else ())
    calls: list[BilledReply] = []
    taken, since = 0, -math.inf
    for number, state in enumerate(bill.cost_states):
        is_new_total = not previous or previous.started != state.started
        if is_new_total:
            known = _by_model(state.tokens.items() if bill.is_fork and not number else ())
        until = own[state.replies_before].at if state.replies_before < len(own) else math.inf
        logged = [*own[taken : state.replies_before], *(reply for reply in best.values() if since <= reply.at < until)]
        if not (is_new_total and bill.is_fork and not number):
            known = _by_model([*known.items(), *_counts(reply for reply in logged if not reply.is_copy)])
        unlogged = _unlogged(state, known)
        known = _by_model([*known.items(), *unlogged.items()])
        for model, (fresh, output, read, written, hour, searches) in unlogged.items():
            key = f"{own[0].id if own else bill.conversation}:{state.at}:{number}:{model}"  # As in a copy of the log.
            prompt = fresh + read + written
            call = BilledReply(key, model, state.at, prompt, output, read, written, min(hour, written), SIDE_CALLS)
            call.web_searches = searches
            calls.append(call)
        previous, taken, since = state, state.replies_before, until
    return calls


def _unlogged(state: CostState, known: dict[str, _Counts]) -> dict[str, _Counts]:
    totals = _by_model(state.tokens.items())
    # The state names a model as it was asked for, and a reply as the provider or a gateway answered.
    renamed = _sum(counts for model, counts in known.items() if model not in totals)
    unlogged = {}
    for model, counts in sorted(totals.items(), key=lambda item: -sum(item[1])):
        rest = _less(counts, known.get(model, _NOTHING))
        rest, renamed = _less(rest, renamed), _less(renamed, rest)
        if any(rest[:4]):
            unlogged[model] = rest
    return unlogged


def _counts(replies: Iterable[BilledReply]) -> Iterator[tuple[str, _Counts]]:
    for reply in replies:
        read, written = reply.cache_read_tokens, reply.cache_write_tokens
        fresh, model = reply.prompt_tokens - read - written, reply.model or ""
        yield model, (fresh, reply.output_tokens, read, written, reply.hour_write_tokens, reply.web_searches)
        with suppress(InputError):
            for own_model, side in read_usage(reply.usage).side_requests if reply.usage else ():
                writes = sum(side.cache_write_tokens.values())
                yield (
                    own_model or model,
                    (side.uncached_tokens, side.output_tokens, side.cache_read_tokens, writes, 0, 0),
                )


def _by_model(entries: Iterable[tuple[str, _Counts]]) -> dict[str, _Counts]:
    by_spelling: dict[str, list[_Counts]] = defaultdict(list)
    by_name: dict[str, list[_Counts]] = defaultdict(list)
    for model, counts in entries:
        by_spelling[model].append(counts)
    for model, rows in by_spelling.items():
        by_name[undated(bare_model_name(model))] += rows
    return {model: _sum(rows) for model, rows in by_name.items()}


def _sum(rows: Iterable[_Counts]) -> _Counts:
    return [sum(column) for column in zip(_NOTHING, *rows, strict=True)]


def _less(counts: _Counts, others: _Counts) -> _Counts:
    return [max(0, count - other) for count, other in zip(counts, others, strict=True)]
