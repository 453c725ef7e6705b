"""Counterfactuals against bills done by hand, and against traffic really served under
the other policy.
"""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tiny
from cachegap import bootstrap
from cachegap.billing.turns import Turns
from cachegap.policies import NONE, PLAIN, RECORDED, keepwarm
from cachegap.replay import Pings, Replay
from cachegap.simulation import traffic
from cachegap.tiers import FIVE_MINUTES, ONE_HOUR

PRICE = 5e-6
OPENING = {"at": 0, "write_5m": 50_000}


def units(replay, name, rule=None):
    return replace(PLAIN[name], rule=rule).cost(replay).sum() / PRICE


def fixed(limit):
    return lambda replay, _: Pings(np.full(len(replay.pauses), limit))


def test_a_longer_lifetime_rescues_an_expiry():
    replay = Replay(tiny.turns(OPENING, {"at": 1200, "write_5m": 51_000}))
    assert units(replay, "5m") == pytest.approx(1.25 * 101_000)
    assert units(replay, "1h") == pytest.approx(2 * 51_000 + 0.1 * 50_000)
    assert NONE.cost(replay).sum() == pytest.approx(101_000 * PRICE)


@pytest.mark.parametrize(
    "second",
    [
        {"at": 1200, "reset": True},
        {"at": 1200, "model": "claude-opus-4-7"},
        {"at": 1200, "prefix_version": "v2"},
        {"at": 280},
        {"at": 9000},
    ],
)
def test_a_longer_lifetime_rescues_nothing_else(second):
    replay = Replay(
        tiny.turns(OPENING, {"write_5m": 51_000} | second, prefix_version="v1")
    )
    assert units(replay, "1h") == pytest.approx(2 * 101_000)


def test_an_expired_request_reads_what_other_chains_kept_warm():
    def lost_on_five_minutes(other_at):
        rows = [
            {"at": 0, "write_1h": 50_000},
            {"at": 100, "session": "b", "read": 20_000, "write_1h": 1000},
            {"at": other_at, "session": "b", "read": 21_000, "write_1h": 1000},
            {"at": 2000, "read": 50_000, "write_1h": 1000},
        ]
        replay = Replay(tiny.turns(*rows))
        return replay.unread(PLAIN["5m"].layout(replay))[0] - 51_000

    assert lost_on_five_minutes(1900) == pytest.approx(30_000, rel=0.03)
    assert lost_on_five_minutes(200) == pytest.approx(50_000, rel=0.03)


def test_each_model_keeps_its_own_multipliers():
    replay = Replay(
        tiny.turns(OPENING, {"at": 1200, "write_5m": 50_000}, model="claude-opus-5-5")
    )
    assert PLAIN["1h"].cost(replay).sum() == pytest.approx(4e-6 * 50_000 * (2 + 0.05))


def test_a_tier_leaves_other_providers_alone():
    gpt = {"at": 0, "session": "b", "model": "gpt-5.5", "uncached": 9000}
    replay = Replay(tiny.turns(OPENING, gpt | {"at": 1}))
    assert (PLAIN["1h"].cost(replay) / RECORDED.cost(replay)).tolist() == pytest.approx(
        [1.6, 1]
    )


def test_pings_are_paid_for_wasted_and_cut_off_by_the_end_of_the_data():
    rows = [
        OPENING,
        {"at": 1000, "write_5m": 50_000},
        {"at": 1600, "session": "b", "model": "claude-opus-4-7", "write_5m": 2000},
    ]
    # Three pings bridge the pause. The data ends in time for two more, and for none in
    # session b.
    assert units(Replay(tiny.turns(*rows)), "5m", fixed(9)) == pytest.approx(
        1.25 * 52_000 + 0.1 * 50_000 * (3 + 1 + 2)
    )


def test_fixed_rules():
    main = [
        {"at": 0, "write_5m": 200_000},
        {"at": 9000, "write_5m": 200_000, "trigger": "tool"},
    ]
    worker = [{"at": at, "chain": "a", "write_5m": 2000} for at in (10, 200)]
    replay = Replay(tiny.turns(*main, *worker))
    layout = PLAIN["5m"].layout(replay)
    assert keepwarm.one_ping(replay, layout).limit.tolist() == [1, 1, 0]
    assert keepwarm.pi(replay, layout).limit.tolist() == [13, 6, 0]
    assert set(keepwarm.ski_rental(replay, layout).limit) == {11}


ROWS = st.fixed_dictionaries(
    {
        "at": st.integers(0, 9000),
        "read": st.integers(0, 60_000),
        "write": st.integers(1, 30_000),
    }
    | {
        "session": st.sampled_from("abc"),
        "chain": st.sampled_from(["main", "a"]),
        "reset": st.booleans(),
    }
    | {
        "uncached": st.integers(0, 50),
        "model": st.sampled_from(["claude-opus-4-8", "claude-sonnet-5-5"]),
    }
)


@settings(max_examples=15)
@given(
    st.lists(ROWS, min_size=1, max_size=30),
    st.sampled_from(["5m", "1h"]),
    st.integers(0, 12),
)
def test_the_tier_in_use_gives_the_bill_and_the_oracle_is_a_bound(rows, name, limit):
    replay = Replay(
        tiny.turns(
            *(
                {
                    f"write_{name}" if key == "write" else key: value
                    for key, value in row.items()
                }
                for row in rows
            )
        )
    )
    assert units(replay, name) == pytest.approx(replay.turns.cost.sum() / PRICE)
    assert RECORDED.cost(replay).sum() == pytest.approx(replay.turns.cost.sum())
    assert units(replay, name, keepwarm.oracle) <= units(replay, name, fixed(limit)) * (
        1 + 1e-6
    )


@cache
def served(seed):
    """One schedule's logs, by tier and number of pings."""
    requests = traffic.schedule(seed)
    return {
        (tier.name, pings): traffic.serve(requests, tier, pings, seed)
        for tier, pings in ((FIVE_MINUTES, 0), (ONE_HOUR, 0), (FIVE_MINUTES, 4))
    }


@pytest.mark.parametrize("tool", ["api", "claude-code"])
def test_counterfactuals_match_traffic_served_under_the_other_policy(tool):
    rows = []
    for seed in range(10, 14):
        logs = {
            policy: Turns.of(log.assign(tool=tool).astype({"tool": "category"}))
            for policy, log in served(seed).items()
        }
        for recorded, name, pings in (
            ("5m", "1h", 0),
            ("1h", "5m", 0),
            ("5m", "5m", 4),
            ("1h", "5m", 4),
        ):
            replay, truth = Replay(logs[recorded, 0]), logs[name, pings].cost.sum()
            replayed = PRICE * units(replay, name, fixed(pings))
            rows.append(
                (
                    recorded,
                    pings,
                    replayed / truth - 1,
                    replay.turns.cost.sum() / truth - 1,
                )
            )
    checks = pd.DataFrame(
        rows, columns=["recorded", "pings", "error", "without_replay"]
    )
    assert checks["error"].abs().max() < 0.02
    bias = checks.groupby(["pings", "recorded"])["error"].mean()
    # An application's prefix is replayed as expiring on the dot, and here it lingers.
    assert bias[0].abs().max() < (0.012 if tool == "api" else 0.008)
    # An agent's pings get no credit for warming other chains, so they err high.
    assert bias[4].between(*((-0.005, 0.005) if tool == "api" else (0, 0.015))).all()
    assert checks["without_replay"].abs().median() > 0.04


def test_no_interval_from_a_handful_of_sessions_and_none_that_claims_certainty():
    assert bootstrap.ratio(np.arange(4), np.ones(4))["low"].isna().all()
    assert bootstrap.share(np.zeros(10), np.ones(10))["high"][0] == pytest.approx(
        0.2775, abs=1e-4
    )


def test_pooling_many_sessions_keeps_the_width():
    values = np.random.default_rng(0).normal(size=50_000)
    found = bootstrap.ratio(values, np.ones(50_000)).iloc[0]
    assert found["high"] - found["value"] == pytest.approx(1.96 / 50_000**0.5, rel=0.1)


def test_one_odd_session_among_identical_ones_gives_a_sane_interval():
    found = bootstrap.ratio(np.array([5.0] * 14 + [6.0]), np.full(15, 10.0)).iloc[0]
    assert 0.45 < found["low"] < found["value"] < found["high"] < 0.55
