"""The real LiteLLM proxy, from the example's script, with an empty environment and a mock as its only upstream."""

import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

START = Path(__file__).parents[2] / "examples/litellm/start.sh"
KEY = "sk-only-for-tests-7f3a9c1e5b8d2046"
_START_SECONDS = 180


@contextmanager
def gateway(upstream_url, home, project, port=0):
    """Gives its URL. Token-budget's data folder is `home/data`."""
    with socket.create_server(("127.0.0.1", port)) as free:
        port = free.getsockname()[1]
    environment = {
        "HOME": str(home),
        "PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin",
        "PYTHONPATH": os.environ.get("PYTHONPATH", ""),  # So that it loads the code that is under test.
        "TOKEN_BUDGET_HOME": str(home / "data"),
        "LITELLM_MASTER_KEY": KEY,
        "LITELLM_MODE": "PRODUCTION",  # Otherwise it looks for a .env file.
        "OPENAI_API_KEY": "none",
        "OPENAI_BASE_URL": upstream_url,
        "ANTHROPIC_API_KEY": "none",
        "ANTHROPIC_API_BASE": upstream_url.removesuffix("/v1"),
        "DO_NOT_TRACK": "1",
    }
    log = home / "litellm.log"
    with log.open("w") as output:
        command = [START, "--port", str(port)]
        process = subprocess.Popen(command, cwd=project, env=environment, stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + _START_SECONDS
        while f"running on http://127.0.0.1:{port}" not in log.read_text():
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)
        yield f"http://127.0.0.1:{port}"
    finally:
        process.kill()
        process.wait()
