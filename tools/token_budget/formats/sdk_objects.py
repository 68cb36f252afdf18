"""The message objects of SDKs and frameworks: to JSON for reading, and back to their own types after a change.

A framework is imported only once one of its objects has turned up, so it is loaded already.
"""

from collections.abc import Sequence
from typing import Any

from pydantic import ValidationError

from token_budget.core.transcript import Json

_BLOCK_LISTS = ("content", "tool_calls", "parts")


def as_json(message: Any) -> Any:
    """The message itself if it is JSON already, or of a kind that no format reads."""
    if not isinstance(message, dict):
        return _dumped(message)
    for key in _BLOCK_LISTS:
        if _holds_objects(message.get(key)):
            message = {**message, key: list(map(_dumped, message[key]))}
    return message


def changed_as_given(raw: Json, given: Any, /) -> Any:
    """A changed message in the type of the one that it was made from. What did not change stays the same object."""
    if isinstance(given, dict):
        keys = [key for key in _BLOCK_LISTS if _holds_objects(given.get(key)) and isinstance(raw.get(key), list)]
        return raw | {key: [_block_as_given(block, given[key]) for block in raw[key]] for key in keys}
    before, after = _dumped(given), added_as_given(raw, given)
    if hasattr(given, "model_copy"):
        after = _built(type(given), raw)
        changed = [key for key in before.keys() | raw.keys() if not same(before.get(key), raw.get(key))]
        return given.model_copy(update={key: getattr(after, key, raw.get(key)) for key in changed})
    if not isinstance(after, dict):
        key = "contents" if "contents" in raw else "parts"
        pieces = zip(raw[key], getattr(after, key), strict=True)
        setattr(after, key, [_original(piece, before[key], getattr(given, key)) or new for piece, new in pieces])
    return after


def added_as_given(raw: Json, like: Any, /) -> Any:
    """A new message in the type that a history of such messages takes. Beside an SDK's replies, that is JSON."""
    if _comes_from(like, "pydantic_ai"):
        from pydantic_ai.messages import ModelMessagesTypeAdapter

        return ModelMessagesTypeAdapter.validate_python([raw])[0]
    if _comes_from(like, "langchain_core"):
        from langchain_core.messages import messages_from_dict

        return messages_from_dict([{"type": raw["type"], "data": raw}])[0]
    if hasattr(like, "model_validate"):
        try:
            return like.model_validate(raw)
        except ValidationError:
            return raw
    return like.from_dict(raw) if hasattr(like, "from_dict") else raw


def same(one: Any, other: Any) -> bool:
    """Messages may carry any object, and arrays refuse to say whether they are equal."""
    try:
        return one is other or bool(one == other)
    except (ValueError, RuntimeError):
        return False


def _holds_objects(blocks: Any) -> bool:
    if type(blocks) is list:
        for block in blocks:
            if not isinstance(block, dict | str):
                return True
    return type(blocks) is tuple  # The SDKs take one in place of a list.


def _comes_from(value: Any, package: str) -> bool:
    return any(kind.__module__.partition(".")[0] == package for kind in type(value).__mro__)


def _dumped(value: Any) -> Any:
    if hasattr(value, "model_dump"):
        # The SDKs that also have `to_dict` rename the fields that are Python keywords, such as `async`.
        return value.model_dump(exclude_none=True, by_alias=hasattr(value, "to_dict"))
    if _comes_from(value, "pydantic_ai") and hasattr(value, "parts"):
        from pydantic_ai.messages import ModelMessagesTypeAdapter

        return ModelMessagesTypeAdapter.dump_python([value], mode="json", fallback=str)[0]
    return value.to_dict() if hasattr(value, "to_dict") else value


def _original(piece: Any, dumps: Sequence[Any], objects: Sequence[Any]) -> Any:
    return next((own for dump, own in zip(dumps, objects, strict=True) if same(dump, piece)), None)


def _block_as_given(block: Any, own_blocks: Sequence[Any]) -> Any:
    dumps = list(map(_dumped, own_blocks))
    if (original := _original(block, dumps, own_blocks)) is not None:
        return original
    for dump, own in zip(dumps, own_blocks, strict=True):
        if hasattr(own, "model_validate") and isinstance(block, dict) and dump.get("type") == block.get("type"):
            return _built(type(own), block)
    return block


def _built(model: Any, raw: Json) -> Any:
    """SDKs build replies without checking them, so one from a gateway may never have been valid."""
    try:
        return model.model_validate(raw)
    except ValidationError:
        return model.model_construct(**raw)
