"""Counts the text in files, folders and globs."""

import codecs
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from token_budget.core.errors import FileError, LimitError
from token_budget.core.progress import checkpoint
from token_budget.core.tally import TextCounter
from token_budget.counting.globs import EVERYTHING, Glob, parse_glob
from token_budget.counting.ignore_rules import IgnoreRules, rules_above
from token_budget.runtime.files import file_errors, read_text
from token_budget.runtime.workspace import Workspace

MAX_FILES = 100_000
MAX_ENTRIES = 1_000_000
_SNIFFED_BYTES = 8_000
_WIDE_TEXT_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)


@dataclass(frozen=True)
class FileCounts:
    files: list[tuple[str, int]]
    """Each file's path, relative to the project if it is inside, and its tokens. Largest first."""
    skipped: dict[str, int]
    """How many entries were left out, by reason."""

    @property
    def tokens(self) -> int:
        return sum(tokens for _, tokens in self.files)


def count_files(patterns: Sequence[str], counter: TextCounter, workspace: Workspace) -> FileCounts:
    """Count each text file once. What is named outright is counted even if git ignores it."""
    search = _Search(workspace)
    for pattern in patterns:
        search.add(pattern)
    skipped = Counter(reason for path, reason in search.skipped.items() if path not in search.found)
    project = workspace.resolve(".")
    files = []
    for done, path in enumerate(search.found):
        checkpoint(f"Counted {done:,} of {len(search.found):,} files")
        try:
            text = _text_of(path)
        except (FileError, LimitError) as error:
            if path in search.named:
                raise
            skipped["too_large" if isinstance(error, LimitError) else "unreadable"] += 1
            continue
        if text is None:
            skipped["binary"] += 1
        else:
            files.append((_display_name(path, project), counter.count([text])[0]))
    return FileCounts(sorted(files, key=lambda file: (-file[1], file[0])), dict(sorted(skipped.items())))


class _Search:
    """Finds the files before any is read, so that too many are refused at once. Its paths are resolved."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._entries = 0
        self._matches = 0
        self.found: set[Path] = set()
        self.named: set[Path] = set()
        self.skipped: dict[Path, str] = {}

    def add(self, pattern: str) -> None:
        if not pattern.strip():
            raise FileError("A path in `files` is empty. Use '.' for the whole project.")
        # A name such as `[id].tsx` is itself before it is a glob.
        if not os.path.lexists(self._workspace.resolve(pattern)) and (parsed := parse_glob(pattern)):
            start, matches_before = self._workspace.allowed(Path(parsed[0])), self._matches
            if os.path.isdir(start):  # noqa: PTH112  Path.is_dir can raise.
                self._walk(start, parsed[1])
            if self._matches == matches_before:
                raise FileError(
                    f"No file matches {pattern[:200]!r} in {start}. "
                    "Use **/ to search subfolders, and name any folder that git ignores."
                )
            return
        path = self._workspace.allowed(pattern)
        with file_errors("read", path):
            path.stat()
        if path.is_dir():
            self._walk(path, EVERYTHING)
        else:
            self.named.add(path)
            self._take(path)

    def _walk(self, start: Path, glob: Glob) -> None:
        pending = [(start, glob, rules_above(start, self._workspace))]
        while pending:
            folder, glob, rules = pending.pop()
            checkpoint(f"Found {len(self.found):,} files")
            rules = rules.inside(folder, self._workspace)
            for entry in self._list(folder):
                rest = glob.after(entry.name)
                if not rest.possible or entry.name == ".git":
                    continue
                path = folder / entry.name
                if not entry.is_dir(follow_symlinks=False):
                    if rest.matched:
                        self._consider(path, entry, rules)
                elif rules.ignores(path, is_folder=True):
                    self._matches += rest.matched
                    self.skipped[path] = "git_ignored_folders"
                else:
                    pending.append((path, rest, rules))

    def _list(self, folder: Path) -> list[os.DirEntry[str]]:
        try:
            with os.scandir(folder) as listing:
                entries = list(islice(listing, MAX_ENTRIES + 1))
        except OSError:
            self.skipped[folder] = "unreadable"
            return []
        self._entries += len(entries)
        if self._entries > MAX_ENTRIES:
            raise LimitError(f"The folders hold more than the limit of {MAX_ENTRIES:,} entries. Name smaller ones.")
        return entries

    def _consider(self, path: Path, entry: os.DirEntry[str], rules: IgnoreRules) -> None:
        self._matches += 1
        target = self._workspace.resolve(path) if entry.is_symlink() else path
        if rules.ignores(path, is_folder=False):
            self.skipped[path] = "git_ignored"
        elif target != path and not self._workspace.allows(target):
            self.skipped[path] = "outside_roots"
        elif os.path.isfile(target):  # noqa: PTH113  Path.is_file can raise.
            self._take(target)
        else:
            # Like git, the walk follows no link to a folder, so it cannot loop.
            self.skipped[path] = "linked_folders" if os.path.isdir(target) else "not_regular"  # noqa: PTH112

    def _take(self, path: Path) -> None:
        self.found.add(path)
        if len(self.found) > MAX_FILES:
            raise LimitError(
                f"There are more than the limit of {MAX_FILES:,} files. Name fewer folders, or use a glob."
            )


def _text_of(path: Path) -> str | None:
    """None for a binary file. Line ends are made uniform, so that a checkout counts the same on every system."""
    with file_errors("read", path):
        if path.is_file():
            with path.open("rb") as file:
                head = file.read(_SNIFFED_BYTES)
            if head.startswith(b"%PDF-") or (b"\0" in head and not head.startswith(_WIDE_TEXT_MARKS)):
                return None
    return read_text(path).replace("\r\n", "\n").replace("\r", "\n")


def _display_name(path: Path, project: Path) -> str:
    name = path.relative_to(project) if path.is_relative_to(project) else path
    return os.fsencode(name.as_posix()).decode(errors="replace")
