"""The engine keeps its promises against a strategy that asks for what no built-in one does."""

from dataclasses import dataclass

import pytest

from support.turns import SPELLINGS, Call, Reply, User, listed, work_session
from token_budget import TokenBudgetError, compact_messages
from token_budget.core.edits import Drop, Rewrite

LONG = "a line that is long enough to be worth cutting\n" * 40


@dataclass
class RewriteEverything:
    """Asks for a short text in the place of every part of these kinds."""

    kinds: tuple = ("text", "call", "result", "reasoning", "opaque")
    call_text: str = "{}"
    type = "rewrite_everything"
    reason = "a test asked for it"

    def propose(self, history):
        return [
            Rewrite(position, number, self.call_text if part.kind == "call" else "gone")
            for position, message in enumerate(history.messages)
            for number, part in enumerate(message.parts)
            if part.kind in self.kinds
        ]


class DropEverything:
    type = "drop_everything"
    reason = "a test asked for it"

    def propose(self, history):
        return [Drop(tuple(group.id for group in history.groups))]


@pytest.mark.parametrize("strategy", [RewriteEverything(), DropEverything()], ids=lambda strategy: strategy.type)
@pytest.mark.parametrize("format_name", SPELLINGS)
def test_protected_and_pinned_messages_are_out_of_any_strategys_reach(format_name, strategy):
    request = SPELLINGS[format_name](None, work_session(steps=6))
    before = listed(request)
    pinned = next(index for index, message in enumerate(before) if "rate_2_0" in str(message))
    reply = compact_messages(
        request=request, format=format_name, model="gpt-4o", strategies=[strategy], pinned=[pinned]
    )
    after = listed(reply.request)
    latest_words = next(message for message in before if "do not touch the tests" in str(message))
    assert all(message in after for message in (before[0], before[pinned], latest_words, before[-1]))
    assert "rate_1_0" not in str(after)


def test_a_signed_call_is_out_of_any_strategys_reach():
    calls = [Call(f"c{n}", "write_file", {"content": LONG}, LONG) for n in range(2)]
    turns = [
        User("Write it."),
        Reply(calls=calls[:1], thinking=""),
        Reply(calls=calls[1:]),
        Reply("Done."),
        User("Ok."),
    ]
    request = SPELLINGS["gemini"](None, turns)
    after = listed(compact_messages(request=request, model="gemini-3-pro", strategies=[RewriteEverything()]).request)
    assert "thoughtSignature" in after[1]["parts"][0]
    assert after[1] == request["contents"][1]
    assert after[3]["parts"][0]["functionCall"]["args"] == {}


def test_a_result_that_the_provider_would_refuse_is_withheld(monkeypatch):
    """No edit can break a history, so the fault is planted where edits are applied."""
    from token_budget.core import stage

    revise = stage.revise
    monkeypatch.setattr(stage, "revise", lambda *given: [entry for entry in revise(*given) if entry.origin != 2])
    request = SPELLINGS["openai-chat"](None, work_session(steps=3))
    with pytest.raises(TokenBudgetError, match=r"withheld.*call without a result"):
        compact_messages(request=request, model="gpt-4o", strategies=[RewriteEverything(kinds=("result",))])


class RemoveReasoning(RewriteEverything):
    def propose(self, history):
        return [Rewrite(edit.position, edit.part, "") for edit in super().propose(history)]


def test_only_finished_turns_lose_their_thinking():
    def turn(name):
        return [Reply(calls=(Call(f"{name}{n}", result=LONG),), thinking=f"{name} {LONG}") for n in range(3)]

    request = SPELLINGS["anthropic"](None, [User("Go."), *turn("old"), Reply("Done."), User("Again."), *turn("new")])
    reply = compact_messages(request=request, model="claude-sonnet-4-6", strategies=[RemoveReasoning(("reasoning",))])
    blocks = [block for message in listed(reply.request) for block in message["content"]]
    assert [block["thinking"][:3] for block in blocks if block["type"] == "thinking"] == ["new"] * 3


def test_items_that_continue_a_stored_response_all_stay():
    request = SPELLINGS["openai-responses"](None, work_session(steps=4)) | {"previous_response_id": "resp_1"}
    assert compact_messages(request=request, model="gpt-5", strategies=[DropEverything()]).request == request


def test_the_persons_last_words_stay_when_the_client_speaks_after_them():
    reminder = User("<system-reminder>The date has changed.</system-reminder>")
    request = SPELLINGS["openai-chat"](None, [*work_session(steps=4), reminder])
    kept = compact_messages(request=request, model="gpt-4o", strategies=[DropEverything()]).request
    assert "do not touch the tests" in str(kept)
