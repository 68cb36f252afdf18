import asyncio

import pytest

pytest.importorskip("pydantic_ai")

from openai import AsyncOpenAI
from pydantic_ai import Agent, ModelMessagesTypeAdapter, NativeOutput, UsageLimits
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from support import long_task
from support.long_task import ANSWER, BUDGET_TOKENS, INSTRUCTIONS, TASK, read_report, script
from support.strict_model import strict_model
from token_budget import CapReachedError, Compactor, check_spend
from token_budget.integrations.pydantic_ai import TokenBudget


def chat_for(model, name="gpt-4o"):
    provider = OpenAIProvider(openai_client=AsyncOpenAI(base_url=model.url, api_key="none", max_retries=0))
    return OpenAIChatModel(name, provider=provider)


def agent_for(model, *capabilities, tools=(read_report,)):
    return Agent(chat_for(model), instructions=INSTRUCTIONS, tools=tools, capabilities=capabilities)


def run(agent, streamed=False, **arguments):
    async def read_events(ctx, events):
        async for _ in events:
            pass

    limits = {"usage_limits": UsageLimits(request_limit=100), "event_stream_handler": read_events if streamed else None}
    return asyncio.run(agent.run(TASK, **limits, **arguments))


def test_a_long_run_stays_in_budget_and_its_messages_stay_whole(streamed):
    with strict_model(script) as model:
        result = run(agent_for(model, TokenBudget(BUDGET_TOKENS, run_cap_usd=5)), streamed, conversation_id="audit")
    long_task.check_long_run(model, "audit")
    assert (result.all_messages()[2].parts[0].content, result.output) == (read_report(1), ANSWER)


def test_it_stops_at_the_cap(streamed):
    with strict_model(script) as model, pytest.raises(CapReachedError):
        run(agent_for(model, TokenBudget(BUDGET_TOKENS, run_cap_usd=0.2)), streamed)
    long_task.check_stop(model, 0.2)


def test_a_prompt_that_is_too_long_is_cut_deeper_and_retried(streamed):
    with strict_model(script, window_tokens=12_000) as model:
        run(agent_for(model, TokenBudget(BUDGET_TOKENS)), streamed)
    long_task.check_retry(model)


def twelve_reports(number, body):
    return ("read_report", {"number": number}) if number <= 12 else ANSWER


def test_a_history_from_storage_keeps_its_prefix_in_a_new_agent():
    with strict_model(twelve_reports) as model:
        stored = run(agent_for(model, TokenBudget(8_000))).all_messages_json()
        run(agent_for(model, TokenBudget(8_000)), message_history=ModelMessagesTypeAdapter.validate_json(stored))
    assert model.served[-1].extends_the_last
    assert model.served[-1].input_tokens <= 8_000


@pytest.mark.parametrize("chain", [None, ["mask_tool_results"]])
def test_a_compactor_takes_and_returns_the_librarys_messages_and_its_recall_is_a_tool(chain):
    compactor = Compactor("gpt-4o", 8_000, before=chain, archive=True)
    with strict_model(twelve_reports) as model:
        history = run(agent_for(model, tools=[read_report, compactor.recall])).all_messages()
    sent = compactor.before_call(history)
    assert compactor.last.steps
    assert set(map(type, sent)) == set(map(type, history))
    stored = ModelMessagesTypeAdapter.validate_json(ModelMessagesTypeAdapter.dump_json(sent, warnings="error"))
    assert [message.parts for message in stored] == [message.parts for message in sent]


def test_two_runs_at_once_stay_apart():
    async def both(agent):
        await asyncio.gather(*(agent.run(long_task.start_at(first)) for first in (100, 200)))

    with strict_model(long_task.reading_then_searching()) as model:
        asyncio.run(both(agent_for(model, TokenBudget(8_000))))
    long_task.check_apart(model, (100, 200))


def test_a_fallback_is_charged_at_the_price_of_the_model_that_answered():
    with strict_model(script, window_tokens=1) as refusing, strict_model(lambda number, body: ANSWER) as model:
        chain = FallbackModel(chat_for(refusing, "gpt-4o-mini"), chat_for(model))
        run(Agent(chain, capabilities=[TokenBudget(8_000, run_cap_usd=1)]), conversation_id="audit")
    assert check_spend(run="audit").cost_usd == model.cost_usd


def test_the_schema_of_a_structured_output_counts():
    with strict_model(long_task.finding_script) as model:
        run(agent_for(model, TokenBudget(8_000)), output_type=NativeOutput(long_task.Finding))
    assert 3_000 < max(each.input_tokens for each in model.served) <= 8_000
