"""The text that compaction removed, kept by handle for the project and the conversation that it came from."""

import json
import os
import re
import sqlite3
import time
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from token_budget.core.errors import FileError, InputError, LimitError
from token_budget.runtime.files import file_errors
from token_budget.runtime.workspace import Workspace, opaque_name
from token_budget.store.archive_file import (
    Incoming,
    add_texts,
    expire_before,
    open_archive,
    read_pack,
    scope_id_of,
    shrink_to,
)
from token_budget.store.archive_index import clear_backlog
from token_budget.store.database import snapshot, transaction
from token_budget.store.project_files import DAY_SECONDS

if TYPE_CHECKING:
    from token_budget.runtime.config import ArchiveSettings

_MEGABYTE = 1_000_000
_RENEWAL_SHARE = 0.01  # A cited text younger than this share of the age limit is not worth a write.
_CITED_HANDLE = re.compile(r"r[0-9]{12}\b")  # Without a `\b` in front, `re` can skip ahead to each `r`.


@dataclass(frozen=True)
class Span:
    handle: str
    text: str


class _Row(NamedTuple):
    id: int
    conversation: str
    handle: str
    crc32: int
    stored_at: float
    state: str
    pack_id: int
    start: int
    size_bytes: int


_SELECT_ROWS = f"SELECT spans.{', '.join(_Row._fields)} FROM spans CROSS JOIN scopes ON scopes.id = scope_id"


class Archive:
    """Makes no file until something is stored. Safe to use from several threads and processes."""

    def __init__(self, workspace: Workspace) -> None:
        self.path = workspace.data_folder / "archive.sqlite3"
        self.owner = "project" if workspace.conversation is None else "conversation"
        self._workspace = workspace
        self._conversation = "" if workspace.conversation is None else opaque_name(workspace.conversation)
        self._searched = {self._conversation}
        if workspace.client_conversation:
            self._searched.add(opaque_name(workspace.client_conversation))

    def store(self, spans: Collection[tuple[str, str]]) -> None:
        """Keep each text under the handle before it: all or none, and on disk on return. Older spans make room."""
        if not spans:
            return
        if not self._settings.enabled:
            raise InputError(f"The archive is off. Set archive.enabled = true in {self._workspace.config_path}.")
        now = time.time()
        encoded = ((handle, text.encode(errors="surrogatepass")) for handle, text in dict.fromkeys(spans))
        texts = [Incoming(handle, zlib.crc32(text), now, text) for handle, text in encoded]
        if sum(len(text.text) for text in texts) > self._max_bytes:
            raise self._too_large(texts)
        with self._open() as database, transaction(database):
            self._add(database, texts, now)

    def fetch(self, handle: str) -> Span:
        """The span, or an error that says why it is gone. Texts that share a handle are HANDLE.1, HANDLE.2, etc."""
        if not self._exists():
            raise self._not_found(handle)
        with self._open() as database:
            with snapshot(database):
                named = self._named_rows(database, handle.partition(".")[0])
                if not named:
                    raise self._not_found(handle)
                if handle not in named:
                    choices = " or ".join(named)
                    raise InputError(f"Texts that differ may share a handle. Ask for {choices}, oldest first.")
                row = named[handle]
                if row.state != "kept" or row.stored_at < self._oldest():
                    raise InputError(f"{handle} {self._fate(row.state)}. Read or run its source again.")
                span = Span(handle, self._text(database, row).decode(errors="surrogatepass"))
            with suppress(sqlite3.OperationalError):  # A full or read-only disk must not cost the reader the text.
                database.execute("UPDATE spans SET stored_at = ? WHERE id = ?", (time.time(), row.id))
        return span

    def search(self, terms: Sequence[str]) -> list[Span]:
        """This conversation's texts that hold the most and the rarest terms, in any letter case, best first.

        Of a long text, the lines far from any match come back empty.
        """
        from token_budget.store.archive_search import only_lines_in, search  # NumPy is slow to import.

        if not self._exists():
            return []
        self.index_new_text()
        with self._open() as database, snapshot(database):
            scopes = database.execute(
                "SELECT id FROM scopes WHERE project = ? AND conversation IN (SELECT value FROM json_each(?))",
                (self._project, json.dumps(list(self._searched))),
            )
            found = []
            for span_id, ranges in search(database, [scope_id for (scope_id,) in scopes], terms).items():
                row = _Row(*database.execute(f"{_SELECT_ROWS} WHERE spans.id = ?", (span_id,)).fetchone())
                if row.stored_at >= self._oldest():
                    named = self._named_rows(database, row.handle)
                    name = next(name for name, other in named.items() if other.crc32 == row.crc32)
                    text = only_lines_in(self._text(database, row), ranges)
                    found.append(Span(name, text.decode(errors="surrogatepass")))
        return found

    def renew(self, citing_text: str, just_stored: Collection[str] = ()) -> None:
        """Renew the handles that a text cites, and those that their texts cite in turn.

        A named conversation gets its own copy of each, so that a fork of it can still fetch and search them.
        """
        pending = set(_CITED_HANDLE.findall(citing_text)).difference(just_stored)
        if not pending or not self._settings.enabled or not self._exists():
            return
        with self._open() as database, transaction(database):
            now, seen, copies = time.time(), set(pending), []
            fresh_since = now - (now - self._oldest()) * _RENEWAL_SHARE
            while pending:
                for row in self._best_rows(self._rows(database, pending.pop())):
                    is_ours = not self._conversation or row.conversation == self._conversation
                    if row.state != "kept" or (is_ours and row.stored_at > fresh_since):
                        continue
                    text = read_pack(database, row.pack_id, row.start, row.size_bytes)
                    if is_ours:
                        database.execute("UPDATE spans SET stored_at = ? WHERE id = ?", (now, row.id))
                    else:
                        copies.append(Incoming(row.handle, row.crc32, now, text))
                    pending |= (cited := set(_CITED_HANDLE.findall(text.decode(errors="replace"))) - seen)
                    seen |= cited
            if copies:
                self._add(database, copies, now)

    def index_new_text(self) -> None:
        """Of every project. It only speeds up searches, so it neither fails nor waits for another process."""
        with suppress(FileError):
            if self._exists():
                with open_archive(self.path, timeout_seconds=0) as database:
                    clear_backlog(database)

    def erase_expired(self) -> None:
        """Of every project. If another process is using the file, this fails at once."""
        if self._exists():
            with open_archive(self.path, timeout_seconds=0) as database:
                expire_before(database, self._oldest())

    def purge(self, *, all_projects: bool = False) -> int:
        """Erase this project's texts, or every project's, from the disk. Returns how many there were."""
        if not self._exists():
            return 0
        chosen, values = "scope_id IN (SELECT id FROM scopes WHERE ? OR project = ?)", (all_projects, self._project)
        with open_archive(self.path) as database, transaction(database):
            database.execute(f"DELETE FROM packs WHERE {chosen}", values)
            return database.execute(
                f"UPDATE spans SET state = 'purged', pack_id = NULL WHERE state = 'kept' AND {chosen}", values
            ).rowcount

    @property
    def _settings(self) -> "ArchiveSettings":
        return self._workspace.config.archive

    @property
    def _project(self) -> bytes:
        return os.fsencode(self._workspace.repository)

    @property
    def _max_bytes(self) -> float:
        return self._settings.max_megabytes * _MEGABYTE

    def _oldest(self) -> float:
        return time.time() - self._settings.max_age_days * DAY_SECONDS

    def _exists(self) -> bool:
        with file_errors("read", self.path):
            return self.path.exists()

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        with open_archive(self.path) as database:
            with suppress(sqlite3.OperationalError):  # Expired text is refused even where it cannot be erased.
                expire_before(database, self._oldest())
            yield database

    def _rows(self, database: sqlite3.Connection, handle: str) -> list[_Row]:
        rows = database.execute(
            f"{_SELECT_ROWS} WHERE handle = ? AND project = ? ORDER BY spans.id", (handle, self._project)
        )
        return list(map(_Row._make, rows))

    def _best_rows(self, rows: list[_Row]) -> list[_Row]:
        """Several conversations may hold one text. For each text: a kept copy, ours if there is one."""
        ranked = sorted(rows, key=lambda row: (row.state == "kept", row.conversation in self._searched, row.stored_at))
        chosen = {row.crc32: row for row in ranked}
        return [chosen[crc32] for crc32 in dict.fromkeys(row.crc32 for row in rows)]

    def _named_rows(self, database: sqlite3.Connection, handle: str) -> dict[str, _Row]:
        """A named conversation may fetch its own texts and those of no conversation. Other callers may fetch any."""
        rows = self._rows(database, handle)
        rows = self._best_rows([r for r in rows if not self._conversation or r.conversation in {"", *self._searched}])
        return {f"{handle}.{number}" if len(rows) > 1 else handle: row for number, row in enumerate(rows, 1)}

    def _text(self, database: sqlite3.Connection, row: _Row) -> bytes:
        text = read_pack(database, row.pack_id, row.start, row.size_bytes)
        if zlib.crc32(text) != row.crc32:
            raise FileError(f"The text of {row.handle} in {self.path} is damaged. Run `token-budget purge`.")
        return text

    def _add(self, database: sqlite3.Connection, texts: list[Incoming], now: float) -> None:
        add_texts(database, scope_id_of(database, self._project, self._conversation), texts)
        if not shrink_to(database, self._max_bytes, spared_at=now):
            raise self._too_large(texts)

    def _not_found(self, handle: str) -> InputError:
        off = "" if self._settings.enabled else " The archive is off."
        remedy = "Check the handle, or search with query."
        return InputError(f"{handle} is not in this {self.owner}'s archive.{off} {remedy}")

    def _too_large(self, texts: list[Incoming]) -> LimitError:
        return LimitError(
            f"The removed text ({sum(len(text.text) for text in texts) / _MEGABYTE:,.2f} MB) and its index are more "
            f"than the archive holds ({self._settings.max_megabytes:g} MB). "
            f"Raise archive.max_megabytes in {self._workspace.config_path}."
        )

    def _fate(self, state: str) -> str:
        if state == "purged":
            return "was purged from the archive"
        if state == "evicted":
            return f"has expired: newer text filled the archive's {self._settings.max_megabytes:g} MB"
        return f"has expired: the archive keeps text for {self._settings.max_age_days:g} days"
