"""Score what a compacted history still holds of what the agent really used next.

    python benchmarks/retention.py RUNS_DIR [--server 'token-budget serve'] [--peers NAME,...|all] [--summaries FOLDER]

Each real run is cut at 50% and 80% of its assistant turns. The budget is the anchors (system
messages, the first and last user message, the last group) plus 10% or 25% of the rest.

  names     paths and identifiers that the next 10 turns' tool calls use and the history held
  lines     whole lines (30+ characters) that those calls quote from the history
  user      the person's other messages, still there word for word (a client's own open with a tag)
  verbatim  how much of the output, beyond the anchors, is the history's own lines
  valid     within budget (3% allowed for rulers that differ), calls paired, anchors intact

What the anchors hold is not scored. A peer's invalid output is repaired by dropping its oldest
groups before it is scored; the server's is not, and scores nothing.

`--summaries` has a model's summary of some histories, each in a file `RUN@MESSAGES.txt`. Only those
histories are then scored, at 10%: the summary alone, the server without it, and the server with it.
"""

import argparse
import json
import re
import statistics
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import chat
from stdio import Server, ToolFailed

CUTS, SHARES, HORIZON, MIN_TOKENS = (0.5, 0.8), (0.10, 0.25), 10, 8_000
WORD = re.compile(r"[A-Za-z_][\w./-]{4,}\w")
DISTINCTIVE = re.compile(r"[_./\d]|[a-z][A-Z]")
CLIENTS_OPENINGS = ("<", "[", "# AGENTS", "Base directory for", "Caveat:", "Please always provide")


@dataclass
class Case:
    run: str
    share: float
    history: list
    budget: int
    anchors: list
    needed: dict


def cases(runs_dir):
    for path in sorted(Path(runs_dir).glob("*.json")):
        messages = json.loads(path.read_text(encoding="utf-8"))["messages"]
        turns = [i for i, m in enumerate(messages) if m["role"] == "assistant"]
        for cut in CUTS:
            at = int(len(turns) * cut)
            history = messages[: turns[at]]
            users = [m for m in history if m["role"] == "user"]
            fixed = [m for m in history if m["role"] == "system"] + users[:1] + users[-1:] + chat.groups(history)[-1]
            anchors = list({id(m): m for m in fixed}.values())
            rest = chat.tokens(history) - chat.tokens(anchors)
            if rest < MIN_TOKENS:
                continue
            future = "\n".join(chat.argument_text(messages[i]) for i in turns[at : at + HORIZON])
            wanted = {
                "names": {word for word in WORD.findall(future) if DISTINCTIVE.search(word)},
                "lines": {text for line in future.splitlines() if len(text := line.lstrip("+-").strip()) >= 30},
                "user": {text for text in map(chat.content, users) if not text.lstrip().startswith(CLIENTS_OPENINGS)},
            }
            seen, free = chat.visible_text(history), chat.visible_text(anchors)
            needed = {kind: [x for x in items if x in seen and x not in free] for kind, items in wanted.items()}
            for share in SHARES:
                yield Case(path.stem, share, history, chat.tokens(anchors) + int(rest * share), anchors, needed)


def summary_of(case, folder):
    path = Path(folder or "", f"{case.run}@{len(case.history)}.txt")
    return path.read_text(encoding="utf-8") if folder and case.share == min(SHARES) and path.exists() else None


def shares_kept(case, text):
    return {kind: sum(item in text for item in items) / len(items) for kind, items in case.needed.items() if items}


def valid(case, messages):
    text = chat.visible_text(messages)
    return (
        chat.tokens(messages) <= case.budget * 1.03
        and all(map(chat.paired, chat.groups(messages)))
        and all(chat.content(anchor) in text for anchor in case.anchors)
    )


def verbatim(case, text):
    """Share of the text in whole lines of the history, or long pieces of them: a bag of words has none."""
    seen = chat.visible_text(case.history)
    known, free = (set(map(str.strip, t.splitlines())) for t in (seen, chat.visible_text(case.anchors)))
    lines = [line for line in map(str.strip, text.splitlines()) if line not in free]
    copied = [line for line in lines if line in known or (len(line) >= 30 and line in seen)]
    return sum(map(len, copied)) / (sum(map(len, lines)) or 1)


def score(compact, all_cases, repair=None):
    """Mean of each measure per budget share, in percent, and the seconds spent compacting."""
    rows, seconds = defaultdict(list), 0.0
    for case in all_cases:
        started = time.perf_counter()
        try:
            messages = compact(case.history, case.budget)
        except ToolFailed:
            messages = []
        seconds += time.perf_counter() - started
        rows["valid"].append(valid(case, messages))
        if not rows["valid"][-1]:
            messages = repair(messages, case.budget) if repair else []
        text = chat.visible_text(messages)
        rows["verbatim"].append(verbatim(case, text))
        for kind, share in shares_kept(case, text).items():
            rows[f"{kind}@{case.share:.0%}"].append(share)
    means = {name: round(100 * statistics.mean(values), 1) for name, values in sorted(rows.items())}
    return {**means, "seconds": round(seconds, 1)}


def through(server, summary_for=lambda messages: None):
    def compact(messages, budget):
        arguments = {"messages": messages, "budget_tokens": budget, "summary": summary_for(messages)}
        return server.call("compact_messages", model="gpt-4o", **arguments)["messages"]

    return compact


def compare_with_summaries(server, summarised_cases, folder):
    cases_by_history = {id(case.history): case for case in summarised_cases}

    def summary_for(messages):
        return summary_of(cases_by_history[id(messages)], folder)

    def summary_alone(messages, budget):
        return [*cases_by_history[id(messages)].anchors, {"role": "user", "content": summary_for(messages)}]

    print("summary alone", json.dumps(score(summary_alone, summarised_cases)))
    print("server with summary", json.dumps(score(through(server, summary_for), summarised_cases)))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("runs_dir")
    parser.add_argument("--server")
    parser.add_argument("--peers")
    parser.add_argument("--summaries")
    args = parser.parse_args()
    all_cases = [case for case in cases(args.runs_dir) if not args.summaries or summary_of(case, args.summaries)]
    print(f"{len(all_cases)} cases from {len({case.run for case in all_cases})} runs")
    if args.peers:
        import peers

        for name in peers.PEERS if args.peers == "all" else args.peers.split(","):
            print(name, json.dumps(score(peers.PEERS[name], all_cases, peers.drop_oldest)), flush=True)
    if args.server:
        with Server(args.server) as server:
            print("server", json.dumps(score(through(server), all_cases)))
            if args.summaries:
                compare_with_summaries(server, all_cases, args.summaries)


if __name__ == "__main__":
    main()
