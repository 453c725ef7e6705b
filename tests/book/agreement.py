"""A check that the pages and the commands give each quantity one value."""

import json

import pytest

# What two pages or more record, if the data has token counts and list prices.
ON_SEVERAL_PAGES = {
    "hour_saving",
    "hour_saving_what_if",
    "miss_rate",
    "saved_by_caching",
    "requests_missed",
    "gaps_over_5m",
    "gaps_over_1h",
    "cost_ratio_5m",
    "cost_ratio_1h",
    "saving_5m",
    "saving_1h",
}
ON_A_PAGE_AND_IN_THE_BILL = {"bill_dollars", "expiry_dollars", "new_token_dollars"}


def check(recorded):
    """Asserts that no two sources disagree. Returns the quantities that it compared.

    `recorded` holds the quantities of each source, which is a page or a command.
    """
    by_quantity = {}
    for source, quantities in recorded.items():
        for name, value in quantities.items():
            by_quantity.setdefault(name, {})[source] = value
    for name, sources in by_quantity.items():
        low, high = min(sources.values()), max(sources.values())
        assert low == pytest.approx(high, rel=1e-6, abs=1e-9), (name, sources)
    return {name for name, sources in by_quantity.items() if len(sources) > 1}


def of_bill(cli, *inputs):
    """What `bill --json` says, under the book's names."""
    bill = json.loads(cli("bill", *inputs, "--json").stdout)
    extra = {row["cause"]: row["extra"] for row in bill["causes"]}
    return {
        "miss_rate": bill["miss_rate"],
        "saved_by_caching": 1 - bill["cost_ratio"],
        "bill_dollars": bill["cost"],
        "expiry_dollars": extra["expiry"],
        "new_token_dollars": extra["new tokens"],
    }


def of_advice(cli, *inputs):
    """What `advise --json` says, under the book's names."""
    advice = json.loads(cli("advise", *inputs, "--json").stdout)
    policies = {row["name"]: row for row in advice["policies"] + advice["what_if"]}
    short, long = policies["5m"], policies["1h"]
    quantities = {
        "saving_5m": short["saving"],
        "saving_1h": long["saving"],
        "cost_ratio_5m": short["cost_ratio"],
        "cost_ratio_1h": long["cost_ratio"],
        "hour_saving": 1 - long["cost_ratio"] / short["cost_ratio"],
        "if_fixed": advice["if_fixed"],
    }
    return {name: value for name, value in quantities.items() if value is not None}
