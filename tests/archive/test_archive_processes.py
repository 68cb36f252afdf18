"""The archive under real processes: killed, out of disk space and without the right to write."""

import os
import signal
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

import pytest

from token_budget.core.errors import InputError
from token_budget.core.markers import handle_for
from token_budget.store.archive import Archive

pytestmark = pytest.mark.skipif(os.name != "posix", reason="uses signals, resource limits and user ids")

PRELUDE = """
import os, resource, sys
from pathlib import Path
from token_budget.core.errors import FileError
from token_budget.core.markers import handle_for
from token_budget.store.archive import Archive
from token_budget.runtime.workspace import Workspace

archive = Archive(workspace := Workspace(project=Path(sys.argv[1]), data_folder=Path(sys.argv[2])))
workspace.config, archive.search(["x"])  # Loads the modules that another user may not be able to read.

def store(batch):  # More than SQLite's cache, so that the file changes before the commit.
    texts = [f"{batch} {number} " + "x" * 100_000 for number in range(40)]
    archive.store([(handle_for(text), text) for text in texts])

def report_failure():
    try:
        store("failed")
    except FileError as error:
        print(error)
"""


def start(workspace, script):
    arguments = [sys.executable, "-c", PRELUDE + script, workspace.project, workspace.data_folder]
    return subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True)


def kill_in_a_store(process, path):
    """Kill the process at a moment when its transaction has already changed the file."""
    journal, size_at_rest = Path(f"{path}-journal"), None
    try:
        while process.poll() is None:
            process.send_signal(signal.SIGSTOP)
            os.waitpid(process.pid, os.WUNTRACED)
            if not journal.stat().st_size:
                size_at_rest = path.stat().st_size
            elif size_at_rest and path.stat().st_size > size_at_rest:
                return
            process.send_signal(signal.SIGCONT)
            time.sleep(0.001)
    finally:
        process.kill()


def kept(archive, batch):
    for number in range(40):
        text = f"{batch} {number} " + "x" * 100_000
        with suppress(InputError):
            assert archive.fetch(handle_for(text)).text == text
            yield number


def test_a_kill_in_the_middle_of_a_store_loses_nothing_that_was_acknowledged(workspace):
    archive, acknowledged = Archive(workspace), set()
    for run in range(3):
        script = f"for number in range(50):\n    store(batch := f'{run}-{{number}}')\n    print(batch, flush=True)"
        with start(workspace, script) as process:
            acknowledged.add(process.stdout.readline().strip())
            kill_in_a_store(process, archive.path)
            acknowledged.update(process.stdout.read().split())
        assert process.returncode == -signal.SIGKILL

        batches = Counter(name for name in acknowledged | {f"{run}-{n}" for n in range(6)} for _ in kept(archive, name))
        assert batches == dict.fromkeys(acknowledged, 40)
        with closing(sqlite3.connect(archive.path)) as database:
            assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_a_store_that_runs_out_of_space_is_an_error_and_changes_nothing(workspace, store):
    store("earlier")
    script = "resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000))\nreport_failure()"
    with start(workspace, script) as process:
        message = process.stdout.read()
    assert "archive.sqlite3" in message
    assert "space" in message
    assert [span.text for span in Archive(workspace).search(["earlier", "failed"])] == ["earlier"]


@pytest.mark.parametrize("has_archive", [False, True])
def test_a_read_only_data_folder_is_an_error_that_names_the_remedy(workspace, store, has_archive):
    # Not below tmp_path, which the unprivileged user that stands in for root could not enter.
    with tempfile.TemporaryDirectory() as folder:
        workspace = replace(workspace, data_folder=Path(folder))
        if has_archive:
            store("earlier", workspace)
        for path in (*workspace.data_folder.iterdir(), workspace.data_folder):
            path.chmod(0o555)
        with start(workspace, "if os.geteuid() == 0:\n    os.setuid(65534)\nreport_failure()") as process:
            message = process.stdout.read()
    assert "writable" in message
    assert "TOKEN_BUDGET_HOME" in message
