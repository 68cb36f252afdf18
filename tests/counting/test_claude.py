import gc
import inspect
import random
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import example, given, settings

from support.awkward_text import awkward_batches
from token_budget.core.errors import CancelledError
from token_budget.core.progress import observed_by
from token_budget.counting.counters import text_counter
from token_budget.runtime.workspace import Workspace

ctok = pytest.importorskip("ctok", reason="ctok needs Python 3.12")
claude = pytest.importorskip("token_budget.counting.claude_words")

GENERATIONS = {"claude-sonnet-4-5": ("4.5", 7), "claude-opus-4-7": ("4.7", 11), "claude-opus-4-8": ("4.8", 6)}
SOURCE = inspect.getsource(textwrap)


def assert_equals_ctok(texts, models=GENERATIONS):
    for model in models:
        version, frame = GENERATIONS[model]
        expected = [ctok.token_count(text, version) - frame if text else 0 for text in texts]
        assert text_counter(model, Workspace()).count(texts) == expected, model


@settings(max_examples=300)
@given(awkward_batches)
@example(["ⓐ's", "\u0897's", "\u1c89'll", "it's", "x 'quoted'", "\xa0a", " a", "a" + "\n" * 29, "\x01"])
def test_counts_equal_ctoks_in_every_generation(texts):
    assert_equals_ctok(texts)


def test_source_code_counts_equal_ctoks_whole_and_by_line():
    assert_equals_ctok([SOURCE, *SOURCE.splitlines(keepends=True)])


def test_a_long_text_counts_the_same_in_stretches(monkeypatch):
    monkeypatch.setattr(claude, "_STRETCH_LENGTH", 50)
    assert claude.ClaudeTokenizer("v3").tokens(SOURCE) == ctok.token_count(SOURCE) - 7


@pytest.mark.parametrize("character", " \n=a")
def test_a_long_run_counts_as_in_ctok(character):
    assert_equals_ctok([f"x {character * 17_501}y"], ["claude-sonnet-4-5"])


def test_a_million_spaces_and_an_endless_word_cost_in_proportion():
    counter = text_counter("claude-sonnet-4-5", Workspace())
    for character in " a":
        [million] = counter.count([character * 1_000_000])
        assert million == pytest.approx(100 * (ctok.token_count(character * 10_000) - 7), rel=0.01)


def test_threads_that_share_overflowing_caches_agree_with_ctok():
    tokenizer = claude.ClaudeTokenizer("v3")
    tokenizer._words = claude.Memo(tokenizer._word_tokens, 1 << 18)
    rng = random.Random(0)
    texts = ["".join(rng.choices("abcdeFG  .,'1", k=2_000)) for _ in range(24)]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            counts = list(pool.map(tokenizer.tokens, texts))
    finally:
        sys.setswitchinterval(interval)
    assert counts == [ctok.token_count(text) - 7 for text in texts]


def test_a_counted_text_is_not_kept_alive():
    text = "a private history, " * 100 + str(random.Random(0).random())
    gc.collect()
    references = sys.getrefcount(text)
    text_counter("claude-sonnet-4-5", Workspace()).count([text])
    assert sys.getrefcount(text) == references


def test_one_long_text_can_be_cancelled():
    def cancel(_activity):
        raise CancelledError

    with observed_by(cancel), pytest.raises(CancelledError):
        claude.ClaudeTokenizer("v3").tokens("some words " * 100_000)


@pytest.mark.parametrize("model", GENERATIONS)
def test_the_fast_count_is_used_with_the_installed_ctok(model, monkeypatch):
    version, frame = GENERATIONS[model]
    counter, expected = text_counter(model, Workspace()), ctok.token_count("not counted before", version) - frame
    monkeypatch.delattr(ctok, "token_count")
    assert counter.count(["not counted before"]) == [expected]


@pytest.mark.parametrize(
    "change",
    [
        "del sys.modules['ctok.constants'].BOW_G",
        "sys.modules['ctok.constants'].SHIFT_G = '?'",
        "sys.modules['ctok.constants'].CONTRACTION_SUFFIXES = ('zz',)",
        "sys.modules['ctok.constants'].ATOM_TO_GLYPH = {}",
    ],
)
def test_the_public_count_is_used_when_ctoks_internals_have_changed(change):
    script = f"import sys, ctok, token_budget\n{change}\n"
    script += "print(token_budget.count_tokens(text=sys.stdin.read(), model='claude-opus-4-8').tokens)"
    done = subprocess.run([sys.executable, "-c", script], input=SOURCE, capture_output=True, text=True, check=True)
    assert int(done.stdout) == ctok.token_count(SOURCE, "4.8") - 6
