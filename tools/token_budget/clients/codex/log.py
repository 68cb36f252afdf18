"""Codex: a rollout of Responses items, between events that repeat them for the screen."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from token_budget.clients.conventions import persons_words
from token_budget.clients.fields import as_count, as_object, as_objects, as_sent, as_text, as_time
from token_budget.clients.log import BilledReply, ClientLog, Reported
from token_budget.clients.side_files import SideFiles, head_of, listed
from token_budget.core.transcript import Json

_LINE_TYPES = ("session_meta", "response_item", "event_msg", "turn_context", "compacted")
_UNSENT_ITEMS = ("", "ghost_snapshot", "other")
_USAGE_FIELDS = (
    "input_tokens",
    "cached_input_tokens",
    "cache_write_input_tokens",
    "output_tokens",
    "reasoning_output_tokens",
)
# Codex takes a token for four bytes, and allows a fifth more than its limit on a tool's output.
_CHARS_PER_UNIT = {"tokens": 4.8, "bytes": 1.2}
_PARENT = re.compile(r'"parent_thread_id":\s*"([\w-]+)"')
_ID_CHARS = 36
_NOTES = "internal_chat_message_metadata_passthrough"


def is_record(record: Json) -> bool:
    """The first versions wrote a header, then bare items with `record_type` lines between them."""
    return (
        (record.get("type") in _LINE_TYPES and "payload" in record)
        or record.get("record_type") == "state"
        or {"id", "timestamp", "instructions"} <= record.keys() <= {"id", "timestamp", "instructions", "git"}
    )


def parent_thread(path: Path) -> str | None:
    """The thread that started this one as its subagent."""
    found = _PARENT.search(head_of(path).partition("\n")[0])
    return found[1] if found else None


def read_codex(records: Sequence[Json], files: SideFiles) -> ClientLog:
    thread = _replayed(records)
    if thread.header.get("history_base"):
        files.problems.append("This rollout continues another, whose messages and spend are not included.")
    replies = thread.replies
    if files.log and thread.has_subagents:
        for path in _subagent_logs(files.log, as_text(thread.header.get("id"))):
            for key, reply in _replayed(as_objects(files.read(path))).replies.items():
                replies.setdefault(key, reply._replace(subagent=path.stem[-_ID_CHARS:]))
    instructions = thread.header.get("base_instructions")
    request = {"model": thread.model, "instructions": as_text(as_object(instructions).get("text", instructions))}
    request = {key: value for key, value in request.items() if value}
    return ClientLog(
        "codex",
        "openai-responses",
        {**request, "input": thread.items},
        thread.model,
        [reply._replace(model=reply.model or thread.model) for reply in replies.values()],
        thread.reported,
    )


@dataclass
class _Thread:
    header: Json = field(default_factory=dict)
    model: str | None = None
    items: list[Json] = field(default_factory=list)
    reported: Reported | None = None
    replies: dict[str, BilledReply] = field(default_factory=dict)
    has_subagents: bool = False
    _turns: list[tuple[list[Json], int, Reported | None]] = field(default_factory=list)
    """The state before each of the user's turns, for a rollback to return to."""
    _scope: str = ""
    """The id of the turn or else the session, which a fork copies with the lines."""
    _reply_start: int | None = None
    _totals: list[int] | None = None
    _has_usage_records: bool = False
    _max_output_chars: int = 0

    def replay(self, record: Json) -> None:
        payload = as_object(record.get("payload"))
        match record.get("type"), payload.get("type"):
            case "session_meta", _:
                self.header, self._scope = self.header or payload, as_text(payload.get("id"))
            case "turn_context", _:
                self._start_turn(payload)
            case "response_item", _:
                self._add(payload)
            case "compacted", _:
                self._compact(payload)
            case "token_usage_record", _ if usage := as_object(payload.get("usage")):
                self._has_usage_records = True
                key = as_text(payload.get("response_id")) or f"{self._scope}:{len(self.replies)}"
                self._bill(key, _counts(usage), record)
            case "event_msg", "token_count" if not self._has_usage_records:
                self._count(as_object(payload.get("info")), record)
            case "event_msg", "thread_rolled_back":
                self._roll_back(as_count(payload.get("num_turns")))
            case "event_msg", "entered_review_mode":
                self.has_subagents = True
            case _ if "payload" not in record:
                self._add(record)

    def _start_turn(self, context: Json) -> None:
        self.model = as_text(context.get("model")) or self.model
        self._scope = as_text(context.get("turn_id")) or self._scope
        policy = as_object(context.get("truncation_policy"))
        limit = min(as_count(policy.get("limit")), 1 << 32)
        self._max_output_chars = int(limit * _CHARS_PER_UNIT.get(as_text(policy.get("mode")), 0))

    def _add(self, item: Json) -> None:
        kind = as_text(item.get("type"))
        if kind in _UNSENT_ITEMS:
            return
        if item.get("role") in ("user", "developer", "system"):
            self._reply_start = None
            if _is_users_turn(item):
                self._turns.append((self.items, len(self.items), self.reported))
        elif kind.endswith("_output"):
            item = self._with_output_as_sent(item)
        elif self._reply_start is None:
            self._reply_start = len(self.items)
        self.has_subagents |= item.get("name") == "spawn_agent"
        self.items.append(_without_notes(item))

    def _with_output_as_sent(self, item: Json) -> Json:
        output = item.get("output")
        if isinstance(output, dict):  # The first versions logged their own wrapper around the text.
            output = as_text(output.get("content"))
        if isinstance(output, str) and self._max_output_chars:
            output = as_sent(output, self._max_output_chars)
        return item if output is item.get("output") else {**item, "output": output}

    def _compact(self, payload: Json) -> None:
        if isinstance(payload.get("replacement_history"), list):
            kept = as_objects(payload["replacement_history"])
        else:
            summary = {"type": "input_text", "text": as_text(payload.get("message"))}
            kept = [*filter(_is_users_turn, self.items), {"type": "message", "role": "user", "content": [summary]}]
        self.items = [_without_notes(item) for item in kept if as_text(item.get("type")) not in _UNSENT_ITEMS]
        self.reported = self._reply_start = None

    def _roll_back(self, turns: int) -> None:
        if turns and self._turns:
            self.items, length, self.reported = self._turns[-min(turns, len(self._turns))]
            del self.items[length:], self._turns[-turns:]
            self._reply_start = None

    def _count(self, info: Json, record: Json) -> None:
        """The totals are cumulative, and are repeated whenever the rate limits change."""
        totals, last = (_counts(as_object(info.get(name))) for name in ("total_token_usage", "last_token_usage"))
        if not any(totals) or totals == self._totals:
            return
        key = f"{self._scope}:{sum(totals)}"
        if self._totals or not any(last):
            before = self._totals or [0] * len(totals)
            missed = [now - then - latest for now, then, latest in zip(totals, before, last, strict=True)]
            if min(missed) >= 0:  # A torn line's reply is still in the totals.
                self._bill(f"{key}:missed", missed, record, measures_prompt=False)
        self._totals = totals
        self._bill(key, last, record)

    def _bill(self, key: str, counts: Sequence[int], record: Json, *, measures_prompt: bool = True) -> None:
        if not any(counts):
            return
        prompt, cached, written, output, reasoning = counts
        usage = {
            "input_tokens": prompt,
            "input_tokens_details": {"cached_tokens": cached, "cache_write_tokens": written},
            "output_tokens": output,
            "output_tokens_details": {"reasoning_tokens": reasoning},
        }
        model = as_text(as_object(record.get("payload")).get("model")) or self.model
        self.replies[key] = BilledReply(key, model, usage, as_time(record.get("timestamp")))
        if measures_prompt and prompt and self._reply_start is not None:
            self.reported, self._reply_start = Reported(prompt, self._reply_start), None


def _replayed(records: Sequence[Json]) -> _Thread:
    thread = _Thread()
    for record in records:
        thread.replay(record)
    return thread


def _without_notes(item: Json) -> Json:
    return {key: value for key, value in item.items() if key != _NOTES} if _NOTES in item else item


def _counts(usage: Json) -> list[int]:
    return [as_count(usage.get(name)) for name in _USAGE_FIELDS]


def _is_users_turn(item: Json) -> bool:
    blocks = as_objects(item.get("content")) if item.get("role") == "user" else []
    return any("text" not in block or persons_words(as_text(block["text"])) for block in blocks)


def _subagent_logs(log: Path, thread_id: str) -> Iterator[Path]:
    """A subagent has a rollout of its own, in sessions/YYYY/MM/DD, named for the time at which it began."""
    if len(log.parents) < 4 or log.parents[3].name != "sessions":
        return
    family, began = {thread_id}, log.name[: -_ID_CHARS - len(log.suffix)]
    for path in listed(log.parents[3], "*/*/*/rollout-*.jsonl"):
        if path.name >= began and path != log and parent_thread(path) in family:
            family.add(path.stem[-_ID_CHARS:])
            yield path
