"""Turns a choice of pieces into the stretches that are kept and the gaps between them."""

from collections.abc import Iterable, Iterator


def runs(kept: Iterable[int]) -> Iterator[tuple[int, int, bool]]:
    """The start, stop and flag of each kept run and each gap. The flags may be booleans or the bytes 0 and 1."""
    flags, start = bytes(kept), 0
    while start < len(flags):
        stop = flags.find(not flags[start], start) % (len(flags) + 1)
        yield start, stop, flags[start] == 1
        start = stop
