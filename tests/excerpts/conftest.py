import pytest

from token_budget.api.read_excerpt import read_excerpt
from token_budget.counting.counters import text_counter
from token_budget.runtime.workspace import Workspace

MODEL = "gpt-4o"


@pytest.fixture
def counter():
    return text_counter(MODEL, Workspace())


@pytest.fixture
def excerpt(tmp_path):
    """`read_excerpt` of a file with this content."""

    def excerpt(content, **arguments):
        path = tmp_path / "run.log"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_excerpt(path=path, model=MODEL, **arguments)

    return excerpt
