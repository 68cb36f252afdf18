import asyncio

import pytest

pytest.importorskip("agents")

from agents import (
    Agent,
    ModelSettings,
    OpenAIChatCompletionsModel,
    OpenAIResponsesModel,
    RunConfig,
    RunHooks,
    function_tool,
)
from openai import AsyncOpenAI

from support import long_task
from support.long_task import ANSWER, BUDGET_TOKENS, INSTRUCTIONS, TASK, read_report, script
from support.strict_model import strict_model
from token_budget import CapReachedError, Compactor, check_spend
from token_budget.integrations.openai_agents import TokenBudgetRunner


def agent_for(model, kind=OpenAIResponsesModel, tools=(read_report,)):
    client = AsyncOpenAI(base_url=model.url, api_key="none", max_retries=0)
    settings = ModelSettings(include_usage=True)
    return Agent(
        "auditor",
        instructions=INSTRUCTIONS,
        model_settings=settings,
        model=kind("gpt-4o", client),
        tools=list(map(function_tool, tools)),
    )


def run(runner, agent, streamed=False, task=TASK, hooks=None, **config):
    arguments = {"max_turns": 100, "hooks": hooks, "run_config": RunConfig(tracing_disabled=True, **config)}

    async def stream():
        result = runner.run_streamed(agent, task, **arguments)
        assert [event async for event in result.stream_events()]
        return result

    return asyncio.run(stream() if streamed else runner.run(agent, task, **arguments))


def test_a_long_run_stays_in_budget_and_its_items_stay_whole(streamed):
    with strict_model(script) as model:
        result = run(TokenBudgetRunner(BUDGET_TOKENS, run_cap_usd=5), agent_for(model), streamed, group_id="audit")
    long_task.check_long_run(model, "audit")
    assert (result.to_input_list()[2]["output"], result.final_output) == (read_report(1), ANSWER)


def test_it_stops_at_the_cap(streamed):
    with strict_model(script) as model, pytest.raises(CapReachedError):
        run(TokenBudgetRunner(BUDGET_TOKENS, run_cap_usd=0.2), agent_for(model, OpenAIChatCompletionsModel), streamed)
    long_task.check_stop(model, 0.2)


def test_a_run_that_goes_on_from_another_keeps_its_prefix_and_other_runs_cannot_search_it(streamed):
    def search_at_last(number, body):
        if number <= 12:
            return "read_report", {"number": number}
        return ("recall", {"query": "crate"}) if number in (14, 16) else ANSWER

    runner = TokenBudgetRunner(8_000)
    with strict_model(search_at_last) as model:
        history = run(runner, agent_for(model), streamed).to_input_list()
        run(runner, agent_for(model), streamed, [*history, {"role": "user", "content": "Go on."}])
        run(runner, agent_for(model), streamed)
    assert model.served[13].extends_the_last
    assert "weighed" in model.served[14].messages[-1]["output"]
    assert "No match" in model.served[16].messages[-1]["output"]


def test_the_callers_own_hooks_and_filter_still_run():
    seen = []

    class Hooks(RunHooks):
        async def on_agent_start(self, *_):
            seen.append("start")

        async def on_llm_end(self, *_):
            seen.append("reply")

    def brief(data):
        data.model_data.instructions = "Be brief."
        return data.model_data

    with strict_model(lambda number, body: ANSWER) as model:
        run(TokenBudgetRunner(8_000), agent_for(model), hooks=Hooks(), call_model_input_filter=brief)
    assert (seen, model.served[0].body["instructions"]) == (["start", "reply"], "Be brief.")


def test_a_refused_call_costs_nothing(streamed):
    with strict_model(script, window_tokens=1) as model, pytest.raises(Exception, match="context"):
        run(TokenBudgetRunner(8_000, run_cap_usd=1), agent_for(model), streamed, group_id="audit")
    spend = check_spend(run="audit", run_cap_usd=1)
    assert (spend.requests, spend.remaining_usd) == (0, 1)


def test_a_compactors_own_recall_is_a_tool():
    tools = [Compactor("gpt-4o", 8_000, archive=True).recall]
    with strict_model(lambda number, body: ("recall", {"query": "crate"}) if number == 1 else ANSWER) as model:
        run(TokenBudgetRunner(8_000), agent_for(model, tools=tools))
    assert "No match" in model.served[1].messages[-1]["output"]
