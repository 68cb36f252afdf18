"""Writes a compacted history as a new Claude Code conversation."""

import uuid
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

from token_budget.clients.claude_code.log import attached_blocks
from token_budget.clients.fields import as_blocks
from token_budget.clients.folders import claude_folder, claude_home
from token_budget.clients.locating import project_of
from token_budget.clients.log import ClientLog
from token_budget.core.errors import InputError
from token_budget.core.json_text import encode_json
from token_budget.core.transcript import Json
from token_budget.runtime.files import create_file, make_private_folder
from token_budget.runtime.workspace import Workspace

# The original was billed for these replies, and its prompt sizes would set off the client's own compaction.
_NO_USAGE = {"input_tokens": 0, "cache_creation_input_tokens": 0, "cache_read_input_tokens": 0, "output_tokens": 0}


def write_resumable(log_path: Path, log: ClientLog, messages: Sequence[Json], workspace: Workspace) -> Path:
    """Create `<id>.jsonl` where `claude --resume <id>` looks: beside the log, or in the project's folder."""
    if log.client != "claude-code":
        raise InputError(
            f"Only Claude Code can resume a compacted conversation, and {log_path} is a log of {log.client}."
        )
    session_id, project = str(uuid.uuid4()), project_of(workspace)
    newest = next((record for record in reversed(log.records) if "cwd" in record), {})
    shared = {"isSidechain": False, "sessionId": session_id}
    shared |= {name: newest[name] for name in ("cwd", "userType", "version", "gitBranch") if name in newest}
    folder = log_path.parent
    if folder.parent != workspace.resolve(claude_home() / "projects"):
        folder, shared["cwd"] = claude_folder(project), str(project)

    lines, parent, now = [], None, datetime.now(UTC)
    for age, body in enumerate(_bodies(log, messages), -len(messages)):
        written = (now + timedelta(milliseconds=age)).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        line = {**body, **shared, "parentUuid": parent, "uuid": str(uuid.uuid4()), "timestamp": written}
        lines.append(line)
        parent = line["uuid"]
    title = {"type": "custom-title", "customTitle": f"Compacted from {log_path.stem[:8]}", "sessionId": session_id}
    lines.append({**title, "compactedFrom": log_path.stem})  # The spend and the cap carry on from there.
    path = make_private_folder(folder) / f"{session_id}.jsonl"
    create_file(path, b"".join(encode_json(line) + b"\n" for line in lines))
    return path


def _bodies(log: ClientLog, messages: Sequence[Json]) -> Iterator[Json]:
    """An attachment that survived goes back as one, or the client would announce its skills and tools again."""
    attachments = {encode_json(blocks): record for record in log.records if (blocks := attached_blocks(record))}
    for message in messages:
        if message["role"] == "assistant":
            yield {"type": "assistant", "message": _reply(message, log.model)}
        elif record := attachments.get(encode_json(message["content"])):
            yield record
        else:
            yield {"type": "user", "message": {"role": "user", "content": message["content"]}}


def _reply(message: Json, model: str | None) -> Json:
    blocks = as_blocks(message["content"])
    return {
        "id": f"msg_{uuid.uuid4().hex}",
        "type": "message",
        "role": "assistant",
        "model": model or "<synthetic>",
        "content": blocks,
        "stop_reason": "tool_use" if any(block.get("type") == "tool_use" for block in blocks) else "end_turn",
        "stop_sequence": None,
        "usage": _NO_USAGE,
    }
