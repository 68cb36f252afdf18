import random
import subprocess
import sys
import time
from decimal import Decimal

import pytest

from token_budget import InputError, Workspace, check_spend, record_usage
from token_budget.spend.runs import RunGuard
from token_budget.spend.verdict import Call, CapReachedError
from token_budget.store.reservations import LAPSE_SECONDS

pytestmark = pytest.mark.usefixtures("house")


def reserve(run="a", **arguments):
    """A call of $0.41."""
    call = {"model": "house", "next_input_tokens": 200_000, "next_output_tokens": 1_000}
    return check_spend(run=run, reserve=True, **{"run_cap_usd": 1, **call, **arguments})


def test_a_reservation_holds_its_room_until_it_is_settled():
    first, second, third = reserve(), reserve(), reserve()
    assert (first.stop, second.stop, second.remaining_usd) == (False, False, Decimal("0.59"))
    assert (third.stop, third.busy, third.reservation) == (True, True, None)
    usage = {"input_tokens": 50_000, "output_tokens": 0}
    record_usage(model="house", usage=usage, run="a", reservation=first.reservation)
    assert reserve().remaining_usd == Decimal("0.49")


def test_other_runs_reservations_count_for_the_day_alone():
    reserve("a"), reserve("b")
    assert "daily cap" in reserve("c", daily_cap_usd=1).reason
    assert not reserve("c").stop


def test_a_call_counts_in_the_run_that_it_was_reserved_for():
    usage = {"input_tokens": 50_000, "output_tokens": 0}
    assert record_usage(model="house", usage=usage, reservation=reserve().reservation).run == "a"
    assert check_spend(run="a", run_cap_usd=1).remaining_usd == Decimal("0.9")


@pytest.mark.skipif(sys.platform == "win32", reason="There it lapses only with time.")
def test_a_killed_workers_reservation_lapses_at_once():
    code = (
        "import token_budget as t; t.check_spend(run='a', model='house', next_input_tokens=200_000,"
        "next_output_tokens=1_000, reserve=True); print(flush=True); input()"
    )
    reserve()
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as worker:
        worker.stdout.readline()
        assert reserve().busy
        worker.kill()
    assert reserve().remaining_usd == Decimal("0.59")


def test_a_reservation_from_the_command_line_outlives_the_command():
    words = "spend --run a --model house --next-input-tokens 200000 --next-output-tokens 1000 --reserve"
    subprocess.run([sys.executable, "-m", "token_budget_server", *words.split()], check=True, capture_output=True)
    assert reserve().remaining_usd == Decimal("0.59")


def test_a_reservation_that_is_never_settled_lapses(monkeypatch):
    reserve(), reserve()
    later = time.time() + LAPSE_SECONDS + 1
    monkeypatch.setattr(time, "time", lambda: later)
    assert reserve().remaining_usd == 1


def test_unknown_output_is_held_at_the_runs_longest_reply():
    record_usage(model="house", usage={"input_tokens": 0, "output_tokens": 30_000}, run="a")
    assert not reserve(next_output_tokens=0).stop
    assert check_spend(run="a", run_cap_usd=2).remaining_usd == 1  # 0.3 spent, and 0.4 + 0.3 held.


def test_only_a_runs_next_call_can_be_reserved():
    for arguments in ({}, {"transcript": "current", "next_input_tokens": 1}):
        with pytest.raises(InputError, match="reserve"):
            check_spend(reserve=True, **arguments)


def test_a_failed_call_is_released_and_one_without_usage_is_charged_as_reserved():
    guard, call = RunGuard(Workspace(), "a", run_cap_usd=0.5), Call("house", 200_000)
    guard.release(guard.reserve(call).reservation)
    assert guard.settle(guard.reserve(call).reservation, "house", None).spent_usd == Decimal("0.4")
    with pytest.raises(CapReachedError, match="would pass the run cap"):
        guard.reserve(call).raise_if_stop()


@pytest.mark.parametrize("name", ["ledger.sqlite3", "reservations.sqlite3"])
def test_damage_stops_only_a_run_that_has_a_cap(name):
    (Workspace().data_folder / name).write_text("not a database" * 100)
    assert "damaged" in RunGuard(Workspace(), "a", 5).reserve(Call("house", 1)).reason
    assert not RunGuard(Workspace(), "a").reserve(Call("house", 1)).stop
    assert not RunGuard(Workspace(), "a").check().stop


def test_a_call_is_recorded_even_if_the_caps_cannot_be_read():
    for name in ("caps.json", "reservations.sqlite3"):
        (Workspace().data_folder / name).write_text("torn" * 100)
    recorded = record_usage(model="house", usage={"input_tokens": 50_000, "output_tokens": 0}, reservation="r")
    assert (recorded.run_cost_usd, "caps.json is damaged" in recorded.reason) == (Decimal("0.1"), True)


@pytest.mark.parametrize("seed", range(5))
def test_in_any_order_of_calls_the_cap_is_passed_by_at_most_one_output(seed):
    chance, guard, flying = random.Random(seed), RunGuard(Workspace(), "a", run_cap_usd=2), []
    while True:
        call = Call("house", chance.randrange(1, 50_000), max_output_tokens=20_000)
        if not (verdict := guard.reserve(call)).stop:
            flying.append((verdict.reservation, call))
        elif not flying:
            break
        if verdict.stop or chance.random() < 0.3:
            reservation, call = flying.pop(chance.randrange(len(flying)))
            usage = {"input_tokens": call.input_tokens, "output_tokens": chance.choice([100, 20_000])}
            guard.settle(reservation, "house", usage)
    assert Decimal("1.9") < verdict.spent_usd <= Decimal("2.2")


_WORKER = """
import sys, time
from token_budget import check_spend, record_usage
call = dict(run="shared", run_cap_usd=3, model="house", next_input_tokens=50_000, reserve=True)
print("ready", flush=True)
sys.stdin.readline()
while not (check := check_spend(**call)).stop or check.busy:
    time.sleep(0.02)
    if check.reservation:
        usage = {"input_tokens": 50_000, "output_tokens": 7_000}
        record_usage(model="house", usage=usage, run="shared", reservation=check.reservation)
"""


def test_eight_processes_pass_one_cap_by_at_most_one_replys_output():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    workers = [subprocess.Popen([sys.executable, "-c", _WORKER], **pipes) for _ in range(8)]
    assert [worker.stdout.readline() for worker in workers] == ["ready\n"] * 8
    for worker in workers:
        worker.stdin.close()
    for worker in workers:
        with worker:
            assert worker.wait() == 0
    assert check_spend(run="shared").cost_usd == Decimal("3.06")  # 18 calls of 0.1 + 0.07.
