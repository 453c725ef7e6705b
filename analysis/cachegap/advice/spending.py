"""Real dollars: what was spent, and what a saving comes to in the last 30 days.

A layout's saving is its share over the whole log, applied to those days.
"""

from dataclasses import dataclass, field
from datetime import date, timedelta, tzinfo
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cachegap import bootstrap
from cachegap.arrays import Floats, Mask, divide, microseconds
from cachegap.billing.period import DAY_US, Period
from cachegap.policies.comparison import Comparison
from cachegap.policies.decision import NEGLIGIBLE

MONTH_DAYS = 30
# No action is worth a mention for less than this a month.
FEW_CENTS = 0.25
# Stands for all contributors, as of an application that serves many.
EVERYONE = "everyone"
SUMS = ["cost", "cost_output", "cost_without_cache", "uncached", "write", "read"]
Rows = NDArray[np.intp]


@dataclass(frozen=True)
class Spent:
    """The bill from `since` to `until`, both days included, which count as `days`.

    Of what was `paid`, `input` was for input, and caching had `saved` so much more.
    Dollars are NaN without prices. `hit_rate` is the share of input read from a cache.
    """

    since: date
    until: date
    days: float
    paid: float
    input: float
    saved: float
    hit_rate: float

    def monthly(self, dollars: float) -> float:
        """Dollars of these days, at their rate for 30."""
        return dollars * MONTH_DAYS / self.days


@dataclass(frozen=True, eq=False)
class Worth:
    """What an action would have saved in its user's last `month`.

    `share` of their input bill and `dollars` each have a value and its 95% interval.
    `in_total` is the part that falls in the last 30 days of the whole data.
    """

    month: Spent
    share: Floats
    dollars: Floats
    in_total: float

    @property
    def more_than_cents(self) -> bool:
        """Whether it is over a few cents a month, or has no dollars."""
        return not self.month.monthly(self.dollars[0]) < FEW_CENTS

    @property
    def matters(self) -> bool:
        """Whether it is also more than a negligible share."""
        return bool(self.share[0] >= NEGLIGIBLE and self.more_than_cents)


@dataclass(frozen=True, eq=False)
class Chosen(Period):
    """Stands in for a period where each person has their own."""

    chosen: Mask = field(kw_only=True)

    def covers(self, rows: pd.DataFrame) -> Mask:
        return self.chosen


class Ledger:
    """The bill's `groups`, by contributor, tool and day, beside a replay's requests.

    Each person's last 30 days end with their own last request, so nobody's figures
    depend on who else is in the data.
    """

    def __init__(
        self, comparison: Comparison, groups: pd.DataFrame, zone: tzinfo | None
    ) -> None:
        self.replay = replay = comparison.replay
        self.resamples = comparison.resamples
        self.groups = groups
        self._sums = groups[SUMS].to_numpy(float)
        self._group_days = groups["day"].to_numpy().astype("datetime64[D]")
        self._groups_of = groups.groupby("contributor").indices
        rows = replay.turns.rows
        self._rows_of = rows.groupby("contributor", observed=True).indices
        days = Period(zone=zone).days(rows)
        self._days = np.array(days.categories, "datetime64[D]")[days.codes]
        cost = replay.turns.cost
        self._part_of_cell = cost / np.bincount(replay.cell, cost)[replay.cell]
        self.paid = self.spread(comparison.cell_cost(), np.arange(len(cost)))
        self.month = cache(self._month)

    def spent(self, contributor: str = EVERYONE) -> Spent:
        """All of a person's days. An application's count as the time that passed."""
        groups = self._groups_of.get(contributor, slice(None))
        rows = self._rows_of.get(contributor, slice(None))
        first, last = np.sort(self._group_days[groups])[[0, -1]].tolist()
        days = (last - first).days + 1.0
        if days < MONTH_DAYS and self.replay.traffic.application[rows].all():
            times = microseconds(self.replay.turns.rows["time"])[rows]
            days = float(np.ptp(times)) / DAY_US or days
        return self.add_up(groups, first, last, days)

    def _month(self, contributor: str = EVERYONE) -> Spent:
        """A person's last 30 days, or all of fewer."""
        whole = self.spent(contributor)
        # Bare gaps have no real dates.
        if whole.days <= MONTH_DAYS or self.replay.is_model:
            return whole
        groups = self._groups_of.get(contributor, slice(None))
        since = whole.until - timedelta(MONTH_DAYS - 1)
        return self.add_up(groups, since, whole.until, MONTH_DAYS)

    def add_up(self, groups: Any, since: date, until: date, days: float) -> Spent:
        """The bill from `since` of some positions in `groups`, ending on `until`."""
        sums = self._sums[groups][self._group_days[groups] >= since]
        priced = ~np.isnan(sums).all(axis=0)
        totals = np.where(priced, np.nansum(sums, axis=0), np.nan)
        paid, output, uncached_bill, uncached, written, read = totals
        hit_rate = float(divide(read, uncached + written + read))
        return Spent(
            since, until, days, paid, paid - output, uncached_bill - paid, hit_rate
        )

    def own_months(self) -> Period:
        """The requests of each person's last 30 days."""
        chosen = np.zeros(len(self.paid), bool)
        for contributor, rows in self._rows_of.items():
            chosen[rows] = self.within(self.month(contributor), np.asarray(rows))
        return Chosen(chosen=chosen)

    def spread(self, cell_values: Floats, rows: Rows) -> Floats:
        """Each cell's value, shared among its requests in proportion to their cost."""
        return cell_values[self.replay.cell[rows]] * self._part_of_cell[rows]

    def within(self, month: Spent, rows: Rows) -> Mask:
        """Which of the requests `rows` fall in someone's last 30 days."""
        return self._days[rows] >= np.datetime64(month.since)

    def worth(
        self,
        contributor: str,
        rows: Rows,
        saved: Floats,
        least: float = -np.inf,
        margins: Floats | None = None,
    ) -> Worth:
        """An action's worth, from what it `saved` on each of a person's `rows`.

        The interval resamples sessions, unless its `margins` are given, and stops at
        the `least` share that is possible.
        """
        turns = self.replay.turns
        month = self.month(contributor)
        recent = self.within(month, rows)
        priced = turns.prices.flag("priced", rows)
        session = pd.factorize(turns.session[rows][recent])[0]
        top = np.bincount(session, saved[recent])
        bottom = np.bincount(session, self.paid[rows][recent])
        share = bootstrap.ratio(top, bottom, self.resamples).to_numpy()[0]
        if margins is not None:
            share = share[0] + margins
        share = share.clip(least, 1)
        # A saving that lies with unpriced models alone has no dollars.
        dollars = saved[recent & priced].sum()
        bill = dollars / share[0] if dollars > 0 and share[0] > 0 else np.nan
        in_total = saved[self.within(self.month(), rows) & priced].sum()
        return Worth(month, share, share * bill, in_total)
