"""Compaction on every turn of an agent loop."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from pydantic import TypeAdapter

from token_budget.conversation.compaction import CompactionOptions, compact_history
from token_budget.conversation.loading import load_history
from token_budget.conversation.report import Compaction
from token_budget.core.history import Summarizer
from token_budget.core.protection import DEFAULT_PROTECTION, Protection
from token_budget.core.transcript import Json
from token_budget.runtime.validation import checked_input, within_limits
from token_budget.runtime.workspace import Workspace

TARGET_SHARE = 0.5


@dataclass
class Compactor:
    """Keeps one conversation within a budget, and its prompt cache warm.

    Nothing is cut until the history passes `budget_tokens`, and then it is cut down to `target_tokens` (half the
    budget unless given). Until the next cut, each request is the one before it with the new messages added.
    """

    model: str
    budget_tokens: int
    target_tokens: int | None = None
    before: Sequence[Any] | None = None
    """The strategies for what the model is sent; the default chain unless given."""
    after: Sequence[Any] = ()
    """The strategies for the stored history."""
    protect: Sequence[Protection] = DEFAULT_PROTECTION
    summarizer: Summarizer | None = None
    archive: bool = False
    workspace: Workspace | None = None
    last: Compaction | None = field(default=None, init=False, repr=False)
    """The report of the latest `before_call`."""
    _stored: list[Json] = field(default_factory=list, init=False, repr=False)
    _sent: list[Json] = field(default_factory=list, init=False, repr=False)
    """What stands for `_stored` in a request."""

    def before_call(self, messages: Sequence[Json], **request: Any) -> list[Json]:
        """The messages to send. Pass the rest of the request, such as `system` and `tools`, so that it is counted."""
        target_tokens = self.target_tokens or max(int(self.budget_tokens * TARGET_SHARE), 1)
        sizes = {"budget_tokens": self.budget_tokens, "target_tokens": target_tokens}
        self.last = self._compact(self._as_sent(messages), request, self.before, sizes)
        self._stored, self._sent = list(messages), _messages_of(self.last)
        return list(self._sent)

    def after_call(self, messages: Sequence[Json]) -> list[Json]:
        """The history to store. What the model is sent next does not depend on it, so the cache is safe."""
        sent = self._as_sent(messages)
        stored = _messages_of(self._compact(list(messages), {}, self.after, {})) if self.after else list(messages)
        self._stored, self._sent = list(stored), sent
        return stored

    def _as_sent(self, messages: Sequence[Json]) -> list[Json]:
        known = len(self._stored)
        if list(messages[:known]) == self._stored:
            return [*self._sent, *messages[known:]]
        return list(messages)  # The caller has changed the past, or keeps the compacted history itself.

    def _compact(self, messages: list[Json], request: Json, chain: Sequence[Any] | None, sizes: Json) -> Compaction:
        workspace = self.workspace or Workspace()
        options = {"strategies": chain, "protect": self.protect, "summarizer": self.summarizer, "archive": self.archive}
        with checked_input():
            checked = _options_checker().validate_python(options | sizes)
        with within_limits():
            history = load_history(request={**request, "messages": messages}, model=self.model, workspace=workspace)
            compacted = compact_history(history, checked, workspace)
        return compacted.report.model_copy(update={"request": history.holding(compacted.messages)})


@cache
def _options_checker() -> TypeAdapter[CompactionOptions]:
    return TypeAdapter(CompactionOptions)


def _messages_of(compaction: Compaction) -> list[Json]:
    assert compaction.request is not None
    return list(compaction.request["messages"])
