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


def session_log(session_id: str) -> Path:
    return cline_data_folder() / "sessions" / session_id / f"{session_id}{CLINE_SESSION_SUFFIX}"


class StoredHistory:
    """One agent's messages as Cline stores them, and as Anthropic messages of the size that it sends."""

    def __init__(self) -> None:
        self.stored: list[Json] = []
        self.sent: list[Json] = []
        self._firsts: list[int] = []
        """For each sent message, the index of the first stored message in it."""

    def replace_from(self, start: int, messages: Sequence[Json]) -> None:
        self.stored[start:] = messages
        while self._firsts and self._firsts[-1] >= start:
            self._firsts.pop()
        start = self._firsts.pop() if self._firsts else 0  # A new result may join the last message.
        del self.sent[len(self._firsts) :]
        sent, positions = api_messages(self.stored[start:], MAX_RESULT_CHARS)
        self.sent += sent
        self._firsts += (
            start + index for index in range(len(positions) - 1) if positions[index + 1] > positions[index]
        )

    def as_stored(self, messages: Sequence[Json], origins: Sequence[int]) -> tuple[list[Json], int]:
        """New messages for the start of the history, and the index from which the stored ones follow unchanged."""
        count, rest = len(messages), len(self.sent)
        while count and rest and origins[count - 1] == rest - 1 and messages[count - 1] == self.sent[rest - 1]:
            count, rest = count - 1, rest - 1
        head = [self._stored_form(message, origin) for message, origin in zip(messages[:count], origins, strict=False)]
        return head, self._first(rest)

    def _first(self, position: int) -> int:
        return self._firsts[position] if position < len(self._firsts) else len(self.stored)

    def _stored_form(self, message: Json, origin: int) -> Json:
        """A block that did not change goes back as Cline stored it, and is cut by Cline as it was before."""
        stored = self.stored[self._first(origin) : self._first(origin + 1)] if origin >= 0 else [{}]
        originals = [block for each in stored for block in as_blocks(each.get("content"))]
        sent = self.sent[origin]["content"] if origin >= 0 else []
        names = {block.get("tool_use_id"): block["name"] for block in originals if "name" in block}
        blocks = []
        for block in as_blocks(message["content"]):
            if block in sent:
                blocks.append(originals[sent.index(block)])
            elif block["type"] == "tool_result":
                blocks.append(block | {"name": names.get(block["tool_use_id"], "")})
            else:
                blocks.append(block)
        return stored[0] | {"role": message["role"], "content": blocks}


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
