import pytest

from support.claude_messages import assistant, user
from support.tallies import WordCounter, meter_of, tally, transcript_of

CIPHERTEXT = "Zm9v" * 1_000


def claude_loop(thinking="Look it up first.", signature="c2ln"):
    return [
        user("Find it."),
        assistant(
            {"type": "thinking", "thinking": thinking, "signature": signature},
            {"type": "tool_use", "id": "t", "name": "find", "input": {}},
        ),
        user({"type": "tool_result", "tool_use_id": "t", "content": "found"}),
    ]


def responses_loop(**reasoning):
    return [
        user("Find it."),
        {"type": "reasoning", "id": "rs", "summary": [], **reasoning},
        {"type": "function_call", "call_id": "t", "name": "find", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "t", "output": "found"},
    ]


def gemini_loop(signature):
    return [
        {"role": "user", "parts": [{"text": "Find it."}]},
        {"role": "model", "parts": [{"functionCall": {"name": "find"}, "thoughtSignature": signature}]},
        {"role": "user", "parts": [{"functionResponse": {"name": "find", "response": {}}}]},
    ]


@pytest.mark.parametrize(
    ("model", "messages", "tokens"),
    [
        ("claude-sonnet-4-5", claude_loop("A summary.", CIPHERTEXT), 807),
        ("gpt-5", responses_loop(encrypted_content=CIPHERTEXT), 539),
        ("gemini-3-pro", gemini_loop(CIPHERTEXT), 1 + 809),
    ],
)
def test_ciphertext_is_estimated_from_its_length_and_never_tokenised(model, messages, tokens):
    counter = WordCounter()
    counted = tally(model, messages, counter=counter)
    assert "Zm9v" not in str(counter.batches)
    assert counted.part_tokens[1][0] == tokens
    assert counted.accuracy == "estimate"
    assert counted.margin_tokens > tokens / 5


@pytest.mark.parametrize(
    ("model", "kept"),
    [
        *((name, False) for name in ("claude-sonnet-4-5", "claude-haiku-4-5", "claude-opus-4-1")),
        *((name, True) for name in ("claude-opus-4-5", "claude-sonnet-4-6", "claude-haiku-5-5", "claude-fable-5")),
    ],
)
def test_thinking_of_a_finished_turn_counts_only_where_claude_keeps_it(model, kept):
    assert tally(model, claude_loop()).part_tokens[1][0] == 4
    assert tally(model, [*claude_loop(), assistant("Here."), user("Thanks.")]).part_tokens[1][0] == 4 * kept


@pytest.mark.parametrize(
    ("model", "context", "kept"),
    [
        ("gpt-5.5", None, False),
        ("gpt-5.5", "all_turns", True),
        ("gpt-5.6", None, True),
        ("gpt-6", "current_turn", False),
    ],
)
def test_the_request_can_override_which_reasoning_openai_keeps(model, context, kept):
    messages = [*responses_loop(encrypted_content=CIPHERTEXT), assistant("Here."), user("Next.")]
    counted = tally(model, messages, reasoning={"context": context})
    assert counted.message_tokens[1] == 542 * kept
    assert (counted.margin_tokens > 0) == kept


@pytest.mark.parametrize(("model", "kept"), [("gpt-5-mini", False), ("gpt-5.4", True)])
def test_newer_gpt_models_keep_their_reasoning_when_the_user_interrupts_a_tool_loop(model, kept):
    *asked, result = responses_loop()
    messages = [*asked, {"role": "developer", "content": "Approved."}, result, user("Hurry.")]
    assert tally(model, messages).part_tokens[1] == (175 * kept,)


def test_reasoning_that_openai_has_stored_is_not_free():
    assert tally("gpt-5", responses_loop()).part_tokens[1] == (175,)


@pytest.mark.parametrize("model", ["gemini-2.5-flash", "vertex_ai/gemini-3-pro", "gpt-5", "claude-sonnet-4-5"])
def test_a_gemini_signature_is_free_where_it_is_not_expanded(model):
    assert tally(model, gemini_loop(CIPHERTEXT)).tokens == tally(model, gemini_loop(None)).tokens


def test_gemini_bills_thought_text_of_any_turn():
    turns = [{"role": "model", "parts": [{"text": "Let me see.", "thought": True}]}, {"parts": [{"text": "Next."}]}]
    assert tally("gemini-2.5-pro", turns).message_tokens == [4, 2]


def test_reasoning_counts_again_when_the_user_message_after_it_goes():
    transcript = transcript_of([*claude_loop(), user("Stop.")])
    meter = meter_of("claude-sonnet-4-5", transcript)
    tallies = [meter.tally(transcript.messages[:end]) for end in (4, 3, 4)]
    assert [each.part_tokens[1][0] for each in tallies] == [0, 4, 0]
