"""Cells as names: ids, labels, and what changes a request's price."""

import re
from collections.abc import Callable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cachegap.pricing_tiers import PRICING_TIERS
from cachegap.schema import (
    FLAGS,
    MISS_REASONS,
    TEXTS,
    TOOLS,
)
from cachegap.sources.logs.request import (
    ORDINARY,
    as_label,
    pricing_region,
    pricing_tier,
)
from cachegap.sources.tables.cells import amounts, counts, flags
from cachegap.sources.tables.fields import Fields
from cachegap.sources.tables.formats import SIGNS
from cachegap.sources.tables.ids import is_saved_by_us
from cachegap.sources.tables.sheet import (
    Column,
    Rows,
    mask,
    normalised,
    quoted,
)

_TEXTS = sorted(set(TEXTS) - {"tier", "region", "hash_ids"})
_MAIN_THREAD = r"^(repl_main_thread|sdk)"  # in Claude Code's telemetry
_TOOLS = {tool.replace("-", ""): tool for tool in TOOLS}
_TRIGGERS = {"human": "human", "user": "human", "tool": "tool", "tool_result": "tool"}
_REASONS = {name: name for name in MISS_REASONS} | {
    "input_changed": "messages_changed",  # OpenAI's names for two of Anthropic's
    "comparison_response_not_found": "previous_message_not_found",
}
# The table's own spelling of the values that mean something to it.
RESPELLED: dict[str, Callable[[str], str | None]] = {
    "tool": lambda name: _TOOLS.get(
        re.sub(r"^github|cli$|[\W_]", "", name.lower()), name
    ),
    "trigger": lambda name: _TRIGGERS.get(normalised(name)),
    "chain": lambda name: "main" if name.lower() == "main" else name,
    "provider": str.lower,
    "miss_reason": _REASONS.get,
}
# Users have such columns too. One changes prices only if it has no other words.
_PROVIDERS_WORDS = {
    "tier": "|".join(PRICING_TIERS),
    "speed": "|".join(PRICING_TIERS),
    "region": r"us|[a-z]+-[a-z-]+\d",
}


def read(fields: Fields) -> Rows:
    """All of a request but its id, its counts and its times."""
    rows: Rows = {role: _names(fields, role) for role in _TEXTS if fields[role]}
    rows |= {role: flags(fields[role][0]) for role in FLAGS if fields[role]}
    if column := fields.first("hash_ids"):
        rows["hash_ids"] = _blocks(column)
    for role in ("prefix_tokens", "shared_tokens"):
        if column := fields.first(role):
            rows[role] = np.where(column.filled, counts(column), np.nan)
    if column := fields.first("resent_tokens"):  # an estimate, so not a whole number
        rows["resent_tokens"] = amounts(column)
    if is_saved_by_us(fields):  # its labels were settled when it was first read
        priced = (role for role in ("tier", "region") if fields[role])
        return rows | {role: fields.text(role) for role in priced}
    length = len(fields.sheet)
    if fields.format.provider:
        rows["provider"] = pa.repeat(fields.format.provider, length)
    for role, pattern, shown, value in SIGNS:
        for column in fields[role]:
            if (is_shown := column.matches(pattern)).any():
                rest = pa.array(rows.get(shown, pa.nulls(length)))
                rest = rest.cast(pa.scalar(value).type)
                rows[shown] = pc.if_else(is_shown, value, rest)
    if "tool" in rows and not fields["tool"]:  # an agent's telemetry, and not its log
        rows["secondhand"] = mask(rows["tool"].is_valid())
    if column := fields.first("source"):
        is_main = column.matches(_MAIN_THREAD)
        rows.setdefault("chain", pc.if_else(is_main, None, column.text))
    return rows | _pricing(fields)


def _names(fields: Fields, role: str) -> pa.Array:
    """The role's text, or Parquet's dictionary of it, which is far smaller."""
    column, *others = fields[role]
    is_coded = pa.types.is_dictionary(column.cells.type)
    return column.cells if is_coded and not others else fields.text(role)


def renamed(names: pa.Array, rename: Callable[[str], str | None]) -> pa.Array:
    """With one call of `rename` for each distinct name."""
    coded = names.dictionary_encode()
    new = [rename(str(name)) if name else None for name in coded.dictionary.to_pylist()]
    return pa.array(new, pa.string()).take(coded.indices)


def _cleaned(names: pa.Array) -> pa.Array:
    """In one Unicode form, with plain spaces, and without control characters."""
    names = pc.utf8_normalize(names.cast(pa.string()), "NFC")
    names = pc.replace_substring_regex(names, r"[\s\p{Zs}]", " ")
    names = pc.replace_substring_regex(names, r"\x1b\[[\d;]*m|\p{Cc}", "")
    return pc.utf8_trim_whitespace(names)


def categories(role: str, names: pa.Array) -> pd.Categorical:
    """Clean names, in the table's own spelling where the role has one."""
    coded = names.dictionary_encode()
    distinct = _cleaned(coded.dictionary)
    if role in RESPELLED:
        distinct = renamed(distinct, RESPELLED[role])
    return distinct.dictionary_encode().take(coded.indices).to_pandas().array


def _pricing(fields: Fields) -> Rows:
    """`tier` and `region`. A provider's word changes the price, and no user's does."""
    labels = {}
    if _changes_price(fields, "region"):
        labels["region"] = renamed(pc.utf8_lower(fields.text("region")), pricing_region)
    if fields["tier"]:
        spelling = _as_priced if _changes_price(fields, "tier") else as_label
        labels["tier"] = renamed(fields.text("tier"), spelling)
    roles = ("speed", "service_tier", "window")
    words = [fields.text(role) for role in roles if _changes_price(fields, role)]
    for word in ("fast", "batch"):
        words += [
            pc.if_else(flags(column), word, "") for column in fields[f"is_{word}"]
        ]
    if fields.format.is_batch:
        words.append(pa.repeat("batch", len(fields.sheet)))
    if words:
        joined = pc.binary_join_element_wise(*words, "+", null_handling="replace")
        logged = renamed(joined, lambda name: pricing_tier(*name.split("+")))
        labels["tier"] = pc.coalesce(logged, labels.get("tier", logged))
    return labels


def _as_priced(name: str) -> str:
    return name.lower() if name.lower() in PRICING_TIERS else name


def _changes_price(fields: Fields, role: str) -> bool:
    """Whether the role has a column that is not the user's own under the same name."""
    column = fields.first(role)
    if not column or column.key not in _PROVIDERS_WORDS or role in fields.chosen:
        return bool(column)
    names = set(pc.utf8_lower(column.text).unique().to_pylist()) - ORDINARY
    priced = {name for name in names if re.fullmatch(_PROVIDERS_WORDS[role], name)}
    if priced and priced == names:
        fields.sheet.warn(
            f"{quoted(min(priced))} in column {column.name} changes the price "
            "(see --ignore)."
        )
    elif priced:
        fields.sheet.warn(
            f"column {column.name} changes no price. "
            f"If it should, pass --column {role}={role}."
        )
    return priced == names


def _blocks(column: Column) -> pa.Array:
    """Lists of ids, in any spelling, as the ids joined by spaces."""
    if not column.matches(r"[^\w -]").any():
        return column.text
    column.refuse(column.matches(r"\.\.\."), "is cut short. Save the table as Parquet.")
    spaced = pc.replace_substring_regex(column.text, r"[^\w-]+", " ")
    return pc.ascii_trim_whitespace(spaced)
