"""Counts the text in files, folders and globs."""

# `Path` objects are slow, and their tests raise where those of `os.path` say no.
# ruff: noqa: PTH112, PTH113, PTH118, PTH123

import codecs
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from token_budget.core.errors import FileError, LimitError
from token_budget.core.markers import counted
from token_budget.core.progress import checkpoint
from token_budget.core.tally import TextCounter
from token_budget.counting.globs import EVERYTHING, Glob, parse_glob
from token_budget.counting.ignore_rules import IgnoreRules, rules_above
from token_budget.runtime.files import check_regular_file, check_size, decode, encoding_problem, file_errors
from token_budget.runtime.workspace import Workspace

MAX_FILES = 100_000
MAX_ENTRIES = 1_000_000
_NAMED_GARBLED_FILES = 3
_SNIFFED_BYTES = 8_000
_WIDE_TEXT_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)


@dataclass(frozen=True)
class FileCounts:
    files: list[tuple[str, int]]
    """Each file's path, relative to the project if it is inside, and its tokens. Largest first."""
    skipped: dict[str, int]
    """How many entries were left out, by reason."""
    encoding_notes: list[str]
    """About the files that are in an encoding that we do not read, and whose counts are therefore rough."""

    @property
    def tokens(self) -> int:
        return sum(tokens for _, tokens in self.files)


def count_files(patterns: Sequence[str], counter: TextCounter, workspace: Workspace) -> FileCounts:
    """Count each text file once. What is named outright is counted even if git ignores it."""
    search = _Search(workspace)
    for pattern in patterns:
        search.add(pattern)
    skipped = Counter(reason for path, reason in search.skipped.items() if path not in search.found)
    project = os.path.join(workspace.resolve("."), "")
    files = []
    garbled: list[str] = []
    for done, path in enumerate(search.found):
        checkpoint(f"Counted {done:,} of {len(search.found):,} files")
        try:
            data = _read_unless_binary(path)
        except (FileError, LimitError) as error:
            if path in search.named:
                raise
            skipped["too_large" if isinstance(error, LimitError) else "unreadable"] += 1
            continue
        if data is None:
            skipped["binary"] += 1
            continue
        name, text = _display_name(path.removeprefix(project)), decode(data)
        if "\ufffd" in text and (problem := encoding_problem(data, guess=len(garbled) < _NAMED_GARBLED_FILES)):
            garbled.append(f"{name} {problem}")
        if "\r" in text:  # So that a checkout counts the same on every system.
            text = text.replace("\r\n", "\n").replace("\r", "\n")
        files.append((name, counter.count([text])[0]))
    if unnamed := garbled[_NAMED_GARBLED_FILES:]:
        garbled[_NAMED_GARBLED_FILES:] = [f"Characters are lost in {counted(len(unnamed), 'more file')}."]
    return FileCounts(sorted(files, key=lambda file: (-file[1], file[0])), dict(sorted(skipped.items())), garbled)


class _Search:
    """Finds the files before any is read, so that too many are refused at once. Its paths are resolved.

    They are strings, since making a `Path` of each takes longer than counting a small file.
    """

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._entries = 0
        self._matches = 0
        self.found: set[str] = set()
        self.named: set[str] = set()
        self.skipped: dict[str, str] = {}

    def add(self, pattern: str) -> None:
        if not pattern.strip():
            raise FileError("A path in `files` is empty. Use '.' for the whole project.")
        # A name such as `[id].tsx` is itself before it is a glob.
        if not os.path.lexists(self._workspace.resolve(pattern)) and (parsed := parse_glob(pattern)):
            start, matches_before = self._workspace.allowed(Path(parsed[0])), self._matches
            if os.path.isdir(start):
                self._walk(start, parsed[1])
            if self._matches == matches_before:
                raise FileError(
                    f"No file matches {pattern[:200]!r} in {start}. "
                    "Use **/ to search subfolders, and name any folder that git ignores."
                )
            return
        path = self._workspace.allowed(pattern)
        if os.path.isdir(path):
            self._walk(path, EVERYTHING)
        else:
            check_regular_file(path)
            self.named.add(str(path))
            self._take(str(path))

    def _walk(self, start: Path, glob: Glob) -> None:
        pending = [(start, glob, rules_above(start, self._workspace))]
        while pending:
            folder, glob, rules = pending.pop()
            checkpoint(f"Found {len(self.found):,} files")
            rules = rules.inside(folder, self._workspace)
            may_hold_stored_data = self._workspace.is_in_data_folder(folder)
            for entry in self._list(folder):
                rest = glob.after(entry.name)
                if not rest.possible or entry.name == ".git":
                    continue
                if may_hold_stored_data and not self._workspace.allows(folder / entry.name):
                    self.skipped[entry.path] = "outside_roots"
                elif not entry.is_dir(follow_symlinks=False):
                    if rest.matched:
                        self._consider(entry, rules)
                elif rules.ignores(entry.path, is_folder=True):
                    self._matches += rest.matched
                    self.skipped[entry.path] = "git_ignored_folders"
                else:
                    pending.append((folder / entry.name, rest, rules))

    def _list(self, folder: Path) -> list[os.DirEntry[str]]:
        try:
            with os.scandir(folder) as listing:
                entries = list(islice(listing, MAX_ENTRIES + 1))
        except OSError:
            self.skipped[str(folder)] = "unreadable"
            return []
        self._entries += len(entries)
        if self._entries > MAX_ENTRIES:
            raise LimitError(f"The folders hold more than the limit of {MAX_ENTRIES:,} entries. Name smaller ones.")
        return entries

    def _consider(self, entry: os.DirEntry[str], rules: IgnoreRules) -> None:
        self._matches += 1
        if rules.ignores(entry.path, is_folder=False):
            self.skipped[entry.path] = "git_ignored"
        elif entry.is_file(follow_symlinks=False):
            self._take(entry.path)
        elif not self._workspace.allows(target := self._workspace.resolve(entry.path)):
            self.skipped[entry.path] = "outside_roots"
        elif os.path.isfile(target):
            self._take(str(target))
        else:
            # Like git, the walk follows no link to a folder, so it cannot loop.
            self.skipped[entry.path] = "linked_folders" if os.path.isdir(target) else "not_regular"

    def _take(self, path: str) -> None:
        self.found.add(path)
        if len(self.found) > MAX_FILES:
            raise LimitError(
                f"There are more than the limit of {MAX_FILES:,} files. Name fewer folders, or use a glob."
            )


def _read_unless_binary(path: str) -> bytes | None:
    with file_errors("read", path), open(path, "rb", buffering=0) as file:
        head = file.read(_SNIFFED_BYTES)
        if head.startswith(b"%PDF-") or (b"\0" in head and not head.startswith(_WIDE_TEXT_MARKS)):
            return None
        check_size(os.fstat(file.fileno()).st_size, path)
        return head + file.readall()


def _display_name(path: str) -> str:
    return os.fsencode(path.replace(os.sep, "/")).decode(errors="replace")
