"""pydantic-ai: `Agent(model, capabilities=[TokenBudget(20_000, run_cap_usd=1)])`."""

import copy
from dataclasses import replace
from typing import Any, Self, Unpack

from pydantic_ai import FunctionToolset, ModelResponse, RetryModelRequest, RunContext
from pydantic_ai.capabilities import AbstractCapability, WrapModelRequestHandler
from pydantic_ai.exceptions import ModelContextWindowExceededError
from pydantic_ai.models import ModelRequestContext
from pydantic_ai.models.fallback import FallbackModel

from token_budget.conversation import recall_tool
from token_budget.conversation.model_call import ModelCall
from token_budget.conversation.prefix import Turn
from token_budget.integrations.conversations import Conversations, Options, function_definition, response_format


class TokenBudget(AbstractCapability[Any]):
    """Compacts what the model is sent, adds `recall` and keeps to the caps. The run's messages stay whole."""

    def __init__(self, budget_tokens: int, **options: Unpack[Options]) -> None:
        self._conversations = Conversations(budget_tokens, **options)
        self._call: ModelCall | None = None
        self._refused: ModelCall | None = None

    async def for_run(self, ctx: RunContext[Any]) -> Self:
        """Each run has its own call in flight."""
        return copy.copy(self)

    def get_toolset(self) -> FunctionToolset[Any] | None:
        def recall(
            ctx: RunContext[Any], handle: str | None = None, query: str | None = None, start_line: int | None = None
        ) -> str:
            return self._conversations.compactor(_conversation(ctx)).recall(handle, query, start_line)

        toolset = FunctionToolset[Any]()
        toolset.add_function(recall, description=recall_tool.DESCRIPTION)
        return toolset if self._conversations.offers_recall else None

    async def wrap_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, handler: WrapModelRequestHandler
    ) -> ModelResponse:
        self._refused = None
        try:
            return await handler(request_context)
        finally:
            if self._call:
                self._call.settle(None)  # Still open only if the run was cancelled.

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        if self._call:
            self._call.release()  # Still open only if another capability gave up the attempt before it was sent.
        refused = self._refused if self._refused is self._call else None
        self._call = await self._conversations.astart_call(_conversation(ctx), _turn(request_context), refused)
        return replace(request_context, messages=self._call.messages)

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        if self._call:
            if isinstance(request_context.model, FallbackModel) and response.model_name:
                self._call.model = self._conversations.model_name(response.model_name)
            await self._call.asettle(response.usage if response.usage.input_tokens else None)
        return response

    async def on_model_request_error(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, error: Exception
    ) -> ModelResponse:
        if self._call:
            self._call.fail(error)
        if isinstance(error, ModelContextWindowExceededError) and not self._refused:
            self._refused = self._call
            raise RetryModelRequest from error
        raise error


def _conversation(ctx: RunContext[Any]) -> str:
    return str(ctx.conversation_id or ctx.run_id)


def _turn(request: ModelRequestContext) -> Turn:
    parameters = request.model_request_parameters
    tools = (*parameters.function_tools, *parameters.output_tools)
    output = parameters.output_object if parameters.output_mode == "native" else None
    fields = {
        "system": [part.content for part in parameters.instruction_parts or ()],
        "tools": [function_definition(tool.name, tool.description, tool.parameters_json_schema) for tool in tools],
        "response_format": response_format(output and output.json_schema),
        "max_tokens": (request.model_settings or {}).get("max_tokens"),
    }
    model = request.model
    while isinstance(model, FallbackModel):
        model = model.models[0]
    return Turn(request.messages, fields, model.model_name, "pydantic-ai")
