"""What each of the simple strategies keeps."""

import asyncio
import json
import random
import re

import agent_framework as framework
import pytest

from support.generated import conversation
from support.turns import Call, Reply, User, agent_framework, openai_chat, work_session
from token_budget import InputError, compact_messages, count_tokens
from token_budget.core.edits import Drop


def compacted(turns, *strategies, **arguments):
    messages = openai_chat("Be exact.", turns)["messages"]
    return messages, compact_messages(messages=messages, model="gpt-4o", strategies=list(strategies), **arguments)


def results(reply):
    return [message["content"] for message in reply.messages if message["role"] == "tool"]


@pytest.mark.parametrize(
    ("name", "theirs", "options"),
    [
        ("sliding_window", framework.SlidingWindowStrategy, {"keep_last_groups": 1}),
        ("sliding_window", framework.SlidingWindowStrategy, {"keep_last_groups": 4}),
        ("selective_tool_calls", framework.SelectiveToolCallCompactionStrategy, {"keep_last_tool_call_groups": 0}),
        ("selective_tool_calls", framework.SelectiveToolCallCompactionStrategy, {"keep_last_tool_call_groups": 2}),
        ("truncation", framework.TruncationStrategy, {"max_n": 10, "compact_to": 6}),
        ("truncation", framework.TruncationStrategy, {"max_n": 3, "compact_to": 1}),
        ("truncation", framework.TruncationStrategy, {"max_n": 10, "compact_to": 6, "preserve_system": False}),
        ("truncation", framework.TruncationStrategy, {"max_n": 10, "compact_to": 6, "preserve_system": True}),
        ("sliding_window", framework.SlidingWindowStrategy, {"keep_last_groups": 2, "preserve_system": False}),
        ("sliding_window", framework.SlidingWindowStrategy, {"keep_last_groups": 2, "preserve_system": True}),
    ],
)
def test_the_same_messages_stay_as_in_agent_framework(name, theirs, options):
    for seed in range(25):
        turns = [turn for turn in conversation(random.Random(seed), flawed=False) if "final" not in repr(turn)]
        messages = agent_framework("Be exact.", turns)["messages"]
        loaded = [framework.Message.from_dict(message) for message in messages]
        kept = {id(message) for message in asyncio.run(framework.apply_compaction(loaded, strategy=theirs(**options)))}
        strategies = [{"type": name, **options}]
        ours = compact_messages(messages=messages, model="gpt-4o", strategies=strategies, protect=["instructions"])
        assert ours.messages == [raw for raw, message in zip(messages, loaded, strict=True) if id(message) in kept]


def test_the_task_outlives_a_sliding_window_even_behind_boilerplate():
    turns = [User("<environment_context>cwd: /project</environment_context>"), *work_session()]
    messages, reply = compacted(turns, {"type": "sliding_window", "keep_last_groups": 1})
    assert reply.messages == [*messages[:3], messages[18], *messages[-2:]]
    assert reply.steps[0].removed == "3-17,19-26"


def test_truncation_by_tokens_waits_for_its_trigger():
    messages, idle = compacted(
        work_session(), {"type": "truncation", "max_n": 9_000, "compact_to": 2_000, "unit": "tokens"}
    )
    assert idle.messages == messages
    _, cut = compacted(work_session(), {"type": "truncation", "max_n": 5_000, "compact_to": 2_000, "unit": "tokens"})
    assert 1_400 < cut.tokens_after <= 2_000
    with pytest.raises(InputError, match="must not be above `max_n`"):
        compacted(work_session(), {"type": "truncation", "max_n": 1, "compact_to": 2})


def test_importance_keeps_pinned_and_recent_messages_and_then_words_before_output():
    messages, reply = compacted(
        work_session(), {"type": "importance", "keep_recent": 4}, pinned=[3], budget_tokens=2_000
    )
    assert reply.messages == [*messages[:4], *messages[16:18], *messages[-4:]]


def test_a_capped_result_keeps_its_ends_and_says_how_much_went():
    _, reply = compacted(work_session(steps=3), {"type": "truncate_tool_results", "max_tokens": 100})
    lines = results(reply)[0].splitlines()
    assert (lines[0], lines[-1]) == ("rate_0_0 = lookup(0)  # OUT", "rate_0_39 = lookup(39)  # OUT")
    assert f"[{40 - len(lines) + 1} lines cut]" in lines
    assert 70 < count_tokens(text=results(reply)[0], model="gpt-4o").tokens <= 100


def test_masking_leaves_the_calls_and_small_results():
    turns = work_session(steps=3)
    turns.insert(1, Reply(calls=(Call("ls", result="a.py b.py"),)))
    messages, reply = compacted(turns, {"type": "mask_tool_results", "keep_last": 1})
    assert results(reply) == ["a.py b.py", "[40 lines cut]", "[40 lines cut]", messages[-1]["content"]]
    assert [m for m in reply.messages if m["role"] != "tool"] == [m for m in messages if m["role"] != "tool"]


def test_deduplicate_stubs_the_earlier_copy_and_a_superseded_read():
    old, new, other = ("\n".join(f"{word} {line}" for line in range(30)) for word in ("old", "new", "other"))
    calls = [
        Call("1", "read_file", {"path": "a.py"}, old),
        Call("2", "read_file", {"path": "a.py", "offset": 30}, other + "!"),
        Call("3", "run", {"command": "make"}, other),
        Call("4", "read_file", {"path": "a.py"}, new),
        Call("5", "run", {"command": "make all"}, other),
    ]
    _, reply = compacted([User("Go."), *(Reply(calls=(call,)) for call in calls)], "deduplicate")
    stubs = ["[30 lines cut] (read again later)", "[30 lines cut] (repeated later)"]
    assert results(reply) == [stubs[0], other + "!", stubs[1], new, other]


def test_a_trace_of_tool_groups_is_short_and_quoted():
    _, reply = compacted(work_session(steps=4, lines=400), "tool_result_compaction")
    opening, *trace = reply.messages[2]["content"].splitlines()
    assert opening.startswith("[Compacted: 3 tool calls")
    assert [line.split(" → ")[0] for line in trace] == [f"> read_file(billing/part_{step}.py)" for step in range(3)]
    assert max(map(len, trace)) < 300


@pytest.mark.parametrize("max_result_chars", range(20, 60, 3))
def test_a_trace_is_as_long_as_asked_and_cuts_no_id_in_half(max_result_chars):
    listing = json.dumps([f"order-{number}-ab12" for number in range(1000, 1200)])
    turns = [User("Go."), Reply(calls=(Call("a", result=listing),)), Reply(calls=(Call("b"),))]
    _, reply = compacted(turns, {"type": "tool_result_compaction", "max_result_chars": max_result_chars})
    shown = reply.messages[2]["content"].partition(" → ")[2]
    assert max_result_chars - 18 < len(shown) <= max_result_chars + 1
    assert all(re.fullmatch(r"order-\d{4}-ab12", word) for word in re.findall(r"[\w-]+", shown))


@pytest.mark.parametrize(
    "second", ["The file has not changed since you read it, so look there. " * 3, "[40 lines cut]"]
)
def test_deduplicate_keeps_the_only_copy_of_a_file(second):
    first = "\n".join(f"line {number}" for number in range(30))
    calls = [Call(str(n), "read_file", {"path": "a.py"}, text) for n, text in enumerate([first, second])]
    _, reply = compacted([User("Go."), *(Reply(calls=(call,)) for call in calls)], "deduplicate")
    assert results(reply) == [first, second]


def test_a_chain_stops_once_the_history_fits():
    window = {"type": "sliding_window", "keep_last_groups": 1}
    _, reply = compacted(work_session(), "mask_tool_results", window, budget_tokens=3_000)
    assert [step.strategy for step in reply.steps] == ["mask_tool_results"]


def test_a_chain_that_falls_short_ends_with_the_oldest_groups():
    _, reply = compacted(work_session(), "mask_tool_results", budget_tokens=1_300)
    assert [step.strategy for step in reply.steps] == ["mask_tool_results", "drop_oldest"]


def test_a_strategy_that_would_save_nothing_is_not_applied():
    turns = [User("Go."), Reply(calls=(Call("a"),)), Reply(calls=(Call("b"),))]
    messages, reply = compacted(turns, "tool_result_compaction")
    assert reply.messages == messages
    assert reply.steps[0].reason == "not applied: it would save nothing"


def test_a_strategy_of_the_callers_own_cannot_break_the_promises():
    class DropAll:
        type = "drop_all"
        reason = "to see what stays"

        def propose(self, history):
            return [Drop(tuple(group.id for group in history.groups))]

    messages, reply = compacted(work_session(), DropAll())
    assert reply.messages == [*messages[:2], messages[17], *messages[-2:]]
