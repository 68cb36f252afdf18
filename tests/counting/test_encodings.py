import base64
import hashlib
import inspect
import os
import textwrap
import threading
import unicodedata
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.util import find_spec
from pathlib import Path

import pytest
import tiktoken
from hypothesis import given
from hypothesis import strategies as st
from tiktoken_ext import openai_public

from support.awkward_text import awkward_batches
from token_budget.core.errors import FileError, InputError
from token_budget.counting import encodings
from token_budget.counting.counters import text_counter
from token_budget.counting.unicode_forms import composed
from token_budget.runtime.workspace import Workspace

TOKENS = [*(bytes([byte]) for byte in range(256)), b"  ", b"    ", b"hi", b" hi", b"\n\n"]
VOCABULARY = b"".join(b"%s %d\n" % (base64.b64encode(token), rank) for rank, token in enumerate(TOKENS))


@pytest.fixture(scope="module", params=["o200k_base", "cl100k_base", "p50k_base"])
def reference(request):
    """tiktoken itself, if its vocabulary is in TIKTOKEN_CACHE_DIR or in an installed litellm."""
    folders = [os.environ.get("TIKTOKEN_CACHE_DIR")]
    if litellm := find_spec("litellm"):
        folders.append(Path(litellm.origin).parent / "litellm_core_utils" / "tokenizers")
    url = f"https://openaipublic.blob.core.windows.net/encodings/{request.param}.tiktoken"
    file_name = hashlib.sha1(url.encode()).hexdigest()
    folder = next((folder for folder in folders if folder and Path(folder, file_name).is_file()), None)
    if folder is None:
        pytest.skip("tiktoken's vocabularies are not on disk: run `pip install --no-deps litellm`")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TIKTOKEN_CACHE_DIR", str(folder))
        return tiktoken.get_encoding(request.param), text_counter("any", Workspace(), request.param)


@given(awkward_batches)
def test_counts_equal_tiktokens(reference, texts):
    encoding, counter = reference
    assert counter.count(texts) == [len(encoding.encode_ordinary(text)) for text in texts]


def test_code_and_long_runs_count_as_in_tiktoken(reference):
    encoding, counter = reference
    source = inspect.getsource(textwrap)
    runs = [f"a{run * 3_001}{end}" for run in (" ", "\n", " \n", "\x1c", "b", "=") for end in ("", "c", "\x1c", ".")]
    texts = [source, *source.splitlines(), *runs]
    assert counter.count(texts) == [len(encoding.encode_ordinary(text)) for text in texts]


@pytest.mark.parametrize(
    ("text", "tokens"),
    [("", 0), ("<|endoftext|>", 7), ("\ud800", 1), ("\ud83d\ude00", 1), (" " * 10**6, 7_813), ("a" * 10**6, 125_000)],
    ids=["empty", "special token", "lone surrogate", "surrogate pair", "million spaces", "endless word"],
)
def test_any_string_is_just_text(text, tokens):
    assert text_counter("gpt-4o", Workspace()).count([text]) == [tokens]


@given(st.text("e\u0301\u0316\u0f73\u0344\u0338=→", min_size=40, max_size=120))
def test_long_runs_of_marks_are_composed_as_python_does(text):
    assert composed(text) == unicodedata.normalize("NFC", text)


def test_every_encoding_of_tiktoken_can_be_named():
    assert set(openai_public.ENCODING_CONSTRUCTORS) <= set(encodings.VOCABULARY_OF)


@pytest.mark.parametrize("name", ["r50k_base", "p50k_base", "p50k_edit"])
def test_addresses_and_checksums_are_tiktokens(name, monkeypatch):
    monkeypatch.setattr(openai_public, "load_tiktoken_bpe", lambda url, expected_hash: (url, expected_hash))
    definition = openai_public.ENCODING_CONSTRUCTORS[name]()
    assert definition["mergeable_ranks"] == encodings.PUBLISHED[encodings.VOCABULARY_OF[name]]
    assert definition["pat_str"] == openai_public.r50k_pat_str


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        if self.server.body is None:
            self.server.finished.wait()
            return
        self.send_response(self.server.status)
        self.end_headers()
        self.wfile.write(self.server.body)

    def log_message(self, *_):
        pass


@pytest.fixture
def publisher(monkeypatch, tmp_path):
    """Serves a small vocabulary on loopback in place of r50k_base."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.body, server.status, server.requests, server.finished = VOCABULARY, 200, 0, threading.Event()
        published = encodings.Published(
            f"http://127.0.0.1:{server.server_port}/v", hashlib.sha256(VOCABULARY).hexdigest()
        )
        monkeypatch.setitem(encodings.PUBLISHED, "r50k_base", published)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("TIKTOKEN_CACHE_DIR", str(tmp_path))
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.finished.set()
        server.shutdown()


def test_a_missing_vocabulary_names_the_command_and_is_not_fetched(publisher):
    with pytest.raises(FileError, match="`token-budget download r50k_base`"):
        text_counter("davinci", Workspace())
    assert publisher.requests == 0


def test_a_vocabulary_is_downloaded_once_and_then_counts(publisher):
    path = encodings.download_encoding("r50k_base", Workspace())
    assert encodings.download_encoding("GPT2", Workspace()) == path
    assert publisher.requests == 1
    counter = text_counter("davinci", Workspace())
    assert counter.count(["hi hi", "\ud800", " " * 2_000_001 + "hi"]) == [2, 3, 500_001]


def test_a_damaged_vocabulary_is_refused_and_replaced(publisher):
    path = encodings.download_encoding("r50k_base", Workspace())
    path.write_bytes(VOCABULARY[:100])
    with pytest.raises(FileError, match="damaged"):
        text_counter("davinci", Workspace())
    assert encodings.download_encoding("r50k_base", Workspace()).read_bytes() == VOCABULARY


@pytest.mark.parametrize(
    ("status", "body", "cause"), [(200, b"<html>", "checksum"), (404, b"", "404"), (200, None, "timed out")]
)
def test_a_failed_download_names_its_cause_and_leaves_no_file(publisher, monkeypatch, status, body, cause):
    if body is None:
        monkeypatch.setattr(encodings, "DOWNLOAD_TIMEOUT_SECONDS", 0.2)
    publisher.status, publisher.body = status, body
    with pytest.raises(FileError, match=cause):
        encodings.download_encoding("r50k_base", Workspace())
    assert not list(Workspace().data_folder.rglob("*.tiktoken"))


@pytest.mark.parametrize(("name", "cause"), [("o200k_base", "built in"), ("p51k", "p50k_base")])
def test_only_the_older_encodings_are_downloaded(name, cause):
    with pytest.raises(InputError, match=cause):
        encodings.download_encoding(name, Workspace())
