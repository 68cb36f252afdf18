"""Recognises the lines in which a program reports that something went wrong."""

import re

# Rules out most lines cheaply. Lowering the line first is several times faster than ignoring case.
_FAILURE_WORD = re.compile(
    r"error|fail|fatal|panic|exception|traceback|assert|denied|refused|undefined|cannot|found|such|timed|fault"
)

_REPORT = re.compile(
    r"""\b(?:FAIL(?:ED|URE)?|ERROR|FATAL|PANIC)\b
      | ^\W*(?:E\s+)?(?:[\w.]*(?:Error|Exception)|(?i:error|fatal|panic|failure))(?:\[\w+\]|\ [A-Z]+\d+)?:
      | [:-]\ (?:[\w.]*(?:Error|Exception)|error|fatal\ error|undefined)(?:\[\w+\]|\ [A-Z]+\d+)?:
      | ^E\s+assert | ^Traceback\ \( | panicked\ at | Segmentation\ fault | <tool_use_error>
      | \b[1-9]\d*\ (?:failed|failing|errors?)\b | \b[Aa]ssertion\b.{0,40}\bfailed
      | :\ (?:command\ not\ found|[Nn]o\ such\ file|[Pp]ermission\ denied|[Cc]onnection\ refused|cannot\ )
      | \bCommand\ (?:timed\ out|failed)""",
    re.VERBOSE,
)


def is_failure(line: str) -> bool:
    """Whether the line reports a failure. LoadedHistory code that merely raises or handles errors does not."""
    return bool(_FAILURE_WORD.search(line.lower()) and _REPORT.search(line))
