"""Claude Code: one JSON line for each block of a reply, each result and each of the client's own events."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from token_budget.clients.bill import best_copies
from token_budget.clients.claude_code.billing import ClaudeBill
from token_budget.clients.claude_code.branch import is_boundary, live_records, reply_id
from token_budget.clients.claude_code.side_calls import side_calls
from token_budget.clients.fields import as_blocks, as_count, as_list, as_object, as_objects, as_text
from token_budget.clients.log import ClientLog, Reported
from token_budget.clients.side_files import SideFiles
from token_budget.core.transcript import Json

_PROMPT_FIELDS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_STANDARD_WINDOW_TOKENS, _LONG_WINDOW_TOKENS = 200_000, 1_000_000
_NO_MODEL = "<synthetic>"
_CLEARED = "[Old tool result content cleared]"


def is_record(record: Json) -> bool:
    kind = as_text(record.get("type"))
    if kind in ("user", "assistant"):
        return "message" in record and ("uuid" in record or "sessionId" in record)
    # The kinds of bookkeeping line change with each version, but unlike any message's type they are hyphenated.
    is_bookkeeping = "-" in kind or kind in ("mode", "summary")
    return is_bookkeeping and any(name in record for name in ("sessionId", "leafUuid", "snapshot"))


def read_claude_code(records: Sequence[Json], files: SideFiles) -> ClientLog:
    is_subagents_log = all(_is_subagents(record) for record in records if record.get("type") in ("user", "assistant"))
    bill = ClaudeBill()
    records = [_with_reply_id(record, bill.add(record)) for record in records]
    own = records if is_subagents_log else [record for record in records if not _is_subagents(record)]
    live = live_records(own, files.problems)
    conversation = _Conversation(_replaced_results(own, live))
    for record in live:
        conversation.add(record)
    files.note_unread(
        sum(_has_no_content(record) for record in live), sum("message" in record for record in live), "messages"
    )

    shape = next((as_object(r.get("shape")) for r in reversed(own) if r.get("type") == "api-request-shape"), {})
    model = next(filter(None, map(_model, (*reversed(live), *reversed(own)))), None)
    messages, starts = conversation.finish()
    request = {"model": model, "system": shape.get("system"), "tools": shape.get("tools")}
    request = {key: value for key, value in request.items() if value} | {"messages": messages}
    subagents = _subagent_bills(files)
    return ClientLog(
        "claude-code",
        "anthropic",
        request,
        model,
        [*best_copies([bill, *subagents]).values(), *side_calls(bill, subagents)],
        _reported(own, live, starts),
        conversation=bill.session_id,
        window_tokens=_LONG_WINDOW_TOKENS if _has_long_window(own, model) else None,
        auto_compacted_at_tokens=_auto_compacted_at(own),
        records=live,
    )


def attached_blocks(record: Json) -> list[Json]:
    """The content that the model got for an attachment. Older versions log it only for a prompt typed mid-turn."""
    attachment = as_object(record.get("attachment"))
    if attachment.get("type") == "queued_command":
        return as_blocks(attachment.get("prompt"))
    return [block for piece in as_objects(record.get("rendered")) for block in as_blocks(piece.get("content"))]


@dataclass
class _Conversation:
    """Gathers each reply into one message, and its results into the message after it."""

    replaced_results: dict[str, str]
    messages: list[tuple[str, Json]] = field(default_factory=list)
    """Each message with its reply id, which is empty for a user's message."""
    replies: dict[str, tuple[list[Json], list[Json]]] = field(default_factory=dict)
    results_of_call: dict[str, list[Json]] = field(default_factory=dict)

    def add(self, record: Json) -> None:
        content = as_object(record.get("message")).get("content")
        match record.get("type"):
            case "assistant" if not record.get("isApiErrorMessage"):
                self._add_reply(reply_id(record), as_blocks(content))
            case "user" if isinstance(content, str):
                self._add_user(content if content.strip() else [])
            case "user":
                self._add_user([block for block in as_blocks(content) if not self._placed(block)])
            case "attachment":
                self._add_user(attached_blocks(record))
            case "system" if record.get("subtype") == "local_command":
                self._add_user(as_blocks(record.get("content")))

    def finish(self) -> tuple[list[Json], dict[str, int]]:
        """The messages, and where each reply is among them. The client drops a reply that is only thinking."""
        kept = [(key, each) for key, each in self.messages if (_says_something(each) if key else each["content"])]
        return [message for _, message in kept], {key: index for index, (key, _) in enumerate(kept) if key}

    def _add_user(self, content: str | list[Json]) -> None:
        self.messages.append(("", {"role": "user", "content": content}))

    def _add_reply(self, key: str, blocks: list[Json]) -> None:
        if key not in self.replies:
            self.replies[key] = [], []
            self.messages.append((key, {"role": "assistant", "content": self.replies[key][0]}))
            self._add_user(self.replies[key][1])
        content, results = self.replies[key]
        for block in blocks:
            if block.get("type") == "tool_use":
                if self.results_of_call.get(as_text(block.get("id"))) is results:
                    continue
                self.results_of_call[as_text(block.get("id"))] = results
            content.append(block)

    def _placed(self, block: Json) -> bool:
        call_id = as_text(block.get("tool_use_id"))
        if block.get("type") != "tool_result" or call_id not in self.results_of_call:
            return False
        replacement = self.replaced_results.get(call_id)
        self.results_of_call.pop(call_id).append({**block, "content": replacement} if replacement else block)
        return True


def _with_reply_id(record: Json, key: str) -> Json:
    """Billing tells apart the replies to which a gateway gave one id."""
    if not key or key == reply_id(record) or record.get("type") != "assistant":
        return record
    return {**record, "message": {**as_object(record.get("message")), "id": key}}


def _subagent_bills(files: SideFiles) -> list[ClaudeBill]:
    bills = []
    for path, lines in files.matching(files.log.with_suffix("") / "subagents", "**/*.jsonl*") if files.log else ():
        bills.append(bill := ClaudeBill(subagent=path.stem))
        for record in as_objects(lines) or [as_object(lines)]:
            bill.add(record)
    return bills


def _has_no_content(record: Json) -> bool:
    return "message" in record and not isinstance(as_object(record["message"]).get("content"), str | list)


def _says_something(reply: Json) -> bool:
    return any(block.get("type") not in ("thinking", "redacted_thinking") for block in reply["content"])


def _replaced_results(records: Iterable[Json], live: Iterable[Json]) -> dict[str, str]:
    """The results that the client has since cleared, or swapped for a preview, by call id."""
    previews = {
        as_text(change.get("toolUseId")): as_text(change.get("replacement"))
        for record in records
        if record.get("type") == "content-replacement"
        for change in as_objects(record.get("replacements"))
    }
    return previews | {
        as_text(call_id): _CLEARED
        for record in live
        for call_id in as_list(as_object(record.get("microcompactMetadata")).get("compactedToolIds"))
    }


def _is_subagents(record: Json) -> bool:
    return bool(record.get("isSidechain") or record.get("parent_tool_use_id"))


def _model(record: Json) -> str | None:
    model = as_text(as_object(record.get("message")).get("model"))
    return None if model in ("", _NO_MODEL) else model


def _prompt_tokens(record: Json) -> int:
    usage = as_object(as_object(record.get("message")).get("usage"))
    # With server tools, the totals add up several passes over the prompt.
    passes = [each for each in as_objects(usage.get("iterations")) if each.get("type") == "message"]
    return sum(as_count((passes[0] if passes else usage).get(name)) for name in _PROMPT_FIELDS)


def _reported(records: Sequence[Json], live: Sequence[Json], starts: dict[str, int]) -> Reported | None:
    """The prompt size of the newest live reply, unless the client has cut the history since.

    A reply that a compaction kept is logged again with no usage, so its old size is not taken.
    """
    is_live = set(map(id, live))
    for record in reversed(records):
        if id(record) not in is_live:
            continue
        if is_boundary(record) or "microcompactMetadata" in record:
            break
        if (key := reply_id(record)) in starts and (tokens := _prompt_tokens(record)):
            return Reported(tokens, starts[key])
    return None


def _has_long_window(records: Sequence[Json], model: str | None) -> bool:
    """Whether the model in use was asked for as `NAME[1m]`, or has taken a prompt that only that window holds."""
    replies = [record for record in records if _model(record) == model]
    is_asked_for = bool(replies) and as_text(replies[-1].get("requestedModel")).lower().endswith("[1m]")
    return is_asked_for or any(_prompt_tokens(record) > _STANDARD_WINDOW_TOKENS for record in replies)


def _auto_compacted_at(records: Sequence[Json]) -> int | None:
    largest_since, models = 0, set[str | None]()
    for record in reversed(records):
        metadata = as_object(record.get("compactMetadata"))
        if metadata.get("trigger") == "auto":
            tokens = as_count(metadata.get("preTokens"))
            return tokens if tokens > largest_since and len(models - {None}) <= 1 else None
        largest_since = max(largest_since, _prompt_tokens(record))
        models.add(_model(record))
    return None
