"""A file's rows as named columns, whatever the container, and their messages."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cachegap import formatting
from cachegap.errors import InputError
from cachegap.schema import ReadOptions

MAX_COLUMNS = 1000
Answer = tuple[str, ...]  # a command-line option, with its value if it takes one
Rows = dict[str, Any]  # columns of the request table, as arrays of NumPy or Arrow


@lru_cache(maxsize=8192)
def normalised(name: str) -> str:
    """One spelling: "Cache Read" and "cacheRead" are "cache_read". Dots stay."""
    name = unicodedata.normalize("NFKC", name[:200])
    name = re.sub(r"(?<=[a-z])(?=[A-Z]|\d+[mh]\b)", " ", name).casefold()
    name = re.sub(r"(?<=\d)[ _]?([mh])(in|inute|r|our)s?(?![a-z])", r"\1", name)
    parts = ("_".join(re.findall(r"[^\W_]+", part)) for part in name.split("."))
    return ".".join(filter(None, parts))


def quoted(text: str) -> str:
    return repr(text if len(text) <= 80 else text[:80] + "…")


def mask(flags: pa.Array) -> np.ndarray:
    """Arrow's booleans as NumPy's. A null is false."""
    return np.asarray(flags.fill_null(False) if flags.null_count else flags, bool)


@dataclass(eq=False)
class Sheet:
    """Text cells are trimmed, and null where empty. Others keep the file's types."""

    path: Path
    options: ReadOptions
    headers: list[str]  # empty where the file has none
    arrays: list[pa.Array]
    place: Callable[[int], str] = lambda row: f"row {row + 1}"
    separator: str = ""
    title: str = ""  # the text above the header
    footer: dict[str, str] = field(default_factory=dict)  # a last row of sums
    synthetic: bool = False
    # For each row, what its request's body showed; and where a record with a number is.
    notes: np.ndarray | None = None
    record_place: Callable[[int], str] = str
    skipped_lines: int = 0
    warnings: list[str] = field(default_factory=list)
    questions: list[str] = field(default_factory=list)
    answers: list[Answer] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.arrays[0]) if self.arrays else 0

    @cached_property
    def columns(self) -> list["Column"]:
        """All but those that --ignore names."""
        ignores = self.options.ignores
        numbered = enumerate(zip(self.headers, self.arrays, strict=True), 1)
        return [
            Column(self, number, header, cells)
            for number, (header, cells) in numbered
            if not (ignores(header) or ignores(str(number)))
        ]

    @cached_property
    def by_key(self) -> dict[str, list["Column"]]:
        """The columns under their normalised names."""
        columns: dict[str, list[Column]] = {}
        for column in self.columns:
            columns.setdefault(column.key, []).append(column)
        return columns

    def all_rows(self) -> np.ndarray:
        return np.ones(len(self), bool)

    def only(self, rows: np.ndarray) -> "Sheet":
        """The marked rows. Warnings and questions are shared with this sheet."""
        if rows.all():
            return self
        kept = np.flatnonzero(rows)
        arrays = [cells.take(kept) for cells in self.arrays]
        notes = None if self.notes is None else self.notes[kept]
        return replace(
            self, arrays=arrays, notes=notes, place=lambda row: self.place(kept[row])
        )

    def warn(self, message: str) -> None:
        self.warnings.append(f"{self.path}: {message}")

    def ask(self, question: str, *answer: str) -> None:
        """Note a question, and the likeliest answer. Reading goes on, to find more."""
        if f"{self.path}{question}" not in self.questions:
            self.questions.append(f"{self.path}{question}")
            self.answers.append(answer)


@dataclass(eq=False)
class Column:
    """In its methods, `rows` marks the cells that the message is about."""

    sheet: Sheet
    number: int
    header: str
    cells: pa.Array

    @property
    def key(self) -> str:
        return normalised(self.header)

    @property
    def name(self) -> str:
        """How a message calls it."""
        return quoted(self.header) if self.header else str(self.number)

    @property
    def argument(self) -> str:
        """How an option calls it. Commas and equals signs would split the option."""
        is_plain = re.fullmatch(r"[^-,=\x00-\x1f][^,=\x00-\x1f]{0,200}", self.header)
        is_unique = self.sheet.headers.count(self.header) == 1
        return self.header if is_plain and is_unique else str(self.number)

    @cached_property
    def filled(self) -> np.ndarray:
        return ~np.asarray(self.cells.is_null(nan_is_null=True), bool)

    @cached_property
    def text(self) -> pa.Array:
        return self.cells.cast(pa.string())

    def matches(self, pattern: str) -> np.ndarray:
        if pa.types.is_dictionary(self.cells.type):  # each distinct name once
            names = self.holding(self.cells.dictionary)
            return mask(pc.take(names.matches(pattern), self.cells.indices))
        return mask(pc.match_substring_regex(self.text, pattern))

    def holding(self, cells: pa.Array) -> "Column":
        return replace(self, cells=cells)

    def fail(self, problem: str) -> NoReturn:
        raise InputError(f"{self.sheet.path}: column {self.name} {problem}")

    def refuse(self, rows: np.ndarray, problem: str) -> None:
        if rows.any():
            raise InputError(f"{self.sheet.path}{self._first(rows)} {problem}")

    def ask(self, rows: np.ndarray, question: str, *answer: str) -> None:
        if rows.any():
            self.sheet.ask(f"{self._first(rows)} {question}", *answer)

    def warn(self, rows: np.ndarray, problem: str) -> None:
        if rows.any():
            many = formatting.count(rows.sum(), "row")
            first = self.sheet.place(int(rows.argmax()))
            self.sheet.warn(f"column {self.name}, {many} from {first}: {problem}")

    def _first(self, rows: np.ndarray) -> str:
        row = int(rows.argmax())
        cell = self.cells[row].cast(pa.string()).as_py() or ""
        return f", {self.sheet.place(row)}: {quoted(cell)} in column {self.name}"


def listed(columns: list[Column]) -> str:
    return formatting.listing([column.name for column in columns[:20]])
