"""Each error names its cause, and the server carries on."""

import json
import os
import resource
import signal
from pathlib import Path

import pytest

from support.stdio import Refused, StdioServer
from support.turns import openai_chat, work_session

HELLO = [{"role": "user", "content": "Hello"}]
SAVED = {"transcript": "history.json", "model": "gpt-4o"}


@pytest.mark.parametrize(
    ("tool", "arguments", "cause"),
    [
        (
            "compact_messages",
            {"messages": HELLO, "budget_token": 9},
            "Unknown argument `budget_token`.*`budget_tokens`",
        ),
        ("compact_messages", {"messages": HELLO, "strategies": [{"type": "slidng_window"}]}, "mean `sliding_window`"),
        (
            "compact_messages",
            {"messages": HELLO, "strategies": [{"type": "sliding_window"}]},
            "`keep_last_groups` is req",
        ),
        ("compact_messages", {"messages": HELLO, "strategies": [{"type": "importance", "keep": 1}]}, "name `keep`"),
        ("compact_messages", {"messages": HELLO, "strategies": [7]}, r"`strategies\[0\]` must be an object"),
        ("compact_messages", {"messages": HELLO, "budget_tokens": 0}, "`budget_tokens`.*greater than 0"),
        ("compact_messages", {"messages": HELLO, "budget_tokens": True}, "`budget_tokens`.*not true or false"),
        ("compact_messages", {"messages": HELLO, "budget_tokens": 2}, "cannot fit in 2 tokens"),
        ("compact_messages", {"messages": HELLO, "budget_tokens": 9, "target_tokens": 10}, "must not be above"),
        ("compact_messages", {"messages": HELLO, "pinned": [1]}, "`pinned` holds 1"),
        ("compact_messages", {"messages": HELLO, "protect": ["tasks"]}, "'instructions', 'task' or 'latest'"),
        ("compact_messages", {"messages": HELLO, "model": "unheard-of"}, "window of unheard-of is unknown"),
        ("compact_messages", {"messages": HELLO, "resumable": True}, "needs a Claude Code log"),
        ("compact_messages", {**SAVED, "output_path": "history.json"}, "never overwritten"),
        ("compact_messages", {**SAVED, "output_path": "../escaped.json"}, "outside the allowed roots"),
        ("compact_messages", {**SAVED, "workspace": {"roots": None}}, "Unknown argument `workspace`"),
        ("count_tokens", {"messages": [*HELLO, {"role": "robot", "content": ""}]}, "Message 1 .*'robot'"),
        ("count_tokens", {"messages": [*HELLO, *HELLO, {"role": "tool", "content": ""}]}, "Message 2 .*tool_call_id"),
        ("count_tokens", {"messages": ["Hello"]}, "Message 0 .*must be an object"),
        ("count_tokens", {"messages": [{"type": "event", "data": 1}]}, "Message 0 .*`role`"),
        ("count_tokens", {"request": {"model": "gpt-4o"}}, "has no `messages`"),
        ("count_tokens", {"messages": HELLO, "format": "claude"}, "Unknown format 'claude'"),
        ("count_tokens", {"messages": HELLO, "text": "Hello"}, "exactly one of.*got `text` and `messages`"),
        ("count_tokens", {}, "exactly one of.*got none"),
        ("count_tokens", {"transcript": "missing.json"}, "missing.json: No such file"),
        ("count_tokens", {"transcript": "."}, "a folder"),
        ("count_tokens", {"transcript": "-"}, "No such file"),
        ("count_tokens", {"transcript": "a\0b"}, "not a usable path"),
        ("count_tokens", {"transcript": "../history.json"}, "outside the allowed roots"),
        ("estimate_cost", {"input_tokens": 1, "model": "gpt-4oo"}, "gpt-4o"),
    ],
)
def test_a_bad_call_is_explained(server, tool, arguments, cause):
    with pytest.raises(Refused, match=cause):
        server.call(tool, **arguments)
    assert server.call("count_tokens", text="Hello", model="gpt-4o")["tokens"] == 1


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b'[{"role": "user", "content": "cut off', "neither JSON nor JSON Lines"),
        (b'{"role":"user","content":"a"}\n{"role":"us\n{"role":"user","content":"b"}\n', "Line 2 .* is not JSON"),
        (b'[{"role": "user", "content": "caf\xe9"}]', "not UTF-8"),
        (b"42", "neither a list of messages nor a request"),
        (b"[" * 100_000 + b"]" * 100_000, "nests deeper"),
    ],
    ids=range(6),
)
def test_a_bad_file_is_explained(server, content, cause):
    (server.folder / "bad.json").write_bytes(content)
    with pytest.raises(Refused, match=cause):
        server.call("count_tokens", transcript="bad.json")


def test_what_is_no_regular_file_is_refused_without_waiting(server):
    os.mkfifo(server.folder / "pipe")
    (server.folder / "loop").symlink_to("loop")
    for name, cause in (("pipe", "not a regular file"), ("loop", "levels of symbolic links")):
        with pytest.raises(Refused, match=cause):
            server.call("count_tokens", transcript=name)


def test_a_file_past_the_size_limit_is_refused_unread(server):
    with (server.folder / "huge.json").open("wb") as huge:
        huge.truncate(257 * 2**20)
    with pytest.raises(Refused, match="limit of 256 MiB"):
        server.call("count_tokens", transcript="huge.json")


def test_a_link_does_not_lead_out_of_the_roots(server, tmp_path):
    (tmp_path / "elsewhere.json").write_text(json.dumps(HELLO))
    (server.folder / "way-out").symlink_to(tmp_path)
    with pytest.raises(Refused, match="outside the allowed roots"):
        server.call("count_tokens", transcript="way-out/elsewhere.json")
    with pytest.raises(Refused, match="outside the allowed roots"):
        server.call("compact_messages", **SAVED, output_path="way-out/new.json")


def test_the_home_folder_is_a_root_only_when_named(scratch_home, tmp_path):
    for folder in (scratch_home, tmp_path):
        (folder / "history.json").write_text(json.dumps(HELLO))
    with StdioServer(scratch_home, "--root", str(tmp_path)) as server:
        assert server.call("count_tokens", transcript="history.json")["transcript"] == str(tmp_path / "history.json")
        with pytest.raises(Refused, match="outside the allowed roots"):
            server.call("count_tokens", transcript=str(scratch_home / "history.json"))


def test_special_tokens_and_lone_surrogates_are_just_text(server):
    assert server.call("count_tokens", text="<|endoftext|>", model="gpt-4o")["tokens"] == 7
    messages = [{"role": "user", "content": "Half a pair: \ud83d <|endoftext|>"}]
    (server.folder / "half.json").write_text(json.dumps(messages))
    assert server.call("annotate_groups", transcript="half.json")["largest"][0]["preview"].startswith(
        "Half a pair: \ufffd"
    )
    written = Path(server.call("compact_messages", transcript="half.json")["output_path"])
    assert json.loads(written.read_text()) == messages
    (server.folder / "role.json").write_text(json.dumps([{"role": "\ud83d", "content": ""}]))
    with pytest.raises(Refused, match="Message 0"):
        server.call("count_tokens", transcript="role.json")


@pytest.mark.parametrize("model", ["gpt-4o", "claude-sonnet-4-5"])
@pytest.mark.parametrize("character", [" ", "a"])
def test_a_million_of_one_character_compacts(server, model, character):
    messages = openai_chat(None, work_session(steps=3))["messages"]
    messages[2]["content"] = character * 1_000_000
    reply = server.call("compact_messages", messages=messages, model=model, budget_tokens=1_500)
    assert reply["tokens_after"] <= 1_500 < reply["tokens_before"]


def test_a_line_that_is_not_json_does_not_stop_the_server(server):
    server.write(b"not json")
    assert server.call("count_tokens", text="Hello", model="gpt-4o")["tokens"] == 1


def test_a_full_disk_leaves_no_half_written_file(tmp_path):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (4_000, 4_000))

    (tmp_path / "history.json").write_text(json.dumps(openai_chat(None, work_session())))
    with StdioServer(tmp_path, preexec_fn=limit_file_size) as server:
        with pytest.raises(Refused, match=r"Cannot create .*out\.json"):
            server.call("compact_messages", **SAVED, output_path="out.json")
        with pytest.raises(Refused, match="archive"):
            server.call("compact_messages", **SAVED, output_path="out.json", budget_tokens=900)
    assert [path.name for path in tmp_path.iterdir()] == ["history.json"]


def test_a_data_folder_that_cannot_be_made_stops_only_what_writes(tmp_path, monkeypatch):
    (tmp_path / "history.json").write_text(json.dumps(openai_chat(None, work_session())))
    monkeypatch.setenv("TOKEN_BUDGET_HOME", str(tmp_path / "history.json" / "data"))
    with StdioServer(tmp_path) as server:
        assert server.call("count_tokens", **SAVED)["status"] == "OK"
        assert server.call("compact_messages", **SAVED, budget_tokens=900, dry_run=True)["tokens_after"] <= 900
        with pytest.raises(Refused, match="Cannot create"):
            server.call("compact_messages", **SAVED, budget_tokens=900)
