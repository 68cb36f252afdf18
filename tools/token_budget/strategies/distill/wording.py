"""What a sentence's words say about it: whether it gives a cause, a decision and so on, and how unusual it is."""

import string

import numpy as np
from numpy.typing import NDArray

from token_budget.selection.joined import JoinedTexts
from token_budget.selection.words import Flags, Indexes, Numbers, sum_by
from token_budget.strategies.distill.table import PieceTable

_CUES = {
    "intent": "let lets ll check look looking checking inspect inspecting read reading see examine try going",
    "cause": "because since cause caused causes root reason means why due explains therefore hence otherwise",
    "finding": "found confirmed confirms turns actually indeed real bug issue problem culprit regression key shows",
    "decision": "instead decided decision chose choose rather prefer recommend intentional intentionally keep kept",
    "change": "added fixed removed replaced renamed moved changed updated implemented created dropped switched wrote",
    "verdict": "pass passes passed passing green clean works verified committed pushed merged succeeded done",
    "failure": "fail fails failed failing error errors broken wrong incorrect crash rejected missing",
    "pending": "todo still remaining remains next yet pending later follow-up followup left need needs want must",
    "doubt": "maybe perhaps might probably wait hmm possibly could would if unless",
}
_IN_WORD = f"{string.ascii_letters}{string.digits}_-"
_STEM_BYTES = 8
_FIRST_BYTES = np.array([256**size - 1 for size in range(_STEM_BYTES + 1)], np.uint64)


def _words_of(texts: JoinedTexts) -> tuple[Indexes, NDArray[np.uint64]]:
    """For each word, the index of its text, and its first letters in lower case as a number: a cheap kind of stem."""
    starts, stops = texts.runs_of(_IN_WORD)
    from_each_byte = np.ndarray(len(texts.data), "<u8", texts.data.lower() + bytes(_STEM_BYTES), strides=(1,))
    return texts.text_at(starts), from_each_byte[starts] & _FIRST_BYTES[np.minimum(stops - starts, _STEM_BYTES)]


_CUE_OF_STEM, _CUE_STEMS = _words_of(JoinedTexts(list(_CUES.values())))


class Wording:
    """Each array has one entry for each piece, which is 0 unless the piece is a sentence."""

    def __init__(self, table: PieceTable, is_sentence: Flags) -> None:
        places, size = np.flatnonzero(is_sentence & (table.chars > 0)), len(table.index)
        texts = JoinedTexts(list(map(table.lines.__getitem__, table.line[places].tolist())))
        sentences, stems = _words_of(texts)
        vocabulary, ids = np.unique(np.concatenate([_CUE_STEMS, stems]), return_inverse=True)
        cue_of_word = np.full(len(vocabulary), len(_CUES))
        cue_of_word[ids[: len(_CUE_STEMS)]] = _CUE_OF_STEM
        holders, ids = places[sentences], ids[len(_CUE_STEMS) :]
        found = np.zeros((len(_CUES) + 1, size), np.bool_)  # The last row is for the words that are no cue.
        found[cue_of_word[ids], holders] = True
        self.cues: dict[str, Flags] = dict(zip(_CUES, found, strict=False))
        self.has_code_span, self.has_question = (sum_by(places, texts.hold(mark), size) > 0 for mark in "`?")
        counts = np.maximum(np.bincount(holders, minlength=size), 1)
        self.rarity: Numbers = sum_by(holders, 1 / np.bincount(ids)[ids], size) / counts
        """The mean, over its words, of 1 over the times that the word is in any sentence."""
