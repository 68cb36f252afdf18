import json
import sys
import tomllib

import pytest

from token_budget_server.cli import install
from token_budget_server.cli.main import main

CLINE, CODEX = ".cline/data/settings/cline_mcp_settings.json", ".codex/config.toml"
SETTINGS = [
    ("claude-code", ".claude/settings.json", '{"model": "opus"}'),
    ("claude-code", ".claude/skills/mine/SKILL.md", "Mine"),
    ("cline", CLINE, None),
    ("cline", CLINE, "{}"),
    ("cline", CLINE, '{\n  "mcpServers": {}\n}\n'),
    ("cline", CLINE, '{"other": {"mcpServers": {}}, "mcpServers" : {"é": {"command": "x", "env": {"A": "}"}}}}'),
    ("cline", CLINE, '\ufeff{\r\n\t"theme": "dark"\r\n}\r\n'),
    ("codex", CODEX, None),
    ("codex", CODEX, 'model = "gpt-5.4"'),
    ("codex", CODEX, '\ufeff# Mine\r\n[mcp_servers.other]\r\ncommand = "x"  # Kept\r\n\r\n'),
]


@pytest.fixture
def home(tmp_path, monkeypatch):
    for name in ("CLAUDE_CONFIG_DIR", "CLINE_DIR", "CLINE_DATA_DIR", "CODEX_HOME"):
        monkeypatch.delenv(name, raising=False)
    (home := tmp_path / "user").mkdir()
    monkeypatch.setenv("HOME", str(home))
    return home


@pytest.fixture
def unchecked(monkeypatch):
    """Starting the server takes a second, so one test does that."""
    monkeypatch.setattr(install, "_check_start", lambda client: None)


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def servers(home, client):
    if client == "codex":
        return tomllib.loads((home / CODEX).read_text("utf-8-sig"))["mcp_servers"]
    path = home / (CLINE if client == "cline" else ".claude/skills/token-budget/.mcp.json")
    return json.loads(path.read_text("utf-8-sig"))["mcpServers"]


@pytest.mark.parametrize(("client", "name", "text"), SETTINGS)
def test_install_can_run_twice_and_uninstall_restores_every_byte(home, unchecked, capsys, client, name, text):
    if text is not None:
        write(home / name, text)
    before = contents(home)
    assert main(["install", client, "--dry-run"]) == 0
    assert "Would " in capsys.readouterr().out
    assert contents(home) == before

    assert main(["install", client]) == 0
    installed, said = contents(home), capsys.readouterr().out
    assert all(str(path) in said for path, data in installed.items() if data and data != before.get(path))
    assert servers(home, client)["token-budget"]["command"] == sys.executable
    assert main(["install", client]) == 0
    assert "Nothing to change" in capsys.readouterr().out
    assert contents(home) == installed

    for _ in range(2):
        assert main(["uninstall", client]) == 0
        assert contents(home) == before


def test_install_checks_that_the_command_starts_before_it_writes(home, monkeypatch, capsys):
    with monkeypatch.context() as patch:
        patch.setattr(install, "_COMMAND", [sys.executable, "-m", "no_such_module"])
        assert main(["install", "cline"]) == 1
    assert "No module named no_such_module" in capsys.readouterr().err
    assert not contents(home)
    assert main(["install", "cline"]) == 0
    assert f'const COMMAND = ["{sys.executable}"' in (home / ".cline/plugins/token-budget.js").read_text()


@pytest.mark.parametrize("client", ["claude-code", "cline", "codex"])
def test_install_from_another_place_replaces_the_entry(home, unchecked, monkeypatch, client):
    main(["install", client])
    monkeypatch.setattr(install, "_COMMAND", ['/a "new" \\ plâce {}/python', "-m", "token_budget_server"])
    main(["install", client])
    assert servers(home, client)["token-budget"]["command"] == '/a "new" \\ plâce {}/python'
    main(["uninstall", client])
    assert not contents(home)


def test_what_was_added_since_the_install_stays(home, unchecked):
    for client in ("cline", "codex"):
        main(["install", client])
    write(home / CLINE, json.dumps({"mcpServers": servers(home, "cline") | {"new": {"command": "x"}}}, indent=4))
    write(home / CODEX, (home / CODEX).read_text() + '\n# Mine\n[mcp_servers.new]\ncommand = "x"\n')
    for client in ("cline", "codex"):
        main(["uninstall", client])
        assert servers(home, client) == {"new": {"command": "x"}}
    assert "# Mine" in (home / CODEX).read_text()


@pytest.mark.parametrize(
    ("client", "name", "text"),
    [
        ("cline", CLINE, '{"mcpServers": {"token-budget": {"command": "token-budget", "args": ["serve"]}}}'),
        ("codex", CODEX, '[mcp_servers.token-budget]\ncommand = "token-budget"\n'),
    ],
)
def test_the_persons_own_entry_stays(home, unchecked, capsys, client, name, text):
    write(home / name, text)
    for command in ("install", "uninstall"):
        assert main([command, client]) == 0
        assert "your own entry" in capsys.readouterr().out
        assert (home / name).read_text() == text


@pytest.mark.parametrize(
    ("client", "name", "text"),
    [
        ("cline", CLINE, '{"mcpServers": '),
        ("cline", CLINE, '{"mcpServers": []}'),
        ("codex", CODEX, "model = "),
        ("codex", CODEX, 'mcp_servers = {other = {command = "x"}}'),
        ("claude-code", ".claude/skills/token-budget/SKILL.md", "A skill of the same name"),
    ],
)
def test_settings_that_cannot_be_edited_safely_are_refused(home, unchecked, capsys, client, name, text):
    write(home / name, text)
    before = contents(home)
    assert main(["install", client]) == 1
    assert name.removesuffix("/SKILL.md") in capsys.readouterr().err
    assert contents(home) == before


def test_a_linked_settings_file_keeps_its_link_and_mode(home, unchecked):
    write(real := home / "dotfiles/codex.toml", 'model = "gpt-5.4"\n')
    real.chmod(0o640)
    (home / ".codex").mkdir()
    (home / CODEX).symlink_to(real)
    main(["install", "codex"])
    assert (home / CODEX).is_symlink() and "token-budget" in real.read_text()
    assert real.stat().st_mode & 0o777 == 0o640


def test_uninstall_removes_the_plugin_even_if_the_settings_are_broken(home, unchecked, capsys):
    main(["install", "cline"])
    write(home / CLINE, "{")
    assert main(["uninstall", "cline"]) == 0
    assert "cannot be parsed" in capsys.readouterr().out
    assert not (home / ".cline/plugins").exists()
