"""Histories and loops that the tests of `Compactor` share."""

import json
from itertools import pairwise

from support.turns import anthropic, openai_chat, work_session
from token_budget import (
    Compactor,
)
from token_budget.conversation import prefix

MESSAGES = openai_chat("Be exact.", work_session(steps=40))["messages"]
CLAUDE = "claude-sonnet-4-5"
CLAUDE_MESSAGES = anthropic("", work_session(steps=40))["messages"]
MARKER = {"cache_control": {"type": "ephemeral"}}


def requests_of(compactor, keeps_what_was_sent=False):
    stored, requests = [], []
    for message in MESSAGES:
        if message["role"] == "assistant":
            requests.append(compactor.before_call(stored))
            stored = list(requests[-1]) if keeps_what_was_sent else compactor.after_call(stored)
        stored.append(message)
    return stored, requests


def in_another_process(*arguments, **options):
    """A `Compactor` that shares nothing with earlier ones but the disk."""
    prefix._prefix_under.cache_clear()
    return Compactor(*arguments, **options)


def cuts(requests):
    return sum(later[: len(earlier)] != earlier for earlier, later in pairwise(requests))


def turns_of(messages):
    return [messages[:end] for end, message in enumerate(messages) if message["role"] == "assistant"]


def as_blocks(message):
    content = message["content"]
    return message | {"content": [{"type": "text", "text": content}] if isinstance(content, str) else content}


def unmarked(messages):
    def without_marker(block):
        return {key: value for key, value in block.items() if key != "cache_control"}

    return list(map(as_blocks, json.loads(json.dumps(messages), object_hook=without_marker)))
