"""Where a call runs: its project, the paths that it may touch, and where state is kept."""

import os
import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import platformdirs

from token_budget.core.errors import FileError

if TYPE_CHECKING:
    from token_budget.runtime.config import Config

_SECRET_PATH = re.compile(
    r"/(?:\.env(?:\.(?!example$|sample$|template$)[^/]*)?|\.envrc|[._]netrc|\.npmrc|\.pypirc|\.pgpass|\.git-credentials"
    r"|\.htpasswd|id_(?:rsa|dsa|ecdsa|ed25519)(?:_sk)?|\.?credentials(?:\.json)?|secrets?\.(?:json|toml|ya?ml)"
    r"|[^/]*\.(?:env|pem|key|p12|pfx|jks|keystore|tfstate|tfvars)|\.docker/config\.json|\.kube/config|\.codex/auth\.json"
    r"|\.(?:ssh|gnupg|aws)/.*)$",
    re.IGNORECASE,
)


def default_data_folder() -> Path:
    return Path(os.environ.get("TOKEN_BUDGET_HOME") or platformdirs.user_data_dir("token-budget", False)).expanduser()


def working_directory() -> Path:
    try:
        return Path.cwd()
    except OSError:
        raise FileError("The working directory no longer exists. Start in another folder.") from None


@dataclass(frozen=True)
class Workspace:
    """The defaults suit a program that calls the Python API: any path, and no archive."""

    project: Path = field(default_factory=working_directory)
    """Relative paths start here, and handles and client logs belong to it."""
    data_folder: Path = field(default_factory=default_data_folder)
    roots: tuple[Path, ...] | None = None
    """If given, only paths below these and the output folder are allowed, and no text of secret files is returned."""
    archive: bool = False
    """Whether what compaction removes is kept for `recall`."""
    standard_input: BinaryIO | None = None
    """What the transcript `-` reads. Only the command line has one."""
    conversation: str | None = None
    """Where it is known, the conversation that stores and searches the archive. No other finds its text."""

    @property
    def config_path(self) -> Path:
        return self.data_folder / "config.toml"

    @cached_property
    def config(self) -> "Config":
        from token_budget.runtime.config import Config, load_config  # Most hook calls need neither it nor Pydantic.

        return load_config(self.config_path) if os.path.lexists(self.config_path) else Config()

    @property
    def output_folder(self) -> Path:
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

    def allows(self, resolved: Path) -> bool:
        return self.roots is None or any(map(resolved.is_relative_to, self._resolved_roots))

    def allowed(self, path: str | Path) -> Path:
        """The resolved path, if it is below a root."""
        resolved = self.resolve(path)
        if not self.allows(resolved):
            roots = ", ".join(map(str, self._resolved_roots))
            raise FileError(f"{resolved} is outside the allowed roots ({roots}). Start the server with --root FOLDER.")
        return resolved

    def quotable(self, path: str | Path) -> Path:
        """Like `allowed`, for a file whose text may end up in a reply."""
        resolved = self.allowed(path)
        names = (resolved, self.project / path)
        if self.roots is not None and (
            resolved == self.resolve(self.config_path) or any(_SECRET_PATH.search(name.as_posix()) for name in names)
        ):
            raise FileError(f"{path} is a kind of file that holds secrets, so its text is not returned.")
        return resolved

    @cached_property
    def _resolved_roots(self) -> tuple[Path, ...]:
        return tuple(map(self.resolve, (*(self.roots or ()), self.output_folder)))
