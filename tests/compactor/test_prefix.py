"""`Compactor` cuts rarely, and each request between cuts extends the last."""

import json
from copy import deepcopy
from random import Random

import pytest

from compactor.loops import (
    CLAUDE,
    CLAUDE_MESSAGES,
    MARKER,
    MESSAGES,
    as_blocks,
    cuts,
    requests_of,
    turns_of,
    unmarked,
)
from support import provider_rules
from support.turns import anthropic, work_session
from token_budget import (
    CannotFitError,
    Compactor,
    count_tokens,
)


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


def test_a_cut_that_cannot_go_deeper_leaves_the_budget_as_it_was():
    compactor = Compactor("gpt-4o", 8_000)
    compactor.before_call(MESSAGES[:2])
    with pytest.raises(CannotFitError):
        compactor.cut_deeper()
    assert compactor.before_call(MESSAGES[:8]) == MESSAGES[:8]
