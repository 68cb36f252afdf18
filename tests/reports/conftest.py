"""A fixed time zone, and the folders in which clients save their logs."""

import time

import pytest

from clients.made_logs import save


@pytest.fixture(autouse=True)
def zone(monkeypatch):
    def move_to(name):
        monkeypatch.setenv("TZ", name)
        time.tzset()

    move_to("UTC")
    yield move_to
    monkeypatch.undo()
    time.tzset()


@pytest.fixture
def claude(scratch_home):
    return lambda name, lines, project="-p": save(scratch_home / f".claude/projects/{project}/{name}.jsonl", lines)


@pytest.fixture
def codex(scratch_home):
    return lambda name, lines: save(scratch_home / f".codex/sessions/2026/03/01/rollout-{name}.jsonl", lines)
