"""Reading and creating files, with the system's failures turned into our errors."""

import json
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from token_budget.core.errors import FileError, LimitError

MAX_FILE_BYTES = 256 * 1024 * 1024
_DETECTED_BYTES = 200_000


@contextmanager
def file_errors(action: str, path: Path | str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FileError(f"Cannot {action} {path}: {error.strerror or error}.") from None


def check_regular_file(path: Path) -> int:
    """Returns its size in bytes. Anything else is refused, since a pipe or a device may never end."""
    with file_errors("read", path):
        status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        kind = "a folder" if stat.S_ISDIR(status.st_mode) else "a pipe, socket or device"
        raise FileError(f"Cannot read {path}: it is {kind}, not a regular file.")
    return status.st_size


def read_bytes(path: Path) -> bytes:
    check_size(check_regular_file(path), path)
    with file_errors("read", path):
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


def encoding_problem(data: bytes, *, guess: bool = True) -> str | None:
    """If `decode` loses characters, a sentence that says so, to follow the data's name. It may guess the encoding.

    A guess is only named, never used: detectors take a UTF-8 log with one stray byte for another encoding.
    """
    try:
        data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        problem = f"is not valid {error.encoding.upper()} at byte {error.start:,}, so some characters are lost."
        if guess and (likely := _likely_encoding(data, error.start)):
            name = "Shift-JIS" if likely == "CP932" else likely
            return f"{problem} If it is {name}, convert it with `iconv -f {likely} -t UTF-8`."
        return problem
    return None


def _likely_encoding(data: bytes, first_bad_byte: int) -> str | None:
    import chardet

    # Among many plain lines, the detector overlooks the few that tell.
    start = data.rfind(b"\n", 0, first_bad_byte) + 1
    lines = (line for line in data[start : start + _DETECTED_BYTES].splitlines() if not line.isascii())
    likely = chardet.detect(b"\n".join(lines), encoding_era=chardet.EncodingEra.MODERN_WEB)["encoding"]
    if not likely or likely.lower().startswith(("utf", "ascii")):
        return None
    return likely


def read_text(path: Path) -> str:
    return decode(read_bytes(path))


def make_private_folder(path: Path) -> Path:
    """Any folders that are missing above it are made private too, which `mkdir(parents=True)` would not do."""
    with file_errors("create", path):
        if not path.parent.exists():
            make_private_folder(path.parent)
        path.mkdir(mode=0o700, exist_ok=True)
    return path


def create_file(path: Path, data: bytes) -> None:
    """Create a file that only its owner can read, whole or not at all. An existing file is an error."""
    with _draft(path, data) as draft:
        try:
            os.link(draft, path)  # Unlike a rename, a link fails where the name is taken.
        except OSError:  # exFAT and many shared folders have no links. Claiming the name fails as well if it is taken.
            path.touch(mode=0o600, exist_ok=False)
            draft.replace(path)


def replace_file(path: Path, data: bytes) -> None:
    """Write a file that only its owner can read. A reader sees the old content or the new, never a part."""
    with _draft(path, data) as draft:
        draft.replace(path)


@contextmanager
def _draft(path: Path, data: bytes) -> Iterator[Path]:
    draft = path.with_name(f".token-budget-{os.urandom(8).hex()}")
    with file_errors("create", path):
        draft.touch(mode=0o600, exist_ok=False)
        try:
            draft.write_bytes(data)
            yield draft
        finally:
            draft.unlink(missing_ok=True)
