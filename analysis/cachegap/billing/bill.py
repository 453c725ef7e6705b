"""The four-term bill and the causes of misses, for any grouping of requests."""

from dataclasses import dataclass
from datetime import date, tzinfo
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cachegap.arrays import Floats, Mask, divide
from cachegap.billing import breaks, prices
from cachegap.billing.period import Period
from cachegap.billing.turns import CAUSES, NEW, Turns, context_size, extra_cost
from cachegap.errors import InputError
from cachegap.schema import GROUPINGS, LABELS, TOKENS, WRITES
from cachegap.tiers import SELLERS

TERMS = ("uncached", "write", "read", "output")
UNATTRIBUTED = "not logged per request"
FINAL_COUNTS_SINCE = pd.Timestamp("2026-03-01", tz="UTC")


@dataclass(frozen=True, eq=False)
class Bill:
    """`groups` has a row per group, and `total` the same figures for all of them.

    Dollars cover priced models only, and are NaN where there is none. `causes` splits
    the unread input tokens; `extra` is what they cost beyond the price of reading them.
    `breaks` splits the changed prefixes among them, and `broken` has those request by
    request.
    """

    total: dict[str, Any]
    groups: pd.DataFrame
    causes: pd.DataFrame
    breaks: pd.DataFrame
    broken: pd.DataFrame
    unpriced: dict[str, int]
    writes_unlogged: bool
    lifetimes_guessed: bool


def output_is_partial(rows: pd.DataFrame) -> Mask:
    """Whether a request's output count may be too low.

    Either the log's reader flagged it, or it is from a time when Claude Code mostly
    logged a reply's first count.
    """
    early = (rows["tool"] == "claude-code") & (rows["time"] < FINAL_COUNTS_SINCE)
    return (rows["output_partial"] | early).to_numpy()


def compute(
    turns: Turns,
    totals: pd.DataFrame | None = None,
    by: tuple[str, ...] = (),
    since: date | None = None,
    until: date | None = None,
    zone: tzinfo | None = None,
    overrides: prices.Overrides | None = None,
) -> Bill:
    """Bill `turns` and session `totals` from `since` to `until`, both days included."""
    if unknown := [name for name in by if name not in GROUPINGS]:
        raise InputError(
            f"Cannot group by {unknown[0]!r}. Choose from: {', '.join(GROUPINGS)}."
        )
    period = Period(since, until, zone)
    by = tuple(dict.fromkeys(by))
    parts = [(turns.rows, turns.prices)]
    if totals is not None and len(totals):
        parts.append(
            (totals, prices.assign(totals, context_size(totals), overrides or {}))
        )
    for name in by:
        if name in LABELS and all(name not in rows for rows, _ in parts):
            raise InputError(f"The data has no {name} label to group by.")

    sums = pd.concat(
        _sums(rows, rates, turns if rows is turns.rows else None, by, period)
        for rows, rates in parts
    )
    whole = sums.select_dtypes("number").sum().to_frame().T
    groups = sums.groupby(list(by)).sum(numeric_only=True) if by else whole.iloc[:0]
    by_model = sums.groupby("model").sum(numeric_only=True)
    unpriced = by_model["unpriced_tokens"]
    never_wrote = by_model["charged_reads"].gt(0) & by_model["write"].eq(0)
    broken = breaks.attribute(turns)
    billed = period.covers(turns.rows)
    broken = broken[billed[broken["row"]]]
    return Bill(
        total=_finish(whole).to_dict("records")[0],  # type: ignore[arg-type]
        groups=_finish(groups).reset_index(drop=not by),
        causes=_causes(whole.iloc[0]),
        breaks=breaks.summarise(turns, broken, billed),
        broken=broken,
        unpriced={
            str(model): int(tokens) for model, tokens in unpriced[unpriced > 0].items()
        },
        writes_unlogged=bool(never_wrote.any()),
        lifetimes_guessed=bool(whole["guessed_writes"].iloc[0]),
    )


def _keys(
    rows: pd.DataFrame, by: tuple[str, ...], period: Period
) -> "dict[str, pd.Categorical[str]]":
    """Each row's group. Days are kept apart wherever the period must choose by them."""
    keys = {name: pd.Categorical(rows[name]) for name in (*by, "model") if name in rows}
    if {"day", "month"} & set(by) or period.since or period.until:
        days = keys["day"] = period.days(rows)
        keys["month"] = pd.Categorical(days.categories.astype(str).str[:7])[days.codes]
    if "subagent" in by:
        delegated = (rows["chain"] != "main").to_numpy(np.int8)
        keys["subagent"] = pd.Categorical(["main", "subagent"])[delegated]
    return keys


def _sums(
    rows: pd.DataFrame,
    rates: prices.Prices,
    turns: Turns | None,
    by: tuple[str, ...],
    period: Period,
) -> pd.DataFrame:
    """Tokens and dollars for each group and price card. Summing first is cheaper."""
    keys, cell = _keys(rows, by, period), rates.card
    for values in keys.values():
        cell, _ = pd.factorize(cell * (len(values.categories) + 1) + values.codes + 1)
    cells = int(cell.max(initial=-1)) + 1
    example = np.zeros(cells, np.intp)
    example[cell] = np.arange(len(rows))

    def total(values: NDArray[Any] | None) -> Floats:
        return np.bincount(cell, values, cells).astype(float)

    def rate(name: str) -> Floats:
        return rates.rate(name, example)

    out = {name: total(rows[name].to_numpy()) for name in TOKENS}
    out["output_partial"] = total(output_is_partial(rows))
    out["requests"] = total(None if turns is not None else rows["sums"].to_numpy())
    out["write"] = np.sum([out[name] for name in WRITES], axis=0)
    context = out["uncached"] + out["write"] + out["read"]
    cost = {name: out[name] * rate(name) for name in ("uncached", "read", "output")}
    cost["write"] = np.sum([out[name] * rate(name) for name in WRITES], axis=0)
    out["paid"] = cost["uncached"] + cost["write"] + cost["read"]
    # Without a cache there would be no pings.
    pings = np.flatnonzero(rows["ping"])
    pinged = np.bincount(cell[pings], context_size(rows.iloc[pings]), cells)
    out["plain"] = (context - pinged) * rate("uncached")
    priced = rates.flag("priced", example)
    out |= {f"cost_{term}": cost[term] * priced for term in TERMS}
    out["cost_without_cache"] = (out["plain"] + cost["output"]) * priced
    out["charged_reads"] = (
        out["read"] * (rate("write_unknown") > rate("uncached")) * (out["uncached"] > 0)
    )
    out["guessed_writes"] = out["write_unknown"] * (
        rates.flag("seller", example) == SELLERS.index("anthropic")
    )
    known = priced | rates.flag("free", example)
    out["priced_requests"] = out["requests"] * known
    out["unpriced_tokens"] = (context + out["output"]) * ~known

    unread = context - out["read"]
    extra = out["paid"] - context * rate("read")
    lost = np.zeros((2, cells, len(CAUSES)))
    if turns is not None:
        at = np.flatnonzero(turns.lost)
        for part, weights in zip(
            lost, (turns.lost[at], extra_cost(turns, at)), strict=True
        ):
            part += np.bincount(
                cell[at] * len(CAUSES) + turns.cause[at], weights, part.size
            ).reshape(part.shape)
        lost[:, :, NEW] = np.array([unread, extra]) - lost.sum(axis=2)
    for kind, split, whole in (
        ("tokens", lost[0], unread),
        ("extra", lost[1] * priced[:, None], extra * priced),
    ):
        out |= {f"{kind} {cause}": split[:, no] for no, cause in enumerate(CAUSES)}
        out[f"{kind} {UNATTRIBUTED}"] = whole * (turns is None)

    labels = {
        name: pd.Series(values[example]).astype(object).fillna("none")
        for name, values in keys.items()
    }
    frame = pd.DataFrame(dict.fromkeys(by, "none") | labels | out).astype(
        dict.fromkeys([*by, *keys], str)
    )
    return frame[period.covers(rows)[example]]


def _finish(sums: pd.DataFrame) -> pd.DataFrame:
    counts = ["requests", *TERMS, *WRITES, "unpriced_tokens"]
    dollars = sums[[*(f"cost_{term}" for term in TERMS), "cost_without_cache"]]
    dollars.insert(0, "cost", dollars.iloc[:, : len(TERMS)].sum(axis=1))
    unread = sums["uncached"] + sums["write"]
    ratios = {
        "miss_rate": divide(unread, unread + sums["read"]),
        "cost_ratio": divide(sums["paid"], sums["plain"]),
        "output_is_lower_bound": sums["output_partial"] > 0,
    }
    known = (sums["priced_requests"] > 0) | (sums["requests"] == 0)
    return pd.concat(
        [sums[counts].astype(np.int64), dollars.where(known, axis=0)], axis=1
    ).assign(**ratios)


def _causes(sums: "pd.Series[float]") -> pd.DataFrame:
    names = [*CAUSES, UNATTRIBUTED] if sums[f"tokens {UNATTRIBUTED}"] else list(CAUSES)
    tokens = np.array([sums[f"tokens {name}"] for name in names])
    extra = np.array([sums[f"extra {name}"] for name in names])
    share = divide(tokens, tokens.sum() + sums["read"])
    unpriced = sums["requests"] and not sums["priced_requests"]
    table = pd.DataFrame({"cause": names, "tokens": tokens.astype(np.int64)})
    return table.assign(share=share, extra=np.nan if unpriced else extra)
