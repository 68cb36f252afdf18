"""Log lines with known costs, and short ways to ask for their totals."""

import json
import time

from clients import made_logs as made
from clients.made_logs import text
from token_budget import Workspace
from token_budget.spend.log_spend import open_log_spend
from token_budget.spend.report import report

SONNET = "claude-sonnet-4-6"  # Per million tokens: $3 in, $15 out, $0.30 to read the cache, $3.75 or $6 to write it.
START = 1_772_359_200  # 2026-03-01T10:00:00Z, a Sunday.


def stamp(seconds):
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(START + seconds))


def billed(name, fresh=100_000, output=0, read=0, written=0, at=0, model=SONNET, usage=(), **fields):
    """By default $0.30."""
    counts = {"input_tokens": fresh, "cache_read_input_tokens": read, "cache_creation_input_tokens": written}
    line = made.reply(name, None, text("A secret answer."), model=model, timestamp=stamp(at), cwd="/p", **fields)
    line["message"]["usage"] = {**counts, "output_tokens": output, **dict(usage)}
    return line


def cost_state(tokens, started=1, model=SONNET):
    return {
        "type": "cost-state",
        "sessionId": "s",
        "startTime": started,
        "modelUsage": {model: {"inputTokens": tokens}},
    }


def totals(by="day", since="all", until="all"):
    return report(Workspace(), by, since, until)


def costs(by, **period):
    return {row["key"]: row["cost_usd"] for row in totals(by, **period)["rows"]}


def conversation(log):
    with open_log_spend(Workspace()) as logs:
        return logs.conversation(log)


def append(path, data):
    with path.open("a") as file:
        file.write(data if isinstance(data, str) else json.dumps(data) + "\n")
