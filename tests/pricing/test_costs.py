"""Expected costs are worked out from the published rates, in USD per million tokens, of a day in the past."""

import warnings
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from token_budget import InputError, UnknownModelError, count_tokens, estimate_cost
from token_budget.models.catalog import listings
from token_budget.pricing.cache_saving import cache_saving
from token_budget.pricing.cost import price
from token_budget.pricing.usage import Usage
from token_budget.runtime.config import Config

DAY = date(2026, 10, 20)


def estimate(model, input_tokens, **arguments):
    return estimate_cost(model=model, input_tokens=input_tokens, **{"date": DAY, **arguments})


@pytest.mark.parametrize(
    ("model", "input_tokens", "arguments", "usd"),
    [
        ("gpt-4o", 10_000, {"output_tokens": 1_000}, "0.035"),  # 10k at 2.5, 1k at 10
        ("gpt-4o", 10_000, {"cache_read_tokens": 8_000}, "0.015"),  # 2k at 2.5, 8k at 1.25
        ("gpt-4o", 10_000, {"output_tokens": 1_000, "batch": True}, "0.0175"),  # 10k at 1.25, 1k at 5
        ("ft:gpt-4o-mini-2024-07-18:acme::a1", 10_000, {}, "0.003"),  # 0.3, twice the base model's rate
        ("claude-sonnet-4-5", 100_000, {"cache_read_tokens": 90_000}, "0.057"),  # 10k at 3, 90k at 0.3
        ("claude-sonnet-4-5", 100_000, {"cache_write_tokens": 100_000}, "0.375"),  # 3.75
        ("claude-sonnet-4-5", 100_000, {"cache_write_tokens": 100_000, "cache_ttl": "5M"}, "0.375"),
        ("claude-sonnet-4-5", 100_000, {"cache_write_tokens": 100_000, "cache_ttl": "1h", "batch": True}, "0.3"),  # 3
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", 100_000, {}, "0.33"),  # 3.3 in one region
        ("global.anthropic.claude-sonnet-4-5-20250929-v1:0", 100_000, {}, "0.3"),
        ("gpt-5.6-sol", 100_000, {"cache_write_tokens": 100_000, "cache_ttl": "12h"}, "0.8"),  # twice 4
        ("gemini-2.5-pro", 200_000, {"output_tokens": 1_000}, "0.26"),  # 1.25 and 10 up to the threshold
        ("gemini-2.5-pro", 200_001, {"output_tokens": 1_000}, "0.5150025"),  # 2.5 and 15 past it
        ("gemini-2.5-pro", 200_001, {"date": "2026-12-01"}, "0.15000075"),  # billed as 3.8 Flash: 0.75
        ("vertex_ai/gemini-2.5-pro", 200_001, {"date": "2026-12-01"}, "0.5000025"),  # but not on Vertex AI
        ("claude-opus-4-6", 300_000, {"date": "2026-03-12"}, "3"),  # 10 on the last day of its tier
        ("claude-opus-4-6", 300_000, {"date": "2026-03-13"}, "1.5"),  # 5
    ],
)
def test_costs_equal_the_published_rates(model, input_tokens, arguments, usd):
    assert estimate(model, input_tokens, **arguments).cost_usd == Decimal(usd)


def test_a_one_hour_write_costs_twice_the_input_rate():
    cost = estimate("claude-sonnet-4-5", 100_000, cache_write_tokens=100_000, cache_ttl="1h")
    assert cost.rates_usd_per_mtok == {"cache_write_1h": 6}
    assert cost.cost_usd == Decimal("0.6")


def test_a_long_prompt_reprices_the_whole_request_and_cached_tokens_count_towards_it():
    cost = estimate("gpt-5.4", 300_000, cache_read_tokens=200_000, output_tokens=2_000)
    assert cost.rates_usd_per_mtok == {"input": 5, "cache_read": Decimal("0.5"), "output": Decimal("22.5")}
    assert cost.parts_usd == {"input": Decimal("0.5"), "cache_read": Decimal("0.1"), "output": Decimal("0.045")}
    assert "272,000" in cost.notes[0]


def test_the_reply_dates_its_rates():
    cost = estimate("gpt-5.6-sol", 1)
    assert (cost.rates_date, cost.rates_since) == (DAY, date(2026, 8, 21))
    assert cost.rates_source.startswith("genai-prices 0.4")


def test_off_peak_hours_have_their_own_rate():
    day, night = (datetime(2025, 6, 1, hour, tzinfo=UTC) for hour in (12, 20))
    costs = [price("deepseek-chat", Usage(10_000), Config(), at).total_usd for at in (day, night)]
    assert costs == [Decimal("0.0027"), Decimal("0.00135")]


def test_an_unknown_model_is_an_error_with_the_nearest_names_and_the_tables_version():
    with pytest.raises(UnknownModelError, match=r"genai-prices 0\.4.*claude-sonnet-4-5.*config\.toml"):
        estimate("claude-sonnet-4-50", 1_000)


@pytest.mark.parametrize("family", ["sonnet", "opus", "Haiku", "opus[1m]", "claude-sonnet"])
def test_a_familys_name_gets_suggestions_that_have_a_price(family):
    with pytest.raises(UnknownModelError, match="Nearest names") as raised:
        estimate(family, 1_000)
    first = str(raised.value).split(": ")[1].split(",")[0]
    assert family.lower().removesuffix("[1m]") in first
    assert estimate_cost(model=first, input_tokens=1_000).cost_usd > 0


def test_a_tier_has_a_price_before_the_table_first_listed_it():
    def usd(model, service, *day):
        return price(model, Usage(100_000, service=service), Config(), datetime(*day, tzinfo=UTC)).total_usd

    assert usd("gpt-5.4", "priority", 2026, 3, 20) == usd("gpt-5.4", "priority", 2026, 10, 20) == Decimal("0.5")
    assert usd("o3", "batch", 2025, 5, 1) == Decimal("0.5")  # Half of 10. The standard rate fell to 2 in June.


def test_a_listing_without_rates_is_not_free():
    empty = [
        f"{provider}/{listing.id}"
        for provider in ("google", "openai", "azure")
        for listing in listings(provider)
        if not listing.rates(datetime.now(UTC))[0] and not listing.id.endswith(":free")
    ]
    assert empty
    for model in empty:
        with pytest.raises(UnknownModelError, match="without a price"):
            estimate(model, 1_000)


def test_another_providers_row_is_never_borrowed():
    with pytest.raises(UnknownModelError, match="openrouter/qwen/qwen3-coder"):
        estimate("qwen/qwen3-coder", 1_000)


def test_batch_without_a_known_rate_is_an_error_until_the_user_sets_one(configure):
    with pytest.raises(UnknownModelError, match=r"No batch rate.*batch_factor"):
        estimate("claude-3-opus", 1_000, batch=True)
    configure("[models.claude-3-opus]\nbatch_factor = 0.5")
    assert estimate("claude-3-opus", 1_000, batch=True).cost_usd == Decimal("0.0075")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"input_tokens": 10, "cache_read_tokens": 8, "cache_write_tokens": 3}, "whole prompt"),
        ({"input_tokens": 10, "cache_ttl": "12h"}, "5m or 1h"),
        ({"input_tokens": 10, "cache_ttl": "long"}, "cache_ttl"),
        ({"input_tokens": -1}, "input_tokens"),
        ({}, "exactly one"),
        ({"input_tokens": 10, "models": ["gpt-4o"]}, "not both"),
        ({"input_tokens": 10, "growth_tokens": 5}, "add `turns`"),
        ({"input_tokens": 10, "turns": 2, "compact_at_tokens": 5, "compact_to_tokens": 6}, "compact_to_tokens"),
    ],
)
def test_bad_arguments_are_named(arguments, cause):
    with pytest.raises(InputError, match=cause):
        estimate_cost(model="claude-sonnet-4-5", **arguments)


def test_models_stand_side_by_side_and_the_cheapest_that_fits_is_named():
    cost = estimate_cost(
        models=["gpt-4o-mini", "claude-sonnet-4-5", "gpt-4.1", "gpt-9z"], input_tokens=150_000, date=DAY
    )
    assert [(row.cost_usd, row.fits) for row in cost.models] == [
        (Decimal("0.0225"), False),
        (Decimal("0.45"), True),
        (Decimal("0.3"), True),
        (None, None),
    ]
    assert "No price" in cost.models[3].error
    assert (cost.model, cost.cost_usd) == ("gpt-4.1", Decimal("0.3"))


def test_a_history_is_counted_for_each_model():
    messages = [{"role": "user", "content": "def area(radius):\n    return 3.14159 * radius ** 2\n" * 20}]
    rows = estimate_cost(models=["gpt-4o", "claude-opus-4-7"], messages=messages).models
    counts = [count_tokens(model=row.model, messages=messages).tokens for row in rows]
    assert [row.input_tokens for row in rows] == counts
    assert counts[0] != counts[1]


def test_a_requests_own_model_is_priced():
    request = {"model": "gpt-4o", "messages": [{"role": "user", "content": "hi"}]}
    assert estimate_cost(request=request, date=DAY).cost_usd == Decimal("0.00002")  # 8 tokens at 2.5


@pytest.mark.parametrize("usage", [Usage(5_000, 700, 3_000, {None: 1_000}), Usage(600_000, 700, 500_000)])
def test_costs_equal_genai_prices_own_for_every_model_that_both_price(usage):
    import genai_prices.data

    at, compared = datetime(2026, 10, 20, 12, tzinfo=UTC), 0
    theirs = genai_prices.Usage(
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cache_read_tokens,
        cache_write_tokens=sum(usage.cache_write_tokens.values()),
    )
    for provider in genai_prices.data.providers:
        for model in provider.models:
            rates = model.get_prices(at)
            if rates.input_mtok and rates.output_mtok and (rates.cache_write_mtok or "claude" not in model.id):
                with warnings.catch_warnings(action="ignore"):
                    expected = model.calc_price(theirs, provider, genai_request_timestamp=at).total_price
                assert price(f"{provider.id}/{model.id}", usage, Config(), at).total_usd == expected, model.id
                compared += 1
    assert compared > 500


def test_a_compactions_saving_is_net_of_the_cache_loss(house):
    saving = cache_saving("house", house, 100_000, 30_000, unchanged_prefix_tokens=2_000)
    assert saving.saving_per_turn_usd == Decimal("0.014")  # 70k at 0.2
    assert saving.cache_loss_usd == Decimal("0.0644")  # 28k at 2.5 and not 0.2
    assert saving.break_even_turn == 5


def test_a_compaction_that_removes_nothing_never_breaks_even(house):
    assert cache_saving("house", house, 1_000, 1_000, 0).break_even_turn is None


def test_cutting_only_the_end_loses_no_cache(house):
    saving = cache_saving("house", house, 1_000, 600, 600)
    assert (saving.cache_loss_usd, saving.break_even_turn) == (0, 1)


def test_there_is_no_saving_without_a_price():
    assert cache_saving("nonesuch", Config(), 1_000, 500, 0) is None
