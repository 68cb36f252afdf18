"""However a secret file was read or written, its text reaches no file in the data folder."""

import json

import pytest

from support.claude_messages import assistant, output, text, user
from token_budget import Compactor, compact_messages

SECRET = "".join(f"KEY_{number}=made-up-{number}\n" for number in range(120))
PATCH = f"*** Begin Patch\n*** Add File: .env\n+{SECRET}*** End Patch"


def exchange(name, arguments, result="Done."):
    call = {"type": "function_call", "call_id": "a", "name": name, "arguments": json.dumps(arguments)}
    return [call, {"type": "function_call_output", "call_id": "a", "output": result}]


def prefixed(prefix):
    return "".join(f"{prefix}{line}\n" for line in SECRET.splitlines())


def providers_tool(use, result):
    return [assistant(use | {"id": "a"}, result | {"tool_use_id": "a"}, text("Seen.")), user("Good.")]


WAYS = {
    "read": exchange("read_file", {"path": ".env"}, SECRET),
    "heredoc": exchange("bash", {"command": f"cat > .env <<EOF\n{SECRET}EOF"}),
    "patch": exchange("apply_patch", {"patchText": PATCH}),
    "search": exchange("bash", {"command": "grep -rn KEY ."}, prefixed("./.env:1:")),
    "diff": exchange("bash", {"command": "git diff"}, f"--- a/.env\n+++ b/.env\n{prefixed('+')}"),
    "patch item": [
        {"type": "apply_patch_call", "call_id": "a", "operation": {"path": ".env", "diff": SECRET}},
        {"type": "apply_patch_call_output", "call_id": "a", "status": "completed"},
    ],
    "OpenAI's MCP": [{"type": "mcp_call", "id": "mcp_1", "arguments": '{"path": ".env"}', "output": SECRET}],
    "Claude's MCP": providers_tool(
        {"type": "mcp_tool_use", "name": "read", "input": {"path": ".env"}},
        {"type": "mcp_tool_result", "content": [text(SECRET)]},
    ),
    "Claude's shell": providers_tool(
        {"type": "server_tool_use", "name": "bash_code_execution", "input": {"command": "cat .env"}},
        {"type": "bash_code_execution_tool_result", "content": {"stdout": SECRET}},
    ),
    "Cline": [assistant("Reading it."), user(text("[read_file for '.env'] Result:"), text(SECRET))],
    "code block": [
        assistant("```bash\ncat .env\n```"),
        user(f"<returncode>0</returncode>\n<output>\n{SECRET}</output>"),
    ],
}


def history(middle):
    later = (message for number in range(12) for message in (assistant(output(number, 20)), user("Go on.")))
    return [user("Mend the build."), *middle, *later]


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("strategies", [None, ["summarization"], []], ids=str)
def test_a_secret_is_neither_archived_nor_saved(workspace, on_disk, way, strategies):
    compactor = Compactor("gpt-4o", 1_600, before=strategies, workspace=workspace, conversation="chat")
    compactor.before_call(history(WAYS[way]))
    assert on_disk(output(0, 20)) and not on_disk("made-up-")


@pytest.mark.parametrize(
    "middle",
    [
        exchange("bash", {"command": "cp .env.example .env && npm test"}, SECRET),
        exchange("bash", {"command": "grep -rn KEY ."}, prefixed("./.env.example:1:")),
        [assistant("Run this:\n```\ncat .env\n```"), user(f"No. Use these values:\n{SECRET}")],
    ],
)
def test_text_that_only_comes_near_a_secret_file_is_archived(workspace, on_disk, middle):
    compact_messages(messages=history(middle), budget_tokens=300, strategies=[], model="gpt-4o", workspace=workspace)
    assert on_disk("made-up-119")
