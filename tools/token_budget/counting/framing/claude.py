"""Claude reads tool definitions as JSON, and each argument of a call unescaped between tags."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from token_budget.core.calls import arguments_of
from token_budget.core.preamble import OutputSchema, ToolDefinition
from token_budget.core.transcript import Part
from token_budget.counting.framing.media_costs import claude_media
from token_budget.counting.framing.rules import Framing, Overheads, Reasoning, Spelling
from token_budget.counting.framing.shapes import ascii_json, indented_json, spaced_json
from token_budget.models.profile import Model

_NEWEST = ("sonnet", (5, 5))
_TO_4_6 = Overheads(
    request=4,
    message=3,
    call=39,
    failed_call=7,
    parallel_calls=36,
    further_call=-3,
    reasoning=8,
    tools=-1,
    tool=7,
    serial_calls=4,
    output_schema=81,
    thinking_budget=29,
    loaded_tools=10,
    summary=98,
)
_FROM_4_8 = replace(_TO_4_6, system_text=1, message=2, call=25, output_schema=110, deferred_tools=94, loaded_tools=28)
# The first row that a model has reached applies: first version, name, overheads, the tags around one argument.
_GENERATIONS = (
    ((4, 8), "Claude 4.8", _FROM_4_8, 13),
    ((4, 7), "Claude 4.7", replace(_FROM_4_8, request=9, call=50, deferred_tools=0), 18),
    ((4, 5), "Claude 4.5", _TO_4_6, 13),
    ((3, 7), "Claude 4", replace(_TO_4_6, named_tool=-43), 13),
    ((0, 0), "Claude 3", _TO_4_6, 13),
)
# First version, family, and the published size with a free and with a forced choice of tool.
_TOOL_PROMPTS = (
    ((5, 5), "", 286, 406),
    ((5, 0), "sonnet", 354, 474),
    ((5, 0), "", 286, 406),
    ((4, 8), "", 290, 410),
    ((4, 7), "", 675, 804),
    ((4, 6), "", 497, 589),
    ((4, 5), "", 496, 588),
    ((3, 7), "", 313, 315),
    ((3, 5), "haiku", 264, 355),
    ((3, 5), "", 294, 261),
    ((0, 0), "opus", 530, 281),
    ((0, 0), "sonnet", 159, 235),
    ((0, 0), "", 264, 340),
)
_BUILT_IN_TOOLS = {"computer_toolset": 4_520, "browser_toolset": 6_610, "computer": 1_234}
# No size is published for these. They come from bills, per call of the model.
_BUILT_IN_TOOLS |= {"tool_search": 190, "memory": 1_070, "advisor": 700, "web_search": 1_700, "web_fetch": 500}
_BUILT_IN_TOOLS |= {"code_execution_20250522": 450, "code_execution": 1_750}
_BUILT_IN_TO_4_6 = _BUILT_IN_TOOLS | {"bash": 244, "text_editor": 745}
_BUILT_IN_FROM_4_7 = _BUILT_IN_TOOLS | {"bash": 325, "text_editor": 974, "tool_search": 270}
_KEEPS_ALL_THINKING_FROM = {"opus": (4, 5), "sonnet": (4, 6), "haiku": (5, 5)}


def claude_framing(model: Model) -> Framing:
    family, version = (model.family, model.version) if model.version else _NEWEST
    if (family, version) == ("sonnet", (3, 5)) and "0620" not in model.real_name:
        version = (3, 7)  # The second release of 3.5 Sonnet has the tool prompt of its successor.
    name, overheads, argument_tokens = next(row[1:] for row in _GENERATIONS if version >= row[0])
    free, forced = next(row[2:] for row in _TOOL_PROMPTS if version >= row[0] and row[1] in ("", family))
    dense = version >= (4, 7)
    keeps_all = version >= _KEEPS_ALL_THINKING_FROM.get(family, (4, 5))
    return Framing(
        name,
        overheads,
        Reasoning("all_turns" if keeps_all else "current_turn", 330, 0.29 if dense else 0.22),
        _spell_tools,
        _spell_schema,
        claude_media(high_resolution=dense),
        spell_call=partial(_spell_call, argument_tokens),
        shows_chosen_tool=True,
        tool_prompt={"auto": free, "none": free, "any": forced, "named": forced},
        built_in_tools=_BUILT_IN_FROM_4_7 if dense else _BUILT_IN_TO_4_6,
    )


def _spell_call(argument_tokens: int, call: Part) -> Spelling:
    if not (arguments := arguments_of(call)):
        return Spelling("") if call.text in ("", "{}") else Spelling(call.text, argument_tokens)
    lines = [f"{key}\n{value if isinstance(value, str) else spaced_json(value)}" for key, value in arguments.items()]
    return Spelling("\n".join(lines), argument_tokens * len(lines) + 1)


def _spell_tools(tools: Sequence[ToolDefinition]) -> Spelling:
    shown = [
        {"description": tool.description, "name": tool.name, "parameters": tool.schema, "examples": tool.examples}
        for tool in tools
    ]
    return Spelling("".join(ascii_json({key: value for key, value in each.items() if value}) for each in shown))


def _spell_schema(output: OutputSchema) -> Spelling:
    return Spelling(indented_json(output.schema))
