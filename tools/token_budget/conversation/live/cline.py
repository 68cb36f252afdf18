"""Answers the events of the Cline plugin, plugin/cline/token-budget.js."""

import time
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING

from token_budget.clients.cline.messages import model_of
from token_budget.clients.cline.plugin_messages import StoredHistory, session_log, shrunken_result
from token_budget.clients.cline.session import MAX_RESULT_CHARS
from token_budget.clients.fields import as_count, as_object
from token_budget.clients.folders import cline_manifest, field_in_head
from token_budget.conversation.live.plugin import CACHE_SECONDS, CHARS_PER_TOKEN, LivePlugin, reported_usd
from token_budget.core.errors import CannotFitError
from token_budget.core.json_text import encode_json
from token_budget.core.transcript import Json
from token_budget.excerpts.tool_output import shrunken_output
from token_budget.runtime.workspace import Workspace

if TYPE_CHECKING:
    from token_budget.conversation.outgoing import Outgoing
    from token_budget.conversation.prefix import StablePrefix

_PREAMBLE_TOKENS = 8_000
"""Stands for Cline's instructions and tools in the first request, which is checked before we are shown them."""
_WINDOW_SHARE = 0.75
"""Cline's own compaction starts later than this."""
_REQUEST_TIMEOUT_MS, _SUMMARIZER_TIMEOUT_MS = 10_000, 50_000


@dataclass
class _Loop:
    """The main agent or a subagent."""

    prefix: "StablePrefix"
    history: StoredHistory = field(default_factory=StoredHistory)
    last_sent: list[Json] = field(default_factory=list)
    last_sent_at: float = 0


class ClinePlugin(LivePlugin):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._loops: dict[str, _Loop] = {}
        self._preamble: Json = {}
        self._summaries_usd = Decimal(0)
        self.handlers = {"start": self._start, "request": self._request, "reply": self._reply, "result": self._result}

    def log_of(self, session: Json) -> Path:
        return session_log(session["id"])

    def _start(self, event: Json) -> Json:
        self.spend(Decimal(0))
        return {
            "request_timeout_ms": _SUMMARIZER_TIMEOUT_MS if self.workspace.config.summarizer else _REQUEST_TIMEOUT_MS
        }

    def _request(self, event: Json) -> Json:
        loop = self._updated(event)
        model = self._model(loop.history.stored)
        messages, tokens, answer = loop.history.sent, None, {}
        try:
            outgoing, tokens = self._outgoing(loop, model, self._cost_usd(event))
            head, rest = loop.history.as_stored(outgoing.messages, outgoing.origins)
            messages, answer = outgoing.messages, {"head": head, "rest": rest} if head or rest else {}
        except Exception as error:  # The caps still hold.
            self.warn_once(f"Could not compact, so the history was sent whole: {error}")
        tokens = tokens or len(encode_json([self._preamble, messages])) // CHARS_PER_TOKEN
        tokens += 0 if self._preamble else _PREAMBLE_TOKENS
        cached_tokens = min(_cached_tokens(loop, messages), tokens)
        verdict = self.admit(model, tokens, cached_tokens, self._cost_usd(event), event["agent"])
        if verdict.stop:
            return {"is_busy": True} if verdict.busy else {"refusal": (verdict.reason or "").rstrip(".")}
        loop.last_sent, loop.last_sent_at = list(messages), time.time()
        return answer

    def _updated(self, event: Json) -> _Loop:
        from token_budget.conversation.prefix import StablePrefix

        if preamble := event.get("preamble"):
            tools = [
                {"name": tool["name"], "description": tool["description"], "input_schema": tool["inputSchema"]}
                for tool in preamble["tools"]
            ]
            self._preamble = {"system": preamble["system"], "tools": tools}
        if event["loop"] not in self._loops:  # The first is the main agent's, which outlives this process.
            self._loops[event["loop"]] = _Loop(StablePrefix(self.workspace, durable=not self._loops))
        loop = self._loops[event["loop"]]
        loop.history.replace_from(event["start"], event["messages"])
        return loop

    def _model(self, stored: list[Json]) -> str:
        """Cline tells a plugin the model only with each reply."""
        replied = next(filter(None, map(model_of, reversed(stored))), None)
        chosen = self.log and not (replied and self.model) and field_in_head(cline_manifest(self.log), "model")
        return chosen or replied or self.workspace.config.model

    def _outgoing(self, loop: _Loop, model: str, cost_usd: Decimal) -> tuple["Outgoing", int | None]:
        from token_budget.conversation.compaction import CompactionOptions
        from token_budget.conversation.measuring import window_for
        from token_budget.conversation.prefix import Turn
        from token_budget.core.preamble import Preamble
        from token_budget.models.profile import resolve_model

        window = window_for(resolve_model(model, self.workspace.config), Preamble(), self.workspace)
        budget_tokens = self.budget_tokens(int(window.tokens * _WINDOW_SHARE) if window else None)
        # The [summarizer] costs money too, so it is left out once a cap is reached.
        is_offline = not self.workspace.config.live.summary or (
            self.workspace.config.summarizer and self.spend(cost_usd).stop
        )
        options = CompactionOptions(
            budget_tokens=budget_tokens,
            target_tokens=self.target_tokens(budget_tokens),
            offline=bool(is_offline),
            archive=True,
        )
        turn = Turn(loop.history.sent, self._preamble, model, "anthropic")
        try:
            outgoing, report = loop.prefix.outgoing(turn, options)
        except CannotFitError:  # The latest turn is too large by itself. It can be cut once it is no longer the latest.
            return loop.prefix.uncut(turn, ()), None
        if report.summary_cost and report.summary_cost.cost_usd:
            self._summaries_usd += report.summary_cost.cost_usd
        return outgoing, report.tokens_after + (report.margin_tokens or 0)

    def _reply(self, event: Json) -> None:
        self.spend(self._cost_usd(event))  # It records the cost, before the reservation's room is free for others.
        self.guard.release(event["agent"])

    def _result(self, event: Json) -> Json | None:
        def shrink(arguments: Json, text: str, failed: bool) -> str | None:
            return shrunken_output(
                event["tool"],
                arguments,
                text,
                failed=failed,
                cut_by_client=len(text) > MAX_RESULT_CHARS,
                workspace=self.workspace,
                model=self.model,
            )

        result = event["result"]
        output = shrunken_result(as_object(event["input"]), result.get("output"), bool(result.get("isError")), shrink)
        return None if output is None else {"output": output}

    def _cost_usd(self, event: Json) -> Decimal:
        return (reported_usd(event["cost_usd"]) or Decimal(0)) + self._summaries_usd


def _cached_tokens(loop: _Loop, messages: list[Json]) -> int:
    """What the last request read from the cache. Cline does not mark its tool turns, so no more can be counted on."""
    if time.time() - loop.last_sent_at > CACHE_SECONDS or messages[: len(loop.last_sent)] != loop.last_sent:
        return 0
    metrics = next((message["metrics"] for message in reversed(loop.history.stored) if "metrics" in message), None)
    return as_count(as_object(metrics).get("cacheReadTokens"))
