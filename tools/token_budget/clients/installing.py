"""Works out what `install` and `uninstall` change in each client's folder. Only our own entries are ever touched."""

import json
import re
import secrets
import shlex
import shutil
import tomllib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from token_budget.clients.fields import as_object
from token_budget.clients.folders import claude_home, cline_data_folder, cline_home, codex_home
from token_budget.clients.plugin_defaults import plugin_paths
from token_budget.core.errors import FileError
from token_budget.runtime.files import file_errors

NAME = "token-budget"
MODULE = "token_budget_server"
"""An entry that runs this module is taken for one that `install` wrote."""
_CLAUDE_FILES = (".claude-plugin/plugin.json", "hooks/hooks.json", "hooks/mod.js", "commands/*.md")
_CODEX_TABLE = re.compile(
    r"(?:\r?\n)?^\[mcp_servers\.token-budget(?:\.[^\n]+)?\]\r?\n(?:[^\[\s#][^\n]*\n)*", re.MULTILINE
)
_CLINE_ENTRY = rf'"{NAME}": \{{"command": [^\n]*?"{MODULE}"[^\n{{}}]*\}}'
# Each way of adding the entry leaves its own white space, so that the same characters can be taken out again.
_CLINE_ADDITIONS = re.compile(
    rf'\A\{{ "mcpServers": \{{ {_CLINE_ENTRY} \}} \}}\n\Z'
    rf'|\n  "mcpServers": \{{ {_CLINE_ENTRY} \}},?'
    rf"|\n    {_CLINE_ENTRY},?"
)


@dataclass
class Changes:
    home: Path
    """The client's folder."""
    files: dict[Path, str | None] = field(default_factory=dict)
    """The new text of each file that changes, or None where it goes."""
    notes: list[str] = field(default_factory=list)

    def put(self, path: Path, text: str | None) -> None:
        if text != _read(path):
            self.files[path] = text

    def apply(self) -> None:
        for path, text in self.files.items():
            with file_errors("change", path):
                if text is None:
                    path.unlink()
                    with suppress(OSError):  # Up to the first folder that holds something else.
                        for folder in path.parents[: len(path.parents) - len(self.home.parents)]:
                            folder.rmdir()
                else:
                    _replace(path.resolve(), text)


def plan_changes(client: str, command: Sequence[str] | None) -> Changes:
    """`command` starts this program. None uninstalls."""
    return CLIENTS[client](command)


def _claude_code(command: Sequence[str] | None) -> Changes:
    changes = Changes(claude_home())
    folder, source = plugin_paths()["claude-code"], _plugin_folder()
    servers = folder / ".mcp.json"
    if MODULE not in (_read(servers) or "") and any(path.is_file() for path in folder.rglob("*")):
        if command:
            raise FileError(f"{folder} holds files that `install` did not write. Move it away first.")
        return changes
    changes.put(servers, json.dumps({"mcpServers": {NAME: _server(command)}}, indent=2) + "\n" if command else None)
    for path in (path for pattern in _CLAUDE_FILES for path in sorted(source.glob(pattern))):
        changes.put(folder / path.relative_to(source), _shim(path, command))
    if not command:  # The client may write type declarations beside a mod that it watches.
        changes.files |= {path: None for path in folder.glob(".claude-plugin/types/**/*") if path.is_file()}
    elif f'"{NAME}@{NAME}"' in (_read(changes.home / "settings.json") or ""):
        changes.notes.append(f"Now remove the copy from the marketplace: claude plugin uninstall {NAME}@{NAME}")
    return changes


def _cline(command: Sequence[str] | None) -> Changes:
    changes = Changes(cline_home())
    path = cline_data_folder() / "settings/cline_mcp_settings.json"
    text = _read(path)
    changes.put(plugin_paths()["cline"], _shim(_plugin_folder() / f"cline/{NAME}.js", command))
    try:
        settings = _parsed(path, text, json.loads)
    except FileError:
        if command:
            raise
        changes.notes.append(f"{path} cannot be parsed. Take any {NAME} server out of it by hand.")
        return changes
    entry = _servers(path, settings, "mcpServers").get(NAME)
    if entry is not None and MODULE not in json.dumps(entry):
        changes.notes.append(f"The {NAME} server in {path} is your own entry, and stays as it is.")
    elif not (command and _runs(as_object(entry).get("transport", entry), command)):
        if text and entry is not None:
            del _servers(path, settings, "mcpServers")[NAME]
            text = _without_cline_entry(text, settings)
        changes.put(path, _with_cline_entry(text, command) if command else text)
    return changes


def _with_cline_entry(text: str | None, command: Sequence[str]) -> str:
    # Without `timeout`, Cline drops a server that takes over 10 seconds to start.
    entry = f'"{NAME}": {json.dumps(_server(command) | {"timeout": 60})}'
    if not (text and text.strip("\ufeff \t\r\n")):
        return f'{{ "mcpServers": {{ {entry} }} }}\n'
    start, addition = text.index("{") + 1, f'\n  "mcpServers": {{ {entry} }}'
    for name, value_start in _members(text, start):
        if name == "mcpServers":
            start, addition = value_start + 1, f"\n    {entry}"
    return text[:start] + addition + ("" if text[start:].lstrip().startswith("}") else ",") + text[start:]


def _without_cline_entry(text: str, wanted: dict[str, object]) -> str | None:
    """Byte for byte as it was, unless Cline or the person has rewritten the file since."""
    if not (rest := _CLINE_ADDITIONS.sub("", text, count=1)):
        return None
    with suppress(ValueError):
        if {"mcpServers": {}} | json.loads(rest.removeprefix("\ufeff")) == wanted:
            return rest
    return json.dumps(wanted, indent=2, ensure_ascii=False) + "\n"


def _members(text: str, start: int) -> Iterator[tuple[str, int]]:
    """The names in the JSON object whose inside begins at `start`, each with the place of its value."""
    key = re.compile(r'[\s,]*("(?:[^"\\]|\\.)*")\s*:\s*')
    while found := key.match(text, start):
        yield json.loads(found[1]), found.end()
        _, start = json.JSONDecoder().raw_decode(text, found.end())


def _codex(command: Sequence[str] | None) -> Changes:
    changes = Changes(codex_home())
    path = changes.home / "config.toml"
    text = _read(path) or ""
    settings = _parsed(path, text, tomllib.loads)
    others = dict(_servers(path, settings, "mcp_servers"))
    entry = others.pop(NAME, None)
    if entry is not None and MODULE not in str(entry):
        changes.notes.append(f"The {NAME} server in {path} is your own entry, and stays as it is.")
    elif not _runs(entry, command) if command else entry is not None:
        text = _CODEX_TABLE.sub("", text) + (_codex_table(command) if command else "")
        wanted = {"mcp_servers": others}
        try:
            written = tomllib.loads(text.removeprefix("\ufeff"))
            is_sound = (written.setdefault("mcp_servers", {}).pop(NAME, None) is None) == (command is None)
        except ValueError:
            written, is_sound = {}, False
        if not is_sound or written != settings | wanted:
            words = f"add {NAME} -- {shlex.join(command)} serve" if command else f"remove {NAME}"
            raise FileError(f"{path} is written in a way that cannot be edited safely. Run: codex mcp {words}")
        changes.put(path, text or None)
    return changes


def _codex_table(command: Sequence[str]) -> str:
    # Codex hands a server only the variables that are named, and gives it 10 seconds to start.
    fields = _server(command) | {
        "env_vars": ["TOKEN_BUDGET_HOME", "CODEX_HOME", "XDG_DATA_HOME"],
        "startup_timeout_sec": 60,
    }
    lines = (f"{name} = {json.dumps(value, ensure_ascii=False)}\n" for name, value in fields.items())
    return f"\n[mcp_servers.{NAME}]\n{''.join(lines)}"


CLIENTS: dict[str, Callable[[Sequence[str] | None], Changes]] = {
    "claude-code": _claude_code,
    "cline": _cline,
    "codex": _codex,
}


def _server(command: Sequence[str]) -> dict[str, object]:
    return {"command": command[0], "args": [*command[1:], "serve"]}


def _runs(entry: object, command: Sequence[str]) -> bool:
    return all(as_object(entry).get(name) == value for name, value in _server(command).items())


def _plugin_folder() -> Path:
    """The wheel carries plugin/ inside this package. An editable install reads it from the checkout."""
    packaged = Path(__file__).with_name("plugin")
    return packaged if packaged.is_dir() else Path(__file__).parents[3] / "plugin"


def _shim(source: Path, command: Sequence[str] | None) -> str | None:
    if not command:
        return None
    text = source.read_text(encoding="utf-8")
    text = text.replace(f"|| {NAME} hook", json.dumps(f"|| {shlex.join(command)} hook")[1:-1])
    return text.replace(f'const COMMAND = ["{NAME}"]', f"const COMMAND = {json.dumps(list(command))}")


def _parsed(path: Path, text: str | None, parse: Callable[[str], object]) -> dict[str, object]:
    try:
        settings = parse(text.removeprefix("\ufeff")) if text and text.strip("\ufeff \t\r\n") else {}
    except ValueError as error:
        raise FileError(f"{path} cannot be parsed, so nothing was changed: {error}") from None
    if not isinstance(settings, dict):
        raise FileError(f"{path} does not hold an object, so nothing was changed.")
    return settings


def _servers(path: Path, settings: dict[str, object], key: str) -> dict[str, object]:
    if not isinstance(servers := settings.get(key, {}), dict):
        raise FileError(f"`{key}` in {path} is not a table of servers, so nothing was changed.")
    return servers


def _read(path: Path) -> str | None:
    """With its line endings and any byte-order mark, so that it can be written back the same."""
    with file_errors("read", path):
        return path.read_bytes().decode(errors="surrogateescape") if path.exists() else None


def _replace(path: Path, text: str) -> None:
    """A running client never sees half a file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        draft.touch(mode=0o600)
        draft.write_bytes(text.encode(errors="surrogateescape"))
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
