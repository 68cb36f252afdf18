"""Counts a whole request as its provider bills it."""

import math
import re
from collections.abc import Sequence
from itertools import chain, islice
from operator import attrgetter

from token_budget.core.preamble import Preamble
from token_budget.core.tally import Accuracy, Tally, TextCounter
from token_budget.core.transcript import Message
from token_budget.counting.framing.message_costs import MessageCost, MessagePricer
from token_budget.counting.framing.preamble_costs import preamble_cost
from token_budget.counting.framing.rules import Framing

_ASSUMED_FRAMING_MARGIN = 0.5
_MAX_NOTES = 8


class RequestMeter:
    """Counts any list of messages under one request's preamble.

    It remembers the messages that it has counted by identity, so they must not be mutated.
    """

    def __init__(self, preamble: Preamble, framing: Framing, counter: TextCounter) -> None:
        self._preamble, self._framing, self.counter = preamble, framing, counter
        self._preamble_cost = preamble_cost(self._preamble, framing, counter)
        self._pricer = MessagePricer(framing, counter, preamble)
        self._costs: dict[int, MessageCost] = {}
        self._priced: list[Message] = []  # Kept alive, so that no other message gets one of their ids.
        self._has_reasoning = self._has_doubts = False

    def tally(self, messages: Sequence[Message]) -> Tally:
        costs = self._costs_of(messages)
        if self._has_reasoning:
            start = _kept_reasoning_start(messages, self._preamble, self._framing)
            costs[start:] = [cost.with_reasoning or cost for cost in costs[start:]]
        message_tokens = list(map(attrgetter("tokens"), costs))
        self._wrap_split_calls(costs, message_tokens)
        part_tokens = list(map(attrgetter("part_tokens"), costs))
        doubts = list(chain.from_iterable(map(attrgetter("doubts"), costs))) if self._has_doubts else []
        fixed = self._preamble_cost
        tool_tokens = fixed.tool_tokens - (fixed.search_tokens and fixed.search_tokens * self._all_loaded(messages))
        tokens = self._request_tokens(messages) + fixed.system_tokens + tool_tokens + sum(message_tokens)

        margin = tokens * self.counter.margin + fixed.margin_tokens + sum(doubt.margin_tokens for doubt in doubts)
        if self._framing.evidence == "assumed":
            margin += (tokens - fixed.system_tokens - sum(map(sum, part_tokens))) * _ASSUMED_FRAMING_MARGIN
        notes = dict.fromkeys(chain(fixed.notes, (doubt.note for doubt in doubts if doubt.note)))
        accuracy = "estimate" if doubts or fixed.notes else self._accuracy(messages)
        return Tally(
            tokens,
            fixed.system_tokens,
            tool_tokens,
            message_tokens,
            part_tokens,
            accuracy,
            math.ceil(margin),
            tuple(islice(notes, _MAX_NOTES)),
        )

    def _costs_of(self, messages: Sequence[Message]) -> list[MessageCost]:
        try:
            return list(map(self._costs.__getitem__, map(id, messages)))
        except KeyError:
            fresh = [message for message in messages if id(message) not in self._costs] if self._costs else messages
        costs = self._pricer.price(fresh)
        self._priced += fresh
        self._costs.update(zip(map(id, fresh), costs, strict=True))
        self._has_reasoning |= any(map(attrgetter("with_reasoning"), costs))
        self._has_doubts |= self._has_reasoning or any(map(attrgetter("doubts"), costs))
        return costs if fresh is messages else self._costs_of(messages)

    def _wrap_split_calls(self, costs: Sequence[MessageCost], message_tokens: list[int]) -> None:
        """Parallel calls that come as one message each."""
        overheads = self._framing.overheads
        for run in re.finditer(b"\1\1+", bytes(map(attrgetter("lone_call"), costs))):
            message_tokens[run.start()] += overheads.parallel_calls
            for position in range(run.start() + 1, run.end()):
                message_tokens[position] += overheads.further_call

    def _request_tokens(self, messages: Sequence[Message]) -> int:
        preamble, overheads = self._preamble, self._framing.overheads
        instructed = preamble.system or (messages and messages[0].role == "system")
        implied = not instructed and bool(preamble.tools) != bool(preamble.output_schema)
        return overheads.request + overheads.implied_system * implied + self._preamble_cost.setting_tokens

    def _all_loaded(self, messages: Sequence[Message]) -> bool:
        loaded = {tool.name for message in messages for part in message.parts for tool in part.loads}
        return all(tool.name in loaded for tool in self._preamble.tools if tool.deferred)

    def _accuracy(self, messages: Sequence[Message]) -> Accuracy:
        if self.counter.accuracy == "estimate" or self._framing.evidence == "assumed":
            return "estimate"
        known = self.counter.accuracy == self._framing.evidence == "exact" and self._preamble_cost.plain
        return "exact" if known and all(map(_is_plain_text, messages)) else "close"


def _kept_reasoning_start(messages: Sequence[Message], preamble: Preamble, framing: Framing) -> int:
    """The position from which reasoning reaches the model."""
    kept = framing.reasoning.kept
    if kept == "all_turns" if preamble.keeps_reasoning is None else preamble.keeps_reasoning:
        return 0
    for position in reversed(range(1, len(messages))):
        before, message = messages[position - 1], messages[position]
        if kept == "current_turn":
            ends_turn = message.role == "user"
        else:
            ends_turn = message.role in ("user", "system") and before.role == "assistant" and not before.has("call")
        if ends_turn and not message.has("result"):
            return position
    return 0


def _is_plain_text(message: Message) -> bool:
    return len(message.parts) == 1 and message.parts[0].kind == "text" and not message.name
