"""The one path: a file or DataFrame, its sheet, its format, and then its rows."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from cachegap.errors import InputError, NoData, Unclear
from cachegap.schema import ReadOptions
from cachegap.sources.tables import containers, gaps, labels, requests
from cachegap.sources.tables.cells import flags
from cachegap.sources.tables.fields import (
    are_calls,
    find_fields,
    is_known,
    named,
    recognise,
    requested,
)
from cachegap.sources.tables.formats import PLAIN
from cachegap.sources.tables.sheet import Sheet, listed, quoted
from cachegap.sources.tables.usage import ask_about_strays, find_usages

_NO_OPTIONS = ReadOptions()


@dataclass(frozen=True, eq=False)
class Part:
    """What one file holds. `missing` says which columns of --column it lacks."""

    format: str
    requests: pa.Table | None
    gaps: pa.Table | None
    skipped_lines: int
    warnings: tuple[str, ...]
    missing: dict[str, str]


def read(path: str | Path, options: ReadOptions = _NO_OPTIONS) -> Part:
    """Read one file, or raise an `InputError` that names the place and the cure."""
    knows = partial(is_known, options=options)
    with containers.readable(path := Path(path)):
        return _asking(containers.open_file(path, options, knows))


def from_frame(frame: pd.DataFrame, options: ReadOptions = _NO_OPTIONS) -> Part:
    """What `read` gives for a file with the frame's columns."""
    with containers.readable(name := Path("The DataFrame")):
        return _asking(containers.open_frame(name, frame, options))


def _asking(sheet: Sheet) -> Part:
    """The sheet's part, or all its questions at once."""
    try:
        part = _to_part(sheet)
    except InputError as error:
        if not sheet.questions:
            is_ours = any(is_known(name, sheet.options) for name in sheet.headers)
            raise (error if is_ours else NoData(str(error))) from None
    if not sheet.questions:
        return part
    # The likeliest answers may raise more questions, or uncover an error.
    try:
        _to_part(replace(sheet, options=_answered(sheet)))
    except InputError as error:
        sheet.questions.append(str(error))
    raise Unclear(sheet.questions, list(chain(*sheet.answers)))


def _answered(sheet: Sheet) -> ReadOptions:
    """The sheet's options, with its likeliest answers about columns."""
    lists = {"--column": [sheet.options.column], "--ignore": [sheet.options.ignore]}
    for option, *value in filter(None, sheet.answers):
        lists.get(option, []).extend(value)
    column, ignore = (",".join(filter(None, names)) for names in lists.values())
    return replace(sheet.options, column=column, ignore=ignore)


def _to_part(sheet: Sheet) -> Part:
    if sheet.options.decimal not in (None, ".", ","):
        raise InputError(f"--decimal takes . or , and not {sheet.options.decimal}.")
    if {"miss_rate", "cost_ratio"} <= sheet.by_key.keys():
        raise NoData(f"{sheet.path} is a report of cachegap's, and not its data.")
    missing = {
        name: f"{sheet.path} has no column {quoted(name)}. "
        f"It has {listed(sheet.columns)}."
        for role, name in requested(sheet.options)
        if name and role != "usage" and not named(sheet, name)
    }
    file_format, place, is_in_format = recognise(sheet)
    # A log of the user's own may have a format's keys by chance, but not its counts.
    if (
        file_format.usage
        and not find_usages(sheet, file_format, place)
        and find_usages(sheet, PLAIN, "")
    ):
        file_format, place, is_in_format = PLAIN, "", sheet.all_rows()
    if not is_in_format.all() and find_usages(sheet.only(~is_in_format), PLAIN, ""):
        raise InputError(
            f"{sheet.path} joins records of {file_format.name} with other calls, from "
            f"{sheet.place(int((~is_in_format).argmax()))}. Save each format apart."
        )
    sheet = sheet.only(is_in_format & are_calls(sheet, file_format, place))
    usages = find_usages(sheet, file_format, place)
    if file_format is not PLAIN and not usages:
        raise NoData(
            f"{sheet.path} has {file_format.name} records, but no call with counts."
        )
    if file_format.usage:
        ask_about_strays(sheet, file_format, usages)
    usage_places = [usage.place for usage in usages]
    fields = find_fields(sheet, file_format, place, usage_places)
    gaps.settle_main_column(fields, has_tokens=bool(usages))
    fields.columns["session"] = fields["session"] or gaps.unnamed_session(fields)
    table = gaps.read(fields) if fields["gap"] else requests.read(fields, usages)
    if sheet.synthetic or any(flags(column).any() for column in fields["synthetic"]):
        table = table.append_column("synthetic", pa.repeat(True, len(table)))
    if fields["gap"] and usages:
        sheet.warn("without times, its tokens give no bill.")
    notes = sheet.skipped_lines, tuple(sheet.warnings), missing
    if fields["gap"]:
        return Part("gaps", None, table, *notes)
    is_api_log = file_format is PLAIN and any(usage_places)
    return Part("api-log" if is_api_log else file_format.name, table, None, *notes)


def stacked(
    parts: Sequence[Part], first_file: int = 0
) -> tuple[list[pd.DataFrame], list[pd.DataFrame]]:
    """The frames of requests and of gaps, for `table.assemble`."""
    for name, problem in parts[0].missing.items() if parts else ():
        if all(name in part.missing for part in parts):
            raise InputError(problem)
    # A DataFrame is slow to make, so files with the same columns share one.
    alike: dict[tuple[str, pa.Schema], dict[int, pa.Table]] = defaultdict(dict)
    gap_frames = []
    for file, part in enumerate(parts, first_file):
        if part.requests is not None:
            alike[part.format, part.requests.schema][file] = part.requests
        if part.gaps is not None:
            gap_frames.append(_frame(part.format, {file: part.gaps}))
    return [_frame(name, tables) for (name, _), tables in alike.items()], gap_frames


def _frame(name: str, tables: dict[int, pa.Table]) -> pd.DataFrame:
    table = pa.concat_tables(tables.values())
    columns = {role: _column(role, table[role]) for role in table.column_names}
    files = np.repeat(np.array(list(tables), np.int32), list(map(len, tables.values())))
    formats = pd.Categorical.from_codes(np.zeros(len(table), np.int8), pd.Index([name]))
    return pd.DataFrame(columns | {"file": files, "format": formats}, copy=False)


def _column(role: str, cells: pa.ChunkedArray) -> object:
    if pa.types.is_timestamp(cells.type):
        return cells.cast(pa.timestamp("us", "UTC")).to_pandas()
    is_text = cells.type in (pa.string(), pa.null())
    is_label = is_text and role not in ("request", "hash_ids")
    if is_label or pa.types.is_dictionary(cells.type):
        return labels.categories(role, cells.combine_chunks())
    return cells.to_pandas()
