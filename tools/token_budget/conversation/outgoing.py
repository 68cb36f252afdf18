"""The work of a turn between cuts: put the request together, and check that it fits and is valid.

Both steps reuse what they found on the turn before, so their cost hardly grows with the history.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from token_budget.conversation.compaction import CompactionOptions
from token_budget.conversation.cuts import Cut
from token_budget.conversation.loading import LoadedHistory
from token_budget.conversation.measuring import meter_for
from token_budget.conversation.report import Compaction
from token_budget.conversation.tracking import TrackedHistory, TrackedMessage, copied, differences, state_of
from token_budget.core.draft import ADDED, start_draft
from token_budget.core.repair import repair
from token_budget.core.tally import Meter
from token_budget.core.transcript import Json, Message
from token_budget.formats.cache_markers import carry_markers
from token_budget.formats.sdk_objects import added_as_given, changed_as_given, same
from token_budget.runtime.workspace import Workspace

_NO_CUT = Cut(0, [], [])


@dataclass(frozen=True)
class Outgoing:
    messages: list[Any]
    """In the caller's types."""
    read: list[Message]
    origins: list[int]
    """For each, its index in the caller's history, or -1."""


class _WrittenMessage:
    """A message that a cut added or changed. It is built anew if the caller has changed it, as with a cache marker."""

    def __init__(self, raw: Json, like: Any, is_added: bool) -> None:
        self._raw, self._like, self._as_given = raw, like, added_as_given if is_added else changed_as_given
        self._built: Any = None
        self._snapshot: Any = None

    def built(self) -> Any:
        if self._built is None or not same(state_of(self._built), self._snapshot):
            self._built = self._as_given(copied(self._raw), self._like)
            self._snapshot = copied(state_of(self._built))
        return self._built


class Renderer:
    def __init__(self, history: TrackedHistory) -> None:
        self._history = history
        self._cut = _NO_CUT
        self._covered: list[TrackedMessage] = []
        self._pinned: Sequence[int] = ()
        self._head: list[int | _WrittenMessage] = []
        self._head_read: list[Message] = []

    @property
    def branch(self) -> str:
        """Of the cut that the last `render` used, or empty if it used none."""
        return self._cut.branch

    def render(self, cuts: Sequence[Cut], pinned: Sequence[int]) -> Outgoing:
        """The history under the newest of these cuts that was made from it."""
        tracked, given = self._history.tracked, self._history.given
        is_current = pinned == self._pinned and tracked[: self._cut.covered] == self._covered
        applying = (cut for cut in cuts if (cut is self._cut and is_current) or cut.applies_to(tracked, pinned))
        cut = next(applying, _NO_CUT)
        if not (cut is self._cut and is_current):
            self._prepare(cut, pinned)
        return Outgoing(
            [given[each] if isinstance(each, int) else each.built() for each in self._head] + given[cut.covered :],
            self._head_read + [each.message for each in tracked[cut.covered :]],
            [*cut.origins, *range(cut.covered, len(tracked))],
        )

    def _prepare(self, cut: Cut, pinned: Sequence[int]) -> None:
        given, covered = self._history.given, self._history.tracked[: cut.covered]
        raws = [each.message.raw for each in covered]
        kept = [raw or raws[origin] for raw, origin in zip(cut.written, cut.origins, strict=True)]
        head: list[int | _WrittenMessage] = []
        head_read = []
        for raw, origin in zip(carry_markers(raws, kept, cut.origins), cut.origins, strict=True):
            if origin != ADDED and raw is raws[origin]:
                head.append(origin)
                head_read.append(covered[origin].message)
            else:
                head.append(_WrittenMessage(raw, given[max(origin, 0)], origin == ADDED))
                head_read.append(self._history.loaded.format.read(raw))
        self._cut, self._covered, self._pinned, self._head, self._head_read = cut, covered, pinned, head, head_read


class RequestCheck:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._meter: Meter | None = None
        self._metered: object = None
        self._accepted: Sequence[Message] = []
        self._call_positions: dict[str, int] = {}

    def passed(
        self, messages: Sequence[Message], loaded: LoadedHistory, options: CompactionOptions
    ) -> Compaction | None:
        """The report of a compaction that had nothing to do, or None if there may be something."""
        metered = (loaded.transcript.preamble, loaded.model, loaded.format.name, options.tokenizer)
        read, messages = messages, loaded.format.as_shown(messages)
        # Messages that the provider hides are new objects on each turn, which a lasting meter would pile up.
        if not self._meter or metered != self._metered or messages != read:
            self._meter, self._metered = meter_for(loaded, self._workspace, options.tokenizer), metered
        tally = self._meter.tally(messages)
        if tally.tokens + tally.margin_tokens > (options.budget_tokens or 0) or not self._is_valid(messages, loaded):
            return None
        self._accepted = messages
        return Compaction(
            model=loaded.model.name,
            tokens_before=tally.tokens,
            tokens_after=tally.tokens,
            budget_tokens=options.budget_tokens,
            accuracy=tally.accuracy,
            margin_tokens=tally.margin_tokens or None,
            format=loaded.format.name,
            steps=[],
            notes=list(tally.notes) or None,
        )

    def accept(self, messages: Sequence[Message]) -> None:
        """Start afresh from the result of a compaction. The old meter would keep the cut messages alive."""
        self._accepted, self._meter, self._call_positions = messages, None, {}
        self._repeats_a_call_id(messages, 0)

    def _is_valid(self, messages: Sequence[Message], loaded: LoadedHistory) -> bool:
        """Checks the conversation's opening, followed by all from the model's last reply before the first change."""
        start = min((*differences(messages, self._accepted)[:1], len(self._accepted), len(messages)))
        if loaded.format.rename_call and self._repeats_a_call_id(messages, start):
            return False
        start = max(start - 1, 0)
        while start and not (messages[start].role == "assistant" and messages[start - 1].role in ("user", "tool")):
            start -= 1
        opening = next((position for position in range(start) if messages[position].role == "assistant"), start)
        draft = start_draft([*messages[:opening], *messages[start:]])
        return not repair(draft, loaded.format, chained=loaded.transcript.preamble.chained).problems

    def _repeats_a_call_id(self, messages: Sequence[Message], start: int) -> bool:
        repeats = [
            self._call_positions.setdefault(part.call_id, position) != position
            for position in range(start, len(messages))
            for part in messages[position].parts
            if part.kind == "call"
        ]
        return any(repeats)
