"""Tells whether the process that made a reservation is still running.

Each process locks one byte of a shared file, and the system drops that lock when the process ends. A process id would
not do: ids are reused, differ between containers, and outlive a killed process until its parent collects it.
"""

import os
import secrets
import sys
from contextlib import suppress
from pathlib import Path

# By process and file. Closing any descriptor of a file drops the process's locks on it, so these stay open.
_opened: dict[tuple[int, int, int], tuple[int, int]] = {}


def own_holder(path: Path) -> int | None:
    """This process's number. None where there are no such locks. Threads must call it one at a time."""
    with suppress(OSError):
        return _open(path)[1]
    return None


def is_gone(path: Path, holder: int) -> bool:
    """False also where that cannot be known."""
    with suppress(OSError):
        descriptor, own = _open(path)
        if holder != own:
            _lock(descriptor, holder, is_kept=False)
            return True
    return False


def _open(path: Path) -> tuple[int, int]:
    """The descriptor, and the byte that this process has locked."""
    with suppress(FileNotFoundError, KeyError):
        return _opened[_key(path.stat())]
    descriptor, holder = os.open(path, os.O_RDWR | os.O_CREAT, 0o600), secrets.randbits(62)
    try:
        _lock(descriptor, holder, is_kept=True)
    except OSError:
        os.close(descriptor)
        raise
    return _opened.setdefault(_key(os.fstat(descriptor)), (descriptor, holder))


def _key(file: os.stat_result) -> tuple[int, int, int]:
    return os.getpid(), file.st_dev, file.st_ino  # A forked child does not inherit its parent's locks.


def _lock(descriptor: int, byte: int, is_kept: bool) -> None:
    """Raises `OSError` if another process has that byte."""
    if sys.platform == "win32":
        raise OSError("Windows has no lockf.")
    import fcntl

    fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, byte)
    if not is_kept:
        fcntl.lockf(descriptor, fcntl.LOCK_UN, 1, byte)
