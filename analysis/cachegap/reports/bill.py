"""`cachegap bill`."""

import sys
from datetime import tzinfo
from pathlib import Path
from typing import Any

import pandas as pd

from cachegap import export, formatting
from cachegap.billing import bill, misses, prices
from cachegap.billing.bill import TERMS, Bill
from cachegap.billing.period import Period
from cachegap.billing.turns import Turns
from cachegap.errors import InputError
from cachegap.price_file import read_overrides
from cachegap.reports import output
from cachegap.reports.phrases import LIST_PRICES, cost, some, unused_prices
from cachegap.schema import TEXT_DEFAULTS
from cachegap.table import Data

COSTLIEST = 5


def bill_table(
    groups: pd.DataFrame, total: dict[str, Any], by: tuple[str, ...]
) -> pd.DataFrame:
    total = dict.fromkeys(by, "") | {by[0]: "total"} | total
    rows = pd.concat([groups, pd.DataFrame([total])], ignore_index=True)
    return (
        rows[list(dict.fromkeys(by))]
        .map(formatting.short)
        .assign(
            **{name: rows[name].map(formatting.count) for name in ("requests", *TERMS)},
            m=rows["miss_rate"].map(formatting.percent),
            f=rows["cost_ratio"].map(formatting.number),
            cost=list(map(cost, rows["cost"], rows["unpriced_tokens"])),
        )
    )


def causes_table(bill: Bill) -> pd.DataFrame:
    causes = bill.causes
    return pd.DataFrame(
        {
            "not read because of": causes["cause"],
            "tokens": causes["tokens"].map(formatting.count),
            "share of input": (
                causes["share"].map(lambda share: formatting.percent(share, 2))
            ),
            "cost beyond a read": causes["extra"].map(cost),
        }
    )


def costliest_table(worst: pd.DataFrame, zone: tzinfo | None) -> pd.DataFrame:
    """`misses.costliest`, spelt out, with times in `zone` (None: local time)."""
    cells = {
        "costliest misses": [
            f"{time.to_pydatetime().astimezone(zone):%Y-%m-%d %H:%M %Z}"
            for time in worst["time"]
        ],
        "session": [formatting.short(name) for name in worst["session"]],
        "cause or event": worst["event"].fillna(worst["cause"]),
        "gap": worst["gap"].map(formatting.duration),
        "beyond a read": worst["extra"].map(cost),
    }
    return pd.DataFrame(cells)


def bill_notes(bill: Bill, data: Data, overrides: prices.Overrides) -> list[str]:
    notes = [LIST_PRICES, *unused_prices(data, overrides)]
    if bill.unpriced:
        models = some(
            [
                f"{model} ({formatting.count(tokens, 'token')})"
                for model, tokens in bill.unpriced.items()
            ]
        )
        remedy = (
            "The price list lacks the model, or its tier, provider or region. A price"
            " file adds them."
        )
        notes.append(f"Unpriced, and left out of the dollars: {models}. {remedy}")
    if bill.total["output_is_lower_bound"]:
        notes.append(
            "Output is a lower bound: some logs lack a reply's final output count."
        )
    if not bill.total["requests"]:
        notes.append("No request falls in this period.")
    if (data.requests["session"] == TEXT_DEFAULTS["session"]).sum() > 1:
        notes.append(
            "Requests that name no session are treated as one conversation. If they are"
            " several, the totals hold but the causes do not: log a session with each"
            " request."
        )
    if bill.lifetimes_guessed:
        notes.append(
            "Some of Claude's writes have no logged lifetime. They are priced at 1 hour"
            " where hits after long gaps show that tier, and otherwise at 5 minutes."
        )
    if bill.writes_unlogged:
        notes.append(
            "Input cost is a lower bound: a model that charges for cache writes logged"
            " none."
        )
    if len(data.totals):
        notes.append(
            "Some tokens were logged only as totals, which show no causes. A total is"
            " billed on the day that it began, without long-context rates, and counts"
            " as one request unless it says more."
        )
    return notes


def show(
    data: Data, by: tuple[str, ...], period: Period, price_file: Path | None, form: str
) -> None:
    """Prints the bill in the `form` "table", "json" or "csv"."""
    overrides = read_overrides(price_file)
    turns = Turns.of(data.requests, overrides)
    if not len(turns) and data.totals.empty:
        raise InputError(
            "The data has no token counts, so there is no bill. `fit` and `advise` work"
            " on gaps alone."
        )
    result = bill.compute(
        turns, data.totals, by, period.since, period.until, period.zone, overrides
    )
    worst = misses.costliest(turns, COSTLIEST, result.broken, period)
    notes = bill_notes(result, data, overrides)
    if form == "json":
        tables = {"causes": result.causes, "breaks": result.breaks}
        tables |= {
            "costliest": worst.assign(time=worst["time"].map(pd.Timestamp.isoformat)),
            "groups": result.groups,
        }
        records = {name: table.to_dict("records") for name, table in tables.items()}
        output.as_json(
            result.total | {"unpriced": result.unpriced, **records, "notes": notes},
            data,
        )
    elif form == "csv":
        groups = (
            result.groups.assign(data="synthetic") if data.synthetic else result.groups
        )
        sys.stdout.buffer.write(export.to_csv(groups, digits=12).encode())
        print(
            *map(formatting.printable, notes + output.remarks(data)),
            sep="\n",
            file=sys.stderr,
        )
    else:
        output.show(
            output.table(bill_table(result.groups, result.total, by), len(set(by))),
            output.table(causes_table(result)) if len(turns) else "",
            output.table(costliest_table(worst, period.zone), 3),
            output.prose(*notes, *output.remarks(data)),
        )
