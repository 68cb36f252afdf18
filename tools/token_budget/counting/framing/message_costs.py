"""The cost of single messages, which does not depend on their neighbours."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from token_budget.core.errors import LimitError
from token_budget.core.preamble import Preamble
from token_budget.core.progress import checkpoint
from token_budget.core.tally import TextCounter
from token_budget.core.transcript import Message, Part
from token_budget.counting.framing.rules import Estimate, Framing

_REASONING_MARGIN = 0.25
_EXTRACTED_TEXT_MARGIN = 0.25
_OPAQUE_MARGIN = 0.5
_OPAQUE_TOKENS_PER_CHAR = 0.2
_SUMMARY_ENVELOPE_CHARS = 700
_SUMMARY_TOKENS_PER_CHAR = 0.126
_VISIBLE_KINDS = frozenset(("text", "call", "result"))


class Doubt(NamedTuple):
    """Something estimated in a message, such as an image: the margin that it adds, and a note for the reply."""

    margin_tokens: int
    note: str = ""


class MessageCost(NamedTuple):
    tokens: int
    part_tokens: tuple[int, ...]
    doubts: tuple[Doubt, ...] = ()
    with_reasoning: "MessageCost | None" = None
    """The cost while the model keeps the message's reasoning, if that differs."""
    lone_call: bool = False
    """The message is one call and nothing else. Several of these in a row are framed as parallel calls."""


class MessagePricer:
    def __init__(self, framing: Framing, counter: TextCounter, preamble: Preamble) -> None:
        self._framing = framing
        self._counter = counter
        self._media_detail = preamble.media_detail
        self._tools = {tool.name: tool for tool in preamble.tools}
        self._spellers = {"call": framing.spell_call, "result": framing.spell_result}
        message = framing.overheads.message
        self._frames = dict.fromkeys(("system", "user", "tool"), message)
        self._frames |= {"assistant": message + framing.overheads.assistant_message, "unsent": 0}

    def price(self, messages: Sequence[Message]) -> list[MessageCost]:
        """Tokenises in one batch: the parts' texts in order, then each distinct name or text from media."""
        parts = [part for message in messages for part in message.parts]
        texts, extras = self._spell(parts)
        unusual = {
            id(part): part
            for part in parts
            if part.media or part.loads or part.encrypted_chars or part.kind not in _VISIBLE_KINDS
        }
        media = {key: self._estimates(part) for key, part in unusual.items() if part.media or part.loads}
        names = {part.name for part in parts} | {message.name for message in messages}
        others = list((names | {estimate.text for found in media.values() for estimate in found}) - {""})
        counts = self._counter.count(texts + others)
        other_tokens = dict(zip(others, counts[len(texts) :], strict=True)) | {"": 0}
        checkpoint()
        costs = self._visible_costs(messages, counts, extras, other_tokens)
        for position, message in enumerate(messages) if unusual else ():
            if not unusual.keys().isdisjoint(map(id, message.parts)):
                costs[position] = self._with_hidden(message, costs[position], media, other_tokens)
        return costs

    def _spell(self, parts: Sequence[Part]) -> tuple[list[str], list[int]]:
        texts, extras = [part.text for part in parts], [0] * len(parts)
        spellers = {kind: speller for kind, speller in self._spellers.items() if speller}
        try:
            for index, part in enumerate(parts) if spellers else ():
                if speller := spellers.get(part.kind):
                    texts[index], extras[index] = speller(part)
        except RecursionError:
            raise LimitError("A tool call or result nests too deeply to count. Flatten it.") from None
        return texts, extras

    def _estimates(self, part: Part) -> list[Estimate]:
        checkpoint()
        found = [self._framing.media(replace(each, detail=each.detail or self._media_detail)) for each in part.media]
        return [*found, self._loaded_tools(part)] if part.loads else found

    def _loaded_tools(self, part: Part) -> Estimate:
        """The provider puts a tool's whole definition in the place of a reference to it."""
        tools = [tool if tool.description or tool.schema else self._tools.get(tool.name, tool) for tool in part.loads]
        try:
            text, extra_tokens = self._framing.spell_tools(tools)
        except RecursionError:
            raise LimitError("A tool definition nests too deeply to count. Flatten it.") from None
        overheads = self._framing.overheads
        return Estimate(extra_tokens + overheads.loaded_tools + overheads.tool * len(tools), text=text)

    def _visible_costs(
        self, messages: Sequence[Message], counts: list[int], extras: list[int], name_tokens: dict[str, int]
    ) -> list[MessageCost]:
        """Text and framing. This loop is most of what a count costs besides the tokenizer, so it calls nothing."""
        overheads, frames, name_repeats = self._framing.overheads, self._frames, self._framing.name_repeats
        new, costs, index = tuple.__new__, [], 0
        for role, parts, _, name in messages:
            tokens, start, calls, texts = frames[role] if parts or role != "system" else 0, index, 0, 0
            for part in parts:
                tokens += counts[index] + extras[index]
                index += 1
                if (kind := part.kind) == "text":
                    texts += 1
                elif kind == "call":
                    tokens += overheads.call + name_repeats * name_tokens[part.name]
                    calls += 1
                elif part.failed:
                    tokens += overheads.failed_call
            if calls > 1:
                names = sum(name_tokens[part.name] for part in parts if part.kind == "call")
                tokens += overheads.parallel_calls + overheads.further_call * (calls - 1)
                tokens += overheads.parallel_name * names
            if texts > 1:
                tokens += overheads.further_text * (texts - 1)
            if name and overheads.participant_name:
                tokens += overheads.participant_name + name_tokens[name]
            costs.append(new(MessageCost, (tokens, tuple(counts[start:index]), (), None, calls == len(parts) == 1)))
        return costs

    def _with_hidden(
        self, message: Message, visible: MessageCost, media: dict[int, list[Estimate]], text_tokens: dict[str, int]
    ) -> MessageCost:
        """Adds media and ciphertext. Reasoning is billed only for a while, so the cost is given without and with it."""
        rule = self._framing.reasoning
        billed, doubts = [], []
        for part, tokens in zip(message.parts, visible.part_tokens, strict=True):
            additions = list(self._additions(part, tokens, media.get(id(part), ()), text_tokens))
            billed.append(rule.billed(part, tokens + sum(added for added, _ in additions)))
            doubts += [doubt for _, doubt in additions]
        lapsed, kept = zip(*billed, strict=True)
        blocks = 0 if rule.text_always_billed else sum(part.kind == "reasoning" for part in message.parts)
        frame = 0 if blocks == len(message.parts) else visible.tokens - sum(visible.part_tokens)
        cost = MessageCost(frame + sum(lapsed), lapsed, tuple(doubts), lone_call=visible.lone_call)
        reasoning_tokens = sum(kept) - sum(lapsed) + blocks * self._framing.overheads.reasoning
        if not reasoning_tokens:
            return cost
        doubt = Doubt(math.ceil(reasoning_tokens * _REASONING_MARGIN))
        whole = cost._replace(tokens=cost.tokens + reasoning_tokens, part_tokens=kept, doubts=(*doubts, doubt))
        return cost._replace(with_reasoning=whole)

    def _additions(
        self, part: Part, visible_tokens: int, media: Sequence[Estimate], text_tokens: dict[str, int]
    ) -> Iterator[tuple[int, Doubt]]:
        for estimate in media:
            extracted = round(text_tokens[estimate.text] * estimate.text_scale)
            margin = estimate.margin_tokens + math.ceil(extracted * _EXTRACTED_TEXT_MARGIN)
            yield estimate.tokens + extracted, Doubt(margin, estimate.note)
        if part.kind in ("opaque", "state") and not isinstance(part.block, str):  # A string is all there is to it.
            overheads = self._framing.overheads
            if _type_of(part).startswith("compaction"):
                frame = overheads.summary
                hidden = round(max(part.encrypted_chars - _SUMMARY_ENVELOPE_CHARS, 0) * _SUMMARY_TOKENS_PER_CHAR)
            else:
                frame = overheads.call if part.kind == "opaque" and part.call_id and part.text else 0
                hidden = round(part.encrypted_chars * _OPAQUE_TOKENS_PER_CHAR)
            note = f"A block of type {_type_of(part)!r} is estimated from the text and ciphertext in it."
            yield frame + hidden, Doubt(math.ceil((visible_tokens + hidden) * _OPAQUE_MARGIN), note)


def _type_of(part: Part) -> str:
    """A block that has no `type` is named by its first key."""
    return str(
        part.block.get("type")
        or part.block.get("part_kind")
        or next((key for key, value in part.block.items() if value), "")
    )[:40]
