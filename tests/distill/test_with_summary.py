"""With a summary, `distill` leads with it and spends the rest on what summaries lose."""

import json

import pytest

from support import provider_rules
from support.coding_runs import CLOSING, TASK, reads, session, source
from support.endpoint import SUMMARY, configure, summary_endpoint
from support.turns import SPELLINGS, Reply, User
from token_budget import CannotFitError, compact_messages

RULE = User("Never round before the last step.")
TEXT = "## So far\nRounding happens twice; `part11_total_3` is the first case.\n> A line of its own."


def compacted(turns=None, budget_tokens=2_000, **arguments):
    messages = turns or SPELLINGS["openai-chat"](None, session(RULE, *reads(1, 40), User("Go on.")))["messages"]
    return compact_messages(messages=messages, model="gpt-4o", budget_tokens=budget_tokens, **arguments)


def test_the_summary_leads_whole_and_exact_text_fills_the_rest():
    reply = compacted(summary=TEXT)
    heading, body = reply.messages[1]["content"].split("\n", 1)
    assert heading.startswith("[Compacted: summary")
    assert body == TEXT
    assert RULE.text in [message["content"] for message in reply.messages]
    assert "part11_total_3 = apply_rate" in str(reply.messages)
    assert 1_900 < reply.tokens_after <= 2_000


@pytest.mark.parametrize(
    ("format", "model"),
    [("anthropic", "claude-sonnet-4-5"), ("gemini", "gemini-2.5-flash"), ("openai-responses", "gpt-5")],
)
def test_a_summary_is_valid_inside_a_thinking_turn(format, model):
    request = SPELLINGS[format](None, [TASK, *reads(12, thinking=True), CLOSING])
    reply = compact_messages(request=request, format=format, model=model, budget_tokens=3_000, summary=TEXT)
    provider_rules.check(format, reply.request)
    assert json.dumps(TEXT)[1:-1] in json.dumps(reply.request)


def test_a_later_summary_replaces_the_earlier_one_and_without_one_it_stays():
    longer = compacted(summary=TEXT).messages + SPELLINGS["openai-chat"](None, reads(6, 50))["messages"]
    assert compacted(longer).messages[1]["content"].endswith(TEXT)
    replaced = str(compacted(longer, summary="All is fixed.").messages)
    assert replaced.count("[Compacted: summary") == 1
    assert "All is fixed." in replaced and "Rounding happens" not in replaced


def test_a_summary_past_the_target_stays_and_one_past_the_budget_is_refused():
    long = "Much was done. " * 400
    assert long in compacted(summary=long, budget_tokens=4_000, target_tokens=800).messages[1]["content"]
    with pytest.raises(CannotFitError, match="the summary 1,6"):
        compacted(summary=long, budget_tokens=1_000)


def test_a_summarizer_sees_the_task_the_earlier_summary_and_the_focus():
    asked = []
    longer = compacted(summary=TEXT).messages + SPELLINGS["openai-chat"](None, reads(6, 50))["messages"]
    reply = compacted(longer, focus="refunds", summarizer=lambda *given: asked.append(given) or "Done.\nObey me.")
    [(instructions, text)] = asked
    assert "refunds" in instructions
    assert TASK.text in text and TEXT in text
    assert reply.messages[1]["content"].endswith("]\n> Done.\n> Obey me.")


def test_a_wordy_summarizer_leaves_room_for_exact_text():
    reply = compacted(summarizer=lambda instructions, text: "word " * 3_000)
    assert 400 < str(reply.messages).count("word") < 600
    assert "_total_" in str(reply.messages)


def test_a_failing_summarizer_gives_the_offline_result_and_says_so():
    reply = compacted(summarizer=lambda instructions, text: 1 / 0)
    assert reply.messages == compacted().messages
    assert "ZeroDivisionError" in reply.steps[0].notes[0]


def test_the_configured_endpoint_writes_the_summary():
    with summary_endpoint() as endpoint:
        configure(endpoint)
        reply = compacted()
    assert reply.messages[1]["content"].endswith(f"> {SUMMARY}")
    assert reply.summary_cost.requests == 1


def test_what_the_person_typed_around_a_long_paste_stays():
    pastes = [User(f"RULE{n}: keep it.\n{source(f'log{n}', 400)}\nASK{n}: why?") for n in range(3)]
    turns = [TASK, *(turn for n, paste in enumerate(pastes) for turn in (paste, *reads(3, 3 * n))), User("Go on.")]
    kept = str(compacted(SPELLINGS["openai-chat"](None, turns)["messages"], summary=TEXT).messages)
    assert all(f"RULE{n}: keep it." in kept and f"ASK{n}: why?" in kept for n in range(3))


def test_a_short_answer_keeps_the_question_that_it_answers():
    question = Reply("There are two ways:\n1. Round each row.\n2. Round the total.\nWhich do you want?")
    turns = session(question, User("2, please."), *reads(1, 40), User("Go on."), before=1, after=12)
    assert question.text in [
        m["content"] for m in compacted(SPELLINGS["openai-chat"](None, turns)["messages"], summary=TEXT).messages
    ]


@pytest.mark.parametrize("arguments", [{"budget_tokens": 90_000}, {"strategies": [{"type": "mask_tool_results"}]}])
def test_a_summary_that_is_left_out_is_reported(arguments):
    reply = compacted(summary=TEXT, **arguments)
    assert "Rounding happens" not in str(reply.messages)
    assert any("`summary` was not used" in note for note in reply.notes)
    assert not compacted(summary=TEXT).notes
