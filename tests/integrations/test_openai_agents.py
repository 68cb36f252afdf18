import asyncio
import json
from itertools import pairwise

import pytest

pytest.importorskip("agents")

from agents import (
    Agent,
    ModelSettings,
    OpenAIChatCompletionsModel,
    OpenAIResponsesModel,
    RunConfig,
    RunHooks,
    Runner,
    RunState,
    function_tool,
    handoff,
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

    with strict_model(search_at_last) as model:
        stored = json.dumps(run(TokenBudgetRunner(8_000), agent_for(model), streamed).to_input_list(), sort_keys=True)
        history = [*json.loads(stored), {"role": "user", "content": "Go on."}]
        run(TokenBudgetRunner(8_000), agent_for(model), streamed, history)
        run(TokenBudgetRunner(8_000), agent_for(model), streamed)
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


def test_trying_again_after_a_stop_does_not_renew_the_cap(streamed):
    with strict_model(lambda number, body: ANSWER) as model:
        history = run(TokenBudgetRunner(8_000, run_cap_usd=1), agent_for(model), task=read_report(1)).to_input_list()
        runner = TokenBudgetRunner(8_000, run_cap_usd=model.cost_usd * 3 / 2)
        for _ in range(2):
            with pytest.raises(CapReachedError):
                run(runner, agent_for(model), streamed, [*history, {"role": "user", "content": "Go on."}])


def test_a_failed_run_hands_nothing_to_another_that_begins_with_the_same_examples(streamed):
    examples = [{"role": "user", "content": "Hello."}, {"role": "assistant", "content": "Hello."}]
    with strict_model(lambda number, body: ANSWER) as model:
        private = [*examples, {"role": "user", "content": read_report(1) * 3}]
        model.stream_fault, runner = "breaks", TokenBudgetRunner(8_000, run_cap_usd=0.01)
        with pytest.raises(Exception, match=r"closed|onnection"):
            run(runner, agent_for(model), True, private)
        model.stream_fault = None
        assert run(runner, agent_for(model), streamed, private).final_output == ANSWER


def test_a_run_that_is_resumed_after_an_approval_goes_on_with_its_conversation():
    def ask_then_search(number, body):
        if number <= 12:
            return "read_report", {"number": number}
        return {13: ("ship", {}), 14: ("recall", {"query": "crate"})}.get(number, ANSWER)

    @function_tool(needs_approval=True)
    def ship() -> str:
        return "Shipped."

    def new_agent():
        agent = agent_for(model)
        return agent.clone(tools=[*agent.tools, ship])

    with strict_model(ask_then_search) as model:
        stored = run(TokenBudgetRunner(8_000), new_agent()).to_state().to_string()
        state = asyncio.run(RunState.from_string(agent := new_agent(), stored))
        state.approve(state.get_interruptions()[0])
        run(TokenBudgetRunner(8_000), agent, task=state)
    assert model.served[13].extends_the_last
    assert "weighed" in model.served[14].messages[-1]["output"]


@pytest.mark.parametrize("wrap", [lambda agent: agent, handoff], ids=["agent", "handoff"])
def test_an_agent_that_takes_over_has_recall_but_not_in_another_runner(wrap):
    with strict_model(lambda number, body: ("transfer_to_auditor", {}) if number == 1 else ANSWER) as model:
        auditor = agent_for(model)
        result = run(TokenBudgetRunner(8_000), auditor.clone(name="desk", handoffs=[wrap(auditor)]))
        run(Runner, auditor)
    assert result.last_agent is auditor
    assert ["recall" in json.dumps(each.body["tools"]) for each in model.served] == [True, True, False]


def test_agents_that_serve_as_tools_at_once_keep_their_prefixes_and_are_charged_in_full():
    firsts, reading = range(100, 700, 100), long_task.reading_then_searching()

    def delegate(number, body):
        if TASK not in json.dumps(body["input"][0]):
            return reading(number, body)
        return [("audit", {"input": long_task.start_at(first)}) for first in firsts] if number == 1 else ANSWER

    with strict_model(delegate) as model:
        audit = agent_for(model).as_tool("audit", "Audits reports.", failure_error_function=None)
        desk = agent_for(model).clone(name="desk", tools=[audit])
        run(TokenBudgetRunner(10_000, run_cap_usd=9), desk, group_id="audit")
    spend = check_spend(run="audit", run_cap_usd=9)
    assert (spend.requests, spend.cost_usd) == (len(model.served), model.cost_usd)
    assert spend.remaining_usd == 9 - model.cost_usd
    for first in firsts:
        sent = [each.messages for each in long_task.served_from(model, first) if each is not model.served[-1]]
        assert 1 <= sum(after[: len(before)] != before for before, after in pairwise(sent)) <= 2


def test_the_schema_of_a_structured_output_counts():
    with strict_model(long_task.finding_script) as model:
        run(TokenBudgetRunner(8_000), agent_for(model).clone(output_type=long_task.Finding))
    assert 3_000 < max(each.input_tokens for each in model.served) <= 8_000
