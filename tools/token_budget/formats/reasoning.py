"""Claude's rules for its thinking, in whichever format holds it."""

from dataclasses import replace

from token_budget.core.format import Format
from token_budget.core.transcript import Transcript
from token_budget.formats.fields import text_at
from token_budget.models.profile import Model

_HOLD_SIGNED_THINKING = ("anthropic", "agent-framework", "langchain")


def with_thinking_rules(format: Format, transcript: Transcript, model: Model) -> Format:
    """The model may be only the configured default, so another maker's reasoning overrules it."""
    if not model.signs_thinking or format.name not in _HOLD_SIGNED_THINKING or _has_openai_reasoning(transcript):
        return format
    return replace(format, reasoning_opens_turn=True, binds_reasoning=model.binds_thinking)


def _has_openai_reasoning(transcript: Transcript) -> bool:
    parts = (part for message in transcript.messages for part in message.parts if part.kind == "reasoning")
    return any(text_at(part.block, "id").startswith("rs_") for part in parts)
