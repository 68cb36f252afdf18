"""A cut, remembered so that later requests start the same way: in memory and, for a named conversation, on disk."""

import base64
import hashlib
import json
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

from token_budget.conversation.tracking import TrackedMessage
from token_budget.core.draft import ADDED
from token_budget.core.transcript import Json, Message
from token_budget.formats.cache_markers import comparable
from token_budget.formats.sdk_objects import same
from token_budget.runtime.secret_files import secret_read_by
from token_budget.runtime.workspace import Workspace
from token_budget.store.project_files import ProjectFiles

_LATEST_CUTS = 4
"""Earlier cuts still serve a history that was rewound."""
_MAX_BRANCHES = 24

_FILE = "compactor-1.json"
_BYTES_KEY = "$bytes"
_ONLY_A_MARKER = re.compile(r"\[[^\]\n]* cut\b[^\]\n]*\]")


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
    holds_secret: bool = False
    """It repeats text from a secret file, and so is never written to disk."""
    branch: str = ""
    """Shared with the cuts that it builds on. Subagents that run under their parent's name each have their own."""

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
    sent: Sequence[Message],
    origins: Sequence[int],
    tracked: Sequence[TrackedMessage],
    pinned: Collection[int],
    branch: str,
) -> Cut:
    """The untouched end of the history is left out, so that the caller may still edit or take back its last turns."""
    written = [
        None if origin != ADDED and _is_unchanged(message.raw, tracked[origin].message.raw) else message.raw
        for message, origin in zip(sent, origins, strict=True)
    ]
    covered, length = len(tracked), len(origins)
    while length and written[length - 1] is None and origins[length - 1] == covered - 1:
        covered, length = covered - 1, length - 1
    cut = Cut(covered, list(origins[:length]), written[:length])
    digest = cut.digest_of(tracked, pinned)
    return replace(cut, digest=digest, holds_secret=_repeats_secret(sent[:length], written), branch=branch or digest)


def _is_unchanged(raw: Json, original: Json) -> bool:
    return raw is original or same(comparable(raw), comparable(original))


def _repeats_secret(sent: Sequence[Message], written: Sequence[Json | None]) -> bool:
    results = {
        part.call_id
        for message, raw in zip(sent, written, strict=False)
        for part in message.parts
        if raw and part.kind == "result" and not _ONLY_A_MARKER.fullmatch(part.text)
    }
    calls = (part for message in sent for part in message.parts if part.kind == "call" and part.call_id in results)
    return any(secret_read_by(call.arguments or call.text) for call in calls)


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
        """Keeps the latest few cuts, and the last of each other branch."""
        cuts = [cut, *self.cuts]
        kept = cuts[:_LATEST_CUTS]
        branches = {each.branch for each in kept}
        for older in cuts[_LATEST_CUTS:]:
            if older.branch not in branches and len(branches) < _MAX_BRANCHES:
                branches.add(older.branch)
                kept.append(older)
        self.cuts = kept
        self.save()

    def save(self) -> None:
        if self._files:
            public = (cut for cut in self.cuts if not cut.holds_secret)
            cuts = [{each.name: getattr(cut, each.name) for each in fields(cut)} for cut in public]
            record = {"cuts": cuts, "ceilings": self.ceilings, "renewed_at": self.renewed_at}
            content = json.dumps(record, default=_encoded).encode()
            self._files.write(_FILE, content)
            self._content = content

    def refresh(self) -> None:
        """Take up what another process has saved. The caller has the whole history, so a damaged file costs one cut."""
        if not self._files or (content := self._files.read(_FILE)) == self._content:
            return
        self._content = content
        if content is None:  # Purged or expired, and so is the archived text that the cuts' markers point to.
            self.cuts, self.ceilings, self.renewed_at = [], {}, 0.0
            return
        with suppress(ValueError, TypeError, KeyError):
            record = json.loads(content, object_hook=_decoded)
            cuts = [Cut(**cut) for cut in record["cuts"]]
            self.cuts, self.ceilings, self.renewed_at = cuts, record["ceilings"], record["renewed_at"]


def _encoded(value: Any) -> Any:
    """Google's and Amazon's SDKs hold images and signatures as bytes."""
    return {_BYTES_KEY: base64.b64encode(value).decode()} if isinstance(value, bytes) else str(value)


def _decoded(value: Json) -> Any:
    return base64.b64decode(value[_BYTES_KEY]) if _BYTES_KEY in value else value
