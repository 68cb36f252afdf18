"""The task that every integration is given: read 60 files, and recall the first long after it was cut."""

import json
import re
from collections import Counter

from pydantic import BaseModel, Field

from token_budget import check_spend

TASK = "Read every report, and tell me which shipments are late."
INSTRUCTIONS = "You audit shipping reports."
BUDGET_TOKENS = 20_000
TOOL_TURNS = 60
RECALL_TURN = 50
ANSWER = "Two shipments are late."
SCHEMA = {"type": "object", "properties": {"number": {"type": "integer"}}, "required": ["number"]}


def read_report(number: int) -> str:
    """Read one report."""
    return "\n".join(f"Report {number}, crate {crate}: weighed {number * 37 + crate * 11} kg" for crate in range(70))


class Finding(BaseModel):
    """An output whose schema takes about 3,000 tokens."""

    late: int = Field(description="How many shipments are late. " * 500)


def finding_script(number, body):
    return ("read_report", {"number": number}) if number <= 8 else '{"late": 2}'


def script(number, body):
    if number == RECALL_TURN:
        return "recall", {"handle": re.findall(r"\b[5-7]\d lines cut; recall (r\d{12})", json.dumps(body))[0]}
    return ("read_report", {"number": number}) if number <= TOOL_TURNS else ANSWER


def reading_then_searching(reports=12):
    """A script for conversations that overlap. Each reads its own reports, two at a time, and then searches."""
    turns = Counter()

    def reply(number, body):
        first = int(re.search(r"Start at report (\d+)", json.dumps(body))[1])
        turns[first] += 1
        if (read := 2 * turns[first]) <= reports:
            return [("read_report", {"number": first + read - back}) for back in (2, 1)]
        return ("recall", {"query": "crate 33"}) if read == reports + 2 else ANSWER

    return reply


def start_at(first):
    return f"Start at report {first}."


def served_from(model, first):
    return [each for each in model.served if start_at(first) in json.dumps(each.messages)]


def check_apart(model, firsts):
    """Each conversation was cut, found its own text again, and never saw another's."""
    assert not model.refusals
    for first in firsts:
        served = served_from(model, first)
        assert "lines cut" in json.dumps(served[-2].messages)
        assert "crate 33" in json.dumps(served[-1].messages[-1])
        seen = re.findall(r"Report (\d+), crate", json.dumps([each.messages for each in served]))
        assert {int(number) // 100 for number in seen} == {first // 100}


def check_long_run(model, conversation=None):
    assert not model.refusals
    assert len(model.served) == TOOL_TURNS + 1
    assert max(each.input_tokens for each in model.served) <= BUDGET_TOKENS
    assert model.cached_share >= 0.8
    assert 3 <= sum(not each.extends_the_last for each in model.served) <= 8
    assert TASK in json.dumps(model.served[-1].messages)

    recalled = set(
        re.findall(r"Report \d+, crate \d+: weighed \d+ kg", json.dumps(model.served[RECALL_TURN].messages[-1]))
    )
    in_context = json.dumps(model.served[RECALL_TURN - 1].messages)
    assert sum(line not in in_context for line in recalled) > 50
    if conversation:
        spend = check_spend(run=conversation)
        assert (spend.requests, spend.cost_usd) == (len(model.served), model.cost_usd)
    print(f"most tokens {max(each.input_tokens for each in model.served):,}, cached {model.cached_share:.1%}")


def check_stop(model, cap_usd):
    """The next request would have passed the cap, at the price of an uncached prompt."""
    assert not model.refusals
    assert 5 < len(model.served) < TOOL_TURNS
    assert 0.6 * cap_usd < model.cost_usd <= cap_usd


def check_retry(model):
    """One refusal was enough to learn the window."""
    assert len(model.refusals) == 1
    assert "context_length_exceeded" in model.refusals[0]
    assert len(model.served) == TOOL_TURNS + 1
