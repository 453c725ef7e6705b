"""Which format a sheet is in, and which columns play each role, by exact names."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain, filterfalse, product

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cachegap.errors import InputError
from cachegap.schema import ReadOptions
from cachegap.sources.tables import formats
from cachegap.sources.tables.cells import SECONDS_IN
from cachegap.sources.tables.formats import CONTENT, FORMATS, PLAIN, Format
from cachegap.sources.tables.shapes import COUNT_ROLES, TABLE_SHAPES
from cachegap.sources.tables.sheet import Column, Sheet, normalised

NAMES = (formats.LABEL_NAMES, formats.RESPONSE_NAMES, formats.TABLE_NAMES)
ROLES = {"usage", *COUNT_ROLES}.union(*NAMES)
TIME_ROLES = ("time", "logged", "created")
# A header for one of these may end in its unit or zone: `gap_ms`, `Time (UTC)`.
_MEASURED = (*TIME_ROLES, "end", "date", "latency", "gap", "vague_gap")
_SUFFIXES = {*SECONDS_IN, "in", "utc", "iso", "local"}
_KNOWN_HEADERS = {
    normalised(name)
    for names in (
        *(names for table in NAMES for names in table.values()),
        *(names for shape in TABLE_SHAPES for names in shape.keys.values()),
        *(file_format.proof for file_format in FORMATS),
        *formats.LISTS_OF_CALLS,
    )
    for name in names.split()
}


@lru_cache(maxsize=4096)
def stem(key: str) -> str:
    """A name without the unit or zone at its end. A unit alone is an interval."""
    words = key.split("_")
    while words and words[-1] in _SUFFIXES:
        words.pop()
    return "_".join(words) or ("interval" if key and key != "day" else key)


@lru_cache(maxsize=64)
def requested(options: ReadOptions) -> list[tuple[str, str]]:
    """The roles and names in --column. A bare name has the role ""."""
    pairs = []
    for item in filter(None, (options.column or "").split(",")):
        role, _, name = item.rpartition("=")
        if role and normalised(role) not in ROLES:
            roles = ", ".join(sorted(ROLES))
            raise InputError(f"--column: {role[:80]!r} is not one of {roles}.")
        pairs.append((normalised(role), name.strip()))
    return pairs


def is_known(header: str, options: ReadOptions) -> bool:
    key = normalised(header)
    asked = (normalised(name) for _, name in requested(options) if not name.isdecimal())
    return bool(key) and (
        key in _KNOWN_HEADERS or stem(key) in _KNOWN_HEADERS or key in asked
    )


def inside(place: str, key: str) -> str:
    """The path of a key in the object at `place`, or beside it after two dots."""
    if key.startswith(".."):
        place, key = place.rpartition(".")[0], key[2:]
    return f"{place}.{key}".strip(".")


def outward(place: str) -> list[str]:
    """An object's path, and those of the objects around it."""
    parts = place.split(".") if place else []
    return [".".join(parts[:length]) for length in range(len(parts), -1, -1)]


def is_content(place: str) -> bool:
    return not CONTENT.isdisjoint(place.split("."))


def at(sheet: Sheet, place: str, keys: str) -> list[Column]:
    """The columns with these keys, in the object at `place`."""
    paths = _paths(place, keys)
    return [column for path in paths for column in sheet.by_key.get(path, ())]


@lru_cache(maxsize=4096)
def _paths(place: str, keys: str) -> list[str]:
    return list(dict.fromkeys(inside(place, key) for key in keys.split()))


def any_filled(sheet: Sheet, columns: Iterable[Column]) -> np.ndarray:
    rows = ~sheet.all_rows()
    for column in columns:
        rows |= column.filled
    return rows


def recognise(sheet: Sheet) -> tuple[Format, str, np.ndarray]:
    """The format, the object that is in it, and the rows that have its keys."""
    under: dict[str, list[Column]] = {"": []}  # the columns at or below each path
    for column in sheet.columns:
        for path in outward(column.key):
            under.setdefault(path, []).append(column)
    paths = filterfalse(is_content, under)
    objects = [path for path in paths if not path or path not in sheet.by_key]
    for file_format, place in product(FORMATS, objects):
        proofs = [
            _paths(place, key.replace("|", " ")) for key in file_format.proof.split()
        ]
        if all(under.keys() & paths for paths in proofs):
            columns = chain(*(under.get(path, ()) for path in proofs[0]))
            return file_format, place, any_filled(sheet, columns)
    return PLAIN, "", sheet.all_rows()


def are_calls(sheet: Sheet, file_format: Format, place: str) -> np.ndarray:
    """The rows that the format does not rule out."""
    rows = sheet.all_rows()
    for key, pattern in file_format.only.items():
        for column in at(sheet, place, key):
            rows &= column.matches(pattern) | ~column.filled
    for key, pattern in file_format.never.items():
        for column in at(sheet, place, key):
            rows &= ~column.matches(pattern)
    return rows


def chosen_by_user(sheet: Sheet) -> dict[str, list[Column]]:
    """The columns that --column names. A role that it leaves empty has none."""
    chosen: dict[str, list[Column]] = {}
    for role, name in requested(sheet.options):
        columns = named(sheet, name)
        if role != "usage" and (columns or not name):
            chosen.setdefault(role, []).extend(columns[:1])
    return chosen


def named(sheet: Sheet, name: str) -> list[Column]:
    """By its name, by its number, or by the last parts of its path."""
    key = normalised(name)
    return (
        [column for column in sheet.columns if key and column.key == key]
        or [column for column in sheet.columns if str(column.number) == name]
        or [column for column in sheet.columns if column.key.endswith(f".{key}")]
    )


@dataclass
class Fields:
    """The columns for each role other than a count, the most telling first."""

    sheet: Sheet
    format: Format
    place: str  # of the object that is in that format
    is_flat: bool  # whether it is a table, with no object for its counts
    chosen: dict[str, list[Column]]
    columns: dict[str, list[Column]] = field(default_factory=dict)

    def __getitem__(self, role: str) -> list[Column]:
        return self.chosen.get(role, self.columns.get(role, []))

    def first(self, role: str) -> Column | None:
        return next(iter(self[role]), None)

    def text(self, role: str) -> pa.Array:
        """For each row, the first of the role's cells that is filled."""
        empty = pa.nulls(len(self.sheet), pa.string())
        return pc.coalesce(*(column.text for column in self[role]), empty)

    def add(self, names: dict[str, str], places: Iterable[str]) -> None:
        """Look for these names in these objects, after those already looked for."""
        taken = set(chain(*self.chosen.values()))
        stems: dict[str, list[Column]] = {}
        for column in self.sheet.columns:
            stems.setdefault(stem(column.key), []).append(column)
        for place in dict.fromkeys(places):
            for role, keys in names.items():
                index = stems if role in _MEASURED else {}
                for path in _paths(place, keys):
                    for column in index.get(path) or self.sheet.by_key.get(path, []):
                        if column not in taken and column not in self[role]:
                            self.columns.setdefault(role, []).append(column)

    def times(self) -> list[Column]:
        """The columns that may have a call's start. A date alone is the last resort."""
        timed = [column for role in TIME_ROLES for column in self[role]]
        return self.chosen.get("time") or timed or self["date"]

    def in_use(self) -> set[Column]:
        return set(chain(*self.chosen.values(), *self.columns.values()))


def find_fields(
    sheet: Sheet, file_format: Format, place: str, usage_places: list[str]
) -> Fields:
    """The format's fields come first, then the user's labels, then the response's."""
    around = [path for usage in usage_places or [""] for path in outward(usage)]
    is_flat = not any(around) and (file_format is PLAIN or file_format.is_totals)
    fields = Fields(sheet, file_format, place, is_flat, chosen_by_user(sheet))
    wrappers = sorted(around, key=len)
    beside = [inside(path, "metadata") for path in wrappers]
    fields.add({"session": "session"}, wrappers)
    fields.add(file_format.fields, [place])
    fields.add(formats.LABEL_NAMES, [*wrappers, *beside])
    if is_flat and file_format is PLAIN:
        fields.add(formats.TABLE_NAMES, [""])
        # In a table, `id` may number anything.
        fields.add(formats.RESPONSE_NAMES | {"request": ""}, [""])
    else:
        fields.add(formats.RESPONSE_NAMES, around)
    return fields
