"""Cline's older tasks: a list of messages, with the usage, the edits and the truncation each in a file beside it."""

import json
import re
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path

from token_budget.clients.bill import Bill, BilledReply
from token_budget.clients.cline.messages import api_messages, model_of
from token_budget.clients.conventions import CLINE_RESULT, quoted_persons_words
from token_budget.clients.fields import as_count, as_list, as_name, as_object, as_objects, as_text, as_time, as_usd
from token_budget.clients.folders import CLINE_TASK_NAME as FILE_NAME
from token_budget.clients.log import ClientLog, Reported
from token_budget.clients.side_files import SideFiles
from token_budget.core.transcript import Json

_BILLED_EVENTS = ("api_req_started", "deleted_api_reqs", "subagent_usage")
_USAGE_FIELDS = ("tokensIn", "cacheReads", "cacheWrites", "tokensOut")
_ALWAYS_SENT = 2
_TRUNCATION_NOTICE = "[NOTE] Some previous conversation history"
_TALKING_TOOLS = ("plan_mode_respond", "plan_mode_response", "ask_followup_question", "attempt_completion")
_AFTER_RESULT = ("<environment_details>", "[TASK RESUMPTION]")
_FEEDBACK = "The user provided the following feedback:"
_PARAMETER = re.compile(r"\s*<(\w+)>")


def is_task(value: object, log: Path | None) -> bool:
    """By the file's name or, for a copy, by Cline's opening and a tool's result in a user's text."""
    if isinstance(value, list) and log and log.name.lower() == FILE_NAME:
        return True
    match value:
        case [{"role": "user", "content": [{"text": str(opening)}, *_]}, *later] if opening.startswith("<task>"):
            blocks = (as_objects(message.get("content")) for message in as_objects(later))
            has_results = any(CLINE_RESULT.match(as_text(each[0].get("text"))) for each in blocks if each)
            return has_results and all(as_object(message).get("role") in ("user", "assistant") for message in later)
    return False


def read_task(stored: list[Json], files: SideFiles) -> ClientLog:
    if files.log and files.log.name.lower() != FILE_NAME and files.log.with_name(FILE_NAME).exists():
        files = SideFiles(None, files.problems)  # The side files are that other task's.
    events = as_objects(files.beside("ui_messages.json"))
    edited = _with_edits(stored, as_list(files.beside("context_history.json")))
    resumes_at = _resumes_at(events[-1] if events else {})
    live = edited[:_ALWAYS_SENT] + edited[resumes_at:]
    messages, starts = api_messages(live)
    _read_xml_calls(messages)
    if not events:
        files.problems.append("Without ui_messages.json beside it, the task has no record of its usage.")
        if len(messages) > 1 and as_text(messages[1]["content"][0].get("text")).startswith(_TRUNCATION_NOTICE):
            files.problems.append("Cline no longer sends some early messages, but only ui_messages.json says which.")

    billed = list(_billed(events, files))
    reported = None
    for event, reply in billed:
        if event["say"] == "api_req_started":
            # An event holds the index of the last stored message, and the request's own was stored after it.
            index = event.get("conversationHistoryIndex")
            count = index + 2 - (resumes_at - _ALWAYS_SENT) if isinstance(index, int) else 0
            tokens = reply.prompt_tokens
            holds = tokens and 0 < count <= len(live) and _resumes_at(event) == resumes_at
            reported = Reported(tokens, starts[count]) if holds else None
    replies = [reply for _, reply in billed]
    models = (*map(model_of, reversed(stored)), *(reply.model for reply in reversed(replies)))
    model = next(filter(None, models), None)
    request = {"model": model, "messages": messages} if model else {"messages": messages}
    return ClientLog("cline", "anthropic", request, model, replies, reported)


def task_bill(files: SideFiles) -> Bill:
    events = as_objects(files.beside("ui_messages.json"))
    return Bill(replies={reply.id: reply for _, reply in _billed(events, files)})


def _resumes_at(event: Json) -> int:
    """Cline sends the first exchange, and then what follows the range that it has dropped."""
    match event.get("conversationHistoryDeletedRange"):
        case [_, int(last)]:
            return max(last + 1, _ALWAYS_SENT)
    return _ALWAYS_SENT


def _with_edits(stored: list[Json], overlay: list[object]) -> list[Json]:
    edited = list(stored)
    for entry in overlay:
        match entry:
            case [int(index), [_, list(changes)]] if 0 <= index < len(edited):
                blocks = as_objects(edited[index].get("content"))
                for change in changes:
                    match change:
                        case [int(at), [*_, [_, "text", [str(text), *_], *_]]] if 0 <= at < len(blocks):
                            blocks[at] = {**blocks[at], "text": text}
                            edited[index] = {**edited[index], "content": blocks}
    return edited


def _billed(events: list[Json], files: SideFiles) -> Iterator[tuple[Json, BilledReply]]:
    model_changes = as_objects(as_object(files.beside("task_metadata.json")).get("model_usage"))
    pending = sorted(model_changes, key=lambda change: as_count(change.get("ts")), reverse=True)
    model = as_name(pending[-1].get("model_id")) if pending else ""
    for number, event in enumerate(events):
        if event.get("say") not in _BILLED_EVENTS:
            continue
        time = as_count(event.get("ts"))
        while pending and as_count(pending[-1].get("ts")) <= time:
            model = as_name(pending.pop().get("model_id"))
        try:
            figures = as_object(json.loads(as_text(event.get("text"))))
        except ValueError:
            continue
        fresh, read, written, output = (as_count(figures.get(name)) for name in _USAGE_FIELDS)
        if (prompt := fresh + read + written) or output:
            key, used = f"cline:{time}:{number}", model_of(event) or model or None
            reply = BilledReply(key, used, as_time(time), prompt, output, read, written)
            reply.subagent = None if event["say"] == "api_req_started" else event["say"]
            reply.client_cost_usd = as_usd(figures.get("cost"))
            yield event, reply


def _read_xml_calls(messages: list[Json]) -> None:
    """Turn each XML call and the user text that answers it into a call and a result, which the strategies know."""
    for position in range(1, len(messages)):
        reply, answer = messages[position - 1], messages[position]
        header = CLINE_RESULT.match(as_text(answer["content"][0].get("text")))
        if not header or header[1] in _TALKING_TOOLS or (reply["role"], answer["role"]) != ("assistant", "user"):
            continue
        name, call_id = header[1], f"call_{position}"
        before, opening, rest = as_text(reply["content"][-1].get("text")).partition(f"<{name}>")
        inside, closing, after = rest.rpartition(f"</{name}>")
        if not (opening and closing and (arguments := _parameters(inside)) is not None):
            continue
        call = {"type": "tool_use", "id": call_id, "name": name, "input": arguments}
        said = "\n".join(filter(None, (before.strip(), after.strip())))
        reply["content"][-1:] = [{"type": "text", "text": said}, call] if said else [call]
        answer["content"][1:2] = [piece for block in answer["content"][1:2] for piece in _split_at_feedback(block)]
        output = list(takewhile(_is_output, answer["content"][1:]))
        result = {"type": "tool_result", "tool_use_id": call_id, "content": [answer["content"][0], *output]}
        answer["content"][: len(output) + 1] = [result]


def _parameters(xml: str) -> Json | None:
    """Not real XML: values are raw text, and a file's content may hold its closing tag. None if text is left over."""
    arguments, start = {}, 0
    while tag := _PARAMETER.match(xml, start):
        closing = f"</{tag[1]}>"
        end = (xml.rfind if tag[1] in ("content", "diff") else xml.find)(closing, tag.end())
        if end < 0 or tag[1] in arguments:
            return None
        arguments[tag[1]], start = xml[tag.end() : end].strip("\r\n"), end + len(closing)
    return None if xml[start:].strip() else arguments


def _split_at_feedback(block: Json) -> list[Json]:
    """What the person says about a running command comes in the same text as its output."""
    output, opening, feedback = as_text(block.get("text")).rpartition(_FEEDBACK)
    if not (output.strip() and feedback.rstrip().endswith("</feedback>")):
        return [block]
    return [{"type": "text", "text": text} for text in (output, opening + feedback)]


def _is_output(block: Json) -> bool:
    text = as_text(block.get("text"))
    return (
        block.get("type") in ("text", "image") and not text.startswith(_AFTER_RESULT) and not quoted_persons_words(text)
    )
