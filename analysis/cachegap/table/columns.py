"""The table while it is assembled: plain arrays, in which a text is its place in the sorted names."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cachegap.arrays import firsts
from cachegap.table.hashing import HASHED_BYTES, hash_texts

Columns = dict[str, np.ndarray]


def total(columns: Columns, names: tuple[str, ...], rows: np.ndarray) -> np.ndarray:
    """The sum of some columns in `rows`. An absent column counts as zero."""
    return sum(
        (columns[name][rows] for name in names if name in columns),
        np.zeros(len(rows), np.int64),
    )


def flag(columns: Columns, name: str) -> np.ndarray:
    """Where a column is present and not zero."""
    return (
        columns[name] > 0
        if name in columns
        else np.zeros(len(columns["request"]), bool)
    )


def overwrite(
    columns: Columns, name: str, rows: np.ndarray, values: np.ndarray
) -> None:
    """Changes a copy, since the array may be the caller's."""
    columns[name] = columns[name].copy()
    columns[name][rows] = values


def in_runs(values: np.ndarray, is_first: np.ndarray, combine: np.ufunc) -> np.ndarray:
    """For each row, `combine` over the run of rows that it is in."""
    return combine.reduceat(values, np.flatnonzero(is_first))[np.cumsum(is_first) - 1]


def least_in_runs(run: np.ndarray, *keys: np.ndarray) -> np.ndarray:
    """For each row, the position of its run's least row by `keys`. `run` must be sorted."""
    is_first = firsts(run)
    return np.lexsort([*reversed(keys), run])[is_first][np.cumsum(is_first) - 1]


def encoded(texts: pa.ChunkedArray) -> pa.DictionaryArray:
    """As `dictionary_encode`, in a third of its time when there are a million different texts."""
    if pa.types.is_dictionary(texts.type):
        return texts.combine_chunks()
    texts = texts.cast(pa.large_string())
    if (
        pc.max(pc.binary_length(texts)).as_py() or 0
    ) > HASHED_BYTES:  # the hash would not tell them apart
        return texts.combine_chunks().dictionary_encode()
    codes = pd.factorize(hash_texts(texts))[0]
    # Codes are given in order of appearance, so a text is new where their maximum rises.
    is_new = firsts(np.maximum.accumulate(codes))
    indices = pa.array(codes.astype(np.int32), mask=np.asarray(texts.is_null(), bool))
    return pa.DictionaryArray.from_arrays(
        indices, texts.filter(is_new).combine_chunks().fill_null("")
    )


def text_codes(column: pd.Series) -> tuple[np.ndarray, pa.Array]:
    """A column as positions in an array of texts, whose last item, a null, stands for missing values."""
    coded = encoded(
        pa.chunked_array(
            pa.array(column.astype("str") if column.dtype == object else column)
        )
    )
    texts = pa.concat_arrays(
        [coded.dictionary.cast(pa.large_string()), pa.nulls(1, pa.large_string())]
    )
    return coded.indices.cast(pa.int32()).fill_null(len(texts) - 1).to_numpy(), texts


def narrowed(values: np.ndarray) -> np.ndarray:
    """In the smallest signed type that fits, which halves the memory of a large table."""
    most = max(int(values.max(initial=0)), -int(values.min(initial=0)))
    return values.astype(np.min_scalar_type(-min(most + 1, 1 << 63)), copy=False)


def whole_numbers(column: pd.Series) -> np.ndarray:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "ib":
        return narrowed(column.to_numpy())
    return narrowed(column.to_numpy(np.float64, na_value=0).clip(-1, 2**62))
