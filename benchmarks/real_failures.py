"""Runs real compilers and test runners on small broken projects, and saves their logs for `excerpt_logs.py`.

Each project hides a few faults among many warnings, or among passing tests that log errors. A tool that is not on the
PATH is skipped.
"""

import argparse
import gzip
import json
import random
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

NOUNS = ("cart", "order", "user", "invoice", "token", "cache", "queue", "parser", "header", "ledger", "refund", "stock")
NAMES = [f"{verb}_{a}_{b}" for verb in ("loads", "saves") for a in NOUNS for b in NOUNS]
_chance = random.Random(0)
_chance.shuffle(NAMES)
NOISE = {name: f"ERROR could not reach the {' '.join(_chance.sample(NOUNS, 3))}, retrying" for name in NAMES}
FAULTS = {NAMES[40]: "balance went negative", NAMES[130]: "lock is held elsewhere", NAMES[200]: "segment 7 is torn"}


class Project(NamedTuple):
    command: str
    files: dict[str, str]
    signals: list[str]
    """What an engineer must see."""


def test_run(command: str, path: str, test: str, fail: str, frame: str = "BODY", **files: str) -> Project:
    """Every test logs an error, and three fail."""
    tests = (
        test.replace("NAME", name)
        .replace("NOISE", NOISE[name])
        .replace("STEP", fail.replace("WHY", FAULTS[name]) if name in FAULTS else "")
        for name in NAMES
    )
    return Project(command, {path: frame.replace("BODY", "\n".join(tests)), **files}, [*FAULTS, *FAULTS.values()])


def build(command: str, path: str, warns: str, fault: str, signals: list[str], **files: str) -> Project:
    """One fault in the middle of code that only draws warnings."""
    parts = [warns.replace("NAME", name) for name in NAMES]
    return Project(command, {path: "\n".join([*parts[:150], fault, *parts[150:]]), **files}, signals)


JS_TEST = "it('NAME', () => { console.log('NOISE'); STEP });"
JS_FAIL = "throw new RangeError('WHY');"
GO_TEST = 'func Test_NAME(t *testing.T) { t.Log("NOISE"); STEP }'
GO = {"frame": 'package shop\nimport "testing"\nBODY', "go.mod": "module shop\ngo 1.19"}
CARGO = {"Cargo.toml": '[package]\nname = "shop"\nversion = "0.1.0"\nedition = "2021"'}
C_WARNS = "int NAME(int count) { int spare_NAME; unsigned size = 3; return count < size; }"
MAKE = {"Makefile": "shop: shop.c\n\t$(CC) -Wall -Wextra -o shop shop.c"}
PROJECTS = {
    "pytest": test_run(
        "pytest -v -s", "test_shop.py", "def test_NAME():\n print('NOISE')\n STEP", "raise OSError('WHY')"
    ),
    "unittest": test_run(
        "python3 -u -m unittest -v",
        "test_shop.py",
        " def test_NAME(self):\n  print('NOISE')\n  STEP",
        "self.assertEqual('fine', 'WHY')",
        "import unittest\nclass Shop(unittest.TestCase):\nBODY",
    ),
    "jest": test_run("jest --verbose", "a.test.js", JS_TEST, "expect('WHY').toBe('fine');", **{"package.json": "{}"}),
    "vitest": test_run("vitest run --globals --reporter verbose", "a.test.js", JS_TEST, JS_FAIL),
    "mocha": test_run("mocha a.js", "a.js", JS_TEST, JS_FAIL),
    "node-test": test_run("node --test a.js", "a.js", JS_TEST, JS_FAIL, "const {it} = require('node:test');\nBODY"),
    "rspec": test_run(
        "rspec -fd a.rb", "a.rb", "it('NAME') { puts 'NOISE'; STEP }", "raise 'WHY'", "describe('Shop') do\nBODY\nend"
    ),
    "perl": test_run(
        "prove -v a.t",
        "a.t",
        "{ note 'NOISE'; my $x = 1; STEP is($x, 1, 'NAME'); }",
        "$x = 'WHY';",
        "use Test::More;\nBODY\ndone_testing;",
    ),
    "go-test": test_run("go test -v", "a_test.go", GO_TEST, 't.Fatal("WHY")', **GO),
    "cargo-test": test_run(
        "cargo test --offline -- --nocapture --test-threads 1",
        "src/lib.rs",
        '#[test] fn NAME() { println!("NOISE"); STEP }',
        'panic!("WHY");',
        **CARGO,
    ),
    "ctest": test_run(
        "cmake . && ctest -V",
        "CMakeLists.txt",
        'add_test(NAME sh -c "echo NOISE; STEP")',
        "echo WHY; exit 1",
        "cmake_minimum_required(VERSION 3.10)\nproject(shop NONE)\nenable_testing()\nBODY",
    ),
    "gcc": build("make", "shop.c", C_WARNS, "int main() { return tax_rate; }", ["shop.c:151", "undeclared"], **MAKE),
    "ld": build(
        "make",
        "shop.c",
        C_WARNS,
        "int main() { return blend(); }",
        ["undefined reference to `blend'", "implicit"],
        **MAKE,
    ),
    "g++": build(
        "g++ -Wall -c a.cc",
        "a.cc",
        C_WARNS,
        "#include <algorithm>\n#include <list>\nvoid f(std::list<int> l) { std::sort(l.begin(), l.end()); }",
        ["no match for", "a.cc:153"],
    ),
    "cargo-build": build(
        "cargo build --offline",
        "src/lib.rs",
        "fn NAME() { let spare_NAME = 1; }",
        "pub fn total(v: Vec<u8>) -> usize { drop(v); v.len() }",
        ["borrow of moved value", "src/lib.rs:151", "could not compile"],
        **CARGO,
    ),
    "javac": build(
        "javac -Xlint:all -Xmaxwarns 999 A.java",
        "A.java",
        "class NAME { java.util.List items; }",
        "class A { int f() { return taxRate(); } }",
        ["A.java:151", "cannot find symbol", "method taxRate()"],
    ),
    "eslint": build(
        "eslint a.js",
        "a.js",
        "var NAME = 1;",
        "taxRate();",
        ["'taxRate' is not defined", "a.js", "1 error"],
        **{"eslint.config.js": "module.exports = [{rules: {'no-unused-vars': 'warn', 'no-undef': 'error'}}];"},
    ),
    "tsc": build(
        "tsc --noEmit --noUnusedLocals a.ts",
        "a.ts",
        "const NAME = 1;",
        "export const total: number = 'none';",
        ["a.ts(151,", "not assignable to type 'number'"],
    ),
    "go-panic": test_run("go test -v", "a_test.go", GO_TEST, 'var m map[string]int; m["WHY"]++', **GO)._replace(
        signals=[NAMES[40], "assignment to entry in nil map", "a_test.go:43"]
    ),
    "pytest-crash": test_run(
        "pytest -v -s", "test_shop.py", "def test_NAME():\n print('NOISE')\n STEP", "__import__('ctypes').string_at(0)"
    )._replace(signals=[NAMES[40], "Segmentation fault", "line 123"]),
    "pytest-fixture": Project(
        "pytest",
        {
            "test_shop.py": "import pytest, socket\n@pytest.fixture\ndef db(): open('/srv/shop.sqlite')\n"
            + "".join(f"def test_{name}(db): pass\n" for name in NAMES)
            + "def test_total(): assert sum([1, 2]) == 4"
        },
        ["/srv/shop.sqlite", "test_total", "assert 3 == 4", "1 failed, 288 errors"],
    ),
    "sanitizer": build(
        "cc -g -Wall -fsanitize=address shop.c && ./a.out",
        "shop.c",
        C_WARNS,
        "#include <stdlib.h>\nint main() { char *p = malloc(4); free(p); return p[1]; }",
        ["heap-use-after-free", "shop.c:152"],
    ),
    "cmake": build(
        "cmake -Wdev .",
        "CMakeLists.txt",
        'message(WARNING "NAME is old")',
        "find_package(Ledger REQUIRED)",
        ["CMakeLists.txt:151", "FindLedger.cmake", "LedgerConfig.cmake"],
    ),
    "mypy": build(
        "mypy --strict a.py",
        "a.py",
        "def NAME(x): ...",
        "total: int = 'none'",
        ["a.py:151", "Incompatible types", "Found 289"],
    ),
}


def run(project: Project) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        for name, content in project.files.items():
            path = Path(folder, name)
            path.parent.mkdir(exist_ok=True)
            path.write_text(content + "\n")
        return subprocess.run(
            project.command, shell=True, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        ).stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    signals = {}
    for name, project in PROJECTS.items():
        log = run(project) if shutil.which(project.command.split()[0]) else b""
        if all(signal.encode() in log for signal in project.signals):
            (folder / f"{name}.log.gz").write_bytes(gzip.compress(log))
            signals[name] = [[signal] for signal in project.signals]
        else:
            print(f"Skipped {name}: {log[-300:].decode(errors='replace') or 'not installed'}")
    (folder / "signals.json").write_text(json.dumps(signals, indent=1))


if __name__ == "__main__":
    main()
