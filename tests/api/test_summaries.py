"""Who writes the summary, and what the reply says when there is nothing to cut."""

import asyncio

import pytest

from clients.made_logs import claude_log, save
from support.turns import SPELLINGS, work_session
from token_budget import aio, compact_messages

ARGUMENTS = {"request": SPELLINGS["openai-chat"](None, work_session()), "strategies": ["summarization"]}


async def summarise(instructions, text):
    await asyncio.sleep(0)
    return f"Written on loop {id(asyncio.get_running_loop())}."


def test_an_async_summarizer_runs_on_the_callers_loop():
    async def main():
        reply = await aio.compact_messages(**ARGUMENTS, summarizer=summarise)
        assert await summarise("", "") in str(reply.request)

    asyncio.run(main())


@pytest.mark.parametrize("inside_a_loop", [False, True])
def test_an_async_summarizer_serves_a_blocking_call(inside_a_loop):
    def call():
        return compact_messages(**ARGUMENTS, summarizer=summarise)

    async def main():
        return call()

    assert "Written on loop" in str((asyncio.run(main()) if inside_a_loop else call()).request)


def test_a_compaction_that_changes_nothing_says_so_and_offers_no_resume(tmp_path):
    log = save(tmp_path / "s.jsonl", claude_log())
    reply = compact_messages(transcript=log, budget_tokens=100_000, resumable=True)
    assert "Nothing was cut: it is within the budget." in reply.notes
    assert reply.resume is None
