"""The OpenAI Agents SDK: `await TokenBudgetRunner(20_000, run_cap_usd=1).run(agent, task)`."""

import asyncio
import hashlib
import inspect
import json
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, Unpack

from agents import (
    Agent,
    AgentOutputSchemaBase,
    FunctionTool,
    ModelResponse,
    RunConfig,
    RunContextWrapper,
    RunHooks,
    Runner,
    RunResult,
    RunResultStreaming,
    RunState,
    ToolApprovalItem,
    Usage,
    function_tool,
)
from agents.lifecycle import RunHooksBase
from agents.models import get_default_model
from agents.run import CallModelData, ModelInputData

from token_budget.conversation import recall_tool
from token_budget.conversation.model_call import ModelCall
from token_budget.conversation.prefix import Turn
from token_budget.core.errors import FileError
from token_budget.core.transcript import Json
from token_budget.integrations.conversations import (
    Conversations,
    Options,
    function_definition,
    is_reply,
    response_format,
)
from token_budget.runtime.threads import Job
from token_budget.store.project_files import ProjectFiles

_current_run: ContextVar["_Run | None"] = ContextVar("run", default=None)


def _is_offered(*_: object) -> bool:
    run = _current_run.get()
    return bool(run and run.conversations.offers_recall)


@function_tool(description_override=recall_tool.DESCRIPTION, is_enabled=_is_offered)
def recall(handle: str | None = None, query: str | None = None, start_line: int | None = None) -> str:
    """Stays among the tools of each agent that the runner has run, and is switched off in any other runner.

    A copy of the agent would not do: handoffs and saved run states lead to the original.
    """
    run = _current_run.get()
    assert run
    return run.conversations.compactor(run.conversation).recall(handle, query, start_line)


def _add_recall(first: Agent[Any]) -> None:
    """To every agent that the run can reach, and before it starts: the SDK refuses a change while runs overlap."""
    waiting: list[object] = [first]
    seen = set()
    while waiting:
        if not isinstance(agent := waiting.pop(), Agent) or id(agent) in seen:
            continue
        seen.add(id(agent))
        if not any(tool.name == recall.name for tool in agent.tools):
            agent.tools = [*agent.tools, recall]
        # The SDK has no public way from a handoff or a tool to its agent.
        waiting += (getattr(tool, "_agent_instance", None) for tool in agent.tools)
        waiting += (target() if (target := getattr(each, "_agent_ref", None)) else each for each in agent.handoffs)


class TokenBudgetRunner:
    """Stands in for `Runner`. It compacts what the model is sent, adds `recall` and keeps to the caps."""

    def __init__(self, budget_tokens: int, **options: Unpack[Options]) -> None:
        self._conversations = Conversations(budget_tokens, **options)

    async def run(self, starting_agent: Agent[Any], input: Any, **arguments: Any) -> RunResult:
        with _Run(self._conversations, input, arguments).started(starting_agent) as run:
            result = await Runner.run(starting_agent, input, **run.arguments)
        run.end(result, None)
        return result

    def run_sync(self, starting_agent: Agent[Any], input: Any, **arguments: Any) -> RunResult:
        with _Run(self._conversations, input, arguments).started(starting_agent) as run:
            result = Runner.run_sync(starting_agent, input, **run.arguments)
        run.end(result, None)
        return result

    def run_streamed(self, starting_agent: Agent[Any], input: Any, **arguments: Any) -> RunResultStreaming:
        with _Run(self._conversations, input, arguments).started(starting_agent) as run:
            result = Runner.run_streamed(starting_agent, input, **run.arguments)
        run.end_with_stream(result)
        return result


class _Run(RunHooks[Any]):
    """The hooks and the input filter of one run. The caller's own hooks and filter still run.

    Agents that serve as tools inherit the filter, but not the hooks.
    """

    def __init__(self, conversations: Conversations, input: Any, arguments: Json) -> None:
        config = arguments.get("run_config") or {}
        self._config = config = RunConfig(**config) if isinstance(config, dict) else config
        session_id = getattr(arguments.get("session"), "session_id", None)
        name = session_id or config.group_id or arguments.get("conversation_id")
        self._relay = None if name else _NameRelay(conversations, input)
        self.conversations, self.conversation = conversations, self._relay.name if self._relay else str(name)
        self.arguments = {**arguments, "hooks": self, "run_config": replace(config, call_model_input_filter=self)}
        self._own_hooks: RunHooks[Any] = arguments.get("hooks") or RunHooks()
        for name in vars(RunHooksBase).keys() - vars(_Run).keys():
            if name.startswith("on_"):
                setattr(self, name, getattr(self._own_hooks, name))
        self._chained = any(
            map(arguments.get, ("previous_response_id", "auto_previous_response_id", "conversation_id"))
        )
        self._tools: dict[str, list[Json]] = {}
        self._calls = _OpenCalls()

    @contextmanager
    def started(self, agent: Agent[Any]) -> Iterator["_Run"]:
        if self.conversations.offers_recall:
            _add_recall(agent)
        token = _current_run.set(self)
        try:
            yield self
        except BaseException as error:
            self.end(None, error)
            raise
        finally:
            _current_run.reset(token)

    def end(self, result: RunResult | RunResultStreaming | None, error: BaseException | None) -> None:
        self._calls.close(error)
        if self._relay:
            self._relay.pass_on(result, succeeded=error is None)

    def end_with_stream(self, result: RunResultStreaming) -> None:
        assert result.run_loop_task
        result.run_loop_task.add_done_callback(
            lambda task: self.end(result, asyncio.CancelledError() if task.cancelled() else task.exception())
        )

    async def __call__(self, data: CallModelData[Any]) -> ModelInputData:
        await self._calls.asettle_reported()
        own = self._config.call_model_input_filter(data) if self._config.call_model_input_filter else data.model_data
        given = await own if inspect.isawaitable(own) else own
        settings = data.agent.model_settings.resolve(self._config.model_settings)
        fields = {
            "instructions": given.instructions,
            "tools": await self._definitions(data),
            "response_format": response_format(_output_of(data.agent)),
            "max_output_tokens": settings.max_tokens,
            "previous_response_id": "held by the provider" if self._chained else None,
        }
        model = self._config.model or data.agent.model or get_default_model()
        turn = Turn(given.input, fields, str(getattr(model, "model", model)), "openai-responses")
        self._calls.add(call := await self.conversations.astart_call(self.conversation, turn))
        return ModelInputData(call.messages, given.instructions)

    async def on_llm_start(self, context: RunContextWrapper[Any], *others: Any) -> None:
        self._calls.follow(context.usage)
        await self._own_hooks.on_llm_start(context, *others)

    async def on_tool_start(self, context: RunContextWrapper[Any], *others: Any) -> None:
        self._calls.follow(context.usage)  # A run that is resumed starts with its tools.
        await self._own_hooks.on_tool_start(context, *others)

    async def on_llm_end(self, context: RunContextWrapper[Any], agent: Agent[Any], response: ModelResponse) -> None:
        await self._calls.asettle_reported()
        self._calls.close(None)
        await self._own_hooks.on_llm_end(context, agent, response)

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


def _output_of(agent: Agent[Any]) -> object:
    if isinstance(output := agent.output_type, AgentOutputSchemaBase):
        return None if output.is_plain_text() else output.json_schema()
    return output


class _OpenCalls:
    """A run's calls in flight. The SDK lists each reply's usage, even a nested agent's, but not whose it is."""

    def __init__(self) -> None:
        self._calls: list[ModelCall] = []
        self._usage: Usage | None = None
        self._entries_seen = 0

    def follow(self, usage: Usage) -> None:
        if usage is not self._usage:
            self._usage, self._entries_seen = usage, len(usage.request_usage_entries)

    def add(self, call: ModelCall) -> None:
        if call.reservation:
            self._calls.append(call)

    async def asettle_reported(self) -> None:
        if reported := self._take_reported():
            await Job().run(lambda: _settle(reported))

    def close(self, error: BaseException | None) -> None:
        _settle(self._take_reported())
        while self._calls:
            self._calls.pop().fail(error)

    def _take_reported(self) -> list[tuple[ModelCall, object]]:
        """Where calls overlap, a usage goes to the one whose prompt is nearest in size."""
        entries = self._usage.request_usage_entries[self._entries_seen :] if self._usage else []
        self._entries_seen += len(entries)
        reported: list[tuple[ModelCall, object]] = []
        for entry in entries:
            gaps = [abs(entry.input_tokens - (call.report.tokens_after if call.report else 0)) for call in self._calls]
            if gaps and entry.input_tokens:
                reported.append((self._calls.pop(gaps.index(min(gaps))), entry))
        return reported


def _settle(reported: list[tuple[ModelCall, object]]) -> None:
    for call, usage in reported:
        call.settle(usage)


class _NameRelay:
    """Hands a conversation's name from a run to the one that goes on from its history or its state, in any process.

    A name is taken only once: two people whose chats began alike must not share what is cut later.
    """

    def __init__(self, conversations: Conversations, input: Any) -> None:
        self._files = ProjectFiles(conversations.workspace, "state")
        self._key = _approval_key(input.get_interruptions()) if isinstance(input, RunState) else _history_key(input)
        self.name, self._is_inherited = uuid.uuid4().hex, False
        with suppress(FileError):
            if self._key and (known := self._files.read(self._key)):
                self._files.remove(self._key)
                self.name, self._is_inherited = known.decode(), True

    def pass_on(self, result: RunResult | RunResultStreaming | None, succeeded: bool) -> None:
        """After a failure, the same input may be tried again, and must not get a fresh cap."""
        keys = {_approval_key(result.interruptions), _history_key(result.to_input_list())} if result else set()
        keys.discard(self._key)  # A new conversation's may stand for examples that every user's history begins with.
        if self._is_inherited and not succeeded:
            keys.add(self._key)
        with suppress(FileError):
            for key in filter(None, keys):
                self._files.write(key, self.name.encode())


def _approval_key(waiting: Sequence[ToolApprovalItem]) -> str | None:
    return _digest([(item.call_id, item.name, item.arguments) for item in waiting]) if waiting else None


def _history_key(items: Any) -> str | None:
    """Covers all up to the last reply, since the next run's input has more after it."""
    listed = items if isinstance(items, list) else []
    end = max((position for position, item in enumerate(listed, 1) if is_reply(item)), default=0)
    return _digest(listed[:end]) if end else None


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()
