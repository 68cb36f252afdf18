"""What the integrations share: their options, and a `Compactor` for each conversation that an agent serves."""

import functools
import threading
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any, Generic, TypedDict, TypeVar, Unpack

from pydantic import PydanticUserError, TypeAdapter

from token_budget.conversation.async_summarizer import AnySummarizer
from token_budget.conversation.compactor import Compactor
from token_budget.conversation.model_call import ModelCall
from token_budget.conversation.prefix import Turn
from token_budget.core.errors import InputError
from token_budget.core.protection import Protection
from token_budget.core.transcript import Json
from token_budget.counting.counters import Tokenizer
from token_budget.runtime.threads import Job
from token_budget.runtime.validation import did_you_mean
from token_budget.runtime.workspace import Workspace

Value = TypeVar("Value")

_TOO_LONG = ("maximum context length", "exceeds the context window", "prompt is too long")
_KEPT_IN_MEMORY = 64
"""The others carry on from the disk."""


class Options(TypedDict, total=False):
    """As for `Compactor`, but the archive is on, and the caps that the person has set apply."""

    model: str
    """For counting and prices, where the framework's own name for the model is not one that we know."""
    conversation: str
    """One name for all calls, in place of the framework's own."""
    target_tokens: int
    before: Sequence[Any]
    protect: Sequence[Protection]
    summarizer: AnySummarizer
    archive: bool
    tokenizer: Tokenizer
    run_cap_usd: Decimal | float
    daily_cap_usd: Decimal | float
    workspace: Workspace


class Recent(Generic[Value]):
    """A dictionary that forgets its oldest entries, for servers that run for months."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._values: OrderedDict[str, Value] = OrderedDict()

    def put(self, key: str, value: Value) -> None:
        self._values[key] = value
        if len(self._values) > self._size:
            self._values.popitem(last=False)

    def pop(self, key: str) -> Value | None:
        return self._values.pop(key, None)


class Conversations:
    def __init__(self, budget_tokens: int, **options: Unpack[Options]) -> None:
        for name in options.keys() - Options.__annotations__.keys():
            raise InputError(f"Unknown option `{name}`.{did_you_mean(name, Options.__annotations__)}")
        self.workspace = workspace = options.get("workspace") or Workspace()
        fields: Json = {"model": workspace.config.model, "archive": True, "workspace": workspace, **options}
        self._template = Compactor(budget_tokens=budget_tokens, configured_caps=True, **fields)
        self._template.checked_options()
        self._model = options.get("model")
        self.offers_recall = self._template.archive and workspace.config.archive.enabled
        self._compactors = Recent[Compactor](_KEPT_IN_MEMORY)
        self._lock = threading.Lock()

    def compactor(self, conversation: str) -> Compactor:
        name = self._template.conversation or conversation
        with self._lock:
            compactor = self._compactors.pop(name) or replace(self._template, conversation=name)
            self._compactors.put(name, compactor)
            return compactor

    def model_name(self, from_framework: str) -> str:
        return self._model or from_framework or self._template.model

    def start_call(self, conversation: str, turn: Turn, refused: ModelCall | None = None) -> ModelCall:
        """Raises `CapReachedError` if the call would pass a cap."""
        compactor = self.compactor(conversation)
        compactor.model = model = self.model_name(turn.model)
        return compactor.start_call(turn._replace(model=model), refused=refused, forgiving=True)

    async def astart_call(self, conversation: str, turn: Turn, refused: ModelCall | None = None) -> ModelCall:
        return await Job().run(lambda: self.start_call(conversation, turn, refused))


def says_too_long(error: BaseException) -> bool:
    """By the words of Chat Completions, Responses and Messages, not all of which each framework knows."""
    return any(words in str(error) for words in _TOO_LONG)


def is_reply(item: Any) -> bool:
    """Whether a Chat, Messages or Responses item is the model's, or the result of its call."""
    return isinstance(item, dict) and item.get("role") not in ("user", "system", "developer")


def function_definition(name: str, description: str | None, parameters: Json) -> Json:
    return {"type": "function", "function": {"name": name, "description": description or "", "parameters": parameters}}


def response_format(output: Any) -> Json | None:
    """The request field for a structured output, from its JSON Schema or its Python type."""
    if isinstance(output, dict):
        return output if "json_schema" in output else {"name": "output", "schema": output}
    try:
        return None if output in (None, str) else {"name": "output", "schema": _schema_of(output)}
    except (TypeError, PydanticUserError):  # Only its framework can describe it, so it goes uncounted.
        return None


@functools.lru_cache
def _schema_of(kind: Any) -> Json:
    return TypeAdapter(kind).json_schema()
