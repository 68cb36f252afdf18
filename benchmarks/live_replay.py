"""Replay long runs under the plugins' compaction and under Claude Code's own, and price them with the cache on.

    python benchmarks/live_replay.py RUNS_DIR [--budgets 100000,150000] [--shares 0.3,0.5]

Every request also holds 16,000 tokens of instructions and tools. A summary reads the history from the cache, writes
4,000 tokens, and takes that much of the target. The agent's turns are the recorded ones, so its output is left out.

`lost` counts the turns whose calls use a name that the full history held and the compacted one does not. The last
column charges each as one more request, which reads 2,000 tokens. No summary is really written, so what one would hold
is not credited, and the client's own compaction has no such figures.
"""

import argparse
import json
from collections import Counter
from pathlib import Path

import chat
from retention import DISTINCTIVE, WORD
from token_budget import compact_messages, count_tokens, estimate_cost
from token_budget.clients.plugin_defaults import BUDGET_TOKENS, TARGET_SHARE
from token_budget.conversation.loading import load_history
from token_budget.conversation.measuring import measure
from token_budget.runtime.workspace import Workspace

MODEL = "claude-sonnet-5-5"
LONG_RUN_TOKENS, FIXED_TOKENS, SUMMARY_TOKENS, REREAD_TOKENS = 100_000, 16_000, 4_000, 2_000
CLIENT_TRIGGERS = {"1M window": 967_000, "400k window": 367_000, "200k window": 167_000}


def sizes_of(messages):
    history = load_history(messages=messages, model=MODEL, format="openai-chat", workspace=Workspace())
    return list(measure(history, Workspace()).message_tokens)


def names_in(text):
    return {word for word in WORD.findall(text) if DISTINCTIVE.search(word)}


def replay(run, budget, target, summary):
    """Without a target, the client compacts: only its summary and the last exchange stay."""
    totals, sent, seen, held = Counter(), [], set(), set()
    tokens, cached, last_exchange = FIXED_TOKENS, 0, 0
    for message, size, shown, used in run:
        if message["role"] == "assistant" and sent:
            if tokens > budget:
                totals.update(cuts=1)
                if summary:
                    totals.update(read=cached, written=tokens - cached, output=SUMMARY_TOKENS)
                kept, cached = FIXED_TOKENS + SUMMARY_TOKENS * summary, FIXED_TOKENS
                if target:
                    room = max(target - kept, last_exchange + (target - FIXED_TOKENS) // 2)
                    cut = compact_messages(
                        messages=sent, model=MODEL, format="openai-chat", budget_tokens=room, protect=["latest"]
                    )
                    sent, held = cut.messages, names_in(chat.visible_text(cut.messages))
                tokens = kept + (cut.tokens_after if target else last_exchange)
            totals.update(turns=1, read=cached, written=tokens - cached)
            if used & seen - held:
                totals.update(lost=1, reread=tokens, rewritten=REREAD_TOKENS)
            cached, last_exchange = tokens, 0
        sent, tokens, last_exchange = [*sent, message], tokens + size, last_exchange + size
        seen |= shown
        held |= shown
    return totals


def price(read, written, output):
    """Priced as small requests, since this model's rates do not depend on the size."""
    kinds = (
        {"cache_read_tokens": 10_000},
        {"cache_write_tokens": 10_000},
        {"input_tokens": 0, "output_tokens": 10_000},
    )
    rates = (estimate_cost(model=MODEL, **{"input_tokens": 10_000} | kind).cost_usd / 10_000 for kind in kinds)
    return sum(rate * tokens for rate, tokens in zip(rates, (read, written, output), strict=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("runs_dir", type=Path)
    parser.add_argument("--budgets", default=str(BUDGET_TOKENS))
    parser.add_argument("--shares", default=str(TARGET_SHARE))
    given = parser.parse_args()
    runs = []
    for path in sorted(given.runs_dir.glob("*.json")):
        messages = json.loads(path.read_text(encoding="utf-8"))["messages"]
        if count_tokens(messages=messages, model=MODEL).tokens > LONG_RUN_TOKENS:
            shown = [names_in(chat.visible_text([message])) for message in messages]
            used = [names_in(chat.argument_text(message)) for message in messages]
            runs.append(list(zip(messages, sizes_of(messages), shown, used, strict=True)))
    policies = {f"client, {name}": (tokens, None, True) for name, tokens in CLIENT_TRIGGERS.items()}
    for budget in map(int, given.budgets.split(",")):
        for target in (int(budget * float(share)) for share in given.shares.split(",")):
            policies[f"{budget:,} to {target:,}"] = (budget, target, True)
            policies[f"{budget:,} to {target:,}, no summary"] = (budget, target, False)
    print(f"{len(runs)} runs\n{'':36}{'turns':>7}{'cuts':>6}{'cost':>9}{'lost':>6}{'with lost':>11}")
    for name, (budget, target, summary) in policies.items():
        totals = sum((replay(run, budget, target, summary) for run in runs), Counter())
        cost = price(totals["read"], totals["written"], totals["output"])
        lost = f"{totals['lost']:6}{cost + price(totals['reread'], totals['rewritten'], 0):11.2f}" if target else ""
        print(f"{name:36}{totals['turns']:7}{totals['cuts']:6}{cost:9.2f}{lost}", flush=True)


if __name__ == "__main__":
    main()
