"""Which files git ignores, without running git."""

import os
import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from token_budget.core.errors import TokenBudgetError
from token_budget.runtime.files import read_text
from token_budget.runtime.repository import is_checkout
from token_budget.runtime.workspace import Workspace

# In pathspec's regular expressions, a star is `[^/]*`.
_REPEATED_STARS = re.compile(r"(?:\[\^/\]\*)+")
_BETWEEN_STARS = re.compile(r"\[\^/\]\*((?:\[\^/\]|[^/])+?)(?=\[\^/\]\*)")
_GROUP_NAME = re.compile(r"(?<!\\)\(\?P<\w+>")


class _Rule(NamedTuple):
    pattern: re.Pattern[str]
    ignores: bool
    folders_only: bool
    start: int | None
    """Where in a path the pattern applies. None if it applies to the name alone."""


@dataclass(frozen=True)
class IgnoreRules:
    """The rules in force in one folder, the strongest first."""

    _rules: tuple[_Rule, ...] = ()

    def ignores(self, path: str, is_folder: bool) -> bool:
        """As in git, a rule judges the entry itself. pathspec's own matching would extend it to all that is below."""
        path = path.replace(os.sep, "/")
        name = path.rpartition("/")[2]
        for start, union in self._unions:
            if union.fullmatch(name if start is None else path[start:]):
                break
        else:
            return False
        for pattern, ignores, folders_only, start in self._rules:
            if (is_folder or not folders_only) and pattern.fullmatch(name if start is None else path[start:]):
                return ignores
        return False

    def inside(self, folder: Path, workspace: Workspace) -> "IgnoreRules":
        """The rules in a subfolder."""
        inherited = _read(folder, ".git/info/exclude", workspace) if is_checkout(folder) else self._rules
        rules = _read(folder, ".gitignore", workspace) + inherited
        return self if rules == self._rules else IgnoreRules(rules)

    @cached_property
    def _unions(self) -> list[tuple[int | None, re.Pattern[str]]]:
        """One pattern for all the rules with the same `start`. Most entries match none, and this shows it at once."""
        sources: defaultdict[int | None, list[str]] = defaultdict(list)
        for rule in self._rules:
            sources[rule.start].append(_GROUP_NAME.sub("(?:", rule.pattern.pattern))
        return [(start, re.compile("|".join(each))) for start, each in sources.items()]


def rules_above(folder: Path, workspace: Workspace) -> IgnoreRules:
    """The rules that a folder inherits: from the top of its repository down, else from the project's.

    An ignored folder inherits none, since a user who names it wants its files counted.
    """
    project = workspace.resolve(".")
    top = next(filter(is_checkout, folder.parents), project if project in folder.parents else folder)
    rules, parent = IgnoreRules(), top
    for name in folder.relative_to(top).parts:
        rules, parent = rules.inside(parent, workspace), parent / name
        if rules.ignores(str(parent), is_folder=True):
            rules = IgnoreRules()
    return rules


def _read(folder: Path, name: str, workspace: Workspace) -> tuple[_Rule, ...]:
    if not os.path.lexists(folder / name):
        return ()
    try:
        lines = read_text(workspace.allowed(folder / name)).splitlines()
    except TokenBudgetError:
        return ()
    start = len(folder.as_posix().rstrip("/")) + 1
    return tuple(rule for line in reversed(lines) if (rule := _parse(line, start)))


def _parse(line: str, start: int) -> _Rule | None:
    from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern  # Slow to import, and one file needs no rules.

    line = line if line.endswith("\\ ") else line.rstrip(" ")
    glob = line.removeprefix("!").removesuffix("/")
    if not glob or line.startswith("#"):
        return None
    glob = re.sub(r"(^|/)\*\*$", r"\1**/*", glob)  # What a folder holds, and not the folder.
    name = re.fullmatch(r"(?:/?(?:\*\*/)+)?([^/]+)", glob)
    try:
        source, _ = GitIgnoreSpecPattern.pattern_to_regex(f"/{name[1] if name else glob.removeprefix('/')}")
        pattern = re.compile(_without_backtracking(source)) if source else None
    except (ValueError, re.error):
        return None  # git passes over a malformed line too.
    return _Rule(pattern, not line.startswith("!"), line.endswith("/"), None if name else start) if pattern else None


def _without_backtracking(source: str) -> str:
    """Matches the text between two stars at its first occurrence only. Else `*a*a*a*a*a*a*b` can take years."""
    return _BETWEEN_STARS.sub(r"(?>[^/]*?\1)", _REPEATED_STARS.sub("[^/]*", source))
