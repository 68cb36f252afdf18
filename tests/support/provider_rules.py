"""What each provider refuses, written apart from the product's own check. A final call may be unanswered."""

import json
from functools import cache
from itertools import pairwise

from support.turns import listed


def check(format_name, request):
    messages = listed(request)
    assert messages, "the list is empty"
    _RULES[format_name](messages)


def _adjacent_results(steps):
    """Each step is the ids that a message calls and the id that it answers."""
    waiting = []
    for calls, answer in steps:
        if answer is not None:
            assert answer in waiting, f"{answer} answers no open call"
            waiting.remove(answer)
        else:
            assert not waiting, f"{waiting} got no result"
            waiting = list(calls)
    assert not waiting or steps[-1][0], f"{waiting} got no result"


def _paired_anywhere(events):
    while events and events[-1][0] in ("call", "said"):  # The model's last reply may still await its results.
        events.pop()
    waiting = []
    for kind, call_id in events:
        if kind == "result":
            assert call_id in waiting, f"{call_id} answers no open call"
            waiting.remove(call_id)
        elif kind == "call":
            waiting.append(call_id)
    assert not waiting, f"{waiting} got no result"


def _openai_chat(messages):
    for message in messages:
        assert message.get("tool_calls") != []
        assert message.get("content") not in (None, []) or message.get("tool_calls")
        for call in message.get("tool_calls", ()):
            assert isinstance(json.loads(call["function"]["arguments"]), dict)
    _adjacent_results([([c["id"] for c in m.get("tool_calls", ())], m.get("tool_call_id")) for m in messages])


def blocks_of(message):
    content = message["content"]
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _anthropic(messages):
    def ids(message, kind, key):
        return [block[key] for block in blocks_of(message) if block["type"] == kind]

    assert messages[0]["role"] == "user"
    every_call = [call_id for message in messages for call_id in ids(message, "tool_use", "id")]
    assert len(every_call) == len(set(every_call)), "a call id repeats"
    for before, message in pairwise([{"content": []}, *messages]):
        blocks, results = blocks_of(message), ids(message, "tool_result", "tool_use_id")
        assert blocks and all(block.get("text", "x").strip() for block in blocks), "empty content"
        assert sorted(results) == sorted(ids(before, "tool_use", "id"))
        assert all(block["type"] == "tool_result" for block in blocks[: len(results)]), "results must come first"
        assert all(isinstance(block.get("input", {}), dict) for block in blocks)
        assert blocks[-1]["type"] != "thinking", "thinking leads to nothing"


def _openai_responses(items):
    kinds = {"function_call": "call", "function_call_output": "result"}
    kinds |= {"custom_tool_call": "call", "custom_tool_call_output": "result"}
    kinds |= {"reasoning": "said", "assistant": "said"}
    _paired_anywhere([(kinds.get(item.get("role") or item["type"]), item.get("call_id")) for item in items])
    for item, following in pairwise([*items, {}]):
        assert item.get("content") or "role" not in item
        if item.get("type") == "reasoning":
            assert following.get("type", "").endswith(("_call", "message", "reasoning")), "reasoning lost its next item"
            assert following.get("role", "assistant") == "assistant"
        if item.get("type") == "function_call":
            assert isinstance(json.loads(item["arguments"]), dict)


def _gemini(contents):
    def names(content, key):
        return sorted(part[key]["name"] for part in content["parts"] if key in part)

    for before, content in pairwise([{"role": None, "parts": []}, *contents]):
        assert content["parts"] and all(content["parts"])
        assert names(content, "functionResponse") == names(before, "functionCall")
        assert before["role"] == "user" or not names(content, "functionCall"), "a call must follow a user turn"
        responses = [part["functionResponse"]["response"] for part in content["parts"] if "functionResponse" in part]
        assert all(isinstance(response, dict) for response in responses)


def _agent_framework(messages):
    from agent_framework import Message

    kinds = {"function_call": "call", "function_result": "result"}
    contents = [content for message in map(Message.from_dict, messages) for content in message.contents]
    assert all(message["contents"] for message in messages)
    _paired_anywhere([(kinds.get(content.type), content.call_id) for content in contents])


def _langchain(messages):
    from langchain_core.messages import messages_from_dict

    loaded = messages_from_dict(messages)
    for message in loaded:
        copies = [block for block in message.content if isinstance(block, dict) and block["type"] == "tool_use"]
        assert not copies or [block["input"] for block in copies] == [call["args"] for call in message.tool_calls]
    calls = ([call["id"] for call in getattr(message, "tool_calls", ())] for message in loaded)
    _adjacent_results([(ids, getattr(m, "tool_call_id", None)) for ids, m in zip(calls, loaded, strict=True)])


@cache
def _converse_request_shape():
    from botocore.session import get_session

    return get_session().get_service_model("bedrock-runtime").operation_model("Converse").input_shape


def _bedrock_converse(messages):
    from botocore.validate import validate_parameters

    def ids(message, kind):
        return [block[kind]["toolUseId"] for block in message["content"] if kind in block]

    validate_parameters({"modelId": "model", "messages": messages}, _converse_request_shape())
    every_call = [call_id for message in messages for call_id in ids(message, "toolUse")]
    assert len(every_call) == len(set(every_call)), "a call id repeats"
    for before, message in pairwise([{"role": "assistant", "content": []}, *messages]):
        assert message["role"] != before["role"], "the roles must alternate, starting with the user"
        assert message["content"] and all(block.get("text", "x").strip() for block in message["content"])
        assert sorted(ids(message, "toolResult")) == sorted(ids(before, "toolUse"))


def _pydantic_ai(messages):
    from pydantic_ai.messages import ModelMessagesTypeAdapter

    kinds = {"tool-call": "call", "tool-return": "result", "text": "said", "thinking": "said"}
    parts = [part for message in ModelMessagesTypeAdapter.validate_json(json.dumps(messages)) for part in message.parts]
    assert all(message["parts"] for message in messages)
    _paired_anywhere([(kinds.get(part.part_kind), getattr(part, "tool_call_id", None)) for part in parts])


def _vercel_ai(messages):
    allowed = {"system": (), "user": ("text", "image", "file"), "tool": ("tool-result",)}
    steps = []
    for message in messages:
        blocks = [] if isinstance(message["content"], str) else message["content"]
        assert message["content"]
        for block in blocks:
            assert block["type"] in allowed.get(message["role"], ("text", "file", "reasoning", "tool-call"))
        if message["role"] == "tool":
            assert all(block["output"].keys() >= {"type", "value"} and block["toolName"] for block in blocks)
            steps += [([], block["toolCallId"]) for block in blocks]
        else:
            steps.append(([block["toolCallId"] for block in blocks if block["type"] == "tool-call"], None))
    _adjacent_results(steps)


_RULES = {
    "openai-chat": _openai_chat,
    "anthropic": _anthropic,
    "openai-responses": _openai_responses,
    "gemini": _gemini,
    "agent-framework": _agent_framework,
    "langchain": _langchain,
    "bedrock-converse": _bedrock_converse,
    "pydantic-ai": _pydantic_ai,
    "vercel-ai": _vercel_ai,
}
