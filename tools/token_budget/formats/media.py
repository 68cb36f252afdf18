"""Recognises the media blocks of every format."""

import math
import mimetypes
import re
from typing import Any

from token_budget.core.media import Media, MediaKind
from token_budget.core.transcript import Json
from token_budget.formats.fields import object_at, objects_at, text_at, value_at

_KINDS: dict[str, MediaKind] = {
    **dict.fromkeys(("image", "image_url", "input_image", "computer_screenshot"), "image"),
    **dict.fromkeys(("audio", "audio_url", "input_audio"), "audio"),
    **dict.fromkeys(("video", "video_url", "input_video"), "video"),
    **dict.fromkeys(("document", "file", "input_file", "text-plain"), "document"),
    # Agent Framework's and LangChain's blocks for any file: the media type tells which kind.
    **dict.fromkeys(("data", "uri", "hosted_file", "media"), "document"),
}
_GEMINI_KEYS = ("inline_data", "file_data")
_HOLDER_KEYS = ("source", "image_url", "input_audio", "audio_url", "video_url", "file", *_GEMINI_KEYS)
_PAYLOAD_KEYS = ("data", "base64", "text", "url", "uri", "file_url", "file_uri", "file_id", "source_type")
_TEXT_TYPES = ("text/", "application/json", "application/xml", "application/x-yaml", "application/yaml")
_NUMBER = re.compile(r"\d{1,9}(?:\.\d+)?")
_BUILT_IN_TYPES = mimetypes.types_map.copy()  # `guess_type` would read the system's own tables.


def read_media(block: Json) -> Media | None:
    """The media in a content block or Gemini part; None for any other block."""
    if not (kind := _KINDS.get(str(block.get("type")))):
        if not object_at(block, *_GEMINI_KEYS):
            return None
        kind = "document"
    if not value_at(block, *_HOLDER_KEYS, *_PAYLOAD_KEYS):
        return None  # Such as an entry of a folder listing, whose `type` is `file`.
    fields = block | object_at(block, *_HOLDER_KEYS)
    name = text_at(fields, "filename", "title", "display_name", "name")
    if kind == "document" and (text := _plain_text(fields)) is not None:
        return Media("document", name=name, text="\n".join(filter(None, (text_at(fields, "context"), text))))
    link = text_at(fields, "url", "uri", "image_url", "file_url", "file_uri", "file_data")
    data = _inline_data(fields, link)
    media_type = _media_type(fields, data if isinstance(data, str) else "", name or link)
    if kind == "document" and data and media_type.startswith(_TEXT_TYPES):
        return Media(kind, name=name, text=Media(kind, data).content().decode("utf-8-sig", "replace"))
    if kind == "document" and (family := media_type.partition("/")[0]) in ("image", "audio", "video"):
        kind = _KINDS[family]
    if not (name or data):
        name = re.split("[?#]", link)[0].rpartition("/")[2]  # The query may hold a signature.
    return Media(kind, data, _detail(fields), name, clip=_clip(block))


def resolution(level: str) -> str:
    """OpenAI's `detail` and Gemini's `MEDIA_RESOLUTION_*` in one spelling; empty for the default."""
    level = level.lower().removeprefix("media_resolution_")
    return "" if level in ("auto", "unspecified") else level


def _plain_text(fields: Json) -> str | None:
    if fields.get("type") == "content":
        return text_at(fields, "content") or "\n".join(text_at(item, "text") for item in objects_at(fields, "content"))
    if "text" in (fields.get("type"), fields.get("source_type")):
        return text_at(fields, "data", "text")
    return text_at(fields, "text") or None


def _inline_data(fields: Json, link: str) -> str | bytes:
    data: Any = value_at(fields, "data", "base64", "file_data")
    if isinstance(data, str | bytes):
        return data
    return link if link.startswith("data:") else ""


def _media_type(fields: Json, data: str, name: str) -> str:
    stated = data[5:100].partition(",")[0] if data.startswith("data:") else text_at(fields, "media_type", "mime_type")
    return stated.lower() or _BUILT_IN_TYPES.get(f".{name[-20:].rpartition('.')[2].lower()}", "")


def _clip(block: Json) -> tuple[float, float]:
    """Gemini takes a range of pages, counted from 1, or offsets such as `90s`."""
    bounds = object_at(block, "video_metadata", "audio_metadata", "document_metadata")
    start, end = (_NUMBER.match(str(value_at(bounds, f"{side}_offset", f"{side}_page"))) for side in ("start", "end"))
    first = float(start[0]) - bool(value_at(bounds, "start_page")) if start else 0
    return first, max(float(end[0]), first) if end else math.inf


def _detail(fields: Json) -> str:
    holders = (fields, object_at(fields, "extras", "additional_properties"), object_at(fields, "media_resolution"))
    return resolution(
        next(filter(None, (text_at(each, "detail", "media_resolution", "level") for each in holders)), "")
    )
