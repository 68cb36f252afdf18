"""Turns each turn's history into the messages to send, so that their start changes only at a cut."""

import functools
import threading
import time
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from token_budget.conversation.compaction import CompactedHistory, CompactionOptions, compact_history
from token_budget.conversation.cuts import CutRecord, make_cut
from token_budget.conversation.loading import load_history
from token_budget.conversation.outgoing import Outgoing, Renderer, RequestCheck
from token_budget.conversation.report import Compaction
from token_budget.conversation.tracking import TrackedHistory
from token_budget.core.draft import ADDED
from token_budget.core.transcript import Json, Message
from token_budget.formats.sdk_objects import added_as_given, changed_as_given
from token_budget.runtime.workspace import Workspace
from token_budget.store.archive import Archive

_SHARED_PREFIXES = 32
_RENEWAL_SECONDS = 3_600
_SHARE_AFTER_REFUSAL = 0.75


class Turn(NamedTuple):
    """What the caller is about to ask of a model."""

    messages: Sequence[Any]
    request: Json
    model: str
    format: str | None


class StablePrefix:
    """One conversation's cuts. If it is `durable`, they are also on disk, for other objects and processes."""

    def __init__(self, workspace: Workspace, durable: bool) -> None:
        self.lock = threading.Lock()
        """To be held around each use."""
        self._workspace = workspace
        self._history = TrackedHistory(workspace)
        self._renderer = Renderer(self._history)
        self._check = RequestCheck(workspace)
        self._record = CutRecord(workspace if durable else None)

    def outgoing(
        self, turn: Turn, options: CompactionOptions, refused: Compaction | None = None
    ) -> tuple[Outgoing, Compaction]:
        """The messages to send, cut if they are over the budget and repaired if the provider would refuse them.

        `refused` is the report of an earlier attempt that the provider found too long.
        """
        self._history.update(*turn)
        self._record.refresh()
        if refused:
            return self._cut_below(max(int(refused.tokens_after * _SHARE_AFTER_REFUSAL), 1), turn, options)
        outgoing, options = self._rendered(options.pinned), _under(self._record.ceilings.get(turn.model), options)
        if not (report := self._check.passed(outgoing.read, self._history.loaded, options)):
            return self._cut(turn, outgoing, options)
        if options.archive and time.time() > self._record.renewed_at + _RENEWAL_SECONDS:
            self._renew(outgoing)
        return outgoing, report

    def uncut(self, turn: Turn, pinned: Collection[int]) -> Outgoing:
        """The messages as the cuts so far leave them, however long they are."""
        self._history.update(*turn)
        self._record.refresh()
        return self._rendered(pinned)

    def compact_stored(self, turn: Turn, options: CompactionOptions) -> tuple[list[Any], list[int]]:
        """A smaller history to store, and each message's index in the old one. What is sent next stays the same."""
        sent = self.uncut(turn, options.pinned)
        given, raws = self._history.given, [each.message.raw for each in self._history.tracked]
        compacted = self._compact(turn, raws, replace(options, pinned=self._pinned(options.pinned)))
        if not compacted.report.steps:
            return list(turn.messages), compacted.origins
        stored, moved = [], {}
        for index, (raw, origin) in enumerate(zip(compacted.messages, compacted.origins, strict=True)):
            if origin == ADDED:
                stored.append(added_as_given(raw, given[0]))
            else:
                stored.append(turn.messages[origin] if raw is raws[origin] else changed_as_given(raw, given[origin]))
                moved[origin] = index
        self._history.update(*turn._replace(messages=stored))
        origins = [moved.get(origin, ADDED) for origin in sent.origins]
        pinned = [moved[index] for index in options.pinned if index in moved]
        self._remember(sent.read, origins, pinned)
        return stored, compacted.origins

    def _pinned(self, indexes: Collection[int]) -> list[int]:
        tracked = self._history.tracked
        flagged = (index for index, each in enumerate(tracked) if each.pinned)
        return sorted({*flagged, *(index for index in indexes if index < len(tracked))})

    def _rendered(self, pinned: Collection[int]) -> Outgoing:
        return self._renderer.render(self._record.cuts, self._pinned(pinned))

    def _cut_below(self, ceiling_tokens: int, turn: Turn, options: CompactionOptions) -> tuple[Outgoing, Compaction]:
        result = self._cut(turn, self._rendered(options.pinned), _under(ceiling_tokens, options))
        self._record.ceilings[turn.model] = ceiling_tokens
        self._record.save()
        return result

    def _cut(self, turn: Turn, outgoing: Outgoing, options: CompactionOptions) -> tuple[Outgoing, Compaction]:
        pinned = set(self._pinned(options.pinned))
        positions = [position for position, origin in enumerate(outgoing.origins) if origin in pinned]
        compacted = self._compact(turn, [message.raw for message in outgoing.read], replace(options, pinned=positions))
        if compacted.report.steps:
            origins = [ADDED if position == ADDED else outgoing.origins[position] for position in compacted.origins]
            self._record.renewed_at = time.time()
            self._remember(list(map(self._history.loaded.format.read, compacted.messages)), origins, options.pinned)
            outgoing = self._rendered(options.pinned)
        self._check.accept(outgoing.read)
        return outgoing, compacted.report

    def _compact(self, turn: Turn, raws: list[Json], options: CompactionOptions) -> CompactedHistory:
        body, format = {**turn.request, "messages": raws}, self._history.loaded.format.name
        history = load_history(request=body, model=turn.model, format=format, workspace=self._workspace)
        return compact_history(history, options, self._workspace)

    def _remember(self, sent: Sequence[Message], origins: Sequence[int], pinned: Collection[int]) -> None:
        self._record.add(make_cut(sent, origins, self._history.tracked, self._pinned(pinned), self._renderer.branch))

    def _renew(self, outgoing: Outgoing) -> None:
        Archive(self._workspace).renew(" ".join(part.text for message in outgoing.read for part in message.parts))
        self._record.renewed_at = time.time()
        if self._record.cuts:
            self._record.save()


def shared_prefix(workspace: Workspace) -> StablePrefix:
    """The process's own for a named conversation, so that a handler's new `Compactor` reads only the new messages."""
    hashable = replace(workspace, roots=None if workspace.roots is None else tuple(workspace.roots))
    return _prefix_under(hashable, workspace.config.model_dump_json())


@functools.lru_cache(_SHARED_PREFIXES)
def _prefix_under(workspace: Workspace, config: str) -> StablePrefix:
    """The config is only part of the cache's key: a changed one may count tokens differently."""
    return StablePrefix(workspace, durable=True)


def _under(ceiling_tokens: int | None, options: CompactionOptions) -> CompactionOptions:
    assert options.budget_tokens and options.target_tokens
    if ceiling_tokens is None or ceiling_tokens >= options.budget_tokens:
        return options
    target_tokens = min(options.target_tokens, (ceiling_tokens + 1) // 2)
    return replace(options, budget_tokens=ceiling_tokens, target_tokens=target_tokens)
