import random
import subprocess
import sys

import pytest
from toktok import batch_count

from token_budget.counting import cold_start
from token_budget.counting.cold_start import ColdStart

FRAGMENTS = [
    *" \t\r\n\v\f\x1c\x00/'\".,-_(=07aZ",
    *"\xa0\u2028\u3000éÉǅʰא中の한²٣Ⅷ\u0301\u093e—→😀\u200dЖж\u212a§¨",
    *("  ", "\r\n", "'s", "'LL", "'Re", "the", " The", "HTTPServer", "12345", "tokenization", "<|endoftext|>", "===="),
]


@pytest.fixture(autouse=True)
def _used_before(monkeypatch):
    monkeypatch.setattr(cold_start, "_first_use", lambda: 0)


def test_counts_are_toktoks(monkeypatch):
    monkeypatch.setattr(cold_start, "_MAX_CHARS", 10**9)
    chance, counter = random.Random(0), ColdStart(lambda text: pytest.fail(f"toktok was asked for {text!r}"))
    texts = ["".join(chance.choices(FRAGMENTS, k=chance.randrange(14))) for _ in range(5_000)]
    assert list(map(counter.tokens, texts)) == batch_count(texts, "o200k_base")


@pytest.mark.parametrize("text", ["a " * 40_000, "a" * 201, "it'ſ", "\ud83d", "\U000e0fff", "\U0001e900"], ids=len)
def test_a_long_or_unusual_text_and_all_after_it_go_to_toktok(text):
    counter = ColdStart(lambda _: -1)
    assert [counter.tokens("Hello"), counter.tokens(text), counter.tokens("Hello")] == [1, -1, -1]


def test_small_commands_stop_loading_toktok():
    code = (
        "import sys; from token_budget_server.cli.main import main;"
        "main(['count', '--model=gpt-4o', '--json', '--text=Größe — 12345']); print('toktok' in sys.modules)"
    )
    first, _, third = (
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.splitlines()
        for _ in range(3)
    )
    assert third == [first[0], "False"]
    assert f'"tokens":{batch_count(["Größe — 12345"], "o200k_base")[0]},' in third[0]
