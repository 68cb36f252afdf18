"""OpenAI's encodings: toktok has the current ones built in, and tiktoken reads the older ones from disk."""

import base64
import hashlib
import os
import re
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import NamedTuple

from token_budget.core.errors import FileError, InputError
from token_budget.counting.cold_start import ColdStart
from token_budget.counting.unicode_forms import composed, count_unicode
from token_budget.runtime.files import create_file, file_errors, make_private_folder, read_bytes
from token_budget.runtime.workspace import Workspace

DOWNLOAD_TIMEOUT_SECONDS = 60.0
_MAX_DOWNLOAD_BYTES = 8 << 20
_ALL_TOKENS = 1 << 60


class Published(NamedTuple):
    url: str
    sha256: str


_FOLDER_URL = "https://openaipublic.blob.core.windows.net/encodings"
PUBLISHED = {
    "r50k_base": Published(
        f"{_FOLDER_URL}/r50k_base.tiktoken", "306cd27f03c1a714eca7108e03d66b7dc042abe8c258b44c199a7ed9838dd930"
    ),
    "p50k_base": Published(
        f"{_FOLDER_URL}/p50k_base.tiktoken", "94b5ca7dff4d00767bc256fdd1b27e5b17361d7b8a5f968547f9f23eb70d2069"
    ),
}
_BUILT_IN = ("o200k_base", "cl100k_base", "qwen3.5")

# Encodings that differ only in special tokens, which are never produced here, share a vocabulary.
VOCABULARY_OF = {name: name for name in (*_BUILT_IN, *PUBLISHED)} | {
    "o200k_harmony": "o200k_base",
    "p50k_edit": "p50k_base",
    "gpt2": "r50k_base",
}

_SPACE = r"[^\S\x1c-\x1f]"  # Python alone takes these four for white space.
_LONG_SPACE = re.compile(f"(?<!{_SPACE}){_SPACE}{{1000,}}(?={_SPACE}(?!{_SPACE}|\\Z))")


def encoding_tokens(name: str, workspace: Workspace) -> Callable[[str], int]:
    """A function that counts a text in the named encoding. It never uses the network."""
    vocabulary = _vocabulary(name)
    if vocabulary in _BUILT_IN:
        return built_in_tokens(vocabulary)
    published = PUBLISHED[vocabulary]
    for path in (_download_path(vocabulary, workspace), _tiktoken_cache_path(published)):
        if _is_intact(data := _saved(path), published):
            return _older_encoding(data)
    raise FileError(f"The vocabulary of {name} is missing or damaged. Fetch it with `token-budget download {name}`.")


def built_in_tokens(vocabulary: str) -> Callable[[str], int]:
    if vocabulary == "o200k_base" and _COLD_START.is_open:
        return _COLD_START.tokens
    return _toktok_tokens(vocabulary)


def expect_texts(texts: Sequence[str]) -> None:
    """Says what is about to be counted, so that the tokenizer can start in the way that is quickest for so much."""
    if _COLD_START.is_open:
        _COLD_START.expect(sum(map(len, texts)))


@cache
def _toktok_tokens(vocabulary: str) -> Callable[[str], int]:
    from toktok import truncate

    # `truncate` returns the whole text's count, without the fixed cost of `batch_count`: that of 100 short lines.
    if vocabulary == "qwen3.5":  # It works on NFC.
        return partial(count_unicode, lambda text: truncate(composed(text), _ALL_TOKENS, vocabulary)[1])
    return partial(count_unicode, lambda text: truncate(text, _ALL_TOKENS, vocabulary)[1])


_COLD_START = ColdStart(lambda text: _toktok_tokens("o200k_base")(text))


def download_encoding(name: str, workspace: Workspace) -> Path:
    """Fetch an encoding's vocabulary into the data folder, unless it is there already, and return its path."""
    vocabulary = _vocabulary(name)
    if vocabulary in _BUILT_IN:
        raise InputError(f"{name} is built in, so there is nothing to download.")
    path, published = _download_path(vocabulary, workspace), PUBLISHED[vocabulary]
    with file_errors("replace", path):
        if _is_intact(_saved(path), published):
            return path
        data = _fetch(published.url)
        if not _is_intact(data, published):
            raise FileError(f"What came from {published.url} does not match its checksum. Try again.")
        make_private_folder(path.parent)
        path.unlink(missing_ok=True)
        create_file(path, data)
    return path


def _vocabulary(name: str) -> str:
    if vocabulary := VOCABULARY_OF.get(name.lower()):
        return vocabulary
    raise InputError(f"There is no encoding {name[:100]!r}. Choose from {', '.join(VOCABULARY_OF)}.")


def _download_path(vocabulary: str, workspace: Workspace) -> Path:
    return workspace.data_folder / "encodings" / f"{vocabulary}.tiktoken"


def _tiktoken_cache_path(published: Published) -> Path:
    chosen = os.environ.get("TIKTOKEN_CACHE_DIR") or os.environ.get("DATA_GYM_CACHE_DIR")
    folder = Path(chosen) if chosen else Path(tempfile.gettempdir(), "data-gym-cache")
    return folder / hashlib.sha1(published.url.encode(), usedforsecurity=False).hexdigest()


def _is_intact(data: bytes, published: Published) -> bool:
    return hashlib.sha256(data).hexdigest() == published.sha256


def _saved(path: Path) -> bytes:
    return read_bytes(path) if os.path.isfile(path) else b""  # noqa: PTH113  Path.is_file can raise.


@lru_cache(maxsize=len(PUBLISHED))
def _older_encoding(data: bytes) -> Callable[[str], int]:
    # `tiktoken.get_encoding` would download whatever it misses, with no timeout.
    from tiktoken import Encoding
    from tiktoken_ext.openai_public import r50k_pat_str  # type: ignore[import-untyped]

    ranks = {base64.b64decode(token): int(rank) for token, rank in map(bytes.split, data.splitlines())}
    encode = Encoding("older", pat_str=r50k_pat_str, mergeable_ranks=ranks, special_tokens={}).encode_ordinary

    def tokens(text: str) -> int:
        # tiktoken panics on a long run of white space, unless it ends the text. It splits before the last one anyway.
        cuts = [run.end() for run in _LONG_SPACE.finditer(text)]
        return sum(len(encode(text[start:end])) for start, end in zip([0, *cuts], [*cuts, len(text)], strict=True))

    return tokens


def _fetch(url: str) -> bytes:
    from http.client import HTTPException
    from urllib.request import urlopen

    deadline = time.monotonic() + DOWNLOAD_TIMEOUT_SECONDS
    data = bytearray()
    try:
        with urlopen(url, timeout=DOWNLOAD_TIMEOUT_SECONDS) as response:
            while len(data) <= _MAX_DOWNLOAD_BYTES and (chunk := response.read1(1 << 16)):
                if time.monotonic() > deadline:
                    raise TimeoutError("timed out")
                data += chunk
    except (OSError, HTTPException) as error:
        raise FileError(f"Cannot download {url}: {error}. Check the connection and try again.") from None
    return bytes(data)
