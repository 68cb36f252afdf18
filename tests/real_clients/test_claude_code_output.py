"""What the model sees of tools' output under the installed mod."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from real_clients.rig import Run, call, say, together
from real_clients.scenes import CAUSE, suite

RECALL = "mcp__plugin_token-budget_token-budget__recall"


@pytest.mark.parametrize("exit_code", [0, 3])
@pytest.mark.parametrize("lines", [500, 15_000])  # The second is over 150,000 tokens, and past the client's own cut.
def test_an_error_in_the_middle_reaches_the_model_and_the_rest_can_be_recalled(rig, lines, exit_code):
    rig.command("install", "claude-code")
    steps = [
        call("Bash", command=suite(lines, exit_code)),
        call(RECALL, handle="LAST_HANDLE", query=f"test_case_{lines - 77}"),
    ]
    excerpt, recalled = rig.claude(["Run the tests"], steps).results
    assert CAUSE in excerpt
    assert excerpt.startswith("Exit code 3\n") == bool(exit_code)
    assert len(excerpt) < 2_000
    assert f"test_case_{lines - 77} PASSED" in recalled


def test_each_of_several_failing_commands_gets_its_own_output_also_after_clear(rig):
    rig.command("install", "claude-code")
    commands = [f"seq -f 'job {job} step %g ok' 9000; echo ERROR in {job}; seq 9000; exit 1" for job in "abc"]
    run = rig.claude(["Hi", "/clear", "Go"], [say("Hi"), together(*(call("Bash", command=each) for each in commands))])
    assert [re.findall(r"ERROR in (\w)", result) for result in run.results] == [["a"], ["b"], ["c"]]


def test_another_servers_output_is_excerpted(rig):
    rig.command("install", "claude-code")
    server = {"command": sys.executable, "args": [str(Path(__file__).with_name("noisy_server.py"))]}
    steps = [call("mcp__other__fetch_log", lines=lines) for lines in (1_000, 20_000)]
    results = rig.claude(
        ["Fetch the logs"], steps, "--mcp-config", json.dumps({"mcpServers": {"other": server}})
    ).results
    assert [("TimeoutError" in text, len(text) < 2_000) for text in results] == [(True, True)] * 2


def test_commands_and_file_reads_behave_as_without_the_plugin(rig):
    (rig.project / "inner").mkdir()
    (rig.project / "table.txt").write_text("".join(f"row {number} holds {number**3}\n" for number in range(900)))
    prefix = rig.home / "prefix"
    prefix.write_text('#!/bin/bash\nPREFIXED=yes exec bash -c "$1"\n')
    prefix.chmod(0o755)
    rig.environment["CLAUDE_CODE_SHELL_PREFIX"] = str(prefix)
    commands = [
        "cat table.txt",
        "cd inner",
        "pwd",
        "printenv PREFIXED",
        "echo no; exit 7",
        "touch denied",
        "sleep 60 &",
    ]
    steps = [call("Read", file_path=str(rig.project / "table.txt")), *(call("Bash", command=each) for each in commands)]
    options = ("--disallowedTools", "Bash(touch:*)")
    without = rig.claude(["Look"], steps, *options).results
    rig.command("install", "claude-code")
    assert rig.claude(["Look"], steps, *options).results == without
    assert [without[3].split()[0], without[4].split()[0]] == [str(rig.project / "inner"), "yes"]
    assert not (rig.project / "inner/denied").exists()


def test_output_passes_through_when_the_archive_is_off(rig):
    rig.command("install", "claude-code")
    rig.configure("archive.enabled = false")
    (output,) = rig.claude(["Run the tests"], [call("Bash", command=suite(500))]).results
    assert len(output.splitlines()) == 500


def test_a_failing_command_is_read_whole_in_a_subfolder_a_subagent_and_a_resumed_conversation(rig):
    rig.command("install", "claude-code")
    subprocess.run(["git", "init", "-q", rig.project], check=True, env=rig.environment)
    rig.project /= "sub folder"
    (rig.project / "inner").mkdir(parents=True)
    failing = call("Bash", command=suite(5_000, 1))
    recall = call(RECALL, query="test_case_77")
    first = rig.claude(["Go"], [call("Bash", command="cd inner"), failing, recall])
    assert CAUSE in first.results[1] and "test_case_77 PASSED" in first.results[2]
    agent = call(
        "Agent", description="Test", prompt="Test it", subagent_type="general-purpose", run_in_background=False
    )
    resumed = rig.claude(["Again"], [agent, failing], "--continue", agent_steps=[failing])
    assert CAUSE in resumed.results[-1]
    assert CAUSE in Run([record for record in resumed.records if record["agent"]], "", 0).results[-1]
