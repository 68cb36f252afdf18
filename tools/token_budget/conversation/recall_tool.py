"""`recall` as a tool in the caller's own agent loop: three plain arguments, and errors as text for the model."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, NonNegativeInt

from token_budget.conversation.recall import recall_text
from token_budget.core.errors import InputError, TokenBudgetError
from token_budget.core.transcript import Json
from token_budget.runtime.validation import checked_input
from token_budget.runtime.workspace import Workspace

Api = Literal["openai-chat", "openai-responses", "anthropic"]

DESCRIPTION = "Get back text that was cut from this conversation: by the handle in its marker, or by a search."
_SHARE_OF_BUDGET = 0.2
_LEAST_TOKENS, _MOST_TOKENS = 500, 4_000


class _Arguments(BaseModel):
    model_config = ConfigDict(defer_build=True)

    handle: str | None = None
    query: str | None = None
    start_line: NonNegativeInt | None = None


def arguments_schema() -> Json:
    properties = {
        "handle": {"type": "string", "description": "From a marker: r and 12 digits"},
        "query": {"type": "string", "description": "Words to search for"},
        "start_line": {"type": "integer", "description": "Where to go on reading a long text"},
    }
    return {"type": "object", "properties": properties}


def definition(api: Api) -> Json:
    named = {"name": "recall", "description": DESCRIPTION}
    match api:
        case "openai-chat":
            return {"type": "function", "function": {**named, "parameters": arguments_schema()}}
        case "openai-responses":
            return {"type": "function", **named, "parameters": arguments_schema(), "strict": False}
        case "anthropic":
            return {**named, "input_schema": arguments_schema()}
    raise InputError(f"Unknown API {str(api)[:60]!r}. Use openai-chat, openai-responses or anthropic.")


def answer(arguments: Json, model: str, budget_tokens: int, workspace: Workspace) -> str:
    """It takes only a share of the conversation's budget, so that it does not set off the next cut by itself."""
    try:
        with checked_input():
            asked = _Arguments.model_validate(arguments)
        # Under a strict schema, a model fills the arguments that it does not need with blanks.
        return recall_text(
            workspace,
            handle=asked.handle or None,
            query=asked.query or None,
            start_line=None if asked.query else asked.start_line or None,
            budget_tokens=min(max(int(budget_tokens * _SHARE_OF_BUDGET), _LEAST_TOKENS), _MOST_TOKENS),
            model=model,
        )
    except TokenBudgetError as error:
        return f"Error: {error}"
