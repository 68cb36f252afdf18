"""Gemini CLI: one object with `messages` or, in later versions, JSON lines that add, patch and rewind them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from token_budget.clients.bill import Bill, BilledReply, best_copies
from token_budget.clients.fields import as_count, as_list, as_name, as_object, as_objects, as_text, as_time
from token_budget.clients.log import ClientLog, Reported
from token_budget.core.transcript import Json

if TYPE_CHECKING:
    from token_budget.clients.side_files import SideFiles

_MESSAGE_TYPES = ("user", "gemini", "info", "warning", "error")


class GeminiBill(Bill):
    model: str | None = None

    def add(self, record: Json) -> None:
        self.conversation = self.conversation or as_name(record.get("sessionId"))
        for message in (record, *as_objects(as_object(record.get("$set", record)).get("messages"))):
            self.model = as_name(message.get("model")) or self.model
            tokens = as_object(message.get("tokens"))
            prompt, tool, cached, output, thoughts = (
                as_count(tokens.get(name)) for name in ("input", "tool", "cached", "output", "thoughts")
            )
            at = as_time(message.get("timestamp"))
            key = f"gemini:{as_name(message.get('id'))}:{at}"
            prompt = max(prompt + tool, cached)
            self.put(BilledReply(key, self.model, at, prompt, output + thoughts, cached, subagent=self._subagent))

    @property
    def _subagent(self) -> str | None:
        return self.conversation if self.parent else None


def is_record(record: Json) -> bool:
    return "sessionId" in record and "projectHash" in record


def read_gemini_cli(records: Sequence[Json], files: "SideFiles") -> ClientLog:
    chat, bill = _Chat(), GeminiBill()
    for record in records:
        bill.add(record)
        chat.replay(record)
    messages = list(chat.messages.values())
    files.note_unread(sum(message.get("type") not in _MESSAGE_TYPES for message in messages), len(messages), "messages")
    answered = {_call_id(part) for message in messages if message.get("type") == "user" for part in _parts(message)}
    answered.discard("")
    contents: list[Json] = []
    reported, model = None, None
    for key, message in chat.messages.items():
        if message.get("type") == "user":
            _append(contents, "user", _parts(message))
        elif message.get("type") == "gemini":
            model = as_text(message.get("model")) or model
            if tokens := as_count(as_object(message.get("tokens")).get("input")):
                reported = None if key in chat.outdated else Reported(tokens, len(contents))
            _append_reply(contents, message, answered)
    request = {"model": model, "contents": contents} if model else {"contents": contents}
    replies = best_copies([bill, *_subagent_bills(bill.conversation, files)])
    return ClientLog("gemini-cli", "gemini", request, model, list(replies.values()), reported)


def _subagent_bills(session_id: str, files: "SideFiles") -> Iterator[GeminiBill]:
    """Subagents' logs are in a folder beside the log, named for the session."""
    if not (files.log and session_id.replace("-", "").isalnum()):
        return
    for _, value in files.matching(files.log.with_name(session_id), "*.json*"):
        bill = GeminiBill(parent=session_id)
        for record in as_objects(value) or [as_object(value)]:
            bill.add(record)
        yield bill


@dataclass
class _Chat:
    messages: dict[str, Json] = field(default_factory=dict)
    outdated: set[str] = field(default_factory=set)
    """The replies whose prompts held messages that have since been removed."""

    def replay(self, record: Json) -> None:
        if "$rewindTo" in record:
            while self.messages and self.messages.popitem()[0] != record["$rewindTo"]:
                pass
        elif patch := as_object(record.get("$patch")):
            self._patch(patch)
        elif isinstance(listed := as_object(record.get("$set", record)).get("messages"), list):
            before, self.messages = self.messages, {}
            for message in as_objects(listed):
                self._put(message)
            if before.keys() - self.messages.keys():
                self.outdated.update(self.messages)
        elif "id" in record:
            self._put(record)

    def _put(self, message: Json) -> None:
        key = as_text(message.get("id")) or f"{as_text(message.get('timestamp'))}:{len(self.messages)}"
        self.messages[key] = message

    def _patch(self, patch: Json) -> None:
        for change in (patch, *as_objects(patch.get("updates"))):
            if message := self.messages.get(key := as_text(change.get("id"))):
                results = {as_text(call.get("id")): call for call in as_objects(change.get("toolCalls"))}
                calls = [c | results.get(as_text(c.get("id")), {}) for c in as_objects(message.get("toolCalls"))]
                self.messages[key] = message | change | {"toolCalls": calls}
        if [key for key in as_list(patch.get("removeIds")) if self.messages.pop(as_text(key), None)]:
            self.outdated.update(self.messages)
        for key in map(as_text, as_list(patch.get("orderIds"))):
            if key in self.messages:
                self.messages[key] = self.messages.pop(key)


def _parts(holder: Json, key: str = "content") -> list[Json]:
    """From a string, a part, or a list of either. Thoughts are logged, but not sent back."""
    value = holder.get(key)
    parts = [{"text": each} if isinstance(each, str) else each for each in (as_list(value) or [value])]
    return [part for part in as_objects(parts) if part and part.get("text") != "" and not part.get("thought")]


def _call_id(part: Json) -> str:
    return as_text(as_object(part.get("functionResponse")).get("id"))


def _append(contents: list[Json], role: str, parts: list[Json]) -> None:
    if parts and contents and role == contents[-1]["role"] == "model":
        contents[-1]["parts"] += parts
    elif parts:
        contents.append({"role": role, "parts": parts})


def _append_reply(contents: list[Json], message: Json, answered: set[str]) -> None:
    """A reply holds its calls with their results. Later versions also log both as the parts of messages."""
    parts, calls = _parts(message), as_objects(message.get("toolCalls"))
    if not any("functionCall" in part for part in parts):
        parts += [{"functionCall": {**_naming(call), "args": as_object(call.get("args"))}} for call in calls]
    _append(contents, "model", parts)
    results = [part for call in calls if as_text(call.get("id")) not in answered for part in _results(call)]
    _append(contents, "user", sorted(results, key=lambda part: "functionResponse" not in part))


def _naming(call: Json) -> Json:
    return {name: call[name] for name in ("id", "name") if as_text(call.get(name))}


def _results(call: Json) -> list[Json]:
    parts = _parts(call, "result")
    if not parts or any("functionResponse" in part for part in parts):
        # Some versions gave each of several parallel calls the results of them all.
        return [part for part in parts if _call_id(part) in ("", call.get("id"))]
    output = "\n".join(as_text(part.get("text")) for part in parts)
    return [{"functionResponse": {**_naming(call), "response": {"output": output}}}]
