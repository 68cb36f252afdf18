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
