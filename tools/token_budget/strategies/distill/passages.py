"""Reads a history as passages: stretches of text with one author and one genre, split into lines or sentences."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from itertools import pairwise

from token_budget.core import markers
from token_budget.core.calls import one_line
from token_budget.core.conventions import Author, Segment
from token_budget.core.groups import Exchange, Group, Spot
from token_budget.core.history import History
from token_budget.core.progress import checkpoint
from token_budget.core.transcript import Part
from token_budget.selection.pieces import split_pieces, split_sentences
from token_budget.selection.records import split_records
from token_budget.strategies.distill import notes
from token_budget.strategies.distill.actions import Action, brief_subject, read_action

_MANY_LINES, _TINY_LINE_CHARS = 10_000, 16
_LONGEST_RECORD_CHARS = 800
_LEAST_SAVED_CHARS = 12
_SUMMARY_AGE = 6
"""In steps. A summary tells of old and new alike, so what it mentions is not as fresh as the latest message."""
_FENCED_LINE = re.compile(r"^```\w*\n(.+)", re.MULTILINE)
_RECORD_ID = re.compile(r'\s*\{\s*"\w*(?:id|Id|ID)": ?("[^"]+"|\d+)')


class Genre(IntEnum):
    """What kind of text a passage is."""

    PERSON = 0
    AGENT = 1
    REPORT = 2
    """A subagent's findings."""
    PLAN = 3
    INSTRUCTIONS = 4
    """A skill's or a project's."""
    SUMMARY = 5
    TODOS = 6
    SUBJECT = 7
    """What a call is about, for its label: the start of its command, the end of its path, or its short arguments."""
    FULL_SUBJECT = 8
    """The whole path or line. If it is kept, it takes the place of the brief one."""
    SCRIPT = 9
    """The rest of a long command."""
    WRITTEN = 10
    REPLACED = 11
    """The text that an edit looks for."""
    ARGUMENT = 12
    READ = 13
    SEARCH = 14
    ECHO = 15
    """The result of an edit."""
    OUTPUT = 16
    CLIENT = 17
    """Notifications and reminders that a client sent in the user's name."""
    ENVELOPE = 18
    REASONING = 19
    MEDIA = 20
    SECRET = 21


PROSE = (Genre.PERSON, Genre.AGENT, Genre.REPORT, Genre.PLAN, Genre.INSTRUCTIONS, Genre.SUMMARY)
CALLS = (Genre.SUBJECT, Genre.FULL_SUBJECT, Genre.SCRIPT, Genre.WRITTEN, Genre.REPLACED, Genre.ARGUMENT)
RESULTS = (Genre.READ, Genre.SEARCH, Genre.ECHO, Genre.OUTPUT)
_UNSPLIT = (Genre.SUBJECT, Genre.FULL_SUBJECT, Genre.ENVELOPE, Genre.REASONING, Genre.MEDIA)

_GENRES: dict[Author, Genre] = {
    "person": Genre.PERSON,
    "subagent": Genre.REPORT,
    "instructions": Genre.INSTRUCTIONS,
    "client": Genre.CLIENT,
    "envelope": Genre.ENVELOPE,
}
_SPEAKERS = {Genre.PERSON: "user", Genre.AGENT: "assistant", Genre.SUMMARY: "summary", Genre.REPORT: "subagent"}
_SPOKEN_GENRES = {speaker: genre for genre, speaker in _SPEAKERS.items()}


@dataclass(slots=True, eq=False)
class Event:
    """One thing that happened: a message's text, or a call with its result. A note quotes it under one label."""

    group: int
    time: float
    """In steps since the start. An earlier note takes as long as the steps that it stands for."""
    speaker: str
    action: Action = field(default_factory=Action)
    outcome: str = ""
    record: str = ""
    """The id of the record that the result shows, if it is one."""
    is_reply: bool = False
    """Whether the agent ended a turn with it."""

    @property
    def failed(self) -> bool:
        return self.outcome.startswith(("refused", "failed", "exit")) and self.outcome != "exit 0"


@dataclass(slots=True)
class Passage:
    event: Event
    genre: Genre
    pieces: list[str]
    tokens: float
    spot: Spot | None
    """The part that may be shortened where it stands. A call has none: models copy markers from their own calls."""
    is_result: bool = False
    heads: Sequence[int] = ()
    """For records, as in `Records`."""


def read_passages(history: History, summary: str = "") -> list[Passage]:
    """In order, each result after its call. A new summary comes last, and earlier ones are then left out."""
    reader = _Reader(history)
    for group in history.groups:
        if group.id % 1_000 == 0:
            checkpoint()
        if not (summary and markers.is_summary(history.messages[group.positions[0]])):
            reader.read(group)
    reader.add(Event(len(history.groups) - 1, reader.time - _SUMMARY_AGE, "summary"), Genre.SUMMARY, summary, 0)
    return reader.passages


def text_results(history: History) -> frozenset[int]:
    """The user groups that hold a tool's output, in a harness that sends calls and results as plain messages."""
    if any(group.exchanges for group in history.groups):
        return frozenset()
    return frozenset(
        group.id
        for before, group in pairwise(history.groups)
        if (before.kind, group.kind) == ("assistant_text", "user")
        and not markers.is_note(message := history.messages[group.positions[0]])
        and not history.conventions.person_wrote(message)
    )


class _Reader:
    def __init__(self, history: History) -> None:
        self._history, self._conventions = history, history.conventions
        self._text_results = text_results(history)
        self._subjects: dict[str, str] = {}
        self.passages: list[Passage] = []
        self.time = 0.0

    def read(self, group: Group) -> None:
        self.time += 1
        if notes.is_gap_note(note := notes.note_text(self._history, group)):
            self._read_note(group, note)
            return
        for position in group.positions:
            for number, part in enumerate(self._history.messages[position].parts):
                if part.kind not in ("call", "result"):
                    self._read_part(group, Spot(position, number), part)
        for exchange in group.exchanges:
            self._read_exchange(group, exchange)

    def add(
        self, event: Event, genre: Genre, text: str, tokens: float, spot: Spot | None = None, is_result: bool = False
    ) -> None:
        heads: Sequence[int] = ()
        if not text:
            return
        if genre in PROSE:
            pieces = split_sentences(text)
        elif genre in _UNSPLIT:
            pieces = [text]
        elif genre in (Genre.OUTPUT, Genre.SEARCH) and (records := split_records(text, _LONGEST_RECORD_CHARS)):
            pieces, heads = records.pieces, records.heads
        else:
            pieces = split_pieces(text)
        if not heads and len(pieces) >= _MANY_LINES and len(pieces) >= len(text) / _TINY_LINE_CHARS:
            step = 2 * _TINY_LINE_CHARS * len(pieces) // len(text)  # Memory goes by the piece, so tiny lines share one.
            pieces = ["".join(pieces[start : start + step]) for start in range(0, len(pieces), step)]
        self.passages.append(Passage(event, genre, pieces, tokens, spot, is_result, heads))

    def _read_part(self, group: Group, spot: Spot, part: Part) -> None:
        history, message = self._history, self._history.messages[spot.position]
        tokens = history.tally.part_tokens[spot.position][spot.part]
        event = Event(group.id, self.time, message.role)
        if part.text in history.secrets:
            event.speaker, event.outcome = "tool", "secret text cut"
            self._add_segments(event, [Segment("tool", part.text)], Genre.SECRET, spot)
        elif part.kind == "reasoning":
            is_spare = tokens > 0 and spot.position in history.spare_reasoning
            self.add(event, Genre.REASONING, part.text or " ", tokens, spot if is_spare else None)
        elif part.kind == "media":
            event.speaker = markers.attachments(part.media)
            self.add(
                event, Genre.READ if part.text else Genre.MEDIA, part.text or " ", tokens, _if_editable(part, spot)
            )
        elif part.kind != "text":
            event.speaker = "provider's tool"
            self.add(event, Genre.OUTPUT, part.text, tokens)
        elif message.role == "assistant":
            is_call = group.id + 1 in self._text_results
            event.is_reply = not (group.exchanges or is_call or self._is_sent_back(spot.position))
            self.add(event, Genre.AGENT, part.text, tokens, None if is_call else _if_editable(part, spot))
        elif markers.is_summary(message):
            event.speaker = "summary"
            self.add(event, Genre.SUMMARY, re.sub(r"(?m)^> ", "", part.text.partition("\n")[2]), tokens)
        elif group.id in self._text_results:
            self._read_text_result(group, spot, part)
        else:
            by_person = message.role == "system" or self._conventions.person_wrote(message)
            event.speaker = message.role if by_person else "client"
            self._add_segments(event, self._conventions.message_segments(part.text), Genre.OUTPUT, spot)

    def _is_sent_back(self, position: int) -> bool:
        """Whether the harness answered this message with a stock complaint, such as that it holds no valid call."""
        text = "".join(message.text for message in self._history.messages[position + 1 : position + 2])
        return bool(text) and all(author == "envelope" for author, _ in self._conventions.message_segments(text))

    def _read_text_result(self, group: Group, spot: Spot, part: Part) -> None:
        """Its call is the last code block of the message before or, without one, named by its own first line."""
        commands = _FENCED_LINE.findall(self._history.messages[self._history.groups[group.id - 1].positions[-1]].text)
        command = commands[-1] if commands else one_line(part.text.partition("\n")[0], 70)
        action = read_action(Part("call", "", name="tool", arguments={"command": command}), self._conventions)
        event = Event(group.id, self.time, "tool", action, self._conventions.outcome(part))
        self._add_subject(event, 0.3)
        self._add_segments(event, self._conventions.result_segments("other", part.text), _result_genre(action), spot)

    def _read_exchange(self, group: Group, exchange: Exchange) -> None:
        history, (call_spot, result_spot) = self._history, exchange
        call, result = history.part(call_spot), history.part(result_spot) if result_spot else Part("result", "")
        action = read_action(call, self._conventions)
        event = Event(group.id, self.time, one_line(call.name, 70), action, self._conventions.outcome(result))
        if event.outcome == "approved" and action.purpose != "plan":  # Any file may open with such words.
            event.outcome = ""
        tokens_per_char = history.tally.part_tokens[call_spot.position][call_spot.part] / max(len(call.text), 1)
        if call.text in history.secrets:
            event.action = action = Action(subject=action.path, path=action.path, edits=True)
        self._add_subject(event, tokens_per_char)
        for side, text in action.texts:
            self.add(event, _call_genre(event, side), text, len(text) * tokens_per_char)
        for spot in (*(update.result for update in group.updates if update.call == call_spot), result_spot):
            if spot:
                self._read_result(event, spot)

    def _read_result(self, event: Event, spot: Spot) -> None:
        action, result = event.action, self._history.part(spot)
        if result.text in self._history.secrets:
            event.outcome = "secret text cut"
            self._add_segments(event, [Segment("tool", result.text)], Genre.SECRET, spot)
            return
        if record := _RECORD_ID.match(result.text):
            event.record = record[1]
        segments = self._conventions.result_segments(action.purpose, result.text)
        is_silent = action.is_command and all(author == "envelope" or text.isspace() for author, text in segments)
        if result.media:
            event.outcome = f"{markers.attachments(result.media)} cut"
        elif is_silent and not (event.failed or action.edits or (event.outcome and action.checks)):
            event.outcome = "no output"
        genre = _result_genre(action)
        confirms = (genre == Genre.ECHO or action.is_todo_list) and not event.failed and result.text.count("\n") < 2
        if confirms or (event.outcome == "approved" and action.texts):  # An approval repeats the plan.
            genre = Genre.ENVELOPE
        self._add_segments(event, segments, genre, spot)

    def _add_subject(self, event: Event, tokens_per_char: float) -> None:
        subject, tokens_per_char = event.action.subject, min(tokens_per_char, 0.4)
        brief = brief_subject(event.action)
        # Two files must not go by the same ending.
        if len(brief) + _LEAST_SAVED_CHARS < len(subject) and self._subjects.setdefault(brief, subject) == subject:
            self.add(event, Genre.SUBJECT, brief, len(brief) * tokens_per_char)
            self.add(event, Genre.FULL_SUBJECT, subject, (len(subject) - len(brief)) * tokens_per_char)
        else:
            self.add(event, Genre.SUBJECT, subject or " ", len(subject) * tokens_per_char)

    def _add_segments(self, event: Event, segments: Sequence[Segment], tools_genre: Genre, spot: Spot) -> None:
        part, tokens = self._history.part(spot), self._history.tally.part_tokens[spot.position][spot.part]
        text_tokens = self._history.counter.count([part.text])[0] if part.media else tokens
        editable, is_result = _if_editable(part, spot), event.speaker not in ("user", "system", "client")
        for author, text in segments:
            share = len(text) / max(len(part.text), 1)
            self.add(event, _GENRES.get(author, tools_genre), text, text_tokens * share, editable, is_result)
        if part.media:  # They stay only together with all of the text, so they cost as much as the whole part.
            self.add(event, Genre.MEDIA, " ", tokens, editable, is_result)

    def _read_note(self, group: Group, note: str) -> None:
        """An earlier note's excerpts are read as the events that they came from, and compete again."""
        excerpts = list(notes.excerpts_in(note))
        tokens_per_char = self._history.group_tokens[group.id] / len(note)
        steps = max(notes.messages_behind(self._history, group) / 2 / max(len(excerpts), 1), 1)
        event = Event(group.id, self.time, "tool")
        for label, text in excerpts:
            if label.speaker:
                self.time += steps
                event = Event(group.id, self.time, label.speaker, outcome=label.outcome)
            if label.speaker and label.side:
                is_path = " " not in label.subject and ("." in label.subject or "/" in label.subject)
                arguments = {"path" if is_path else "command": label.subject}
                action = read_action(Part("call", "", name=label.speaker, arguments=arguments), self._conventions)
                event.action = replace(action, subject=label.subject, is_whole=False)
                self._add_subject(event, tokens_per_char)
            genre = _SPOKEN_GENRES.get(label.speaker, Genre.CLIENT)
            if label.side == "call":
                genre = _call_genre(event, "todos" if text.startswith("[") and not event.action.edits else "new")
            elif label.side:
                said = event.action.purpose == "question" or event.outcome == "refused"
                genre = Genre.PERSON if said else _result_genre(event.action)
            self.add(event, genre, text, len(text) * tokens_per_char, is_result=label.side == "result")


def _if_editable(part: Part, spot: Spot) -> Spot | None:
    return None if part.sealed else spot


def _result_genre(action: Action) -> Genre:
    if action.purpose == "delegation":
        return Genre.REPORT
    if action.edits and not action.is_command:
        return Genre.ECHO
    return Genre.READ if action.reads else Genre.SEARCH if action.searches else Genre.OUTPUT


def _call_genre(event: Event, side: str) -> Genre:
    """`side` is as in `Action.texts`."""
    action = event.action
    if side == "todos":
        return Genre.TODOS
    if action.purpose in ("plan", "speech"):
        return Genre.PLAN if action.purpose == "plan" else Genre.AGENT
    if side == "old":
        return Genre.REPLACED
    return Genre.WRITTEN if action.edits else Genre.SCRIPT if action.is_command else Genre.ARGUMENT
