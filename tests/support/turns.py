"""A conversation in no format, and its spelling in each."""

import json
from dataclasses import dataclass, field

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
PIXEL_URL = f"data:image/png;base64,{PIXEL}"


@dataclass(frozen=True)
class Call:
    id: str
    name: str = "run"
    arguments: dict = field(default_factory=dict)
    result: str | None = "ok"
    image: bool = False


@dataclass(frozen=True)
class User:
    text: str
    image: bool = False


@dataclass(frozen=True)
class Reply:
    text: str = ""
    calls: tuple = ()
    thinking: str | None = None


@dataclass(frozen=True)
class Orphan:
    """A result that answers no call."""

    call: Call


def answered(turn):
    return [turn.call] if isinstance(turn, Orphan) else [call for call in turn.calls if call.result is not None]


def openai_chat(system, turns):
    messages = [{"role": "system", "content": system}] if system else []
    for turn in turns:
        if isinstance(turn, User):
            blocks = [{"type": "text", "text": turn.text}, {"type": "image_url", "image_url": {"url": PIXEL_URL}}]
            messages.append({"role": "user", "content": blocks if turn.image else turn.text, "x-trace": {"n": 1}})
            continue
        if isinstance(turn, Reply):
            calls = [
                {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": json.dumps(c.arguments)}}
                for c in turn.calls
            ]
            messages.append(
                {"role": "assistant", "content": turn.text or None} | ({"tool_calls": calls} if calls else {})
            )
        messages += [{"role": "tool", "tool_call_id": c.id, "content": c.result} for c in answered(turn)]
    return {"messages": messages}


def anthropic(system, turns):
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PIXEL}}
    messages = []
    for number, turn in enumerate(turns):
        if isinstance(turn, User):
            blocks = [{"type": "text", "text": turn.text}, *[image] * turn.image]
            if messages and messages[-1]["role"] == "user" and number % 2:  # Words can share a message with results.
                messages[-1]["content"] += blocks
            else:
                messages.append({"role": "user", "content": blocks, "x-trace": {"n": 1}})
            continue
        if isinstance(turn, Reply):
            blocks = [{"type": "thinking", "thinking": turn.thinking, "signature": f"sig{number}"}]
            blocks = blocks * (turn.thinking is not None) + [{"type": "text", "text": turn.text}] * bool(turn.text)
            blocks += [{"type": "tool_use", "id": c.id, "name": c.name, "input": c.arguments} for c in turn.calls]
            messages.append({"role": "assistant", "content": blocks})
        results = [
            {
                "type": "tool_result",
                "tool_use_id": c.id,
                "content": [{"type": "text", "text": c.result or "image"}, image] if c.image else c.result,
            }
            for c in answered(turn)
        ]
        messages += [{"role": "user", "content": results}] * bool(results)
    return {"messages": messages} | ({"system": system} if system else {})


def openai_responses(system, turns):
    image = {"type": "input_image", "image_url": PIXEL_URL}
    items = [{"role": "developer", "content": system}] if system else []
    for number, turn in enumerate(turns):
        if isinstance(turn, User):
            content = [{"type": "input_text", "text": turn.text}, *[image] * turn.image]
            items.append({"role": "user", "content": content, "x-trace": {"n": 1}})
            continue
        if isinstance(turn, Reply):
            if turn.thinking is not None:
                summary = [{"type": "summary_text", "text": turn.thinking}]
                items.append(
                    {"type": "reasoning", "id": f"rs_{number}", "summary": summary, "encrypted_content": "e" * 80}
                )
            if turn.text:
                content = [{"type": "output_text", "text": turn.text}]
                items.append({"type": "message", "id": f"msg_{number}", "role": "assistant", "content": content})
            items += [
                {
                    "type": "function_call",
                    "id": f"fc{place}_{number}",
                    "call_id": c.id,
                    "name": c.name,
                    "arguments": json.dumps(c.arguments),
                }
                for place, c in enumerate(turn.calls)
            ]
        for c in answered(turn):
            output = [{"type": "input_text", "text": c.result}, image] if c.image else c.result
            items.append({"type": "function_call_output", "call_id": c.id, "output": output})
    return {"input": items}


def gemini(system, turns):
    image = {"inlineData": {"mimeType": "image/png", "data": PIXEL}}
    contents = []
    for number, turn in enumerate(turns):
        if isinstance(turn, User):
            contents.append(
                {"role": "user", "parts": [{"text": turn.text}, *[image] * turn.image], "x-trace": {"n": 1}}
            )
            continue
        if isinstance(turn, Reply):
            calls = [{"functionCall": {"id": c.id, "name": c.name, "args": c.arguments}} for c in turn.calls]
            if calls and turn.thinking is not None:
                calls[0]["thoughtSignature"] = f"sig{number}"
            thoughts = [{"text": turn.thinking, "thought": True}] * bool(turn.thinking)
            contents.append({"role": "model", "parts": thoughts + [{"text": turn.text}] * bool(turn.text) + calls})
        results = [
            {"functionResponse": {"id": c.id, "name": c.name, "response": {"output": c.result}}} for c in answered(turn)
        ]
        contents += [{"role": "user", "parts": results}] * bool(results)
    return {"contents": contents} | ({"systemInstruction": {"parts": [{"text": system}]}} if system else {})


def agent_framework(system, turns):
    def message(role, contents):
        return {"type": "message", "role": role, "contents": contents, "additional_properties": {"trace": 1}}

    image = {"type": "data", "uri": PIXEL_URL, "media_type": "image/png"}
    messages = [message("system", [{"type": "text", "text": system}])] if system else []
    for number, turn in enumerate(turns):
        if isinstance(turn, User):
            messages.append(message("user", [{"type": "text", "text": turn.text}, *[image] * turn.image]))
            continue
        if isinstance(turn, Reply):
            contents = [{"type": "text_reasoning", "text": turn.thinking, "protected_data": f"sig{number}"}]
            contents = contents * (turn.thinking is not None) + [{"type": "text", "text": turn.text}] * bool(turn.text)
            contents += [
                {"type": "function_call", "call_id": c.id, "name": c.name, "arguments": c.arguments} for c in turn.calls
            ]
            messages.append(message("assistant", contents))
        for c in answered(turn):
            items = [{"type": "text", "text": c.result}, *[image] * c.image]
            messages.append(
                message("tool", [{"type": "function_result", "call_id": c.id, "result": c.result, "items": items}])
            )
    return {"messages": messages}


def langchain(system, turns):
    def message(kind, content, **fields):
        return {"type": kind, "data": {"type": kind, "content": content, "additional_kwargs": {"trace": 1}, **fields}}

    image = {"type": "image_url", "image_url": {"url": PIXEL_URL}}
    messages = [message("system", system)] if system else []
    for number, turn in enumerate(turns):
        if isinstance(turn, User):
            messages.append(message("human", [{"type": "text", "text": turn.text}, image] if turn.image else turn.text))
            continue
        if isinstance(turn, Reply):
            content = turn.text
            if turn.thinking is not None:
                content = [{"type": "thinking", "thinking": turn.thinking, "signature": f"sig{number}"}]
                content += [{"type": "text", "text": turn.text}] * bool(turn.text)
                content += [{"type": "tool_use", "id": c.id, "name": c.name, "input": c.arguments} for c in turn.calls]
            calls = [{"type": "tool_call", "id": c.id, "name": c.name, "args": c.arguments} for c in turn.calls]
            messages.append(message("ai", content, tool_calls=calls))
        messages += [message("tool", c.result, tool_call_id=c.id) for c in answered(turn)]
    return {"messages": messages}


def bedrock_converse(system, turns):
    image = {"image": {"format": "png", "source": {"bytes": PIXEL}}}
    messages = []

    def say(role, blocks):
        """The two sides take turns, so what follows from the same side joins its message."""
        if messages and messages[-1]["role"] == role:
            messages[-1]["content"] += blocks
        elif blocks:
            messages.append({"role": role, "content": blocks})

    for number, turn in enumerate(turns):
        if isinstance(turn, User):
            say("user", [{"text": turn.text}, *[image] * turn.image])
            continue
        if isinstance(turn, Reply):
            thinking = {"reasoningContent": {"reasoningText": {"text": turn.thinking, "signature": f"sig{number}"}}}
            uses = [{"toolUse": {"toolUseId": c.id, "name": c.name, "input": c.arguments}} for c in turn.calls]
            say("assistant", [thinking] * (turn.thinking is not None) + [{"text": turn.text}] * bool(turn.text) + uses)
        results = [{"toolUseId": c.id, "content": [{"text": c.result}, *[image] * c.image]} for c in answered(turn)]
        say("user", [{"toolResult": result} for result in results])
    return {"messages": messages} | ({"system": [{"text": system}]} if system else {})


def pydantic_ai(system, turns):
    def message(kind, parts):
        return [{"kind": kind, "parts": parts, "metadata": {"trace": 1}}] * bool(parts)

    def part(kind, **fields):
        return {"part_kind": kind, **fields}

    image = {"kind": "binary", "data": PIXEL, "media_type": "image/png"}
    messages = []
    for number, turn in enumerate(turns):
        if isinstance(turn, User):
            opening = [part("system-prompt", content=system)] * bool(system and not messages)
            prompt = part("user-prompt", content=[turn.text, image] if turn.image else turn.text)
            messages += message("request", [*opening, prompt])
            continue
        if isinstance(turn, Reply):
            parts = [part("thinking", content=turn.thinking, signature=f"sig{number}")] * (turn.thinking is not None)
            parts += [part("text", content=turn.text)] * bool(turn.text)
            parts += [part("tool-call", tool_name=c.name, tool_call_id=c.id, args=c.arguments) for c in turn.calls]
            messages += message("response", parts)
        results = [
            part("tool-return", tool_name=c.name, tool_call_id=c.id, content=[c.result, image] if c.image else c.result)
            for c in answered(turn)
        ]
        messages += message("request", results)
    return {"messages": messages}


def vercel_ai(system, turns):
    def about(call, kind):
        return {"type": kind, "toolCallId": call.id, "toolName": call.name}

    def output(call):
        items = [{"type": "text", "text": call.result}, {"type": "image-data", "data": PIXEL, "mediaType": "image/png"}]
        return {"type": "content", "value": items} if call.image else {"type": "text", "value": call.result}

    messages = [{"role": "system", "content": system}] if system else []
    for number, turn in enumerate(turns):
        if isinstance(turn, User):
            blocks = [{"type": "text", "text": turn.text}, {"type": "image", "image": PIXEL}]
            messages.append({"role": "user", "content": blocks if turn.image else turn.text})
            continue
        if isinstance(turn, Reply):
            signed = {"anthropic": {"signature": f"sig{number}"}}
            blocks = [{"type": "reasoning", "text": turn.thinking, "providerOptions": signed}]
            blocks = blocks * (turn.thinking is not None) + [{"type": "text", "text": turn.text}] * bool(turn.text)
            blocks += [about(c, "tool-call") | {"input": c.arguments} for c in turn.calls]
            messages.append({"role": "assistant", "content": blocks})
        results = [about(c, "tool-result") | {"output": output(c)} for c in answered(turn)]
        messages += [{"role": "tool", "content": results}] * bool(results)
    return {"messages": messages}


SPELLINGS = {
    "openai-chat": openai_chat,
    "anthropic": anthropic,
    "openai-responses": openai_responses,
    "gemini": gemini,
    "agent-framework": agent_framework,
    "langchain": langchain,
    "bedrock-converse": bedrock_converse,
    "pydantic-ai": pydantic_ai,
    "vercel-ai": vercel_ai,
}


def listed(request):
    return next(request[key] for key in ("messages", "input", "contents") if key in request)


def work_session(steps=12, lines=40):
    """An agent reads one module after another, and the user speaks up halfway."""
    turns = [User("Find why the invoice totals are wrong.")]
    for step in range(steps):
        source = "\n".join(f"rate_{step}_{line} = lookup({step * 100 + line})  # OUT" for line in range(lines))
        call = Call(f"call_{step}", "read_file", {"path": f"billing/part_{step}.py"}, source)
        turns.append(Reply(f"Reading part {step}.", (call,)))
        if step == steps // 2:
            turns += [Reply("The first half looks right."), User("Go on, and do not touch the tests.")]
    return turns
