import json
import re
from dataclasses import replace
from functools import partial

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from token_budget.api.recall import recall as recall_anywhere
from token_budget.core.errors import CannotFitError, InputError
from token_budget.counting.counters import text_counter

MODEL = "gpt-4o"
FOOTER = re.compile(r"\n\[Cut; .* recall with (start_line=\d+(?:, start_column=\d+)?)\]\Z")
NUMBERED = "".join(f"line {number}\n" for number in range(1, 3001))

awkward_texts = st.lists(
    st.one_of(st.sampled_from(["\r\n", "\n", "\r", " \t", "\0", "\ud800", "\ufeff", "\u2028", "é" * 90]), st.text())
).map("".join)


@pytest.fixture
def recall(workspace):
    return partial(recall_anywhere, model=MODEL, workspace=workspace)


def read_pages(recall, **arguments):
    """Follow each reply's own directions. Returns the replies, and their text put together."""
    replies, text = [], ""
    while True:
        replies.append(recall(**arguments))
        if not (footer := FOOTER.search(replies[-1])):
            return replies, text + replies[-1]
        text += replies[-1][: footer.start()]
        place = {name: int(value) for name, value in re.findall(r"(\w+)=(\d+)", footer[1])}
        arguments |= {"start_column": None} | place


@settings(max_examples=30)
@given(text=awkward_texts)
@example(text="a \r\n\0\udc80\r\n\r\n  ")
def test_a_span_comes_back_exactly_whole_or_in_pages(recall, store, workspace, text):
    handle = store(text)
    assert recall(handle=handle, budget_tokens=100_000) == text
    replies, joined = read_pages(recall, handle=handle, budget_tokens=60)
    assert joined == text
    assert max(text_counter(MODEL, workspace).count(replies)) <= 60


@pytest.mark.parametrize(
    "text", [NUMBERED, "word " * 6_000, "漢字😀" * 1_500, '"\\\0' * 3_000, "short\n" + " " * 20_000], ids=len
)
def test_default_replies_fit_any_client_and_lead_to_the_rest(recall, store, text):
    replies, joined = read_pages(recall, handle=store(text))
    assert joined == text
    assert 1 < len(replies) < 10
    assert max(len(json.dumps(reply)) for reply in replies) < 7_000


def test_an_explicit_budget_lifts_the_limit_on_characters(recall, store):
    assert recall(handle=store(NUMBERED), budget_tokens=50_000) == NUMBERED


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"start_line": 2, "end_line": 3}, "b \r\n\n"),
        ({"end_line": 1}, "a\r\n"),
        ({"start_line": 4}, "d\fe"),
        ({"start_line": 4, "end_line": 99, "start_column": 3}, "e"),
    ],
)
def test_a_line_range_is_exact(recall, store, arguments, expected):
    assert recall(handle=store("a\r\nb \r\n\nd\fe"), **arguments) == expected


def test_a_long_range_is_paged_to_its_own_end(recall, store):
    _, joined = read_pages(recall, handle=store(NUMBERED), start_line=10, end_line=99, budget_tokens=100)
    assert joined == "".join(NUMBERED.splitlines(keepends=True)[9:99])


def test_a_handle_may_be_typed_loosely(recall, store):
    assert recall(handle=f" {store('text').upper()}\n") == "text"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"handle": None}, "Give a handle"),
        ({"handle": "r12"}, "not a handle"),
        ({"handle": "r000000000000.\ud800"}, "handle"),
        ({"handle": "r000000000000"}, "not in this project's archive"),
        ({"start_line": 3}, "has 2 lines"),
        ({"start_line": 2, "end_line": 1}, "before start_line"),
        ({"start_column": 9}, "past the end of line 1"),
        ({"start_line": 0}, "start_line"),
        ({"query": " "}, "blank"),
        ({"query": "a", "start_line": 1}, "not both"),
        ({"budget_tokens": 0}, "budget_tokens"),
    ],
)
def test_bad_arguments_name_their_cause(recall, store, arguments, message):
    with pytest.raises(InputError, match=message):
        recall(**{"handle": store("a\nb\n")} | arguments)


def test_a_budget_too_small_for_any_text_says_what_would_do(recall, store):
    with pytest.raises(CannotFitError) as raised:
        recall(handle=store(NUMBERED), budget_tokens=3)
    enough = int(re.search(r"at least (\d+)", str(raised.value))[1])
    assert recall(handle=store(NUMBERED), budget_tokens=enough).startswith("l")


def test_a_search_gives_the_handle_and_line_to_fetch(recall, store):
    handle = store(NUMBERED + "the Retry Limit is 7\n" + NUMBERED)
    for number in range(20):
        store(f"the limit of batch {number} is large")
    reply = recall(query="what is the retry limit?", budget_tokens=80)
    assert reply.startswith(f"[{handle}, 6,001 lines")
    assert "\n3001: the Retry Limit is 7\n" in reply
    assert recall(handle=handle, start_line=3001, end_line=3001) == "the Retry Limit is 7\n"


def test_a_search_within_one_handle_leaves_the_others_out(recall, store):
    handle, other = store("alpha needle"), store("beta needle")
    assert "beta" not in recall(handle=handle, query="needle")
    assert {handle, other} == set(re.findall(r"r\d{12}", recall(query="needle")))
    assert recall(handle=handle, query="beta") == f"[No match in {handle}. Try other words.]"


def test_a_search_reaches_only_its_own_project(recall, store, workspace, tmp_path):
    store("needle", replace(workspace, project=tmp_path / "other"))
    assert recall(query="needle").startswith("[No match")


@pytest.mark.parametrize(
    "query",
    ['"open', "a OR", "NEAR(", "col:*", "%", "'; DROP TABLE texts; --", "[x", "\\", "->", "接続失敗", "STRASSE"],
)
def test_a_query_is_only_text(recall, store, query):
    line = f"see {query} here".replace("STRASSE", "Straße")
    store(line)
    store("zzz")
    assert recall(query=query).splitlines()[1:] == [f"1: {line}"]


def test_a_search_with_many_matches_stays_small(recall, store, workspace):
    for number in range(250):
        store(f"needle é {number} " * 20)
    assert len(json.dumps(recall(query="needle"))) < 7_000
    assert text_counter(MODEL, workspace).count([recall(query="needle", budget_tokens=300)])[0] <= 300


def test_a_match_that_does_not_fit_is_not_called_no_match(recall, store):
    handle = store("needle " + "0f9e" * 140 + "\nshort")
    assert recall(query="needle", budget_tokens=40) == f"[{handle} matches. To see where, raise budget_tokens.]"
