"""The caps that have been set: in the config, with `token-budget cap`, or for one conversation.

They are small files apart from the ledger, so that damage to it cannot lift one. Reading them loads nothing heavy.
"""

import functools
import hashlib
import json
import math
import os
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from pathlib import Path
from typing import Literal, NamedTuple

from token_budget.core.errors import FileError, InputError
from token_budget.runtime.files import file_errors, make_private_folder, read_text, replace_file
from token_budget.runtime.workspace import Workspace

CapName = Literal["run_cap_usd", "daily_cap_usd"]
CAP_NAMES: tuple[CapName, ...] = ("run_cap_usd", "daily_cap_usd")

_AMOUNT = re.compile(r"\$?((?:\d{1,9}|\d{1,3}(?:,\d{3}){1,2})(?:\.\d{1,20})?|\.\d{1,20})")
_LOOKS_LIKE_A_CAP = re.compile(r"^[^#=\n]*(?:cap|run_|daily|_usd\b)", re.IGNORECASE | re.MULTILINE)
_WATCHED_SECONDS = 3_600


class Caps(NamedTuple):
    run_cap_usd: Decimal | None = None
    daily_cap_usd: Decimal | None = None

    def otherwise(self, others: "Caps") -> "Caps":
        return Caps(*(other if own is None else own for own, other in zip(self, others, strict=True)))

    def at_most(self, limits: "Caps") -> "Caps":
        pairs = zip(self, limits, strict=True)
        return Caps(*(own if own is None or limit is None else min(own, limit) for own, limit in pairs))


def parse_cap(text: str) -> Decimal | None:
    """Dollars as a person types them. None for `off`."""
    if text.strip().lower() == "off":
        return None
    if found := _AMOUNT.fullmatch(text.strip()):
        return Decimal(found[1].replace(",", ""))
    raise InputError(f"A cap is an amount in dollars, such as 5 or 0.50, or `off`; got {text[:40]!r}.")


def with_current_config(workspace: Workspace) -> Workspace:
    """A workspace reads its config once, but a guard may live for days."""
    return _reloaded(workspace, _read(workspace.config_path))


def general_caps(workspace: Workspace) -> Caps:
    """What the person set for all conversations and runs. The config's defaults are not among these."""
    configured, commanded = _configured(workspace), _commanded(workspace)
    caps = configured._asdict()
    for name, (cap_usd, configured_then) in commanded.items():
        if caps[name] in (configured_then, None):  # Else the config was edited after the command, and so it holds.
            caps[name] = cap_usd
    return Caps(**caps)


def default_caps(workspace: Workspace) -> Caps:
    """What the tools advise by where no cap is set. Nothing enforces them."""
    config = with_current_config(workspace).config
    return Caps(config.run_cap_usd, config.daily_cap_usd)


def set_general_cap(workspace: Workspace, name: CapName, cap_usd: Decimal | None) -> None:
    configured_usd = getattr(_configured(workspace), name)
    commanded = {}
    with suppress(FileError):  # Setting a cap is how a damaged file is mended.
        commanded = _commanded(workspace)
    commanded[name] = (cap_usd, configured_usd)
    _write(workspace, workspace.data_folder / "caps.json", json.dumps(commanded, default="{:f}".format))


def conversation_cap(workspace: Workspace, ids: Sequence[str], general_usd: Decimal | None) -> Decimal | None:
    """`ids` are the conversation's own and then those that it continues, newest first.

    The person's newest cap replaces the general one. What the assistant set since then can only lower it.
    """
    caps, persons_usd = [], general_usd
    for conversation in ids:
        if (text := _read(path := _path(workspace, conversation, "lowered"))) is not None:
            caps.append(_stored_cap(text, path))
        if (text := _read(path := _path(workspace, conversation, "cap"))) is not None:
            persons_usd = _stored_cap(text, path)
            break
    return min((usd for usd in (*caps, persons_usd) if usd is not None), default=None)


def set_conversation_cap(workspace: Workspace, conversation: str, cap_usd: Decimal | None) -> None:
    """For the person alone: no tool calls this."""
    _write(workspace, _path(workspace, conversation, "cap"), "off" if cap_usd is None else f"{cap_usd:f}")
    with file_errors("remove", path := _path(workspace, conversation, "lowered")):
        path.unlink(missing_ok=True)


def lower_conversation_cap(workspace: Workspace, ids: Sequence[str], cap_usd: Decimal) -> None:
    """For the assistant. It changes nothing unless the amount is below the cap that holds."""
    current_usd = conversation_cap(workspace, ids, general_caps(workspace).run_cap_usd)
    if current_usd is None or cap_usd < current_usd:
        _write(workspace, _path(workspace, ids[0], "lowered"), f"{round(cap_usd, 8).normalize() + 0:f}")


def count_conversation_caps(workspace: Workspace, within_seconds: float = math.inf) -> int:
    return len({path.stem for path in _conversation_files(workspace) if _is_recent(path, within_seconds)})


def lift_all_caps(workspace: Workspace) -> None:
    for name in CAP_NAMES:
        set_general_cap(workspace, name, None)
    for path in _conversation_files(workspace):
        with file_errors("remove", path):
            path.unlink(missing_ok=True)


def mark_watched(workspace: Workspace, conversation: str) -> None:
    """Note that a plugin checks this conversation's caps, so that `check_spend` can say so."""
    path = _path(workspace, conversation, "watched")
    with suppress(FileError, OSError):
        if not path.exists():
            _write(workspace, path, "")
            for other in path.parent.glob("*.watched"):
                if not _is_recent(other):
                    other.unlink()
        os.utime(path)


def is_watched(workspace: Workspace, conversation: str) -> bool:
    return _is_recent(_path(workspace, conversation, "watched"))


@functools.lru_cache(maxsize=32)
def _reloaded(workspace: Workspace, config_text: str | None) -> Workspace:
    return replace(workspace)


def _configured(workspace: Workspace) -> Caps:
    """A config that cannot be loaded is an error only if it may hold a cap, be it misspelt."""
    if not _LOOKS_LIKE_A_CAP.search(_read(workspace.config_path) or ""):
        return Caps()
    config = with_current_config(workspace).config
    return Caps(*(getattr(config, name) if name in config.model_fields_set else None for name in CAP_NAMES))


def _commanded(workspace: Workspace) -> dict[CapName, tuple[Decimal | None, Decimal | None]]:
    """Each cap that the command set or lifted, with what the config said at that time."""
    if (text := _read(path := workspace.data_folder / "caps.json")) is None:
        return {}
    try:
        stored = dict(json.loads(text))
        pairs = {name: [usd and parse_cap(usd) for usd in stored.pop(name)] for name in CAP_NAMES if name in stored}
        if pairs and not stored:
            return {name: (cap_usd, configured_usd) for name, (cap_usd, configured_usd) in pairs.items()}
    except (ValueError, TypeError, AttributeError):
        pass
    raise _damaged(path)


def _stored_cap(text: str, path: Path) -> Decimal | None:
    try:
        return parse_cap(text)
    except InputError:
        raise _damaged(path) from None


def _conversation_files(workspace: Workspace) -> list[Path]:
    return [path for path in _folder(workspace).glob("*") if path.suffix in (".cap", ".lowered")]


def _folder(workspace: Workspace) -> Path:
    return workspace.data_folder / "conversations"


def _damaged(path: Path) -> FileError:
    return FileError(f"{path} is damaged. Set the cap again, or lift all caps with `token-budget cap off`.")


def _path(workspace: Workspace, conversation: str, kind: str) -> Path:
    # The first version named these files for Claude Code's log, `ID.jsonl`, and its caps still hold.
    name = hashlib.sha256(f"{conversation}.jsonl".encode(errors="replace")).hexdigest()[:32]
    return _folder(workspace) / f"{name}.{kind}"


def _is_recent(path: Path, seconds: float = _WATCHED_SECONDS) -> bool:
    try:
        return time.time() - path.stat().st_mtime < seconds
    except OSError:
        return False


def _read(path: Path) -> str | None:
    """None only if there is no such file. One that cannot be read may hold a cap, and is an error."""
    with file_errors("read", path):
        try:
            path.lstat()
        except (FileNotFoundError, NotADirectoryError):
            return None
    return read_text(path)


def _write(workspace: Workspace, path: Path, text: str) -> None:
    """Other processes read it at any moment, so it is replaced whole."""
    make_private_folder(workspace.data_folder)
    make_private_folder(path.parent)
    replace_file(path, text.encode())
