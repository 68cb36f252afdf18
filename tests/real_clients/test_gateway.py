"""The real Codex and Cline, with no plugin, behind the real LiteLLM proxy with our callback."""

import json
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import pytest

from real_clients.rig import CLINE, CLINE_SETTINGS, CODEX, ISOLATED, PORT
from support.gateway import KEY
from support.long_task import TASK, read_report

pytestmark = pytest.mark.skipif(not find_spec("fastapi"), reason="needs litellm[proxy]")

TURNS = 40
BUDGET_TOKENS = 30_000


def codex(rig):
    config = rig.home / ".codex/config.toml"
    config.write_text(config.read_text().replace("base_url =", 'env_key = "GATEWAY_KEY"\nbase_url ='))
    # The namespace is the sandbox: Codex cannot start its own inside it.
    command = [rig.program(CODEX), "exec", "--skip-git-repo-check", "--sandbox", "danger-full-access", TASK]
    return command, {"GATEWAY_KEY": KEY}, [("exec_command", {"cmd": f"cat {turn}.txt"}) for turn in range(TURNS)]


def cline(rig):
    providers = rig.home / ".cline/data/settings/providers.json"
    providers.write_text(providers.read_text().replace('"mock"', json.dumps(KEY)))
    replies = [("run_commands", {"commands": [f"cat {turn}.txt"]}) for turn in range(TURNS)]
    ending = ("submit_and_exit", {"summary": "The work that was asked for is done.", "verified": True})
    return [rig.program(CLINE), TASK], CLINE_SETTINGS, [*replies, ending]


def run(rig, client, cap_usd):
    rig.configure(f"run_cap_usd = {cap_usd}\n[live]\nbudget_tokens = {BUDGET_TOKENS}\n")
    for turn in range(TURNS):
        (rig.project / f"{turn}.txt").write_text(read_report(turn) + "\n" + read_report(turn + TURNS))
    command, settings, replies = client(rig)
    plan = {
        "command": command,
        "environment": rig.environment | settings,
        "replies": replies,
        "scratch": rig.data.parent,
        "project": rig.project,
        "port": PORT,
        "ip": shutil.which("ip", path="/usr/sbin:/sbin:/usr/bin"),
    }
    environment = {"HOME": str(rig.home), "PYTHONPATH": str(Path(__file__).parents[1])}
    inside = [*ISOLATED, sys.executable, Path(__file__).with_name("behind_gateway.py")]
    done = subprocess.run(inside, input=json.dumps(plan, default=str), env=environment, text=True, capture_output=True)
    assert done.returncode == 0, done.stderr
    result = SimpleNamespace(**json.loads(done.stdout))
    assert not result.refusals
    assert "was not compacted" not in result.gateway_log
    return result


@pytest.mark.parametrize("client", [codex, cline])
def test_the_prefix_changes_only_at_our_cuts(rig, client):
    result = run(rig, client, cap_usd=20)
    sizes = result.input_tokens
    assert len(sizes) >= TURNS + 1, result.output
    assert max(sizes) <= BUDGET_TOKENS
    cuts = [turn for turn in range(1, len(sizes)) if sizes[turn] < sizes[turn - 1] * 0.8]
    assert result.breaks == cuts
    assert 2 <= len(cuts) <= 10
    assert all(text in result.last_request for text in (TASK, "[Compacted", f"Report {TURNS - 1}, crate 69"))
    print(f"{len(sizes)} requests, {len(cuts)} cuts, at most {max(sizes):,} tokens, {result.cached_share:.1%} cached")


@pytest.mark.parametrize("client", [codex, cline])
def test_the_client_stops_at_the_cap_and_shows_why(rig, client):
    result = run(rig, client, cap_usd=0.3)
    assert 3 < len(result.input_tokens) < TURNS
    assert result.cost_usd <= 0.3
    assert "token-budget: " in result.output
    assert result.gateway_log.count('HTTP/1.1" 400') == 1
    print(f"stopped after {len(result.input_tokens)} requests at ${result.cost_usd:.3f}: {result.output[-400:]}")
