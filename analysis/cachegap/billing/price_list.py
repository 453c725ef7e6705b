"""A model's rates in genai-prices, from its seller and with its modifiers applied."""

import re
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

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
# Bedrock's names begin with a region and a maker, as in us.anthropic.claude-opus-4-8.
_BEDROCK_PREFIX = r"([a-z-]+\.)?[a-z]+\.(?=[a-z])"
# Peak hours begin and end on the half hour.
HALF_HOURS_A_DAY = 48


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
    entries = _entries(name, seller)
    id_suffix = ""
    if suffix := _TIER_IN_NAME.search(name):
        # A tier in the name is applied here, unless it has a listed entry of its own.
        tiers = [tier for tier in tiers if tier != suffix[1]]
        plain = _entries(name.replace(suffix[0], ""), seller)
        if plain and (not entries or entries[0] is plain[0]):
            entries = plain
            tiers.append(suffix[1])
            id_suffix = f"-{suffix[1]}"
    if not entries:
        return Listing(host=seller)
    surcharge = _surcharge(name, seller, offer.region.lower())

    def multiples(when: datetime, size: int) -> Rates | None:
        product = dict.fromkeys(FIELDS, surcharge)
        for tier in tiers:
            factors = _multiples(entries, name, tier, when, size)
            if factors is None:
                return None
            for kind in FIELDS:
                product[kind] *= factors.get(kind, factors["input"])
        return product

    def rates(when: datetime, size: int) -> Rates:
        factors = multiples(when, size) or {}
        standard = _rates(entries[0], when, size)
        return {kind: rate * factors.get(kind, 1) for kind, rate in standard.items()}

    days, half_hours, sizes = _changes(entries)
    moments = [
        [_midnight(day) + timedelta(minutes=30 * n) for n in range(half_hours)]
        for day in days
    ]
    return Listing(
        id=entries[0].id + id_suffix,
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
    providers = data_snapshot.get_snapshot().providers

    def listed(logged: str) -> str:
        if logged.partition(".")[0] in PROTOCOLS:
            return ""
        spellings = [logged, re.sub(r"[._].*", "", logged)]
        if logged.startswith("az"):
            spellings = ["azure"]
        for spelling in spellings:
            if known := data_snapshot.find_provider_by_id(providers, spelling):
                return known.id
        return logged

    if seller := listed(provider):
        return seller
    # Before a slash stands either a host or the model's maker.
    host = listed(name.partition("/")[0] if "/" in name else "")
    if models.LOCAL.fullmatch(host) or any(host == known.id for known in providers):
        return host
    if re.match(_BEDROCK_PREFIX, name.rpartition("/")[2]):
        return "aws"
    has_vertex_version = re.search(r"@(\d{8}|default|latest)$", name)
    return "google" if has_vertex_version else ""


def _entries(name: str, seller: str) -> list[types.ModelInfo]:
    """The seller's entry for a model, then its maker's, which may have more tiers."""
    bare = name.rpartition("/")[2]
    # The maker's name for it has no host's prefix and no version.
    original = re.sub(rf"^{_BEDROCK_PREFIX}|@.*|-v\d+:\d+$", "", bare)
    if original.startswith("claude"):
        # Cursor writes claude-sonnet-4-5 as claude-4.5-sonnet-thinking.
        version_first = r"^claude-([4-9](?:\.\d)?)-([a-z]+).*"
        original = re.sub(version_first, r"claude-\2-\1", original).replace(".", "-")
    maker, makers_entry = _find(None, original)
    if not seller:
        return [makers_entry] if makers_entry else []
    under_maker = f"{maker}/{bare}" if maker else bare
    without_host = name.partition("/")[2]
    _, sellers_entry = _find(seller, name, without_host, under_maker, bare, original)
    if not sellers_entry and not models.CLOSED.search(original):
        return []
    return [entry for entry in (sellers_entry, makers_entry) if entry]


def _find(seller: str | None, *names: str) -> tuple[str, types.ModelInfo | None]:
    """The provider's id and the entry for the first of `names` that the list has."""
    snapshot = data_snapshot.get_snapshot()
    for name in filter(None, names):
        try:
            provider, entry = snapshot.find_provider_model(name, None, seller, None)
        except LookupError:
            continue
        # The list matches some names by their start, and would take 4.10 for 4.1.
        if not re.match(re.escape(entry.id) + r"\d", name):
            return provider.id, entry
    return "", None


def _midnight(day: date) -> datetime:
    return datetime.combine(day, time(), UTC)


def _changes(entries: list[types.ModelInfo]) -> tuple[list[date], int, list[int]]:
    """Where rates change: the days, the number of parts in a day, the prompt sizes."""
    periods: list[Any] = []
    for entry in entries:
        if isinstance(entry.prices, list):
            periods += entry.prices
        else:
            periods.append(types.ConditionalPrice(prices=entry.prices))
        periods += entry.price_variants or []
    days = {_start(period.constraint) for period in periods} | {EPOCH}
    has_peak_hours = any(
        isinstance(period.constraint, types.TimeOfDateConstraint) for period in periods
    )
    sizes = {0}
    for period in periods:
        for price in vars(period.prices).values():
            if isinstance(price, types.TieredPrices):
                sizes |= {step.start + 1 for step in price.tiers}
    return (sorted(days), HALF_HOURS_A_DAY if has_peak_hours else 1, sorted(sizes))


def _start(constraint: object) -> date:
    """The first day on which a price holds."""
    if isinstance(constraint, types.StartDateConstraint):
        return constraint.start_date
    return EPOCH


def _rates(
    entry: types.ModelInfo,
    when: datetime,
    size: int,
    variant: dict[str, str] | None = None,
) -> Rates:
    """An entry's rates for a prompt of `size` tokens; none without an input price."""
    prices = vars(entry.get_prices(when, variant))
    rates = {}
    for kind, field in FIELDS.items():
        price = prices.get(field)
        if isinstance(price, types.TieredPrices):
            passed = [step.price for step in price.tiers if size > step.start]
            price = passed[-1] if passed else price.base
        if price is not None:
            rates[kind] = float(price)
    if not rates.get("input"):
        return {}
    # A listed model without a read price gives no discount.
    return {"read": rates["input"], "output": 0.0} | rates


def _multiples(
    entries: list[types.ModelInfo], name: str, tier: str, when: datetime, size: int
) -> Rates | None:
    """What a pricing tier multiplies each rate by; None if that is not known."""
    # Each provider has its own key.
    variant = dict.fromkeys(("speed", "processing", "service_tier"), tier)
    for entry in entries:
        starts = [
            _start(listed.constraint)
            for listed in entry.price_variants or ()
            if listed.when.items() <= variant.items()
        ]
        if not starts:
            continue
        # The list dates a tier from when it was entered, which is often long after it
        # went on sale.
        when = max(when, _midnight(min(starts)))
        if standard := _rates(entry, when, size):
            changed = _rates(entry, when, size, variant)
            return {
                kind: changed.get(kind, 0) / rate
                for kind, rate in standard.items()
                if rate
            }
    factor = models.look_up(models.MULTIPLES.get(tier, {}), name)
    return {"input": factor} if factor else None
