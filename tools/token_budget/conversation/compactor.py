"""Compaction, `recall` and caps on every turn of an agent loop."""

import functools
import logging
import uuid
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field, replace
from decimal import Decimal
from typing import Annotated, Any

from pydantic import Field, TypeAdapter

from token_budget.conversation import recall_tool
from token_budget.conversation.async_summarizer import AnySummarizer
from token_budget.conversation.compaction import CompactionOptions, check_target
from token_budget.conversation.model_call import ModelCall
from token_budget.conversation.prefix import StablePrefix, Turn, shared_prefix
from token_budget.conversation.report import Compaction
from token_budget.core.errors import CancelledError, InputError
from token_budget.core.protection import DEFAULT_PROTECTION, Protection
from token_budget.core.transcript import Json
from token_budget.counting.counters import Tokenizer
from token_budget.formats.recognition import REQUEST_FIELDS
from token_budget.runtime.threads import Job
from token_budget.runtime.validation import checked_input, did_you_mean, within_limits
from token_budget.runtime.workspace import Workspace
from token_budget.spend.runs import RunGuard
from token_budget.strategies.registry import read_strategies

TARGET_SHARE = 0.5
_Caps = dict[str, Annotated[Decimal, Field(ge=0)] | None]
_SDK_OPTIONS = frozenset(("extra_body", "extra_headers", "extra_query", "timeout"))
_log = logging.getLogger("token_budget")


@dataclass(eq=False)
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
    summarizer: AnySummarizer | None = None
    archive: bool = False
    workspace: Workspace | None = None
    _: KW_ONLY
    conversation: str | None = None
    """With a name, the cuts are kept on disk, and any `Compactor` of that name carries on from them."""
    pinned: Sequence[int] = ()
    """Indexes in the stored history. A message can also carry the flag `"pinned": True`."""
    tokenizer: Tokenizer | None = None
    format: str | None = None
    run_cap_usd: Decimal | float | None = None
    daily_cap_usd: Decimal | float | None = None
    configured_caps: bool = False
    """Obey the caps in the config even where none is given here."""
    last: Compaction | None = field(default=None, init=False, repr=False)
    """The report of the latest `before_call`."""

    def __post_init__(self) -> None:
        workspace = self.workspace or Workspace()
        if self.conversation is not None and not (isinstance(self.conversation, str) and self.conversation.strip()):
            raise InputError(f"`conversation` must be a name, and is {self.conversation!r}.")
        name = self.conversation or workspace.conversation
        self._run = name or f"unnamed-{uuid.uuid4().hex}"
        # A program that only passes a workspace with an archive searches it with the function `recall`.
        shares_archive = workspace.archive and not (name or self.archive)
        self._workspace = workspace if shares_archive else replace(workspace, conversation=self._run)
        self._prefix = shared_prefix(self._workspace) if name else StablePrefix(self._workspace, durable=False)
        self._turn: Turn | None = None
        self._call: ModelCall | None = None

    def before_call(self, messages: Sequence[Any], *, pinned: Sequence[int] | None = None, **request: Any) -> list[Any]:
        """The messages to send. Pass the rest of the request, such as `system` and `tools`, so that it is counted.

        Raises `CapReachedError` if the call would pass a cap.
        """
        _check_fields(request)
        if pinned is not None:
            self.pinned = pinned
        if self._call:
            self._call.settle(None)
        self._turn = Turn(_listed(messages), request, self.model, self.format)
        self._call = self.start_call(self._turn)
        return list(self._call.messages)

    def after_call(self, messages: Sequence[Any]) -> list[Any]:
        """The history to store. What the model is sent next does not depend on it, so the cache is safe."""
        if not self.after:
            return _listed(messages)
        turn = Turn(_listed(messages), self._turn.request if self._turn else {}, self.model, self.format)
        options = replace(self.checked_options(), strategies=self.after, budget_tokens=None, target_tokens=None)
        with self._prefix.lock, within_limits():
            stored, origins = self._prefix.compact_stored(turn, options)
        pinned = set(self.pinned)
        self.pinned = [index for index, origin in enumerate(origins) if origin in pinned]
        return stored

    def cut_deeper(self) -> list[Any]:
        """The messages for a retry, after the provider refused the last ones as too long. The lower budget lasts."""
        if not (self._turn and self._call):
            raise InputError("`cut_deeper` shortens the messages of the last `before_call`, and there was none.")
        self._call = self.start_call(self._turn, refused=self._call)
        return list(self._call.messages)

    def record_usage(self, usage: object) -> None:
        """Put the last call's cost in the ledger, under this conversation. Takes a response or its usage."""
        call = self._call
        self._guard().settle(call.reservation if call else None, self.model, usage)
        if call:
            call.reservation = None

    def cancel_call(self) -> None:
        """Free what the last call reserved under the caps, where it was never sent or the provider refused it."""
        if self._call:
            self._call.release()

    async def abefore_call(self, messages: Sequence[Any], **request: Any) -> list[Any]:
        return await Job().run(lambda: self.before_call(messages, **request))

    async def aafter_call(self, messages: Sequence[Any]) -> list[Any]:
        return await Job().run(lambda: self.after_call(messages))

    async def acut_deeper(self) -> list[Any]:
        return await Job().run(self.cut_deeper)

    async def arecord_usage(self, usage: object) -> None:
        await Job().run(lambda: self.record_usage(usage))

    def recall(self, handle: str | None = None, query: str | None = None, start_line: int | None = None) -> str:
        """Get back text that was cut from this conversation: by the handle in its marker, or by a search.

        Args:
            handle: From a marker: r and 12 digits
            query: Words to search for
            start_line: Where to go on reading a long text
        """
        self._require_own_archive()
        arguments = {"handle": handle, "query": query, "start_line": start_line}
        return recall_tool.answer(arguments, self.model, self.budget_tokens, self._workspace)

    def recall_tool(self, api: recall_tool.Api = "openai-chat") -> Json:
        """The definition of `recall` for a request's `tools`."""
        if not (self.archive or self._workspace.archive):
            raise InputError("There would be nothing to recall. Make the Compactor with `archive=True`.")
        self._require_own_archive()
        return recall_tool.definition(api)

    def start_call(self, turn: Turn, *, refused: ModelCall | None = None, forgiving: bool = False) -> ModelCall:
        """`before_call` for adapters, which may have several calls in flight and settle each by itself.

        `refused` is an earlier attempt that the provider found too long. With `forgiving`, a history that cannot be
        compacted goes through as it is, and the reason is logged.
        """
        guard, options = self._guard(), self.checked_options()
        if refused:
            refused.release()
        obeys_caps = self.configured_caps or self.run_cap_usd is not None or self.daily_cap_usd is not None
        is_capped = obeys_caps and guard.is_capped
        if is_capped and (self.summarizer or self._workspace.config.summarizer):
            guard.check().raise_if_stop()  # A summary costs money too.
        with self._prefix.lock:
            try:
                with within_limits():
                    outgoing, report = self._prefix.outgoing(turn, options, refused.report if refused else None)
                self.last = report.model_copy(update={"request": {**turn.request, "messages": outgoing.messages}})
                call = ModelCall(outgoing.messages, outgoing.origins, turn.model, report, guard)
            except Exception as error:
                if not forgiving or refused or isinstance(error, CancelledError):
                    raise
                _log.warning("The history was not compacted: %s", error)
                call = ModelCall(*self._without_a_new_cut(turn), turn.model, None, guard)
        if is_capped:
            call.reserve(turn.request)
        return call

    def checked_options(self) -> CompactionOptions:
        """Shows a wrong option at the first call, and not at the first cut, deep into a run."""
        names = ("budget_tokens", "target_tokens", "protect", "pinned", "tokenizer", "summarizer", "archive")
        with checked_input():
            given = {name: getattr(self, name) for name in names} | {"strategies": self.before}
            options: CompactionOptions = _checker(CompactionOptions).validate_python(given)
            caps = {"run_cap_usd": self.run_cap_usd, "daily_cap_usd": self.daily_cap_usd}
            _checker(_Caps).validate_python(caps)
        if options.budget_tokens is None:
            raise InputError("`budget_tokens` is required: it is the size that sets off a cut.")
        check_target(options.target_tokens, options.budget_tokens)
        for chain in filter(None, (self.before, self.after)):
            read_strategies(chain, None, self._workspace.config)
        target_tokens = options.target_tokens or max(int(options.budget_tokens * TARGET_SHARE), 1)
        return replace(options, target_tokens=target_tokens, archive=options.archive or self._workspace.archive)

    def _require_own_archive(self) -> None:
        if self._workspace.conversation is None:
            raise InputError(
                "This Compactor shares its workspace's archive with other conversations. "
                "Make it with `archive=True` or a `conversation`, so that `recall` finds only its own text."
            )

    def _without_a_new_cut(self, turn: Turn) -> tuple[list[Any], list[int]]:
        with suppress(Exception):
            outgoing = self._prefix.uncut(turn, self.pinned)
            return outgoing.messages, outgoing.origins
        return list(turn.messages), list(range(len(turn.messages)))

    def _guard(self) -> RunGuard:
        return RunGuard(self._workspace, self._run, self.run_cap_usd, self.daily_cap_usd)


@functools.cache
def _checker(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def _listed(messages: Sequence[Any]) -> list[Any]:
    if isinstance(messages, str | bytes | dict) or not isinstance(messages, Iterable):
        raise InputError(f"`messages` must be a list of messages, and is a {type(messages).__name__}.")
    return list(messages)


def _check_fields(request: Json) -> None:
    for name in request.keys() - REQUEST_FIELDS - _SDK_OPTIONS:
        if name in Compactor.__dataclass_fields__:
            raise InputError(f"`{name}` is an option of Compactor, not of before_call.")
        advice = did_you_mean(name, REQUEST_FIELDS) or " Leave it out, or put it in `extra_body`."
        raise InputError(f"`{name}` is not a field of any provider's request.{advice}")
