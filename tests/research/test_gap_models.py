"""The summaries of real gaps, on made-up conversations whose truth is known."""

import numpy as np
import pandas as pd
import pytest

import odd_data
from cachegap import load, synthetic
from cachegap.mixtures import EXPONENTIAL, Mixture
from cachegap.research import reproduction
from cachegap.resources import published
from cachegap.study import Study
from cachegap.table import assemble
from data.scripts import gap_models


def test_samples_price_conversations_from_their_own_reads(tmp_path):
    truth = Mixture(EXPONENTIAL, (0.8, 0.2), (10, 600), (1, 1))
    gap, turn = (
        truth.sample(20_000, seed=0).round(3).reshape(200, 100),
        np.tile(np.arange(100), 200),
    )
    rows = pd.DataFrame(
        {
            "session": np.repeat(np.arange(200), 100),
            "seconds": gap.cumsum(axis=1).ravel(),
        }
    )
    rows = rows.assign(model="claude-opus-4-8", input=1000 * (turn + 1))
    for tier, lifetime in (("5m", 300), ("1h", 3600)):
        rows[f"read_{tier}"] = 1000 * turn * (gap.ravel() <= lifetime)
    rows.to_parquet(tmp_path / "traces.parquet")

    tables = dict(
        gap_models.samples([Study(synthetic.month())], tmp_path / "traces.parquet")
    )
    month, traces = (row for _, row in tables["samples"].iterrows())
    assert (month["gaps"], month["late_hits"]) == pytest.approx((8121, 0.5), abs=0.03)
    assert (traces["fast_weight"], traces["slow_scale"]) == pytest.approx(
        (0.8, 600), rel=0.04
    )
    assert traces["cutoff_growth"] == pytest.approx(1, abs=0.001)
    assert traces["f_1h"] == pytest.approx(
        2 - 1.9 * rows["read_1h"].sum() / rows["input"].sum()
    )
    assert np.isnan(traces["late_hits"])
    (ours,) = tables["proxy"].to_dict("records")
    assert ours["pauses"] == ((gap[:, 1:] > 300) & (gap[:, 1:] <= 3600)).sum()
    assert ours["saving_1h"] == pytest.approx(
        1 - traces["f_1h"] / traces["f_5m"], abs=0.01
    )
    assert ours["memory_low"] < 0 == ours["cost of changed prefix"]
    counts = tables["sample_gaps"].groupby("sample").sum().loc[gap_models.CONVERSATIONS]
    assert (counts["gaps"], counts["exponential"]) == pytest.approx(
        (19_800, 19_800), rel=0.001
    )


def test_each_member_is_tested_apart():
    rows = odd_data.team().query("contributor == 'p0'")
    tables = dict(gap_models.by_member(Study(assemble([rows]))))
    (member,) = tables["assumptions"].itertuples()
    # The synthetic month's gaps were dealt at random.
    assert member.memory_low < 0 < member.runs_low < 1 < member.runs_high
    assert (
        tables["held_out"].set_index("model")["log_likelihood"].idxmin()
        == "1 exponential"
    )


def test_bare_gaps_reproduce_no_number_that_needs_tokens():
    data = assemble([], [pd.DataFrame({"gap": odd_data.spread(600)})])
    assert {"m", "saved", "f_1h", "missed"}.isdisjoint(
        found := reproduction.measured(Study(data))
    )
    assert found["gaps"] == 600


def test_the_published_samples_are_current(shared):
    months = [
        Study(load(shared / f"data/month-{tier}.parquet")) for tier in ("5m", "1h")
    ]
    tables = dict(
        gap_models.samples(months, shared / "traces/proxy-conversations.parquet")
    )
    found = tables["samples"]
    pd.testing.assert_frame_equal(
        tables["proxy"],
        published("ensemble/proxy"),
        rtol=0.02,
        atol=1e-3,
        check_dtype=False,
    )
    assert found[["f_5m", "f_1h"]].iloc[-1].tolist() == pytest.approx(
        [0.1968, 0.1751], abs=0.001
    )
    ours, kept = (
        each.set_index("sample").astype(float)
        for each in (found, published("ensemble/samples"))
    )
    pd.testing.assert_frame_equal(ours, kept, rtol=0.02, atol=1e-4, check_like=True)


def test_the_reproduction_finds_one_slip_in_the_post():
    table = reproduction.table(reproduction.measured(Study(synthetic.month())))
    assert table.index[(table["basis"] != "measured") & ~table["holds"]].tolist() == [
        "break_even_ratio"
    ]
    assert table["ours"]["f_1h"] < table["ours"]["f_5m"]
