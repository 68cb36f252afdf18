import copy
import itertools
import json
import random
from contextlib import suppress

import pytest

from clients import made_logs as made
from token_budget import LimitError, TokenBudgetError, Workspace, annotate_groups, check_spend
from token_budget.clients.conventions import person_wrote, persons_words
from token_budget.clients.reading import read_log
from token_budget.formats.anthropic import ANTHROPIC
from token_budget.runtime.json_files import Document
from token_budget.spend.report import report

MESSAGE = {"role": "user", "content": "Hi"}
ODD_VALUES = [
    None,
    True,
    -1,
    0,
    10**30,
    1.5,
    float("nan"),
    "",
    "\ud800",
    "user",
    "a1",
    [],
    [[]],
    [None],
    [{}],
    {},
    {"type": []},
]
GEMINI_LINES = [made.gemini_chat(), {"$patch": {"id": "2", "removeIds": ["1"], "orderIds": ["2"]}}, {"$rewindTo": "4"}]
PRESERVED = {"anchorUuid": "sum", "headUuid": "a1", "tailUuid": "a4"}
FOLDERS = {
    "claude": {"s.jsonl": made.claude_log()},
    "compacted": {
        "s.jsonl": [*made.claude_log(), made.boundary("b", preservedSegment=PRESERVED), made.user("sum", "b", "Sum")]
    },
    "codex": {"r.jsonl": [*made.codex_log(), made.rollout_line("event_msg", type="thread_rolled_back", num_turns=1)]},
    "gemini": {"chat.jsonl": GEMINI_LINES},
    "qwen": {"chat.jsonl": made.qwen_log()},
    "session": {
        "s.messages.json": made.cline_session({"role": "user", "content": [made.result("c", [made.text("x")])]}),
        "s.compaction.json": {"source_message_count": 2, "source_prefix_hash": "x", "messages": [MESSAGE]},
    },
    "task": {
        "api_conversation_history.json": made.cline_task(),
        "ui_messages.json": [made.cline_request(3, 700, conversationHistoryDeletedRange=[2, 3])],
        "context_history.json": [[1, [0, [[0, [[1, "text", ["Edited"], []]]]]]]],
        "task_metadata.json": {"model_usage": [{"ts": 0, "model_id": "claude-haiku-4-5"}]},
    },
}


@pytest.mark.parametrize(
    "value",
    [
        [],
        [MESSAGE],
        [{**MESSAGE, "type": "message", "sessionId": "s", "uuid": "u", "parentUuid": None}],
        [{"type": "human", "data": {"content": "Hi"}, "sessionId": "s"}],
        [{"type": "human", "content": "Hi", "sessionId": "s"}],
        [{"type": "function_call", "call_id": "c", "name": "f", "arguments": "{}", "sessionId": "s"}],
        made.cline_task()[:2],
        [*made.cline_task(), {"role": "tool", "tool_call_id": "c", "content": "ok"}],
        {"messages": [MESSAGE], "version": 1, "sessionId": "s", "type": "chat"},
        {"input": "Hi", "id": "i", "timestamp": 1, "instructions": "Be brief."},
        {"contents": [{"parts": [{"text": "Hi"}]}]},
        "text",
    ],
)
def test_a_plain_history_is_not_a_log(tmp_path, value):
    assert read_log(tmp_path / "history.json", Document(value)) is None


def test_a_renamed_task_of_the_older_cline_is_read_the_same(tmp_path):
    made.save(tmp_path / "ui_messages.json", [made.cline_request(3, 700)])
    renamed = made.read(tmp_path / "task.json", made.cline_task())
    assert renamed == made.read(tmp_path / "api_conversation_history.json", made.cline_task())
    assert (len(renamed.replies), len(made.read(tmp_path / "task.json").replies)) == (1, 0)


def test_a_new_log_whose_second_line_is_half_written_opens(tmp_path):
    path = made.save(tmp_path / "s.jsonl", [made.user("u1", None, "Hi")])
    path.write_text(path.read_text() + '{"type": "assis')
    assert made.read(path).request["messages"] == [MESSAGE]


def test_replies_to_which_a_gateway_gave_one_id_stay_apart(tmp_path):
    lines = []
    for turn in range(4):
        lines.append(made.user(f"u{turn}", f"b{turn - 1}" if turn else None, "Go on"))
        lines.append(made.reply(f"a{turn}", f"u{turn}", made.text("One"), "same", prompt=1_000 + turn))
        lines.append(made.reply(f"b{turn}", f"a{turn}", made.text("Two"), "same", prompt=1_000 + turn))
    path = made.save(tmp_path / "s.jsonl", lines)
    assert [message["role"] for message in made.read(path).request["messages"]] == ["user", "assistant"] * 4
    assert check_spend(transcript=path).input_tokens == 4_006


def test_a_byte_order_mark_crlf_and_blank_lines_change_nothing(tmp_path):
    clean = made.read(tmp_path / "s.jsonl", made.claude_log())
    (tmp_path / "s.jsonl").write_bytes("\r\n\r\n".join(map(json.dumps, made.claude_log())).encode("utf-8-sig"))
    assert made.read(tmp_path / "s.jsonl") == clean


def test_a_line_torn_inside_a_character_is_reported_and_skipped(tmp_path):
    path = made.save(tmp_path / "r.jsonl", made.codex_log())
    path.write_bytes(path.read_bytes() + '{"payload": "é'.encode()[:-1])
    log = made.read(path)
    assert (len(log.replies), log.problems) == (2, ["Skipped 1 torn line of the log (not JSON): line 14."])


@pytest.mark.parametrize(
    "lines",
    [
        [made.line(f"u{n}", f"u{n - 1}" if n else None, "user", message={"pieces": ["Hi"]}) for n in range(3)],
        [made.codex_log()[0], *[made.rollout_line("newer_item", text="Hi")] * 3],
        [made.qwen_log()[0], *[made.line("n", "1", "newer")] * 3],
        [{**made.gemini_chat(), "messages": [{"id": "1", "type": "newer"}]}],
    ],
)
def test_a_log_that_went_mostly_unread_says_so(tmp_path, lines):
    assert "went unread" in made.read(tmp_path / "log.jsonl", lines).problems[0]


def test_nesting_past_the_limit_is_our_error():
    nested = []
    for _ in range(5_000):
        nested = [nested]
    with pytest.raises(LimitError, match="nests deeper"):
        read_log(None, Document(made.cline_session({"role": "user", "content": [made.result("c", nested)]})))


def places(value):
    for key in value.keys() if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def damaged(files, chance):
    files = json.loads(json.dumps(files))
    for _ in range(chance.randint(1, 4)):
        holder, key = chance.choice([place for place in places(files) if place[0] is not files])
        if chance.random() < 0.2 and len(holder) > 1:
            del holder[key]
        else:
            holder[key] = copy.deepcopy(chance.choice(ODD_VALUES))
    return files


@pytest.mark.parametrize("name", FOLDERS)
def test_a_damaged_log_is_read_or_refused_with_our_error(tmp_path, name, rounds=120):
    chance, opened = random.Random(name), 0
    for _ in range(rounds):
        log, *_ = [made.save(tmp_path / file, value) for file, value in damaged(FOLDERS[name], chance).items()]
        for tool in (check_spend, annotate_groups):
            with suppress(TokenBudgetError):
                tool(transcript=log, model="gpt-5.4")
                opened += 1
    assert opened > rounds


def test_damaged_logs_do_not_stop_a_report(scratch_home):
    places = {
        "claude": ".claude/projects/{}",
        "codex": ".codex/sessions/{}",
        "gemini": ".gemini/tmp/{}/chats",
        "qwen": ".qwen/projects/{}/chats",
        "session": ".cline/data/sessions/{}",
        "task": ".cline/data/tasks/{}",
    }
    state = {"type": "cost-state", "startTime": 1, "modelUsage": {made.MODEL: {"inputTokens": 9_000}}}
    folders, chance = FOLDERS | {"claude": {"s.jsonl": [*made.claude_log(cwd="/p"), state]}}, random.Random(0)
    for (name, place), number in itertools.product(places.items(), range(120)):
        for file, value in damaged(folders[name], chance).items():
            made.save(scratch_home / place.format(number) / file, value)
    assert len(report(Workspace(), "client", "all", "all")["rows"]) == 5
    assert json.dumps(report(Workspace(), "conversation", "all", "all"), allow_nan=False)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("<system-reminder>Be brief</system-reminder>\nFix it", "Fix it"),
        ('Fix it <file_content path="a.py">\nx = 1\n</file_content>', "Fix it"),
        ("<command-name>/clear</command-name><command-args></command-args>", ""),
        ("[SYSTEM] This run is not complete", ""),
        ("<returncode>0</returncode>\n<output>ok</output>", ""),
        ("[TASK RESUMPTION] This task was interrupted.", ""),
        ("[execute_command for 'ls [ab]'] Result:\na.py", ""),
        ("[plan_mode_respond] Result:\n<user_message>\nGo ahead\n</user_message>", "Go ahead"),
        ("The user denied this operation.\r\n<feedback>\r\nNo\r\n</feedback>", "No"),
        ("Why does <feedback> break [x] Result: parsing?", "Why does <feedback> break [x] Result: parsing?"),
    ],
)
def test_a_persons_words_are_told_from_a_clients(text, words):
    assert persons_words(text) == words


def test_clines_output_in_user_text_is_not_the_persons():
    header, image = (
        made.text("[read_file for 'a.md'] Result:"),
        {"type": "image", "source": {"type": "url", "url": "u"}},
    )
    contents = [
        [header, made.text("Please fix the build"), image],
        [header, made.text("# A"), made.text("The user provided the following feedback:\n<feedback>\nNo\n</feedback>")],
        [image],
    ]
    assert [person_wrote(ANTHROPIC.read({"role": "user", "content": each})) for each in contents] == [False, True, True]
