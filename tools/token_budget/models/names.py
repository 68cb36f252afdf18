"""Model names as people type them."""

import re
from typing import NamedTuple

_CLAUDE = re.compile(r"claude-(?:(?P<before>[a-z]+)-)?(?P<major>\d)(?:[-.](?P<minor>\d)(?!\d))?(?:-(?P<after>[a-z]+))?")
_CLAUDE_FAMILY = re.compile(r"(?:opus|sonnet|haiku|fable)-\d")
_DECIMAL_POINT = re.compile(r"\.(?<=\d\.)(?=\d)")
_DASHED_DATE = re.compile(r"-(20\d\d)-(\d\d)-(\d\d)")
_SNAPSHOT = re.compile(r"[-@](?:20\d\d-?(?:0[1-9]|1[0-2])-?(?:0[1-9]|[12]\d|3[01])|00\d)$")


class ClaudeModel(NamedTuple):
    family: str
    version: tuple[int, int]


def asks_for_long_window(name: str) -> bool:
    """Claude Code's mark is `[1m]` and Cline's is `:1m`."""
    return name.strip().lower().endswith(("[1m]", ":1m"))


def plain_name(name: str) -> str:
    """In lower case, with dashes for spaces and no mark for the long window. `Opus 4.6` is `claude-opus-4.6`."""
    name = "-".join(name.lower().split()).removesuffix("[1m]").removesuffix(":1m")
    return f"claude-{name}" if _CLAUDE_FAMILY.match(name) else name


def undated(name: str) -> str:
    """The name without the date or number of a snapshot: `gpt-4o-2024-08-06` gives `gpt-4o`."""
    return _SNAPSHOT.sub("", name)


def spelling_key(name: str) -> str:
    """The same for all ways to write one name: `4.5` or `4-5`, a date with or without dashes, after `-` or `@`."""
    return _DASHED_DATE.sub(r"-\1\2\3", _DECIMAL_POINT.sub("-", name.lower()).replace("@", "-"))


def bare_model_name(name: str) -> str:
    """The maker's own name for a model, without a provider's prefix or a cloud's decoration."""
    name = plain_name(name).rpartition("/")[2]
    name = re.sub(r"^(?:[a-z_-]+:)+(?=[a-z][^:]*[\d-])|^ft:", "", name)  # `openai:gpt-4o`, but not `mistral:7b`.
    name = re.sub(r"^(?:[a-z-]+\.)?(?:anthropic|openai)\.|-v\d+:\d.*|:.*|\.ft-.*", "", name).replace("@", "-")
    return re.sub(r"-v\d(?=-|$)", "", name) if re.match(r"claude-(?!v)", name) else name


def claude_model(name: str) -> ClaudeModel | None:
    """The family (`sonnet`) and version of a Claude model; None for any other name."""
    if found := _CLAUDE.match(bare_model_name(name)):
        return ClaudeModel(found["before"] or found["after"] or "", (int(found["major"]), int(found["minor"] or 0)))
    return None
