"""One state of a history under compaction, and how edits lead to the next."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from token_budget.core import markers
from token_budget.core.clipping import whole_cut
from token_budget.core.conventions import Conventions
from token_budget.core.draft import (
    ADDED,
    Draft,
    Entry,
    first_change,
    in_accepted_order,
    new_entry,
    revise,
    without_reasoning,
)
from token_budget.core.edits import Edit, Insert, Rewrite, Summarise
from token_budget.core.format import Format
from token_budget.core.groups import Group, group_messages
from token_budget.core.history import History, Summarizer
from token_budget.core.markers import is_note
from token_budget.core.protection import opens_turn, turn_opening
from token_budget.core.secret_texts import secret_texts
from token_budget.core.tally import Meter, Tally
from token_budget.core.transcript import Message, Transcript


@dataclass(frozen=True)
class Setting:
    """The inputs that are the same at every stage of one compaction."""

    original: Transcript
    format: Format
    meter: Meter
    conventions: Conventions
    protected: Mapping[int, str]
    archiving: bool
    summarizer: Summarizer | None = None
    summary: str | None = None
    focus: str = ""


class Losses(NamedTuple):
    """The texts of the parts that one step took out of messages."""

    rewritten: Sequence[str] = ()
    removed: Sequence[str] = ()
    """These leave no marker, and so no handle of their own."""
    voided_reasoning: Sequence[str] = ()


_NO_LOSSES = Losses()


@dataclass(frozen=True)
class Stage:
    setting: Setting
    draft: Draft
    losses: Losses = _NO_LOSSES
    _trials: list[tuple[Sequence[Edit], "Stage"]] = field(default_factory=list, repr=False)

    @cached_property
    def messages(self) -> Sequence[Message]:
        return [entry.message for entry in self.draft]

    @cached_property
    def groups(self) -> Sequence[Group]:
        return group_messages(self.messages, split_replies=self.setting.format.split_replies).groups

    def adopt_groups(self, groups: Sequence[Group]) -> None:
        """Spares a second grouping where the caller has just made one of the same messages."""
        self.__dict__["groups"] = groups

    @cached_property
    def tally(self) -> Tally:
        return self.setting.meter.tally(self.messages)

    @cached_property
    def protected(self) -> frozenset[int]:
        origins, draft = self.setting.protected, self.draft
        positions = {position for position, entry in enumerate(draft) if entry.origin in origins}
        if self.summary_position is not None:
            positions.add(self.summary_position)
        if self._thinking_turn:
            # Without the user's message, the turn would open elsewhere. Notes that follow that message can go.
            opener, messages = self._thinking_turn - 1, self.messages
            while opener and is_note(messages[opener]) and opens_turn(messages[opener - 1]):
                opener -= 1
            positions.add(opener)
        return frozenset(group.id for group in self.groups if not positions.isdisjoint(group.positions))

    @cached_property
    def summary_position(self) -> int | None:
        """Where this compaction has put the caller's summary, which must stay whole."""
        added = (position for position, entry in enumerate(self.draft) if entry.origin == ADDED)
        summaries = (position for position in added if markers.is_summary(self.messages[position]))
        return next(summaries, None) if self.setting.summary else None

    @cached_property
    def secrets(self) -> frozenset[str]:
        return secret_texts(self.messages, self.groups, self.setting.conventions)

    @cached_property
    def _thinking_turn(self) -> int | None:
        """Where the tool loop in progress opens, if it opens with thinking: it must go on doing so."""
        if self.setting.format.binds_reasoning or not self.setting.format.reasoning_opens_turn:
            return None
        opening = turn_opening(self.messages)
        return opening if opening is not None and self.messages[opening].has("reasoning") else None

    @cached_property
    def spare_reasoning(self) -> frozenset[int]:
        """Finished turns' reasoning can go. So can any that an edit would invalidate anyway."""
        if not self.setting.format.reasoning_opens_turn:
            return frozenset()
        opening = None if self.setting.format.binds_reasoning else turn_opening(self.messages)
        return frozenset(
            position for position, message in enumerate(self.messages[:opening]) if message.has("reasoning")
        )

    def fits(self, budget_tokens: int) -> bool:
        return self.tally.tokens + self.tally.margin_tokens <= budget_tokens

    def view(self, budget_tokens: int | None) -> History:
        tally, set_aside = self.tally, 0
        if budget_tokens and tally.margin_tokens:
            set_aside = budget_tokens - max(budget_tokens * tally.tokens // (tally.tokens + tally.margin_tokens) - 1, 1)
            budget_tokens -= set_aside

        def measure(edits: Sequence[Edit]) -> int:
            after = self.after(edits).tally
            return after.tokens + after.margin_tokens - set_aside if budget_tokens else after.tokens

        return History(
            messages=self.messages,
            groups=self.groups,
            tally=tally,
            group_tokens=[sum(map(tally.message_tokens.__getitem__, group.positions)) for group in self.groups],
            protected=self.protected,
            budget_tokens=budget_tokens,
            spare_reasoning=self.spare_reasoning,
            thinking_turn=self._thinking_turn,
            counter=self.setting.meter.counter,
            conventions=self.setting.conventions,
            archiving=self.setting.archiving,
            secrets=self.secrets,
            measure=measure,
            summarizer=self.setting.summarizer,
            summary=self.setting.summary,
            focus=self.setting.focus,
        )

    def after(self, edits: Sequence[Edit], *, overriding_protection: bool = False) -> "Stage":
        """The next stage. What an edit asks against protection or the provider's rules is left undone."""
        if self._trials and self._trials[0][0] == tuple(edits) and not overriding_protection:
            return self._trials[0][1]
        revision = _Revision(self, frozenset() if overriding_protection else self.protected, self._thinking_turn)
        for edit in edits:
            revision.add(edit)
        stage = self.settled(revision.draft(), revision.losses())
        self._trials[:] = [(tuple(edits), stage)]
        return stage

    def settled(self, draft: Draft, losses: Losses = _NO_LOSSES) -> "Stage":
        """The stage for a changed draft, with the consequences that the provider's rules draw from the change."""
        format, original = self.setting.format, self.setting.original.messages
        if format.binds_reasoning:
            draft, voided = without_reasoning(draft, format, first_change(draft, original))
            losses = losses._replace(voided_reasoning=voided)
        return Stage(self.setting, in_accepted_order(draft, format, original), losses)


class _Revision:
    """Collects edits as changes by position."""

    def __init__(self, stage: Stage, protected: frozenset[int], thinking_turn: int | None) -> None:
        self._stage, self._protected, self._thinking_turn = stage, protected, thinking_turn
        self._locked = {position for group in protected for position in stage.groups[group].positions}
        self._changes: dict[int, dict[int, str | None]] = {}
        self._inserted: dict[int, list[Entry]] = {}
        self._dropped: set[int] = set()

    def add(self, edit: Edit) -> None:
        if isinstance(edit, Rewrite):
            self._rewrite(edit.position, edit.part, edit.text)
            return
        if isinstance(edit, Insert):
            self._insert(edit.position, edit.text)
            return
        groups = [self._stage.groups[group] for group in edit.groups if group not in self._protected]
        for group in groups:
            self._drop(group)
        if groups and isinstance(edit, Summarise):
            self._insert(min(group.positions[0] for group in groups), edit.text)

    def draft(self) -> Draft:
        for position, changes in self._changes.items():
            self._leave_marker_if_emptied(self._stage.messages[position], changes)
        return revise(self._stage.draft, self._stage.setting.format, self._changes, self._inserted, self._dropped)

    def losses(self) -> Losses:
        messages = self._stage.messages
        rewritten: list[str] = []
        removed: list[str] = []
        for position, changes in self._changes.items():
            for number, text in changes.items():
                (removed if text is None else rewritten).append(messages[position].parts[number].text)
        return Losses(rewritten, removed)

    def _insert(self, position: int, text: str) -> None:
        if self._thinking_turn is not None:  # A user message inside the turn would start a new one.
            position = min(position, self._thinking_turn)
        entry = new_entry(self._stage.setting.format, "user", text, self._stage.messages[0])
        self._inserted.setdefault(position, []).append(entry)

    def _drop(self, group: Group) -> None:
        if not group.anchored and self._thinking_turn not in group.positions:
            self._dropped.update(group.positions)
            return
        for _, result in (*group.updates, *group.exchanges):
            if result and self._stage.tally.part_tokens[result.position][result.part] > markers.MARKER_TOKENS:
                part = self._stage.messages[result.position].parts[result.part]
                self._rewrite(*result, whole_cut(self._history, part))

    def _rewrite(self, position: int, number: int, text: str) -> None:
        part = self._stage.messages[position].parts[number]
        if position in self._locked or (text == part.text and not part.media and part.kind != "reasoning"):
            return
        if part.kind == "reasoning":
            if not text and position in self._stage.spare_reasoning:
                self._changes.setdefault(position, {})[number] = None
        elif not part.sealed:
            self._changes.setdefault(position, {})[number] = text if part.kind in ("call", "result") else text or None

    def _leave_marker_if_emptied(self, message: Message, changes: dict[int, str | None]) -> None:
        """Providers refuse reasoning that nothing follows, so the last removed part becomes a marker instead."""
        kept = {part.kind for number, part in enumerate(message.parts) if changes.get(number, "") is not None}
        if kept == {"reasoning"} or (not kept and self._stage.setting.format.split_replies):
            number = max(changes)
            part = message.parts[number]
            if part.kind != "reasoning":
                changes[number] = whole_cut(self._history, part)

    @cached_property
    def _history(self) -> History:
        return self._stage.view(None)
