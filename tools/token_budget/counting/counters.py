"""Chooses the counter for a model's text."""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from token_budget.core.errors import InputError
from token_budget.core.progress import checkpoint
from token_budget.core.tally import Accuracy, TextCounter
from token_budget.counting.encodings import VOCABULARY_OF, encoding_tokens, expect_texts
from token_budget.counting.estimator import load_estimator
from token_budget.counting.tokenizer_file import file_tokens
from token_budget.models.profile import Model, resolve_model
from token_budget.runtime.workspace import Workspace

Tokenizer = str | Path | float | Callable[[str], int] | TextCounter

_RATIO_MARGIN = 0.25
_MIN_RATIO, _MAX_RATIO = 0.1, 100
_TEXTS_PER_CHECKPOINT = 256


@dataclass(frozen=True)
class _Counter:
    name: str
    accuracy: Accuracy
    tokens: Callable[[str], int]
    margin: float = 0.0

    def count(self, texts: Sequence[str]) -> list[int]:
        expect_texts(texts)
        counts: list[int] = []
        for start in range(0, len(texts), _TEXTS_PER_CHECKPOINT):
            if start:
                checkpoint()
            counts += map(self.tokens, texts[start : start + _TEXTS_PER_CHECKPOINT])
        return counts


def text_counter(model: Model | str, workspace: Workspace, tokenizer: Tokenizer | None = None) -> TextCounter:
    """The counter that `tokenizer` names, else the one configured for the model, else the best that is known for it.

    `tokenizer` is an encoding's name, the path of a `tokenizer.json`, characters per token, or the caller's own
    function or counter.
    """
    model = resolve_model(model, workspace.config) if isinstance(model, str) else model
    if tokenizer is not None:
        return _chosen(tokenizer, model, workspace, workspace.allowed)
    if model.settings.tokenizer is not None:
        # The user wrote the config file, so its paths are relative to it and need not be below a root.
        return _chosen(model.settings.tokenizer, model, workspace, Workspace(project=workspace.data_folder).resolve)
    return _known(model, workspace)


def _known(model: Model, workspace: Workspace) -> TextCounter:
    kind, name = model.tokenizer
    if kind == "estimate":
        return _estimate(name)
    if kind != "claude":
        return _Counter(name, "exact" if kind == "published" else "close", encoding_tokens(name, workspace))
    if find_spec("ctok") is None:
        return _estimate("claude-3" if name == "v3" else "claude-4.7")
    from token_budget.counting.claude import claude_tokenizer

    return _Counter(f"ctok {name}", "close", claude_tokenizer(name))


def _estimate(profile: str) -> TextCounter:
    estimator = load_estimator(profile)
    return _Counter(f"{profile} estimate", "estimate", estimator.tokens, estimator.margin)


def _chosen(tokenizer: Tokenizer, model: Model, workspace: Workspace, locate: Callable[[str], Path]) -> TextCounter:
    if isinstance(tokenizer, str | Path | int | float):
        return _named(str(tokenizer).strip(), model, workspace, locate)
    if callable(tokenizer):
        return _Counter("own counter", "close", _checked(tokenizer))
    if not all(hasattr(tokenizer, field) for field in ("name", "accuracy", "margin", "count")):
        raise InputError(
            "A counter is a function from text to tokens, or has `name`, `accuracy`, `margin` and `count`."
        )
    return tokenizer


def _named(name: str, model: Model, workspace: Workspace, locate: Callable[[str], Path]) -> TextCounter:
    if vocabulary := VOCABULARY_OF.get(name.lower()):
        is_own = model.tokenizer.kind == "published" and vocabulary == VOCABULARY_OF.get(model.tokenizer.name)
        return _Counter(name.lower(), "exact" if is_own else "close", encoding_tokens(name, workspace))
    if name.lower().endswith(".json"):
        return _Counter(Path(name).name, "close", file_tokens(locate(name)))
    try:
        ratio = float(name)
    except ValueError:
        raise InputError(
            f"There is no tokenizer {name[:100]!r}. Give an encoding ({', '.join(VOCABULARY_OF)}), "
            "the path of a tokenizer.json, or a number of characters per token."
        ) from None
    if not _MIN_RATIO <= ratio <= _MAX_RATIO:
        raise InputError(f"Characters per token must be between {_MIN_RATIO} and {_MAX_RATIO}, not {ratio:g}.")
    return _Counter(
        f"{ratio:g} characters per token", "estimate", lambda text: math.ceil(len(text) / ratio), _RATIO_MARGIN
    )


def _checked(function: Callable[[str], int]) -> Callable[[str], int]:
    def tokens(text: str) -> int:
        count = function(text)
        if not hasattr(count, "__index__") or count < 0:
            raise InputError(f"Your counter returned {count!r:.60}. It must return a whole number, 0 or more.")
        return operator.index(count)

    return tokens
