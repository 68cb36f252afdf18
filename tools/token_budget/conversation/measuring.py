"""Counts a loaded history, and sets a count against the model's window."""

from dataclasses import dataclass, replace
from typing import Literal

from token_budget.clients.log import ClientLog
from token_budget.conversation.loading import LoadedHistory
from token_budget.core.preamble import Preamble
from token_budget.core.tally import Meter, Tally
from token_budget.counting.counters import Tokenizer, text_counter
from token_budget.counting.framing import framing_for
from token_budget.counting.meter import RequestMeter
from token_budget.models.names import bare_model_name, spelling_key, undated
from token_budget.models.profile import Model
from token_budget.runtime.workspace import Workspace

Status = Literal["OK", "WARNING", "CRITICAL"]

WARNING_PERCENT = 70
CRITICAL_PERCENT = 90


def meter_for(history: LoadedHistory, workspace: Workspace, tokenizer: Tokenizer | None = None) -> Meter:
    framing = framing_for(history.model, history.format.name)
    return RequestMeter(history.transcript.preamble, framing, text_counter(history.model, workspace, tokenizer))


def measure(history: LoadedHistory, workspace: Workspace, tokenizer: Tokenizer | None = None) -> Tally:
    return anchored(history, meter_for(history, workspace, tokenizer).tally(history.transcript.messages))


def anchored(history: LoadedHistory, tally: Tally) -> Tally:
    """Start from the last prompt size that the log reports, and add our count of the messages since then."""
    log = history.log
    if not (log and log.reported and _is_logged_model(log, history.model)):
        return tally
    since = sum(tally.message_tokens[log.reported.messages :])
    tokens = log.reported.prompt_tokens + since
    meaning = (
        "is what the log does not show, such as the client's instructions and tools"
        if tokens >= tally.tokens
        else "is negative: the log holds more than was billed, as when the client trims what it sends"
    )
    note = f"Anchored on the {log.reported.prompt_tokens:,} tokens that the provider last reported."
    return replace(
        tally,
        tokens=tokens,
        accuracy="close" if since * 10 < tokens else tally.accuracy,
        margin_tokens=tally.margin_tokens * since // max(tally.tokens, 1),
        notes=(*tally.notes, f"{note} `unexplained` {meaning}."),
        unexplained_tokens=tokens - tally.tokens,
    )


def _is_logged_model(log: ClientLog, model: Model) -> bool:
    logged = _plain_model(log.model or model.name)
    return logged in (_plain_model(model.name), _plain_model(model.real_name))


def _plain_model(name: str) -> str:
    """The same for a snapshot and its undated name, however they are spelt."""
    return undated(spelling_key(bare_model_name(name)))


@dataclass(frozen=True)
class Window:
    tokens: int
    reserved_output_tokens: int
    safety_margin_tokens: int

    @property
    def prompt_tokens(self) -> int:
        """The room for the whole prompt."""
        return self.tokens - self.reserved_output_tokens - self.safety_margin_tokens


def window_for(
    model: Model,
    preamble: Preamble,
    workspace: Workspace,
    tokens: int | None = None,
    reserved_output_tokens: int | None = None,
    safety_margin_tokens: int | None = None,
    log: ClientLog | None = None,
) -> Window | None:
    """None where the window is neither given nor known.

    For a client's log, the room ends where the client compacts. What it keeps free counts as reserved output.
    """
    config = workspace.config
    if log and not tokens and _is_logged_model(log, model):
        from token_budget.clients.windows import client_window

        if own := client_window(log, model, workspace):
            reserved = own.tokens - own.compacts_at_tokens if reserved_output_tokens is None else reserved_output_tokens
            return Window(own.tokens, reserved, safety_margin_tokens or 0)
    if not (tokens := tokens or model.context_window):
        return None
    if reserved_output_tokens is None:
        reserved_output_tokens = preamble.max_output_tokens or config.reserved_output_tokens
    margin = config.safety_margin_tokens if safety_margin_tokens is None else safety_margin_tokens
    return Window(tokens, reserved_output_tokens, margin)


def percent_of(used_tokens: int, available_tokens: int) -> float | None:
    """Rounded down, so that it agrees with the status."""
    return used_tokens * 1000 // available_tokens / 10 if available_tokens > 0 else None


def status_of(used_tokens: int, available_tokens: int) -> Status:
    if used_tokens * 100 < available_tokens * WARNING_PERCENT:
        return "OK"
    return "WARNING" if used_tokens * 100 < available_tokens * CRITICAL_PERCENT else "CRITICAL"
