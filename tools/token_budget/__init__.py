"""Keep LLM agents inside their token and money budgets.

Each tool is a function here, and a coroutine function in `token_budget.aio`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from token_budget.core.errors import (
    CannotFitError,
    FileError,
    InputError,
    LimitError,
    TokenBudgetError,
    UnknownModelError,
)

if TYPE_CHECKING:
    from token_budget.api.annotate_groups import annotate_groups
    from token_budget.api.check_spend import check_spend
    from token_budget.api.compact_messages import compact_messages
    from token_budget.api.count_tokens import count_tokens
    from token_budget.api.estimate_cost import estimate_cost
    from token_budget.api.read_excerpt import read_excerpt
    from token_budget.api.recall import recall
    from token_budget.api.record_usage import record_usage
    from token_budget.conversation.compactor import Compactor
    from token_budget.runtime.workspace import Workspace
    from token_budget.spend.verdict import CapReachedError

__all__ = [
    "TOOL_NAMES",
    "CannotFitError",
    "CapReachedError",
    "Compactor",
    "FileError",
    "InputError",
    "LimitError",
    "TokenBudgetError",
    "UnknownModelError",
    "Workspace",
    "annotate_groups",
    "check_spend",
    "compact_messages",
    "count_tokens",
    "estimate_cost",
    "read_excerpt",
    "recall",
    "record_usage",
]

TOOL_NAMES = (
    "count_tokens",
    "estimate_cost",
    "annotate_groups",
    "compact_messages",
    "recall",
    "read_excerpt",
    "record_usage",
    "check_spend",
)
_MODULES = {name: f"api.{name}" for name in TOOL_NAMES}
_MODULES |= {
    "CapReachedError": "spend.verdict",
    "Compactor": "conversation.compactor",
    "Workspace": "runtime.workspace",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        """Imports on first use, so that a command pays only for the tool that it runs."""
        if name not in _MODULES:
            raise AttributeError(f"module 'token_budget' has no attribute {name!r}")
        return getattr(import_module(f"token_budget.{_MODULES[name]}"), name)
