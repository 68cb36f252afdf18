"""Reads lists of files, and writes them out with every folder and its count."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice, pairwise, takewhile

from token_budget.core.calls import one_line
from token_budget.core.markers import counted
from token_budget.excerpts.allowance import Allowance
from token_budget.excerpts.numbered import CUT
from token_budget.selection.failures import is_failure
from token_budget.selection.sampling import sample_of

_LONGEST_REPEATED_ROOT_CHARS = 20
_LARGEST = 5
_PATH = r"(?![^/\\]* )[^\s:*?\"<>|=,;(){}][^\t:*?\"<>|=;]{0,400}"
_BARE_PATH = re.compile(rf"(?:[A-Z]:)?{_PATH}")
# From git, du and wc, and from `grep -c`.
_NOTE_AND_PATH = re.compile(rf"(?P<note>[ MADRCU?!]{{2}}|[MAD]| *[\d.,]+[KMGT]?)[ \t]+(?P<path>{_PATH})")
_PATH_AND_COUNT = re.compile(rf"(?P<path>{_PATH}):(?P<note>\d+)")
_LONG_FORMAT = re.compile(r"([-dlcbps])[-rwxsStT]{9}\S? +\d+ +\S+ +\S+ +(\S+) +(?:\w+ +\d+|[\d-]+) +[\d:.]+ (.+)")
_BRANCH = re.compile(r"((?:[│| ][ \xa0]{3})*)[├└|`][─-]{2} (.+)")
_TOTAL = re.compile(r"total \S+|\d+ director(?:y|ies)(?:, \d+ files?)?")
_OWN_COMPLAINT = re.compile(r"(?:find|ls|du|tree|e?grep|rg): ")
_AMOUNT = re.compile(r"(\d+(?:[.,]\d+)?)([KMGT]?)B?")
_EXTENSION = re.compile(r"\.[A-Za-z]\w{0,8}$")

Listing = dict[str, str]
"""Each path, with `/` between its parts and after a folder, and what the text says of it, such as its size."""


def read_listing(lines: Sequence[str]) -> tuple[Listing, list[str]] | None:
    """As from `find`, `ls`, `ls -lR`, `tree`, `du`, `wc`, `grep -c` or `git status -s`. Also the other lines."""
    said = [line for line in lines if line.strip() and not _TOTAL.fullmatch(line)]
    sample = sample_of(said)
    patterns = (_BRANCH, _LONG_FORMAT, _NOTE_AND_PATH, _PATH_AND_COUNT, _BARE_PATH)
    entries = [line for line in sample if not line.endswith(":")]
    pattern = next(
        (each for each in patterns if sum(bool(each.fullmatch(n)) for n in entries) > 0.9 * len(entries)), None
    )
    if not pattern:
        return None
    if pattern not in (_BRANCH, _LONG_FORMAT):
        paths = [found.groupdict().get("path", found[0]) for found in map(pattern.fullmatch, entries) if found]
        pathlike = sum(bool("/" in path or "\\" in path or _EXTENSION.search(path)) for path in paths)
        # Names may have spaces, but a path that is followed by words is a line of a log.
        wordy = sum(" " in path and not _EXTENSION.search(path) for path in paths)
        repeats = len(set(paths)) < 0.5 * len(paths) and not said[0].endswith(":")
        if pathlike < 0.6 * len(paths) or wordy > 0.2 * len(paths) or repeats:
            return None
    others: list[str] = []
    listing = dict(_entries(said, pattern, others))
    if "total" in listing and pattern is _NOTE_AND_PATH:
        others.append(f"{listing.pop('total')} total")
    return (listing, others) if listing and not report_failure(others) else None


def report_failure(others: Sequence[str]) -> bool:
    """Whether the lines beside a list of files make it the log of a build, which needs them read with care."""
    return any(is_failure(line) for line in others[-200:] if not _OWN_COMPLAINT.match(line))


def other_lines(others: Sequence[str]) -> str:
    """For a title: what a command printed beside its results, which is mostly errors."""
    ends = [*others[:1], *[f"{len(others) - 3:,} more"] * (len(others) > 3), *others[1:][-2:]]
    return f". Other lines: {' | '.join(one_line(line, 120) for line in ends)}" if others else ""


def _entries(lines: Sequence[str], pattern: re.Pattern[str], others: list[str]) -> Iterator[tuple[str, str]]:
    folder = ""
    branches: list[str] = []
    for line, following in pairwise([*lines, ""]):
        if pattern is _BRANCH and following.startswith(("├", "└", "|--", "`--")) and not pattern.fullmatch(line):
            folder = line.rstrip("/") + "/"
        elif line.endswith(":") and _BARE_PATH.fullmatch(line[:-1]):  # `ls -R` names each folder above its entries.
            folder = line[:-1].rstrip("/") + "/"
            yield folder, ""
        elif not (found := pattern.fullmatch(line)):
            others.append(line)
        elif pattern is _BRANCH:
            branches[len(found[1]) // 4 :] = [found[2].partition(" -> ")[0].rstrip("/")]
            yield folder + "/".join(branches), ""
        elif pattern is _LONG_FORMAT:
            if (name := found[3].partition(" -> ")[0]) not in (".", ".."):
                yield (
                    (f"{folder}{name}/", "")
                    if found[1] == "d"
                    else (folder + name, found[2] + "B" * found[2].isdigit())
                )
        elif pattern is not _BARE_PATH:
            yield found["path"], found["note"].strip()
        else:
            yield folder + line.replace("\\", "/"), ""


def listing_excerpt(listing: Listing, others: Sequence[str], allowance: Allowance, heading: str) -> str:
    extensions = Counter(found[0] for path in listing if (found := _EXTENSION.search(path)))
    kinds = ", ".join(f"{extension} ×{count:,}" for extension, count in extensions.most_common(6))
    title = f"Listing of {len(listing):,} paths, by folder with its number of files. {kinds}".rstrip(". ")
    return by_folder(listing, allowance, f"{heading}[{title}{other_lines(others)}]")


def _amount(note: str) -> float:
    """Of a count or a size such as `1.5M`, and 0 of any other note."""
    found = _AMOUNT.fullmatch(note)
    return float(found[1].replace(",", ".")) * 1024.0 ** " KMGT".index(found[2] or " ") if found else 0


def by_folder(listing: Mapping[str, str], allowance: Allowance, heading: str) -> str:
    """Every folder with its count and as many names as fit. If the folders are too many, the outer ones.

    Where paths have a size or a count, the largest come first.
    """
    listing = dict(sorted(listing.items(), key=lambda entry: -_amount(entry[1])))
    tree = _Tree(listing)
    heading += f"\n[In {tree.root}]" if tree.root else ""
    ranked = ((path.removeprefix(tree.root), note) for path, note in islice(listing.items(), _LARGEST) if _amount(note))
    largest = ", ".join(f"{path} ({note})" for path, note in ranked)
    if largest and tree.subfolders and allowance.share(1 / 8).fits(largest):
        heading += f"\n[Largest: {largest}]"
    everywhere = set(tree.files)
    if len(everywhere) < allowance.budget_tokens and allowance.fits(tree.render(heading, everywhere)):
        # Each folder's first name, then its second.
        turns = sorted((place, folder) for folder, names in tree.files.items() for place in range(len(names)))
        named = [folder for _, folder in turns[: allowance.budget_tokens]]
        return allowance.fill(lambda size: tree.render(heading, everywhere, named[: size - 1]), len(named) + 1)
    # A folder's subfolders appear together, and those of a small folder before those of a large one.
    parents = sorted(tree.subfolders, key=lambda folder: (folder.count("/"), len(tree.subfolders[folder])))
    order = ["", *(folder for parent in parents for folder in tree.subfolders[parent])]
    return allowance.fill(
        lambda size: tree.render(heading, set(order[: size - 1])), min(len(order), allowance.budget_tokens) + 1
    )


class _Tree:
    """A folder is its path with a closing `/`, and the top is the empty string."""

    def __init__(self, listing: Mapping[str, str]) -> None:
        parts = zip(*(end(path.split("/") for path in listing) for end in (min, max)), strict=False)
        root = "".join(f"{first}/" for first, _ in takewhile(lambda pair: pair[0] == pair[1], parts))
        self.root = root if len(root) > _LONGEST_REPEATED_ROOT_CHARS else ""
        inside = (path for path in listing if f"{path}/" not in ("./", self.root))
        paths = {path.removeprefix(self.root).removeprefix("./"): listing[path] for path in inside}
        self.files: dict[str, list[str]] = {"": []}
        self.subfolders: defaultdict[str, list[str]] = defaultdict(list)
        for path in paths:
            self._add_folder(path[: path.rfind("/") + 1])
        self._notes = {f"{path}/": note for path, note in paths.items() if note and f"{path}/" in self.files}
        for path, note in paths.items():
            folder, slash, name = path.rpartition("/")
            if name and f"{path}/" not in self.files:
                self.files[folder + slash].append(f"{name} ({note})" if note else name)
        self._totals = {folder: len(names) for folder, names in self.files.items()}
        for folder in sorted(self.subfolders, key=len, reverse=True):
            self._totals[folder] += sum(self._totals[inner] for inner in self.subfolders[folder])

    def render(self, heading: str, shown: set[str], named: Sequence[str] = ()) -> str:
        """A folder gets one name for each time that it is in `named`."""
        lines, quotas = [heading], Counter(named)
        for folder in sorted(shown):
            names, note = self.files[folder], self._notes.get(folder)
            hidden = [inner for inner in self.subfolders.get(folder, ()) if inner not in shown]
            if not (names or hidden or note) and folder in self.subfolders:
                continue  # Its subfolders' lines name it.
            below = (
                f" + {sum(map(self._totals.__getitem__, hidden)):,} in {counted(len(hidden), 'folder')}"
                if hidden
                else ""
            )
            listed = ", ".join(names[: quotas[folder]] + [CUT] * (0 < quotas[folder] < len(names)))
            # A folder that is only named, as by `ls`, need not be empty.
            count = f" [{len(names):,}{below}]" if names or hidden else ""
            lines.append(f"{folder or './'}{f' ({note})' if note else ''}{count} {listed}".rstrip())
        return "\n".join(lines)

    def _add_folder(self, folder: str) -> None:
        while folder not in self.files:
            self.files[folder] = []
            parent = folder[: folder.rfind("/", 0, -1) + 1]
            self.subfolders[parent].append(folder)
            folder = parent
