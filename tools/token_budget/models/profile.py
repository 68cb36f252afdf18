"""Resolves a model's name, once, to all that the rest of the program needs to know of the model."""

import re
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Literal, NamedTuple

from token_budget.models.names import (
    asks_for_long_window,
    bare_model_name,
    claude_model,
    plain_name,
    spelling_key,
    undated,
)
from token_budget.runtime.config import RATE_SETTINGS, Config, ModelSettings

Maker = Literal["anthropic", "google", "openai"]
Version = tuple[int, int]

_CLAUDE = re.compile(r"claude|^(?:opus|sonnet|haiku)\b")
_UNVERSIONED_CLAUDE = re.compile(r"claude(?!-instant|-v1)|(?:opus|sonnet|haiku)\b")
_GEMINI_VERSION = re.compile(r"gemini-(?:live-)?(\d)(?:[.-](\d))?(?!\d)")
_GPT_VERSION = re.compile(r"(?:chat)?gpt-(?:35|(\d\d?)(?:\.(\d\d?))?)")
_O_SERIES = re.compile(r"o\d|codex-mini|computer-use")
_NEWER_OPENAI = re.compile(r"gpt-(?:[4-9]|[1-9]\d|audio|image|oss|realtime)|chatgpt-|o\d+(?:-|$)|codex-|computer-use-")
_VERTEX = re.compile(r"vertex|^projects/|^publishers/|publishers/google/", re.IGNORECASE)
_CLAUDE_TOKENIZERS = (((4, 8), "v4.8"), ((4, 7), "v4.7"), ((3, 0), "v3"))
_FIRST_BINDING_VERSIONS = {"fable": (5, 1), "mythos": (5, 1)}
_FIRST_BINDING_VERSION = (5, 5)


class KnownTokenizer(NamedTuple):
    kind: Literal["published", "assumed", "claude", "estimate"]
    """`published`: the maker names this encoding for the model. `assumed`: it names it for the model's relatives."""
    name: str


@dataclass(frozen=True)
class Model:
    name: str
    """As the user gave it, which is how replies name it."""
    real_name: str
    """The model that an alias is the `same_as`, else `name`. Every rule goes by this."""
    settings: ModelSettings
    maker: Maker | None = None
    """Whose framing the requests get."""
    family: str = ""
    """Such as `sonnet`, `gpt` or `o-series`."""
    version: Version | None = None
    """None where the name does not say, as in `sonnet`."""

    @cached_property
    def bare_name(self) -> str:
        return bare_model_name(self.real_name)

    @property
    def is_on_vertex(self) -> bool:
        return bool(_VERTEX.search(self.real_name))

    @property
    def native_format(self) -> str | None:
        """The format to assume for plain text messages, which several formats could hold."""
        return "anthropic" if self._claude_version else None

    @property
    def signs_thinking(self) -> bool:
        return bool(self._claude_version)

    @property
    def binds_thinking(self) -> bool:
        """Whether it refuses a thinking block once anything before that block was edited."""
        return (self._claude_version or (0, 0)) >= _FIRST_BINDING_VERSIONS.get(self.family, _FIRST_BINDING_VERSION)

    @property
    def cache_write_factor(self) -> Decimal | None:
        """A cache write's rate as a multiple of the input rate, where that holds at every host of the model."""
        return Decimal("1.25") if self._claude_version else None

    @property
    def tokenizer(self) -> KnownTokenizer:
        if version := self._claude_version:
            known = (KnownTokenizer("claude", name) for first, name in _CLAUDE_TOKENIZERS if version >= first)
            return next(known, KnownTokenizer("estimate", "general"))
        if _UNVERSIONED_CLAUDE.match(self.bare_name):
            # Such a name stands for a recent model, and this generation counts highest.
            return KnownTokenizer("estimate", "claude-4.7")
        if self.bare_name.startswith(("gemini", "gemma")):
            return KnownTokenizer("estimate", "gemini")
        if encoding := _published_encoding(self.bare_name):
            return KnownTokenizer("published", encoding)
        if _NEWER_OPENAI.match(self.bare_name):
            return KnownTokenizer("assumed", "o200k_base")
        if re.match(r"qwen-?3\.5\b", self.bare_name):
            return KnownTokenizer("assumed", "qwen3.5")
        return KnownTokenizer("estimate", "general")

    @cached_property
    def context_window(self) -> int | None:
        """The most input tokens that the model accepts, which can be fewer than its advertised window."""
        if self.settings.context_window:
            return self.settings.context_window
        if self._claude_version and asks_for_long_window(self.real_name):
            return 1_000_000
        from token_budget.models.windows import listed_window  # The catalog is slow to load, and often not needed.

        return listed_window(self.real_name, maker_decides=bool(self._claude_version))

    @property
    def _claude_version(self) -> Version | None:
        return self.version if self.maker == "anthropic" else None


def resolve_model(name: str, config: Config) -> Model:
    settings = _settings(name, config)
    real_name = settings.same_as or name
    return Model(name, real_name, settings, *_lineage(real_name))


def _lineage(name: str) -> tuple[Maker | None, str, Version | None]:
    if _CLAUDE.search(plain_name(name)):
        claude = claude_model(name)
        return ("anthropic", claude.family, claude.version) if claude else ("anthropic", "", None)
    if "gemini" in name.lower():
        found = _GEMINI_VERSION.search(name.lower())
        return "google", "gemini", (int(found[1]), int(found[2] or 0)) if found else None
    bare = bare_model_name(name)
    if found := _GPT_VERSION.match(bare):
        return "openai", "gpt", (int(found[1] or 3), int(found[2] or 0))
    return ("openai", "o-series", None) if _O_SERIES.match(bare) else (None, "", None)


def _settings(name: str, config: Config) -> ModelSettings:
    """The model's table in the config, with what it leaves open taken from the table that it is the `same_as`."""
    own = _configured(name, config)
    if own.same_as is None:
        return own
    kept = {*own.model_fields_set, *(() if own.input_usd_per_mtok is None else RATE_SETTINGS)}
    return _configured(own.same_as, config).model_copy(update={field: getattr(own, field) for field in kept})


def _configured(model: str, config: Config) -> ModelSettings:
    """The table for this very name, else for the name without its provider or date, else an empty one."""
    tables = {spelling_key(name.strip()): settings for name, settings in config.models.items()}
    plain = plain_name(model)
    unprefixed = re.sub(r"^(?!ft:)[a-z_-]+:", "", plain.rpartition("/")[2])
    names = (model.strip(), plain, undated(plain), unprefixed, undated(unprefixed))
    return next((tables[key] for key in map(spelling_key, names) if key in tables), None) or ModelSettings()


def _published_encoding(name: str) -> str | None:
    from tiktoken import encoding_name_for_model

    try:
        # Deployment names spell gpt-4.1 as gpt-4-1, which tiktoken would take for a gpt-4.
        return encoding_name_for_model(re.sub(r"^gpt-4-([15])(?=-|$)", r"gpt-4.\1", name))
    except KeyError:
        return None
