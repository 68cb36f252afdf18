"""The server's resources and prompts."""

import json
from collections.abc import Callable, Mapping
from typing import NamedTuple

from token_budget.pricing.model_table import model_table
from token_budget.runtime.workspace import Workspace
from token_budget.strategies.registry import reference

INSTRUCTIONS = (
    "Keeps an agent inside its token and money budgets. Pass paths, never retyped content; "
    'transcript="current" is this conversation\'s own log. What fills the context: annotate_groups. '
    "What it has cost: check_spend. Before reading a large file or log: read_excerpt. "
    "For text behind a marker such as [40 lines cut; recall r123…]: recall."
)

_CHAIN_RULES = (
    'Each strategy is `{"type": ..., options}`. With `budget_tokens`, the chain stops once the history fits, and if it '
    "never does the oldest groups go. With only `strategies`, each runs once. Without `strategies`, the default chain "
    "runs, which keeps the most."
)


class Resource(NamedTuple):
    name: str
    description: str
    read: Callable[[Workspace], str]


class Prompt(NamedTuple):
    description: str
    template: str

    def filled(self, arguments: Mapping[str, str]) -> str:
        return self.template.format(transcript=json.dumps(arguments.get("transcript") or "current"))


RESOURCES = {
    "token-budget://strategies": Resource(
        "strategies",
        "The strategies of compact_messages, with their options",
        lambda workspace: f"# Strategies\n\n{_CHAIN_RULES}\n\n{reference()}\n",
    ),
    "token-budget://models": Resource(
        "models", "Prices and context windows of current models", lambda workspace: model_table(workspace.config)
    ),
}

PROMPTS = {
    "context_audit": Prompt(
        "Find what fills the context, and what to do about it",
        "Call count_tokens and annotate_groups with transcript={transcript}. Say how full the context is, and which "
        "tools, files and repeated reads take the most. Then name up to three changes that would save the most, each "
        "with its tokens. Change nothing.",
    ),
    "cost_report": Prompt(
        "Report what a conversation has cost, and what going on will cost",
        "Call check_spend with transcript={transcript}, then estimate_cost with the same transcript, turns=20 and the "
        "growth per turn that check_spend reports. Say what has been spent, on which models, how near the caps are, "
        "and what 20 more turns would cost with and without compaction. Name any model that has no price.",
    ),
}
