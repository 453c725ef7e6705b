"""Any file or DataFrame as a sheet. The container shows in the first bytes."""

import csv
import io
import json
import re
from codecs import iterdecode
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

import pandas as pd
import pyarrow as pa

from cachegap.errors import InputError, NoData
from cachegap.schema import SYNTHETIC_KEY, TEXT_DEFAULTS, ReadOptions
from cachegap.sources import unpacking
from cachegap.sources.tables import delimited, json_files, records
from cachegap.sources.tables.grid import IsKnown, trimmed
from cachegap.sources.tables.sheet import Sheet

MAX_TEXT = 4 << 30
MAX_RECORD = 128 << 20
MAX_ROWS = 100_000_000
_JSON_START = re.compile(r"""\s*[\[{]\s*([\[{\]}"-]|[\d.e]+\s*[,\]])""")
_LINE_OF_JSON = re.compile(rf'^({json_files.LOGGER})?\{{\s*"', re.MULTILINE)


@contextmanager
def readable(path: Path) -> Iterator[None]:
    """Turns what the libraries raise for a damaged file into an `InputError`."""
    damaged = (*unpacking.UNREADABLE, unpacking.TooLarge, UnicodeError, csv.Error)
    try:
        yield
    except RecursionError:
        raise InputError(f"{path} is nested too deeply to be a table.") from None
    except (*damaged, pa.ArrowException) as error:
        reason = getattr(error, "strerror", None) or str(error).strip()[:200]
        raise InputError(f"{path} cannot be read: {reason}") from None


def open_file(path: Path, options: ReadOptions, is_known: IsKnown) -> Sheet:
    chunks = unpacking.chunks(path)
    start = next(chunks, b"")
    if start.startswith(bytes(4)):  # rotation leaves zeros in place of what it moved
        unpadded = (chunk.lstrip(b"\0") for chunk in chain([start], chunks))
        start = next(filter(None, unpadded), b"")
    if start.startswith(b"PAR1"):
        return records.unnested(_parquet(path, options))
    if start.startswith(b"PK\3\4"):
        from cachegap.sources.tables import workbook  # which most files do not need

        return records.unnested(workbook.read(path, options, is_known))
    # By its byte-order mark. Other bytes that are not UTF-8 stay apart, as \xe9.
    encoding = json.detect_encoding(start[:4])
    pieces = iterdecode(chain([start], chunks), encoding, "backslashreplace")
    head = next(pieces, "")
    text = chain([head], pieces)
    if re.search("[\x01-\x08]", head[:1000]):
        raise NoData(f"{path} is not text, Parquet or an xlsx workbook.")
    if _JSON_START.match(head) or _LINE_OF_JSON.search(head[:10_000]):
        return json_files.read(path, _lines(path, text), options, is_known)
    data = bytearray()
    for piece in text:
        data += piece.encode()
        if len(data) > MAX_TEXT:
            raise InputError(
                f"{path} has over {MAX_TEXT >> 30} GB of text. Use Parquet."
            )
    return records.unnested(delimited.read(path, bytes(data), options, is_known))


def _lines(path: Path, text: Iterator[str]) -> Iterator[str]:
    rest = io.StringIO()  # the line that is not over yet
    for piece in text:
        start = 0
        while end := piece.find("\n", start) + 1:
            line, start = piece[start:end], end
            if rest.tell():
                line, rest = rest.getvalue() + line, io.StringIO()
            yield line
        rest.write(piece[start:])
        if rest.tell() > MAX_RECORD:
            raise InputError(
                f"{path} has a line longer than {MAX_RECORD >> 20} MB. Save it with "
                "one record on each line, as `jq -c '.[]'` does."
            )
    yield rest.getvalue()


def _parquet(path: Path, options: ReadOptions) -> Sheet:
    import pyarrow.parquet as pq  # slow to import

    footer = pq.read_metadata(path)
    if footer.num_rows > MAX_ROWS:
        raise InputError(f"{path} has over {MAX_ROWS:,} rows. Filter it with DuckDB.")
    headers = footer.schema.to_arrow_schema().names
    repetitive = [name for name in TEXT_DEFAULTS if name in headers]
    with pq.ParquetFile(
        path, read_dictionary=repetitive, page_checksum_verification=True
    ) as file:
        # One column at a time, to keep the peak of memory low.
        arrays = [file.read([name]).column(0).combine_chunks() for name in headers]
    for cells in arrays:
        cells.validate(full=True)
    mark = (footer.metadata or {}).get(SYNTHETIC_KEY, b"0").lower()
    is_synthetic = mark not in (b"0", b"false")
    arrays = list(map(trimmed, arrays))
    return Sheet(path, options, headers, arrays, synthetic=is_synthetic)


def open_frame(path: Path, frame: pd.DataFrame, options: ReadOptions) -> Sheet:
    if set(frame.index.names) - {None, *frame.columns}:
        frame = frame.reset_index(allow_duplicates=True)

    def cells(values: pd.Series) -> pa.Array:
        if values.dtype != object:
            return pa.chunked_array(pa.array(values)).combine_chunks()
        return records.to_array(values.where(values.notna(), None).tolist(), options)

    arrays = [trimmed(cells(values)) for _, values in frame.items()]
    return records.unnested(Sheet(path, options, list(map(str, frame)), arrays))
