"""Qwen Code: a tree of lines like Claude Code's, but with Gemini's parts, and its telemetry between them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from msgspec import field

from token_budget.clients.bill import Bill, BilledReply
from token_budget.clients.fields import as_count, as_name, as_object, as_objects, as_text, as_time
from token_budget.clients.log import ClientLog, Reported
from token_budget.core.transcript import Json

if TYPE_CHECKING:
    from token_budget.clients.side_files import SideFiles

_LINE_TYPES = ("user", "assistant", "tool_result", "system")
_IN_REPLY = (
    "promptTokenCount",
    "cachedContentTokenCount",
    "candidatesTokenCount",
    "thoughtsTokenCount",
    "totalTokenCount",
)
_IN_EVENT = (
    "input_token_count",
    "cached_content_token_count",
    "output_token_count",
    "thoughts_token_count",
    "total_token_count",
)


class QwenBill(Bill):
    """An `api_response` event is logged for subagents' and summaries' requests too. A reply's line then repeats it."""

    event_prompts: list[int] = field(default_factory=list)
    """The prompt sizes of the events since the last reply's line."""

    def add(self, record: Json) -> None:
        self.conversation = self.conversation or as_name(record.get("sessionId"))
        self.folder = self.folder or as_name(record.get("cwd"))
        event = as_object(as_object(record.get("systemPayload")).get("uiEvent"))
        if as_text(event.get("event.name")).endswith("api_response"):
            counts = [as_count(event.get(name)) for name in _IN_EVENT]
            self.event_prompts.append(counts[0])
            self._add_reply(record, event, counts)
        elif record.get("type") == "assistant" and (usage := as_object(record.get("usageMetadata"))):
            counts = [as_count(usage.get(name)) for name in _IN_REPLY]
            if counts[0] not in self.event_prompts:
                self._add_reply(record, record, counts)
            self.event_prompts = []

    def _add_reply(self, record: Json, about: Json, counts: Sequence[int]) -> None:
        prompt, cached, output, thoughts, total = counts
        if not total or total >= prompt + output + thoughts:  # Behind an OpenAI-style API, they are in the output.
            output += thoughts
        at, fork = as_time(record.get("timestamp")), as_object(record.get("forkedFrom"))
        key = f"qwen:{as_name(fork.get('messageUuid') or record.get('uuid'))}:{at}"
        reply = BilledReply(key, as_name(about.get("model")) or None, at, max(prompt, cached), output, cached)
        reply.subagent, reply.is_copy = as_name(about.get("subagent_name")) or None, bool(fork)
        self.continues = as_name(fork.get("sessionId")) or self.continues
        self.put(reply)


def is_record(record: Json) -> bool:
    is_own = "parts" in as_object(record.get("message")) or "systemPayload" in record
    return is_own and "uuid" in record and record.get("type") in _LINE_TYPES


def read_qwen_code(records: Sequence[Json], files: "SideFiles") -> ClientLog:
    bill = QwenBill()
    for record in records:
        bill.add(record)
    files.note_unread(sum(record.get("type") not in _LINE_TYPES for record in records), len(records), "lines")
    contents: list[Json] = []
    reported = model = window_tokens = None
    for record in _live_records(records):
        if isinstance(history := as_object(record.get("systemPayload")).get("compressedHistory"), list):
            contents, reported = [], None
            for content in as_objects(history):
                _append(contents, content)
        elif record.get("type") != "system":
            model = as_text(record.get("model")) or model
            window_tokens = as_count(record.get("contextWindowSize")) or window_tokens
            if tokens := as_count(as_object(record.get("usageMetadata")).get("promptTokenCount")):
                reported = Reported(tokens, len(contents))
            _append(contents, as_object(record.get("message")))
    request = {"model": model, "contents": contents} if model else {"contents": contents}
    replies = list(bill.replies.values())
    return ClientLog(
        "qwen-code", "gemini", request, model, replies, reported, (), bill.conversation, window_tokens=window_tokens
    )


def _live_records(records: Sequence[Json]) -> list[Json]:
    """Walks back from the last line, past any rewound branch. The lines of one message share a uuid."""
    first_line: dict[str, int] = {}
    for number, record in enumerate(records):
        first_line.setdefault(as_text(record.get("uuid")), number)
    live, number = set(), len(records) - 1
    while number >= 0:
        live.add(uuid := as_text(records[number].get("uuid")))
        number = first_line[uuid]
        if not (parent := as_text(records[number].get("parentUuid"))):
            break
        number = min(first_line.get(parent, number), number - 1)  # If the parent's line is torn, the one before it.
    return [record for record in records if as_text(record.get("uuid")) in live]


def _append(contents: list[Json], content: Json) -> None:
    """Parallel calls are logged with a line for each result, but answered in one message."""
    if not (parts := as_objects(content.get("parts"))):
        return
    if contents and "functionResponse" in parts[0] and "functionResponse" in contents[-1]["parts"][0]:
        contents[-1]["parts"] += parts
    else:
        contents.append({"role": "model" if content.get("role") == "model" else "user", "parts": parts})
