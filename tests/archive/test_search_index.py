import random
import sqlite3
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from token_budget import recall
from token_budget.core.markers import handle_for
from token_budget.store import archive_index, archive_search
from token_budget.store.archive import Archive
from token_budget.store.archive_index import WINDOW_BYTES
from token_budget.store.signatures import Probe, signatures_of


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


def unindexed_bytes(workspace):
    with closing(sqlite3.connect(Archive(workspace).path)) as database:
        return database.execute("SELECT total(length(texts)) FROM packs WHERE NOT is_indexed").fetchone()[0]


def test_text_is_indexed_by_a_search_or_once_much_is_waiting(workspace, store, monkeypatch):
    monkeypatch.setattr(archive_index, "MAX_BACKLOG_BYTES", 200_000)
    waiting = []
    for seed in range(4):
        store(noise(seed, 3_000))
        waiting.append(round(unindexed_bytes(workspace) / len(noise(0, 3_000))))
    assert waiting == [1, 2, 0, 1]
    recall(query="module", model="gpt-4o", workspace=workspace)
    assert unindexed_bytes(workspace) == 0


def test_a_search_finds_new_text_while_another_process_keeps_it_from_being_indexed(workspace, store):
    store(f"{noise(0, 9_000)}the needle\n")
    with closing(sqlite3.connect(Archive(workspace).path)) as other:
        other.execute("BEGIN IMMEDIATE")
        assert "9001: the needle" in recall(query="needle", model="gpt-4o", workspace=workspace)
    assert unindexed_bytes(workspace) > 0
