"""`cachegap bill`."""

import re
from datetime import tzinfo
from pathlib import Path
from typing import Any

import pandas as pd

from cachegap.advice.breaks import Finding, findings
from cachegap.advice.remedies import CAUSE_WORDS, why
from cachegap.billing import bill, misses, prices
from cachegap.billing.bill import Bill
from cachegap.billing.period import Period
from cachegap.billing.turns import Turns
from cachegap.errors import InputError
from cachegap.formatting import count, dollars, duration, percent, short
from cachegap.price_file import read_overrides
from cachegap.reports import output
from cachegap.reports.phrases import LIST_PRICES, cost, some, unused_prices
from cachegap.schema import TEXT_DEFAULTS
from cachegap.table import Data

MOST_SHOWN = 5
# A miss, or a kind of miss, is not worth a row if it cost less.
LEAST_DOLLARS = 0.10
TERM_TITLES = ("uncached tokens", "cache writes", "cache reads", "output")
UUID = r"\w{8}(-\w{4}){3}-\w{12}"
EXTRA = "Extra cost is what was paid above the price of reading from the cache."


def headline(
    total: dict[str, Any], tables: list[pd.DataFrame], period: Period
) -> list[str]:
    """What was spent, between which dates, and the hit rate."""
    days = set[str]()
    for rows in tables:
        days.update(period.days(rows)[period.covers(rows)].unique())
    first, last = min(days), max(days)
    when = f"On {first}" if first == last else f"From {first} to {last}"
    spent = "had no known price"
    if pd.notna(total["cost"]):
        spent = f"cost {cost(total['cost'], total['unpriced_tokens'])}"
    lines = [f"{when}, {count(total['requests'], 'request')} {spent}."]
    if all(rows["cache_unlogged"].all() for rows in tables):
        return [*lines, "The data does not say what was read from the cache."]
    hit_rate = percent(1 - total["miss_rate"])
    lines.append(
        f"The hit rate, or share of input read from the cache, was {hit_rate}."
    )
    if total["cost"] > 0:
        plain = dollars(total["cost_without_cache"])
        lines.append(f"With no cache, the cost would have been {plain}.")
    return lines


def bill_table(
    groups: pd.DataFrame, total: dict[str, Any], by: tuple[str, ...]
) -> pd.DataFrame:
    total = dict.fromkeys(by, "") | {by[0]: "total"} | total
    rows = pd.concat([groups, pd.DataFrame([total])], ignore_index=True)
    cells = rows[list(dict.fromkeys(by))].map(short)
    cells["requests"] = rows["requests"].map(count)
    for term, title in zip(bill.TERMS, TERM_TITLES, strict=True):
        cells[title] = rows[term].map(count)
    cells["hit rate"] = (1 - rows["miss_rate"]).map(percent)
    return cells.assign(cost=list(map(cost, rows["cost"], rows["unpriced_tokens"])))


def _worth_a_row(losses: pd.DataFrame) -> pd.DataFrame:
    """Leave out the losses that are known to be cheap. Unpriced ones stay."""
    return losses[~(losses["extra"] < LEAST_DOLLARS)]


def causes_table(result: Bill) -> pd.DataFrame:
    """The causes that occurred, and under the changed prefixes their dearest events."""
    events = result.breaks.fillna({"event": ""}).groupby("event")[["tokens", "extra"]]
    dearest = events.sum(min_count=1).sort_values(["extra", "tokens"], ascending=False)
    dearest = _worth_a_row(dearest).head(MOST_SHOWN)
    rows = []
    for cause, tokens, extra in result.causes[["cause", "tokens", "extra"]].to_numpy():
        rows.append((CAUSE_WORDS[cause], tokens, extra))
        if cause == "changed prefix":
            for event, lost, paid in dearest.itertuples():
                rows.append((f"- {why(cause, event or None)}", lost, paid))
    cells = [(words, count(lost), cost(extra)) for words, lost, extra in rows if lost]
    titles = ["why input was not read from the cache", "tokens", "extra cost"]
    return pd.DataFrame(cells, columns=titles)


def costliest_table(worst: pd.DataFrame, zone: tzinfo | None) -> pd.DataFrame:
    """`misses.costliest`, spelt out, with times in `zone` (None: local time)."""
    times = [time.to_pydatetime().astimezone(zone) for time in worst["time"]]
    cells = {
        "costliest misses": [f"{time:%Y-%m-%d %H:%M %Z}" for time in times],
        "person": list(map(short, worst["contributor"])),
        "session": list(map(_start_of_id, worst["session"])),
        "why": list(map(why, worst["cause"], worst["event"])),
        "pause": list(map(duration, worst["gap"])),
        "extra cost": list(map(cost, worst["extra"])),
    }
    return pd.DataFrame(cells)


def _start_of_id(session: str) -> str:
    """A UUID's first three groups tell it from others; other ids may need their end."""
    return session[:18] if re.fullmatch(UUID, session) else short(session)


def finding_blocks(costliest: list[Finding], named: bool) -> list[str]:
    """The first findings, with each step once, and if `named` with whose they are."""
    blocks = []
    given = set[str]()
    for finding in costliest[:MOST_SHOWN]:
        whose = f"{finding.contributor} ({finding.agent}): " if named else ""
        steps = [step for step in finding.steps if step not in given]
        given.update(steps)
        blocks.append(output.prose(whose + finding.lead, *steps, hang=2))
    return blocks


def bill_notes(result: Bill, data: Data, overrides: prices.Overrides) -> list[str]:
    unpriced = [f"{name} ({count(n, 'token')})" for name, n in result.unpriced.items()]
    unnamed = (data.requests["session"] == TEXT_DEFAULTS["session"]).sum() > 1
    applies = {
        "No request falls in this period.": not result.total["requests"],
        f"Unpriced, and left out of the dollars: {some(unpriced)}. The price list lacks"
        " the model, or its tier, provider or region. --prices adds them.": unpriced,
        "Some requests name no model. --model gives them one.": (
            TEXT_DEFAULTS["model"] in result.unpriced
        ),
        "Output is a lower bound: some logs lack a reply's final output count.": (
            result.total["output_is_lower_bound"]
        ),
        "Requests that name no session are treated as one conversation. If they are"
        " several, the totals hold but the causes do not: log a session with each"
        " request.": unnamed,
        "Some of Claude's writes have no logged lifetime. They are priced at 1 hour"
        " where hits after long pauses show that, and otherwise at 5 minutes.": (
            result.lifetimes_guessed
        ),
        "Input cost is a lower bound: a model that charges for cache writes logged"
        " none.": result.writes_unlogged,
        "Some tokens were logged only as totals, which show no causes. A total is"
        " billed on the day that it began, without the higher rates for long prompts,"
        " and counts as one request unless it says more.": len(data.totals),
    }
    notes = [note for note, holds in applies.items() if holds]
    notes += filter(None, [prices.age_note()])
    return [LIST_PRICES, *unused_prices(data, overrides), *notes]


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
    worst = misses.costliest(turns, MOST_SHOWN, result.broken, period)
    notes = bill_notes(result, data, overrides)
    if form == "json":
        details = {
            "causes": result.causes.to_dict("records"),
            "breaks": result.breaks.to_dict("records"),
            "costliest": worst.to_dict("records"),
            "groups": result.groups.to_dict("records"),
            "unpriced": result.unpriced,
            "notes": notes,
        }
        output.as_json(result.total | details, data)
    elif form == "csv":
        output.as_csv(result.groups, data, notes)
    elif not result.total["requests"]:
        output.show(output.prose("No request falls in this period."))
    else:
        dear = costliest_table(_worth_a_row(worst), period.zone)
        if turns.rows["contributor"].nunique() < 2:
            dear = dear.drop(columns="person")
        output.show(
            output.prose(*headline(result.total, [turns.rows, data.totals], period)),
            output.table(bill_table(result.groups, result.total, by), len(set(by))),
            f"{output.table(causes_table(result))}\n{EXTRA}" if len(turns) else "",
            output.table(dear, len(dear.columns) - 2),
            *finding_blocks(findings(turns, period), len(pd.unique(turns.user)) > 1),
            output.prose(*notes, *output.remarks(data)),
        )
