"""Tests of the renewal model: independent gaps, two kinds of them, and the tail."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cachegap import bootstrap, gaps
from cachegap.arrays import Floats, divide, firsts
from cachegap.errors import TooLittleData
from cachegap.formatting import MINUTE, duration
from cachegap.mixtures import fitting, likelihood
from cachegap.mixtures.mixture import Mixture

SLOW = MINUTE
TAIL_STARTS = (MINUTE, 2 * MINUTE, 5 * MINUTE)
LAGS = (1, 2, 3, 5, 10, 20)
MIN_GAPS = 200
MAX_GAPS = 1_000_000
# A share of fewer gaps is mostly noise.
MIN_OF_A_KIND = 10
# The tail test fits a curve, so its gaps must fall in several bins.
MIN_FILLED_BINS = 8


def _sample(table: pd.DataFrame) -> pd.DataFrame:
    """At most about `MAX_GAPS` gaps, as whole sessions picked at random."""
    if len(table) < MIN_GAPS or table["gap"].nunique() < 2:
        raise TooLittleData(f"These tests need {MIN_GAPS} gaps that are not all equal.")
    session = table["session_no"].to_numpy()
    sizes = np.bincount(session)
    order = np.random.default_rng(0).permutation(len(sizes))
    gaps_before = sizes[order].cumsum() - sizes[order]
    return table[np.isin(session, order[gaps_before < MAX_GAPS])]


def _by_session(session: np.ndarray, values: np.ndarray | None = None) -> Floats:
    """One column with each session's sum of `values`, or its number of rows."""
    return bootstrap.tally(session, np.zeros(len(session), int), 1, values)


def autocorrelation(table: pd.DataFrame) -> pd.DataFrame:
    """Rank correlation of gaps `lag` apart in a chain, and in the chain shuffled.

    Chains differ in pace, which alone correlates their gaps. The shuffle keeps that and
    removes order, so `memory` is the difference.
    """
    table = _sample(table)
    rank = table["gap"].rank().to_numpy()
    score = (rank - rank.mean()) / rank.std()
    chain = table["chain_no"].to_numpy()
    session = table["session_no"].to_numpy()
    lots = np.random.default_rng(0).random(len(score))
    shuffled = score[np.lexsort((lots, firsts(chain).cumsum()))]
    rows = []
    for lag in LAGS:
        same = chain[lag:] == chain[:-lag]
        if not same.any():
            continue
        unit = session[lag:][same]
        real = (score[lag:] * score[:-lag])[same]
        chance = (shuffled[lag:] * shuffled[:-lag])[same]
        sums = np.hstack([_by_session(unit, real), _by_session(unit, real - chance)])
        means = bootstrap.ratio(sums, _by_session(unit))
        memory = means.iloc[1].add_prefix("memory_")
        rows.append({"lag": lag, **means.iloc[0], "shuffled": chance.mean(), **memory})
    if not rows:
        raise TooLittleData("No chain has two gaps, so their order cannot be tested.")
    return pd.DataFrame(rows)


@dataclass(frozen=True)
class TwoStates:
    """How slow gaps (over a minute) and fast ones follow each other.

    `runs` is the number of changes between the two, over that in shuffled chains.
    """

    slow_after_slow: float
    slow_after_fast: float
    runs: float
    runs_low: float
    runs_high: float


def two_states(table: pd.DataFrame) -> TwoStates:
    table = _sample(table)
    slow = table["gap"].to_numpy() > SLOW
    begins = firsts(table["chain_no"].to_numpy())
    later = np.flatnonzero(~begins)
    before, after = slow[later - 1], slow[later]
    if min(before.sum(), (~before).sum()) < MIN_OF_A_KIND:
        raise TooLittleData(
            "The two-state test needs ten gaps on each side of one minute."
        )
    chain = begins.cumsum() - 1
    size = np.bincount(chain)
    slows = np.bincount(chain, slow)
    changes = np.bincount(chain, firsts(slow) & ~begins)
    session = table["session_no"].to_numpy()[begins]
    # Wald and Wolfowitz: a shuffled chain changes state 2 * slow * fast / size times on
    # average.
    expected = 2 * slows * (size - slows) / size
    runs = bootstrap.ratio(
        _by_session(session, changes), _by_session(session, expected)
    )
    return TwoStates(after[before].mean(), after[~before].mean(), *runs.iloc[0])


def by_trigger(table: pd.DataFrame, mixture: Mixture) -> dict[str, float]:
    """The fast component's share that tools ended, and the slow one's by people."""
    gap = gaps.seconds(table)
    edges = likelihood.bin_edges(gap)
    masses = mixture.masses(edges)
    membership = np.nan_to_num(divide(masses, masses.sum(axis=1, keepdims=True)))

    def by_component(chosen: pd.Series) -> Floats:
        return np.histogram(gap[chosen], edges)[0] @ membership

    tools = by_component(table["trigger"] == "tool")
    people = by_component(table["trigger"] == "human")
    labelled = by_component(table["trigger"].notna())
    if min(tools.sum(), people.sum()) < MIN_OF_A_KIND:
        raise TooLittleData(
            "The data does not mark ten requests each as sent by a tool and by a"
            " person."
        )
    return {
        "fast_from_tools": tools[0] / labelled[0],
        "slow_from_people": people[-1] / labelled[-1],
    }


@dataclass(frozen=True)
class Tail:
    """The log density from `start` to T_max, as a polynomial in log time.

    A straight line is a power law, t ** -exponent. A parabola with a positive `bend` is
    a lognormal.
    """

    start: float
    gaps: int
    exponent: float
    bend: float
    bend_low: float
    bend_high: float

    @property
    def verdict(self) -> str:
        if self.bend_low > 0:
            return "lognormal"
        return "heavier than a power law" if self.bend_high < 0 else "undecided"


def _log_polynomial(edges: Floats, counts: Floats, degree: int) -> Floats:
    """The most likely polynomial log density of log time, for each row of counts."""
    logs = np.log(edges)
    middles = (logs[1:] + logs[:-1]) / 2 - logs.mean()
    powers = middles[:, None] ** np.arange(1, degree + 1)
    # A little in every bin keeps the maximum finite.
    counts = counts + 1e-3
    target = counts @ powers / counts.sum(axis=1, keepdims=True)
    coefficients = np.zeros_like(target)
    # Newton's method on a concave likelihood, for all the rows at once.
    for _ in range(60):
        shares = np.exp(coefficients @ powers.T) * np.diff(logs)
        shares /= shares.sum(axis=1, keepdims=True)
        centred = powers - (shares @ powers)[:, None]
        weighted = (shares[..., None] * centred).transpose(0, 2, 1)
        curvature = weighted @ centred + 1e-9 * np.eye(degree)
        step = np.linalg.solve(curvature, (target - shares @ powers)[..., None])[..., 0]
        if np.abs(step).max() < 1e-9:
            break
        damping = np.maximum(1, 2 * np.abs(step).max(axis=1, keepdims=True))
        coefficients += step / damping
    return coefficients


def tail(table: pd.DataFrame, start: float = SLOW) -> Tail:
    """Tests whether the gaps over `start` follow a power law or a lognormal."""
    gap = gaps.seconds(table)
    session = table["session_no"].to_numpy()
    edges = gaps.log_edges(start, gaps.T_MAX, 10, gaps.resolution(gap))
    counts = likelihood.session_counts(gap, session, edges)[:, :-1]
    counts = counts[counts.any(axis=1)]
    whole = counts.sum(axis=0, keepdims=True)
    too_few = whole.sum() < fitting.MIN_GAPS or len(counts) < bootstrap.MIN_SESSIONS
    if too_few or np.count_nonzero(whole) < MIN_FILLED_BINS:
        raise TooLittleData(
            f"The tail test needs 50 varied gaps over {duration(start)}, from five"
            " sessions."
        )
    resamples = bootstrap.draws(len(counts)) @ counts
    bends = -_log_polynomial(edges, np.vstack([whole, resamples]), 2)[:, 1]
    slope = _log_polynomial(edges, whole, 1)[0, 0]
    low, high = np.quantile(bends[1:], [0.025, 0.975])
    return Tail(start, int(whole.sum()), 1 - slope, bends[0], low, high)
