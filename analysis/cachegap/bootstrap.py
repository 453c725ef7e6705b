"""Seeded 95% intervals for ratios and shares.

They resample whole sessions, since the requests within one are not independent. Each
takes one row of sums per session (or per contributor) and one column per quantity.
"""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cachegap.arrays import Floats, divide

RESAMPLES = 1000
# Fewer sessions get no interval.
MIN_SESSIONS = 5
# More sessions than this are pooled at random. Pools are as independent as sessions,
# and bound the work.
MAX_UNITS = 2000
# A normal distribution has 95% within this many standard errors.
Z = 1.959964
# No distribution puts over 5% beyond this many standard errors. It caps the critical
# value, which otherwise explodes when all sessions but one are alike.
CHEBYSHEV = 0.05**-0.5


def units(session: NDArray[Any]) -> tuple[NDArray[np.intp], int]:
    """The resampling unit of each row, and how many there are."""
    present = np.bincount(session) > 0
    count = int(present.sum())
    unit = np.cumsum(present) - 1
    if count > MAX_UNITS:
        unit = np.random.default_rng(0).permutation(count)[unit] % MAX_UNITS
    return unit[session], min(count, MAX_UNITS)


def tally(
    session: NDArray[Any], column: NDArray[Any], columns: int, weights: Any = None
) -> Floats:
    """Rows (or their `weights`) summed by resampling unit and column."""
    unit, count = units(session)
    sums = np.bincount(unit * columns + column, weights, count * columns)
    return sums.reshape(count, columns).astype(float)


def pooled(sums: NDArray[Any]) -> Floats:
    """The rows of `sums`, added up at random if there are over `MAX_UNITS`."""
    sums = np.asarray(sums, float).reshape(len(sums), -1 if len(sums) else 1)
    if len(sums) <= MAX_UNITS:
        return sums
    unit, count = units(np.arange(len(sums)))
    return np.column_stack([np.bincount(unit, column, count) for column in sums.T])


def draws(sessions: int, resamples: int = RESAMPLES) -> Floats:
    """How often each session is picked, one row per resample."""
    picks = np.random.default_rng(0).integers(sessions, size=(resamples, sessions))
    picks += sessions * np.arange(resamples)[:, None]
    counts = np.bincount(picks.ravel(), minlength=resamples * sessions)
    return counts.reshape(resamples, -1).astype(float)


def ratio(
    top: NDArray[Any], bottom: NDArray[Any], resamples: int = RESAMPLES
) -> pd.DataFrame:
    """sum(top) / sum(bottom), with a symmetric studentised interval.

    A few long sessions carry most of a bill. Percentile intervals are then too narrow,
    so the critical value comes from resamples divided by their own standard error, and
    it multiplies the jackknife's standard error, which allows for a session's pull on
    the total.
    """
    top, bottom = np.broadcast_arrays(pooled(top), pooled(bottom))
    value = divide(top.sum(axis=0), bottom.sum(axis=0))
    reach = np.full(len(value), np.nan)
    if len(top) >= MIN_SESSIONS:
        residual = top - np.nan_to_num(value) * bottom
        # How far the ratio moves when each session is left out.
        pull = divide(residual, bottom.sum(axis=0) - bottom)
        standard_error = np.sqrt((pull**2).sum(axis=0))
        reach = _critical_value(residual, bottom, resamples) * standard_error
        reach[(bottom != 0).sum(axis=0) < MIN_SESSIONS] = np.nan
    return pd.DataFrame({"value": value, "low": value - reach, "high": value + reach})


def _critical_value(residual: Floats, bottom: Floats, resamples: int) -> Floats:
    """The number of their own standard errors within which 95% of resamples lie."""
    picks = draws(len(residual), resamples)
    drift = picks @ residual
    shift = np.nan_to_num(divide(drift, picks @ bottom))
    # Each resample's sum of (residual - shift * bottom) ** 2, multiplied out.
    spread = (
        picks @ residual**2
        - 2 * shift * (picks @ (residual * bottom))
        + shift**2 * (picks @ bottom**2)
    )
    score = divide(np.abs(drift), np.sqrt(np.maximum(spread, 0)))
    return np.quantile(np.nan_to_num(score), 0.95, axis=0).clip(Z, CHEBYSHEV)


def share(events: NDArray[Any], trials: NDArray[Any]) -> pd.DataFrame:
    """sum(events) / sum(trials), with a percentile interval.

    The interval is never narrower than Wilson's, since resampling alone would claim
    certainty for 0 events in 5 trials.
    """
    events, trials = np.broadcast_arrays(pooled(events), pooled(trials))
    n = trials.sum(axis=0)
    value = divide(events.sum(axis=0), n)
    low = high = np.full(len(value), np.nan)
    if len(events) >= MIN_SESSIONS:
        picks = draws(len(events))
        resampled = pd.DataFrame(divide(picks @ events, picks @ trials))
        # pandas passes over the resamples that have no trials.
        low, high = resampled.quantile([0.025, 0.975]).to_numpy()
        centre = (n * value + Z**2 / 2) / (n + Z**2)
        reach = Z * np.sqrt(n * value * (1 - value) + Z**2 / 4) / (n + Z**2)
        low = np.minimum(low, centre - reach).clip(0, 1)
        high = np.maximum(high, centre + reach).clip(0, 1)
    return pd.DataFrame({"value": value, "low": low, "high": high})
