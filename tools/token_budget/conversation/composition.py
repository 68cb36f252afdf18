"""What a history's tokens are spent on."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

from token_budget.clients.conventions import file_read, files_changed
from token_budget.core.calls import brief_call, one_line
from token_budget.core.groups import Group
from token_budget.core.json_text import to_json
from token_budget.core.preamble import ToolDefinition
from token_budget.core.tally import Tally, TextCounter
from token_budget.core.transcript import Message, Part
from token_budget.runtime.replies import Reply

_PART_LABELS = {"call": "tool_calls", "result": "tool_results", "reasoning": "reasoning", "media": "media"}
_PREVIEW_CHARS = 70
_TOP_SHARES = 8
_TOP_SERVERS = 15


class ToolUse(NamedTuple):
    call: Part
    call_tokens: int
    result_tokens: int


class Share(Reply):
    name: str
    calls: int
    tokens: int


class ToolSource(Reply):
    name: str
    """An MCP server, or `built in`."""
    tools: int
    unused_tools: int
    """Never called in this history."""
    tokens: int


def tokens_by_content(messages: Sequence[Message], tally: Tally) -> dict[str, int]:
    """By role or kind of part. With `framing`, it adds up to the tally."""
    shares = defaultdict(int, system=tally.system_tokens, tool_definitions=tally.tool_definition_tokens)
    labels = [_PART_LABELS.get(part.kind, role) for role, parts, _, _ in messages for part in parts]
    for label, tokens in zip(labels, chain.from_iterable(tally.part_tokens), strict=True):
        shares[label] += tokens
    return {**shares, "framing": tally.tokens - sum(shares.values())}


def tool_uses(messages: Sequence[Message], groups: Sequence[Group], tally: Tally) -> list[ToolUse]:
    tokens = tally.part_tokens
    return [
        ToolUse(
            messages[call.position].parts[call.part],
            tokens[call.position][call.part],
            tokens[result.position][result.part] if result else 0,
        )
        for group in groups
        for call, result in group.exchanges
    ]


def by_tool(uses: Sequence[ToolUse]) -> list[Share]:
    return _shares((use.call.name, use.call_tokens + use.result_tokens) for use in uses)[:_TOP_SHARES]


def by_file(uses: Sequence[ToolUse]) -> list[Share]:
    """Tokens spent on reading or changing each file. A call that changes several is split among them."""
    spent: list[tuple[str, int]] = []
    for use in uses:
        paths = [path] if (path := file_read(use.call)) else list(dict.fromkeys(files_changed(use.call)))
        spent += ((path, (use.call_tokens + use.result_tokens) // len(paths)) for path in paths)
    return _shares(spent)[:_TOP_SHARES]


def repeated_reads(uses: Sequence[ToolUse]) -> list[Share]:
    """The files that were read more than once, with the tokens of all but their last read."""
    reads = [(path, use.result_tokens) for use in uses if (path := file_read(use.call))]
    last = dict(reads)
    earlier = (share.model_copy(update={"tokens": share.tokens - last[share.name]}) for share in _shares(reads))
    return sorted((share for share in earlier if share.calls > 1), key=lambda share: -share.tokens)[:_TOP_SHARES]


def definitions_by_server(
    tools: Sequence[ToolDefinition], uses: Sequence[ToolUse], counter: TextCounter, total_tokens: int
) -> list[ToolSource]:
    """`total_tokens` is split by the size of each definition. Deferred tools cost nothing until they are loaded."""
    loaded = [tool for tool in tools if not tool.deferred]
    sizes = counter.count([f"{tool.name} {tool.description} {to_json(dict(tool.schema))}" for tool in loaded])
    called, tokens_per_size = {use.call.name for use in uses}, total_tokens / max(sum(sizes), 1)
    servers: dict[str, list[tuple[str, int]]] = defaultdict(list)
    for tool, size in zip(loaded, sizes, strict=True):
        server, separator, _ = tool.name.removeprefix("mcp__").partition("__")  # Cline leaves out the `mcp__`.
        servers[server if separator else "built in"].append((tool.name, size))
    sources = (
        ToolSource(
            name=server,
            tools=len(own),
            unused_tools=sum(name not in called for name, _ in own),
            tokens=round(tokens_per_size * sum(size for _, size in own)),
        )
        for server, own in servers.items()
    )
    return sorted(sources, key=lambda source: -source.tokens)[:_TOP_SERVERS]


def preview(group: Group, messages: Sequence[Message]) -> str:
    if group.exchanges:
        call = group.exchanges[0].call
        return brief_call(messages[call.position].parts[call.part], _PREVIEW_CHARS)
    texts = (part.text for position in group.positions for part in messages[position].parts if part.text)
    return one_line(next(texts, ""), _PREVIEW_CHARS)


def _shares(spent: Iterable[tuple[str, int]]) -> list[Share]:
    calls: Counter[str] = Counter()
    tokens: Counter[str] = Counter()
    for name, amount in spent:
        calls[name] += 1
        tokens[name] += amount
    return [Share(name=name, calls=calls[name], tokens=total) for name, total in tokens.most_common()]
