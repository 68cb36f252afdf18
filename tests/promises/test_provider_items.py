"""What providers and frameworks put in a history besides plain calls and results."""

from unittest.mock import Mock

import pytest
from agent_framework import Content, Message
from langchain_core.load import dumpd
from langchain_core.messages import AIMessageChunk, HumanMessageChunk, ToolMessage, messages_from_dict, messages_to_dict

from support.claude_messages import assistant, text, user
from support.turns import SPELLINGS, Call, Reply, User, listed
from token_budget import Workspace, annotate_groups, compact_messages
from token_budget.clients import conventions
from token_budget.conversation.loading import load_history
from token_budget.conversation.measuring import meter_for
from token_budget.core.edits import Rewrite
from token_budget.core.engine import Plan, compact

OUTPUT = "a line of output\n" * 200


def grouped(messages, **options):
    found = annotate_groups(messages=messages, **options)
    assert found.problems == []
    return [group.messages for group in found.groups]


def test_a_server_tool_call_stays_with_the_calls_that_it_makes_and_its_later_result():
    code = {"type": "server_tool_use", "id": "srv", "name": "code_execution", "input": {"code": "look()"}}
    caller = {"type": "code_execution_20250825", "tool_id": "srv"}
    one, two = ({"type": "tool_use", "id": name, "name": "look", "input": {}, "caller": caller} for name in "ab")
    first, second = (user({"type": "tool_result", "tool_use_id": name, "content": "7"}) for name in "ab")
    done = {"type": "code_execution_tool_result", "tool_use_id": "srv", "content": {"stdout": "14"}}
    messages = [user("Go."), assistant(code, one), first, assistant(two), second, assistant(done), user("Next.")]
    assert grouped(messages) == [[0], [1, 2, 3, 4, 5], [6]]


def test_an_output_may_answer_a_call_that_is_only_referred_to():
    output = {"type": "function_call_output", "call_id": "call_1", "output": OUTPUT}
    items = [user("Go."), {"type": "item_reference", "id": "fc_1"}, output, user("Next.")]
    assert grouped(items) == [[0], [1, 2], [3]]
    masked = compact_messages(messages=items, strategies=[{"type": "mask_tool_results", "keep_last": 0}]).messages
    assert masked[2]["output"] == "[200 lines cut]"


def test_an_output_with_a_name_and_no_call_is_no_orphan():
    assert grouped([user("Go."), {"type": "function_call_output", "name": "timer", "output": "Rang."}]) == [[0], [1]]


def test_a_call_that_agent_framework_does_not_run_keeps_its_result():
    call = Content.from_function_call("a", "search", arguments={}, informational_only=True)
    result = Content.from_function_result("a", result="Found.")
    assert grouped([Message("user", ["Go."]), Message("assistant", [call]), Message("tool", [result])]) == [[0], [1, 2]]


def test_a_call_that_has_just_been_approved_gets_no_stub():
    call = Content.from_function_call("a", "delete", arguments={})
    asked = Content.from_function_approval_request("a", call)
    approved = asked.to_function_approval_response(True)
    messages = [Message("user", ["Go."]), Message("assistant", [call, asked]), Message("user", [approved])]
    assert grouped(messages) == [[0], [1, 2]]


def test_nothing_is_put_ahead_of_the_apis_own_summary():
    messages = [
        assistant({"type": "compaction", "content": "So far."}),
        user("Go."),
        assistant(text(OUTPUT)),
        user("?"),
    ]
    assert compact_messages(messages=messages, budget_tokens=200, strategies=[]).messages == [*messages[:2], user("?")]


def test_system_messages_that_lose_their_neighbours_get_new_ones():
    turn = [user(OUTPUT), {"role": "system", "content": "Be brief."}, assistant(text(OUTPUT))]
    options = {"format": "anthropic", "protect": ["instructions"], "strategies": []}
    result = compact_messages(messages=[*turn, *turn, user("Last.")], budget_tokens=200, **options).messages
    assert [message["role"] for message in result] == ["user", "system", "system", "assistant", "user"]


def test_a_system_message_that_only_sets_the_effort_stays():
    effort = {"role": "system", "content": [], "output_config": {"effort": "low"}}
    messages = [user("Go."), assistant(text(OUTPUT)), effort, user("Next.")]
    assert grouped(messages) == [[0], [1], [3]]
    result = compact_messages(messages=messages, format="anthropic", budget_tokens=99, strategies=[]).messages
    assert result == [messages[0], *messages[2:]]


def test_white_space_is_empty_content_unless_it_stands_beside_words():
    messages = [user("Go."), assistant(text("\n")), user(" "), assistant(text("\n\n"), text("Done.")), user("Next.")]
    result = compact_messages(messages=messages, format="anthropic", budget_tokens=999).messages
    assert result == [messages[0], *messages[3:]]


def thinking_loop(format_name):
    calls = (Call(f"c{step}", result=OUTPUT) for step in range(5))
    return SPELLINGS[format_name](None, [User("Go."), *(Reply(calls=(c,), thinking=f"Step {c.id}.") for c in calls)])


@pytest.mark.parametrize("format_name", ["langchain", "agent-framework"])
def test_claudes_tool_loop_opens_with_its_thinking_in_a_framework_too(format_name):
    window = [{"type": "sliding_window", "keep_last_groups": 1}]
    result = compact_messages(request=thinking_loop(format_name), model="claude-sonnet-4-5", strategies=window).request
    assert "Step c0." in str(listed(result)[1])


@pytest.mark.parametrize(
    ("format_name", "thought"),
    [
        ("gemini", lambda m, words: m["parts"].insert(0, {"text": words, "thought": True})),
        ("openai-chat", lambda m, words: m.update(reasoning_content=words)),
        ("langchain", lambda m, words: m["data"].update(content=[{"type": "reasoning", "id": "rs_1", "text": words}])),
    ],
)
def test_another_makers_reasoning_stays_though_the_default_model_is_claude(format_name, thought):
    request = SPELLINGS[format_name](None, [User("Go."), *(Reply(calls=(Call(c, result=OUTPUT),)) for c in "ab")])
    thought(listed(request)[-2], "Still needed.")
    reply = compact_messages(request=request, strategies=[{"type": "mask_tool_results", "keep_last": 1}])
    assert reply.tokens_after < reply.tokens_before
    assert "Still needed." in str(reply.request)


def streamed():
    call = {"id": "a", "name": "write", "args": {"path": "a.txt", "text": OUTPUT}}
    reply = AIMessageChunk(content="", tool_calls=[call])
    return [
        HumanMessageChunk(content="Go."),
        reply,
        ToolMessage("ok", tool_call_id="a"),
        HumanMessageChunk(content="?"),
    ]


class ShortenFirstCall:
    type = reason = "shorten"

    def propose(self, history):
        return [Rewrite(*history.groups[1].exchanges[0].call, '{"path": "a.txt", "text": "short"}')]


def test_a_streamed_langchain_call_is_still_short_once_it_is_loaded():
    result = compact_messages(messages=messages_to_dict(streamed()), strategies=[ShortenFirstCall()]).messages
    (call,) = messages_from_dict(result)[1].tool_calls
    assert call["args"] == {"path": "a.txt", "text": "short"}


def test_a_langchain_dump_may_name_its_type_by_the_class_alone():
    messages = dumpd(streamed())
    for message in messages:
        del message["kwargs"]["type"]
    assert grouped(messages) == [[0], [1, 2], [3]]


def test_drops_that_fillers_undo_take_few_passes():
    filler = "[Compacted: messages were left out here]"
    turn = [user(filler), {"role": "system", "content": "Be brief."}, {"role": "assistant", "content": filler}]
    messages = [dict(message) for message in turn * 300] + [user(OUTPUT), assistant(text("Done.")), user("Last.")]
    source = load_history(messages=messages, format="anthropic", workspace=Workspace())
    meter = meter_for(source, Workspace())
    before = meter.tally(source.transcript.messages)
    meter.tally = Mock(wraps=meter.tally)
    outcome = compact(
        source.transcript, source.format, meter, Plan([], conventions, before.tokens + before.margin_tokens - 1)
    )
    assert outcome.stage.tally.tokens < before.tokens
    assert meter.tally.call_count < 30
