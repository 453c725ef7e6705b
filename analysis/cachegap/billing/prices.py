"""The rates of each request: the price list's, or those of the user's price file."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cachegap import tiers
from cachegap.arrays import Floats, Mask, microseconds
from cachegap.billing import on_sale
from cachegap.billing.listing import Listing, Offer, Rates, listings
from cachegap.billing.models import CLOSED, plain_name
from cachegap.errors import InputError
from cachegap.formatting import DAY
from cachegap.pricing_tiers import LONG
from cachegap.schema import MAX_TOKENS, TEXT_DEFAULTS, TOKENS

MILLION = 1e6
RATES = [*TOKENS, "write_automatic"]
FLAGS = {"seller": np.int8, "priced": bool, "known": bool, "rules": np.int8}
# Prices change every few months.
STALE_DAYS = 90
STANDARD = {"input": 1.0, "read": tiers.READ, "output": tiers.OUTPUT} | {
    f"write_{tier.name}": tier.write for tier in tiers.PAID
}
# A price file's standard rates, by model.
Overrides = dict[str, Rates]


@dataclass(frozen=True, eq=False)
class Prices:
    """The rates of many requests.

    `cards` has a row of dollars per million tokens for each set of rates, and `card`
    says which row each request pays.

    A card that is not `priced` holds stand-in rates, so that its tokens weigh in ratios
    as an average token does. Its dollars mean nothing and are never reported.
    """

    cards: pd.DataFrame
    card: NDArray[np.intp]

    def rate(self, name: str, rows: Any = slice(None)) -> Floats:
        """Dollars per token of one kind, for each request."""
        return (self.cards[name].to_numpy(float) / MILLION)[self.card[rows]]

    def write_rates(self, rows: NDArray[np.intp]) -> Floats:
        """The write rate of `rows` on every tier, in the order of `tiers.TIERS`."""
        return np.array([self.rate(f"write_{tier.name}", rows) for tier in tiers.TIERS])

    def flag(self, name: str, rows: Any = slice(None)) -> NDArray[Any]:
        """A fact about each request's card.

        `priced`; `free`; `hour_long`; `seller`, as a position in `tiers.SELLERS`;
        `known`, whether the data shows whose caching rules apply; or `rules`, as a
        position in `on_sale.TABLE`.
        """
        return self.cards[name].to_numpy()[self.card[rows]]

    def rule(self, name: str, rows: Any = slice(None)) -> NDArray[Any]:
        """One of the numbers in `on_sale.Rules`, for each request."""
        values = np.array([getattr(rules, name) for rules in on_sale.TABLE])
        return values[self.flag("rules", rows)]

    def with_hour_long_writes(self, rows: Mask) -> "Prices":
        """The same, with `write_unknown` at the 1-hour rate for some requests."""
        dearer = self.cards.assign(write_unknown=self.cards["write_1h"], hour_long=True)
        return Prices(
            pd.concat([self.cards, dearer], ignore_index=True),
            self.card + rows * len(dearer),
        )


def assign(
    rows: pd.DataFrame, context: NDArray[np.int64], overrides: Overrides
) -> Prices:
    """The rates for each of `rows`, whose prompts are `context` tokens long."""
    size = _prompt_sizes(rows, context)
    when = microseconds(rows["time"])
    sellers = _sellers_by_writes(rows)
    offers, members = _offers(rows)
    card = np.zeros(len(rows), np.intp)
    cards: list[dict[str, Any]] = []
    standard_offers = [Offer(offer.model, offer.provider) for offer in offers]
    asked = offers + standard_offers
    answers = dict(zip(asked, listings(asked), strict=True))
    for offer, member_rows in zip(offers, members, strict=True):
        listing = answers[offer]
        standard = answers[Offer(offer.model, offer.provider)]
        listed, unmodified = listing.cards(), standard.cards()
        places, used = pd.factorize(listing.card(when[member_rows], size[member_rows]))
        card[member_rows] = len(cards) + places
        override = overrides.get(_row_for(offer.model, listing, overrides), {})
        seller = sellers.get(offer.model)
        for place in used.tolist():
            usual = unmodified[standard.for_short_prompts(place)]
            given = _with_modifiers(override, listed[place], usual)
            cards.append(_card(offer.model, listing, listed[place], given, seller))

    frame = pd.DataFrame(cards, columns=[*RATES, *FLAGS]).astype(FLAGS)
    frame["hour_long"] = False
    frame["free"] = frame["priced"] & (frame["uncached"] == 0)
    if frame["free"].any() and frame["free"].equals(frame["priced"]):
        if overrides:
            raise InputError(
                "The price file makes all input free, so there is no bill to compare."
            )
        # With only free models, ratios are still of use, and need rates.
        stand_in = _card("", Listing(), {}, {})
        for column in (*RATES, "priced"):
            frame.loc[frame["free"], column] = stand_in[column]
    _scale_stand_ins(frame, tokens=np.bincount(card, context, len(frame)))
    return Prices(frame, card)


def _with_modifiers(override: Rates, listed: Rates, standard: Rates) -> Rates:
    """A price file's rates, adjusted for service tier, region and prompt size.

    Each is multiplied as the list's `standard` rate was, to give the `listed` one.
    """
    factors = {
        kind: rate / standard[kind]
        for kind, rate in listed.items()
        if standard.get(kind)
    }
    usual = factors.get("input", 1)
    return {kind: rate * factors.get(kind, usual) for kind, rate in override.items()}


def _prompt_sizes(rows: pd.DataFrame, context: NDArray[np.int64]) -> NDArray[np.int64]:
    """The prompt size that chooses each row's rates.

    A total does not show how long its prompts were, unless its tier says. Nor does a
    row of Cursor's, which adds up a turn.
    """
    size = context.copy()
    if "sums" in rows:
        size[rows["sums"] > 0] = 0
    if "provider" in rows:
        size[rows["provider"] == "cursor"] = 0
    if "tier" in rows:
        size[rows["tier"].str.contains(LONG, na=False)] = MAX_TOKENS
    return size


def _offers(rows: pd.DataFrame) -> tuple[list[Offer], list[NDArray[np.intp]]]:
    """The different offers among the rows, and the rows of each."""
    names = [name for name in Offer._fields if name in rows]
    key = rows.groupby(names, observed=True, dropna=False, sort=False).ngroup()
    members = list(key.groupby(key).indices.values())
    examples = [positions[0] for positions in members]
    labels = rows[names].iloc[examples].astype(object).fillna("")
    labels["model"] = labels["model"].map(plain_name)
    return [Offer(**offer) for offer in labels.to_dict("records")], members  # type: ignore


def _row_for(name: str, listing: Listing, overrides: Overrides) -> str:
    """The price file's name for a model: as it is logged, or as the list has it."""
    return listing.id if listing.id and name not in overrides else name


def unused(overrides: Overrides, models: Iterable[str]) -> list[str]:
    """The rows of a price file that price none of `models`."""
    offers = [Offer(name) for name in set(map(plain_name, models))]
    pairs = zip(offers, listings(offers), strict=True)
    used = {_row_for(offer.model, listing, overrides) for offer, listing in pairs}
    return sorted(overrides.keys() - used)


def _sellers_by_writes(rows: pd.DataFrame) -> dict[str, str]:
    """Whose lifetimes each model's logged writes have; nobody's, if they have none."""
    columns = {"write_unknown": ""} | {
        f"write_{tier.name}": tier.seller for tier in tiers.PAID
    }
    models = rows["model"].cat
    return {
        plain_name(models.categories[int(code)]): seller
        for column, seller in columns.items()
        for code in models.codes[rows[column].to_numpy() > 0].unique()
    }


def _card(
    name: str, listing: Listing, listed: Rates, given: Rates, seller: str | None = None
) -> dict[str, Any]:
    """One row of `Prices.cards`, from the `listed` rates and those `given` by the user.

    `seller` is the one that the model's logged writes point to, if it has any.
    """
    if given and not listed and "output" not in given:
        raise InputError(
            f"The price file needs an output price for {name}, which no price list has."
        )
    rules = _caching_rules(name, listing.host, seller)
    multiples = STANDARD | {
        kind: rate / listed["input"] for kind, rate in listed.items()
    }
    if rules.seller == "openai":
        multiples["write_30m"] = multiples["write_5m"]
        # A price file's only write price is the default tier's.
        if "write_5m" in given:
            given = {"write_30m": given["write_5m"]} | given

    priced = bool(given or listing.free or (listed and listing.priced))
    base = (listed | given).get("input", 0.0) if priced else 1.0
    rates = {kind: base * multiple for kind, multiple in multiples.items()}
    if listed and priced:
        rates["output"] = listed["output"]
    rates |= given
    rates["uncached"] = rates["write_automatic"] = rates.pop("input")
    rates["write_unknown"] = rates[f"write_{rules.lifetimes[0].name}"]
    if rules.seller == "other" and "write_5m" in listed | given:
        rates["write_unknown"] = rates["write_5m"]
    return rates | {
        "seller": tiers.SELLERS.index(rules.seller),
        "priced": priced,
        "known": bool(seller or listed or CLOSED.search(name)),
        "rules": on_sale.TABLE.index(rules),
    }


def _caching_rules(name: str, host: str, seller: str | None) -> on_sale.Rules:
    """The model's rules or, if they sell no lifetimes, those that its writes show."""
    rules = on_sale.rules(name, host)
    # Data that names no model but logs writes is billed by Anthropic's multiples.
    if name == TEXT_DEFAULTS["model"] and seller == "":
        seller = "anthropic"
    return on_sale.LATEST[seller] if seller and rules.seller == "other" else rules


def _scale_stand_ins(cards: pd.DataFrame, tokens: NDArray[Any]) -> None:
    """Give the unpriced cards the input price of the average priced token."""
    priced = cards["priced"].to_numpy()
    if tokens[priced].sum():
        average = np.average(cards["uncached"][priced], weights=tokens[priced])
        cards.loc[~priced, RATES] *= average


def age_note() -> str | None:
    """A warning once the price list is old. It has no date but that of its files."""
    spec = find_spec("genai_prices")
    assert spec and spec.origin
    days = int((time.time() - Path(spec.origin).stat().st_mtime) / DAY)
    if days <= STALE_DAYS:
        return None
    return (
        f"The price list is at least {days:,} days old. For today's prices, run"
        " `pip install --upgrade genai-prices`."
    )


def multipliers(model: str, when: datetime) -> dict[str, float]:
    """A listed model's rates as multiples of its input price."""
    (listing,) = listings([Offer(model)])
    (place,) = listing.card(np.array([int(when.timestamp() * MILLION)]), np.array([0]))
    card = _card(model, listing, listing.cards()[place], {})
    if not (card["priced"] and card["uncached"]):
        raise InputError(f"No price list has {model}.")
    return {name: card[name] / card["uncached"] for name in TOKENS}
