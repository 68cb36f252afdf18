"""A model at an OpenAI-compatible endpoint, as a summarizer. Only the config file can set one up."""

import os
from decimal import Decimal
from functools import cached_property
from typing import TYPE_CHECKING, Any

from token_budget.core.errors import InputError, TokenBudgetError, UnknownModelError
from token_budget.pricing.cost import price
from token_budget.pricing.usage import Usage, read_usage
from token_budget.runtime.config import Config

if TYPE_CHECKING:
    from openai import OpenAI


class SummaryEndpoint:
    """Serves one compaction, and keeps what that cost."""

    def __init__(self, config: Config, dry_run: bool) -> None:
        assert config.summarizer
        self._config, self._settings, self._dry_run = config, config.summarizer, dry_run
        self._usages: list[Usage | None] = []

    @property
    def requests(self) -> int:
        return len(self._usages)

    def __call__(self, instructions: str, text: str) -> str:
        if self._dry_run:
            raise InputError("a dry run calls no model")
        with self._client() as client:
            completion = client.chat.completions.create(
                model=self._settings.model,
                messages=[
                    {"role": "system", "content": instructions},
                    {"role": "user", "content": text.encode(errors="replace").decode()},
                ],
            )
        self._usages.append(read_usage(completion.usage.model_dump()) if completion.usage else None)
        return completion.choices[0].message.content or ""

    def spent(self) -> dict[str, Any]:
        usages = [usage for usage in self._usages if usage]
        try:
            costs = [price(self._settings.model, usage, self._config).total_usd for usage in usages]
        except UnknownModelError:
            costs = []
        return {
            "model": self._settings.model,
            "requests": self.requests,
            "input_tokens": sum(usage.input_tokens for usage in usages),
            "output_tokens": sum(usage.output_tokens for usage in usages),
            "cost_usd": sum(costs, Decimal(0)) if len(costs) == self.requests else None,
        }

    def _client(self) -> "OpenAI":
        try:
            from openai import Omit, OpenAI
        except ImportError:
            raise TokenBudgetError("the `summaries` extra is not installed") from None
        # The SDK would send an account's ids, and any header named in the environment, to whatever endpoint is set.
        ambient = [line.partition(":")[0].strip() for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines()]
        headers: dict[str, Any] = dict.fromkeys(("OpenAI-Organization", "OpenAI-Project", *ambient), Omit())
        return OpenAI(
            default_headers={name: omit for name, omit in headers.items() if name.lower() != "authorization"}
            | {"Authorization": f"Bearer {self._key}"},
            base_url=self._settings.base_url,
            api_key=self._key,
            timeout=self._settings.timeout_seconds,
            max_retries=0,
        )

    @cached_property
    def _key(self) -> str:
        """Never empty, or the SDK would take OPENAI_API_KEY from the environment."""
        variable = self._settings.api_key_env
        if variable and not os.environ.get(variable):
            raise InputError(f"the variable {variable} (summarizer.api_key_env) is not set")
        return os.environ[variable] if variable else self._settings.api_key or "none"
