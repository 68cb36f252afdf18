import gzip
import json
import os
import random
import re
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from token_budget.api.read_excerpt import read_excerpt
from token_budget.core.errors import CancelledError, FileError, InputError, LimitError
from token_budget.core.progress import observed_by
from token_budget.excerpts.pages import MAX_LINES
from token_budget.runtime.workspace import Workspace

STEPS = [f"step {number} is done" for number in range(1, 2001)]
LOG = "\n".join([*STEPS[:999], "ERROR: the café has no milk", *STEPS[1000:]]) + "\n"
VIEWS = [{}, {"query": "milk"}, {"line": 1000}]


def test_a_file_that_fits_comes_back_whole(excerpt):
    assert excerpt("one\n\n  three\n", query="one") == "1: one\n2: \n3:   three"


def test_an_empty_file_says_so(excerpt):
    assert excerpt("") == "[The file is empty]"
    assert excerpt(" " * 1_000_000) == "[No text: 1 line, all blank]"


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize(
    "content",
    [
        LOG.encode("utf-8-sig"),
        LOG.encode("utf-16"),
        LOG.encode("utf-16-be"),
        LOG.replace("\n", "\r\n"),
        LOG.replace("\n", "\r"),
        LOG.replace("ERROR", "\x1b[1;31mERROR\x1b[0m").replace("milk", "\x1b]8;;file:x\x1b\\milk\x1b]8;;\x07"),
        LOG.replace("ERROR", " 10%\r 90%\r\x1b[KERROR"),
    ],
    ids=["bom", "utf-16", "utf-16 without a bom", "crlf", "cr", "colour and links", "progress bar"],
)
def test_how_a_file_was_saved_changes_nothing(excerpt, content, view):
    clean = excerpt(LOG, budget_tokens=200, **view)
    assert "\n1000: ERROR: the café has no milk\n" in clean
    assert excerpt(content, budget_tokens=200, **view) == clean


@pytest.mark.parametrize(
    "content", [random.Random(0).randbytes(9_000), gzip.compress(LOG.encode()), bytes(64)], ids=len
)
def test_a_binary_file_is_refused(excerpt, content):
    with pytest.raises(InputError, match="is binary"):
        excerpt(content)


@pytest.mark.parametrize("view", [*VIEWS, {"query": "zebra"}])
def test_a_file_in_another_encoding_says_so_first(excerpt, counter, view):
    reply = excerpt(LOG.replace("café", "Bäckerei für Müller").encode("cp1252"), budget_tokens=200, **view)
    assert reply.startswith("[The file is not valid UTF-8")
    assert counter.count([reply])[0] <= 200


def test_a_file_that_is_mostly_unreadable_is_refused_with_its_likely_encoding(excerpt):
    with pytest.raises(InputError, match=r"(?i)not valid UTF-8.*(shift.jis|cp932)"):
        excerpt("エラー: 注文の処理に失敗しました。在庫がありません。\n".encode("shift_jis") * 200)


def test_a_few_stray_bytes_do_not_make_a_log_binary(excerpt):
    assert "has no milk" in excerpt(LOG.encode().replace(b"step 7 ", b"\xff\0 "))


def test_line_gives_as_much_before_as_after(excerpt):
    numbers = [int(number) for number in re.findall(r"(?m)^(\d+): ", excerpt(LOG, line=500, budget_tokens=200))]
    assert numbers == list(range(numbers[0], numbers[-1] + 1))
    assert len(numbers) > 10
    assert abs((500 - numbers[0]) - (numbers[-1] - 500)) <= 1


def test_a_query_prefers_all_its_words_and_gives_their_surroundings(excerpt):
    lines = [f"pool {number} has a timeout" if number % 2 else f"connection {number} opened" for number in range(3000)]
    lines[2000:2002] = ["def set_connection_timeout(seconds):", "    self.limit = seconds"]
    reply = excerpt("\n".join(lines), query="Connection timeouts", budget_tokens=100)
    assert "2001: def set_connection_timeout(seconds):\n2002:     self.limit = seconds" in reply


def test_words_of_a_query_on_nearby_lines_count(excerpt):
    lines = [f"the {word} limit is {number}" for number in range(300) for word in ("upload", "retry", "page")]
    lines[600:603] = ["## Gemini", "Measured last year.", "the upload limit is none"]
    assert "603: the upload limit is none" in excerpt("\n".join(lines), query="gemini upload limit", budget_tokens=50)


def test_a_rare_match_is_not_buried_by_a_repeated_one(excerpt):
    assert "step back and think" in excerpt(LOG + "step back and think\n" + LOG, query="step", budget_tokens=150)


def test_no_match_says_so(excerpt):
    assert excerpt(LOG, query="zebra") == "[No match in 2,000 lines. Try other words.]"


def test_any_part_of_one_endless_line_can_be_reached(excerpt):
    line = json.dumps([{"id": number, "name": "needle" if number == 4000 else "hay"} for number in range(8000)])
    column, part = re.search(r"(?m)^1:(\d+): …(.*needle.*)…$", excerpt(line, query="needle")).groups()
    assert line[int(column) - 1 :].startswith(part)
    assert "needle" in excerpt(line, line=1, column=line.index("needle"), budget_tokens=300)
    assert excerpt(f"sent: {line}").endswith(line[-40:])


@pytest.mark.parametrize("view", [{}, {"query": "x"}, {"line": 1}])
@pytest.mark.parametrize("content", ["x" * 200_000, "x漢😀 " * 20_000, 'x"\\\t\n' * 20_000], ids=len)
def test_a_default_reply_fits_any_client(excerpt, content, view):
    reply = excerpt(content, **view)
    assert "x" in reply.partition("\n")[2]
    assert len(json.dumps(reply)) < 7_000


fragments = st.sampled_from(
    [
        "",
        "ok 1",
        "E   boom",
        "FAIL: a",
        "  at f (a.js:1:2)",
        "Traceback (most",
        "Error:",
        "- 1",
        "é" * 700,
        "42",
        "=" * 9,
    ]
)
texts = st.lists(st.tuples(fragments | st.text(max_size=30), st.integers(1, 60)), min_size=1, max_size=12).map(
    lambda runs: "".join(f"{line}\n" * times for line, times in runs)
)


@settings(max_examples=120)
@given(text=texts, budget_tokens=st.integers(60, 600), view=st.sampled_from([{}, {"query": "boom 1"}, {"line": 1}]))
def test_an_excerpt_fits_keeps_order_and_marks_every_gap(excerpt, counter, text, budget_tokens, view):
    text = re.sub(r"[\0\r\x1b\ufeff\ufffd]", "", text)
    reply = excerpt(text, budget_tokens=budget_tokens, **view)
    assert counter.count([reply])[0] <= budget_tokens
    lines = text.split("\n")
    rows = [re.match(r"\d+(?=:)|\.\.\.|", row)[0] for row in reply.split("\n")]
    numbers = [int(row) for row in rows if row.isdigit()]
    assert numbers == sorted(numbers)
    for above, below in pairwise(["0", *filter(None, rows), str(len(lines))] if numbers else []):
        if above.isdigit() and below.isdigit():
            assert not "".join(lines[int(above) : int(below) - 1]).strip()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"line": 2001}, "has 2,000 lines"), ({"line": 1, "query": "a"}, "not both"), ({"query": ""}, "blank")],
)
def test_bad_arguments_name_their_cause(excerpt, arguments, message):
    with pytest.raises(InputError, match=message):
        excerpt(LOG, **arguments)


def test_too_many_lines_are_refused(excerpt):
    with pytest.raises(LimitError, match="5,000,000"):
        excerpt("\n" * (MAX_LINES + 1))


def test_only_quotable_regular_files_are_read(tmp_path):
    project = tmp_path / "project"
    project.mkdir()
    for path in (tmp_path / "outside.log", project / ".env"):
        path.write_text("secret")
    (project / "link.log").symlink_to(tmp_path / "outside.log")
    os.mkfifo(project / "pipe")
    refusals = {"../outside.log": "outside", "link.log": "outside", ".env": "secrets", "pipe": "pipe", ".": "folder"}
    for path, message in (refusals | {"missing.log": "No such file"}).items():
        with pytest.raises(FileError, match=message):
            read_excerpt(path=path, workspace=Workspace(project=project, roots=(project,)))


def test_a_cancelled_call_stops(excerpt):
    def cancel(_activity):
        raise CancelledError

    with observed_by(cancel), pytest.raises(CancelledError):
        excerpt(LOG)


@pytest.mark.parametrize("offset", [2_390, 2_397, 2_405])
def test_a_match_is_found_wherever_an_unbroken_line_is_divided(excerpt, offset):
    assert "xneedlex" in excerpt("x" * offset + "needle" + "x" * 50_000, query="needle")
