"""Takes from the lines of a log what says least: first their prefixes, and more if the causes need the room."""

import json
import re
from collections.abc import Container, Sequence

from token_budget.excerpts.logs.lines import ERROR_LEVEL, REASON
from token_budget.excerpts.numbered import CUT
from token_budget.excerpts.pages import displayed_lines
from token_budget.selection.sampling import sample_of

TIMESTAMP = (
    r"\[?(?:\d{4}[-/]\d\d[-/]\d\d[T ]|[A-Z][a-z]{2} [ \d]\d |\d\d/[A-Z][a-z]{2}/\d{4}:)?"
    r"\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z| ?[+-]\d\d:?\d\d| UTC)?\]?"
)

_MOST_PREFIX_FIELDS = 4
_LEAST_FIELDS_OF_RECORD = 4
_END = r"(?: |$)"
# These are prefixes on any line that has them.
_SURE_PREFIX = re.compile(
    rf"""(?:(?:[^\t]{{1,100}}\t){{1,2}}(?=\ufeff?\d{{4}}-))?  # A job and a step, as from `gh run view --log`.
         (?:\ufeff?(?-x:{TIMESTAMP})(?:\ ?:)?(?:\s|$))?
         (?:\#\d+\ \d+\.\d+(?:\ |$)                           # A Docker build's step and its seconds.
           |DEBUG\ \w+\.py:\d+:\ {{1,2}}                      # mock.
           |[\w.-]+[-_]\d+\ +\|(?:\ |$)                       # Docker Compose.
           |[\w@/.-]+:(?:build|test|lint)[\w:-]*:(?:\ |$))?   # Turborepo.""",
    re.VERBOSE,
)
# These are prefixes only if nearly every line has one. A place, a level or a verdict is part of the message.
_NEUTRAL = r"(?!\S*\.\w+[:(]\d|[^\t|\]:]{0,60}?(?i:err|fail|fatal|crit|warn|severe|\bok\b|pass))"
_SHARED_FIELDS = (
    rf"{TIMESTAMP}(?: ?:)?(?:\s|$)",
    rf"(?:stdout|stderr) [FP]{_END}|\d\d[OE]\+?{_END}",  # A stream.
    rf"{_NEUTRAL} ?\[(?!INFO|DEBUG)[^\]]{{1,80}}\]:?{_END}",
    rf"{_NEUTRAL}[\w@./-]{{1,60}} *[|>]{_END}",
    rf"{_NEUTRAL}(?!INFO|DEBUG)[\w@][^\t:]{{0,60}}(?::[a-z][\w-]*){{0,2}}:{_END}",
)
_TIMES = re.compile(rf"\ufeff?{TIMESTAMP}:?|#\d+ [\d.]+|DEBUG \S+|(?:stdout|stderr) [FP]|\b\d\d[OE]\+?|\[[ \d.]+\]")
_WRAPPED = re.compile(r'\{(?:"Time":"[^"]*","Action":"\w+","Package":|"log":".*","stream":"std)')

_RULE = re.compile(r"([-=_*#~.⎯─━])\1{7,}")
_TIME_FIELD = re.compile(rf""""?(?<![\w.])(?:ts|time|timestamp)"?[:=] ?"?(?:{TIMESTAMP}|[\d.]+)"?,? ?""")
_DURATION = re.compile(r"(?: --)? +Time elapsed: [\d.,]+ s\w*| \([\d.]+ ?m?s\)$| +\[ *\d+%\]$")
_NAME_AGAIN = re.compile(r"^([A-Z]+: (\w+) \([\w.]+)\.\2\)$")  # As in unittest's headings.
_LOGGER = re.compile(
    rf"""^.{{0,100}}?(?:({ERROR_LEVEL}|\b(?:WARN|WARNING|INFO|DEBUG)\b)|\w\[\d+\]:)\]?:?
         (?:\s+(?:\[[^\]]*\]:?|\d+\ ---|[-|:]|[a-z]\w*(?:\.\w+)+:?)(?=\s))++\s*(?=\S)""",
    re.VERBOSE,
)
_BOOKKEEPING = re.compile(
    r"""(?<![\w.])"?(?:(?:req|request|trace|span|correlation|session)(?:[_.]?[iI][dD])?|logger|caller|pid
        |thread|host(?:name)?|service|env|version|pod|component|module|(?:duration|latency|elapsed)\w*)
        (?:=|":\ ?)(?:"[^"\s]*"|[^\s",}]+),?\ ?""",
    re.VERBOSE,
)
_OUTER_FOLDERS = re.compile(r"(?<![\w/.:~-])(?:/[\w.@+-]+){2,}(?=(?:/[\w.@+-]+){3}:)")
_END_OF_ID = re.compile(r"(?<=\b[0-9a-f]{8})(?:(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{8,})\b")
_PACKAGE = re.compile(r"(?<![\w.])(?:[a-z]\w*\.){2,}(?=[A-Z])")
_KEY_AND_VALUE = re.compile(r"""(?<![\w."])"?([\w.@]+)(?:=|": ?)("(?:[^"\\]|\\.)*"|[^\s",{}]+),? ?""")
_TELLING_KEY = re.compile(r"(?i)level|severity|msg|message|err|exc|reason|cause|detail|event|status|output")
_WORD = re.compile(r"\s*\S{1,60}")
_CUTS = re.compile(rf"{CUT}(?: ?{CUT})+")


def printed_lines(lines: Sequence[str]) -> list[str] | None:
    """What the program printed, line for line, if `go test -json` or Docker has wrapped each line in a record."""
    sample = sample_of(lines)
    if sum(bool(_WRAPPED.match(line)) for line in sample) <= len(sample) / 2:
        return None
    return list(map(_unwrapped, lines))


def without_prefixes(lines: Sequence[str]) -> Sequence[str]:
    """Each line without the time, and without what a CI service or a container runner puts before it."""
    if any(found.end() for found in map(_SURE_PREFIX.match, sample_of(lines)) if found):
        lines = _after(_SURE_PREFIX, lines)
    sample = [line for line in sample_of(lines) if line]
    prefix = ""
    for _ in range(_MOST_PREFIX_FIELDS):
        longer = (re.compile(f"{prefix}(?:{field})") for field in _SHARED_FIELDS)
        shared = next((each for each in longer if sum(bool(each.match(n)) for n in sample) > 0.9 * len(sample)), None)
        if not shared:
            break
        prefix = f"{shared.pattern}?+"
    return _after(re.compile(prefix), lines) if prefix else lines


def speaker_in(prefix: str) -> str:
    """The job, container or program that a prefix names, if any."""
    return " ".join(_TIMES.sub("", prefix).split())


def tidy(line: str) -> str:
    """Without indentation and long rules."""
    return _RULE.sub(r"\1\1\1", line).strip()


def without_bookkeeping(line: str) -> str:
    """Also without durations, the outer folders of a place, and what a logger adds to a message but for its level."""
    line = _NAME_AGAIN.sub(rf"\1{CUT})", _DURATION.sub(CUT, _TIME_FIELD.sub(CUT, tidy(line))))
    return _CUTS.sub(CUT, _OUTER_FOLDERS.sub(CUT, _BOOKKEEPING.sub(CUT, _LOGGER.sub(rf"\1{CUT}", line))))


def bare(line: str) -> str:
    """Also without package names, the ends of long ids and a record's lesser fields."""
    line = _PACKAGE.sub(CUT, _END_OF_ID.sub(CUT, without_bookkeeping(line)))
    if len(_KEY_AND_VALUE.findall(line)) >= _LEAST_FIELDS_OF_RECORD:
        line = _KEY_AND_VALUE.sub(_telling_value, line)
    return _CUTS.sub(CUT, line)


def clipped(line: str, most_chars: int, own_words: Container[str] = ()) -> str:
    """The start, any phrase that gives a reason, the words that tell it from similar lines, then more of both ends."""
    if len(line) <= most_chars * 1.1:
        return line
    reasons = [(found.start() - 10, found.end() + 40) for found in REASON.finditer(line)]
    reasons = reasons[:1] + reasons[-2:]

    def urgency(word: re.Match[str]) -> tuple[int, float]:
        if not word.start() or word.end() <= most_chars / 3:
            return 0, 0
        if any(start < word.end() and word.start() < stop for start, stop in reasons):
            return 1, -word.start()  # The last reason is the deepest.
        return 2 if word[0].strip() in own_words else 3, min(word.end(), 1.5 * (len(line) - word.start()))

    words, kept, room = list(_WORD.finditer(line)), set(), most_chars
    for word in sorted(words, key=urgency):
        if (room := room - len(word[0])) < 0 and urgency(word)[0] > 1:
            break
        kept.add(word.start())
    return _CUTS.sub(CUT, "".join(word[0] if word.start() in kept else CUT for word in words))


def _unwrapped(line: str) -> str:
    try:
        record = json.loads(line) if _WRAPPED.match(line) else {"log": line}
    except (ValueError, RecursionError):
        return line
    return " ".join(displayed_lines(str(record.get("Output") or record.get("log") or "")))


def _after(prefix: re.Pattern[str], lines: Sequence[str]) -> list[str]:
    return [line[found.end() :] if found else line for line, found in zip(lines, map(prefix.match, lines), strict=True)]


def _telling_value(field: re.Match[str]) -> str:
    return f"{CUT}{field[2]} " if _TELLING_KEY.search(field[1]) or " " in field[2] else CUT
