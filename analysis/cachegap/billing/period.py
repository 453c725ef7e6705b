"""The days that requests fall on, and which of them `--since` and `--until` choose."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, tzinfo
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from cachegap.arrays import Mask, microseconds
from cachegap.errors import InputError
from cachegap.formatting import DAY

DAY_US = 86_400_000_000
QUARTER_HOUR_S = 900


@dataclass(frozen=True)
class Period:
    """From `since` to `until`, both days included, in `zone` (None: local time).

    Either end may be open.
    """

    since: date | None = None
    until: date | None = None
    zone: tzinfo | None = None

    def __post_init__(self) -> None:
        if self.since and self.until and self.since > self.until:
            raise InputError(
                f"The period is empty: {self.since} is after {self.until}."
            )

    @classmethod
    def of(
        cls, since: datetime | None, until: datetime | None, zone: str | None
    ) -> "Period":
        """From the options `--since`, `--until` and `--timezone`."""
        first, last = (day.date() if day else None for day in (since, until))
        return cls(first, last, ZoneInfo(zone) if zone else None)

    def days(self, rows: pd.DataFrame) -> "pd.Categorical[str]":
        """Each row's date.

        Totals for whole UTC days, as the consoles export them, keep that date.
        """
        time = microseconds(rows["time"])
        zone = UTC if "sums" in rows and not (time % DAY_US).any() else self.zone
        # Every zone's midnight is on a quarter hour.
        slot, slots = pd.factorize(time // (QUARTER_HOUR_S * 10**6))
        # Some systems cannot give a local time before 1970, so start on its second day.
        seconds = np.maximum(slots * QUARTER_HOUR_S, DAY).tolist()
        dates = [datetime.fromtimestamp(second, zone).date() for second in seconds]
        return pd.Categorical([day.isoformat() for day in dates])[slot]

    def covers(self, rows: pd.DataFrame) -> Mask:
        """Whether each row falls in the period."""
        if not (self.since or self.until):
            return np.ones(len(rows), bool)
        days = self.days(rows)
        first = (self.since or date.min).isoformat()
        last = (self.until or date.max).isoformat()
        is_chosen = (days.categories >= first) & (days.categories <= last)
        return is_chosen[days.codes]
