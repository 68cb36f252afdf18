"""Arguments that the three tools about money share."""

from typing import Annotated

from pydantic import Field

from token_budget.runtime.config import Money

Name = Annotated[str, Field(min_length=1, max_length=300)]
RequestId = Annotated[str, Field(min_length=1, max_length=4_000)]  # LiteLLM packs its routing into a reply's id.
RunArgument = Annotated[Name | None, Field(description="Default: this project today")]
CapArgument = Money | None
