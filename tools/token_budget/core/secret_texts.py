"""Finds the parts of a history that hold a secret file's text, however the call that read it was made."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from token_budget.core.conventions import Conventions
from token_budget.core.groups import Group
from token_budget.core.markers import is_note
from token_budget.core.transcript import Message, Part

_WRITTEN_COMMAND = re.compile(r"(?:```\w*\n|<command>|<path>)(.{0,2000}?)(?:```|</command>|</path>)", re.DOTALL)


def secret_texts(messages: Sequence[Message], groups: Sequence[Group], conventions: Conventions) -> frozenset[str]:
    found = {
        *_in_calls(messages, groups, conventions),
        *_in_providers_tools(messages, conventions),
        *_in_plain_messages(messages, conventions),
    }
    return frozenset(found - {""})


def _in_calls(messages: Sequence[Message], groups: Sequence[Group], conventions: Conventions) -> Iterator[str]:
    for group in groups:
        for call_spot, result_spot in (*group.updates, *group.exchanges):
            call = messages[call_spot.position].parts[call_spot.part]
            output = messages[result_spot.position].parts[result_spot.part].text if result_spot else ""
            if conventions.reads_secret(call, output):
                yield output
                if conventions.writes_secret(call):
                    yield call.text


def _in_providers_tools(messages: Sequence[Message], conventions: Conventions) -> Iterator[str]:
    """A tool that the provider runs has its output in the call's own block, or in one that follows the call."""
    call_ids: set[str] = set()
    for part in (part for message in messages for part in message.parts if part.kind == "opaque"):
        if part.follows in call_ids or conventions.reads_secret(part, ""):
            call_ids |= {part.call_id} - {""}
            yield part.text


def _in_plain_messages(messages: Sequence[Message], conventions: Conventions) -> Iterator[str]:
    """Some harnesses have the model write its calls as text, and send their output as a user message."""
    for asking, answer in pairwise(messages):
        if answer.role != "user" or asking.role != "assistant" or not (output := answer.text) or is_note(answer):
            continue
        heading = output[:300].partition("\n")[0] if output.startswith("[") else ""  # It may repeat the call.
        command = "\n".join([*_WRITTEN_COMMAND.findall(asking.text), heading])
        call = Part("call", command, arguments={"command": command})
        if command and conventions.reads_secret(call, output) and not conventions.person_wrote(answer):
            yield from (part.text for part in answer.parts if part.kind == "text")
