"""`cachegap fit`."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from cachegap import formatting, gaps, mixtures
from cachegap.errors import TooLittleData
from cachegap.formatting import duration
from cachegap.mixtures.fitting import LIFETIMES, describe
from cachegap.reports import output
from cachegap.table import Data


def show(
    data: Data,
    families: list[str],
    components: int,
    t_max: str,
    intervals: bool,
    as_json: bool,
) -> None:
    """Print the gaps' summary, and each family's fit or the reason that
    there is none.
    """
    table, limit = gaps.measure(data), gaps.cutoff(t_max)
    summary = gaps.summarise(table)
    fits: dict[str, mixtures.Fit | None] = {}
    refusals = []
    for name in map(str.lower, families):
        try:
            fits[name] = mixtures.fit(table, name, components, limit)
        except TooLittleData as reason:
            fits[name] = None
            refusals.append(f"No {components}-component {name}. {reason}")
    if as_json:
        found = {
            f"double_{name}".replace("-", "_"): fit and _as_json(fit, intervals)
            for name, fit in fits.items()
        }
        settings = {"t_max": limit, "components": components, "notes": refusals}
        output.as_json(vars(summary) | found | settings, data)
        return
    lead = (
        f"{formatting.count(summary.gaps, 'gap')}, {summary.zero_gaps:,} of them zero. "
        f"Median {duration(summary.median)}, 95th percentile {duration(summary.p95)}, "
        f"longest {duration(summary.longest)}."
    )
    columns = {
        "measured": spelt(
            pd.Series(
                {"over_5m": summary.share_over_5m, "over_1h": summary.share_over_1h}
            )
        )
    }
    for name, fit in fits.items():
        if fit:
            columns[name] = spelt(
                fit.intervals() if intervals else pd.Series(describe(fit))
            )
    rows = max(columns.values(), key=len).index
    cells = pd.DataFrame(columns).loc[rows].fillna("").reset_index(names="")
    scales = [
        f"the {name}'s {fit.family.scale_is}" for name, fit in fits.items() if fit
    ]
    window = (
        f"use the gaps up to {duration(limit)}"
        if np.isfinite(limit)
        else "have no cut-off"
    )
    legend = (
        f"The fits {window}. A scale is {formatting.listing(scales)}." if scales else ""
    )
    output.show(
        output.prose(lead),
        output.table(cells),
        output.prose(legend, *refusals, *output.remarks(data)),
    )


def _as_json(fit: mixtures.Fit, intervals: bool) -> dict[str, Any]:
    found = {
        "weights": fit.weights,
        "medians" if fit.family.scale_is == "median" else "scales": fit.scales,
    }
    found |= {"sigmas": fit.widths} if fit.family.has_width else {}
    shares = dict(
        zip(("share_over_5m", "share_over_1h"), fit.survival(LIFETIMES), strict=True)
    )
    ranges = {"intervals": fit.intervals().to_dict("index")} if intervals else {}
    return found | shares | {"bic": fit.bic} | ranges


def spelt(estimates: "pd.DataFrame | pd.Series[float]") -> "pd.Series[str]":
    """A fit's estimates in words and units, each with its interval if it has `low` and
    `high`.
    """
    spellings: dict[str, Callable[[float], str]] = {
        "weight": formatting.percent,
        "scale": duration,
        "sigma": "{:.2f}".format,
    }
    cells = {}
    for key, (value, *ends) in pd.DataFrame(estimates).iterrows():
        spell = spellings.get(
            str(key).split("_")[-1], lambda share: formatting.percent(share, 2)
        )
        name = (
            str(key).replace("_5m", " 5 min").replace("_1h", " 1 h").replace("_", " ")
        )
        cells[name] = spell(value) + (
            f" ({formatting.interval(ends[0], ends[1], spell)})"
            if np.isfinite(ends).any()
            else ""
        )
    return pd.Series(cells)
