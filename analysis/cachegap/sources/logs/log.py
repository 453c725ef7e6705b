"""One log, read as typed records.

Torn lines are counted here, so readers only see whole records. A file that cannot be
read to its end raises one of `DAMAGED`.
"""

import os
import re
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from cachegap.sources import unpacking
from cachegap.sources.logs import damage
from cachegap.sources.logs.request import Record
from cachegap.sources.unpacking import MB

T = TypeVar("T")
R = TypeVar("R", bound=Record)

MAX_LINE = 128 * MB
# Objects and lists in one record. Each takes up to 100 bytes once decoded.
MAX_OBJECTS = 5_000_000
BLOCK = MB // 8  # stays in the processor's cache between being read and being decoded
SAMPLE_BLOCK = 4096
SAMPLE_RECORDS = 100
# SQLite's message about a damaged schema may itself fail to decode.
DAMAGED = (*unpacking.UNREADABLE, unpacking.TooLarge, sqlite3.Error, UnicodeDecodeError)

_INDENTED = re.compile(rb'(\xef\xbb\xbf)?\s*\[?[\[{]\s*\n[ \t]+["{]')
_UNDECODABLE = (ValueError, RecursionError, MemoryError)
_decoder: Callable[[type], msgspec.json.Decoder[Any]] = cache(
    partial(msgspec.json.Decoder, strict=False)
)


@dataclass
class Log:
    """JSON lines or documents (plain, gzip or zstd), a folder of those, or SQLite."""

    path: Path
    # Is shown each whole record that does not look like the agent's own, and its line.
    on_stranger: Callable[[dict[str, Any], bytes], None] = lambda record, line: None
    skipped: int = 0
    warnings: list[str] = field(default_factory=list)  # without the path
    cacheable: bool = True  # whether what was read depends on this file's bytes alone
    # The ids of requests that add up other logs, each with a key for those logs.
    sums_of_logs: dict[str, list[str]] = field(default_factory=dict)

    def warn(self, problem: str) -> None:
        if problem not in self.warnings:
            self.warnings.append(problem)

    def stem(self) -> str:
        """The file's name without its last ending, for a log that names no session."""
        return _as_text(self.path.stem)

    def folder_within(self, name: str) -> str | None:
        """The name of the log's folder, if the agent made that inside `name`.

        Any other folder's name may be private.
        """
        folder = self.path.absolute().parent
        return _as_text(folder.name) if folder.parent.name == name else None

    def sample(self) -> Iterator[dict[str, Any]]:
        """The first records, untyped, to recognise the agent by."""
        if self.is_database():
            yield {"sqlite": self.tables()}
            return
        blocks = self._blocks(SAMPLE_BLOCK)
        lines = chain.from_iterable(_split(*block) for block in blocks)
        records = chain.from_iterable(
            self._decode_line(line, dict) for line in islice(lines, SAMPLE_RECORDS)
        )
        yield from islice(records, SAMPLE_RECORDS)

    def records(self, kind: type[R]) -> Iterator[R]:
        """Every JSON record, as a `kind`."""
        return chain.from_iterable(
            self._decode_block(*block, kind) for block in self._blocks(BLOCK)
        )

    def convert(self, record: object, kind: type[T]) -> T | None:
        """An untyped record as a `kind`, or None, counted as skipped."""
        converted = damage.convert(record, kind)
        self.skipped += converted is None
        return converted

    def decode(self, text: object, kind: type[T]) -> T | None:
        """JSON text from a database as a `kind`, or None, counted as skipped."""
        line = text if isinstance(text, bytes) else str(text).encode()
        records = list(self._decode_line(line, kind))
        return records[0] if records else None

    def is_database(self) -> bool:
        if self.path.is_dir():
            return False
        with self.path.open("rb", buffering=0) as file:
            return file.read(16) == b"SQLite format 3\0"

    def tables(self) -> dict[str, list[str]]:
        """The tables of a SQLite file, with their columns."""
        # SQLite notices a missing page, but fills one that is cut short with zeros.
        (header,) = self.rows("PRAGMA page_size")
        if self.path.stat().st_size % header["page_size"]:
            raise EOFError("the database is cut short")
        # Ordinary tables only: a view or a virtual table could run for ever.
        names = "SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0"
        columns = "SELECT name FROM pragma_table_info(?)"
        return {
            table["name"]: [row["name"] for row in self.rows(columns, table["name"])]
            for table in self.rows(names)
        }

    def rows(self, query: str, *parameters: object) -> Iterator[dict[str, Any]]:
        """The result of a query, with the rows that are in the write-ahead log."""
        self.cacheable = False
        path = self.path.resolve()
        # SQLite wants to create a missing -wal file, which a read-only folder refuses.
        frozen = not (os.access(path.parent, os.W_OK) or os.path.exists(f"{path}-wal"))
        uri = f"{path.as_uri()}?mode=ro&immutable={frozen:d}"
        with closing(sqlite3.connect(uri, uri=True)) as database:
            database.text_factory = lambda text: text.decode(errors="replace")
            database.row_factory = sqlite3.Row
            database.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_LINE)
            yield from map(dict, database.execute(query, parameters))

    def _decode_block(
        self, block: bytes | memoryview, separator: bytes, kind: type[R]
    ) -> Iterable[R]:
        """In one call if the block is sound and all the agent's, as nearly all are."""
        with suppress(*_UNDECODABLE):
            records: list[R] = _decoder(kind).decode_lines(block)
            if all(map(kind.is_own, records)):
                return records
        return self._decode_lines(_split(block, separator), kind)

    def _decode_lines(self, lines: Iterable[bytes], kind: type[R]) -> Iterator[R]:
        for line in lines:
            is_own, skipped_before = True, self.skipped
            for record in self._decode_line(line, kind):
                is_own &= record.is_own()
                yield record
            # What is left of a torn line may look like anything.
            if not is_own and self.skipped == skipped_before:
                for stranger in self._decode_line(line, dict):
                    self.on_stranger(stranger, line)

    def _decode_line(self, line: bytes, kind: type[T]) -> Iterator[T]:
        try:
            whole = _decoder(kind).decode(line)
        except _UNDECODABLE:
            for record in damage.salvage(line):
                if (converted := self.convert(record, kind)) is not None:
                    yield converted
        else:
            yield whole

    def _blocks(self, size: int) -> Iterator[tuple[bytes | memoryview, bytes]]:
        """Runs of whole records, each with the bytes that separate its records."""
        paths = [self.path]
        if self.path.is_dir():
            self.cacheable = False
            paths = sorted(self.path.glob("*.json"))
        for path in paths:
            separator = b""
            pieces: list[bytes] = []  # of the record that runs on from chunk to chunk
            length = 0
            for chunk in unpacking.chunks(path, size):
                separator = separator or (b"\n{" if _INDENTED.match(chunk) else b"\n")
                first = chunk.find(separator)
                if length <= MAX_LINE:
                    pieces.append(chunk if first < 0 else chunk[:first])
                    length += len(pieces[-1])
                if first >= 0:
                    yield self._within_limits(pieces, length), separator
                    last = chunk.rfind(separator)
                    yield memoryview(chunk)[first:last], separator
                    pieces = [chunk[last + 1 :]]
                    length = len(pieces[0])
            yield self._within_limits(pieces, length), separator or b"\n"

    def _within_limits(self, pieces: list[bytes], length: int) -> bytes:
        """One record from its pieces, or nothing if it would take too much memory."""
        objects = (piece.count(b"{") + piece.count(b"[") for piece in pieces)
        if length > MAX_LINE:
            self.warn(f"skipped a record longer than {MAX_LINE // MB} MB")
        elif length > MAX_OBJECTS and sum(objects) > MAX_OBJECTS:
            self.warn(f"skipped a record of over {MAX_OBJECTS:,} objects and lists")
        else:
            return b"".join(pieces)
        self.skipped += 1
        return b""


def _as_text(name: str) -> str:
    """A file's name may hold bytes that are not UTF-8, which no table can."""
    return os.fsencode(name).decode(errors="backslashreplace")


def _split(block: bytes | memoryview, separator: bytes) -> Iterator[bytes]:
    """The block's records: it is cut at the line break of each separator."""
    if separator == b"\n":
        return filter(bytes.strip, bytes(block).split(separator))
    return filter(bytes.strip, re.split(rb"\n(?=\{)", bytes(block)))
