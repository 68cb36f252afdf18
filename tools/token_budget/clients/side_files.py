"""The files that a client keeps beside a log."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from token_budget.clients.folders import listed
from token_budget.core.errors import FileError, InputError
from token_budget.core.markers import counted
from token_budget.core.progress import checkpoint
from token_budget.runtime.files import read_bytes
from token_budget.runtime.json_files import Document, parse_document

_LINES_NAMED = 5


@dataclass
class SideFiles:
    """Collects what goes wrong in reading, since a log is still of use without its side files."""

    log: Path | None
    problems: list[str] = field(default_factory=list)

    def read(self, path: Path, end_byte: int | None = None) -> Any:
        """The file's JSON, or None. A link is not followed: only the log's own path was checked against the roots."""
        if not os.path.lexists(path):
            return None
        checkpoint(f"Reading {path.name}")
        try:
            if self.log and not _is_free_of_links(path, self.log):
                raise FileError("It is a link.")
            document = parse_document(read_bytes(path)[:end_byte], "It")
        except (FileError, InputError) as error:
            self.problems.append(f"{path.name} was left out. {error}")
            return None
        self.note_torn_lines(document, path.name)
        return document.value

    def beside(self, name: str) -> Any:
        return self.read(self.log.with_name(name)) if self.log else None

    def matching(self, folder: Path, pattern: str) -> Iterator[tuple[Path, Any]]:
        return ((path, self.read(path)) for path in listed(folder, pattern) if path != self.log)

    def note_torn_lines(self, document: Document, name: str) -> None:
        if torn := document.torn_lines:
            numbers = ", ".join(map(str, torn[:_LINES_NAMED])) + (", …" if len(torn) > _LINES_NAMED else "")
            self.problems.append(f"Skipped {counted(len(torn), 'torn line')} of {name} (not JSON): line {numbers}.")

    def note_unread(self, unread: int, total: int, what: str) -> None:
        if unread * 2 > total:
            self.problems.insert(
                0,
                f"{unread:,} of the log's {total:,} {what} are of an unknown kind and went unread, so the figures "
                "are too low. It may be from another client, or a newer version.",
            )


def _is_free_of_links(path: Path, log: Path) -> bool:
    shared = os.path.commonpath([path, log])
    return Path(os.path.realpath(path)) == Path(os.path.realpath(shared), path.relative_to(shared))
