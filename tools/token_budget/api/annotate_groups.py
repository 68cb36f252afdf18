"""The `annotate_groups` tool."""

import heapq
from collections import Counter
from collections.abc import Sequence
from typing import Any, ClassVar

from token_budget.api import arguments as takes
from token_budget.api.tool import Reply, tool
from token_budget.clients import conventions
from token_budget.conversation import composition
from token_budget.conversation.loading import LoadedHistory, load_history
from token_budget.conversation.measuring import Status, anchored, meter_for, percent_of, status_of, window_for
from token_budget.core.draft import start_draft
from token_budget.core.engine import Plan, compact
from token_budget.core.groups import GroupKind, group_messages
from token_budget.core.repair import repair
from token_budget.core.tally import Accuracy, Meter, Tally
from token_budget.runtime.workspace import Workspace
from token_budget.strategies.default_chain import DEFAULT_CHAIN

_TOP_GROUPS = 5


class AnnotatedGroup(Reply):
    id: int
    kind: GroupKind
    messages: list[int]
    tokens: int
    preview: str | None = None


class PossibleSaving(Reply):
    saved_tokens: int
    budget_tokens: int
    """What to ask of `compact_messages` for this saving."""


class Annotation(Reply):
    paged: ClassVar[str] = "groups"

    status: Status | None = None
    used_percent: float | None = None
    remaining_tokens: int | None = None
    """For a client's log, until the client compacts."""
    context_window: int | None = None
    model: str
    tokens: int
    accuracy: Accuracy
    transcript: str | None = None
    format: str
    group_count: int
    by_kind: dict[str, int]
    tool_definitions: list[composition.ToolSource] | None = None
    by_tool: list[composition.Share]
    by_file: list[composition.Share]
    repeated_reads: list[composition.Share]
    """`tokens` is that of all but the last read."""
    largest: list[AnnotatedGroup]
    default_chain: PossibleSaving | None = None
    problems: list[str]
    notes: list[str] | None = None
    groups: list[AnnotatedGroup]


@tool
def annotate_groups(
    *,
    transcript: takes.TranscriptArgument = None,
    messages: takes.MessagesArgument = None,
    request: takes.RequestArgument = None,
    model: takes.ModelArgument = None,
    format: takes.FormatArgument = None,
    tokenizer: takes.TokenizerArgument = None,
    offset: takes.Offset = 0,
    workspace: takes.WorkspaceArgument = None,
) -> Annotation:
    """Show how full a context is and what fills it: tokens by kind, MCP server, tool and file, repeated reads, each
    message group, problems, and what compaction would save."""
    workspace = workspace or Workspace()
    source = load_history(
        messages=messages, request=request, transcript=transcript, format=format, model=model, workspace=workspace
    )
    meter = meter_for(source, workspace, tokenizer)
    measured = anchored(source, meter.tally(source.transcript.messages))
    read = source.transcript.messages
    groups = group_messages(read, split_replies=source.format.split_replies).groups
    sizes = [sum(measured.message_tokens[position] for position in group.positions) for group in groups]
    annotated = [
        AnnotatedGroup(id=group.id, kind=group.kind, messages=list(group.positions), tokens=tokens)
        for group, tokens in zip(groups, sizes, strict=True)
    ]
    uses = composition.tool_uses(read, groups, measured)
    faults = repair(start_draft(read), source.format, chained=source.transcript.preamble.chained).problems
    tools = source.transcript.preamble.tools
    by_server = composition.definitions_by_server(tools, uses, meter.counter, measured.tool_definition_tokens)
    return Annotation(
        **_fullness(source, measured, workspace),
        model=source.model.name,
        tokens=measured.tokens,
        accuracy=measured.accuracy,
        transcript=str(source.path) if source.path else None,
        format=source.format.name,
        group_count=len(groups),
        by_kind=_by_kind(annotated, measured),
        tool_definitions=by_server or None,
        by_tool=composition.by_tool(uses),
        by_file=composition.by_file(uses),
        repeated_reads=composition.repeated_reads(uses),
        largest=[
            group.model_copy(update={"preview": composition.preview(groups[group.id], read)})
            for group in heapq.nlargest(_TOP_GROUPS, annotated, key=lambda group: group.tokens)
        ],
        default_chain=_possible_saving(source, meter, workspace),
        problems=[*source.problems, *(f"{fault}." for fault in faults)],
        notes=list(measured.notes) or None,
        groups=annotated[offset:],
    )


def _fullness(source: LoadedHistory, measured: Tally, workspace: Workspace) -> dict[str, Any]:
    """As `count_tokens` gives it: the instructions are taken off both the room and the use."""
    window = window_for(source.model, source.transcript.preamble, workspace, log=source.log)
    if window is None:
        return {}
    system_tokens = composition.tokens_by_content(source.transcript.messages, measured)["system"]
    used, available = measured.tokens - system_tokens, window.prompt_tokens - system_tokens
    return {
        "status": status_of(used, available),
        "used_percent": percent_of(used, available),
        "remaining_tokens": available - used,
        "context_window": window.tokens,
    }


def _by_kind(groups: Sequence[AnnotatedGroup], measured: Tally) -> dict[str, int]:
    shares = Counter({"system": measured.system_tokens, "tool_definitions": measured.tool_definition_tokens})
    for group in groups:
        shares[group.kind] += group.tokens
    shares["unexplained"] = measured.unexplained_tokens or 0
    shares["framing"] = measured.tokens - shares.total()
    return {kind: tokens for kind, tokens in shares.most_common() if tokens}


def _possible_saving(source: LoadedHistory, meter: Meter, workspace: Workspace) -> PossibleSaving | None:
    outcome = compact(
        source.transcript, source.format, meter, Plan(DEFAULT_CHAIN, conventions, archiving=workspace.archiving)
    )
    after = outcome.stage.tally
    saved_tokens = outcome.tally_before.tokens - after.tokens
    if saved_tokens <= 0:
        return None
    return PossibleSaving(saved_tokens=saved_tokens, budget_tokens=after.tokens + after.margin_tokens)
