import asyncio
import json
import re
import subprocess
import sys
import threading
from copy import deepcopy
from itertools import pairwise
from random import Random

import pytest

from support import provider_rules
from support.turns import anthropic, openai_chat, work_session
from token_budget import (
    CannotFitError,
    CapReachedError,
    Compactor,
    InputError,
    Workspace,
    check_spend,
    count_tokens,
    recall,
)
from token_budget.conversation import prefix
from token_budget.conversation.prefix import Turn
from token_budget.integrations.conversations import Conversations
from token_budget.spend.runs import RunGuard
from token_budget.store.project_files import purge_files

MESSAGES = openai_chat("Be exact.", work_session(steps=40))["messages"]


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


def test_the_prefix_is_stable_between_rare_large_cuts():
    stored, requests = requests_of(Compactor("gpt-4o", budget_tokens=8_000))
    assert stored == MESSAGES
    assert max(count_tokens(messages=request, model="gpt-4o").tokens for request in requests) <= 8_000
    assert 3 <= cuts(requests) <= 5
    assert cuts(requests_of(Compactor("gpt-4o", budget_tokens=8_000, target_tokens=8_000))[1]) > 20


def test_a_caller_may_keep_only_what_was_sent():
    assert (
        requests_of(Compactor("gpt-4o", 8_000), keeps_what_was_sent=True)[1]
        == requests_of(Compactor("gpt-4o", 8_000))[1]
    )


def test_the_chain_for_the_stored_history_leaves_the_requests_alone():
    stored, requests = requests_of(Compactor("gpt-4o", 8_000, after=["mask_tool_results"]))
    assert requests == requests_of(Compactor("gpt-4o", 8_000))[1]
    assert stored[3]["content"] == "[40 lines cut]"


def test_a_changed_past_is_taken_as_it_is():
    compactor = Compactor("gpt-4o", 2_000)
    compactor.before_call(MESSAGES)
    assert compactor.before_call(MESSAGES[:4]) == MESSAGES[:4]


def test_the_rest_of_the_request_counts():
    request = anthropic("Be exact. " * 300, work_session())
    compactor = Compactor("claude-sonnet-4-5", 3_000, target_tokens=3_000)
    sent = compactor.before_call(request["messages"], system=request["system"])
    assert count_tokens(request=request | {"messages": sent}, model="claude-sonnet-4-5").tokens <= 3_000
    assert compactor.last.saving.break_even_turn >= 1


CLAUDE = "claude-sonnet-4-5"
CLAUDE_MESSAGES = anthropic("", work_session(steps=40))["messages"]
MARKER = {"cache_control": {"type": "ephemeral"}}


def turns_of(messages):
    return [messages[:end] for end, message in enumerate(messages) if message["role"] == "assistant"]


def as_blocks(message):
    content = message["content"]
    return message | {"content": [{"type": "text", "text": content}] if isinstance(content, str) else content}


def unmarked(messages):
    def without_marker(block):
        return {key: value for key, value in block.items() if key != "cache_control"}

    return list(map(as_blocks, json.loads(json.dumps(messages), object_hook=without_marker)))


@pytest.mark.parametrize("chain", [None, ["mask_tool_results"]])
@pytest.mark.parametrize("seed", range(3))
def test_markers_and_the_spelling_of_content_may_change_on_every_turn(seed, chain):
    plain, restless, chance = (
        Compactor(CLAUDE, 8_000, before=chain),
        Compactor(CLAUDE, 8_000, before=chain),
        Random(seed),
    )
    for history in turns_of(CLAUDE_MESSAGES):
        given = [as_blocks(message) if chance.random() < 0.5 else message for message in deepcopy(history)]
        for index in {chance.randrange(len(given)), len(given) - 1}:
            given[index] = as_blocks(given[index])
            given[index]["content"][-1].update(MARKER)
        sent = restless.before_call(given)
        assert unmarked(sent) == unmarked(plain.before_call(history))
        assert 1 <= json.dumps(sent).count("cache_control") <= 2
        assert "cache_control" in sent[-1]["content"][-1]


def test_markers_that_the_caller_puts_on_our_messages_do_not_pile_up():
    compactor = Compactor(CLAUDE, 8_000, before=["mask_tool_results"])
    for history in turns_of(CLAUDE_MESSAGES):
        sent = compactor.before_call(history)
        assert "cache_control" not in json.dumps(sent)
        for message in sent:
            if message not in history:
                message["content"][-1].update(MARKER)


@pytest.mark.parametrize("after", [(), ["mask_tool_results"]])
def test_new_objects_and_workers_that_take_turns_send_what_one_object_would(after):
    def through_storage(compactor_for):
        stored, requests = [], []
        for message in MESSAGES:
            if message["role"] == "assistant":
                compactor = compactor_for(len(requests))
                requests.append(compactor.before_call(stored))
                stored = json.loads(json.dumps(compactor.after_call(stored), sort_keys=True))
            stored.append(message)
        return requests

    expected = requests_of(Compactor("gpt-4o", 8_000))[1]
    assert through_storage(lambda _: Compactor("gpt-4o", 8_000, after=after, conversation="web")) == expected
    workers = [in_another_process("gpt-4o", 8_000, after=after, conversation="pool") for _ in range(3)]
    assert through_storage(lambda turn: workers[turn % 3]) == expected


def test_another_process_carries_on():
    *_, last = requests_of(Compactor("gpt-4o", 8_000, conversation="chat 1/2"))[1]
    program = """import json, sys, token_budget
compactor = token_budget.Compactor("gpt-4o", 8_000, conversation="chat 1/2")
print(json.dumps(compactor.before_call(json.load(sys.stdin))))"""
    history = turns_of(MESSAGES)[-1]
    done = subprocess.run([sys.executable, "-c", program], input=json.dumps(history), text=True, capture_output=True)
    assert json.loads(done.stdout) == last != Compactor("gpt-4o", 8_000).before_call(history)


def test_only_a_named_conversation_is_kept_on_disk_and_a_damaged_file_costs_one_cut():
    folder = Workspace().data_folder
    expected = Compactor("gpt-4o", 8_000).before_call(MESSAGES)
    assert not folder.exists()
    Compactor("gpt-4o", 8_000, conversation="a").before_call(MESSAGES)
    (path,) = folder.rglob("*.json")
    path.write_text("{")
    assert in_another_process("gpt-4o", 8_000, conversation="a").before_call(MESSAGES) == expected


def test_a_new_object_in_the_same_process_counts_only_the_new_messages():
    counted = []

    def tokenizer(text):
        counted.append(text)
        return len(text) // 4

    Compactor("gpt-4o", 10**6, conversation="a", tokenizer=tokenizer).before_call(MESSAGES)
    counted.clear()
    history = [*deepcopy(MESSAGES), {"role": "user", "content": "And now?"}]
    assert Compactor("gpt-4o", 10**6, conversation="a", tokenizer=tokenizer).before_call(history) == history
    assert "And now?" in counted and len(counted) < 5


def test_after_a_purge_the_history_is_cut_anew_so_that_its_handles_work():
    compactor = Compactor("gpt-4o", 8_000, conversation="a", archive=True)
    compactor.before_call(MESSAGES)
    purge_files(Workspace(), all_projects=False)
    compactor.before_call(MESSAGES)
    assert compactor.last.steps


def test_subagents_under_one_name_each_keep_their_cut():
    histories = [[MESSAGES[0], {"role": "user", "content": f"Part {part}."}, *MESSAGES[2:]] for part in range(8)]
    for is_first_round in (True, False):
        for history in histories:
            compactor = in_another_process("gpt-4o", 8_000, conversation="team")
            compactor.before_call(history)
            assert bool(compactor.last.steps) == is_first_round


def test_a_call_that_is_cancelled_while_it_reserves_holds_no_money(monkeypatch):
    reserving, cancelled, reserve = threading.Event(), threading.Event(), RunGuard.reserve

    def slowly(*arguments, **options):
        reserving.set()
        cancelled.wait(60)
        return reserve(*arguments, **options)

    class Observed(Compactor):
        def before_call(self, *arguments):
            try:
                return super().before_call(*arguments)
            finally:
                ended.set()

    async def cancel():
        task = asyncio.create_task(Observed("gpt-4o", 8_000, conversation="a", run_cap_usd=1).abefore_call(MESSAGES))
        await asyncio.to_thread(reserving.wait, 60)
        task.cancel()
        await asyncio.wait([task])
        cancelled.set()
        assert await asyncio.to_thread(ended.wait, 60)

    ended = threading.Event()
    monkeypatch.setattr(RunGuard, "reserve", slowly)
    asyncio.run(cancel())
    assert check_spend(run="a", run_cap_usd=1).remaining_usd == 1


def test_bytes_in_a_changed_message_survive_the_disk():
    image = {"inline_data": {"mime_type": "image/png", "data": b"\x89PNG\xff"}}
    history = [{"role": "user", "parts": [{"text": "Look."}]}]
    for number in range(8):
        result = {"function_response": {"name": "read", "response": {"output": f"line {number}\n" * 300}}}
        history.append({"role": "model", "parts": [{"function_call": {"name": "read", "args": {"n": number}}}]})
        history.append({"role": "user", "parts": [result, *[image] * (number == 0)]})
    history += [{"role": role, "parts": [{"text": "Go on."}]} for role in ("model", "user")]
    first, second = (
        in_another_process("gemini-2.5-pro", 7_000, 7_000, before=["mask_tool_results"], conversation="a") for _ in "12"
    )
    assert first.before_call(history) == (sent := second.before_call(history))
    assert sent[2] != history[2] and image in sent[2]["parts"] and not second.last.steps


def test_what_was_read_from_a_secret_file_is_not_kept_on_disk():
    history = deepcopy(MESSAGES[:10])
    history[2]["tool_calls"][0]["function"]["arguments"] = json.dumps({"path": ".env"})
    history[3]["content"] = "KEY=hunter2\n" + "MORE=1\n" * 3_000
    Compactor("gpt-4o", 8_000, before=["truncate_tool_results"], conversation="a").before_call(history)
    Compactor("gpt-4o", 80_000, after=["mask_tool_results"], conversation="b").after_call(history)
    files = [path for path in Workspace().data_folder.rglob("*") if path.is_file()]
    assert files and not any(b"hunter2" in path.read_bytes() for path in files)


def test_what_the_providers_own_summary_replaces_does_not_count():
    summary = {"role": "assistant", "content": [{"type": "compaction", "content": "All parts were read."}]}
    history = turns_of(CLAUDE_MESSAGES)[10]
    compactor, longer = Compactor(CLAUDE, 10**6), [*history, summary, {"role": "user", "content": "Go on."}]
    for messages in (history, longer, history):
        assert compactor.before_call(messages) == messages
        assert compactor.last.tokens_after == count_tokens(messages=messages, model=CLAUDE).tokens
    compactor = Compactor(CLAUDE, 10**6)
    compactor.before_call(longer)
    compactor.before_call(history)
    assert compactor.last.tokens_after == count_tokens(messages=history, model=CLAUDE).tokens


def test_text_that_the_caller_redacts_is_not_sent_from_an_earlier_cut():
    history, compactor = deepcopy(MESSAGES), Compactor("gpt-4o", 12_000, before=["truncate_tool_results"])
    history[3]["content"] = "SECRET\n" + "more\n" * 9_000
    assert "SECRET" in str(compactor.before_call(history[:8]))
    history[3]["content"] = history[3]["content"].replace("SECRET", "hidden")
    assert "SECRET" not in str(compactor.before_call(history[:8]))


def test_a_message_that_grows_in_place_is_counted():
    history, compactor = deepcopy(MESSAGES[:8]), Compactor("gpt-4o", 8_000)
    compactor.before_call(history)
    history[3]["content"] += "more\n" * 9_000
    assert count_tokens(messages=compactor.before_call(history), model="gpt-4o").tokens <= 8_000


def test_blocks_may_come_in_a_tuple():
    def with_tuples(messages):
        return [each | {key: tuple(each[key]) for key in each if isinstance(each[key], list)} for each in messages]

    sent = Compactor("gpt-4o", 8_000).before_call(with_tuples(MESSAGES))
    assert with_tuples(sent) == with_tuples(Compactor("gpt-4o", 8_000).before_call(MESSAGES))


def test_a_side_request_new_instructions_and_a_retaken_turn_leave_the_cut_alone():
    compactor = Compactor("gpt-4o", 8_000)
    sent = compactor.before_call(MESSAGES)
    compactor.before_call([{"role": "user", "content": "Write a title."}])
    dated = {"role": "system", "content": "Be exact. It is Monday."}
    assert compactor.before_call([dated, *MESSAGES[1:-1]]) == [dated, *sent[1:-1]]


@pytest.mark.parametrize("seed", range(12))
def test_between_cuts_it_sends_what_a_whole_compaction_would(seed):
    """Only the newest messages are checked, which must miss no fault of the history."""
    chance, compactor, sent = Random(seed), Compactor(CLAUDE, 10**6), []
    history, messages = [], deepcopy(CLAUDE_MESSAGES[:30])
    for call, result in zip(messages[1::2], messages[2::2], strict=False):
        blocks = [*as_blocks(call)["content"], *as_blocks(result)["content"]]
        if chance.random() < 0.3:
            for block in blocks:
                block.update({key: "repeated" for key in ("id", "tool_use_id") if key in block})
    for message in messages:
        if message["role"] == "assistant" and history and history[-1]["role"] == "user":
            sent = compactor.before_call(history)
            provider_rules.check("anthropic", {"messages": sent})
            assert compactor.last.tokens_after == count_tokens(messages=sent, model=CLAUDE).tokens
        if not history or chance.random() < 0.85:
            history.append(message)
    assert sent != history[: len(sent)]


@pytest.mark.parametrize("keeps_what_was_sent", [False, True])
def test_a_flagged_message_stays_whole_and_is_sent_without_its_flag(keeps_what_was_sent):
    compactor, stored = Compactor("gpt-4o", 8_000), []
    for index, message in enumerate(MESSAGES):
        if message["role"] == "assistant":
            sent = compactor.before_call(stored)
            stored = list(sent) if keeps_what_was_sent else stored
        stored.append(message | {"pinned": index == 5})
    assert MESSAGES[5] in sent and MESSAGES[3] not in sent
    assert "pinned" not in json.dumps(sent)


def test_pinned_indexes_are_those_of_the_stored_history_and_bring_back_what_was_cut():
    assert MESSAGES[41] in requests_of(Compactor("gpt-4o", 8_000, pinned=[41]))[1][-1]
    compactor = Compactor("gpt-4o", 8_000)
    assert MESSAGES[5] not in compactor.before_call(MESSAGES)
    assert MESSAGES[5] in compactor.before_call(MESSAGES, pinned=[5])


def test_pinned_indexes_follow_their_messages_through_the_after_chain():
    compactor = Compactor("gpt-4o", 8_000, after=[{"type": "sliding_window", "keep_last_groups": 3}], pinned=[9])
    stored = compactor.after_call(MESSAGES)
    assert len(stored) < len(MESSAGES)
    assert [stored[index] for index in compactor.pinned] == [MESSAGES[9]]


def test_the_tokenizer_and_the_format_can_be_chosen():
    compactor = Compactor("house-model", 8_000, tokenizer=len, format="anthropic")
    compactor.before_call([{"role": "user", "content": "x" * 5_000}])
    assert compactor.last.format == "anthropic"
    assert compactor.last.tokens_after >= 5_000


@pytest.mark.parametrize(
    ("options", "fields", "said"),
    [
        ({}, {"tool": []}, "Did you mean `tools`"),
        ({}, {"budget_tokens": 5}, "option of Compactor"),
        ({"before": ["distil"]}, {}, "distill"),
        ({"after": ["dedupe"]}, {}, "dedupe"),
        ({"target_tokens": 9_000}, {}, "must not be above"),
        ({"format": "yaml"}, {}, "Unknown format"),
    ],
)
def test_a_wrong_option_is_an_error_on_the_first_call(options, fields, said):
    with pytest.raises(InputError, match=said):
        Compactor("gpt-4o", 8_000, **options).before_call(MESSAGES[:2], **fields)


def test_a_bad_message_is_named_by_its_own_index_and_the_next_call_works():
    compactor = Compactor("gpt-4o", 8_000)
    compactor.before_call(MESSAGES[:8])
    with pytest.raises(InputError, match="Message 8 "):
        compactor.before_call([*MESSAGES[:8], {"role": "tool"}])
    assert compactor.before_call(MESSAGES[:10]) == MESSAGES[:10]


@pytest.mark.parametrize("names", [(None, None), ("mine", "theirs")])
def test_recall_reaches_only_its_own_conversation(names):
    mine, theirs = (
        Compactor("gpt-4o", 8_000, archive=True, before=["mask_tool_results"], conversation=n) for n in names
    )
    history = deepcopy(MESSAGES)
    history[3]["content"] += "\nThe customer's balance is 4417."
    handle = re.search(r"r\d{12}", mine.before_call(history)[3]["content"])[0]
    theirs.before_call(MESSAGES)
    assert mine.recall(handle, "", 0) == recall(handle=handle)
    assert "4417" in mine.recall(query="customer balance")
    assert "4417" not in theirs.recall(query="customer balance") + theirs.recall(handle)
    assert mine.recall(["nonsense"]).startswith("Error: ")


def test_the_function_recall_searches_a_workspace_that_an_unnamed_compactor_was_given():
    workspace, history = Workspace(archive=True), deepcopy(MESSAGES)
    history[3]["content"] += "\nThe customer's balance is 4417."
    compactor = Compactor("gpt-4o", 8_000, before=["mask_tool_results"], workspace=workspace)
    compactor.before_call(history)
    assert "4417" in recall(query="customer balance", workspace=workspace)
    for own_recall in (compactor.recall, compactor.recall_tool):
        with pytest.raises(InputError, match="shares"):
            own_recall()


def test_recall_is_not_offered_without_an_archive():
    with pytest.raises(InputError, match="archive=True"):
        Compactor("gpt-4o", 8_000).recall_tool()


@pytest.mark.parametrize("kind", ["function", "lambda"])
def test_an_async_summarizer_runs_in_the_callers_loop(kind):
    loops = []

    async def summarize(instructions, text):
        loops.append(asyncio.get_running_loop())
        return "The totals were rounded twice."

    async def compact():
        summarizer = summarize if kind == "function" else lambda *texts: summarize(*texts)
        sent = await Compactor("gpt-4o", 8_000, before=["summarization"], summarizer=summarizer).abefore_call(MESSAGES)
        assert set(loops) == {asyncio.get_running_loop()}
        return sent

    assert "rounded twice" in str(asyncio.run(compact()))


def test_a_cut_that_cannot_go_deeper_leaves_the_budget_as_it_was():
    compactor = Compactor("gpt-4o", 8_000)
    compactor.before_call(MESSAGES[:2])
    with pytest.raises(CannotFitError):
        compactor.cut_deeper()
    assert compactor.before_call(MESSAGES[:8]) == MESSAGES[:8]


def test_a_call_whose_usage_is_never_recorded_still_counts_unless_it_is_cancelled():
    compactor = Compactor("gpt-4o", 8_000, run_cap_usd=0.05, conversation="a")
    for _ in range(20):
        compactor.before_call(MESSAGES)
        compactor.cancel_call()
    with pytest.raises(CapReachedError):
        for _ in range(20):
            compactor.before_call(MESSAGES)
    assert 0.03 < check_spend(run="a").cost_usd <= 0.05


def test_a_cap_in_the_config_applies_only_when_asked_for():
    """Programs that call `check_spend` and `record_usage` themselves would be charged twice."""
    Workspace().data_folder.mkdir()
    Workspace().config_path.write_text("run_cap_usd = 0.0001")
    Compactor("gpt-4o", 8_000).before_call(MESSAGES)
    with pytest.raises(CapReachedError):
        Compactor("gpt-4o", 8_000, configured_caps=True).before_call(MESSAGES)


def test_an_integration_lets_a_history_through_that_it_cannot_compact_but_still_caps_it(caplog):
    unreadable = Turn([{"role": "oracle", "content": "word " * 9_000}], {}, "gpt-4o", "openai-chat")
    assert Conversations(8_000).start_call("a", unreadable).messages == unreadable.messages
    assert "was not compacted" in caplog.text
    with pytest.raises(CapReachedError):
        Conversations(8_000, run_cap_usd=0.01).start_call("a", unreadable)

    conversations, huge = Conversations(8_000), {"role": "user", "content": "word " * 9_000}
    sent = conversations.start_call("b", Turn(MESSAGES, {}, "gpt-4o", None)).messages
    assert conversations.start_call("b", Turn([*MESSAGES, huge], {}, "gpt-4o", None)).messages == [*sent, huge]
