"""An agent loop that stays inside a token budget and a spend cap.

    OPENAI_API_KEY=... python examples/agent_loop.py "What does this project do?"

It needs the `openai` package, and lets the model read files below the working directory.
"""

import json
import sys
from pathlib import Path

from openai import BadRequestError, OpenAI

from token_budget import CapReachedError, Compactor, TokenBudgetError, Workspace, read_excerpt

MODEL = "gpt-4o-mini"
READ_EXCERPT = {
    "name": "read_excerpt",
    "description": "Read a file, or the parts of it that match query.",
    "parameters": {
        "type": "object",
        "properties": {"path": {"type": "string"}, "query": {"type": "string"}},
        "required": ["path"],
    },
}


def run_tool(call, tools):
    try:
        return tools[call.function.name](**json.loads(call.function.arguments))
    except (TokenBudgetError, ValueError, KeyError, TypeError) as error:
        return f"Error: {error}"


def run_agent(client, task, budget_tokens=20_000, cap_usd=0.50):
    compactor = Compactor(MODEL, budget_tokens, archive=True, run_cap_usd=cap_usd)
    workspace = Workspace(roots=(Path.cwd(),))
    tools = {"read_excerpt": lambda **given: read_excerpt(**given, workspace=workspace), "recall": compactor.recall}
    request = {
        "tools": [{"type": "function", "function": READ_EXCERPT}, compactor.recall_tool()],
        "max_completion_tokens": 1_000,
    }
    history = [{"role": "user", "content": task}]
    while True:
        try:
            messages = compactor.before_call(history, **request)
        except CapReachedError as stop:
            return f"Stopped: {stop}"
        try:
            completion = client.chat.completions.create(model=MODEL, messages=messages, **request)
        except BadRequestError as error:
            if error.code != "context_length_exceeded":
                raise
            completion = client.chat.completions.create(model=MODEL, messages=compactor.cut_deeper(), **request)
        compactor.record_usage(completion)
        history.append(reply := completion.choices[0].message)
        if not reply.tool_calls:
            return reply.content
        history += [{"role": "tool", "tool_call_id": c.id, "content": run_tool(c, tools)} for c in reply.tool_calls]


if __name__ == "__main__":
    print(run_agent(OpenAI(), sys.argv[1]))
