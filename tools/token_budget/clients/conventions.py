"""How clients write a conversation: which words are the person's, and which calls read or change a file.

A client's summary of earlier turns counts as the person's, since it is all that is left of what they asked.
"""

import re
from collections.abc import Iterator

from token_budget.core.calls import arguments_of
from token_budget.core.markers import NOTE_OPENING
from token_budget.core.transcript import Json, Message, Part

CLINE_RESULT = re.compile(r"\[([a-z_]+)(?: (?:for|to|in) (?s:.){0,4000}?)?\] Result:")
"""Opens the user text in which Cline returns a tool's output. It captures the tool's name."""

_CLIENT_TAG = re.compile(
    r"<(environment_context|environment_details|system-reminder|local-command-[a-z]+|command-name|command-message"
    r"|task-notification|turn_aborted|user_instructions|ide_[a-z_]+|bash-(?:input|stdout|stderr)|user-prompt-submit-hook"
    r"|subagent_notification|session_context|skill|user_shell_command|mode_notice|SYSTEM_NOTICE|file_content"
    r"|folder_content|explicit_instructions|tool_response|tool_result)(?: [^<>\n]{0,500})?>"
)
_CLIENT_OPENINGS = (
    NOTE_OPENING,
    "# AGENTS.md instructions",
    "[Request interrupted by user",
    "[ERROR] You did not use a tool",
    "[SYSTEM] ",
    "Base directory for this skill:",
    "Caveat: The messages below were generated",
    "This is the Gemini CLI.",
    "(The user did not provide a new message.",
    "# TODO LIST UPDATE REQUIRED",
    "# task_progress ",
    "<returncode>",
    "OBSERVATION:",
    "Observation:",
)
# Cline's own sentences, after which it may quote the person.
_QUOTING_OPENINGS = (
    "[TASK RESUMPTION]",
    "[The user has switched to",
    "The user provided the following feedback",
    "The user has provided feedback",
    "The user denied this operation",
    "New instructions for task continuation",
    "New message to respond to with",
    "Command is still running in the user's terminal",
    "<user_message>",
    "<answer>",
)
_QUOTE_TAG = re.compile(r"^<(feedback|user_message|answer)>\r?$", re.MULTILINE)
_EMPTY_ARGUMENTS = "<command-args></command-args>"
_PATH_KEYS = ("file_path", "path", "filePath", "filename", "file", "absolute_path", "notebook_path", "target_file")
_WRITES = re.compile(r"write|edit|replace|patch|create|insert|delete|remove|rename|move|append", re.IGNORECASE)
_READS = re.compile(r"read|view|open|^cat$|get_file", re.IGNORECASE)
_PATCHED_FILE = re.compile(r"\*\*\* (?:Add|Update|Delete) File: ([^\n\\]+)")
_SHELL_WRITE = re.compile(
    r"\b(?:cat(?: <<-? ?['\"]?\w+['\"]?)? >>?|tee(?: -a)?) ?([\w./-]+\.\w+)|\bsed -i\b.{1,300}? ([\w./-]+\.\w+)$",
    re.MULTILINE,
)
_SHELL_READ = re.compile(
    r"(?:cat|nl -ba|nl|sed -n \S+|head(?: -\S+)*(?: \d+)?|tail(?: -\S+)*(?: \d+)?) ([\w./-]+\.\w+)(?: \||$)"
)


def person_wrote(message: Message) -> bool:
    if message.role != "user":
        return False
    texts = [part.text for part in message.parts if part.kind == "text"]
    if texts and CLINE_RESULT.match(texts[0]):  # The output follows in parts that nothing marks.
        return bool(persons_words(texts[0])) or any(map(quoted_persons_words, texts[1:]))
    return any(map(persons_words, texts)) or (message.has("media") and not message.has("result"))


def persons_words(text: str) -> str:
    """The text of a user message without the client's additions."""
    kept, start = [], 0
    while tag := _CLIENT_TAG.search(text, start):
        end = text.find(f"</{tag[1]}>", tag.end())
        if end < 0:
            break
        kept.append(text[start : tag.start()])
        start = end + len(tag[1]) + len("</>")
    words = "".join([*kept, text[start:]]).replace(_EMPTY_ARGUMENTS, "").strip()
    if words.startswith(_QUOTING_OPENINGS) or CLINE_RESULT.match(words):
        return _quotation(words)
    return "" if words.startswith(_CLIENT_OPENINGS) else words


def quoted_persons_words(text: str) -> str:
    """The person's words, if the text is one of Cline's sentences that quote them."""
    return _quotation(text) if text.startswith(_QUOTING_OPENINGS) else ""


def _quotation(text: str) -> str:
    tag = _QUOTE_TAG.search(text)
    return text[tag.end() :].partition(f"</{tag[1]}>")[0].strip() if tag else ""


def file_read(call: Part) -> str | None:
    """The path that a call reads, with a file tool or a plain shell command."""
    arguments = arguments_of(call)
    if _READS.search(_verb(call, arguments)):
        return _named_path(arguments)
    found = _SHELL_READ.match(_command(arguments))
    return found[1] if found else None


def files_changed(call: Part) -> Iterator[str]:
    arguments = arguments_of(call)
    if _WRITES.search(_verb(call, arguments)) and (path := _named_path(arguments)):
        yield path
        return
    yield from _PATCHED_FILE.findall(call.text)
    yield from (redirected or edited for redirected, edited in _SHELL_WRITE.findall(_command(arguments)))


def _verb(call: Part, arguments: Json) -> str:
    """An editor tool that takes a path names its action in `command`."""
    return _command(arguments)[:20] if "editor" in call.name or "edit_tool" in call.name else call.name


def _command(arguments: Json) -> str:
    command = arguments.get("command") or arguments.get("cmd")
    command = command[-1] if isinstance(command, list) else command
    return command if isinstance(command, str) else ""


def _named_path(arguments: Json) -> str | None:
    return next((path for key in _PATH_KEYS if isinstance(path := arguments.get(key), str)), None)
