"""Claude's text counts, which are always those of ctok.

`claude_words` gets them many times faster, but from ctok's internals, which any release may change. So it is used only
after it has agreed with ctok's public count.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial

import ctok

from token_budget.counting.memo import remembering
from token_budget.runtime.disk_cache import cached_on_disk

_VERSIONS = {"v3": "3.0", "v4.7": "4.7", "v4.8": "4.8"}

# Between them, these meet each rule that `claude_words` restates: case, contractions, digits, punctuation, white
# space, other scripts, and a text's two ends.
_PROBES = (
    "The HTTP server's reply wasn't OK, so I'll retry getUserName().",
    " def f(x_1):\n\treturn {'a': [x ** 2, 1234567, 3.14]}  # TODO\r\n\n",
    "\xa0“Größe” — naïve Привет МИР, 接続に失敗 한국어 ٣٤٥ مرحبا 😀\x01",
    "a  b ; (c) 'quoted' -> ====================================\n    \n",
)


@cache
def claude_tokenizer(family: str) -> Callable[[str], int]:
    """The process's shared counting function for one of ctok's families: `v3`, `v4.7` or `v4.8`."""
    with suppress(Exception):  # Changed internals can fail in any way.
        from token_budget.counting.claude_words import ClaudeTokenizer

        fast = ClaudeTokenizer(family).tokens
        if list(map(fast, _PROBES)) == _public_probe_tokens(family):
            return remembering(fast)
    return remembering(partial(_public_tokens, _VERSIONS[family]))


@cached_on_disk("ctok")  # ctok takes up to 0.3 s to load a vocabulary.
def _public_probe_tokens(family: str) -> list[int]:
    return [_public_tokens(_VERSIONS[family], probe) for probe in _PROBES]


def _public_tokens(version: str, text: str) -> int:
    """ctok counts a whole message, so the frame around a text of one token is taken off."""
    return int(ctok.token_count(text, version) - ctok.token_count("a", version) + 1) if text else 0
