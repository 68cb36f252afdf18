"""Splits text into the units that are kept or cut: lines, and parts of very long lines."""

import io
import re
from collections.abc import Sequence
from itertools import repeat

LONGEST_LINE_CHARS = 600

_LONGEST_PARAGRAPH_CHARS = 5_000
_SHORT_LINE_CHARS = 100
_LONGEST_ITEM_CHARS = 260
_ITEM = re.compile(r"\s*(?:[-*•|]|\d+[.)]) ")
# A very short sentence, such as "Done.", stays with the next one.
_SENTENCE = re.compile(
    r""".{30} [^.!?。！？]*+ (?:.[^.!?。！？]*+)*?
        (?: (?<!e\.g|i\.e|\ vs) [.!?] [*")]* \ + (?=[A-Z`*"(\[]) | [。！？](?!\n) )
      | .+""",
    re.DOTALL | re.VERBOSE,
)
_LINE_PART = re.compile(
    r""".{1,240}\Z                                    # the rest
      | .{40,240}?(?:[.!?]\ |[。！？\r]|\\n|[}\]],)   # a sentence, an escaped line or a JSON record
      | .{80,240}[,;，]
      | .{80,240}\s
      | .{240}""",
    re.DOTALL | re.VERBOSE,
)
# A line number (`12→`, `12<tab>`, `12 | `, `src/a.py:12:`), then a diff's sign and the indentation.
_AFTER_GUTTER = re.compile(
    r" *+(?:\d++(?:[→\t:-]| \|)|[\w./-]++:\d++:|[\w/]++\.\w++-\d++-)?+[-+ \t]*+(.*+)\n", re.ASCII
)


def split_pieces(text: str, longest_chars: int = LONGEST_LINE_CHARS) -> list[str]:
    """Pieces that join to exactly `text`. Each is a line with its ending, unless the line is very long."""
    lines = text.splitlines(keepends=True)
    if len(lines) > text.count("\n") + (not text.endswith("\n")):  # It has also split at a form feed or the like.
        lines = io.StringIO(text, newline="\n").readlines()
    if len(text) <= longest_chars or max(map(len, lines)) <= longest_chars:
        return lines
    return [piece for line in lines for piece in (_LINE_PART.findall(line) if len(line) > longest_chars else (line,))]


def line_contents(pieces: Sequence[str]) -> list[str]:
    """Each piece without its line number, diff sign and outer space: the same however a tool displayed it."""
    # One search of them all is twice as fast.
    lines = map(str.replace, map(str.removesuffix, pieces, repeat("\n")), repeat("\n"), repeat(" "))
    return list(map(str.rstrip, _AFTER_GUTTER.findall("\n".join([*lines, ""]))))


def split_sentences(text: str) -> list[str]:
    """Pieces that join to exactly `text`: sentences, but whole lines for code, tables and short list items."""
    pieces: list[str] = []
    is_code = False
    for line in split_pieces(text, _LONGEST_PARAGRAPH_CHARS):
        is_code ^= "```" in line and line.lstrip().startswith("```")
        if is_code or len(line) < _SHORT_LINE_CHARS or (len(line) < _LONGEST_ITEM_CHARS and _ITEM.match(line)):
            pieces += split_pieces(line) if len(line) > LONGEST_LINE_CHARS else (line,)
        else:
            sentences = _SENTENCE.findall(line)
            pieces += (
                [piece for sentence in sentences for piece in split_pieces(sentence)]
                if len(line) > LONGEST_LINE_CHARS
                else sentences
            )
    return pieces
