"""Reads a history as passages: texts whose lines are kept or cut one by one."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from enum import IntEnum
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from token_budget.core.calls import arguments_of, one_line
from token_budget.core.groups import Group, Spot
from token_budget.core.history import History
from token_budget.core.markers import is_note
from token_budget.core.progress import checkpoint
from token_budget.core.transcript import Json, Location, Part
from token_budget.selection.pieces import LONGEST_LINE_CHARS, split_pieces
from token_budget.strategies.distill.notes import excerpts_in, is_gap_note, note_text

_FENCED_LINE = re.compile(r"^```\w*\n(.+)", re.MULTILINE)


def text_results(history: History) -> frozenset[int]:
    """The groups that hold, in the user's name, the output of a call that the group before wrote as text."""
    if any(group.exchanges for group in history.groups):
        return frozenset()
    return frozenset(
        group.id
        for before, group in pairwise(history.groups)
        if (before.kind, group.kind) == ("assistant_text", "user")
        and not is_note(message := history.messages[group.positions[0]])
        and not history.conventions.person_wrote(message)
    )


def text_subject(history: History, result: int, max_chars: int) -> str:
    """The command in the call's last code block or, without one, the words that open its result."""
    call, output = (history.messages[history.groups[group].positions[-1]].text for group in (result - 1, result))
    commands = _FENCED_LINE.findall(call)
    return one_line(commands[-1] if commands else output.partition("\n")[0], max_chars)


_LONGEST_COLLECTION = 12
_DEEPEST = 6

_to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=str, skipkeys=True).encode


class Value(NamedTuple):
    """A string in the arguments, or a long list or object written with one entry on each line."""

    at: Location
    key: str
    """The name of the nearest field that holds it."""
    text: str
    is_collection: bool = False


def values_in(holder: Json | list[Any], at: Location = (), key: str = "") -> Iterator[Value]:
    for step, value in holder.items() if isinstance(holder, dict) else enumerate(holder):
        name = step if isinstance(step, str) else key
        if isinstance(value, str):
            yield Value((*at, step), name, value)
        elif isinstance(value, dict | list):
            if len(value) > _LONGEST_COLLECTION or len(at) >= _DEEPEST:
                entries = value.items() if isinstance(value, dict) else value
                yield Value((*at, step), name, "\n".join(map(_to_json, entries)), True)
            else:
                yield from values_in(value, (*at, step), name)


def with_values(arguments: Json, replacements: Mapping[Location, Any]) -> str:
    """The arguments as JSON text, with these values replaced."""
    # Half a surrogate pair can only be sent as an escape.
    return _to_json(_replaced(arguments, replacements)).encode(errors="backslashreplace").decode()


def thinned(arguments: Json, at: Location, entries: Iterable[int | str]) -> Json | list[Any]:
    """The collection at a location, with only the entries at these indexes and these markers between them."""
    collection: Any = arguments
    for step in at:
        collection = collection[step]
    if isinstance(collection, list):
        return [collection[entry] if isinstance(entry, int) else entry for entry in entries]
    items = list(collection.items())
    return dict(items[entry] if isinstance(entry, int) else (f"…{n}", entry) for n, entry in enumerate(entries))


def _replaced(value: Any, replacements: Mapping[Location, Any]) -> Any:
    if () in replacements:
        return replacements[()]
    copy = value.copy()
    for step in {at[0] for at in replacements}:
        copy[step] = _replaced(value[step], {at[1:]: new for at, new in replacements.items() if at[0] == step})
    return copy


QUOTABLE_CHARS = 30
"""A shorter line, such as `return nil`, is no use on its own."""

_SHORT_VALUE_CHARS = 160
_SMALL_PART_TOKENS = 30
_SUBJECT_CHARS = 70
_OPENING_CHARS = 40
"""A reply that stays keeps at least this much of its start, which is more than a heading or "Done."."""
_LONGEST_SPOKEN_CHARS = 240
"""A longer line of a message is a paragraph, and is kept or cut by the sentence."""
_MANY_LINES, _TINY_LINE_CHARS = 10_000, 16
_COMMAND_KEYS = frozenset(("command", "cmd", "script", "query"))
_REPLACED_KEY = re.compile(r"old|search|find", re.IGNORECASE)
_SEARCH = re.compile(r"grep|search|glob|\b(?:rg|find|ls|list|tree)(?![a-z])")
_FILE_NAME = re.compile(r"(?<![\w-])[\w-]{2,80}+\.[a-z]{1,5}+(?![\w/(.])")


class Genre(IntEnum):
    """Where a passage comes from."""

    USER = 0
    AGENT = 1
    COMMAND = 2
    SETTING = 3
    """A call's short arguments."""
    WRITTEN = 4
    REPLACED = 5
    """The text that an edit looks for."""
    ARGUMENT = 6
    READ = 7
    SEARCH = 8
    ECHO = 9
    """The result of an edit."""
    OUTPUT = 10
    REASONING = 11
    MEDIA = 12
    EXCERPT = 13
    """Quoted in the note of an earlier compaction."""


CALLS = (Genre.COMMAND, Genre.SETTING, Genre.WRITTEN, Genre.REPLACED, Genre.ARGUMENT)
RESULTS = (Genre.READ, Genre.SEARCH, Genre.ECHO, Genre.OUTPUT)


class Origin(NamedTuple):
    """The part that a passage is from, or the excerpt of an earlier note."""

    group: int
    spot: Spot
    label: str
    """Introduces its lines where a note quotes them."""
    tool: str = ""
    file: str = ""
    """The name of the file that its call is about."""
    edits: bool = False
    """Whether it is a call that changed that file."""
    call: Spot | None = None
    """The call that it answers."""


class Passage(NamedTuple):
    origin: Origin
    source: Genre
    pieces: list[str]
    tokens: float
    bound: int
    """How many of the first pieces stay for as long as the group does."""
    value: Value | None = None
    """The argument that it is."""
    heads: bool = False
    """Whether its first piece completes the label: a call's command or path, or the whole of an earlier label."""


def read_passages(history: History) -> list[Passage]:
    """Group by group, with each result after its call. None is empty."""
    passages: list[Passage] = []
    results = text_results(history)
    for group in history.groups:
        if group.id % 1_000 == 0:
            checkpoint()
        note = note_text(history, group)
        if is_gap_note(note) and group.id not in history.protected:
            passages += _excerpted(history, group, note)
            continue
        found = [*_spoken(history, group, results), *_exchanged(history, group)]
        if note or group.id in history.protected:  # A cut in a summary could cost a line its quotation mark.
            found = [passage._replace(bound=len(passage.pieces)) for passage in found]
        passages += (passage for passage in found if passage.pieces)
    return passages


def _excerpted(history: History, group: Group, note: str) -> Iterator[Passage]:
    tokens_per_char = history.group_tokens[group.id] / len(note)
    for label, lines in excerpts_in(note):
        origin = Origin(group.id, Spot(group.positions[0], 0), "")
        pieces = [f"{line}\n" for line in (label, *lines)]
        yield Passage(origin, Genre.EXCERPT, pieces, sum(map(len, pieces)) * tokens_per_char, 0, heads=True)


def _spoken(history: History, group: Group, results: frozenset[int]) -> Iterator[Passage]:
    for position in group.positions:
        message = history.messages[position]
        for number, part in enumerate(message.parts):
            if part.kind in ("call", "result"):
                continue
            origin = Origin(group.id, Spot(position, number), message.role)
            tokens = history.tally.part_tokens[position][number]
            if part.kind == "text" and group.id in results:
                label = f"result: {text_subject(history, group.id, _SUBJECT_CHARS)}"
                yield from _of_text(history, origin._replace(label=label), Genre.OUTPUT)
            elif part.kind == "text":
                yield from _of_text(history, origin, Genre.AGENT if message.role == "assistant" else Genre.USER)
            elif part.kind == "media":
                yield Passage(origin, Genre.MEDIA, [""], tokens, int(part.sealed))
            elif part.kind != "reasoning":
                pieces = split_pieces(part.text) or [""]
                yield Passage(origin._replace(label="provider's tool"), Genre.OUTPUT, pieces, tokens, len(pieces))
            else:
                is_spare = tokens > 0 and position in history.spare_reasoning
                yield Passage(origin, Genre.REASONING, [part.text], tokens, int(not is_spare))


def _exchanged(history: History, group: Group) -> Iterator[Passage]:
    for call_spot, result_spot in group.exchanges:
        call = history.part(call_spot)
        arguments = arguments_of(call)
        values = list(values_in(arguments))
        command = " ".join(value.text[:300] for value in values if value.key in _COMMAND_KEYS)
        source, path = _purpose(history, call._replace(arguments=arguments), command)
        folders = path.replace("\\", "/").split("/")
        subject = "/".join(folders[-3:]) if path and source in (Genre.READ, Genre.ECHO) else command
        telling = (value.text[:_SUBJECT_CHARS] for value in values[:3] if len(value.text) > 2)
        subject, tool = one_line(subject or ", ".join(telling), _SUBJECT_CHARS), one_line(call.name, _SUBJECT_CHARS)

        origin = Origin(group.id, call_spot, f"{tool} call: ", tool, folders[-1], source == Genre.ECHO)
        if arguments or call.text.lstrip().startswith(("[", '"')):
            yield from _of_arguments(history, origin, values, path)
        else:
            yield from _of_text(history, origin, Genre.WRITTEN if origin.edits else Genre.ARGUMENT)
        if result_spot:
            origin = Origin(group.id, result_spot, f"{tool} result: {subject}", tool, folders[-1], call=call_spot)
            yield from _of_text(history, origin, source)


def _purpose(history: History, call: Part, command: str) -> tuple[Genre, str]:
    """The source of a call's result, and the path of the file that the call is about."""
    if path := next(history.conventions.files_changed(call), None):
        return Genre.ECHO, path
    if path := history.conventions.file_read(call):
        return Genre.READ, path
    searches = _SEARCH.search(f"{call.name} {command.partition('|')[0]}".lower())
    named = _FILE_NAME.search(command or call.text[:300])
    return Genre.SEARCH if searches else Genre.OUTPUT, named[0] if named else ""


def _pieces(text: str, longest_chars: int = LONGEST_LINE_CHARS) -> list[str]:
    """Memory goes by the piece, so a flood of tiny lines is taken in blocks."""
    pieces = split_pieces(text, longest_chars)
    if len(pieces) < max(_MANY_LINES, len(text) / _TINY_LINE_CHARS):
        return pieces
    step = 2 * _TINY_LINE_CHARS * len(pieces) // len(text)
    return ["".join(pieces[start : start + step]) for start in range(0, len(pieces), step)]


def _of_text(history: History, origin: Origin, source: Genre) -> Iterator[Passage]:
    part, tokens = history.part(origin.spot), history.tally.part_tokens[origin.spot.position][origin.spot.part]
    pieces = _pieces(part.text, _LONGEST_SPOKEN_CHARS if source in (Genre.USER, Genre.AGENT) else LONGEST_LINE_CHARS)
    text_tokens = history.counter.count([part.text])[0] if part.media else tokens
    bound = len(pieces) if part.sealed or text_tokens <= _SMALL_PART_TOKENS else int(part.kind == "call")
    if source == Genre.AGENT and not history.groups[origin.group].exchanges:
        openings = accumulate(map(len, pieces))
        bound = max(bound, next((count for count, chars in enumerate(openings, 1) if chars >= _OPENING_CHARS), 0))
    yield Passage(origin, source, pieces, text_tokens, bound)
    if part.media:
        yield Passage(origin, Genre.MEDIA, [""], tokens, int(part.sealed))  # They stay only with all of the text.


def _of_arguments(history: History, origin: Origin, values: list[Value], path: str) -> Iterator[Passage]:
    call = history.part(origin.spot)
    tokens_per_char = history.tally.part_tokens[origin.spot.position][origin.spot.part] / max(len(call.text), 1)
    written = Genre.WRITTEN if origin.edits else Genre.ARGUMENT
    commands = [value for value in values if value.key in _COMMAND_KEYS]
    # In a list such as ["bash", "-lc", "make"], and ahead of an editor's "view", what tells most is longest.
    head = max(commands, key=lambda value: len(value.text), default=None)
    if head and len(head.text) < len(path):
        head = None
    settings: list[str] = []
    for value in values:
        is_command, is_short = value.key in _COMMAND_KEYS, len(value.text) <= _SHORT_VALUE_CHARS
        is_replaced = _REPLACED_KEY.match(value.key)
        if is_short and not (is_command or is_replaced or "\n" in value.text):
            settings.append(f"{value.text}\n")
            continue
        pieces = [f"{line}\n" for line in value.text.split("\n")] if value.is_collection else _pieces(value.text)
        bound = len(pieces) if call.sealed or is_short else int(is_command)
        source = Genre.COMMAND if is_command else Genre.REPLACED if is_replaced else written
        tokens = (len(value.text) + sum(map(value.text.count, '\n\t"'))) * tokens_per_char  # Each takes an escape.
        yield Passage(origin, source, pieces, tokens, bound, value, heads=value is head)
    settings.sort(key=lambda text: (text[:-1] != path, len(text) < QUOTABLE_CHARS))
    tokens = sum(map(len, settings)) * tokens_per_char
    yield Passage(origin, Genre.SETTING, settings, tokens, len(settings), heads=head is None)
