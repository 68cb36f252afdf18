"""Holds a Claude Code conversation to its caps, without pricing its whole log before every tool call."""

import hashlib
import json
import os
import re
import time
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING

from token_budget.runtime.workspace import Workspace

if TYPE_CHECKING:
    from token_budget.api.check_spend import SpendCheck

_CAP_REQUEST = re.compile(r"(?:/(?:token-budget:)?cap\s+\$?|stop me at \$)(\d{1,9}(?:\.\d{1,4})?)[.!]?", re.IGNORECASE)
_USAGE = re.compile(rb'"(input|output|cache_read_input|cache_creation_input)_tokens": ?(\d+)')
# Dollars for a million tokens at the dearest rates that Claude has had, those of Opus 4.6 in fast mode.
_CEILING_RATES = {b"input": 30, b"output": 150, b"cache_read_input": 3, b"cache_creation_input": 60}
_TRUSTED_SECONDS = 60
"""After this long the log is priced again anyway, for the user's own prices and for spend recorded elsewhere."""
_KEPT_SECONDS = 90 * 86_400
_REMEDY = "To go on, raise this conversation's cap with /token-budget:cap DOLLARS, or change"


def requested_cap(prompt: str) -> Decimal | None:
    found = _CAP_REQUEST.fullmatch(prompt.strip())
    return Decimal(found[1]) if found else None


class SpendGuard:
    def __init__(self, log: Path, workspace: Workspace) -> None:
        self._log, self._workspace = log, workspace
        self._folder = workspace.data_folder / "conversations"
        name = hashlib.sha256(os.fsencode(log.name)).hexdigest()[:32]
        self._cap_path, self._check_path = self._folder / f"{name}.cap", self._folder / f"{name}.json"

    @property
    def cap_usd(self) -> Decimal | None:
        """The cap that the person set for this conversation, in the place of the configured one."""
        return Decimal(self._cap_path.read_text()) if self._cap_path.exists() else None

    def set_cap(self, cap_usd: Decimal) -> str:
        """Returns what to tell the person."""
        self._save(self._cap_path, str(cap_usd))
        check = self._priced()
        spent_usd = (check and check.cost_usd) or 0
        return f"token-budget: this conversation stops at ${cap_usd:,}. It has cost ${spent_usd:,.2f} so far."

    def stop_reason(self) -> str | None:
        if self._is_surely_below_caps():
            return None
        settings, sizes = self._settings(), self._sizes()  # Taken first, so that no line goes unseen.
        if not (check := self._priced()):
            return None
        if check.stop:
            return f"token-budget: {check.reason} {_REMEDY} {self._workspace.config_path}."
        with suppress(OSError):  # Without the note, every call is priced in full.
            self._save(self._check_path, json.dumps([time.time(), settings, sizes, float(check.remaining_usd)]))
            self._forget_old_conversations()
        return None

    def _priced(self) -> "SpendCheck | None":
        """None before the client has written the log."""
        if not (self._log.exists() and self._log.stat().st_size):
            return None
        from token_budget.api.check_spend import check_spend

        return check_spend(transcript=self._log, run_cap_usd=self.cap_usd, workspace=self._workspace)

    def _is_surely_below_caps(self) -> bool:
        """Whether what was logged since the last full check would fit in what remained, even at the ceiling rates."""
        try:
            checked_at, settings, sizes, remaining_usd = json.loads(self._check_path.read_bytes())
        except (OSError, ValueError):
            return False
        if not 0 <= time.time() - checked_at < _TRUSTED_SECONDS or settings != self._settings():
            return False
        for path, size in self._sizes().items():
            if size < sizes.get(path, 0):
                return False
            if size > sizes.get(path, 0):
                remaining_usd -= _most_usd(Path(path), sizes.get(path, 0))
        return bool(remaining_usd > 0)

    def _settings(self) -> list[int]:
        return [path.stat().st_mtime_ns for path in (self._workspace.config_path, self._cap_path) if path.exists()]

    def _sizes(self) -> dict[str, int]:
        logs = (self._log, *self._log.with_suffix("").glob("subagents/**/*.jsonl*"))
        return {str(path): path.stat().st_size for path in logs if path.is_file()}

    def _save(self, path: Path, text: str) -> None:
        """Parallel calls run their hooks at once, so a file is replaced whole."""
        self._workspace.data_folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._folder.mkdir(mode=0o700, exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}")
        draft.touch(mode=0o600)
        draft.write_text(text)
        draft.replace(path)

    def _forget_old_conversations(self) -> None:
        for path in self._folder.iterdir():
            if path.suffix != ".cap" and time.time() - path.stat().st_mtime > _KEPT_SECONDS:
                path.with_suffix(".cap").unlink(missing_ok=True)
                path.unlink()


def _most_usd(log: Path, start: int) -> float:
    """The lines of one reply repeat its figures, so the same figures in a row count once."""
    total, previous = 0, None
    with log.open("rb") as file:
        file.seek(start)
        for line in file:
            if figures := set(_USAGE.findall(line)):
                reply = (figures, re.findall(rb'"id": ?"([^"]+)"', line)[:1])
                total += 0 if reply == previous else sum(_CEILING_RATES[name] * int(n) for name, n in figures)
                previous = reply
    return total / 1e6
