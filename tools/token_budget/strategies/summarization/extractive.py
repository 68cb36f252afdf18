"""An offline summary: the sentences that `distill` scores highest as the story, under fixed headings."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice, zip_longest
from typing import NamedTuple

import numpy as np

from token_budget.core import markers
from token_budget.core.calls import one_line
from token_budget.core.history import History
from token_budget.selection.words import Flags
from token_budget.strategies.distill.network import predict
from token_budget.strategies.distill.passages import Genre, read_passages
from token_budget.strategies.distill.signals import Signals
from token_budget.strategies.distill.table import PieceTable
from token_budget.strategies.distill.worth import story_scores

TASK, CONSTRAINTS, FINDINGS, DECISIONS, FILES, ERRORS, CHECKS, OPEN, EARLIER = HEADINGS = (
    "Task:",
    "Constraints:",
    "Findings:",
    "Decisions:",
    "Files changed:",
    "Errors:",
    "Latest checks:",
    "Open items:",
    "Earlier:",
)
_ITEM_CHARS = 300
_CALL_CHARS = 80

_SENTENCE_END = re.compile(r"(?<=[.!?]) +(?=[A-Z`*])|(?<=[。！？])")
_CONSTRAINT = re.compile(
    r"(?i)\b(?:must|never|always|do not|don['’]t|should(?: not|n['’]t)?|only|avoid|make sure|ensure|without|"
    r"required?|at (?:most|least)|no more than|keep|instead)\b"
)
_DECISION = re.compile(
    r"(?i)\b(?:decided?|decision|cho(?:se|ose)|instead|going with|"
    r"switch(?:ed|ing)? to|the (?:fix|plan|approach|solution) (?:is|was)|"
    r"(?:I|we)(?:['’]ll| will) (?:use|keep|go)|fixed|implemented|replaced|renamed|added|removed)\b"
)
_OPEN = re.compile(
    r"(?i)\b(?:todo|still (?:needs?|has|have|fails?|failing|to)|remain(?:s|ing)|next steps?|not yet|"
    r"left to do|follow[- ]up|pending|unresolved|open (?:item|question)s?)\b|^\[ \]"
)

_FINDING = re.compile(r"(?i)\b(?:because|caused?|turns out|found|confirm\w+|(?:issue|problem|bug) (?:is|was))\b")
_SPECIFIC = re.compile(r"[`\d_/]|[a-z][A-Z]")
_ANNOUNCEMENT = re.compile(r"(?i)\b(?:let me|let['’]s|I['’]ll (?:check|look|read|run)|I(?: a|['’])m going to)\b")


class Item(NamedTuple):
    heading: str
    line: str
    priority: float
    """Higher ones are chosen first within their section."""


def extractive_summary(history: History, groups: Sequence[int], max_tokens: int) -> str:
    items = [item for group in groups for item in _from_earlier_summary(history, group)]
    if passages := read_passages(history):
        signals = Signals(PieceTable(passages))
        included = np.isin(signals.table.group, groups)
        items += (*_from_person(signals, included), *_from_agent(signals, included), *_from_calls(signals, included))
    sections: dict[str, dict[str, float]] = {heading: {} for heading in HEADINGS}
    for heading, line, priority in items:
        sections[heading][line] = priority
    chosen = _choose(sections, history, max_tokens)
    while True:
        kept = set(chosen)
        listed = {heading: [line for line in lines if (heading, line) in kept] for heading, lines in sections.items()}
        summary = "\n".join(line for heading, lines in listed.items() if lines for line in (heading, *lines))
        if not chosen or history.counter.count([summary])[0] <= max_tokens:
            return summary
        chosen.pop()


def _choose(sections: dict[str, dict[str, float]], history: History, max_tokens: int) -> list[tuple[str, str]]:
    """The sections take turns, each offering its best line."""
    offers = [
        [(heading, line) for line in islice(sorted(lines, key=lambda line: -lines[line]), max(max_tokens, 0) // 4)]
        for heading, lines in sections.items()
    ]
    items = [item for turn in zip_longest(*offers) for item in turn if item]
    heading_tokens = dict(zip(HEADINGS, history.counter.count(HEADINGS), strict=True))
    chosen = []
    for item, tokens in zip(items, history.counter.count([f"{line}\n" for _, line in items]), strict=True):
        if (cost := tokens + heading_tokens.get(item[0], 0)) <= max_tokens:
            max_tokens -= cost
            heading_tokens.pop(item[0], None)
            chosen.append(item)
    return chosen


def _from_earlier_summary(history: History, group: int) -> Iterator[Item]:
    message, heading = history.messages[history.groups[group].positions[0]], EARLIER
    for line in message.text.splitlines()[1:] if markers.is_summary(message) else ():
        if line in HEADINGS:
            heading = line
        elif line.strip("> "):
            yield Item(heading, line if line.startswith(("- ", "> ")) else _line(line, "-"), 0)


def _from_person(signals: Signals, included: Flags) -> Iterator[Item]:
    """The newest come first, but for the first request and the first rule, which set the scene."""
    table, seen = signals.table, set[str]()
    for start, passage in zip(table.starts.tolist(), table.passages, strict=True):
        if passage.genre != Genre.PERSON or not included[start]:
            continue
        said = start + np.flatnonzero(signals.structure.is_sentence[start : start + len(passage.pieces)])
        lines = (table.lines[line] for line in table.line[said].tolist())
        sentences = [sentence for line in lines for sentence in _SENTENCE_END.split(line) if sentence]
        rules = [text for text in sentences if _CONSTRAINT.search(text) and not text.endswith("?")]
        request = " ".join(text for text in sentences if text not in rules)
        for heading, text in (
            *((CONSTRAINTS, rule) for rule in rules),
            *[(TASK, request)] * (len(request.split()) > 2 or not request.isascii()),
        ):
            yield Item(heading, _line(text, ">" if passage.is_result else "-"), start if heading in seen else np.inf)
            seen.add(heading)


def _from_agent(signals: Signals, included: Flags) -> Iterator[Item]:
    table, structure, story = signals.table, signals.structure, story_scores(signals, predict(signals))
    said = included & table.has_genre(Genre.AGENT, Genre.REPORT) & structure.is_sentence & ~structure.lead_in
    for piece in np.flatnonzero(said & (table.chars >= 20) & (table.sign != "|")).tolist():
        text = table.lines[table.line[piece]].replace("**", "").lstrip("* ")
        if heading := _heading_of(text):
            yield Item(heading, _line(text, "-" if table.genre[piece] == Genre.AGENT else ">"), story[piece])
    for piece in np.flatnonzero(included & (table.genre == Genre.TODOS) & ~signals.states.outdated).tolist():
        if not table.pieces[piece].startswith("[completed]"):
            yield Item(OPEN, _line(table.pieces[piece], "-"), np.inf)


def _heading_of(sentence: str) -> str | None:
    """None for a sentence that says nothing on its own, such as "I can help you with that."."""
    for heading, cue in ((OPEN, _OPEN), (DECISIONS, _DECISION), (FINDINGS, _FINDING)):
        if cue.search(sentence):
            return heading
    return FINDINGS if _SPECIFIC.search(sentence) and not _ANNOUNCEMENT.search(sentence) else None


def _from_calls(signals: Signals, included: Flags) -> Iterator[Item]:
    """A failure is left out once the same call or check has run again."""
    table, states = signals.table, signals.states
    earlier, later = states.successors()
    overtaken = set(table.event[earlier[table.event[earlier] != table.event[later]]].tolist())
    telling = np.flatnonzero(states.verdict).tolist() + np.flatnonzero(states.failure & ~states.test_verdict).tolist()
    outputs = {table.event[piece]: table.lines[table.line[piece]] for piece in telling}
    for piece in np.flatnonzero(included & (table.genre == Genre.SUBJECT)).tolist():
        event = table.events[number := table.event[piece]]
        if event.action.edits and not event.failed:
            yield Item(FILES, _line(event.action.path, "-"), piece)
        if number not in overtaken and (states.failed[piece] or states.latest_check[piece]):
            told = (
                f"{event.speaker}({one_line(event.action.subject, _CALL_CHARS)}) → {outputs.get(number, event.outcome)}"
            )
            yield Item(ERRORS if states.failed[piece] else CHECKS, _line(told, ">"), piece)


def _line(text: str, mark: str) -> str:
    """`>` marks what came from a tool."""
    return f"{mark} {one_line(text, _ITEM_CHARS)}"
