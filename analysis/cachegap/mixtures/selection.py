"""Gap models compared on sessions that they were not fitted to."""

import numpy as np
import pandas as pd

from cachegap import bootstrap, gaps
from cachegap.arrays import Floats, Mask
from cachegap.errors import TooLittleData
from cachegap.mixtures import likelihood
from cachegap.mixtures.families import EXPONENTIAL, LOG_LOGISTIC, LOGNORMAL
from cachegap.mixtures.fitting import LIFETIMES

FOLDS = 4
# The sessions are dealt into folds at random so many times.
DEALS = 5
MIN_GAPS = 400
MIN_FILLED_BINS = 20
RAW, BASELINE = "counting", "2 lognormal"
# One wild gap must not decide the ranking, so every model gives each bin at least this
# much.
FLOOR = 1e-9


def held_out(table: pd.DataFrame) -> pd.DataFrame:
    """Each model's scores on held-out sessions, over all deals and folds.

    `log_likelihood` is per gap up to T_max, relative to the double lognormal.
    `error_5m` and `error_1h` are mean absolute errors in the share of all held-out gaps
    past each lifetime, and `bias_*` their signed means.
    """
    gap = gaps.seconds(table)
    session = table["session_no"].to_numpy()
    edges = likelihood.bin_edges(gap)
    counts = likelihood.session_counts(gap, session, edges)
    past = np.column_stack(
        [bootstrap.tally(session, gap > limit, 2)[:, 1] for limit in LIFETIMES]
    )

    rows = []
    for fold in _folds(counts):
        train = counts[~fold].sum(axis=0)
        test = counts[fold].sum(axis=0)
        seen = past[fold].sum(axis=0) / max(test.sum(), 1)
        forecasts = _forecasts(edges, train)
        no_density = np.full(len(test) - 1, np.nan)
        forecasts[RAW] = (no_density, past[~fold].sum(axis=0) / train.sum())
        for model, (shares, expected) in forecasts.items():
            score = test[:-1] @ np.log(shares + FLOOR)
            bias = test.sum() * (expected - seen)
            rows.append((model, score, *np.abs(bias), *bias))
    names = ["model", "log_likelihood", "error_5m", "error_1h", "bias_5m", "bias_1h"]
    by_model = pd.DataFrame(rows, columns=names).groupby("model", sort=False)
    scores = by_model.sum(min_count=1) / (DEALS * counts.sum())
    scores["log_likelihood"] -= scores["log_likelihood"][BASELINE]
    scores["log_likelihood"] *= counts.sum() / counts[:, :-1].sum()
    return scores.reset_index()


def _folds(counts: Floats) -> list[Mask]:
    """Which sessions each fold holds out. Every fold must leave enough to fit to."""
    folds = []
    for seed in range(DEALS):
        deal = np.random.default_rng(seed).permutation(len(counts)) % FOLDS
        folds += [deal == no for no in range(FOLDS)]
    least_to_fit = min(counts[~fold, :-1].sum() for fold in folds)
    few_gaps = counts.sum() < MIN_GAPS or least_to_fit < MIN_GAPS / 2
    alike = counts.any(axis=0).sum() < MIN_FILLED_BINS
    if len(counts) < 2 * FOLDS or few_gaps or alike:
        raise TooLittleData(
            f"Comparing models needs {MIN_GAPS} varied gaps from {2 * FOLDS} sessions."
        )
    return folds


def _forecasts(edges: Floats, train: Floats) -> dict[str, tuple[Floats, Floats]]:
    """Each model's shares of the bins, and of all gaps past each lifetime."""
    forecasts = {}
    for family in (EXPONENTIAL, LOGNORMAL, LOG_LOGISTIC):
        fits = likelihood.best_fits(edges, train[:-1], family, 3)
        for k, mixture in enumerate(fits, start=1):
            shares = np.exp(likelihood.log_masses(mixture, edges))
            forecasts[f"{k} {family.name}"] = (shares, mixture.survival(LIFETIMES))
    return forecasts
