import json
import subprocess
import sys

import pytest

from clients.made_logs import claude_log, reply, save, text
from token_budget import Workspace, recall
from token_budget.core.markers import HANDLE
from token_budget_server.plugins.hook import answer_event

CAUSE = "ERROR db.py:88 KeyError: 'tenant_id'"
LONG = "\n".join(CAUSE if number == 700 else f"tests/test_api.py::test_{number} PASSED" for number in range(1_000))
OURS = "mcp__plugin_token-budget_token-budget__"


class Client:
    def __init__(self, folder):
        self.folder = folder
        self.log = save(folder / "s.jsonl", claude_log())

    @property
    def workspace(self):
        return Workspace(self.folder, self.folder, archive=True)

    def event(self, name, tool="Bash", arguments=None, **fields):
        call = {"tool_name": tool, "tool_input": arguments or {"command": "pytest"}}
        return {"hook_event_name": name, "transcript_path": str(self.log), **call, **fields}

    def ask(self, *event, **fields):
        return answer_event(self.event(*event, **fields), self.workspace)

    def output(self, response, *call):
        answer = self.ask("PostToolUse", *call, tool_response=response)
        return answer and answer["hookSpecificOutput"]["updatedToolOutput"]

    def spend(self, name, output_tokens, path=None):
        (path or self.log).parent.mkdir(parents=True, exist_ok=True)
        with (path or self.log).open("a") as log:
            print(json.dumps(reply(name, "a4", text("More"), output=output_tokens)), file=log)

    def recalled(self, excerpt):
        return recall(handle=HANDLE.search(excerpt)[0], budget_tokens=100_000, workspace=self.workspace)


@pytest.fixture
def client(tmp_path):
    return Client(tmp_path)


def bash(stdout, **fields):
    return {"stdout": stdout, "stderr": "", "interrupted": False, **fields}


def test_long_output_becomes_an_excerpt_in_the_same_shape_and_stays_in_recall(client):
    output = client.output(bash(LONG))
    assert output == bash(output["stdout"])
    assert CAUSE in output["stdout"]
    assert len(output["stdout"]) < len(LONG) / 10
    assert LONG in client.recalled(output["stdout"])


def test_the_whole_of_what_the_client_cut_is_read_but_only_from_its_own_folder(client):
    saved = client.folder / "s/tool-results/out.txt"
    saved.parent.mkdir(parents=True)
    for path in (saved, client.folder / "private.txt"):
        path.write_text(LONG)
    output = client.output(bash(LONG[:20_000], persistedOutputPath=str(saved)))
    assert CAUSE in output["stdout"]
    assert "persistedOutputPath" not in output
    notice = "Error: result (9 characters) exceeds maximum allowed tokens. Output has been saved to {}.\nFormat: text"
    assert CAUSE in client.output(notice.format(saved), "mcp__other__fetch")
    assert client.output(notice.format(client.folder / "private.txt"), "mcp__other__fetch") is None


def test_an_mcp_results_images_stay(client):
    image = {"type": "image", "source": {}}
    excerpt, kept = client.output([text(LONG), image], "mcp__other__fetch")
    assert (CAUSE in excerpt["text"], kept) == (True, image)


@pytest.mark.parametrize(
    ("tool", "arguments", "response"),
    [
        ("Bash", {"command": "pytest"}, bash(LONG[:4_500])),
        ("Bash", {"command": "cd src && sed -n 1,900p app.py"}, bash(LONG)),
        ("Bash", {"command": "git -C src diff main"}, bash(LONG)),
        ("Read", {"file_path": "app.py"}, {"file": {"content": LONG}}),
        ("mcp__files__read_multiple_files", {"paths": ["app.py"]}, [text(LONG)]),
        ("mcp__budget__recall", {"query": "x"}, LONG),
    ],
    ids=range(6),
)
def test_short_output_file_reads_and_our_own_replies_stay_exact(client, tool, arguments, response):
    assert client.output(response, tool, arguments) is None


def test_output_passes_through_when_the_archive_is_off(client):
    client.workspace.config_path.write_text("archive.enabled = false")
    assert client.output(bash(LONG)) is None


def test_current_is_replaced_by_the_log_that_the_client_names(client):
    answer = client.ask("PreToolUse", OURS + "annotate_groups", {"transcript": "current", "model": "m"})
    assert answer["hookSpecificOutput"] == {
        "hookEventName": "PreToolUse",
        "updatedInput": {"transcript": str(client.log), "model": "m"},
    }


@pytest.mark.parametrize("where", ["s.jsonl", "s/subagents/agent-1.jsonl"])
def test_work_stops_as_soon_as_the_log_passes_the_cap(client, where):
    client.workspace.config_path.write_text("run_cap_usd = 1")
    for number in range(3):
        assert client.ask("PreToolUse") is None
        client.spend(f"m{number}", 40_000, client.folder / where)  # $0.40 each.
    answer = client.ask("PreToolUse")
    assert (answer["continue"], answer["hookSpecificOutput"]["permissionDecision"]) == (False, "deny")
    assert "cap of $1" in client.ask("UserPromptSubmit", prompt="Go on")["reason"]


def test_only_a_prompt_that_asks_for_a_cap_sets_one(client):
    client.spend("m", 40_000)
    assert client.ask("UserPromptSubmit", prompt="Why does 'stop me at $0.10' fail?") is None
    assert "stops at $0.10" in client.ask("UserPromptSubmit", prompt="Stop me at $0.10")["reason"]
    assert client.ask("PreToolUse")["continue"] is False
    client.ask("UserPromptSubmit", prompt="/token-budget:cap 5")
    assert client.ask("PreToolUse") is None


def test_a_conversation_without_a_log_yet_goes_ahead(client):
    client.log.unlink()
    assert client.ask("UserPromptSubmit", prompt="Hello") is None


def run_command(client, event, monkeypatch):
    monkeypatch.setenv("TOKEN_BUDGET_HOME", str(client.folder))
    command = [sys.executable, "-X", "importtime", "-m", "token_budget_server", "hook"]
    return subprocess.run(command, input=json.dumps(event), text=True, capture_output=True)


def test_a_call_with_nothing_to_do_loads_nothing_heavy(client, monkeypatch):
    done = run_command(client, client.event("PostToolUse", tool_response=bash("ok")), monkeypatch)
    assert (done.returncode, done.stdout) == (0, "")
    assert "plugins.hook" in done.stderr
    assert "pydantic" not in done.stderr
    assert "genai_prices" not in done.stderr


def test_a_failure_changes_nothing_and_does_not_block(client, monkeypatch):
    (client.folder / "archive.sqlite3").mkdir()
    done = run_command(client, client.event("PostToolUse", tool_response=bash(LONG)), monkeypatch)
    assert (done.returncode, done.stdout) == (1, "")
    assert "changed nothing" in done.stderr
