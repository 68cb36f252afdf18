import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.claude_messages import user
from support.tallies import WordCounter, tally
from token_budget.core.errors import InputError, LimitError
from token_budget.core.preamble import Preamble, ToolDefinition
from token_budget.counting.framing import framing_for
from token_budget.formats.recognition import FORMATS, read_preamble
from token_budget.models.profile import resolve_model
from token_budget.runtime.config import Config

MODELS = ("gpt-4o", "gpt-5", "claude-sonnet-4-5", "gemini-2.0-flash", "gemini-2.5-pro", "gemini-3-pro", "house-model")
HELLO = [user("Hello")]
SCHEMA = {"type": "object", "properties": {"town": {"type": "string", "description": "Where"}}, "required": ["town"]}
NAMED = {"name": "tide", "description": "Next high tide"}
FUNCTION = {**NAMED, "parameters": SCHEMA}
TIDE = ToolDefinition("tide", "Next high tide", SCHEMA)


def read(**body):
    return read_preamble(FORMATS["openai-chat"], body)


def spelt(model, schema):
    return (
        framing_for(resolve_model(model, Config()), "openai-chat")
        .spell_tools([ToolDefinition("tide", "Next high tide", schema)])
        .text
    )


@pytest.mark.parametrize(
    "body",
    [
        {
            "system": [{"type": "text", "text": "Be brief."}],
            "max_tokens": 70,
            "tools": [{**NAMED, "input_schema": SCHEMA}],
            "tool_choice": {"type": "any"},
        },
        {
            "instructions": "Be brief.",
            "max_output_tokens": 70,
            "tools": [{"type": "function", **FUNCTION}],
            "tool_choice": {"type": "allowed_tools", "mode": "required"},
        },
        {
            "system_prompt": "Be brief.",
            "max_completion_tokens": 70,
            "tools": [{"type": "function", "function": FUNCTION}],
            "tool_choice": "required",
        },
        {
            "systemInstruction": {"parts": [{"text": "Be brief."}]},
            "generationConfig": {"maxOutputTokens": 70},
            "tools": [{"functionDeclarations": [FUNCTION]}],
            "toolConfig": {"functionCallingConfig": {"mode": "ANY"}},
        },
        {
            "config": {
                "system_instruction": "Be brief.",
                "max_output_tokens": 70,
                "tools": {"function_declarations": [FUNCTION], "google_search": None},
                "tool_config": {"function_calling_config": {"mode": "ANY"}},
            }
        },
    ],
)
def test_every_providers_spelling_reads_as_the_same_preamble(body):
    assert read(**body) == Preamble(system=("Be brief.",), max_output_tokens=70, tools=(TIDE,), tool_choice="any")


@pytest.mark.parametrize(
    "body",
    [
        {"response_format": {"type": "json_schema", "json_schema": {"schema": SCHEMA}}},
        {"text": {"format": {"type": "json_schema", "schema": SCHEMA}}},
        {"output_config": {"format": {"schema": SCHEMA}}},
        {"output_format": {"schema": SCHEMA}},
        {"generationConfig": {"responseSchema": SCHEMA}},
    ],
)
def test_an_output_schema_is_found_in_every_spelling(body):
    assert read(**body).output_schema.schema == SCHEMA
    assert tally("claude-sonnet-4-5", HELLO, **body).tokens > 81 + tally("claude-sonnet-4-5", HELLO).tokens


@pytest.mark.parametrize("limit", [0, -5, True, "70", 1.5])
def test_a_senseless_output_limit_is_no_limit(limit):
    assert read(max_tokens=limit).max_output_tokens is None


@pytest.mark.parametrize(
    ("body", "chained"),
    [
        ({"previous_response_id": "r"}, True),
        ({"conversation": {"id": "c"}}, True),
        ({"cachedContent": "caches/1"}, False),
    ],
)
def test_content_that_the_provider_holds_makes_the_count_an_estimate(body, chained):
    counted = tally("gpt-4o", HELLO, **body)
    assert read(**body).chained == chained
    assert counted.accuracy == "estimate"
    assert "not counted" in counted.notes[0]


@pytest.mark.parametrize("model", MODELS)
def test_instructions_and_tools_are_part_of_the_count(model):
    tools = [{"name": f"tool{number}", "description": "word " * 100, "input_schema": SCHEMA} for number in range(20)]
    counted = tally(model, HELLO, system="rule " * 500, tools=tools)
    assert 500 <= counted.system_tokens <= 504
    assert 2_000 < counted.tool_definition_tokens < 3_200
    assert counted.tokens > counted.system_tokens + counted.tool_definition_tokens


@pytest.mark.parametrize(
    ("model", "settings", "extra"),
    [
        ("claude-sonnet-4-5", {"tool_choice": {"type": "none"}}, 0),
        ("claude-sonnet-4-5", {"tool_choice": {"type": "any"}}, 92),
        ("claude-sonnet-4-5", {"tool_choice": {"type": "tool", "name": "tide"}}, 92 + 1),
        ("claude-sonnet-4-5", {"tool_choice": {"type": "auto", "disable_parallel_tool_use": True}}, 4),
        ("claude-sonnet-4-5", {"thinking": {"type": "enabled", "budget_tokens": 2_000}}, 29),
        ("claude-opus-5", {"thinking": {"type": "adaptive"}}, 0),
        ("gpt-4o", {"tool_choice": {"type": "function", "function": {"name": "tide"}}}, 6 + 1),
    ],
)
def test_settings_add_what_the_provider_bills_for_them(model, settings, extra):
    assert (
        tally(model, HELLO, tools=[FUNCTION], **settings).tokens - tally(model, HELLO, tools=[FUNCTION]).tokens == extra
    )


def test_a_deferred_tool_costs_nothing_and_is_noted():
    counted = tally("claude-opus-4-6", HELLO, tools=[FUNCTION, {**FUNCTION, "name": "later", "defer_loading": True}])
    assert counted.tokens == tally("claude-opus-4-6", HELLO, tools=[FUNCTION]).tokens
    assert "deferred" in counted.notes[0]


def test_a_built_in_tool_costs_its_published_size_or_a_guess_with_a_margin():
    assert tally("claude-sonnet-4-5", HELLO, tools=[{"type": "bash_20250124"}]).tool_definition_tokens == 495 + 244
    guessed = tally("gpt-5", HELLO, tools=[{"type": "not_yet_invented"}])
    assert (guessed.accuracy, guessed.margin_tokens) == ("estimate", 1_000)


def test_each_provider_shows_a_tool_in_its_own_notation():
    assert "// Next high tide\ntype tide = (_: {\n// Where\ntown: string,\n}) => any;" in spelt("gpt-4o", SCHEMA)
    assert spelt("claude-opus-5", SCHEMA).startswith(
        '{"description": "Next high tide", "name": "tide", "parameters": {'
    )
    assert spelt("gemini-2.5-pro", SCHEMA).startswith('def tide(\n    town: str,\n) -> dict:\n  """Next high tide')
    assert "required:[\ntown\n],type:\nOBJECT\n}" in spelt("gemini-3-pro", SCHEMA)
    assert spelt("gemini-2.0-flash", SCHEMA) == "tide Next high tide object town town string Where"


def test_openai_shows_a_default_of_null():
    schema = {"properties": {"town": {"type": "string", "default": None}, "day": {"type": "integer"}}}
    assert "{\ntown?: string, // default: null\nday?: number,\n}" in spelt("gpt-4o", schema)


def test_the_two_releases_of_claude_3_5_sonnet_have_their_own_tool_prompts():
    june, october, successor = (
        tally(f"claude-{name}", HELLO, tools=[FUNCTION]).tokens
        for name in ("3-5-sonnet-20240620", "3-5-sonnet-20241022", "3-7-sonnet")
    )
    assert june < october == successor


def test_references_are_expanded_and_cycles_end():
    node = {"properties": {"next": {"$ref": "#/$defs/Node"}, "side": {"enum": ["l", "r"]}}}
    schema = {"$defs": {"Node": node}, "properties": {"top": {"type": "array", "items": {"$ref": "#/$defs/Node"}}}}
    assert '(_: { top?: { next?: any, side?: "l" | "r" }[] })' in spelt("gpt-4o", schema)


def test_references_that_multiply_are_refused():
    levels = {f"d{n}": {"properties": {side: {"$ref": f"#/$defs/d{n + 1}"} for side in "ab"}} for n in range(40)}
    levels["d40"] = {"description": "long " * 1_000}
    with pytest.raises(LimitError, match="10,000,000 characters"):
        spelt("gpt-4o", {"$defs": levels, "$ref": "#/$defs/d0"})


@pytest.mark.parametrize("model", MODELS)
def test_a_schema_that_contains_itself_is_refused(model):
    schema = {"type": "array"}
    schema["items"] = schema
    with pytest.raises(LimitError):
        tally(model, HELLO, tools=[{"name": "loop", "parameters": schema}])


KEYS = """type name description parameters function functionDeclarations properties items required enum anyOf $ref
default title schema json_schema format mode text parts tools const input_examples response"""
JSON = st.recursive(
    st.sampled_from([None, True, 0, 7, 2.5, "", "function", "object", "array", "namespace", "#/properties", "\ud800"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=4),
    max_leaves=12,
)
SETTINGS = (
    "tools functions tool_choice toolConfig system response_format text thinking reasoning config generationConfig"
)


@settings(max_examples=150)
@given(st.dictionaries(st.sampled_from(SETTINGS.split()), JSON, max_size=3), JSON)
def test_malformed_settings_and_schemas_stop_a_count_only_for_an_unreadable_tool(body, schema):
    tool = {"name": "odd", "parameters": {"properties": {"value": schema}}}
    for model in MODELS:
        try:
            assert tally(model, HELLO, "openai-chat", WordCounter(), **body).tokens > 0
        except InputError as error:
            assert "is no tool of a known format" in str(error)
        assert tally(model, HELLO, tools=[tool]).tool_definition_tokens > 0
