"""Reading and creating files, with the system's failures turned into our errors."""

import json
import os
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from token_budget.core.errors import FileError, LimitError

MAX_FILE_BYTES = 256 * 1024 * 1024


@contextmanager
def file_errors(action: str, path: Path | str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FileError(f"Cannot {action} {path}: {error.strerror or error}.") from None


def read_bytes(path: Path) -> bytes:
    """A regular file's content. Anything else is refused, since a pipe or a device may never end."""
    with file_errors("read", path):
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            kind = "a folder" if stat.S_ISDIR(status.st_mode) else "a pipe, socket or device"
            raise FileError(f"Cannot read {path}: it is {kind}, not a regular file.")
        check_size(status.st_size, path)
        return path.read_bytes()


def read_stream(standard_input: BinaryIO) -> bytes:
    data = standard_input.read(MAX_FILE_BYTES + 1)
    check_size(len(data), "Standard input")
    return data


def check_size(size_bytes: int, source: Path | str) -> None:
    if size_bytes > MAX_FILE_BYTES:
        raise LimitError(f"{source} is larger than the limit of {MAX_FILE_BYTES >> 20} MiB. Split it.")


def decode(data: bytes) -> str:
    """UTF-8, or whatever a byte-order mark says. A stray byte becomes U+FFFD."""
    return data.decode(json.detect_encoding(data), "replace")


def read_text(path: Path) -> str:
    return decode(read_bytes(path))


def make_private_folder(path: Path) -> Path:
    with file_errors("create", path):
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
    return path


def create_file(path: Path, data: bytes) -> None:
    """Create a file that only its owner can read, whole or not at all. An existing file is an error."""
    with file_errors("create", path), tempfile.TemporaryDirectory(dir=path.parent, prefix=".token-budget-") as folder:
        draft = Path(folder, "draft")
        draft.touch(mode=0o600)
        draft.write_bytes(data)
        try:
            os.link(draft, path)  # Unlike a rename, a link fails where the name is taken.
        except OSError:  # exFAT and many shared folders have no links. Claiming the name fails as well if it is taken.
            path.touch(mode=0o600, exist_ok=False)
            draft.replace(path)
