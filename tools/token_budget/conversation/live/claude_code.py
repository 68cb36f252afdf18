"""Answers the events of the Claude Code mod, plugin/hooks/mod.js."""

import sys
from decimal import Decimal

from token_budget.clients.claude_code.results import EXIT_CODE, CommandOutputs, is_cut, saved_output
from token_budget.clients.claude_code.trigger import own_trigger_tokens, trigger_variables
from token_budget.clients.fields import as_blocks, as_object
from token_budget.conversation.live import claude_code_display as display
from token_budget.conversation.live.claude_code_hook import CAP_COMMAND
from token_budget.conversation.live.plugin import CHARS_PER_TOKEN, LivePlugin, reported_usd
from token_budget.core.transcript import Json
from token_budget.excerpts.tool_output import shrunken_output
from token_budget.runtime.workspace import Workspace
from token_budget.spend.verdict import Call

_LEAST_ROOM_TOKENS = 8_000
"""With less than this above the instructions and tools, the client would compact on every turn."""
_UNSEEN_TOKENS = 2_000
"""Covers what the client adds to a request at the last moment, such as the instructions for a summary."""
_PAUSE = [sys.executable, "-IS", "-c", "import time; time.sleep(0.25)"]
_CACHE_SECONDS = 300
_HOUR_WRITE_FACTOR = 2 / 1.25
"""What a write to the one-hour cache costs, against one for five minutes."""
_MAX_REPLY_TOKENS = 128_000


class ClaudeCodePlugin(LivePlugin):
    cap_command = CAP_COMMAND

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._outputs = CommandOutputs()
        self._trigger_tokens: int | None = None
        self._tokens_after_cut: int | None = None
        """The client's own figure is out of date until the next reply."""
        self.handlers = {
            "status": self._status,
            "prompt": self._prompt,
            "request": self._request,
            "reply": self._reply,
            "command": self._command,
            "result": self._result,
            "plan_compaction": self._plan_compaction,
            "compact": self._compact,
            "slash_command": self._slash_command,
        }

    def open_conversation(self, session: Json) -> None:
        super().open_conversation(session)
        self._outputs.add_conversation(self.workspace.project, session["id"])

    def _status(self, event: Json) -> Json:
        self._outputs.keep_only(event["open_calls"])
        verdict = self.spend(_cost_usd(event))
        trigger = self._trigger(event["at_start"])
        if event["has_replied"]:
            self._tokens_after_cut = None
        tokens = self._tokens_after_cut or event["usage"]["context"].get("tokens")
        return {"status": display.status(event["usage"], tokens, self._trigger_tokens, verdict), **trigger}

    def _trigger(self, at_start: Json) -> Json:
        """Empty where the client's own trigger stands."""
        self._trigger_tokens = own_tokens = own_trigger_tokens(at_start["breakdown"], at_start.get("percent"))
        if own_tokens is None:
            return {}
        tokens, fixed_tokens = self.budget_tokens(own_tokens), _fixed_tokens(at_start["breakdown"])
        if tokens < fixed_tokens + _LEAST_ROOM_TOKENS <= own_tokens:
            tokens = fixed_tokens + _LEAST_ROOM_TOKENS
            self.warn_once(f"Instructions and tools take {fixed_tokens:,} tokens, so the budget is now {tokens:,}.")
        if tokens >= own_tokens:
            return {}
        self._trigger_tokens = tokens
        return {"trigger": trigger_variables(tokens)}

    def _prompt(self, event: Json) -> Json | None:
        text = self.guard.answer_prompt(event["text"], _cost_usd(event))
        return {"text": f"token-budget: {text}"} if text else None

    def _request(self, event: Json) -> Json:
        size = event["size"]
        tokens, cached_tokens = size["chars"] // CHARS_PER_TOKEN + _UNSEEN_TOKENS, 0
        if usage := size.get("last_usage"):
            in_cache = usage["cache_read_input_tokens"] + usage["cache_creation_input_tokens"]
            tokens += in_cache + usage["input_tokens"] + usage["output_tokens"]
            # A summary leaves out the last exchange, which may be where the cached prefix ends.
            is_warm = size["idle_seconds"] < _CACHE_SECONDS and usage["model"] in event["model"]
            cached_tokens = in_cache if is_warm and not event["is_summary"] else 0
        else:
            tokens += _fixed_tokens(size["breakdown"])
        written_tokens = tokens - cached_tokens
        if usage and usage.get("ephemeral_1h_input_tokens"):
            written_tokens = int(written_tokens * _HOUR_WRITE_FACTOR)
        call = Call(event["model"], cached_tokens + written_tokens, 0, cached_tokens, written_tokens, _MAX_REPLY_TOKENS)
        verdict = self.admit(call, _cost_usd(event), event.get("agent", ""))
        if verdict.busy:
            return {"pause": _PAUSE}
        return {"refusal": f"token-budget: {verdict.reason}"} if verdict.stop else {}

    def _reply(self, event: Json) -> Json:
        try:
            return self._status(event)  # It records the cost, before the reservation's room is free for others.
        finally:
            self.guard.release(event.get("agent", ""))

    def _command(self, event: Json) -> None:
        self._outputs.keep_only(event["open_calls"])
        self._outputs.expect(event["call"])

    def _result(self, event: Json) -> Json | None:
        result: Json = event["result"]
        blocks, failed = as_blocks(result.get("content")), bool(result.get("is_error"))
        shown = "\n".join(block["text"] for block in blocks if block["type"] == "text")
        exit_code = EXIT_CODE.match(shown) if failed else None
        before, after = exit_code[0] if exit_code else "", ""
        whole = self._outputs.finish(result["tool_use_id"], shown[len(before) :])
        if saved := saved_output(shown, self.log):
            whole, after = saved
        elif whole is None and is_cut(shown, failed):  # An excerpt would hide that part of the text is missing.
            return None
        excerpt = shrunken_output(
            event["tool"],
            event["input"],
            whole or shown[len(before) :],
            failed=failed,
            cut_by_client=whole is not None,
            workspace=self.workspace,
            model=event.get("model"),
        )
        if excerpt is None:
            return None
        text, others = before + excerpt + after, [block for block in blocks if block["type"] != "text"]
        return result | {"content": [{"type": "text", "text": text}, *others] if others else text}

    def _plan_compaction(self, event: Json) -> Json:
        if event["trigger"] == "precompute":  # It would pay for a summary that may never be used.
            return {"skip": "token-budget compacts when it is due."}
        return {"wants_summary": self.workspace.config.live.summary}

    def _compact(self, event: Json) -> Json:
        from token_budget.conversation.live.claude_code_compaction import compact_rows

        breakdown = event["breakdown"]
        budget_tokens = self._trigger_tokens or self.budget_tokens(breakdown.get("autoCompactThreshold"))
        fixed_tokens = _fixed_tokens(breakdown)
        room_tokens = max(self.target_tokens(budget_tokens) - fixed_tokens, (budget_tokens - fixed_tokens) // 5, 2_000)
        focus = event.get("focus", "")
        compacted = compact_rows(
            event["rows"], event["sent"], event.get("summarized"), room_tokens, focus, event["model"], self.workspace
        )
        if compacted is None:
            return {"skip": "token-budget: there is nothing to cut, so nothing changed."}
        if "agent" not in event:  # In the client's own measure, which the person also sees elsewhere.
            share = min((fixed_tokens + compacted.tokens_after) / (fixed_tokens + compacted.tokens_before), 1)
            self._tokens_after_cut = int(breakdown["totalTokens"] * share)
            self.say(display.compacted(breakdown["totalTokens"], self._tokens_after_cut, self.workspace.archiving))
        return {"messages": compacted.rows, "tokensAfter": fixed_tokens + compacted.tokens_after}

    def _slash_command(self, event: Json) -> Json:
        words, cost_usd = event["words"].strip(), _cost_usd(event)
        if event["name"] == "context":
            return {"text": display.context(event["breakdown"], self._trigger_tokens)}
        if event["name"] == "spend" or not words:
            return {"text": display.spend(event["usage"], self.spend(cost_usd, with_day=True))}
        if not event["is_person"]:
            return {"text": "Only you can change the cap, by typing the command."}
        text = self.guard.answer_prompt(f"/cap {words}", cost_usd)
        return {"text": text or "Give an amount in dollars, or `off`."}


def _cost_usd(event: Json) -> Decimal | None:
    return reported_usd(as_object(event["usage"].get("cost")).get("usd"))


def _fixed_tokens(breakdown: Json) -> int:
    """What no compaction can cut: the system prompt, tools, memory files and the list of skills."""
    return sum(
        row["tokens"] for row in breakdown["categories"] if row["kind"] == "used" and row.get("id") != "messages"
    )
