"""The server through real clients, in each generation of the protocol."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import anyio
import pytest
from mcp import Client, StdioServerParameters

from support.stdio import COMMAND, Refused, StdioServer
from support.turns import openai_chat, work_session
from token_budget import TOOL_NAMES, count_tokens

TYPESCRIPT = Path(__file__).parent / "typescript"


@pytest.mark.parametrize(("mode", "revision"), [("auto", "2026-07-28"), ("legacy", "2025-11-25")])
def test_the_sdk_client_calls_every_tool(tmp_path, mode, revision):
    """The client checks each structured reply against the tool's output schema."""
    (tmp_path / "history.json").write_text(json.dumps(openai_chat("Be exact.", work_session())))
    history = {"transcript": "history.json", "model": "gpt-4o"}

    async def session():
        launch = StdioServerParameters(
            command=COMMAND[0], args=[*COMMAND[1:], "serve"], cwd=tmp_path, env=dict(os.environ)
        )
        async with Client(launch, mode=mode) as client:

            async def call(tool, **arguments):
                result = await client.call_tool(tool, arguments)
                assert not result.is_error, result.content
                if result.structured_content is None:
                    return result.content[0].text
                assert json.loads(result.content[0].text) == result.structured_content
                return result.structured_content

            assert client.protocol_version == revision
            assert tuple(tool.name for tool in (await client.list_tools()).tools) == TOOL_NAMES
            tokens = (await call("count_tokens", **history))["tokens"]
            assert (await call("annotate_groups", **history))["tokens"] == tokens
            assert (await call("estimate_cost", **history))["cost_usd"] == pytest.approx(tokens * 2.5e-6)
            compacted = await call("compact_messages", **history, budget_tokens=1_000, strategies=[])
            assert (compacted["tokens_before"], compacted["tokens_after"] <= 1_000) == (tokens, True)
            assert "rate_0_1 = lookup(1)" in await call("recall", handle=compacted["steps"][0]["handles"][0])
            assert "Be exact." in await call("read_excerpt", path=compacted["output_path"])
            await call("record_usage", model="gpt-4o", usage={"prompt_tokens": 1_000, "completion_tokens": 0}, run="a")
            assert (await call("check_spend", run="a"))["cost_usd"] == 0.0025

    anyio.run(session)


def test_an_old_client_gets_each_reply_once(tmp_path):
    with StdioServer(tmp_path, protocol="2024-11-05") as server:
        assert not any("outputSchema" in tool for tool in server.request("tools/list")["tools"])
        result = server.request("tools/call", name="count_tokens", arguments={"text": "Hello world", "model": "gpt-4o"})
    assert "structuredContent" not in result
    assert json.loads(result["content"][0]["text"])["tokens"] == 2


@pytest.mark.skipif(
    not (shutil.which("node") and (TYPESCRIPT / "node_modules").exists()) and not os.environ.get("REQUIRE_NODE"),
    reason="needs Node, and `npm install` in tests/server/typescript",
)
def test_the_typescript_client_counts_and_compacts(tmp_path):
    messages = openai_chat("Be exact.", work_session())["messages"]
    (tmp_path / "history.json").write_text(json.dumps(messages))
    command = ["node", str(TYPESCRIPT / "client.mjs"), *COMMAND, "serve"]
    seen = json.loads(subprocess.run(command, cwd=tmp_path, capture_output=True, check=True, timeout=120).stdout)
    assert tuple(seen["tools"]) == TOOL_NAMES
    assert seen["counted"]["tokens"] == count_tokens(messages=messages, model="gpt-4o").tokens
    assert seen["annotated"]["group_count"] == 16
    assert seen["priced"]["cost_usd"] == pytest.approx(seen["counted"]["tokens"] * 2.5e-6)
    assert count_tokens(messages=seen["compacted"]["messages"], model="gpt-4o").tokens <= 1_500
    assert seen["refused"]["isError"]


def test_the_tool_definitions_are_cheap(server):
    tools = server.request("tools/list")["tools"]
    definitions = [{key: tool[key] for key in ("name", "description", "inputSchema")} for tool in tools]
    assert count_tokens(text=json.dumps(definitions), model="gpt-4o").tokens <= 2_500


def test_annotations_say_which_tools_write(server):
    tools = server.request("tools/list")["tools"]
    writing = [tool["name"] for tool in tools if not tool["annotations"]["readOnlyHint"]]
    assert writing == ["compact_messages", "record_usage", "check_spend"]


def test_resources_give_the_strategies_and_the_models(server):
    uris = [resource["uri"] for resource in server.request("resources/list")["resources"]]
    strategies, models = (server.request("resources/read", uri=uri)["contents"][0]["text"] for uri in uris)
    assert "| `sliding_window` | `keep_last_groups` (required)" in strategies
    assert "claude-sonnet" in models
    with pytest.raises(Refused, match="Unknown resource"):
        server.request("resources/read", uri="token-budget://nothing")


def test_a_prompt_quotes_its_argument(server):
    assert [prompt["name"] for prompt in server.request("prompts/list")["prompts"]] == ["context_audit", "cost_report"]
    plain = server.request("prompts/get", name="cost_report")["messages"][0]["content"]["text"]
    assert 'transcript="current"' in plain
    odd = server.request("prompts/get", name="context_audit", arguments={"transcript": 'a"\n{b}'})
    assert r'transcript="a\"\n{b}"' in odd["messages"][0]["content"]["text"]


def test_an_unknown_tool_is_a_protocol_error(server):
    server.send("tools/call", name="count_token", arguments={})
    error = server.receive()["error"]
    assert (error["code"], error["message"]) == (-32602, "Unknown tool 'count_token'. Did you mean `count_tokens`?")


def test_compaction_is_open_world_once_a_summarizer_is_set_up(tmp_path):
    def open_world():
        return [tool["name"] for tool in server.request("tools/list")["tools"] if tool["annotations"]["openWorldHint"]]

    (tmp_path / "token-budget").mkdir()
    with StdioServer(tmp_path, home=tmp_path) as server:
        assert open_world() == []
        (tmp_path / "token-budget/config.toml").write_text('[summarizer]\nbase_url = "http://127.0.0.1"\nmodel = "m"')
        assert open_world() == ["compact_messages"]
