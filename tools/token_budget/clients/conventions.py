"""How clients write a conversation: who wrote which words, and what a call does.

A client's summary of earlier turns counts as the person's, since it is all that is left of what they asked.
"""

import re
from collections.abc import Iterator

from token_budget.core.calls import arguments_of
from token_budget.core.conventions import Author, Purpose, Segment
from token_budget.core.markers import NOTE_OPENING
from token_budget.core.transcript import Json, Message, Part
from token_budget.runtime.secret_files import is_secret_call, redirects_to_secret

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
    "Please always provide EXACTLY ONE action",
    "Stop hook feedback:",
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
_QUOTE_TAG = re.compile(r"<(?<!.<)(feedback|user_message|answer)>\r?$", re.MULTILINE)  # `^<` is far slower.
_EMPTY_ARGUMENTS = "<command-args></command-args>"
_ADDITIONS: dict[Author, tuple[str, ...]] = {
    "instructions": (
        "Base directory for this skill:",
        "# AGENTS.md",
        "<skill",
        "<user_instructions",
        "<explicit_instr",
    ),
    "subagent": ("<task-notification", "<subagent_notification"),
    "envelope": (
        "<environment_details",
        "<local-command-caveat",
        "Caveat: ",
        "Please always provide",
        "[ERROR] You did not use",
        "# task_progress",
    ),
}
_OUTPUT_OPENINGS = ("<returncode>", "OBSERVATION:", "Observation:", "<tool_re", "<bash-std", "<user_shell_command")

_REPEATED_COMMAND = re.compile(r"Command: (?s:.){0,20000}?\n(?=Chunk ID:)")  # In some versions of Codex.
# Codex, mini-swe-agent and Cline each open an output with lines of their own.
_OUTPUT_HEAD = re.compile(
    f"(?:{_REPEATED_COMMAND.pattern})?"
    r"(?:(?:Chunk ID:|Wall time:|Process exited with code|Process running with session|Original token count:"
    r"|Exit code:? |Command executed\.).*\n"
    r"|(?:Output:|<returncode>-?\d+</returncode>|<output>)(?:\n|\Z)|" + CLINE_RESULT.pattern + r"\n?)+"
)
_OUTPUT_TAILS = ("<environment_details>", "<system-reminder>", "</output>", "Shell cwd was reset")
_TAIL_CHARS = 6_000
_EXIT_CODE = re.compile(r'(?:^Process exited with code |^Exit code:? |^<returncode>|"exit_code": ?)(-?\d+)', re.M)
_APPROVAL = "User has approved your plan"
_CLAUDE_REFUSAL = "The user doesn't want to"
# Only clients' own words: a tool's data may well say that a user declined an offer, or that a claim was denied.
_OTHER_REFUSALS = (
    "The user denied this operation",  # Cline
    "The user rejected permission to use",  # OpenCode
    "User rejected the tool call",  # LangChain
    "[Operation Cancelled]",  # Gemini CLI
    '{"status":"denied","feedback":',  # Roo Code
    '{"status":"denied","message":"The user',
)
_REFUSAL = re.compile(
    r"(?:.{0,200}\] Result:\n)?(?:Error: )?(" + "|".join(map(re.escape, (_CLAUDE_REFUSAL, *_OTHER_REFUSALS))) + ")"
)
_REASON_FOR_REFUSAL = re.compile(r"(?:the user said|reason for the rejection):\s*(.+?)(?:\n\nNote: |\Z)", re.DOTALL)
_ANSWERS = ("User has answered your questions", "Your questions have been answered")
_AFTER_ANSWERS = " You can now continue"

_PURPOSES: dict[str, Purpose] = {
    **dict.fromkeys(("askuserquestion", "askfollowupquestion", "askquestion", "requestuserinput"), "question"),
    **dict.fromkeys(("askuser", "askhuman", "human", "getuserinput"), "question"),
    **dict.fromkeys(("agent", "task", "taskoutput", "waitagent", "spawnagent", "webfetch", "delegate"), "delegation"),
    **dict.fromkeys(("think", "attemptcompletion", "planmoderespond"), "speech"),
    **dict.fromkeys(("skill", "skills", "useskill", "activateskill"), "skill"),
    "exitplanmode": "plan",
}
_ASKS_PERSON = re.compile(r"^(?:ask|prompt)(?:the)?user|clarif|human(?:assist|input|feedback|review)")
_DELEGATES = re.compile(r"subagent|^(?:call|run|ask|invoke).*agent$|investigator$|^delegate")
_TODO_TOOLS = frozenset(("todowrite", "writetodos", "updateplan", "updatetodolist"))
_SHELL_OVERWRITE = re.compile(r"\bcat(?: <<-? ?['\"]?\w+['\"]?)? >(?!>)")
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


def message_segments(text: str) -> list[Segment]:
    """The text of a user message, split by who wrote it. The segments join to exactly the text."""
    if text.startswith(_OUTPUT_OPENINGS) or CLINE_RESULT.match(text):
        return result_segments("other", text)
    if not (words := persons_words(text)):
        return [_addition(text)]
    before, found, after = text.partition(words)
    if not found or words == text.strip():
        return [Segment("person", text)]
    return [each for each in (_addition(before), Segment("person", words), _addition(after)) if each.text]


def result_segments(purpose: Purpose, text: str) -> list[Segment]:
    """A tool's result, split by who wrote it. The segments join to exactly the text."""
    start = head.end() if (head := _OUTPUT_HEAD.match(text)) else 0
    stop, ending = len(text), text[-_TAIL_CHARS:].rstrip()
    may_have_tail = ending.endswith(">") or ending.startswith(_OUTPUT_TAILS, ending.rfind("\n") + 1)
    for tail in _OUTPUT_TAILS if may_have_tail else ():
        found = text.rfind(tail, max(stop - _TAIL_CHARS, start), stop)
        if found >= 0 and text[found - 1 : found] in "\n" and _is_tail(text[found:stop].rstrip(), tail):
            stop = found
    body = text[start:stop]
    author: Author = "subagent" if purpose == "delegation" else "instructions" if purpose == "skill" else "tool"
    inner: tuple[tuple[Author, str], ...] = ((author, body),)
    if words := _persons_words_in_result(purpose, body, from_cline=bool(head and CLINE_RESULT.match(text))):
        before, _, after = body.partition(words)
        inner = (("client", before), ("person", words), ("client", after))
    stretches: tuple[tuple[Author, str], ...] = (("envelope", text[:start]), *inner, ("envelope", text[stop:]))
    return [Segment(*each) for each in stretches if each[1]]


def outcome(result: Part) -> str:
    """`refused`, `approved`, `exit N` or `failed`, where the result states it."""
    start = command.end() if (command := _REPEATED_COMMAND.match(result.text)) else 0
    opening = result.text[start : start + 300]
    if opening.startswith(_APPROVAL):
        return "approved"
    if _REFUSAL.match(opening):
        return "refused"
    if "code" in opening and (code := _EXIT_CODE.search(opening)):
        return f"exit {code[1]}"
    failed = opening.startswith(("<tool_use_error>", "apply_patch verification failed"))
    return "failed" if result.failed or failed or "] Result:\nThe tool execution failed" in opening else ""


def purpose_of(call: Part) -> Purpose:
    name = _plain_name(call)
    if name in _PURPOSES:
        return _PURPOSES[name]
    return "question" if _ASKS_PERSON.search(name) else "delegation" if _DELEGATES.search(name) else "other"


def command_of(call: Part) -> str:
    """The shell command, if the call runs one."""
    return "" if _is_editor(call) else _command(arguments_of(call))


def todo_list(call: Part) -> list[str]:
    """One line for each item, if the call replaces the agent's list of things to do."""
    if _plain_name(call) not in _TODO_TOOLS:
        return []
    items = next((value for value in arguments_of(call).values() if isinstance(value, list)), [])
    return [
        f"[{item.get('status', ' ')}] {text}"
        for item in items
        if isinstance(item, dict) and (text := item.get("content") or item.get("step") or item.get("description"))
    ]


def reads_secret(call: Part, output: str) -> bool:
    """Whether the output may hold a secret file's text."""
    return is_secret_call(call, output)


def writes_secret(call: Part) -> bool:
    """For a call that names a secret file: whether its own arguments may hold that file's text."""
    return "patch" in call.name or any(files_changed(call)) or redirects_to_secret(call.text)


def overwrites_file(call: Part) -> bool:
    """Whether a call that changes a file gives all of its new content."""
    arguments = arguments_of(call)
    verb = _verb(call, arguments).lower()
    return "write" in verb or "create" in verb or bool(_SHELL_OVERWRITE.search(_command(arguments)[:300]))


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
    if "*** " in call.text:
        yield from _PATCHED_FILE.findall(call.text)
    command = _command(arguments)
    if ("cat" in command and ">" in command) or "tee" in command or "sed -i" in command:  # The pattern is slow.
        yield from (redirected or edited for redirected, edited in _SHELL_WRITE.findall(command))


def _addition(text: str) -> Segment:
    opening = text[:200].lstrip()
    return Segment(next((author for author, known in _ADDITIONS.items() if opening.startswith(known)), "client"), text)


def _is_tail(text: str, opening: str) -> bool:
    """Whether the text is one element or one line, with no output after it."""
    return text.endswith(f"</{opening[1:]}") or "\n" not in text


def _persons_words_in_result(purpose: Purpose, text: str, from_cline: bool) -> str:
    if (from_cline or text.startswith(_QUOTING_OPENINGS)) and (quotation := _quotation(text)):
        return quotation
    if refusal := _REFUSAL.match(text):
        if refusal[1] != _CLAUDE_REFUSAL:
            return text  # The client's part is a few words, without which the reason would be unclear.
        return reason[1] if (reason := _REASON_FOR_REFUSAL.search(text)) else ""
    return text.partition(_AFTER_ANSWERS)[0] if purpose == "question" or text.startswith(_ANSWERS) else ""


def _plain_name(call: Part) -> str:
    return call.name.rpartition("__")[2].lower().replace("_", "").replace("-", "")


def _is_editor(call: Part) -> bool:
    return "editor" in call.name or "edit_tool" in call.name


def _verb(call: Part, arguments: Json) -> str:
    """An editor tool that takes a path names its action in `command`."""
    return _command(arguments)[:20] if _is_editor(call) else call.name


def _command(arguments: Json) -> str:
    command = arguments.get("command") or arguments.get("cmd")
    command = command[-1] if command and isinstance(command, list) else command
    return command if isinstance(command, str) else ""


def _named_path(arguments: Json) -> str | None:
    return next((path for key in _PATH_KEYS if isinstance(path := arguments.get(key), str)), None)
