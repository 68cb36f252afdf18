"""The Cline plugin's events, answered in process."""

import json

import pytest

from support.endpoint import SUMMARY, summary_endpoint
from token_budget import Workspace
from token_budget.conversation.live.cline import ClinePlugin

RULE = "Never touch billing/legacy."


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "config.toml").write_text("[live]\nbudget_tokens = 12_000\ntarget_tokens = 6_000")
    return Workspace(tmp_path, tmp_path, archive=True)


def ask(plugin, event, **fields):
    return plugin.reply({"event": event, "session": {"id": "id", "project": "."}, **fields})


def step(turn):
    """Two parallel calls, whose results Cline keeps in a message each."""
    calls = [{"toolCallId": f"c{turn}{side}", "toolName": "run_commands"} for side in "ab"]
    parts = [{"type": "reasoning", "text": "Unsigned"}, *({"type": "tool-call", "input": {}, **call} for call in calls)]
    yield {"id": f"m{turn}", "role": "assistant", "content": parts, "modelInfo": {"id": "claude-sonnet-5-5"}}
    for call in calls:
        output = [{"query": "ls", "result": "\n".join(f"Shelf {call['toolCallId']} has box {n**3}" for n in range(40))}]
        yield {"id": call["toolCallId"], "role": "tool", "content": [{"type": "tool-result", "output": output, **call}]}


def sent(plugin, stored, start):
    reply = ask(plugin, "history", agent="a", is_main=True, start=start, messages=stored[start:], cost_usd=0)
    assert "notice" not in reply
    answer = json.loads(json.dumps(reply["answer"]))
    return [*answer["head"], *stored[answer["rest"] :]]


def test_the_prefix_changes_only_at_cuts_and_survives_a_new_process(workspace):
    plugin, cuts = ClinePlugin(workspace), 0
    stored = [{"id": "m", "role": "user", "content": [{"type": "text", "text": RULE}]}]
    before = sent(plugin, stored, 0)
    for turn in range(30):
        stored += step(turn)
        now = sent(plugin, stored, len(stored) - 3)
        cuts += now[: len(before)] != before
        parts = [part for message in now for part in message["content"]]
        calls, results = ([part for part in parts if part["type"] == kind] for kind in ("tool-call", "tool-result"))
        assert [part["toolCallId"] for part in calls] == [part["toolCallId"] for part in results]
        assert {part["toolName"] for part in results} == {"run_commands"}
        assert now[0] == stored[0] and now[-1]["content"][-1] == stored[-1]["content"][0]
        before = now
    assert 2 <= cuts <= 8
    assert sent(ClinePlugin(workspace), stored, 0) == before


def test_a_failure_is_told_once_and_changes_nothing(workspace):
    plugin = ClinePlugin(workspace)
    assert "another version" in ask(plugin, "unheard of")["notice"]
    assert ask(plugin, "unheard of") == {"is_capped": False}


def test_each_commands_output_is_judged_by_its_own_command(workspace):
    log = "".join("ERROR no tenant\n" if n == 900 else f"tests/test_api.py::test_{n} PASSED\n" for n in range(1_200))
    output = [{"query": command, "result": log, "success": True} for command in ("pytest", "cat out.txt")]
    fields = {"tool": "run_commands", "input": {"commands": ["pytest", "cat out.txt"]}, "result": {"output": output}}
    tested, printed = ask(ClinePlugin(workspace), "result", **fields)["answer"]["output"]
    assert "ERROR no tenant" in tested["result"] and len(tested["result"]) < 2_000
    assert printed == output[1]


@pytest.mark.parametrize(
    ("setting", "is_asked"), [("", True), ("live.summary = false", False), ("run_cap_usd = 0.0001", False)]
)
def test_the_summarizer_is_asked_unless_it_is_off_or_would_pass_a_cap(workspace, setting, is_asked):
    stored = [{"id": "m", "role": "user", "content": [{"type": "text", "text": RULE}]}]
    stored += (message for turn in range(20) for message in step(turn))
    with summary_endpoint() as endpoint:
        summarizer = f'[summarizer]\nbase_url = "http://127.0.0.1:{endpoint.server_port}/v1"\nmodel = "gpt-4o-mini"'
        workspace.config_path.write_text(f"live.budget_tokens = 12_000\n{setting}\n{summarizer}")
        messages = sent(ClinePlugin(workspace), stored, 0)
    assert len(json.dumps(messages)) < len(json.dumps(stored)) / 2
    assert bool(endpoint.requests) == (SUMMARY in json.dumps(messages)) == is_asked
