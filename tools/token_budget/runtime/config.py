"""The user's settings: one TOML file."""

import re
import tomllib
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from token_budget.core.errors import InputError
from token_budget.runtime.files import read_text
from token_budget.runtime.validation import explain

Money = Annotated[Decimal, Field(ge=0, le=10**9)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class ModelSettings(Section):
    context_window: PositiveInt | None = None
    tokenizer: str | PositiveFloat | None = None
    same_as: str | None = Field(default=None, min_length=1)
    input_usd_per_mtok: Money | None = None
    output_usd_per_mtok: Money | None = None
    cache_read_usd_per_mtok: Money | None = None
    cache_write_usd_per_mtok: Money | None = None
    cache_write_1h_usd_per_mtok: Money | None = None
    batch_factor: Decimal | None = Field(default=None, gt=0, le=1)

    @model_validator(mode="before")
    @classmethod
    def _name_is_whole(cls, table: Any) -> Any:
        if isinstance(table, dict) and any(isinstance(value, dict) for value in table.values()):
            raise ValueError('put a name that has a dot in quotes, as in [models."gpt-4.1"]')
        return table

    @model_validator(mode="after")
    def _rates_are_whole(self) -> Self:
        given = {name for name in self.model_fields_set if name in RATE_SETTINGS}
        if given and not given >= {"input_usd_per_mtok", "output_usd_per_mtok"}:
            raise ValueError("your rates replace all listed ones, so give input_usd_per_mtok and output_usd_per_mtok")
        return self


RATE_SETTINGS = tuple(name for name in ModelSettings.model_fields if name.endswith("_usd_per_mtok"))


class ArchiveSettings(Section):
    enabled: bool = True
    max_megabytes: PositiveFloat = 500
    max_age_days: PositiveFloat = 30


class SummarizerSettings(Section):
    base_url: str
    model: str
    api_key: str | None = Field(default=None, repr=False)
    api_key_env: str | None = None
    timeout_seconds: PositiveFloat = 30
    chunk_tokens: int = Field(default=24_000, ge=500)


class HookSettings(Section):
    trigger_tokens: PositiveInt = 4_000
    budget_tokens: PositiveInt = 2_000
    exact: tuple[str, ...] = ()


class LiveSettings(Section):
    budget_tokens: PositiveInt | None = None
    target_tokens: PositiveInt | None = None
    summary: bool = True

    @model_validator(mode="after")
    def _target_is_below_budget(self) -> Self:
        if self.target_tokens and self.budget_tokens and self.target_tokens >= self.budget_tokens:
            raise ValueError("target_tokens must be below budget_tokens, or every turn would be cut")
        return self


class Config(Section):
    model: str = Field(default="claude-sonnet-5-5", min_length=1)
    reserved_output_tokens: NonNegativeInt = 1_000
    safety_margin_tokens: NonNegativeInt = 200
    run_cap_usd: Money = Decimal(10)
    daily_cap_usd: Money = Decimal(50)
    models: dict[str, ModelSettings] = Field(default_factory=dict)
    archive: ArchiveSettings = Field(default_factory=ArchiveSettings)
    summarizer: SummarizerSettings | None = None
    hook: HookSettings = Field(default_factory=HookSettings)
    live: LiveSettings = Field(default_factory=LiveSettings)


def load_config(path: Path) -> Config:
    try:
        return Config.model_validate(_in_lower_case(tomllib.loads(read_text(path), parse_float=Decimal)))
    except ValidationError as error:
        hidden = re.sub(r"(?<='api_key': )[^,}]+", "…", explain(error, _setting_names(error)))
        raise InputError(f"{path}: {hidden}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None


def _in_lower_case(table: dict[str, Any]) -> dict[str, Any]:
    lowered: dict[str, Any] = {}
    for name, value in table.items():
        if name.lower() in lowered:
            raise ValueError(f"`{name}` is given twice")
        lowered[name.lower()] = _in_lower_case(value) if isinstance(value, dict) else value
    return lowered


def _setting_names(error: ValidationError) -> list[str]:
    """What an unknown name may have been meant as: a setting of the same table, or one that belongs above it."""
    sections: dict[str, type[Section]] = {
        "models": ModelSettings,
        "archive": ArchiveSettings,
        "summarizer": SummarizerSettings,
        "hook": HookSettings,
        "live": LiveSettings,
    }
    names = list(Config.model_fields)
    for found in error.errors():
        *table, _ = map(str, found["loc"])
        if table and table[0] in sections:
            names += (".".join([*table, name]) for name in sections[table[0]].model_fields)
    return names
