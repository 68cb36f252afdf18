"""A log's count starts from what the provider last reported."""

import pytest

from clients.made_logs import reply, save, text, user
from token_budget import InputError, compact_messages, count_tokens

LATER = "Now look at the rounding of the invoice totals. " * 200


@pytest.fixture
def lines():
    return [user("u1", None, "Hello."), reply("a1", "u1", text("Hello."), "msg_1", prompt=30_000)]


def test_messages_after_the_last_reported_count_are_added_to_it(tmp_path, lines):
    answered = count_tokens(transcript=save(tmp_path / "a.jsonl", lines))
    asked_again = count_tokens(transcript=save(tmp_path / "b.jsonl", [*lines, user("u2", "a1", LATER)]))
    later_tokens = count_tokens(text=LATER, model=answered.model).tokens
    assert 30_000 < answered.tokens < 30_020
    assert asked_again.tokens - answered.tokens == pytest.approx(later_tokens, abs=10)


def test_another_model_is_not_given_the_reported_count(tmp_path, lines):
    assert count_tokens(transcript=save(tmp_path / "a.jsonl", lines), model="gpt-4o").tokens < 100


def test_what_the_client_adds_is_taken_off_the_window(tmp_path, lines):
    log = save(tmp_path / "a.jsonl", lines)
    sizes = {"reserved_output_tokens": 0, "safety_margin_tokens": 0, "dry_run": True}
    assert 10_000 <= compact_messages(transcript=log, context_window=40_000, **sizes).budget_tokens < 10_100
    with pytest.raises(InputError, match="leave no room"):
        compact_messages(transcript=log, context_window=20_000, **sizes)
