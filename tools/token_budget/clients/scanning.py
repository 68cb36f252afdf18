"""Brings one log's bill up to date, reading only what was appended where the client appends."""

import sqlite3
import sys
import threading
import zlib
from io import BufferedIOBase
from pathlib import Path

from msgspec import msgpack

from token_budget.clients import folders
from token_budget.clients.bill import Bill, parsed_line
from token_budget.clients.claude_code.billing import ClaudeBill
from token_budget.clients.codex.billing import CodexBill
from token_budget.clients.fields import as_name, as_object
from token_budget.clients.gemini_cli import GeminiBill
from token_budget.clients.listing import FoundLog
from token_budget.clients.opencode.billing import opencode_bill
from token_budget.clients.opencode.storage import read_session
from token_budget.clients.qwen_code import QwenBill
from token_budget.core.errors import FileError, TokenBudgetError

_CHUNK_BYTES = 1 << 19
_TAIL_BYTES = 512

unpack = msgpack.Decoder(Bill | ClaudeBill | CodexBill | GeminiBill | QwenBill).decode
pack = msgpack.Encoder().encode


class _Buffer(threading.local):
    """Fresh memory for each chunk would cost more in page faults than the reading does."""

    def __init__(self) -> None:
        self.chunk = bytearray(_CHUNK_BYTES)


_buffer = _Buffer()


def scan(log: FoundLog, packed: bytes | None) -> bytes | str:
    """The packed bill, given the earlier one if any; or else why the log cannot be read."""
    earlier = unpack(packed) if packed else None
    try:
        bill = _scan(log, earlier)
    except (OSError, sqlite3.Error, TokenBudgetError) as error:
        return f"{log.path} was left out: {getattr(error, 'strerror', None) or error}"
    if earlier and bill is not earlier:  # What was spent stays spent, even if the client has dropped its lines.
        bill.replies = earlier.replies | bill.replies
    for reply in bill.replies.values():
        reply.at = reply.at or log.modified
    bill.conversation = bill.conversation or as_name(Path(log.path).stem)
    try:
        return pack(bill)
    except UnicodeEncodeError:
        return f"{log.path} was left out: an id or a name in it is not valid Unicode"


def _scan(log: FoundLog, earlier: Bill | None) -> Bill:
    path = Path(log.path)
    if log.client == "opencode":
        return opencode_bill(read_session(log.path))
    if log.client == "cline":
        return _cline_bill(path)
    if log.path.endswith(".zst"):
        return _compressed_rollout_bill(path)
    if log.path.endswith(".json"):
        bill = _empty_bill(log, path)
        bill.add(_whole(path))
        return bill
    with path.open("rb") as file:
        has_only_grown = earlier and _tail_checksum(file, earlier.read_bytes) == earlier.tail_checksum
        bill = earlier if earlier and has_only_grown else _empty_bill(log, path)
        _read_on(bill, file)
        bill.tail_checksum = _tail_checksum(file, bill.read_bytes)
    return bill


def _compressed_rollout_bill(path: Path) -> Bill:
    """Codex can compress the rollouts that are over a week old."""
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd

    bill = CodexBill()
    try:
        with zstd.open(path) as file:
            _read_on(bill, file)
    except (zstd.ZstdError, EOFError) as error:
        raise FileError(str(error)) from None
    return bill


def _empty_bill(log: FoundLog, path: Path) -> Bill:
    if log.client == "claude-code":
        name, parts = as_name(path.stem), path.parts
        if "subagents" in parts[-4:]:
            parent = as_name(parts[-2 - parts[::-1].index("subagents")])
            return ClaudeBill(f"{parent}/{name}", parent, subagent=name)
        return ClaudeBill(name, subagent=name if name.startswith("agent-") else None)
    if log.client == "gemini-cli":
        chats = path.parent if path.parent.name == "chats" else path.parent.parent
        folder = folders.head_of(chats.with_name(".project_root")).strip() or chats.parent.name
        return GeminiBill(parent="" if chats == path.parent else as_name(path.parent.name), folder=as_name(folder))
    return CodexBill() if log.client == "codex" else QwenBill()


def _cline_bill(path: Path) -> Bill:
    """Cline rewrites its files whole."""
    # These bring in the readers of whole conversations, which are slow to import.
    from token_budget.clients.cline.session import session_bill
    from token_budget.clients.cline.task import task_bill
    from token_budget.clients.side_files import SideFiles

    session_id, name = as_name(path.parent.name), as_name(path.name.removesuffix(folders.CLINE_SESSION_SUFFIX))
    if path.name.endswith(folders.CLINE_SESSION_SUFFIX):
        bill = session_bill(_whole(path), None if name == session_id else name)
        bill.conversation, bill.parent = (name, "") if name == session_id else (f"{session_id}/{name}", session_id)
        bill.folder = as_name(folders.field_in_head(folders.cline_manifest(path), "cwd"))
        return bill
    files = SideFiles(path)
    bill = task_bill(files)
    if files.problems and not bill.replies:
        raise FileError("it is not JSON, or is being written")
    bill.conversation = session_id
    bill.folder = as_name(folders.cline_task_folder(path.with_name(folders.CLINE_TASK_NAME)))
    return bill


def _whole(path: Path) -> dict[str, object]:
    if not (body := as_object(parsed_line(path.read_bytes()))):
        raise FileError("it is not a JSON object, or is being written")
    return body


def _read_on(bill: Bill, file: BufferedIOBase) -> None:
    """In chunks, so that memory does not grow with the log. A last line that is half written waits for next time."""
    file.seek(bill.read_bytes)
    chunk = _buffer.chunk
    while size := file.readinto(chunk):
        end = chunk.rfind(b"\n", 0, size) + 1
        bill.add_lines(chunk, end)
        bill.read_bytes += end
        if end == size:
            continue
        last = chunk[end:size] + file.readline()
        if not last.endswith(b"\n") and parsed_line(last) is None:
            break
        bill.add_lines(last, len(last))
        bill.read_bytes += len(last)


def _tail_checksum(file: BufferedIOBase, end: int) -> int:
    start = file.seek(max(0, end - _TAIL_BYTES))
    return zlib.crc32(file.read(end - start))
