import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from token_budget import count_tokens
from token_budget.core.errors import FileError, LimitError
from token_budget.core.progress import observed_by
from token_budget.counting import files
from token_budget.counting.counters import text_counter
from token_budget.runtime import files as file_access
from token_budget.runtime.workspace import Workspace

needs_posix = pytest.mark.skipif(os.name != "posix", reason="needs links and pipes")


@pytest.fixture
def project(tmp_path):
    (tmp_path / "project" / ".git").mkdir(parents=True)
    return tmp_path / "project"


def write(folder, contents):
    for name, content in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)


def count(project, *patterns):
    workspace = Workspace(project, roots=(project,))
    return files.count_files(patterns, text_counter("any", workspace, len), workspace)


def names(project, *patterns):
    return sorted(path for path, _ in count(project, *patterns).files)


def test_files_are_counted_once_and_listed_largest_first(project):
    write(project, {"a.txt": "1", "src/b.py": "123", "src/deep/c.py": "12", "empty": "", ".git/HEAD": "ref"})
    found = count(project, ".", "src", str(project / "a.txt"), "**/*.py")
    assert found.files == [("src/b.py", 3), ("src/deep/c.py", 2), ("a.txt", 1), ("empty", 0)]
    assert (found.tokens, found.skipped) == (6, {})


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("*.py", ["a.py"]),
        ("**/*.py", ["a.py", "src/b.py", "src/deep/c.py"]),
        ("./src/**/*.py", ["src/b.py", "src/deep/c.py"]),
        ("*/?.{py,md}", ["src/b.md", "src/b.py"]),
        ("{a.py,src/deep}", ["a.py", "src/deep/c.py"]),
        ("src/**", ["src/b.md", "src/b.py", "src/deep/c.py"]),
        ("[id]/[x].ts", ["[id]/[x].ts"]),
        ("[id]/*.ts", ["[id]/[x].ts"]),
    ],
)
def test_globs_match(project, pattern, expected):
    write(project, dict.fromkeys(["a.py", "src/b.py", "src/b.md", "src/deep/c.py", "[id]/[x].ts"], "x"))
    assert names(project, pattern) == expected


def test_ignored_and_binary_files_are_counted_as_skipped(project):
    write(
        project, {".gitignore": "*.log\nbuild/\n", "src/.gitignore": "!keep.log\n/local\n", ".git/info/exclude": "mine"}
    )
    write(project, dict.fromkeys(["a.log", "mine", "build/a", "build/b", "src/keep.log", "src/local", "local"], "x"))
    write(project, {"logo.png": b"\x89PNG\r\n\x1a\n\0\0", "font.ttf": b"\0\1\2\3", "paper.pdf": "%PDF-1.4"})
    assert names(project, ".") == [".gitignore", "local", "src/.gitignore", "src/keep.log"]
    assert count(project, ".").skipped == {"binary": 3, "git_ignored": 3, "git_ignored_folders": 1}


def test_a_rule_with_many_stars_is_matched_without_backtracking(project):
    write(project, {".gitignore": "*a" * 30 + "b", "a" * 200: "kept", "a" * 200 + "b": "ignored"})
    assert names(project, "a*") == ["a" * 200]


def test_rules_from_above_hold_in_a_subfolder_but_what_is_named_is_counted(project):
    write(project, {".gitignore": "\ufeff*.log\r\n\r\n!\r\nbuild\r\n", "src/a.log": "x", "src/b": "x", "build/c": "x"})
    assert names(project, "src") == ["src/b"]
    found = count(project, "src", "src/a.log", "build")
    assert (len(found.files), found.skipped) == (3, {})


RULE = st.tuples(
    st.sampled_from(["", "", "!"]),
    st.sampled_from(["", "", "/"]),
    st.lists(
        st.sampled_from(["a", "b", "*", "**", "*.x", "*.*x*", "*?***", "f.?", "[ab]", "[!a]", "\\g", "#"]),
        min_size=1,
        max_size=3,
    ).map("/".join),
    st.sampled_from(["", "", "/", " "]),
).map("".join)
RULES = st.lists(RULE, max_size=4).map("\n".join)
TREE = [f"{folder}{name}" for folder in ("", "a/", "b/", "a/a/", "a/b/", "b/a/", "a/b/a/") for name in ("f.x", "g")]


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
@settings(max_examples=60)
@given(RULES, RULES)
@example("a/**\n!a/f.x", "")
@example("*\n!*/\n!*.x", "")
@example("b\n*.x", "!b")
@example("*.x", "!b/")
def test_the_files_found_are_those_that_git_lists(outer, inner):
    with tempfile.TemporaryDirectory() as folder:
        project = Path(folder).resolve()
        write(project, {".gitignore": outer, "a/.gitignore": inner, **dict.fromkeys(TREE, "x")})
        subprocess.run(["git", "init", "-q", "--template="], cwd=project, check=True)
        listed = subprocess.check_output(["git", "ls-files", "-o", "--exclude-standard"], cwd=project, text=True)
        assert names(project, ".") == sorted(listed.split())


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_the_way_a_file_was_saved_does_not_change_its_count(project, encoding, line_end):
    write(project, {"a.txt": f"naïve{line_end}文{line_end}".encode(encoding)})
    workspace = Workspace(project)
    counter = text_counter("any", workspace, lambda text: int(text == "naïve\n文\n"))
    assert files.count_files(["a.txt"], counter, workspace).tokens == 1


@needs_posix
def test_a_walk_passes_over_loops_pipes_and_links_that_leave_the_roots(project):
    write(project, {"a": "x", "../outside/secret": "xxx"})
    links = {"up": ".", "self": "self", "broken": "none", "twin": "a", "leak": "../outside/secret", "out": "../outside"}
    for name, target in links.items():
        (project / name).symlink_to(target)
    os.mkfifo(project / "pipe")
    os.mkfifo(project / ".gitignore")
    found = count(project, ".")
    assert found.files == [("a", 1)]
    assert found.skipped == {"linked_folders": 1, "not_regular": 4, "outside_roots": 2}
    for name, cause in [("leak", "outside"), ("out/*", "outside"), ("pipe", "not a regular"), ("self", "symbolic")]:
        with pytest.raises(FileError, match=cause):
            count(project, name)


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [
        ("missing.txt", "No such file"),
        ("*.rs", "No file matches"),
        ("missing/*", "No file matches"),
        ("../*", "outside the allowed roots"),
        ("", "empty"),
        ("a\0b", "not a usable path"),
        ("x" * 5_000, "Cannot read"),
    ],
    ids=lambda value: value[:12],
)
def test_a_pattern_that_finds_nothing_is_an_error(project, pattern, cause):
    with pytest.raises(FileError, match=cause):
        count(project, pattern)


@pytest.mark.parametrize("limit", ["MAX_FILES", "MAX_ENTRIES"])
def test_too_many_files_are_refused_before_any_is_counted(project, monkeypatch, limit):
    monkeypatch.setattr(files, limit, 3)
    write(project, dict.fromkeys("abcd", "x"))
    workspace = Workspace(project)
    with pytest.raises(LimitError, match="limit of 3"):
        files.count_files(["."], text_counter("any", workspace, pytest.fail), workspace)


def test_too_many_alternatives_are_refused(project):
    with pytest.raises(LimitError, match="braces"):
        count(project, "{a,b}" * 40)


def test_an_oversized_file_is_skipped_in_a_folder_and_refused_by_name(project, monkeypatch):
    monkeypatch.setattr(file_access, "MAX_FILE_BYTES", 4)
    write(project, {"large": "12345", "small": "1"})
    assert count(project, ".").skipped == {"too_large": 1}
    with pytest.raises(LimitError, match="larger than the limit"):
        count(project, "large")


def test_progress_is_reported(project):
    write(project, dict.fromkeys("abc", "x"))
    activities = []
    with observed_by(activities.append):
        count(project, ".")
    assert "Counted 2 of 3 files" in activities


@pytest.mark.parametrize(
    ("line", "encoding"), [("Überweisung für Müller", "Windows-1252"), ("エラー: 接続に失敗しました", "Shift-JIS")]
)
def test_a_file_in_another_encoding_is_named_and_its_count_is_not_exact(project, line, encoding):
    write(project, {"a.log": ("job done\n" * 50_000 + line).encode(encoding), "b.log": "valid \ufffd"})
    garbled, valid = (count_tokens(files=project / name, model="gpt-4o") for name in ("a.log", "b.log"))
    assert (garbled.accuracy, valid.accuracy) == ("estimate", "exact")
    assert f"If it is {encoding}, convert it" in garbled.notes[0]


def test_only_a_few_files_in_other_encodings_are_named(project):
    write(project, {f"{number}.txt": b"caf\xe9 noir" for number in range(9)})
    assert count(project, ".").encoding_notes[3:] == ["Characters are lost in 6 more files."]
