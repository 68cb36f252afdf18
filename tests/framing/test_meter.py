import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.claude_messages import assistant, user
from support.tallies import WordCounter, meter_of, tally, transcript_of
from token_budget.counting.counters import text_counter
from token_budget.runtime.workspace import Workspace

MODELS = (
    "gpt-4o",
    "gpt-5.6",
    "claude-sonnet-4-5",
    "claude-opus-5",
    "gemini-2.0-flash",
    "gemini-2.5-pro",
    "gemini-3-pro",
)
CHAT = [{"role": "system", "content": "Be brief."}, user("Name a river."), assistant("The Ebro."), user("Another?")]


def chat_calls(*arguments):
    calls = [
        {"id": f"c{number}", "type": "function", "function": {"name": "run", "arguments": text}}
        for number, text in enumerate(arguments)
    ]
    results = [{"role": "tool", "tool_call_id": call["id"], "content": "all done"} for call in calls]
    return [{"role": "assistant", "content": None, "tool_calls": calls}, *results]


@pytest.mark.parametrize(
    ("model", "framing"),
    [
        ("gpt-4o", 3 + 3 * 4),
        ("openai/GPT-4o-mini", 3 + 3 * 4),
        ("o3-mini", 2 + 3 * 4),
        ("gpt-5", 2 + 3 * 4 + 2),
        ("claude-sonnet-4-5", 7 + 2 * 3),
        ("us.anthropic.claude-opus-4-7-v1:0", 11 + 2 * 2),
        ("claude-opus-4-8", 6 + 2 * 2),
        ("gemini-2.0-flash", 0),
        ("gemini-2.5-flash", 3),
        ("vertex_ai/gemini-2.5-flash", 0),
    ],
)
def test_each_provider_frames_a_plain_conversation_in_its_own_way(model, framing):
    assert tally(model, CHAT[1:]).tokens == 6 + framing


@pytest.mark.parametrize(
    ("later", "newest"),
    [("gpt-12", "gpt-5.6"), ("claude-sonnet-9", "claude-sonnet-5-5"), ("sonnet", "claude-sonnet-5-5")]
    + [(name, "gemini-3.6-flash") for name in ("gemini-7-pro", "gemini-flash-latest")],
)
def test_later_models_and_aliases_get_the_newest_framing(later, newest):
    messages, tools = CHAT + chat_calls('{"a": 1}'), [{"type": "function", "function": {"name": "run"}}]
    assert tally(later, messages, tools=tools) == tally(newest, messages, tools=tools)


def test_plain_openai_text_is_exact_and_has_no_margin():
    counted = tally("gpt-4o", CHAT)
    assert (counted.accuracy, counted.margin_tokens, counted.notes) == ("exact", 0, ())


@pytest.mark.parametrize(
    ("model", "messages", "settings"),
    [
        ("gpt-4o", CHAT + chat_calls("{}"), {}),
        ("gpt-4o", CHAT, {"tools": [{"type": "function", "function": {"name": "run"}}]}),
        ("gpt-4o", [user("Hello") | {"name": "lead"}], {}),
        ("claude-sonnet-4-5", CHAT, {}),
    ],
)
def test_fitted_framing_is_only_close(model, messages, settings):
    counted = tally(model, messages, **settings)
    assert (counted.accuracy, counted.margin_tokens) == ("close", 0)


def test_an_estimating_counter_passes_on_its_margin():
    counted = tally("gpt-4o", [user("word " * 993)], counter=WordCounter("estimate", 0.125))
    assert (counted.tokens, counted.accuracy, counted.margin_tokens) == (1_000, "estimate", 125)


def test_an_unknown_model_gets_a_margin_on_its_framing():
    counted = tally("house-model", CHAT)
    assert counted.tokens == tally("gpt-4o", CHAT).tokens
    assert (counted.accuracy, counted.margin_tokens) == ("estimate", 10)


@pytest.mark.parametrize("model", MODELS)
def test_a_call_costs_the_same_in_whichever_format_it_is_written(model):
    arguments, call = {"path": "a b"}, {"name": "run", "id": "c0"}
    spellings = {
        "anthropic": [
            assistant({"type": "tool_use", **call, "input": arguments}),
            user({"type": "tool_result", "tool_use_id": "c0", "content": "all done"}),
        ],
        "langchain": [
            {"type": "ai", "content": "", "tool_calls": [{**call, "args": arguments}]},
            {"type": "tool", "tool_call_id": "c0", "content": "all done"},
        ],
        "gemini": [
            {"role": "model", "parts": [{"functionCall": {**call, "args": arguments}}]},
            {"role": "user", "parts": [{"functionResponse": {**call, "response": {"output": "all done"}}}]},
        ],
    }
    expected = tally(model, chat_calls('{"path":"a b"}')).message_tokens
    for name, messages in spellings.items():
        assert tally(model, messages, name).message_tokens == expected, name


def test_claude_reads_arguments_without_their_json_escapes():
    counted = tally("claude-sonnet-4-5", chat_calls('{"code":"one\\ntwo\\nthree"}'))
    assert counted.part_tokens[0] == (4,)


@pytest.mark.parametrize("model", MODELS)
def test_arguments_that_are_not_json_still_count(model):
    assert tally(model, chat_calls("patch " * 200)).tokens > 200


def test_parallel_calls_cost_claude_a_wrapper():
    one, two = (tally("claude-sonnet-4-5", chat_calls(*["{}"] * n)).message_tokens[0] for n in (1, 2))
    assert (one, two) == (3 + 39 + 1, 3 + 2 * (39 + 1) + 33)


@pytest.mark.parametrize(("calls", "wrapper"), [(1, 0), (2, 10), (3, 4)])
def test_calls_that_follow_one_another_as_items_are_parallel(calls, wrapper):
    asked = [{"type": "function_call", "call_id": f"c{n}", "name": "run", "arguments": "{}"} for n in range(calls)]
    answered = [{"type": "function_call_output", "call_id": f"c{n}", "output": "done"} for n in range(calls)]
    in_turn = [item for pair in zip(asked, answered, strict=True) for item in pair]
    assert tally("gpt-5.4", asked + answered).tokens - tally("gpt-5.4", in_turn).tokens == wrapper


def test_a_failed_result_costs_claude_its_error_tags():
    result = {"type": "tool_result", "tool_use_id": "c0", "content": "no such file"}
    sound, failed = (tally("claude-opus-4-6", [user(result | {"is_error": each})]).tokens for each in (False, True))
    assert failed - sound == 7


def test_a_message_that_is_never_sent_costs_nothing():
    excluded = {
        "role": "user",
        "contents": [{"type": "text", "text": "x"}],
        "additional_properties": {"_excluded": True},
    }
    assert tally("gpt-4o", [excluded]).message_tokens == [0]


def test_an_unknown_block_counts_by_its_text_and_is_noted():
    counted = tally(
        "claude-sonnet-4-5", [user({"type": "hologram", "caption": "three blue cubes", "mesh": "QUJD" * 999})]
    )
    assert counted.part_tokens == [(3,)]
    assert (counted.accuracy, counted.margin_tokens) == ("estimate", 2)
    assert "'hologram'" in counted.notes[0]


def test_notes_are_few_however_many_kinds_of_block_there_are():
    assert len(tally("gpt-4o", [user(*({"type": f"kind{n}"} for n in range(500)))]).notes) == 8


def test_a_meter_tokenises_each_message_once_and_in_one_batch():
    counter, transcript = WordCounter(), transcript_of(CHAT)
    meter = meter_of("gpt-4o", transcript, counter)
    whole = meter.tally(transcript.messages)
    shorter = meter.tally(transcript.messages[1:])
    meter.tally([*transcript.messages, *transcript_of([user("New")]).messages])
    assert counter.batches == [[message["content"] for message in CHAT], ["New"]]
    assert shorter.tokens == whole.tokens - whole.message_tokens[0]


def test_short_lived_messages_are_not_mistaken_for_one_another():
    meter = meter_of("gpt-4o", transcript_of([]))
    for words in range(1, 30):
        counted = meter.tally(transcript_of([user("w " * words)]).messages)
        assert counted.part_tokens == [(words,)]


TURNS = st.one_of(
    st.lists(st.text(), min_size=1, max_size=3).map(
        lambda texts: [user(*({"type": "text", "text": t} for t in texts))]
    ),
    st.text().map(lambda text: [assistant(text)]),
    st.lists(st.text(), min_size=1, max_size=4).map(lambda arguments: chat_calls(*arguments)),
)


@given(st.lists(TURNS, max_size=5))
def test_a_chat_count_is_never_below_four_tokens_for_each_message_and_call_plus_the_text(turns):
    counter = text_counter("gpt-4o", Workspace())
    transcript = transcript_of([message for turn in turns for message in turn], "openai-chat")
    counted = meter_of("gpt-4o", transcript, counter).tally(transcript.messages)
    for message, tokens in zip(transcript.messages, counted.message_tokens, strict=True):
        calls = [part.text for part in message.parts if part.kind == "call"]
        content = "\n".join(part.text for part in message.parts if part.kind != "call")
        assert tokens >= 4 + 4 * len(calls) + sum(counter.count([content, *calls]))
