"""The caching that each host sells for each model, from `data/on_sale.csv`."""

import csv
import re
from dataclasses import dataclass
from math import inf

import msgspec

from cachegap import tiers
from cachegap.billing.models import spelling
from cachegap.resources import ROOT
from cachegap.tiers import Tier

_TIERS = {"~5m": tiers.AUTOMATIC, "~30m": tiers.RETAINED}
_TIERS |= {tier.name: tier for tier in tiers.PAID}


@dataclass(frozen=True)
class Rules:
    """One row of the table. `data/README.md` explains its columns."""

    lifetimes: tuple[Tier, ...]  # the default first
    minimum: int
    window: int
    host: str = ""
    models: str = ""
    api: str = ""
    maximum: float = inf
    retention: str = ""
    storage: float = 0.0

    @property
    def seller(self) -> str:
        """Whose kind of lifetimes these are: one of `tiers.SELLERS`."""
        return self.lifetimes[0].seller

    @property
    def default(self) -> int:
        """The position in `tiers.TIERS` of the lifetime that nobody has to ask for."""
        return tiers.TIERS.index(self.lifetimes[0])


def _parse(row: dict[str, str]) -> Rules:
    filled = {column: text for column, text in row.items() if text}
    lifetimes = [_TIERS[name] for name in row["lifetimes"].split()]
    return msgspec.convert(filled | {"lifetimes": lifetimes}, Rules, strict=False)


_LINES = (ROOT / "data" / "on_sale.csv").read_text("utf-8").splitlines()
TABLE = tuple(map(_parse, csv.DictReader(_LINES)))


def rules(model: str, host: str = "") -> Rules:
    """The first row that fits a model on a host, such as "aws" for Bedrock."""
    name = spelling(model)
    return next(
        row for row in TABLE if row.host in ("", host) and re.search(row.models, name)
    )


# What each seller's latest models have, for when the model is not known.
LATEST = {"openai": rules("gpt-6"), "anthropic": rules("claude"), "other": rules("o3")}
