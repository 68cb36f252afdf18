"""Which files hold secrets, going by their names, and which tool calls read one."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import compress, repeat
from pathlib import Path

from stringzilla import contains

from token_budget.core.json_text import parse_json
from token_budget.core.transcript import Part

_SETTINGS = r"(?:json|toml|ya?ml|ini|cfg|conf|xml|csv|txt|properties)"
_SECRET_NAME = re.compile(
    rf"""
    \.env(?:rc)?(?:[._*-].*)? | .*\.env(?:\.(?:local|dev|development|prod|production|staging|test))?
    | \.dev\.vars(?:\..*)? | \.flaskenv | \.renviron | env\.(?:bak|backup|old|local|prod|production)
    | local\.settings\.json | token\.(?:json|pickle) | rclone\.conf | \.pg_service\.conf | \.authinfo | ssh_host_\w+_key
    | [._]netrc | \.(?:npmrc|pypirc|pgpass|git-credentials|htpasswd|my\.cnf|s3cfg|boto|dockercfg|vault-token|secrets?)
    | id_(?:rsa|dsa|ecdsa|ed25519)(?:[_-][\w-]*|\*)? | kubeconfig(?:\.ya?ml)? | wp-config\.php
    | \.?credentials | (?:.*[._-])?(?:credentials|creds|secrets?)(?:[._-].*)?\.{_SETTINGS}
    | .*(?:service[_-]?account|adminsdk).*\.json
    | .*\.(?:pem|key|p8|p12|pfx|ppk|jks|keystore|kdbx|keytab|tfstate|tfvars|tfvars\.json|tfrc|tfrc\.json)
    """,
    re.VERBOSE,
)
_SECRET_PLACE = re.compile(
    r"/(?:\.(?:ssh|gnupg|aws|secrets)/|\.azure/\w*token|\.config/gcloud/|run/secrets/"
    r"|(?:\.docker/config\.json|\.kube/config|(?:\.codex|\.composer|opencode)/auth\.json|gh/hosts\.yml"
    r"|secrets/[\w-]+\.txt|huggingface/(?:token|stored_tokens)|\.m2/settings\.xml|etc/g?shadow|proc/[^/]+/environ)$)"
)
# Every secret path holds one of these. Looking for them first spares nearly all calls the slow patterns.
_STEMS = b"""
    env .dev.vars netrc npmrc pypirc pass cred .cnf s3cfg .boto docker token secret id_ kube wp-config account adminsdk
    .pem .key .p8 .p12 .pfx .ppk .jks .kdbx .tf ssh .gnupg .aws gcloud auth hosts.yml settings. rclone pg_service shadow
""".split()
_TEMPLATE = re.compile(r"[._-](?:example|sample|template|dist|schema)(?:\.\w+)?$|\.(?:d\.ts|md)$")
# What editors, file managers and people add to the name of a copy.
_COPY_MARK = re.compile(
    r"(?:[~#]|[._-](?:bak|backup|bk|old|orig|save|copy|tmp|sw[op]|gz|\d[\d_t-]*)\d*|\.txt)$| copy(?: \d+)?| ?\(\d+\)|^#"
)
_MAX_PATH_CHARS = 1_000
_MAX_NAME_CHARS = 255

_ARGUMENT_KEYS = ("input", "arguments", "args", "action", "operation", "code")
_SEARCH_OR_DIFF = ("grep", "search", "diff", "rg ", "git show", "git log")
_PATH_ARGUMENT = re.compile(r"path|file|glob|include|^ur[il]s?$|^target$|^source$", re.IGNORECASE)
_COMMAND_ARGUMENT = re.compile(r"command|cmd|script|patch|^(?:code|args|argv|input|action|query)$", re.IGNORECASE)
_COMMAND_END = re.compile(r"[;|&\n]")
_WORD = re.compile(r"""[^\s'"`<>(){}\[\],=:]+""")
# These use a file without printing it.
_QUIET_COMMAND = re.compile(
    r"\s*(?:sudo\s+)?(?:ls|rm|touch|chmod|chown|stat|test|\[|git\s+(?:add|rm|check-ignore)"
    r"|cp\s+(?:-\w+\s+)*\S+\.(?:example|sample|template|dist))\s"
)
_QUIET_OPTION = re.compile(r"(?:--(?:env-file|var-file|exclude|key|cert|cacert)|-var-file|\bs(?:sh|cp) -i)[= ]\S+")
_PRINTER = re.compile(r"\s*(?:sudo\s+)?(?:cat|head|tail|less|more|type)\s")
_WRITTEN_FILE = re.compile(r"""(?:>|\btee(?: -a)? |\*\*\* (?:Add|Update) File: )\s*['"\\]*([^\s'"\\;|&<>]+)""")
_PATCH = re.compile(r"\*\*\* Begin Patch.*?(?:\*\*\* End Patch|\Z)", re.DOTALL)
_PATCH_LINE = re.compile(r"\n[ +@-].*")
_FILE_OF_LINE = re.compile(r"\n(?:\+\+\+ b/(\S+)|([^\s:]++):)")
_SOURCING = re.compile(r"\s*(?:source|\.)\s")
_PRINTS_VARIABLES = re.compile(r"(?<![\w.-])(?:env|printenv|echo|printf|declare|export -p)\b")
_ATTRIBUTE = re.compile(r"(?:.*\.)?(?:process|meta|self|this|os|ctx|[a-z]|event|item|entry)\.(?:env|key)|\.key")


@lru_cache(maxsize=1_024)
def is_secret_path(path: str | Path) -> bool:
    """Whether this is a well-known kind of secret file, or a copy of one. The file need not exist."""
    path = "/" + str(path)[-_MAX_PATH_CHARS:].replace("\\", "/").lower()
    folder, _, name = path.rpartition("/")
    if len(name) > _MAX_NAME_CHARS or not _stems_in(path):
        return False
    while True:
        if _SECRET_PLACE.search(f"{folder}/{name}") or (_SECRET_NAME.fullmatch(name) and not _TEMPLATE.search(name)):
            return True
        if (original := _COPY_MARK.sub("", name, count=1)) == name:
            return False
        name = original


def secret_read_by(arguments: object) -> str | None:
    """The secret file that a tool call names in a path or a command, if any. `arguments` may be JSON text."""
    if isinstance(arguments, str):
        try:
            arguments = parse_json(arguments)
        except (ValueError, RecursionError):
            arguments = {"command": arguments}
    return next(filter(is_secret_path, _named_paths(arguments, "command")), None)


def is_secret_call(call: Part, output: str) -> bool:
    """Whether a call names a secret file, or is a search or a diff whose output shows lines of one."""
    given: list[object] = [call.text if call.arguments is None else call.arguments]
    if call.sealed and call.arguments is None and isinstance(call.block, dict):
        # The text of a structured item is only its loose strings.
        given = [call.block[key] for key in _ARGUMENT_KEYS if call.block.get(key)] or given[: call.kind == "call"]
    if any(map(secret_read_by, given)):
        return True
    opening = f"{call.name} {call.text[:_MAX_PATH_CHARS]}".lower()
    return any(map(opening.__contains__, _SEARCH_OR_DIFF)) and _quotes_secret(output)


def redirects_to_secret(script: str) -> bool:
    """Whether a command or a patch writes to a secret file, and so may hold its text."""
    return any(map(is_secret_path, _WRITTEN_FILE.findall(script)))


def _quotes_secret(output: str) -> bool:
    names = map("".join, set(_FILE_OF_LINE.findall(f"\n{output}")))
    return any(is_secret_path(name) and _is_file_word(name) for name in names)


def _stems_in(text: str, among: Sequence[bytes] = _STEMS) -> list[bytes]:
    lowered = text.lower().encode(errors="replace")
    return list(compress(among, map(contains, repeat(lowered), among)))


def _named_paths(value: object, key: str) -> Iterator[str]:
    if isinstance(value, str):
        if _COMMAND_ARGUMENT.search(key):
            yield from _command_words(value, stems) if (stems := _stems_in(value)) else ()
        elif "\n" not in value and _PATH_ARGUMENT.search(key):
            yield value
    elif isinstance(value, list | tuple):
        for inner in value:
            yield from _named_paths(inner, key)
    elif isinstance(value, dict):
        for inner_key, inner in value.items():
            yield from _named_paths(inner, str(inner_key))


def _command_words(script: str, stems: Sequence[bytes]) -> Iterator[str]:
    """The words that may be files whose content the script prints."""
    script = _PATCH.sub(lambda patch: _PATCH_LINE.sub("", patch[0]), script)  # Only its headings name files.
    for command in _COMMAND_END.split(script):
        if not _stems_in(command, stems):
            continue
        if _QUIET_COMMAND.match(command) and "|" not in script and "$(" not in command:
            continue
        if _SOURCING.match(command) and not _PRINTS_VARIABLES.search(script):
            continue
        words = _WORD.findall(_QUIET_OPTION.sub("", command))
        yield from words[1:] if _PRINTER.match(command) else filter(_is_file_word, words)


def _is_file_word(word: str) -> bool:
    """A bare word such as `credentials` is far more often prose or a pattern than a file."""
    return not word.isalpha() and not _ATTRIBUTE.fullmatch(word)
