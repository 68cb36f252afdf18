"""An offline summary, made of the history's own sentences under fixed headings."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice, zip_longest

from token_budget.core.calls import brief_call, one_line
from token_budget.core.groups import Group
from token_budget.core.history import History
from token_budget.core.markers import is_note
from token_budget.core.progress import checkpoint
from token_budget.selection.failures import is_failure

TASK, CONSTRAINTS, DECISIONS, FILES, ERRORS, OPEN, EARLIER = HEADINGS = (
    "Task:",
    "Constraints:",
    "Decisions:",
    "Files changed:",
    "Errors:",
    "Open items:",
    "Earlier:",
)
_ITEM_CHARS = 220
_SEARCHED_CHARS = 4_000
"""How much of each end of a result is searched for its error."""

_CODE_BLOCK = re.compile(r"^```.*?(?:^```|\Z)", re.MULTILINE | re.DOTALL)
_SENTENCE_END = re.compile(r"(?<=[.!?]) +(?=[A-Z`*])|(?<=[。！？])|\n")
_CONSTRAINT = re.compile(
    r"(?i)\b(?:must|never|always|do not|don['’]t|should(?: not|n['’]t)?|only|avoid|make sure|ensure|without|"
    r"required?|at (?:most|least)|no more than|keep|instead)\b"
)
_DECISION = re.compile(
    r"(?i)\b(?:decided?|decision|cho(?:se|ose)|instead|because|root cause|caused by|turns out|going with|"
    r"switch(?:ed|ing)? to|the (?:fix|issue|problem|bug|cause|plan|approach|solution) (?:is|was)|"
    r"(?:I|we)(?:['’]ll| will) (?:use|keep|go)|fixed|implemented|replaced|renamed|added|removed)\b"
)
_OPEN = re.compile(
    r"(?i)\b(?:todo|still (?:needs?|has|have|fails?|failing|to)|remain(?:s|ing)|next steps?|not yet|"
    r"left to do|follow[- ]up|pending|unresolved|open (?:item|question)s?)\b|^\[ \]"
)

Item = tuple[str, str]
"""A heading and a finished line."""


def extractive_summary(history: History, groups: Sequence[int], max_tokens: int) -> str:
    sections: dict[str, dict[str, None]] = {heading: {} for heading in HEADINGS}
    for group in groups:
        if group % 1_000 == 0:
            checkpoint()
        for heading, line in _items(history, history.groups[group]):
            sections[heading].pop(line, None)  # A repeat counts as recent.
            sections[heading][line] = None
    chosen = _choose(sections, history, max_tokens)
    while True:
        kept = set(chosen)
        listed = {heading: [line for line in lines if (heading, line) in kept] for heading, lines in sections.items()}
        summary = "\n".join(line for heading, lines in listed.items() if lines for line in (heading, *lines))
        if not chosen or history.counter.count([summary])[0] <= max_tokens:
            return summary
        chosen.pop()


def _choose(sections: dict[str, dict[str, None]], history: History, max_tokens: int) -> list[Item]:
    """The sections take turns. Each offers its newest lines first, but the first request and rule set the scene."""
    offers = []
    for heading, found in sections.items():
        lines = list(found)
        ranked = [*lines[:1], *reversed(lines[1:])] if heading in (TASK, CONSTRAINTS) else lines[::-1]
        offers.append([(heading, line) for line in islice(ranked, max(max_tokens, 0) // 4)])
    items = [item for turn in zip_longest(*offers) for item in turn if item]
    heading_tokens = dict(zip(HEADINGS, history.counter.count(HEADINGS), strict=True))
    chosen = []
    for item, tokens in zip(items, history.counter.count([f"{line}\n" for _, line in items]), strict=True):
        if (cost := tokens + heading_tokens.get(item[0], 0)) <= max_tokens:
            max_tokens -= cost
            heading_tokens.pop(item[0], None)
            chosen.append(item)
    return chosen


def _items(history: History, group: Group) -> Iterator[Item]:
    for position in group.positions:
        message = history.messages[position]
        if is_note(message):
            yield from _from_earlier_note(message.text)
        elif message.role == "user":
            words = (history.conventions.persons_words(part.text) for part in message.parts if part.kind == "text")
            yield from _from_person("\n".join(words))
        elif message.role == "assistant":
            yield from _from_assistant(message.text, is_answer=not group.exchanges)
    for call_spot, result_spot in group.exchanges:
        call, result = history.part(call_spot), history.part(result_spot) if result_spot else None
        if result and (error := _error_in(result.text, result.failed)):
            yield ERRORS, f"> {brief_call(call, 60)} → {one_line(error, _ITEM_CHARS - 60)}"
        if not (result and result.failed):
            yield from ((FILES, _bullet(path)) for path in history.conventions.files_changed(call))


def _from_earlier_note(text: str) -> Iterator[Item]:
    heading = EARLIER
    for line in text.splitlines()[1:]:
        if line in HEADINGS:
            heading = line
        elif line.strip("> "):
            yield heading, line if line.startswith(("- ", "> ")) else _bullet(line)


def _from_person(text: str) -> Iterator[Item]:
    requests = []
    for sentence in _sentences(text):
        if _CONSTRAINT.search(sentence) and not sentence.endswith("?"):
            yield CONSTRAINTS, _bullet(sentence)
        else:
            requests.append(sentence)
    if requests:
        yield TASK, _bullet(" ".join(requests))


def _from_assistant(text: str, is_answer: bool) -> Iterator[Item]:
    for number, sentence in enumerate(_sentences(text)):
        if sentence.endswith(":") or len(sentence) < 20:
            continue  # It leads into a list or a call, and says nothing alone.
        if _OPEN.search(sentence):
            yield OPEN, _bullet(sentence)
        elif _DECISION.search(sentence) or (is_answer and number == 0):
            yield DECISIONS, _bullet(sentence)


def _error_in(text: str, failed: bool) -> str:
    """The last report is the cause more often than the first, which tends to be a heading."""
    ends = text if len(text) <= 2 * _SEARCHED_CHARS else f"{text[:_SEARCHED_CHARS]}\n{text[-_SEARCHED_CHARS:]}"
    reports = [line for line in ends.splitlines() if is_failure(line)]
    return next((line for line in reversed(reports) if ": " in line), reports[-1] if reports else ends * failed)


def _sentences(text: str) -> list[str]:
    pieces = _SENTENCE_END.split(_CODE_BLOCK.sub("", text).replace("** ", " ").replace(" **", " "))
    return [sentence for piece in pieces if (sentence := piece.strip().lstrip("-*# "))]


def _bullet(text: str) -> str:
    return f"- {one_line(text, _ITEM_CHARS)}"
