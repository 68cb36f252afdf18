"""The strategies by name."""

import reprlib
from collections.abc import Sequence
from typing import Any, cast

from pydantic import ValidationError

from token_budget.core.errors import InputError, LimitError
from token_budget.core.history import Strategy
from token_budget.runtime.config import Config
from token_budget.runtime.validation import did_you_mean, explain
from token_budget.strategies.base import StrategyModel
from token_budget.strategies.default_chain import DEFAULT_CHAIN
from token_budget.strategies.distill import Distill
from token_budget.strategies.dropping import Importance, SelectiveToolCalls, SlidingWindow, Truncation
from token_budget.strategies.summarization import Summarization
from token_budget.strategies.tool_results import Deduplicate, MaskToolResults, ToolResultCompaction, TruncateToolResults

MAX_STRATEGIES = 50

_MODELS: tuple[type[StrategyModel], ...] = (
    Distill,
    Deduplicate,
    SlidingWindow,
    SelectiveToolCalls,
    ToolResultCompaction,
    Summarization,
    Truncation,
    Importance,
    TruncateToolResults,
    MaskToolResults,
)
STRATEGIES: dict[str, type[StrategyModel]] = {model.model_fields["type"].default: model for model in _MODELS}


def read_strategies(given: Sequence[Any] | None, max_summary_tokens: int | None, config: Config) -> Sequence[Strategy]:
    """Each is an object with `type` and options, a bare type, or in Python anything with `propose`."""
    given = DEFAULT_CHAIN if given is None else given
    if len(given) > MAX_STRATEGIES:
        raise LimitError(f"The chain has {len(given):,} strategies, and the limit is {MAX_STRATEGIES}.")
    chain = [_read(spec, f"strategies[{number}]") for number, spec in enumerate(given)]
    shared = {
        "max_summary_tokens": max_summary_tokens,
        "chunk_tokens": config.summarizer.chunk_tokens if config.summarizer else None,
    }
    return [cast(Strategy, each.with_defaults(shared)) if isinstance(each, StrategyModel) else each for each in chain]


def _read(spec: Any, place: str) -> Strategy:
    if hasattr(spec, "propose"):
        return cast(Strategy, spec)
    options = {"type": spec} if isinstance(spec, str) else spec
    if not (isinstance(options, dict) and isinstance(name := options.get("type"), str)):
        raise InputError(f'`{place}` must be an object such as {{"type": "distill"}}; got {reprlib.repr(spec)}.')
    if not (model := STRATEGIES.get(name := name.strip().lower().replace("-", "_"))):
        known = f"The strategies are {', '.join(STRATEGIES)}."
        raise InputError(f"Unknown strategy {name[:60]!r} in `{place}`.{did_you_mean(name, STRATEGIES)} {known}")
    try:
        return cast(Strategy, model.model_validate({**options, "type": name}))
    except ValidationError as error:
        raise InputError(f"`{place}` ({name}): {explain(error, model.model_fields)}") from None


def options_in_brief() -> str:
    """For the tool's description. The reference has the rest."""
    briefs = []
    for name, model in STRATEGIES.items():
        options = [option for option in model.model_fields if option != "type" and option not in model.rare_options]
        briefs.append(f"{name}({','.join(options)})" if options else name)
    return " ".join(briefs)


def reference() -> str:
    """Every strategy and option, as Markdown."""
    rows = ["| Type | Options, with defaults | Does |", "|---|---|---|"]
    for name, model in STRATEGIES.items():
        options = [
            f"`{option}`" + (" (required)" if field.is_required() else f" ({field.default})" * bool(field.default))
            for option, field in model.model_fields.items()
            if option != "type"
        ]
        rows.append(f"| `{name}` | {', '.join(options)} | {(model.__doc__ or '').splitlines()[0]} |")
    return "\n".join(rows)
