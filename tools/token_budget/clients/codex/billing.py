"""What a Codex rollout was billed."""

import re
from collections.abc import Sequence

from token_budget.clients.bill import Bill, BilledReply, lines_with
from token_budget.clients.fields import as_count, as_name, as_object, as_text, as_time
from token_budget.core.transcript import Json

_USAGE_FIELDS = ("input_tokens", "output_tokens", "cached_input_tokens", "cache_write_input_tokens")
_SERVICES = {"priority": "priority", "fast": "priority", "flex": "flex", "ultrafast": "ultrafast"}
_MARKS = (b'put_tokens"', b'"turn_context"', b'"session_meta"', b'"thread_settings_applied"')
_TIME_IN_ID = re.compile(r"([0-9a-f]{8})-([0-9a-f]{4})-7[0-9a-f]{3}-")


class CodexBill(Bill):
    model: str | None = None
    service: str = "standard"
    session: str = ""
    scope: str = ""
    """Names the turn. Codex gives replies no ids, but a fork copies the turn's with the lines."""
    copied_turn_at: float = 0
    """When the turn began, if that was before this thread did. A fork stamps its copies with its own time."""
    totals: list[int] | None = None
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
                return self._add_totals(as_object(payload.get("info")), record)
            case "token_usage_record", _ if usage := as_object(payload.get("usage")):
                self.has_usage_records = True
                key = as_name(payload.get("response_id")) or f"{self.scope}:{len(self.replies)}"
                return self._add_reply(key, _counts(usage), record)
            case "event_msg", "thread_settings_applied":
                self._set(as_object(payload.get("thread_settings")))
            case "turn_context", _:
                self._set(payload)
                self._start_turn(as_name(payload.get("turn_id")))
            case "session_meta", _:
                self._start(payload)
        return None

    def add_lines(self, data: bytes | bytearray, end: int) -> None:
        if not (self.awaits_first_reply or (not self.conversation and data.find(b"history_base", 0, end) >= 0)):
            data = b"".join(data[start:stop] for start, stop in lines_with(_MARKS, data, end))
            end = len(data)
        super().add_lines(data, end)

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
            self.service = _service(settings)

    def _add_totals(self, info: Json, record: Json) -> BilledReply | None:
        """The totals are cumulative, and are repeated whenever the rate limits change."""
        totals = _counts(as_object(info.get("total_token_usage")))
        if not any(totals) or totals == self.totals:
            return None
        before, self.totals = self.totals, totals
        if self.awaits_first_reply:
            return None
        key, last = f"{self.scope}:{sum(totals)}", _counts(as_object(info.get("last_token_usage")))
        if (before or not any(last)) and sum(totals) > sum(before or ()) + sum(last):
            missed = [now - then - new for now, then, new in zip(totals, before or [0] * 4, last, strict=True)]
            if min(missed) >= 0:  # A torn line's reply is still in the totals.
                self._add_reply(f"{key}:missed", missed, record)
        return self._add_reply(key, last, record)

    def _add_reply(self, key: str, counts: Sequence[int], record: Json) -> BilledReply | None:
        prompt, output, read, written = counts
        payload = as_object(record.get("payload"))
        model, at = as_name(payload.get("model")) or self.model, as_time(record.get("timestamp"))
        reply = BilledReply(key, model, at, max(prompt, read + written), output, read, written)
        reply.service = _service(payload) if payload.get("service_tier") else self.service
        reply.subagent = self.conversation if self.parent else None
        if self.copied_turn_at:
            reply.at, reply.is_copy = self.copied_turn_at, True
        self.put(reply)
        return self.replies.get(key)


def _counts(usage: Json) -> list[int]:
    return [as_count(count) if (count := usage.get(name)) else 0 for name in _USAGE_FIELDS]


def _service(settings: Json) -> str:
    return _SERVICES.get(as_text(settings["service_tier"]).lower(), "standard")


def _time_in(uuid: str) -> float:
    """A version 7 UUID starts with the millisecond at which it was made."""
    found = _TIME_IN_ID.match(uuid)
    return as_time(int(found[1] + found[2], 16)) if found else 0
