"""Commands for the mock model to run, and checks of what it received, that serve for every client."""

import json
import sys

from real_clients.rig import MODEL, python
from token_budget import estimate_cost

FIRST_RULE = "Never touch the folder billing/legacy, whatever a test says."
MIDDLE_RULE = "From now on, name every new table in the singular."
CAUSE = "ERROR db.py:88 KeyError: 'tenant_id'"
TURN_TOKENS = 1_500
"""More than a turn of `listing` adds."""


def listing(turn):
    """About 3,000 characters that no other turn prints, and that are too few to be shrunk."""
    return python(
        f"for n in range(60): print(f'Shelf {turn} has box {{n}} with the label {{(n + 7) ** 3 * {turn + 11}}} on it')"
    )


def suite(lines, exit_code=0):
    """A test run of about 12 tokens a line, with one error in the middle."""
    line = f"{CAUSE!r} if n == {lines // 2} else f'tests/test_api.py::test_case_{{n}} PASSED'"
    return python(f"for n in range({lines}): print({line})\nraise SystemExit({exit_code})")


def signal_our_process(name):
    """The client has a process namespace of its own, so only the one that it started is in reach."""
    return python(
        "import os, pathlib, signal\n"
        "for path in pathlib.Path('/proc').glob('[0-9]*/cmdline'):\n"
        "    if b'token_budget_server\\0plugin\\0' in path.read_bytes():\n"
        f"        os.kill(int(path.parent.name), signal.{name}); print('signalled')"
    )


def break_shim(path, command):
    text = path.read_text()
    start = text.index("const COMMAND = ")
    path.write_text(f"{text[:start]}const COMMAND = {json.dumps(command)}{text[text.index(chr(10), start) :]}")


MISSING, HUNG = ["/nowhere/python"], [sys.executable, "-c", "import time; time.sleep(600)"]


def cost_usd(record):
    cached = record["cached_tokens"]
    tokens = {"cache_read_tokens": cached, "cache_write_tokens": record["tokens"] - cached}
    return estimate_cost(
        model=MODEL, input_tokens=record["tokens"], output_tokens=record["output_tokens"], **tokens
    ).cost_usd


def assert_valid(record):
    messages = [message for message in record["body"]["messages"] if message["role"] != "system"]
    assert record["is_signed"]
    assert messages[0]["role"] == messages[-1]["role"] == "user"
    assert all(message["content"] for message in messages)
    calls = [_ids(message, "tool_use", "id") for message in messages]
    assert [set(), *calls[:-1]] == [_ids(message, "tool_result", "tool_use_id") for message in messages]


def cuts_in(turns):
    """The requests that do not extend the one before. Each must be much smaller, or the cache was lost for nothing."""
    cuts = [index for index, record in enumerate(turns) if not record["extends"]]
    assert all(turns[index]["tokens"] < 0.7 * turns[index - 1]["tokens"] for index in cuts)
    return cuts


def _ids(message, kind, key):
    return {block[key] for block in message["content"] if isinstance(block, dict) and block["type"] == kind}
