import json

from real_clients.rig import call
from token_budget import Workspace
from token_budget.conversation.loading import read_client_log

TOOLS = ("count_tokens", "annotate_groups", "check_spend")


def test_cline_gets_whole_replies_about_its_own_conversation(rig):
    rig.cline("Another conversation", [])
    earlier = set(rig.home.glob(".cline/data/sessions/*/*.messages.json"))
    # So many groups that the reply is as long as one gets.
    history = [{"role": role, "content": f'Say "{number}"'} for number in range(400) for role in ("user", "assistant")]
    (rig.project / "history.json").write_text(json.dumps(history))
    steps = [call(f"token-budget__{tool}", transcript="current") for tool in TOOLS]
    run = rig.cline(
        "What fills my context?", [*steps, call("token-budget__annotate_groups", transcript="history.json")]
    )

    *replies, longest = (json.loads(json.loads(result)["content"][0]["text"]) for result in run.results)
    (log,) = set(rig.home.glob(".cline/data/sessions/*/*.messages.json")) - earlier
    assert {reply["transcript"] for reply in replies} == {str(log)}
    assert replies[-1]["cost_usd"] == replies[-1]["client_cost_usd"] > 0
    assert longest["group_count"] == 800


def test_codex_gets_whole_replies_and_its_log_reads_as_what_it_sent(rig):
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
