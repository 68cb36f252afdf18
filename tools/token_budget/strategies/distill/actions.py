"""Reads a tool call as an action: what it is about, what it does, and the long texts that it carries."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from token_budget.core.calls import arguments_of, one_line
from token_budget.core.conventions import Conventions, Purpose
from token_budget.core.json_text import encode_json
from token_budget.core.transcript import Json, Part

Side = Literal["old", "new", "todos"]
"""`old` is the text that an edit takes out."""

_SUBJECT_CHARS, _BRIEF_SUBJECT_CHARS, _BRIEF_PATH_PARTS = 300, 70, 3
_SHORT_VALUE_CHARS = 160
_DEEPEST = 6
_REPLACED_KEY = re.compile(r"old|search|find", re.IGNORECASE)
_ID_KEY = re.compile(r"(?:^|_)id$|[a-z]Id$")
_EDIT_MARK = re.compile(r"^([-<]{7} SEARCH|={7}|[+>]{7} REPLACE)\r?$\n?", re.MULTILINE)
_SEARCH = re.compile(r"grep|search|glob|\b(?:rg|find|ls|list|tree)(?![a-z])")
_SHOWS_FILE = re.compile(r"(?:cat|nl|sed -n|head|tail|git show \S*:)\b")
_FILE_NAME = re.compile(r"(?<![\w-])[\w-]{2,80}+\.[a-z]{1,5}+(?![\w/(.])")
_CHANGE_OF_FOLDER = re.compile(r"^cd \S+ ?(?:&&|;) ?")
_LEADING_COMMENTS = re.compile(r"\A(?:#.*\n+)+")
_OUTPUT_FILTER = re.compile(r" 2>&1| ?\| ?(?:tail|head)\b[^|;&]*")
_EFFECT = re.compile(
    # Every case starts at a space and looks back, which lets `re` skip from space to space.
    r" (?:(?<=\bgit )(?:commit|push|checkout|switch|stash|merge|rebase|reset|tag|mv|rm)\b"
    r"|(?<=\bgh )\w+ (?:create|merge|close)|(?<=[;&] )(?:rm|mv) "
    r"|(?:(?<=\b(?:pip|npm) )|(?<=\b(?:go|uv) )|(?<=\b(?:yarn|pnpm|brew) )|(?<=\bcargo ))(?:install|add|get)\b)"
)
_CHECK = re.compile(
    r"\b(?:(?P<tests>pytest|unittest|runtests|jest|vitest|rspec|tox|ctest)"
    r"|(?P<runner>go|cargo|npm|yarn|pnpm|bun|make|mvn|gradlew?|dotnet|mise|just|swift|mix)(?: run)? "
    r"(?P<task>test|build|vet|lint|check|clippy|typecheck)|(?P<tool>mypy|pyright|tsc|ruff|eslint|flake8|golangci-lint))\b"
)


@dataclass(slots=True)
class Action:
    subject: str = ""
    """One line for its label."""
    texts: Sequence[tuple[Side, str]] = ()
    """What the subject leaves out."""
    purpose: Purpose = "other"
    path: str = ""
    """The file that it reads or changes or, failing that, the first that it names."""
    is_command: bool = False
    reads: bool = False
    searches: bool = False
    edits: bool = False
    has_effect: bool = False
    """Whether it is a command that commits, publishes, moves, removes or installs something."""
    is_whole: bool = False
    """Whether it gives all of a file or a list, and so replaces what was known of it."""
    topic: str = ""
    """The same for calls that ask the same thing, of which the latest has the current answer."""
    checks: tuple[str, ...] = ()
    """The kinds of check that it runs, such as `test` and `lint`. Tests also go by their runner, such as `pytest`."""

    @property
    def is_todo_list(self) -> bool:
        return bool(self.texts) and self.texts[0][0] == "todos"


def read_action(call: Part, conventions: Conventions) -> Action:
    arguments = arguments_of(call)
    call = Part("call", call.text, name=call.name, arguments=arguments)  # So that they are parsed once.
    if todos := conventions.todo_list(call):
        return Action(texts=[("todos", "".join(f"{one_line(item, 400)}\n" for item in todos))], topic=call.name)
    changed = next(conventions.files_changed(call), "")
    action = Action(
        purpose=conventions.purpose_of(call),
        path=changed or conventions.file_read(call) or "",
        edits=bool(changed),
        is_whole=bool(changed) and conventions.overwrites_file(call),
    )
    if command := conventions.command_of(call):
        _add_command(action, command)
        return action
    action.texts = list(_long_texts(arguments if arguments or len(call.text) <= 2 else {"new": call.text}))
    if action.path:
        action.subject, action.reads = action.path, not changed
        action.topic = "" if changed else f"{call.name} {call.text}"
        return action
    short = {key: value for key, value in arguments.items() if _is_short(value)}
    asked = next((f"{key}={value}" for key, value in short.items() if _ID_KEY.search(key)), call.text)
    action.subject = one_line(", ".join(f"{key}={value}" for key, value in short.items()), _SUBJECT_CHARS)
    action.searches, action.topic = bool(_SEARCH.search(call.name.lower())), f"{call.name} {asked}"
    return action


def brief_subject(action: Action) -> str:
    """The end of a long path, or the start of a command or of a list of arguments. `…` marks what is left out."""
    subject = action.subject
    if subject == action.path:
        return "/".join(("…", *subject.split("/")[-_BRIEF_PATH_PARTS:]))
    return one_line(_CHANGE_OF_FOLDER.sub("… ", subject), _BRIEF_SUBJECT_CHARS)


def _add_command(action: Action, command: str) -> None:
    first_line, _, rest = _LEADING_COMMENTS.sub("", command.strip()).partition("\n")
    subject = first_line
    if len(first_line) > _SUBJECT_CHARS:
        end = max(first_line.rfind(" ", 0, _SUBJECT_CHARS), _SUBJECT_CHARS // 2)
        subject, rest = f"{first_line[:end]} …", f"{first_line[end:].lstrip()}\n{rest}"
    bare = _CHANGE_OF_FOLDER.sub("", first_line[:1_000])
    action.subject, action.texts, action.is_command = subject, [("new", rest)], True
    action.reads = not action.edits and bool(action.path or _SHOWS_FILE.match(bare))
    action.path = action.path or (found[0] if (found := _FILE_NAME.search(bare)) else "")
    action.has_effect = bool(_EFFECT.search(f"; {bare}"))
    action.topic = _OUTPUT_FILTER.sub("", bare).strip() + rest
    ends = "" if action.reads else f"{bare}\n{rest.rpartition(chr(10))[2][:1_000]}"
    checks = {check for found in _CHECK.finditer(ends) for check in _checks_in(found)}
    action.checks = tuple(sorted(checks))
    action.searches = not checks and bool(_SEARCH.search(bare.partition("|")[0].lower()))


def _checks_in(found: re.Match[str]) -> tuple[str, ...]:
    if found["tests"] or found["task"] == "test":
        return "test", found["tests"] or f"{found['runner']} test"
    return (found["task"] or found["tool"],)


def _long_texts(holder: Json | list[Any], key: str = "", depth: int = 0) -> Iterator[tuple[Side, str]]:
    """Each long string, and the entries of a list or object as one line of JSON each."""
    entries = []
    for name, value in holder.items() if isinstance(holder, dict) else ((key, item) for item in holder):
        is_edited_text = isinstance(value, str) and name.startswith(("old", "new"))
        if isinstance(value, str) and (is_edited_text or not _is_short(value)):
            yield from _sides(name, value)
        elif isinstance(value, dict | list) and depth < _DEEPEST and not (depth and _is_record(value)):
            yield from _long_texts(value, name, depth + 1)
        elif depth:
            entries.append(encode_json({name: value} if isinstance(holder, dict) else value).decode())
    if entries:
        yield "new", "\n".join(entries)


def _sides(key: str, text: str) -> Iterator[tuple[Side, str]]:
    """One argument may hold both sides of several edits, between SEARCH and REPLACE marks."""
    sections = _EDIT_MARK.split(text) if " REPLACE" in text else []
    if len(sections) < 2:
        yield "old" if _REPLACED_KEY.match(key) else "new", text
    for mark, section in zip(sections[1::2], sections[2::2], strict=True):
        if not mark.endswith("REPLACE"):
            yield "old" if mark.endswith("SEARCH") else "new", section


def _is_record(value: Json | list[Any]) -> bool:
    """Whether its fields belong on one line. Those of an edit do not: the old text must not read as current."""
    is_edit = isinstance(value, dict) and any(_REPLACED_KEY.match(str(key)) for key in value)
    return not is_edit and len(encode_json(value)) <= 3 * _SHORT_VALUE_CHARS


def _is_short(value: Any) -> bool:
    if isinstance(value, str):
        return len(value) <= _SHORT_VALUE_CHARS and "\n" not in value
    return not isinstance(value, dict | list)
