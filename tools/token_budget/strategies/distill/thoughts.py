"""Groups pieces into whole thoughts, and finds the pieces without which another would be misread.

A thought is a sentence, a list item, a record, a line of output or a few whole statements of code.
"""

import re
from collections.abc import Sequence
from itertools import repeat

import numpy as np

from token_budget.core import markers
from token_budget.selection.words import Flags, Indexes
from token_budget.strategies.distill.notes import GAP
from token_budget.strategies.distill.passages import Genre
from token_budget.strategies.distill.table import PieceTable

_LONGEST_CHARS = 480
_SHORT_FENCE_CHARS = 400
_DEEPEST_INDENT = 16
_FEWEST_FIELDS = 8
_DEFINITIONS = ("def ", "async def ", "class ", "func ", "fn ", "pub fn ", "function ", "export ", "impl ", "type ")
_FIELD = re.compile(r"""\s+["']?[\w -]{1,40}["']?: """)
_KEY = re.compile(r"\s*(?:([A-Za-z_][\w.-]{0,40})\s*(?:: |= |\| )|<([\w:-]{1,40})>.*</)")
_IMPORTS = ("import ", "from ", "use ", "#include")
_COMMENTS = ("#", "//", "/*", "* ", "@")


class Structure:
    """What each piece is in the syntax of its passage. Each attribute has one flag for each piece."""

    def __init__(self, table: PieceTable) -> None:
        self._table = table
        self.blank: Flags = table.chars == 0
        self.earlier_gap: Flags = (table.chars == 1) & (table.first_char == GAP)
        bracketed = np.flatnonzero((table.first_char == "[") & (table.last_char == "]")).tolist()
        self.earlier_gap[bracketed] = [bool(markers.CUT_LINE.match(table.lines[table.line[at]])) for at in bracketed]
        is_output = table.genre == Genre.OUTPUT
        self.progress: Flags = is_output & table.opens_with("[#", "[..", "[==", "\x1b[2K")
        """A progress bar, or what a carriage return wrote over."""
        printed = map(table.pieces.__getitem__, np.flatnonzero(is_output).tolist())
        self.progress[is_output] |= np.fromiter(map(str.endswith, printed, repeat("\r")), np.bool_)
        self.patch_edge: Flags = table.opens_with("*** Begin Patch", "*** End Patch")
        self.fence = table.is_prose & table.opens_with("```")
        fences = np.cumsum(self.fence)
        is_open = (fences - (fences - self.fence)[table.starts][table.passage]) % 2 == 1
        self.opening_fence, self.fenced = self.fence & is_open, is_open & ~self.fence
        self.is_record: Flags = table.of_passages([bool(passage.heads) for passage in table.passages])
        code_genres = table.has_genre(Genre.READ, Genre.WRITTEN, Genre.REPLACED, Genre.SCRIPT, Genre.ECHO)
        self.is_code: Flags = (code_genres | self.fenced | table.in_diff) & ~self.is_record
        self.is_sentence: Flags = table.is_prose & ~self.fenced & ~self.fence
        self.definition = self.is_code & table.opens_with(*_DEFINITIONS)
        self.comment = self.is_code & table.opens_with(*_COMMENTS)
        is_quoted_path = table.is_bare_path & (table.first_char == '"') & (table.last_char == '"')  # As Go lists them.
        self.imports = self.is_code & (table.opens_with(*_IMPORTS) | is_quoted_path)
        is_bold = table.opens_with("**")
        self.heading = self.is_sentence & (
            (table.sign == "#") | (is_bold & (table.last_char == "*") & (table.sign == "*"))
        )
        self.lead_in = self.heading | (self.is_sentence & ((table.last_char == ":") | (table.last_char == "：")))
        is_digit = (table.sign >= "0") & (table.sign <= "9")
        self.item = self.is_sentence & ((table.sign == "-") | is_digit | table.opens_with("* ", "•", "|"))

    def thought_starts(self, apart: Flags, code_chars: int) -> Flags:
        """Pieces that are `apart` share no thought with those that are not.

        A thought of code ends at a blank line, or with the statement that takes it past `code_chars`.
        """
        table = self._table
        is_lower = (table.sign >= "a") & (table.sign <= "z")
        is_wrapped = (
            self.is_sentence & is_lower & ~np.roll(self.blank | self.lead_in | _is_in(table.last_char, ".!?"), 1)
        )
        in_traceback = np.roll(table.opens_with('File "'), 1)
        starts = np.where(self.is_code, self._code_starts(code_chars), ~is_wrapped & ~in_traceback) & ~self.blank
        starts = (starts | self.fence | np.roll(self.fence, 1)) & ~self._in_short_fence()
        starts |= (table.offset == 0) | self.earlier_gap | np.roll(self.earlier_gap, 1) | self.is_record
        starts |= apart != np.roll(apart, 1)
        return starts | self._past_each(_LONGEST_CHARS, starts, np.ones_like(starts))

    def context(self) -> list[Indexes]:
        """Arrays that each give, for every piece, one that must be shown with it, or -1."""
        table = self._table
        opening_fence = table.latest_above(self.opening_fence)
        fences = np.where(self.fenced | self.fence, opening_fence, -1)
        closing = np.flatnonzero(self.fence & ~self.opening_fence)
        fences[opening_fence[closing]] = closing
        definitions = table.latest_above(self.definition | table.file_heading | self.fence | table.opens_with("@@"))
        definitions[~(self.is_code & self.definition[definitions])] = -1
        # A list is read under the line or item that introduces it, and a table's row under its header.
        is_row = table.sign == "|"
        rows = np.where(is_row & ~self.is_code, table.latest_above(is_row & ~np.roll(is_row, 1)), -1)
        opens_line = self.item | np.roll(self.blank, 1) | self.lead_in
        lead_ins = table.latest_above(opens_line & ~self.item & ~self.blank)
        outer_items = table.latest_above(self.item & (table.indent == 0))
        outer_items[~self.item | (table.indent == 0) | (outer_items < lead_ins)] = -1
        lead_ins[~(self.item & self.lead_in[lead_ins])] = -1
        return [
            fences,
            definitions,
            rows,
            lead_ins,
            outer_items,
            table.latest_above(table.file_heading),
            self._outlines(),
            self._first_fields(),
            self.reply_openings(),
        ]

    def reply_openings(self) -> Indexes:
        """For each piece of a reply that ended a turn, the reply's first sentence, which tends to give the outcome."""
        table = self._table
        is_reply = table.of_events([event.is_reply for event in table.events])
        sentences = np.flatnonzero(is_reply & self.is_sentence & ~(self.blank | self.heading | self.earlier_gap))
        firsts = sentences[np.diff(table.passage[sentences], prepend=-1) != 0]
        openings = np.full(len(table.passages), -1)
        openings[table.passage[firsts]] = firsts
        return table.of_passages(openings)

    def after_lead_ins(self) -> Indexes:
        """For a line such as "Here is what I found:", the first piece of what it introduces. Otherwise -1."""
        table = self._table
        content = np.flatnonzero(~(self.blank | self.fence | self.lead_in | self.earlier_gap))
        following: Indexes = np.append(content, -1)[np.searchsorted(content, table.index)]
        following[~self.lead_in | (table.passage[following] != table.passage)] = -1
        return following

    def _in_short_fence(self) -> Flags:
        """All but the opening fence of each short block of code in a message. Its author chose those lines as one."""
        block, inside = np.cumsum(self.opening_fence), (self.fenced | self.fence) & ~self.opening_fence
        return inside & (np.bincount(block, self._table.chars * inside) <= _SHORT_FENCE_CHARS)[block]

    def _code_starts(self, size_chars: int) -> Flags:
        table = self._table
        continues = np.roll(_is_in(table.last_char, ",([{:\\+|&=") | self.comment, 1) | _is_in(table.first_char, ")]}.")
        continues |= table.opens_with("else", "elif ", "except", "finally")
        paragraphs = np.roll(self.blank, 1) | (table.offset == 0) | table.file_heading | np.roll(table.file_heading, 1)
        paragraphs |= self.definition & ~continues
        return paragraphs | self._past_each(size_chars, paragraphs, ~continues & ~self.blank)

    def _past_each(self, size_chars: int, starts: Flags, eligible: Flags) -> Flags:
        """Counting from each start, the first eligible piece after every `size_chars` characters."""
        table = self._table
        before = np.cumsum(table.chars + 1) - table.chars - 1
        filled = (before - np.maximum.accumulate(before * starts)) // size_chars
        places = np.flatnonzero(eligible | starts)
        found = np.zeros_like(starts)
        found[places] = np.diff(filled[places], prepend=0) > 0
        return found

    def _first_fields(self) -> Indexes:
        """In a list of records written as `key: value` lines, each field needs its record's first line or heading."""
        table, firsts = self._table, np.full(len(self.blank), -1)
        is_long = table.has_genre(Genre.OUTPUT, Genre.READ)[table.starts] & (table.sizes >= _FEWEST_FIELDS)
        for start in table.starts[is_long].tolist():
            passage = table.passages[table.passage[start]]
            if passage.heads or not _lists_fields(passage.pieces):
                continue
            first, first_key = -1, None
            for piece in range(start, start + len(passage.pieces)):
                line = table.lines[table.line[piece]]
                if not (found := _KEY.match(line)):
                    first, first_key = piece if line.startswith(("[", "<")) else -1, None
                elif first_key in (None, key := found[1] or found[2]):
                    firsts[piece] = first if first_key is None else -1
                    first, first_key = piece, key
                else:
                    firsts[piece] = first
        return firsts

    def _outlines(self) -> Indexes:
        """For a part of a record, the piece with its id. For indented output, such as YAML, the line it is under."""
        table, parents = self._table, np.full(len(self.blank), -1)
        is_output = (table.genre == Genre.OUTPUT) & ~(self.is_code | self.is_record | self.blank | table.numbered)
        places = np.flatnonzero(is_output & (table.per_passage(is_output & (table.indent > 0)) > 0)[table.passage])
        indents = np.minimum(table.indent[places], _DEEPEST_INDENT)
        for depth in np.flatnonzero(np.bincount(indents[indents > 0])).tolist():
            above = np.maximum.accumulate(np.where(indents < depth, places, -1))
            parents[places[indents == depth]] = above[indents == depth]
        parents[parents < table.index - table.offset] = -1
        under_plain_line = np.flatnonzero(
            (parents >= 0) & (table.last_char[parents] != ":") & (table.sign[parents] != "-")
        )
        parents[[piece for piece in under_plain_line.tolist() if not _FIELD.match(table.pieces[piece])]] = -1
        for start, passage in zip(table.starts.tolist(), table.passages, strict=True):
            if passage.heads:
                heads = np.array(passage.heads)
                parents[start : start + len(heads)] = np.where(heads < 0, -1, heads + start)
        return parents


def _lists_fields(pieces: Sequence[str]) -> bool:
    """Whether a sample from the middle is mostly fields, with keys that repeat."""
    middle = len(pieces) // 2
    if not any(map(_KEY.match, pieces[middle : middle + 3])):
        return False
    sample = pieces[max(middle - 30, 0) : middle + 30]
    keys = [found[1] or found[2] for found in map(_KEY.match, sample) if found]
    return len(keys) >= len(sample) / 2 and len(set(keys)) <= len(keys) * 0.7


def _is_in(chars: np.ndarray, among: str) -> Flags:
    is_among = np.zeros(129, np.bool_)
    is_among[list(among.encode("ascii"))] = True
    return is_among.take(chars.view(np.uint32), mode="clip")
