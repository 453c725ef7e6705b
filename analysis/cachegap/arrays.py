"""Small array helpers that every layer uses."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]


def divide(top: Any, bottom: Any) -> Any:
    """NaN where `bottom` is zero."""
    return top / np.where(bottom == 0, np.nan, bottom)


def firsts(ordered: np.ndarray) -> Mask:
    """True where a run of equal values starts."""
    return np.r_[True, ordered[1:] != ordered[:-1]][: len(ordered)]


def repeated(values: np.ndarray) -> np.ndarray:
    """The positions of values that occur more than once, equal ones side by side."""
    ordered = np.sort(values)
    same = ordered[1:] == ordered[:-1]
    if not same.any():
        return np.zeros(0, np.intp)
    return np.argsort(values)[np.r_[same, False] | np.r_[False, same]]


def microseconds(column: pd.Series) -> NDArray[np.int64]:
    """Times since 1970 in UTC. A missing time is the smallest int64, as in NumPy."""
    if not isinstance(column.dtype, pd.DatetimeTZDtype):
        column = pd.to_datetime(column, utc=True, format="ISO8601")
    return column.to_numpy("datetime64[us]").view(np.int64)


def earlier_and_later(sessions: int) -> tuple[slice, slice]:
    """The first half of the sessions, to learn on, and the rest, to test on."""
    return slice(sessions // 2), slice(sessions // 2, None)
