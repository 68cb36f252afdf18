import time
from dataclasses import replace

import pytest

from token_budget.core.markers import handle_for
from token_budget.runtime.workspace import Workspace
from token_budget.store.archive import Archive


@pytest.fixture
def workspace(tmp_path):
    return Workspace(project=tmp_path / "project", data_folder=tmp_path / "data", archive=True)


@pytest.fixture
def store(workspace):
    def store(text, into=workspace):
        Archive(into).store([(handle_for(text), text)])
        return handle_for(text)

    return store


@pytest.fixture
def configured(workspace):
    def configured(settings):
        workspace.data_folder.mkdir(exist_ok=True)
        workspace.config_path.write_text(f"[archive]\n{settings}\n")
        return replace(workspace)

    return configured


@pytest.fixture
def let_days_pass(monkeypatch):
    def let_days_pass(days):
        later = time.time() + days * 86_400
        monkeypatch.setattr(time, "time", lambda: later)

    return let_days_pass


@pytest.fixture
def on_disk(workspace):
    return lambda text: any(
        text.encode() in path.read_bytes() for path in workspace.data_folder.rglob("*") if path.is_file()
    )
