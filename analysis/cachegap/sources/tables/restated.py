"""Rows that only repeat what others were billed for."""

import numpy as np
import pandas as pd
import pyarrow as pa

from cachegap.sources.tables.fields import Fields
from cachegap.sources.tables.sheet import Rows, first_filled
from cachegap.sources.tables.tokens import total_input

_ALL_MODELS = r"(?i)^(grand |sub)?total$|^all models$"  # as a pivot table has them


def rows(fields: Fields, read: Rows) -> np.ndarray:
    is_repeat = np.zeros(len(fields.sheet), bool)
    if fields["span"] and fields["parent"]:  # a parent that adds up its children
        context = total_input(read)
        spans, parents = (_texts(fields, role) for role in ("span", "parent"))
        below = pd.Series(context, parents.index).groupby(parents).sum()
        is_repeat |= (spans.map(below) == context).to_numpy()
    if fields["event"] and "tool" in read:  # Gemini CLI logs each call a second time
        is_agents = np.asarray(read["tool"].is_valid())
        calls = pd.MultiIndex.from_arrays(
            [_texts(fields, "session"), total_input(read)]
        )
        is_repeat |= calls.isin(calls[is_agents]) & ~is_agents
    for column in fields["model"][:1]:
        is_repeat |= column.matches(_ALL_MODELS)
    return is_repeat


def _texts(fields: Fields, role: str) -> pd.Series:
    columns = fields[role]
    texts = first_filled(columns) if columns else pa.nulls(len(fields.sheet))
    return texts.cast(pa.string()).to_pandas()
