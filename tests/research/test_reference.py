"""The bundled month against the post, and real data against its published reference
figures.
"""

import io
import json

import numpy as np
import pandas as pd
import pytest

import cachegap
from cachegap import export, synthetic
from cachegap.billing import misses
from cachegap.policies import PLAIN, RECORDED
from cachegap.replay import expiry
from cachegap.resources import published
from cachegap.study import Study
from data.scripts import summaries

# Gaps, sessions, median, 95th percentile, gaps over 5 minutes and over an hour, and the
# miss rate.
FIGURES = {
    "ensemble.parquet": (62_531, 1030, 7.718, 141.533, 1825, 294, 0.04590),
    "month-5m.parquet": (7064, 85, 7.188, 196.401, 251, 23, 0.05004),
    "month-1h.parquet": (5715, 54, 6.245, 192.858, 189, 31, 0.04202),
}


def study_of(shared, name):
    return Study(cachegap.load(shared / "data" / name))


def test_the_synthetic_month_has_the_posts_statistics():
    rows = synthetic.month().requests
    gap = rows.groupby(["session", "chain"])["time"].diff().dt.total_seconds().dropna()
    assert (len(gap), rows["session"].nunique()) == (8121, 89)
    assert (gap.quantile(0.95), gap.max()) == pytest.approx((256, 65 * 3600), abs=0.01)
    assert round((gap > 300).mean(), 4) == 0.0446
    assert (
        round(rows["write_5m"].sum() / (rows["write_5m"] + rows["read"]).sum(), 4)
        == 0.0483
    )
    assert rows["reset"].any()
    assert rows["time"].dt.day_of_week.max() == 4
    assert rows["time"].dt.hour.between(7, 19).mean() > 0.95
    pd.testing.assert_frame_equal(rows, synthetic.month.__wrapped__().requests)


@pytest.mark.parametrize("name", FIGURES)
def test_reference_figures_and_the_replayed_bill(shared, name):
    study = study_of(shared, name)
    found = study.summary
    over = [share * found.gaps for share in (found.share_over_5m, found.share_over_1h)]
    assert (
        found.gaps,
        study.sessions,
        found.median,
        found.p95,
        *over,
    ) == pytest.approx(FIGURES[name][:-1], abs=1e-3)
    assert round(study.bill.total["miss_rate"], 5) == FIGURES[name][-1]
    assert RECORDED.cost(study.replay).sum() == pytest.approx(
        study.turns.cost.sum(), rel=1e-9
    )
    assert study.advice.actual == pytest.approx(study.bill.total["cost_ratio"])
    chains = misses.decompose(study.turns)
    assert chains[list(misses.TERMS)].sum(axis=1).to_numpy() == pytest.approx(
        chains["m"]
    )


def test_a_pure_month_replayed_on_its_own_tier_gives_its_bill(shared):
    study = study_of(shared, "month-1h.parquet")
    assert PLAIN["1h"].cost(study.replay).sum() == pytest.approx(
        study.turns.cost.sum(), rel=0.005
    )


def test_bare_gaps_are_the_tables_gaps(shared):
    bare, full = (
        study_of(shared, name).summary
        for name in ("month-5m-gaps.csv", "month-5m.parquet")
    )
    assert vars(bare) == pytest.approx(vars(full))


def test_hits_by_gap(shared):
    turns = study_of(shared, "month-1h.parquet").turns
    # The reference figures do not leave the shared prompt out of a hit, as we do.
    turns.shared.tokens = np.zeros(len(turns))
    table = expiry.hits_by_gap(turns).query("tier == '1h'")
    assert table["hits"].tolist() == [4973, 469, 22, 47, 54, 8, 0]
    assert table["gaps"].tolist() == [5009, 496, 26, 57, 60, 14, 29]


def test_the_bundled_summaries_are_those_of_the_ensemble(shared):
    study = study_of(shared, "ensemble.parquet")
    for name, table in summaries.of_ensemble(study):
        measured = pd.read_csv(io.StringIO(export.to_csv(table, digits=5)))
        pd.testing.assert_frame_equal(
            measured, published(f"ensemble/{name}"), rtol=0.02, atol=1e-3, obj=name
        )


def test_the_bill_command_gives_every_expected_total(shared, cli):
    expected = {
        shared / "logs" / name: totals
        for name, totals in json.loads(
            (shared / "logs/expected.json").read_text()
        ).items()
    }
    expected |= {
        path.parent: json.loads(path.read_text())
        for path in shared.glob("cases/*/expected.json")
    }
    assert len(expected) >= 15
    for folder, totals in expected.items():
        report = json.loads(cli("bill", folder, "--json").stdout)
        totals.pop("about", None)
        assert {key: report[key] for key in totals} == totals, folder.name
        assert np.isclose(
            sum(cause["share"] for cause in report["causes"]), report["miss_rate"]
        )
