"""Finds the whole text behind a tool result that Claude Code has cut."""

import os
import re
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from token_budget.clients.folders import claude_folder
from token_budget.runtime.files import read_text

MAX_OUTPUT_BYTES = 20_000_000
EXIT_CODE = re.compile(r"Exit code \d+\n")
_SAVED = re.compile(
    r"<persisted-output>\n[^\n]*? saved to: ([^\n]+)\n.*</persisted-output>"
    r"|Error: result \([^)]*\) exceeds maximum allowed tokens\. Output has been saved to ([^\n]+)\.\n.*",
    re.DOTALL,
)
_CUT = re.compile(r"\n\n\.\.\. \[\d+ (?:characters|lines) truncated\] \.\.\.\n\n")
_POLL_SECONDS, _PATIENCE_SECONDS = 0.001, 10


def saved_output(shown: str, log: Path | None) -> tuple[str, str] | None:
    """Where the client put a notice in the place of a long result: the result, and what follows the notice."""
    if not (log and (notice := _SAVED.match(shown))):
        return None
    path = Path(notice[1] or notice[2]).resolve()
    # A tool can print any path that it likes.
    if path.parent != log.resolve().with_suffix("") / "tool-results" or path.stat().st_size > MAX_OUTPUT_BYTES:
        return None
    return read_text(path), shown[notice.end() :]


def is_cut(shown: str, failed: bool) -> bool:
    return bool(_SAVED.match(shown) or (failed and _CUT.search(shown)))


class CommandOutputs:
    """Holds open the files that running commands write to.

    The client sends a command's output to a file. If the command fails, it keeps 10,000 characters and deletes the
    file. An open file can still be read, so the command runs untouched and no copy is made.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._folders: set[str] = set()
        self._running: set[str] = set()
        self._seen: set[str] = set()
        self._files: list[BinaryIO] = []
        self._awaited, self._deadline = 0, 0.0
        self._watcher: threading.Thread | None = None

    def add_conversation(self, project: Path, conversation: str) -> None:
        """After /clear, the client may keep to the first conversation's folder."""
        if not hasattr(os, "getuid"):  # On Windows, an open file would keep the client from deleting it.
            return
        own = os.environ.get("CLAUDE_CODE_TMPDIR")
        inner = Path(f"claude-{os.getuid()}", claude_folder(project).name, conversation, "tasks")
        with self._lock:  # Which root the client takes depends on the system.
            self._folders.update(
                str(root / inner) for root in ([own] if own else [os.environ.get("TMPDIR") or "/tmp", "/tmp"])
            )

    def expect(self, call: str) -> None:
        """Call it before the command starts."""
        with self._lock:
            if not self._folders:
                return
            if not self._running:
                self._seen = set(self._listed())
            self._running.add(call)
            self._awaited, self._deadline = self._awaited + 1, time.monotonic() + _PATIENCE_SECONDS
            if not self._watcher:
                self._watcher = threading.Thread(target=self._watch, daemon=True)
                self._watcher.start()

    def finish(self, call: str, shown: str) -> str | None:
        """The whole output, if `shown` is the client's cut of it."""
        try:
            with self._lock:
                return self._whole(shown)
        finally:
            self.keep_only(self._running - {call})

    def keep_only(self, calls: Iterable[str]) -> None:
        """The other calls have ended. Files cannot be matched to calls, so all are closed once none is running."""
        with self._lock:
            self._running.intersection_update(calls)
            if not self._running:
                self._awaited = 0
                while self._files:
                    self._files.pop().close()

    def _whole(self, shown: str) -> str | None:
        head, *tails = _CUT.split(shown, maxsplit=1)
        if not tails:
            return None
        texts = {}
        for file in self._files:
            status = os.fstat(file.fileno())
            if not status.st_nlink and status.st_size <= MAX_OUTPUT_BYTES:
                text = os.pread(file.fileno(), status.st_size, 0).decode(errors="replace")
                if text.lstrip().startswith(head.strip()) and tails[0].strip()[:1_000] in text:
                    texts[text] = file
        if len(texts) != 1:  # Two commands that began alike cannot be told apart.
            return None
        text, file = texts.popitem()
        self._files.remove(file)
        file.close()
        return text

    def _watch(self) -> None:
        while True:
            with self._lock:
                for path in set(self._listed()) - self._seen:
                    self._seen.add(path)
                    with suppress(OSError):
                        self._files.append(Path(path).open("rb"))  # noqa: SIM115
                        self._awaited -= 1
                if self._awaited <= 0 or time.monotonic() > self._deadline:
                    self._awaited, self._watcher = 0, None
                    return
            time.sleep(_POLL_SECONDS)

    def _listed(self) -> list[str]:
        """A subagent's entry there is a link to its log."""
        paths: list[str] = []
        for folder in self._folders:
            with suppress(OSError), os.scandir(folder) as entries:
                paths += (entry.path for entry in entries if entry.is_file(follow_symlinks=False))
        return paths
