"""The miss rate m taken apart: by request, by stretch and into the appendix's terms."""

import numpy as np
import pandas as pd

from cachegap import bootstrap
from cachegap.arrays import divide
from cachegap.billing.period import Period
from cachegap.billing.turns import CAUSES, NEW, RESET, Turns, extra_cost, previous

TERMS = ("missed", "structural", "covariance", "shared")


def rates(turns: Turns) -> pd.DataFrame:
    """Ratios of sums, with intervals.

    Resets count as structural: they are not misses.
    """
    unread, context = (
        turns.by_session(turns.context - turns["read"]),
        turns.by_session(turns.context),
    )
    avoidable = turns.by_session(turns.lost * ~np.isin(turns.cause, (NEW, RESET)))
    continues = ~turns.first & ~turns["reset"]
    sums = {
        "m": (unread, context),
        "structural": (unread - avoidable, context),
        "f": (
            turns.by_session(turns.cost),
            turns.by_session(
                turns.context * ~turns["ping"] * turns.prices.rate("uncached")
            ),
        ),
        "requests_missed": (
            turns.by_session(continues & ~turns.hit),
            turns.by_session(continues),
        ),
    }
    top, bottom = (np.column_stack(side) for side in zip(*sums.values(), strict=True))
    table = bootstrap.ratio(top, bottom).set_axis(list(sums))
    shares = table.index != "f"
    table.loc[shares, "high"] = table["high"][shares].clip(upper=1)
    return table.assign(low=table["low"].clip(lower=0))


def costliest(
    turns: Turns,
    count: int = 10,
    broken: pd.DataFrame | None = None,
    period: Period | None = None,
) -> pd.DataFrame:
    """The misses that cost most, indexed by their position in `turns`.

    `extra` is NaN where the model has no price. `broken` (from `Bill`) adds each one's
    `event` and `part`.
    """
    missed = (turns.cause != RESET) & (2 * turns.lost > turns.reusable)
    at = np.flatnonzero(missed & (period or Period()).covers(turns.rows))
    extra = extra_cost(turns, at)
    top = np.argsort(-extra, kind="stable")[:count]
    at = at[top]
    worst = turns.rows.loc[
        at, ["time", "contributor", "tool", "session", "model"]
    ].assign(
        cause=np.array(CAUSES)[turns.cause[at]],
        gap=turns.gap[at],
        tokens=turns.lost[at],
        extra=np.where(turns.prices.flag("priced", at), extra[top], np.nan),
    )
    return (
        worst
        if broken is None
        else worst.join(broken.set_index("row")[["event", "part"]])
    )


def decompose(turns: Turns) -> pd.DataFrame:
    """For each stretch, m and the appendix's terms, which add up to it.

    A stretch is the part of a chain between two resets.

    A request's p is the share of the previous context that it did not read. `shared`
    (negative) is what a first request read of a prefix that others had cached.
    """
    begins = turns.first | turns["reset"]
    first = np.flatnonzero(begins)
    n = np.diff(first, append=len(turns))
    before = np.where(begins, 0, previous(turns.context)).astype(float)
    p = np.where(begins, 0, 1 - turns["read"] / np.maximum(before, 1))

    def total(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, first)

    tokens = total(turns.context)
    mean_p = np.nan_to_num(divide(total(p), n - 1))
    # With the first request's p set to the mean, N * C is this.
    spread = total(p * before) - mean_p * total(before)
    return pd.DataFrame(
        {
            "session": turns.session[first],
            "requests": n,
            "tokens": tokens,
            "m": 1 - total(turns["read"]) / tokens,
            "missed": mean_p,
            "structural": (1 - mean_p) * turns.context[first + n - 1] / tokens,
            "covariance": spread / tokens,
            "shared": -turns["read"][first] / tokens,
        }
    )


def pool(chains: pd.DataFrame) -> "pd.Series[float]":
    """m and its terms over all stretches. Each weighs as much as its tokens."""
    return (
        chains[["m", *TERMS]].mul(chains["tokens"], axis=0).sum()
        / chains["tokens"].sum()
    )


def covariance(chains: pd.DataFrame) -> "pd.Series[float]":
    """The pooled covariance term, with its interval."""
    top, bottom = (
        np.bincount(chains["session"], chains["tokens"] * part)
        for part in (chains["covariance"], 1)
    )
    return bootstrap.ratio(top, bottom).iloc[0]
