"""What no format reads is refused, and what Python callers pass to an SDK is counted."""

import json

import openai
import pytest
from pydantic import BaseModel

from support.claude_messages import assistant, output, use, user
from token_budget import InputError, compact_messages, count_tokens

HELLO = [user("Hello")]
CHAT_CALL = {"id": "a", "type": "function", "function": {"name": "run", "arguments": "{}"}}
FOREIGN = {
    "Haystack": ([user("Go."), assistant({"tool_call": {"tool_name": "run"}})], "no `type`, only tool_call"),
    "Goose": ([user("Go."), assistant({"type": "toolRequest", "id": "a"})], "'toolRequest'"),
    "AG-UI": ([user("Go."), assistant("On it.") | {"toolCalls": [CHAT_CALL]}], "`toolCalls`"),
    "LlamaIndex": ([{"role": "assistant", "blocks": [{"block_type": "text", "text": "Hi."}]}], "`blocks`"),
    "A2A": ([{"role": "user", "parts": [{"kind": "data", "data": {"n": 1}}]}], "gemini: a part has `kind`"),
    "a UI's messages": ([{"role": "user", "parts": [{"type": "text", "text": "Hi."}]}], "a part has `type`"),
    "Haystack's text and call": ([user({"text": "Go."}), assistant({"tool_call": {"id": "a"}})], "'tool_call'"),
    "Cohere's plan": ([{"role": "assistant", "tool_plan": "Run it.", "tool_calls": [CHAT_CALL]}], "`tool_plan`"),
    "Cohere's result": (
        [{"role": "tool", "tool_call_id": "a", "content": [{"type": "document", "document": {"data": "Hi."}}]}],
        "another `document`",
    ),
    "text under its own name": ([{"role": "assistant", "text": "Hi."}], "`text`"),
    "ShareGPT": ([{"from": "human", "value": "Hi."}], "`role` must be"),
    "Agent Framework for .NET": ([{"role": "user", "contents": [{"$type": "text", "text": "Hi."}]}], "no `type`"),
}


@pytest.mark.parametrize("name", FOREIGN)
def test_another_librarys_messages_are_refused_with_the_nearest_format_and_the_reason(name):
    messages, reason = FOREIGN[name]
    with pytest.raises(InputError, match=f"{reason}.*nearest format"):
        compact_messages(messages=messages, budget_tokens=1_000)


@pytest.mark.parametrize("kind", ["user_input", "function_result"])
def test_steps_of_geminis_interactions_api_are_not_taken_for_responses_items(kind):
    with pytest.raises(InputError, match=kind):
        count_tokens(request={"input": [{"type": kind, "call_id": "a", "content": "Hi."}]})


@pytest.mark.parametrize(
    ("records", "reason"),
    [
        ([{"type": "message", "message": user("Hi.")}], "log of a client that is not supported"),
        ([{"type": "model_update"}, {"type": "user.message", "id": "3f2a", "data": {"content": "Hi."}}], "no item of"),
    ],
)
def test_the_log_of_an_unknown_client_is_refused(tmp_path, records, reason):
    (tmp_path / "log.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records * 2))
    with pytest.raises(InputError, match=reason):
        count_tokens(transcript=tmp_path / "log.jsonl")


def test_a_prompt_of_the_completions_api_is_not_taken_for_a_stored_one():
    with pytest.raises(InputError, match="no `messages`"):
        count_tokens(request={"model": "gpt-4o", "prompt": output(0)})


def test_a_history_in_two_formats_is_refused():
    anthropic, chat = assistant(use("a")), assistant("On it.") | {"tool_calls": [CHAT_CALL]}
    for messages, other in (([anthropic, chat], "openai-chat"), ([chat, anthropic], "anthropic")):
        with pytest.raises(InputError, match=f"Message 1 .* would be valid {other}"):
            count_tokens(messages=messages)


def test_a_new_type_of_block_is_estimated_and_kept():
    messages = [user({"type": "hologram", "caption": output(0)})]
    count = count_tokens(messages=messages, model="gpt-4o")
    assert count.accuracy == "estimate" and count.tokens > 500
    assert compact_messages(messages=messages, budget_tokens=9_000).messages == messages


class Forecast(BaseModel):
    town: str
    days: int


def forecast(town: str) -> str:
    """Looks up the weather."""
    return town


def framework_tools():
    import agent_framework
    from langchain_core.tools import tool

    foreign = {"name": "forecast", "args_schema": Forecast.model_json_schema()}
    return [
        forecast,
        Forecast,
        tool(forecast),
        agent_framework.tool(forecast),
        "forecast",
        foreign,
        {"forecast": foreign},
    ]


def test_a_tool_that_cannot_be_read_is_refused():
    for tool in (*framework_tools(), {"type": "function", "function": forecast}):
        tools = {"tools": [tool]}
        for body in ({"messages": HELLO} | fields for fields in (tools, {"config": tools}, {"toolConfig": tools})):
            with pytest.raises(InputError, match=r"`tools\[0\]`.*Pass tools as the JSON"):
                count_tokens(request=body, model="gpt-4o")


def test_instructions_in_a_frameworks_object_are_refused():
    from langchain_core.messages import SystemMessage

    with pytest.raises(InputError, match="`system` is a Python SystemMessage"):
        count_tokens(request={"messages": HELLO, "system": SystemMessage("Be brief.")})


def tokens(**body):
    return count_tokens(request={"messages": HELLO, **body}, model="gpt-4o").tokens


def test_what_an_sdk_would_turn_into_json_counts_as_that_json():
    from openai.types.responses import FunctionTool

    schema = Forecast.model_json_schema()
    tool = {"type": "function", "name": "forecast", "parameters": schema}
    assert tokens(tools=(FunctionTool(**tool),)) == tokens(tools=[tool]) > tokens()
    named = {"type": "json_schema", "json_schema": {"name": "Forecast", "schema": schema}}
    assert tokens(response_format=Forecast) == tokens(response_format=named) > tokens()
    assert tokens(tools=openai.omit, response_format=openai.NOT_GIVEN) == tokens()


def test_a_history_under_another_key_is_read_and_written_back_there(tmp_path):
    answer = {"role": "tool", "tool_call_ids": ["a"], "content": output(0, 300)}
    history = [user("Go."), assistant("On it.") | {"tool_calls": [CHAT_CALL]}, answer, assistant("Done."), user("?")]
    saved = {"type": "run", "trajectory": [{"action": "ls"}], "history": history}
    (tmp_path / "run.traj").write_text(json.dumps(saved))
    reply = compact_messages(transcript=tmp_path / "run.traj", budget_tokens=500, output_path=tmp_path / "short.json")
    written = json.loads((tmp_path / "short.json").read_text())
    assert written | {"history": history} == saved
    assert count_tokens(messages=written["history"]).tokens == reply.tokens_after
    with pytest.raises(InputError, match="under `chosen` and `rejected`"):
        count_tokens(request={"chosen": history, "rejected": history})
