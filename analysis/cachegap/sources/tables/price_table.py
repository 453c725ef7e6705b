"""A small table with given columns, such as a price file."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd
import pyarrow.compute as pc

from cachegap.errors import InputError
from cachegap.schema import ReadOptions
from cachegap.sources.tables import containers
from cachegap.sources.tables.cells import amounts
from cachegap.sources.tables.sheet import listed, normalised

# 3, $0.30 or 3 €/MTok, but not a date.
_AMOUNT = r"^[^\pL\d]*\d[\d.,]*([eE][-+]?\d+)?[^\pL\d]*(/.*[a-z].*)?$"
_UNIT = r"(_(usd|price|per|mtok|1m|m|million|tokens))+$"


def read_columns(
    path: Path,
    text: Sequence[str],
    numbers: Sequence[str],
    aliases: Mapping[str, str] | None = None,
) -> pd.DataFrame:
    """Absent columns are left out, and empty cells are NaN.

    `aliases` maps other headers, in snake_case, to columns. Any further column must
    hold no numbers.
    """
    wanted = (*text, *numbers)
    names_by_key = {**(aliases or {}), **{name: name for name in wanted}}

    def name_of(header: str) -> str | None:
        key = normalised(header)
        return names_by_key.get(key) or names_by_key.get(re.sub(_UNIT, "", key))

    with containers.readable(path):
        sheet = containers.open_file(path, ReadOptions(), lambda h: bool(name_of(h)))
        if sheet.skipped_lines:
            raise InputError(sheet.warnings[0].replace("skipped", "rows are lost in"))
        names = list(map(name_of, sheet.headers))
        if text[0] not in names and "" in sheet.headers:  # the keys of a JSON object
            names[sheet.headers.index("")] = text[0]
        values, odd = {}, []
        for name, column in zip(names, sheet.columns, strict=True):
            if name in values or (not name and column.matches(_AMOUNT).any()):
                odd.append(column)
            elif name in text:
                values[name] = column.text.to_pandas()
            elif name:
                bare = pc.utf8_trim(column.text, "$ \xa0")
                values[name] = amounts(column.holding(bare))
        if odd:
            raise InputError(
                f"{path}: unknown or repeated columns {listed(odd)}. "
                f"It may have {', '.join(wanted)}."
            )
    return pd.DataFrame(values)
