"""What tells a row from the others: its id, and a hash of its cells as written."""

from contextlib import suppress

import numpy as np
import pyarrow as pa

from cachegap.sources.tables.cells import floats
from cachegap.sources.tables.fields import Fields
from cachegap.sources.tables.sheet import Column, Rows, Sheet
from cachegap.table.hashing import fingerprint, hash_texts


def read(fields: Fields) -> Rows:
    if not is_saved_by_us(fields):
        logged = {"request": fields.text("request")} if fields["request"] else {}
        return logged | {"record": _records(fields.sheet)}
    request = _hashes(fields["request"][0])
    if request is None:
        stale = fields.sheet.all_rows()
        return {"stale": stale, "record": _records(fields.sheet)}
    record = _hashes(fields["record"][0]) if fields["record"] else None
    return {"request": request, "record": record or np.zeros(len(request), np.uint64)}


def is_saved_by_us(fields: Fields) -> bool:
    """Whether this is a table of ours that another program saved again."""
    column = fields.first("request")
    if not column or column.key != "request":
        return False
    # Other programs' numbers fit a signed integer. Half of all hashes do not.
    least = 2**32 if "write_unknown" in fields.sheet.by_key else 2**63
    largest = floats(column.text.drop_null()[:100]).max(initial=0)
    return column.cells.type == pa.uint64() or least <= largest <= 2**64


def _hashes(column: Column) -> pa.Array | None:
    """None if a spreadsheet has rounded them, to 15 digits or to 53 bits."""
    with suppress(pa.ArrowInvalid):
        hashes = column.cells.cast(pa.uint64()).fill_null(0)
        large = np.asarray(hashes)[np.asarray(hashes) >= 2**60]
        if not len(large) or ((large % 100 != 0) & (large % 256 != 0)).any():
            return hashes
    return None


def _records(sheet: Sheet) -> np.ndarray:
    """No reading option changes these, so an archive knows a row that it has."""
    columns = zip(sheet.headers, map(_as_numbers, sheet.arrays), strict=True)
    return fingerprint(columns, len(sheet))


def _as_numbers(cells: pa.Array) -> np.ndarray:
    if pa.types.is_primitive(cells.type) and cells.type != pa.null():
        return np.nan_to_num(np.asarray(cells).astype(np.float64))
    return hash_texts(cells.cast(pa.string()).fill_null(""))
