"""One log, read as typed records. Damage is counted here, so readers only see whole records."""

import os
import re
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import chain, compress, islice
from operator import attrgetter
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from cachegap.errors import InputError
from cachegap.schema import ReadOptions
from cachegap.sources import unpacking
from cachegap.sources.logs import damage
from cachegap.sources.unpacking import MB

T = TypeVar("T")

MAX_LINE = 128 * MB
MAX_OBJECTS = 5_000_000  # objects and lists in one record, each of which takes up to 100 bytes once decoded
BLOCK = MB // 8  # stays in the processor's cache between being read and being decoded
SAMPLE_BLOCK = 4096
SAMPLE_RECORDS = 1000

_INDENTED = re.compile(rb'(\xef\xbb\xbf)?\s*\[?[\[{]\s*\n[ \t]+["{]')
_UNDECODABLE = (ValueError, RecursionError, MemoryError)
_UNREADABLE = (*unpacking.UNREADABLE, unpacking.TooLarge, sqlite3.Error)


_decoder: Callable[[type], msgspec.json.Decoder[Any]] = cache(
    partial(msgspec.json.Decoder, strict=False)
)


class Joined(Exception):
    """The log holds a record of a type that marks another format."""


def type_of(record: dict[str, Any]) -> str:
    return str(record.get("type") or "")


@dataclass
class Log:
    """JSON lines, JSON documents (plain, gzip or zstd), a folder of those, or a SQLite file."""

    path: Path
    options: ReadOptions = field(default_factory=ReadOptions)
    advance: Callable[[int], object] | None = None  # told of the bytes read
    foreign: Set[str] = frozenset()  # `records` raises `Joined` at any of these types
    skipped: int = 0
    warnings: list[str] = field(default_factory=list)  # without the path
    lasting: bool = True  # whether what was read depends on this one file's bytes alone
    crowded: bool = False  # whether a record was past MAX_OBJECTS

    def warn(self, problem: object) -> None:
        if str(problem) not in self.warnings:
            self.warnings.append(str(problem))

    def folder_within(self, name: str) -> str | None:
        """The log's folder, if it is one that the agent made inside `name`. Any other may be private."""
        folder = self.path.absolute().parent
        return folder.name if folder.parent.name == name else None

    def sample(self) -> Iterator[dict[str, Any]]:
        """The first records and then any that mention usage, untyped, to recognise the format by."""
        if tables := self.tables():
            yield {"sqlite": tables}
        most = (
            2 if {".csv", ".tsv"} & set(self.path.suffixes) else SAMPLE_RECORDS
        )  # there may be hundreds
        lines: Iterator[bytes]
        lines = chain.from_iterable(
            _split(*block) for block in self._blocks(SAMPLE_BLOCK, heads=True)
        )
        records = chain.from_iterable(
            self._decode_line(line, dict) for line in islice(lines, most)
        )
        yield from islice(records, SAMPLE_RECORDS)
        if most == SAMPLE_RECORDS and next(
            lines, None
        ):  # an app may log much else before its first call
            rest = Log(self.path)
            blocks = (
                each
                for each in rest._blocks(BLOCK, heads=True)
                if b"usage" in bytes(each[0])
            )
            lines = (
                line for block in blocks for line in _split(*block) if b"usage" in line
            )
            yield from islice(
                (
                    each
                    for line in islice(lines, most)
                    for each in rest._decode_line(line, dict)
                ),
                most,
            )

    def records(self, kind: type[T]) -> Iterator[T]:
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
        return next(
            iter(
                [
                    *self._decode_line(
                        text if isinstance(text, bytes) else str(text).encode(), kind
                    ),
                    None,
                ]
            )
        )

    def tables(self) -> dict[str, list[str]]:
        """The tables of a SQLite file, with their columns. Empty for any other log."""
        with suppress(OSError), self.path.open("rb", buffering=0) as file:
            if file.read(16) == b"SQLite format 3\0":
                # Ordinary tables only: a view or a virtual table could run for ever.
                query = (
                    "SELECT name FROM sqlite_master WHERE type = 'table' AND"
                    " rootpage > 0"
                )
                names = [row["name"] for row in self.rows(query)]
                columns = "SELECT name FROM pragma_table_info(?)"
                return {
                    name: [row["name"] for row in self.rows(columns, name)]
                    for name in names
                }
        return {}

    def rows(self, query: str, *parameters: object) -> Iterator[dict[str, Any]]:
        """The result of a query, with the rows that are still in the write-ahead log."""
        path, self.lasting = self.path.resolve(), False
        # Without a -wal file SQLite wants to create one, which a read-only folder refuses.
        frozen = not os.access(path.parent, os.W_OK) and not os.path.exists(
            f"{path}-wal"
        )
        uri = f"{path.as_uri()}?mode=ro&immutable={frozen:d}"
        with self._reporting(), closing(sqlite3.connect(uri, uri=True)) as database:
            database.text_factory = lambda text: text.decode(errors="replace")
            database.row_factory = sqlite3.Row
            database.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_LINE)
            yield from map(dict, database.execute(query, parameters))

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        """End the read with a warning, so that the records before the fault are kept."""
        try:
            yield
        except _UNREADABLE as error:
            self.lasting = False
            self.warn(getattr(error, "strerror", None) or error)
        except UnicodeDecodeError:  # SQLite's own message, about a damaged schema
            self.warn("the database is damaged")

    def _decode_block(
        self, block: bytes | memoryview, separator: bytes, kind: type[T]
    ) -> Iterable[T]:
        try:
            return self._own(_decoder(kind).decode_lines(block), kind)
        except _UNDECODABLE:
            records = (
                each
                for line in _split(block, separator)
                for each in self._decode_line(line, kind)
            )
            return chain.from_iterable(self._own([record], kind) for record in records)

    def _own(self, records: list[Any], kind: type[T]) -> list[T]:
        get_type = (
            type_of
            if kind is dict
            else attrgetter("type")
            if hasattr(kind, "type")
            else None
        )
        if get_type and not self.foreign.isdisjoint(map(get_type, records)):
            raise Joined
        return records

    def _decode_line(self, line: bytes, kind: type[T]) -> Iterator[T]:
        with suppress(*_UNDECODABLE):
            yield _decoder(kind).decode(line)
            return
        for record in damage.salvage(line):
            if (converted := self.convert(record, kind)) is not None:
                yield converted

    def _blocks(
        self, size: int, heads: bool = False
    ) -> Iterator[tuple[bytes | memoryview, bytes]]:
        """Runs of whole records, each with the bytes that separate its records."""
        self.lasting &= not (is_folder := self.path.is_dir())
        for path in sorted(self.path.glob("*.json")) if is_folder else [self.path]:
            separator = b""
            rest: list[bytes] = []
            length = 0
            for chunk in self._chunks(path, size):
                separator = separator or (b"\n{" if _INDENTED.match(chunk) else b"\n")
                first = chunk.find(separator)
                if length <= MAX_LINE:
                    rest.append(chunk if first < 0 else chunk[:first])
                    length += len(rest[-1])
                if first >= 0:
                    yield self._within_limits(rest, length, heads), separator
                    last = chunk.rfind(separator)
                    yield memoryview(chunk)[first:last], separator
                    rest, length = [chunk[last + 1 :]], len(chunk) - last - 1
            yield self._within_limits(rest, length, heads), separator or b"\n"

    def _within_limits(self, pieces: list[bytes], length: int, heads: bool) -> bytes:
        """One record. Past a limit it is skipped, though its head may still tell the format."""
        if (
            length > MAX_OBJECTS
            and sum(p.count(b"{") + p.count(b"[") for p in pieces) > MAX_OBJECTS
        ):
            self.crowded = True
            self.warn(
                f"skipped a record that holds more than {MAX_OBJECTS:,} objects and"
                " lists"
            )
        elif length <= MAX_LINE:
            return b"".join(pieces)
        elif not heads and pieces[0].lstrip(b"\xef\xbb\xbf \r\n").startswith(b"["):
            raise InputError(
                f"{self.path} is a JSON array longer than {MAX_LINE // MB} MB, the"
                " limit for one record. Save it with one record on each line, as `jq"
                " -c '.[]'` does."
            )
        else:
            self.warn(f"skipped a record longer than {MAX_LINE // MB} MB")
        self.skipped += 1
        return (
            b"".join(pieces[: MB // SAMPLE_BLOCK])
            if heads and not self.crowded
            else b""
        )

    def _chunks(self, path: Path, size: int) -> Iterator[bytes]:
        with self._reporting():
            yield from unpacking.chunks(path, size, self.advance)


@dataclass
class Share(Log):
    """The records of one format, in a file that joins several."""

    chosen: Sequence[bool] = ()

    def records(self, kind: type[T]) -> Iterator[T]:
        own = compress(Log(self.path).records(dict), self.chosen)
        return chain.from_iterable(
            self._decode_line(msgspec.json.encode(record), kind) for record in own
        )


def _split(block: bytes | memoryview, separator: bytes) -> Iterator[bytes]:
    """Cut at each separator's line break."""
    return filter(
        bytes.strip, re.split(b"\n(?=%b)" % re.escape(separator[1:]), bytes(block))
    )
