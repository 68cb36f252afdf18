"""How full a context is, by where its client compacts."""

import pytest

from clients import made_logs as made
from clients.made_logs import boundary, reply, save, text, user
from token_budget import Workspace, annotate_groups, count_tokens
from token_budget.clients.plugin_defaults import BUDGET_TOKENS, plugin_paths


def claude_log(prompt, model=made.MODEL, **fields):
    return [user("u", None, "Go"), reply("a", "u", text("Done"), prompt=prompt, model=model, **fields)]


def room(tmp_path, lines, **arguments):
    """The window, and the size at which the room ends."""
    found = count_tokens(transcript=save(tmp_path / "log.jsonl", lines), workspace=Workspace(tmp_path), **arguments)
    return found.context_window, found.tokens + found.remaining_tokens


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (claude_log(9_000), (400_000, 367_000)),
        (claude_log(9_000, "claude-opus-4-6"), (200_000, 167_000)),
        (claude_log(9_000, "claude-opus-4-6", requestedModel="claude-opus-4-6[1m]"), (400_000, 367_000)),
        (claude_log(250_000, "claude-opus-4-6"), (400_000, 367_000)),
        (claude_log(600_000), (1_000_000, 967_000)),
        (claude_log(9_000, "glm-5"), (200_000, 167_000)),
        ([boundary("b", trigger="auto", preTokens=80_000), *claude_log(9_000)], (400_000, 80_000)),
        ([boundary("b", trigger="auto", preTokens=80_000), *claude_log(90_000)], (400_000, 367_000)),
        ([boundary("b", trigger="manual", preTokens=80_000), *claude_log(9_000)], (400_000, 367_000)),
        (made.codex_log(), (258_400, 244_800)),
        (
            [*made.codex_log(), made.rollout_line("event_msg", type="task_started", model_context_window=95_000)],
            (95_000, 90_000),
        ),
        (made.qwen_log(), (100_000, 70_000)),
    ],
)
def test_the_room_ends_where_the_client_compacts(tmp_path, lines, expected):
    assert room(tmp_path, lines) == expected


@pytest.mark.parametrize(
    ("variables", "settings", "expected"),
    [
        ({}, {"autoCompactWindow": 150_000}, (150_000, 117_000)),
        ({}, {"modelSettings": {made.MODEL: {"autoCompactWindow": 250_000}}}, (250_000, 217_000)),
        ({"CLAUDE_CODE_AUTO_COMPACT_WINDOW": "600000"}, {"autoCompactWindow": 150_000}, (600_000, 567_000)),
        ({"CLAUDE_CODE_AUTO_COMPACT_WINDOW": "1"}, {"env": {"CLAUDE_AUTOCOMPACT_PCT_OVERRIDE": 50}}, (100_000, 40_000)),
        ({"CLAUDE_CODE_DISABLE_1M_CONTEXT": "1"}, {"env": []}, (200_000, 167_000)),
    ],
)
def test_claude_codes_settings_move_its_window(tmp_path, scratch_home, monkeypatch, variables, settings, expected):
    save(scratch_home / ".claude/settings.json", settings)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert room(tmp_path, claude_log(9_000)) == expected


def test_the_callers_window_or_a_client_that_never_compacts_overrides_that(tmp_path):
    assert room(tmp_path, claude_log(9_000), context_window=50_000)[0] == 50_000
    save(tmp_path / ".claude/settings.local.json", {"autoCompactEnabled": False})
    assert room(tmp_path, claude_log(9_000))[0] == 1_000_000


def test_an_installed_plugin_cuts_sooner_but_never_later(tmp_path):
    plugin_paths()["claude-code"].mkdir(parents=True)
    assert room(tmp_path, claude_log(9_000)) == (400_000, BUDGET_TOKENS)
    Workspace().data_folder.mkdir(exist_ok=True)
    Workspace().config_path.write_text("[live]\nbudget_tokens = 900000")
    assert room(tmp_path, claude_log(9_000)) == (400_000, 367_000)


def test_an_annotation_leads_with_the_status_that_a_count_gives(tmp_path):
    path = save(tmp_path / "s.jsonl", claude_log(340_000))
    annotated, counted = annotate_groups(transcript=path).to_json(), count_tokens(transcript=path)
    assert list(annotated.items())[:2] == [("status", "CRITICAL"), ("used_percent", counted.used_percent)]


def test_tool_definitions_are_shown_by_server():
    def tool(name, words, **fields):
        return {"name": name, "description": "word " * words, "input_schema": {"type": "object"}, **fields}

    tools = [tool("Bash", 10), tool("mcp__git_hub__a", 300), tool("mcp__git_hub__b", 300), tool("db__query", 100)]
    messages = [{"role": "assistant", "content": [made.use("c")]}, {"role": "user", "content": [made.result("c")]}]
    request = {"model": made.MODEL, "tools": [*tools, tool("mcp__later__c", 900, defer_loading=True)]}
    found = annotate_groups(request={**request, "messages": [{"role": "user", "content": "Go"}, *messages]})
    listed = [(each.name, each.tools, each.unused_tools) for each in found.tool_definitions]
    assert listed == [("git_hub", 2, 2), ("db", 1, 1), ("built in", 1, 0)]
    total = sum(each.tokens for each in found.tool_definitions)
    assert total == pytest.approx(found.by_kind["tool_definitions"], abs=2)
