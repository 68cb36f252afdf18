"""Stored text leaves the disk when it expires or is purged."""

import os
import random
import sqlite3
import stat
import time
from contextlib import closing
from dataclasses import replace

import pytest

from support.stdio import StdioServer
from token_budget import InputError, count_tokens
from token_budget.core.markers import handle_for
from token_budget.store.archive import Archive
from token_budget.store.project_files import ProjectFiles
from token_budget.store.retention import erase_expired, purge


def test_any_tool_erases_what_has_expired_in_any_project(workspace, store, let_days_pass, on_disk, tmp_path):
    store("archived")
    for kind in ("output", "state", "temporary"):
        ProjectFiles(workspace, kind).write("name", f"a file of {kind}".encode())
    workspace.unowned_output_folder.mkdir()
    (workspace.unowned_output_folder / "chat-0a1b2c3d.json").write_text("promised to stay")
    texts = ["a file of temporary", "archived", "a file of output", "a file of state", "promised to stay"]
    for days, left in ((0, texts), (2, texts[1:]), (29, texts[-1:])):
        let_days_pass(days)
        count_tokens(text="Hello", model="gpt-4o", workspace=replace(workspace, project=tmp_path / "other"))
        assert list(filter(on_disk, texts)) == left


def test_an_idle_server_erases_what_has_expired(workspace, scratch_home):
    workspace = replace(workspace, data_folder=scratch_home / "token-budget")
    path = ProjectFiles(workspace, "output").write("name", b"old")
    os.utime(path, (0, 0))
    with StdioServer(scratch_home):
        for _ in range(600):
            if path.exists():
                time.sleep(0.05)
    assert not path.exists()


def test_erasing_does_not_wait_for_a_lock_or_fail_on_one(workspace, store, let_days_pass, on_disk):
    store("archived")
    let_days_pass(31)
    with closing(sqlite3.connect(Archive(workspace).path)) as other:
        other.execute("BEGIN EXCLUSIVE")
        erase_expired(workspace)
    assert on_disk("archived")
    let_days_pass(0.1)
    erase_expired(workspace)
    assert not on_disk("archived")


def test_handles_that_are_recalled_or_still_cited_are_renewed(workspace, store, let_days_pass):
    archive = Archive(workspace)
    recalled, inner, forgotten = map(store, ("recalled", "inner", "forgotten"))
    cited = store(f"cites {inner}")
    let_days_pass(20)
    archive.fetch(recalled)
    archive.renew(f"[1 line cut; recall {cited}] and r000000000000")
    let_days_pass(20)
    assert [archive.fetch(handle).text for handle in (recalled, inner)] == ["recalled", "inner"]
    with pytest.raises(InputError, match="has expired"):
        archive.fetch(forgotten)


@pytest.mark.parametrize("typical_bytes", [20, 2_100, 8_300, 70_000])
def test_the_size_limit_holds_on_disk_and_what_is_evicted_leaves_no_trace(configured, typical_bytes):
    archive, chance, texts = Archive(configured("max_megabytes = 1")), random.Random(0), []
    for _ in range(24):
        batch = [chance.randbytes(typical_bytes // 2).hex() for _ in range(min(400, 150_000 // typical_bytes))]
        archive.store([(handle_for(text), text) for text in batch])
        archive.fetch(handle_for(chance.choice(batch)))
        texts += batch
        assert archive.path.stat().st_size <= 1_000_000
    data, kept_bytes = archive.path.read_bytes(), 0
    for text in (sample := texts[:: len(texts) // 150 + 1]):
        try:
            kept_bytes += len(archive.fetch(handle_for(text)).text) * len(texts) / len(sample)
        except InputError:
            assert text[:20].encode() not in data
    assert kept_bytes > (600_000 if typical_bytes > 1_000 else 50_000)


def test_purge_takes_a_projects_files_and_all_takes_the_old_ones_too(workspace, store, on_disk, tmp_path):
    store("our span", replace(workspace, conversation="chat"))
    ProjectFiles(replace(workspace, conversation="chat"), "state").write("name", b"our state")
    ProjectFiles(replace(workspace, project=tmp_path / "other"), "output").write("name", b"their output")
    workspace.unowned_output_folder.mkdir()
    (workspace.unowned_output_folder / "chat-0a1b2c3d.json").write_text("promised to stay")
    (workspace.unowned_output_folder / "results.json").write_text("not ours")
    texts = ["our span", "our state", "their output", "promised to stay", "not ours"]
    assert (purge(workspace), list(filter(on_disk, texts))) == ((1, 1), texts[2:])
    assert (purge(workspace, all_projects=True), list(filter(on_disk, texts))) == ((0, 2), ["not ours"])


@pytest.mark.parametrize("name", ["state.json", "../../x", "", "A", "\0\ud800", "x" * 999], ids=len)
def test_a_project_file_is_private_to_its_conversation_whatever_its_name(workspace, name):
    files = ProjectFiles(replace(workspace, conversation=name), "state")
    files.write(name, b"first")
    assert files.write(name, b"second").parent == files.folder
    assert (files.read(name), ProjectFiles(workspace, "state").read(name)) == (b"second", None)
    made = [workspace.data_folder, *workspace.data_folder.rglob("*")]
    assert [path for path in made if stat.S_IMODE(path.stat().st_mode) & 0o077] == []
    files.remove(name)
    assert list(files.folder.iterdir()) == []


def test_an_expired_project_file_is_not_read(workspace, let_days_pass, on_disk):
    files = ProjectFiles(workspace, "state")
    files.write("name", b"old state")
    let_days_pass(31)
    assert (files.read("name"), on_disk("old state")) == (None, False)
