"""Large logs with scattered failures, in the formats of several test runners and loggers.

Besides the failures they hold what misleads a search for the word "error": passing tests named after errors,
warnings, and errors that recur harmlessly.
"""

import json
import random
import time
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass

NOUNS = ("cart", "order", "user", "invoice", "token", "cache", "queue", "parser", "header", "ledger", "refund", "stock")
STATES = ("empty", "missing", "valid", "stale", "error", "failure", "timeout", "large", "nested", "exception")
VERBS = ("handles", "rejects", "loads", "saves", "retries", "reports", "merges")
CAUSES = (
    "connection to {} was reset by peer",
    "balance of {} went negative",
    "no handler is registered for {}",
    "checksum mismatch in segment {}",
    "the lock on {} is held by another worker",
    "quota of {} is used up",
    "expected 3 rows in {} but found 2",
)


@dataclass(frozen=True)
class Case:
    """A test or a request. It failed if it has a cause."""

    number: int
    words: tuple[str, str, str]
    milliseconds: int
    request: str
    cause: str | None

    @property
    def module(self) -> str:
        return self.words[2]

    @property
    def snake(self) -> str:
        return f"test_{'_'.join(self.words)}_{self.number}"

    @property
    def camel(self) -> str:
        return f"{''.join(self.words).title()}{self.number}"

    @property
    def sentence(self) -> str:
        return f"{' '.join(self.words)} {self.number}"

    @property
    def time(self) -> str:
        return f"2026-03-04T{time.strftime('%H:%M:%S', time.gmtime(self.number))}.{self.milliseconds:03}Z"

    @property
    def routine(self) -> tuple[str, str]:
        """The level and message of a harmless event."""
        if self.milliseconds < 15:
            return "ERROR", f"metrics push failed, attempt {self.milliseconds} will be retried"
        if self.milliseconds < 60:
            return "WARN", f"slow query on {self.module} took {self.milliseconds * 40} ms"
        return "INFO", f"{self.words[0]} {self.words[1]} {self.module} {self.number} in {self.milliseconds} ms"


def failed(cases: list[Case]) -> list[Case]:
    return [case for case in cases if case.cause]


def pytest(cases: list[Case]) -> Iterator[str]:
    for case in cases:
        verdict = "\x1b[31mFAILED" if case.cause else "\x1b[32mPASSED"
        yield f"tests/test_{case.module}.py::{case.snake} {verdict}\x1b[0m [{case.number * 100 // len(cases):3}%]"
    yield " FAILURES ".center(80, "=")
    for case in failed(cases):
        yield f" {case.snake} ".center(80, "_")
        yield f"\n    def {case.snake}(shop):\n>       assert shop.run()\nE       shop.errors.Rejected: {case.cause}\n"
        yield f"tests/test_{case.module}.py:{case.milliseconds}: Rejected"
    yield " short test summary info ".center(80, "=")
    for case in failed(cases):
        yield f"FAILED tests/test_{case.module}.py::{case.snake} - shop.errors.Rejected: {case.cause}"[:77] + "..."
    yield f" {len(failed(cases))} failed, {len(cases) - len(failed(cases))} passed in 81.20s ".center(80, "=")


def unittest(cases: list[Case]) -> Iterator[str]:
    for case in cases:
        yield f"{case.snake} (tests.test_{case.module}.Tests.{case.snake}) ... {'FAIL' if case.cause else 'ok'}"
    for case in failed(cases):
        yield f"\n{'=' * 70}\nFAIL: {case.snake} (tests.test_{case.module}.Tests.{case.snake})\n{'-' * 70}"
        yield f'Traceback (most recent call last):\n  File "/app/tests/test_{case.module}.py", line 9, in {case.snake}'
        yield f"    self.assertTrue(result.ok, result.why)\nAssertionError: False is not true : {case.cause}"
    yield f"\n{'-' * 70}\nRan {len(cases)} tests in 81.204s\n\nFAILED (failures={len(failed(cases))})"


def jest(cases: list[Case]) -> Iterator[str]:
    for case in cases:
        yield f"    {'✕' if case.cause else '✓'} {case.sentence} ({case.milliseconds} ms)"
        if case.routine[0] == "ERROR":
            yield f"  console.error\n    Error: {case.routine[1]}\n        at push (src/metrics.js:12:9)"
        if case.cause:
            yield f"\n  ● {case.module} › {case.sentence}\n\n    expect(received).toBe(expected) // Object.is equality"
            yield f'\n    Expected: "ok"\n    Received: "{case.cause}"\n\n    > 41 |   expect(run()).toBe("ok");'
            yield f"\n      at Object.toBe (src/{case.module}.test.js:41:17)\n"
    yield f"Tests:       {len(failed(cases))} failed, {len(cases)} total\nTime:        81.2 s"


def vitest(cases: list[Case]) -> Iterator[str]:
    for case in cases:
        yield f" {'×' if case.cause else '✓'} src/{case.module}.test.ts > {case.sentence} {case.milliseconds}ms"
    for case in failed(cases):
        yield f"\n FAIL  src/{case.module}.test.ts > {case.sentence}\nTypeError: {case.cause}"
        yield f" ❯ src/{case.module}.test.ts:41:17\n     41|   await run()\n       |         ^\n\n{'⎯' * 40}"
    yield f"      Tests  {len(failed(cases))} failed | {len(cases)} passed\n   Duration  81.20s"


def go_test(cases: list[Case]) -> Iterator[str]:
    for case in cases:
        yield f"=== RUN   Test{case.camel}"
        if case.cause:
            yield f"    {case.module}_test.go:{case.milliseconds}: {case.cause}"
        yield f"    {case.module}_test.go:17: {case.routine[1]}"
        yield f"--- {'FAIL' if case.cause else 'PASS'}: Test{case.camel} (0.{case.milliseconds:03}s)"
    yield "FAIL\nFAIL\texample.com/shop\t81.204s"


def cargo_test(cases: list[Case]) -> Iterator[str]:
    for case in cases:
        yield f"test {case.module}::{case.snake} ... {'FAILED' if case.cause else 'ok'}"
    yield "\nfailures:"
    for case in failed(cases):
        yield f"\n---- {case.module}::{case.snake} stdout ----\n"
        yield f"thread '{case.module}::{case.snake}' panicked at src/{case.module}.rs:41:9:\n{case.cause}"
    yield "\nfailures:"
    yield from (f"    {case.module}::{case.snake}" for case in failed(cases))
    yield f"\ntest result: FAILED. {len(cases)} passed; {len(failed(cases))} failed\n\nerror: test failed"


def java_stack(case: Case) -> str:
    frames = "".join(f"\n\tat org.example.shop.Step{depth}.run(Step{depth}.java:{depth + 20})" for depth in range(30))
    root = f"Caused by: java.io.IOException: {case.cause}{frames}\n\t... 30 more"
    return f"java.lang.IllegalStateException: step {case.number} did not finish{frames}\n{root}"


def maven(cases: list[Case]) -> Iterator[str]:
    for case in cases:
        suite = f"org.example.shop.{case.camel}Test"
        yield f"[INFO] Running {suite}\n{case.time} [main] {case.routine[0]} org.example.Shop - {case.routine[1]}"
        if case.cause:
            yield f"[ERROR] Tests run: 9, Failures: 0, Errors: 1, Time elapsed: 0.2 s <<< FAILURE! -- in {suite}"
            yield f"[ERROR] {suite}.run{case.camel} -- Time elapsed: 0.1 s <<< ERROR!\n{java_stack(case)}"
        else:
            yield f"[INFO] Tests run: 9, Failures: 0, Errors: 0, Time elapsed: 0.2 s -- in {suite}"
    yield f"[ERROR] Tests run: {len(cases) * 9}, Failures: 0, Errors: {len(failed(cases))}\n[INFO] BUILD FAILURE"


def plain_log(cases: list[Case]) -> Iterator[str]:
    for case in cases:
        level, message = ("ERROR", case.cause) if case.cause else case.routine
        yield f"{case.time} {level:5} [worker-{case.number % 8}] shop.{case.module} request_id={case.request} {message}"


def log_with_stacks(cases: list[Case]) -> Iterator[str]:
    for case in cases:
        level, message = ("ERROR", f"Request {case.request} failed\n{java_stack(case)}") if case.cause else case.routine
        yield f"{case.time} {level:5} 1 --- [nio-8080-exec-{case.number % 9}] o.e.shop.Dispatcher : {message}"


def json_log(cases: list[Case]) -> Iterator[str]:
    for case in cases:
        level, message = ("ERROR", case.cause) if case.cause else case.routine
        fields = {"ts": case.time, "level": level.lower(), "service": "shop", "trace_id": case.request, "msg": message}
        yield json.dumps(fields | {"duration_ms": case.milliseconds})


def log_without_levels(cases: list[Case]) -> Iterator[str]:
    for case in cases:
        yield f"Mar  4 {case.time[11:19]} web1 shop[{4000 + case.number % 8}]: {case.cause or case.routine[1]}"


Format = Callable[[list[Case]], Iterator[str]]
FORMATS: tuple[Format, ...] = (
    *(pytest, unittest, jest, vitest, go_test, cargo_test, maven),
    *(plain_log, log_with_stacks, json_log, log_without_levels),
)


def make_cases(count: int, failures: int, seed: int) -> list[Case]:
    chance = random.Random(seed)
    failing = set(chance.sample(range(count), failures))
    return [
        Case(
            number,
            (chance.choice(VERBS), chance.choice(STATES), chance.choice(NOUNS)),
            chance.randrange(1, 1000),
            str(uuid.UUID(int=chance.getrandbits(128))),
            chance.choice(CAUSES).format(f"{chance.choice(NOUNS)}-{number}") if number in failing else None,
        )
        for number in range(count)
    ]


def make_log(write: Format, size_bytes: int, failures: int = 25, seed: int = 0) -> tuple[str, list[str]]:
    """A log of at least about this size, and the causes of its failures."""
    bytes_per_case = len("\n".join(write(make_cases(500, 0, seed))).encode()) / 500
    cases = make_cases(int(size_bytes / bytes_per_case), failures, seed)
    return "\n".join(write(cases)) + "\n", [case.cause for case in cases if case.cause]
