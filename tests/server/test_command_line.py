import json
import subprocess
import sys

import pytest

from support.stdio import COMMAND
from support.turns import openai_chat, work_session
from token_budget import TOOL_NAMES, count_tokens
from token_budget_server.cli.main import main

HISTORY = openai_chat("Be exact.", work_session()) | {"model": "gpt-4o"}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "history.json").write_text(json.dumps(HISTORY))


@pytest.fixture
def run(capfd):
    def run(*arguments):
        status = main(arguments)
        printed = capfd.readouterr()
        assert status == 0, printed.err
        return printed.out

    return run


def piped(text, *arguments):
    return subprocess.run([*COMMAND, *arguments], input=text, capture_output=True, text=True, check=True)


def test_json_is_the_reply_of_the_python_api(run):
    assert (
        json.loads(run("count_tokens", "history.json", "--json")) == count_tokens(transcript="history.json").to_json()
    )


@pytest.mark.parametrize("name", TOOL_NAMES)
def test_every_tool_has_a_subcommand_in_both_spellings(name, capfd):
    for spelling in (name, name.replace("_", "-")):
        with pytest.raises(SystemExit):
            main([spelling, "--help"])
        assert "--json" in capfd.readouterr().out


def test_what_fills_the_context_is_drawn_as_bars(run):
    lines = run("annotate", "history.json").splitlines()
    assert lines[lines.index("By tool") + 2].split()[:2] == ["read_file", "12"]
    assert lines[lines.index("By tool") + 2].endswith("█" * 30)


def test_a_history_cannot_drive_the_terminal(run, tmp_path):
    (tmp_path / "odd.json").write_text(json.dumps([{"role": "user", "content": "\x1b[2J\ud83d"}]))
    assert "\x1b" not in run("annotate", "odd.json")


def test_strategies_are_names_or_json_and_what_they_cut_comes_back(run):
    window = '{"type": "sliding_window", "keep_last_groups": 2}'
    steps = json.loads(run("compact", "history.json", "--strategies", "mask_tool_results", window, "--json"))["steps"]
    assert [step["strategy"] for step in steps] == ["mask_tool_results", "sliding_window"]
    assert "Reading part 0." in run("recall", steps[1]["handles"][0])
    assert run("purge").startswith("Erased 10 spans")
    assert main(["recall", steps[1]["handles"][0]]) == 1


def test_a_piped_history_goes_on_through_the_pipe():
    finished = piped(json.dumps(HISTORY), "compact", "--budget-tokens", "900")
    assert count_tokens(request=json.loads(finished.stdout)).tokens <= 900
    assert "tokens after" in finished.stderr


def test_text_and_usage_come_through_a_pipe():
    assert json.loads(piped("Hello world", "count", "--text", "-", "--model", "gpt-4o", "--json").stdout)["tokens"] == 2
    assert "$0.0025" in piped('{"prompt_tokens": 1000, "completion_tokens": 0}', "record", "--model", "gpt-4o").stdout


def test_an_error_is_one_line_and_a_failing_status(capfd):
    assert main(["compact", "history.json", "--budget-tokens", "many"]) == 1
    printed = capfd.readouterr()
    assert printed.out == ""
    assert printed.err.startswith("token-budget: `budget_tokens`") and printed.err.count("\n") == 1


def test_only_serving_imports_the_mcp_sdk():
    script = (
        "import sys; from token_budget_server.cli.main import main\n"
        "for tool in ('count', 'cost', 'annotate', 'compact'): assert main([tool, 'history.json']) == 0\n"
        "assert not {'mcp', 'mcp_types'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


def test_every_sum_of_money_is_in_dollars(run):
    prices = ("cost", "--input-tokens", "1000", "--models", "gpt-4o", "gpt-4o-mini")
    assert "parts: input $0.0025\n    rates per million tokens: input $2.50\n" in run(*prices)
    assert " $0.00000015\n" in run("cost", "--input-tokens", "1", "--model", "gpt-4o-mini")


def test_a_working_directory_that_is_gone_is_named(tmp_path, monkeypatch, capfd):
    (tmp_path / "gone").mkdir()
    monkeypatch.chdir(tmp_path / "gone")
    (tmp_path / "gone").rmdir()
    assert main(["serve"]) == 1
    assert "working directory no longer exists" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("paths", "file_count"), [(["src"], 2), (["src/a.py"], 1), (["src/*.py"], 2), (["src/a.py", "history.json"], 2)]
)
def test_count_takes_folders_globs_and_text_files_without_an_option(run, tmp_path, paths, file_count):
    (tmp_path / "src").mkdir()
    for name in ("a.py", "b.py"):
        (tmp_path / "src" / name).write_text("print(1)")
    reply = json.loads(run("count", "--json", *paths))
    assert (reply["file_count"], reply) == (file_count, count_tokens(files=paths).to_json())


def test_piped_text_in_another_encoding_is_refused():
    data = "Überweisung für Müller".encode("cp1252")
    done = subprocess.run([*COMMAND, "count", "--text", "-"], input=data, capture_output=True)
    assert (done.returncode, b"Windows-1252" in done.stderr) == (1, True)
