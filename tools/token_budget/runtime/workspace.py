"""Where a call runs: its project, the paths that it may touch, and where state is kept."""

import hashlib
import os
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import platformdirs

from token_budget.core.errors import FileError
from token_budget.runtime.repository import repository_of

if TYPE_CHECKING:
    from token_budget.runtime.config import Config


def opaque_name(text: str) -> str:
    """Stands for a path or an id in the data folder, and tells nothing about it."""
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:24]


def default_data_folder() -> Path:
    return Path(os.environ.get("TOKEN_BUDGET_HOME") or platformdirs.user_data_dir("token-budget", False)).expanduser()


def working_directory() -> Path:
    try:
        return Path.cwd()
    except OSError:
        raise FileError("The working directory no longer exists. Start in another folder.") from None


def _is_within(path: Path, folder: Path) -> bool:
    """`Path.is_relative_to` builds a path for each parent, and this runs several times in every call."""
    return f"{os.path.normcase(path)}{os.sep}".startswith(os.path.normcase(folder).rstrip(os.sep) + os.sep)


@dataclass(frozen=True)
class Workspace:
    """The defaults suit a program that calls the Python API: any path, and no archive."""

    project: Path = field(default_factory=working_directory)
    """Relative paths start here, and client logs belong to it. What is stored belongs to its repository."""
    data_folder: Path = field(default_factory=default_data_folder)
    roots: tuple[Path, ...] | None = None
    """If given, only paths below these and the output folder are allowed, and no text of secret files is returned."""
    archive: bool = False
    """Whether what compaction removes is kept for `recall`."""
    standard_input: BinaryIO | None = None
    """What the transcript `-` reads. Only the command line has one."""
    conversation: str | None = None
    """Where it is known, the conversation that stores and searches the archive. No other finds its text."""
    client_conversation: str | None = None
    """The conversation of the client that is calling. A search also reaches what that client's plugin stored."""

    @property
    def config_path(self) -> Path:
        return self.data_folder / "config.toml"

    @cached_property
    def config(self) -> "Config":
        from token_budget.runtime.config import Config, load_config  # Most hook calls need neither it nor Pydantic.

        return load_config(self.config_path) if os.path.lexists(self.config_path) else Config()

    @cached_property
    def repository(self) -> Path:
        """What identifies the project in the data folder, from any of its subfolders and worktrees."""
        return repository_of(self.resolve("."))

    @property
    def projects_folder(self) -> Path:
        return self.data_folder / "project-files"

    @property
    def project_folder(self) -> Path:
        return self.projects_folder / opaque_name(str(self.repository))

    @property
    def conversation_folder(self) -> Path:
        return self.project_folder / ("shared" if self.conversation is None else opaque_name(self.conversation))

    @property
    def output_folder(self) -> Path:
        return self.conversation_folder / "output"

    @property
    def unowned_output_folder(self) -> Path:
        """Where version 0.1 put every project's compacted files, which it promised to keep."""
        return self.data_folder / "output"

    @property
    def archiving(self) -> bool:
        return self.archive and self.config.archive.enabled

    def resolve(self, path: str | Path) -> Path:
        """An absolute path with its links resolved, whether or not it is allowed."""
        try:
            return Path(os.path.realpath(self.project / Path(path).expanduser()))
        except (ValueError, RuntimeError, OSError) as error:
            raise FileError(f"{str(path)[:200]!r} is not a usable path: {error}.") from None

    def is_in_data_folder(self, resolved: Path) -> bool:
        return _is_within(resolved, self._resolved_data_folder)

    def allows(self, resolved: Path) -> bool:
        if self.roots is None:
            return True
        if self.is_in_data_folder(resolved) and resolved != (data_folder := self._resolved_data_folder):
            # These rules hold even below a root, as when the root is the home folder.
            name, *below = resolved.relative_to(data_folder).parts
            if name.lower() == self.projects_folder.name:
                return resolved.is_relative_to(data_folder / self.output_folder.relative_to(self.data_folder))
            if name.lower() == self.unowned_output_folder.name:
                return bool(below)  # Their names are random, so only those who were given one can read it.
            if ".sqlite3" in name.lower():
                return False
        return any(_is_within(resolved, root) for root in self._resolved_roots)

    def allowed(self, path: str | Path) -> Path:
        """The resolved path, if it is below a root."""
        resolved = self.resolve(path)
        if self.allows(resolved):
            return resolved
        if self.is_in_data_folder(resolved):
            raise FileError(
                f"{resolved} is outside the allowed roots: it is stored data, and not this project's output."
            )
        roots = ", ".join(map(str, self._resolved_roots)) or "none"
        raise FileError(f"{resolved} is outside the allowed roots ({roots}). Start the server with --root FOLDER.")

    def quotable(self, path: str | Path) -> Path:
        """Like `allowed`, for a file whose text may end up in a reply."""
        resolved = self.allowed(path)
        if self.roots is None:
            return resolved
        from token_budget.runtime.secret_files import is_secret_path  # Its patterns take a while to compile.

        if self._is_config(resolved) or any(map(is_secret_path, {resolved, self.project / path})):
            raise FileError(f"{path} is a kind of file that holds secrets, so its text is not returned.")
        return resolved

    def _is_config(self, resolved: Path) -> bool:
        """The config file may hold a summarizer's key. So may its copies, and the file that it links to."""
        if resolved.parent == self._resolved_data_folder and self.config_path.name in resolved.name.lower():
            return True
        return os.path.islink(self.config_path) and resolved == self.resolve(self.config_path)  # noqa: PTH114

    @cached_property
    def _resolved_data_folder(self) -> Path:
        return self.resolve(self.data_folder)

    @cached_property
    def _resolved_roots(self) -> tuple[Path, ...]:
        return tuple(map(self.resolve, self.roots or ()))
