"""Builds small logs in each client's format."""

import json

from token_budget import Workspace
from token_budget.conversation.loading import read_client_log

MODEL = "claude-sonnet-5-5"
TIME = "2026-03-01T10:00:00.000Z"


def save(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(
        "".join(json.dumps(line) + "\n" for line in value)
        if path.suffix != ".json" and isinstance(value, list)
        else json.dumps(value)
    )
    return path


def read(path, value=None):
    return read_client_log(path if value is None else save(path, value), Workspace())[1]


def text(words):
    return {"type": "text", "text": words}


def use(call_id, **arguments):
    return {"type": "tool_use", "id": call_id, "name": "Bash", "input": arguments}


def result(call_id, content="ok"):
    return {"type": "tool_result", "tool_use_id": call_id, "content": content}


def line(uuid, parent, kind, **fields):
    return {"parentUuid": parent, "uuid": uuid, "type": kind, "sessionId": "s", "timestamp": TIME, **fields}


def user(uuid, parent, content, **fields):
    return line(uuid, parent, "user", message={"role": "user", "content": content}, **fields)


def reply(uuid, parent, block, message_id=None, prompt=1_000, output=10, model=MODEL, **fields):
    usage = {"input_tokens": 1, "cache_read_input_tokens": prompt - 1, "output_tokens": output}
    message = {
        "id": message_id or f"msg_{uuid}",
        "role": "assistant",
        "model": model,
        "content": [block],
        "usage": usage,
    }
    return line(uuid, parent, "assistant", message=message, **fields)


def boundary(uuid, **metadata):
    return line(uuid, None, "system", subtype="compact_boundary", logicalParentUuid="gone", compactMetadata=metadata)


def claude_log(**fields):
    """Two parallel calls, whose results fork the tree."""
    return [
        {"type": "summary", "summary": "Another conversation", "leafUuid": "elsewhere"},
        user("u1", None, "Fix the build", **fields),
        line(
            "t1",
            "u1",
            "attachment",
            attachment={"type": "date"},
            rendered=[{"content": "<system-reminder>Monday</system-reminder>"}],
        ),
        reply("a1", "t1", {"type": "thinking", "thinking": "", "signature": "c2ln"}, "msg_1", output=1),
        reply("a2", "a1", use("call_1", command="make"), "msg_1", output=1),
        reply("a3", "a2", use("call_2", command="ls"), "msg_1", output=80),
        user("r2", "a3", [result("call_2")]),
        line("p1", "a2", "progress", data={"type": "hook_progress"}),
        user("r1", "a2", [result("call_1", "".join(f"compiled unit {n} of the parser\n" for n in range(200)))]),
        reply("a4", "r1", text("Fixed."), prompt=3_000),
    ]


def rollout_line(kind, **payload):
    return {"timestamp": TIME, "type": kind, "payload": payload}


def said(role, words):
    block = {"type": "output_text" if role == "assistant" else "input_text", "text": words}
    return rollout_line("response_item", type="message", role=role, content=[block])


def counted(total, last):
    def usage(tokens):
        return {"input_tokens": tokens, "cached_input_tokens": tokens // 2, "output_tokens": tokens // 100}

    return rollout_line(
        "event_msg", type="token_count", info={"total_token_usage": usage(total), "last_token_usage": usage(last)}
    )


def codex_log(**header):
    return [
        rollout_line("session_meta", **{"id": "thread", "base_instructions": {"text": "You are Codex."}, **header}),
        said("user", "<environment_context>linux</environment_context>"),
        rollout_line("turn_context", model="gpt-5.4", truncation_policy={"mode": "bytes", "limit": 1_000}),
        said("user", "Fix the build"),
        rollout_line("event_msg", type="user_message", message="Fix the build"),
        rollout_line("event_msg", type="token_count", info=None),
        rollout_line("response_item", type="function_call", name="shell", call_id="c1", arguments="{}"),
        rollout_line(
            "response_item", type="function_call_output", call_id="c1", output="start " + "x" * 5_000 + " end"
        ),
        counted(1_000, 1_000),
        counted(1_000, 1_000),
        rollout_line("response_item", type="ghost_snapshot", ghost_commit={}),
        said("assistant", "Fixed."),
        counted(3_000, 2_000),
    ]


def cline_session(*more):
    metrics = {"inputTokens": 900, "outputTokens": 10, "cacheReadTokens": 600, "cacheWriteTokens": 200, "cost": 0.00005}
    messages = [
        {
            "id": "m0",
            "role": "user",
            "content": [text('<user_input mode="act">Fix the café menu</user_input>')],
            "ts": 1,
        },
        {
            "id": "m1",
            "role": "assistant",
            "content": [text("Fixed.")],
            "ts": 2,
            "modelInfo": {"id": MODEL},
            "metrics": metrics,
        },
    ]
    return {
        "version": 1,
        "updated_at": TIME,
        "sessionId": "s",
        "system_prompt": "You are Cline.",
        "messages": [*messages, *more],
    }


def cline_task(folder="/project"):
    details = text(f"<environment_details>\n# Current Working Directory ({folder}) Files\n</environment_details>")
    output = "".join(f"compiled unit {number} of the parser\n" for number in range(300))
    feedback = "The user provided the following feedback:\n<feedback>\nUse tabs\n</feedback>"
    turns = [
        [text("<task>\nFix the build\n</task>"), details],
        [text("Building.\n<execute_command>\n<command>make</command>\n</execute_command>")],
        [text("[execute_command for 'make'] Result:"), text(output), details],
        [text("<write_to_file>\n<path>a.xml</path>\n<content>\n<content>x</content>\n</content>\n</write_to_file>")],
        [text("[write_to_file for 'a.xml'] Result:"), text(f"Saved.\n\n{feedback}"), details],
        [text("<attempt_completion>\n<result>Done</result>\n</attempt_completion>")],
    ]
    return [{"role": ("user", "assistant")[number % 2], "content": content} for number, content in enumerate(turns)]


def cline_request(index, tokens, **fields):
    figures = {"tokensIn": 10, "tokensOut": 5, "cacheReads": tokens - 10, "cacheWrites": 0, "cost": 0.01}
    event = {"ts": 100 + index, "type": "say", "say": "api_req_started", "text": json.dumps(figures)}
    return {**event, "conversationHistoryIndex": index, **fields}


def gemini_chat(project_hash="hash"):
    response = {"functionResponse": {"id": "c1", "name": "shell", "response": {"output": "built"}}}
    call = {"id": "c1", "name": "shell", "args": {"command": "make"}, "result": [response], "resultDisplay": "built"}
    model = {"type": "gemini", "model": "gemini-2.5-flash", "timestamp": TIME}
    messages = [
        {"id": "1", "type": "user", "content": "Fix the build"},
        {"id": "2", **model, "content": "", "toolCalls": [call], "tokens": {"input": 900, "output": 10, "thoughts": 5}},
        {"id": "3", "type": "info", "content": "An update is available"},
        {"id": "4", **model, "content": "Fixed.", "tokens": {"input": 1_100, "output": 20, "cached": 800}},
    ]
    return {"sessionId": "s", "projectHash": project_hash, "messages": messages}


def qwen_log():
    """A reply with two calls, a subagent's request that only telemetry shows, a rewound prompt, and an answer."""

    def event(tokens, **fields):
        counts = {"input_token_count": tokens, "output_token_count": 10, "model": "qwen3-coder-plus"}
        return {"systemPayload": {"uiEvent": {"event.name": "qwen-code.api_response", **counts, **fields}}}

    def answer(tokens, *parts):
        usage = {"promptTokenCount": tokens, "candidatesTokenCount": 10, "thoughtsTokenCount": 4}
        message = {"role": "model", "parts": list(parts)}
        usage["totalTokenCount"] = tokens + 10
        return {"model": "qwen3-coder-plus", "message": message, "usageMetadata": usage, "contextWindowSize": 100_000}

    def from_user(part):
        return {"message": {"role": "user", "parts": [part]}}

    calls = [{"id": name, "name": "read_file"} for name in ("c1", "c2")]
    return [
        line("1", None, "user", cwd="/q", **from_user({"text": "Fix the build"})),
        line("2", "1", "system", **event(900)),
        line("3", "2", "assistant", **answer(900, *({"functionCall": {**call, "args": {}}} for call in calls))),
        line("4", "3", "system", **event(500, subagent_name="explorer")),
        line("5", "4", "tool_result", **from_user({"functionResponse": {**calls[0], "response": {"output": "a"}}})),
        line("6", "5", "tool_result", **from_user({"functionResponse": {**calls[1], "response": {"output": "b"}}})),
        line("7", "6", "user", **from_user({"text": "Rewound"})),
        line("8", "6", "assistant", **answer(1_100, {"text": "Fixed."})),
    ]
