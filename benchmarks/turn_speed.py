"""CPU time of a `Compactor` turn that makes no cut, on a history of about 200,000 tokens.

python benchmarks/turn_speed.py
"""

import json
import os
import statistics
import tempfile
import time
from importlib.util import find_spec

from token_budget import Compactor

HISTORY_TOKENS = 200_000
TIMED_TURNS = 30
TOOLS = [
    {
        "name": f"tool_{number}",
        "description": "Does one thing well. " * 20,
        "input_schema": {"type": "object", "properties": {name: {"type": "string"} for name in ("path", "query")}},
    }
    for number in range(25)
]


def output(step, lines):
    return "\n".join(f"src/part_{step}/file_{line}.py:{line * 7}: checked {step * line} rows" for line in range(lines))


def chat(step, lines):
    call = {
        "id": f"call_{step}",
        "type": "function",
        "function": {"name": "tool_1", "arguments": f'{{"path":"{step}"}}'},
    }
    return [
        {"role": "assistant", "content": "Next.", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": output(step, lines)},
    ]


def anthropic(step, lines):
    call = {"type": "tool_use", "id": f"toolu_{step}", "name": "tool_1", "input": {"path": str(step)}}
    result = {"type": "tool_result", "tool_use_id": call["id"], "content": output(step, lines)}
    return [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]


def langchain(step, lines):
    from langchain_core.messages import convert_to_messages

    return convert_to_messages(chat(step, lines))


def same_objects(history):
    return history


def parsed_anew(history):
    """As a gateway gets it: fresh JSON, with the cache marker moved to the end."""
    history = json.loads(json.dumps(history))
    history[-1]["content"][-1]["cache_control"] = {"type": "ephemeral"}
    return history


def turn_times_ms(model, step_of, lines, deliver, budget_tokens, fresh):
    def new_compactor():
        return Compactor(model, budget_tokens, conversation=f"{step_of.__name__} {lines} {budget_tokens}")

    history = [{"role": "user", "content": "Check every part."}]
    if step_of is langchain:
        from langchain_core.messages import HumanMessage

        history = [HumanMessage("Check every part.")]
    measure, step = Compactor(model, 10**9), 0
    while not measure.last or measure.last.tokens_after < HISTORY_TOKENS:
        history += step_of(step := step + 1, lines)
        measure.before_call(history, tools=TOOLS)
    compactor, times = new_compactor(), []
    compactor.before_call(deliver(history), tools=TOOLS)
    for _ in range(TIMED_TURNS):
        history += step_of(step := step + 1, lines)
        given, start = deliver(history), time.process_time()
        compactor = new_compactor() if fresh else compactor
        compactor.before_call(given, tools=TOOLS)
        times.append((time.process_time() - start) * 1_000)
        assert not compactor.last.steps
    return len(history), times


def main():
    cases = [
        ("Chat, the same objects", "gpt-4o", chat, same_objects, 10**6, False),
        ("Chat, after a cut to 60,000", "gpt-4o", chat, same_objects, 120_000, False),
        ("Messages, parsed anew", "claude-sonnet-4-6", anthropic, parsed_anew, 10**6, False),
        ("Messages, parsed anew, after a cut", "claude-sonnet-4-6", anthropic, parsed_anew, 120_000, False),
        ("Messages, a new Compactor each turn", "claude-sonnet-4-6", anthropic, parsed_anew, 120_000, True),
    ]
    if find_spec("langchain_core"):
        cases.append(("LangChain objects", "gpt-4o", langchain, same_objects, 10**6, False))
    print(f"{'':40}{'messages':>9}{'median ms':>11}{'90% ms':>9}")
    for label, model, step_of, deliver, budget_tokens, fresh in cases:
        for lines in (50, 10):
            count, times = turn_times_ms(model, step_of, lines, deliver, budget_tokens, fresh)
            print(f"{label:40}{count:9,}{statistics.median(times):11.2f}{statistics.quantiles(times, n=10)[-1]:9.2f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["TOKEN_BUDGET_HOME"]:
        main()
