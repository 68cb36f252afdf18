import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from token_budget.selection.failures import is_failure
from token_budget.selection.picker import Candidates, rank
from token_budget.selection.pieces import LONGEST_LINE_CHARS, line_contents, split_pieces, split_sentences
from token_budget.selection.runs import runs
from token_budget.selection.words import index_words

FRAGMENTS = ["a", " ", "\n", "\r\n", "\r", "错误。", "\ud83d", '{"k":1},', "x" * 700, "One more word. " * 50]


@given(st.lists(st.sampled_from(FRAGMENTS)).map("".join))
def test_pieces_are_short_and_join_to_the_text(text):
    pieces = split_pieces(text)
    assert "".join(pieces) == text
    assert all(0 < len(piece) <= LONGEST_LINE_CHARS and "\n" not in piece[:-1] for piece in pieces)
    assert len(line_contents(pieces)) == len(pieces)


@pytest.mark.parametrize("gutter", ["", "    12→  ", "12\t\t", "12 | ", "src/a.py:12:  ", "src/a.py-12-", "+\t", "-  "])
def test_a_line_has_one_content_however_it_is_displayed(gutter):
    assert line_contents([f"{gutter}total = price * 2\r\n"]) == ["total = price * 2"]


@pytest.mark.parametrize(
    "line",
    [
        "ValueError: bad shape",
        "E   assert 1 == 2",
        "--- FAIL: TestPush (0.01s)",
        "error[E0308]: mismatched types",
        "src/a.ts:3:1 - error TS2304: Cannot find name",
        "./main.go:7:2: undefined: flag",
        "bash: rg: command not found",
        "3 failed, 9 passed",
    ],
)
def test_reports_of_failure_are_recognised(line):
    assert is_failure(line)


@pytest.mark.parametrize("line", ["raise ValueError('x')", "except KeyError:", "func f() error {", "0 failed"])
def test_code_about_errors_is_not_a_failure(line):
    assert not is_failure(line)


@pytest.mark.parametrize(
    "sentences",
    [
        [
            "Each row of `a.py` is rounded alone, e.g. Row 7 vs. Row 8. ",
            "So the total drifts by a cent or more! ",
            "Why?",
        ],
        ["Done. The total is now rounded only once (at the end.) ", "**That** is all that the request asked us for."],
        ["金额" * 30 + "。", "合计" * 30 + "。\n"],
    ],
)
def test_prose_is_split_where_a_sentence_ends(sentences):
    assert split_sentences("".join(sentences)) == sentences


def test_words_are_numbered_with_their_pieces():
    words = index_words(["修改 a.py\ud83d now\n", "", "ÿ now"], joiners=".")
    assert (words.vocabulary, words.ids.tolist(), words.pieces.tolist()) == (["a.py", "now"], [0, 1, 1], [0, 0, 2])


def test_runs_and_gaps_cover_every_index():
    assert list(runs([False, True, True])) == [(0, 1, False), (1, 3, True)]


def pick(offered, budget_tokens):
    return rank(offered, budget_tokens).within(budget_tokens)


def candidates(terms, weights, costs=None, **more):
    """Piece `i` holds the one term `terms[i]`."""
    size = len(terms)
    return Candidates(
        costs=np.array(costs or [10] * size, float),
        values=np.zeros(size),
        holders=np.arange(size),
        terms=np.array(terms, np.intp),
        weights=np.array(weights, float),
        **{"gap_costs": 2.0, **more},
    )


def test_new_information_beats_a_repeat_and_the_latest_copy_stays():
    assert pick(candidates([0, 0, 0, 1], [9, 1]), 24).tolist() == [False, False, True, True]


def test_a_gap_cheaper_than_its_marker_is_closed():
    assert pick(candidates([0, 1, 2, 1], [5, 0, 5], costs=[10, 1, 10, 50]), 30).tolist() == [True, True, True, False]


def test_a_piece_larger_than_the_budget_does_not_block_the_rest():
    assert pick(candidates([0, 1], [900, 1], costs=[500, 10]), 20).tolist() == [False, True]


def test_nothing_to_pick_from_gives_nothing():
    assert pick(candidates([], []), 10).tolist() == []


@given(st.integers(0, 10_000), st.integers(12, 900))
def test_a_choice_costs_what_the_ranking_says_and_has_its_parents(seed, budget):
    random = np.random.default_rng(seed)
    sections = np.concatenate([np.full(6, 6), np.sort(random.integers(0, 6, 50))])
    parents = np.where(sections == 6, -1, sections)
    costs = random.integers(3, 30, 56).tolist()
    offered = candidates(random.integers(0, 30, 56), random.random(30) ** 4, costs, sections=sections, parents=parents)
    ranking = rank(offered, budget)
    kept = ranking.within(budget)
    gaps = sum(not is_kept for section in set(sections) for _, _, is_kept in runs(kept[sections == section]))
    spent = offered.costs[kept].sum() + 2 * (gaps - len(set(sections)) + 1)
    assert spent == pytest.approx(ranking.spent[kept.sum()])
    assert spent <= budget
    assert kept[parents[kept & (parents >= 0)]].all()


@pytest.mark.parametrize(
    ("line", "fails"),
    [
        ("致命的: リポジトリがありません", True),
        ("例外が発生しました", True),
        ("ファイルが見つかりません", True),
        ("アクセスが拒否されました", True),
        ("cat: a.txt: そのようなファイルやディレクトリはありません", True),
        ("找不到文件", True),
        ("cat: a.txt: 没有那个文件或目录", True),
        ("mkdir: 权限不够", True),
        ("エラーが発生しませんでした", False),
        ("如果找不到文件就跳过", False),
        ('print("ファイルが見つかりません")', False),
    ],
)
def test_a_systems_complaint_in_chinese_or_japanese_is_a_failure(line, fails):
    assert is_failure(line) == fails
