"""Failures whose explanation is far from the line that reports them, in the layouts of real tools."""

import json

import pytest

from token_budget.excerpts.allowance import Allowance
from token_budget.excerpts.overview import Overview

GO_PASSES = "".join(f"=== RUN   TestOk{n}\n--- PASS: TestOk{n} (0.00s)\n" for n in range(300))
PYTEST_PASSES = "".join(f"[gw1] [ 50%] PASSED tests/test_shop.py::test_ok{n} \n" for n in range(300))
GO_TURNS = "".join(
    f"=== CONT  TestSync/peer{n}\n    p_test.go:8: {'lease is still held' if n == 17 else 'dialled'}\n"
    for n in range(200)
)
GO_PARALLEL = f"{GO_TURNS}--- FAIL: TestSync (0.00s)\n    --- FAIL: TestSync/peer17 (0.00s)\nFAIL\n{GO_PASSES}FAIL"
GO_FRAMES = "testing.tRunner(0xc0, 0x53)\n\t/usr/lib/go/src/testing/testing.go:1446 +0x10b\n" * 20
LIBRARY_FRAMES = '  File "/v/site-packages/pluggy/_hooks.py", line 9, in call\n    return run(hook)\n' * 30
LINT = [f"shop/m{n}.py:{n}:0: C0103: Name 'x{n}' doesn't conform to the style (invalid-name)\n" for n in range(300)]
DIFFS = "".join(
    f"diff --git a/{name} b/{name}\n@@ -1,90 +1,90 @@\n" + "-    return f('a')\n+    return f(\"a\")\n" * 90
    for name in ("shop/cart.py", "shop/tax.py")
)
CASES = {
    "parallel go test": (GO_PARALLEL, ["TestSync/peer17", "p_test.go:8: lease is still held"]),
    "go test -json": (
        "\n".join(
            json.dumps({"Time": "t", "Action": "output", "Package": "m", "Output": f"{line}\n"}, separators=(",", ":"))
            for line in GO_PARALLEL.split("\n")
        ),
        [": --- FAIL: TestSync/peer17", "p_test.go:8: lease is still held"],
    ),
    "go timeout": (
        f"panic: test timed out after 2s\n\ngoroutine 1 [chan receive]:\n{GO_FRAMES}"
        f"shop.TestDrain(0xc0)\n\t/app/drain_test.go:224 +0x32\nFAIL\tshop\t2.0s\n{GO_PASSES}FAIL",
        ["timed out after 2s", "TestDrain", "drain_test.go:224"],
    ),
    "crashed worker": (
        f"{PYTEST_PASSES[:-1]}Fatal Python error: Aborted\n\nCurrent thread 0x7f (most recent call first):\n"
        f'  File "/app/tests/test_shop.py", line 252 in test_pack\n{PYTEST_PASSES}=== 1 failed, 600 passed in 8s ===',
        ["Fatal Python error: Aborted", "line 252"],
    ),
    "stack without an exception": (
        f'{PYTEST_PASSES}{LIBRARY_FRAMES}  File "/app/test_shop.py", line 252, in test_pack\n    jobs.get()\n'
        "+++ Timeout +++\nmake: *** [test] Error 1",
        ["line 252", "jobs.get()"],
    ),
    "error among lint codes": (
        "".join([*LINT[:90], "shop/a.py:298:17: E1101: Instance of 'Cart' has no 'totl' member\n", *LINT[90:]]),
        ["shop/a.py:298", "no 'totl' member"],
    ),
    "closing diff": (
        f"{PYTEST_PASSES}black.......Failed\n- files were modified by this hook\n{DIFFS}",
        ["files were modified", "shop/cart.py", "shop/tax.py"],
    ),
    "junit report": (
        "<testsuite>\n"
        + "".join(
            f'<testcase name="t{n}">\n' + '<failure message="got 4"/>\n' * (n == 301) + "</testcase>\n"
            for n in range(600)
        ),
        ['name="t301"', "got 4"],
    ),
}


@pytest.mark.parametrize(("log", "wanted"), CASES.values(), ids=CASES)
def test_what_explains_the_failure_is_kept(excerpt, log, wanted):
    shown = excerpt(log, budget_tokens=600)
    assert [text for text in wanted if text not in shown] == []


def test_a_failed_commands_output_is_a_log_however_much_code_it_quotes(counter):
    code = "".join(f"def step_{n}():\n    return {n}\n" for n in range(400))
    overview = Overview(f"{code}FAIL: test_total (shop.Cart)\nthe ledger is closed\n{code}")
    assert "the ledger is closed" in overview.excerpt(Allowance(counter, 300), has_failed=True)
