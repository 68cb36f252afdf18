import re
from datetime import UTC, datetime
from decimal import Decimal
from itertools import accumulate
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from token_budget import estimate_cost
from token_budget.pricing.cost import cost_of
from token_budget.pricing.forecast import Compaction, Loop
from token_budget.pricing.rates import price_list
from token_budget.pricing.usage import Usage
from token_budget.runtime.config import Config


def test_a_forecast_equals_the_sums_by_hand(house):
    forecast = estimate_cost(
        model="house", input_tokens=4_000, output_tokens=100, turns=4, growth_tokens=3_000, run_cap_usd=0.04
    ).forecast
    # The prompts are 4k, 7k, 10k and 13k, or 5k at last with compaction. Output costs 0.001 a turn.
    assert forecast.total_usd == {
        "plain": Decimal("0.072"),  # 34k at 2
        "cached": Decimal("0.0407"),  # 13k written at 2.5, 21k read at 0.2
        "compacted": Decimal("0.056"),  # 26k at 2
        "cached_and_compacted": Decimal("0.0437"),  # 15k written, 11k read
    }
    assert forecast.overflow_turn == 4
    assert forecast.cap_turn == {"plain": 3, "cached": 4, "compacted": 3, "cached_and_compacted": 4}


def test_a_loop_that_stays_small_neither_overflows_nor_reaches_the_cap(house):
    forecast = estimate_cost(model="house", input_tokens=1_000, turns=10).forecast
    assert (forecast.overflow_turn, forecast.cap_turn) == (None, None)


def test_a_billion_turns_are_summed_exactly(house):
    turns = 10**9
    forecast = estimate_cost(model="house", input_tokens=1, turns=turns, growth_tokens=1).forecast
    assert forecast.total_usd["plain"] == Decimal(turns * (turns + 1)) / 10**6
    assert forecast.cap_turn["plain"] == 3_162


def test_without_a_window_compaction_needs_a_size(configure):
    configure("[models.open]\ninput_usd_per_mtok = 1\noutput_usd_per_mtok = 1")
    cost = estimate_cost(model="open", input_tokens=10, turns=2)
    assert set(cost.forecast.total_usd) == {"plain", "cached"}
    assert "compact_at_tokens" in cost.notes[-1]


@given(
    first=st.integers(0, 400).map(lambda thousands: thousands * 1_000),
    growth=st.sampled_from([0, 1, 7_001, 50_000, 500_000]),
    turns=st.integers(1, 40),
    caching=st.booleans(),
    compaction=st.sampled_from([None, Compaction(300_000, 150_000), Compaction(250_000, 250_000), Compaction(9, 4)]),
    cap_usd=st.integers(0, 20).map(Decimal),
)
def test_the_closed_form_equals_a_turn_by_turn_replay(first, growth, turns, caching, compaction, cap_usd):
    prices = price_list("claude-sonnet-4-5", Config(), datetime(2026, 1, 1, tzinfo=UTC))
    assert prices.thresholds == [200_000]
    costs, tokens, cached = [], first, 0
    for _ in range(turns):
        if compaction and tokens > compaction.at_tokens:
            tokens, cached = compaction.to_tokens, 0
        usage = Usage(tokens, 500, cached, {"1h": tokens - cached}) if caching else Usage(tokens, 500)
        costs.append(cost_of(usage, prices).total_usd)
        tokens, cached = tokens + growth, tokens
    loop = Loop(prices, Usage(first, 500), growth, caching, "1h", compaction)
    assert loop.total_usd(turns) == sum(costs)
    reached = (turn for turn, total in enumerate(accumulate(costs), 1) if total >= cap_usd)
    assert loop.turn_reaching(cap_usd, turns) == next(reached, None)


def test_the_forecast_in_the_docs_is_what_the_tool_gives():
    docs = (Path(__file__).parents[2] / "docs" / "costs.md").read_text(encoding="utf-8")
    command = re.search(r"\$ token-budget estimate-cost (.*?)```", docs, re.DOTALL)[1]
    arguments = {name.replace("-", "_"): value for name, value in re.findall(r"--(\S+) (\S+)", command)}
    forecast = estimate_cost(**arguments).forecast
    for name, usd in forecast.total_usd.items():
        assert f"| `{name}` | ${usd:.2f} | {forecast.cap_turn.get(name, '')}" in docs
    assert f"`overflow_turn`, here {forecast.overflow_turn}." in docs
