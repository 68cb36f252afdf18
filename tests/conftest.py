import os

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

_CLIENTS_VARIABLES = ("CLAUDE", "CLINE_", "CODEX_", "GEMINI_", "QWEN_", "OPENCODE_", "DISABLE_", "XDG_", "APPDATA")


@pytest.fixture(autouse=True)
def scratch_home(tmp_path_factory, monkeypatch):
    """No test sees the real home folder, its client logs or its settings."""
    home = tmp_path_factory.mktemp("home")
    for name in [name for name in os.environ if name.startswith(_CLIENTS_VARIABLES)]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("USERPROFILE", str(home))
    monkeypatch.setenv("TOKEN_BUDGET_HOME", str(home / "token-budget"))
    return home
