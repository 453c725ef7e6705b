"""The archive as a file: plain Parquet, with the people in its metadata."""

import filecmp
import os
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa

from cachegap.errors import InputError
from cachegap.formatting import short
from cachegap.schema import (
    AGENTS,
    ARCHIVE_KEY,
    ARCHIVE_VERSION,
    COLUMNS,
    FLAGS,
    LABELS,
    TEXTS,
)
from cachegap.table import pseudonyms

PEOPLE_KEY = b"cachegap.people"
OLD_OWNER_KEY = b"cachegap.owner"
MAX_ROWS = 200_000_000  # a few bytes can claim more rows than any memory holds
ROW_GROUP = 1 << 20


class People(msgspec.Struct):
    """`names` is described in `table.people`."""

    names: dict[str, str] = {}
    owner: str = ""  # the id under which logs were last filed
    places: dict[str, str] = {}  # whose logs lie where, by a hash of the place

    def name(self, person: str) -> str:
        return self.names.get(person, person)


def is_archive(path: Path) -> bool:
    """Any file may be asked about. A damaged Parquet file raises an `InputError`."""
    import pyarrow.parquet as pq  # slow to import, and most commands do not need it

    if not path.is_file():
        return False
    with _reading(path) as file:
        is_parquet = file.read(4) == b"PAR1"
        return is_parquet and ARCHIVE_KEY in (pq.read_metadata(file).metadata or {})


def read(path: Path) -> pd.DataFrame | None:
    """The rows of an archive, with its `People` in `attrs`. None for another file."""
    import pyarrow.parquet as pq

    if not is_archive(path):
        return None
    with _reading(path) as file:
        footer = pq.read_metadata(file)
        marks = footer.metadata or {}
        version = _version(path, marks[ARCHIVE_KEY], footer.num_rows)
        texts = set(TEXTS).intersection(footer.schema.names)
        table = pq.ParquetFile(
            file, read_dictionary=list(texts), page_checksum_verification=True
        ).read()
        table.validate(full=True)
        _check(table, footer.num_rows)
        rows = table.replace_schema_metadata().to_pandas(split_blocks=True)
        people = msgspec.json.decode(marks.get(PEOPLE_KEY, b"{}"), type=People)
        if version < ARCHIVE_VERSION:
            owner = marks.get(OLD_OWNER_KEY, b"").decode()
            rows, people = _upgraded(rows, version, owner)
        rows["model"] = pseudonyms.mapped(rows["model"], pseudonyms.with_listed_words)
    rows["format"] = pd.Categorical.from_codes(
        np.zeros(len(rows), int), pd.Index(["archive"])
    )
    rows.attrs = msgspec.structs.asdict(people)
    return rows


@contextmanager
def _reading(path: Path) -> Iterator[BinaryIO]:
    try:
        with open(path, "rb") as file:
            yield file
    except InputError:
        raise
    except PermissionError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    except (pa.ArrowException, OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{path} cannot be read: it is damaged or cut short ({short(error)})."
            " Restore it from a backup."
        ) from None


def _version(path: Path, mark: bytes, rows: int) -> int:
    if int(mark) > ARCHIVE_VERSION:
        raise InputError(
            f"{path} is an archive of format version {int(mark)}, and this cachegap"
            f" reads up to version {ARCHIVE_VERSION}. Upgrade cachegap."
        )
    if rows > MAX_ROWS:
        raise InputError(
            f"{path} has more than {MAX_ROWS:,} rows. Filter it first, with DuckDB."
        )
    return int(mark)


def _check(table: pa.Table, length: int) -> None:
    """The footer has no checksum, so damage can rename a column or drop rows."""
    known = {*COLUMNS, *LABELS, "sums", "record", "synthetic"}
    if not known.issuperset(table.column_names) or len(table) != length:
        raise ValueError("its footer does not describe an archive")


def _upgraded(
    rows: pd.DataFrame, version: int, owner: str
) -> tuple[pd.DataFrame, People]:
    """Older formats had other ids for some requests, and names in their rows."""
    rows = rows.assign(**{flag: False for flag in FLAGS if flag not in rows})
    has_agents_id = rows["tool"].isin(AGENTS) & ~rows["weak_id"] & ~rows["secondhand"]
    rows["stale"] |= ~has_agents_id | (version == 1)

    # A person's first request stays the same as their archive grows.
    first = (
        rows[rows["named"]]
        .sort_values(["time", "request"])
        .drop_duplicates("contributor")
    )
    ids = {
        name: pseudonyms.pseudonym(str(request), "p")
        for name, request in zip(first["contributor"], first["request"], strict=True)
    }
    rows["contributor"] = pseudonyms.mapped(
        rows["contributor"], lambda name: ids.get(name, name)
    )
    owners = {pseudonyms.pseudonym(name): person for name, person in ids.items()}
    names = {person: name for name, person in ids.items()}
    return rows, People(names, owners.get(owner, owner))


def write(path: Path, rows: pd.DataFrame, people: People) -> None:
    """Replaces the archive whole or not at all. The caller holds its lock."""
    import pyarrow.parquet as pq

    table = pa.Table.from_pandas(rows, preserve_index=False)
    marks = {
        ARCHIVE_KEY: str(ARCHIVE_VERSION),
        PEOPLE_KEY: msgspec.json.encode(people, order="sorted"),
    }
    # Plain text columns, which every Parquet reader takes.
    fields = [
        field.with_type(pa.string()) if pa.types.is_dictionary(field.type) else field
        for field in table.schema
    ]
    schema = pa.schema(fields, marks)

    # One name will do under the lock, and the next run clears what a killed one left.
    draft = path.with_name(f".{path.name}.draft")
    try:
        draft.unlink(missing_ok=True)
        with draft.open("xb") as file:
            if path.exists():
                shutil.copymode(path, draft)
            with pq.ParquetWriter(
                file, schema, compression="zstd", write_page_checksum=True
            ) as writer:
                for first in range(0, len(table), ROW_GROUP):
                    writer.write_table(table.slice(first, ROW_GROUP).cast(schema))
            file.flush()
            _flush_to_disk(file.fileno())
        if not (path.exists() and filecmp.cmp(draft, path, shallow=False)):
            _replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def _flush_to_disk(descriptor: int) -> None:
    os.fsync(descriptor)
    if sys.platform == "darwin":  # where fsync stops at the drive's own cache
        import fcntl

        with suppress(OSError):  # network volumes have no such call
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)


def _replace(draft: Path, path: Path) -> None:
    """Windows refuses while a reader or a virus scanner has the file open."""
    for pause in (0.05, 0.2, 0.5, 1, 2):
        with suppress(PermissionError):
            return os.replace(draft, path)
        time.sleep(pause)
    return os.replace(draft, path)
