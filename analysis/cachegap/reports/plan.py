"""`cachegap plan`."""

import re
from pathlib import Path

import pandas as pd

from cachegap.advice import layout
from cachegap.errors import InputError
from cachegap.formatting import (
    DAY,
    HOUR,
    MINUTE,
    count,
    dollars,
    duration,
    number,
    percent,
    short,
)
from cachegap.policies import planning
from cachegap.price_file import read_overrides
from cachegap.reports import output

MONTH = 30 * DAY
UNITS = {
    "s|secs?|seconds?": 1,
    "m|mins?|minutes?": MINUTE,
    "h|hrs?|hours?": HOUR,
    "d|days?": DAY,
}
UNITS |= {"w|wk|weeks?": 7 * DAY, "mo|months?": MONTH}


def per_second(rate: str) -> float:
    """A rate such as "300/day", "10k a month" or "5 rpm"."""
    plain = re.sub(r"(?<=\d),(?=\d{3}\b)", "", rate.strip().lower())
    found = re.fullmatch(
        r"(\d{0,12}\.?\d{1,12})([km]?) *(?:req\w*)? *(?:/|per |an? |[rq]p) *([a-z]+)",
        plain,
    )
    unit = found and next(
        (size for name, size in UNITS.items() if re.fullmatch(name, found[3])), None
    )
    if not (found and unit and float(found[1])):
        raise InputError(
            "--rate takes a number above zero and a unit, such as 300/day, not"
            f" “{short(rate)}”."
        )
    return float(found[1]) * {"": 1, "k": 1e3, "m": 1e6}[found[2]] / unit


def show(
    traffic: planning.Described, model: str, price_file: Path | None, as_json: bool
) -> None:
    """Prints whether caching pays, the layout to send, and each layout's input bill for
    30 days.
    """
    choice = planning.plan(traffic, model, read_overrides(price_file))
    conversations = traffic.rate / traffic.turns * MONTH
    monthly = {
        each: float(cost.sum()) * conversations for each, cost in choice.costs.items()
    }
    plain, cost = float(choice.plain.sum()) * conversations, monthly[choice.best]
    pays, steps = cost < plain * (1 - 1e-9), layout.steps(choice)
    turns = f"{count(traffic.turns, 'turn')} of {count(traffic.turn_tokens, 'token')}"
    notes = [
        *layout.remarks(choice),
        "This is a model: conversations start at random at a steady rate, and have"
        f" {turns}"
        + (
            f", {duration(traffic.turn_gap)} apart on average. "
            if traffic.turns > 1
            else ". "
        )
        + "Dollars are for input alone. Once you have logs, cachegap advise replays"
        " your real traffic.",
    ]
    if as_json:
        report = {
            "pays": pays,
            "monthly_cost": cost,
            "monthly_uncached": plain,
            "monthly_saving": plain - cost,
        }
        output.as_json(report | layout.summary(choice) | {"notes": notes})
        return
    lead = f"Caching does not pay. Without it, input costs {dollars(plain)} a month."
    if pays:
        lead = (
            f"Caching pays. Input costs {dollars(cost)} a month in place of"
            f" {dollars(plain)}, a saving of {dollars(plain - cost)}"
            f" ({percent(1 - cost / plain, 0)})."
        )
    rows = [
        (layout.words(each), number(choice.ratio(each)), dollars(monthly[each]))
        for each in sorted(
            monthly, key=lambda each: (each != choice.best, monthly[each])
        )
    ]
    table = output.table(
        pd.DataFrame(rows, columns=["layout", "cost ratio", "a month"])
    )
    output.show(
        output.prose(lead), output.prose(*steps, hang=3), table, output.prose(*notes)
    )
