"""A named conversation's cuts outlast the object and the process."""

import json
import subprocess
import sys
from copy import deepcopy

import pytest

from compactor.loops import MESSAGES, in_another_process, requests_of, turns_of
from token_budget import (
    Compactor,
    Workspace,
)
from token_budget.store.project_files import purge_files


@pytest.mark.parametrize("after", [(), ["mask_tool_results"]])
def test_new_objects_and_workers_that_take_turns_send_what_one_object_would(after):
    def through_storage(compactor_for):
        stored, requests = [], []
        for message in MESSAGES:
            if message["role"] == "assistant":
                compactor = compactor_for(len(requests))
                requests.append(compactor.before_call(stored))
                stored = json.loads(json.dumps(compactor.after_call(stored), sort_keys=True))
            stored.append(message)
        return requests

    expected = requests_of(Compactor("gpt-4o", 8_000))[1]
    assert through_storage(lambda _: Compactor("gpt-4o", 8_000, after=after, conversation="web")) == expected
    workers = [in_another_process("gpt-4o", 8_000, after=after, conversation="pool") for _ in range(3)]
    assert through_storage(lambda turn: workers[turn % 3]) == expected


def test_another_process_carries_on():
    *_, last = requests_of(Compactor("gpt-4o", 8_000, conversation="chat 1/2"))[1]
    program = """import json, sys, token_budget
compactor = token_budget.Compactor("gpt-4o", 8_000, conversation="chat 1/2")
print(json.dumps(compactor.before_call(json.load(sys.stdin))))"""
    history = turns_of(MESSAGES)[-1]
    done = subprocess.run([sys.executable, "-c", program], input=json.dumps(history), text=True, capture_output=True)
    assert json.loads(done.stdout) == last != Compactor("gpt-4o", 8_000).before_call(history)


def test_only_a_named_conversation_is_kept_on_disk_and_a_damaged_file_costs_one_cut():
    folder = Workspace().data_folder
    expected = Compactor("gpt-4o", 8_000).before_call(MESSAGES)
    assert not folder.exists()
    Compactor("gpt-4o", 8_000, conversation="a").before_call(MESSAGES)
    (path,) = folder.rglob("*.json")
    path.write_text("{")
    assert in_another_process("gpt-4o", 8_000, conversation="a").before_call(MESSAGES) == expected


def test_a_new_object_in_the_same_process_counts_only_the_new_messages():
    counted = []

    def tokenizer(text):
        counted.append(text)
        return len(text) // 4

    Compactor("gpt-4o", 10**6, conversation="a", tokenizer=tokenizer).before_call(MESSAGES)
    counted.clear()
    history = [*deepcopy(MESSAGES), {"role": "user", "content": "And now?"}]
    assert Compactor("gpt-4o", 10**6, conversation="a", tokenizer=tokenizer).before_call(history) == history
    assert "And now?" in counted and len(counted) < 5


def test_after_a_purge_the_history_is_cut_anew_so_that_its_handles_work():
    compactor = Compactor("gpt-4o", 8_000, conversation="a", archive=True)
    compactor.before_call(MESSAGES)
    purge_files(Workspace(), all_projects=False)
    compactor.before_call(MESSAGES)
    assert compactor.last.steps


def test_subagents_under_one_name_each_keep_their_cut():
    histories = [[MESSAGES[0], {"role": "user", "content": f"Part {part}."}, *MESSAGES[2:]] for part in range(8)]
    for is_first_round in (True, False):
        for history in histories:
            compactor = in_another_process("gpt-4o", 8_000, conversation="team")
            compactor.before_call(history)
            assert bool(compactor.last.steps) == is_first_round


def test_bytes_in_a_changed_message_survive_the_disk():
    image = {"inline_data": {"mime_type": "image/png", "data": b"\x89PNG\xff"}}
    history = [{"role": "user", "parts": [{"text": "Look."}]}]
    for number in range(8):
        result = {"function_response": {"name": "read", "response": {"output": f"line {number}\n" * 300}}}
        history.append({"role": "model", "parts": [{"function_call": {"name": "read", "args": {"n": number}}}]})
        history.append({"role": "user", "parts": [result, *[image] * (number == 0)]})
    history += [{"role": role, "parts": [{"text": "Go on."}]} for role in ("model", "user")]
    first, second = (
        in_another_process("gemini-2.5-pro", 7_000, 7_000, before=["mask_tool_results"], conversation="a") for _ in "12"
    )
    assert first.before_call(history) == (sent := second.before_call(history))
    assert sent[2] != history[2] and image in sent[2]["parts"] and not second.last.steps


def test_what_was_read_from_a_secret_file_is_not_kept_on_disk():
    history = deepcopy(MESSAGES[:10])
    history[2]["tool_calls"][0]["function"]["arguments"] = json.dumps({"path": ".env"})
    history[3]["content"] = "KEY=hunter2\n" + "MORE=1\n" * 3_000
    Compactor("gpt-4o", 8_000, before=["truncate_tool_results"], conversation="a").before_call(history)
    Compactor("gpt-4o", 80_000, after=["mask_tool_results"], conversation="b").after_call(history)
    files = [path for path in Workspace().data_folder.rglob("*") if path.is_file()]
    assert files and not any(b"hunter2" in path.read_bytes() for path in files)
