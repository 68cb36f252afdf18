"""A model on loopback that speaks Chat Completions, Responses and Messages, and refuses what a provider would.

It keeps a prompt cache: the messages that a request shares with the one before it are reported as cached.
"""

import json
import threading
import time
import uuid
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import takewhile

from support import provider_rules
from token_budget import count_tokens, estimate_cost

OUTPUT_TOKENS = 30
_FORMATS = {"completions": "openai-chat", "responses": "openai-responses", "messages": "anthropic"}
_MESSAGE_FIELDS = {
    "openai-chat": {"role", "content", "name", "refusal", "tool_calls", "tool_call_id"},
    "openai-responses": {"type", "id", "status", "role", "content", "phase", "output"}
    | {"call_id", "name", "namespace", "arguments", "async", "caller"},
    "anthropic": {"role", "content"},
}
_TOO_LONG = {
    "openai-chat": "This model's maximum context length is {window} tokens. Your messages resulted in {tokens} tokens.",
    "openai-responses": "Your input exceeds the context window of this model. Please adjust your input and try again.",
    "anthropic": "prompt is too long: {tokens} tokens > {window} maximum",
}


@dataclass
class Served:
    body: dict
    messages: list
    input_tokens: int
    cached_tokens: int
    extends_the_last: bool

    @property
    def cost_usd(self):
        tokens = {"input_tokens": self.input_tokens, "cache_read_tokens": self.cached_tokens}
        return estimate_cost(model=self.body["model"], output_tokens=OUTPUT_TOKENS, **tokens).cost_usd


class StrictModel(ThreadingHTTPServer):
    """`script(number, body)` gives each reply: a text, a tool's name and arguments, or (unstreamed) a list of them."""

    def __init__(self, script, window_tokens, checks_fields):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script, self.window_tokens, self._checks_fields = script, window_tokens, checks_fields
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.served, self.refusals = [], []
        self.stream_fault = None
        """`breaks` or `stalls`: what a stream does after its first events."""

    @property
    def cached_share(self):
        return sum(each.cached_tokens for each in self.served) / sum(each.input_tokens for each in self.served)

    @property
    def cost_usd(self):
        return sum(each.cost_usd for each in self.served)

    def accept(self, format_name, body):
        key = "input" if format_name == "openai-responses" else "messages"
        if isinstance(body[key], str):
            body = body | {key: [{"role": "user", "content": body[key]}]}
        if "previous_response_id" not in body:
            provider_rules.check(format_name, body)
        for message in body[key] if self._checks_fields else ():
            assert message.keys() <= _MESSAGE_FIELDS[format_name], f"unknown fields among {list(message)}"
        assert json.dumps(body).count('"cache_control"') <= 4, "more than four cache markers"
        tokens = count_tokens(request=body, format=format_name).tokens
        if tokens > self.window_tokens:
            raise OverflowError(_TOO_LONG[format_name].format(tokens=tokens, window=self.window_tokens))

        messages = json.loads(json.dumps(body[key]), object_hook=_without_marker)
        before = self.served[-1].messages if self.served else []
        shared = len(list(takewhile(lambda pair: pair[0] == pair[1], zip(before, messages, strict=False))))
        cached = count_tokens(request=body | {key: body[key][:shared]}, format=format_name).tokens if shared else 0
        self.served.append(Served(body, messages, tokens, cached, shared == len(before)))
        return self.served[-1]


@contextmanager
def strict_model(script, window_tokens=10**9, checks_fields=True):
    with StrictModel(script, window_tokens, checks_fields) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def _without_marker(block):
    return {key: value for key, value in block.items() if key != "cache_control"}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        format_name = _FORMATS[self.path.partition("?")[0].rpartition("/")[2]]
        try:
            served = self.server.accept(format_name, body)
        except (AssertionError, OverflowError) as error:
            code = "context_length_exceeded" if isinstance(error, OverflowError) else "invalid_value"
            self.server.refusals.append(f"{code}: {error}")
            return self._send(400, {"error": {"type": "invalid_request_error", "code": code, "message": str(error)}})
        reply = self.server.script(len(self.server.served), body)
        (whole, events), *others = (
            _REPLIES[format_name](each, uuid.uuid4().hex[:20], served)
            for each in (reply if isinstance(reply, list) else [reply])
        )
        for other, _ in others:
            _calls_in(whole).extend(_calls_in(other))
        return self._stream(events) if body.get("stream") else self._send(200, whole)

    def _send(self, status, value):
        content = json.dumps(value).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        with suppress(ConnectionError):
            self.end_headers()
            self.wfile.write(content)

    def _stream(self, events):
        lines = [
            f"event: {event.get('type')}\n" * ("type" in event) + f"data: {json.dumps(event)}\n\n" for event in events
        ]
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Content-Length", str(len("".join(lines))))
        self.end_headers()
        with suppress(ConnectionError):
            self.wfile.write("".join(lines[:1] if self.server.stream_fault else lines).encode())
            if self.server.stream_fault == "stalls":
                self.rfile.read(1)  # Returns when the other side hangs up.

    def log_message(self, *_):
        pass


def _calls_in(reply):
    return reply.get("output") or reply.get("content") or reply["choices"][0]["message"]["tool_calls"]


def _chat(reply, unique, served):
    message, finish = {"role": "assistant", "content": reply}, "stop"
    if not isinstance(reply, str):
        function = {"name": reply[0], "arguments": json.dumps(reply[1])}
        call = {"id": f"call_{unique}", "type": "function", "function": function}
        message, finish = {"role": "assistant", "content": None, "tool_calls": [call]}, "tool_calls"
    usage = {
        "prompt_tokens": served.input_tokens,
        "completion_tokens": OUTPUT_TOKENS,
        "total_tokens": served.input_tokens + OUTPUT_TOKENS,
        "prompt_tokens_details": {"cached_tokens": served.cached_tokens},
    }
    head = {"id": f"chatcmpl-{unique}", "created": int(time.time()), "model": served.body["model"]}
    choice = {"index": 0, "message": message, "finish_reason": finish}
    delta = message | ({"tool_calls": [{"index": 0, **call}]} if finish == "tool_calls" else {})
    chunk = head | {"object": "chat.completion.chunk"}
    events = [
        chunk | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]},
        chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]},
    ]
    if served.body.get("stream_options", {}).get("include_usage"):
        events.append(chunk | {"choices": [], "usage": usage})
    return head | {"object": "chat.completion", "choices": [choice], "usage": usage}, events


def _responses(reply, unique, served):
    if isinstance(reply, str):
        content = [{"type": "output_text", "text": reply, "annotations": []}]
        item = {"type": "message", "id": f"msg_{unique}", "role": "assistant", "content": content}
        opened = item | {"content": []}
        delta = {"type": "response.output_text.delta", "delta": reply, "content_index": 0, "logprobs": []}
    else:
        item = {"type": "function_call", "id": f"fc_{unique}", "call_id": f"call_{unique}", "name": reply[0]}
        opened, item = item | {"arguments": ""}, item | {"arguments": json.dumps(reply[1])}
        delta = {"type": "response.function_call_arguments.delta", "delta": item["arguments"]}
    item["status"] = "completed"
    usage = {
        "input_tokens": served.input_tokens,
        "output_tokens": OUTPUT_TOKENS,
        "total_tokens": served.input_tokens + OUTPUT_TOKENS,
        "input_tokens_details": {"cached_tokens": served.cached_tokens, "cache_write_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": 0},
    }
    head = {"id": f"resp_{unique}", "object": "response", "created_at": int(time.time()), "model": served.body["model"]}
    head |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    whole = head | {"status": "completed", "output": [item], "usage": usage}
    events = [
        {"type": "response.created", "response": head | {"status": "in_progress", "output": []}},
        {"type": "response.output_item.added", "output_index": 0, "item": opened},
        delta | {"item_id": item["id"], "output_index": 0},
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": whole},
    ]
    return whole, [event | {"sequence_number": number} for number, event in enumerate(events)]


def _messages(reply, unique, served):
    if isinstance(reply, str):
        block, stop = {"type": "text", "text": reply}, "end_turn"
        opened, delta = block | {"text": ""}, {"type": "text_delta", "text": reply}
    else:
        block, stop = {"type": "tool_use", "id": f"toolu_{unique}", "name": reply[0], "input": reply[1]}, "tool_use"
        opened, delta = block | {"input": {}}, {"type": "input_json_delta", "partial_json": json.dumps(reply[1])}
    usage = {
        "input_tokens": served.input_tokens - served.cached_tokens,
        "cache_read_input_tokens": served.cached_tokens,
        "output_tokens": OUTPUT_TOKENS,
    }
    head = {"id": f"msg_{unique}", "type": "message", "role": "assistant", "model": served.body["model"]}
    events = [
        {"type": "message_start", "message": head | {"content": [], "usage": usage | {"output_tokens": 1}}},
        {"type": "content_block_start", "index": 0, "content_block": opened},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": OUTPUT_TOKENS}},
        {"type": "message_stop"},
    ]
    return head | {"content": [block], "stop_reason": stop, "usage": usage}, events


_REPLIES = {"openai-chat": _chat, "openai-responses": _responses, "anthropic": _messages}
