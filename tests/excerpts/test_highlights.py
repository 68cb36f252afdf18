import json
import random
import re
import string
import subprocess
import sys

import pytest

from support import made_logs
from token_budget.excerpts.allowance import Allowance
from token_budget.excerpts.overview import Overview
from token_budget.selection.failures import is_failure

chance = random.Random(0)
WORDS = ["".join(chance.choices(string.ascii_lowercase, k=6)) for _ in range(300)]
CHATTER = [
    f"2026-03-04 10:00:{number % 60:02} INFO [api] user {chance.choice(WORDS)} fetched page {number} in full"
    for number in range(6000)
]
CAUSES = [" ".join(chance.sample(WORDS, 4)) for _ in range(25)]


def excerpt_text(text, counter, budget_tokens):
    return Overview(text).excerpt(Allowance(counter, budget_tokens))


def scattered(reports, routine=CHATTER):
    lines = list(routine)
    for number, report in enumerate(reports):
        lines.insert(100 + number * (len(routine) - 200) // len(reports), report)
    return "\n".join(lines)


@pytest.mark.parametrize("write", made_logs.FORMATS, ids=lambda write: write.__name__)
def test_every_cause_is_kept_in_each_format(write, counter):
    log, causes = made_logs.make_log(write, 700_000, seed=11)
    excerpt = excerpt_text(log, counter, 1_700)
    assert len(causes) == 25
    assert [cause for cause in causes if cause not in excerpt] == []
    assert counter.count([excerpt])[0] <= 1_700


@pytest.mark.parametrize(
    "report",
    [
        "2026-03-04 10:00:00 INFO [db] {}",
        "2026-03-04 10:00:00 WARN [db] {}",
        "2026-03-04 10:00:00 ERROR [db] the job failed\n    reason: {}",
        'Traceback (most recent call last):\n  File "a.py", line 3, in f\n    g()\nBoom: {}',
        "2026-03-04T10:00:00.1234567Z ____ test_it ____\n2026-03-04T10:00:00.1234567Z E   {}",
        "  ● a › b\n    expect(received).toEqual(expected)\n    - Expected\n    + Received\n    -  1,\n    +  {},",
        "  7) it works\n     Failure/Error: run\n     RuntimeError:\n       {}",
        "src/a.c:3:9: error: {}\n    3 | int x;",
        '10.0.0.1 - - [04/Mar/2026:10:00:00 +0000] "GET /{} HTTP/1.1" 502 0',
        "  Failed Shop.Tests.Run [3 ms]\n  Error Message:\n   {}\n  Stack Trace:\n     at Run() in /a.cs:line 3",
        "Failure:\nShopTest#test_run [test/shop_test.rb:3]:\n{}\nbin/rails test test/shop_test.rb:3",
        "error[E0308]: mismatched types\n --> src/a.rs:3:9\n3 |   run(x)\n  |   ^^^ {}",
        "a.cc:3: Failure\nValue of: ok()\n  Actual: false\nExpected: true\n{}\n[  FAILED  ] Shop.Run (1 ms)",
        "not ok 7 - runs\n#   Failed test 'runs'\n#   at t/a.t line 3.\n#          got: '{}'\n#     expected: ''",
    ],
)
def test_causes_are_found_by_their_place_or_rarity(report, counter):
    excerpt = excerpt_text(scattered([report.format(cause) for cause in CAUSES]), counter, 1_700)
    assert [cause for cause in CAUSES if cause not in excerpt] == []


@pytest.mark.parametrize(
    "prefix",
    [
        "test (linux)\tRun tests\t2026-03-04T10:00:00.1234567Z ",
        "[2026-03-04T10:00:00.123Z] ",
        "[pod/ci-7d9f/runner] 2026-03-04T10:00:00Z ",
        "@shop/api:test: ",
        "#14 31.27 ",
        "tests-1  | ",
    ],
)
def test_a_prefix_on_every_line_hides_no_cause(prefix, counter):
    log, causes = made_logs.make_log(made_logs.cargo_test, 100_000)
    excerpt = excerpt_text("".join(prefix + line for line in log.splitlines(keepends=True)), counter, 1_700)
    assert [cause for cause in causes if cause not in excerpt] == []


def test_long_causes_are_clipped_to_their_start_and_what_tells_them_apart(counter):
    filler = "while the nightly job was reconciling pending entries against the last snapshot " * 3
    reports = [f"ERROR the import stopped {filler}at {word} {filler}" for word in WORDS[:25]]
    excerpt = excerpt_text(scattered(reports), counter, 1_700)
    assert excerpt.count("the import stopped") == 25
    assert [word for word in WORDS[:25] if word not in excerpt] == []


def test_the_rule_between_pytests_frames_starts_no_new_test(counter):
    report = "____ test_{0} ____\nclient = <Client {0}>\n>   run()\n" + "_ " * 30 + "\nE   KeyError: {0}"
    excerpt = excerpt_text(scattered([report.format(word) for word in WORDS[:25]]), counter, 850)
    assert [word for word in WORDS[:25] if f"KeyError: {word}" not in excerpt or f"test_{word}" not in excerpt] == []


@pytest.mark.parametrize("runner", [("unittest", "-v"), ("pytest", "-v", "-s", "--color=yes")])
def test_a_real_run_keeps_each_failed_test_and_its_cause(runner, counter, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    methods = [
        f"    def test_{word}(self):\n        print('connecting to shard {number}\\n' * 9)\n"
        + (f"        raise KeyError({CAUSES[number // 12]!r})\n" if number % 12 == 0 else "")
        for number, word in enumerate(WORDS)
    ]
    (tmp_path / "test_it.py").write_text("import unittest\nclass Tests(unittest.TestCase):\n" + "".join(methods))
    run = subprocess.run(
        [sys.executable, "-m", *runner], cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    excerpt = excerpt_text(run.stdout, counter, 1_700)
    assert len(excerpt) < len(run.stdout) / 5
    assert [text for text in (*CAUSES, *WORDS[::12]) if text not in excerpt] == []


def test_failures_that_differ_only_in_numbers_are_all_kept(counter):
    causes = [f"expected {number} rows, got {number + 1}" for number in range(1000, 1025)]
    excerpt = excerpt_text(scattered([f"ERROR {cause}" for cause in causes]), counter, 1_700)
    assert [cause for cause in causes if cause not in excerpt] == []


def test_a_recurring_error_is_shown_once_with_its_count(counter):
    recurring = [f"ERROR login of {WORDS[number % 300]} was rejected by the gate" for number in range(900)]
    excerpt = excerpt_text(scattered([*recurring, "ERROR the disk is full"]), counter, 1_700)
    assert excerpt.count("was rejected") == 1
    assert "by the gate [+899 similar]" in excerpt
    assert "the disk is full" in excerpt


def test_repetition_does_not_fill_the_budget(counter):
    excerpt = excerpt_text("\n".join([*CHATTER, "all done"]), counter, 1_700)
    assert "[+5," in excerpt
    assert excerpt.endswith("6001: all done")
    assert counter.count([excerpt])[0] < 500


def test_lines_are_shortened_only_when_causes_need_the_room(counter):
    def record(level, message):
        fields = {"time": "2026-03-04T10:00:00Z", "level": level, "region": "eu-west-1", "user": 7, "route": "/v1/cart"}
        return json.dumps(fields | {"message": message})

    log = scattered([record("error", cause) for cause in CAUSES], [record("info", "done")] * 2000)
    assert record("error", CAUSES[0]) in excerpt_text(log, counter, 5_000)
    tight = excerpt_text(log, counter, 900)
    assert [cause for cause in CAUSES if cause not in tight] == []
    assert "…" in tight


def test_source_code_gives_its_opening_and_outline(counter):
    bodies = [
        f"def {word}():\n" + f"    {other} = load({word!r})\n" * 3
        for word, other in zip(WORDS[:30], WORDS[30:60], strict=True)
    ]
    excerpt = excerpt_text('"""A module."""\n' + "\n".join(bodies), counter, 600)
    assert excerpt.startswith('1: """A module."""')
    assert [word for word in WORDS[:30] if f"def {word}():" not in excerpt] == []


def test_the_verdict_outranks_causes_that_cannot_all_fit(counter):
    log, causes = made_logs.make_log(made_logs.jest, 100_000)
    excerpt = excerpt_text(log, counter, 150)
    assert "25 failed" in excerpt
    assert 0 < sum(cause in excerpt for cause in causes) < 25


def test_one_error_from_many_loggers_is_folded_once(counter):
    log, _ = made_logs.make_log(made_logs.plain_log, 1_500_000)
    assert excerpt_text(log, counter, 1_700).count("metrics push failed") == 1


def test_in_an_unknown_layout_the_cause_is_what_no_other_report_says(counter):
    report = "a.cc:{0}: Failure\nValue of: ok()\n  Actual: false\nExpected: true\n{1}\n[  FAILED  ] Shop.Run{0} (1 ms)"
    excerpt = excerpt_text(scattered([report.format(*pair) for pair in enumerate(CAUSES)]), counter, 600)
    assert [cause for cause in CAUSES if cause not in excerpt] == []


def actions_log(*steps):
    """Steps as GitHub Actions logs them, each a command and its output."""
    lines = [
        line
        for command, output in steps
        for line in (f"##[group]Run {command}", "env:", "  ON_ERROR: fail", "##[endgroup]", *output)
    ]
    return "".join(f"2026-03-04T10:00:00.1234567Z {line}\n" for line in [*lines, "Post job cleanup.", "Cleaning up"])


def test_the_failed_step_is_shown_without_times_and_with_few_errors_of_other_steps(counter):
    noise = [f"error: could not fetch {cause}" for cause in CAUSES]
    said = ["These files need formatting:", *(f"src/{word}.js" for word in WORDS[:6])]
    failed = [*CHATTER[:500], *said, "##[error]Process completed with exit code 1."]
    excerpt = excerpt_text(actions_log(("setup", noise), ("npm run format", failed), ("upload", noise)), counter, 900)
    assert [line for line in ("Run npm run format", *said, "exit code 1") if line not in excerpt] == []
    assert not re.search("2026-03-04T|ON_ERROR|Cleaning up", excerpt)
    assert excerpt.count("could not fetch") < 6


def test_a_link_error_comes_with_the_warning_that_names_its_symbol(counter):
    warnings = [f"a.c:{n}:9: warning: unused variable ‘{word}’ [-Wunused]" for n, word in enumerate(WORDS)]
    warnings.insert(99, "a.c:7:3: warning: implicit declaration of function ‘blend’")
    ending = ["a.c:(.text+0x4a): undefined reference to `blend'", "collect2: error: ld returned 1 exit status"]
    excerpt = excerpt_text("\n".join([*warnings, *ending, *warnings[:50], "make: *** [a] Error 1"]), counter, 130)
    assert [text for text in (*ending, "implicit declaration", "[a] Error 1") if text not in excerpt] == []


def test_a_flood_of_one_compiler_error_leaves_room_for_its_first_and_for_others(counter):
    flood = [f"lib/fmt.h:49:25: error: could not convert ‘{word} const&’ to ‘text’" for word in WORDS]
    lines = [*flood[:150], "src/main.cc:3:1: error: expected ‘;’ here", *flood[150:], "make: *** [shop.o] Error 1"]
    excerpt = excerpt_text("\n".join(lines), counter, 200)
    assert [line for line in (lines[0], lines[150], lines[-1]) if line not in excerpt] == []


def test_a_message_that_hundreds_of_tests_fail_with_is_shown_with_its_count(counter):
    lines = [f"--- FAIL: Test{word} (0.00s)\n    setup.go:19: the token is not set" for word in WORDS]
    excerpt = excerpt_text("\n".join([*lines, "FAIL"]), counter, 300)
    assert "the token is not set [300 times]" in excerpt
    assert "[other failures are left out]" in excerpt


def test_a_reason_in_the_middle_of_a_long_line_survives(counter):
    words = " ".join(WORDS[:150])
    excerpt = excerpt_text(scattered([f"ERROR {words} (No space left on device) {words}"]), counter, 300)
    assert "(No space left on device)" in excerpt
    assert words not in excerpt


def test_a_container_is_named_where_it_changes(counter):
    lines = [f"web-1  | {line}" for line in CHATTER[:900]]
    lines[400:400] = ["db-1   | FATAL: the role is missing", "db-1   | ERROR: giving up", "web-1  | ERROR: no database"]
    expected = "401: db-1 | FATAL: the role is missing\n402: ERROR: giving up\n403: web-1 | ERROR: no database"
    assert expected in excerpt_text("\n".join(lines), counter, 300)


def test_colours_that_were_spelled_out_are_removed(counter):
    assert ": FAILED a.py::test_a\n" in excerpt_text(
        scattered(["^[[31mFAILED^[[0m a.py::^[[1mtest_a^[[0m"]), counter, 300
    )


@pytest.mark.parametrize(
    "error", ["错误：找不到配置文件", "连接数据库失败，请重试", "エラー: 在庫がありません", "3 个失败"]
)
def test_errors_in_chinese_and_japanese_are_causes(counter, error):
    others = [f"{word} {other}" for word, other in zip(WORDS, reversed(WORDS), strict=True)]
    assert error in excerpt_text(scattered([*others[:150], error, *others[150:]]), counter, 150)


@pytest.mark.parametrize("line", ["通过 12，0 失败", "失败: 0", 'raise OSError("连接失败，请重试")', "错误处理见下文"])
def test_other_lines_with_those_words_are_not(line):
    assert not is_failure(line)
