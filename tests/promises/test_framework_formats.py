"""What is particular to Bedrock Converse, pydantic-ai and the Vercel AI SDK."""

import base64

import pytest

from support import provider_rules
from support.turns import PIXEL, SPELLINGS, listed, work_session
from token_budget import InputError, compact_messages, count_tokens

OUTPUT = "a line of output\n" * 200
SCHEMA = {"type": "object", "properties": {"path": {"type": "string", "description": "From the project's root"}}}
ABOUT = "Reads one file of the project."
TOOLS = {
    "bedrock-converse": {
        "toolConfig": {
            "tools": [
                {"toolSpec": {"name": "read_file", "description": ABOUT, "inputSchema": {"json": SCHEMA}}},
                {"cachePoint": {"type": "default"}},
            ]
        }
    },
    "pydantic-ai": {"tools": [{"name": "read_file", "description": ABOUT, "parameters_json_schema": SCHEMA}]},
    "vercel-ai": {"tools": {"read_file": {"description": ABOUT, "inputSchema": {"jsonSchema": SCHEMA}}}},
}


@pytest.mark.parametrize("format_name", TOOLS)
def test_a_request_is_recognised_and_counts_as_the_same_one_sent_to_anthropic(format_name):
    turns, tool = work_session(steps=4), {"name": "read_file", "description": ABOUT, "input_schema": SCHEMA}
    native = count_tokens(request=SPELLINGS["anthropic"](None, turns) | {"tools": [tool]}, model="claude-sonnet-4-6")
    count = count_tokens(request=SPELLINGS[format_name](None, turns) | TOOLS[format_name], model="claude-sonnet-4-6")
    assert count.format == format_name
    assert count.breakdown["tool_definitions"] == native.breakdown["tool_definitions"]
    assert count.tokens == pytest.approx(native.tokens, rel=0.01)


def converse_loop(*opening):
    request = SPELLINGS["bedrock-converse"](None, work_session(steps=4))
    request["messages"][0]["content"] += opening
    return request | {"modelId": "us.anthropic.claude-sonnet-4-5-20250929-v1:0"}


def test_converse_takes_the_bytes_that_boto3_holds():
    image = {"image": {"format": "png", "source": {"bytes": base64.b64decode(PIXEL)}}}
    document = {"document": {"format": "md", "name": "terms", "source": {"bytes": OUTPUT.encode()}}}
    request = converse_loop(image, document)
    assert count_tokens(request=request).tokens - count_tokens(request=converse_loop()).tokens > 800
    reply = compact_messages(request=request, budget_tokens=2_500)
    provider_rules.check("bedrock-converse", reply.request)
    assert listed(reply.request)[0] is request["messages"][0]


def test_a_tool_that_bedrock_ran_itself_needs_no_answer():
    use = {"toolUse": {"toolUseId": "s1", "name": "nova_grounding", "input": {}, "type": "server_tool_use"}}
    found = {"toolResult": {"toolUseId": "s1", "content": [{"text": OUTPUT}]}}
    request = converse_loop()
    request["messages"][1]["content"][:0] = [use, found]
    assert compact_messages(request=request, budget_tokens=100_000).request == request


def test_pydantic_ai_keeps_the_parts_that_hold_its_state():
    messages = listed(SPELLINGS["pydantic-ai"]("Be exact.", work_session(steps=6)))
    delta = {"part_kind": "tool-availability-delta", "tools_added": ["deploy"], "tools_removed": []}
    messages[4]["parts"].append(delta)
    kept = compact_messages(
        messages=messages, protect=[], strategies=[{"type": "sliding_window", "keep_last_groups": 1}]
    )
    assert "Be exact." in str(kept.messages)
    assert any(delta in message["parts"] for message in kept.messages)
    assert len(kept.messages) < len(messages)


def test_pydantic_ai_counts_only_the_latest_instructions():
    messages = listed(SPELLINGS["pydantic-ai"](None, work_session(steps=3)))
    instructed = [raw | {"instructions": OUTPUT} if raw["kind"] == "request" else raw for raw in messages]
    added = (
        count_tokens(messages=instructed, model="gpt-4o").tokens
        - count_tokens(messages=messages, model="gpt-4o").tokens
    )
    assert added == pytest.approx(count_tokens(text=OUTPUT, model="gpt-4o").tokens, abs=10)


def vercel_call(**fields):
    return {"type": "tool-call", "toolCallId": "c1", "toolName": "deploy", **fields}


def test_a_vercel_call_that_was_just_approved_is_left_to_run():
    asked = {"type": "tool-approval-request", "approvalId": "a1", "toolCallId": "c1"}
    messages = [
        {"role": "user", "content": "Deploy."},
        {"role": "assistant", "content": [vercel_call(input={}), asked]},
        {"role": "tool", "content": [{"type": "tool-approval-response", "approvalId": "a1", "approved": True}]},
    ]
    assert compact_messages(messages=messages, budget_tokens=10_000).messages == messages


def test_the_older_vercel_spelling_is_refused():
    messages = [{"role": "user", "content": "Deploy."}, {"role": "assistant", "content": [vercel_call(args={})]}]
    with pytest.raises(InputError, match="version 4"):
        count_tokens(messages=messages)
