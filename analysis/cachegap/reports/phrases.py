"""Phrases that several reports share."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import pandas as pd

from cachegap import formatting, gaps
from cachegap.billing import prices
from cachegap.table.pseudonyms import public_model

if TYPE_CHECKING:
    from cachegap.table import Data

LIST_PRICES = "Dollars are API list prices, which a subscriber does not pay directly."
RUNS = (
    f"The data has one session or names none, so runs of {gaps.RUN_GAPS} gaps stand in"
    " for sessions."
)
MAX_NAMED = 20


def cost(dollars: float, unpriced_tokens: float = 0) -> str:
    if pd.isna(dollars):
        return "unpriced"
    return formatting.dollars(dollars) + (" + unpriced" if unpriced_tokens else "")


def some(names: list[str]) -> str:
    rest = [f"{len(names) - MAX_NAMED:,} more"] if len(names) > MAX_NAMED else []
    return formatting.listing(
        [formatting.short(name, 120) for name in names[:MAX_NAMED]] + rest
    )


def unused_prices(data: Data, overrides: prices.Overrides) -> list[str]:
    models = {
        *data.requests["model"].cat.categories,
        *data.totals["model"].cat.categories,
    }
    unmatched = prices.unused(overrides, models) if overrides else []
    # A private model's row is there twice: under its name, and under that name's hash.
    hashes = {public_model(name) for name in overrides if public_model(name) != name}
    matched = {public_model(name) for name in overrides if name not in unmatched}
    unused = [
        name
        for name in unmatched
        if name not in hashes and public_model(name) not in matched
    ]
    if unused and data.shareable:
        return [
            f"The price file has {formatting.count(len(unused), 'row')} for models not"
            " in the data."
        ]
    return (
        [f"The price file names models that are not in the data: {some(unused)}."]
        if unused
        else []
    )


def intervals(
    table: pd.DataFrame,
    spell: Callable[[float], str] = formatting.percent,
    prefix: str = "",
) -> list[str]:
    """The columns `low` and `high`, spelt out."""
    return [
        formatting.interval(low, high, spell)
        for low, high in table[[f"{prefix}low", f"{prefix}high"]].to_numpy()
    ]
