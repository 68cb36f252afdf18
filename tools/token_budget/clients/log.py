"""A client's saved conversation, as every reader returns it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Literal, NamedTuple

from token_budget.core.transcript import Json

Client = Literal["claude-code", "cline", "codex", "gemini-cli"]


class BilledReply(NamedTuple):
    id: str
    """The same in every log that holds a copy of the reply."""
    model: str | None
    usage: Json
    """The provider's own usage object. Where the client keeps figures of its own, they are put in that shape."""
    timestamp: datetime | None
    """With a time zone."""
    subagent: str | None = None
    """The subagent that made the request. Its prompts do not show how the main conversation grows."""
    client_cost_usd: Decimal | None = None
    """What the client says that the reply cost. Only Cline records it."""


class Reported(NamedTuple):
    """The provider's count for the latest reply of the live conversation."""

    prompt_tokens: int
    """The whole prompt, cached part included."""
    messages: int
    """How many of the request's messages that prompt held."""


@dataclass(frozen=True)
class ClientLog:
    client: Client
    format_name: Literal["anthropic", "openai-responses", "gemini"]
    request: Json
    """The live conversation as a request body."""
    model: str | None
    replies: Sequence[BilledReply]
    """Every reply that was billed, once, whether or not it is still in the conversation."""
    reported: Reported | None
    problems: Sequence[str] = ()
    records: Sequence[Json] = ()
    """Claude Code's own lines for the live conversation. A resumable copy needs their attachments and folder."""
