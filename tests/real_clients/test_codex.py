import json

from real_clients.rig import call
from token_budget import Workspace
from token_budget.conversation.loading import read_client_log

TOOLS = ("count_tokens", "annotate_groups", "check_spend")


def test_codex_gets_whole_replies_and_its_log_reads_as_what_it_sent(rig):
    rig.command("install", "codex")
    run = rig.codex(
        "What fills my context?", [call(f"mcp__token_budget.{tool}", transcript="current") for tool in TOOLS]
    )
    (path,) = rig.home.glob(".codex/sessions/*/*/*/*.jsonl")
    assert {json.loads(result.partition("Output:")[2])["transcript"] for result in run.results} == {str(path)}

    _, log = read_client_log(path, Workspace())
    instructions, *items = run.requests[-1]["input"]
    assert log.request["instructions"][:1_000] == instructions["content"][0]["text"][:1_000]  # It trims later parts.
    assert log.request["input"][: log.reported.messages] == items
    assert len(log.replies) == len(run.requests)
