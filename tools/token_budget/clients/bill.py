"""What one log says was billed: numbers and ids, without any message text."""

import json
from collections.abc import Iterable
from typing import Any

from msgspec import DecodeError, Struct
from msgspec.json import Decoder
from stringzilla import find

from token_budget.core.transcript import Json

SIDE_CALLS = "side calls"
"""The `subagent` of an entry that stands for several requests, of which the client logged only the sum."""

_JSON = Decoder()


class BilledReply(Struct, array_like=True, gc=False):
    """The index stores these by position, so a new field goes at the end."""

    id: str
    """The same in every log that holds a copy of the reply."""
    model: str | None
    at: float
    """In seconds since 1970, or 0 where the log does not say."""
    prompt_tokens: int
    """Cached tokens included."""
    output_tokens: int
    """Reasoning included."""
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    hour_write_tokens: int = 0
    """The part of the cache write that lasts an hour."""
    subagent: str | None = None
    """The subagent that made the request. Its prompts do not show how the main conversation grows."""
    is_copy: bool = False
    """The log shows that a fork took it over from another conversation."""
    service: str = "standard"
    web_searches: int = 0
    client_cost_usd: float | None = None
    usage: Json | None = None
    """The provider's own object, kept only where the price depends on more than the fields above."""
    is_counted: bool | None = None
    """Whether, of all the copies, this is the one in the totals. None until the index has decided."""
    cost_usd: float | None = None
    """Set by pricing."""

    def outranks(self, other: "BilledReply") -> bool:
        """Whether this copy of a reply is the more complete, or else the nearer to the original."""
        return self._rank > other._rank

    @property
    def _rank(self) -> tuple[int, bool, bool, float]:
        return self.output_tokens, not self.is_copy, not self.subagent, -self.at


class Bill(Struct, tag=True, omit_defaults=True):
    """Each client's subclass adds what it must remember to carry on when more lines are appended."""

    conversation: str = ""
    """The client's own id."""
    parent: str = ""
    """The conversation that started this one as its subagent."""
    continues: str = ""
    """The conversation from which this one was forked or compacted."""
    folder: str = ""
    """The working directory at the start."""
    replies: dict[str, BilledReply] = {}
    side_calls: list[BilledReply] = []
    lines: int = 0
    """Those that were decoded. A reader may pass over lines that cannot bear on the bill."""
    unread_lines: int = 0
    read_bytes: int = 0
    tail_checksum: int = 0
    """Of the last bytes read, to tell a log that has grown from one that was rewritten."""
    why_unpriced: dict[str, str] = {}
    """By model. Set by pricing."""

    def add(self, record: Json) -> object:
        """Take in the log's next record."""
        raise NotImplementedError

    def add_lines(self, data: bytes | bytearray, end: int) -> None:
        """Take in the whole JSON lines that are in `data` before `end`."""
        for line in data[:end].split(b"\n"):
            if line.strip():
                self.lines += 1
                if isinstance(record := parsed_line(line), dict):
                    self.add(record)
                else:
                    self.unread_lines += 1

    def put(self, reply: BilledReply) -> None:
        if reply.prompt_tokens or reply.output_tokens:
            self.replies[reply.id] = reply


def parsed_line(line: bytes | bytearray) -> Any:
    """None for a torn line."""
    try:
        try:
            return _JSON.decode(line)
        except (DecodeError, UnicodeDecodeError):
            return json.loads(line)  # Slower, but it takes a byte-order mark and half an emoji.
    except (ValueError, RecursionError):
        return None


def lines_with(marks: Iterable[bytes], data: bytes | bytearray, end: int) -> list[tuple[int, int]]:
    """The start and stop of the first line, and of each run of lines that have one of these marks.

    Most of a log is tools' output, and searching it is many times faster than decoding it.
    """
    first_stop = data.find(b"\n", 0, end) + 1 or end
    spans = [(0, first_stop)]
    for mark in marks:
        start = stop = first_stop
        while stop < end and (at := find(data, mark, stop, end)) >= 0:
            if (line_start := data.rfind(b"\n", stop, at) + 1) > stop:
                spans.append((start, stop))
                start = line_start
            stop = data.find(b"\n", at, end) + 1 or end
        spans.append((start, stop))
    apart, done = [], 0
    for start, stop in sorted(spans):
        if stop > max(start, done):
            apart.append((max(start, done), stop))
            done = stop
    return apart


def best_copies(bills: Iterable[Bill]) -> dict[str, BilledReply]:
    """Each reply once, by id."""
    best: dict[str, BilledReply] = {}
    for bill in bills:
        for key, reply in bill.replies.items():
            if key not in best or reply.outranks(best[key]):
                best[key] = reply
    return best
