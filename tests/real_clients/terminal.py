"""Types into a client in a tmux of its own, and prints the screen each time that the awaited text has appeared."""

import json
import os
import subprocess
import sys
import time

PATIENCE_SECONDS = 200


def tmux(*words):
    command = ["tmux", "-u", "-S", f"{os.environ['TMPDIR']}/tmux", "-f", os.devnull, *words]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def main():
    tmux("new-session", "-d", "-x", "100", "-y", "70", *sys.argv[2:])
    try:
        for line, awaited in json.loads(sys.argv[1]):
            if line is not None:
                tmux("send-keys", "-l", line)
                time.sleep(0.5)  # Or the client takes the line and Enter for one paste.
                tmux("send-keys", "Enter")
            deadline = time.monotonic() + PATIENCE_SECONDS
            while awaited not in tmux("capture-pane", "-p") and time.monotonic() < deadline:
                time.sleep(0.2)
            time.sleep(0.5)
            print(tmux("capture-pane", "-p").rstrip(), end="\n\f\n")
    finally:
        tmux("kill-server")


if __name__ == "__main__":
    main()
