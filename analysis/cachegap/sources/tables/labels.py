"""Cells as names: ids, labels, and what changes a request's price."""

import re
from collections.abc import Callable
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cachegap.sources.logs.registry import TOOLS
from cachegap.sources.logs.request import (
    ORDINARY,
    PRICING_TIERS,
    as_label,
    pricing_region,
    pricing_tier,
)
from cachegap.sources.tables.headers import MODIFIERS, normalised, requested
from cachegap.sources.tables.numbers import as_text, flags, has, joined, parsed
from cachegap.sources.tables.roles import Roles
from cachegap.sources.tables.sheet import Cells, Column, quoted
from cachegap.table.columns import encoded

_TOOLS = {tool.replace("-", ""): tool for tool in TOOLS}
_TRIGGERS = {"human": "human", "user": "human", "tool": "tool", "tool_result": "tool"}
_RESPELLED: dict[str, Callable[[str], str | None]] = {
    "tool": lambda name: _TOOLS.get(
        re.sub(r"^github|cli$|[\W_]", "", name.lower()), name
    ),
    "trigger": lambda name: _TRIGGERS.get(normalised(name), "other"),
    "chain": lambda name: "main" if name.lower() == "main" else name,
    "provider": str.lower,
    "region": lambda name: pricing_region(name.lower()),
}
# Users have columns of these names too. Such a column changes prices only if it has no other words.
_PRICED_WORDS = dict.fromkeys(("tier", "speed"), "|".join(PRICING_TIERS)) | {
    "region": r"us|[a-z]+-[a-z-]+\d"
}


def _coded(column: Column) -> pa.DictionaryArray:
    cells = column.cells
    coded = encoded(
        cells if pa.types.is_dictionary(cells.type) else as_text(column.holding(cells))
    )
    names = pc.utf8_trim_whitespace(coded.dictionary.cast(pa.large_string()))
    if not pc.all(pc.ascii_is_printable(names), min_count=0).as_py():
        names = pc.replace_substring_regex(
            pc.utf8_normalize(names, "NFC"), r"[\s\p{Zs}]", " "
        )
        names = pc.replace_substring_regex(names, r"\x1b\[[\d;]*m|\p{Cc}", "")
    return pa.DictionaryArray.from_arrays(
        coded.indices.cast(pa.int8()) if len(names) < 128 else coded.indices, names
    )


def text(
    column: Column, role: str = "", respell: Callable[[str], str | None] | None = None
) -> pd.Series:
    """Clean names, in the table's own spelling where the role has one."""
    coded = _coded(column)
    if respell := respell or _RESPELLED.get(role):
        names = coded.dictionary.to_pylist()
        if role == "trigger" and {normalised(name or "other") for name in names} - {
            *_TRIGGERS,
            "other",
        }:
            column.sheet.warn(
                "a trigger that is not `human` or `tool` was read as `other`."
            )
        respelled = pa.array(
            [respell(name) if name else None for name in names], pa.large_string()
        )
        coded = pa.DictionaryArray.from_arrays(coded.indices, respelled)
    return pd.Series(pd.arrays.ArrowExtensionArray(coded))


def _is_for_prices(role: str, column: Column) -> bool:
    if (
        normalised(column.header) != role
        or role not in _PRICED_WORDS
        or role in requested(column.options)
    ):
        return True
    names = {
        name.lower() for name in _coded(column).dictionary.to_pylist() if name
    } - ORDINARY
    priced = sorted(name for name in names if re.fullmatch(_PRICED_WORDS[role], name))
    is_for_prices = len(priced) == len(names)
    if priced and is_for_prices:
        column.sheet.warn(
            f"{quoted(priced[0])} in column {column.name} was read for its price (see"
            " --ignore)."
        )
    elif priced:
        column.sheet.warn(
            f"column {column.name} changes no price. If it should, pass --column"
            f" {role}={role}."
        )
    return is_for_prices


def _as_priced(name: str) -> str:
    return name.lower() if name.lower() in PRICING_TIERS else name


def pricing(roles: Roles, is_settled: bool) -> dict[str, pd.Series]:
    """`tier` and `region`, such that a provider's word always changes the price and a user's never does."""
    if is_settled:
        return {role: text(roles[role]) for role in ("tier", "region") if role in roles}
    used = {
        role
        for role in (*MODIFIERS, "tier", "region")
        if role in roles and _is_for_prices(role, roles[role])
    }
    found = {"region": text(roles["region"], "region")} if "region" in used else {}
    if "tier" in roles:
        found["tier"] = text(
            roles["tier"], respell=_as_priced if "tier" in used else as_label
        )
    if logged := [role for role in MODIFIERS if role in used]:
        words = [
            (
                pa.chunked_array(
                    [pc.if_else(flags(roles[role]), role.removeprefix("is_"), "")]
                )
                if role.startswith("is_")
                else as_text(roles[role]).fill_null("")
            )
            for role in logged
        ]
        tiers = text(
            roles[logged[0]].holding(joined(words, "+")),
            respell=lambda name: pricing_tier(*name.split("+")),
        )
        found["tier"] = (
            tiers.astype("str").fillna(found["tier"].astype("str"))
            if "tier" in found
            else tiers
        )
    return found


def ids(column: Column) -> Cells:
    """Text, or the hashes of a table that cachegap made and another program saved."""
    if column.cells.type in (
        pa.uint64(),
        pa.decimal128(20, 0),
    ):  # Spark writes them back as decimals
        return column.cells.cast(pa.uint64()).fill_null(0)
    cells = as_text(column)
    # The first id settles most columns, and parsing them all is slow.
    if column.header != "request" or np.isnan(parsed(cells.drop_null()[:1])).any():
        return cells
    if np.isnan(values := parsed(cells.drop_null())).any():
        return cells
    # Other programs' numbers fit a signed integer, and half of all hashes do not.
    if values.max(initial=0) < (
        2**32 if "write_unknown" in column.sheet.headers else 2**63
    ):
        return cells
    with suppress(pa.ArrowInvalid):
        hashes = cells.cast(pa.uint64()).fill_null(0)
        large = hashes.to_numpy()[hashes.to_numpy() >= 2**60]
        if ((large % 100 != 0) & (large % 256 != 0)).any() or not len(large):
            return hashes
    # A spreadsheet has rounded them, in decimal or in binary. The rows are known by their content.
    return (
        cells
        if values.max() > 2**65
        else pa.chunked_array([pa.nulls(len(cells), cells.type)])
    )


def blocks(column: Column) -> Cells:
    """Lists of ids, in any spelling, as the ids joined by spaces."""
    cells = column.cells
    if pa.types.is_nested(cells.type):
        return pc.binary_join(cells.cast(pa.list_(pa.string())), " ")
    cells = as_text(column)
    if not has(cells, r"[^\w -]").any():
        return cells
    column.refuse(
        has(cells, r"\.\.\."), "is cut short. Save the table as JSON lines or Parquet."
    )
    for mark in "[]{}(),;|'\"":
        cells = pc.replace_substring(cells, mark, " ")
    return pc.binary_join(
        pc.ascii_split_whitespace(pc.ascii_trim_whitespace(cells)).cast(
            pa.list_(pa.string())
        ),
        " ",
    )
