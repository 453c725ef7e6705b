"""What the rows of a table count: their tokens, and whether they are requests, totals or neither."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa

from cachegap.arrays import microseconds
from cachegap.schema import INPUT, TOKENS
from cachegap.sources.counts import Count, Tally, are_sums, refuse_unknown
from cachegap.sources.logs.otel import MODEL_CALLS
from cachegap.sources.tables.headers import EXPORTS, INPUTS, normalised, role_of
from cachegap.sources.tables.numbers import (
    as_text,
    counts,
    has,
    is_filled,
    joined,
    sample,
)
from cachegap.sources.tables.roles import Cast
from cachegap.sources.tables.sheet import Column
from cachegap.sources.tables.times import holds_days
from cachegap.table.columns import text_codes
from cachegap.table.hashing import hash_texts
from cachegap.table.identity import row_hashes

_TOTAL_KEYS = ("time", "contributor", "model", "tier", "region")
_A_PART = (  # of a count that is read whole
    r"(?i)text|image|(accepted|rejected).?prediction"
)


def tokens(cast: Cast, frame: pd.DataFrame) -> dict[str, np.ndarray]:
    """Those that the table has a column for."""
    found = [
        Count(role, column, _with_footer_checked(column.holding()))
        for role, column in cast.counts
        if role
    ]
    known = {count.role for count in found}
    for role, column in cast.counts:
        whole = re.sub(_A_PART, "", column.header)
        if not role and (whole == column.header or role_of(whole) not in known):
            refuse_unknown(column, has(as_text(column), "[1-9]"))
    if frame.empty or (
        len(known) == len(found) and known <= {*TOKENS} and "lifetime" not in cast.roles
    ):
        return {role: values for role, _, values in found if role in TOKENS}
    codes, models = text_codes(frame.get("model", pd.Series("", frame.index)))
    file = np.asarray(frame.get("file", 0))
    tally = Tally(found, models.to_pylist(), codes, file)
    chain = row_hashes(frame, ("session", "chain")) + file.astype(np.uint64)
    is_hour = "lifetime" in cast.roles and has(
        as_text(cast.roles["lifetime"]), "^(1 ?h|3600)"
    )
    read = tally.by_names(is_hour) | tally.settled(chain, microseconds(frame["time"]))
    known |= {"uncached" for role in known if role in INPUTS} | {
        "write_unknown" for _ in known & {"write"}
    }
    return {
        role: values for role, values in read.items() if role in known or values.any()
    }


def _with_footer_checked(column: Column) -> np.ndarray:
    values = counts(column)
    stated = re.fullmatch(
        r"([\d.,'\s]+?)([.,]00?)?", column.sheet.footer.get(column.index, "")
    )
    if stated and re.sub(r"\D", "", stated[1]) != str(
        added := values.sum(dtype=np.int64)
    ):
        raise column.error(
            f"adds up to {added}, and its last row says {stated[0]}. Correct or delete"
            " that row."
        )
    return values


def as_totals(frame: pd.DataFrame, cast: Cast) -> pd.DataFrame:
    """Rows are totals if a column says of how many requests, or if they have tokens and only a date."""
    time, sums, moments = cast.roles["time"], cast.roles.get("sums"), frame["time"].dt
    if frame.empty or (sums and normalised(sums.header) == "sums"):
        return frame.assign(sums=counts(sums)) if sums else frame
    is_export = not EXPORTS.keys().isdisjoint(map(normalised, time.sheet.headers))
    is_daily = holds_days(time) or (
        role_of(time.header) == "date" and moments.normalize().equals(frame["time"])
    )
    is_daily |= (
        normalised(time.header) == "usage_date_utc"
    )  # the Claude Console's, also by the hour
    is_bucketed = (
        sums
        and not moments.second.any()
        and ((counts(sums) > 1).any() or not moments.minute.any())
    )
    if is_daily and not cast.counts:
        raise time.error("has dates without times of day, which give no gaps.")
    if not is_daily and not is_bucketed:
        return frame
    time.sheet.warn(
        "its rows are totals. They give a bill, without long-context rates, and no gaps"
        + ("." if sums else "; each row counts as one request.")
    )
    if is_export:
        # A later export has more of its last day, and must replace that row, so its tokens cannot name it.
        keys = [
            pa.array(values.astype("str"))
            for _, values in frame.filter(_TOTAL_KEYS).items()
        ]
        keys += (
            as_text(column)
            for column in cast.others
            if has(sample(column), r"^\D").any()
        )
        request = hash_texts(joined(keys))
        if not frame.filter(["file"]).assign(request=request).duplicated().any():
            frame["request"] = request
    if moments.normalize().equals(
        frame["time"]
    ):  # noon is on the same day nearly everywhere
        frame["time"] += pd.Timedelta(hours=12)
    return frame.assign(sums=counts(sums).clip(1) if sums else 1)


def not_requests(frame: pd.DataFrame, cast: Cast) -> np.ndarray:
    """Among rows with tokens, one with neither a count nor a model is no request: an idle day, or a click."""
    empty = {
        (role, column): ~is_filled(column)
        for role, column in cast.counts
        if role and "time" in frame
    }
    has_none = np.logical_and.reduce([np.ones(len(frame), bool), *empty.values()])
    for (role, column), missing in empty.items():
        if role in ("uncached", "input", "prompt", "total_input", "read", "output"):
            column.warn(missing & ~has_none, "empty, and read as 0.")
    is_event = (
        has_none
        & ~has_none.all()
        & (frame["model"].isna().to_numpy() if "model" in frame else True)
    )
    if is_event.any() and "sums" not in frame:
        cast.counts[0][1].warn(
            is_event, "no tokens and no model, so not read as requests."
        )
    return np.asarray(is_event) | _restating(frame, cast)


def _restating(frame: pd.DataFrame, cast: Cast) -> np.ndarray:
    """Marks the rows that repeat what others were billed for."""
    others, rows = (
        {normalised(column.header): column for column in cast.others},
        np.zeros(len(frame), bool),
    )
    if {"cache_hit", "call_type"} <= others.keys():  # answers from LiteLLM's own cache
        rows |= has(as_text(others["cache_hit"]), "(?i)^true$")
    for name in (name for name in others if name.endswith("gen_ai_operation_name")):
        rows |= ~has(
            as_text(others[name]).fill_null("chat"), f"^({'|'.join(MODEL_CALLS)})$"
        )
    node = next(
        (others[name] for name in ("id", "span_id", "run_id") if name in others), None
    )
    if node and "parent" in cast.roles and "uncached" in frame:
        ids, parents = (
            as_text(column).to_pylist() for column in (node, cast.roles["parent"])
        )
        rows |= are_sums(ids, parents, frame.filter(INPUT).sum(axis=1).to_numpy())
    if "model" in cast.roles and "sums" in frame:  # as a pivot table has them
        rows |= has(
            as_text(cast.roles["model"]), "(?i)^(grand |sub)?total$|^all models$"
        )
    if rows.any():
        cast.roles["time"].warn(rows, "they repeat other rows, and were left out.")
    return rows
