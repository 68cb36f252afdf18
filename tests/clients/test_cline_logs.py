import json
from decimal import Decimal
from pathlib import Path

import pytest

from clients.made_logs import cline_request, cline_session, cline_task, read, result, save, text, use
from token_budget import annotate_groups, check_spend, compact_messages
from token_budget.clients.log import Reported

# Computed by Cline 3.0.76 for the two messages of `cline_session`.
PREFIX_HASH = "sha256:fbb1e2ea79c4445513bc9fe59f3099829233f213e843ae745c117b4736f244b4"
NEXT = {"role": "user", "content": "Next"}


@pytest.fixture
def session(tmp_path):
    return tmp_path / "s/s.messages.json"


@pytest.fixture
def task(tmp_path):
    return save(tmp_path / "api_conversation_history.json", cline_task())


def first_texts(log):
    return [message["content"][0].get("text") for message in log.request["messages"]]


def test_a_session_reads_as_the_request_that_cline_sends(session):
    log = read(
        session,
        cline_session(
            {"role": "user", "content": [{"type": "file", "path": "a.py", "content": "x = 1"}]},
            {"role": "user", "content": "Shown only", "metadata": {"displayOnly": True}},
            {"role": "assistant", "content": [use("c1"), use("c2")]},
            {"role": "user", "content": [{**result("c1", [{"query": "ls", "result": "a.py"}]), "name": "run"}]},
            {"role": "user", "content": [result("c2", "x" * 50_000)]},
        ),
    )
    assert first_texts(log) == [
        "Fix the café menu",
        "Fixed.",
        '<file_content path="a.py">\nx = 1\n</file_content>',
        None,
        None,
    ]
    listing, long = log.request["messages"][-1]["content"]
    assert listing == result("c1", '[{"query":"ls","result":"a.py"}]')
    assert 8_000 < len(long["content"]) < 8_100
    assert (log.request["system"], log.reported) == ("You are Cline.", Reported(900, 1))


def test_a_sessions_input_includes_its_cache_and_its_subagents_are_billed(session):
    helper = cline_session()
    helper["messages"][1]["id"] = "other"
    helper["messages"][1]["metrics"] |= {"inputTokens": 900.0, "cacheReadTokens": "600"}
    save(session.with_name("helper.messages.json"), helper)
    spend = check_spend(transcript=save(session, cline_session()))
    assert (spend.input_tokens, spend.cache_read_tokens, spend.client_cost_usd) == (1_800, 1_200, Decimal("0.0001"))


@pytest.mark.parametrize("tie", [{"source_prefix_hash": PREFIX_HASH}, {"source_last_message_key": "id:m1"}])
def test_a_compaction_replaces_the_prefix_that_it_is_tied_to(session, tie):
    summary = [{"role": "user", "content": "Summary"}]
    save(session.with_name("s.compaction.json"), {"source_message_count": 2, "messages": summary, **tie})
    log = read(session, cline_session(NEXT))
    assert (first_texts(log), len(log.replies), log.reported) == (["Summary", "Next"], 1, None)


def test_a_compaction_of_another_history_is_ignored(session):
    save(session.with_name("s.compaction.json"), {"source_message_count": 2, "source_prefix_hash": PREFIX_HASH})
    edited = cline_session(NEXT)
    edited["messages"][1]["content"] = [text("Changed.")]
    log = read(session, edited)
    assert first_texts(log) == ["Fix the café menu", "Changed.", "Next"]
    assert "another history" in log.problems[0]


def test_a_side_file_that_is_a_link_or_broken_is_reported_and_left_out(task, tmp_path_factory):
    outside = save(tmp_path_factory.mktemp("outside") / "edits.json", [[0, [0, [[0, [[1, "text", ["Secret"], []]]]]]]])
    task.with_name("context_history.json").symlink_to(outside)
    task.with_name("ui_messages.json").write_text("[{")
    log = read(task)
    assert "Secret" not in json.dumps(log.request)
    assert [problem.split()[0] for problem in log.problems[:2]] == ["ui_messages.json", "context_history.json"]


def test_xml_calls_become_calls_and_the_persons_feedback_stays_outside_the_result(task):
    messages = read(task).request["messages"]
    assert messages[3]["content"][0]["input"] == {"path": "a.xml", "content": "<content>x</content>"}
    output, feedback, _ = messages[4]["content"]
    assert "Saved." in str(output["content"])
    assert "Use tabs" in feedback["text"]
    annotated = annotate_groups(transcript=task)
    assert [tool.name for tool in annotated.by_tool] == ["execute_command", "write_to_file"]
    assert annotated.problems == read(task).problems


def test_a_task_compacts_by_cutting_output_and_keeps_what_the_person_said(task):
    compacted = Path(compact_messages(transcript=task, budget_tokens=600).output_path).read_text()
    assert all(words in compacted for words in ("Fix the build", "Use tabs"))
    assert compacted.count("compiled unit") < 40


def test_a_task_takes_its_edits_truncation_usage_and_models_from_the_side_files(task):
    edits = [[1, "text", ["Older"], []], [2, "text", ["[NOTE] Removed"], []]]
    dropped = {"conversationHistoryDeletedRange": [2, 3]}
    models = [{"ts": 0, "model_id": "claude-haiku-4-5"}, {"ts": 102, "model_id": "claude-sonnet-4-5"}]
    save(task.with_name("context_history.json"), [[1, [0, [[0, edits]]]]])
    save(task.with_name("ui_messages.json"), [cline_request(-1, 500), cline_request(3, 700, **dropped)])
    save(task.with_name("task_metadata.json"), {"model_usage": models})
    log = read(task)
    assert first_texts(log)[1:3] == ["[NOTE] Removed", "[write_to_file for 'a.xml'] Result:"]
    assert [reply.model for reply in log.replies] == ["claude-haiku-4-5", "claude-sonnet-4-5"]
    assert log.reported == Reported(700, 3)
    assert check_spend(transcript=task).input_tokens == 1_200
