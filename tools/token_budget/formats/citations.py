"""Keeps Claude's citations true after a cut.

A citation names a document or a search result by its number among all of that kind in the request, and a web page by
a search that must still be there. The API refuses one that points at nothing.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from token_budget.core.format import REMOVED, with_patches
from token_budget.core.transcript import Json, Location
from token_budget.formats.fields import message_fields

_INDEX_KEYS = {"document": "document_index", "search_result": "search_result_index"}
_WEB_PAGE = "web_search_result"
_MAX_DEPTH = 4


def renumber_citations(given: Sequence[Json], kept: Sequence[Json]) -> list[Json]:
    """`kept`, with citations of what was cut removed and the others renumbered. The citing text stays."""
    citing = [(position, at, block) for position, raw in enumerate(kept) for at, block in _citing_blocks(raw)]
    mended = list(kept)
    if not citing:
        return mended
    before, after = _sources(given), _sources(kept)
    numbers = {key: _new_numbers(before[kind], after[kind]) for kind, key in _INDEX_KEYS.items()}
    lost_pages = {str(page.get("url")) for page in before[_WEB_PAGE]} - {str(p.get("url")) for p in after[_WEB_PAGE]}
    for position, at, block in citing:
        citations = [found for each in block["citations"] if (found := _renumbered(each, numbers, lost_pages))]
        if citations != block["citations"]:
            mended[position] = with_patches(mended[position], [((*at, "citations"), citations or REMOVED)])
    return mended


def _citing_blocks(raw: Json) -> Iterator[tuple[Location, Json]]:
    fields, at = message_fields(raw)
    for number, block in enumerate(content) if isinstance(content := fields.get("content"), list) else ():
        if isinstance(block, dict) and isinstance(block.get("citations"), list):
            yield (*at, "content", number), block


def _sources(messages: Sequence[Json]) -> dict[str, list[Json]]:
    """By type and in order, including those inside tool results."""
    found: dict[str, list[Json]] = {kind: [] for kind in (*_INDEX_KEYS, _WEB_PAGE)}

    def visit(value: Any, depth: int) -> None:
        for block in value if isinstance(value, list) else [value]:
            if isinstance(block, dict) and str(block.get("type")) in found:
                found[block["type"]].append(block)
            elif isinstance(block, dict) and depth < _MAX_DEPTH:
                visit(block.get("content"), depth + 1)

    visit([message_fields(raw)[0] for raw in messages], 0)
    return found


def _new_numbers(before: Sequence[Json], after: Sequence[Json]) -> dict[int, int | None]:
    """A block that an edit leaves alone is still the same object."""
    places: dict[int, list[int]] = {}
    for number, block in reversed(list(enumerate(after))):
        places.setdefault(id(block), []).append(number)
    numbers: dict[int, int | None] = {}
    for number, block in enumerate(before):
        left = places.get(id(block), [])
        numbers[number] = left.pop() if len(left) > 1 else next(iter(left), None)
    return numbers


def _renumbered(citation: Any, numbers: dict[str, dict[int, int | None]], lost_pages: set[str]) -> Any:
    if not isinstance(citation, dict):
        return citation
    for key, renumbering in numbers.items():
        if isinstance(old := citation.get(key), int):
            new = renumbering.get(old, old)
            return None if new is None else citation | {key: new}
    return None if str(citation.get("url")) in lost_pages else citation
