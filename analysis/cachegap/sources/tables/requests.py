"""A sheet's calls, as rows of the request table."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cachegap.schema import WRITES
from cachegap.sources.prompts import columns as prompts
from cachegap.sources.tables import (
    ids,
    labels,
    restated,
    sessions,
    timing,
    tokens,
    totals,
    unclaimed,
)
from cachegap.sources.tables.fields import Fields, any_filled
from cachegap.sources.tables.iterations import with_runs
from cachegap.sources.tables.sheet import Rows, Sheet, mask
from cachegap.sources.tables.usage import Usage


def read(fields: Fields, usages: list[Usage]) -> pa.Table:
    rows = labels.read(fields) | ids.read(fields)
    rows |= _tokens(fields, usages, rows)
    times, is_daily = timing.read(fields)
    if is_daily and not usages:
        fields.times()[0].fail("has dates without times of day, which give no gaps.")
    rows |= times
    is_call = _are_calls(fields, usages, rows)
    if usages:
        rows |= totals.columns(fields, rows, is_daily)
    rows |= _from_bodies(fields.sheet, rows)
    if "session" not in rows and "sums" not in rows:
        rows |= sessions.columns(fields, rows, is_call)
    is_untimed = is_call & np.isnat(rows["time"])
    fields.times()[0].warn(is_untimed, "empty, and left out.")
    fields.sheet.skipped_lines += int(is_untimed.sum())
    table = pa.table(rows)
    if not (is_kept := is_call & ~is_untimed).all():
        table = table.filter(is_kept)
    if column := fields.first("iterations"):
        table = with_runs(fields.sheet, table, column.text.filter(is_kept))
    return table


def _from_bodies(sheet: Sheet, rows: Rows) -> Rows:
    def places(earlier: int, later: int) -> str:
        lines = map(sheet.record_place, (earlier, later))
        return f"{sheet.path.name}, {' and '.join(lines)}"

    context = tokens.total_input(rows)
    if sheet.notes is None or not np.any(pd.notna(sheet.notes) & (context > 0)):
        return {}
    if not prompts.is_in_order(sheet.notes, rows["time"]):
        sheet.warn("its prompts are compared only if the oldest request comes first.")
        return {}
    return prompts.columns(sheet.notes, rows, context, places)


def _tokens(fields: Fields, usages: list[Usage], rows: Rows) -> Rows:
    counts, seen = tokens.read(usages, fields)
    unclaimed.ask_about(fields, usages, seen)
    if column := fields.first("lifetime"):  # it settles the writes that name none
        is_hour = column.matches("^(1 ?h|3600)")
        for plain in counts.keys() & {"write_unknown", "write_5m"}:
            counts["write_1h"] = counts.get("write_1h", 0) + counts[plain] * is_hour
            counts[plain] = counts[plain] * ~is_hour
    if "uncached" in counts and counts.keys().isdisjoint({"read", *WRITES}):
        counts["cache_unlogged"] = fields.sheet.all_rows()
        if "hash_ids" not in rows:
            fields.sheet.warn(
                "it has no count of cache reads (see --column read=NAME)."
            )
    return counts


def _are_calls(fields: Fields, usages: list[Usage], rows: Rows) -> np.ndarray:
    """Among rows with counts, one without is some other event, such as a click."""
    sheet = fields.sheet
    if not usages:
        return sheet.all_rows()
    is_call = np.logical_or.reduce([usage.rows for usage in usages])
    has_model = any_filled(sheet, fields["model"])
    if fields.is_flat:
        is_call |= has_model  # a request whose tokens were not logged
        if not fields.format.is_totals:
            fields.times()[0].warn(~is_call, "no tokens and no model, so no request.")
    elif (is_bare := has_model & ~is_call).any() and "request" in rows:
        # Only the last chunk of a stream has its counts.
        request = rows["request"]
        is_lost = is_bare & ~mask(pc.is_in(request, request.filter(is_call)))
        if lost := len(request.filter(is_lost).drop_null().unique()):
            sheet.skipped_lines += lost
            sheet.warn(f"left out {lost:,} of its calls, which have no counts.")
    return is_call & ~restated.rows(fields, rows)
