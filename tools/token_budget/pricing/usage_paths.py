"""Where each API and framework keeps each figure of a request's usage."""

import functools
import re
from collections.abc import Mapping
from typing import NamedTuple

MODALITIES = ("audio", "image", "video")

# The first path whose figure is not zero holds, since some objects report one twice.
_PATHS = {
    "input": (
        *("prompt_tokens", "input_tokens", "prompt_token_count", "input_token_count"),
        "total_input_tokens",  # Gemini's Interactions API
    ),
    "output": (
        *("completion_tokens", "output_tokens", "candidates_token_count", "response_token_count"),
        *("output_token_count", "total_output_tokens"),
    ),
    "total": ("total_tokens", "total_token_count"),
    # Gemini counts these two outside its input and output.
    "tool_input": ("tool_use_prompt_token_count", "total_tool_use_tokens"),
    "thoughts": ("thoughts_token_count", "total_thought_tokens"),
    "reasoning": (
        "completion_tokens_details.reasoning_tokens",
        "output_tokens_details.reasoning_tokens",
        "output_token_details.reasoning_tokens",
        "output_token_details.reasoning",
        "reasoning_output_token_count",
        "reasoning_tokens",
    ),
    "cache_read": (
        "cache_read_input_tokens",  # Anthropic, Bedrock
        "prompt_tokens_details.cached_tokens",  # OpenAI Chat
        "input_tokens_details.cached_tokens",  # OpenAI Responses
        "input_token_details.cached_tokens",  # OpenAI Realtime
        "cached_content_token_count",  # Gemini
        "total_cached_tokens",
        "prompt_cache_hit_tokens",  # DeepSeek
        "cached_tokens",  # Moonshot
        "cached_input_tokens",  # Codex, Vercel AI SDK 5
        "input_token_details.cache_read_tokens",  # Vercel AI SDK 6
        "cache_read_tokens",  # Pydantic AI, and `estimate_cost`
        "cache_read_input_token_count",  # Agent Framework
        "anthropic.cache_read_input_tokens",
        "openai.cached_input_tokens",
        "prompt/cached_tokens",
        *(f"input_token_details.{tier}cache_read" for tier in ("", "flex_", "priority_")),  # LangChain
    ),
    "cache_write": (
        "cache_creation_input_tokens",
        "cache_write_input_tokens",
        "prompt_tokens_details.cache_write_tokens",
        "prompt_tokens_details.cache_creation_tokens",  # LiteLLM
        "input_tokens_details.cache_write_tokens",
        "input_token_details.cache_write_tokens",
        "cache_write_tokens",
        "cache_creation_input_token_count",
        "anthropic.cache_creation_input_tokens",
        *(f"input_token_details.{tier}cache_creation" for tier in ("", "flex_", "priority_")),
    ),
    "web_searches": (
        "server_tool_use.web_search_requests",  # Anthropic
        "tool_usage.web_search.num_requests",  # OpenAI Responses
        "grounding_tool_count.google_search",  # Gemini's Interactions API
        "server_side_tool_usage_details.web_search_calls",  # xAI
        "num_search_queries",  # Perplexity
        "prompt_tokens_details.web_search_requests",  # LiteLLM
        "raw.server_tool_use.web_search_requests",  # Vercel AI SDK 6
        "web_searches",  # Pydantic AI
    ),
}
_MEDIA_PATHS = {
    "{}_input": (
        *("prompt_tokens_details.{}_tokens", "input_tokens_details.{}_tokens", "input_token_details.{}_tokens"),
        *("prompt_tokens_details.{}", "input_token_details.{}", "input_tokens_by_modality.{}", "input_{}_tokens"),
    ),
    "{}_cache_read": (
        *("input_token_details.cached_tokens_details.{}_tokens", "cached_tokens_details.cached_{}_tokens"),
        *("cache_tokens_details.{}", "cached_tokens_by_modality.{}", "cache_{}_read_tokens"),
    ),
    "{}_output": (
        *("completion_tokens_details.{}_tokens", "output_tokens_details.{}_tokens", "output_token_details.{}_tokens"),
        *("candidates_tokens_details.{}", "response_tokens_details.{}", "output_token_details.{}"),
        *("output_tokens_by_modality.{}", "output_{}_tokens"),
    ),
}
_PATHS |= {
    part.format(modality): tuple(path.format(modality) for path in paths)
    for part, paths in _MEDIA_PATHS.items()
    for modality in MODALITIES
}
_WRITES_BY_LIFETIME = re.compile(r"(?:^|\.)(?:ephemeral|ttl|cache_write)_(\d+[mh])_(?:input_)?tokens$")
_IN_A_LIST = re.compile(r"\.\d+\.")
_NOT_CACHED = re.compile(r"miss|no_cache|uncached")


class Layout(NamedTuple):
    """What one set of paths means. It is worked out once, because a log repeats the same set in every reply."""

    paths: Mapping[str, tuple[str, ...]]
    """For each quantity, the paths that are present."""
    write_lifetimes: Mapping[str, str]
    """The cache lifetime, such as `1h`, of each path that counts writes of one lifetime."""
    other_cache_paths: tuple[str, ...]
    """Paths that speak of the cache, and are not read."""
    has_media: bool
    input_excludes_cache: bool
    """Anthropic and Bedrock count the cached part outside `input_tokens`. OpenAI's field of that name includes it."""


@functools.lru_cache(maxsize=256)
def layout_of(present: tuple[str, ...]) -> Layout:
    own = [path for path in present if not _IN_A_LIST.search(path)]
    paths = {name: found for name, known in _PATHS.items() if (found := tuple(filter(set(own).__contains__, known)))}
    lifetimes = {path: match[1] for path in own if (match := _WRITES_BY_LIFETIME.search(path))}
    read = {*lifetimes, *paths.get("cache_read", ()), *paths.get("cache_write", ())}
    anthropics = ("cache_read_input_tokens", "cache_creation_input_tokens", "cache_write_input_tokens")
    return Layout(
        paths,
        lifetimes,
        tuple(path for path in own if "cache" in path and path not in read and not _NOT_CACHED.search(path)),
        has_media=any(name.startswith(MODALITIES) for name in paths),
        input_excludes_cache="input_tokens" in own
        and {"prompt_tokens", "cached_input_tokens"}.isdisjoint(own)
        and any(path in anthropics or path.startswith("cache_creation.") for path in own),
    )
