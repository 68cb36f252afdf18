"""Finds the listing that a typed model name means. Known decorations are taken off; nothing is guessed."""

import dataclasses
import difflib
import functools
import re
from collections.abc import Iterator
from datetime import UTC, datetime

from token_budget.models.catalog import Listing, listings, provider_ids
from token_budget.models.names import bare_model_name, plain_name, spelling_key, undated

# Who is meant when a name has no provider. Google is late because it also sells other makers' models.
_MAKERS = (
    *("anthropic", "openai", "x-ai", "deepseek", "mistral", "moonshotai", "zhipuai", "minimax", "meta", "cohere"),
    *("google", "voyageai", "cursor"),
)
_RESELLERS = {
    "azure": ("openai", "anthropic", "deepseek", "x-ai", "moonshotai"),
    "google": ("anthropic",),
}
_PROVIDER_SPELLINGS = {
    "aws": r"(?:amazon-|aws-)?bedrock(?:-converse)?",
    "azure": r"azure-(?:ai|openai)",
    "fireworks": r"fireworks-ai",
    "google": r"gemini|models|publishers|projects|(?:google-)?vertex.*|google-(?:gla|genai|anthropic-vertex)",
    "mistral": r"mistralai",
    "moonshotai": r"moonshot",
    "openai": r"openai-(?:chat|responses)",
    "together": r"together-?ai",
    "x-ai": r"xai",
    "zai": r"z-ai",
}
_OWN_NAMES = {
    "aws": re.compile(r"arn:aws[a-z-]*:bedrock:|(?:[a-z-]+\.)?[a-z][a-z0-9]*[a-z]\.[a-z]"),
    "google": re.compile(r"claude-[^/:]*@"),
    "fireworks": re.compile(r"accounts/fireworks/"),
    "cloudflare": re.compile(r"@cf/"),
    "databricks": re.compile(r"databricks-"),
    "perplexity": re.compile(r"sonar"),
}
# OpenAI's hosted image tool uses these, which genai-prices 0.4.2 lacks. LiteLLM 1.116 lists them at the older rates.
_SAME_RATES = {f"gpt-image-2.6-{kind}": (f"gpt-image-2.5-{kind}",) for kind in ("sunburst", "flare")}
_FINE_TUNED = re.compile(r"ft:([^:]+).*|(.+)\.ft-.*")
_CLOUD_REVISION = re.compile(r"(?:-v\d+|-\d(?=:))(?::\d+(?::\d+k)?)?$")
_CHANNEL = re.compile(r"-(?:latest|preview|exp|customtools|[01]\d-?[0-3]\d|[01]\d-20\d\d|2\d[01]\d)$")
_VERSION_FIRST = re.compile(r"^claude-(\d(?:-\d)?)-([a-z]+)")


@functools.lru_cache(maxsize=1_024)
def find_listing(model: str) -> Listing | None:
    provider, name = _split_provider(plain_name(model))
    if fine_tuned := _FINE_TUNED.fullmatch(name):
        name = f"ft:{fine_tuned[1] or fine_tuned[2]}"
    if provider is None:
        names = (name, *_SAME_RATES.get(undated(name), ()))
        return next(filter(None, (_find_at(maker, each) for each in names for maker in _MAKERS)), None)
    for spelling in _spellings_at(provider, name):
        if found := _find_at(provider, spelling):
            return found
    for maker in _RESELLERS.get(provider, ()):
        if found := _find_at(maker, name.rpartition("/")[2]):
            return dataclasses.replace(found, is_resold=True)
    return None


@functools.lru_cache(maxsize=64)
def nearest_names(model: str) -> tuple[str, ...]:
    """Up to three names that do have a price."""
    wanted = undated(bare_model_name(model))[:80]
    by_short_name: dict[str, str] = {}
    now = datetime.now(UTC)
    for provider in dict.fromkeys((*_MAKERS, "openrouter", *provider_ids())):
        for listing in listings(provider):
            if (provider in _MAKERS[:2] or wanted[:3] in listing.id.lower()) and listing.rates(now)[0]:
                typed = listing.id if provider in _MAKERS else f"{provider}/{listing.id}"
                by_short_name.setdefault(spelling_key(listing.id.rpartition("/")[2]), typed)
    key = spelling_key(wanted)
    # A family's name alone, such as `sonnet`, stands for whichever version a client picks: offer the newest.
    relatives = [name for name, typed in by_short_name.items() if f"-{key}-" in f"-{name}-" and "/" not in typed]
    relatives.sort(key=lambda name: ([-int(part) for part in re.findall(r"(?<=-)\d\b", name)] + [0], len(name)))
    nearest = dict.fromkeys([*relatives[:3], *difflib.get_close_matches(key, by_short_name, n=3)])
    return tuple(by_short_name[name] for name in nearest)[:3]


def _split_provider(name: str) -> tuple[str | None, str]:
    if prefixed := re.fullmatch(r"([a-z_-]+)[/:](.+)", name):
        prefix = prefixed[1].replace("_", "-")
        for provider in provider_ids():
            if prefix == provider.replace("_", "-") or re.fullmatch(_PROVIDER_SPELLINGS.get(provider, ""), prefix):
                return provider, prefixed[2]
    return next((provider for provider, pattern in _OWN_NAMES.items() if pattern.match(name)), None), name


def _spellings_at(provider: str, name: str) -> list[str]:
    last = name.rpartition("/")[2]
    if provider == "aws":
        # Claude costs more in one region than on the global endpoint, so the two are never mixed up.
        unplaced = re.sub(r"^(?!global\.anthropic)[a-z-]+\.(?=[a-z][a-z0-9]*\.[a-z])", "", last)
        return [last, f"regional.{unplaced}", unplaced]
    if provider == "fireworks":
        return [name, f"accounts/fireworks/models/{name}"]
    return [name, last] if provider == "google" else [name]


def _find_at(provider: str, name: str) -> Listing | None:
    by_name, by_stem = _index(provider)
    for form, needs_stem in _shorter_forms(spelling_key(name), provider):
        if found := (None if needs_stem else by_name.get(form)) or by_stem.get(form):
            return found
    reordered = _VERSION_FIRST.sub(r"claude-\2-\1", spelling_key(name))
    return _find_at(provider, reordered) if reordered != spelling_key(name) else None


@functools.cache
def _index(provider: str) -> tuple[dict[str, Listing], dict[str, Listing]]:
    """A provider's listings by whole name and by stem. Of two that share one, the first wins."""
    last_first = listings(provider)[::-1]
    return (
        {spelling_key(name): listing for listing in last_first for name in listing.names},
        {spelling_key(stem).rstrip("-:"): listing for listing in last_first for stem in listing.stems},
    )


def _shorter_forms(key: str, provider: str) -> Iterator[tuple[str, bool]]:
    """The name, then the name without its date, its cloud revision, and a suffix such as `-latest`.

    The flag is set once that suffix is gone. Only a stem may match then, as `x-preview` may not cost the same as `x`.
    """
    needs_stem = False
    for _ in range(5):
        yield key, needs_stem
        shorter = undated(key)
        if shorter == key and (provider == "aws" or key.startswith("claude-")):
            shorter = _CLOUD_REVISION.sub("", key)
        if shorter == key:
            shorter, needs_stem = _CHANNEL.sub("", key), True
        if shorter == key:
            return
        key = shorter
