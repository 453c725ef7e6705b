"""A sheet's calls, as rows of the request table."""

from functools import cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cachegap.schema import FLAGS, TEXT_DEFAULTS, TEXT_LABELS, TOKENS, WRITES
from cachegap.sources.tables import labels, restated, times, tokens, totals, unclaimed
from cachegap.sources.tables.cells import counts, durations, flags
from cachegap.sources.tables.fields import TIME_ROLES, Fields, any_filled, is_content
from cachegap.sources.tables.formats import PLAIN, SIGNS, Format
from cachegap.sources.tables.iterations import with_runs
from cachegap.sources.tables.sheet import Column, Sheet, mask
from cachegap.sources.tables.usage import Usage
from cachegap.table.hashing import hash_texts, mix

Rows = dict[str, pa.Array | np.ndarray]  # the columns of the request table

_TEXTS = {*TEXT_DEFAULTS, *TEXT_LABELS} - {"tier", "region", "hash_ids"}
_MAIN_THREAD = r"^(repl_main_thread|sdk)"  # of Claude Code's telemetry
_OWN_CLOCK = np.datetime64(int(times.EPOCH_SECONDS[0]), "s")  # earlier is no real date


def read(fields: Fields, known: Format, usages: list[Usage]) -> pa.Table:
    sheet = fields.sheet
    rows = _labels(fields, known)
    rows |= _tokens(fields, usages, rows)
    if not rows.get("read", np.zeros(0)).size and not rows.keys() & {*WRITES}:
        _note_no_cache_counts(fields, rows)
    time, is_daily = _times(fields, bool(usages))
    rows |= time
    rows["record"] = _records(fields)
    is_call = _are_calls(fields, usages, rows)
    if usages and "request" not in fields.chosen:
        rows |= totals.columns(fields, known, rows, is_daily)
    rows |= _sessions(fields, rows, is_call)
    is_timed = ~np.isnat(rows["time"])
    if (is_call & ~is_timed).any():
        _main_time(fields).warn(is_call & ~is_timed, "empty, and left out.")
        sheet.skipped_lines += int((is_call & ~is_timed).sum())
    table = pa.table(rows)
    if fields["iterations"]:
        runs = fields["iterations"][0].text
        return with_runs(
            sheet, table.filter(is_call & is_timed), runs.filter(is_call & is_timed)
        )
    return table if (is_call & is_timed).all() else table.filter(is_call & is_timed)


def _labels(fields: Fields, known: Format) -> Rows:
    """All but the counts and the times."""
    length = len(fields.sheet)
    rows: Rows = {
        role: labels.first_filled(fields[role]) for role in _TEXTS if fields[role]
    }
    rows |= {role: flags(fields[role][0]) for role in FLAGS if fields[role]}
    if fields["hash_ids"]:
        rows["hash_ids"] = labels.blocks(fields["hash_ids"][0])
    for column in fields["prefix_tokens"][:1]:
        rows["prefix_tokens"] = np.where(column.filled, counts(column), np.nan)
    if fields["request"] and labels.holds_hashes(fields["request"][0]):
        return rows | _as_we_saved_them(fields)
    if fields["request"]:
        rows["request"] = labels.first_filled(fields["request"])
    if "provider" in known.constants:
        rows["provider"] = pa.repeat(known.constants["provider"], length)
    for role, pattern, filled_role, value in SIGNS:
        for column in fields[role]:
            if (shows := column.matches(pattern)).any():
                rest = pa.array(rows.get(filled_role, pa.nulls(length)))
                rows[filled_role] = pc.if_else(
                    shows, value, rest.cast(pa.scalar(value).type)
                )
    if "tool" in rows and not fields["tool"]:  # an agent's telemetry, and not its log
        rows["secondhand"] = mask(rows["tool"].is_valid())
    for column in fields["source"] if "chain" not in rows else ():
        rows["chain"] = pc.if_else(column.matches(_MAIN_THREAD), None, column.text)
    return rows | labels.pricing(fields, "is_batch" in known.constants)


def _as_we_saved_them(fields: Fields) -> Rows:
    """In a table that cachegap made, ids are hashes and the labels are settled."""
    rows: Rows = {
        role: fields[role][0].text for role in ("tier", "region") if fields[role]
    }
    hashes = labels.hashes(fields["request"][0])
    if hashes is None:
        return rows | {"stale": np.ones(len(fields.sheet), bool)}
    return rows | {"request": hashes}


def _tokens(fields: Fields, usages: list[Usage], rows: Rows) -> Rows:
    @cache
    def makers() -> np.ndarray:
        """The first word of each row's model, as a number."""
        models = rows.get("model", pa.nulls(len(fields.sheet))).cast(pa.string())
        words = labels.renamed(models, lambda name: name.rpartition("/")[2][:3].lower())
        return np.asarray(words.fill_null("").dictionary_encode().indices)

    read, seen = tokens.read(usages, makers) if usages else ({}, [])
    others = _unclaimed(fields, usages)
    if others:
        context, output = tokens.total_input(read), read.get("output", 0)
        cached = context - read.get("uncached", 0)
        seen += [context, context + output, cached, cached - read.get("read", 0)]
        unclaimed.ask_about(others, seen, has_reads="read" in read or not read)
    for column in fields["lifetime"][:1]:  # it settles the writes that name none
        is_hour = column.matches("^(1 ?h|3600)")
        for plain in read.keys() & {"write_unknown", "write_5m"}:
            read["write_1h"] = read.get("write_1h", 0) + read[plain] * is_hour
            read[plain] = read[plain] * ~is_hour
    return dict(read)


def _unclaimed(fields: Fields, usages: list[Usage]) -> list[Column]:
    """The columns in which a count could be lost."""
    claimed = {*fields.in_use(), *fields.left_out}
    claimed |= {c for usage in usages for some in usage.columns.values() for c in some}
    columns = [column for column in fields.sheet.columns if column not in claimed]
    if fields.known.usage:  # we know what lies outside the format's counts
        places = tuple(
            f"{usage.place}." for usage in usages if usage.place != fields.place
        )
        return [
            column
            for column in columns
            if unclaimed.looks_like_tokens(column.key)
            if column.key.startswith(places)
            or (not places and ("usage" in column.key or "." not in column.key))
        ]
    return [column for column in columns if not is_content(column.key)]


def _note_no_cache_counts(fields: Fields, rows: Rows) -> None:
    if "uncached" in rows and "cache_unlogged" not in rows:
        rows["cache_unlogged"] = np.ones(len(fields.sheet), bool)
        if "hash_ids" not in rows:
            fields.sheet.warn(
                "it has no count of cache reads (see --column read=NAME)."
            )


def _main_time(fields: Fields) -> Column:
    return next(column for role in (*TIME_ROLES, "date") for column in fields[role])


def _times(fields: Fields, has_tokens: bool) -> tuple[Rows, bool]:
    """The start, end and latency; and whether the times are only days."""
    main = _main_time(fields)
    written = times.as_written(_with_date(fields, main))
    is_daily = times.are_days(main, written)
    if is_daily and not has_tokens:
        main.fail("has dates without times of day, which give no gaps.")
    served = _seconds(fields["served"], len(fields.sheet))
    start = np.full(len(fields.sheet), times.NO_TIME)
    for role in ("time",) if "time" in fields.chosen else (*TIME_ROLES, "date"):
        for column in fields[role]:
            if column is main:
                moments = written.values if is_daily else times.in_utc(main, written)
            elif role == "date" or not (np.isnat(start) & column.filled).any():
                continue
            else:
                moments = times.read(column, np.isnat(start))
            if role == "logged":
                moments = moments - _span(np.nan_to_num(served))
            start = np.where(np.isnat(start), moments, start)
    rows: Rows = {"time": start}
    if not (fields["end"] or fields["latency"] or fields["served"]):
        return rows, is_daily
    latency = _seconds([*fields["latency"], *fields["served"]], len(start))
    end = start + _span(latency)
    for column in fields["end"][:1]:
        end = np.where(column.filled, times.read(_with_date(fields, column)), end)
    if not fields["sums"] and not fields["record"]:
        latency = np.where(
            np.isnan(latency), (end - start) / _span(np.ones(1)), latency
        )
    return rows | {"end": end, "latency": latency}, is_daily


def _with_date(fields: Fields, column: Column) -> Column:
    """Times of day, joined to the `date` column."""
    if not fields["date"] or not column.matches(r"^\d\d?:\d\d").any():
        return column
    day = pc.replace_substring_regex(fields["date"][0].text, r"[ T]00:00:00.*", "")
    return column.holding(pc.binary_join_element_wise(day, column.text, " "))


def _seconds(columns: list[Column], length: int) -> np.ndarray:
    seconds = np.full(length, np.nan)
    for column in columns:
        seconds = np.where(np.isnan(seconds), durations(column), seconds)
    return seconds


def _span(seconds: np.ndarray) -> np.ndarray:
    return np.round(seconds * 1e6).astype("m8[us]")


def _records(fields: Fields) -> pa.Array | np.ndarray:
    """A hash of each row as it is written, which no reading option changes."""
    sheet = fields.sheet
    if fields["record"] and fields["request"]:
        return labels.hashes(fields["record"][0]) or np.zeros(len(sheet), np.uint64)
    return row_hashes(sheet)


def row_hashes(sheet: Sheet) -> np.ndarray:
    texts = [cells for cells in sheet.arrays if cells.type == pa.string()]
    hashes = np.zeros(len(sheet), np.uint64)
    for first in range(0, len(texts), 20):  # as a hash covers only so many bytes
        some = texts[first : first + 20]
        joined = pc.binary_join_element_wise(*some, "\0", null_handling="skip")
        hashes += hash_texts(joined)
    for header, cells in zip(sheet.headers, sheet.arrays, strict=True):
        if pa.types.is_dictionary(cells.type):
            names = np.append(
                hash_texts(cells.dictionary.cast(pa.string())), np.uint64(0)
            )
            hashes += names[cells.indices.fill_null(-1)]
        elif cells.type not in (pa.string(), pa.null()):
            numbers = np.nan_to_num(np.asarray(cells).astype(np.float64))
            hashes += mix(numbers.view(np.uint64) * np.uint64(2 * len(header) + 1))
    return hashes


def _are_calls(fields: Fields, usages: list[Usage], rows: Rows) -> np.ndarray:
    """Among rows with counts, one without is some other event, such as a click."""
    sheet = fields.sheet
    if not usages:
        return np.ones(len(sheet), bool)
    is_call = np.logical_or.reduce([usage.rows for usage in usages])
    has_model = any_filled(sheet, fields["model"])
    if fields.known is PLAIN and not any(usage.place for usage in usages):
        is_call |= has_model  # a request whose tokens were not logged
        if not is_call.all() and "sums" not in rows:
            _main_time(fields).warn(~is_call, "no tokens and no model, so no request.")
    elif (is_lost := has_model & ~is_call).any() and "request" in rows:
        # Only the last chunk of a stream has its counts.
        ids = rows["request"]
        lost = pc.filter(ids, is_lost & ~mask(pc.is_in(ids, ids.filter(is_call))))
        if count := len(lost.drop_null().unique()):
            sheet.skipped_lines += count
            sheet.warn(f"left out {count:,} of its calls, which have no counts.")
    counted = {role: rows[role] for role in TOKENS if role in rows}
    return is_call & ~restated.rows(fields, tokens.total_input(counted), rows)


def _sessions(fields: Fields, rows: Rows, is_call: np.ndarray) -> Rows:
    """What a conversation is, where no column says."""
    sheet = fields.sheet
    if "session" in rows or "sums" in rows:
        return {}
    for column in fields["trace"][:1]:  # LiteLLM makes one up for each call
        if len(column.text.filter(is_call).unique()) < is_call.sum():
            return {"session": column.text}
    has_own_clock = not (rows["time"] > _OWN_CLOCK).any()
    file = str(np.asarray(rows["record"]).sum())
    if fields["document"]:
        session = fields["document"][0].text
    elif rows.keys() & {"hash_ids", "prefix", "prefix_tokens"}:
        # These columns say all that the requests share, so none continues another.
        return {"session": _each_its_own(rows)}
    elif has_own_clock:
        session = pa.repeat(file, len(sheet))
    else:
        if is_call.sum() > 1 and len(sheet.columns) > 1 and "chain" not in rows:
            sheet.warn(
                "nothing names the session, so all its requests are one conversation "
                "(see --column session=NAME)."
            )
        return {}
    if has_own_clock and "hash_ids" in rows:  # its blocks are no other file's
        own = pc.replace_substring_regex(rows["hash_ids"], r"(\S+)", rf"{file[:9]}-\1")
        return {"session": session, "hash_ids": own}
    return {"session": session}


def _each_its_own(rows: Rows) -> pa.Array:
    """A name for each row that depends neither on its container nor on its neighbours."""
    content = rows["time"].view(np.uint64) + mix(
        np.uint64(0) + tokens.total_input(rows).astype(np.uint64)
    )
    for role in rows.keys() & {"prefix", "hash_ids"}:
        content = content + hash_texts(rows[role].cast(pa.string()).fill_null(""))
    twins = pd.Series(content).groupby(content).cumcount().to_numpy(np.uint64)
    return pa.array(mix(content) + twins).cast(pa.string())
