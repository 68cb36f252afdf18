"""The fields of Claude Code's lines that bear on the bill. Decoding skips all others, which makes a report fast."""

from contextlib import suppress
from functools import cache
from typing import Annotated, Any, TypeVar, get_args

import msgspec
from msgspec import Meta, Struct

from token_budget.clients.fields import as_name
from token_budget.core.transcript import Json

_Count = Annotated[int, Meta(ge=0, le=10**12)]
_Fields = TypeVar("_Fields", bound=Struct)


class _CacheWrites(Struct, gc=False):
    ephemeral_1h_input_tokens: _Count | None = None


class _ServerTools(Struct, gc=False):
    web_search_requests: _Count | None = None


class _Usage(Struct, gc=False, omit_defaults=True):
    input_tokens: _Count | None = None
    output_tokens: _Count | None = None
    cache_read_input_tokens: _Count | None = None
    cache_creation_input_tokens: _Count | None = None
    cache_creation: _CacheWrites | None = None
    server_tool_use: _ServerTools | None = None
    service_tier: str | None = None
    speed: str | None = None
    inference_geo: str | None = None
    iterations: "list[_Usage] | None" = None
    type: str | None = None
    """This and `model` are an iteration's."""
    model: str | None = None


class Message(Struct, gc=False):
    id: str | None = None
    model: str | None = None
    usage: _Usage | None = None


class _Attachment(Struct, gc=False):
    type: str = ""
    sent: Message | None = None
    came: Message | None = None


class _Progress(Struct, gc=False, rename="camel"):
    agent_id: str | None = None
    message: "Line | str | None" = None


class _Fork(Struct, gc=False, rename="camel"):
    session_id: str = ""


class _ModelTotals(Struct, gc=False, rename="camel"):
    input_tokens: _Count = 0
    output_tokens: _Count = 0
    cache_read_input_tokens: _Count = 0
    cache_creation_input_tokens: _Count = 0
    hour_write_tokens: _Count = msgspec.field(default=0, name="cacheCreationEphemeral1hInputTokens")
    web_search_requests: _Count = 0


class Line(Struct, gc=False, rename="camel"):
    type: str = ""
    timestamp: str = ""
    uuid: str = ""
    session_id: str = ""
    cwd: str = ""
    message: Message | None = None
    request_id: str | None = None
    is_sidechain: bool | None = None
    agent_id: str | None = None
    parent_tool_use_id: str | None = msgspec.field(default=None, name="parent_tool_use_id")
    request_session_id: str | None = None
    forked_from: _Fork | None = None
    data: _Progress | None = None
    attachment: _Attachment | None = None
    start_time: float = 0
    model_usage: dict[str, _ModelTotals] | None = None
    custom_title: str = ""
    compacted_from: str = ""


LINES = msgspec.json.Decoder(Line)


def line_from(record: Json) -> Line:
    try:
        return msgspec.convert(record, Line)
    except (msgspec.ValidationError, UnicodeError):
        return _lenient(Line, record)


def _lenient(fields: type[_Fields], record: Json) -> _Fields:
    """A value of the wrong type counts as absent."""
    values: dict[str, Any] = {}
    for name, logged_name, kind, inner in _declared(fields):
        if (value := record.get(logged_name)) is None:
            continue
        if inner and isinstance(value, dict):
            values[name] = _lenient(inner, value)
        elif isinstance(value, str) and kind in (str, str | None):
            values[name] = as_name(value)
        else:
            with suppress(msgspec.ValidationError, UnicodeError):
                values[name] = msgspec.convert(value, kind, strict=False)
    return fields(**values)


@cache
def _declared(fields: type[Struct]) -> list[tuple[str, str, Any, type[Struct] | None]]:
    """Each field's name, its name in the log, its type, and the struct among that type's alternatives."""

    def struct_in(kind: Any) -> type[Struct] | None:
        return next((each for each in get_args(kind)[:1] if isinstance(each, type) and issubclass(each, Struct)), None)

    return [(each.name, each.encode_name, each.type, struct_in(each.type)) for each in msgspec.structs.fields(fields)]
