import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from token_budget import recall
from token_budget.core.markers import handle_for
from token_budget.store import archive_search
from token_budget.store.archive import Archive
from token_budget.store.signatures import WINDOW_BYTES, Probe, signatures_of


def noise(seed, lines):
    chance = random.Random(seed)
    return "".join(f"built module {chance.randrange(10**6)} in time\n" for _ in range(lines))


@settings(max_examples=200)
@given(term=st.text(min_size=1, max_size=300), offset=st.integers(-400, 20))
def test_the_index_never_rules_out_a_term_that_is_there(term, offset):
    signatures = signatures_of(b"." * (WINDOW_BYTES + offset) + term.encode())
    assert Probe([term.casefold().encode()]).may_hold(signatures).any()


def test_stored_signatures_keep_their_meaning():
    bits = int.from_bytes(signatures_of(b"Needle"), "little")
    assert [place for place in range(bits.bit_length()) if bits >> place & 1] == [
        15678,
        28580,
        61323,
        62135,
        68964,
        69739,
        69763,
        78980,
    ]


@pytest.mark.parametrize(
    ("line", "query"),
    [
        ("raised ReadTimeoutError", "timeout"),
        ("データベースへの接続に失敗", "接続"),
        ("the flux broke", "built module flux"),
        ("a -> b", "->"),
        ("port=808", "808"),
    ],
)
def test_one_old_line_is_found_among_many_newer_texts(workspace, store, line, query, monkeypatch):
    monkeypatch.setattr(archive_search, "_COMPARED_WINDOWS", 2)
    store(f"{noise(0, 20)}{line}\n")
    Archive(workspace).store([(handle_for(text), text) for text in (noise(seed, 500) for seed in range(1, 60))])
    assert f"\n21: {line}" in recall(query=query, model="gpt-4o", workspace=workspace)


@pytest.mark.parametrize("ending", ["", "\n"])
def test_a_long_text_keeps_its_line_numbers_and_is_read_only_near_the_match(workspace, store, ending, monkeypatch):
    handle = store(f"{noise(0, 30_000)}the needle\n{noise(1, 30_000)}last{ending}")
    reads, read_pack = [], archive_search.read_pack
    monkeypatch.setattr(archive_search, "read_pack", lambda *place: reads.append(place) or read_pack(*place))
    reply = recall(query="needle", model="gpt-4o", workspace=workspace)
    assert reply.startswith(f"[{handle}, 60,002 lines")
    assert "\n30001: the needle\n" in reply
    assert len(reads) == 1
