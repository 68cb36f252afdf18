import json
import re

import pytest

from token_budget.api.recall import recall
from token_budget.excerpts.tool_output import shrunken_output
from token_budget.runtime.workspace import Workspace

LOG = "".join(f"INFO step {n} is done\n" for n in range(900)) + "ERROR the disk is torn\n"


def hits(count):
    return "".join(f"src/part{n // 40}.py:{n}:    limit = {n}\n" for n in range(count))


@pytest.fixture
def workspace(tmp_path):
    workspace = Workspace(project=tmp_path, archive=True)
    workspace.config_path.parent.mkdir(parents=True, exist_ok=True)
    return workspace


@pytest.fixture
def shrink(workspace):
    def shrink(text, command="make", tool="Bash", **options):
        arguments = command if isinstance(command, dict) else {"command": command}
        return shrunken_output(tool, arguments, text, workspace=workspace, model="gpt-4o", **options)

    return shrink


@pytest.mark.parametrize("tool", ["Bash", "PowerShell", "exec_command", "run_commands", "mcp__ci__dispatch_job"])
def test_a_long_log_becomes_an_excerpt_and_stays_in_recall(shrink, workspace, tool):
    shrunken = shrink(LOG, tool=tool)
    assert "901: ERROR the disk is torn" in shrunken
    assert len(shrunken) < len(LOG) / 10
    assert recall(handle=re.search(r"r\d{12}", shrunken)[0], budget_tokens=99_000, workspace=workspace) == LOG


def test_what_is_no_log_stays_whole_until_it_is_far_larger(shrink, counter):
    assert 4_000 < counter.count([hits(500)])[0] < 12_000
    assert shrink(hits(500), "./search") is None
    assert shrink(hits(500), "./search", failed=True) is None
    assert "500 hits in 13 files" in shrink(hits(500), "./search", cut_by_client=True)
    assert "2,000 hits in 50 files" in shrink(hits(2_000), "./search")


def test_what_a_search_found_in_a_log_is_the_answer(shrink):
    assert shrink(LOG, "cd logs && grep step app.log") is None


def test_json_is_given_whole_in_fewer_tokens(shrink):
    shrunken = shrink(json.dumps([{"id": 7_000 + n, "status": "ok", "size": n} for n in range(300)], indent=2))
    assert all(f"\n{7_000 + n},{n}" in shrunken for n in range(300))


@pytest.mark.parametrize(
    ("tool", "command"),
    [
        ("Bash", "cd src && sed -n 1,900p app.py"),
        ("Bash", "git -C src diff main"),
        ("PowerShell", "get-content app.log"),
        ("shell", {"command": ["bash", "-lc", "cat app.log"]}),
        ("exec_command", {"cmd": "cat app.log"}),
        ("Read", {"file_path": "app.log"}),
        ("mcp__files__readTextFile", {}),
        ("mcp__files__view", {"path": "app.log"}),
        ("mcp__token-budget__recall", {}),
    ],
)
def test_what_may_be_quoted_in_an_edit_stays_exact(shrink, tool, command):
    assert shrink(LOG, command, tool) is None


def test_a_diff_that_the_client_would_cut_gives_its_files(shrink):
    diff = "".join(
        f"diff --git a/f{n} b/f{n}\n--- a/f{n}\n+++ b/f{n}\n@@ -0,0 +1 @@\n" + "+x = 1\n" * 200 for n in range(30)
    )
    assert "f29 [+200 -0]" in shrink(diff, "git diff", cut_by_client=True)


@pytest.mark.parametrize(
    ("tool", "command", "stays"),
    [
        ("Bash", "cd infra && TF_LOG=1 /usr/bin/terraform  plan -out x", True),
        ("Bash", "terraform apply", False),
        ("Bash", "echo terraform plan", False),
        ("Bash", "terraform plan-all", False),
        ("mcp__db__query", {}, True),
        ("mcp__wiki__get_page", {}, True),
        ("mcp__wiki__search", {}, False),
    ],
)
def test_the_person_may_name_tools_and_commands_to_leave_alone(shrink, workspace, tool, command, stays):
    workspace.config_path.write_text('hook.exact = ["terraform plan", "mcp__db__*", "Get_Page"]')
    assert (shrink(LOG, command, tool) is None) == stays


def test_what_was_read_from_a_secret_file_is_never_archived(shrink, workspace):
    assert shrink(LOG, "sort .env") is None
    assert "No match" in recall(query="torn", workspace=workspace)


def test_nothing_is_shrunk_that_could_not_be_recalled(shrink, workspace):
    workspace.config_path.write_text("archive.enabled = false")
    assert shrink(LOG) is None
