"""Has an installed server count, price, annotate and compact the example, away from the checkout."""

import shutil
import sys
import tempfile
from pathlib import Path

import anyio
from mcp import Client, StdioServerParameters


async def check(command: str, folder: str, home: str) -> None:
    shutil.copy(Path(__file__).parent.parent / "examples" / "history.json", folder)
    launch = StdioServerParameters(
        command=command,
        args=["serve"],
        cwd=folder,
        env={"HOME": home, "TOKEN_BUDGET_HOME": home + "/data"},
    )
    async with Client(launch) as client:

        async def call(tool: str, **arguments: object) -> dict:
            result = await client.call_tool(tool, {"transcript": "history.json", **arguments})
            assert not result.is_error, result.content
            return result.structured_content

        for model in ("gpt-4o", "claude-sonnet-4-5", "gemini-2.5-flash"):
            tokens = (await call("count_tokens", model=model))["tokens"]
            assert (await call("annotate_groups", model=model))["tokens"] == tokens
            assert (await call("estimate_cost", model=model))["cost_usd"] > 0
            after = (await call("compact_messages", model=model, budget_tokens=1_500))["tokens_after"]
            assert after <= 1_500 < tokens
            print(f"{model}: {tokens:,} tokens became {after:,}")


with tempfile.TemporaryDirectory() as project, tempfile.TemporaryDirectory() as home:
    anyio.run(check, sys.argv[1], project, home)
