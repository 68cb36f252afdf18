"""What the core and the strategies need to know of how clients write a conversation."""

from collections.abc import Iterator
from typing import Literal, NamedTuple, Protocol

from token_budget.core.transcript import Message, Part

Author = Literal["person", "tool", "subagent", "instructions", "client", "envelope"]
"""`instructions` are a skill's or a project's. An `envelope` is what a client wraps around every output."""

Purpose = Literal["question", "delegation", "plan", "skill", "speech", "other"]
"""What a tool is for. With a `speech` tool the agent thinks aloud or addresses the person."""


class Segment(NamedTuple):
    author: Author
    text: str


class Conventions(Protocol):
    """The core is given these, and so names no client."""

    def person_wrote(self, message: Message) -> bool: ...

    def persons_words(self, text: str) -> str: ...

    def message_segments(self, text: str) -> list[Segment]: ...

    def result_segments(self, purpose: Purpose, text: str) -> list[Segment]: ...

    def outcome(self, result: Part) -> str: ...

    def purpose_of(self, call: Part) -> Purpose: ...

    def command_of(self, call: Part) -> str: ...

    def todo_list(self, call: Part) -> list[str]: ...

    def file_read(self, call: Part) -> str | None: ...

    def files_changed(self, call: Part) -> Iterator[str]: ...

    def overwrites_file(self, call: Part) -> bool: ...

    def reads_secret(self, call: Part, output: str) -> bool: ...

    def writes_secret(self, call: Part) -> bool: ...
