import json
from pathlib import Path

import pytest

from clients.made_logs import MODEL, boundary, claude_log, line, read, reply, result, save, text, use, user
from token_budget import InputError, Workspace, annotate_groups, check_spend, compact_messages, count_tokens
from token_budget.clients.claude_code.resumable import write_resumable
from token_budget.clients.log import Reported


@pytest.fixture
def path(tmp_path):
    return tmp_path / "s.jsonl"


def words(log):
    contents = (message["content"] for message in log.request["messages"])
    return [content if isinstance(content, str) else content[0].get("text") for content in contents]


def test_the_lines_of_a_reply_are_one_message_with_all_its_results(path):
    log = read(path, claude_log())
    _, _, calls, results, _ = log.request["messages"]
    assert [block["type"] for block in calls["content"]] == ["thinking", "tool_use", "tool_use"]
    assert {block["tool_use_id"] for block in results["content"]} == {"call_1", "call_2"}
    assert (log.model, log.reported) == (MODEL, Reported(3_000, 4))
    assert annotate_groups(transcript=path).problems == []


def test_a_reply_is_billed_once_with_its_final_output(path):
    spend = check_spend(transcript=save(path, claude_log() + claude_log()))
    assert (spend.requests, spend.input_tokens, spend.output_tokens) == (2, 4_000, 90)


def test_results_that_arrive_between_the_calls_of_a_reply_follow_it(path):
    lines = [
        user("u", None, "Go"),
        reply("a1", "u", use("c1"), "msg"),
        user("r1", "a1", [result("c1")]),
        reply("a2", "r1", use("c2"), "msg"),
        user("r2", "a2", [result("c2")]),
    ]
    assert [len(message["content"]) for message in read(path, lines).request["messages"][1:]] == [2, 2]


def test_a_rewound_branch_is_billed_but_not_in_the_context(path):
    lines = [
        user("u1", None, "First"),
        reply("a1", "u1", text("One")),
        user("u2", "a1", "Abandoned"),
        reply("a2", "u2", text("Two"), prompt=9_000),
        user("u3", "a1", "Instead"),
    ]
    log = read(path, lines)
    assert (words(log), len(log.replies), log.reported) == (["First", "One", "Instead"], 2, Reported(1_000, 1))


def test_the_context_starts_at_the_clients_own_compaction(path):
    log = read(path, [*claude_log(), boundary("b"), user("sum", "b", "Summary")])
    assert (words(log), len(log.replies), log.reported) == (["Summary"], 2, None)


@pytest.mark.parametrize("parent", ["sum", "a4"])
@pytest.mark.parametrize(
    "metadata",
    [
        {"preservedMessages": {"anchorUuid": "sum", "uuids": ["a4"]}},
        {"preservedSegment": {"anchorUuid": "sum", "headUuid": "a4", "tailUuid": "a4"}},
    ],
)
def test_messages_that_a_compaction_kept_follow_its_summary_without_their_old_size(path, metadata, parent):
    log = read(path, [*claude_log(), boundary("b", **metadata), user("sum", "b", "Summary"), user("u", parent, "Next")])
    assert (words(log), log.reported) == (["Summary", "Fixed.", "Next"], None)


def test_results_that_the_client_cleared_are_gone(path):
    cleared = line(
        "m", "a4", "system", subtype="microcompact_boundary", microcompactMetadata={"compactedToolIds": ["call_1"]}
    )
    log = read(path, [*claude_log(), cleared])
    assert "compiled unit" not in json.dumps(log.request)
    assert log.reported is None


def test_errors_of_the_client_are_neither_sent_nor_billed(path):
    error = reply("e", "a4", text("API Error"), model="<synthetic>", isApiErrorMessage=True)
    error["message"]["usage"] = {"input_tokens": 0, "output_tokens": 0}
    assert read(path, [*claude_log(), error]).request == read(path, claude_log()).request
    assert len(read(path, [*claude_log(), error]).replies) == 2


def test_a_prompt_typed_during_a_turn_is_in_the_context(path):
    queued = line("q", "a4", "attachment", attachment={"type": "queued_command", "prompt": "Use tabs"})
    assert words(read(path, [*claude_log(), queued]))[-1] == "Use tabs"


def test_the_logged_system_prompt_and_tools_are_in_the_request(path):
    shape = {"system": [text("Be brief.")], "tools": [{"name": "Bash", "input_schema": {"type": "object"}}]}
    assert read(path, [{"type": "api-request-shape", "shape": shape}, *claude_log()]).request.items() >= shape.items()


def test_subagents_are_billed_once_wherever_their_lines_are(path):
    def by_subagent(uuid):
        return reply(uuid, None, text("Found it"), isSidechain=True, agentId="helper")

    side_call = [
        line("c1", None, "attachment", attachment={"type": "model_call", "sent": {"model": "claude-haiku-4-5"}}),
        line("c2", "c1", "attachment", attachment={"type": "model_call", "came": {"usage": {"input_tokens": 70}}}),
    ]
    own_file = save(path.with_suffix("") / "subagents/agent-helper.jsonl", [by_subagent("x"), by_subagent("y")])
    save(path.with_suffix("") / "subagents/model-calls/calls.jsonl.record", side_call)
    copied = line("p", "a4", "progress", data={"type": "agent_progress", "message": by_subagent("x")})
    log = read(path, [*claude_log(), copied, by_subagent("z")])
    assert {each.id.partition(":")[0] for each in log.replies if each.subagent} == {"msg_x", "msg_y", "msg_z", "c2"}
    assert log.replies[-1].model == "claude-haiku-4-5"
    assert "Found it" not in words(log)
    assert words(read(own_file)) == ["Found it"]


def test_a_torn_line_is_reported_and_the_history_before_it_stays(path):
    lines = (
        save(path, [user("u1", None, "First"), user("u2", "u1", "Torn"), user("u3", "u2", "Last")])
        .read_text()
        .split("\n")
    )
    path.write_text("\n".join([lines[0], lines[1][:40], lines[2]]))
    log = read(path)
    assert words(log) == ["First", "Last"]
    assert "line 2" in log.problems[0]


def test_parents_in_a_circle_end_the_walk(path):
    assert words(read(path, [user("a", "b", "One"), user("b", "a", "Two")])) == ["One", "Two"]


def test_a_resumable_conversation_reads_back_as_the_compacted_history(path, scratch_home):
    original = save(path, claude_log(cwd="/elsewhere")).read_bytes()
    compacted = compact_messages(transcript=path, budget_tokens=400, resumable=True, workspace=Workspace(path.parent))
    (created,) = scratch_home.glob(".claude/projects/*/*.jsonl")
    log = read(created)
    assert compacted.resume == f"claude --resume {created.stem}"
    assert log.request["messages"] == json.loads(Path(compacted.output_path).read_text())["messages"]
    assert (log.replies, log.reported) == ([], None)
    assert {record["cwd"] for record in log.records} == {str(path.parent)}
    assert log.records[1]["attachment"] == {"type": "date"}
    assert path.read_bytes() == original
    assert created.stat().st_mode & 0o077 == 0


def test_only_claude_code_can_resume(path):
    log = read(path, [{"type": "session_meta", "payload": {}}])
    with pytest.raises(InputError, match="Only Claude Code"):
        write_resumable(path, log, [], Workspace())


def test_after_a_mods_compaction_the_context_is_the_lines_that_it_logged_again(path):
    def again(uuid, parent, block, message_id):
        kept = reply(uuid, parent, block, message_id)
        kept["message"]["usage"] = {"input_tokens": 0, "output_tokens": 0}
        return kept

    lines = [
        *claude_log(),
        boundary("b"),
        user("k1", "b", "Note"),
        again("k2", "k1", use("call_1"), "msg_1"),
        again("k3", "k2", use("call_2"), "msg_1"),
        user("k4", "a2", [result("call_1", "Cut short")]),
        user("k5", "a3", [result("call_2")]),
        again("k6", "k5", text("Fixed."), "msg_a4"),
    ]
    log = read(path, lines)
    assert [len(message["content"]) for message in log.request["messages"][1:]] == [2, 2, 1]
    assert (words(log)[0], len(log.replies), log.reported) == ("Note", 2, None)
    assert "compiled unit" not in json.dumps(log.request)
    assert read(path, [*lines, reply("n", "k6", text("More"), prompt=500)]).reported == Reported(500, 4)


def test_a_rewind_to_before_a_compaction_brings_the_old_history_back(path):
    log = read(path, [*claude_log(), boundary("b"), user("sum", "b", "Summary"), user("u", "a4", "Instead")])
    assert (words(log)[0], words(log)[-1]) == ("Fix the build", "Instead")


@pytest.mark.parametrize("logged", ["claude-sonnet-4-5-20250929", "claude-sonnet-4-5"])
def test_another_name_for_the_logs_model_keeps_the_reported_size(path, logged):
    save(path, claude_log())
    path.write_text(path.read_text().replace(MODEL, logged))
    own = count_tokens(transcript=path)
    for name in ("Sonnet 4.5", "anthropic/claude-sonnet-4.5", "claude-sonnet-4-5@20250929"):
        assert count_tokens(transcript=path, model=name).tokens == own.tokens
    assert count_tokens(transcript=path, model="claude-sonnet-4-6").tokens != own.tokens
