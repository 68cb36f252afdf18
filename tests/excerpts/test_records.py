import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from token_budget.selection.records import split_records

RECORDS = [{"name": f"job {n}", "tags": {"a": n}, "id": n} for n in range(60)]


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(RECORDS),
        json.dumps({"total": 60, "jobs": RECORDS}, indent=2),
        "Exit code: 0\nOutput:\n" + "\n".join(map(json.dumps, RECORDS)) + "\nDone",
        json.dumps([*RECORDS, {"name": "cut off"}], indent=1)[:-9],
        "jobs:\n" + "".join(f"- name: job {n}\n  tags:\n    a: {n}\n  id: {n}\n" for n in range(60)),
    ],
    ids=["one line", "wrapped", "lines", "cut off", "yaml"],
)
def test_each_record_is_one_piece(text):
    pieces = split_records(text).pieces
    assert "".join(pieces) == text
    assert [(piece.count("job "), piece.count("id")) for piece in pieces if "job " in piece] == [(1, 1)] * 60


@pytest.mark.parametrize(
    "text",
    [
        json.dumps([{"body": f"text{n} " * 300, "id": 700 + n} for n in range(5)]),
        "".join("- body:\n" + f"    k: text{n}\n" * 200 + f"  id: {700 + n}\n" for n in range(5)),
    ],
    ids=["json", "yaml"],
)
def test_the_parts_of_a_long_record_point_to_its_id(text):
    records = split_records(text)
    for n in range(5):
        heads = {head for piece, head in zip(records.pieces, records.heads, strict=True) if f"text{n}" in piece}
        assert [str(700 + n) in records.pieces[head] for head in heads] == [True]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "\n" * 40_000,
        "[INFO] started\n" * 50,
        "INFO: started\n" * 50,
        '{"a": 1}\n' + "prose\n" * 50,
        '[{"a":' * 5_000,
    ],
)
def test_other_text_has_no_records(text):
    assert split_records(text) is None


values = st.recursive(
    st.integers() | st.text(max_size=40),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["id", "a", "b"]), inner),
)


@given(value=values, indent=st.sampled_from([None, 1]), cut=st.integers(0, 20), longest_chars=st.integers(5, 80))
def test_pieces_join_to_the_text_and_heads_never_loop(value, indent, cut, longest_chars):
    text = json.dumps({"id": 1, "a": value}, indent=indent)[: -cut or None]
    if records := split_records(text, longest_chars):
        assert "".join(records.pieces) == text
        for index in range(len(records.pieces)):
            seen = set()
            while index >= 0:
                assert index not in seen
                seen.add(index)
                index = records.heads[index]
