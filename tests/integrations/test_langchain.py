import asyncio
import json

import pytest

pytest.importorskip("langchain")
pytest.importorskip("langchain_openai")

from langchain.agents import create_agent
from langchain_core.messages import (
    AIMessage,
    HumanMessage,
    SystemMessage,
    ToolMessage,
    messages_from_dict,
    messages_to_dict,
)
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver

from support import long_task
from support.long_task import ANSWER, BUDGET_TOKENS, INSTRUCTIONS, TASK, read_report, script
from support.strict_model import strict_model
from token_budget import CapReachedError, Compactor, InputError
from token_budget.integrations.langchain import TokenBudget


def agent_for(model, *middleware, tools=(read_report,), **options):
    chat = ChatOpenAI(model="gpt-4o", base_url=model.url, api_key="none", stream_usage=True, max_retries=0)
    return create_agent(chat, tools, system_prompt=INSTRUCTIONS, middleware=middleware, **options)


def run(agent, streamed=False, task=TASK, **configurable):
    arguments = ({"messages": [task]}, {"configurable": configurable})

    async def stream():
        events = [event async for event in agent.astream(*arguments, stream_mode=["messages", "values"])]
        return [value for mode, value in events if mode == "values"][-1]

    return (asyncio.run(stream()) if streamed else agent.invoke(*arguments))["messages"]


def test_a_long_run_stays_in_budget_and_the_state_stays_whole(streamed):
    with strict_model(script) as model:
        messages = run(agent_for(model, TokenBudget(BUDGET_TOKENS, run_cap_usd=5)), streamed, thread_id="audit")
    long_task.check_long_run(model, "audit")
    assert (messages[2].content, messages[-1].content) == (read_report(1), ANSWER)


def test_it_stops_at_the_cap(streamed):
    with strict_model(script) as model, pytest.raises(CapReachedError):
        run(agent_for(model, TokenBudget(BUDGET_TOKENS, run_cap_usd=0.2)), streamed)
    long_task.check_stop(model, 0.2)


def test_a_prompt_that_is_too_long_is_cut_deeper_and_retried(streamed):
    with strict_model(script, window_tokens=12_000) as model:
        run(agent_for(model, TokenBudget(BUDGET_TOKENS)), streamed)
    long_task.check_retry(model)


def test_a_thread_keeps_its_prefix_in_a_new_agent_and_its_text_from_other_threads():
    def search_at_last(number, body):
        if number <= 12:
            return "read_report", {"number": number}
        return ("recall", {"query": "crate"}) if number in (14, 16) else ANSWER

    saver = InMemorySaver()
    with strict_model(search_at_last) as model:
        for thread in ("mine", "mine", "theirs"):
            run(agent_for(model, TokenBudget(8_000), checkpointer=saver), thread_id=thread)
    assert model.served[13].extends_the_last
    assert "weighed" in model.served[14].messages[-1]["content"]
    assert "No match" in model.served[16].messages[-1]["content"]


def test_changed_messages_keep_their_class_and_what_the_model_never_sees():
    artifact, history = object(), [HumanMessage(TASK)]
    for number in range(12):
        call = {"name": "read_report", "args": {"number": number}, "id": str(number)}
        flags = {"pinned": number == 1}
        result = ToolMessage(read_report(number), tool_call_id=str(number), artifact=artifact, additional_kwargs=flags)
        history += [AIMessage("", tool_calls=[call]), result]
    sent = Compactor("gpt-4o", 8_000, before=["mask_tool_results"]).before_call(history)
    assert list(map(type, sent)) == list(map(type, history))
    assert (sent[2].content, sent[2].artifact) == ("[70 lines cut]", artifact)
    assert sent[4] is history[4]
    assert set(map(type, Compactor("gpt-4o", 8_000).before_call(history))) == {HumanMessage, AIMessage, ToolMessage}


def test_a_compactors_own_recall_is_a_tool():
    with strict_model(lambda number, body: ("recall", {"query": "crate"}) if number == 1 else ANSWER) as model:
        messages = run(agent_for(model, tools=[Compactor("gpt-4o", 8_000, archive=True).recall]))
    assert "No match" in messages[2].content


@pytest.mark.parametrize(
    "wrong", [{"run_cap": 1}, {"before": ["distil"]}, {"target_tokens": 10**6}, {"run_cap_usd": -1}]
)
def test_a_wrong_option_is_refused_at_once(wrong):
    with pytest.raises(InputError):
        TokenBudget(BUDGET_TOKENS, **wrong)


@pytest.mark.parametrize("opening", [SystemMessage(INSTRUCTIONS), HumanMessage("Hello.", id="1")])
def test_runs_without_a_thread_stay_apart_though_they_share_their_first_message(opening):
    async def both(agent):
        tasks = ({"messages": [opening, long_task.start_at(first)]} for first in (100, 200))
        await asyncio.gather(*map(agent.ainvoke, tasks))

    with strict_model(long_task.reading_then_searching()) as model:
        asyncio.run(both(agent_for(model, TokenBudget(8_000))))
    long_task.check_apart(model, (100, 200))


def test_a_stored_history_without_a_thread_keeps_its_prefix_and_its_cap():
    with strict_model(lambda number, body: script(number, body) if number <= 12 else ANSWER) as model:
        stored = json.dumps(messages_to_dict(run(agent_for(model, TokenBudget(8_000, run_cap_usd=5)), streamed=True)))
        task = {"messages": [*messages_from_dict(json.loads(stored)), "Go on."]}
        with pytest.raises(CapReachedError):
            agent_for(model, TokenBudget(8_000, run_cap_usd=model.cost_usd)).invoke(task)
        agent_for(model, TokenBudget(8_000)).invoke(task)
    assert model.served[-1].extends_the_last


def test_the_schema_of_a_structured_output_counts():
    with strict_model(long_task.finding_script) as model:
        run(agent_for(model, TokenBudget(8_000), response_format=long_task.Finding))
    assert 3_000 < max(each.input_tokens for each in model.served) <= 8_000
