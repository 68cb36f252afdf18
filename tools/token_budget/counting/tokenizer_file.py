"""Counts with a Hugging Face `tokenizer.json`."""

from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from token_budget.core.errors import InputError
from token_budget.counting.unicode_forms import count_unicode
from token_budget.runtime.files import file_errors, read_text


def file_tokens(path: Path) -> Callable[[str], int]:
    """A function that counts a text whole, with no special tokens, whatever padding or truncation the file asks for."""
    with file_errors("read", path):
        status = path.stat()
    return _load(path, version=(status.st_mtime_ns, status.st_size))


@lru_cache(maxsize=2)
def _load(path: Path, version: tuple[int, int]) -> Callable[[str], int]:
    try:
        from tokenizers import Tokenizer
    except ImportError:
        raise InputError(f"{path} needs the `tokenizers` extra. Install it with `pip install tokenizers`.") from None

    text = read_text(path)
    try:
        encode = _plain_encoder(Tokenizer.from_str(text))
    except Exception:  # The library raises nothing narrower, and its message can quote a file that is not for quoting.
        raise InputError(f"{path} is not a tokenizer.json that the `tokenizers` package can read.") from None

    def tokens(text: str) -> int:
        try:
            return count_unicode(lambda valid: len(encode(valid).ids), text)
        except Exception as error:
            raise InputError(f"{path} cannot encode the text: {error}. Choose another tokenizer.") from None

    return tokens


def _plain_encoder(tokenizer: Any) -> Callable[[str], Any]:
    if hasattr(tokenizer, "compile"):  # From tokenizers 1.0.
        encode = tokenizer.compile().encode
        return partial(encode, add_special_tokens=False, encode_special_tokens=True, padding=None, truncation=None)
    tokenizer.no_padding()
    tokenizer.no_truncation()
    tokenizer.encode_special_tokens = True
    return partial(tokenizer.encode, add_special_tokens=False)
