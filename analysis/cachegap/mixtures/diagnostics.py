"""Tests of what the renewal model assumes: independent gaps, two kinds of them, and the
tail's law.
"""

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


def _sample(table: pd.DataFrame) -> pd.DataFrame:
    """At most about `MAX_GAPS` gaps, as whole sessions picked at random."""
    if len(table) < MIN_GAPS or table["gap"].nunique() < 2:
        raise TooLittleData(f"These tests need {MIN_GAPS} gaps that are not all equal.")
    session = table["session_no"].to_numpy()
    sizes = np.bincount(session)
    order = np.random.default_rng(0).permutation(len(sizes))
    return table[
        np.isin(session, order[sizes[order].cumsum() - sizes[order] < MAX_GAPS])
    ]


def autocorrelation(table: pd.DataFrame) -> pd.DataFrame:
    """Rank correlation of gaps `lag` apart in a chain, and the same with each chain
    shuffled.

    Chains differ in pace, which alone correlates their gaps. The shuffle keeps that and
    removes order, so `memory` is the difference.
    """
    table = _sample(table)
    rank = table["gap"].rank().to_numpy()
    score = (rank - rank.mean()) / rank.std()
    chain, session = table["chain_no"].to_numpy(), table["session_no"].to_numpy()
    shuffled = score[
        np.lexsort(
            (np.random.default_rng(0).random(len(score)), firsts(chain).cumsum())
        )
    ]
    rows = []
    for lag in LAGS:
        same = chain[lag:] == chain[:-lag]
        if same.any():
            unit = session[lag:][same]
            products = [
                (values[lag:] * values[:-lag])[same] for values in (score, shuffled)
            ]
            column = np.zeros(len(unit), int)
            sums = [
                bootstrap.tally(unit, column, 1, part)
                for part in (products[0], products[0] - products[1])
            ]
            found = bootstrap.ratio(np.hstack(sums), bootstrap.tally(unit, column, 1))
            memory = found.iloc[1].add_prefix("memory_")
            rows.append(
                {"lag": lag, **found.iloc[0], "shuffled": products[1].mean(), **memory}
            )
    if not rows:
        raise TooLittleData("No chain has two gaps, so their order cannot be tested.")
    return pd.DataFrame(rows)


@dataclass(frozen=True)
class TwoStates:
    """Gaps as slow (over a minute) or fast.

    `runs` is their count over that expected in shuffled chains.
    """

    slow_after_slow: float
    slow_after_fast: float
    runs: float
    runs_low: float
    runs_high: float


def two_states(table: pd.DataFrame) -> TwoStates:
    table = _sample(table)
    slow, begins = table["gap"].to_numpy() > SLOW, firsts(table["chain_no"].to_numpy())
    before, after = slow[:-1][~begins[1:]], slow[1:][~begins[1:]]
    if min(before.sum(), (~before).sum()) < 10:
        raise TooLittleData(
            "The two-state test needs ten gaps on each side of one minute."
        )
    chain = begins.cumsum() - 1
    size, slows = np.bincount(chain), np.bincount(chain, slow)
    changes = np.bincount(chain, firsts(slow) & ~begins)
    session, column = table["session_no"].to_numpy()[begins], np.zeros(len(size), int)
    # Wald and Wolfowitz: a shuffled chain changes state 2 * slow * fast / size times on
    # average.
    expected = 2 * slows * (size - slows) / size
    found = bootstrap.ratio(
        bootstrap.tally(session, column, 1, changes),
        bootstrap.tally(session, column, 1, expected),
    )
    return TwoStates(after[before].mean(), after[~before].mean(), *found.iloc[0])


def by_trigger(table: pd.DataFrame, mixture: Mixture) -> dict[str, float]:
    """The share of the fast component that tool results ended, and of the slow one that
    people did.
    """
    edges = likelihood.bin_edges(gaps.seconds(table))
    masses = mixture.masses(edges)
    membership = np.nan_to_num(divide(masses, masses.sum(axis=1, keepdims=True)))
    gap = table["gap"].to_numpy()
    tools, people, labelled = (
        np.histogram(gap[chosen.to_numpy()], edges)[0] @ membership
        for chosen in (
            table["trigger"] == "tool",
            table["trigger"] == "human",
            table["trigger"].notna(),
        )
    )
    if min(tools.sum(), people.sum()) < 10:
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
    """For each row of `counts`, the most likely coefficients of the log density of log
    time.
    """
    logs = np.log(edges)
    powers = ((logs[1:] + logs[:-1])[:, None] / 2 - logs.mean()) ** np.arange(
        1, degree + 1
    )
    target = (counts + 1e-3) @ powers / (counts + 1e-3).sum(axis=1, keepdims=True)
    coefficients = np.zeros_like(target)
    # Newton's method on a concave likelihood, for all the rows at once.
    for _ in range(60):
        shares = np.exp(coefficients @ powers.T) * np.diff(logs)
        shares /= shares.sum(axis=1, keepdims=True)
        centred = powers - (shares @ powers)[:, None]
        curvature = (shares[..., None] * centred).transpose(
            0, 2, 1
        ) @ centred + 1e-9 * np.eye(degree)
        step = np.linalg.solve(curvature, (target - shares @ powers)[..., None])[..., 0]
        if np.abs(step).max() < 1e-9:
            break
        coefficients += step / np.maximum(
            1, 2 * np.abs(step).max(axis=1, keepdims=True)
        )
    return coefficients


def tail(table: pd.DataFrame, start: float = SLOW) -> Tail:
    edges = gaps.log_edges(start, gaps.T_MAX, 10, gaps.resolution(gaps.seconds(table)))
    counts = likelihood.session_counts(
        gaps.seconds(table), table["session_no"].to_numpy(), edges
    )[:, :-1]
    counts = counts[counts.any(axis=1)]
    whole = counts.sum(axis=0, keepdims=True)
    if (
        whole.sum() < fitting.MIN_GAPS
        or len(counts) < bootstrap.MIN_SESSIONS
        or np.count_nonzero(whole) < 8
    ):
        raise TooLittleData(
            f"The tail test needs 50 varied gaps over {duration(start)}, from five"
            " sessions."
        )
    bends = -_log_polynomial(
        edges, np.vstack([whole, bootstrap.draws(len(counts)) @ counts]), 2
    )[:, 1]
    slope = _log_polynomial(edges, whole, 1)[0, 0]
    return Tail(
        start,
        int(whole.sum()),
        1 - slope,
        bends[0],
        *np.quantile(bends[1:], [0.025, 0.975]),
    )
