"""Agent loops on the providers' own SDKs. Each keeps the SDK's objects in its history, as the SDKs' guides do."""

import json
from dataclasses import dataclass, field

from support.long_task import INSTRUCTIONS, SCHEMA, TASK, read_report


@dataclass
class _Loop:
    url: str
    model: str
    streamed: bool = False
    key: str = "none"
    headers: dict = field(default_factory=dict)

    def run(self, recall, recall_tool, send=lambda ask, history, fields: ask(history, fields)):
        """`send` stands between the history and the request."""
        history, tools = self.opening(), {"read_report": read_report, "recall": recall}
        with self.client() as client:
            while True:
                response = send(lambda *request: self.ask(client, *request), history, self.fields(recall_tool))
                if not self.go_on(history, response, lambda name, arguments: tools[name](**arguments)):
                    return history

    def opening(self):
        return [{"role": "user", "content": TASK}]

    def client(self):
        from openai import OpenAI

        return OpenAI(base_url=self.url, api_key=self.key, max_retries=0, default_headers=self.headers)


class ChatLoop(_Loop):
    api = "openai-chat"

    def opening(self):
        return [{"role": "system", "content": INSTRUCTIONS}, *super().opening()]

    def fields(self, recall_tool):
        return {"tools": [{"type": "function", "function": {"name": "read_report", "parameters": SCHEMA}}, recall_tool]}

    def ask(self, client, messages, fields):
        if not self.streamed:
            return client.chat.completions.create(model=self.model, messages=messages, **fields)
        from openai.lib.streaming.chat import ChatCompletionStreamState

        state, options = ChatCompletionStreamState(), {"stream": True, "stream_options": {"include_usage": True}}
        for chunk in client.chat.completions.create(model=self.model, messages=messages, **options, **fields):
            state.handle_chunk(chunk)
        return state.current_completion_snapshot

    def go_on(self, history, response, use):
        from openai.types.chat import ChatCompletionMessage

        said = response.choices[0].message.model_dump(include={"role", "content", "tool_calls"}, exclude_none=True)
        history.append(reply := ChatCompletionMessage.model_validate(said))
        for call in reply.tool_calls or ():
            result = use(call.function.name, json.loads(call.function.arguments))
            history.append({"role": "tool", "tool_call_id": call.id, "content": result})
        return reply.tool_calls


class ResponsesLoop(_Loop):
    api = "openai-responses"

    def fields(self, recall_tool):
        read = {"type": "function", "name": "read_report", "parameters": SCHEMA}
        return {"instructions": INSTRUCTIONS, "tools": [read, recall_tool], "store": False}

    def ask(self, client, messages, fields):
        response = client.responses.create(model=self.model, input=messages, stream=self.streamed, **fields)
        return list(response)[-1].response if self.streamed else response

    def go_on(self, history, response, use):
        history += response.output
        calls = [item for item in response.output if item.type == "function_call"]
        for call in calls:
            result = use(call.name, json.loads(call.arguments))
            history.append({"type": "function_call_output", "call_id": call.call_id, "output": result})
        return calls


class MessagesLoop(_Loop):
    api = "anthropic"

    def client(self):
        from anthropic import Anthropic

        url = self.url.removesuffix("/v1")
        return Anthropic(base_url=url, api_key=self.key, max_retries=0, default_headers=self.headers)

    def fields(self, recall_tool):
        tools = [{"name": "read_report", "input_schema": SCHEMA}, recall_tool]
        return {"system": INSTRUCTIONS, "tools": tools, "max_tokens": 500}

    def ask(self, client, messages, fields):
        if not self.streamed:
            return client.messages.create(model=self.model, messages=messages, **fields)
        with client.messages.stream(model=self.model, messages=messages, **fields) as stream:
            return stream.get_final_message()

    def go_on(self, history, response, use):
        history.append({"role": "assistant", "content": response.content})
        calls = [block for block in response.content if block.type == "tool_use"]
        results = [{"type": "tool_result", "tool_use_id": c.id, "content": use(c.name, c.input)} for c in calls]
        if results:
            if isinstance(history[-2]["content"], list):
                del history[-2]["content"][-1]["cache_control"]
            results[-1]["cache_control"] = {"type": "ephemeral"}
            history.append({"role": "user", "content": results})
        return calls


LOOPS = {ChatLoop: "gpt-4o", ResponsesLoop: "gpt-4o", MessagesLoop: "claude-sonnet-4-6"}
