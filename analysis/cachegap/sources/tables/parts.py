"""The ways in: a file, many files, a DataFrame, or a small table with given columns."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cachegap.errors import InputError
from cachegap.schema import ReadOptions
from cachegap.sources import Refusal
from cachegap.sources.tables import Part
from cachegap.sources.tables.files import open_sheet, read_text, readable, utf8
from cachegap.sources.tables.frames import to_part
from cachegap.sources.tables.headers import meaning, normalised, requested
from cachegap.sources.tables.numbers import amounts, as_text, has
from cachegap.sources.tables.records import text_array
from cachegap.sources.tables.sheet import Cells, IsKnown, Sheet, named, trimmed

_LINED = (".csv", ".tsv", ".jsonl", ".ndjson")
_NO_OPTIONS = ReadOptions()
_SMALL = 1 << 20  # bytes of a file whose reading would be mostly overhead
_AMOUNT = (  # 3, $0.30, 3 €/MTok; not a date
    r"^[^\pL\d]*\d[\d.,]*([eE][-+]?\d+)?[^\pL\d]*(/.*[a-z].*)?$"
)


def _known(options: ReadOptions) -> IsKnown:
    asked = {
        normalised(name)
        for name in requested(options).values()
        if name and not name.isdecimal()
    }
    return lambda name: meaning(name) is not None or normalised(name) in asked


def read(path: str | Path, options: ReadOptions = _NO_OPTIONS) -> Part:
    """Read one file, or raise an `InputError` that names the file, the line and the cure."""
    with readable(path := Path(path)):
        return to_part(open_sheet(path, options, _known(options)), options)


def read_many(
    paths: Sequence[Path], options: ReadOptions = _NO_OPTIONS
) -> Iterator[Part | InputError]:
    """A part or an error for each file, but one part for small tables alike. A `Refusal` is raised."""
    alike: dict[bytes, dict[Path, bytes]] = {}
    for path in paths:
        text = b""
        with suppress(InputError), readable(path):
            text = (
                utf8(path)
                if path.suffix in _LINED and path.stat().st_size < _SMALL
                else b""
            )
        header, _, rest = text.partition(b"\n")
        if header.startswith(b"{"):
            header = b",".join(re.findall(rb'("[^"]+") ?:', header))
        alike.setdefault(header if rest.strip() else b"", {})[path] = text
    for header, texts in alike.items():
        if header and len(texts) > 1 and (part := _read_as_one(texts, options)):
            yield part
            continue
        for path in texts:
            try:
                yield read(path, options)
            except Refusal:
                raise
            except InputError as error:
                yield error


def _read_as_one(texts: dict[Path, bytes], options: ReadOptions) -> Part | None:
    """None if the files must be read one by one, as they must to say what is wrong with one of them."""
    paths = list(texts)
    # The header marks where a file begins. For JSON lines, a record that repeats its key does.
    between = b'\n{"#": "#"}\n' if texts[paths[0]].startswith(b"{") else b"\n"
    name = Path(f"{paths[0]} and {len(paths) - 1:,} more like it")
    with suppress(InputError), readable(name):
        sheet = read_text(
            name, lambda: between.join(texts.values()), options, _known(options)
        )
        file, is_plain = sheet.sections, not (sheet.title or sheet.warnings)
        if file is not None and file.max(initial=0) == len(paths) - 1 and is_plain:
            sheet.is_joined = True
            sheet.place = lambda row: (
                f"row {row - file.searchsorted(file[row]) + 1} of"
                f" {paths[file[row]].name}"
            )
            part = to_part(sheet, options)
            return replace(part, path=paths[0]) if part.gaps is None else None
    return None


def from_frame(frame: pd.DataFrame, options: ReadOptions = _NO_OPTIONS) -> Part:
    """What `read` gives for a file with the frame's columns."""
    if set(frame.index.names) - {None, *frame.columns}:
        frame = frame.reset_index(allow_duplicates=True)

    def cells(index: int) -> Cells:
        values = frame.iloc[:, index]
        try:
            return trimmed(pa.chunked_array(pa.array(values)))
        except (pa.ArrowException, OverflowError):  # of mixed types
            return trimmed(
                pa.chunked_array(
                    [text_array(values.where(values.notna(), None).tolist())]
                )
            )

    with readable(name := Path("The DataFrame")):
        return to_part(
            Sheet(name, list(map(str, frame.columns)), cells, keeps_ids=True), options
        )


def read_columns(
    path: Path,
    text: Sequence[str],
    numbers: Sequence[str],
    aliases: Mapping[str, str] | None = None,
) -> pd.DataFrame:
    """A small table with these columns. Absent ones are left out, and empty cells are NaN.

    `aliases` maps other headers, in snake_case, to columns. Any further column must hold no numbers.
    """

    def name_of(header: str) -> str:
        """Without what is only a unit: "Input ($/MTok)" is "input"."""
        bare = re.sub(
            r"(_(usd|price|per|mtok|1m|m|million|tokens))+$", "", normalised(header)
        )
        return known.get(normalised(header)) or known.get(bare, bare)

    names = (*text, *numbers)
    known = {**(aliases or {}), **{name: name for name in names}}
    values = {}
    with readable(path):
        sheet = open_sheet(path, _NO_OPTIONS, lambda header: name_of(header) in names)
        if sheet.skipped_lines:
            raise InputError(sheet.warnings[0].replace("skipped", "rows are lost in"))
        found = list(map(name_of, sheet.headers))
        if (
            text and text[0] not in found and "" in found
        ):  # the keys of a JSON object of rows
            found[found.index("")] = text[0]
        columns = sheet.columns()
        odd = [
            columns[index]
            for index, name in enumerate(found)
            if (
                name in found[:index]
                if name in names
                else has(as_text(columns[index]), _AMOUNT).any()
            )
        ]
        if odd:
            raise InputError(
                f"{path}: unknown or repeated columns {named(odd)}. It may have"
                f" {', '.join(names)}."
            )
        for name, column in zip(found, columns, strict=True):
            if name in text:
                values[name] = as_text(column).to_pandas()
            elif name in numbers:
                values[name] = amounts(
                    column.holding(pc.utf8_trim(as_text(column), "$ \xa0"))
                )
    return pd.DataFrame(values)
