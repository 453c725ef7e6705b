"""Tests of the renewal model's assumptions, on processes whose truth is known."""

import numpy as np
import pandas as pd
import pytest

from cachegap import mixtures
from cachegap.mixtures import EXPONENTIAL, LOGNORMAL, Mixture, diagnostics, selection


def in_sessions(values, sessions=60, **more):
    session = np.arange(len(values)) * sessions // len(values)
    return pd.DataFrame(
        {"gap": values, "session_no": session, "chain_no": session, **more}
    )


def test_memory_is_found_only_where_there_is_some():
    rng = np.random.default_rng(0)
    slow = np.repeat(rng.random(2000) < 0.2, 5)
    sticky = in_sessions(rng.lognormal(np.where(slow, 6, 2), 0.5))
    shuffled = sticky.assign(gap=rng.permutation(sticky["gap"]))
    assert diagnostics.autocorrelation(sticky)["low"][0] > 0.2
    assert diagnostics.two_states(sticky).runs_high < 0.4
    assert diagnostics.two_states(sticky).slow_after_slow == pytest.approx(
        0.8 + 0.2 * 0.2, abs=0.03
    )
    assert (
        diagnostics.autocorrelation(shuffled)["low"][0]
        < 0
        < diagnostics.autocorrelation(shuffled)["high"][0]
    )
    assert diagnostics.two_states(shuffled).runs == pytest.approx(1, abs=0.03)


def test_the_tail_test_tells_a_lognormal_from_a_power_law():
    rng = np.random.default_rng(0)
    power = diagnostics.tail(in_sessions(60 * (1 + rng.pareto(0.7, 20_000))))
    assert (power.verdict, power.exponent) == (
        "undecided",
        pytest.approx(1.7, abs=0.03),
    )
    lognormal = diagnostics.tail(in_sessions(rng.lognormal(5, 1.5, 20_000)))
    assert (lognormal.verdict, lognormal.bend) == (
        "lognormal",
        pytest.approx(1 / (2 * 1.5**2), rel=0.1),
    )


def test_components_are_matched_to_their_triggers():
    rng = np.random.default_rng(0)
    slow = rng.random(20_000) < 0.2
    human = slow & (rng.random(20_000) < 0.6)
    table = in_sessions(
        rng.lognormal(np.where(slow, 8, 1), 0.7),
        trigger=np.where(human, "human", "tool"),
    )
    shares = diagnostics.by_trigger(table, mixtures.fit(table["gap"], LOGNORMAL))
    assert shares == pytest.approx(
        {"fast_from_tools": 1, "slow_from_people": 0.6}, abs=0.02
    )


def test_held_out_sessions_favour_the_true_family():
    truth = Mixture(EXPONENTIAL, (0.85, 0.15), (10, 500), (1, 1))
    scores = selection.held_out(in_sessions(truth.sample(30_000, seed=0))).set_index(
        "model"
    )
    assert scores["log_likelihood"].idxmax() in ("2 exponential", "3 exponential")
    assert (
        scores["error_5m"]["2 exponential"] < 0.005 < scores["error_5m"]["1 lognormal"]
    )
    assert abs(scores["bias_5m"][selection.RAW]) < 0.001
