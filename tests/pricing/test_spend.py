import gzip
import json
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import pytest

from token_budget import FileError, InputError, Workspace, check_spend, estimate_cost, record_usage
from token_budget.store.ledger import Ledger, RecordedRequest, Totals, writing_ledger

pytestmark = pytest.mark.usefixtures("house")


def record(input_tokens, model="house", **arguments):
    return record_usage(model=model, usage={"input_tokens": input_tokens, "output_tokens": 0}, **arguments)


def test_money_adds_up_exactly():
    for _ in range(3):
        recorded = record(50_000, run="a")
    assert (recorded.cost_usd, recorded.run_cost_usd) == (Decimal("0.1"), Decimal("0.3"))
    spend = check_spend(run="a")
    assert (spend.cost_usd, spend.requests, spend.input_tokens) == (Decimal("0.3"), 3, 150_000)
    assert (spend.cost_per_request_usd, spend.remaining_usd, spend.stop) == (Decimal("0.1"), Decimal("9.7"), False)


def test_a_gateways_long_request_ids_are_told_apart():
    ids = ["r" * 3_999 + last for last in "aba"]
    assert [record(1_000, run="a", request_id=each).duplicate for each in ids] == [False, False, True]


def test_a_repeated_request_id_counts_once_in_its_run():
    assert not record(1_000, run="a", request_id="1").duplicate
    again = record(1_000, run="a", request_id="1")
    assert (again.duplicate, again.run_requests, again.warnings) == (True, 1, None)
    changed = record(9_000, run="a", request_id="1")
    assert (changed.cost_usd, changed.daily_cost_usd) == (Decimal("0.002"), Decimal("0.002"))
    assert "first record stands" in changed.warnings[0]
    assert not record(1_000, run="b", request_id="1").duplicate


def test_the_run_cap_stops_only_its_run(configure):
    configure("run_cap_usd = 1")
    assert not record(499_999, run="a").stop
    assert "run cap of $1.00" in record(1, run="a").reason
    assert not check_spend(run="b").stop
    assert not check_spend(run="a", run_cap_usd=2).stop


def test_the_daily_cap_spans_all_runs():
    record(500_000, run="a")
    record(500_000, run="b")
    assert "daily cap" in check_spend(run="c", daily_cap_usd=2).reason


def test_a_cap_is_checked_before_the_next_call():
    record(400_000)
    assert not check_spend(run_cap_usd=1, next_input_tokens=100_000).stop
    over = check_spend(run_cap_usd=1, next_input_tokens=100_000, next_output_tokens=1)
    assert (over.stop, over.next_cost_usd, over.model) == (True, Decimal("0.20001"), "house")
    assert "No price" in check_spend(model="nonesuch", next_input_tokens=1).reason


def test_a_cap_of_zero_allows_nothing():
    assert check_spend(run_cap_usd=0).stop


@pytest.mark.skipif(not hasattr(time, "tzset"), reason="cannot change the time zone")
@pytest.mark.parametrize("zone", ["UTC0", "NPT-5:45", "HST10"])
def test_the_day_starts_at_local_midnight(zone):
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("TZ", zone)
            time.tzset()
            midnight = datetime.now().astimezone().replace(hour=0, minute=0, second=0, microsecond=0)
            with writing_ledger(Workspace().data_folder) as ledger:
                for at, usd in ((midnight - timedelta(seconds=1), Decimal(7)), (midnight, Decimal(2))):
                    ledger.add("a", None, RecordedRequest(at, "house", 1, usd, {}), Totals(1, cost_usd=usd))
            spend = check_spend(run="a")
    finally:
        time.tzset()
    assert (spend.cost_usd, spend.daily_cost_usd) == (9, 2)


def test_growth_is_flagged_once_input_has_more_than_doubled():
    record(1_000)
    assert record(2_000).warnings is None
    assert "from 1,000 to 2,500" in record(2_500).warnings[0]
    spend = check_spend()
    assert (spend.input_growth, spend.growth_tokens) == (2.5, 750)
    assert [request.cost_usd for request in spend.latest_requests] == [Decimal(n) / 1_000 for n in (2, 4, 5)]


def test_usage_without_a_price_stops_the_run_until_it_has_one(configure):
    recorded = record(1_000_000, model="guest", run="a")
    assert (recorded.stop, recorded.cost_usd, recorded.run_cost_usd) == (True, None, None)
    assert "without a price" in recorded.reason
    assert record(1_000, run="a").stop
    other = check_spend(run="b")
    assert not other.stop
    assert "leaves out 1 request" in other.warnings[0]
    configure("[models.guest]\ninput_usd_per_mtok = 3\noutput_usd_per_mtok = 3")
    spend = check_spend(run="a")
    assert (spend.stop, spend.cost_usd, spend.daily_cost_usd) == (False, Decimal("3.002"), Decimal("3.002"))
    assert check_spend(run="b").daily_cost_usd == Decimal("3.002")


def test_records_without_a_price_are_tried_once_for_each_change_of_prices(configure, monkeypatch):
    for batch in (True, False, False, True):
        record(1_000_000, model="guest", run="a", batch=batch)
    configure("[models.guest]\ninput_usd_per_mtok = 3\noutput_usd_per_mtok = 3")
    assert check_spend(run="b").daily_cost_usd == 6
    spend = check_spend(run="a")
    assert (spend.cost_usd, spend.unpriced_requests, "batch_factor" in spend.reason) == (6, 2, True)
    with monkeypatch.context() as patch:
        patch.delattr(Ledger, "unpriced_runs")
        assert record(500_000, run="a").run_cost_usd == 7
    configure("[models.guest]\ninput_usd_per_mtok = 1\noutput_usd_per_mtok = 1\nbatch_factor = 0.5")
    spend = check_spend(run="a")
    assert (spend.stop, spend.cost_usd, spend.daily_cost_usd, spend.warnings) == (False, 8, 8, None)


def test_the_unnamed_run_is_this_projects_of_today(tmp_path, monkeypatch):
    here, there = (Workspace(tmp_path / name) for name in ("here", "there"))
    recorded = record(5_000_000, workspace=here)
    assert (recorded.stop, check_spend(workspace=here).stop, check_spend(workspace=there).stop) == (True, True, False)

    class Tomorrow(datetime):
        @classmethod
        def now(cls, zone=None):
            return datetime.now(zone) + timedelta(days=1)

    monkeypatch.setattr("token_budget.spend.runs.datetime", Tomorrow)
    assert check_spend(workspace=here).cost_usd == 0
    assert check_spend(run=recorded.run).cost_usd == 10


def test_a_total_above_its_parts_is_priced_as_output_with_a_warning():
    recorded = record_usage(model="house", usage={"prompt_tokens": 0, "completion_tokens": 100, "total_tokens": 1_000})
    assert (recorded.cost_usd, "900 tokens more" in recorded.warnings[0]) == (Decimal("0.01"), True)


def test_searches_without_a_rate_are_not_left_out_silently():
    usage = {"input_tokens": 1, "output_tokens": 1, "server_tool_use": {"web_search_requests": 2}}
    assert "web searches" in record_usage(model="house", usage=usage).warnings[0]


def test_the_users_rates_hold_for_every_tier():
    usage = {"prompt_tokens": 500_000, "completion_tokens": 0}
    assert record_usage(model="house", usage={"usage": usage, "service_tier": "priority"}).cost_usd == 1


def test_a_ledger_of_format_1_opens_whole(configure):
    """The file was written by version 0.1.0: see data/README.md."""
    path = Workspace().data_folder / "ledger.sqlite3"
    path.write_bytes(gzip.decompress((Path(__file__).parent / "data/ledger-1.sqlite3.gz").read_bytes()))

    def rows():
        with closing(sqlite3.connect(path)) as connection:
            return connection.execute("SELECT * FROM requests").fetchall()

    before = rows()
    nightly = check_spend(run="nightly")
    assert (nightly.requests, nightly.cost_usd, nightly.input_tokens) == (3, Decimal("0.292"), 180_000)
    assert (nightly.cache_read_tokens, nightly.output_tokens, nightly.growth_tokens) == (90_000, 3_000, 30_000)
    assert (check_spend(run="default").cost_usd, check_spend().stop) == (Decimal("10.25"), False)
    assert check_spend(run="local").unpriced_requests == 2
    assert rows() == before
    assert record(1, run="nightly", request_id="r1").duplicate
    configure("[models.guest]\ninput_usd_per_mtok = 3\noutput_usd_per_mtok = 3")
    assert check_spend(run="local").cost_usd == 6
    assert check_spend(period="all").ledger_cost_usd == Decimal("16.542")


def test_a_recorded_cost_outlives_a_change_of_price(configure):
    configure("[models.guest]\ninput_usd_per_mtok = 3\noutput_usd_per_mtok = 3")
    record(1_000_000, model="guest")
    configure()
    assert check_spend().cost_usd == 3


def test_batch_can_be_stated_where_usage_does_not_say_it(configure):
    configure("[models.bulk]\ninput_usd_per_mtok = 2\noutput_usd_per_mtok = 2\nbatch_factor = 0.5")
    assert record(1_000_000, model="bulk", batch=True).cost_usd == 1


def test_names_are_only_text():
    run = "x'; DROP TABLE requests; --%"
    record(1_000, run=run, request_id=run)
    assert (check_spend(run=run).requests, check_spend(run="x%").requests) == (1, 0)
    with pytest.raises(InputError, match="run"):
        record(1, run="\ud800")


def test_checking_or_bad_usage_creates_no_file():
    with pytest.raises(InputError):
        record(-1)
    assert check_spend(run="a").cost_usd == 0
    assert list(Workspace().data_folder.iterdir()) == [Workspace().config_path]


def test_a_damaged_ledger_is_an_error_and_not_zero():
    (Workspace().data_folder / "ledger.sqlite3").write_text("not a database" * 100)
    with pytest.raises(FileError, match="damaged"):
        check_spend()


_WRITER = """
import itertools, sys, token_budget
token_budget.record_usage
print("ready", flush=True)
sys.stdin.readline()
for number in itertools.count() if sys.argv[1] == "doomed" else range(25):
    for request_id in (f"{sys.argv[1]}-{number}", f"shared-{number}"):
        usage = {"input_tokens": 50_000, "output_tokens": 0}
        reply = token_budget.record_usage(model="house", usage=usage, request_id=request_id)
        print(request_id, reply.duplicate, flush=True)
"""


def test_four_writers_with_one_killed_lose_and_double_nothing():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    doomed, *others = writers = [
        subprocess.Popen([sys.executable, "-c", _WRITER, name], **pipes) for name in ("doomed", "a", "b", "c")
    ]
    try:
        assert [writer.stdout.readline() for writer in writers] == ["ready\n"] * 4
        for writer in writers:
            writer.stdin.close()
        lines = [doomed.stdout.readline() for _ in range(9)]
    finally:
        doomed.kill()
    for writer in writers:
        with writer:
            lines += writer.stdout.readlines()
    assert [writer.returncode for writer in others] == [0, 0, 0]

    acknowledged = {line.split()[0] for line in lines if line.endswith("\n")}
    told_new = [line for line in lines if line.endswith(" False\n")]
    spend = check_spend()
    with closing(sqlite3.connect(Workspace().data_folder / "ledger.sqlite3")) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchone() == ("ok",)
        stored = [request_id for (request_id,) in connection.execute("SELECT request_id FROM requests")]
    assert len(acknowledged) >= 105
    assert acknowledged <= set(stored)
    assert len(stored) - len(acknowledged) <= 1  # The one that was on disk when its writer died.
    assert len(told_new) == len(set(told_new))
    assert spend.requests == len(stored) == len(set(stored))
    assert spend.cost_usd == len(stored) * Decimal("0.1")


def write_log(folder, replies):
    """A Claude Code log in which each reply spans two lines that repeat its usage."""
    lines = []
    for number, (model, usage, at) in enumerate(replies):
        reply = {"id": f"msg_{number}", "role": "assistant", "model": model, "usage": usage}
        answers = [{**reply, "content": [{"type": "text", "text": text}]} for text in ("Looking.", "Done.")]
        for message in ({"role": "user", "content": "Go on."}, *answers):
            lines.append(
                {
                    "type": message["role"],
                    "uuid": f"u{len(lines)}",
                    "parentUuid": f"u{len(lines) - 1}" if lines else None,
                    "sessionId": "s",
                    "isSidechain": False,
                    "timestamp": at.isoformat(),
                    "message": message,
                }
            )
    path = folder / "s.jsonl"
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


def test_a_log_prices_each_reply_once_by_its_own_model_date_and_lifetime(tmp_path):
    long = {"input_tokens": 300_000, "output_tokens": 0}
    written = {
        "input_tokens": 0,
        "output_tokens": 1_000,
        "cache_creation_input_tokens": 100_000,
        "cache_creation": {"ephemeral_1h_input_tokens": 100_000, "ephemeral_5m_input_tokens": 0},
    }
    replies = [
        ("claude-opus-4-6", long, datetime(2026, 3, 12, tzinfo=UTC)),  # 3, in the long-context tier
        ("claude-opus-4-6", long, datetime(2026, 3, 13, tzinfo=UTC)),  # 1.5
        ("house", written, datetime.now(UTC)),  # 0.4 + 0.01
    ]
    record(500_000)
    spend = check_spend(transcript=write_log(tmp_path, replies))
    assert (spend.requests, spend.input_tokens, spend.output_tokens) == (3, 700_000, 1_000)
    assert (spend.cost_usd, spend.daily_cost_usd) == (Decimal("4.91"), Decimal("1.41"))
    assert [(row.model, row.requests) for row in spend.by_model] == [("claude-opus-4-6", 2), ("house", 1)]


def test_an_unpriced_model_in_a_log_is_flagged_and_never_free(tmp_path):
    usage, now = {"input_tokens": 1_000, "output_tokens": 0}, datetime.now(UTC)
    spend = check_spend(transcript=write_log(tmp_path, [("house", usage, now), ("claude-nonesuch", usage, now)]))
    assert (spend.stop, spend.unpriced_requests, spend.unpriced_models) == (True, 1, ["claude-nonesuch"])
    assert [row.cost_usd for row in spend.by_model] == [Decimal("0.002"), None]


def test_another_model_is_charged_for_what_a_log_does_not_show(tmp_path):
    log = write_log(tmp_path, [("claude-sonnet-4-5", {"input_tokens": 20_000, "output_tokens": 5}, datetime.now(UTC))])
    rows = estimate_cost(transcript=log, models=["gpt-4o", "claude-sonnet-4-5"]).models
    assert [round(row.input_tokens, -3) for row in rows] == [20_000, 20_000]
    assert rows[0].accuracy == "estimate"


def test_a_run_and_a_log_cannot_be_mixed():
    with pytest.raises(InputError, match="not both"):
        check_spend(run="a", transcript="current")
