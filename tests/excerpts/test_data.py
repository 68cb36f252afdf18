import base64
import csv
import io
import json
import random
import re
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from token_budget.core.errors import CannotFitError
from token_budget.excerpts.overview import Overview

WORDS = ["order", "cart", "price", "tenant", "queue", "audit", "route", "label", "stock", "batch", "ledger", "mailer"]
FAILED = (40, 1200, 1999)


def jobs(count=2_000, failed=FAILED):
    return [
        {
            "name": f"{WORDS[n % 12]}-{n}",
            "id": 50_000 + n,
            "seconds": 20 + n % 37,
            "status": "failed" if n in failed else "ok",
        }
        for n in range(count)
    ]


def as_csv(records, delimiter=","):
    out = io.StringIO()
    writer = csv.DictWriter(out, records[0], delimiter=delimiter)
    writer.writeheader()
    writer.writerows(records)
    return out.getvalue()


def as_yaml(records):
    return "".join("- " + "  ".join(f"{key}: {value}\n" for key, value in each.items()) for each in records)


def aligned(records):
    rows = [[key.upper() for key in records[0]], *(each.values() for each in records)]
    return "\n".join("".join(f"{cell!s:20}" for cell in row) for row in rows)


WRITERS = {
    "json": lambda records: json.dumps(records, indent=2),
    "one line": json.dumps,
    "wrapped": lambda records: json.dumps({"page": 1, "data": {"jobs": records}}, indent=1),
    "by key": lambda records: json.dumps({each["name"]: each for each in records}, indent=1),
    "json lines": lambda records: "\n".join(map(json.dumps, records)),
    "after a preamble": lambda records: "Fetching jobs\n" + json.dumps(records, indent=2),
    "yaml": lambda records: f"kind: List\nitems:\n{as_yaml(records)}",
    "yaml documents": lambda records: "\n---\n".join(f"job:\n  {as_yaml([each])[2:]}" for each in records),
    "csv": as_csv,
    "tsv": lambda records: as_csv(records, "\t"),
    "bars": lambda records: as_csv(records, "|").replace("|", " | "),
    "aligned": aligned,
    "crlf and bom": lambda records: "\ufeff" + aligned(records).replace("\n", "\r\n"),
}
every_format = pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)


@every_format
def test_data_gives_its_count_its_states_and_every_failed_record(excerpt, write):
    reply = excerpt(write(jobs()))
    assert "2,000 records" in reply
    assert "status: ok ×1,997, failed ×3" in reply.lower()
    assert "[3 failed, all above]" in reply
    for n in FAILED:
        assert re.search(rf"(?s){WORDS[n % 12]}-{n}\b.{{1,30}}{50_000 + n}.{{1,50}}failed", reply)


@every_format
@pytest.mark.parametrize("change", [{"seconds": 9_000}, {"seconds": -4}, {"status": "paused"}], ids=str)
def test_a_record_unlike_the_rest_is_shown(excerpt, write, change):
    records = jobs(failed=())
    records[777] |= change
    assert "50777" in excerpt(write(records))


@pytest.mark.parametrize(
    "field", [("ok", True, False), ("error", None, "no route"), ("status_code", 200, 503), ("ready", "2/2", "1/2")]
)
def test_failure_is_recognised_by_more_than_its_name(excerpt, field):
    name, good, bad = field
    reply = excerpt(json.dumps([{"id": 70_000 + n, name: bad if n % 10 == 3 else good} for n in range(2_000)]))
    assert "[200 failed" in reply


@every_format
def test_many_failed_records_are_all_named(excerpt, write):
    failed = range(5, 2_000, 15)
    reply = excerpt(write(jobs(failed=failed)))
    assert [n for n in failed if not re.search(rf"\b{50_000 + n}\b|-{n}\b", reply)] == []


def test_a_finished_pod_has_not_failed(excerpt):
    states = dict.fromkeys(range(0, 400, 9), "Completed") | {50: "CrashLoopBackOff", 200: "Pending"}
    pods = [
        {"name": f"api-{n}", "ready": f"{n not in states:d}/1", "status": states.get(n, "Running")} for n in range(400)
    ]
    reply = excerpt(aligned(pods))
    assert "[2 failed, all above]" in reply
    assert re.search(r"api-200 +0/1 +Pending", reply)


def test_a_long_failed_record_keeps_its_id_and_what_failed(excerpt):
    pods = [
        {"spec": {f"key{k}": "x" * 90 for k in range(40)}, "name": f"pod-{n}", "boxes": [{"state": "Running"}]}
        for n in range(60)
    ]
    pods[33]["boxes"].append({"state": "CrashLoopBackOff"})
    assert "name=pod-33, boxes[].state=CrashLoopBackOff" in excerpt(json.dumps(pods))


@every_format
def test_a_match_comes_with_its_own_id_and_no_other(excerpt, write):
    text = write(jobs(failed=(1_200,)))
    reply = excerpt(text, query="failed")
    assert "51200" in reply
    assert "seconds" in reply.lower()
    assert "51201" not in reply or "\n" not in text


def test_a_match_in_a_long_record_comes_with_its_id(excerpt):
    records = [
        {"id": 900 + n, **{f"k{k}": "needle" if (n, k) == (50, 35) else k for k in range(40)}} for n in range(99)
    ]
    assert re.findall(r'"id": (\d+)', excerpt(json.dumps(records, indent=1), query="needle")) == ["950"]


def test_json_that_fits_without_white_space_comes_whole(excerpt):
    text = json.dumps([{"steps": [each]} for each in jobs(20)], indent=8).replace("20,", "20.10,")
    assert json.loads(excerpt(text, budget_tokens=600).partition("\n")[2], parse_float=str) == json.loads(
        text, parse_float=str
    )


def test_records_that_fit_with_their_keys_once_come_whole(excerpt):
    records = [each | {"region": "eu", "note": 'a, "b"' * (each["id"] % 9 == 0)} for each in jobs(100)]
    _, count, keys, *rows = excerpt(json.dumps(records, indent=2)).split("\n")
    assert count == '[100 records, one on each line; all have region="eu"]'
    assert [
        dict(zip(keys.split(","), json.loads(f"[{row}]"), strict=True)) | {"region": "eu"} for row in rows
    ] == records


def test_numbers_that_a_float_would_round_are_not_called_whole(excerpt):
    text = json.dumps(jobs(100), indent=2).replace(": 21,", ": 0.12345678901234567890123,")
    assert "All of" not in excerpt(text)


def test_json_without_records_gives_every_top_level_key(excerpt):
    reply = excerpt(json.dumps({word: {"text": word * 3_000, "on": True} for word in WORDS[:8]}, indent=1))
    assert list(json.loads(reply.rpartition("\n")[2])) == WORDS[:8]


FILES = [f"src/{a}/{b}.py" for a in WORDS for b in WORDS]


@pytest.mark.parametrize(
    "layout", ["{file}:{line}:{hit}", "{file}:{hit}", "{file}-{line}-near\n{file}:{line}:{hit}\n--"]
)
def test_a_search_gives_every_file_with_its_count_and_first_hit(excerpt, layout):
    hits = [
        layout.format(file=file, line=k + 1, hit=f"use({n}, {k})")
        for n, file in enumerate(FILES[:40])
        for k in range(n + 1)
    ]
    reply = excerpt("\n".join(hits))
    assert "820 hits in 40 files" in reply
    assert all(re.search(rf"{file} \[{n + 1}\]\n.*use\({n}, 0\)", reply) for n, file in enumerate(FILES[:40]))


def test_a_search_of_too_many_files_for_their_paths_still_names_them(excerpt):
    reply = excerpt("\n".join(f"{file}:{k}:x" for file in FILES for k in range(1, 8)), budget_tokens=1_000)
    assert all(f"src/{word}/ [12] " + ", ".join(f"{name}.py (7)" for name in WORDS) in reply for word in WORDS)


@pytest.mark.parametrize("command", ["find .", "find . -type f", "ls -R", "ls -lR", "du -a"])
def test_a_real_listing_gives_every_folder_with_its_count(excerpt, tmp_path, command):
    top = tmp_path / "top"
    for count, word in enumerate(WORDS, 60):
        (top / word / "lib").mkdir(parents=True)
        for n in range(count):
            (top / word / "lib" / f"module_{n}.py").touch()
    reply = excerpt(subprocess.run(command.split(), cwd=top, capture_output=True).stdout, budget_tokens=600)
    assert all(re.search(rf"(?m)^{word}/lib/ (\(\d+\) )?\[{count}\]", reply) for count, word in enumerate(WORDS, 60))


def test_trees_stay_apart(excerpt):
    tree = "".join(
        f"{root}\n└── lib\n" + "".join(f"    ├── m{n}.py\n" for n in range(size))
        for root, size in (("a", 400), ("b", 500))
    )
    reply = excerpt(tree)
    assert "a/lib/ [400]" in reply
    assert "b/lib/ [500]" in reply


def test_of_too_many_folders_the_outer_ones_count_the_rest(excerpt):
    reply = excerpt(
        "\n".join(f"{word}/d{n}/f{k}.js" for word in WORDS for n in range(200) for k in range(2)), budget_tokens=300
    )
    assert all(re.search(rf"{word}/ \[0 \+ \d+ in \d+ folders\]", reply) for word in WORDS)
    assert "tenant/ [0 + 400 in 200 folders]" in reply


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("diff HEAD~12", "{0}.py [+150 -0, new]"),
        ("log", "Add the {0}"),
        ("log -p", "Add the {0}"),
        ("log --graph --stat", "Add the {0}"),
    ],
)
def test_real_diffs_and_logs_name_every_file_or_commit(excerpt, tmp_path, command, expected):
    def git(*words):
        settings = ["-c", "user.name=A", "-c", "user.email=a@example.com"]
        return subprocess.run(["git", *settings, *words], cwd=tmp_path, capture_output=True, check=True).stdout

    git("init")
    git("commit", "--allow-empty", "-m", "Start")
    for word in WORDS:
        (tmp_path / f"{word}.py").write_text("".join(f"raise Error('{word} {n} failed')\n" for n in range(150)))
        git("add", f"{word}.py")
        git("commit", "-m", f"Add the {word}\n\n{'Because. ' * 30}")
    reply = excerpt(git(*command.split()), budget_tokens=400)
    assert [word for word in WORDS if expected.format(word) not in reply] == []


@pytest.mark.parametrize("view", [{}, {"query": "revenue image"}, {"line": 12}])
def test_a_notebook_never_shows_base64(excerpt, view):
    picture = base64.b64encode(random.Random(0).randbytes(9_000)).decode()
    shown = {"output_type": "display_data", "data": {"image/png": picture}}
    error = {"output_type": "error", "ename": "KeyError", "evalue": "'revenue'", "traceback": []}
    cells = [
        {"cell_type": "code", "source": [f"plot({n})"], "outputs": [error if n == 66 else shown]} for n in range(70)
    ]
    reply = excerpt(json.dumps({"cells": cells}, indent=1), **view)
    assert not re.search(r"[\w+/]{60}", reply)
    assert view or "Cell 67 [code, KeyError: 'revenue']\n  plot(66)" in reply


@pytest.mark.parametrize(
    "line",
    [
        "INFO  Request {0} Served",
        "ok  \tshop/part{0}\t(cached)",
        "src/part{0}.js 12ms (unchanged)",
        "build/part{0}.o",
        "worker{1}.py:12: served {0}",
        "2026-03-04 10:00:00,123 served {0}",
        '{{"level": "info", "msg": "served {0}"}}',
        "INFO: served {0}",
    ],
)
def test_a_log_that_looks_like_data_keeps_its_error(excerpt, line):
    lines = [line.format(n, n % 7) for n in range(3_000)]
    lines.insert(1_500, '{"level": "error", "msg": "disk is torn"}' if line.startswith("{{") else "ERROR: disk is torn")
    assert Overview("\n".join(lines)).is_log
    assert "disk is torn" in excerpt("\n".join(lines))


scalars = (
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["failed", "", "x" * 300, "a\nb", "²"])
)
keys = st.sampled_from(["id", "status", "error", "cells", "a.b", ""])
values = st.recursive(scalars, lambda inner: st.lists(inner, max_size=5) | st.dictionaries(keys, inner), max_leaves=12)


@settings(max_examples=150)
@given(
    records=st.lists(st.dictionaries(keys, values, min_size=1), min_size=1, max_size=6),
    write=st.sampled_from(["json", "one line", "wrapped", "json lines", "yaml"]),
    budget_tokens=st.integers(20, 900),
    view=st.sampled_from([{}, {}, {"query": "failed"}]),
)
def test_any_data_fits_its_budget_or_says_what_it_needs(excerpt, counter, records, write, budget_tokens, view):
    try:
        reply = excerpt(WRITERS[write](records[1:] + records[:1] * 40), budget_tokens=budget_tokens, **view)
    except CannotFitError:
        assert budget_tokens < 60 or view
    else:
        assert counter.count([reply])[0] <= budget_tokens


def test_a_name_with_a_word_of_failure_is_no_failure(excerpt):
    runs = [
        {"id": n, "conclusion": "failure" if n == 70 else "success", "on": ("main", "fix-error")[n % 2]}
        for n in range(2_000)
    ]
    assert "[1 failed, all above]" in excerpt(json.dumps(runs))
    commits = [{"id": n, "branch": ("main", "fix-error")[n % 2]} for n in range(2_000)]
    assert " failed" not in excerpt(json.dumps(commits))


@pytest.mark.parametrize("indent", [None, 2])
def test_json_that_was_cut_off_gives_its_whole_records_and_says_so(excerpt, indent):
    text = json.dumps({"page": 1, "jobs": jobs()}, indent=indent)
    shown = excerpt(text[: text.index('"id": 51500')])
    assert "cut off" in shown
    assert "JSON: 1,500 records" in shown
    assert '"id":51200' in shown


def test_hits_in_one_file_keep_that_files_line_numbers(excerpt):
    shown = excerpt("\n".join(f"{100 + 7 * n}:    def {WORDS[n % 12]}_{n}(self):" for n in range(900)))
    assert "900 hits in one file" in shown
    assert "  107: def cart_1(self):" in shown


@pytest.mark.parametrize("form", ["{count:6} {path}", "{count}\t{path}", "{path}:{count}"])
def test_counts_by_file_give_the_largest(excerpt, form):
    counts = {f"src/{WORDS[n % 12]}/part{n}.py": 9_000 if n == 777 else n % 50 for n in range(1_500)}
    shown = excerpt("\n".join(form.format(path=path, count=count) for path, count in counts.items()))
    assert "Listing of 1,500 paths" in shown
    assert "[Largest: src/batch/part777.py (9000)" in shown


def test_a_folder_that_ls_only_names_is_not_called_empty(excerpt):
    files = (f"-rw-r--r-- 1 me me 12 Jan  4 10:00 part{n}.txt" for n in range(900))
    assert "vendor/" in excerpt("\n".join(["drwxr-xr-x 9 me me 4096 Jan  4 10:00 vendor", *files])).split("\n")


def test_a_shortened_finding_keeps_its_place(excerpt):
    findings = [
        {
            "code": "B9" if n == 50 else "A1",
            "help": "x " * 2_000,
            "filename": f"m{n % 9}.py",
            "location": {"row": n % 60},
        }
        for n in range(200)
    ]
    assert "filename=m5.py, location.row=50, code=B9" in excerpt(json.dumps(findings))
