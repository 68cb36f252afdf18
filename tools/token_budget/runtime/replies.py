"""The shape of a tool's reply."""

from decimal import Decimal
from typing import Annotated, Any, ClassVar

from pydantic import BaseModel, ConfigDict, PlainSerializer

Usd = Annotated[Decimal, PlainSerializer(float, return_type=float, when_used="json")]
"""Exact in Python, and a number in JSON."""

_HISTORY_FIELDS = ("messages", "request")


class Reply(BaseModel):
    """A field that is None is left out of the JSON."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    paged: ClassVar[str] = ""
    """The long list that the tool's `offset` moves through."""

    def to_json(self) -> dict[str, Any]:
        """As plain data. A history in it is not copied."""
        histories = {name: value for name in _HISTORY_FIELDS if (value := getattr(self, name, None)) is not None}
        return self.model_dump(mode="json", exclude_none=True, exclude=set(histories)) | histories
