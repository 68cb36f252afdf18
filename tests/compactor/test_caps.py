"""`Compactor` reserves, settles and stops."""

import asyncio
import threading

import pytest

from compactor.loops import (
    MESSAGES,
)
from token_budget import (
    CapReachedError,
    Compactor,
    Workspace,
    check_spend,
)
from token_budget.conversation.prefix import Turn
from token_budget.integrations.conversations import Conversations
from token_budget.spend.runs import RunGuard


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
