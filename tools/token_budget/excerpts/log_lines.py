"""One line of a log: its prefix, what kind of line it is, and how it can be shortened."""

import re
from collections.abc import Container, Sequence
from enum import Enum, auto
from itertools import accumulate

from token_budget.excerpts.numbered import CUT
from token_budget.selection.failures import is_failure

TIMESTAMP = (
    r"\[?(?:\d{4}[-/]\d\d[-/]\d\d[T ]|[A-Z][a-z]{2} [ \d]\d |\d\d/[A-Z][a-z]{2}/\d{4}:)?"
    r"\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z| ?[+-]\d\d:?\d\d| UTC)?\]?"
)

_SAMPLED_LINES = 300
_MOST_PREFIX_FIELDS = 5
_END = r"(?: |$)"
# A field that gives a level or a verdict is part of the message.
_NEUTRAL = r"(?![^\t|\]:]{0,60}?(?i:err|fail|fatal|crit|warn|severe|\bok\b|pass))"
_PREFIX_FIELDS = (
    rf"\ufeff?{TIMESTAMP}(?: ?:)?(?:\s|$)",
    rf"(?:[^\t]{{1,100}}\t){{1,2}}(?=\ufeff?{TIMESTAMP})",  # A job and a step.
    rf"(?:stdout|stderr) [FP]{_END}|\d\d[OE]\+?{_END}",  # A stream.
    rf"#\d+ [\d.]+{_END}",  # A step and its seconds.
    rf"{_NEUTRAL} ?\[(?!INFO|DEBUG)[^\]]{{1,80}}\]:?{_END}",
    rf"{_NEUTRAL}[\w@./-]{{1,60}} *[|>]{_END}",
    rf"{_NEUTRAL}(?!INFO|DEBUG)[\w@][^\t:]{{0,60}}(?::[a-z][\w-]*){{0,2}}:{_END}",
)


def without_prefixes(lines: Sequence[str]) -> Sequence[str]:
    """A field is a prefix only if nearly every line opens with one of its shape."""
    sample = lines[:: 1 + len(lines) // _SAMPLED_LINES]
    prefix = ""
    for _ in range(_MOST_PREFIX_FIELDS):
        longer = (re.compile(f"{prefix}(?:{field})") for field in _PREFIX_FIELDS)
        shared = next((each for each in longer if sum(bool(each.match(n)) for n in sample) > 0.9 * len(sample)), None)
        if not shared:
            break
        prefix = f"{shared.pattern}?+"
    if not prefix:
        return lines
    return [
        line[found.end() :] for line, found in zip(lines, map(re.compile(prefix).match, lines), strict=True) if found
    ]


class LineKind(Enum):
    SUCCESS = auto()
    """A test that began, passed or was skipped."""
    TALLY = auto()
    TITLE = auto()
    """Names a test that failed."""
    FRAME = auto()
    SOURCE = auto()
    EXCEPTION = auto()
    """An exception, a panic or a compiler's error."""
    LOGGED_ERROR = auto()
    COMPARISON = auto()
    """What was expected, or what was found."""
    LOCATED = auto()
    """A message after a file name and line number."""
    TROUBLE = auto()
    """A warning, or words of failure at a lower level."""
    CHATTER = auto()
    """Logged for information."""
    PLAIN = auto()


ERROR_LEVEL = r"\b(?:ERROR|FATAL|CRITICAL|CRIT|SEVERE|PANIC|ERR)\b"

_OPENING_TIME = re.compile(rf"^{TIMESTAMP} ")
_QUIET_LEVEL = re.compile(r"\b(?:INFO|DEBUG|TRACE|NOTICE)\b|(?:level|severity)\W{1,4}(?:info|debug|trace)")
_WARNING_LEVEL = re.compile(r"\bWARN(?:ING)?\b|(?:level|severity)\W{1,4}warn")
_ERROR_LEVEL = re.compile(
    ERROR_LEVEL + r"|(?:level|severity)\W{1,4}(?:error|fatal|crit|panic|[56]0\b)|\[(?:error|crit|alert|emerg)\]"
    r'|^[EF]\d{4} |HTTP/[\d.]+" 5\d\d '
)
_TROUBLE = re.compile(
    r"""(?i:(?<![\w/.-])(?:errors?|fail(?:s|ed|ure)?|warn(?:ing)?|denied|refused|cannot|could\ not|unable
             |timed\ out|killed|aborted|segfault|out\ of\ memory)(?![\w/=-])) | status\W{1,3}5\d\d\b""",
    re.VERBOSE,
)
_EXCEPTION = re.compile(
    r"""^E\ {2,}\S | ^\s*Caused\ by: | ^\s*(?:[\w$]+\.)*[\w$]*(?:Error|Exception)(?:$|(?:\ \[\w+\])?:)
      | ^\s*(?:[a-z_][\w$]*\.)+[A-Z][\w$]+:\ \S | ^\s*(?:panic|fatal\ error|thrown): | ^\s*assertion\b.*\bfailed
      | ^Exception\ in\ thread | ^(?:FAILED|ERROR)\ \S+::.*\ -\ \S.*(?<!\.\.\.)$""",
    re.VERBOSE,
)
_PATTERNS = {
    LineKind.SUCCESS: r"""^\s*(?:[✓✔√○↓]|ok\s|(?:---\ )?(?:PASS|SKIP)(?:ED|PED)?\b|===\ (?:RUN|PAUSE|CONT|NAME))
        | ^\s*(?:Passed|Skipped)\ \S+(?:\ \[|$) | ^\[\ +(?:RUN|OK)\ +\]
        | \ (?:PASSED|SKIPPED|XFAIL|XPASS)\b | \.\.\.\ (?:ok$|ignored|skipped|expected\ failure)""",
    LineKind.TALLY: r"""^\W*(?:(?:INFO|ERROR|WARNING)\]\ )?
        (?:Tests?(?:\ (?:run|Suites|Files|result))?:?\ +(?:\d|ok|FAILED)
        | Ran\ \d+\ tests? | FAILED\ \( | BUILD\ [A-Z]+ | \d+\ (?:(?:fail|pass)(?:ed|ing)|tests?\ completed)\b)
        | ^(?:FAIL(?:ED)?|ERROR)$ | Tests\ run:""",
    LineKind.TITLE: r"""^\s*(?:[●✕✖✗✘×]\ (?!Console)|(?:---\ )?FAIL\b|not\ ok\ |\d+\)\ \S|FAILED\ \S|Failed\ \S+\ \[)
        | ^_+\ (?!_\ )\S.*\ _+$ | ^----\ \S+\ stdout | ^-+\ STD(?:OUT|ERR):
        | ^ERROR:\ \w+\ \([\w.]+\) | ^ERROR\ \S+:: | <<<\ (?:FAILURE|ERROR)
        | (?:::\S+|\.\.\.)\ (?:FAIL|FAILED|ERROR)\b | \ FAILED(?:\ \*+)?$ | ^\[\ +FAILED\ +\]\ \D
        | ^thread\ .*\ panicked\ at\ \S+:$""",
    LineKind.FRAME: r"""^\s*(?:at\ \S.*[\d)\]{]$|File\ ".*",\ line\ \d|❯\ .*:\d+|\.\.\.\ \d+\ |Traceback\ \(|\#\d+\ +0x)
        | ^\s+\d+:\ +\S+$ | ^\s*\S+:\d+(?::\ in\ \S+|:\ [A-Z]\w+|:\ ?|\ \+0x\w+)?$ | ^\s*-->\ | ^[\w./*()]+\(.*\)$""",
    LineKind.SOURCE: r"""^\s*+>?\s*+\d*\ ?\|(?!\s*\^+\ \w) | ^>\s | ^[\s~^]+$ | ^\s+self\.
        | ^\s*(?:raise|throw|except|catch|def|class|return|with|if|import|from|assert(?!\ [-\d'"\[{])|const|let)\ """,
    LineKind.COMPARISON: r"""^\#?\s*(?i:expected|received|actual|got|want(?:ed)?|left|right|but\ (?:was|got))
        [\w ]{0,12}: | ^\s*[-+]\ +(?!(?i:expected|received|actual)\b)\S""",
}
_COMPILED = {kind: re.compile(pattern, re.VERBOSE) for kind, pattern in _PATTERNS.items()}
_LOCATED = re.compile(r"\s*[\w./-]+\.\w+:\d+(?::\d+)?: (?!\(\w+\)$)\S")
_AROUND_NAME = re.compile(
    r" - .*| \[.*?\]| ?\(.*?\)| \d+ ?ms$|(?: --)? +Time elapsed.*|' .*panicked at.*|\b(?:FAIL(?:ED)?|ERROR|stdout)\b"
)
_NAME_SEPARATOR = re.compile(r"::|[.›>'●✕✖✗✘×]|: ")
_PLACE = re.compile(r"(?<!\S)\S*\.[A-Za-z]+(?::| |, line |\()\d\S*|\bline \d+|(?<![\d.])[\d.]++ ?(?:m?s|sec\w*)\b")
_CODE = re.compile(r"[/\\_]|\w[.#:]+[A-Za-z]|[a-z][A-Z]")
_BEFORE_MESSAGE = re.compile(r"^\s*(?:E\s+|→ |Caused by: )?(?:[\w.$]+: )?")


def untimed(line: str) -> str:
    return _OPENING_TIME.sub("", line).rstrip()


def kind_of(line: str) -> LineKind:
    """`line` is `untimed`."""
    if _EXCEPTION.search(line):
        return LineKind.EXCEPTION
    for kind, pattern in _COMPILED.items():
        if pattern.search(line):
            return kind
    error, quiet = _ERROR_LEVEL.search(line), _QUIET_LEVEL.search(line) or _WARNING_LEVEL.search(line)
    if quiet and not (error and error.start() < quiet.start()):
        return LineKind.TROUBLE if _TROUBLE.search(line) else LineKind.CHATTER
    if error:
        return LineKind.LOGGED_ERROR
    if is_failure(line):
        return LineKind.EXCEPTION
    if _LOCATED.match(line):
        return LineKind.LOCATED
    return LineKind.TROUBLE if _TROUBLE.search(line) else LineKind.PLAIN


def has_quiet_level(line: str) -> bool:
    return bool(_QUIET_LEVEL.search(line) or _WARNING_LEVEL.search(line))


def name_in(title: str) -> str:
    """The name of the test, the same in a runner's progress line, heading and summary."""
    parts = (part.strip(" \t_-:[]") for part in _NAME_SEPARATOR.split(_AROUND_NAME.sub("", title)))
    return next(filter(None, reversed(list(parts))), "")


def without_places(line: str) -> str:
    """And without durations."""
    return _PLACE.sub("", line)


def gist(line: str) -> str:
    """Without places, durations and names from the code, in which even a report's stock phrases differ."""
    return " ".join(word for word in without_places(line).split() if not _CODE.search(word))


def message_in(cause: str) -> str:
    """Without the type of the exception, which a runner's summary may leave out."""
    message = _BEFORE_MESSAGE.sub("", cause)
    return message if " " in message else cause.removeprefix("E ").strip()


_LEAST_FIELDS_OF_RECORD = 4

_RULE = re.compile(r"([-=_*#~⎯─━])\1{4,}")
_SPACES = re.compile(r"\s{2,}")
_TIME = re.compile(rf"""^\s*{TIMESTAMP}\s*|"?(?<![\w.])(?:ts|time|timestamp)"?[:=] ?"?(?:{TIMESTAMP}|[\d.]+)"?,? ?""")
_DURATION = re.compile(r"(?: --)? +Time elapsed: [\d.,]+ s\w*| \([\d.]+ ?m?s\)$| +\[ *\d+%\]$")
_NAME_AGAIN = re.compile(r"^([A-Z]+: (\w+) \([\w.]+)\.\2\)$")  # As in unittest's headings.
_HEADER = re.compile(
    rf"""^.{{0,100}}?(?:({ERROR_LEVEL}|\b(?:WARN|WARNING|INFO|DEBUG)\b)|\w\[\d+\]:)\]?:?
         (?:\s+(?:\[[^\]]*\]:?|\d+\ ---|[-|:]|[a-z]\w*(?:\.\w+)+(?::\d+)?:?)(?=\s))*+\s*(?=\S)""",
    re.VERBOSE,
)
_BOOKKEEPING = re.compile(
    r"""(?<![\w.])"?(?:(?:req|request|trace|span|correlation|session)(?:[_.]?[iI][dD])?|logger|caller|pid
        |thread|host(?:name)?|service|env|version|pod|component|module|(?:duration|latency|elapsed)\w*)
        (?:=|":\ ?)(?:"[^"\s]*"|[^\s",}]+),?\ ?""",
    re.VERBOSE,
)
_IDENTIFIER = re.compile(r"(?<=\b[0-9a-f]{8})(?:(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{8,})\b")
_QUALIFIER = re.compile(r"(?<![\w.])(?:[a-z]\w*\.){2,}(?=[A-Z])|(?<![\w/.-])/?(?:[\w.-]+/){2,}(?=[\w.-]+:)")
_KEY_AND_VALUE = re.compile(r"""(?<![\w."])"?([\w.@]+)(?:=|": ?)("(?:[^"\\]|\\.)*"|[^\s",{}]+),? ?""")
_TELLING_KEY = re.compile(r"(?i)level|severity|msg|message|err|exc|reason|cause|detail|event|status|output")
_CLIPPED_WORD = re.compile(r"\s*\S{1,40}")
_LEAD = re.compile(r"\S+\.\w+:\d\S* .*[\])] ?[:-] |FAILED \S+ - ")  # A place and a test's name.
_CUTS = re.compile(rf"{CUT}(?: ?{CUT})+")


def without_layout(line: str) -> str:
    """Without indentation, long rules and times."""
    line = _NAME_AGAIN.sub(rf"\1{CUT})", _DURATION.sub(CUT, _TIME.sub(CUT, line)))
    return _SPACES.sub(" ", _RULE.sub(r"\1\1", line)).strip()


def without_bookkeeping(line: str) -> str:
    """Also without what a logger adds to a message, but for its level."""
    return _CUTS.sub(CUT, _BOOKKEEPING.sub(CUT, _HEADER.sub(rf"\1{CUT}", without_layout(line))))


def bare(line: str) -> str:
    """Also without packages, folders, the ends of long ids and a record's lesser fields."""
    line = _QUALIFIER.sub(CUT, _IDENTIFIER.sub(CUT, without_bookkeeping(line)))
    if len(_KEY_AND_VALUE.findall(line)) >= _LEAST_FIELDS_OF_RECORD:
        line = _CUTS.sub(CUT, _KEY_AND_VALUE.sub(_telling_value, line))
    return _CUTS.sub(CUT, line)


def clipped(line: str, most_chars: int, shared_words: Container[str]) -> str:
    """Also only the first word and the start of the message, then what tells it from other lines, then both ends."""
    if len(line := bare(line)) <= most_chars:
        return line
    words = list(_CLIPPED_WORD.finditer(line))
    start = lead.end() if (lead := _LEAD.match(line, 0, len(line) * 2 // 3)) else 0

    def urgency(word: re.Match[str]) -> tuple[int, int]:
        place = word.end() - start
        if not word.start() or 0 < place <= most_chars / 3:
            return 0, 0
        if place <= 0:
            return 3, -place
        return 2 if word[0].strip() in shared_words else 1, min(place, 4 * (len(line) - word.start()))

    ranked = sorted(words, key=urgency)
    lengths = accumulate(len(word[0]) for word in ranked)
    kept = {word.start() for word, chars in zip(ranked, lengths, strict=True) if chars <= most_chars}
    return _CUTS.sub(CUT, "".join(word[0] if word.start() in kept else CUT for word in words))


def _telling_value(field: re.Match[str]) -> str:
    return f"{CUT}{field[2]} " if _TELLING_KEY.search(field[1]) or " " in field[2] else CUT
