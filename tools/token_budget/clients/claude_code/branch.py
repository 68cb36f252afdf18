"""Finds the live conversation in a Claude Code log, whose lines form a tree through `parentUuid`."""

from collections.abc import Sequence
from itertools import pairwise, takewhile

from token_budget.clients.fields import as_list, as_object, as_objects, as_text
from token_budget.core.transcript import Json

_SPEAKERS = ("user", "assistant")


def reply_id(record: Json) -> str:
    """Shared by the lines of one reply."""
    return as_text(as_object(record.get("message")).get("id")) or as_text(record.get("uuid"))


def is_boundary(record: Json) -> bool:
    return record.get("subtype") == "compact_boundary"


def live_records(records: Sequence[Json], problems: list[str]) -> list[Json]:
    """The lines that lead to the newest message, in order, with the forks that parallel calls made."""
    nodes: dict[str, Json] = {}
    parents: dict[str, str] = {}
    written_before: dict[str, str] = {}
    previous = leaf = boundary = ""
    for record in records:
        if not (uuid := as_text(record.get("uuid"))):
            continue
        if uuid not in nodes:  # A resumed conversation can write its old lines again.
            written_before[uuid] = previous
            if record.get("type") in _SPEAKERS or is_boundary(record):
                leaf = uuid
        nodes[uuid], parents[uuid] = record, as_text(record.get("parentUuid", previous))
        boundary = uuid if is_boundary(record) else boundary
        previous = uuid
    if boundary:
        _reattach_kept_results(boundary, nodes, parents, written_before)
        leaf = _splice_preserved(as_object(nodes[boundary].get("compactMetadata")), parents, leaf)

    chain: dict[str, None] = {}
    gaps = 0
    while leaf and leaf not in chain:
        chain[leaf] = None
        if is_boundary(nodes[leaf]):
            break
        if parents[leaf] and parents[leaf] not in nodes:
            parents[leaf] = written_before[leaf]
            gaps += bool(parents[leaf])
        leaf = parents[leaf]
    if gaps:
        problems.append(f"Lines whose parent is missing from the log were joined to the line before them: {gaps:,}.")
    if leaf and is_boundary(nodes[leaf]):  # The old lines of a reply that was logged again must not come back.
        replaced = set(takewhile(leaf.__ne__, nodes)) - chain.keys()
        nodes = {uuid: record for uuid, record in nodes.items() if uuid not in replaced}
    return _with_forks(list(reversed(chain)), nodes, parents)


def _reattach_kept_results(
    boundary: str, nodes: dict[str, Json], parents: dict[str, str], written_before: dict[str, str]
) -> None:
    """A mod's compaction logs the lines that it keeps again, but their results still point to the old calls."""
    old = set(takewhile(boundary.__ne__, nodes))
    for uuid, record in nodes.items():
        if uuid not in old and parents[uuid] in old and _ids(record, "tool_use_id"):
            parents[uuid] = written_before[uuid]


def _splice_preserved(metadata: Json, parents: dict[str, str], leaf: str) -> str:
    """A compaction can keep the latest messages, which stay where they were in the file. Returns the new leaf."""
    listed, segment = as_object(metadata.get("preservedMessages")), as_object(metadata.get("preservedSegment"))
    anchor = as_text((listed or segment).get("anchorUuid"))
    kept = [uuid for uuid in map(as_text, as_list(listed.get("uuids"))) if uuid in parents]
    if not kept:
        head, uuid = as_text(segment.get("headUuid")), as_text(segment.get("tailUuid"))
        while uuid in parents and kept[-1:] != [head] and len(kept) < len(parents):
            kept.append(uuid)
            uuid = parents[uuid]
        kept = kept[::-1] if kept[-1:] == [head] else []
    if not kept or anchor not in parents:
        return leaf
    parents.update({child: kept[-1] for child, parent in parents.items() if parent == anchor})
    parents.update({child: parent for parent, child in pairwise([anchor, *kept])})
    return kept[-1] if leaf == anchor else leaf


def _with_forks(chain: list[str], nodes: dict[str, Json], parents: dict[str, str]) -> list[Json]:
    """Add the rest of each reply on the chain, its results, and what the client attached to those."""
    ranks = {uuid: rank for rank, uuid in enumerate(chain)}
    replies: dict[str, int] = {}
    for rank, uuid in enumerate(chain):
        if nodes[uuid].get("type") == "assistant":
            replies.setdefault(reply_id(nodes[uuid]), rank)
    answered = {call for uuid in chain for call in _ids(nodes[uuid], "tool_use_id")}
    open_calls: dict[str, int] = {}
    fork_ends = set(chain[-1:])
    for uuid, record in nodes.items():
        if record.get("type") == "assistant":
            if (place := replies.get(reply_id(record))) is not None:
                ranks[uuid] = place  # With one rank, a reply's lines keep the order of the file.
                open_calls |= {call: place for call in _ids(record, "id") if call not in answered}
        elif uuid not in ranks:
            if places := [open_calls.pop(call) for call in _ids(record, "tool_use_id") if call in open_calls]:
                ranks[uuid] = places[0]
                fork_ends.add(uuid)
            elif parents[uuid] in fork_ends and (record.get("type") != "user" or record.get("isMeta")):
                ranks[uuid] = ranks[parents[uuid]]
                fork_ends.add(uuid)
    return [nodes[uuid] for uuid in sorted((uuid for uuid in nodes if uuid in ranks), key=ranks.__getitem__)]


def _ids(record: Json, key: str) -> list[str]:
    blocks = as_objects(as_object(record.get("message")).get("content"))
    return [found for block in blocks if (found := as_text(block.get(key)))]
