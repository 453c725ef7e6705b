"""The miss rate m taken apart: by request, by stretch and into the appendix's terms."""

import numpy as np
import pandas as pd

from cachegap import bootstrap, tiers
from cachegap.arrays import Mask, divide
from cachegap.billing.period import Period
from cachegap.billing.turns import (
    CAUSES,
    EXPIRY,
    NEW,
    RESET,
    Turns,
    extra_cost,
    previous,
)

TERMS = ("missed", "structural", "covariance", "shared")


def rates(turns: Turns) -> pd.DataFrame:
    """m, its structural part, f and the share of requests missed, with intervals.

    Resets count as structural: they are not misses.
    """
    total = turns.by_session
    unread = total(turns.context - turns["read"])
    context = total(turns.context)
    avoidable = total(turns.lost * ~np.isin(turns.cause, (NEW, RESET)))
    without_cache = turns.context * ~turns["ping"] * turns.prices.rate("uncached")
    continues = ~turns.first & ~turns["reset"]
    ratios = {
        "m": (unread, context),
        "structural": (unread - avoidable, context),
        "f": (total(turns.cost), total(without_cache)),
        "requests_missed": (total(continues & ~turns.hit), total(continues)),
    }
    top, bottom = map(np.column_stack, zip(*ratios.values(), strict=True))
    table = bootstrap.ratio(top, bottom).set_axis(list(ratios))
    is_share = table.index != "f"
    table.loc[is_share, "high"] = table["high"].clip(upper=1)
    return table.assign(low=table["low"].clip(lower=0))


def explain(turns: Turns, broken: pd.DataFrame) -> pd.DataFrame:
    """The requests that paid for tokens again, indexed by their position in `turns`.

    `broken`, from `breaks.attribute`, gives `event` and `part`. What a dropped lifetime
    cost, by expiry or by the change itself, has the event `lifetime_dropped`.
    """
    rows = np.flatnonzero((turns.cause != RESET) & (turns.lost > 0))
    lost = turns.rows.loc[rows, ["time", "contributor", "tool", "session", "model"]]
    lost = lost.assign(
        cause=np.array(CAUSES)[turns.cause[rows]],
        gap=turns.idle[rows],
        tokens=turns.lost[rows],
        extra=extra_cost(turns, rows),
    )
    lost = lost.join(broken.set_index("row")[["event", "part", "evidence", "where"]])

    dropped = _lifetime_dropped(turns)
    after_drop = previous(dropped)
    expired = after_drop & ~turns.first & (turns.cause == EXPIRY)
    too_soon = expired[rows] & (lost["gap"] <= tiers.ONE_HOUR.lifetime)
    changed = (dropped | after_drop)[rows] & (lost["event"] == "lifetime_changed")
    lost.loc[too_soon | changed, "event"] = "lifetime_dropped"
    return lost


def _lifetime_dropped(turns: Turns) -> Mask:
    """Whether Claude Code's main conversation wrote for 5 minutes in place of its hour.

    A choice would last, and begin with a session. So the drop must come in mid-session,
    or lie between spells on an hour that is the person's usual lifetime.
    """
    main = turns.equals("tool", "claude-code") & turns.in_main_chain
    hour = main & (turns.tier == tiers.TIERS.index(tiers.ONE_HOUR))
    short = main & (turns.tier == tiers.TIERS.index(tiers.FIVE_MINUTES))
    if not (hour.any() and short.any()):
        return np.zeros(len(turns), bool)
    time = turns.rows["time"]
    on_hour = time.where(hour).groupby(turns.user)
    between = (on_hour.transform("min") < time) & (time < on_hour.transform("max"))
    usual = np.bincount(turns.user, hour) > np.bincount(turns.user, short)
    mid_session = pd.Series(hour).groupby(turns["chain_no"]).cummax()
    return short & (mid_session | (between & usual[turns.user])).to_numpy()


def costliest(
    turns: Turns, count: int, broken: pd.DataFrame, period: Period | None = None
) -> pd.DataFrame:
    """The dearest rows of `explain`. `extra` is NaN where the model has no price."""
    lost_most = 2 * turns.lost > turns.reusable
    billed = (period or Period()).covers(turns.rows)
    lost = explain(turns, broken)
    worst = lost[(lost_most & billed)[lost.index]].nlargest(count, "extra")
    priced = turns.prices.flag("priced", worst.index.to_numpy())
    return worst.assign(extra=worst["extra"].where(priced))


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


def pool(stretches: pd.DataFrame) -> "pd.Series[float]":
    """m and its terms over all stretches. Each weighs as much as its tokens."""
    tokens = stretches["tokens"]
    return stretches[["m", *TERMS]].mul(tokens, axis=0).sum() / tokens.sum()


def covariance(stretches: pd.DataFrame) -> "pd.Series[float]":
    """The pooled covariance term, with its interval."""
    session, tokens = stretches["session"], stretches["tokens"]
    top = np.bincount(session, tokens * stretches["covariance"])
    return bootstrap.ratio(top, np.bincount(session, tokens)).iloc[0]
