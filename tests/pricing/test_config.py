import re
from decimal import Decimal
from pathlib import Path

import pytest
from pydantic import BaseModel

from token_budget import InputError, UnknownModelError, count_tokens, estimate_cost
from token_budget.runtime import config
from token_budget.runtime.config import load_config

DOCS = (Path(__file__).parents[2] / "docs" / "configuration.md").read_text(encoding="utf-8")
OWN = "input_usd_per_mtok = 0.1\noutput_usd_per_mtok = 0.3\n"


def test_own_rates_are_exact_and_their_source_is_named(house):
    cost = estimate_cost(model="HOUSE", input_tokens=3, cache_read_tokens=3)
    assert (cost.cost_usd, cost.context_window, cost.rates_source) == (Decimal("0.0000006"), 10_000, "config.toml")


@pytest.mark.parametrize("model", ["gpt-4.1", "OpenAI/gpt-4.1", "openai:gpt-4.1", "gpt-4.1-2025-04-14"])
def test_own_rates_replace_the_listed_ones_however_the_name_is_typed(configure, model):
    configure(f'[models."GPT-4.1"]\n{OWN}')
    assert estimate_cost(model=model, input_tokens=10**6).cost_usd == Decimal("0.1")


def test_own_rates_do_not_spread_to_a_fine_tune_or_a_longer_name(configure):
    configure(f"[models.base]\n{OWN}")
    for model in ("ft:base:acme::a1", "ft:base", "base-2"):
        with pytest.raises(UnknownModelError):
            estimate_cost(model=model, input_tokens=1)


def test_an_own_window_keeps_the_listed_rates(configure):
    configure("[models.gpt-4o]\ncontext_window = 500")
    cost = estimate_cost(model="gpt-4o", input_tokens=1_000, date="2026-01-01")
    assert (cost.cost_usd, cost.fits) == (Decimal("0.0025"), False)


def test_a_deployment_can_stand_for_a_listed_model_or_an_own_one(configure):
    configure('[models.prod]\nsame_as = "gpt-4o"\n[models.twin]\nsame_as = "house"')
    rows = estimate_cost(models=["prod", "twin"], input_tokens=1_000, date="2026-01-01").models
    assert [(row.cost_usd, row.context_window) for row in rows] == [
        (Decimal("0.0025"), 128_000),
        (Decimal("0.002"), 10_000),
    ]


def test_a_long_lifetime_does_not_borrow_the_short_ones_rate(configure):
    configure(f"[models.base]\n{OWN}cache_write_usd_per_mtok = 0.2")
    with pytest.raises(InputError, match="5m"):
        estimate_cost(model="base", input_tokens=9, cache_write_tokens=9, cache_ttl="1h")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_byte_order_mark_crlf_and_letter_case_change_nothing(tmp_path, encoding):
    (tmp_path / "clean").write_text(f"run_cap_usd = 5\n[models.Base]\n{OWN}[archive]\nenabled = false")
    messy = f"\n\nRun_Cap_USD = 5  \n[Models.Base]\n{OWN.upper()}\n[ARCHIVE]\nEnabled = false"
    (tmp_path / "messy").write_text(messy, encoding=encoding, newline="\r\n")
    assert load_config(tmp_path / "messy") == load_config(tmp_path / "clean")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("run_cap = 5", "Did you mean `run_cap_usd`"),
        ("[models.a]\ncontext_windw = 5", "Did you mean `models.a.context_window`"),
        ("[hook]\nrun_cap_usd = 5", "hook.run_cap_usd"),
        ("run_cap_usd = 5\nRUN_CAP_USD = 6", "twice"),
        ("run_cap_usd = -1", "run_cap_usd"),
        ("run_cap_usd = nan", "run_cap_usd"),
        ("run_cap_usd = 1,5", "line 1"),
        ("[archive]\nmax_age_days = inf", "max_age_days"),
        ("[models.a]\ninput_usd_per_mtok = 1", "output_usd_per_mtok"),
        ("[models.gpt-4.1]\ncontext_window = 5", "in quotes"),
        ("model = " + "[" * 5_000, "not valid TOML"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_setting_is_named(tmp_path, text, cause):
    (tmp_path / "config.toml").write_text(text)
    with pytest.raises(InputError, match=re.escape(cause)):
        load_config(tmp_path / "config.toml")


def test_the_docs_list_every_setting():
    sections = [found for found in vars(config).values() if isinstance(found, type) and issubclass(found, BaseModel)]
    names = {name for section in sections if section is not BaseModel for name in section.model_fields}
    assert [name for name in names if not re.search(rf"`\[?{name}[`.\]]", DOCS)] == []


def test_the_example_in_the_docs_loads(tmp_path):
    (tmp_path / "config.toml").write_text(re.search(r"```toml\n(.*?)```", DOCS, re.DOTALL)[1])
    assert load_config(tmp_path / "config.toml").run_cap_usd == 5


def test_an_error_never_shows_the_key(tmp_path):
    (tmp_path / "config.toml").write_text('[[summarizer]]\napi_key = "made-up-key"')
    with pytest.raises(InputError, match="summarizer") as raised:
        load_config(tmp_path / "config.toml")
    assert "made-up" not in str(raised.value)


def test_a_deployment_is_counted_as_the_model_that_it_is_the_same_as(configure):
    configure('[models.prod]\nsame_as = "azure/gpt-4o"\n')
    counted = count_tokens(model="prod", messages=[{"role": "user", "content": "Hello"}])
    assert (counted.model, counted.tokens, counted.accuracy, counted.context_window) == ("prod", 8, "exact", 128_000)
