"""Every number in the first post, beside ours."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime

import numpy as np
import pandas as pd

from cachegap import formatting, gaps, mixtures, theory
from cachegap.billing import misses, prices
from cachegap.errors import TooLittleData
from cachegap.mixtures import EXPONENTIAL, LOGNORMAL, diagnostics
from cachegap.replay import expiry
from cachegap.resources import published
from cachegap.study import Study
from cachegap.tiers import FIVE_MINUTES, ONE_HOUR, READ

POST_DATE = datetime(2026, 9, 29, tzinfo=UTC)
# The post counts hits after 6 to 8 minutes. Fewer than ten such gaps say too little.
LATE_GAP, MIN_LATE_GAPS = (360.0, 480.0), 10
# The post sees a plateau around its cut-off, which we take as a factor of two.
NEAR_CUTOFF = (gaps.T_MAX / 2, gaps.T_MAX * 2)

Values = Iterator[tuple[str, float]]


def post() -> "pd.Series[float]":
    """The post's published values, by key."""
    return published("post").set_index("key")["value"]


def derived() -> dict[str, float]:
    """Our values of the post's numbers that need no data."""
    claude, opus, gpt = (
        prices.multipliers(model, POST_DATE)
        for model in ("claude-opus-4-8", "claude-opus-5-5", "gpt-5.6-sol")
    )
    ours = {
        "read": claude["read"],
        "read_opus_5_5": opus["read"],
        "write_gpt_5_6": gpt["write_30m"],
    }
    for tier in (FIVE_MINUTES, ONE_HOUR):
        ours |= {
            f"write_{tier.name}": claude[f"write_{tier.name}"],
            f"slope_{tier.name}": tier.write - READ,
            f"break_even_{tier.name}": theory.break_even_miss_rate(tier.write),
            f"gamma_{tier.name}": theory.gamma(tier.write),
            f"shortest_{tier.name}": theory.shortest_paying_session(0, tier.write),
        }
    best = theory.best_scale()
    slow_weight = 1 - post()["fast_weight"]
    return ours | {
        "most_saved": 1 - theory.cost_ratio(0, FIVE_MINUTES.write),
        "break_even_ratio": ours["break_even_1h"] / ours["break_even_5m"],
        "shortest_half": theory.shortest_paying_session(0.5, FIVE_MINUTES.write),
        "single_digits": theory.miss_probability(1, 0.2, 1, 1e-3),
        "lifetime_difference": ONE_HOUR.lifetime - FIVE_MINUTES.lifetime,
        "crossover": theory.crossover_scale(),
        "best_scale": best,
        "n_min_constant": theory.requests_for_longer_tier(1, best) - 1,
        "n_min": np.ceil(theory.requests_for_longer_tier(slow_weight, best)),
        "t_max": gaps.T_MAX,
    }


def measured(study: Study) -> dict[str, float]:
    """What the post measured, and what its claims rest on.

    Whatever the data cannot show is left out.
    """
    values: dict[str, float] = {"sessions": study.sessions}
    for measure in (_of_gaps, _of_fits, _of_tokens):
        with suppress(TooLittleData):
            # Values that come before an error are kept.
            values.update(measure(study))
    return values


def _of_gaps(study: Study) -> Values:
    for name, value in vars(study.summary).items():
        yield name.removeprefix("share_"), value
    yield "near_cutoff", study.gaps["gap"].between(*NEAR_CUTOFF).mean()
    yield "tail_bend_low", diagnostics.tail(study.gaps).bend_low


def _of_fits(study: Study) -> Values:
    fit = study.fit(EXPONENTIAL)
    yield "fast_weight", fit.weights[0]
    yield "slow_scale", fit.scales[1]
    yield "fitted_over_5m", float(fit.survival(FIVE_MINUTES.lifetime))
    rival = mixtures.fit(study.gaps, LOGNORMAL, strict=False)
    yield "lognormal_gain", (rival.log_likelihood() - fit.log_likelihood()) / fit.size
    short, long = (mixtures.fit(study.gaps, EXPONENTIAL, 2, cut) for cut in NEAR_CUTOFF)
    yield "cutoff_growth", long.scales[1] / short.scales[1]


def _of_tokens(study: Study) -> Values:
    if not study.has_tokens:
        return
    rates = study.rates["value"]
    yield "m", rates["m"]
    yield "structural", rates["structural"]
    yield "saved", 1 - rates["f"]
    yield "missed", rates["requests_missed"]
    yield "covariance", misses.pool(misses.decompose(study.turns))["covariance"]
    bands = expiry.hits_by_gap(study.turns, LATE_GAP)
    late = bands[(bands["tier"] == "5m") & (bands["from"] == LATE_GAP[0])]
    if late["gaps"].sum() >= MIN_LATE_GAPS and study.turns["read"].any():
        yield "late_hits", late["value"].item()
        yield "late_gaps", late["gaps"].item()
    replayed = study.two_tiers()
    if replayed.on_sale:
        for tier in ("5m", "1h"):
            yield f"f_{tier}", replayed.table["f_value"][tier]


def spelt(value: float, unit: str) -> str:
    """A value in one of the units of `post.csv`."""
    if unit == "share":
        return formatting.percent(value, 2)
    if unit == "seconds":
        return formatting.duration(value)
    return formatting.count(value) if unit == "count" else formatting.number(value)


def table(measurements: dict[str, float]) -> pd.DataFrame:
    """The post's numbers beside `ours`, and whether each `holds` to its rounding.

    Ours are derived, or `measured`.
    """
    rows = published("post").set_index("key")
    rows = rows.assign(ours=pd.Series(derived() | measurements, dtype=float))
    rows["spelt"] = list(map(spelt, rows["ours"], rows["unit"]))
    return rows.assign(holds=(rows["ours"] - rows["value"]).abs() <= rows["rounding"])
