"""Answers the events of the Cline plugin, plugin/cline/token-budget.js."""

from dataclasses import dataclass, field
from decimal import Decimal
from itertools import chain
from typing import TYPE_CHECKING

from token_budget.clients.cline.messages import model_of
from token_budget.clients.cline.plugin_messages import TEXT_SHARE, AgentHistory, api_tool, session_log, shrunken_result
from token_budget.clients.cline.running import note_session
from token_budget.clients.cline.session import MAX_RESULT_CHARS
from token_budget.clients.fields import as_count, as_object
from token_budget.clients.folders import cline_manifest, field_in_head
from token_budget.conversation.live.plugin import CHARS_PER_TOKEN, LivePlugin, reported_usd
from token_budget.core.errors import CannotFitError
from token_budget.core.transcript import Json
from token_budget.excerpts.tool_output import shrunken_output
from token_budget.runtime.workspace import Workspace
from token_budget.spend.verdict import Call

if TYPE_CHECKING:
    from token_budget.conversation.outgoing import Outgoing
    from token_budget.conversation.prefix import StablePrefix
    from token_budget.models.profile import Model

_PREAMBLE_TOKENS = 10_000
"""Stands for Cline's instructions and tools in the first request, which is checked before we are shown them."""
_MAX_REPLY_TOKENS = 64_000
_WINDOW_SHARE = 0.75
"""Cline's own compaction starts later than this."""
_SUMMARIZER_TIMEOUT_MS = 120_000


@dataclass
class _Agent:
    prefix: "StablePrefix"
    history: AgentHistory = field(default_factory=AgentHistory)
    preamble: Json = field(default_factory=dict)


class ClinePlugin(LivePlugin):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._agents: dict[str, _Agent] = {}
        self._summaries_usd = Decimal(0)
        self.handlers = {
            "start": self._start,
            "request": self._request,
            "history": self._history,
            "reply": self._reply,
            "result": self._result,
        }

    def open_conversation(self, session: Json) -> None:
        super().open_conversation(session | {"log": session_log(session["id"])})

    def _start(self, event: Json) -> Json:
        self.spend(Decimal(0))
        self.model = self._model({})
        return {"cut_timeout_ms": _SUMMARIZER_TIMEOUT_MS} if self.workspace.config.summarizer else {}

    def _request(self, event: Json) -> Json:
        """Priced as uncached: Cline does not mark its tool turns for caching, and a cut may follow this check."""
        note_session(event["session"]["id"])
        last = as_object(event.get("metrics"))
        tokens = as_count(last.get("inputTokens")) + as_count(last.get("outputTokens")) or _PREAMBLE_TOKENS
        tokens += event["chars"] // CHARS_PER_TOKEN
        call = Call(self._model(event), tokens, cache_write_tokens=tokens, max_output_tokens=_MAX_REPLY_TOKENS)
        verdict = self.admit(call, self._cost_usd(event), event["request"])
        return {"refusal": verdict.reason.rstrip("."), "is_busy": verdict.busy} if verdict.reason else {}

    def _model(self, reply: Json) -> str:
        """Cline tells a plugin the model only with each reply."""
        chosen = model_of(reply) or (self.log and field_in_head(cline_manifest(self.log), "model"))
        return chosen or self.model or self.workspace.config.model

    def _history(self, event: Json) -> Json:
        from token_budget.conversation.prefix import StablePrefix
        from token_budget.models.profile import resolve_model

        if event["agent"] not in self._agents:  # Only the main agent is ever resumed.
            self._agents[event["agent"]] = _Agent(StablePrefix(self.workspace, durable=event["is_main"]))
        agent = self._agents[event["agent"]]
        if preamble := event.get("preamble"):
            agent.preamble = {"system": preamble.get("system", ""), "tools": list(map(api_tool, preamble["tools"]))}
        replies = (each for each in chain(reversed(event["messages"]), reversed(agent.history.given)) if model_of(each))
        model = resolve_model(self._model(next(replies, {})), self.workspace.config)
        agent.history.drops_unsigned_thinking = model.signs_thinking
        agent.history.replace_from(event["start"], event["messages"])
        outgoing = self._outgoing(agent, model, self._cost_usd(event))
        head, rest = agent.history.as_given(outgoing.messages, outgoing.origins)
        return {"head": head, "rest": rest}

    def _outgoing(self, agent: _Agent, model: "Model", cost_usd: Decimal) -> "Outgoing":
        from token_budget.conversation.compaction import CompactionOptions
        from token_budget.conversation.prefix import Turn

        window_tokens = model.context_window
        budget_tokens = self.budget_tokens(int(window_tokens * _WINDOW_SHARE) if window_tokens else None)
        options = CompactionOptions(
            budget_tokens=int(budget_tokens * TEXT_SHARE),
            target_tokens=int(self.target_tokens(budget_tokens) * TEXT_SHARE),
            offline=not (self.workspace.config.live.summary and self._affords_summary(budget_tokens, cost_usd)),
            archive=True,
        )
        turn = Turn(agent.history.sent, agent.preamble, model.name, "anthropic")
        try:
            outgoing, report = agent.prefix.outgoing(turn, options)
        except CannotFitError:  # If the latest turn is the cause, it can be cut once another follows.
            return agent.prefix.uncut(turn, ())
        if report.summary_cost and report.summary_cost.cost_usd:
            self._summaries_usd += report.summary_cost.cost_usd
        return outgoing

    def _affords_summary(self, budget_tokens: int, cost_usd: Decimal) -> bool:
        if not (summarizer := self.workspace.config.summarizer):
            return False
        verdict = self.guard.check(cost_usd, Call(summarizer.model, budget_tokens), "summary")
        self.guard.release("summary")
        return not verdict.stop

    def _reply(self, event: Json) -> None:
        self.spend(self._cost_usd(event))  # It records the cost, before the reservation's room is free for others.
        self.guard.release(event["request"])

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
