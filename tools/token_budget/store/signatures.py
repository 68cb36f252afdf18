"""The archive's search index: a Bloom filter, called a signature, for each window of 64 KiB of text.

Each run of 3, 4 or 6 bytes in a window sets one bit of its signature. So a window can hold a term only if the bits of
all the term's runs are set. Unlike SQLite's full-text index, this finds any substring in any script, and it keeps no
words that would outlive an erased text.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from token_budget.store.archive_index import SIGNATURE_BYTES, WINDOW_BYTES

OVERLAP_BYTES = 256
"""A window is indexed with this much of the next one, so that a term that lies across their edge is found."""
SHORTEST_TERM_BYTES = 3
"""Any window may hold a shorter term."""

_HASH_BITS = 16  # The hashes of longer runs fill 8 KiB of a signature, and the runs of three bytes the other 4 KiB.
_HASHED_RUN_BYTES = (4, 6)
_PROBED_BYTES = OVERLAP_BYTES // 4  # Folding can shrink a character to a third.
_MULTIPLIER = 0x9E3779B97F4A7C15  # Fibonacci hashing. Stored signatures depend on it, as on all the sizes here.
_ASCII = bytes(range(128))
_SPACES = bytes(byte if byte > 127 or chr(byte).isalnum() else 32 for byte in range(256))
# Five bits for each byte. Every letter has its own value, so that a word of three letters shares its bit with no other.
_CLASSES = bytes.maketrans(
    b"abcdefghijklmnopqrstuvwxyz0123456789 " + bytes(range(128, 256)),
    bytes([*range(26), *range(26, 31), *range(26, 32), *(byte % 32 for byte in range(128))]),
)


def folded(data: bytes) -> bytes:
    """UTF-8 in one letter case, as `str.casefold` gives it. A character that an edge cuts in two may be dropped."""
    beyond_ascii = "" if data.isascii() else data.translate(None, _ASCII).decode(errors="ignore")
    if beyond_ascii == beyond_ascii.casefold():
        return data.lower()  # Many times as fast.
    return data.decode(errors="ignore").casefold().encode()


def spaced(data: bytes) -> bytes:
    """With a space for each ASCII character but letters and digits, so that all edges of words look alike."""
    return data.translate(_SPACES)


def signatures_of(data: bytes) -> bytes:
    """Those of each window in turn, and one even for no data."""
    signatures = []
    for start in range(0, len(data) or 1, WINDOW_BYTES):
        bits = np.zeros(8 * SIGNATURE_BYTES, np.bool_)
        for places in _bit_places(folded(data[start : start + WINDOW_BYTES + OVERLAP_BYTES])):
            bits[places] = True
        signatures.append(np.packbits(bits, bitorder="little").tobytes())
    return b"".join(signatures)


class Probe:
    """Tests signatures for some terms, which are already folded."""

    def __init__(self, terms: Sequence[bytes]) -> None:
        self._places = [np.concatenate(_bit_places(term[:_PROBED_BYTES])) for term in terms]

    def may_hold(self, signatures: bytes) -> NDArray[np.bool_]:
        """A row for each window and a column for each term. False is certain, and True is not."""
        rows = np.frombuffer(signatures, np.uint8).reshape(-1, SIGNATURE_BYTES)
        columns = [(rows[:, places >> 3] & (1 << (places & 7)).astype(np.uint8)).all(1) for places in self._places]
        return np.stack(columns, axis=1)


def _bit_places(data: bytes) -> list[NDArray[np.int64]]:
    data = spaced(data)
    classes = np.frombuffer(data.translate(_CLASSES), np.uint8).astype(np.uint16)
    triples = classes[:-2] << 10 | classes[1:-1] << 5 | classes[2:]
    places = [triples.astype(np.int64) + (1 << _HASH_BITS)]
    # The eight bytes from each position as one number. Shifting the multiplier drops those beyond a run's end.
    words = np.ndarray(len(data), "<u8", data + bytes(8), strides=(1,)).copy()
    for size in _HASHED_RUN_BYTES:
        hashes = words[: max(len(data) - size + 1, 0)] * np.uint64((_MULTIPLIER << 64 - 8 * size) % 2**64)
        places.append((hashes >> np.uint64(64 - _HASH_BITS)).view(np.int64))
    return places
