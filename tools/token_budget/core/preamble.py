"""What a request says besides its messages."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True)
class ToolDefinition:
    name: str
    description: str = ""
    schema: Mapping[str, Any] = field(default_factory=dict)
    """The JSON Schema of the arguments."""
    raw_schema: bool = False
    """Passed in one of Gemini's `*JsonSchema` fields, which older models do not bill."""
    deferred: bool = False
    """Left out of the prompt until a part of the history loads it."""
    built_in: str = ""
    """The type of a tool that the provider defines, such as `web_search_20250305`."""
    grammar: str = ""
    """What the input of a free-form tool must match."""
    examples: tuple[Mapping[str, Any], ...] = ()
    result_schema: Mapping[str, Any] = field(default_factory=dict)
    runs_async: bool = False
    """The conversation may go on before a call of it has a result."""


@dataclass(frozen=True)
class OutputSchema:
    name: str = ""
    description: str = ""
    schema: Mapping[str, Any] = field(default_factory=dict)
    raw_schema: bool = False


ToolChoice = Literal["auto", "none", "any", "named"]
ThinkingMode = Literal["off", "budget", "adaptive"]


@dataclass(frozen=True)
class Preamble:
    system: tuple[str, ...] = ()
    max_output_tokens: int | None = None
    chained: bool = False
    """The provider holds the start of this conversation, so the request shows only its end."""
    stored_prompt: bool = False
    """The provider adds content that the request only names: a cache, a prompt template, a remote server's tools."""
    provider_trims: bool = False
    """The request lets the provider clear or summarise the history before the model reads it."""
    tools: tuple[ToolDefinition, ...] = ()
    tool_choice: ToolChoice = "auto"
    chosen_tool: str = ""
    parallel_calls: bool = True
    output_schema: OutputSchema | None = None
    thinking: ThinkingMode = "off"
    keeps_reasoning: bool | None = None
    """Whether earlier turns' reasoning reaches the model, where the request overrides the model's default."""
    media_detail: str = ""
    """The resolution asked for all media that name none."""
