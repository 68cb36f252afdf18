"""Cline's sessions: `<id>.messages.json` holds every message, and `<id>.compaction.json` replaces the first ones."""

import hashlib
import json
import re
from decimal import Decimal
from typing import Any

from token_budget.clients.bill import Bill, BilledReply, best_copies
from token_budget.clients.cline.messages import api_messages, model_of
from token_budget.clients.fields import as_count, as_name, as_object, as_objects, as_text, as_time, as_usd
from token_budget.clients.folders import CLINE_SESSION_SUFFIX as SUFFIX
from token_budget.clients.log import ClientLog, Reported
from token_budget.clients.side_files import SideFiles
from token_budget.core.transcript import Json

MAX_RESULT_CHARS = 8_000
_INPUT_TAG = re.compile(r"</?user_(?:input|command)\b[^<>]*>")
_COMMAND = re.compile(r'\s*<user_command slash="([^"<>]+)"')
_MODE_NOTICE = re.compile(r"<mode_notice>[^<]*</mode_notice>")
_HASHED_FIELDS = ("role", "content", "agent", "sessionId", "metadata", "modelInfo", "metrics")


def is_session(body: Json) -> bool:
    return (
        isinstance(body.get("messages"), list)
        and "version" in body
        and "updated_at" in body
        and ("sessionId" in body or "agent" in body or "source_message_count" in body)
    )


def read_session(body: Json, files: SideFiles) -> ClientLog:
    stored = [m for m in as_objects(body["messages"]) if not as_object(m.get("metadata")).get("displayOnly")]
    live, first_measured, system = stored, 0, as_text(body.get("system_prompt"))
    name = files.log.name.removesuffix(SUFFIX) if files.log and files.log.name.endswith(SUFFIX) else None
    if name and (compaction := as_object(files.beside(f"{name}.compaction.json"))):
        if _matches_history(compaction, stored):
            summary = as_objects(compaction.get("messages"))
            live, first_measured = summary + stored[as_count(compaction.get("source_message_count")) :], len(summary)
            system = as_text(compaction.get("system_prompt")) or system
        else:
            files.problems.append(f"{name}.compaction.json is of another history, so Cline ignores it too.")

    bills = [session_bill(body, None)]
    if files.log and files.log.parent.name == name:
        others = files.matching(files.log.parent, f"*{SUFFIX}")
        bills += (session_bill(as_object(other), path.name.removesuffix(SUFFIX)) for path, other in others)
    replies = best_copies(bills)
    files.note_unread(sum(m.get("role") not in ("user", "assistant") for m in live), len(live), "messages")

    messages, starts = api_messages(list(map(_as_typed, live)), MAX_RESULT_CHARS)
    measured = (Reported(_prompt_tokens(live[at]), starts[at]) for at in reversed(range(first_measured, len(live))))
    reported = next((each for each in measured if each.prompt_tokens), None)
    model = next(filter(None, map(model_of, reversed(stored))), None)
    request = {key: value for key, value in (("model", model), ("system", system)) if value}
    return ClientLog("cline", "anthropic", {**request, "messages": messages}, model, list(replies.values()), reported)


def _cached_tokens(message: Json) -> tuple[int, int]:
    metrics = as_object(message.get("metrics"))
    return as_count(metrics.get("cacheReadTokens")), as_count(metrics.get("cacheWriteTokens"))


def _prompt_tokens(message: Json) -> int:
    """`inputTokens` includes the cached part, unless it is too small to."""
    tokens, cached = as_count(as_object(message.get("metrics")).get("inputTokens")), sum(_cached_tokens(message))
    return tokens if tokens >= cached else tokens + cached


def session_bill(body: Json, subagent: str | None) -> Bill:
    bill, model = Bill(), None
    for number, message in enumerate(as_objects(body.get("messages"))):
        model, metrics, at = model_of(message) or model, as_object(message.get("metrics")), as_time(message.get("ts"))
        key = as_name(message.get("id")) or f"{as_name(body.get('sessionId'))}:{subagent or ''}:{number}"
        tokens = _prompt_tokens(message), as_count(metrics.get("outputTokens")), *_cached_tokens(message)
        cost_usd = as_usd(metrics.get("cost"))
        bill.put(BilledReply(f"{key}:{at}", model, at, *tokens, subagent=subagent, client_cost_usd=cost_usd))
    return bill


def _as_typed(message: Json) -> Json:
    """A user's message without the tags that Cline wraps it in."""
    content = message.get("content")
    if message.get("role") != "user":
        return message
    if isinstance(content, str):
        return {**message, "content": _unwrapped(content)}
    blocks = [
        {**block, "text": _unwrapped(as_text(block.get("text")))} if block.get("type") == "text" else block
        for block in as_objects(content)
    ]
    return {**message, "content": blocks}


def _unwrapped(text: str) -> str:
    words = _MODE_NOTICE.sub("", _INPUT_TAG.sub("", text)).strip()
    command = _COMMAND.match(text)
    return f"/{command[1]} {words}".strip() if command else words


def _matches_history(compaction: Json, messages: list[Json]) -> bool:
    count = as_count(compaction.get("source_message_count"))
    if count > len(messages):
        return False
    if expected := compaction.get("source_prefix_hash"):
        prefix = list(map(_as_typed, messages[:count]))
        return any(_prefix_hash(prefix, version) == expected for version in (2, 1))
    return count > 0 and compaction.get("source_last_message_key") == f"id:{as_text(messages[count - 1].get('id'))}"


def _prefix_hash(prefix: list[Json], version: int) -> str:
    lines = [f"cline-session-compaction-source-v{version}", str(len(prefix))]
    for message in prefix:
        hashed = message if version == 1 else [[name, message.get(name)] for name in _HASHED_FIELDS]
        lines.append(_stringified(hashed, sort_keys=version == 1))
    return "sha256:" + hashlib.sha256("\n".join([*lines, ""]).encode(errors="backslashreplace")).hexdigest()


def _stringified(value: Any, sort_keys: bool) -> str:
    """JSON as JavaScript writes it, which differs from Python's in small numbers, such as a cheap reply's cost."""
    if isinstance(value, list):
        return f"[{','.join(_stringified(item, sort_keys) for item in value)}]"
    if isinstance(value, dict):
        keys = sorted(value) if sort_keys else value
        return f"{{{','.join(f'{_stringified(key, False)}:{_stringified(value[key], sort_keys)}' for key in keys)}}}"
    if isinstance(value, float):
        return f"{Decimal(repr(value)):f}" if 1e-6 <= abs(value) < 1e21 else repr(value).replace("e-0", "e-")
    return json.dumps(value, ensure_ascii=False)
