"""Codex: a rollout of Responses items, between events that repeat them for the screen."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from token_budget.clients.bill import best_copies
from token_budget.clients.codex.billing import CodexBill
from token_budget.clients.conventions import persons_words
from token_budget.clients.fields import as_count, as_object, as_objects, as_sent, as_text
from token_budget.clients.folders import field_in_head, listed, parent_thread
from token_budget.clients.log import ClientLog, Reported
from token_budget.clients.side_files import SideFiles
from token_budget.core.transcript import Json

_LINE_TYPES = ("session_meta", "response_item", "event_msg", "turn_context", "compacted")
_UNSENT_ITEMS = ("", "ghost_snapshot", "other")
# Codex takes a token for four bytes, and allows a fifth more than its limit on a tool's output.
_CHARS_PER_UNIT = {"tokens": 4.8, "bytes": 1.2}
_NOTES = "internal_chat_message_metadata_passthrough"


def is_record(record: Json) -> bool:
    """The first versions wrote a header, then bare items with `record_type` lines between them."""
    return (
        (record.get("type") in _LINE_TYPES and "payload" in record)
        or record.get("record_type") == "state"
        or {"id", "timestamp", "instructions"} <= record.keys() <= {"id", "timestamp", "instructions", "git"}
    )


def read_codex(records: Sequence[Json], files: SideFiles) -> ClientLog:
    thread = _replayed(_with_base(records, files))
    bills = [thread.bill]
    if files.log and thread.has_subagents:
        subagent_logs = _subagent_logs(files.log, thread.bill.conversation)
        bills += (_replayed(as_objects(files.read(path))).bill for path in subagent_logs)
    files.note_unread(thread.unknown_lines, len(records), "lines")
    instructions = thread.header.get("base_instructions")
    request = {"model": thread.bill.model, "instructions": as_text(as_object(instructions).get("text", instructions))}
    request = {key: value for key, value in request.items() if value}
    return ClientLog(
        "codex",
        "openai-responses",
        {**request, "input": thread.items},
        thread.bill.model,
        list(best_copies(bills).values()),
        thread.reported,
        conversation=thread.bill.conversation,
        window_tokens=thread.window_tokens,
    )


@dataclass
class _Thread:
    header: Json = field(default_factory=dict)
    bill: CodexBill = field(default_factory=CodexBill)
    items: list[Json] = field(default_factory=list)
    reported: Reported | None = None
    window_tokens: int | None = None
    unknown_lines: int = 0
    has_subagents: bool = False
    _turns: list[tuple[list[Json], int, Reported | None]] = field(default_factory=list)
    """The state before each of the user's turns, for a rollback to return to."""
    _reply_start: int | None = None
    _max_output_chars: int = 0

    def replay(self, record: Json) -> None:
        payload = as_object(record.get("payload"))
        if (reply := self.bill.add(record)) and reply.prompt_tokens and self._reply_start is not None:
            self.reported, self._reply_start = Reported(reply.prompt_tokens, self._reply_start), None
        match record.get("type"), payload.get("type"):
            case "session_meta", _:
                self.header = self.header or payload
            case "turn_context", _:
                self._start_turn(payload)
            case "response_item", _:
                self._add(payload)
            case "compacted", _:
                self._compact(payload)
            case "event_msg", "token_count" | "task_started":
                window = as_object(payload.get("info") or payload).get("model_context_window")
                self.window_tokens = as_count(window) or self.window_tokens
            case "event_msg", "thread_rolled_back":
                self._roll_back(as_count(payload.get("num_turns")))
            case "event_msg", "entered_review_mode":
                self.has_subagents = True
            case "event_msg" | "token_usage_record", _:
                pass
            case _ if "payload" not in record:
                self._add(record)
            case _:
                self.unknown_lines += 1

    def _start_turn(self, context: Json) -> None:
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


def _replayed(records: Sequence[Json]) -> _Thread:
    thread = _Thread()
    for record in records:
        thread.replay(record)
    return thread


def _without_notes(item: Json) -> Json:
    return {key: value for key, value in item.items() if key != _NOTES} if _NOTES in item else item


def _is_users_turn(item: Json) -> bool:
    blocks = as_objects(item.get("content")) if item.get("role") == "user" else []
    return any("text" not in block or persons_words(as_text(block["text"])) for block in blocks)


def _with_base(records: Sequence[Json], files: SideFiles) -> Sequence[Json]:
    """After a revert or a fork, a rollout names the part of an earlier one that it continues, in `history_base`."""
    base, seen = _history_base(records), {files.log}
    header, rest = records[:1], records[1:]
    while base:
        ending = f"{as_text(base.get('thread_id'))}.jsonl"
        path = next((each for each in _rollouts_beside(files.log) if each.name.endswith(ending)), None)
        if path is None or path in seen:
            files.problems.append("This rollout continues another that was not found, so those messages are missing.")
            break
        earlier = as_objects(files.read(path, as_count(base.get("end_byte_offset"))))
        base, rest = _history_base(earlier), [*earlier, *rest]
        seen.add(path)
    return [*header, *rest]


def _history_base(records: Sequence[Json]) -> Json:
    return as_object(as_object(records[0].get("payload")).get("history_base")) if records else {}


def _rollouts_beside(log: Path | None) -> list[Path]:
    """Rollouts are in sessions/YYYY/MM/DD, and named for the time at which they began."""
    if log is None or len(log.parents) < 4 or log.parents[3].name != "sessions":
        return []
    return listed(log.parents[3], "*/*/*/rollout-*.jsonl")


def _subagent_logs(log: Path, thread_id: str) -> Iterator[Path]:
    family, began = {thread_id}, log.name[: len("rollout-YYYY-MM-DD")]
    for path in _rollouts_beside(log):
        if path.name >= began and path != log and parent_thread(path) in family:
            family.add(field_in_head(path, "id"))
            yield path
