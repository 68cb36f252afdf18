"""Turns the rows that Claude Code hands a mod at a compaction into Anthropic messages, and back.

A row holds only text and tool blocks. Images, skills and what the person typed during a turn show only in the history
as it is sent, so the mod passes that too.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile

from token_budget.clients.fields import as_blocks, as_objects, as_text
from token_budget.core.transcript import Json

_SUMMARY_OPENING = "This session is being continued from a previous conversation"
_TYPED_DURING_TURN = re.compile(
    r"The user sent a new message while you were working:\n(.*?)"
    r"(?:\n\n(?:This is how Claude Code surfaces|IMPORTANT: After completing)[^\n]*)?\s*(?:</system-reminder>|\Z)",
    re.DOTALL,
)
_SKILL, _PLAN = "A skill that was invoked earlier, and still applies:", "The plan that the user approved:"
_REMINDER = re.compile(r"<system-reminder>\n(.*?)\n</system-reminder>", re.DOTALL)
_REATTACHED_SKILLS, _REATTACHED_PLAN = "The following skills were invoked", "A plan file exists from plan mode"
_MAX_ATTACHED_CHARS = 2_000
# The client's summary ends by saying that what follows is newer than it.
OLDER_MESSAGES = {
    "role": "user",
    "text": "[Compacted: older messages follow. They are shortened, in order, and covered by the summary. "
    "Only the last exchange is newer than it.]",
    "toolUses": [],
}
_WAS_CUT = re.compile(r"\[[\d,]+ \w+ cut\b")
_MAX_SKILL_CHARS, _MAX_SKILLS = 20_000, 5
"""About what the client's own compaction keeps."""


class Rows:
    def __init__(self, rows: Sequence[Json], sent: Sequence[Json], *, is_summarized: bool) -> None:
        """With `is_summarized`, an earlier summary is left out, because the new one covers it."""
        self._rows = rows
        self._sent = [as_blocks(message["content"]) for message in sent if message["role"] == "user"]
        self._sent_with: dict[str, list[Json]] = {
            block.get("tool_use_id") or as_text(block.get("text")).strip(): blocks
            for blocks in self._sent
            for block in blocks
        }
        """The blocks of the message that a result or a text was sent in, by the result's id or the text."""
        self._unanswered = {row["handle"] for row in takewhile(lambda row: row["role"] == "user", reversed(rows))}
        self._own_texts = {row["text"].strip() for row in rows}
        self._handles: list[tuple[list[Json], str]] = []
        """Rows that go back by their handle if unchanged: those with images, and prompts that await a reply."""
        self.typed: list[int] = []
        """The indexes of the messages that the person typed during a turn, which no row holds."""
        self.messages: list[Json] = []
        typed: list[str] = []
        self._places: dict[str, int] = {}
        for row in rows:
            if not row.get("toolResults"):
                self._add_typed(typed)
            self._places[row["handle"]] = len(self.messages)
            if row["role"] == "assistant":
                self._add_reply(row)
            elif row.get("toolResults"):
                typed += self._add_results(row)
            elif not (_is_carried(row["text"]) or (is_summarized and _is_summary(row))):
                self._add_prompt(row)
        self._add_typed(typed)

    def as_rows(self, messages: Sequence[Json]) -> list[Json]:
        rows: list[Json] = []
        for message in messages:
            blocks = as_blocks(message["content"])
            results = [block for block in blocks if block["type"] == "tool_result"]
            rest = [block for block in blocks if block["type"] != "tool_result"]
            rows += (
                self._row(message["role"], content) for content in (*([each] for each in results), rest) if content
            )
        return rows

    def start_of(self, latest: Sequence[Json]) -> int:
        """The index of the message where these rows begin, or without any, of the last reply."""
        replies = [index for index, message in enumerate(self.messages) if message["role"] == "assistant"]
        return self._places[latest[0]["handle"]] if latest else max(replies, default=len(self.messages))

    def carried(self) -> list[Json]:
        """Rows for the plan and the invoked skills, which the client attaches again only after a summary of its own."""
        skills: list[str] = []
        plans: list[str] = []
        for blocks in self._sent:
            for text in self._added_texts(blocks):
                reminders = _REMINDER.findall(text)
                skills += (each for each in reminders if each.startswith(_REATTACHED_SKILLS))
                plans += (each for each in reminders if each.startswith(_REATTACHED_PLAN))
                if not text.startswith("<") and self._invokes_skill(blocks):
                    skills.append(text if len(text) <= _MAX_SKILL_CHARS else f"{text[:_MAX_SKILL_CHARS]}\n[cut here]")
        approvals = self._calls_of("ExitPlanMode")
        results = (result for row in self._rows for result in row.get("toolResults") or ())
        approved = [each["text"] for each in results if each["tool_use_id"] in approvals and not each["isError"]]
        plans += (text for text in approved[-1:] if not _WAS_CUT.search(text))  # If so, it is in a row of ours already.
        kept = []
        for heading, texts, most in ((_PLAN, plans, 1), (_SKILL, skills, _MAX_SKILLS)):
            opening = f"<system-reminder>\n{heading}\n"
            earlier = [row["text"] for row in self._rows if row["role"] == "user" and row["text"].startswith(opening)]
            kept += list(dict.fromkeys([*earlier, *(f"{opening}{text}\n</system-reminder>" for text in texts)]))[-most:]
        return [{"role": "user", "text": text, "toolUses": []} for text in kept]

    def _add_reply(self, row: Json) -> None:
        calls = [
            {"type": "tool_use", "id": call["tool_use_id"], "name": call["tool"], "input": call["input"]}
            for call in row["toolUses"]
        ]
        self._add("assistant", [*_text_blocks(row["text"]), *calls], joins="assistant")

    def _add_results(self, row: Json) -> list[str]:
        """Returns what the person typed while the calls ran."""
        typed: list[str] = []
        for result in row["toolResults"]:
            call, blocks = result["tool_use_id"], self._sent_with.get(result["tool_use_id"], [])
            sent = next((block.get("content") for block in blocks if block.get("tool_use_id") == call), None)
            others = [block for block in as_objects(sent) if block["type"] != "text"]
            content = (
                [*_text_blocks(result["text"]), *self._keepable(others, row, blocks)] if others else result["text"]
            )
            block = {"type": "tool_result", "tool_use_id": call, "content": content, "is_error": result["isError"]}
            if others and content[-1] == others[-1]:
                self._handles.append(([block], row["handle"]))
            self._add("user", [block], joins="tool_result")
            # Only what the client added to the result counts: a tool can print anything.
            _, found, added = _joined(as_blocks(sent)).partition(result["text"].strip() or "\n")
            texts = (added if found else "", *self._added_texts(blocks))
            typed += (words for text in texts for words in _TYPED_DURING_TURN.findall(text))
        return typed

    def _add_prompt(self, row: Json) -> None:
        text = row["text"].strip()
        blocks = self._sent_with.get(text) or next((each for each in self._sent if text in _joined(each)), [])
        media = [block for block in blocks if block["type"] in ("image", "document")]
        content = [*_text_blocks(row["text"]), *self._keepable(media, row, blocks)]
        if row["handle"] in self._unanswered or any(block in content for block in media):
            self._handles.append((content, row["handle"]))
        self._add("user", content)

    def _keepable(self, media: list[Json], row: Json, sent_with: list[Json]) -> list[Json]:
        """Only a handle keeps media, and it also brings back all that the client attached to the row, which no later
        cut could remove: mentioned files, an outdated CLAUDE.md."""
        attached_chars = sum(map(len, self._added_texts(sent_with)))
        if not media or row["handle"] in self._unanswered or attached_chars <= _MAX_ATTACHED_CHARS:
            return media
        return _text_blocks("[attachment cut]")

    def _add_typed(self, typed: list[str]) -> None:
        for words in dict.fromkeys(typed):
            self.typed.append(len(self.messages))
            self._add("user", _text_blocks(words))
        typed.clear()

    def _add(self, role: str, blocks: list[Json], joins: str | None = None) -> None:
        """A reply comes as a row for each block, and parallel calls' results as a row each."""
        last = self.messages[-1] if self.messages else None
        if last and last["role"] == role and joins in (role, last["content"][-1]["type"]):
            last["content"] += blocks
        elif blocks:
            self.messages.append({"role": role, "content": list(blocks)})

    def _row(self, role: str, blocks: list[Json]) -> Json:
        if original := next((each for each in self._handles if each[0] == blocks), None):
            self._handles.remove(original)
            return {"handle": original[1]}
        calls = [
            {"tool_use_id": block["id"], "tool": block["name"], "input": block["input"]}
            for block in blocks
            if block["type"] == "tool_use"
        ]
        row = {"role": role, "text": _joined(blocks), "toolUses": calls}
        if call := blocks[0].get("tool_use_id"):
            text, is_error = _joined(as_blocks(blocks[0]["content"])), bool(blocks[0].get("is_error"))
            row["toolResults"] = [{"tool_use_id": call, "text": text, "isError": is_error}]
        return row

    def _added_texts(self, blocks: list[Json]) -> Iterator[str]:
        """The texts of a sent message that no row shows."""
        texts = (block["text"].strip() for block in blocks if block["type"] == "text")
        return (text for text in texts if text not in self._own_texts)

    def _invokes_skill(self, blocks: list[Json]) -> bool:
        results = {block["tool_use_id"] for block in blocks if block["type"] == "tool_result"}
        return "<command-name>" in _joined(blocks) or bool(results & self._calls_of("Skill"))

    def _calls_of(self, tool: str) -> set[str]:
        return {call["tool_use_id"] for row in self._rows for call in row["toolUses"] if call["tool"] == tool}


def is_thinking(row: Json) -> bool:
    """Thinking shows as an empty row. It cannot stay, since its signature covers the history before it."""
    return row["role"] == "assistant" and not (row["text"] or row["toolUses"])


def _is_summary(row: Json) -> bool:
    return row["role"] == "user" and as_text(row["text"]).startswith((_SUMMARY_OPENING, str(OLDER_MESSAGES["text"])))


def _is_carried(text: str) -> bool:
    return text.startswith((f"<system-reminder>\n{_SKILL}", f"<system-reminder>\n{_PLAN}"))


def _text_blocks(text: str) -> list[Json]:
    return [{"type": "text", "text": text}] if text.strip() else []


def _joined(blocks: list[Json]) -> str:
    return "\n".join(block["text"] for block in blocks if block["type"] == "text")
