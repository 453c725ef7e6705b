"""Closed forms against simulation and brute force."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq, minimize_scalar

from cachegap import theory
from cachegap.tiers import FIVE_MINUTES, ONE_HOUR, READ


def simulated_cost_ratio(missed, write):
    """Bill equal turns one by one.

    `missed` has a row per session and a column per request.
    """
    context = np.arange(1, missed.shape[1] + 1)
    read = np.where(missed, 0, context - 1)
    return (READ * read + write * (context - read)).sum() / (
        context.sum() * len(missed)
    )


@pytest.mark.parametrize(("p", "n"), [(0, 1), (0, 7), (0.1, 30), (0.5, 3), (1, 12)])
def test_cost_ratio_of_equal_turns(p, n):
    missed = np.random.default_rng(0).random((40_000, n)) < p
    assert theory.cost_ratio(theory.miss_rate(p, n), 2.0) == pytest.approx(
        simulated_cost_ratio(missed, 2.0), rel=0.005
    )


def test_the_posts_constants():
    assert [round(theory.break_even_miss_rate(write), 3) for write in (1.25, 2)] == [
        0.783,
        0.474,
    ]
    assert [
        theory.shortest_paying_session(*case)
        for case in ((0, 1.25), (0, 2), (0.5, 1.25), (0.5, 2))
    ] == [2, 4, 3, np.inf]
    assert round(theory.crossover_scale() / 60) == 110
    assert round(theory.best_scale() / 60, 1) == 18.4
    assert round(theory.requests_for_longer_tier(1, theory.best_scale()) - 1, 2) == 1.87
    assert [theory.break_even_pings(write) for write in (1.25, 2)] == pytest.approx(
        [11.5, 19]
    )


@given(
    st.integers(0, 99),
    st.sampled_from([1.25, 2.0, 2.5]),
    st.sampled_from([0.025, 0.05, 0.1]),
)
def test_shortest_paying_session_by_search(percent, write, read):
    p, n = percent / 100 + 1e-6, np.arange(1, 50_000)
    pays = n[theory.cost_ratio(theory.miss_rate(p, n), write, read) < 1]
    assert theory.shortest_paying_session(p, write, read) == (
        pays[0] if len(pays) else np.inf
    )


def test_the_longer_tier_wins_where_the_bound_says():
    rng, weight, slow = np.random.default_rng(1), 0.145, theory.best_scale()
    gaps = np.where(
        rng.random((60_000, 18)) < weight, rng.exponential(slow, (60_000, 18)), 5.0
    )
    assert (gaps > 300).mean() == pytest.approx(
        theory.miss_probability(300, weight, slow, 5), rel=0.01
    )
    bound = theory.requests_for_longer_tier(weight, slow)
    for n in (12, 13, 15, 18):
        short, long = (
            simulated_cost_ratio(gaps[:, :n] > tier.lifetime, tier.write)
            for tier in (FIVE_MINUTES, ONE_HOUR)
        )
        assert (long < short) == (n > bound)


def test_crossover_and_peak_by_search():
    assert brentq(theory.slow_gap_advantage, 600, 1e5) == pytest.approx(
        theory.crossover_scale()
    )
    peak = minimize_scalar(
        lambda slow: -theory.slow_gap_advantage(slow), bounds=(60, 6000)
    )
    assert peak.x == pytest.approx(theory.best_scale(), rel=1e-4)
    assert theory.requests_for_longer_tier(0.2, 2 * theory.crossover_scale()) == np.inf
