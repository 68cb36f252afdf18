"""The example loop, against a model on loopback that never stops reading."""

import json
import runpy
from pathlib import Path

from openai import OpenAI

from support import provider_rules
from support.endpoint import chat_endpoint
from token_budget import count_tokens

run_agent = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "agent_loop.py"))["run_agent"]


def test_the_loop_keeps_to_its_budget_and_stops_before_its_cap(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read_another_file(request):
        number = len(endpoint.requests)
        (tmp_path / f"{number}.txt").write_text("".join(f"fact_{number}_{line} is true\n" for line in range(90)))
        function = {"name": "read_excerpt", "arguments": json.dumps({"path": f"{number}.txt"})}
        return {"role": "assistant", "tool_calls": [{"id": f"call_{number}", "type": "function", "function": function}]}

    with chat_endpoint(read_another_file) as endpoint:
        client = OpenAI(base_url=f"http://127.0.0.1:{endpoint.server_port}/v1", api_key="none")
        outcome = run_agent(client, "Read everything.", budget_tokens=4_000, cap_usd=0.004)

    assert outcome.startswith("Stopped: ")
    assert 10 < len(endpoint.requests) <= 0.004 / 0.00021
    for request in endpoint.requests:
        provider_rules.check("openai-chat", request)
        assert count_tokens(request=request).tokens <= 4_000
    assert "recall r" in str(endpoint.requests[-1]["messages"])
