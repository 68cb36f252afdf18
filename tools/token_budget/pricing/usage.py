"""What a request used, in one shape for every provider."""

import dataclasses
import reprlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, get_args

from token_budget.core.errors import InputError
from token_budget.pricing.usage_figures import Figures, lacks_counts, usage_figures
from token_budget.pricing.usage_paths import MODALITIES, Layout, layout_of

Service = Literal["standard", "batch", "flex", "priority", "fast", "ultrafast"]

_MAX_COUNT = 10**12
_SERVICES: dict[str, Service] = {name: name for name in get_args(Service)}


@dataclass(frozen=True)
class Usage:
    input_tokens: int = 0
    """The whole prompt, cached part included."""
    output_tokens: int = 0
    """Reasoning included."""
    cache_read_tokens: int = 0
    cache_write_tokens: Mapping[str | None, int] = field(default_factory=dict)
    """By lifetime, such as `1h`. None stands for the provider's shortest."""
    media_tokens: Mapping[tuple[str, str], int] = field(default_factory=dict)
    """How much of the uncached `input`, the `cache_read` and the `output` is not text: `("audio", "input")`."""
    web_searches: int = 0
    service: Service = "standard"
    us_only: bool = False
    """Anthropic's data residency, which costs extra."""
    side_requests: tuple[tuple[str | None, "Usage"], ...] = ()
    """What the provider ran besides and left out of the figures above, each with its model if that differs."""
    fallback_model: str | None = None
    """The model that answered, where the requested one declined."""
    unexplained_tokens: int = 0
    """The reported total less its parts. A surplus is counted in `output_tokens`."""

    def __post_init__(self) -> None:
        if self.uncached_tokens < 0:
            raise InputError(
                f"The cache reads and writes ({self.input_tokens - self.uncached_tokens:,} tokens) exceed the input "
                f"({self.input_tokens:,}). Give the input as the whole prompt, cached part included."
            )

    @property
    def uncached_tokens(self) -> int:
        return self.input_tokens - self.cache_read_tokens - sum(self.cache_write_tokens.values())

    @property
    def all_requests(self) -> list["Usage"]:
        return [self, *(usage for _, usage in self.side_requests)]


def read_usage(reported: object) -> Usage:
    """Read a provider's or framework's usage, as JSON or as an SDK's object, or the response that holds it."""
    return checked_usage(usage_figures(reported))


def checked_usage(figures: Figures) -> Usage:
    usage = usage_from_figures(figures)
    if usage.unexplained_tokens < 0:
        parts = usage.input_tokens + usage.output_tokens
        raise InputError(
            f"`usage` contradicts itself: its total is {parts + usage.unexplained_tokens:,} tokens, but its input and "
            f"output come to {parts:,}. Correct it, or leave the total out."
        )
    return usage


def usage_from_figures(figures: Figures) -> Usage:
    """Unlike `checked_usage`, it accepts a total below its parts, as a stored record may have one."""
    usage = _one_request(figures, figures)
    sides: list[tuple[str | None, Usage]] = []
    while f"{(start := f'iterations.{len(sides)}.')}type" in figures:
        side = {name.removeprefix(start): value for name, value in figures.items() if name.startswith(start)}
        terms = {} if side["type"] == "image_gen" else figures  # The text model's tier is not the image model's.
        sides.append((str(side["model"]) if "model" in side else None, _one_request(side, terms)))
    return dataclasses.replace(usage, side_requests=tuple(sides)) if sides else usage


def _one_request(figures: Figures, terms: Figures) -> Usage:
    layout = layout_of(tuple(figures))
    if "input" not in layout.paths or layout.paths.keys().isdisjoint(("output", "total")):
        raise lacks_counts(figures)
    counts = {name: _count(figures, paths) for name, paths in layout.paths.items()}
    reads, writes = counts.get("cache_read", 0), _writes(figures, layout, counts.get("cache_write", 0))
    _refuse_unread_cache(figures, layout, reads, sum(writes.values()))
    cached = reads + sum(writes.values())
    input_tokens, output_tokens, unexplained = _whole_counts(figures, layout, counts, cached)
    whole = {"input": input_tokens - cached, "cache_read": reads, "output": output_tokens}
    return Usage(
        input_tokens,
        output_tokens,
        reads,
        writes,
        media_tokens=_media(counts, whole) if layout.has_media else {},
        web_searches=counts.get("web_searches", 0),
        service=_service(terms),
        us_only=terms.get("inference_geo") == "us",
        fallback_model=str(figures["fallback_model"]) if "fallback_model" in figures else None,
        unexplained_tokens=unexplained,
    )


def _count(figures: Figures, paths: tuple[str, ...]) -> int:
    for path in paths:
        value = figures[path]
        if type(value) not in (int, float) or not 0 <= value <= _MAX_COUNT or value % 1:
            raise InputError(f"`usage.{path}` must be a whole number from 0 to 10^12; got {reprlib.repr(value)}.")
        if value:
            return int(value)
    return 0


def _writes(figures: Figures, layout: Layout, all_tokens: int) -> dict[str | None, int]:
    writes: dict[str | None, int] = {
        lifetime: tokens for path, lifetime in layout.write_lifetimes.items() if (tokens := _count(figures, (path,)))
    }
    if (rest := all_tokens - sum(writes.values())) > 0:
        writes[None] = rest
    return writes


def _whole_counts(figures: Figures, layout: Layout, counts: Mapping[str, int], cached: int) -> tuple[int, int, int]:
    """The whole prompt, the whole output, and how far the reported total is from what its parts explain."""
    reported_input = counts["input"] + counts.get("tool_input", 0)
    output_tokens = counts.get("output", 0) + counts.get("thoughts", 0)
    surplus = counts["total"] - reported_input - output_tokens if counts.get("total") else 0
    adds_cache = layout.input_excludes_cache or _is_old_agent_framework(figures, reported_input, cached)
    if cached and (adds_cache or surplus == cached != counts.get("reasoning")):
        reported_input += cached
        surplus = surplus and surplus - cached  # Some totals leave the cached part out as well.
    # Gemini's and xAI's reasoning is outside the output, also behind other APIs. Only the total gives that away.
    is_explained = surplus == counts.get("reasoning") or (surplus > 0 and "output" not in counts)
    return reported_input, output_tokens + max(surplus, 0), 0 if is_explained else surplus


def _is_old_agent_framework(figures: Figures, input_tokens: int, cached: int) -> bool:
    """Before it had its own names for the cache, it passed on Anthropic's input count, which leaves the cache out."""
    if "input_token_count" not in figures:
        return False
    lacks_own_names = figures.keys().isdisjoint(("cache_read_input_token_count", "cache_creation_input_token_count"))
    return any(path.startswith("anthropic.") for path in figures) and (lacks_own_names or input_tokens < cached)


def _media(counts: Mapping[str, int], whole: Mapping[str, int]) -> dict[tuple[str, str], int]:
    media = {}
    for part, room in whole.items():
        for modality in MODALITIES:
            tokens = counts.get(f"{modality}_{part}", 0)
            if part == "input":  # Providers count the cached media in it too.
                tokens -= counts.get(f"{modality}_cache_read", 0)
            if (tokens := min(tokens, room)) > 0:
                media[modality, part] = tokens
                room -= tokens
    return media


def _refuse_unread_cache(figures: Figures, layout: Layout, reads: int, writes: int) -> None:
    """An unknown cache field is harmless only where a known one gave the figure that it may repeat."""
    for path in layout.other_cache_paths:
        is_write = "writ" in path or "creat" in path
        if type(figures[path]) is int and figures[path] and not (writes if is_write else reads):
            raise InputError(
                f"`usage.{path[:80]}` is not a known field, so its tokens would be mispriced. Pass the provider's "
                "own object, or `input_tokens` (the whole prompt), `cache_read_tokens` and `cache_write_tokens`."
            )


def _service(figures: Figures) -> Service:
    if figures.get("speed") == "fast":
        return "fast"
    tier = str(figures.get("service_tier") or figures.get("traffic_type")).lower().rpartition("_")[2]
    for name in ("flex", "priority"):
        if f"input_token_details.{name}" in figures:  # LangChain
            tier = name
    return _SERVICES.get(tier, "standard")
