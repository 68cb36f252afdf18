import os
import shutil
import subprocess
from pathlib import Path

import pytest


@pytest.mark.skipif(not (shutil.which("node") or os.environ.get("REQUIRE_NODE")), reason="Needs Node.js.")
def test_the_shims_pass_their_own_tests():
    done = subprocess.run(
        ["node", "--test", Path(__file__).with_name("shims.test.mjs")], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout
