"""Tells from its own text what part a line plays in a log."""

import re
from enum import Enum, auto

from token_budget.selection.failures import is_failure


class LineKind(Enum):
    NOISE = auto()
    """A rule, a progress report, or the advice that a tool prints after every failure."""
    SUCCESS = auto()
    """A test that began, passed or was skipped."""
    TALLY = auto()
    """Counts tests or errors, or gives the result of a build."""
    EXIT = auto()
    """Says that a command failed, but not why."""
    TITLE = auto()
    """Names a test or task that failed."""
    FRAME = auto()
    SOURCE = auto()
    COMMAND = auto()
    DIAGNOSTIC = auto()
    """An error of a compiler, linker or linter."""
    EXCEPTION = auto()
    """An exception, a panic, or a program's own last words."""
    LOGGED_ERROR = auto()
    COMPARISON = auto()
    """What was expected, or what was found."""
    LOCATED = auto()
    """Any other message after a file name and line number."""
    WARNING = auto()
    TROUBLE = auto()
    """Has words of failure, in no known layout."""
    CHATTER = auto()
    """Logged for information."""
    PLAIN = auto()


ERRORS = (LineKind.DIAGNOSTIC, LineKind.EXCEPTION, LineKind.LOGGED_ERROR)
MESSAGES = (LineKind.PLAIN, LineKind.LOCATED, LineKind.TROUBLE, LineKind.COMPARISON, *ERRORS)
"""The kinds that may give a cause."""
ERROR_LEVEL = r"\b(?:ERROR|FATAL|CRITICAL|CRIT|SEVERE|PANIC|ERR)\b"

EXHAUSTION = re.compile(
    r"[Nn]o space left|\b[Oo]ut ?[Oo]f ?[Mm]emory|OOMKilled|Cannot allocate memory|[Qq]uota exceeded"
    r"|Too many open files|Segmentation fault|core dumped|\bKilled(?: signal| process|$| {2})"
    r"|SIG(?:SEGV|ABRT|KILL|BUS|ILL)\b"
)
"""The machine gave out. That explains a failure wherever it is said, and at whatever level."""

REASON = re.compile(
    EXHAUSTION.pattern
    + r"|(?i:no such \w+|not found|permission denied|connection (?:refused|reset)|timed out|timeout\b"
    r"|undefined reference|nothing provides|no match\w*|does not exist|already (?:exists|in use)"
    r"|not (?:permitted|supported)|unauthorized|forbidden|bad gateway|service unavailable"
    r"|too many \w+|(?:could not|cannot|unable to) \w+)"
)
"""Phrases that give a reason, which must survive when a line is shortened."""

_CLASSIFIED_CHARS = 400
# Maven, npm and CI services put a level before each line of a longer report.
_TAG = re.compile(
    r"(?:\[(ERROR|FATAL|error|WARNING|WARN|warn|INFO|info)\]|##\[(error|warning)\]|npm (ERR!|error)|(E)(?=  )) ?"
)
_QUIET_LEVEL = re.compile(r"\b(?:INFO|DEBUG|TRACE|NOTICE)\b|(?:level|severity)\W{1,4}(?:info|debug|trace)")
_WARNING_LEVEL = re.compile(r"\bWARN(?:ING)?\b|(?:level|severity)\W{1,4}warn|^W\d{4} ")
_ERROR_LEVEL = re.compile(
    ERROR_LEVEL + r"|(?:level|severity)\W{1,4}(?:error|fatal|crit|panic|[56]0\b)|\[(?:error|crit|alert|emerg)\]"
    r'|^[EF]\d{4} |HTTP/[\d.]+" 5\d\d |^\W{0,4}(?:[Ee]rror|[Ff]atal)\b|^E: |\bERR_[A-Z]'
)
_TROUBLE = re.compile(
    r"""(?i:(?<![\w/.-])(?:errors?|fail(?:s|ed|ure)?|denied|refused|cannot|can't|could\ ?n[o']t|unable|not\ found
             |missing|invalid|unexpected|mismatch|conflicts?|timed\ out|killed|aborted|segfault)(?![\w/=-]|\.\w))
      | status\W{1,3}5\d\d\b | ❌""",
    re.VERBOSE,
)
_PLACE_OF_MESSAGE = r"[\w./\\:@+~$-]+\.\w+(?::\d+(?::\d+)?|:\[\d+,\d+\]|\(\d+(?:,\d+)?\))"
# The first kind with a pattern that matches the start of a line is its kind. A pattern that opens with `.*` may
# match anywhere.
_PATTERNS = {
    LineKind.NOISE: (
        r"[\W_]*$|\s*\d+ \|$|##\[(?:endgroup|debug)|\[command\]",
        r"\W*(?:Download(?:ing|ed)\b|go: downloading|Progress \()|.*?\d%.*\d ?[kKM]i?B/s",
        r"\W*(?:To see the full|Re-run Maven|After correcting|mvn <|Please refer to|Help \d|urls\[\d)",  # Maven
        r"\W*(?:Try:$|Run with --|Get more help|A complete log of|info Visit)",  # Gradle, npm and Yarn
        r"\W*(?:For more (?:information|details)|note: (?:run with|Some details)|Some errors have detailed)",
        r"g?make\S* (?:Entering|Leaving|\*\*\* Waiting)",
        r"#\d+ (?:sha256|DONE|CACHED|CANCELED|extracting|\.\.\.)",  # Docker
    ),
    LineKind.SUCCESS: (
        r"\s*(?:[✓✔√○↓]|ok\s|(?:--- )?(?:PASS|SKIP|XFAIL|XPASS)(?:ED|PED)?\b|(?:Passed|Skipped) \S+(?: \[|$))",
        r"\s*=== (?:RUN|PAUSE|CONT|NAME)|\?\s.*no test files|\[ +(?:RUN|OK) +\]",  # Go and GoogleTest
        r".* (?:PASSED|SKIPPED|XFAIL|XPASS)\b|.*\.\.\. *(?:ok$|ignored|skipped|expected failure|Passed)",
        r"Tests run: \d+, Failures: 0, Errors: 0",
        r"\s*Start +\d+:|\s*\d+/\d+ .* (?:Passed|OK)\b",  # CTest and Meson
    ),
    LineKind.TALLY: (
        r"\W*(?:Tests?(?: (?:run|Suites|Files|result))?:? +(?:\d|ok|FAILED)|Ran \d+ tests?|FAILED \(|BUILD [A-Z]+)",
        r"\W*(?:Found )?\d+ (?:(?:fail|pass)(?:ed|ing)|errors?|problems?)\b(?!:| [a-z]+ [a-z]+ [a-z]+$)",
        r"\W*\d+(?:%| of \d+)? (?:tests?|examples?|specs?|runs?)\b.*(?:fail|pass)",
        r"\W*(?:(?:FAIL|ERROR|[Ff]ail):? +\d+$|Result: [A-Z]|Failed \d+/\d+|Summary \[|(?:Passed|Failed)! )",
        r".*Tests run:",
    ),
    LineKind.EXIT: (
        r"\S*make\S* \*\*\* \[|ninja: build stopped|(?:FAIL(?:ED)?|ERROR)$|Finished: FAILURE|Build step .* as failure",
        r".{0,60}?(?:[Cc]ommand failed|Bad exit status|ld returned|[Bb]uild failed(?:\.?$| with)|Job failed)",
        r".{0,60}?(?:could not compile|aborting due to|test (?:run )?failed)",
        r".*(?i:exit(?:ed|ing)?(?: with)?(?: (?:exit )?(?:code|status))?|return code(?: was)?):? [1-9]\d*\.?$",
    ),
    LineKind.DIAGNOSTIC: (
        rf"\s*{_PLACE_OF_MESSAGE} ?[:-] (?:(?:fatal )?[Ee]rror\b|[A-Z]{{1,3}}\d{{3,4}} |undefined:)",
        rf"{_PLACE_OF_MESSAGE}: [EF]\d{{4}}:",  # Pylint
        r"\s*\d+:\d+ +error |error\[\w+\]:|\S+\.go:\d+:\d+: \S|e: \S+\.kts?",  # ESLint, Rust, Go and Kotlin
        r".*(?:undefined (?:reference to|symbol)|multiple definition of)|CMake Error|configure: error",
    ),
    LineKind.EXCEPTION: (
        r"\s*(?:[\w$]++(?:\.|::))*[\w$]*(?:Error|Exception)(?:$|(?: \[\w+\])?:)",
        r"\s*(?:[a-z_][\w$]*+\.)+[A-Z][\w$]+: \S|\s*Caused by:|Exception in thread|Execution failed for",
        r"\s*(?:panic|[Ff]atal error|thrown):|\s*assertion\b.*\bfailed|\S+:\d+: Failure$",
        r"\W*(?:nothing provides|Problem(?: \d+)?:|No match(?:ing package)? |Hunk .*FAILED)",  # dnf and patch
        r".*(?:Sanitizer:|DATA RACE)|curl: \(\d+\)|\s*<(?:failure|error) ",
    ),
    LineKind.TITLE: (
        r"\s*(?:[●✕✖✗✘×] (?!Console)|(?:--- |=== )?FAIL\b|not ok |\d+\) \S|FAILED:? \S|Failed \S+ \[)",
        r"\s*\[ *FAIL(?:ED)? *\] \D",  # GoogleTest and Ginkgo
        r"_+ (?!_ |coverage:|summary )\S.* _+$|ERROR \S+(?:::|\.py\b)|.*\] (?:FAILED|ERROR) \S+::",  # pytest
        r"ERROR: \w+ \([\w.]+\)|.*(?:::\S+|\.\.\.) (?:FAIL|FAILED|ERROR)\b|.* FAILED(?: \*+)?$|.*\.\.\.Failed$",
        r"---- \S+ stdout|-+ STD(?:OUT|ERR):|thread .* panicked at \S+:$",  # Rust
        r".*<<< (?:FAILURE|ERROR)|  \w+\([\w.$]+\)(?::|$)|  [A-Z]\w+[.>][\w.>]+:\d+\b",  # Maven
        r".*\*\*\*(?:Failed|Exception|Timeout)|\s+\d+ - \S+ \([A-Z][\w ]+\)$|\s*\d+/\d+ .* FAIL\b",  # CTest and Meson
        r"# +Failed test ",  # Perl
        r"(?:test )?(?=\S*[_./])(?=\S*(?:test|spec))\S+ (?:failed|timed out)\b",
    ),
    LineKind.WARNING: (
        rf"\s*(?:{_PLACE_OF_MESSAGE} ?[:-] |\d+:\d+ +|[\w.+-]+: )?(?:[Ww]arning|note|hint|\w+Warning|[CRW]\d{{4}})\b",
        r"npm (?:WARN|warn)|In file included from|.*: In (?:member )?function|\s+(?:inlined )?from \S+[:,]$",
    ),
    LineKind.FRAME: (
        r'\s*(?:at \S.*[\d)\]{]$|File ".*", line \d|❯ .*:\d+|# +at \S+ line \d|\.\.\. \d+ |Traceback \(|#\d+ +0x|--> )',
        r"\s+\d+: +\S+$|\s*(?:# )?\S+:\d+(?:: ?in .+|: [A-Z]\w+|: ?| \+0x\w+)?$|[\w./*()-]+\.\w+\(.*\)$",
        r"\S+: +required from here",  # Where a C++ template was used
    ),
    LineKind.SOURCE: (
        r"\s*+>?\s*+\d* ?[|│](?!\s*\^+ \w| >>>)|\s+self\.",
        r"""\s*(?:raise|throw|except|catch|def|class|return|with|if|import|from|assert(?! [-\d'"\[{])|const|let) """,
    ),
    LineKind.COMMAND: (
        r"(?:\++|\$) [\w./\[':]|libtool: (?:compile|link)",
        r".*?(?: --?[A-Za-z]\S*+(?: [^\s-]\S*+)?){5}",
    ),
    LineKind.COMPARISON: (
        r"#?\s*(?i:expected|received|actual|got|want(?:ed)?|left|right|but)[\w ]{0,12}:",
        r"\s*[-+][ \t\xa0]+(?!(?i:expected|received|actual)\b)\S",
    ),
    LineKind.CHATTER: (r"checking |-- [A-Z]|\[ *\d+(?:%|/\d+)\]",),  # Autoconf, CMake and Ninja
}
_COMPILED = {kind: re.compile("|".join(patterns)) for kind, patterns in _PATTERNS.items()}
_LOCATED = re.compile(rf"\s*{_PLACE_OF_MESSAGE}:? (?!\(\w+\)$)\s*\S")
_FAILING_TALLY = re.compile(
    r"(?i)(?<![\d.])[1-9]\d* (?:\w+ )?(?:fail|error)|(?:fail|error)\w*[:= ]+[1-9]|(?-i:FAIL|Failed)"
)
_AROUND_NAME = re.compile(
    r"^\s*(?:not ok )?\d+(?:\)| -) | - .*|\): .*| \[.*?\]| ?\((?![a-z ]+\)).*?\)| [\d.]+ ?m?s$"
    r"|(?: --)? +Time elapsed.*|' .*panicked at.*|:\d+\b.*|\b(?:FAIL(?:ED)?|ERROR|stdout)\b| ?\.{4}.*"
)
_NAME_SEPARATOR = re.compile(r"::|[.›>'●✕✖✗✘×]|: ")
_PLACE = re.compile(r"(?<!\S)\S*\.[A-Za-z]+(?::\[?| |, line |\()\d\S*|\bline \d+|(?<![\d.])[\d.]++ ?(?:m?s|sec\w*)\b")
_VARIABLE = re.compile(r"""[/\\_\d]|\w[.#:]+[A-Za-z]|[a-z][A-Z]|^["'`‘]""")
_QUOTED = re.compile(r"""‘[^’]*(?:’|$)|(?<!\w)(["'`])\S*?["'`](?!\w)""")
_BEFORE_MESSAGE = re.compile(r"^\s*(?:→ |Caused by: )?(?:[\w.$]*(?:Error|Exception|error|panic): )?")


def kind_of(line: str) -> LineKind:
    """`line` has no prefix. Only its start is read, unless that leaves the kind open."""
    start = line[:_CLASSIFIED_CHARS].rstrip()
    if not (tag := _TAG.match(start)):
        return _untagged_kind(start, line)
    rest, level = start[tag.end() :], tag[tag.lastindex or 0].lower()
    kind = _untagged_kind(rest, line)
    if kind in (LineKind.NOISE, LineKind.SUCCESS, LineKind.TALLY, LineKind.TITLE) or level == "info":
        return LineKind.CHATTER if kind in (LineKind.PLAIN, LineKind.TROUBLE) else kind
    if level.startswith("warn"):
        return LineKind.WARNING
    if level == "e":  # pytest's mark on each line of an exception.
        return LineKind.EXCEPTION
    if kind is LineKind.LOCATED:
        return LineKind.DIAGNOSTIC
    is_message = kind in (LineKind.PLAIN, LineKind.TROUBLE, LineKind.COMMAND) and not rest[0].isspace()
    return LineKind.LOGGED_ERROR if is_message else kind


def _untagged_kind(start: str, line: str) -> LineKind:
    if "Fatal Python error:" in start:  # A crash is printed into whatever line was being written.
        return LineKind.EXCEPTION
    for kind, pattern in _COMPILED.items():
        if pattern.match(start) and not (kind is LineKind.COMMAND and _ERROR_LEVEL.match(start)):
            return kind
    error, quiet = _ERROR_LEVEL.search(start), _QUIET_LEVEL.search(start) or _WARNING_LEVEL.search(start)
    if quiet and not (error and error.start() < quiet.start()):
        return LineKind.WARNING if quiet.re is _WARNING_LEVEL or _TROUBLE.search(start) else LineKind.CHATTER
    if error:
        return LineKind.LOGGED_ERROR
    if is_failure(start):
        return LineKind.EXCEPTION
    if _LOCATED.match(start):
        return LineKind.LOCATED
    return LineKind.TROUBLE if _TROUBLE.search(line) or REASON.search(start) else LineKind.PLAIN


def untagged(line: str) -> str:
    """Without a level such as `[ERROR]` at its start."""
    return line[tag.end() :] if (tag := _TAG.match(line)) else line


def counts_failures(tally: str) -> bool:
    return bool(_FAILING_TALLY.search(tally))


def name_in(title: str) -> str:
    """The name of the test, the same in a runner's progress line, heading and summary."""
    around = _AROUND_NAME.sub("", untagged(title)[:_CLASSIFIED_CHARS])
    parts = (part.strip(" \t_-:[]") for part in _NAME_SEPARATOR.split(around))
    return next(filter(None, reversed(list(parts))), "")


def message_in(line: str) -> str:
    """Without its level and the type of its exception, which a runner's summary may leave out."""
    text = untagged(line).strip()
    message = _BEFORE_MESSAGE.sub("", text)
    return message if " " in message else text


def without_places(line: str) -> str:
    """Without file names, line numbers and durations."""
    return _PLACE.sub("", line[:_CLASSIFIED_CHARS])


def wording(line: str) -> str:
    """The words that the program chose, without the places, numbers and names that it filled in."""
    words = _QUOTED.sub("", without_places(message_in(line))).split()
    return " ".join(word for word in words if not _VARIABLE.search(word))
