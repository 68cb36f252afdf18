"""An alias is its model in every respect."""

import gc

import pytest

from support.turns import SPELLINGS, Call, Reply, User
from token_budget import Workspace, compact_messages, count_tokens, estimate_cost


@pytest.mark.parametrize("model", ["claude-opus-5-5", "claude-sonnet-4-5", "gpt-5", "gemini-2.5-flash"])
def test_an_alias_is_counted_priced_and_compacted_as_its_model(model):
    config = Workspace().config_path
    config.parent.mkdir(parents=True)
    config.write_text(f'[models.house]\nsame_as = "{model}"\n')
    steps = [Reply(calls=(Call(f"c{n}", result="a line of output\n" * 80),), thinking="Hm.") for n in range(8)]
    request = SPELLINGS["anthropic"](None, [User("Fix it."), *steps])

    def behaviour(name):
        count = count_tokens(request=request, model=name)
        plain = count_tokens(messages=[{"role": "user", "content": "Hello."}], model=name)
        compacted = compact_messages(request=request, model=name, strategies=["mask_tool_results"])
        cost = estimate_cost(input_tokens=1_000, model=name)
        return count.tokens, count.context_window, plain.format, compacted.request, cost.cost_usd

    assert behaviour("house") == behaviour(model)


def test_the_library_leaves_the_garbage_collector_as_the_program_set_it():
    seen = []
    count_tokens(text="Hello.", tokenizer=lambda text: seen.append(gc.get_threshold()) or 1)
    assert seen == [gc.get_threshold()]
