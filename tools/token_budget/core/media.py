"""An image, document or recording in a message."""

import base64
import math
from dataclasses import dataclass, field
from typing import Literal
from urllib.parse import unquote_to_bytes

MediaKind = Literal["image", "document", "audio", "video"]


@dataclass(frozen=True)
class Media:
    kind: MediaKind
    data: str | bytes = field(default="", repr=False)
    """Bytes, base64 or a data URL, undecoded until it is counted. Empty where the request only refers to a file."""
    detail: str = ""
    """The resolution asked for: `low`, `medium`, `high`, `ultra_high` or `original`."""
    name: str = ""
    text: str | None = field(default=None, repr=False)
    """The content of a plain-text document. It is counted as text of the part that holds it."""
    clip: tuple[float, float] = (0, math.inf)
    """The stretch that the model gets: seconds of a recording, or pages of a document."""

    def content(self, max_chars: int | None = None) -> bytes:
        """The file, or as much as the start of `data` holds. Empty if there is none or its encoding is broken."""
        if isinstance(data := self.data, bytes):
            return data
        start = data.find(",") + 1 if data.startswith("data:") else 0
        payload = data[start : max_chars and start + max_chars]
        if start and not data[:start].lower().endswith(";base64,"):
            return unquote_to_bytes(payload.encode(errors="replace"))
        try:
            # Google's SDK writes the URL-safe alphabet, and some clients leave the padding off.
            return base64.urlsafe_b64decode(payload + "==")
        except ValueError:
            return b""
