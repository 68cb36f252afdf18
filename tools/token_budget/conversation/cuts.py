"""A cut, remembered so that later requests start the same way: in memory and, for a named conversation, on disk."""

import base64
import hashlib
import json
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

from token_budget.conversation.tracking import TrackedMessage
from token_budget.core.transcript import Json
from token_budget.runtime.workspace import Workspace
from token_budget.store.project_files import ProjectFiles

MAX_CUTS = 4
"""Earlier cuts still serve a history that was rewound, and a subagent that shares its parent's name."""

_FILE = "compactor-1.json"
_BYTES_KEY = "$bytes"


@dataclass(frozen=True)
class Cut:
    """What is sent in place of the first `covered` messages of a history."""

    covered: int
    origins: list[int]
    """For each message to send, its index in the history, or -1 if it has none."""
    written: list[Json | None]
    """For each, its JSON, or None where the history's own message is sent."""
    digest: str = ""
    """Of the history that the cut was made from."""

    @cached_property
    def _kept(self) -> set[int]:
        return {origin for origin, raw in zip(self.origins, self.written, strict=True) if raw is None}

    def digest_of(self, tracked: Sequence[TrackedMessage], pinned: Collection[int]) -> str:
        """Instructions that were kept may change, as with a date in them. A new pin on what was cut voids the cut."""
        fingerprints = (
            b"" if each.message.role == "system" and index in self._kept else each.fingerprint
            for index, each in enumerate(tracked[: self.covered])
        )
        pinned_but_cut = sorted(index for index in pinned if index < self.covered and index not in self._kept)
        return hashlib.sha256(b",".join((*fingerprints, str(pinned_but_cut).encode()))).hexdigest()

    def applies_to(self, tracked: Sequence[TrackedMessage], pinned: Collection[int]) -> bool:
        return self.covered <= len(tracked) and self.digest == self.digest_of(tracked, pinned)


def make_cut(
    origins: Sequence[int], written: Sequence[Json | None], tracked: Sequence[TrackedMessage], pinned: Collection[int]
) -> Cut:
    """The untouched end of the history is left out, so that the caller may still edit or take back its last turns."""
    covered, length = len(tracked), len(origins)
    while length and written[length - 1] is None and origins[length - 1] == covered - 1:
        covered, length = covered - 1, length - 1
    cut = Cut(covered, list(origins[:length]), list(written[:length]))
    return Cut(covered, cut.origins, cut.written, cut.digest_of(tracked, pinned))


class CutRecord:
    """All that another process needs in order to carry a conversation on. Without a workspace, it stays in memory."""

    def __init__(self, workspace: Workspace | None) -> None:
        self.cuts: list[Cut] = []
        """Newest first."""
        self.ceilings: dict[str, int] = {}
        """By model, the lower budget that holds since the provider refused a prompt as too long."""
        self.renewed_at = 0.0
        """When the archived texts that the conversation cites were last saved from expiry."""
        self._files = ProjectFiles(workspace, "state") if workspace else None
        self._content: bytes | None = None

    def add(self, cut: Cut) -> None:
        self.cuts = [cut, *self.cuts][:MAX_CUTS]
        self.save()

    def save(self) -> None:
        if self._files:
            cuts = [{each.name: getattr(cut, each.name) for each in fields(cut)} for cut in self.cuts]
            record = {"cuts": cuts, "ceilings": self.ceilings, "renewed_at": self.renewed_at}
            content = json.dumps(record, default=_encoded).encode()
            self._files.write(_FILE, content)
            self._content = content

    def refresh(self) -> None:
        """Take up what another process has saved. The caller has the whole history, so a damaged file costs one cut."""
        if not self._files or (content := self._files.read(_FILE)) is None or content == self._content:
            return
        self._content = content
        with suppress(ValueError, TypeError, KeyError):
            record = json.loads(content, object_hook=_decoded)
            cuts = [Cut(**cut) for cut in record["cuts"]]
            self.cuts, self.ceilings, self.renewed_at = cuts, record["ceilings"], record["renewed_at"]


def _encoded(value: Any) -> Any:
    """Google's and Amazon's SDKs hold images and signatures as bytes."""
    return {_BYTES_KEY: base64.b64encode(value).decode()} if isinstance(value, bytes) else str(value)


def _decoded(value: Json) -> Any:
    return base64.b64decode(value[_BYTES_KEY]) if _BYTES_KEY in value else value
