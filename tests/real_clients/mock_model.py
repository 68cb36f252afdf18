"""Runs one client against a scripted Messages or Responses API on loopback, inside the namespace of `rig.py`.

The plan comes on standard input. The requests that the model received and the client's output go to standard output.
It counts four bytes as a token, caches the messages that a request shares with the one before, and signs thinking
against everything that precedes it.
"""

import hashlib
import json
import re
import socket
import subprocess
import sys
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TIMEOUT_SECONDS = 500
MAX_REQUESTS = 400
DONE = {"content": [{"type": "text", "text": "Done."}]}
SUMMARY = {
    "content": [{"type": "text", "text": "<summary>The client's own summary.</summary>"}],
    "output_tokens": 2_000,
}
SUMMARY_PROMPT = re.compile(r"create a detailed summary of (the|this) conversation")


def as_cached(message):
    """Without what clients change from one request to the next and the provider ignores."""
    content = message.get("content")
    blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content or [message]
    return [message.get("role"), [{k: v for k, v in block.items() if k != "cache_control"} for block in blocks]]


def signatures(messages):
    """What thinking must be signed with in each message, and in the reply to them all."""
    digest = hashlib.sha256()
    yield digest.hexdigest()
    for message in messages:
        digest.update(json.dumps(message, sort_keys=True).encode())
        yield digest.hexdigest()


class Script:
    def __init__(self, plan):
        self.plan, self.requests, self.steps, self.previous = plan, [], {None: plan["steps"]}, {}

    def answer(self, body, agent):
        """The step to play, and the record of its request."""
        request = json.loads(body)
        messages = [as_cached(message) for message in request.get("messages") or request["input"]]
        *expected, signature = signatures(messages)
        record = {"agent": agent, "tokens": len(body) // 4, "signature": signature, "received": time.monotonic()}
        if not request.get("tools"):  # Side requests, such as for a title.
            return DONE, request, record | {"cached_tokens": 0}
        before, before_tokens = self.previous.get(agent, (None, 0))
        record["is_summary"] = bool(SUMMARY_PROMPT.search(json.dumps(messages[-2:])))
        record["extends"] = before is None or before == messages[: len(before)]
        record["cached_tokens"] = min(before_tokens, record["tokens"]) if record["extends"] else 0
        record["is_signed"] = all(
            block["signature"] == wanted
            for (_, blocks), wanted in zip(messages, expected, strict=True)
            for block in blocks
            if block.get("type") == "thinking"
        )
        self.requests.append(record := record | {"body": request})
        if record["is_summary"]:
            return SUMMARY, request, record
        self.previous[agent] = messages, record["tokens"]
        steps = self.steps.setdefault(agent, list(self.plan["agent_steps"]))
        return steps.pop(0) if steps else DONE, request, record


class Model(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"])).decode()
        events = {"messages": message_events, "responses": response_events}.get(self.path.split("?")[0].split("/")[-1])
        if not events or len(self.server.script.requests) >= MAX_REQUESTS:
            return self.send_error(400)
        step, request, record = self.server.script.answer(body, self.headers["x-claude-code-agent-id"])
        record["output_tokens"] = step.get("output_tokens", 20)
        content = json.dumps(step["content"])
        if "_HANDLE" in content:
            handles = re.findall(r"\br\d{12}\b", body) or [""]
            content = content.replace("LAST_HANDLE", handles[-1]).replace("FIRST_HANDLE", handles[0])
        time.sleep(step.get("seconds", 0))
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        stream = events(request["model"], json.loads(content), record)
        self.wfile.write("".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in stream).encode())
        record["answered"] = time.monotonic()
        return None

    def log_message(self, *_):
        pass


def message_events(model, content, record):
    usage = {
        "input_tokens": 0,
        "cache_read_input_tokens": record["cached_tokens"],
        "cache_creation_input_tokens": record["tokens"] - record["cached_tokens"],
        "output_tokens": 1,
    }
    message = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant", "model": model, "content": []}
    yield {"type": "message_start", "message": {**message, "usage": usage}}
    for index, block in enumerate(content):
        if block["type"] == "text":
            start, deltas = {**block, "text": ""}, [{"type": "text_delta", "text": block["text"]}]
        elif block["type"] == "thinking":
            start = {**block, "thinking": "", "signature": ""}
            deltas = [
                {"type": "thinking_delta", "thinking": block["thinking"]},
                {"type": "signature_delta", "signature": record["signature"]},
            ]
        else:
            start = {**block, "id": f"toolu_{uuid.uuid4().hex[:24]}", "input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}]
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    ending = {"stop_reason": "tool_use" if content[-1]["type"] == "tool_use" else "end_turn"}
    yield {"type": "message_delta", "delta": ending, "usage": {"output_tokens": record["output_tokens"]}}
    yield {"type": "message_stop"}


def response_events(model, content, record):
    response = {"id": f"resp_{uuid.uuid4().hex}", "model": model}
    yield {"type": "response.created", "response": response}
    for block in content:
        if block["type"] == "text":
            item = {"type": "message", "role": "assistant", "content": [{**block, "type": "output_text"}]}
        else:
            namespace, _, name = block["name"].rpartition(".")
            item = {"type": "function_call", "call_id": f"call_{uuid.uuid4().hex}", "name": name}
            item |= {"arguments": json.dumps(block["input"])} | ({"namespace": namespace} if namespace else {})
        yield {"type": "response.output_item.done", "item": item}
    usage = {"input_tokens": record["tokens"], "output_tokens": record["output_tokens"]}
    usage["total_tokens"] = sum(usage.values())
    yield {"type": "response.completed", "response": {**response, "usage": usage}}


def converse(client, prompts):
    """Send each prompt once the one before has its result."""
    output = []
    for prompt in prompts:
        print(
            json.dumps({"type": "user", "message": {"role": "user", "content": prompt}}), file=client.stdin, flush=True
        )
        for line in client.stdout:
            output.append(line)
            if line.startswith("{") and json.loads(line).get("type") == "result":
                break
    client.stdin.close()
    return "".join(output) + client.stdout.read()


def main():
    plan = json.load(sys.stdin)
    subprocess.run([plan["ip"], "link", "set", "lo", "up"], check=True)
    routes = subprocess.run([plan["ip"], "route"], check=True, capture_output=True).stdout
    assert not routes, f"There is a way out, through one of {socket.if_nameindex()}."
    server = ThreadingHTTPServer(("127.0.0.1", plan["port"]), Model)
    server.script = Script(plan)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(plan["command"], cwd=plan["cwd"], env=plan["environment"], text=True, **pipes) as client:
        deadline = threading.Timer(TIMEOUT_SECONDS, client.kill)
        deadline.daemon = True
        deadline.start()
        output = converse(client, plan["prompts"])
    json.dump({"records": server.script.requests, "output": output, "exit_code": client.returncode}, sys.stdout)


if __name__ == "__main__":
    main()
