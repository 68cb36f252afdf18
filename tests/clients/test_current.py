import hashlib
import os
import re
import time
from pathlib import Path

import pytest

from clients.made_logs import claude_log, cline_session, cline_task, codex_log, gemini_chat, save
from token_budget import FileError, InputError, Workspace, read_excerpt
from token_budget.clients.locating import current_conversation, locate_log


class Home:
    def __init__(self, folder):
        self.folder = folder

    def claude(self, project, name="a"):
        folder = re.sub("[^A-Za-z0-9]", "-", str(project))
        return save(self.folder / f".claude/projects/{folder}/{name}.jsonl", claude_log(cwd=str(project)))

    def cline(self, project, name="a", **manifest):
        save(self.folder / f".cline/data/sessions/{name}/{name}.json", {"cwd": str(project), **manifest})
        return save(self.folder / f".cline/data/sessions/{name}/{name}.messages.json", cline_session())

    def task(self, project, name="a"):
        tasks = self.folder / ".config/Code/User/globalStorage/saoudrizwan.claude-dev/tasks"
        return save(tasks / name / "api_conversation_history.json", cline_task(project))

    def codex(self, project, name="a", **header):
        return save(
            self.folder / f".codex/sessions/2026/03/01/rollout-{name}.jsonl", codex_log(cwd=str(project), **header)
        )

    def gemini(self, project, name="a"):
        chat = gemini_chat(hashlib.sha256(bytes(project)).hexdigest())
        return save(self.folder / f".gemini/tmp/{name}/chats/session-{name}.json", chat)


@pytest.fixture
def home(scratch_home):
    return Home(scratch_home)


@pytest.fixture
def project(tmp_path):
    return tmp_path / "my-app"


@pytest.fixture
def served(project):
    return Workspace(project, roots=(project,))


def current(workspace):
    return locate_log(Path("current"), workspace)


def aged(path, seconds):
    os.utime(path, (time.time() - seconds,) * 2)
    return path


@pytest.mark.parametrize("make", [Home.claude, Home.cline, Home.task, Home.codex, Home.gemini])
def test_only_this_projects_logs_are_served_and_only_as_transcripts(home, project, served, make):
    own, others = aged(make(home, project), 9_000), make(home, project.with_name("other"), "b")
    assert current(served) == locate_log(own, served) == own
    with pytest.raises(FileError, match="outside the allowed roots"):
        locate_log(others, served)
    with pytest.raises(FileError, match="outside the allowed roots"):
        read_excerpt(path=own, workspace=served)


def test_nothing_else_in_the_clients_folders_is_served(home, project, served):
    log = home.claude(project)
    secret = save(home.folder / ".claude/.credentials.json", {})
    log.with_name("link.jsonl").symlink_to(secret)
    namesakes = home.claude(project.parent / "my/app", "b")
    for path in (secret, log.with_name("link.jsonl"), save(log.parent / "memory/notes.jsonl", []), namesakes):
        with pytest.raises(FileError, match="outside the allowed roots"):
            locate_log(path, served)
    assert current(served) == log


def test_a_server_in_the_home_folder_gets_no_projects_logs(home):
    home.codex(home.folder / "app")
    with pytest.raises(FileError, match="No log"):
        current(Workspace(home.folder, roots=()))


def test_the_one_conversation_in_use_is_chosen_and_several_are_listed(home, project, served):
    aged(home.claude(project), 9_000)
    home.codex(project, "helper", parent_thread_id="a")
    codex = home.codex(project)
    assert current(served) == codex
    cline = home.cline(project)
    with pytest.raises(InputError, match="several") as error:
        current(served)
    assert str(codex) in str(error.value)
    assert str(cline) in str(error.value)


@pytest.mark.parametrize("process", [os.getppid(), "launcher"])
def test_claude_codes_own_record_outlives_clear_beside_a_busier_conversation(
    home, project, served, monkeypatch, process
):
    monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", "first")
    monkeypatch.setenv("CLAUDE_CODE_MESSAGING_SOCKET", "own.sock")
    _, cleared, _ = (
        aged(home.claude(project, name), 30 - age) for age, name in enumerate(("first", "cleared", "busy"))
    )
    socket = {"messagingSocketPath": "own.sock"} if process == "launcher" else {}
    save(home.folder / f".claude/sessions/{process}.json", {"sessionId": "cleared", **socket})
    save(home.folder / ".claude/sessions/0.json", {"sessionId": "busy", "messagingSocketPath": "other.sock"})
    assert current(served) == cleared


def test_the_id_in_the_environment_is_trusted_only_while_no_log_is_newer(home, project, served, monkeypatch):
    monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", "first")
    aged(home.claude(project, "older"), 20)
    first = aged(home.claude(project, "first"), 10)
    assert current(served) == first
    home.claude(project, "newer")
    with pytest.raises(InputError, match=r"newer\.jsonl"):
        current(served)


def test_the_cline_that_started_the_server_is_preferred(home, project, served):
    own = aged(home.cline(project, pid=os.getppid(), status="running"), 10)
    home.cline(project, "b", pid=0, status="running")
    assert current(served) == own
    assert current_conversation() == own.parent.name


@pytest.mark.parametrize("make", [Home.claude, Home.codex, Home.gemini])
@pytest.mark.parametrize("logged", ["caf\u00e9", "cafe\u0301"])
def test_a_decomposed_folder_name_is_found_however_the_client_spells_it(home, tmp_path, make, logged):
    log = make(home, tmp_path / logged)
    assert current(Workspace(tmp_path / "cafe\u0301")) == log


def test_a_log_folder_that_kept_an_accent_is_found(home, tmp_path):
    log = home.claude(tmp_path / "caf\u00e9")
    moved = log.parent.rename(f"{str(log.parent)[:-1]}\u00e9")
    assert current(Workspace(tmp_path / "cafe\u0301")) == moved / log.name


@pytest.mark.parametrize("thread_id", ["", "t1"])
def test_a_reverted_codex_thread_is_its_newest_rollout(home, project, served, monkeypatch, thread_id):
    monkeypatch.setenv("CODEX_THREAD_ID", thread_id)
    newest = aged(home.codex(project, "2026-03-01T11-00-00-t1_r2"), 5)
    home.codex(project, "2026-03-01T10-00-00-t1")
    assert current(served) == newest


def test_claude_codes_folder_may_be_named_and_shared_with_other_projects(home, project, served, monkeypatch):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(home.folder / "config"))
    monkeypatch.setenv("CLAUDE_CODE_PROJECT_DIR_NAME", "work")
    own = save(home.folder / "config/projects/work/a.jsonl", claude_log(cwd=str(project)))
    save(own.with_name("b.jsonl"), claude_log(cwd=str(project.with_name("other"))))
    assert current(served) == own


def test_clines_sessions_may_be_moved(home, project, served, monkeypatch):
    moved = home.cline(project).parents[1].rename(home.folder / "moved")
    monkeypatch.setenv("CLINE_SESSION_DATA_DIR", str(moved))
    assert current(served) == moved / "a/a.messages.json"
