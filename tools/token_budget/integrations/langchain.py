"""LangChain and LangGraph: `create_agent(model, tools, middleware=[TokenBudget(20_000, run_cap_usd=1)])`."""

import uuid
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from typing import Any, Unpack

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain.tools import ToolRuntime
from langchain_core.exceptions import ContextOverflowError
from langchain_core.tools import BaseTool, tool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.config import get_config

from token_budget.conversation import recall_tool
from token_budget.conversation.prefix import Turn
from token_budget.core.transcript import Json
from token_budget.integrations.conversations import Conversations, Options, response_format, says_too_long

_NAME_KEY = "token_budget_conversation"


class TokenBudget(AgentMiddleware[Any, Any, Any]):
    """Compacts what the model is sent, adds `recall` and keeps to the caps. The graph's state stays whole."""

    def __init__(self, budget_tokens: int, **options: Unpack[Options]) -> None:
        self._conversations = conversations = Conversations(budget_tokens, **options)
        self._definitions: dict[str, tuple[BaseTool, Json]] = {}

        @tool(description=recall_tool.DESCRIPTION)
        def recall(
            runtime: ToolRuntime[Any, Any],
            handle: str | None = None,
            query: str | None = None,
            start_line: int | None = None,
        ) -> str:
            return conversations.compactor(_conversation(runtime.state)).recall(handle, query, start_line)

        self.tools = [recall] if conversations.offers_recall else []

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        conversation, turn, refused = _conversation(request.state), self._turn(request), None
        while True:
            with self._conversations.start_call(conversation, turn, refused) as call:
                try:
                    response = handler(request.override(messages=call.messages))
                except Exception as error:
                    if refused or not _is_overflow(error):
                        raise
                    refused = call
                else:
                    call.settle(_usage(response))
                    return _named(response, conversation)

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    ) -> ModelResponse[Any]:
        conversation, turn, refused = _conversation(request.state), self._turn(request), None
        while True:
            with await self._conversations.astart_call(conversation, turn, refused) as call:
                try:
                    response = await handler(request.override(messages=call.messages))
                except Exception as error:
                    if refused or not _is_overflow(error):
                        raise
                    refused = call
                else:
                    await call.asettle(_usage(response))
                    return _named(response, conversation)

    def _turn(self, request: ModelRequest[Any]) -> Turn:
        fields = {
            "system": request.system_prompt,
            "tools": list(map(self._definition, request.tools)),
            "response_format": response_format(getattr(request.response_format, "schema", None)),
            "max_tokens": getattr(request.model, "max_tokens", None),
        }
        names = (getattr(request.model, key, None) for key in ("model_name", "model", "model_id"))
        return Turn(request.messages, fields, next((name for name in names if isinstance(name, str)), ""), "langchain")

    def _definition(self, offered: BaseTool | Json) -> Json:
        """Remembered, since LangChain takes about a millisecond to derive one."""
        if isinstance(offered, dict):
            return offered
        known = self._definitions.get(offered.name)
        if not known or known[0] is not offered:
            known = self._definitions[offered.name] = (offered, convert_to_openai_tool(offered))
        return known[1]


def _conversation(state: Mapping[str, Any]) -> str:
    """Without a thread, the replies carry the name. An id will not do: programs reuse messages and their ids."""
    if (thread := _thread()) is not None:
        return str(thread)
    names = (message.response_metadata.get(_NAME_KEY) for message in reversed(state["messages"]))
    return next(filter(None, names), None) or uuid.uuid4().hex


def _named(response: ModelResponse[Any], conversation: str) -> ModelResponse[Any]:
    if _thread() is not None:
        return response
    reply, *others = response.result
    named = reply.model_copy(update={"response_metadata": {**reply.response_metadata, _NAME_KEY: conversation}})
    return replace(response, result=[named, *others])


def _thread() -> object:
    return get_config().get("configurable", {}).get("thread_id")


def _is_overflow(error: Exception) -> bool:
    return isinstance(error, ContextOverflowError) or says_too_long(error)


def _usage(response: ModelResponse[Any]) -> object:
    return getattr(response.result[0], "usage_metadata", None)
