"""One data set and the analyses of it that chapters share, each computed once."""

import hashlib
from dataclasses import dataclass, field, replace
from datetime import UTC, tzinfo
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from cachegap import bootstrap, gaps, mixtures, resources, tiers
from cachegap.advice.spending import Ledger
from cachegap.advice.verdicts import Advice, advise
from cachegap.arrays import firsts
from cachegap.billing import bill, compaction, misses, modelled, prices
from cachegap.billing.bill import Bill
from cachegap.billing.compaction import Estimate
from cachegap.billing.period import Period
from cachegap.billing.shared_prompt import with_shared_tokens
from cachegap.billing.turns import Turns
from cachegap.errors import InputError, TooLittleData
from cachegap.gaps import Summary
from cachegap.policies.comparison import Comparison
from cachegap.policies.counterfactuals import TwoTiers, two_tiers
from cachegap.price_file import read_overrides
from cachegap.replay import Replay
from cachegap.schema import INPUT
from cachegap.table import Data
from cachegap.table.pseudonyms import public_model


@dataclass(frozen=True, eq=False)
class Study:
    """Each analysis is computed on first use.

    One that the data is too thin for raises `TooLittleData`.

    `shared_tokens` says that every request begins with the same tokens, and how many.
    The advice counts its days in `zone`; None is local time. `name` is the user's name
    for the data.
    """

    data: Data
    price_file: Path | None = None
    shared_tokens: int | None = None
    resamples: int = bootstrap.RESAMPLES
    zone: tzinfo | None = UTC
    name: str = ""
    _fits: dict[str, mixtures.Fit] = field(default_factory=dict, init=False, repr=False)
    _two_tiers: dict[str, TwoTiers] = field(
        default_factory=dict, init=False, repr=False
    )

    def during(self, period: Period) -> "Study":
        """The study of some days only."""
        if not (period.since or period.until):
            return self
        if len(self.data.bare_gaps):
            raise InputError(
                "Bare gaps have no dates, so --since and --until cannot choose among"
                " them."
            )
        requests, totals = (
            rows[period.covers(rows)].reset_index(drop=True)
            for rows in (self.data.requests, self.data.totals)
        )
        if requests.empty:
            raise TooLittleData("No request falls in that period.")
        return replace(self, data=replace(self.data, requests=requests, totals=totals))

    @property
    def label(self) -> str:
        """What figures call the data. No name can hide that it is synthetic."""
        name = " ".join(self.name.split())
        if self.data.synthetic:
            return f"{name} (synthetic)" if name else "Synthetic month"
        return name or "Your data"

    @cached_property
    def overrides(self) -> prices.Overrides:
        """The price file's rates, by model."""
        rates = read_overrides(self.price_file)
        # Archives and books have a deployment's name only as a hash.
        return {public_model(name): rate for name, rate in rates.items()} | rates

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the data, its contributors, the prices, code and summaries.

        File names, ids and row order do not enter.
        """
        given = (
            sorted(self.overrides.items()),
            self.shared_tokens,
            self.resamples,
            self.data.synthetic,
        )
        digest = hashlib.sha256(resources.digest() + repr(given).encode())
        for rows in (self.data.requests, self.data.totals, self.data.bare_gaps):
            for name in sorted(set(rows.columns) - {"request", "session", "chain"}):
                hashes = pd.util.hash_pandas_object(rows[name], index=False)
                digest.update(name.encode())
                digest.update(hashes.to_numpy().data)
        return digest.hexdigest()[:12]

    @cached_property
    def sessions(self) -> int:
        """How many sessions the requests and bare gaps have."""
        return sum(
            int(firsts(rows["session_no"].to_numpy()).sum())
            for rows in (self.data.requests, self.data.bare_gaps)
        )

    @cached_property
    def has_tokens(self) -> bool:
        """Whether any request has token counts."""
        return any(self.data.requests[name].any() for name in INPUT)

    @property
    def in_runs(self) -> bool:
        """Whether runs of gaps stand in for sessions, as each file is one long list."""
        rows = len(self.data.requests) + len(self.data.bare_gaps)
        are_long = rows > 2 * gaps.RUN_GAPS * self.sessions
        one_per_file = self.sessions <= max(1, len(self.data.gap_files))
        return one_per_file and are_long and not self.has_tokens

    @cached_property
    def gaps(self) -> pd.DataFrame:
        """A row for each gap: `gap` in seconds, `session_no`, `chain_no` and `trigger`.

        The trigger is that of the request that ended the gap.
        """
        table = gaps.measure(self.data)
        return gaps.in_runs(table) if self.in_runs else table

    @cached_property
    def summary(self) -> Summary:
        """The gaps' count, quantiles and shares."""
        return gaps.summarise(self.gaps)

    @cached_property
    def mean_chain(self) -> float:
        """Requests per chain, among the chains that have a gap."""
        return 1 + self.summary.gaps / self.gaps["chain_no"].nunique()

    def fit(self, family: mixtures.Family) -> mixtures.Fit:
        """The two-component fit."""
        if family.name not in self._fits:
            self._fits[family.name] = mixtures.fit(self.gaps, family)
        return self._fits[family.name]

    @cached_property
    def turns(self) -> Turns:
        """The requests with tokens or, if none has any, gaps with typical tokens."""
        if self.has_tokens:
            requests = with_shared_tokens(self.data.requests, self.shared_tokens)
            return Turns.of(requests, self.overrides)
        if self.gaps.empty and len(self.data.totals):
            raise TooLittleData(
                "The data has only totals, which hide the pauses. `cachegap bill`"
                " prices them."
            )
        table = modelled.with_agents(self.gaps, self.data.requests)
        if self.in_runs:
            # Where a list was cut into runs, or into files, must not decide which gaps
            # meet large contexts.
            table["gap"] = np.random.default_rng(0).permutation(np.sort(table["gap"]))
        return Turns.of(modelled.requests(table, modelled.typical()))

    @cached_property
    def tier(self) -> tiers.Tier:
        """The tier that carried the most tokens."""
        tokens = np.bincount(self.turns.tier, self.turns.context)
        return tiers.TIERS[tokens.argmax()]

    @cached_property
    def rates(self) -> pd.DataFrame:
        """m, its structural part, f and the share of misses, with intervals."""
        return misses.rates(self.turns)

    @cached_property
    def bill(self) -> Bill:
        """The bill of `turns`."""
        return bill.compute(self.turns)

    @cached_property
    def replay(self) -> Replay:
        """The replay of `turns` under other settings."""
        return Replay(self.turns)

    def two_tiers(self, seller: str = "anthropic") -> TwoTiers:
        """m and f on a seller's two lifetimes, and the longer one's saving."""
        if seller not in self._two_tiers:
            self._two_tiers[seller] = two_tiers(self.replay, seller)
        return self._two_tiers[seller]

    @cached_property
    def advice(self) -> Advice:
        """What `cachegap advise` prints."""
        comparison = Comparison(self.replay, self.resamples)
        totals = self.data.totals if self.has_tokens else None
        keys = ("contributor", "tool", "day")
        days = bill.compute(
            self.turns, totals, keys, zone=self.zone, overrides=self.overrides
        )
        everyone: set[tuple[str, str]] = set()
        named = [self.data.totals]
        if self.has_tokens:
            named.append(self.data.requests)
        for rows in named:
            pairs = rows[["contributor", "tool"]].drop_duplicates().astype(str)
            everyone.update(pairs.itertuples(index=False, name=None))
        return advise(comparison, Ledger(comparison, days.groups, self.zone), everyone)

    @cached_property
    def compaction(self) -> Estimate:
        """What the rule for compaction would save by itself."""
        if not self.has_tokens:
            raise TooLittleData(
                "The saving from compaction needs token counts, which the data lacks."
            )
        return compaction.estimate(self.turns)

    def bill_by(self, *keys: str) -> Bill:
        """The whole bill, session totals included, with days in UTC."""
        if not self.has_tokens and self.data.totals.empty:
            raise TooLittleData("A bill needs token counts, which the data lacks.")
        turns = self.turns if self.has_tokens else Turns.of(self.data.requests)
        return bill.compute(
            turns, self.data.totals, keys, zone=UTC, overrides=self.overrides
        )

    @cached_property
    def session_starts(self) -> "pd.Series[pd.Timestamp]":
        """When each session of `turns` began; NaT for bare gaps."""
        rows = self.data.requests
        if self.in_runs:
            began = rows["time"].iloc[: -1 : gaps.RUN_GAPS].reset_index(drop=True)
        else:
            began = rows["time"].groupby(rows["session_no"]).min()
        return began.reindex(pd.unique(self.turns["session_no"]))
