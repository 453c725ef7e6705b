"""Opening a file by what it holds, within the limits on size."""

import csv
import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa

from cachegap.errors import InputError
from cachegap.schema import (
    ARCHIVE_KEY,
    ARCHIVE_VERSION,
    SYNTHETIC_KEY,
    TEXT_DEFAULTS,
    TEXT_LABELS,
    ReadOptions,
)
from cachegap.sources import Refusal, unpacking
from cachegap.sources.tables.delimited import MAX_LINE, read_delimited
from cachegap.sources.tables.headers import role_of
from cachegap.sources.tables.records import read_json
from cachegap.sources.tables.sheet import Cells, IsKnown, Sheet

MAX_TEXT = 4 << 30
MAX_ROWS = 100_000_000
_FEW_VALUES = {*TEXT_DEFAULTS, *TEXT_LABELS} - {"session", "hash_ids"}


@contextmanager
def readable(path: Path) -> Iterator[None]:
    """Turns what the libraries raise for a damaged file into an `InputError`."""
    try:
        yield
    except RecursionError:
        raise InputError(f"{path} is nested too deeply to be a table.") from None
    except (
        *unpacking.UNREADABLE,
        unpacking.TooLarge,
        UnicodeError,
        csv.Error,
        pa.ArrowException,
    ) as error:
        reason = getattr(error, "strerror", None) or str(error).strip()[:200]
        raise InputError(f"{path} cannot be read: {reason}") from None


def open_sheet(path: Path, options: ReadOptions, is_known: IsKnown) -> Sheet:
    with path.open("rb") as file:
        magic = file.read(4)
    if magic == b"PAR1":
        return _read_parquet(path)
    if magic == b"PK\3\4":
        from cachegap.sources.tables.workbook import read_workbook

        return read_workbook(
            path,
            min(MAX_TEXT, unpacking.most_unpacked(path.stat().st_size)),
            options,
            is_known,
        )
    return read_text(path, lambda: utf8(path), options, is_known)


def read_text(
    path: Path, load: Callable[[], bytes], options: ReadOptions, is_known: IsKnown
) -> Sheet:
    """`load` gives the text as UTF-8. It is called again to find a line, so the text need not be kept."""
    data, is_json = (
        load(),
        {".json", ".jsonl", ".ndjson"} & set(map(str.lower, path.suffixes)),
    )
    if re.match(rb"\s*[\[{]\s*[\[{\]}\"\d-]", data) or (
        is_json and re.match(rb"\s*[/`]", data)
    ):
        return read_json(path, data, options, is_known)
    _check_lines(path, data)
    return read_delimited(path, data, load, options, is_known)


def utf8(path: Path) -> bytes:
    data = bytearray()
    for block in unpacking.chunks(path):
        data += block
        if len(data) > MAX_TEXT:
            raise Refusal(
                f"{path} holds more than {MAX_TEXT >> 30} GB of text. Save it as"
                " Parquet."
            )
    # By its byte-order mark. Other bytes that are not UTF-8 stay apart, as \xe9.
    text = data.decode(json.detect_encoding(bytes(data[:4])), "backslashreplace")
    del data
    if re.search("[\x01-\x08]", text[:1000]):
        raise InputError(f"{path} is not text, Parquet or an xlsx workbook.")
    return text.encode()


def _check_lines(path: Path, data: bytes) -> None:
    start = 0
    while len(data) - start > MAX_LINE:
        end = max(
            data.rfind(newline, start, start + MAX_LINE) for newline in (b"\n", b"\r")
        )
        if end < 0:
            line = data.count(b"\n", 0, start) + 1
            raise InputError(f"{path}, line {line}: longer than {MAX_LINE >> 20} MB.")
        start = end + 1


def _read_parquet(path: Path) -> Sheet:
    import pyarrow.parquet as pq  # slow to import, and most files do not need it

    footer = pq.read_metadata(path)
    marks = footer.metadata or {}
    version = marks.get(ARCHIVE_KEY, b"1")
    if not version.isdigit() or int(version[:9]) > ARCHIVE_VERSION:
        raise Refusal(
            f"{path} is an archive of format version"
            f" {version[:9].decode(errors='replace')}, and this cachegap reads up to"
            f" version {ARCHIVE_VERSION}. Upgrade cachegap."
        )
    if footer.num_rows > MAX_ROWS:
        raise Refusal(
            f"{path} has more than {MAX_ROWS:,} rows. Filter it first, with DuckDB or"
            " Spark."
        )
    headers = footer.schema.to_arrow_schema().names
    coded = [
        name
        for name in footer.schema.names
        if name in headers and role_of(name) in _FEW_VALUES
    ]

    def column(index: int) -> Cells:
        # One column at a time, to keep the peak low; and never left open, or Windows could not replace it.
        with pq.ParquetFile(
            path, read_dictionary=coded, page_checksum_verification=True
        ) as file:
            if not file.metadata.equals(footer):
                raise InputError(f"{path} changed while it was being read. Try again.")
            cells = file.read([headers[index]]).column(0)
        cells.validate(full=True)
        return cells

    is_synthetic = marks.get(SYNTHETIC_KEY, b"0").lower() not in (b"0", b"false")
    return Sheet(path, headers, column, synthetic=is_synthetic)
