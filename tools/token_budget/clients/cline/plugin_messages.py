"""The shapes that Cline hands a plugin, and takes back."""

from collections.abc import Callable, Sequence
from pathlib import Path

from token_budget.clients.cline.messages import api_messages
from token_budget.clients.cline.session import MAX_RESULT_CHARS
from token_budget.clients.fields import as_blocks, as_object, as_objects
from token_budget.clients.folders import CLINE_SESSION_SUFFIX, cline_data_folder
from token_budget.core.transcript import Json

Shrink = Callable[[Json, str, bool], str | None]
"""Takes a call's arguments, its output and whether it failed. Returns an excerpt, or None."""

TEXT_SHARE = 0.87
"""Of the tokens that a result takes as Cline's JSON, the least that its plain text takes. Measured on source code."""
_API_ROLES = {"user": "user", "tool": "user", "assistant": "assistant"}


def session_log(session_id: str) -> Path:
    return cline_data_folder() / "sessions" / session_id / f"{session_id}{CLINE_SESSION_SUFFIX}"


def api_tool(tool: Json) -> Json:
    return {"name": tool["name"], "description": tool["description"], "input_schema": tool["inputSchema"]}


class AgentHistory:
    """One agent's messages as a hook gets them, and as Anthropic messages of the size that Cline sends."""

    def __init__(self) -> None:
        self.given: list[Json] = []
        self.sent: list[Json] = []
        self.drops_unsigned_thinking = False
        """Cline keeps such thinking in its history, and leaves it out for a model that would refuse it."""
        self._firsts: list[int] = []
        """For each sent message, the index of the first given message in it."""

    def replace_from(self, start: int, messages: Sequence[Json]) -> None:
        self.given[start:] = messages
        while self._firsts and self._firsts[-1] >= start:
            self._firsts.pop()
        start = self._firsts.pop() if self._firsts else 0  # A new result may join the last message.
        del self.sent[len(self._firsts) :]
        stored = [
            {"role": _API_ROLES[message["role"]], "content": list(map(_stored_block, self._parts(message)))}
            for message in self.given[start:]
        ]
        sent, positions = api_messages(stored, MAX_RESULT_CHARS)
        self.sent += sent
        self._firsts += (start + index for index in range(len(stored)) if positions[index + 1] > positions[index])

    def as_given(self, messages: Sequence[Json], origins: Sequence[int]) -> tuple[list[Json], int]:
        """New messages for the start of the history, and the index from which the given ones follow unchanged."""
        count, rest = len(messages), len(self.sent)
        while count and rest and origins[count - 1] == rest - 1 and messages[count - 1] == self.sent[rest - 1]:
            count, rest = count - 1, rest - 1
        head = [self._given_form(messages[index], origins[index], index) for index in range(count)]
        return head, self._first(rest) if rest else 0

    def _parts(self, message: Json) -> list[Json]:
        return [
            part
            for part in message["content"]
            if not (self.drops_unsigned_thinking and part["type"] == "reasoning" and not part.get("metadata"))
        ]

    def _first(self, position: int) -> int:
        return self._firsts[position] if position < len(self._firsts) else len(self.given)

    def _given_form(self, message: Json, origin: int, position: int) -> Json:
        """A part that did not change goes back as it came, so that Cline sends it as it did before."""
        given = self.given[self._first(origin) : self._first(origin + 1)] if origin >= 0 else []
        parts = [part for each in given for part in self._parts(each)]
        sent = self.sent[origin]["content"] if given else []
        calls = {part["toolCallId"]: part for part in parts if "toolCallId" in part}
        content = []
        for block in as_blocks(message["content"]):
            if block in sent:
                content.append(parts[sent.index(block)])
            elif block["type"] == "tool_use":
                content.append(calls[block["id"]] | {"input": block["input"]})
            elif block["type"] == "tool_result":
                call = calls.get(block["tool_use_id"], {"type": "tool-result", "toolCallId": block["tool_use_id"]})
                content.append({"toolName": ""} | call | {"output": _output(block.get("content", ""))})
            else:
                content.append({"type": "text", "text": block["text"]})
        own = given[0] if given else {"id": f"token-budget-{position}", "role": message["role"], "createdAt": 0}
        return own | {"content": content}


def _stored_block(part: Json) -> Json:
    match part["type"]:
        case "tool-call":
            return {"type": "tool_use", "id": part["toolCallId"], "name": part["toolName"], "input": part.get("input")}
        case "tool-result":
            return {
                "type": "tool_result",
                "tool_use_id": part["toolCallId"],
                "content": _readable(part.get("output", "")),
            }
        case "reasoning":
            signature = as_object(part.get("metadata")).get("signature", "")
            return {"type": "thinking", "thinking": part["text"], "signature": signature}
        case "image":
            return {"type": "image", "mediaType": part.get("mediaType"), "data": part["image"]}
    return part


def _readable(output: object) -> object:
    """Cline sends its tools' entries as JSON on one line. Compaction and `recall` work by lines, so they get text."""
    entries = as_objects(output)
    if not (entries and entries == output and all(isinstance(entry.get("result"), str) for entry in entries)):
        return output
    fields = ([entry.get("query"), entry["result"], entry.get("error")] for entry in entries)
    return [{"type": "text", "text": "\n".join(map(str, filter(None, each))) or "No output"} for each in fields]


def _output(content: str | list[Json]) -> object:
    """A shortened result, with any image in Cline's shape again."""
    if isinstance(content, str):
        return content
    return [
        {"type": "image", "mediaType": source["media_type"], "data": source["data"]}
        if (source := block.get("source"))
        else block
        for block in content
    ]


def shrunken_result(arguments: Json, output: object, failed: bool, shrink: Shrink) -> object:
    """A tool's output with excerpts in the place of its long texts. None where it stays as it is."""
    if isinstance(output, str):
        return shrink(arguments, output, failed)
    if isinstance(output, list):  # `run_commands` gives an entry for each command.
        entries = [_shrunken_entry(arguments, entry, shrink) for entry in output]
        return entries if entries != output else None
    blocks = as_objects(as_object(output).get("content"))  # An MCP result, which the model sees whole as JSON.
    text = "\n".join(block["text"] for block in blocks if block.get("type") == "text")
    if excerpt := shrink(arguments, text, failed or bool(as_object(output).get("isError"))):
        content = [{"type": "text", "text": excerpt}, *(block for block in blocks if block.get("type") != "text")]
        return as_object(output) | {"content": content}
    return None


def _shrunken_entry(arguments: Json, entry: object, shrink: Shrink) -> object:
    """The exit code is in the entry's `error`, which stays."""
    if not (isinstance(entry, dict) and isinstance(text := entry.get("result"), str)):
        return entry
    own = {"command": entry.get("query")} if "commands" in arguments else arguments
    return entry | {"result": shrink(own, text, entry.get("success") is False) or text}
