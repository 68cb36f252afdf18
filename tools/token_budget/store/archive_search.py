"""Finds the archived texts that hold a query's terms, reading only the windows that the index points to."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from stringzilla import contains

from token_budget.core.progress import checkpoint
from token_budget.store.archive_file import read_pack
from token_budget.store.archive_index import SIGNATURE_BYTES, WINDOW_BYTES
from token_budget.store.signatures import OVERLAP_BYTES, SHORTEST_TERM_BYTES, Probe, folded, spaced

_COMPARED_WINDOWS = 48
"""So many of the most promising windows are read. After them, only those that may hold a term not yet found."""
_RETURNED_TEXTS, _RETURNED_BYTES = 200, 300_000
_PACKS_PER_BATCH = 32


class _Hit(NamedTuple):
    """The part of one text that lies in one window."""

    span_id: int
    start: int
    end: int
    terms: list[int]
    """The indexes of those that it holds."""


def search(database: sqlite3.Connection, scope_ids: Sequence[int], terms: Sequence[str]) -> dict[int, list[range]]:
    """By span, best first: the ranges of bytes that hold the most and the rarest terms. Newer text wins a tie."""
    encoded = [folded(term.encode(errors="ignore")) for term in terms]
    # A match at a word's edges counts as a further term, so that `8080` prefers `port=8080` to `0.1808012`.
    # Letters may be a stem, so only their start must be an edge.
    encoded += [b" %b" % term if term.isalpha() else b" %b " % term for term in encoded if term.isalnum()]
    windows, may_hold = _consult_index(database, scope_ids, Probe(encoded))
    if not windows:
        return {}
    hits = list(_hits(database, windows, may_hold, encoded))
    holders = np.bincount([term for hit in hits for term in hit.terms], minlength=len(encoded))
    weights = (1 / np.log(2 + holders)).tolist()
    hits.sort(key=lambda hit: (-sum(weights[term] for term in hit.terms), -hit.span_id))
    found: defaultdict[int, list[range]] = defaultdict(list)
    size_bytes = 0
    for hit in hits[:_RETURNED_TEXTS]:
        found[hit.span_id].append(range(hit.start, hit.end))
        if (size_bytes := size_bytes + hit.end - hit.start) > _RETURNED_BYTES:
            break
    return found


def _consult_index(
    database: sqlite3.Connection, scope_ids: Sequence[int], probe: Probe
) -> tuple[list[tuple[int, int]], NDArray[np.bool_]]:
    """Each window as its pack and start, oldest first, and the terms that it may hold."""
    rows = database.execute(
        "SELECT id, signatures FROM packs WHERE scope_id IN (SELECT value FROM json_each(?))", (json.dumps(scope_ids),)
    )
    windows, answers = [], [probe.may_hold(b"")]
    while batch := rows.fetchmany(_PACKS_PER_BATCH):
        for pack_id, signatures in batch:
            windows += [(pack_id, number * WINDOW_BYTES) for number in range(len(signatures) // SIGNATURE_BYTES)]
        answers.append(probe.may_hold(b"".join(signatures for _, signatures in batch)))
    return windows, np.concatenate(answers)


def _hits(
    database: sqlite3.Connection, windows: list[tuple[int, int]], may_hold: NDArray[np.bool_], terms: list[bytes]
) -> Iterator[_Hit]:
    promise = may_hold @ (1 / np.log(2 + may_hold.sum(axis=0)))
    order = np.argsort(promise, kind="stable")[::-1][: np.count_nonzero(promise)]
    missing = set(range(len(terms)))
    for rank, (index, answers) in enumerate(zip(order.tolist(), may_hold[order].tolist(), strict=True)):
        possible = wanted = [term for term, is_possible in enumerate(answers) if is_possible]
        if rank >= _COMPARED_WINDOWS:
            # To look on for a term that the index cannot rule out is to read everything, so that is a last resort.
            shortest = 0 if len(missing) == len(terms) else SHORTEST_TERM_BYTES
            if not (wanted := [term for term in possible if term in missing and len(terms[term]) >= shortest]):
                continue
        checkpoint("Searching")
        pack_id, start = windows[index]
        data = read_pack(database, pack_id, start, WINDOW_BYTES + OVERLAP_BYTES)
        if rank < _COMPARED_WINDOWS or _held(data, {term: terms[term] for term in wanted}):
            for hit in _hits_in(database, pack_id, start, data, {term: terms[term] for term in possible}):
                missing.difference_update(hit.terms)
                yield hit


def _hits_in(
    database: sqlite3.Connection, pack_id: int, start: int, data: bytes, terms: dict[int, bytes]
) -> Iterator[_Hit]:
    for span_id, offset, size_bytes in database.execute(
        "SELECT id, start - :start, size_bytes FROM spans"
        " WHERE pack_id = :pack AND start < :start + :size AND start + size_bytes > :start",
        {"pack": pack_id, "start": start, "size": WINDOW_BYTES},
    ):
        first, end = max(offset, 0), min(offset + size_bytes, len(data))
        if held := _held(data[first:end], terms):
            yield _Hit(span_id, first - offset, end - offset, held)


def _held(data: bytes, terms: dict[int, bytes]) -> list[int]:
    text = folded(data)
    present = {word for word in set(map(bytes.strip, terms.values())) if contains(text, word)}
    if not present:
        return []
    words = b" %b " % spaced(text)
    return [
        index for index, term in terms.items() if term in present or (term.strip() in present and contains(words, term))
    ]


def only_lines_in(text: bytes, ranges: list[range]) -> bytes:
    """A long text with every line emptied that lies outside the ranges, so that the others keep their numbers."""
    if len(text) <= WINDOW_BYTES:
        return text
    pieces: list[bytes] = []
    position = 0
    for found in sorted(ranges, key=lambda found: found.start):
        start = max(position, text.rfind(b"\n", 0, found.start) + 1)
        end = max(position, text.find(b"\n", found.stop) + 1 or len(text))
        pieces += (b"\n" * text.count(b"\n", position, start), text[start:end])
        position = end
    has_open_line = position < len(text) and not text.endswith(b"\n")
    return b"".join(pieces) + b"\n" * (text.count(b"\n", position) + has_open_line)
