"""What a Codex rollout was billed."""

import re
from collections.abc import Sequence
from typing import Annotated, Literal

from msgspec import Meta, MsgspecError, Struct
from msgspec.json import Decoder
from msgspec.structs import astuple
from stringzilla import find

from token_budget.clients.bill import Bill, BilledReply, lines_with
from token_budget.clients.fields import as_count, as_name, as_object, as_text, as_time
from token_budget.core.transcript import Json

_SERVICES = {"priority": "priority", "fast": "priority", "flex": "flex", "ultrafast": "ultrafast"}
_MARKS = (b'put_tokens"', b'"turn_context"', b'"session_meta"', b'"thread_settings_applied"')
_TIME_IN_ID = re.compile(r"([0-9a-f]{8})-([0-9a-f]{4})-7[0-9a-f]{3}-")

_Count = Annotated[int, Meta(ge=0, lt=10**15)]
_Counts = tuple[int, ...]
"""The fields of `_Usage`."""
_Terms = tuple[object, str | None, object]
"""The time, model and tier that a line gives."""


class _Usage(Struct, frozen=True, gc=False):
    input_tokens: _Count = 0
    output_tokens: _Count = 0
    cached_input_tokens: _Count = 0
    cache_write_input_tokens: _Count = 0


class _Info(Struct, gc=False):
    total_token_usage: _Usage = _Usage()
    last_token_usage: _Usage = _Usage()


class _CountEvent(Struct, gc=False):
    type: Literal["token_count"]
    info: _Info | None = None
    model: str | None = None
    service_tier: str | None = None


class _CountLine(Struct, gc=False):
    """Most lines that bear on the bill are these. They are decoded straight into fields, and all others into dicts."""

    type: Literal["event_msg"]
    payload: _CountEvent
    timestamp: str = ""


_COUNT_LINE = Decoder(_CountLine)


class CodexBill(Bill):
    model: str | None = None
    service: str = "standard"
    session: str = ""
    scope: str = ""
    """Names the turn. Codex gives replies no ids, but a fork copies the turn's with the lines."""
    copied_turn_at: float = 0
    """When the turn began, if that was before this thread did. A fork stamps its copies with its own time."""
    totals: _Counts | None = None
    has_usage_records: bool = False
    awaits_first_reply: bool = False
    """A rollout that continues another can begin by repeating that one's last count."""

    def add(self, record: Json) -> BilledReply | None:
        """Returns the reply that the record reports, if any."""
        payload = as_object(record.get("payload"))
        match record.get("type"), payload.get("type"):
            case "response_item", kind if self.awaits_first_reply:
                self.awaits_first_reply = kind == "message" and payload.get("role") != "assistant"
            case "event_msg", "token_count" if not self.has_usage_records:
                info = as_object(payload.get("info"))
                totals, last = (_counts(as_object(info.get(f"{each}_token_usage"))) for each in ("total", "last"))
                return self._add_totals(totals, last, _terms(record))
            case "token_usage_record", _ if usage := as_object(payload.get("usage")):
                self.has_usage_records = True
                key = as_name(payload.get("response_id")) or f"{self.scope}:{len(self.replies)}"
                return self._add_reply(key, _counts(usage), _terms(record))
            case "event_msg", "thread_settings_applied":
                self._set(as_object(payload.get("thread_settings")))
            case "turn_context", _:
                self._set(payload)
                self._start_turn(as_name(payload.get("turn_id")))
            case "session_meta", _:
                self._start(payload)
        return None

    def add_lines(self, data: bytes | bytearray, end: int) -> None:
        if self.awaits_first_reply or (not self.conversation and find(data, b"history_base", 0, end) >= 0):
            super().add_lines(data, end)
            return
        for start, stop in lines_with(_MARKS, data, end):
            lines = data[start:stop]
            try:
                count = _COUNT_LINE.decode(lines)
            except (MsgspecError, UnicodeDecodeError, RecursionError):
                super().add_lines(lines, len(lines))
                continue
            self.lines += 1
            if not self.has_usage_records and (info := (event := count.payload).info):
                terms = count.timestamp, event.model, event.service_tier
                self._add_totals(astuple(info.total_token_usage), astuple(info.last_token_usage), terms)

    def _start_turn(self, turn_id: str) -> None:
        if turn_id:
            began = _time_in(turn_id)
            self.scope = turn_id if began else f"{self.session}:{turn_id}"
            self.copied_turn_at = began if began < _time_in(self.conversation) else 0

    def _start(self, header: Json) -> None:
        """A fork has its own header first, and then its parent's."""
        own_id, forked_from = as_name(header.get("id")), as_name(header.get("forked_from_id"))
        self.session = self.scope = forked_from or own_id
        if self.conversation:
            return
        self.conversation, self.folder = own_id, as_name(header.get("cwd"))
        spawn = as_object(as_object(as_object(header.get("source")).get("subagent")).get("thread_spawn"))
        self.parent = as_name(header.get("parent_thread_id") or spawn.get("parent_thread_id"))
        self.continues = "" if self.parent else forked_from
        self.awaits_first_reply = bool(header.get("history_base"))

    def _set(self, settings: Json) -> None:
        if (model := as_name(settings.get("model"))) and not self.model:
            for reply in self.replies.values():
                reply.model = reply.model or model
        self.model = model or self.model
        if "service_tier" in settings:
            self.service = _service(settings["service_tier"])

    def _add_totals(self, totals: _Counts, last: _Counts, terms: _Terms) -> BilledReply | None:
        """The totals are cumulative, and are repeated whenever the rate limits change."""
        if not any(totals) or totals == self.totals:
            return None
        before, self.totals = self.totals, totals
        if self.awaits_first_reply:
            return None
        key = f"{self.scope}:{(total := sum(totals))}"
        if (before or not any(last)) and total > sum(before or ()) + sum(last):
            missed = [now - then - new for now, then, new in zip(totals, before or [0] * 4, last, strict=True)]
            if min(missed) >= 0:  # A torn line's reply is still in the totals.
                self._add_reply(f"{key}:missed", missed, terms)
        return self._add_reply(key, last, terms)

    def _add_reply(self, key: str, counts: Sequence[int], terms: _Terms) -> BilledReply | None:
        prompt, output, read, written = counts
        timestamp, model, tier = terms
        model = (model and as_name(model)) or self.model
        reply = BilledReply(key, model, as_time(timestamp), max(prompt, read + written), output, read, written)
        reply.service = _service(tier) if tier else self.service
        reply.subagent = self.conversation if self.parent else None
        if self.copied_turn_at:
            reply.at, reply.is_copy = self.copied_turn_at, True
        self.put(reply)
        return self.replies.get(key)


def _counts(usage: Json) -> _Counts:
    return tuple(as_count(usage.get(name)) for name in _Usage.__struct_fields__)


def _terms(record: Json) -> _Terms:
    payload = as_object(record.get("payload"))
    return record.get("timestamp"), as_text(payload.get("model")), payload.get("service_tier")


def _service(tier: object) -> str:
    return _SERVICES.get(as_text(tier).lower(), "standard")


def _time_in(uuid: str) -> float:
    """A version 7 UUID starts with the millisecond at which it was made."""
    found = _TIME_IN_ID.match(uuid)
    return as_time(int(found[1] + found[2], 16)) if found else 0
