"""Flattens a provider's or framework's usage object into plain figures, which the ledger stores."""

import functools
import re
import reprlib
from collections.abc import Mapping
from numbers import Integral
from typing import Any

from token_budget.core.errors import InputError, LimitError

Figures = Mapping[str, Any]
"""Numbers and short texts by dotted path, in snake case: `prompt_tokens_details.cached_tokens`."""

_MAX_DEPTH = 4
_MAX_FIGURES = 5_000
_MAX_TEXT = 300
_USAGE_IN_A_RESPONSE = ("usage", "usage_metadata", "usageMetadata", "usage_details")
# Anthropic leaves these iterations out of the top-level counts, and always bills them.
_SEPARATE_ITERATIONS = ("compaction", "advisor_message")
# A refusal before any output is billed only in these categories (Anthropic, "Refusals and fallback pricing").
_BILLED_REFUSALS = ("bio", "frontier_llm", "reasoning_extraction")
_DEFAULT_IMAGE_MODEL = "gpt-image-2.6-sunburst"  # Of OpenAI's `image_generation` tool.


def usage_figures(reported: object) -> dict[str, Any]:
    """`reported` is JSON or an SDK's object: the usage itself, or the response that holds it.

    Calls that are billed on top of the main one, at their own model's rates, are listed under `iterations`.
    """
    outer = _fields(reported)
    usage = next((_fields(outer[name]) for name in _USAGE_IN_A_RESPONSE if outer.get(name) is not None), outer)
    if isinstance(usage.get("inputTokens"), Mapping):
        usage = _unnested(usage)
    if usage.get("iterations") or outer.get("tool_usage"):
        usage = {**usage, **_attempts(usage, outer)}
        usage |= _hosted_tools(outer, usage["iterations"])
    figures: dict[str, Any] = {}
    _flatten(usage, "", figures, _MAX_DEPTH)
    if not figures:
        raise lacks_counts(reported)
    tier = outer.get("service_tier") or _fields(outer.get("serviceTier")).get("type")  # OpenAI's, or Bedrock's.
    if isinstance(tier, str):
        figures.setdefault("service_tier", tier[:_MAX_TEXT])
    return figures


def lacks_counts(reported: object) -> InputError:
    return InputError(
        f"`usage` lacks an input or an output count; got {reprlib.repr(reported)}. "
        "Pass the provider's usage object as it came, or `input_tokens` and `output_tokens`."
    )


def _unnested(usage: Mapping[Any, Any]) -> dict[str, Any]:
    """Inside the Vercel AI SDK's middleware, each count is an object. This is the shape that its results have."""
    inputs, outputs = dict(usage["inputTokens"]), dict(_fields(usage.get("outputTokens")))
    return {
        **usage,
        "inputTokens": inputs.pop("total", None),
        "outputTokens": outputs.pop("total", None),
        "inputTokenDetails": {f"{name}Tokens": count for name, count in inputs.items()},
        "outputTokenDetails": {f"{name}Tokens": count for name, count in outputs.items()},
    }


def _attempts(usage: Mapping[Any, Any], response: Mapping[Any, Any]) -> dict[str, Any]:
    """Anthropic's billed iterations that the top-level counts leave out, and the fallback model if one answered."""
    iterations = _objects(usage.get("iterations"))
    fallback = next((each.get("model") for each in iterations if each.get("type") == "fallback_message"), None)
    attempts = [each for each in iterations if each.get("type") == "message"] if fallback else []
    billed_models = [each.get("model") for each in attempts if each.get("output_tokens")]
    billed_models += (
        _fields(block.get("from") or block.get("from_")).get("model")
        for block in _objects(response.get("content"))
        if _fields(block.get("trigger")).get("category") in _BILLED_REFUSALS
    )
    declined = [each for each in attempts if each.get("model") in billed_models and each.get("model") != fallback]
    separate = [each for each in iterations if each.get("type") in _SEPARATE_ITERATIONS]
    return {"iterations": separate + [each for each in declined if each.get("model")], "fallback_model": fallback}


def _hosted_tools(response: Mapping[Any, Any], iterations: list[Any]) -> dict[str, Any]:
    """OpenAI's Responses API reports them beside `usage`."""
    tools = _fields(response.get("tool_usage"))
    images = _fields(tools.get("image_gen"))
    if images.get("input_tokens") or images.get("output_tokens"):
        named = (
            tool.get("model") for tool in _objects(response.get("tools")) if tool.get("type") == "image_generation"
        )
        iterations = [*iterations, {**images, "type": "image_gen", "model": next(named, None) or _DEFAULT_IMAGE_MODEL}]
    return {"iterations": iterations, "tool_usage": {"web_search": tools.get("web_search")} if tools else None}


def _objects(value: object) -> list[Mapping[Any, Any]]:
    return [_fields(each) for each in value] if isinstance(value, list) else []


def _fields(value: object) -> Mapping[Any, Any]:
    if isinstance(value, (dict, Mapping)):
        return value
    # A Pydantic model keeps the fields that its class does not declare apart from the others.
    return {**vars(value), **(getattr(value, "model_extra", None) or {})} if hasattr(value, "__dict__") else {}


def _flatten(fields: Mapping[Any, Any], start: str, figures: dict[str, Any], depth: int) -> None:
    if len(figures) + len(fields) > _MAX_FIGURES:
        raise LimitError(f"`usage` has more than {_MAX_FIGURES:,} fields. Pass the usage object alone.")
    for name, value in fields.items():
        path = _path(start, name)
        if isinstance(value, (int, float)):
            figures[path] = value
        elif isinstance(value, str):
            figures[path] = value[:_MAX_TEXT]
        elif isinstance(value, Integral):
            figures[path] = int(value)
        elif value is not None:
            inner = dict(map(_named_entry, range(len(value)), value)) if isinstance(value, list) else _fields(value)
            figures[path] = f"a {type(value).__name__}"  # So that it is refused if a count belongs here.
            if inner and depth:
                _flatten(inner, f"{path}.", figures, depth - 1)


def _named_entry(index: int, entry: object) -> tuple[str, Any]:
    """Gemini lists tokens by modality and Bedrock by lifetime; other lists go by position."""
    fields = _fields(entry)
    if modality := fields.get("modality"):
        tokens = next((fields[name] for name in ("tokenCount", "token_count", "tokens") if name in fields), None)
        return str(getattr(modality, "value", modality)).lower(), tokens
    if lifetime := fields.get("ttl"):
        return f"ttl_{lifetime}_tokens", fields.get("inputTokens")
    if fields.get("type") == "google_search":
        return "google_search", fields.get("count")
    return str(index), entry


@functools.lru_cache(maxsize=4_096)
def _path(start: str, name: object) -> str:
    return start + re.sub(r"(?<=[a-z])(?=[A-Z])", "_", str(name)).lower()
