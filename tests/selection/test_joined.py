"""Questions about many texts at once get the answers that a loop over them would give."""

import re

from hypothesis import given
from hypothesis import strategies as st

from token_budget.selection.joined import JoinedTexts

FRAGMENTS = ["a", "ab", " ", "/", "\n", "错", "😀", "\ud83d", "Fail", "ok", "\0"]
TEXTS = st.lists(st.lists(st.sampled_from(FRAGMENTS)).map("".join))


@given(TEXTS)
def test_each_text_answers_for_itself(texts):
    joined = JoinedTexts(texts)
    assert joined.hold("/").tolist() == ["/" in text for text in texts]
    assert joined.beyond_ascii().tolist() == [not text.isascii() for text in texts]
    assert joined.hold_any(["fail", "\nok"]).tolist() == ["Fail" in text or "\nok" in f"\n{text}" for text in texts]


@given(TEXTS)
def test_words_come_back_in_order_with_their_texts(texts):
    joined = JoinedTexts(texts)
    starts, stops = joined.runs_of("ab/")
    found = list(zip(joined.text_at(starts).tolist(), joined.words_at(starts, stops), strict=True))
    assert found == [(number, word) for number, text in enumerate(texts) for word in re.findall("[ab/]+", text)]
