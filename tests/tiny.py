"""Request tables small enough to bill by hand."""

import pandas as pd

from cachegap.billing.turns import Turns
from cachegap.table import combine

START = pd.Timestamp("2026-09-15", tz="UTC")


def data(*rows, **common):
    """Each row is a dict with `at`, in seconds from START."""
    table = pd.DataFrame(
        [{"model": "claude-opus-4-8", "reset": False} | common | row for row in rows]
    )
    return combine(
        [table.assign(time=START + pd.to_timedelta(table.pop("at"), unit="s"))]
    )


def turns(*rows, **common):
    return Turns.of(data(*rows, **common).requests)
