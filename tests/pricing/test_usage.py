from datetime import UTC, datetime
from decimal import Decimal
from types import SimpleNamespace

import numpy
import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.messages import AIMessage
from openai.types import CompletionUsage
from openai.types.chat import ChatCompletion

from token_budget import InputError, record_usage
from token_budget.pricing.cost import price
from token_budget.pricing.usage import Usage, read_usage
from token_budget.runtime.config import Config

READ_ONLY = Usage(1_000, 50, 600)
READ_AND_WRITTEN = Usage(1_000, 50, 600, {None: 300})
CHAT = {"prompt_tokens": 1_000, "completion_tokens": 50, "total_tokens": 1_050}
ANTHROPIC = {
    "input_tokens": 100,
    "output_tokens": 50,
    "cache_read_input_tokens": 600,
    "cache_creation_input_tokens": 300,
}
WHOLE = {"input_tokens": 1_000, "output_tokens": 50, "total_tokens": 1_050}
FRAMEWORK = {"input_token_count": 1_000, "output_token_count": 50, "cache_read_input_token_count": 600}

SHAPES = {
    "anthropic": (ANTHROPIC, READ_AND_WRITTEN),
    "anthropic by lifetime": (
        {**ANTHROPIC, "cache_creation": {"ephemeral_5m_input_tokens": 100, "ephemeral_1h_input_tokens": 200}},
        Usage(1_000, 50, 600, {"5m": 100, "1h": 200}),
    ),
    "anthropic with nulls": ({"input_tokens": 9, "output_tokens": 1, "cache_read_input_tokens": None}, Usage(9, 1)),
    "chat": (
        {
            **CHAT,
            "prompt_tokens_details": {"cached_tokens": 600, "cache_write_tokens": 300},
            "completion_tokens_details": {"reasoning_tokens": 30},
        },
        READ_AND_WRITTEN,
    ),
    "chat with reasoning outside": (
        {**CHAT, "completion_tokens": 20, "completion_tokens_details": {"reasoning_tokens": 30}},
        Usage(1_000, 50),
    ),
    "litellm": ({**CHAT, "cache_read_input_tokens": 600, "cache_creation_input_tokens": 300}, READ_AND_WRITTEN),
    "deepseek": ({**CHAT, "prompt_cache_hit_tokens": 600, "prompt_cache_miss_tokens": 400}, READ_ONLY),
    "deepseek cold": ({**CHAT, "prompt_cache_hit_tokens": 0, "prompt_cache_miss_tokens": 1_000}, Usage(1_000, 50)),
    "embeddings": ({"prompt_tokens": 8, "total_tokens": 8}, Usage(8)),
    "responses": (
        {**WHOLE, "input_tokens_details": {"cached_tokens": 600}, "output_tokens_details": {"reasoning_tokens": 30}},
        READ_ONLY,
    ),
    "codex": ({**WHOLE, "cached_input_tokens": 600, "reasoning_output_tokens": 30}, READ_ONLY),
    "gemini": (
        {
            "promptTokenCount": 900,
            "toolUsePromptTokenCount": 100,
            "cachedContentTokenCount": 600,
            "candidatesTokenCount": 20,
            "thoughtsTokenCount": 30,
            "totalTokenCount": 1_050,
        },
        READ_ONLY,
    ),
    "gemini sdk with audio": (
        SimpleNamespace(
            prompt_token_count=1_000,
            thoughts_token_count=50,
            candidates_token_count=None,
            total_token_count=1_050,
            prompt_tokens_details=[SimpleNamespace(modality="AUDIO", token_count=700)],
        ),
        Usage(1_000, 50, media_tokens={("audio", "input"): 700}),
    ),
    "bedrock": (
        {
            "inputTokens": 100,
            "outputTokens": 50,
            "cacheReadInputTokens": 600,
            "cacheWriteInputTokens": 300,
            "cacheDetails": [{"ttl": "1h", "inputTokens": 300}],
        },
        Usage(1_000, 50, 600, {"1h": 300}),
    ),
    "agent framework": ({**FRAMEWORK, "cache_creation_input_token_count": 300}, READ_AND_WRITTEN),
    "agent framework on gemini": (
        {**FRAMEWORK, "output_token_count": 20, "reasoning_output_token_count": 30, "total_token_count": 1_050},
        READ_ONLY,
    ),
    "older agent framework on anthropic": (
        {"input_token_count": 400, "output_token_count": 50, "anthropic.cache_read_input_tokens": 600},
        READ_ONLY,
    ),
    "langchain by lifetime": (
        {**WHOLE, "input_token_details": {"cache_read": 600, "cache_creation": 0, "ephemeral_1h_input_tokens": 300}},
        Usage(1_000, 50, 600, {"1h": 300}),
    ),
    "langchain flex": (
        {**WHOLE, "input_token_details": {"flex": 400, "flex_cache_read": 600}},
        Usage(1_000, 50, 600, service="flex"),
    ),
    "langchain message": (
        AIMessage("hi", usage_metadata={**WHOLE, "input_token_details": {"cache_read": 600, "cache_creation": 300}}),
        READ_AND_WRITTEN,
    ),
    "openai sdk": (CompletionUsage(**CHAT, prompt_tokens_details={"cached_tokens": 600}), READ_ONLY),
    "openai sdk with undeclared fields": (CompletionUsage(**CHAT, prompt_cache_hit_tokens=600), READ_ONLY),
    "openai sdk response": (
        ChatCompletion(
            id="c", choices=[], created=0, model="m", object="chat.completion", service_tier="flex", usage=CHAT
        ),
        Usage(1_000, 50, service="flex"),
    ),
    "vercel": (
        {
            "inputTokens": 1_000,
            "outputTokens": 50,
            "totalTokens": 1_050,
            "inputTokenDetails": {"noCacheTokens": 100, "cacheReadTokens": 600, "cacheWriteTokens": 300},
            "outputTokenDetails": {"textTokens": 20, "reasoningTokens": 30},
        },
        READ_AND_WRITTEN,
    ),
    "pydantic ai": (
        SimpleNamespace(
            input_tokens=1_000,
            output_tokens=50,
            cache_read_tokens=600,
            cache_write_tokens=300,
            cache_write_1h_tokens=200,
            details=ANTHROPIC,
        ),
        Usage(1_000, 50, 600, {"1h": 200, None: 100}),
    ),
    "gemini interactions": (
        {
            "total_input_tokens": 1_000,
            "total_cached_tokens": 600,
            "total_output_tokens": 20,
            "total_thought_tokens": 30,
            "total_tokens": 1_050,
            "input_tokens_by_modality": [{"modality": "video", "tokens": 900}],
            "cached_tokens_by_modality": [{"modality": "video", "tokens": 600}],
            "grounding_tool_count": [{"type": "google_search", "count": 2}],
        },
        Usage(1_000, 50, 600, {}, {("video", "input"): 300, ("video", "cache_read"): 600}, web_searches=2),
    ),
    "bedrock with its total": ({**ANTHROPIC, "total_tokens": 1_050}, READ_AND_WRITTEN),
    "a total without the cache": ({**ANTHROPIC, "total_tokens": 150}, READ_AND_WRITTEN),
    "a gateway that leaves the cache out of the prompt": (
        {**CHAT, "prompt_tokens": 400, "prompt_tokens_details": {"cached_tokens": 600}},
        READ_ONLY,
    ),
    "hidden thinking": ({**CHAT, "completion_tokens": 20}, Usage(1_000, 50, unexplained_tokens=30)),
    "plain": ({**WHOLE, "cache_read_tokens": 600, "cache_write_tokens": 300}, READ_AND_WRITTEN),
    "numpy": ({"input_tokens": 9.0, "output_tokens": numpy.int64(1)}, Usage(9, 1)),
}


@pytest.mark.parametrize(("reported", "usage"), SHAPES.values(), ids=SHAPES)
def test_each_providers_own_fields_are_read(reported, usage):
    assert read_usage(reported) == usage


def usd(model, reported):
    return price(model, read_usage(reported), Config(), datetime(2026, 10, 20, tzinfo=UTC)).total_usd


def test_openai_cache_writes_do_not_cost_the_plain_input_rate():
    by_lifetime = {"ttl_30m_tokens": 3_000, "ttl_12h_tokens": 4_000}
    details = {"cached_tokens": 2_000, "cache_write_tokens": 7_000, "cache_write_tokens_details": by_lifetime}
    reported = {"input_tokens": 10_000, "output_tokens": 0, "input_tokens_details": details}
    assert usd("gpt-5.6-sol", reported) == Decimal("0.0518")  # 1k at 4, 2k at 0.4, 3k at 5, 4k at 8


@pytest.mark.parametrize(
    ("terms", "expected"),
    [
        ({}, "0.75"),  # 100k at 5, 10k at 25
        ({"service_tier": "batch"}, "0.375"),
        ({"service_tier": "priority"}, "0.75"),
        ({"inference_geo": "us"}, "0.825"),
        ({"server_tool_use": {"web_search_requests": 3}}, "0.78"),  # 10 a thousand
    ],
)
def test_anthropics_terms_change_the_bill(terms, expected):
    assert usd("claude-opus-4-6", {"input_tokens": 100_000, "output_tokens": 10_000, **terms}) == Decimal(expected)


def test_server_side_compaction_and_advisors_are_billed_besides_the_message():
    message = {"input_tokens": 1_000, "output_tokens": 100}
    iterations = [
        {"type": "compaction", "input_tokens": 150_000, "output_tokens": 2_000},  # 0.45 + 0.03
        {"type": "advisor_message", "model": "claude-opus-4-6", "input_tokens": 1_000, "output_tokens": 0},  # 0.005
        {"type": "message", **message},  # 0.003 + 0.0015
    ]
    assert usd("claude-sonnet-4-6", {**message, "iterations": iterations}) == Decimal("0.4895")


def test_vercels_middleware_usage_is_read():
    inputs = {"total": 1_000, "noCache": 100, "cacheRead": 600, "cacheWrite": 300}
    reported = {"inputTokens": inputs, "outputTokens": {"total": 50, "text": 20, "reasoning": 30}}
    assert read_usage(reported) == READ_AND_WRITTEN


def test_audio_without_a_rate_is_not_priced_silently():
    reported = {**CHAT, "prompt_tokens_details": {"audio_tokens": 900}}
    assert "audio input, so it is priced as text" in record_usage(model="gpt-4o", usage=reported).warnings[0]
    assert record_usage(model="gpt-audio", usage=reported).warnings is None


def test_audio_has_its_own_rate():
    details = [{"modality": "TEXT", "tokenCount": 1_000}, {"modality": "AUDIO", "tokenCount": 9_000}]
    reported = {"promptTokenCount": 10_000, "totalTokenCount": 10_000, "promptTokensDetails": details}
    assert usd("gemini-2.5-flash", reported) == Decimal("0.0093")  # 1k at 0.3, 9k at 1


def test_realtime_audio_images_and_their_cached_parts_have_their_own_rates():
    cached = {"cached_tokens": 5_000, "cached_tokens_details": {"audio_tokens": 3_000, "image_tokens": 1_000}}
    reported = {
        "input_tokens": 20_000,
        "output_tokens": 3_000,
        "input_token_details": {"text_tokens": 6_000, "audio_tokens": 10_000, "image_tokens": 4_000, **cached},
        "output_token_details": {"text_tokens": 1_000, "audio_tokens": 2_000},
    }
    # Text 5k at 4 and 1k at 0.4; audio 7k at 32 and 3k at 0.4; images 3k at 5 and 1k at 0.5; output 1k at 16, 2k at 64.
    assert usd("gpt-realtime", reported) == Decimal("0.4051")


IMAGES = {"input_tokens": 3_000, "input_tokens_details": {"image_tokens": 2_000}, "output_tokens": 4_000}


@pytest.mark.parametrize(
    ("beside", "expected"),
    [
        ({"tool_usage": {"web_search": {"num_requests": 10}, "image_gen": dict.fromkeys(IMAGES, 0)}}, "0.1"),
        ({"tool_usage": {"image_gen": IMAGES}}, "0.141"),  # 1k at 5, 2k at 8, 4k at 30
        ({"tool_usage": {"image_gen": IMAGES}, "service_tier": "flex"}, "0.141"),
        (
            {"tool_usage": {"image_gen": IMAGES}, "tools": [{"type": "image_generation", "model": "gpt-image-1"}]},
            "0.185",
        ),
    ],
)
def test_openais_hosted_tools_are_billed(beside, expected):
    assert usd("gpt-5-mini", {"usage": {"input_tokens": 0, "output_tokens": 0}, **beside}) == Decimal(expected)


def test_claudes_searches_are_billed_at_every_host():
    reported = {"input_tokens": 0, "output_tokens": 0, "server_tool_use": {"web_search_requests": 3}}
    assert usd("vertex_ai/claude-opus-4-8", reported) == Decimal("0.03")


@pytest.mark.parametrize("model", ["claude-fable-5", "claude-opus-4-8"])
@pytest.mark.parametrize(
    ("declined_output", "category", "expected"),
    [(3_000, "cyber", "1.675"), (0, "cyber", "0.525"), (0, "bio", "1.525")],  # Fable: 10 and 50. Opus: 5 and 25.
)
def test_a_declined_attempt_is_billed_by_anthropics_rules(model, declined_output, category, expected):
    half = {"model": "claude-opus-4-8", "input_tokens": 50_000, "output_tokens": 500}
    attempts = [
        {"type": "message", "model": "claude-fable-5", "input_tokens": 100_000, "output_tokens": declined_output},
        {"type": "message", **half},  # The fallback's own tool loop, which the top-level counts include.
        {"type": "fallback_message", **half},
    ]
    response = {
        "content": [{"type": "fallback", "from": {"model": "claude-fable-5"}, "trigger": {"category": category}}],
        "usage": {"input_tokens": 100_000, "output_tokens": 1_000, "iterations": attempts},
    }
    assert usd(model, response) == Decimal(expected)


@pytest.mark.parametrize(("tier", "expected"), [("default", "0.08"), ("priority", "0.14"), ("flex", "0.04")])
def test_bedrocks_tiers_change_the_bill(tier, expected):
    usage = {"inputTokens": 100_000, "outputTokens": 0, "totalTokens": 100_000, "cacheReadInputTokens": 0}
    assert usd("us.amazon.nova-pro-v1:0", {"usage": usage, "serviceTier": {"type": tier}}) == Decimal(expected)


@pytest.mark.parametrize(
    ("reported", "cause"),
    [
        ({}, "lacks an input"),
        (None, "lacks an input"),
        ({"input_tokens": 5, "ouput_tokens": 5}, "an output count"),
        ({"input_tokens": -1, "output_tokens": 0}, "input_tokens"),
        ({"input_tokens": 1, "output_tokens": "7"}, "output_tokens"),
        ({"input_tokens": 1, "output_tokens": [7]}, "output_tokens"),
        ({"input_tokens": True, "output_tokens": 0}, "whole number"),
        ({"input_tokens": float("nan"), "output_tokens": 0}, "whole number"),
        ({**CHAT, "prompt_tokens_details": {"cached_tokens": 1_001}}, "exceed the input"),
        ({**WHOLE, "tokens_from_cache": 600}, "tokens_from_cache"),
        ({**WHOLE, "cache_read_tokens": 600, "tokens_written_to_cache": 300}, "tokens_written_to_cache"),
        ({**CHAT, "total_tokens": 900}, "total is 900 tokens, but its input and output come to 1,050"),
        ({**WHOLE, "rows": list(range(6_000))}, "5,000 fields"),
    ],
)
def test_usage_that_would_be_misread_is_refused(reported, cause):
    with pytest.raises(InputError, match=cause):
        read_usage(reported)


_MORE = ("tool_usage", "image_gen", "web_search", "tools", "content", "trigger", "model", "serviceTier")
_NAMES = st.sampled_from([*ANTHROPIC, *CHAT, "usage", "iterations", "type", "modality", "ttl", "service_tier", *_MORE])
_LEAVES = (
    st.none()
    | st.integers(-1, 10**13)
    | st.floats()
    | st.sampled_from(["compaction", "fallback_message", "AUDIO", "1h"])
)
_VALUES = st.recursive(_LEAVES, lambda inner: st.lists(inner) | st.dictionaries(_NAMES, inner), max_leaves=6)


@given(st.dictionaries(_NAMES, _VALUES, max_size=4))
def test_any_json_is_read_or_refused(extra):
    try:
        usage = read_usage({**WHOLE, **extra})
    except InputError:
        return
    assert usage.uncached_tokens >= 0
    assert usage.output_tokens >= 0
