"""Finds the frames of a stack trace that are in the project's own code."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice

from token_budget.excerpts.logs.lines import LineKind
from token_budget.excerpts.logs.log import Log

_MOST_FRAMES = 3
_DEEPEST_STACK_LINES = 120
_LIBRARY = re.compile(
    r"node_modules|(?:site|dist)-packages|node:|/lib/(?:python|ruby)|<frozen|/rustc/|/pkg/mod/"
    r"|/src/(?:runtime|testing|time|sync|reflect)/|_testmain\.go"
    r"|\bat (?:java|jdk|sun|junit|scala|kotlin|System|org\.(?:junit|apache\.maven|gradle|hamcrest|codehaus))\b"
)
_HAS_LINE_NUMBER = re.compile(r"(?::|line )\d")
_FRAME_ABOVE = re.compile(r"\s*File |\S+: +required from here")
_IN_TEST = re.compile(r"_test\.|\.(?:test|spec)\.|\btest_|Tests?\.\w+:")
_GO_PLACE = re.compile(r"\s+\S+\.go:\d+(?: \+0x\w+)?$")


def frames_of(log: Log, cause: int) -> list[list[int]]:
    """The lines of each frame worth showing, best first. Python and C++ list them above the error, others below."""
    above = [index for index in log.neighbours(cause, -1, 8) if _FRAME_ABOVE.match(log.text(index))]
    return own_frames(log, above or _stack_below(log, cause))


def own_frames(log: Log, indexes: Iterable[int]) -> list[list[int]]:
    """The first among these lines, then those in a test, since a crash or a timeout may name it nowhere else."""
    frames = [index for index in indexes if _is_own_frame(log, index)]
    in_tests = islice((index for index in frames if _IN_TEST.search(log.text(index))), 2)
    best = list(dict.fromkeys([*frames[:1], *in_tests, *frames]))[:_MOST_FRAMES]
    # Go names the function on the line above its place.
    return [[index - 1, index] if _GO_PLACE.match(log.text(index)) else [index] for index in best]


def is_quoted_by_library_frame(log: Log, index: int) -> bool:
    """Python prints each frame's source line below it."""
    above = log.text(index - 1)
    return bool(log.text(index).startswith("    ") and _FRAME_ABOVE.match(above) and _LIBRARY.search(above))


def _stack_below(log: Log, cause: int) -> Iterator[int]:
    """The lines just below, and further for as long as frames keep coming."""
    stop = cause + 24
    for index in log.neighbours(cause, 1, _DEEPEST_STACK_LINES):
        if index > stop:
            return
        if log.kind(index) is LineKind.FRAME:
            stop = max(stop, index + 4)
            yield index


def _is_own_frame(log: Log, index: int) -> bool:
    text = log.text(index)
    return log.kind(index) is LineKind.FRAME and bool(_HAS_LINE_NUMBER.search(text)) and not _LIBRARY.search(text)
