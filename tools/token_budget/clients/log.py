"""A client's saved conversation, as every reader returns it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

from token_budget.core.transcript import Json

if TYPE_CHECKING:
    from token_budget.clients.bill import BilledReply

Client = Literal["claude-code", "cline", "codex", "gemini-cli", "opencode", "qwen-code"]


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
    replies: Sequence["BilledReply"]
    """Every reply that was billed, once, whether or not it is still in the conversation."""
    reported: Reported | None
    problems: Sequence[str] = ()
    conversation: str = ""
    """The client's own id, where the log has one."""
    window_tokens: int | None = None
    """The context window that the client works with, where its log shows that."""
    auto_compacted_at_tokens: int | None = None
    """The size at which the client last compacted unasked, unless a later prompt was larger."""
    records: Sequence[Json] = ()
    """Claude Code's own lines for the live conversation. A resumable copy needs their attachments and folder."""
