"""`version_1.sqlite3.gz` is an archive that commit cd964da wrote, with the texts below."""

import gzip
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from token_budget.core.errors import CancelledError, InputError
from token_budget.core.markers import handle_for
from token_budget.core.progress import observed_by
from token_budget.store import archive_file
from token_budget.store.archive import Archive

LONG_LOG = "".join(f"line {number} of a long log\n" for number in range(9_000))
TEXTS = {
    "/srv/shop": ["the retry limit is 7", "Größe \ud800 漢字\r\n\0", LONG_LOG, "in both folders"],
    "/srv/shop/src": ["stored from a subfolder", "in both folders"],
    "/srv/other": ["the retry limit is 9"],
}


@pytest.fixture
def archive_of(workspace):
    workspace.data_folder.mkdir()
    workspace.config_path.write_text("[archive]\nmax_age_days = 100_000\n")
    Archive(workspace).path.write_bytes(gzip.decompress(Path(__file__).with_name("version_1.sqlite3.gz").read_bytes()))
    return lambda project: Archive(replace(workspace, project=Path(project)))


def assert_whole(archive_of):
    for project, texts in TEXTS.items():
        assert [archive_of(project).fetch(handle_for(text)).text for text in texts] == texts
    assert [archive_of("/srv/other").fetch(f"r000000000001.{number}").text for number in (1, 2)] == ["first", "second"]
    with pytest.raises(InputError, match="was purged"):
        archive_of("/srv/purged").fetch(handle_for("a purged text"))
    assert [span.text for span in archive_of("/srv/shop").search(["retry limit"])] == ["the retry limit is 7"]


def test_an_archive_of_version_1_opens_whole(archive_of):
    assert_whole(archive_of)


def test_an_upgrade_that_was_stopped_carries_on(archive_of, monkeypatch):
    monkeypatch.setattr(archive_file, "_UPGRADE_BATCH_BYTES", 10)
    batches = iter(range(3))

    def stop_at_the_third_batch(_activity):
        if next(batches) == 2:
            raise CancelledError

    with observed_by(stop_at_the_third_batch), pytest.raises(CancelledError):
        archive_of("/srv/shop").erase_expired()
    assert_whole(archive_of)


def test_the_folders_of_one_repository_become_one_project(archive_of, tmp_path):
    (tmp_path / "shop/.git").mkdir(parents=True)
    with closing(sqlite3.connect(archive_of("/").path)) as database, database:
        database.execute("UPDATE projects SET path = CAST(replace(path, '/srv', ?) AS BLOB)", (str(tmp_path),))
    for text in TEXTS["/srv/shop"] + TEXTS["/srv/shop/src"]:
        assert archive_of(tmp_path / "shop/docs").fetch(handle_for(text)).text == text


def test_purge_leaves_nothing_of_the_old_tables(archive_of):
    archive = archive_of("/srv/shop")
    assert archive.purge() == 4
    assert [text for text in (b"limit is 7", b"limit is 9", b"long log") if text in archive.path.read_bytes()] == [
        b"limit is 9"
    ]


def test_several_callers_can_upgrade_at_once(archive_of, monkeypatch):
    monkeypatch.setattr(archive_file, "_UPGRADE_BATCH_BYTES", 10)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(assert_whole, [archive_of] * 4))
