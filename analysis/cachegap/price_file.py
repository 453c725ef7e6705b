"""Reads a user's own prices."""

from pathlib import Path

from cachegap.billing.listing import Offer, listings
from cachegap.billing.models import plain_name
from cachegap.billing.prices import STANDARD, Overrides
from cachegap.errors import InputError
from cachegap.table.pseudonyms import model_name

ALIASES = {
    "cache_read": "read",
    "cached_input": "read",
    "cached": "read",
    "write": "write_5m",
    "cache_write": "write_5m",
}
# Dollars per million input tokens. Less than this is a price per token: even a model
# at $600 a million costs only $0.0006 a token.
LEAST_PRICE = 0.001
# A price per thousand tokens is about 0.001 of the list's. No discount comes near it.
LEAST_SHARE_OF_LIST = 0.002


def read_overrides(path: Path | None) -> Overrides:
    """A price file: one row per model, in dollars per million tokens."""
    if path is None:
        return {}
    from cachegap.sources.tables import read_columns

    rows = read_columns(path, text=("model",), numbers=tuple(STANDARD), aliases=ALIASES)
    if rows.reindex(columns=["model", "input"]).isna().any(axis=None) or rows.empty:
        raise InputError(
            f"{path.name}: every row of a price file needs a model and an input price."
        )
    overrides: Overrides = {}
    for _, row in rows.iterrows():
        model = plain_name(model_name(row["model"]))
        rates = row.drop("model").dropna().to_dict()
        if model in overrides:
            raise InputError(f"{path.name}: {model} is listed twice.")
        if min(rates.values()) < 0:
            raise InputError(f"{path.name}: {model} has a negative price.")
        if 0 < rates["input"] < _least_price(model):
            raise InputError(
                f"{path.name}: is {rates['input']:g} the price of one token of {model},"
                " or of a thousand? Prices must be in dollars per million tokens, so"
                " multiply them by 1,000,000 or by 1,000."
            )
        overrides[model] = {str(kind): float(rate) for kind, rate in rates.items()}
    return overrides


def _least_price(model: str) -> float:
    """The lowest input price that can be meant as dollars per million tokens."""
    (listing,) = listings([Offer(model)])
    listed = min(rates.get("input", 0.0) for rates in listing.cards())
    return max(LEAST_PRICE, LEAST_SHARE_OF_LIST * listed)
