import sqlite3
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import pytest

from token_budget.core.errors import FileError, InputError, LimitError
from token_budget.core.markers import handle_for
from token_budget.store.archive import Archive


def execute(workspace, statement):
    with closing(sqlite3.connect(Archive(workspace).path)) as database, database:
        return database.execute(statement).fetchall()


def test_reading_an_empty_archive_makes_no_file(workspace):
    archive = Archive(workspace)
    archive.store([])
    assert (archive.search([""]), archive.purge()) == ([], 0)
    with pytest.raises(InputError, match="not in this project's archive"):
        archive.fetch("r000000000000")
    assert not workspace.data_folder.exists()


def test_a_text_stored_twice_is_kept_once(workspace, store):
    assert store("same") == store("same")
    assert execute(workspace, "SELECT texts FROM packs") == [(b"same",)]


def test_only_the_owner_can_read_the_files(workspace, store):
    store("private")
    files = [workspace.data_folder, *workspace.data_folder.iterdir()]
    assert len(files) > 1
    assert [path for path in files if stat.S_IMODE(path.stat().st_mode) & 0o077] == []


def test_another_project_sees_nothing(workspace, store, tmp_path):
    handle = store("ours")
    other = Archive(replace(workspace, project=tmp_path / "other"))
    assert other.search([""]) == []
    with pytest.raises(InputError, match="not in this project's archive"):
        other.fetch(handle)


def test_a_link_to_the_project_is_the_same_project(workspace, store, tmp_path):
    workspace.project.mkdir()
    (tmp_path / "link").symlink_to(workspace.project)
    assert Archive(replace(workspace, project=tmp_path / "link")).fetch(store("ours")).text == "ours"


def test_an_old_handle_says_that_it_expired_and_its_text_is_erased(workspace, store, let_days_pass):
    handle = store("an old secret")
    let_days_pass(31)
    archive = Archive(workspace)
    assert archive.search([""]) == []
    with pytest.raises(InputError, match="has expired: the archive keeps text for 30 days"):
        archive.fetch(handle)
    assert b"an old secret" not in archive.path.read_bytes()


def test_storing_again_renews_the_age(workspace, store, let_days_pass):
    for _ in range(2):
        handle = store("still in use")
        let_days_pass(20)
    assert Archive(workspace).fetch(handle).text == "still in use"


def test_the_oldest_text_makes_room_and_the_file_stops_growing(workspace, store, configured):
    small = configured("max_megabytes = 0.5")
    handles = [store(f"{number:04}" * 25_000, small) for number in range(30)]
    archive = Archive(small)
    assert [span.handle for span in archive.search([""])] == handles[:-4:-1]
    assert archive.path.stat().st_size <= 500_000
    with pytest.raises(InputError, match=r"has expired: newer text filled the archive's 0\.5 MB"):
        archive.fetch(handles[0])


def test_more_than_the_archive_holds_is_refused_and_evicts_nothing(workspace, store, configured):
    small = configured("max_megabytes = 0.1")
    handle = store("kept", small)
    with pytest.raises(LimitError, match=r"archive\.max_megabytes"):
        store("x" * 200_000, small)
    assert Archive(small).fetch(handle).text == "kept"


def test_purge_erases_one_project_or_all(workspace, store, tmp_path):
    other = replace(workspace, project=tmp_path / "other")
    ours, theirs = store("our secret"), store("their secret", other)
    archive = Archive(workspace)
    assert archive.purge() == 1
    assert all(b"our secret" not in path.read_bytes() for path in workspace.data_folder.iterdir())
    with pytest.raises(InputError, match="was purged"):
        archive.fetch(ours)
    assert Archive(other).fetch(theirs).text == "their secret"
    assert archive.purge(all_projects=True) == 1
    assert Archive(other).search([""]) == []


def test_a_purged_text_can_be_stored_again(workspace, store):
    store("again")
    Archive(workspace).purge()
    assert Archive(workspace).fetch(store("again")).text == "again"


def test_nothing_is_stored_when_the_archive_is_off(workspace, store, configured):
    off = configured("enabled = false")
    with pytest.raises(InputError, match="The archive is off"):
        store("text", off)
    with pytest.raises(InputError, match="The archive is off"):
        Archive(off).fetch(handle_for("text"))
    assert not Archive(off).path.exists()


def test_two_texts_with_one_handle_are_both_kept(workspace):
    archive, handle = Archive(workspace), "r000000000001"
    archive.store([(handle, "first"), (handle, "second")])
    with pytest.raises(InputError, match=rf"{handle}\.1 or {handle}\.2"):
        archive.fetch(handle)
    assert [archive.fetch(f"{handle}.{number}").text for number in (1, 2)] == ["first", "second"]
    assert [span.handle for span in archive.search([""])] == [f"{handle}.2", f"{handle}.1"]


def test_a_damaged_text_is_an_error_and_not_an_answer(workspace, store):
    handle = store("right")
    execute(workspace, "UPDATE packs SET texts = CAST('wrong' AS BLOB)")
    with pytest.raises(FileError, match="damaged"):
        Archive(workspace).fetch(handle)


def test_a_file_that_is_no_database_is_an_error(workspace, store):
    workspace.data_folder.mkdir()
    Archive(workspace).path.write_text("not a database " * 100)
    with pytest.raises(FileError, match="move it away"):
        store("text")


def test_a_newer_format_is_refused(workspace, store):
    store("text")
    assert execute(workspace, "PRAGMA user_version") == [(2,)]
    execute(workspace, "PRAGMA user_version = 3")
    with pytest.raises(FileError, match="newer token-budget"):
        store("more")


def test_threads_store_at_once(workspace, store):
    texts = [f"text {number % 30}" for number in range(60)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(store, texts))
    assert sorted(span.text for span in Archive(workspace).search([""])) == sorted(set(texts))
