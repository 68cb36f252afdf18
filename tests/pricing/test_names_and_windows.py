import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from token_budget.models import catalog as price_data
from token_budget.models.lookup import find_listing
from token_budget.models.names import bare_model_name, claude_model
from token_budget.models.profile import resolve_model
from token_budget.pricing.model_table import model_table
from token_budget.runtime.config import Config

SONNET = "anthropic/claude-sonnet-4-5"


@pytest.mark.parametrize(
    ("typed", "listed"),
    [
        (" Claude-Sonnet-4-5 ", SONNET),
        ("claude-sonnet-4-5-20250929", SONNET),
        ("anthropic/claude-sonnet-4.5", SONNET),
        ("anthropic:claude-sonnet-4-5", SONNET),
        ("claude-4.5-sonnet", SONNET),
        ("Claude Sonnet 4.5", SONNET),
        ("sonnet-4.5", SONNET),
        ("GPT 4o mini", "openai/gpt-4o-mini"),
        ("claude-sonnet-4-5[1M]", SONNET),
        ("claude-sonnet-4-5-20250929:1m", SONNET),
        ("claude-sonnet-4-20250514", "anthropic/claude-sonnet-4-0"),
        ("claude-sonnet-4-5@20250929", "google/claude-sonnet-4-5"),
        ("vertex_ai/claude-3-5-sonnet-v2@20241022", "google/claude-3-5-sonnet"),
        ("us.anthropic.claude-opus-4-6-v1", "aws/regional.anthropic.claude-opus-4-6-v1:0"),
        ("global.anthropic.claude-opus-4-5-20251101-v1:0", "aws/global.anthropic.claude-opus-4-5-v1:0"),
        ("bedrock/converse/eu.amazon.nova-pro-v1:0", "aws/amazon.nova-pro-v1:0"),
        (
            "arn:aws:bedrock:us-east-1:1:inference-profile/us.anthropic.claude-3-haiku-20240307-v1:0",
            "aws/regional.anthropic.claude-3-haiku-20240307-v1:0",
        ),
        ("OpenAI/GPT-4o", "openai/gpt-4o"),
        ("gpt-4o-2024-08-06", "openai/gpt-4o"),
        ("gpt-4o-20240513", "openai/gpt-4o-2024-05-13"),
        ("ft:gpt-4o-mini-2024-07-18:acme::a1b2", "openai/ft:gpt-4o-mini"),
        ("models/gemini-2.0-flash-001", "google/gemini-2.0-flash"),
        ("gemini/gemini-2.5-pro-preview-05-06", "google/gemini-2.5-pro"),
        ("projects/p/locations/l/publishers/google/models/gemini-2.5-flash", "google/gemini-2.5-flash"),
        ("openrouter/anthropic/claude-sonnet-4.5", "openrouter/anthropic/claude-sonnet-4.5"),
        ("xai/grok-4", "x-ai/grok-4-0709"),
    ],
)
def test_names_resolve_as_people_type_them(typed, listed):
    listing = find_listing(typed)
    assert f"{listing.provider}/{listing.id}" == listed


@pytest.mark.parametrize(
    "typed",
    [
        "claude-sonnet-4-50",
        "claude-sonnet-4-5-99999999",
        "claude-sonnet-4-5-turbo",
        "my-claude-sonnet-4-5",
        "us.anthropic.claude-opus-4-60-v1:0",
        "gemini-2.5-pro-fake",
        "gemini-2.5-prox",
        "gpt-4o-minix",
        "gpt-5-nano-ultra",
        "ft:gpt-4-turbo:acme::a1b2",
        "ollama/deepseek-r1",
        "openai/claude-sonnet-4-5",
        "claude",
        "",
    ],
)
def test_near_misses_do_not_resolve(typed):
    assert find_listing(typed) is None


@given(st.text("claude-gpt4.5o/:@[1m]ftv0 \n\ud800", max_size=30))
def test_any_name_gives_a_window_or_none(name):
    window = resolve_model(name, Config()).context_window
    assert window is None or window > 0


def test_every_listed_model_is_found_by_its_provider_and_id():
    for provider in ("anthropic", "openai", "google", "aws", "x-ai", "mistral", "groq"):
        for listing in price_data.listings(provider):
            assert find_listing(f"{provider}/{listing.id}") == listing or ".ft-" in listing.id


@pytest.mark.parametrize(
    ("model", "tokens"),
    [
        ("gpt-4o", 128_000),
        ("ft:gpt-4o-mini-2024-07-18:acme::a1b2", 128_000),
        ("gpt-5", 272_000),
        ("azure/gpt-5", 272_000),
        ("gpt-5.5-2026-04-23", 922_000),
        ("gpt-5-chat-latest", 128_000),
        ("gemini-2.5-pro", 1_048_576),
        ("claude-sonnet-4-5", 200_000),
        ("claude-sonnet-4-5[1m]", 1_000_000),
        ("openrouter/anthropic/claude-sonnet-4", 200_000),
        ("claude-sonnet-4-50", None),
        ("ollama/deepseek-r1", None),
    ],
)
def test_the_window_is_the_input_limit(model, tokens):
    assert resolve_model(model, Config()).context_window == tokens


@pytest.mark.parametrize(
    ("typed", "bare"),
    [
        ("openai:GPT-4o", "gpt-4o"),
        ("ft:gpt-4o-2024-08-06:acme:support-bot:a1b2", "gpt-4o-2024-08-06"),
        ("bedrock:us.anthropic.claude-opus-4-6-v1:0", "claude-opus-4-6"),
        ("claude-3-5-sonnet-v2@20241022", "claude-3-5-sonnet-20241022"),
        ("claude-opus-4-7[1m]", "claude-opus-4-7"),
        ("mistral:7b", "mistral"),
        ("deepseek-v3", "deepseek-v3"),
    ],
)
def test_the_bare_name_is_the_makers(typed, bare):
    assert bare_model_name(typed) == bare


def test_a_date_is_not_taken_for_a_claude_version():
    assert claude_model("claude-sonnet-4-20250514") == ("sonnet", (4, 0))


def test_a_cold_estimate_writes_nothing(scratch_home):
    code = "import token_budget; token_budget.estimate_cost(model='gpt-4o', input_tokens=1)"
    subprocess.run([sys.executable, "-c", code], check=True)
    assert not list(scratch_home.iterdir())


def test_the_model_table_is_short_and_starts_with_the_users_models(house):
    table = model_table(house)
    assert table.splitlines()[4] == "| house | 10,000 | 2 | 0.2 | 2.5 | 10 |  |"
    assert "| gpt-4o | 128,000 |" in table
    assert len(table) < 7_000
