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
    parts: list[Any] = [(turns.rows, turns.prices, turns)]
    if totals is not None and len(totals):
        rates = prices.assign(totals, context_size(totals), overrides or {})
        parts.append((totals, rates, None))
    for name in by:
        if name in LABELS and all(name not in rows for rows, _, _ in parts):
            raise InputError(f"The data has no {name} label to group by.")

    sums = pd.concat(
        _sums(rows, rates, source, by, period) for rows, rates, source in parts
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
        unpriced=unpriced[unpriced > 0].astype(np.int64).to_dict(),  # type: ignore[arg-type]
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
        months = days.categories.astype(str).str[: len("YYYY-MM")]
        keys["month"] = pd.Categorical(months)[days.codes]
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
    """Tokens and dollars for each cell: the rows of one group on one price card.

    Adding up a cell's tokens and then pricing them is faster than pricing each row.
    `turns` is None if the rows are totals, whose causes are not known.
    """
    keys = _keys(rows, by, period)
    cell = rates.card
    for labels in keys.values():
        # A missing label has the code -1.
        width = len(labels.categories) + 1
        cell, _ = pd.factorize(cell * width + labels.codes + 1)
    cells = int(cell.max(initial=-1)) + 1
    example = np.zeros(cells, np.intp)  # any one row of each cell
    example[cell] = np.arange(len(rows))

    def total(values: Any) -> Floats:
        return np.bincount(cell, values, cells).astype(float)

    counts: dict[str, Any] = {name: total(rows[name]) for name in TOKENS}
    counts["write"] = sum(counts[name] for name in WRITES)
    counts["output_partial"] = total(output_is_partial(rows))
    counts["requests"] = total(rows["sums"] if turns is None else None)
    pings = np.flatnonzero(rows["ping"])
    counts["pinged"] = np.bincount(cell[pings], context_size(rows.iloc[pings]), cells)
    costs = _costs(counts, prices.Prices(rates.cards, rates.card[example]))
    if turns is None:
        costs |= {f"{kind} {UNATTRIBUTED}": costs[kind] for kind in ("unread", "extra")}
    else:
        costs |= _by_cause(turns, cell, costs)

    names = dict.fromkeys(by, "none") | {
        name: pd.Series(labels[example]).astype(object).fillna("none")
        for name, labels in keys.items()
    }
    sums = pd.DataFrame(names | counts | costs).astype(dict.fromkeys(names, str))
    return sums[period.covers(rows)[example]]


def _costs(counts: dict[str, Floats], rates: prices.Prices) -> dict[str, Any]:
    """What each cell's tokens cost, and how many of them have doubtful prices.

    `paid` and `plain` are the input bill with and without a cache. They include models
    at stand-in rates, so only their ratio is reported.
    """
    cost = {name: counts[name] * rates.rate(name) for name in TOKENS}
    cost["write"] = np.sum([cost[name] for name in WRITES], axis=0)
    unread = counts["uncached"] + counts["write"]
    context = unread + counts["read"]
    paid = cost["uncached"] + cost["write"] + cost["read"]
    # Without a cache there would be no pings.
    plain = (context - counts["pinged"]) * rates.rate("uncached")

    priced = rates.flag("priced")
    known = priced | rates.flag("free")
    writes_cost_extra = rates.rate("write_unknown") > rates.rate("uncached")
    is_anthropic = rates.flag("seller") == SELLERS.index("anthropic")
    return {f"cost_{term}": cost[term] * priced for term in TERMS} | {
        "cost_without_cache": (plain + cost["output"]) * priced,
        "paid": paid,
        "plain": plain,
        "unread": unread,
        "extra": (paid - context * rates.rate("read")) * priced,
        "charged_reads": counts["read"] * writes_cost_extra * (counts["uncached"] > 0),
        "guessed_writes": counts["write_unknown"] * is_anthropic,
        "priced_requests": counts["requests"] * known,
        "unpriced_tokens": (context + counts["output"]) * ~known,
    }


def _by_cause(
    turns: Turns, cell: NDArray[np.intp], costs: dict[str, Floats]
) -> dict[str, Floats]:
    """Each cell's `unread` tokens and their `extra` cost, split by cause."""
    lost = np.flatnonzero(turns.lost)
    extra = extra_cost(turns, lost) * turns.prices.flag("priced", lost)
    columns: dict[str, Floats] = {}
    for kind, of_lost in (("unread", turns.lost[lost]), ("extra", extra)):
        parts = np.zeros((len(CAUSES), len(costs[kind])))
        np.add.at(parts, (turns.cause[lost], cell[lost]), of_lost.astype(float))
        parts[NEW] = costs[kind] - parts.sum(axis=0)
        columns |= {f"{kind} {cause}": parts[no] for no, cause in enumerate(CAUSES)}
    return columns


def _finish(sums: pd.DataFrame) -> pd.DataFrame:
    """The columns that a bill reports, from the `_sums` of each group."""
    counts = sums[["requests", *TERMS, *WRITES, "unpriced_tokens"]].astype(np.int64)
    terms = [f"cost_{term}" for term in TERMS]
    dollars = sums[[*terms, "cost_without_cache"]]
    dollars.insert(0, "cost", sums[terms].sum(axis=1))
    known = (sums["priced_requests"] > 0) | (sums["requests"] == 0)
    return pd.concat([counts, dollars.where(known, axis=0)], axis=1).assign(
        miss_rate=divide(sums["unread"], sums["unread"] + sums["read"]),
        cost_ratio=divide(sums["paid"], sums["plain"]),
        output_is_lower_bound=sums["output_partial"] > 0,
    )


def _causes(sums: "pd.Series[float]") -> pd.DataFrame:
    """The table of `Bill.causes`, from the `_sums` of the whole bill."""
    names = list(CAUSES)
    if sums.get(f"unread {UNATTRIBUTED}"):
        names.append(UNATTRIBUTED)
    tokens = np.array([sums[f"unread {name}"] for name in names])
    extra = np.array([sums[f"extra {name}"] for name in names])
    share = divide(tokens, tokens.sum() + sums["read"])
    unpriced = sums["requests"] and not sums["priced_requests"]
    table = pd.DataFrame({"cause": names, "tokens": tokens.astype(np.int64)})
    return table.assign(share=share, extra=np.nan if unpriced else extra)
