"""A callback for the LiteLLM proxy: `litellm_settings: {callbacks: [token_budget.integrations.litellm.callback]}`."""

import asyncio
import hashlib
import uuid
from collections.abc import AsyncGenerator
from contextlib import suppress
from typing import Any, Unpack

from fastapi import HTTPException
from litellm.exceptions import ContextWindowExceededError
from litellm.integrations.custom_logger import CustomLogger

from token_budget.clients.plugin_defaults import BUDGET_TOKENS, TARGET_SHARE
from token_budget.conversation.model_call import ModelCall
from token_budget.conversation.prefix import Turn
from token_budget.core.errors import FileError, TokenBudgetError
from token_budget.core.json_text import encode_json
from token_budget.core.transcript import Json
from token_budget.formats.cache_markers import comparable
from token_budget.formats.fields import object_at
from token_budget.formats.recognition import REQUEST_FIELDS
from token_budget.integrations.conversations import Conversations, Options, Recent, is_reply, says_too_long
from token_budget.runtime.threads import Job
from token_budget.runtime.workspace import Workspace
from token_budget.store.project_files import ProjectFiles

_ENDPOINTS = {
    "completion": ("messages", "openai-chat"),
    "acompletion": ("messages", "openai-chat"),
    "anthropic_messages": ("messages", "anthropic"),
    "aresponses": ("input", "openai-responses"),
}
_CLIENT_HEADERS = ("thread-id", "x-claude-code-session-id")
"""The clients' own random ids. Under the same name, their `recall` finds what was cut here."""
_NAME_HEADER = "x-litellm-session-id"
_NOT_COUNTED = frozenset(("messages", "input", "metadata"))
_STOPS_AT_ONCE = 400
"""Codex and Cline retry after most other statuses, or hide the text."""
_USAGE_WAIT_SECONDS = 1
_REMEMBERED = 10_000


class TokenBudget(CustomLogger):
    """Compacts Chat, Messages and Responses requests, and keeps each conversation to the caps."""

    def __init__(self, budget_tokens: int | None = None, **options: Unpack[Options]) -> None:
        super().__init__()
        self._workspace = options.setdefault("workspace", Workspace())
        live = self._workspace.config.live
        if budget_tokens is None:
            budget_tokens = live.budget_tokens or BUDGET_TOKENS
            options.setdefault("target_tokens", live.target_tokens or max(int(budget_tokens * TARGET_SHARE), 1))
        self._conversations = Conversations(budget_tokens, **options)
        self._in_flight = Recent[tuple[str, ModelCall]](_REMEMBERED)
        self._streaming = Recent[tuple[str, ModelCall]](_REMEMBERED)
        self._too_long = Recent[ModelCall](_REMEMBERED)
        self._streamed_ids = Recent[str](_REMEMBERED)
        self._opened = Recent[str](_REMEMBERED)

    async def async_pre_call_hook(self, user_api_key_dict: Any, cache: Any, data: Json, call_type: str) -> Json:
        if call_type not in _ENDPOINTS:
            return data
        try:
            return await Job().run(lambda: self._compacted(data, user_api_key_dict.api_key, *_ENDPOINTS[call_type]))
        except TokenBudgetError as error:  # A cap, or a prompt that was too long and cannot be cut.
            raise HTTPException(_STOPS_AT_ONCE, f"token-budget: {error}") from None

    async def async_log_success_event(self, kwargs: Json, response_obj: Any, start_time: Any, end_time: Any) -> None:
        call_id = kwargs.get("litellm_call_id", "")
        if not (found := self._in_flight.pop(call_id) or self._streaming.pop(call_id)):
            return
        _, call = found
        if kwargs.get("cache_hit"):
            await Job().run(call.release)
        else:
            reply_id = self._streamed_ids.pop(call_id) or _reply_id(response_obj)
            await call.asettle(None if _is_poor_guess(kwargs, call) else response_obj, reply_id)

    async def async_post_call_streaming_iterator_hook(
        self, user_api_key_dict: Any, response: Any, request_data: Json
    ) -> AsyncGenerator[Any, None]:
        """A reply that has begun is billed, but LiteLLM reports no usage for some that break off."""
        call_id = request_data.get("litellm_call_id", "")
        if found := self._in_flight.pop(call_id):
            self._streaming.put(call_id, found)
        try:
            async for chunk in response:
                yield chunk
                # Only now, since a later hook encrypts the id in place.
                if getattr(chunk, "type", None) == "response.created" and (reply_id := _reply_id(chunk.response)):
                    self._streamed_ids.put(call_id, reply_id)
        except BaseException:
            loop = asyncio.get_running_loop()
            loop.call_later(_USAGE_WAIT_SECONDS, loop.run_in_executor, None, self._charge_if_unreported, call_id)
            raise

    def _charge_if_unreported(self, call_id: str) -> None:
        if found := self._streaming.pop(call_id):
            found[1].settle(None)

    async def async_post_call_failure_hook(
        self, request_data: Json, original_exception: Exception, user_api_key_dict: Any, traceback_str: Any = None
    ) -> None:
        if found := self._in_flight.pop(request_data.get("litellm_call_id", "")):
            conversation, call = found
            await Job().run(lambda: call.fail(original_exception))
            if isinstance(original_exception, ContextWindowExceededError) or says_too_long(original_exception):
                self._too_long.put(conversation, call)

    def _compacted(self, data: Json, api_key: str | None, list_key: str, format: str) -> Json:
        given = data.get(list_key) or []
        messages = given if isinstance(given, list) else [{"role": "user", "content": given}]
        conversation = self._conversation(data, api_key, messages)
        fields = {name: data[name] for name in data.keys() & REQUEST_FIELDS - _NOT_COUNTED}
        turn = Turn(messages, fields, _upstream_model(str(data.get("model") or "")), format)
        call = self._conversations.start_call(conversation, turn, self._too_long.pop(conversation))
        if call.messages != messages:
            data[list_key] = call.messages
        call.messages, call.origins = [], []
        self._in_flight.put(data["litellm_call_id"], (conversation, call))
        return data

    def _conversation(self, data: Json, api_key: str | None, messages: list[Any]) -> str:
        headers = {name.lower(): value for name, value in data["proxy_server_request"]["headers"].items()}
        if client_id := next(filter(None, map(headers.get, _CLIENT_HEADERS)), None):
            return str(client_id)
        if name := headers.get(_NAME_HEADER):
            return _digest(api_key, name)
        return self._recognised(api_key, data.get("user"), [each for each in messages if isinstance(each, dict)])

    def _recognised(self, api_key: str | None, user: object, messages: list[Json]) -> str:
        """Cline sends no id. The same prompt may be run every day, so it takes the first reply to tell runs apart."""
        first_reply = next((position for position, message in enumerate(messages) if is_reply(message)), len(messages))
        prompts = [comparable(message) for message in messages[:first_reply] if message.get("role") == "user"]
        opening = _digest(api_key, user, prompts)
        if first_reply == len(messages):
            self._opened.put(opening, name := uuid.uuid4().hex)
            return name
        files, exchange = ProjectFiles(self._workspace, "state"), _digest(opening, comparable(messages[first_reply]))
        with suppress(FileError):
            if known := files.read(exchange):
                return known.decode()
            name = self._opened.pop(opening) or exchange
            files.write(exchange, name.encode())
            return name
        return exchange


def _is_poor_guess(logged: Json, call: ModelCall) -> bool:
    """When a client hangs up, LiteLLM reports success, with usage that it may have made up."""
    if not (call.report and object_at(object_at(logged, "litellm_params"), "metadata").get("client_disconnected")):
        return False
    return bool(object_at(logged, "standard_logging_object").get("prompt_tokens", 0) < call.report.tokens_after / 2)


def _reply_id(response: Any) -> str | None:
    """The id under which a client's log lists this reply, so that the day's total counts it once."""
    found = getattr(response, "id", None)
    return found if isinstance(found, str) and found.startswith(("msg_", "resp_")) else None


def _upstream_model(name: str) -> str:
    """A client may ask for an alias from the proxy's `model_list`, which has no price or tokenizer of its own."""
    from litellm.proxy.proxy_server import llm_router

    deployments = llm_router and llm_router.get_model_list(model_name=name)
    if not deployments:
        return name
    return str(deployments[0].get("model_info", {}).get("base_model") or deployments[0]["litellm_params"]["model"])


def _digest(*values: object) -> str:
    return hashlib.sha256(encode_json(values)).hexdigest()[:32]


callback = TokenBudget()
