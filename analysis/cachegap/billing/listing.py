"""The price list's answers, remembered on disk since loading the list is slow."""

import hashlib
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field, msgpack
from numpy.typing import NDArray

from cachegap import user_cache
from cachegap.billing.period import DAY_US

MAX_REMEMBERED = 300
SIGNATURE_BYTES = 32
Rates = dict[str, float]  # dollars per million tokens of each kind


class Offer(NamedTuple):
    """The labels of a request that its price depends on.

    An empty one was not logged.
    """

    model: str
    provider: str = ""
    tier: str = ""
    region: str = ""


class Listing(Struct):
    """An offer's rates, by first day, part of the day and size of the prompt."""

    id: str | None = None
    # With every modifier; if not, the rates only show their proportions.
    priced: bool = False
    free: bool = False
    host: str = ""  # who billed the model, if not its maker
    window: int | None = None  # the most tokens that the model takes
    days: list[int] = field(default_factory=lambda: [0])
    sizes: list[int] = field(default_factory=lambda: [0])
    rates: list[list[list[Rates]]] = field(default_factory=lambda: [[[{}]]])

    def cards(self) -> list[Rates]:
        """The rates as one list."""
        return [rates for day in self.rates for part in day for rates in part]

    def card(
        self, microseconds: NDArray[np.int64], context: NDArray[np.int64]
    ) -> NDArray[np.intp]:
        """The place in `cards` of each request's rates."""
        day = np.searchsorted(self.days[1:], microseconds // DAY_US, "right")
        parts = len(self.rates[0])
        part = microseconds % DAY_US * parts // DAY_US if parts > 1 else 0
        size = np.searchsorted(self.sizes[1:], context, "right")
        return (day * parts + part) * len(self.sizes) + size

    def for_short_prompts(self, card: int) -> int:
        """The place of the rates that short prompts pay at the same time as `card`."""
        return card - card % len(self.sizes)


def listings(offers: Sequence[Offer]) -> list[Listing]:
    """What the installed genai-prices says about each offer."""
    file = _cache_file()
    # Hashed, since a model's name may be private.
    keys = [hashlib.sha256(ascii(offer).encode()).digest() for offer in offers]
    known: dict[bytes, Listing] = {}
    with suppress(OSError):
        stored = file.read_bytes() if file else b""
        signature, body = stored[:SIGNATURE_BYTES], stored[SIGNATURE_BYTES:]
        if stored and signature == _signature(body):
            known = msgpack.decode(body, type=dict[bytes, Listing])
    pairs = zip(keys, offers, strict=True)
    if missing := {key: offer for key, offer in pairs if key not in known}:
        from cachegap.billing import price_list

        known |= {key: price_list.look_up(offer) for key, offer in missing.items()}
        with suppress(OSError):
            if file:
                body = msgpack.encode(dict(list(known.items())[-MAX_REMEMBERED:]))
                file.parent.mkdir(0o700, parents=True, exist_ok=True)
                file.write_bytes(_signature(body) + body)
    return [known[key] for key in keys]


def _cache_file() -> Path | None:
    """Where the answers are remembered, if anywhere."""
    # A program that has loaded the list gains nothing from the file, and may have
    # updated the prices.
    return None if "genai_prices" in sys.modules else user_cache.path("prices")


def _signature(body: bytes) -> bytes:
    """A hash that changes with the body, the price list or the code that reads it."""
    spec = find_spec("genai_prices")
    folders = [*getattr(spec, "submodule_search_locations", ()), Path(__file__).parent]
    states = []
    for folder in folders:
        for file in sorted(Path(folder).iterdir()):
            if file.is_file():
                status = file.stat()
                states.append(
                    (file, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
                )
    return hashlib.sha256(ascii(states).encode() + body).digest()
