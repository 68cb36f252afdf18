"""`Compactor` in plain loops on the OpenAI and Anthropic SDKs."""

import pytest

pytest.importorskip("anthropic")

import anthropic
import openai

from support import long_task
from support.long_task import BUDGET_TOKENS, script
from support.sdk_loops import LOOPS, ChatLoop, MessagesLoop
from support.strict_model import strict_model
from token_budget import CapReachedError, Compactor
from token_budget.formats.sdk_objects import as_json, changed_as_given


def run(loop, compactor_for):
    def send(ask, history, fields):
        compactor = compactor_for()
        try:
            response = ask(compactor.before_call(history, **fields), fields)
        except (openai.BadRequestError, anthropic.BadRequestError):
            response = ask(compactor.cut_deeper(), fields)
        compactor.record_usage(response)
        return response

    compactor = compactor_for()
    return loop.run(compactor.recall, compactor.recall_tool(loop.api), send)


@pytest.mark.parametrize(("kind", "name"), LOOPS.items())
def test_a_stateless_handler_stays_in_budget_with_a_warm_cache(kind, name, streamed):
    with strict_model(script) as model:
        run(
            kind(model.url, name, streamed),
            lambda: Compactor(name, BUDGET_TOKENS, archive=True, conversation="audit", run_cap_usd=5),
        )
    long_task.check_long_run(model, "audit")


def test_it_stops_at_the_cap():
    compactor = Compactor("gpt-4o", BUDGET_TOKENS, archive=True, run_cap_usd=0.2)
    with strict_model(script) as model, pytest.raises(CapReachedError):
        run(ChatLoop(model.url, "gpt-4o"), lambda: compactor)
    long_task.check_stop(model, 0.2)


def test_a_window_that_was_learnt_lasts_in_new_objects():
    name = LOOPS[MessagesLoop]
    with strict_model(script, window_tokens=12_000) as model:
        run(MessagesLoop(model.url, name), lambda: Compactor(name, BUDGET_TOKENS, archive=True, conversation="audit"))
    long_task.check_retry(model)


def test_changed_replies_keep_the_sdks_classes():
    """A model that binds thinking to what came before it loses that thinking at a cut."""
    history = [{"role": "user", "content": "Read."}]
    for number in range(12):
        thinking = anthropic.types.ThinkingBlock(type="thinking", thinking="Next.", signature="s" * 100)
        call = anthropic.types.ToolUseBlock(type="tool_use", id=f"t{number}", name="read", input={"number": number})
        result = {"type": "tool_result", "tool_use_id": call.id, "content": long_task.read_report(number)}
        history += [{"role": "assistant", "content": [thinking, call]}, {"role": "user", "content": [result]}]
    sent = Compactor("claude-opus-5-5", 12_000, before=["mask_tool_results"]).before_call(history)
    (kept,) = sent[3]["content"]
    assert kept is history[3]["content"][1]

    reply = openai.types.chat.ChatCompletionMessage(role="assistant", content="Long.", refusal="No.")
    assert changed_as_given(as_json(reply) | {"content": "Cut."}, reply) == reply.model_copy(update={"content": "Cut."})
    given = {"role": "assistant", "content": [call]}
    changed = changed_as_given({"role": "assistant", "content": [call.to_dict() | {"input": {}}]}, given)
    assert changed["content"] == [call.model_copy(update={"input": {}})]
