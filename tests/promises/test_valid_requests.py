"""Requests that providers accept come back as they are, stay valid after a cut, and count what is billed."""

import json

import pytest

from support.claude_messages import CLAUDE, assistant, output, result, steps, system, text, use, user
from token_budget import annotate_groups, compact_messages, count_tokens

CHAINS = pytest.mark.parametrize(
    "strategies",
    [None, [], ["summarization"], ["tool_result_compaction"], ["mask_tool_results"], ["selective_tool_calls"]],
    ids=str,
)
SUMMARY = {"type": "compaction", "content": "So far: the build is mended."}
ITEM = {"type": "compaction", "id": "cmp_1", "encrypted_content": "e" * 1_500}


def running(call_id):
    return result(call_id, "Started.", status="running")


def call_item(call_id, **more):
    return {"type": "function_call", "call_id": call_id, "name": "job", "arguments": "{}", **more}


def output_item(call_id, words="Done."):
    return {"type": "function_call_output", "call_id": call_id, "output": words}


def item_steps(count):
    return [item for n in range(count) for item in (call_item(f"s{n}"), output_item(f"s{n}", output(n)))]


def content(role, *parts):
    return {"role": role, "parts": [{"text": part} if isinstance(part, str) else part for part in parts]}


def function_call(name="job", **more):
    return {"functionCall": {"name": name, "args": {}, **more}}


def response(name="job", **more):
    return {"functionResponse": {"name": name, "response": {"output": "ok"}, **more}}


GO, ASK = user("Go."), content("user", "Go.")
STARTED = [GO, assistant(use("a")), user(running("a"))]
WATCHED = [ASK, content("model", function_call()), content("user", response(willContinue=True)), content("model", "Ok")]
ACCEPTED = {
    "a late result ahead of a new one": {
        "messages": [*STARTED, assistant(use("w", "wait")), user(result("a", "Done."), result("w", "Ready."))]
    },
    "progress, then the end": {
        "messages": [*STARTED, assistant("Soon."), user(running("a")), assistant("Hm."), user(result("a", "Done."))]
    },
    "a late result for a call behind the summary": {
        "messages": [*STARTED, assistant(SUMMARY, text("Waiting.")), user(result("a", "Done.", status="completed"))]
    },
    "one turn in several messages": {
        "messages": [GO, assistant(use("a")), assistant(use("b")), user(result("b", "2")), user(result("a", "1"))]
    },
    "the model speaks first": {"model": CLAUDE, "system": "Greet.", "messages": [assistant("Hello."), GO]},
    "a continued thread": {
        "thread": {"type": "continue", "previous_message_id": "msg_1"},
        "messages": [user(result("held", "42"), text("And?"))],
    },
    "system messages in a row": {"system": "Hi.", "messages": [GO, system("A."), system("B."), assistant("Ok."), GO]},
    "a flaw behind the summary": {"messages": [GO, assistant(use("never")), GO, assistant(SUMMARY), GO]},
    "an async call": {"input": [GO, call_item("a", **{"async": True}), assistant("Started."), GO]},
    "an async call as the SDK dumps it": {"input": [GO, call_item("a", async_=True), assistant("Started."), GO]},
    "a call of an async tool": {
        "tools": [{"type": "function", "name": "job", "async": True}],
        "input": [GO, call_item("a"), assistant("Started."), GO],
    },
    "two outputs for one call": {"input": [GO, call_item("a"), output_item("a"), assistant("Hm."), output_item("a")]},
    "a new kind of item": {"input": [GO, {"type": "brand_new", "id": "bn_1"}, {"type": "current_time_reminder"}, GO]},
    "responses that continue": {"contents": [*WATCHED, content("user", response(willContinue=False))]},
    "a call that does not block": {
        "tools": [{"functionDeclarations": [{"name": "job", "behavior": "NON_BLOCKING"}]}],
        "contents": [ASK, content("model", function_call()), ASK],
    },
    "a call streamed in pieces": {
        "contents": [
            ASK,
            content("model", {"functionCall": {"name": "job", "willContinue": True}}),
            content("model", {"functionCall": {"partialArgs": [{"jsonPath": "$.n", "numberValue": 1}]}}),
            content("model", ""),
            content("user", response()),
        ]
    },
    "a cache that ends with a call": {"cachedContent": "cachedContents/1", "contents": [content("user", response())]},
    "strings and parts as contents": {"contents": ["What is this?", {"fileData": {"fileUri": "gs://b/a.png"}}]},
    "two user messages for Converse": {"messages": [user({"text": "One."}), user({"text": "Two."})]},
}


@pytest.mark.parametrize("name", ACCEPTED)
def test_an_accepted_request_comes_back_as_it_is(name):
    reply = compact_messages(request=ACCEPTED[name], budget_tokens=100_000)
    assert (reply.request, reply.steps) == (ACCEPTED[name], [])
    assert annotate_groups(request=ACCEPTED[name]).problems == []


@pytest.mark.parametrize(
    "body",
    [
        {"messages": [GO, assistant(use("a")), user(result("a", "1")), assistant("Hm."), user(result("a", "2"))]},
        {"messages": [*STARTED, assistant("Hm."), user(result("a", "1")), assistant("Hm."), user(result("a", "2"))]},
        {"contents": [*WATCHED, content("user", response()), content("model", "Hm."), content("user", response())]},
    ],
)
def test_a_result_for_a_call_that_has_ended_is_still_an_orphan(body):
    assert "answers no call" in annotate_groups(request=body).problems[0]


def test_a_cut_never_opens_with_the_model_though_the_input_did():
    messages = [assistant(output(0)), user(output(1)), assistant("Ok."), GO]
    kept = compact_messages(messages=messages, format="anthropic", protect=[], budget_tokens=99, strategies=[]).messages
    assert [message["role"] for message in kept] == ["user", "assistant", "user"]


@CHAINS
def test_a_call_that_is_still_running_outlives_a_cut(strategies):
    options = {"budget_tokens": 1_500, "strategies": strategies}
    kept = compact_messages(messages=[*STARTED, *steps(0, 8)], model=CLAUDE, **options).messages
    assert annotate_groups(messages=[*kept, assistant("Hm."), user(result("a", "Done."))]).problems == []
    items = [GO, call_item("a", **{"async": True}), GO, *item_steps(8)]
    assert items[1] in compact_messages(messages=items, model="gpt-5.5", **options).messages


@CHAINS
def test_all_results_of_a_call_stay_or_go_with_it(strategies):
    late = [assistant("Hm."), user(result("a", output(20), status="running")), *steps(2, 4), assistant("Hm.")]
    messages = [*STARTED, *steps(0, 2), *late, user(result("a", output(21), status="failed")), *steps(4, 6)]
    for budget_tokens in (1_200, 3_000, 6_000):
        reply = compact_messages(messages=messages, model=CLAUDE, budget_tokens=budget_tokens, strategies=strategies)
        assert json.dumps(reply.messages).count('"a"') in (0, 4)


def test_a_renamed_call_takes_all_its_results_along():
    ended = [GO, assistant(use("a")), user(result("a", "Ok."))]
    messages = [*ended, *STARTED[1:], assistant("Hm."), user(result("a", "Done."))]
    assert json.dumps(compact_messages(messages=messages, budget_tokens=9_999).messages).count('"a_2"') == 3


def tokens(messages, model=CLAUDE, **body):
    return count_tokens(request={"messages": messages, **body}, model=model).tokens


def test_claudes_summary_voids_all_that_is_ahead_of_it():
    rest = [assistant(SUMMARY, text("Fine.")), GO]
    assert tokens([GO, *steps(0, 3), assistant(text(output(9)), SUMMARY, text("Fine.")), GO]) == tokens(rest)
    assert tokens([GO, assistant(SUMMARY), GO, *steps(0, 3), *rest]) == tokens(rest)
    assert tokens([system(output(0)), GO, *rest]) > tokens(rest) + 500
    assert tokens([user(output(0)), assistant(SUMMARY | {"content": None}), GO]) > 500


def test_openais_summary_voids_earlier_items_but_not_what_the_compact_endpoint_kept():
    assert tokens([user(output(0)), *item_steps(3), ITEM, GO], "gpt-5") == tokens([ITEM, GO], "gpt-5")
    assert tokens([user(output(0)), ITEM, GO], "gpt-5") > tokens([ITEM, GO], "gpt-5") + 500


@CHAINS
def test_a_cut_leaves_what_a_summary_voids_alone(strategies):
    messages = [GO, *steps(0, 3), assistant(SUMMARY), GO, *steps(3, 9)]
    reply = compact_messages(messages=messages, model=CLAUDE, budget_tokens=2_000, strategies=strategies)
    assert reply.messages[:9] == messages[:9]
    assert tokens(reply.messages) == reply.tokens_after <= 2_000


def test_no_note_is_put_where_the_summary_of_a_thinking_turn_would_void_it():
    messages = [GO, *steps(0, 9)]
    for message in messages[1::2]:
        message["content"].insert(0, {"type": "thinking", "thinking": "Hm.", "signature": "s"})
    messages[3]["content"].insert(0, SUMMARY)
    reply = compact_messages(messages=messages, model=CLAUDE, budget_tokens=3_500, strategies=["summarization"])
    assert reply.messages[:5] == messages[:5] and "[Compacted" in str(reply.messages[5])


@pytest.mark.parametrize("settings", [[{"type": "compaction"}], {"edits": [{"type": "compact_20260112"}]}])
def test_a_request_that_the_provider_may_shorten_is_an_estimate(settings):
    count = count_tokens(request={"messages": [GO], "context_management": settings}, model="gpt-4o")
    assert count.accuracy == "estimate" and "counted as sent" in count.notes[0]


def reminded(turns):
    reminder = system(output(0), clear_at="next_user_message")
    return [message for n in range(turns) for message in (user(f"Q{n}"), dict(reminder), assistant(output(n, 9)))][:-1]


def test_a_cleared_instruction_costs_nothing():
    messages = reminded(4)
    assert tokens(messages) == tokens([m for m in messages[:-1] if m["role"] != "system"] + messages[-1:])


@CHAINS
def test_cleared_instructions_go_with_their_turns_and_keep_valid_neighbours(strategies):
    messages = reminded(60)
    reply = compact_messages(messages=messages, model=CLAUDE, budget_tokens=1_800, strategies=strategies)
    roles = "".join(message["role"][0] for message in reply.messages)
    assert "as" not in roles and "su" not in roles and reply.messages[-1] is messages[-1]
    assert tokens(reply.messages) == reply.tokens_after


DEPLOY = {"name": "deploy", "description": output(0), "input_schema": {"type": "object"}}
DEFERRED = [{"name": "search", "input_schema": {"type": "object"}}, DEPLOY | {"defer_loading": True}]
REFERENCE = {"type": "tool_reference", "tool_name": "deploy"}
SEARCH = {"type": "server_tool_use", "id": "s", "name": "tool_search_tool_bm25", "input": {}}
FOUND = {"type": "tool_search_tool_result", "tool_use_id": "s", "content": {"tool_references": [REFERENCE]}}
LOADS = {
    "a reference in a result": [assistant(use("s", "search")), user(result("s", [REFERENCE]))],
    "the hosted search": [assistant(SEARCH, FOUND), GO],
    "an addition": [system([{"type": "tool_addition", "tool": {"type": "tool_reference", "name": "deploy"}}])],
    "an inline definition": [system([{"type": "tool_addition", "tool": {"definition": DEPLOY}}])],
}


@pytest.mark.parametrize("name", LOADS)
def test_a_deferred_tool_counts_once_it_is_loaded(name):
    size = tokens([GO], tools=[DEFERRED[0], DEPLOY]) - tokens([GO], tools=DEFERRED)
    assert tokens([GO, *LOADS[name]], tools=DEFERRED) - tokens([GO], tools=DEFERRED) == pytest.approx(size, abs=100)


@pytest.mark.parametrize("kind", ["additional_tools", "tool_search_output", "mcp_list_tools"])
def test_tools_in_an_item_count_once(kind):
    added = tokens([GO, {"type": kind, "tools": [DEPLOY]}], "gpt-5.5") - tokens([GO], "gpt-5.5")
    assert added == pytest.approx(tokens([GO], "gpt-5.5", tools=[DEPLOY]) - tokens([GO], "gpt-5.5"), abs=100)


def test_openais_hosted_search_is_billed_while_it_has_a_tool_to_find():
    body = {"tools": [{"type": "tool_search"}, DEFERRED[1]], "model": "gpt-5.5"}
    loaded = {"type": "tool_search_output", "tools": [DEPLOY]}
    before, after = (count_tokens(request=body | {"input": items}) for items in ([GO], [GO, loaded]))
    assert before.breakdown["tool_definitions"] - after.breakdown.get("tool_definitions", 0) == 380


@CHAINS
@pytest.mark.parametrize("name", list(LOADS)[:2])
def test_a_reference_stays_while_its_tool_is_called(name, strategies):
    messages = [GO, *LOADS[name], *steps(0, 8), assistant(use("d", "deploy")), user(result("d", "Live."))]
    request = {"model": CLAUDE, "tools": DEFERRED, "messages": messages}
    assert str(REFERENCE) in str(compact_messages(request=request, budget_tokens=2_500, strategies=strategies).request)


def test_a_reference_that_no_call_needs_can_go():
    request = {"model": CLAUDE, "tools": DEFERRED, "messages": [GO, *LOADS["the hosted search"], assistant("Ok."), GO]}
    assert str(REFERENCE) not in str(compact_messages(request=request, budget_tokens=800).request)


def gateway_loop(fields):
    messages = [GO]
    for n in range(6):
        call = {"id": f"c{n}", "type": "function", "function": {"name": "run", "arguments": "{}"}}
        messages += [
            {"role": "assistant", "content": None, "tool_calls": [call], **fields(f"Thought {n}.")},
            {"role": "tool", "tool_call_id": f"c{n}", "content": output(n)},
        ]
    return messages


def litellm(words):
    thoughts = [{"type": "thinking", "thinking": words, "signature": "s" * 2_000}]
    own_fields = {"thinking_blocks": thoughts}
    return {"thinking_blocks": thoughts, "reasoning_content": words, "provider_specific_fields": own_fields}


def openrouter(words, maker="anthropic-claude-v1"):
    return {"reasoning": words, "reasoning_details": [{"text": words, "signature": "s" * 2_000, "format": maker}]}


@pytest.mark.parametrize("fields", [litellm, openrouter])
def test_thinking_from_a_gateway_obeys_its_models_rules(fields):
    messages = gateway_loop(fields)
    masked = compact_messages(messages=messages, model="claude-opus-5-5", strategies=["mask_tool_results"]).messages
    assert [n for n in range(6) if f"Thought {n}." in str(masked)] == [0]
    window = [{"type": "sliding_window", "keep_last_groups": 1}]
    assert compact_messages(messages=messages, model="claude-sonnet-4-5", strategies=window).messages[1] is messages[1]
    assert tokens(messages) > tokens(gateway_loop(lambda words: {})) + 6 * 300


def test_another_makers_signed_reasoning_from_a_gateway_stays():
    messages = gateway_loop(lambda words: openrouter(words, "google-gemini-v1"))
    masked = compact_messages(messages=messages, model="claude-opus-5-5", strategies=["mask_tool_results"]).messages
    assert masked[1::2] == messages[1::2] and masked != messages


def test_a_clip_of_a_linked_video_counts_by_its_length():
    video = {"fileData": {"fileUri": "gs://b/a.mp4"}, "videoMetadata": {"startOffset": "60s", "endOffset": "160s"}}
    assert count_tokens(messages=[content("user", video)], model="gemini-2.0-flash").tokens == 100 * 295


def test_annotations_go_with_the_text_that_they_point_into():
    cited = {"type": "output_text", "text": output(0, 200), "annotations": [{"type": "url_citation", "end_index": 900}]}
    items = [GO, assistant(cited), GO, assistant("Ok."), GO]
    for budget_tokens in (300, 900, 1_500):
        kept = compact_messages(messages=items, model="gpt-5", budget_tokens=budget_tokens).messages
        assert "url_citation" not in str(kept)


def test_a_reference_may_have_null_for_its_type():
    request = {"model": "gpt-5", "input": [{"id": "msg_1", "type": None}, user("Go on.")]}
    assert compact_messages(request=request, budget_tokens=1_000).request == request


@pytest.mark.parametrize("reply", [{"role": "model"}, {"role": "model", "parts": None}])
def test_an_empty_reply_of_gemini_is_removed(reply):
    asked = {"role": "user", "parts": [{"text": "Go."}]}
    kept = compact_messages(request={"contents": [asked, reply, asked]}, budget_tokens=1_000).request
    assert kept == {"contents": [asked, asked]}
