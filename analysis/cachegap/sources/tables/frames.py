"""A sheet's columns as a frame of gaps or of requests."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa

from cachegap.errors import InputError
from cachegap.schema import COLUMNS, FLAGS, LABELS, TOKENS, WRITES, ReadOptions
from cachegap.sources.counts import refuse_unknown
from cachegap.sources.tables import Part, labels, rows
from cachegap.sources.tables.headers import PROVIDERS, normalised, unit_of
from cachegap.sources.tables.numbers import (
    as_text,
    counts,
    durations,
    flags,
    has,
    is_filled,
    joined,
    sample,
)
from cachegap.sources.tables.roles import Cast, Roles, assign
from cachegap.sources.tables.sheet import Sheet, named, never_passed_over, quoted
from cachegap.sources.tables.times import EPOCH_SECONDS, times
from cachegap.table import by_column
from cachegap.table.identity import identified, row_hashes

_TITLE_UNIT = re.compile(
    r"(?i)(?P<stated>\bin |[:=(\[] ?|^[#/ ]*)?(?<!\d )\b"
    r"(?P<unit>ms|(milli|micro|nano)?seconds|min(ute)?s|hours|days)\b"
)
_WEIGHTS = {"count", "counts", "freq", "frequency", "weight", "weights", "occurrences"}
_OWN_CLOCK = pd.Timestamp(
    EPOCH_SECONDS[0], unit="s", tz="UTC"
)  # earlier times run from a file's start
_HIT_RATE = r"cach.*(rate|ratio|pct|percent)"
_SHARED = {"hash_ids", "prefix", "prefix_tokens"}


def to_part(sheet: Sheet, options: ReadOptions) -> Part:
    if options.decimal not in (None, ".", ","):
        raise InputError(f"--decimal takes . or , and not {options.decimal}.")
    if {"miss_rate", "cost_ratio"} <= set(sheet.headers):
        raise InputError(
            f"{sheet.path} is a report that cachegap made, and not the data behind it."
        )
    sheet.options = options
    with never_passed_over(sheet.headers):
        cast = assign(sheet)
        roles, main = cast.roles, "gap" if "gap" in cast.roles else "time"
        frame = _gaps(sheet, cast) if main == "gap" else _requests(sheet, cast)
        if sheet.synthetic or (
            "synthetic" in roles and flags(roles["synthetic"]).any()
        ):
            frame["synthetic"] = True
    kept = ~rows.not_requests(frame, cast)
    if "session" in roles:
        roles["session"].warn(
            frame["session"].isna().to_numpy() & kept, "empty, and read as one session."
        )
    roles[main].warn(
        empty := frame[main].isna().to_numpy() & kept, "empty, and left out."
    )
    frame = frame if (kept := kept & ~empty).all() else frame[kept]
    pa.default_memory_pool().release_unused()
    requests, gaps = (None, frame) if main == "gap" else (frame, None)
    skipped = sheet.skipped_lines + int(empty.sum())
    return Part(requests, gaps, skipped, tuple(sorted(sheet.warnings)), sheet.path)


def _gaps(sheet: Sheet, cast: Cast) -> pd.DataFrame:
    if sheet.skipped_lines:
        raise InputError(sheet.warnings[0].replace("skipped", "gaps are lost in"))
    gaps, unit = cast.roles["gap"].holding(), sheet.options.unit
    weights = [
        column for column in cast.others if normalised(column.header) in _WEIGHTS
    ]
    if weights and not sheet.options.column:
        raise InputError(
            f"{sheet.path}: column {weights[0].name} may say how often each gap"
            f" occurred. Give each gap its own row, or pass --column {gaps.index + 1}"
            " to count each row once."
        )
    if cast.counts:
        sheet.warn(
            "without times, there is no bill for"
            f" {named([each for _, each in cast.counts])}."
        )
    if "unit" in cast.roles:
        gaps = gaps.holding(joined([as_text(gaps), as_text(cast.roles["unit"])]))
    elif not (unit or unit_of(gaps.header)):
        unit = _title_unit(sheet)
    frame = pd.DataFrame({"gap": durations(gaps, unit)})
    return (
        frame.assign(session=labels.text(cast.roles["session"]))
        if "session" in cast.roles
        else frame
    )


def _title_unit(sheet: Sheet) -> str | None:
    """ "Gaps in minutes" states a unit, and "Last 30 days" does not. "Working hours" may."""
    found = [
        match for cell in sheet.title for match in _TITLE_UNIT.finditer(cell[:1000])
    ]
    units = {unit_of(match["unit"]) for match in found}
    if units <= {1}:
        return None
    stated = [match["unit"] for match in found if match["stated"] is not None]
    if len(units) > 1 or not stated:
        raise InputError(
            f"{sheet.path}: {quoted(found[0].string)} above the gaps may name their"
            " unit. Pass --unit, as in --unit s or --unit min."
        )
    sheet.warn(
        f"the gaps were read in {stated[0]}, as the text above them says (see --unit)."
    )
    return stated[0]


def _values(role: str, roles: Roles) -> object:
    column = roles[role].holding()
    if role in ("time", "end"):
        if "date" in roles and has(sample(column), r"^\d\d?:\d\d").any():
            column = column.holding(joined([as_text(roles["date"]), as_text(column)]))
        return times(column)
    if role in ("request", "hash_ids"):
        return (labels.ids if role == "request" else labels.blocks)(column).to_pandas()
    if role == "prefix_tokens":
        return np.where(is_filled(column), counts(column), np.nan)
    if role == "latency":
        return durations(column)
    return flags(column) if role in FLAGS else labels.text(column, role)


def _requests(sheet: Sheet, cast: Cast) -> pd.DataFrame:
    roles = cast.roles
    wanted = [
        role
        for role in (*COLUMNS, *LABELS)
        if role in roles and role not in ("tier", "region")
    ]
    frame = pd.DataFrame(
        by_column(lambda role: _values(role, roles), wanted), copy=False
    )
    # In a table that cachegap made, labels and sessions were settled when it was first read.
    is_ours = "request" in frame and (
        frame["request"].dtype == np.uint64 or {*TOKENS} <= {*sheet.headers}
    )
    frame = frame.assign(**labels.pricing(roles, is_ours))
    if sheet.is_joined:
        frame["file"] = sheet.sections
    headed = {normalised(column.header): column for column in sheet.columns()}
    for header, pattern, provider in (each for each in PROVIDERS if each[0] in headed):
        if (is_theirs := has(as_text(headed[header]).fill_null(""), pattern)).any():
            frame["provider"] = np.where(is_theirs, provider, frame.get("provider", ""))
    frame = frame.assign(**rows.tokens(cast, frame))
    if "uncached" in frame and "read" not in frame:
        for column in (
            each
            for each in cast.others
            if re.search(_HIT_RATE, normalised(each.header))
        ):
            refuse_unknown(column, has(as_text(column), "[1-9]"))
        frame["cache_unlogged"] = set(WRITES).isdisjoint(frame)
        if "hash_ids" not in roles:
            sheet.warn(
                "no column has cache reads, so no token counts as read (see --column"
                " read=NAME)."
            )
    frame = rows.as_totals(frame, cast)
    if "session" not in frame and roles.keys() & _SHARED:
        # These columns say all that the requests share, so none continues another.
        frame = identified(frame, trusted=sheet.keeps_ids)
        return frame.assign(
            session=pa.array(frame["request"]).cast(pa.string()).to_pandas()
        )
    if (
        frame["time"].max() < _OWN_CLOCK and not is_ours
    ):  # which ties its rows to no other file's
        file = frame.get("file", np.zeros(len(frame)))
        name = pd.Series(row_hashes(frame)).groupby(file).transform("sum").astype("str")
        frame["session"] = frame.get("session", name)
        if "hash_ids" in roles and frame["session"].nunique() == 1:
            frame["hash_ids"] = frame["hash_ids"].str.replace(
                r"(\S+)", rf"{name[0][:9]}-\1", regex=True
            )
    is_unplaced = {"session", "chain", "contributor", "sums"}.isdisjoint(frame)
    if is_unplaced and len(frame) > 1 and (cast.counts or cast.others):
        sheet.warn(
            "no column names the session, so all rows are one session (see --column"
            " session=NAME)."
        )
    return frame if sheet.keeps_ids else identified(frame, trusted=False)
