"""The numbers that ctok gives for a text, worked out once per distinct word instead of per character.

ctok writes marks for word edges and capitals into a text, and covers the result with the fewest pieces of its
vocabulary. No piece crosses the edge of a word, a number, an ideograph or a run of white space. So a text's count is
the sum over its words and the gaps between them, and most of those have been seen before. A new one in plain ASCII is
marked here. Any other is marked by ctok itself, with the letter `a` in the place of each neighbouring word.
"""

import re
import string
import unicodedata
from functools import lru_cache
from itertools import chain
from types import SimpleNamespace

from ctok.constants import BOW_G, CAPS_G, CONTRACTION_SUFFIXES, EOW_G, SHIFT_G, WORDY
from ctok.main import FAMILIES
from ctok.normalize import classify, nfc, stream_norm

from token_budget.core.progress import checkpoint
from token_budget.counting.claude_vocabulary import load_vocabulary
from token_budget.counting.memo import Memo
from token_budget.counting.unicode_forms import composed
from token_budget.runtime.disk_cache import cached_on_disk

_STRETCH_LENGTH = 1 << 18
_SHORT_RUN = 8


def _character_class(characters: list[str]) -> str:
    """The inside of a pattern's brackets. Ranges compile many times faster than single characters."""
    flags = bytearray(0x10000)
    for character in characters:
        flags[ord(character)] = True
    return "".join(f"{chr(run.start())}-{chr(run.end() - 1)}" for run in re.finditer(b"\1+", flags))


@cached_on_disk("ctok")
def _letter_classes() -> list[str]:
    """What words are made of, and which of those are symbols or are newer than Python's Unicode tables."""
    # ctok has no such character among ideographs, Hangul syllables or astrals.
    codes = chain(range(0x3400), range(0xA000, 0xAC00), range(0xD7A4, 0xD800), range(0xFB00, 0x10000))
    letters = [character for character in map(chr, codes) if classify.__wrapped__(character) == WORDY]
    symbols = [letter for letter in letters if unicodedata.category(letter)[0] in "SC"]
    return [_character_class(letters), _character_class(symbols)]


_LETTERS, _SYMBOL_LETTERS = _letter_classes()

# A first character outside the repeat lets `re` skip ahead to it, which is several times as fast.
_WORD = re.compile(f"([{_LETTERS}][{_LETTERS}]*)")
_UNUSUAL = re.compile("[^\t\n -~][^\t\n -~]*")
_UNMARKED = re.compile("(0+|[\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7a3]+)")
_MARKED_RUN = re.compile("[ \t\n\u3000]+|[^0 \t\n\u3000]+")
_ZERO_DIGITS = bytes.maketrans(b"123456789", b"000000000")  # Every number of up to three digits is one token.

# No contraction follows a word that ends in a circled letter, or in a letter newer than Python's Unicode tables.
_CONTRACTION = re.compile(f"'(?<![{_SYMBOL_LETTERS}]')(?:{'|'.join(CONTRACTION_SUFFIXES)})(?![{_LETTERS}])")

# Normalised text has no control characters, so they are free to stand for a text's edges and for contractions.
# A contraction depends on what precedes its apostrophe, so it must stay in the gap.
_START, _START_AFTER_FOLD, _END = "\x10", "\x11", "\x12"
_HIDDEN = {f"'{suffix}": f"'{chr(code)}" for code, suffix in enumerate(sorted(CONTRACTION_SUFFIXES), 1)}
_REVEAL = {ord(hidden[1]): contraction[1:] for contraction, hidden in _HIDDEN.items()}

_PUNCTUATION = f"[{re.escape(string.punctuation)}]"
_PLAIN_SPAN = re.compile(f"[\t\n -~]*{_END}?")
_SPACE_THEN_PUNCTUATION = re.compile(rf" (?={_PUNCTUATION})(?!'\Z)")  # But for a quote that opens the next word.
_PUNCTUATION_THEN_SPACE = re.compile(f" (?<={_PUNCTUATION} )(?! )")

_fold_short = lru_cache(maxsize=4096)(nfc)


class ClaudeTokenizer:
    def __init__(self, family: str) -> None:
        self._vocabulary = load_vocabulary(FAMILIES[family].pieces)
        self._rules = SimpleNamespace(**{"frame_bow": True, **self._vocabulary.settings, **dict(FAMILIES[family].meta)})
        self._words = Memo(self._word_tokens, 16 << 20)
        self._gaps = Memo(self._gap_tokens, 8 << 20)
        self._spans = Memo(self._span_tokens, 4 << 20)
        self._runs = Memo(self._vocabulary.tokens, 4 << 20)

    def tokens(self, text: str) -> int:
        """`ctok.token_count(text)` less the tokens of its message frame; 0 for the empty text."""
        if not text:
            return 0
        normal = self._normalise(text)
        start = _START_AFTER_FOLD if normal[:1] == " " != text[0] else _START
        body = normal.rstrip("\n")
        # The frame ends in two line breaks, whose token the text's last line breaks may join.
        tokens = self._runs[normal[len(body) :] + "\n\n"] - 1
        body = f"{start}{body}{_END}"
        position = 0
        while len(body) - position > _STRETCH_LENGTH and (word := _WORD.search(body, position + _STRETCH_LENGTH)):
            checkpoint()
            tokens += self._stretch_tokens(body[position : word.end()])
            position = word.end()
        return tokens + self._stretch_tokens(body[position:])

    def _normalise(self, text: str) -> str:
        text = _UNUSUAL.sub(self._fold, composed(text))
        if "'" in text:
            text = _CONTRACTION.sub(lambda found: _HIDDEN[found[0]], text)
        return text.encode().translate(_ZERO_DIGITS).decode()

    def _fold(self, run: re.Match[str]) -> str:
        fold = _fold_short if len(run[0]) <= _SHORT_RUN else nfc
        return str(fold(run[0], fold_quotes=self._rules.fold_quotes))

    def _stretch_tokens(self, stretch: str) -> int:
        parts = _WORD.split(stretch)
        return sum(map(self._words.__getitem__, parts[1::2])) + sum(map(self._gaps.__getitem__, parts[::2]))

    def _word_tokens(self, word: str) -> int:
        if not word.isascii():
            return self._vocabulary.tokens(stream_norm(word, self._rules))
        if word.istitle():
            return self._vocabulary.tokens(f"{SHIFT_G}{BOW_G}{word.lower()}{EOW_G}")
        if word.isupper() and self._rules.allcaps_min and len(word) >= self._rules.allcaps_min:
            return self._vocabulary.tokens(f"{CAPS_G}{BOW_G}{word.lower()}{EOW_G}")
        return self._vocabulary.tokens(f"{BOW_G}{word}{EOW_G}")

    def _gap_tokens(self, gap: str) -> int:
        """The text between two words. Its numbers and ideographs are counted apart from the spans around them.

        Both affect a neighbouring span in the same way, so each span gets a 0 where it touches either.
        """
        parts = _UNMARKED.split(gap)
        if len(parts) == 1:
            return self._span_tokens(gap)
        alone = self._vocabulary.character_tokens.__getitem__
        tokens = sum((len(run) + 2) // 3 if run[0] == "0" else sum(map(alone, run)) for run in parts[1::2])
        spans = (f"{parts[0]}0", *(f"0{span}0" for span in parts[2:-1:2]), f"0{parts[-1]}")
        return tokens + sum(map(self._spans.__getitem__, spans))

    def _span_tokens(self, span: str) -> int:
        """A run of punctuation, symbols and spaces. It touches a word at each end that is not a 0, _START or _END."""
        marked = _mark_plain(span) if _PLAIN_SPAN.fullmatch(span) else self._mark_any(span)
        return sum(map(self._runs.__getitem__, _MARKED_RUN.findall(marked)))

    def _mark_any(self, span: str) -> str:
        starts, ends = span[0] in (_START, _START_AFTER_FOLD), span[-1] == _END
        probe = ("" if starts else "a") + span[starts : len(span) - ends].translate(_REVEAL) + ("" if ends else "a")
        marked: str = stream_norm(probe, self._rules, raw_head_space=span[0] == _START)
        marked_word = len(f"{BOW_G}a{EOW_G}")
        return marked[0 if starts else marked_word : None if ends else -marked_word]


def _mark_plain(span: str) -> str:
    """Punctuation is marked where it meets a space. A lone space between two marks is free, and left as a 0."""
    span = _SPACE_THEN_PUNCTUATION.sub(f" {BOW_G}", span.replace(_END, "0"))
    span = _PUNCTUATION_THEN_SPACE.sub(f"{EOW_G} ", span)
    return f"{EOW_G}{span}{BOW_G}".replace(f"{EOW_G} {BOW_G}", f"{EOW_G}0{BOW_G}")[1:-1]
