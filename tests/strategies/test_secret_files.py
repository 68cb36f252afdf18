"""What a call read from a secret file, or wrote to one, is never archived, quoted or sent to a summarizer."""

import json

import pytest

from support.coding_runs import session, source
from support.turns import Call, Reply, openai_chat
from token_budget import Workspace, compact_messages
from token_budget.core.markers import HANDLE
from token_budget.store.archive import Archive

CONTENT = f"API_KEY=key_4417_secret\n{source('setting', 40)}"
CALLS = [
    Call("secret", "run", {"command": "cat .env"}, CONTENT),
    Call("secret", "read_file", {"path": "deploy/.env.production"}, CONTENT),
    Call("secret", "write_file", {"path": ".env", "content": CONTENT}, "Written."),
]
CHAINS = [
    {"type": "distill", "focus": "API_KEY"},
    {"type": "sliding_window", "keep_last_groups": 2},
    {"type": "truncate_tool_results", "max_tokens": 50},
    "mask_tool_results",
    "tool_result_compaction",
    "summarization",
]


def compacted(call, strategy, **arguments):
    messages = openai_chat(None, session(Reply(calls=(call,))))["messages"]
    return compact_messages(messages=messages, model="gpt-4o", strategies=[strategy], archive=True, **arguments)


@pytest.mark.parametrize("strategy", CHAINS)
@pytest.mark.parametrize("call", CALLS)
def test_a_secret_reaches_no_archive_note_or_summarizer(call, strategy):
    sent = []
    for summarizer in (None, lambda instructions, text: sent.append(text) or "Done."):
        reply = compacted(call, strategy, summarizer=summarizer)
        archived = [Archive(Workspace()).fetch(handle).text for handle in HANDLE.findall(json.dumps(reply.to_json()))]
        notes = [message["content"] for message in reply.messages if message["role"] == "user"]
        assert archived
        assert "key_4417" not in str([archived, notes, sent])


def test_the_marker_says_to_read_it_again():
    [marker] = [
        m["content"] for m in compacted(CALLS[0], "mask_tool_results").messages if m.get("tool_call_id") == "secret"
    ]
    assert marker == "[41 lines cut; secret files are not archived, so read it again]"
