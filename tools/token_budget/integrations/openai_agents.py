"""The OpenAI Agents SDK: `await TokenBudgetRunner(20_000, run_cap_usd=1).run(agent, task)`."""

import hashlib
import inspect
import uuid
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Unpack

from agents import (
    Agent,
    FunctionTool,
    ModelResponse,
    RunConfig,
    RunContextWrapper,
    RunHooks,
    Runner,
    RunResult,
    RunResultStreaming,
    function_tool,
)
from agents.lifecycle import RunHooksBase
from agents.models import get_default_model
from agents.run import CallModelData, ModelInputData
from agents.tool_context import ToolContext

from token_budget.conversation import recall_tool
from token_budget.conversation.model_call import ModelCall
from token_budget.conversation.prefix import Turn
from token_budget.core.json_text import encode_json
from token_budget.core.transcript import Json
from token_budget.integrations.conversations import Conversations, Options, Recent, function_definition, is_reply

_REMEMBERED_RUNS = 10_000


@function_tool(description_override=recall_tool.DESCRIPTION)
def recall(
    ctx: ToolContext[Any], handle: str | None = None, query: str | None = None, start_line: int | None = None
) -> str:
    """The runner gives it to the first agent. List it among the tools of those that take over by a handoff."""
    run = ctx.run_config and ctx.run_config.call_model_input_filter
    if not isinstance(run, _Run):
        return "Error: nothing was cut from this conversation."
    return run.conversations.compactor(run.conversation).recall(handle, query, start_line)


class TokenBudgetRunner:
    """Stands in for `Runner`. It compacts what the model is sent, adds `recall` and keeps to the caps."""

    def __init__(self, budget_tokens: int, **options: Unpack[Options]) -> None:
        self._conversations = Conversations(budget_tokens, **options)
        self._by_history = Recent[str](_REMEMBERED_RUNS)

    async def run(self, starting_agent: Agent[Any], input: Any, **arguments: Any) -> RunResult:
        run = self._start(input, arguments)
        with run:
            result = await Runner.run(self._with_recall(starting_agent), input, **run.arguments)
        self._remember(result, run)
        return result

    def run_sync(self, starting_agent: Agent[Any], input: Any, **arguments: Any) -> RunResult:
        run = self._start(input, arguments)
        with run:
            result = Runner.run_sync(self._with_recall(starting_agent), input, **run.arguments)
        self._remember(result, run)
        return result

    def run_streamed(self, starting_agent: Agent[Any], input: Any, **arguments: Any) -> RunResultStreaming:
        run = self._start(input, arguments)
        result = Runner.run_streamed(self._with_recall(starting_agent), input, **run.arguments)

        def finish(task: Any) -> None:
            run.end_call(None if task.cancelled() else task.exception())
            self._remember(result, run)

        assert result.run_loop_task
        result.run_loop_task.add_done_callback(finish)
        return result

    def _with_recall(self, agent: Agent[Any]) -> Agent[Any]:
        if not self._conversations.offers_recall or any(tool.name == recall.name for tool in agent.tools):
            return agent
        return agent.clone(tools=[*agent.tools, recall])

    def _start(self, input: Any, arguments: Json) -> "_Run":
        config = arguments.get("run_config") or {}
        config = RunConfig(**config) if isinstance(config, dict) else config
        name = (
            getattr(arguments.get("session"), "session_id", None) or config.group_id or arguments.get("conversation_id")
        )
        if not name and isinstance(input, list):
            # A name is handed on only once: two people whose chats began alike must not share what is cut later.
            name = self._by_history.pop(_digest_to_last_reply(input))
        return _Run(self._conversations, name or uuid.uuid4().hex, config, arguments)

    def _remember(self, result: RunResult | RunResultStreaming, run: "_Run") -> None:
        self._by_history.put(_digest_to_last_reply(result.to_input_list()), run.conversation)


class _Run(RunHooks[Any]):
    """The hooks and the input filter of one run. The caller's own hooks and filter still run."""

    def __init__(self, conversations: Conversations, conversation: str, config: RunConfig, arguments: Json) -> None:
        self.conversations, self.conversation, self._config = conversations, conversation, config
        self.arguments = {**arguments, "hooks": self, "run_config": replace(config, call_model_input_filter=self)}
        self._own_hooks: RunHooks[Any] = arguments.get("hooks") or RunHooks()
        for name in vars(RunHooksBase).keys() - vars(_Run).keys():
            if name.startswith("on_"):
                setattr(self, name, getattr(self._own_hooks, name))
        self._chained = any(
            map(arguments.get, ("previous_response_id", "auto_previous_response_id", "conversation_id"))
        )
        self._tools: dict[str, list[Json]] = {}
        self._call: ModelCall | None = None

    async def __call__(self, data: CallModelData[Any]) -> ModelInputData:
        self.end_call(None)
        own = self._config.call_model_input_filter(data) if self._config.call_model_input_filter else data.model_data
        given = await own if inspect.isawaitable(own) else own
        settings = data.agent.model_settings.resolve(self._config.model_settings)
        fields = {
            "instructions": given.instructions,
            "tools": await self._definitions(data),
            "max_output_tokens": settings.max_tokens,
            "previous_response_id": "held by the provider" if self._chained else None,
        }
        model = self._config.model or data.agent.model or get_default_model()
        turn = Turn(given.input, fields, str(getattr(model, "model", model)), "openai-responses")
        self._call = await self.conversations.astart_call(self.conversation, turn)
        return ModelInputData(self._call.messages, given.instructions)

    async def on_llm_end(self, context: RunContextWrapper[Any], agent: Agent[Any], response: ModelResponse) -> None:
        if self._call:
            await self._call.asettle(response.usage if response.usage.input_tokens else None)
        await self._own_hooks.on_llm_end(context, agent, response)

    def end_call(self, error: BaseException | None) -> None:
        """For a call that brought no response. One that did is settled already."""
        if self._call:
            self._call.fail(error)

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.end_call(error)

    async def _definitions(self, data: CallModelData[Any]) -> list[Json]:
        """Asked once for each agent, since listing the tools of an MCP server is a request."""
        if data.agent.name not in self._tools:
            tools = await data.agent.get_all_tools(RunContextWrapper(data.context))
            self._tools[data.agent.name] = [
                function_definition(tool.name, tool.description, tool.params_json_schema)
                for tool in tools
                if isinstance(tool, FunctionTool) and not tool.defer_loading
            ]
        return self._tools[data.agent.name]


def _digest_to_last_reply(items: Sequence[Any]) -> str:
    end = max((position for position, item in enumerate(items, 1) if is_reply(item)), default=0)
    return hashlib.sha256(encode_json(items[:end])).hexdigest() if end else uuid.uuid4().hex
