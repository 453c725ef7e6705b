"""Users' own files: gap files, tables of timestamps, request tables and archives.

Light to import: pandas is loaded when a file is read.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from cachegap.schema import ReadOptions

if TYPE_CHECKING:
    from pandas import DataFrame

# Any text format may also end in .gz or .zst.
SUFFIXES = (".csv", ".tsv", ".txt", ".json", ".jsonl", ".ndjson", ".xlsx", ".parquet")
_NO_OPTIONS = ReadOptions()


@dataclass(frozen=True, eq=False)
class Part:
    """What one file holds, ready for `table.combine`."""

    requests: DataFrame | None = None
    gaps: DataFrame | None = None
    skipped_lines: int = 0
    warnings: tuple[str, ...] = ()
    path: Path | None = None


def read(path: str | Path, options: ReadOptions = _NO_OPTIONS) -> Part:
    """Read one file, or raise an `InputError` that names the file, the line and the cure."""
    from cachegap.sources.tables.frames import read_part

    return read_part(Path(path), options)


def read_columns(
    path: str | Path,
    text: Sequence[str] = (),
    numbers: Sequence[str] = (),
    options: ReadOptions = _NO_OPTIONS,
    aliases: Mapping[str, str] | None = None,
) -> DataFrame:
    """A small table with these columns. Absent ones are left out, and empty cells are NaN.

    `aliases` maps other headers, in snake_case, to columns. Any further column must hold no numbers.
    """
    from cachegap.sources.tables.frames import read_named

    return read_named(Path(path), text, numbers, options, aliases or {})
