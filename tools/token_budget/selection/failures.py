"""Recognises the lines in which a program reports that something went wrong."""

import re

FAILURE_WORDS = [
    "error",
    "fail",
    "fatal",
    "panic",
    "exception",
    "traceback",
    "assert",
    "denied",
    "refused",
    "undefined",
    "cannot",
    "found",
    "such",
    "timed",
    "fault",
]
"""An ASCII line without one of these is no report of failure, which rules out most lines cheaply."""
_FAILURE_WORD = re.compile("|".join(FAILURE_WORDS))  # Lowering a line first is several times faster than ignoring case.
FAILURE_WORDS_CJK = "错误|錯誤|失败|失敗|异常|異常|エラー|例外|오류|실패"
"""Error, failure and exception in Chinese, Japanese and Korean."""
# A label before a colon or in brackets, something that failed, a count above 0, or a system's usual complaint.
_REPORT_CJK = re.compile(
    rf"(?:{FAILURE_WORDS_CJK}) ?(?:[:：](?!\s*(?:0|无|無|なし)(?!\w))|[\]】])"
    r"|[^\s\d个個件:：](?:失败|失敗)(?:$|[，。！,!]|しました)"
    rf"|(?:エラー|例外)が発生(?!しませ|していな|しな)|(?:发生|發生|出现|出現)(?:{FAILURE_WORDS_CJK})"
    rf"|(?<!\d)[1-9]\d* ?[个個件]?の? ?(?:{FAILURE_WORDS_CJK})"
    r"|致命的? ?[:：]|が見つかりません|拒否されました|ディレクトリはありません|許可がありません|タイムアウトしました"
    r"|(?:^|[:：] ?)(?:找不到|未找到命令|[没沒]有(?:那个|此一)|[权權]限不[够足]|拒[绝絕](?:访问|连接|存取|連線))"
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
_CODE = re.compile(r"""^\W*\d*\s*(?:#|//|raise |throw |return )|\w\(f?["']""")


def is_failure(line: str) -> bool:
    """Whether the line reports a failure. Source code that merely raises or handles errors does not."""
    if not line.isascii() and not _CODE.search(line) and _REPORT_CJK.search(line):
        return True
    return bool(_FAILURE_WORD.search(line.lower()) and _REPORT.search(line))
