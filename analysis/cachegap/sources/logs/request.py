"""What a reader makes of a log, and the field types that all readers share."""

from collections.abc import Collection
from datetime import UTC, datetime
from functools import cache, lru_cache
from pathlib import PureWindowsPath
from typing import Annotated

from msgspec import Meta, Struct

from cachegap.pricing_tiers import LONG, PRICING_TIERS, UNKNOWN_TIER
from cachegap.schema import EVENTS, MAX_TOKENS

EARLIEST = datetime(2020, 1, 1, tzinfo=UTC).timestamp()
LATEST = datetime(2100, 1, 1, tzinfo=UTC).timestamp()
# What APIs log when the list price applies.
ORDINARY = {
    None,
    "",
    "standard",
    "normal",
    "default",
    "auto",
    "on_demand",
    "global",
    "not_available",
}

Count = Annotated[int, Meta(ge=0, le=MAX_TOKENS)]
Total = Annotated[int, Meta(ge=0, le=1000 * MAX_TOKENS)]
Stamp = str | float | None


class Record(Struct, gc=False):
    """A part of a log. Only the fields that a reader declares are ever built."""

    def is_own(self) -> bool:
        """Whether a line is plainly the agent's. Others are checked for usage."""
        return True


class CamelRecord(Record, rename="camel"):
    """A record whose keys are in camelCase."""


class Request(Struct, kw_only=True, gc=False):
    """One row of the request table, with times in epoch seconds."""

    request: str
    tool: str
    time: float | None
    end: float | None = None
    session: str | None = None
    chain: str | None = None
    model: str | None = None
    trigger: str | None = None
    uncached: int = 0
    read: int = 0
    write_5m: int = 0
    write_30m: int = 0
    write_1h: int = 0
    write_12h: int = 0
    write_unknown: int = 0
    output: int = 0
    reset: bool = False
    ping: bool = False
    output_partial: bool = False
    sums: int = 0
    tier: str | None = None
    project: str | None = None
    latency: float | None = None
    provider: str | None = None
    region: str | None = None
    agent_version: str | None = None
    miss_reason: str | None = None
    events: str | None = None
    weak_id: bool = False  # another request may have the same id
    tokenless: bool = False  # kept for its time, although it has no tokens

    @property
    def context(self) -> int:
        """All input tokens."""
        writes = (
            self.write_5m
            + self.write_30m
            + self.write_1h
            + self.write_12h
            + self.write_unknown
        )
        return self.uncached + self.read + writes

    def set_inclusive_input(self, total: int, read: int, write: int = 0) -> None:
        """Split an input count that includes the cached tokens, if it is so large."""
        self.read, self.write_unknown = read, write
        self.uncached = total - read - write if total >= read + write else total

    def set_lifetime(self, column: str, tokens: int) -> None:
        """Move written tokens from `write_unknown` to their lifetime's column."""
        tokens = min(tokens, self.write_unknown)
        self.write_unknown -= tokens
        setattr(self, column, getattr(self, column) + tokens)


def seconds(stamp: Stamp) -> float | None:
    """Epoch seconds from ISO 8601 or an epoch. None if it is no plausible time."""
    try:
        if isinstance(stamp, str) and not stamp.replace(".", "", 1).isdecimal():
            moment = datetime.fromisoformat(stamp)
            stamp = (
                moment if moment.tzinfo else moment.replace(tzinfo=UTC)
            ).timestamp()
            return stamp if EARLIEST <= stamp < LATEST else None
        return from_epoch(float(stamp)) if stamp else None
    except ValueError:
        return None


def from_epoch(number: float) -> float | None:
    """Epoch seconds from an epoch in s, ms, µs or ns: only one unit can fit."""
    for ticks in (1, 10**3, 10**6, 10**9):
        if EARLIEST * ticks <= number < LATEST * ticks:
            return number / ticks
    return None


@lru_cache
def project_name(folder: str | None) -> str | None:
    """The last name of a working folder, on any system."""
    return PureWindowsPath(folder or "").name or None


def event_label(events: Collection[str]) -> str | None:
    """The `events` column's value for a set of names from `schema.EVENTS`."""
    return "+".join(sorted(events, key=EVENTS.index)) if events else None


@cache
def pricing_tier(*logged: str | None) -> str | None:
    """The speeds and service tiers that are not ordinary, joined by "+"."""
    names = [name.lower().removeprefix("on_demand_") for name in logged if name]
    names = [
        name
        for name in names
        if name not in ORDINARY and not name.endswith(("unspecified", "200k"))
    ]
    known = (*PRICING_TIERS, LONG)
    return (
        "+".join(
            name if name in known else name + UNKNOWN_TIER
            for name in dict.fromkeys(names)
        )
        or None
    )


def pricing_region(logged: str | None) -> str | None:
    """Where a request was served, unless that was left to the provider."""
    return None if logged in ORDINARY else logged


def as_label(tier: str | None) -> str | None:
    """The user's own name for a tier, in a form that changes no price."""
    return f"{tier} (label)" if tier and tier.lower() in PRICING_TIERS else tier
