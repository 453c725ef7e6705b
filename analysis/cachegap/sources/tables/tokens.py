"""Disjoint counts of tokens, from however a shape splits them."""

import re
from collections import defaultdict
from typing import Any

import numpy as np

from cachegap.schema import INPUT, WRITES
from cachegap.sources.tables.cells import counts
from cachegap.sources.tables.fields import Fields
from cachegap.sources.tables.labels import renamed
from cachegap.sources.tables.shapes import Cached
from cachegap.sources.tables.sheet import Column
from cachegap.sources.tables.usage import Usage

Seen = list[tuple[str, np.ndarray]]  # roles, and counts or sums
Counts = dict[str, np.ndarray]  # by role, for all the rows of a sheet


def read(usages: list[Usage], fields: Fields) -> tuple[Counts, Seen]:
    """The table's counts, and every count and sum that another column may repeat."""
    tokens: Counts = {}
    seen: Seen = []
    is_read = ~fields.sheet.all_rows()
    for usage in usages:
        logged = _logged(usage)
        disjoint = _disjoint(usage, logged, fields)
        seen += [*logged.items(), *disjoint.items()]
        if logged.keys() != disjoint.keys():
            context = total_input(disjoint)
            seen += [("input", context), ("total", context + disjoint["output"])]
            seen += [("cached", context - disjoint.get("uncached", 0))]
        if len(usages) == 1:
            return disjoint, seen
        differs = total_input(disjoint) != total_input(tokens)
        differs |= disjoint.get("output", 0) != tokens.get("output", 0)
        _ask_which(usages, usage, usage.rows & is_read & differs)
        is_better = usage.rows & (~is_read | (_detail(disjoint) > _detail(tokens)))
        for role in disjoint.keys() | tokens.keys():
            new, old = disjoint.get(role, 0), tokens.get(role, 0)
            tokens[role] = np.where(is_better, new, old)
        is_read |= usage.rows
    return tokens, seen


def total_input(tokens: Counts) -> Any:
    return sum((tokens[role] for role in INPUT if role in tokens), np.int64(0))


def _detail(tokens: Counts) -> Any:
    """Of two that agree, the one that says more of the cache is read."""
    told = ("read", *WRITES, "write_30m", "write_1h", "write_12h")  # rare ones twice
    return sum(tokens.get(role, 0) for role in told)


def _ask_which(usages: list[Usage], usage: Usage, rows: np.ndarray) -> None:
    if rows.any():
        first = next(other.place for other in usages if other.rows[rows.argmax()])
        question = (
            f"is of another call than {first!r}, or disagrees with it. Say which is "
            "the call's own with --column usage=PATH, or save each call as a record."
        )
        column = next(iter(usage.columns.values()))[0]
        column.ask(rows, question, "--column", f"usage={first}")


def _logged(usage: Usage) -> Counts:
    """The counts by role. Columns for one role may repeat each other, or take turns."""
    logged: Counts = {}
    for role, columns in usage.columns.items():
        for column in columns:
            values = counts(column)
            _check_footer(column, values)
            values = values if usage.rows.all() else values * usage.rows
            if role in logged:
                differs = (values != logged[role]) & (values > 0) & (logged[role] > 0)
                question = (
                    f"does not agree with {columns[0].name}. --ignore one of them."
                )
                vaguer = column if "token" in columns[0].key else columns[0]
                column.ask(differs, question, "--ignore", vaguer.argument)
                values = np.maximum(values, logged[role])
            logged[role] = values
    return logged


def _check_footer(column: Column, values: np.ndarray) -> None:
    footer = column.sheet.footer.get(column.header) or ""
    stated = re.fullmatch(r"([\d.,'\s]+?)([.,]00?)?", footer)
    if stated and re.sub(r"\D", "", stated[1]) != str(values.sum()):
        column.fail(f"adds up to {values.sum()}, but its last row says {footer}.")


def _disjoint(usage: Usage, logged: Counts, fields: Fields) -> Counts:
    tokens = {role: logged[role] for role in (*INPUT, "output") if role in logged}
    if logged.keys() == tokens.keys():
        return tokens
    count: Counts = defaultdict(lambda: np.zeros(len(usage.rows), np.int64), logged)
    makers = _makers(fields)
    by_lifetime = sum(count[role] for role in WRITES)
    count["write"] = np.maximum(count["write"], by_lifetime)
    count["input"] = count["input"] + count["tool_input"]
    if "write" in logged:
        plain = usage.shape.plain_write
        tokens[plain] = count[plain] + count["write"] - by_lifetime
    if "input" in logged:
        tokens["uncached"] = _uncached(usage, count, makers)
    tokens["output"] = _output(usage, count, total_input(tokens), makers)
    return tokens


def _makers(fields: Fields) -> np.ndarray:
    """A number for each row: the same for models whose names start alike.

    A gateway passes on each maker's counts as they came, so each is judged apart.
    """
    starts = renamed(fields.text("model"), lambda name: name.split("/")[-1][:3].lower())
    return np.asarray(starts.fill_null("").dictionary_encode().indices)


def _uncached(usage: Usage, count: Counts, makers: np.ndarray) -> np.ndarray:
    """The input, less as much of the cached tokens as it includes."""
    is_stated = count["uncached"] > 0
    uncached = np.where(is_stated, count["uncached"], count["input"])
    is_open = ~is_stated & (count["read"] + count["write"] > 0)
    for maker in np.unique(makers[is_open]):
        rows = is_open & (makers == maker)
        for role in _included(usage, count, rows):
            uncached[rows] -= count[role][rows]
    return uncached


def _included(usage: Usage, count: Counts, rows: np.ndarray) -> tuple[str, ...]:
    """What the input of these rows includes: by the shape, a proof, or the option."""
    column, meaning = usage.columns["input"][0], usage.shape.cached
    option = column.sheet.options.input_includes_cached
    cached = count["read"] + count["write"]
    is_too_small = rows & (count["input"] < cached)
    if meaning is Cached.INCLUDED and (usage.place or option is not False):
        # Older versions of LiteLLM leave out the writes.
        if not (rows & (count["input"] < count["read"])).any():
            return ("read",) if is_too_small.any() else ("read", "write")
        if option is not False:
            question = (
                "is less than the cached tokens that it should include. Correct it, or "
                "pass --input-excludes-cached."
            )
            column.ask(is_too_small, question, "--input-excludes-cached")
    beyond = (count["total"] - count["input"] - count["output"] - count["thoughts"])[
        rows
    ]
    if is_too_small.any() or (beyond == cached[rows]).all():
        return ()
    if option is not None:
        return ("read", "write") if option else ()
    if meaning is Cached.UNKNOWN and beyond.any():
        question = (
            "may or may not count the cached tokens: pass --input-includes-cached or "
            "--input-excludes-cached."
        )
        # Had it left them out, some row would probably have shown that.
        column.ask(rows, question, "--input-includes-cached")
    return () if meaning is Cached.EXCLUDED else ("read", "write")


def _output(
    usage: Usage, count: Counts, context: np.ndarray, makers: np.ndarray
) -> np.ndarray:
    """With the reasoning, where the total or its own size shows that it is apart."""
    output = count["output"] + count["thoughts"]
    reasoning, total = count["reasoning"], count["total"]
    has_total = total > 0
    is_ever_larger = np.isin(makers, makers[reasoning > output])
    is_apart = np.where(
        has_total, total == context + output + reasoning, is_ever_larger
    )
    output = output + reasoning * is_apart
    # A wrapper may add up the input as it was given, without the cached tokens.
    adds_up = (total == context + output) | (total == count["input"] + output)
    for column in usage.columns.get("total", ())[:1]:
        question = (
            "is not the sum of the counts beside it. Name any that is missing with "
            "--column ROLE=NAME, or --ignore the total."
        )
        column.ask(has_total & ~adds_up, question, "--ignore", column.argument)
    return output
