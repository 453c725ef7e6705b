"""Seeded applications, and a slow cache that serves them one request at a time.

No code of the replay's.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd

from cachegap.billing.turns import Turns
from cachegap.table import assemble

LIFETIME = {"5m": 300, "1h": 3600, "30m": 1800, "12h": 43200}
MINIMUM = {
    "claude-sonnet-4-6": 1024,
    "claude-haiku-4-5": 4096,
    "claude-opus-5": 512,
    "gpt-5.6": 1024,
}
INPUT_PRICE = {"claude-sonnet-4-6": 3, "claude-haiku-4-5": 1, "gpt-5.6": 4}
MULTIPLIER = {
    "uncached": 1,
    "read": 0.1,
    "write_5m": 1.25,
    "write_30m": 1.25,
    "write_1h": 2,
    "write_12h": 2.5,
}
OFF = (None, None, None)
BLOCK = 64


@dataclass(frozen=True)
class App:
    """Conversations start in bursts of `burst` for one tenant, and tenant k has the
    weight k ** -`skew`.
    """

    per_day: float = 150
    days: float = 5
    shared: int = 6016
    tenants: int = 6
    tenant_tokens: int = 3000
    skew: float = 1.0
    turns: float = 3
    fixed_turns: bool = False
    turn_tokens: int = 600
    turn_gap: float = 120
    burst: int = 1
    burst_seconds: float = 200
    models: tuple[str, ...] = ("claude-sonnet-4-6",)

    def requests(self, seed=0):
        return _drawn(self, seed).copy()

    def draw(self, seed):
        rng, rows = np.random.default_rng(seed), []
        weights = np.arange(1, self.tenants + 1) ** -self.skew
        spread = (
            np.ones(self.tenants)
            if self.fixed_turns
            else rng.uniform(0.5, 1.5, self.tenants)
        )
        lengths = self.shared + (self.tenant_tokens * spread).astype(int)
        for start in rng.uniform(
            0, self.days * 86400, int(self.per_day * self.days / self.burst)
        ):
            tenant = rng.choice(self.tenants, p=weights / weights.sum())
            for at in start + rng.uniform(0, self.burst_seconds, self.burst):
                session, size, model = (
                    len(rows),
                    lengths[tenant],
                    rng.choice(self.models),
                )
                for _ in range(
                    self.turns if self.fixed_turns else rng.geometric(1 / self.turns)
                ):
                    size += (
                        self.turn_tokens
                        if self.fixed_turns
                        else int(rng.gamma(3, self.turn_tokens / 3)) + 1
                    )
                    rows.append(
                        (
                            round(at, 3),
                            str(session),
                            str(model),
                            f"t{tenant}",
                            lengths[tenant],
                            size,
                        )
                    )
                    at += rng.exponential(self.turn_gap) + 0.01
        names = ["at", "session", "model", "prefix", "prefix_tokens", "size"]
        return pd.DataFrame(rows, columns=names).sort_values("at", ignore_index=True)

    def serve(self, requests, layout):
        """`requests` with their usage, when the three layers end in breakpoints of
        these lifetimes.
        """
        entries, began, usage = {}, {}, []
        for row in requests.itertuples():
            layers = [
                ((row.model,), self.shared),
                ((row.model, row.prefix), row.prefix_tokens),
                ((row.model, row.prefix, row.session), row.size),
            ]
            marks = [
                (*layer, ttl) for layer, ttl in zip(layers, layout, strict=True) if ttl
            ]
            marks = [mark for mark in marks if mark[1] >= MINIMUM[row.model]]
            alive = [key for key, _, _ in marks if entries.get(key, (-1,))[0] >= row.at]
            began |= {key: row for key, _, _ in marks if key not in alive}
            # Others can read a new entry only once its reply has begun.
            usable = (
                key
                for key in alive
                if began[key].session == row.session or began[key].at <= row.at - 1
            )
            found = [entries[key][1] for key in usable]
            billed = {"read": (done := max(found, default=0))}
            for key, end, ttl in marks:
                billed[f"write_{ttl}"] = billed.get(f"write_{ttl}", 0) + max(
                    end - done, 0
                )
                entries[key], done = (row.at + LIFETIME[ttl], end), max(done, end)
            usage.append(billed | {"uncached": row.size - done})
        return requests.join(pd.DataFrame(usage).fillna(0).astype(int))

    def hashes(self, requests):
        """Each prompt's whole blocks, named by the deepest layer that they
        reach into.
        """

        def name(row, end):
            owner = (
                ""
                if end <= self.shared
                else row.prefix
                if end <= row.prefix_tokens
                else row.session
            )
            return f"{owner}:{end}"

        return [
            " ".join(name(row, end) for end in range(BLOCK, row.size + 1, BLOCK))
            for row in requests.itertuples()
        ]


_drawn = cache(App.draw)


@cache
def dollars(app, layout):
    """The bill for `app`'s requests under `layout`, at the listed prices."""
    served = app.serve(app.requests(), layout)
    units = sum(served.get(name, 0) * times for name, times in MULTIPLIER.items())
    return (units * served["model"].map(INPUT_PRICE)).sum() / 1e6


def table(served, without=()):
    """What a log of `served` holds."""
    time = pd.Timestamp("2026-09-07", tz="UTC") + pd.to_timedelta(
        served["at"], unit="s"
    ).dt.round("ms")
    return served.assign(time=time, request=served.index.astype(str)).drop(
        columns=["at", "size", *without]
    )


def turns(served, without=()):
    return Turns.of(assemble([table(served, without)]).requests)
