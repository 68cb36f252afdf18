"""Who can reach a stored text: its repository, and its conversation."""

import json
import re
import subprocess
from dataclasses import replace

import pytest

from support.stdio import COMMAND, Refused, StdioServer
from support.turns import openai_chat, work_session
from token_budget import InputError, recall
from token_budget.store.archive import Archive


def git(folder, *words):
    folder.mkdir(parents=True, exist_ok=True)
    identity = ["-c", "user.name=a", "-c", "user.email=a@example.com"]
    subprocess.run(["git", *identity, *words], cwd=folder, check=True, capture_output=True)


def found(workspace, word):
    return sorted(span.text for span in Archive(workspace).search([word]))


def compact(server):
    """The compacted file's path, and a handle in it."""
    (server.folder / "history.json").write_text(json.dumps(openai_chat("Be exact.", work_session())))
    path = server.call("compact_messages", transcript="history.json", strategies=[{"type": "mask_tool_results"}])[
        "output_path"
    ]
    return path, re.search(r"r\d{12}", server.text("read_excerpt", path=path, query="recall"))[0]


def test_handles_and_purge_work_from_subfolders_and_worktrees(workspace, store, tmp_path):
    git(workspace.project, "init")
    git(workspace.project, "commit", "--allow-empty", "-m", "Start")
    git(workspace.project, "worktree", "add", "../tree")
    git(workspace.project / "vendored", "init")
    handle = store("ours", replace(workspace, project=workspace.project / "src/deep"))
    for folder in ("project", "project/docs", "tree", "tree/src"):
        assert Archive(replace(workspace, project=tmp_path / folder)).fetch(handle).text == "ours"
    assert found(replace(workspace, project=workspace.project / "vendored"), "ours") == []

    (tmp_path / "download").mkdir()
    (tmp_path / "download/.git").write_bytes((tmp_path / "tree/.git").read_bytes())
    assert found(replace(workspace, project=tmp_path / "download"), "ours") == []
    assert Archive(replace(workspace, project=tmp_path / "tree/src")).purge() == 1


def test_a_repository_in_the_home_folder_does_not_join_the_folders_below_it(workspace, store, scratch_home):
    git(scratch_home, "init")
    store("ours", replace(workspace, project=scratch_home / "one"))
    assert found(replace(workspace, project=scratch_home / "two"), "ours") == []


def test_a_search_reaches_only_the_conversation_that_stored_the_text(workspace, store):
    first, second, blank = (replace(workspace, conversation=name) for name in ("first", "second", ""))
    for text, owner in {"balance 1": first, "balance 2": second, "balance 3": workspace, "balance 4": blank}.items():
        store(text, owner)
        store("balance of all", owner)
    assert found(first, "balance") == ["balance 1", "balance of all"]
    assert found(workspace, "balance") == ["balance 3", "balance of all"]
    assert "balance 2" not in recall(query="balance 2", workspace=first)


def test_a_conversation_cannot_fetch_anothers_handle_unless_its_history_cites_it(workspace, store):
    first, fork = (replace(workspace, conversation=name) for name in ("first", "fork"))
    inner = store("balance 1", first)
    outer = store(f"[9 lines cut; recall {inner}]", first)
    with pytest.raises(InputError, match="not in this conversation's archive"):
        Archive(fork).fetch(inner)
    Archive(fork).renew(f"[Compacted; recall {outer}]")
    assert found(fork, "balance") == ["balance 1"]
    assert Archive(workspace).fetch(inner).text == Archive(fork).fetch(inner).text == "balance 1"


def test_a_server_searches_what_its_clients_plugin_stored(scratch_home, workspace, store, monkeypatch):
    workspace = replace(workspace, data_folder=scratch_home / "token-budget")
    workspace.project.mkdir()
    for name in ("ours", "theirs"):
        store(f"balance of {name}", replace(workspace, conversation=name))
    monkeypatch.setattr("support.stdio.COMMAND", ["env", "CODEX_THREAD_ID=ours", *COMMAND])
    with StdioServer(workspace.project) as server:
        assert re.findall(r"balance of \w+", server.text("recall", query="balance")) == ["balance of ours"]


def test_servers_with_no_project_share_nothing(scratch_home):
    with StdioServer(scratch_home, "--root", ".") as one, StdioServer(scratch_home, "--root", ".") as other:
        path, handle = compact(one)
        word = max(re.findall(r"\w+", one.text("recall", handle=handle)), key=len)
        assert word in one.text("recall", query=word)
        assert other.text("recall", query=word).startswith("[No match")
        for tool, arguments in {"recall": {"handle": handle}, "read_excerpt": {"path": path}}.items():
            with pytest.raises(Refused, match=r"not in this|stored data"):
                other.text(tool, **arguments)


def test_no_root_opens_another_projects_stored_text(scratch_home, tmp_path):
    data = scratch_home / "token-budget"
    for folder in (tmp_path / "one", tmp_path / "two", data / "output"):
        folder.mkdir(parents=True)
    (data / "output/old-1f2e3d4c.json").write_text("kept")
    with StdioServer(tmp_path / "one") as one, StdioServer(tmp_path / "two", "--root", scratch_home) as two:
        path, _ = compact(one)
        for refused in (path, data / "archive.sqlite3", data / "output"):
            with pytest.raises(Refused, match="stored data"):
                two.call("count_tokens", files=[str(refused)])
        listed = two.call("count_tokens", files=[str(scratch_home)])["files"]
        assert [file for file in listed if "output" in file["path"]] == []
        assert one.text("read_excerpt", path=str(data / "output/old-1f2e3d4c.json")) == "1: kept"
