"""Starts a real client with a scratch home and an empty environment, where it can reach only the mock model."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

PLUGIN = Path(__file__).parents[2] / "plugin"
# Name the command of an installed wheel to test that. Either way its folder is not on the clients' PATH.
COMMAND = os.environ.get("TOKEN_BUDGET_COMMAND") or str(Path(sys.executable).with_name("token-budget"))
MODEL = "claude-sonnet-5-5"
PORT = 8765
# With a process namespace too, whatever a client leaves running ends with it.
ISOLATED = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
CLAUDE = "@anthropic-ai/claude-code-linux-*/claude"
CLINE = "@cline/cli-linux-*/bin/cline"
CODEX = "@openai/codex-linux-*/vendor/*/bin/codex"
CLINE_SETTINGS = {"CLINE_NO_AUTO_UPDATE": "1"}
CLAUDE_SETTINGS = {
    "ANTHROPIC_BASE_URL": f"http://127.0.0.1:{PORT}",
    "ANTHROPIC_API_KEY": "mock",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "DISABLE_TELEMETRY": "1",
    "DISABLE_AUTOUPDATER": "1",
}
CODEX_CONFIG = f"""
model = "gpt-5.4"
model_provider = "mock"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false

[model_providers.mock]
name = "mock"
base_url = "http://127.0.0.1:{PORT}/v1"
"""


def say(text, **step):
    return {"content": [{"type": "text", "text": text}], **step}


def call(name, output_tokens=20, **arguments):
    return {"content": [{"type": "tool_use", "name": name, "input": arguments}], "output_tokens": output_tokens}


def together(*steps):
    return {"content": [block for step in steps for block in step["content"]]}


def thinking(step):
    return step | {"content": [{"type": "thinking", "thinking": "I will look."}, *step["content"]]}


def python(code):
    return shlex.join([sys.executable, "-c", code])


@dataclass
class Run:
    records: list
    output: str
    exit_code: int

    @property
    def requests(self):
        return [record["body"] for record in self.records]

    @property
    def turns(self):
        """The records of the main agent's requests, without those for a summary."""
        return [record for record in self.records if not (record["agent"] or record["is_summary"])]

    @property
    def last_text(self):
        return json.dumps(self.requests[-1]["messages"], ensure_ascii=False)

    @property
    def results(self):
        """The text of each tool result in the last request, as the model saw it."""
        assert self.requests, self.output
        if "input" in self.requests[-1]:
            return [item["output"] for item in self.requests[-1]["input"] if item["type"] == "function_call_output"]
        blocks = [b for m in self.requests[-1]["messages"] if isinstance(m["content"], list) for b in m["content"]]
        contents = [block["content"] for block in blocks if block["type"] == "tool_result"]
        return [c if isinstance(c, str) else "\n".join(part.get("text", "") for part in c) for c in contents]


class Rig:
    def __init__(self, clients: Path, scratch: Path):
        self.programs = clients.resolve() / "node_modules"
        self.home, self.project, self.data = scratch / "home", scratch / "project", scratch / "data"
        cline = self.home / ".cline/data/settings"
        for folder in (cline, self.home / ".codex", self.project, self.data, scratch / "tmp"):
            folder.mkdir(parents=True, exist_ok=True)
        self.environment = {
            "HOME": str(self.home),
            "TMPDIR": str(scratch / "tmp"),
            "PATH": "/usr/bin:/bin",
            "TOKEN_BUDGET_HOME": str(self.data),
            "DO_NOT_TRACK": "1",
        }
        provider = {"provider": "anthropic", "apiKey": "mock", "model": MODEL, "baseUrl": f"http://127.0.0.1:{PORT}/v1"}
        entry = {"settings": provider, "updatedAt": "2027-01-01T00:00:00.000Z", "tokenSource": "manual"}
        providers = {"version": 1, "lastUsedProvider": "anthropic", "providers": {"anthropic": entry}}
        (cline / "providers.json").write_text(json.dumps(providers))
        (cline / "global-settings.json").write_text(json.dumps({"telemetryOptOut": True, "autoUpdateEnabled": False}))
        (self.home / ".codex/config.toml").write_text(CODEX_CONFIG)

    def command(self, *words):
        done = subprocess.run([COMMAND, *words], env=self.environment, cwd=self.project, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def configure(self, toml):
        (self.data / "config.toml").write_text(toml)

    def program(self, pattern):
        (program,) = self.programs.glob(pattern)
        return program

    def claude(self, prompts, steps, *options, agent_steps=(), allowed="Bash,Read,Agent,Skill,mcp__other"):
        streams = ["--print", "--verbose", "--input-format", "stream-json", "--output-format", "stream-json"]
        permissions = ["--permission-mode", "default", "--allowedTools", allowed]
        command = [self.program(CLAUDE), *streams, "--model", MODEL, *permissions, *options]
        return self.run(command, CLAUDE_SETTINGS, prompts, steps, agent_steps)

    def claude_terminal(self, keys, steps):
        state = {
            "hasCompletedOnboarding": True,
            "customApiKeyResponses": {"approved": ["mock"]},
            "projects": {str(self.project): {"hasTrustDialogAccepted": True}},
        }
        (self.home / ".claude.json").write_text(json.dumps(state))
        options = ["--model", MODEL, "--permission-mode", "default", "--allowedTools", "Bash"]
        return self.terminal([self.program(CLAUDE), *options], CLAUDE_SETTINGS, keys, steps)

    def cline_terminal(self, keys, steps, *options):
        return self.terminal([self.program(CLINE), "--tui", *options], CLINE_SETTINGS, keys, steps)

    def terminal(self, command, settings, keys, steps):
        """`keys` pairs each line to type with the text to wait for. The output is the screen after each."""
        if not shutil.which("tmux", path=self.environment["PATH"]):
            pytest.skip("Needs tmux.")
        driver = [sys.executable, Path(__file__).with_name("terminal.py"), json.dumps(keys), *command]
        return self.run(driver, settings | {"LANG": "C.UTF-8"}, [], steps)

    def claude_plugin(self, *words):
        run = self.run([self.program(CLAUDE), "plugin", *words], CLAUDE_SETTINGS)
        assert run.exit_code == 0, run.output
        return run.output

    def cline(self, prompt, steps, *options):
        ending = call("submit_and_exit", summary="The work that was asked for is done.", verified=True)
        return self.run([self.program(CLINE), *options, prompt], CLINE_SETTINGS, [], [*steps, ending])

    def codex(self, prompt, steps):
        waits = ["-c", "mcp_servers.token-budget.required=true"]  # Or the first turn may start without the server.
        return self.run([self.program(CODEX), *waits, "exec", "--skip-git-repo-check", prompt], {}, [], steps)

    def run(self, command, settings, prompts=(), steps=(), agent_steps=()):
        plan = {
            "command": command,
            "cwd": self.project,
            "environment": self.environment | settings,
            "prompts": prompts,
            "steps": steps,
            "agent_steps": agent_steps,
            "port": PORT,
            "ip": shutil.which("ip", path="/usr/sbin:/sbin:/usr/bin"),
        }
        mock = [*ISOLATED, sys.executable, Path(__file__).with_name("mock_model.py")]
        done = subprocess.run(mock, input=json.dumps(plan, default=str), env={}, text=True, capture_output=True)
        assert done.returncode == 0, done.stderr
        return Run(**json.loads(done.stdout))
