"""A model's rates in genai-prices, from its seller and with its modifiers applied."""

import re
from datetime import UTC, date, datetime, time, timedelta

from genai_prices import data_snapshot, types

from cachegap.billing import models
from cachegap.billing.listing import Listing, Offer, Rates
from cachegap.pricing_tiers import PRICING_TIERS, UNKNOWN_TIER

EPOCH = date(1970, 1, 1)
FIELDS = {
    "input": "input_mtok",
    "output": "output_mtok",
    "read": "cache_read_mtok",
    "write_5m": "cache_write_mtok",
    "write_1h": "cache_write_1h_mtok",
}
# Logs give these as the provider of any server that speaks their protocol.
PROTOCOLS = ("", "openai", "anthropic", "litellm")
_TIER_IN_NAME = re.compile(rf"[-:]({'|'.join(PRICING_TIERS)})(-mode)?\b")


def look_up(offer: Offer) -> Listing:
    """Everything that the list says about an offer, for all dates and prompt sizes."""
    name = offer.model
    seller = _seller(name, offer.provider.lower())
    if models.FREE.search(name) or models.LOCAL.fullmatch(seller):
        return Listing(free=True)
    tiers = [
        tier
        for tier in offer.tier.lower().split("+")
        if tier in PRICING_TIERS or tier.endswith(UNKNOWN_TIER)
    ]
    entries, named = _entries(name, seller), ""
    if suffix := _TIER_IN_NAME.search(name):
        plain = _entries(name.replace(suffix[0], ""), seller)
        if plain and (not entries or entries[0] is plain[0]):
            entries, named = plain, suffix[1]
        tiers = [tier for tier in tiers if tier != suffix[1]] + [named] * bool(named)
    if not entries:
        return Listing(host=seller)
    times = _surcharge(name, seller, offer.region.lower())

    def multiples(when: datetime, size: int) -> Rates | None:
        product = dict.fromkeys(FIELDS, times)
        for tier in tiers:
            if (each := _multiples(entries, name, tier, when, size)) is None:
                return None
            product = {
                kind: product[kind] * each.get(kind, each["input"]) for kind in FIELDS
            }
        return product

    def rates(when: datetime, size: int) -> Rates:
        by = multiples(when, size) or {}
        return {
            kind: rate * by.get(kind, 1)
            for kind, rate in _rates(entries[0], when, size).items()
        }

    days, half_hours, sizes = _changes(entries)
    moments = [
        [_midnight(day) + timedelta(minutes=30 * n) for n in range(half_hours)]
        for day in days
    ]
    return Listing(
        id=entries[0].id + (named and f"-{named}"),
        priced=multiples(moments[-1][0], 0) is not None,
        host=seller,
        window=entries[-1].context_window,
        days=[(day - EPOCH).days for day in days],
        sizes=sizes,
        rates=[
            [[rates(when, size) for size in sizes] for when in day] for day in moments
        ],
    )


def _surcharge(name: str, seller: str, region: str) -> float:
    """What a region multiplies every rate by. Bedrock's are in the list already."""
    if seller == "google" and region not in ("", "global"):
        return models.look_up(models.MULTIPLES["regional"], name) or 1.0
    if seller != "aws" and len(region) == 2:
        return models.look_up(models.MULTIPLES["residency"], name) or 1.0
    return 1.0


def _seller(name: str, provider: str) -> str:
    """Who billed the model, by the list's id if there is one. Empty for its maker."""
    first = name.partition("/")[0] if "/" in name else ""
    providers = data_snapshot.get_snapshot().providers

    def listed(logged: str) -> str:
        if logged.partition(".")[0] in PROTOCOLS:
            return ""
        spellings = (
            ("azure",)
            if logged.startswith("az")
            else (logged, re.sub(r"[._].*", "", logged))
        )
        found = (
            data_snapshot.find_provider_by_id(providers, spelling)
            for spelling in spellings
        )
        return next((each.id for each in found if each), logged)

    if seller := listed(provider):
        return seller
    # Before a slash stands either a host or the model's maker.
    host = listed(first)
    if models.LOCAL.fullmatch(host) or any(host == each.id for each in providers):
        return host
    if re.match(r"([a-z-]+\.)?[a-z]+\.[a-z]", name.rpartition("/")[2]):
        return "aws"
    return "google" if re.search(r"@(\d{8}|default|latest)$", name) else ""


def _entries(name: str, seller: str) -> list[types.ModelInfo]:
    """The seller's entry for a model, then its maker's, which may have more tiers."""
    bare = name.rpartition("/")[2]
    made = re.sub(r"^([a-z-]+\.)?[a-z]+\.(?=[a-z])|@.*|-v\d+:\d+$", "", bare)
    if made.startswith("claude"):  # Cursor writes claude-4.5-sonnet-thinking
        made = re.sub(
            r"^claude-([4-9](?:\.\d)?)-([a-z]+).*", r"claude-\2-\1", made
        ).replace(".", "-")
    maker = _find(None, made)
    if not seller:
        return [maker[1]] if maker else []
    under_maker = f"{maker[0].id}/{bare}" if maker else bare
    own = _find(seller, name, name.partition("/")[2], under_maker, bare, made)
    if not own and not models.CLOSED.search(made):
        return []
    return [found[1] for found in (own, maker) if found]


def _find(
    seller: str | None, *names: str
) -> tuple[types.Provider, types.ModelInfo] | None:
    for name in filter(None, names):
        try:
            provider, entry = data_snapshot.get_snapshot().find_provider_model(
                name, None, seller, None
            )
        except LookupError:
            continue
        # The list matches some names by their start, which would price version 4.10 as
        # 4.1.
        if not re.match(re.escape(entry.id) + r"\d", name):
            return provider, entry
    return None


def _midnight(day: date) -> datetime:
    return datetime.combine(day, time(), UTC)


def _changes(entries: list[types.ModelInfo]) -> tuple[list[date], int, list[int]]:
    """Where rates change: the days, the number of parts in a day, the prompt sizes."""
    periods = [
        period
        for entry in entries
        for period in (
            *(
                entry.prices
                if isinstance(entry.prices, list)
                else [types.ConditionalPrice(prices=entry.prices)]
            ),
            *(entry.price_variants or ()),
        )
    ]
    days = {_start(period.constraint) for period in periods} | {EPOCH}
    has_peak_hours = any(
        isinstance(period.constraint, types.TimeOfDateConstraint) for period in periods
    )
    prices = [price for period in periods for price in vars(period.prices).values()]
    steps = [
        step
        for price in prices
        if isinstance(price, types.TieredPrices)
        for step in price.tiers
    ]
    return (
        sorted(days),
        48 if has_peak_hours else 1,
        sorted({0, *(step.start + 1 for step in steps)}),
    )


def _start(constraint: object) -> date:
    return (
        constraint.start_date
        if isinstance(constraint, types.StartDateConstraint)
        else EPOCH
    )


def _rates(
    entry: types.ModelInfo,
    when: datetime,
    size: int,
    variant: dict[str, str] | None = None,
) -> Rates:
    prices, rates = vars(entry.get_prices(when, variant)), {}
    for kind, field in FIELDS.items():
        price = prices.get(field)
        if isinstance(price, types.TieredPrices):
            price = next(
                (step.price for step in reversed(price.tiers) if size > step.start),
                price.base,
            )
        if price is not None:
            rates[kind] = float(price)
    # A listed model without a read price gives no discount.
    return {"read": rates["input"], "output": 0.0} | rates if rates.get("input") else {}


def _multiples(
    entries: list[types.ModelInfo], name: str, tier: str, when: datetime, size: int
) -> Rates | None:
    """What a pricing tier does to each rate."""
    # Each provider has its own key.
    variant = dict.fromkeys(("speed", "processing", "service_tier"), tier)
    for entry in entries:
        known = [
            each
            for each in entry.price_variants or ()
            if each.when.items() <= variant.items()
        ]
        if known:
            # The list dates a tier from when it was entered, which is often long after
            # it went on sale.
            when = max(when, _midnight(min(_start(each.constraint) for each in known)))
            if standard := _rates(entry, when, size):
                changed = _rates(entry, when, size, variant)
                return {
                    kind: changed.get(kind, 0) / rate
                    for kind, rate in standard.items()
                    if rate
                }
    times = models.look_up(models.MULTIPLES.get(tier, {}), name)
    return {"input": times} if times else None
