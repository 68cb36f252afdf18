"""The six promises of `compact_messages`, over every format and strategy."""

import copy
import json
import os
import random
import re
from dataclasses import dataclass

import pytest

from support import provider_rules
from support.generated import conversation
from support.turns import SPELLINGS, User, listed
from token_budget import CannotFitError, Workspace, compact_messages, count_tokens
from token_budget.store.archive import Archive
from token_budget.strategies.registry import STRATEGIES

SEEDS = range(int(os.environ.get("PROMISE_SEEDS", 12)))
MODELS = {
    "openai-chat": ["gpt-4o", "a-model-without-a-tokenizer"],
    "anthropic": ["claude-sonnet-4-5", "claude-opus-5-5"],
    "openai-responses": ["gpt-5"],
    "gemini": ["gemini-2.5-flash"],
    "agent-framework": ["gpt-4o", "claude-opus-5-5"],
    "langchain": ["gpt-4o", "claude-opus-5-5"],
    "bedrock-converse": ["us.anthropic.claude-sonnet-4-5-20250929-v1:0", "claude-opus-5-5", "amazon.nova-pro-v1:0"],
    "pydantic-ai": ["gpt-4o", "claude-opus-5-5"],
    "vercel-ai": ["gpt-4o", "claude-opus-5-5"],
}
OPTIONS = {
    "sliding_window": {"keep_last_groups": 3},
    "truncation": {"max_n": 6, "compact_to": 4},
    "truncate_tool_results": {"max_tokens": 60},
    "mask_tool_results": {"keep_last": 1},
    "importance": {"keep_recent": 2},
    "summarization": {"target_count": 2, "threshold": 0},
}
HANDLE = re.compile(r"\br\d{12}\b")


@dataclass
class Case:
    format: str
    model: str
    turns: list
    flawed: bool
    request: dict
    arguments: dict

    def compact(self, request=None, **changes):
        arguments = {"format": self.format, "model": self.model, "archive": True, **self.arguments, **changes}
        return compact_messages(request=request or self.request, **arguments)

    def count(self, request):
        return count_tokens(request=request, format=self.format, model=self.model)


def generate(format_name, strategy, seed):
    chance = random.Random(f"{format_name} {strategy} {seed}")
    flawed = chance.random() < 0.4
    turns = conversation(chance, flawed)
    request = SPELLINGS[format_name](chance.choice([None, "SYSTEM Be exact."]), turns) | {"metadata": {"kept": True}}
    case = Case(format_name, chance.choice(MODELS[format_name]), turns, flawed, request, {})
    names = {"default": None, "mixed": chance.sample(list(STRATEGIES), 3)}.get(strategy, [strategy])
    if names:
        case.arguments["strategies"] = [{"type": name, **OPTIONS.get(name, {})} for name in names]
    if not names or chance.random() < 0.7:
        case.arguments["budget_tokens"] = int(case.count(request).tokens * chance.uniform(0.05, 1.1)) + 1
    if chance.random() < 0.3:
        case.arguments["pinned"] = [chance.randrange(len(listed(request)))]
    return case


@pytest.mark.parametrize("strategy", [*STRATEGIES, "default", "mixed"])
@pytest.mark.parametrize("format_name", SPELLINGS)
def test_the_promises_hold(format_name, strategy):
    shrunk = 0
    for seed in SEEDS:
        try:
            shrunk += check_promises(generate(format_name, strategy, seed))
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
    assert shrunk, "no generated history was cut, so nothing was tested"


def check_promises(case):
    untouched = copy.deepcopy(case.request)
    try:
        reply = case.compact()
    except CannotFitError as error:
        the_refusal_is_true(case, str(error))
        return False
    assert case.request == untouched
    it_fits(case, reply)
    the_provider_accepts_it(case, reply)
    what_matters_stays(case, reply)
    nothing_else_changes(case, reply)
    nothing_vanishes_silently(case, reply)
    tool_output_stays_data(reply)
    return reply.tokens_after < reply.tokens_before


def the_refusal_is_true(case, message):
    needed = int(re.search(r"to ([\d,]+) or more", message)[1].replace(",", ""))
    assert needed > case.arguments["budget_tokens"]
    assert case.compact(budget_tokens=needed).tokens_after <= needed


def it_fits(case, reply):
    recount = case.count(reply.request)
    assert (reply.tokens_before, reply.tokens_after) == (case.count(case.request).tokens, recount.tokens)
    assert recount.tokens + (recount.margin_tokens or 0) <= case.arguments.get("budget_tokens", float("inf"))


def the_provider_accepts_it(case, reply):
    provider_rules.check(case.format, reply.request)
    before, after = listed(case.request), listed(reply.request)
    assert all(block in signed_blocks(before) for block in signed_blocks(after))
    same = next((at for at, (old, new) in enumerate(zip(before, after, strict=False)) if old != new), len(after))
    if case.model == "claude-opus-5-5":
        assert not signed_blocks(after[same:]), "thinking after an edit"
    if case.format == "anthropic" and before[-1]["role"] == "user":
        assert after[-1]["role"] == "user"
        if case.model == "claude-sonnet-4-5" and not case.flawed and turn_opens_with_thinking(before):
            assert turn_opens_with_thinking(after)
    if case.format == "openai-responses":
        for turn in {item["id"].split("_")[1] for item in after if "id" in item}:
            ids = [[i["id"] for i in items if i.get("id", "").endswith(f"_{turn}")] for items in (before, after)]
            assert ids[0] == ids[1], "the items of one response stay or go together"


def signed_blocks(value):
    if isinstance(value, dict) and value.keys() & {
        "signature",
        "thoughtSignature",
        "encrypted_content",
        "protected_data",
    }:
        return [value]
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return [block for item in inner for block in signed_blocks(item)]


def turn_opens_with_thinking(messages):
    opening = None
    for message in reversed(messages):
        first = provider_rules.blocks_of(message)[0]["type"]
        if message["role"] == "user" and first != "tool_result":
            break
        opening = first if message["role"] == "assistant" else opening
    return opening == "thinking"


def what_matters_stays(case, reply):
    users = [turn.text for turn in case.turns if isinstance(turn, User)]
    task = next(at for at, text in enumerate(users) if text.startswith("TASK"))
    kept = strings(reply.request)
    assert all(text in kept for text in (*users[: task + 1], users[-1]))
    assert ("SYSTEM Be exact." in kept) == ("SYSTEM Be exact." in strings(case.request))
    if case.flawed or case.model == "claude-opus-5-5":  # Being accepted outranks staying as it was.
        return
    before, after = listed(case.request), listed(reply.request)
    assert all(before[index] in after for index in case.arguments.get("pinned", ()))
    assert after[-1] == before[-1] or reply.steps[-1].strategy == "shorten_latest_output"


def nothing_else_changes(case, reply):
    before, after = listed(case.request), listed(reply.request)
    assert {key: value for key, value in reply.request.items() if value is not after} == {
        key: value for key, value in case.request.items() if value is not before
    }
    assert case.compact(copy.deepcopy(case.request)).to_json() == reply.to_json()
    if "budget_tokens" in case.arguments:
        again = case.compact(reply.request, pinned=None)
        assert (again.request, again.steps) == (reply.request, [])


def nothing_vanishes_silently(case, reply):
    before, after = listed(case.request), listed(reply.request)
    reported = {index for step in reply.steps for ranges in (step.removed, step.changed) for index in indexes(ranges)}
    assert [id(m) for at, m in enumerate(before) if at not in reported] == [
        id(m) for m in after if any(m is old and at not in reported for at, old in enumerate(before))
    ]
    reachable = strings(reply.request)
    handles = set(HANDLE.findall(json.dumps(reply.to_json())))
    archive, fetched = Archive(Workspace()), set()
    while pending := handles - fetched:
        fetched |= pending
        texts = [archive.fetch(handle).text for handle in pending]
        reachable += texts
        handles |= set(HANDLE.findall("\n".join(texts)))
    everything = "\n".join(reachable)
    for text in strings(case.request):
        if text.startswith(("OUT", "USER", "SAID", "ARG", "THOUGHT")):
            assert text in everything or json.dumps(text, ensure_ascii=False) in everything, "text was lost for good"


def indexes(ranges):
    for piece in ranges.split(",") if ranges else ():
        first, _, last = piece.partition("-")
        yield from range(int(first), int(last or first) + 1)


def tool_output_stays_data(reply):
    for line in "\n".join(strings(reply.request, outside_results=True)).splitlines():
        assert "OUT" not in line or line.startswith(">"), "tool output is not marked as quoted"
    for message in listed(reply.request):
        if (message.get("role") or message.get("type")) in ("system", "developer"):
            assert not any("OUT" in text for text in strings(message))


def strings(value, outside_results=False):
    if isinstance(value, str):
        return [value]
    if isinstance(value, dict):
        kinds = {"tool", "tool_result", "function_call_output", "function_result"}
        kinds |= {"tool-return", "functionResponse", "toolResult"}
        if outside_results and {value.get("role"), value.get("type"), value.get("part_kind"), *value} & kinds:
            return []
        value = list(value.values())
    return [text for item in value for text in strings(item, outside_results)] if isinstance(value, list) else []
