"""`cachegap plan`."""

import re
from pathlib import Path

import pandas as pd

from cachegap.advice import layout
from cachegap.billing import prices
from cachegap.errors import InputError
from cachegap.formatting import (
    DAY,
    HOUR,
    MINUTE,
    count,
    dollars,
    duration,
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
    "w|wk|weeks?": 7 * DAY,
    "mo|months?": MONTH,
}
MULTIPLES = {"": 1, "k": 1e3, "m": 1e6}
ROUNDING_ERROR = 1e-9
RATE = r"(\d{0,12}\.?\d{1,12})([km]?) *(?:req\w*)? *(?:/|per |an? |[rq]p) *([a-z]+)"


def per_second(rate: str) -> float:
    """A rate such as "300/day", "10k a month" or "5 rpm"."""
    plain = re.sub(r"(?<=\d),(?=\d{3}\b)", "", rate.strip().lower())
    if match := re.fullmatch(RATE, plain):
        digits, multiple, unit = match.groups()
        requests = float(digits) * MULTIPLES[multiple]
        for spellings, seconds in UNITS.items():
            if requests and re.fullmatch(spellings, unit):
                return requests / seconds
    raise InputError(
        "--rate takes a number above zero and a unit, such as 300/day, not"
        f" “{short(rate)}”."
    )


def show(
    traffic: planning.Described, model: str, price_file: Path | None, as_json: bool
) -> None:
    """Prints whether caching pays, the fields to send, and each layout's bill."""
    choice = planning.plan(traffic, model, read_overrides(price_file))
    plain = float(choice.plain.sum()) * traffic.rate / traffic.turns * MONTH
    cost = plain * choice.ratio()
    pays = choice.ratio() < 1 - ROUNDING_ERROR
    too_short = layout.too_short(choice)
    notes = [*layout.caveats(choice), _assumptions(traffic)]
    notes += filter(None, [prices.age_note()])
    if as_json:
        report = {
            "pays": pays,
            "monthly_cost": cost,
            "monthly_uncached": plain,
            "monthly_saving": plain - cost,
            "notes": too_short + notes,
        }
        output.as_json(report | layout.summary(choice))
        return
    lead = f"Caching does not pay. Without it, input costs {dollars(plain)} a month."
    if pays:
        lead = (
            f"{'Even so, caching' if too_short else 'Caching'} pays. Input costs"
            f" {dollars(cost)} a month in place of {dollars(plain)}, a saving of"
            f" {dollars(plain - cost)} ({percent(1 - cost / plain, 0)})."
        )
    parts = [output.prose(*too_short, lead)]
    if traffic.contexts[-1] >= choice.rules.minimum:
        parts.append(output.prose(*layout.steps(choice), hang=3))
        cheapest_first = sorted(choice.costs, key=choice.ratio)
        rows = [
            (layout.words(option), dollars(plain * choice.ratio(option)))
            for option in dict.fromkeys([choice.best, *cheapest_first])
        ]
        if len(rows) > 1:
            bills = pd.DataFrame(rows, columns=["choice", "a month"])
            parts.append(output.table(bills))
    output.show(*parts, output.prose(*notes))


def _assumptions(traffic: planning.Described) -> str:
    apart = ""
    if traffic.turns > 1:
        apart = f", {duration(traffic.turn_gap)} apart on average"
    return (
        "This is an estimate for conversations that start at random, day and night, and"
        f" have {count(traffic.turns, 'turn')} of {count(traffic.turn_tokens, 'token')}"
        f"{apart}. Dollars are for input alone. Once you have logs, cachegap advise"
        " replays your real traffic."
    )
