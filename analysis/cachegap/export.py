"""Tables as CSV that is the same on every run and inert in a spreadsheet."""

import re

import pandas as pd

from cachegap.formatting import printable

FORMULA_STARTS = ("=", "+", "-", "@")
SIGNED_NUMBER = re.compile(r"[-+][0-9.,]+%?")


def _inert(cell: object) -> object:
    """Quote text that a spreadsheet would take for a formula."""
    if not isinstance(cell, str) or SIGNED_NUMBER.fullmatch(cell):
        return cell
    quote = "'" if cell.lstrip().startswith(FORMULA_STARTS) else ""
    return quote + printable(cell)


def to_csv(frame: pd.DataFrame, digits: int = 7) -> str:
    """The table as CSV, with floats rounded so that noise does not change the file."""
    safe = frame.copy()
    for name in frame.select_dtypes(exclude=["number", "bool"]):
        safe[name] = safe[name].astype(object).map(_inert)
    return safe.rename(columns=_inert).to_csv(
        index=False, float_format=f"%.{digits}g", lineterminator="\n"
    )
