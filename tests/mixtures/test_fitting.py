"""Fits against known parameters and another library."""

import json
import pickle
import subprocess
import sys
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

from cachegap import gaps, mixtures
from cachegap.errors import InputError, TooLittleData
from cachegap.mixtures import (
    EXPONENTIAL,
    LOG_LOGISTIC,
    LOGNORMAL,
    WEIBULL,
    Mixture,
    fitting,
)

TRUTHS = [
    Mixture(EXPONENTIAL, (0.85, 0.15), (10, 500), (1, 1)),
    Mixture(EXPONENTIAL, (0.6, 0.4), (30, 20_000), (1, 1)),
    Mixture(LOGNORMAL, (0.7, 0.3), (6, 90), (0.5, 1.6)),
    Mixture(LOGNORMAL, (0.5, 0.5), (8, 5000), (1.0, 2.0)),
    Mixture(LOG_LOGISTIC, (0.8, 0.2), (5, 400), (0.3, 0.7)),
    Mixture(WEIBULL, (0.8, 0.2), (8, 600), (0.5, 1.4)),
]


def frozen(truth):
    """Each component as a SciPy distribution."""
    laws = {
        EXPONENTIAL: lambda width, scale: stats.expon(scale=scale),
        LOGNORMAL: lambda width, scale: stats.lognorm(width, scale=scale),
        LOG_LOGISTIC: lambda width, scale: stats.fisk(1 / width, scale=scale),
        WEIBULL: lambda width, scale: stats.weibull_min(1 / width, scale=scale),
    }
    return list(map(laws[truth.family], truth.widths, truth.scales))


def by_scipy(truth, function, at):
    return np.array(truth.weights) @ [
        getattr(part, function)(at) for part in frozen(truth)
    ]


def sample(truth, size, seed=0):
    rng = np.random.default_rng(seed)
    parts = [part.rvs(size, random_state=rng) for part in frozen(truth)]
    return np.choose(np.searchsorted(np.cumsum(truth.weights), rng.random(size)), parts)


@pytest.mark.parametrize("truth", TRUTHS)
def test_recovers_parameters_from_a_truncated_sample(truth):
    values = sample(truth, 200_000)
    fit = mixtures.fit(values[values <= gaps.T_MAX], truth.family)
    assert fit.weights == pytest.approx(truth.weights, abs=0.01)
    assert fit.scales == pytest.approx(truth.scales, rel=0.06)
    assert fit.widths == pytest.approx(truth.widths, rel=0.03)
    assert fit == mixtures.fit(values[::-1], truth.family)


@pytest.mark.parametrize("truth", TRUTHS)
def test_the_distribution_is_scipys(truth):
    at = np.geomspace(0.1, 1e4, 9)
    for ours, theirs in (
        (truth.pdf, "pdf"),
        (truth.cdf, "cdf"),
        (truth.survival, "sf"),
    ):
        assert ours(at) == pytest.approx(by_scipy(truth, theirs, at))
    assert (truth.pdf(-1), truth.cdf(-1), truth.survival(np.inf)) == pytest.approx(
        (0, 0, 0)
    )
    assert (
        stats.kstest(
            truth.sample(20_000, seed=0), lambda t: by_scipy(truth, "cdf", t)
        ).pvalue
        > 0.01
    )


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("truth", [TRUTHS[1], TRUTHS[3]])
def test_agrees_with_surpyval(truth):
    import surpyval

    values = sample(truth, 3000)
    values = values[values <= gaps.T_MAX]
    ours = mixtures.fit(values, truth.family)
    family = surpyval.LogNormal if truth.family.has_width else surpyval.Exponential
    theirs = surpyval.MixtureModel(dist=family, m=2)
    theirs = theirs.fit(x=values, tr=gaps.T_MAX) or theirs
    params = np.reshape(theirs.params, (2, -1))
    scales = np.exp(params[:, 0]) if truth.family.has_width else 1 / params[:, 0]
    assert ours.scales == pytest.approx(np.sort(scales), rel=0.01)
    assert ours.weights == pytest.approx(
        np.asarray(theirs.w)[np.argsort(scales)], abs=0.003
    )


def test_a_clock_rounded_to_seconds_gives_the_same_fit():
    values = sample(TRUTHS[0], 50_000)
    fine, rounded = (
        mixtures.fit(each, EXPONENTIAL)
        for each in (values, np.diff(np.floor(values.cumsum())))
    )
    assert rounded.scales == pytest.approx(fine.scales, rel=0.02)


@pytest.mark.parametrize(
    ("values", "family", "reason"),
    [
        ([12.5], LOGNORMAL, "needs 50 gaps"),
        ([30.0] * 500, EXPONENTIAL, "too few different values"),
        (
            np.random.default_rng(0).exponential(20, 5000),
            EXPONENTIAL,
            "gains too little",
        ),
        (np.random.default_rng(0).lognormal(2, 1, 5000), LOGNORMAL, "gains too little"),
        (
            [*np.random.default_rng(0).lognormal(2, 1, 2000), *[270.0] * 500],
            LOGNORMAL,
            "collapses",
        ),
        (np.round(sample(TRUTHS[2], 5000) / 60) * 60, EXPONENTIAL, "collapses"),
    ],
)
def test_refuses_a_fit_that_would_mislead(values, family, reason):
    with pytest.raises(TooLittleData, match=reason):
        mixtures.fit(values, family)


def test_a_doubtful_fit_can_be_had_with_its_doubt():
    values = np.random.default_rng(0).lognormal(2, 1, 5000)
    one, two = (mixtures.fit(values, "lognormal", k, strict=False) for k in (1, 2))
    assert (one.doubt, "gains too little" in str(two), one.bic < two.bic) == (
        "",
        True,
        True,
    )


@pytest.mark.parametrize("stray", [1, 200, 10_000])
def test_unrounded_gaps_among_whole_seconds_do_not_move_the_fit(stray):
    exact = sample(Mixture(EXPONENTIAL, (0.85, 0.15), (3, 500), (1, 1)), 20_000)
    mixed = np.concatenate([exact[:stray], exact[stray:].round()])
    whole, found = (
        mixtures.fit(each, EXPONENTIAL).survival(300) for each in (exact.round(), mixed)
    )
    assert found == pytest.approx(whole, rel=1e-3)


@pytest.mark.parametrize(
    "scales", [(3, 100, 5000), (1, 20, 400, 8000), (0.5, 6, 70, 900, 10_000)]
)
def test_any_number_of_components(scales):
    k = len(scales)
    weights = 0.5 ** np.arange(k) / (0.5 ** np.arange(k)).sum()
    fit = mixtures.fit(
        sample(Mixture(LOGNORMAL, weights, scales, (0.5,) * k), 50_000), components=k
    )
    assert fit.scales == pytest.approx(scales, rel=0.05)
    found = fit.intervals(refits=5)["value"]
    assert found.filter(like="_scale").tolist() == list(fit.scales)
    assert found["slow_scale"] == fit.parameters["scale"]["slow"] == fit.scales[-1]


def test_intervals_cover_the_truth():
    truth, covered = pd.Series(fitting.describe(TRUTHS[0])), []
    for seed in range(30):
        fit = mixtures.fit(
            sample(TRUTHS[0], 3000, seed), EXPONENTIAL, sessions=np.arange(3000) // 50
        )
        found = fit.intervals(refits=80)
        covered += list(truth.between(found["low"], found["high"]))
    assert 0.86 <= np.mean(covered) < 1


def test_intervals_use_the_cut_off_of_their_fit():
    # The wrong family, so that its slow scale depends on the cut-off.
    values = sample(TRUTHS[2], 20_000)
    hour, usual = (
        mixtures.fit(values, EXPONENTIAL, t_max=t_max) for t_max in ("1h", gaps.T_MAX)
    )
    found = hour.intervals(refits=60)
    assert found["value"].between(found["low"], found["high"]).all()
    assert found["high"]["slow_scale"] < usual.scales[1]


def test_intervals_resample_sessions_and_need_five():
    values = np.repeat(sample(TRUTHS[0], 400), 25)
    singly, together, few = (
        mixtures.fit(values, EXPONENTIAL, sessions=sessions)
        .intervals(refits=100)
        .loc["slow_weight"]
        for sessions in (None, np.arange(10_000) // 25, np.arange(10_000) % 4)
    )
    assert (together["high"] - together["low"]) / (
        singly["high"] - singly["low"]
    ) == pytest.approx(5, rel=0.3)
    assert few[["low", "high"]].isna().all()


def test_a_comparison_finds_only_the_difference_that_exists():
    slower = Mixture(EXPONENTIAL, (0.85, 0.15), (10, 800), (1, 1))
    this, other = (
        mixtures.fit(sample(each, 9000, no), EXPONENTIAL)
        for no, each in enumerate((slower, TRUTHS[0]))
    )
    found = this.compare(other, refits=100)
    assert 0 < found["low"]["slow_scale"] < 300 < found["high"]["slow_scale"]
    assert found["low"]["fast_scale"] < 0 < found["high"]["fast_scale"]
    with pytest.raises(InputError, match="same family"):
        this.compare(mixtures.fit(this.seconds, EXPONENTIAL, t_max=3600))


@pytest.mark.parametrize("t_max", [600, np.inf])
def test_the_likelihood_is_scipys(t_max):
    values, unseen = (sample(TRUTHS[2], 3000, seed) for seed in (0, 1))
    fit = mixtures.fit(values, t_max=t_max)
    for given, t in (
        (None, values[values <= t_max]),
        (unseen, unseen[unseen <= t_max]),
    ):
        exact = np.log(by_scipy(fit, "pdf", t) / by_scipy(fit, "cdf", t_max)).sum()
        assert fit.log_likelihood(given) == pytest.approx(exact)
    assert fit.aic == pytest.approx(10 - 2 * fit.log_likelihood())
    assert fit.expected([0, t_max]).to_numpy().sum() == pytest.approx(
        (values <= t_max).sum()
    )


def test_every_form_of_the_same_gaps_gives_one_fit(tmp_path):
    values = sample(TRUTHS[2], 2000).round(3)
    pd.DataFrame({"gap_seconds": values}).to_csv(tmp_path / "gaps.csv", index=False)
    times = pd.Series(pd.to_datetime(np.r_[0, values.cumsum()].round(3), unit="s"))
    forms = [
        values.tolist(),
        pd.Series(values, dtype="Float64"),
        pd.DataFrame({"gap": values}),
        times.diff(),
    ]
    forms += [
        [timedelta(seconds=each) for each in values],
        tmp_path / "gaps.csv",
        str(tmp_path / "gaps.csv"),
    ]
    for form in forms:
        assert mixtures.fit(form).scales == pytest.approx(
            mixtures.fit(values).scales, rel=1e-4
        )


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"data": [3.0, -2.0]}, "number 2 is -2"),
        ({"data": [np.inf]}, "infinite"),
        ({"data": ["soon"]}, "one column"),
        ({"data": np.ones((60, 2))}, "one column"),
        ({"data": pd.date_range("2026", periods=60)}, "differences"),
        ({"sessions": [1, 2]}, "2 session labels"),
        ({"family": "gamma"}, "Choose from"),
        ({"components": 0}, "1 to 10"),
        ({"t_max": "1,5h"}, "positive duration"),
        ({"t_max": -1}, "positive duration"),
    ],
)
def test_bad_input_is_named(given, cause):
    with pytest.raises(InputError, match=cause):
        mixtures.fit(**{"data": np.arange(100.0)} | given)


def test_a_fit_prints_pickles_and_plots():
    fit = mixtures.fit(sample(TRUTHS[2], 20_000), t_max="2h")
    assert "up to 2 h" in str(fit)
    assert "slow" in fit.parameters.to_latex()
    copy = pickle.loads(pickle.dumps(fit))
    assert (copy, copy.log_likelihood()) == (fit, fit.log_likelihood())
    t, height = fit.plot(Figure().subplots()).lines[0].get_data()
    assert np.trapezoid(height, np.log10(t)) == pytest.approx(1, abs=0.01)


def test_fitting_does_not_import_matplotlib():
    code = (
        "from cachegap.mixtures import fit; import sys; str(fit(range(1, 99),"
        " components=1))"
    )
    assert (
        subprocess.run(
            [sys.executable, "-c", f"{code}; exit('matplotlib' in sys.modules)"]
        ).returncode
        == 0
    )


def test_the_command_takes_a_cut_off_and_components(cli, tmp_path):
    truth = Mixture(LOGNORMAL, (0.6, 0.3, 0.1), (3, 100, 2500), (0.5,) * 3)
    np.savetxt(tmp_path / "gaps.txt", sample(truth, 20_000), "%.3f")
    command = ("fit", tmp_path / "gaps.txt", "--t-max", "1h", "--components", 3)
    report = json.loads(cli(*command, "--json").stdout)
    assert (report["t_max"], report["components"], report["warnings"]) == (3600, 3, [])
    assert report["double_lognormal"]["medians"] == pytest.approx(truth.scales, rel=0.1)
    assert "middle scale" in cli(*command).stdout
    assert "needs 50 gaps" in cli(*command, "--t-max", "0.0001").stdout
    assert [
        cli(*command, *bad).exit_code
        for bad in (["--t-max", "soon"], ["--components", 0])
    ] == [2, 2]


def test_what_reading_a_file_has_to_say_is_a_warning(tmp_path):
    np.savetxt(tmp_path / "gaps.txt", sample(TRUTHS[2], 2000), "%.3f")
    (tmp_path / "notes.csv").write_text("name,colour\napple,red\n")
    with pytest.warns(UserWarning, match="notes.csv"):
        assert mixtures.fit(tmp_path).size == 2000
