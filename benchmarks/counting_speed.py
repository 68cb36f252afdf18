"""The CPU time of `token-budget count`, start-up included: on one small file, and on a tree of many."""

import argparse
import random
import resource
import statistics
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

MODELS = ("claude-sonnet-5-5", "claude-sonnet-4-5", "gpt-4o")


def cpu_seconds(command: list[str], folder: Path) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def write_tree(folder: Path, file_count: int) -> None:
    """Files of 20 lines of Python, under 100 ignore rules that match none of them."""
    lines, chance = Path(textwrap.__file__).read_text(encoding="utf-8").splitlines(), random.Random(0)
    (folder / ".gitignore").write_text("".join(f"*.ext{n}\n/build{n}/\n" for n in range(50)))
    for number in range(file_count):
        path = folder / f"src/package_{number // 25}/module_{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("\n".join(chance.choices(lines, k=20)), encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=50_000)
    parser.add_argument("commands", nargs="*", default=[str(Path(sys.executable).with_name("token-budget"))])
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        write_tree(folder := Path(name), options.files)
        for model in MODELS:
            for command in options.commands:
                count = [command, "count", "--model", model, "--files"]
                first, *later = (cpu_seconds([*count, "src/package_0/module_0.py"], folder) for _ in range(8))
                small = f"{statistics.median(later) * 1e3:.0f} ms ({first * 1e3:.0f} the first time)"
                tree = cpu_seconds([*count, "."], folder)
                print(f"{model}, {command}: one file {small}; {options.files:,} files {tree:.1f} s")


if __name__ == "__main__":
    main()
