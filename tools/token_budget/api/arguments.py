"""Arguments that several tools take. Every word of a description costs the model tokens on each request."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, InstanceOf, WithJsonSchema

from token_budget.api.tool import PythonOnly
from token_budget.runtime.validation import MAX_TOKENS
from token_budget.runtime.validation import PositiveTokens as PositiveTokens
from token_budget.runtime.validation import Tokens as Tokens
from token_budget.runtime.workspace import Workspace


def _listed(given: object) -> object:
    given = [given] if isinstance(given, str | Path) else given
    return [str(each) if isinstance(each, Path) else each for each in given] if isinstance(given, list) else given


OneOrMany = BeforeValidator(_listed)
Offset = Annotated[int, Field(ge=0)]

MessagesArgument = list[Annotated[Any, WithJsonSchema({"type": "object"})]] | None
RequestArgument = Annotated[dict[str, Any] | None, Field(description="A whole API request body")]
TranscriptArgument = Annotated[Path | None, Field(description='Path of a saved history or client log, or "current"')]
FormatArgument = Annotated[str | None, Field(description="Only if misrecognised")]
ModelArgument = Annotated[str | None, Field(min_length=1, max_length=300)]
TokenizerArgument = Annotated[
    Any,
    WithJsonSchema({"type": "string", "description": "Encoding, tokenizer.json or characters per token"}),
]
QueryArgument = Annotated[str | None, Field(max_length=1_000)]
PositionArgument = Annotated[int | None, Field(ge=1, le=MAX_TOKENS)]
WorkspaceArgument = Annotated[InstanceOf[Workspace] | None, PythonOnly]
