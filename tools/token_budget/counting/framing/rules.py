"""The terms in which each provider's framing is described."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from token_budget.core.media import Media
from token_budget.core.preamble import OutputSchema, ToolDefinition
from token_budget.core.transcript import Part

Retention = Literal["current_turn", "until_answered", "all_turns"]
"""How long reasoning is billed: until any message from the user, until one after the model's answer, or for good."""


class Spelling(NamedTuple):
    """Something as the model reads it: a text to tokenise, and a correction for marks that the text lacks."""

    text: str
    extra_tokens: int = 0


class Estimate(NamedTuple):
    tokens: int
    margin_tokens: int = 0
    text: str = ""
    """What the provider extracts and bills besides: all of it, or a sample that stands for `text_scale` times more."""
    text_scale: float = 1
    note: str = ""


@dataclass(frozen=True)
class Overheads:
    """Tokens that a provider adds for each thing named. One can be negative, where it replaces another."""

    request: int = 0
    system_text: int = 0
    message: int = 0
    assistant_message: int = 0
    participant_name: int = 0
    further_text: int = 0
    """Each text of a message after its first."""
    call: int = 0
    """A call together with its result."""
    failed_call: int = 0
    parallel_calls: int = 0
    further_call: int = 0
    parallel_name: int = 0
    """Each token of the tools' names, in a message with several calls."""
    reasoning: int = 0
    tools: int = 0
    tool: int = 0
    deferred_tools: int = 0
    """Once, if any tool is deferred."""
    loaded_tools: int = 0
    """Each part of the history that loads tools."""
    named_tool: int = 0
    serial_calls: int = 0
    output_schema: int = 0
    implied_system: int = 0
    """The system message that is opened for either tools or an output schema, if the request has none."""
    thinking_budget: int = 0
    summary: int = 0
    """The words around the provider's own summary."""


@dataclass(frozen=True)
class Reasoning:
    kept: Retention
    envelope_chars: int
    """The length of a signature or ciphertext that holds nothing."""
    tokens_per_char: float
    stored_tokens: int = 0
    """The guess for reasoning that comes without ciphertext, because the provider has stored it."""
    text_always_billed: bool = False
    signed_parts: bool = False
    """Reasoning travels in the signatures of calls and texts."""

    def billed(self, part: Part, text_tokens: int) -> tuple[int, int]:
        """A part's tokens once the model has let go of its reasoning, and while it keeps it."""
        hidden = round(max(part.encrypted_chars - self.envelope_chars, 0) * self.tokens_per_char)
        if part.kind == "reasoning" and not self.text_always_billed:
            # The text may be a mere summary of what the ciphertext holds.
            return 0, max(text_tokens, hidden if part.encrypted_chars else self.stored_tokens)
        return text_tokens, text_tokens + (hidden if self.signed_parts and part.kind != "opaque" else 0)


@dataclass(frozen=True)
class Framing:
    name: str
    overheads: Overheads
    reasoning: Reasoning
    spell_tools: Callable[[Sequence[ToolDefinition]], Spelling]
    spell_schema: Callable[[OutputSchema], Spelling] | None
    media: Callable[[Media], Estimate]
    spell_call: Callable[[Part], Spelling] | None = None
    """None where the arguments are read as they were sent; likewise `spell_result`."""
    spell_result: Callable[[Part], Spelling] | None = None
    name_repeats: int = 1
    """How often a call and its result show the tool's name."""
    shows_chosen_tool: bool = False
    tool_prompt: Mapping[str, int] = field(default_factory=dict)
    """The published size of the instructions for tool use, by tool choice."""
    built_in_tools: Mapping[str, int] = field(default_factory=dict)
    """The sizes of the provider's own tools, published or measured, by the start of their type."""
    hides_idle_search: bool = False
    """The hosted tool search leaves the prompt once every deferred tool is loaded."""
    evidence: Literal["exact", "fitted", "assumed"] = "fitted"
    """`exact`: the overheads of plain text messages are known to the token."""
