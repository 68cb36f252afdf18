"""What `distill` keeps when it cannot keep everything."""

import json

import pytest

from support.coding_runs import CLOSING, TASK, read, reads, run, session, source
from support.turns import Call, Reply, User
from token_budget import InputError
from token_budget.strategies.distill.network import networks
from token_budget.strategies.distill.passages import Event, Genre, Passage
from token_budget.strategies.distill.signals import Signals
from token_budget.strategies.distill.table import PieceTable


def text_of(reply):
    return json.dumps(reply.request, ensure_ascii=False)


def lines_kept(reply, module):
    return text_of(reply).count(f"{module}_total_")


def test_the_users_messages_stay_whole_ahead_of_any_output(distil):
    wishes = [User(f"Wish {number}: " + "keep the public interface as it is, " * 4) for number in range(6)]
    turns = [TASK, *(turn for number, wish in enumerate(wishes) for turn in (wish, *reads(3, number * 3))), CLOSING]
    kept = text_of(distil(turns, 0.04))
    assert all(wish.text in kept for wish in wishes)


def test_a_pasted_log_does_not_crowd_out_what_else_the_user_said(distil):
    pasted, short = User("This is what I see:\n" + source("pasted", 400)), User("Never round before the last step.")
    kept = text_of(distil(session(pasted, read("tax"), short, read("fees"), User("Go on.")), 0.1))
    assert short.text in kept
    assert 0 < kept.count("pasted_total_") < 100


def test_a_persons_message_outranks_a_clients_addition(distil):
    reminder = User(f"<system-reminder>{'Mind the list of open tasks. ' * 40}</system-reminder>")
    wish = User("Keep the old names working. " * 50)
    kept = text_of(distil(session(wish, read("tax"), reminder, read("fees"), User("Go on.")), 0.05))
    assert wish.text in kept
    assert reminder.text not in kept


@pytest.mark.parametrize(
    "failure", ["E   AssertionError: 10.01 != 10.00", "--- FAIL: TestRound (0.00s)", "error[E0308]: mismatched types"]
)
def test_a_failure_stays_while_the_passing_lines_around_it_go(distil, failure):
    passing = [f"tests/test_rates.py::test_case_{number} PASSED" for number in range(200)]
    log = "\n".join([*passing[:120], failure, *passing[120:]])
    kept = text_of(distil(session(run("tests", "make test", log)), 0.08))
    assert failure in kept
    assert kept.count("PASSED") < 20


def test_a_decision_stays_while_the_talk_around_it_goes(distil):
    talk = [f"Looking at possibility number {number} for a moment, there is little to see." for number in range(60)]
    decision = "I will round once at the end instead, because rounding each row loses a cent."
    said = Reply("\n".join([*talk[:40], decision, *talk[40:]]), read("tax").calls)
    kept = text_of(distil(session(said), 0.025))
    assert decision in kept
    assert kept.count("possibility") < 15


def test_the_answer_that_closed_a_turn_keeps_its_opening(distil):
    opening = "## Result\nEach row was rounded on its own, and now only the total is."
    answer = Reply(opening + "\nThere is little more to say about that." * 40)
    reply = distil([TASK, *reads(3), answer, User("Now the fees."), *reads(20, 3), CLOSING], 0.04)
    assert any(m["role"] == "assistant" and (m["content"] or "").startswith(opening) for m in reply.request["messages"])


def test_a_recent_read_keeps_more_than_an_old_one(distil):
    reply = distil(session(), 0.2)
    assert lines_kept(reply, "part11") > 3 * lines_kept(reply, "part0") + 5


def test_a_line_that_the_agent_spoke_of_stays(distil):
    line = "tax_total_37 = apply_rate"
    assert line not in text_of(distil(session(read("tax"), after=10), 0.1))
    remark = Reply("The odd one is tax_total_37, I think.", read("fees").calls)
    assert line in text_of(distil([*session(read("tax"), after=9)[:-1], remark, CLOSING], 0.1))


def test_a_file_that_was_read_three_times_is_kept_once_from_its_last_read(distil):
    again = [Reply(calls=(Call(f"again{n}", "read_file", {"path": "tax.py"}, source("tax")),)) for n in range(3)]
    reply = distil([TASK, *again, CLOSING], 0.42)
    results = [message["content"] for message in reply.request["messages"] if message["role"] == "tool"]
    assert results[-2] == source("tax")
    assert lines_kept(reply, "tax") < 75


def test_the_focus_keeps_lines_that_would_go(distil):
    turns = session(read("tax", source("tax") + "\n    # Refunds are handled by the nightly job\n" + source("fees")))
    assert "Refunds" not in text_of(distil(turns, 0.08))
    assert "Refunds" in text_of(distil(turns, 0.08, focus="REFUNDS"))


def test_text_without_latin_letters_keeps_its_latest_lines(distil):
    pages = [run(f"p{n}", "cat", "\n".join(f"第{n}页第{line}行：金额四舍五入" for line in range(80))) for n in range(8)]
    kept = text_of(distil([TASK, *pages, CLOSING], 0.2))
    assert kept.count("第7页") > 40 > kept.count("第0页")


@pytest.mark.parametrize(("options", "share"), [({}, 0.25), ({"keep_share": 0.6}, 0.6)])
def test_without_a_budget_it_keeps_a_share(distil, options, share):
    reply = distil(session(), None, **options)
    assert reply.tokens_after / reply.tokens_before == pytest.approx(share, abs=0.02)


def test_without_a_budget_a_short_history_is_left_alone(distil):
    assert distil([TASK, read("tax", source("tax", 30)), CLOSING], None).steps == []


@pytest.mark.parametrize("options", [{"keep_share": 0}, {"keep_share": 1.5}, {"focus": "x" * 501}])
def test_an_option_out_of_range_is_named(distil, options):
    with pytest.raises(InputError, match=next(iter(options))):
        distil(session(), None, **options)


def test_every_signal_has_a_weight_and_every_weight_a_signal():
    signals = Signals(PieceTable([Passage(Event(0, 1, "user"), Genre.PERSON, ["see src/tax.py"], 5, None)]))
    of_pieces = [name for name, _ in (*signals.of_passages(), *signals.of_pieces())]
    story, quoted, named = (network.signals for network in networks().values())
    assert story == quoted == of_pieces
    assert named == of_pieces + [name for name, _ in signals.of_names()]
