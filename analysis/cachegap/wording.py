"""Results as the tables and sentences that the commands and the book share."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from cachegap import gaps, prices, words
from cachegap.bill import TERMS, extra_cost
from cachegap.schema import TEXT_DEFAULTS
from cachegap.turns import CHANGED

if TYPE_CHECKING:
    from cachegap.advice import Advice
    from cachegap.bill import Bill
    from cachegap.compaction import Estimate
    from cachegap.study import Study
    from cachegap.table import Data

LIST_PRICES = "Dollars are API list prices, which a subscriber does not pay directly."
RUNS = f"The data has one session or names none, so runs of {gaps.RUN_GAPS} gaps stand in for sessions."
MAX_NAMED = 20
NOTABLE = 0.05


def cost(dollars: float, unpriced_tokens: float = 0) -> str:
    if pd.isna(dollars):
        return "unpriced"
    return words.dollars(dollars) + (" + unpriced" if unpriced_tokens else "")


def bill_table(groups: pd.DataFrame, total: dict[str, Any], by: tuple[str, ...]) -> pd.DataFrame:
    total = dict.fromkeys(by, "") | {by[0]: "total"} | total
    rows = pd.concat([groups, pd.DataFrame([total])], ignore_index=True)
    return (
        rows[list(dict.fromkeys(by))]
        .map(words.short)
        .assign(
            **{name: rows[name].map(words.count) for name in ("requests", *TERMS)},
            m=rows["miss_rate"].map(words.percent),
            f=rows["cost_ratio"].map(words.number),
            cost=list(map(cost, rows["cost"], rows["unpriced_tokens"])),
        )
    )


def causes_table(bill: Bill) -> pd.DataFrame:
    causes = bill.causes
    return pd.DataFrame(
        {
            "not read because of": causes["cause"],
            "tokens": causes["tokens"].map(words.count),
            "share of input": causes["share"].map(lambda share: words.percent(share, 2)),
            "cost beyond a read": causes["extra"].map(cost),
        }
    )


def _some(names: list[str]) -> str:
    rest = [f"{len(names) - MAX_NAMED:,} more"] if len(names) > MAX_NAMED else []
    return words.listing([words.short(name, 120) for name in names[:MAX_NAMED]] + rest)


def _unused_prices(data: Data, overrides: prices.Overrides) -> list[str]:
    models = {*data.requests["model"].cat.categories, *data.totals["model"].cat.categories}
    unused = prices.unused(overrides, models) if overrides else []
    return [f"The price file names models that are not in the data: {_some(unused)}."] if unused else []


def bill_notes(bill: Bill, data: Data, overrides: prices.Overrides) -> list[str]:
    notes = [LIST_PRICES, *_unused_prices(data, overrides)]
    if bill.unpriced:
        models = _some(
            [f"{model} ({words.count(tokens, 'token')})" for model, tokens in bill.unpriced.items()]
        )
        notes.append(f"Unpriced, and left out of the dollars: {models}. A price file adds them.")
    if bill.total["output_is_lower_bound"]:
        notes.append("Output is a lower bound: some logs lack a reply's final output count.")
    if not bill.total["requests"]:
        notes.append("No request falls in this period.")
    if len(data.requests) > 1 and (data.requests["session"] == TEXT_DEFAULTS["session"]).all():
        notes.append("The data names no sessions, so the causes treat all its requests as one conversation.")
    if bill.lifetimes_guessed:
        notes.append(
            "Some of Claude's writes have no logged lifetime. They are priced at 1 hour where hits after "
            "long gaps show that tier, and otherwise at 5 minutes."
        )
    if bill.writes_unlogged:
        notes.append("Input cost is a lower bound: a model that charges for cache writes logged none.")
    if len(data.totals):
        notes.append("Some sessions log tokens only as a total, billed on the day that the session began.")
    return notes


def intervals(
    table: pd.DataFrame, spell: Callable[[float], str] = words.percent, prefix: str = ""
) -> list[str]:
    """The columns `low` and `high`, spelt out."""
    return [
        words.interval(low, high, spell) for low, high in table[[f"{prefix}low", f"{prefix}high"]].to_numpy()
    ]


def policy_table(advice: Advice) -> pd.DataFrame:
    table = advice.table
    return pd.DataFrame(
        {
            "policy": table["policy"],
            "open to you": table["reach"].replace({"settable": "yes", "history": ""}),
            "cost ratio": table["cost_ratio"].map(words.number),
            "95% interval": intervals(table, words.number),
            "later saving": table["saving"].map(words.percent),
            "its interval": intervals(table, prefix="saving_"),
        }
    )


def oracle_sentence(advice: Advice) -> str:
    return (
        f"An oracle that knew every gap would reach a cost ratio of {words.number(advice.oracle)}, and save "
        f"{words.percent(advice.oracle_saving)} on the later sessions. "
        "No listed policy that is on sale can do better."
    )


def compaction_sentence(estimate: Estimate) -> str:
    effect = "saved" if estimate.saving >= 0 else "added"
    return (
        "A model estimate, apart from the advice: compacting at "
        f"{words.count(round(estimate.model.best_size, -3))} tokens would have {effect} "
        f"{words.percent(abs(estimate.saving))} on the later sessions (interval of the saving: "
        f"{words.interval(estimate.low, estimate.high)}). It changes the conversation, and its effect on "
        "quality is not measured."
    )


def advice_notes(study: Study) -> list[str]:
    turns = study.turns
    priced = turns.prices.flag("priced")
    notes = [LIST_PRICES] if priced.any() else []
    if priced.any() and not priced.all():
        models = _some(sorted(turns.rows["model"][~priced].unique()))
        notes.append(f"Unpriced: {models}. Ratios count them at the average price; dollars leave them out.")
    notes += _unused_prices(study.data, study.overrides)
    if turns.equals("model", "unknown").any() and study.has_tokens:
        notes.append(
            "Requests that name no model are taken to be on Anthropic's API, at standard multipliers."
        )
    if study.has_tokens and (left_out := len(study.data.requests) - len(turns) + len(study.data.bare_gaps)):
        notes.append(f"Left out for lack of token counts: {words.count(left_out)} requests or gaps.")
    changed = np.flatnonzero((turns.cause == CHANGED) & (turns.lost > 0))
    if (share := extra_cost(turns, changed).sum() / turns.cost.sum()) > NOTABLE:
        notes.append(
            f"{words.percent(share, 0)} of the input bill went on misses within the lifetime, "
            "as when a prefix changes. No tier or ping prevents those."
        )
    if not study.has_tokens:
        notes.append(
            "The equal-turn model has no system prompt, changed prefixes or late hits, so it flatters "
            "longer lifetimes."
        )
    if study.in_runs:
        notes.append(RUNS)
    return notes
