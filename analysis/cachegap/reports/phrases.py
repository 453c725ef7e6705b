"""Phrases that several reports share."""

from collections.abc import Callable

import pandas as pd

from cachegap import formatting, gaps
from cachegap.billing import prices
from cachegap.table import Data
from cachegap.table.pseudonyms import public_model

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
    """List the first names, and count the rest."""
    named = [formatting.short(name, 120) for name in names[:MAX_NAMED]]
    if len(names) > MAX_NAMED:
        named.append(f"{len(names) - MAX_NAMED:,} more")
    return formatting.listing(named)


def unused_prices(data: Data, overrides: prices.Overrides) -> list[str]:
    """A note on any rows of the price file that match no model in the data."""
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
    if not unused:
        return []
    if data.shareable:
        rows = formatting.count(len(unused), "row")
        return [f"The price file has {rows} for models not in the data."]
    return [f"The price file names models that are not in the data: {some(unused)}."]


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
