import asyncio
import gc
import json

import pytest

pytest.importorskip("agent_framework_openai")

from agent_framework import (
    EXCLUDED_KEY,
    Agent,
    AgentSession,
    CompactionProvider,
    CompactionStrategy,
    Content,
    InMemoryHistoryProvider,
    Message,
    TokenBudgetComposedStrategy,
    TokenizerProtocol,
    annotate_message_groups,
    apply_compaction,
    included_token_count,
)
from agent_framework_openai import OpenAIChatClient, OpenAIChatCompletionClient
from openai import AsyncOpenAI

from support import long_task, provider_rules
from support.long_task import ANSWER, BUDGET_TOKENS, INSTRUCTIONS, TASK, read_report, script
from support.strict_model import strict_model
from token_budget import CapReachedError, Compactor, check_spend, count_tokens
from token_budget.integrations.agent_framework import TokenBudget, TokenBudgetStrategy, Tokenizer


def agent_for(model, *providers, kind=OpenAIChatCompletionClient, tools=(read_report,), **options):
    client = kind(
        model="gpt-4o",
        async_client=AsyncOpenAI(base_url=model.url, api_key="none", max_retries=0),
        function_invocation_configuration={"max_iterations": 100},
    )
    return Agent(client, INSTRUCTIONS, tools=list(tools), context_providers=list(providers), **options)


async def answer(agent, streamed=False, session=None):
    if not streamed:
        return await agent.run(TASK, session=session)
    stream = agent.run(TASK, session=session, stream=True)
    assert [update async for update in stream]
    return await stream.get_final_response()


def run(*arguments):
    return asyncio.run(answer(*arguments))


def reports(count):
    history = [Message("system", [INSTRUCTIONS]), Message("user", [TASK])]
    for number in range(count):
        call = Content.from_function_call(str(number), "read_report", arguments={"number": number})
        result = Content.from_function_result(str(number), result=read_report(number))
        history += [Message("assistant", [call]), Message("tool", [result])]
    return history


def test_a_long_run_stays_in_budget_and_its_messages_stay_whole(streamed):
    with strict_model(script) as model:
        agent = agent_for(model, TokenBudget(BUDGET_TOKENS, run_cap_usd=5))
        response = run(agent, streamed, AgentSession(session_id="audit"))
    long_task.check_long_run(model, "audit")
    assert (response.messages[1].contents[0].result, response.text) == (read_report(1), ANSWER)


def test_it_stops_at_the_cap(streamed):
    with strict_model(script) as model, pytest.raises(CapReachedError):
        budget = TokenBudget(BUDGET_TOKENS, run_cap_usd=0.2)
        run(agent_for(model, budget, kind=OpenAIChatClient, default_options={"store": False}), streamed)
    long_task.check_stop(model, 0.2)


def test_a_refused_call_costs_nothing(streamed):
    with strict_model(script, window_tokens=1) as model, pytest.raises(Exception, match="context"):
        run(agent_for(model, TokenBudget(8_000, run_cap_usd=1)), streamed, AgentSession(session_id="audit"))
    spend = check_spend(run="audit", run_cap_usd=1)
    assert (spend.requests, spend.remaining_usd) == (0, 1)


def test_a_stream_that_breaks_off_is_charged():
    with strict_model(script) as model, pytest.raises(Exception, match=r"closed|onnection"):
        model.stream_fault = "breaks"
        run(agent_for(model, TokenBudget(8_000, run_cap_usd=1)), True, AgentSession(session_id="audit"))
    assert check_spend(run="audit").requests == 1


@pytest.mark.parametrize("ending", ["closed", "dropped", "kept to the end"])
def test_a_stream_that_is_abandoned_is_charged(ending):
    async def abandon():
        budget, session = TokenBudget(8_000, run_cap_usd=1), AgentSession(session_id="audit")
        stream = agent_for(model, budget, tools=()).run(TASK, session=session, stream=True)
        await anext(stream)
        if ending == "kept to the end":
            return stream
        if ending == "closed":
            await stream.close()
        else:
            del stream
            for _ in range(200):  # Each generator that the loop closes makes garbage of the next.
                gc.collect()
                await asyncio.sleep(0.01)
                if check_spend(run="audit").requests:
                    break
        assert check_spend(run="audit").requests == 1
        return None

    with strict_model(lambda number, body: ANSWER) as model:
        asyncio.run(abandon())
    spend = check_spend(run="audit", run_cap_usd=1)
    assert (spend.requests, spend.output_tokens, spend.remaining_usd) == (1, 0, 1 - spend.cost_usd)


def test_two_runs_at_once_stay_apart():
    async def both(agent):
        await asyncio.gather(*(agent.run(long_task.start_at(first)) for first in (100, 200)))

    with strict_model(long_task.reading_then_searching()) as model:
        asyncio.run(both(agent_for(model, TokenBudget(8_000))))
    long_task.check_apart(model, (100, 200))


def twelve_reports(number, body):
    return ("read_report", {"number": number}) if number <= 12 else ANSWER


def test_a_history_that_the_service_holds_is_left_alone_with_a_warning(caplog):
    with strict_model(twelve_reports) as model:
        run(
            agent_for(model, TokenBudget(8_000, run_cap_usd=1), kind=OpenAIChatClient),
            False,
            AgentSession(session_id="a"),
        )
    assert model.served[-1].messages[0]["output"] == read_report(12)
    assert caplog.text.count('"store": False') == 1
    assert check_spend(run="a").requests == 13


def test_a_session_from_storage_keeps_its_cut_in_a_new_agent():
    session = AgentSession()
    with strict_model(twelve_reports) as model:
        run(agent_for(model, TokenBudget(8_000)), False, session)
        stored = json.dumps(session.to_dict())
        run(agent_for(model, TokenBudget(8_000)), False, AgentSession.from_dict(json.loads(stored)))
    # When it stores a run, the framework adds the agent's name to its messages.
    before, after = ([message.get("content") for message in each.messages] for each in model.served[-2:])
    assert after[: len(before)] == before
    assert "lines cut" in str(before)


@pytest.mark.parametrize("chain", [None, ["mask_tool_results"], []])
def test_the_strategy_runs_in_the_tool_loop(chain, caplog):
    strategy = TokenBudgetStrategy("gpt-4o", BUDGET_TOKENS - 500, before=chain, archive=True)
    reading = script if chain != [] else lambda number, body: script(number + (number == long_task.RECALL_TURN), body)
    with strict_model(reading) as model:
        run(agent_for(model, compaction_strategy=strategy, tools=[read_report, strategy.compactor.recall]))
    assert not model.refusals
    assert model.cached_share >= 0.8
    if chain != []:
        long_task.check_long_run(model)
    assert not caplog.records


@pytest.mark.parametrize("phase", ["before_strategy", "after_strategy"])
def test_the_strategy_runs_in_the_compaction_provider(phase):
    async def converse(agent):
        session = agent.create_session()
        for _ in range(30):
            await answer(agent, session=session)

    providers = (
        InMemoryHistoryProvider(skip_excluded=True),
        CompactionProvider(**{phase: TokenBudgetStrategy("gpt-4o", 10_000)}),
    )
    with strict_model(lambda number, body: ("read_report", {"number": number}) if number % 2 else ANSWER) as model:
        asyncio.run(converse(agent_for(model, *providers)))
    assert not model.refusals
    # The provider compacts between runs, and stored history before the newest run is added to it.
    assert max(each.input_tokens for each in model.served) < 12_200
    assert model.cached_share >= 0.8
    assert "[Compacted" in json.dumps(model.served[-1].messages)


def test_the_strategy_excludes_and_never_removes_within_the_composed_strategy():
    history, strategy, tokenizer = reports(30), TokenBudgetStrategy("gpt-4o", 10_000), Tokenizer("gpt-4o")
    assert isinstance(strategy, CompactionStrategy)
    assert isinstance(tokenizer, TokenizerProtocol)
    messages = list(history)
    composed = TokenBudgetComposedStrategy(token_budget=10_000, tokenizer=tokenizer, strategies=[strategy])
    sent = asyncio.run(apply_compaction(messages, strategy=composed))

    assert [message for message in messages if message in history] == history
    excluded = [message for message in messages if message.additional_properties.get(EXCLUDED_KEY)]
    assert {message.additional_properties["_exclude_reason"] for message in excluded} == {"token_budget"}
    assert sent[:2] == history[:2]
    assert included_token_count(messages) <= 5_000
    provider_rules.check("agent-framework", {"messages": [message.to_dict() for message in sent]})
    assert not asyncio.run(strategy(messages))


def test_instructions_go_only_without_preserve_system():
    for preserve in (True, False):
        messages = reports(12)
        messages.insert(4, Message("system", ["An old rule. " * 500]))
        strategy = TokenBudgetStrategy("gpt-4o", 6_000, preserve_system=preserve, before=[])
        assert (
            "An old rule." in str([m.text for m in asyncio.run(apply_compaction(messages, strategy=strategy))])
        ) == preserve


def test_the_tokenizer_counts_messages_as_the_provider_does():
    history, tokenizer = reports(5), Tokenizer("gpt-4o")
    annotate_message_groups(history, tokenizer=tokenizer)
    assert included_token_count(history) == pytest.approx(count_tokens(messages=history, model="gpt-4o").tokens, abs=10)
    assert tokenizer.count_tokens('{"contents": oops') == count_tokens(text='{"contents": oops', model="gpt-4o").tokens


@pytest.mark.parametrize("chain", [None, ["mask_tool_results"]])
def test_a_compactor_returns_the_librarys_messages(chain):
    sent = Compactor("gpt-4o", 8_000, before=chain).before_call(reports(12))
    assert set(map(type, sent)) == {Message}
    assert count_tokens(messages=sent, model="gpt-4o").tokens <= 4_000


def test_the_schema_of_a_structured_output_counts():
    with strict_model(long_task.finding_script) as model:
        run(agent_for(model, TokenBudget(8_000), default_options={"response_format": long_task.Finding}))
    assert 3_000 < max(each.input_tokens for each in model.served) <= 8_000
