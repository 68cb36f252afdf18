"""Which files hold secrets, going by their names, and which tool calls read one."""

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

_SETTINGS = r"(?:json|toml|ya?ml|ini|cfg|conf|xml|csv|txt|properties)"
_SECRET_NAME = re.compile(
    rf"""
    \.env(?:rc)?(?:[._*-].*)? | .*\.env(?:\.(?:local|dev|development|prod|production|staging|test))?
    | \.dev\.vars(?:\..*)? | \.flaskenv
    | [._]netrc | \.(?:npmrc|pypirc|pgpass|git-credentials|htpasswd|my\.cnf|s3cfg|boto|dockercfg|vault-token|secrets?)
    | id_(?:rsa|dsa|ecdsa|ed25519)(?:[_-][\w-]*|\*)? | kubeconfig(?:\.ya?ml)? | wp-config\.php
    | \.?credentials | (?:.*[._-])?(?:credentials|creds|secrets?)(?:[._-].*)?\.{_SETTINGS}
    | .*(?:service[_-]?account|adminsdk).*\.json
    | .*\.(?:pem|key|p8|p12|pfx|ppk|jks|keystore|kdbx|keytab|tfstate|tfvars|tfvars\.json|tfrc|tfrc\.json)
    """,
    re.VERBOSE,
)
_SECRET_PLACE = re.compile(
    r"/(?:\.(?:ssh|gnupg|aws)/|\.azure/\w*token|\.config/gcloud/|run/secrets/"
    r"|(?:\.docker/config\.json|\.kube/config|\.(?:codex|composer)/auth\.json|gh/hosts\.yml|proc/[^/]+/environ)$)"
)
_TEMPLATE = re.compile(r"[._-](?:example|sample|template|dist|schema)(?:\.\w+)?$|\.(?:d\.ts|md)$")
# What editors, file managers and people add to the name of a copy.
_COPY_MARK = re.compile(
    r"(?:[~#]|[._-](?:bak|backup|bk|old|orig|save|copy|tmp|sw[op]|gz|\d[\d_t-]*)\d*|\.txt)$| copy(?: \d+)?| ?\(\d+\)|^#"
)
_MAX_PATH_CHARS = 1_000
_MAX_NAME_CHARS = 255

_PATH_ARGUMENT = re.compile(r"path|file|glob|include|^ur[il]s?$|^target$|^source$", re.IGNORECASE)
_COMMAND_ARGUMENT = re.compile(r"command|cmd|script|^(?:code|args|argv|input|action|query)$", re.IGNORECASE)
_COMMAND_END = re.compile(r"[;|&\n]")
_WORD = re.compile(r"""[^\s'"`<>(){}\[\],=:]+""")
# These use a file without printing it.
_QUIET_COMMAND = re.compile(r"\s*(?:sudo\s+)?(?:ls|rm|touch|chmod|chown|stat|test|\[|git\s+(?:add|rm|check-ignore))\s")
_QUIET_OPTION = re.compile(r"(?:--(?:env-file|var-file|exclude|key|cert|cacert)|-var-file|\bs(?:sh|cp) -i)[= ]\S+")
_SOURCING = re.compile(r"\s*(?:source|\.)\s")
_PRINTS_VARIABLES = re.compile(r"(?<![\w.-])(?:env|printenv|echo|printf|declare|export -p)\b")
_ATTRIBUTE = re.compile(r"(?:(?:.*\.)?(?:process|meta|self|this|os|ctx|c|e|event|item|entry))\.(?:env|key)|\.key")


def is_secret_path(path: str | Path) -> bool:
    """Whether this is a well-known kind of secret file, or a copy of one. The file need not exist."""
    path = "/" + str(path)[-_MAX_PATH_CHARS:].replace("\\", "/").lower()
    folder, _, name = path.rpartition("/")
    if len(name) > _MAX_NAME_CHARS:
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
            arguments = json.loads(arguments)
        except (ValueError, RecursionError):
            arguments = {"command": arguments}
    return next(filter(is_secret_path, _named_paths(arguments, "command")), None)


def _named_paths(value: object, key: str) -> Iterator[str]:
    if isinstance(value, Mapping):
        for inner_key, inner in value.items():
            yield from _named_paths(inner, str(inner_key))
    elif isinstance(value, list | tuple):
        for inner in value:
            yield from _named_paths(inner, key)
    elif isinstance(value, str):
        if _COMMAND_ARGUMENT.search(key):
            yield from _command_words(value)
        elif _PATH_ARGUMENT.search(key) and "\n" not in value:
            yield value


def _command_words(script: str) -> Iterator[str]:
    """The words that may be files whose content the script prints."""
    for command in _COMMAND_END.split(script):
        if _QUIET_COMMAND.match(command) and "|" not in script and "$(" not in command:
            continue
        if _SOURCING.match(command) and not _PRINTS_VARIABLES.search(script):
            continue
        for word in _WORD.findall(_QUIET_OPTION.sub("", command)):
            # A bare word such as `credentials` is far more often prose or a pattern than a file.
            if not word.isalpha() and not _ATTRIBUTE.fullmatch(word):
                yield word
