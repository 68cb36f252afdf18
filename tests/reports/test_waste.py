"""What cache misses cost, and what a lower budget would have saved."""

import pytest

from reports.billed_logs import billed, totals


def test_cache_misses_are_priced_and_put_down_to_their_cause(claude):
    hour = {"cache_creation": {"ephemeral_1h_input_tokens": 40_000}}
    claude(
        "s",
        [
            billed("first", 0, written=40_000),
            billed("hit", 0, read=40_000, at=60),
            billed("after-a-pause", 0, written=40_000, at=600),
            billed("subagent", 0, written=40_000, at=610, isSidechain=True),
            billed("tools-changed", 0, read=10_000, written=30_000, at=620),
            billed("other-model", 0, written=40_000, at=630, model="claude-haiku-4-5"),
            billed("compacted", 0, written=9_000, at=640),
        ],
    )
    claude("t", [billed("x", 0, written=40_000, usage=hour), billed("y", 0, written=40_000, at=900, usage=hour)])
    found = totals()
    assert {miss["cause"]: (miss["requests"], miss["cost_usd"]) for miss in found["cache_misses"]} == {
        "idle": (1, pytest.approx(0.04 * 3.45)),
        "changed_prefix": (2, pytest.approx(0.03 * 3.45 + 0.04 * 5.7)),
        "changed_model": (1, pytest.approx(0.04 * 1.15)),
    }
    assert sum(share["cost_usd"] for share in found["shares"]) == pytest.approx(found["cost_usd"])


def test_a_lower_budget_saves_cache_reads_and_pays_for_its_cuts(claude):
    claude("s", [billed("a", 0, written=45_000), *(billed(f"b{n}", 0, read=120_000, at=n) for n in range(50))])
    found = totals()
    cut_usd = 0.12 * 0.3 + 0.004 * 15 + 0.05 * 3.45
    assert [each["saved_usd"] for each in found["lower_budgets"]] == [0, pytest.approx(50 * 0.07 * 0.3 - cut_usd), 0]
    assert "Compacting at 100,000" in found["advice"][0]
