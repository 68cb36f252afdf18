"""What a Claude Code log was billed."""

from collections.abc import Sequence

import msgspec
from msgspec import Struct, field

from token_budget.clients.bill import Bill, BilledReply, lines_with
from token_budget.clients.claude_code.lines import LINES, Line, Message, line_from
from token_budget.clients.fields import as_name, as_time
from token_budget.core.transcript import Json

_COMPACTED_TITLE = "Compacted from "
_MARKS = (b'put_tokens"', b'"cost-state"', b'"compact_boundary"', b'"model_call"', _COMPACTED_TITLE.encode())
"""Of the lines that bear on the bill. A boundary dates the summary, which only the next cost state includes."""
_USER_LINE = b'{"type":"user"}\n'
"""Stands in for users' lines that are passed over, since they end a reply."""


class CostState(Struct):
    """The running totals that Claude Code logs when a conversation closes, and takes up again when it is resumed."""

    started: float
    """The same for all states of one running total."""
    at: float
    replies_before: int
    tokens: dict[str, tuple[int, ...]]
    """By model, as fresh input, output, cache reads, cache writes, hour-long writes and searches."""


class ClaudeBill(Bill):
    subagent: str | None = None
    """Set where the whole log is a subagent's."""
    session_id: str = ""
    is_fork: bool = False
    cost_states: list[CostState] = field(default_factory=list)
    keys: dict[str, str] = field(default_factory=dict)
    """The key of the latest reply with each id that a gateway may be repeating."""
    open_reply: str = ""
    """The reply on the last message line, if that was an assistant's."""
    last_request: str | None = None
    last_timestamp: str = ""
    side_call_model: str | None = None

    def add(self, record: Json) -> str:
        """Returns the key of the reply that the record is part of, if any."""
        self._add_all([line_from(record)])
        return self.open_reply if record.get("type") == "assistant" else ""

    def add_lines(self, data: bytes | bytearray, end: int) -> None:
        wanted: list[bytes | memoryview] = []
        view, last_stop = memoryview(data), 0
        for start, stop in lines_with(_MARKS, data, end):
            if start > last_stop and data.find(b'"user"', last_stop, start) >= 0:
                wanted.append(_USER_LINE)
            wanted.append(view[start:stop])
            last_stop = stop
        if data.find(b'"user"', last_stop, end) >= 0:
            wanted.append(_USER_LINE)
        self._decode(b"".join(wanted))

    def _decode(self, joined: bytes) -> None:
        try:
            lines = LINES.decode_lines(joined)
        except (msgspec.MsgspecError, UnicodeDecodeError, RecursionError):
            if middle := joined.find(b"\n", len(joined) // 2, -1) + 1 or joined.rfind(b"\n", 0, -1) + 1:
                self._decode(joined[:middle])  # Halving leaves only the odd line to the slow reader.
                self._decode(joined[middle:])
            else:
                super().add_lines(joined, len(joined))
        else:
            self.lines += len(lines)
            self._add_all(lines)

    def _add_all(self, lines: Sequence[Line]) -> None:
        if not self.folder and (first := next((line for line in lines if line.cwd), None)):
            self.folder = first.cwd
        last_message = None
        for line in lines:
            kind = line.type
            self.last_timestamp = line.timestamp or self.last_timestamp
            if kind == "assistant":
                if line.message != last_message or line.request_id != self.last_request or not self.open_reply:
                    self._add_reply(line, line.message, self.subagent)
                last_message = line.message if line.message and line.message.id else None
            elif kind == "user":
                self.open_reply = ""
            elif kind == "progress":  # Some versions copy a subagent's lines into its parent's log.
                if line.data and isinstance(copied := line.data.message, Line) and copied.type == "assistant":
                    self._add_reply(copied, copied.message, line.data.agent_id or "subagent")
            elif (call := line.attachment) and call.type == "model_call":  # Such as for a compaction.
                self.side_call_model = (call.sent and call.sent.model) or self.side_call_model
                message = Message(None, self.side_call_model, call.came.usage if call.came else None)
                self._add_reply(line, message, self.subagent)
            elif kind == "cost-state" and line.model_usage:
                tokens = {as_name(model): msgspec.structs.astuple(each) for model, each in line.model_usage.items()}
                at = as_time(self.last_timestamp)
                self.cost_states.append(CostState(line.start_time, at, len(self.replies), tokens))
            elif line.custom_title.startswith(_COMPACTED_TITLE):  # One of our own resumable logs.
                start_of_id = line.custom_title.removeprefix(_COMPACTED_TITLE)[:8]  # All that version 0.1 wrote.
                self.continues = line.compacted_from or self.continues or start_of_id

    def _add_reply(self, line: Line, message: Message | None, subagent: str | None) -> None:
        """Each line of a reply repeats its usage, with the output counted so far."""
        if not message or not (usage := message.usage):
            self.open_reply = ""
            return
        read, written = usage.cache_read_input_tokens or 0, usage.cache_creation_input_tokens or 0
        prompt, output = (usage.input_tokens or 0) + read + written, usage.output_tokens or 0
        key = self.open_reply = self._key(line, message.id or line.uuid, prompt)
        self.last_request, earlier = line.request_id, self.replies.get(key)
        if not (prompt or output):  # A fork or a compaction logs the replies that it keeps without their usage.
            self._note_origin(line)
            return
        if earlier and (output, prompt) <= (earlier.output_tokens, earlier.prompt_tokens):
            return
        hour = min(usage.cache_creation.ephemeral_1h_input_tokens or 0, written) if usage.cache_creation else 0
        if line.is_sidechain or line.parent_tool_use_id:
            subagent = subagent or line.agent_id or line.parent_tool_use_id or "subagent"
        model = None if message.model == "<synthetic>" else message.model or None
        at, is_copy = as_time(self.last_timestamp), self._note_origin(line)
        reply = self.replies[key] = BilledReply(key, model, at, prompt, output, read, written, hour, subagent, is_copy)
        if usage.speed == "fast" or usage.service_tier == "batch":
            reply.service = "fast" if usage.speed == "fast" else "batch"
        if usage.server_tool_use:
            reply.web_searches = usage.server_tool_use.web_search_requests or 0
        if usage.inference_geo == "us" or (
            usage.iterations and any(each.type != "message" for each in usage.iterations)
        ):
            reply.usage = {"input_tokens": 0, "output_tokens": 0, **msgspec.to_builtins(usage)}

    def _key(self, line: Line, given_id: str, prompt_tokens: int) -> str:
        """Some gateways give every reply one id. Then a new prompt size, after a user's line, marks a new reply."""
        is_anthropics = given_id.startswith("msg_")
        if not is_anthropics:
            given_id += line.request_id or ""
        key = self.keys.get(given_id, given_id)
        if earlier := self.replies.get(key):
            is_new = (
                key != self.open_reply
                and prompt_tokens not in (0, earlier.prompt_tokens)
                and earlier.output_tokens > 1  # Until its last line, a reply has an estimate and an output of 1.
                and not (line.request_id and line.request_id == self.last_request)
            )
        else:
            is_new = not is_anthropics and given_id not in self.keys
        if is_new:
            key = self.keys[given_id] = f"{given_id}:{line.timestamp}:{prompt_tokens}"
        return key

    def _note_origin(self, line: Line) -> bool:
        """Whether the line was copied from another conversation, which this one then continues."""
        if self.subagent:
            self.parent = self.parent or line.session_id
            return False
        if line.session_id != self.session_id and line.session_id:
            if self.session_id and self.conversation in ("", line.session_id):  # Older versions copied the id too.
                self.continues, self.is_fork = self.session_id, True
                for reply in self.replies.values():
                    reply.is_copy = True
            self.session_id = line.session_id
        origin = line.forked_from.session_id if line.forked_from else line.request_session_id
        if not origin or origin == line.session_id:
            return False
        self.continues, self.is_fork = origin, True
        return True
