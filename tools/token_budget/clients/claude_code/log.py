"""Claude Code: one JSON line for each block of a reply, each result and each of the client's own events."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from token_budget.clients.claude_code.branch import is_boundary, live_records, reply_id
from token_budget.clients.fields import as_blocks, as_count, as_list, as_object, as_objects, as_text, as_time
from token_budget.clients.log import BilledReply, ClientLog, Reported
from token_budget.clients.side_files import SideFiles
from token_budget.core.transcript import Json

_PROMPT_FIELDS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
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
    records = _with_distinct_reply_ids(records)
    own = [record for record in records if not _subagent(record)]
    is_subagents_log = not any(record.get("type") in ("user", "assistant") for record in own)
    own = list(records) if is_subagents_log else own
    live = live_records(own, files.problems)
    conversation = _Conversation(_replaced_results(own, live))
    for record in live:
        conversation.add(record)

    replies = _billed(records, is_subagents_log)
    if files.log:
        for path, lines in files.matching(files.log.with_suffix("") / "subagents", "**/*.jsonl*"):
            for key, reply in _billed(_with_distinct_reply_ids(as_objects(lines) or [as_object(lines)])).items():
                if key not in replies or replies[key].subagent:
                    replies[key] = reply._replace(subagent=reply.subagent or path.stem)

    shape = next((as_object(r.get("shape")) for r in reversed(own) if r.get("type") == "api-request-shape"), {})
    model = next(filter(None, map(_model, (*reversed(live), *reversed(own)))), None)
    messages, starts = conversation.finish()
    request = {"model": model, "system": shape.get("system"), "tools": shape.get("tools")}
    request = {key: value for key, value in request.items() if value} | {"messages": messages}
    reported = _reported(own, live, starts, replies)
    return ClientLog("claude-code", "anthropic", request, model, list(replies.values()), reported, records=live)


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


def _with_distinct_reply_ids(records: Sequence[Json]) -> Sequence[Json]:
    """Some gateways give every reply one id. A real reply has at most two prompt sizes: an estimate and the last."""

    def prompt_tokens(record: Json) -> int:
        return _prompt_tokens(as_object(as_object(record.get("message")).get("usage")))

    sizes = Counter(key for key, tokens in {(reply_id(record), prompt_tokens(record)) for record in records} if tokens)
    return [
        {**record, "message": {**as_object(record.get("message")), "id": f"{key}:{prompt_tokens(record)}"}}
        if sizes[key := reply_id(record)] > 2
        else record
        for record in records
    ]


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


def _subagent(record: Json) -> str | None:
    if record.get("isSidechain"):
        return as_text(record.get("agentId")) or "subagent"
    return as_text(record.get("parent_tool_use_id")) or None


def _model(record: Json) -> str | None:
    model = as_text(as_object(record.get("message")).get("model"))
    return None if model in ("", _NO_MODEL) else model


def _prompt_tokens(usage: Json) -> int:
    return sum(as_count(usage.get(name)) for name in _PROMPT_FIELDS)


def _billed(records: Iterable[Json], is_subagents_log: bool = False) -> dict[str, BilledReply]:
    """Each line of a reply repeats its usage, with the output counted so far."""
    replies: dict[str, BilledReply] = {}
    for reply in _usage_lines(records):
        output_tokens = as_count(reply.usage.get("output_tokens"))
        earlier = replies.get(reply.id)
        if (output_tokens or _prompt_tokens(reply.usage)) and (
            not earlier or output_tokens >= as_count(earlier.usage.get("output_tokens"))
        ):
            replies[reply.id] = reply._replace(subagent=None) if is_subagents_log else reply
    return replies


def _usage_lines(records: Iterable[Json]) -> Iterator[BilledReply]:
    side_call_model = None
    for record in records:
        kind, subagent = record.get("type"), _subagent(record)
        if kind == "progress":  # Some versions copy a subagent's lines into its parent's log.
            progress = as_object(record.get("data"))
            record, subagent = as_object(progress.get("message")), as_text(progress.get("agentId")) or "subagent"
            kind = record.get("type")
        if kind == "assistant":
            usage = as_object(as_object(record.get("message")).get("usage"))
            yield BilledReply(reply_id(record), _model(record), usage, as_time(record.get("timestamp")), subagent)
        elif (call := as_object(record.get("attachment"))).get("type") == "model_call":  # Such as for a compaction.
            side_call_model = as_text(as_object(call.get("sent")).get("model")) or side_call_model
            usage = as_object(as_object(call.get("came")).get("usage"))
            yield BilledReply(reply_id(record), side_call_model, usage, as_time(record.get("timestamp")), subagent)


def _reported(
    records: Sequence[Json], live: Sequence[Json], starts: dict[str, int], replies: dict[str, BilledReply]
) -> Reported | None:
    """The prompt size of the newest live reply, unless the client has cut the history since."""
    is_live = set(map(id, live))
    for record in reversed(records):
        if id(record) not in is_live:
            continue
        if is_boundary(record) or "microcompactMetadata" in record:
            break
        if (key := reply_id(record)) in starts and key in replies:
            usage = replies[key].usage
            # With server tools, the totals add up several passes over the prompt.
            passes = [each for each in as_objects(usage.get("iterations")) if each.get("type") == "message"]
            if tokens := _prompt_tokens(passes[0] if passes else usage):
                return Reported(tokens, starts[key])
    return None
