import pytest

from clients.made_logs import codex_log, counted, gemini_chat, line, qwen_log, read, rollout_line, said, save
from token_budget import annotate_groups, check_spend
from token_budget.clients.log import Reported


@pytest.fixture
def path(tmp_path):
    return tmp_path / "log.jsonl"


def words(log):
    return [item["content"][0]["text"] for item in log.request["input"] if "content" in item]


def prompts(log):
    return [reply.prompt_tokens for reply in log.replies]


def test_a_rollout_reads_without_its_repeats(path):
    log = read(path, codex_log())
    assert (words(log)[1:], prompts(log)) == (["Fix the build", "Fixed."], [1_000, 2_000])
    assert (log.model, log.reported) == ("gpt-5.4", Reported(2_000, 4))
    assert check_spend(transcript=path).cache_read_tokens == 1_500


def test_output_is_as_short_as_codex_sent_it(path):
    output = read(path, codex_log()).request["input"][3]["output"]
    assert (output[:5], output[-3:], len(output) // 100) == ("start", "end", 12)


def test_a_fork_has_its_own_instructions_and_its_parents_reply_ids(path):
    fork = read(path, [rollout_line("session_meta", id="fork", base_instructions={"text": "Explore."}), *codex_log()])
    assert fork.request["instructions"] == "Explore."
    assert fork.replies == read(path, codex_log()).replies


@pytest.mark.parametrize(
    ("payload", "expected"),
    [
        ({"replacement_history": [said("user", "Summary")["payload"]]}, ["Summary"]),
        ({"message": "Summary"}, ["Fix the build", "Summary"]),
    ],
)
def test_a_compaction_replaces_what_came_before(path, payload, expected):
    log = read(path, [*codex_log(), rollout_line("compacted", **payload), counted(3_000, 0)])
    assert (words(log), prompts(log), log.reported) == (expected, [1_000, 2_000], None)


def test_a_rollback_undoes_a_turn_and_the_compaction_in_it(path):
    turn = [
        said("user", "More"),
        rollout_line("compacted", message="Summary"),
        said("assistant", "Done"),
        counted(3_500, 500),
    ]
    log = read(path, [*codex_log(), *turn, rollout_line("event_msg", type="thread_rolled_back", num_turns=1)])
    assert (words(log)[1:], sum(prompts(log)), log.reported) == (["Fix the build", "Fixed."], 3_500, Reported(2_000, 4))


def test_the_reply_on_a_torn_line_is_recovered_from_the_totals(path):
    assert sum(prompts(read(path, [*codex_log(), said("assistant", "Done"), counted(9_000, 4_000)]))) == 9_000


def test_usage_records_are_not_counted_again_with_the_totals(path):
    record = rollout_line("token_usage_record", response_id="resp_1", model="gpt-5.5", usage={"input_tokens": 4_000})
    log = read(path, [*codex_log(), record, record, counted(7_000, 4_000)])
    assert (prompts(log), log.replies[-1].model) == ([1_000, 2_000, 4_000], "gpt-5.5")


def test_a_subagents_rollout_is_billed_with_its_parent(tmp_path):
    spawn = rollout_line("response_item", type="function_call", name="spawn_agent", call_id="c2", arguments="{}")
    for number, parent in ((2, "thread"), (3, "a-stranger")):
        header = rollout_line("session_meta", id=f"child{number}", parent_thread_id=parent)
        name = f"sessions/2026/03/0{number}/rollout-2026-03-0{number}T10-00-00-{number:036}.jsonl"
        save(tmp_path / name, [header, *codex_log(), counted(3_000 + number * 200, number * 200)])
    log = read(tmp_path / f"sessions/2026/03/01/rollout-2026-03-01T10-00-00-{1:036}.jsonl", [*codex_log(), spawn])
    assert (prompts(log), [bool(reply.subagent) for reply in log.replies]) == (
        [1_000, 2_000, 400],
        [False, False, True],
    )


def test_the_first_rollout_format_reads(path):
    lines = [
        {"id": "t", "timestamp": "", "instructions": None},
        {"record_type": "state"},
        said("user", "Hi")["payload"],
    ]
    assert words(read(path, lines)) == ["Hi"]


def test_a_gemini_chat_has_its_results_in_turns_of_their_own(tmp_path):
    log = read(tmp_path / "chat.json", gemini_chat())
    kinds = [(content["role"], *content["parts"][0]) for content in log.request["contents"]]
    assert kinds == [("user", "text"), ("model", "functionCall"), ("user", "functionResponse"), ("model", "text")]
    assert log.reported == Reported(1_100, 3)
    assert annotate_groups(transcript=tmp_path / "chat.json").problems == []
    spend = check_spend(transcript=tmp_path / "chat.json")
    assert (spend.input_tokens, spend.output_tokens) == (2_000, 35)


def test_gemini_lines_are_replayed_with_their_rewinds_and_patches(path):
    header = gemini_chat()
    messages = header.pop("messages")
    patch = {"$patch": {"id": "2", "toolCalls": [{"id": "c1", "result": "masked"}]}}
    log = read(path, [header, *messages[:2], *messages[1:], {"$set": {"lastUpdated": ""}}, {"$rewindTo": "4"}, patch])
    assert log.request["contents"][-1]["parts"][0]["functionResponse"]["response"] == {"output": "masked"}
    assert (len(log.replies), log.reported) == (2, Reported(900, 1))


def test_a_reverted_thread_takes_its_start_from_the_earlier_rollout(tmp_path):
    earlier = save(tmp_path / "sessions/2026/03/01/rollout-2026-03-01T10-00-00-thread.jsonl", codex_log())
    base = {"thread_id": "thread", "end_byte_offset": earlier.stat().st_size}
    save(earlier, [*codex_log(), said("user", "Reverted")])
    lines = [rollout_line("session_meta", id="thread", history_base=base), said("user", "Instead")]
    later = earlier.with_name("rollout-2026-03-01T11-00-00-thread_second.jsonl")
    assert words(read(later, lines))[1:] == ["Fix the build", "Fixed.", "Instead"]
    earlier.unlink()
    assert "not found" in read(later).problems[0]


def test_a_gemini_subagent_is_billed_with_its_parent(tmp_path):
    helper = {"id": "h", "type": "gemini", "tokens": {"input": 70}}
    save(tmp_path / "chats/s/helper.jsonl", [{"sessionId": "helper", "projectHash": "hash"}, helper])
    log = read(tmp_path / "chats/session-1.json", gemini_chat())
    assert [(reply.prompt_tokens, reply.subagent) for reply in log.replies] == [
        (900, None),
        (1_100, None),
        (70, "helper"),
    ]


def test_a_qwen_log_has_its_live_branch_and_bills_each_request_once(path):
    log = read(path, qwen_log())
    assert [(each["role"], len(each["parts"])) for each in log.request["contents"]] == [
        ("user", 1),
        ("model", 2),
        ("user", 2),
        ("model", 1),
    ]
    assert (log.client, prompts(log), log.reported) == ("qwen-code", [900, 500, 1_100], Reported(1_100, 3))
    assert [reply.output_tokens for reply in log.replies] == [10, 10, 10]
    assert annotate_groups(transcript=path).problems == []


def test_qwens_own_compression_replaces_the_history(path):
    summary = [{"role": "user", "parts": [{"text": "Summary"}]}]
    log = read(path, [*qwen_log(), line("9", "8", "system", systemPayload={"compressedHistory": summary})])
    assert (log.request["contents"], log.reported) == (summary, None)
