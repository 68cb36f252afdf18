import pytest

from token_budget.runtime.workspace import Workspace

OWN_MODEL = """
[models.house]
context_window = 10_000
input_usd_per_mtok = 2
output_usd_per_mtok = 10
cache_read_usd_per_mtok = 0.2
cache_write_usd_per_mtok = 2.5
cache_write_1h_usd_per_mtok = 4
"""


@pytest.fixture
def configure():
    """Writes the config file: these settings, then a model named `house` whose rates never change."""

    def write(settings=""):
        path = Workspace().config_path
        path.parent.mkdir(exist_ok=True)
        path.write_text(settings + OWN_MODEL)
        return Workspace().config

    return write


@pytest.fixture
def house(configure):
    return configure()
