"""The ways in which a history comes in and goes out."""

import json
import os
import random
import stat
from contextlib import suppress
from pathlib import Path

import anyio
import pytest

from support.generated import conversation
from support.turns import SPELLINGS, Call, Reply, User, listed, openai_chat, work_session
from token_budget import (
    CannotFitError,
    FileError,
    InputError,
    LimitError,
    Workspace,
    aio,
    annotate_groups,
    compact_messages,
    count_tokens,
)
from token_budget.runtime.files import create_file, make_private_folder

MESSAGES = openai_chat("Be exact.", work_session())["messages"]
FUZZ_SEEDS = int(os.environ.get("FUZZ_SEEDS", 100))
HELLO = [{"role": "user", "content": "Hello"}]


@pytest.mark.parametrize("format_name", SPELLINGS)
def test_each_format_is_recognised_as_a_request_and_as_a_list(format_name):
    request = SPELLINGS[format_name]("Be exact.", work_session(2))
    assert count_tokens(request=request).format == format_name
    assert count_tokens(messages=listed(request)).format == format_name


def test_the_model_is_the_given_one_else_the_historys_else_the_configured_one():
    assert count_tokens(request={"model": "gpt-4o", "messages": HELLO}, model="gpt-5").model == "gpt-5"
    assert count_tokens(request={"model": "gpt-4o", "messages": HELLO}).model == "gpt-4o"
    assert "sonnet" in count_tokens(messages=HELLO).model
    Workspace().data_folder.mkdir(exist_ok=True)
    Workspace().config_path.write_text('model = "gpt-4.1"')
    assert count_tokens(messages=HELLO).model == "gpt-4.1"


SHAPES = {
    "list.json": (json.dumps, json.loads),
    "object.json": (
        lambda messages: json.dumps({"title": "Totals", "messages": messages}),
        lambda text: json.loads(text)["messages"] if json.loads(text)["title"] == "Totals" else None,
    ),
    "lines.jsonl": (
        lambda messages: "\n".join(map(json.dumps, messages)),
        lambda text: list(map(json.loads, text.splitlines())),
    ),
}


@pytest.mark.parametrize("name", SHAPES)
def test_a_file_compacts_to_a_new_private_file_of_the_same_shape(tmp_path, name):
    write, read = SHAPES[name]
    (tmp_path / name).write_text(write(MESSAGES))
    reply = compact_messages(transcript=tmp_path / name, model="gpt-4o", budget_tokens=900)
    output = Path(reply.output_path)
    assert read(output.read_text()) == compact_messages(messages=MESSAGES, model="gpt-4o", budget_tokens=900).messages
    assert (output.suffix, stat.S_IMODE(output.stat().st_mode)) == (Path(name).suffix, 0o600)
    assert reply.messages is None and (tmp_path / name).read_text() == write(MESSAGES)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", SHAPES)
def test_a_file_as_windows_saves_it_counts_the_same(tmp_path, name, encoding):
    text = "\n" + SHAPES[name][0](MESSAGES).replace("\n", "\n\n") + "\n\n"
    (tmp_path / name.upper()).write_text(text, encoding=encoding, newline="\r\n")
    assert count_tokens(transcript=tmp_path / name.upper()).tokens == count_tokens(messages=MESSAGES).tokens


def test_json_lines_of_one_message_is_a_history(tmp_path):
    (tmp_path / "one.jsonl").write_text(json.dumps(HELLO[0]) + "\n")
    assert count_tokens(transcript=tmp_path / "one.jsonl").message_count == 1


@pytest.mark.parametrize("body", [{"input": "Hello"}, {"contents": "Hello"}, {"messages": []}])
def test_a_request_without_a_list_of_messages_comes_back_as_it_is(body):
    assert compact_messages(request=body, model="gpt-4o").request == body


def test_a_dry_run_writes_nothing_and_python_archives_only_when_asked(tmp_path):
    (tmp_path / "history.json").write_text(json.dumps(MESSAGES))
    arguments = {"model": "gpt-4o", "budget_tokens": 900}
    dry = compact_messages(transcript=tmp_path / "history.json", archive=True, dry_run=True, **arguments)
    plain = compact_messages(messages=MESSAGES, **arguments)
    assert dry.output_path is None and "recall" not in str(plain.messages)
    assert not Workspace().data_folder.exists()
    assert compact_messages(messages=MESSAGES, archive=True, **arguments).tokens_after == dry.tokens_after


def test_without_a_budget_the_window_less_the_reserves_is_one():
    request = {"model": "gpt-4o", "messages": MESSAGES}
    assert compact_messages(request=request).budget_tokens == 128_000 - 1_000 - 200
    assert compact_messages(request=request | {"max_tokens": 3_000}, context_window=5_000).tokens_after <= 1_800


@pytest.mark.parametrize(("used", "status"), [(699, "OK"), (700, "WARNING"), (899, "WARNING"), (900, "CRITICAL")])
def test_the_status_turns_at_70_and_90_percent_of_what_is_available(used, status):
    count = count_tokens(text=" a" * used, model="gpt-4o", context_window=2_500, system_tokens=300)
    assert (count.available_tokens, count.used_tokens, count.remaining_tokens) == (1_000, used, 1_000 - used)
    assert count.status == status


def test_instructions_come_off_the_window_once():
    count = count_tokens(messages=MESSAGES, model="gpt-4o")
    assert count.available_tokens == 126_800 - count.breakdown["system"]
    assert count.remaining_tokens == 126_800 - count.tokens
    assert sum(count.breakdown.values()) == count.tokens


def test_an_unknown_window_gives_no_status():
    count = count_tokens(text="Hello", model="unheard-of")
    assert (count.status, count.remaining_tokens, count.accuracy) == (None, None, "estimate")


def test_annotation_says_what_fills_the_context():
    text = "line\n" * 100
    reads = [
        Call(str(number), "read_file", {"path": path}, text) for number, path in enumerate(["a.py", "b.py", "a.py"])
    ]
    turns = [
        User("Go."),
        *(Reply(calls=(call,)) for call in reads),
        Reply(calls=(Call("t", result=text * 9),)),
        Reply("Ok"),
    ]
    messages = openai_chat("Be exact.", turns)["messages"]
    found = annotate_groups(messages=messages, model="gpt-4o")
    assert [group.kind for group in found.groups] == ["system", "user", *["tool_call"] * 4, "assistant_text"]
    assert sum(found.by_kind.values()) == found.tokens == count_tokens(messages=messages, model="gpt-4o").tokens
    assert [(share.name, share.calls) for share in found.by_tool] == [("run", 1), ("read_file", 3)]
    assert [(share.name, share.calls) for share in found.by_file] == [("a.py", 2), ("b.py", 1)]
    assert [(share.name, share.calls, share.tokens) for share in found.repeated_reads] == [("a.py", 2, 200)]
    assert found.largest[0].messages == [8, 9]
    after = compact_messages(messages=messages, model="gpt-4o", budget_tokens=found.default_chain.budget_tokens)
    assert found.tokens - after.tokens_after >= found.default_chain.saved_tokens > 0


def test_each_text_is_tokenised_once_however_long_the_chain():
    seen = []

    def counter(text):
        seen.append(text)
        return len(text) // 4

    chain = ["deduplicate", "mask_tool_results", "selective_tool_calls"]
    compact_messages(messages=MESSAGES, model="gpt-4o", tokenizer=counter, strategies=chain, budget_tokens=500)
    assert [seen.count(message["content"]) for message in MESSAGES] == [1] * len(MESSAGES)


def test_the_tools_can_be_awaited():
    async def count():
        return await aio.count_tokens(messages=MESSAGES)

    assert anyio.run(count) == count_tokens(messages=MESSAGES)


def test_limits_of_size_and_nesting_are_stated():
    with pytest.raises(LimitError, match="limit is 500,000"):
        count_tokens(messages=HELLO * 500_001)
    deep = {}
    for _ in range(100_000):
        deep = {"a": deep}
    with pytest.raises(LimitError, match="nests deeper"):
        count_tokens(
            messages=[{"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "b", "input": deep}]}]
        )


def damaged(value, chance):
    """The value with one piece of it, at any depth, missing or replaced."""
    junk = [None, True, 7, 1.5, "", "text", "\ud800", [], [None], [[]], {}, {"type": []}, {"text": 7}, ["text"], [{}]]
    if not (value and isinstance(value, dict | list)) or chance.random() < 0.12:
        return chance.choice(junk)
    value, key = value.copy(), chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if chance.random() < 0.15:
        del value[key]
    else:
        value[key] = damaged(value[key], chance)
    return value


@pytest.mark.parametrize("format_name", SPELLINGS)
def test_nothing_but_our_own_errors_escapes_from_a_damaged_history(format_name):
    for seed in range(FUZZ_SEEDS):
        chance = random.Random(seed)
        request = SPELLINGS[format_name]("Be exact.", conversation(chance, flawed=True)[:6])
        for _ in range(chance.randint(1, 3)):
            key = next(key for key in request if key in ("messages", "input", "contents"))
            request = {**request, key: damaged(request[key], chance) or request[key]}
        chain = chance.choice([None, ["summarization"], ["tool_result_compaction", "deduplicate"]])
        model = chance.choice(["gpt-4o", "claude-opus-5-5", "gemini-2.5-flash"])
        with suppress(InputError, CannotFitError):
            annotate_groups(request=request, model=model)
            compact_messages(request=request, model=model, strategies=chain, budget_tokens=chance.randint(200, 900))


def test_objects_of_sdks_and_frameworks_are_read_and_come_back_untouched():
    import agent_framework
    from langchain_core.messages import convert_to_messages, messages_from_dict
    from openai.types.chat import ChatCompletionMessage

    spelt = {name: listed(SPELLINGS[name]("Be exact.", work_session())) for name in ("langchain", "agent-framework")}
    replies = [ChatCompletionMessage(**m) if m["role"] == "assistant" else m for m in MESSAGES]
    nested = [m if isinstance(m, dict) else {**m.model_dump(), "tool_calls": m.tool_calls} for m in replies]
    for plain, objects in (
        (MESSAGES, replies),
        (MESSAGES, nested),
        (spelt["agent-framework"], list(map(agent_framework.Message.from_dict, spelt["agent-framework"]))),
        (spelt["langchain"], messages_from_dict(spelt["langchain"])),
    ):
        reply = compact_messages(messages=objects, model="gpt-4o", budget_tokens=1_500)
        assert reply.tokens_before == count_tokens(messages=plain, model="gpt-4o").tokens
        assert reply.messages[-2] is objects[-2]
        assert count_tokens(messages=reply.messages, model="gpt-4o").tokens == reply.tokens_after <= 1_500
    assert len(convert_to_messages(reply.messages)) == len(reply.messages)


def test_a_file_of_countless_small_values_is_refused_unparsed(tmp_path):
    (tmp_path / "small.json").write_bytes(b"[" + b"{}," * 13_000_000)
    with pytest.raises(LimitError, match="25,000,000 brackets"):
        count_tokens(transcript=tmp_path / "small.json")


def test_a_file_system_without_links_gets_its_file_and_loses_none(tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr("os.link", refuse)
    path = make_private_folder(tmp_path / "stick") / "out.json"
    create_file(path, b"first")
    with pytest.raises(FileError, match="exists"):
        create_file(path, b"second")
    assert [(file.name, file.read_bytes()) for file in path.parent.iterdir()] == [("out.json", b"first")]
