"""Microsoft Agent Framework: `Agent(client, context_providers=[TokenBudget(20_000, run_cap_usd=1)])`.

`TokenBudgetStrategy` and `Tokenizer` fit the framework's own compaction instead.
"""

import logging
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, Unpack

from agent_framework import (
    EXCLUDE_REASON_KEY,
    EXCLUDED_KEY,
    GROUP_ANNOTATION_KEY,
    GROUP_ID_KEY,
    SUMMARIZED_BY_SUMMARY_ID_KEY,
    SUMMARY_OF_GROUP_IDS_KEY,
    SUMMARY_OF_MESSAGE_IDS_KEY,
    AgentSession,
    ChatContext,
    ChatMiddleware,
    ChatResponse,
    ContextProvider,
    FunctionTool,
    Message,
    SessionContext,
    annotate_message_groups,
    included_messages,
)

from token_budget.conversation import recall_tool
from token_budget.conversation.compactor import Compactor
from token_budget.conversation.loading import load_history
from token_budget.conversation.measuring import meter_for
from token_budget.conversation.model_call import ModelCall
from token_budget.conversation.prefix import Turn
from token_budget.core.draft import ADDED
from token_budget.core.errors import InputError
from token_budget.core.json_text import parse_json
from token_budget.core.protection import DEFAULT_PROTECTION
from token_budget.core.transcript import Json
from token_budget.counting import counters
from token_budget.integrations.conversations import Conversations, Options, response_format
from token_budget.runtime.threads import Job
from token_budget.runtime.workspace import Workspace

_FORMAT = "agent-framework"
_REASON = "token_budget"
_log = logging.getLogger("token_budget")


class TokenBudget(ContextProvider):
    """Compacts what the model is sent, adds `recall` and keeps to the caps. The session's history stays whole."""

    def __init__(self, budget_tokens: int, **options: Unpack[Options]) -> None:
        super().__init__(_REASON)
        self._conversations = Conversations(budget_tokens, **options)

    async def before_run(self, *, agent: Any, session: AgentSession, context: SessionContext, state: Json) -> None:
        context.extend_middleware(self.source_id, _EachCall(self._conversations, session.session_id))
        if self._conversations.offers_recall:
            recall = self._conversations.compactor(session.session_id).recall
            described: Json = {"description": recall_tool.DESCRIPTION, "input_model": recall_tool.arguments_schema()}
            context.extend_tools(self.source_id, [FunctionTool(name="recall", func=recall, **described)])


class _EachCall(ChatMiddleware):
    def __init__(self, conversations: Conversations, conversation: str) -> None:
        self._conversations, self._conversation = conversations, conversation
        self._has_warned = False

    async def process(self, context: ChatContext, call_next: Callable[[], Awaitable[None]]) -> None:
        options = context.options or {}
        fields = _request_fields(options)
        if options.get("store", getattr(context.client, "STORES_BY_DEFAULT", False)) and options.get("conversation_id"):
            fields["previous_response_id"] = options["conversation_id"]
            if not self._has_warned:
                _log.warning('The service holds this history, so it is not compacted. Set the option "store": False.')
                self._has_warned = True
        model = options.get("model") or getattr(context.client, "model", "")
        turn = Turn(included_messages(list(context.messages)), fields, model, _FORMAT)
        with await self._conversations.astart_call(self._conversation, turn) as call:
            context.messages = call.messages
            await call_next()
        if isinstance(context.result, ChatResponse):
            await call.asettle(context.result.usage_details)
        elif context.result is not None:
            stream = _Stream(call)
            await stream.watch()
            context.result.with_pull_context_manager(stream.reading).with_cleanup_hook(stream.close)
            context.stream_result_transforms.append(lambda response: call.asettle(response.usage_details))


class _Stream:
    """Settles a streamed call that brings no usage: one that fails, is closed early, or is just dropped."""

    def __init__(self, call: ModelCall) -> None:
        self._call, self._is_complete = call, False
        self._watcher = _settling_at_last(call)

    async def watch(self) -> None:
        await anext(self._watcher)

    @contextmanager
    def reading(self) -> Iterator[None]:
        """A streamed request is sent only when its reply is read, so that is where it fails."""
        try:
            yield
        except StopAsyncIteration:
            self._is_complete = True
            raise
        except BaseException as error:
            self._call.fail(error)
            raise

    def close(self) -> None:
        """The framework also calls this for a complete stream, before it has worked out the usage."""
        if not self._is_complete:
            self._call.settle(None)


async def _settling_at_last(call: ModelCall) -> AsyncIterator[None]:
    """No hook tells of a dropped stream, but the event loop closes a generator once it is garbage, or at the end."""
    try:
        yield
    finally:
        call.settle(None)


def _request_fields(options: Mapping[str, Any]) -> Json:
    tools = (
        tool.to_json_schema_spec() if isinstance(tool, FunctionTool) else tool for tool in options.get("tools") or ()
    )
    return {
        "system": options.get("instructions"),
        "tools": [tool for tool in tools if isinstance(tool, dict)],
        "response_format": response_format(options.get("response_format")),
        "max_tokens": options.get("max_tokens"),
    }


class Tokenizer:
    """A `TokenizerProtocol`. The framework hands it each message as JSON, and it counts what the provider would."""

    def __init__(self, model: str, tokenizer: counters.Tokenizer | None = None, workspace: Workspace | None = None):
        self._model, self._workspace = model, workspace or Workspace()
        self._counter = counters.text_counter(model, self._workspace, tokenizer)

    def count_tokens(self, text: str) -> int:
        with suppress(ValueError, InputError):
            if text.startswith('{"contents": '):
                messages = [parse_json(text)]
                history = load_history(messages=messages, model=self._model, format=_FORMAT, workspace=self._workspace)
                meter = meter_for(history, self._workspace, self._counter)
                return meter.tally(history.transcript.messages).message_tokens[0]
        return self._counter.count([text])[0]


class TokenBudgetStrategy:
    """A `CompactionStrategy`: it marks messages as excluded, and inserts what stands for them, linked both ways.

    It sees only messages, so instructions and tools do not count. It takes the options of `Compactor`.
    """

    requires_client_managed_history = True

    def __init__(self, model: str, budget_tokens: int, *, preserve_system: bool = True, **options: Any) -> None:
        if options.keys() & {"run_cap_usd", "daily_cap_usd", "configured_caps"}:
            raise InputError("A strategy never sees what a call used. For caps, use the context provider TokenBudget.")
        if not preserve_system:
            protect = options.get("protect", DEFAULT_PROTECTION)
            options["protect"] = [kind for kind in protect if kind != "instructions"]
        self.compactor = Compactor(model, budget_tokens, format=_FORMAT, **options)
        self.compactor.checked_options()
        self.tokenizer = Tokenizer(model, self.compactor.tokenizer, self.compactor.workspace)

    async def __call__(self, messages: list[Message]) -> bool:
        annotate_message_groups(messages)
        included = included_messages(messages)
        turn = Turn(included, {}, self.compactor.model, _FORMAT)
        call = await Job().run(lambda: self.compactor.start_call(turn, forgiving=True))
        if call.messages == included:
            return False
        messages[:] = _merged(messages, included, call.messages, call.origins)
        annotate_message_groups(messages, force_reannotate=True)
        return True


def _merged(messages: list[Message], included: list[Message], sent: list[Message], origins: list[int]) -> list[Message]:
    """All messages, with those that are not sent excluded, and each new one ahead of what it replaces."""
    kept = set(map(id, sent))
    gone = {index for index, message in enumerate(included) if id(message) not in kept}
    unreplaced = gone - set(origins)
    ahead_of: dict[int, list[Message]] = {}
    following = 0
    for message, origin in zip(sent, origins, strict=True):
        place = following if origin == ADDED else max(origin, following)
        if origin == ADDED or message is not included[origin]:
            # A note quotes from all that was dropped. The framework keeps it only if it names what it replaces.
            sources = sorted(unreplaced) or [min(place, len(included) - 1)] if origin == ADDED else [origin]
            replaced = [included[index] for index in sources]
            key = id(included[place]) if place < len(included) else 0
            ahead_of.setdefault(key, []).append(_standing_for(replaced, message))
        following = place + (origin != ADDED)
    for index in gone:
        included[index].additional_properties.update({EXCLUDED_KEY: True, EXCLUDE_REASON_KEY: _REASON})
    return [each for message in messages for each in (*ahead_of.get(id(message), ()), message)] + ahead_of.get(0, [])


def _standing_for(replaced: list[Message], message: Message) -> Message:
    summary_id = f"{_REASON}_{uuid.uuid4().hex}"
    annotations = [each.additional_properties[GROUP_ANNOTATION_KEY] for each in replaced]
    for annotation in annotations:
        annotation.setdefault(SUMMARIZED_BY_SUMMARY_ID_KEY, summary_id)
    links = {
        SUMMARY_OF_MESSAGE_IDS_KEY: [each.message_id for each in replaced],
        SUMMARY_OF_GROUP_IDS_KEY: list(dict.fromkeys(annotation[GROUP_ID_KEY] for annotation in annotations)),
    }
    properties = {**message.additional_properties, GROUP_ANNOTATION_KEY: links}
    return Message(
        message.role,
        message.contents,
        author_name=message.author_name,
        message_id=summary_id,
        additional_properties=properties,
    )
