"""Checks of the replay against truth that it did not see."""

import numpy as np
import pandas as pd

from cachegap import bootstrap, policies, tiers
from cachegap.billing.turns import Turns
from cachegap.errors import TooLittleData
from cachegap.replay import Replay, expiry
from cachegap.tiers import ONE_HOUR


def coverage_by_size(
    replay: Replay, sizes: tuple[int, ...] = (8, 20, 45, 90), trials: int = 400
) -> pd.DataFrame:
    """How often the interval from a random sample of so many sessions holds the value
    of them all: for the 1-hour tier's cost ratio, and for its saving over the 5-minute
    tier.
    """
    short, long = (policies.PLAIN[name].cost(replay) for name in ("5m", "1h"))
    top, bottom = (
        np.column_stack([long, short - long]),
        np.column_stack([replay.plain, short]),
    )
    truth, rows = top.sum(axis=0) / bottom.sum(axis=0), []
    for size in sizes:
        samples = np.random.default_rng(1).integers(len(top), size=(trials, size))
        found = (bootstrap.ratio(top[sample], bottom[sample]) for sample in samples)
        held = [(each["low"] <= truth) & (truth <= each["high"]) for each in found]
        rows.append((size, trials, *np.mean(held, axis=0)))
    return pd.DataFrame(rows, columns=["sessions", "trials", "cost_ratio", "saving"])


def predict_miss_rate(turns: Turns, others: Replay) -> float:
    """m from gaps, context sizes and tiers alone.

    The share of a live context that is read comes from `others`, as does the prefix
    that a cold request finds cached. For a seller that `others` lacks,
    those shares come from all of its requests.
    """
    known, read = others.turns, np.zeros(len(turns))
    overdue = turns.gap - tiers.LIFETIMES[turns.tier_before]
    for seller, curve in expiry.USUAL.items():
        ours, theirs = (each.sold_by(seller) for each in (turns, known))
        theirs |= not theirs.any()
        live = theirs & known.linked & ~known.past_lifetime
        kept = known["read"][live].sum() / max(
            known.context[np.roll(live, -1)].sum(), 1
        )
        shared = np.minimum(
            np.median(known["read"][theirs & ~known.linked]), turns.context
        )
        alive = turns.linked * np.where(overdue > 0, curve.alive(overdue), 1)
        again = np.minimum(np.roll(turns.context, 1), turns.context)
        read[ours] = (alive * kept * again + ~turns.linked * shared)[ours]
    return float(1 - read.sum() / turns.context.sum())


def intact_shares(turns: Turns) -> dict[str, float]:
    """On the 1-hour tier, the share of a context that is read after pauses of 5 to 60
    minutes, and that share as the replay would predict it from pauses of 1 to 5 minutes
    with the same trigger.
    """
    at = (
        turns.linked
        & (turns.tier_before == tiers.TIERS.index(ONE_HOUR))
        & (turns.gap <= ONE_HOUR.lifetime)
    )
    table = pd.DataFrame(
        {"trigger": turns["trigger"], "lost": turns.lost, "whole": turns.reusable}
    )
    short, long = (
        table[at & (turns.gap > 60) & (turns.gap <= 300)],
        table[at & (turns.gap > 300)],
    )
    if min(len(short), len(long)) < 20:
        raise TooLittleData(
            "The check needs twenty pauses of each length on the 1-hour tier."
        )
    sums = short.groupby("trigger").sum()
    expected = (
        long["trigger"].map(sums["lost"] / sums["whole"]).fillna(0) @ long["whole"]
    )
    whole = long["whole"].sum()
    return {
        "pauses": len(long),
        "predicted": 1 - expected / whole,
        "seen": 1 - long["lost"].sum() / whole,
    }
