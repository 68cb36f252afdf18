"""The cost of a request's instructions, tool definitions and settings."""

from typing import NamedTuple

from token_budget.core.errors import LimitError
from token_budget.core.preamble import Preamble, ToolDefinition
from token_budget.core.tally import TextCounter
from token_budget.counting.framing.rules import Framing, Spelling

_ASSUMED_BUILT_IN_TOKENS = 300
_LEAST_BUILT_IN_MARGIN = 1_000


class PreambleCost(NamedTuple):
    system_tokens: int
    tool_tokens: int
    setting_tokens: int
    margin_tokens: int
    notes: tuple[str, ...]
    plain: bool
    """It holds nothing but, at most, one text of instructions."""
    search_tokens: int
    """The part of `tool_tokens` that goes once no deferred tool is left to find."""


def preamble_cost(preamble: Preamble, framing: Framing, counter: TextCounter) -> PreambleCost:
    overheads, output = framing.overheads, preamble.output_schema
    functions = [tool for tool in preamble.tools if not (tool.deferred or tool.built_in)]
    built_in = [tool for tool in preamble.tools if tool.built_in and not tool.deferred]
    try:
        tools = framing.spell_tools(functions) if functions else Spelling("")
        schema = framing.spell_schema(output) if output and framing.spell_schema else Spelling("")
    except RecursionError:
        raise LimitError("A tool definition or the output schema nests too deeply to count. Flatten it.") from None
    chosen = preamble.chosen_tool if functions and framing.shows_chosen_tool else ""
    texts = [tools.text, chosen, schema.text, *preamble.system]
    tool_text, chosen_text, schema_text, *system = counter.count(texts) if any(texts) else [0] * len(texts)

    sizes = [_built_in_tokens(tool, framing) for tool in built_in]
    tool_tokens, margin_tokens = sum(sizes), sum(max(size, _LEAST_BUILT_IN_MARGIN) for size in sizes)
    if functions:
        tool_tokens += tool_text + tools.extra_tokens + chosen_text + overheads.tool * len(functions)
    if preamble.tools:
        tool_tokens += _tool_use_tokens(preamble, framing)
    setting_tokens = overheads.thinking_budget if preamble.thinking == "budget" else 0
    if preamble.output_schema:
        setting_tokens += schema_text + schema.extra_tokens + overheads.output_schema
    system_tokens = sum(system) + overheads.system_text * len(system)
    notes = _notes(preamble, built_in)
    plain = not (preamble.tools or preamble.output_schema or len(system) > 1)
    searches = [tool for tool in built_in if tool.built_in == "tool_search" and framing.hides_idle_search]
    search_tokens = sum(_built_in_tokens(tool, framing) for tool in searches)
    return PreambleCost(system_tokens, max(tool_tokens, 0), setting_tokens, margin_tokens, notes, plain, search_tokens)


def _tool_use_tokens(preamble: Preamble, framing: Framing) -> int:
    overheads = framing.overheads
    return (
        framing.tool_prompt.get(preamble.tool_choice, 0)
        + overheads.tools
        + (overheads.deferred_tools if any(tool.deferred for tool in preamble.tools) else 0)
        + (overheads.named_tool if preamble.tool_choice == "named" else 0)
        + (0 if preamble.parallel_calls else overheads.serial_calls)
    )


def _built_in_tokens(tool: ToolDefinition, framing: Framing) -> int:
    sizes = (tokens for prefix, tokens in framing.built_in_tools.items() if tool.built_in.startswith(prefix))
    return next(sizes, _ASSUMED_BUILT_IN_TOKENS)


def _notes(preamble: Preamble, built_in: list[ToolDefinition]) -> tuple[str, ...]:
    notes = []
    if preamble.chained:
        notes.append("The provider holds the start of this conversation, which is billed too but is not counted here.")
    if preamble.stored_prompt:
        notes.append("The request names content that the provider holds, which is billed too but is not counted here.")
    if preamble.provider_trims:
        notes.append("The history is counted as sent; `context_management` lets the provider shorten it.")
    if built_in:
        notes.append("The provider's own tools are estimated, and what they fetch is not counted.")
    if any(tool.deferred for tool in preamble.tools):
        notes.append("A deferred tool is counted only where the history loads it.")
    return tuple(notes)
