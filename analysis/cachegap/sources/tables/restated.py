"""Rows that only repeat what others were billed for."""

import numpy as np
import pandas as pd

from cachegap.sources.tables.fields import Fields
from cachegap.sources.tables.sheet import Rows
from cachegap.sources.tables.tokens import total_input

_SUM_OF_ALL = r"(?i)^(grand |sub)?total$|^all models$"  # as a pivot table has them


def rows(fields: Fields, read: Rows) -> np.ndarray:
    is_repeat = ~fields.sheet.all_rows()
    if fields["span"] and fields["parent"]:  # a parent that adds up its children
        context = total_input(read)
        spans, parents = (fields.text(role).to_pandas() for role in ("span", "parent"))
        below = pd.Series(context).groupby(parents).sum()
        is_repeat |= (spans.map(below) == context).to_numpy()
    if fields["event"] and "tool" in read:  # Gemini CLI logs each call a second time
        is_agents = np.asarray(read["tool"].is_valid())
        sessions = fields.text("session").to_pandas()
        calls = pd.MultiIndex.from_arrays([sessions, total_input(read)])
        is_repeat |= calls.isin(calls[is_agents]) & ~is_agents
    for role in ("model", "project", "session", "contributor"):
        if column := fields.first(role):
            is_repeat |= column.matches(_SUM_OF_ALL)
    return is_repeat
