"""The days that requests fall on, and which of them `--since` and `--until` choose."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, tzinfo
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from cachegap.arrays import Mask, microseconds
from cachegap.errors import InputError

QUARTER_HOUR_US, DAY_US = 900_000_000, 86_400_000_000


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
        slot, slots = pd.factorize(time // QUARTER_HOUR_US)
        moments = (
            datetime.fromtimestamp(max(900 * int(no), 86400), UTC) for no in slots
        )
        return pd.Categorical(
            [moment.astimezone(zone).date().isoformat() for moment in moments]
        )[slot]

    def covers(self, rows: pd.DataFrame) -> Mask:
        """Whether each row falls in the period."""
        if not (self.since or self.until):
            return np.ones(len(rows), bool)
        days = self.days(rows)
        first, last = (
            (self.since or date.min).isoformat(),
            (self.until or date.max).isoformat(),
        )
        return np.asarray((days.categories >= first) & (days.categories <= last))[
            days.codes
        ]
