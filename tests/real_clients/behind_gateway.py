"""Runs one client against LiteLLM and the strict mock, all on loopback inside the namespace of `rig.py`.

The plan comes on standard input. What the mock served and what the client printed go to standard output.
"""

import json
import subprocess
import sys
from pathlib import Path

from support.gateway import gateway
from support.strict_model import strict_model

TIMEOUT_SECONDS = 600


def main():
    plan = json.load(sys.stdin)
    subprocess.run([plan["ip"], "link", "set", "lo", "up"], check=True)
    assert not subprocess.run([plan["ip"], "route"], check=True, capture_output=True).stdout, "There is a way out."
    replies = map(tuple, plan["replies"])  # JSON made lists of them, which the mock takes for parallel calls.

    def script(number, body):
        return next(replies, "Done.") if body.get("tools") else "A title"

    scratch, project = Path(plan["scratch"]), Path(plan["project"])
    with strict_model(script, checks_fields=False) as model, gateway(model.url, scratch, project, plan["port"]):
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        done = subprocess.run(
            plan["command"], cwd=project, env=plan["environment"], text=True, timeout=TIMEOUT_SECONDS, **streams
        )
    turns = [each for each in model.served if each.body.get("tools")]
    result = {
        "input_tokens": [each.input_tokens for each in turns],
        "breaks": [number for number, each in enumerate(turns) if not each.extends_the_last],
        "last_request": json.dumps(turns[-1].messages) if turns else "",
        "cached_share": model.cached_share if turns else 0,
        "cost_usd": float(model.cost_usd),
        "refusals": model.refusals,
        "output": done.stdout,
        "gateway_log": (scratch / "litellm.log").read_text(),
    }
    json.dump(result, sys.stdout)


if __name__ == "__main__":
    main()
