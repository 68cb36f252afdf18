import json
import subprocess
import sys
from importlib.util import find_spec
from types import SimpleNamespace

import pytest

from token_budget.core.errors import CancelledError, FileError, InputError
from token_budget.core.progress import observed_by
from token_budget.counting.counters import text_counter
from token_budget.runtime.workspace import Workspace

WORD_TOKENIZER = {
    "version": "1.0",
    "truncation": {"direction": "Right", "max_length": 2, "strategy": "LongestFirst", "stride": 0},
    "padding": {
        "strategy": {"Fixed": 8},
        "direction": "Right",
        "pad_to_multiple_of": None,
        "pad_id": 0,
        "pad_type_id": 0,
        "pad_token": "?",
    },
    "added_tokens": [
        {"id": 1, "content": "<s>", "special": True}
        | dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    ],
    "pre_tokenizer": {"type": "Whitespace"},
    "post_processor": {"type": "BertProcessing", "sep": ["<s>", 1], "cls": ["<s>", 1]},
    "model": {"type": "WordLevel", "vocab": {"?": 0, "<s>": 1}, "unk_token": "?"},
}
needs_tokenizers = pytest.mark.skipif(not find_spec("tokenizers"), reason="needs the tokenizers extra")


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "project").mkdir()
    (tmp_path / "data").mkdir()
    return Workspace(tmp_path / "project", tmp_path / "data", roots=(tmp_path / "project",))


@pytest.mark.parametrize(
    ("model", "name", "accuracy"),
    [
        ("gpt-4o", "o200k_base", "exact"),
        ("OpenAI/GPT-5-mini", "o200k_base", "exact"),
        ("ft:gpt-4.1-2025-04-14:org::id", "o200k_base", "exact"),
        ("azure/gpt-4-1-mini", "o200k_base", "exact"),
        ("gpt-4-1106-preview", "cl100k_base", "exact"),
        ("gpt-3.5-turbo", "cl100k_base", "exact"),
        ("openai/gpt-oss-120b", "o200k_harmony", "exact"),
        ("gpt-9", "o200k_base", "close"),
        ("o7-mini", "o200k_base", "close"),
        ("codex-mini-latest", "o200k_base", "close"),
        ("Qwen/Qwen3.5-9B", "qwen3.5", "close"),
        ("models/gemini-2.5-pro", "gemini estimate", "estimate"),
        ("sonnet", "claude-4.7 estimate", "estimate"),
        ("claude-2.1", "general estimate", "estimate"),
        ("gpt-neox-20b", "general estimate", "estimate"),
        ("olmo-2", "general estimate", "estimate"),
    ],
)
def test_a_model_gets_its_counter_and_only_an_estimate_has_a_margin(workspace, model, name, accuracy):
    counter = text_counter(model, workspace)
    assert (counter.name, counter.accuracy, counter.margin > 0) == (name, accuracy, accuracy == "estimate")


@pytest.mark.parametrize(
    ("model", "family", "profile"),
    [
        ("claude-3-5-haiku-latest", "v3", "claude-3"),
        ("us.anthropic.claude-sonnet-4-20250514-v1:0", "v3", "claude-3"),
        ("claude-opus-4.7", "v4.7", "claude-4.7"),
        ("claude-sonnet-5-5", "v4.8", "claude-4.7"),
    ],
)
def test_claude_is_counted_by_ctok_where_it_is_installed(workspace, model, family, profile):
    counter = text_counter(model, workspace)
    expected = (f"ctok {family}", "close") if find_spec("ctok") else (f"{profile} estimate", "estimate")
    assert (counter.name, counter.accuracy) == expected


def test_a_named_encoding_is_exact_only_for_its_own_model(workspace):
    assert text_counter("gpt-4o", workspace, " O200K_base ").accuracy == "exact"
    other = text_counter("gpt-4o", workspace, "cl100k_base")
    assert (other.accuracy, other.count(["你好世界"])) == ("close", [5])


@pytest.mark.parametrize("ratio", [2.5, "2.5"])
def test_characters_per_token_round_up(workspace, ratio):
    counter = text_counter("gpt-4o", workspace, ratio)
    assert (counter.count(["", "a", "abcdef"]), counter.accuracy) == ([0, 1, 3], "estimate")


@pytest.mark.parametrize("tokenizer", [0, -1, "nan", "inf", 1e-300, True, "", "o200", ["o200k_base"], {}])
def test_what_is_no_tokenizer_is_refused(workspace, tokenizer):
    with pytest.raises(InputError, match=r"per token|A counter is"):
        text_counter("gpt-4o", workspace, tokenizer)


def test_callers_bring_their_own_function_or_counter(workspace):
    assert text_counter("any", workspace, lambda text: len(text.split())).count(["a b c"] * 600) == [3] * 600
    own = SimpleNamespace(name="mine", accuracy="exact", margin=0, count=lambda texts: [1] * len(texts))
    assert text_counter("any", workspace, own) is own


@pytest.mark.parametrize("result", [-1, 1.5, None, [1, 2]])
def test_a_function_must_return_a_count(workspace, result):
    with pytest.raises(InputError, match="whole number"):
        text_counter("any", workspace, lambda text: result).count(["a"])


def test_the_config_sets_a_models_tokenizer_and_an_argument_overrides_it(workspace):
    workspace.config_path.write_text('[models.local]\ntokenizer = 3.5\n[models.proxy]\ntokenizer = "cl100k_base"\n')
    assert text_counter("ollama/Local", workspace).name == "3.5 characters per token"
    assert text_counter("proxy", workspace).name == "cl100k_base"
    assert text_counter("proxy", workspace, "o200k_base").name == "o200k_base"


@needs_tokenizers
def test_a_tokenizer_file_counts_the_whole_text_and_nothing_else(workspace):
    (workspace.project / "tokenizer.json").write_text(json.dumps(WORD_TOKENIZER), encoding="utf-8-sig")
    counter = text_counter("any", workspace, "tokenizer.json")
    assert counter.count(["", "one two three four", "a \ud800", "<s>"]) == [0, 4, 2, 3]


@needs_tokenizers
def test_only_the_config_may_name_a_tokenizer_file_outside_the_roots(workspace):
    path = workspace.data_folder / "words.json"
    path.write_text(json.dumps(WORD_TOKENIZER))
    workspace.config_path.write_text('[models.local]\ntokenizer = "words.json"\n')
    assert text_counter("local", workspace).count(["one two"]) == [2]
    with pytest.raises(FileError, match="outside the allowed roots"):
        text_counter("local", workspace, path)


@needs_tokenizers
def test_another_kind_of_file_is_refused_without_being_quoted(workspace):
    (workspace.project / "other.json").write_text('{"version": "private words"}')
    with pytest.raises(InputError, match=r"not a tokenizer\.json") as raised:
        text_counter("any", workspace, "other.json")
    assert "private words" not in str(raised.value)


def test_a_tokenizer_file_without_the_extra_says_what_to_install(workspace, monkeypatch):
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    (workspace.project / "tokenizer.json").write_text("{}")
    with pytest.raises(InputError, match="pip install tokenizers"):
        text_counter("any", workspace, "tokenizer.json")


def test_counting_many_texts_can_be_cancelled(workspace):
    def cancel(_activity):
        raise CancelledError

    with observed_by(cancel), pytest.raises(CancelledError):
        text_counter("gpt-4o", workspace).count(["a line"] * 10_000)


def test_no_tokenizer_is_imported_before_it_is_needed():
    code = "import sys, token_budget.counting.counters; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"ctok", "tiktoken", "tokenizers", "toktok"} & set(loaded)
