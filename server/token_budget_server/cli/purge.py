"""`token-budget purge`."""

import argparse

from token_budget.core.markers import counted
from token_budget.runtime.workspace import Workspace
from token_budget.store.project_files import unowned_files
from token_budget.store.retention import purge


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.description = "Erase this project's archived text, compacted files and saved conversations."
    parser.add_argument("--all", action="store_true", help="Erase every project's")
    parser.set_defaults(handler=_purge)


def _purge(options: argparse.Namespace) -> int:
    spans, files = purge(workspace := Workspace(), all_projects=options.all)
    erased = [counted(spans, "span"), *([counted(files, "file")] if files else [])]
    print(f"Erased {' and '.join(erased)}.")
    if old_files := unowned_files(workspace):
        print(f"Kept {counted(len(old_files), 'file')} that version 0.1 compacted, in any project. --all erases those.")
    return 0
