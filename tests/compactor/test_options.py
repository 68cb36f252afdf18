"""Pinning, recall, summarizers and wrong options of `Compactor`."""

import asyncio
import json
import re
from copy import deepcopy

import pytest

from compactor.loops import (
    MESSAGES,
    requests_of,
)
from token_budget import (
    Compactor,
    InputError,
    Workspace,
    recall,
)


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
