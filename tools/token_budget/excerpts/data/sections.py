"""Search hits, diffs, commit logs and notebooks: every file, commit or cell by name, then the first lines of each."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby, pairwise
from typing import Any

from token_budget.core.calls import one_line
from token_budget.core.markers import counted
from token_budget.excerpts.allowance import Allowance
from token_budget.excerpts.data.listings import by_folder, other_lines, report_failure
from token_budget.excerpts.numbered import CUT
from token_budget.excerpts.pages import displayed_lines
from token_budget.selection.sampling import sample_of

_DETAIL_CHARS = 200
_SHORTEST_NAME_CHARS = 50
_FILE = r"(?:[A-Z]:)?(?=[^:]*[./\\]|[A-Z][a-z]+file:|[A-Z]+:\d)(?![^:/\\]* )[^\s:\"'\[{(<=][^:\t=\"]{0,300}?"
_HIT = re.compile(rf"({_FILE}):(?!//)(?:(\d+):)?(.*)")
_CONTEXT = re.compile(r"--$|[^\s:]+?-\d+-|\d+-")
_NUMBERED = re.compile(r"(\d{1,9}):(.*)")
# Compilers and linters write their findings like hits, and a clock's time looks like a line number.
_NOT_A_HIT = re.compile(r"(?:\d+:)? (?:(?:fatal )?error|warning|note|[A-Z]{1,3}\d{3,4})\b|\d\d(?:[.,]\d+|Z| |$)|:\w")
_COMMIT = re.compile(r"(?:[*|\\/] +)*commit ([0-9a-f]{7,64})\b(.*)")
_ONE_LINE_COMMIT = re.compile(r"(?:[*|\\/] +)*([0-9a-f]{7,40}) (\S.*)")
_DIFF = re.compile(r"diff (?:--git|--cc|-\w+) .*?(?:\"?b/)?([^ ]+?)\"?$")
_FILE_CHANGE = re.compile(r"(new) file mode|(deleted) file mode|(rename from .*)|(Binary) files")
_BASE64 = re.compile(r'"(?:data:[\w/+.-]+;base64,)?(?:[A-Za-z0-9+/=]{60,}+(?:\\n)?){1,}+[A-Za-z0-9+/=]*+(?:\\n)?"')


@dataclass(frozen=True)
class Section:
    name: str
    note: str
    details: list[str] = field(default_factory=list)
    line: int | None = None
    """Where it starts in the text."""
    is_urgent: bool = False
    """Its details come before those of any other."""

    def label(self) -> str:
        return f"{self.line}: " * bool(self.line) + self.name + f" [{self.note}]" * bool(self.note)


@dataclass(frozen=True)
class Sections:
    title: str
    items: list[Section]
    are_files: bool = False
    """So that too many of them can be given by folder."""

    def excerpt(self, allowance: Allowance, heading: str) -> str:
        items, opening = self.items, f"{heading}[{self.title}]"
        names = [item.label() for item in items]
        # Urgent details first, then the first line of every section, then the second.
        depth = allowance.budget_tokens // 4
        turns = sorted(
            (place / (30 if item.is_urgent else 1) - item.is_urgent, number)
            for number, item in enumerate(items[: allowance.budget_tokens])
            for place in range(min(depth, len(item.details)))
        )

        def with_details(size: int) -> str:
            counts = [0] * len(items)
            for _, number in turns[: size - 1]:
                counts[number] += 1
            lines = [opening]
            for name, item, count in zip(names, items, counts, strict=True):
                lines += [name, *(f"  {detail}" for detail in item.details[:count])]
                lines += [f"  {CUT}"] * (0 < count < len(item.details))
            return "\n".join(lines)

        def names_only(size: int, most_chars: int = _SHORTEST_NAME_CHARS) -> str:
            kept = sorted(sorted(range(len(items)), key=lambda number: not items[number].is_urgent)[: size - 1])
            lines = [names[n] if items[n].is_urgent else one_line(items[n].name, most_chars) for n in kept]
            return "\n".join([opening, *lines, *([f"[{len(items) - len(kept):,} more]"] * (len(kept) < len(items)))])

        if len(items) < allowance.budget_tokens and allowance.fits(with_details(1)):
            return allowance.fill(with_details, min(len(turns), allowance.budget_tokens) + 1)
        if self.are_files:
            notes = {item.name: item.note for item in items}
            return by_folder(notes, allowance, f"{opening[:-1]}. By folder, with its number of files]")
        most = min(len(items), allowance.budget_tokens) + 1
        fitting = filter(allowance.fits, (names_only(most, chars) for chars in (90, 65)))
        return next(fitting, None) or allowance.fill(names_only, most)


def read_hits(lines: Sequence[str]) -> Sections | None:
    """As from `grep -r` or `rg`, with each file's name on its hits or above them."""
    said = [line for line in sample_of(lines) if line and not _CONTEXT.match(line)]
    if said and all(map(_NUMBERED.match, said)):
        return _hits_of_one_file(lines)
    is_grouped = (
        len(lines) > 1
        and not _HIT.match(lines[0])
        and bool(_HIT.match(f"{lines[0]}:") and re.match(r"\d+[:-]", lines[1]))
    )
    if not is_grouped:
        found = (_HIT.match(line[:500]) for line in said)
        hits = [hit for hit in found if hit and not _NOT_A_HIT.match(hit[3])]
        # A search finishes one file before the next. A log that names the source of each line does not.
        names = [name for name, _ in groupby(hit[1] for hit in hits)]
        if len(hits) <= 0.9 * len(said) or not 2 <= len(names) <= 1.5 * len(set(names)):
            return None
    files: defaultdict[str, list[str]] = defaultdict(list)
    others, current = [], ""
    for line in lines:
        if not line or _CONTEXT.match(line):
            continue
        if is_grouped and (numbered := _NUMBERED.match(line)):
            files[current].append(f"{numbered[1]}: {_detail(numbered[2])}")
        elif is_grouped:
            current = line
        elif hit := _HIT.match(line[:1_000]):
            files[hit[1]].append(f"{hit[2]}: {_detail(hit[3])}" if hit[2] else _detail(hit[3]))
        else:
            others.append(line)
    if report_failure(others):
        return None
    title = (
        f"Search: {counted(sum(map(len, files.values())), 'hit')} in {counted(len(files), 'file')}{other_lines(others)}"
    )
    return Sections(title, [Section(name, f"{len(hits):,}", hits) for name, hits in files.items()], are_files=True)


def _hits_of_one_file(lines: Sequence[str]) -> Sections | None:
    """`grep -n` names no file then. Unlike times or counts, its line numbers only go up."""
    hits = [hit for hit in map(_NUMBERED.match, lines) if hit]
    if any(int(first[1]) >= int(second[1]) for first, second in pairwise(hits)):
        return None
    details = [f"{hit[1]}: {_detail(hit[2])}" for hit in hits]
    span = Section(f"Its lines {hits[0][1]} to {hits[-1][1]}", "", details)
    return Sections(f"Search: {counted(len(hits), 'hit')} in one file", [span])


def read_changes(lines: Sequence[str]) -> Sections | None:
    """A diff, or a log of commits with or without their diffs."""
    opening = [line for line in lines[:40] if line]
    if _COMMIT.match(opening[0] if opening else ""):
        starts = [index for index, line in enumerate(lines) if "commit " in line[:40] and _COMMIT.match(line)]
        if len(starts) > 1:
            commits = [_commit(lines, *ends) for ends in pairwise([*starts, len(lines)])]
            return Sections(counted(len(commits), "commit"), commits)
    elif opening and sum(bool(_ONE_LINE_COMMIT.match(line)) for line in opening) > 0.7 * len(opening):
        found = [commit for commit in map(_ONE_LINE_COMMIT.match, lines) if commit]
        if len({commit[1] for commit in found}) > len(lines) / 2:
            return Sections(
                counted(len(found), "commit"), [Section(f"{c[1][:8]} {one_line(c[2], 80)}", "") for c in found]
            )
    if opening and opening[0].startswith(("diff ", "--- ", "commit ", "From ", "Index: ", "Only in ")):
        files = list(_changed_files(lines, 0, len(lines)))
        commit = f" of {_commit(lines, 0, 40).name}" if _COMMIT.match(lines[0]) else ""
        return Sections(f"Diff{commit}: {counted(len(files), 'file')}", files, are_files=True) if files else None
    return None


def _commit(lines: Sequence[str], start: int, stop: int) -> Section:
    own = [line.lstrip("*|\\/") for line in lines[start + 1 : stop]]
    header = _COMMIT.match(lines[start])
    subject, *body = [line.strip() for line in own[:40] if line.startswith("    ") and line.strip()] or [""]
    byline = [
        line.partition(":")[2].partition("<")[0].strip()
        for line in own[:4]
        if line.lstrip().startswith(("Author:", "Date:"))
    ]
    files = [each.label() for each in _changed_files(lines, start, min(stop, len(lines)))]
    files = files or [_detail(line) for line in own if re.match(r" \S.* \| |[MADR]\d*\t", line)]
    name = f"{header[1][:8] if header else ''} {one_line(subject, 80)}"
    return Section(name, "", [", ".join(byline), *files, *map(_detail, body[:3])], start + 1)


def _changed_files(lines: Sequence[str], start: int, stop: int) -> Iterator[Section]:
    starts = [
        index for index in range(start, stop) if lines[index].startswith("diff ") and _DIFF.match(lines[index][:1_000])
    ]
    starts = starts or [
        n for n in range(start, stop - 1) if lines[n].startswith("--- ") and lines[n + 1].startswith("+++ ")
    ]
    for first, end in pairwise([*starts, stop]):
        hunks = next((index for index in range(first, end) if lines[index].startswith("@@")), end)
        names = [
            line[4:].partition("\t")[0].strip('"') for line in lines[first:hunks] if line.startswith(("--- ", "+++ "))
        ]
        named = [re.sub(r"^[ab]/", "", name) for name in names if name != "/dev/null"]
        name = named[-1] if named else lines[first].rpartition(" b/")[2]
        changed = [_shortened(line) for line in lines[hunks:end] if line.startswith(("+", "-", "@@"))]
        added, removed = (sum(line.startswith(sign) for line in changed) for sign in "+-")
        changes = [found[found.lastindex or 0] for found in map(_FILE_CHANGE.match, lines[first:hunks]) if found]
        yield Section(name, ", ".join([f"+{added} -{removed}", *changes]), changed, first + 1)


def is_notebook(text: str) -> bool:
    return text.lstrip().startswith("{") and '"cell_type"' in text[:100_000] and '"cells"' in text[:100_000]


def without_base64(notebook: str) -> str:
    """With the same lines, so that their numbers still hold."""
    return _BASE64.sub(lambda found: f'"[base64, {len(found[0]) - 2:,} characters]"', notebook)


def read_notebook(text: str) -> Sections | None:
    try:
        cells = [_cell(number, cell) for number, cell in enumerate(json.loads(text)["cells"], 1)]
    except (ValueError, RecursionError, LookupError, TypeError, AttributeError):
        return None
    failed = sum(cell.is_urgent for cell in cells)
    return Sections(f"Notebook: {counted(len(cells), 'cell')}, {failed:,} with an error", cells)


def _cell(number: int, cell: dict[str, Any]) -> Section:
    def lines_of(text: str | list[str]) -> list[str]:
        return [_shortened(line) for line in displayed_lines("".join(text)) if line.strip()]

    notes, printed = [cell["cell_type"]], []
    errors = [output for output in cell.get("outputs", ()) if output["output_type"] == "error"]
    for output in cell.get("outputs", ()):
        data = output.get("data", {})
        notes += (kind for kind in data if kind.startswith("image/"))
        printed += lines_of(output.get("text") or data.get("text/plain", ""))[:5]
    notes += (one_line(f"{error['ename']}: {error['evalue']}", 500) for error in errors)
    raised_at = [
        line for error in errors for line in lines_of("\n".join(error.get("traceback", ()))) if re.match(r"-+> ", line)
    ]
    details = [*raised_at[:3], *lines_of(cell["source"]), *(f"output: {line}" for line in printed[:8])]
    return Section(f"Cell {number}", ", ".join(dict.fromkeys(notes)), details, is_urgent=bool(errors))


def _detail(line: str) -> str:
    return _shortened(line.strip())


def _shortened(line: str) -> str:
    return line[:_DETAIL_CHARS] + CUT * (len(line) > _DETAIL_CHARS)
