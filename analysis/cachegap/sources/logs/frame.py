"""The columns that logs gave, as one DataFrame."""

from collections.abc import Mapping
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from cachegap.schema import LABELS
from cachegap.sources.logs.reading import FIELDS, Reading

NUMBER_TYPES: dict[object, type] = {int: np.int64, bool: np.bool_, float | None: float}


def to_frame(readings: Mapping[int, Reading]) -> pd.DataFrame:
    """The requests of several logs, given by the number of each file."""
    logged = {name for reading in readings.values() for name in reading.columns}
    counts = np.array([reading.count for reading in readings.values()])
    columns: dict[str, Any] = {}
    for field in FIELDS:
        if field.name in LABELS and field.name not in logged:
            continue
        parts = [
            reading.columns.get(field.name, (field.default,))
            for reading in readings.values()
        ]
        lengths = np.array([len(part) for part in parts])
        # A value that is held once stands for all the requests of its log.
        repeats = np.repeat(counts // lengths, lengths)
        values = list(chain.from_iterable(parts))
        column: Any
        if field.name == "request":  # ids do not repeat, so categories gain nothing
            column = pd.array(values, "str")
        elif field.type in NUMBER_TYPES:
            column = np.array(values, NUMBER_TYPES[field.type])
        else:
            column = pa.array(values, pa.string()).dictionary_encode().to_pandas().array
        columns[field.name] = column.repeat(repeats)
    for name in ("time", "end"):
        microseconds = np.round(columns[name] * 1e6).astype("datetime64[us]")
        columns[name] = pd.DatetimeIndex(microseconds, tz="UTC")
    columns["secondhand"] = columns.pop("tokenless")
    columns["format"] = columns["tool"]
    columns["file"] = np.repeat(list(readings), counts)
    return pd.DataFrame(columns, copy=False)
