"""The bundled month: seeded, synthetic, and calibrated to the first post's statistics.

The post's data is unpublished. Agreement with the constants below is by construction;
everything else (models, subagents, labels, the shape of the distribution between them)
is invented.
"""

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from scipy.interpolate import PchipInterpolator
from scipy.optimize import fsolve
from scipy.special import ndtri

from cachegap.arrays import Floats
from cachegap.formatting import DAY, HOUR, MINUTE
from cachegap.table import Data, assemble

GAPS, SESSIONS = 8121, 89
P95, LONGEST = 256.0, 2 * DAY + 17 * HOUR
OVER_5M, MISSING = 0.0446, 0.0324
MISS_RATE, STRUCTURAL = 0.0483, 0.0177

SEED = 0
FIRST_MONDAY = pd.Timestamp("2026-08-31", tz="UTC")
WORK_DAYS = np.array([day for day in range(26) if day % 7 < 5])
MODELS = ("claude-opus-4-8", "claude-sonnet-4-6", "claude-haiku-4-5")
FAN_OUTS, WORKERS, WORKER_GAPS = 10, 3, 9
NIGHTS, SWITCHES, PREFIX_CHANGES = 17, 3, 9
SHARED_TOKENS, OPENING_TOKENS, SUMMARY_TOKENS, COMPACT_AFTER = (
    8_000,
    19_000,
    12_000,
    150,
)


@cache
def month() -> Data:
    """The book's default data: a synthetic month with the first post's statistics."""
    rng = np.random.default_rng(SEED)
    rows = _with_tokens(_with_misses(_on_calendar(_chains(rng), rng), rng), rng)
    reply = np.minimum(
        rng.lognormal(1.4, 0.5, len(rows)),
        0.9 * rows["gap"].shift(-1).replace(0, 9).fillna(9),
    )
    began = rows.groupby("session")["seconds"].transform("min")
    table = rows[["chain", "model", "trigger", "reset", "read", "write_5m"]].assign(
        tool="claude-code",
        session=rows["session"].map("s{:02}".format),
        request=[f"synthetic-{no}" for no in range(len(rows))],
        time=FIRST_MONDAY
        + pd.to_timedelta((rows["seconds"] * 1000).round(), unit="ms"),
        output=rng.lognormal(5.4, 0.9, len(rows)).astype(int) + 1,
        latency=reply.round(3),
        # The two versions differ in name only, so a sound comparison finds no change.
        prefix_version=np.where(began < 14 * DAY, "v1", "v2"),
        outcome=np.where(rng.random(len(rows)) < 0.97, "ok", "error"),
    )
    table["end"] = table["time"] + pd.to_timedelta(
        (table["latency"] * 1000).round(), unit="ms"
    )
    return replace(assemble([table]), synthetic=True)


def _sorted_gaps(rng: np.random.Generator) -> Floats:
    """Smooth quantiles through the published points, then nights and two weekends."""
    by_day = GAPS - NIGHTS - 2
    p95_rank, last_short = round(0.95 * (GAPS - 1)), GAPS - round(OVER_5M * GAPS) - 1
    knots = {
        0: 0.7,
        0.1 * GAPS: 3.2,
        0.5 * GAPS: 9.5,
        0.8 * GAPS: 32,
        0.9 * GAPS: 100,
        p95_rank: P95,
    }
    knots |= {
        last_short + 0.5: 300,
        0.978 * GAPS: 560,
        0.9945 * GAPS: HOUR,
        by_day - 1: 5.5 * HOUR,
    }

    def score(rank: Any) -> Floats:
        return np.asarray(ndtri((np.asarray(rank) + 1) / (GAPS + 1)))

    rank = rng.uniform(0, by_day - 1, by_day)
    rank.sort()
    # Sampling noise stays, but the published ranks are pinned.
    pinned = [0, p95_rank, last_short, last_short + 1, by_day - 1]
    rank = np.interp(rank, rank[pinned], pinned)
    daytime = np.exp(
        PchipInterpolator(score(list(knots)), np.log(list(knots.values())))(score(rank))
    )
    nights = np.sort(rng.normal(17, 1.6, NIGHTS).clip(14, 22)) * HOUR
    return np.concatenate([daytime, nights, [LONGEST - 2 * HOUR, LONGEST]]).round(3)


def _chains(rng: np.random.Generator) -> pd.DataFrame:
    """Deal the gaps out to main chains and subagents. A chain's first row has gap 0."""
    pool = _sorted_gaps(rng)
    breaks, pool = pool[-NIGHTS - 2 :], rng.permutation(pool[: -NIGHTS - 2])
    quick = np.flatnonzero(pool < 30)[: FAN_OUTS * WORKERS * WORKER_GAPS]
    workers, pool = pool[quick].reshape(FAN_OUTS, WORKERS, -1), np.delete(pool, quick)
    weight = rng.lognormal(0, 0.85, SESSIONS)
    lengths = 3 + rng.multinomial(len(pool) - 3 * SESSIONS, weight / weight.sum())
    mains = np.split(pool, np.cumsum(lengths)[:-1])
    longer = np.argsort(lengths, kind="stable")[SESSIONS // 2 :]
    for session, pause in zip(
        rng.choice(longer, len(breaks), replace=False), breaks, strict=True
    ):
        mains[session] = np.insert(
            mains[session], rng.integers(5, len(mains[session]) - 5), pause
        )

    def chain(session: int, name: str, steps: Floats, offset: float) -> pd.DataFrame:
        gap = np.concatenate([[0.0], steps])
        return pd.DataFrame(
            {
                "session": session,
                "chain": name,
                "gap": gap,
                "seconds": offset + gap.cumsum(),
            }
        )

    chains = [chain(session, "main", steps, 0) for session, steps in enumerate(mains)]
    for no, session in enumerate(rng.choice(longer, FAN_OUTS, replace=False)):
        waits = np.where(mains[session] < 20 * MINUTE, mains[session], 0)
        launch = mains[session][: waits.argmax()].sum() + 5
        stagger = 0.3 if no % 2 else 25.0
        chains += [
            chain(session, f"agent-{k}", workers[no, k], launch + k * stagger)
            for k in range(WORKERS)
        ]
    return pd.concat(chains, ignore_index=True)


def _on_calendar(rows: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Start each session where the fewest requests fall outside working hours."""
    starts = []
    for _, seconds in rows.groupby("session")["seconds"]:
        tries = (
            rng.choice(WORK_DAYS, 400) * DAY + rng.uniform(8, 18, 400).round(4) * HOUR
        )
        day, clock = np.divmod(tries[:, None] + seconds.to_numpy()[::4], DAY)
        off_hours = (
            (day % 7 >= 5) | (day > WORK_DAYS[-1]) | (np.abs(clock / HOUR - 13.5) > 5.5)
        )
        starts.append(tries[off_hours.sum(axis=1).argmin()])
    return rows.assign(seconds=rows["seconds"] + np.array(starts)[rows["session"]])


def _with_misses(rows: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    gap, main = rows["gap"].to_numpy(), (rows["chain"] == "main").to_numpy()
    position = rows.groupby(["session", "chain"]).cumcount().to_numpy()
    human = main & (
        (position == 0)
        | (rng.random(len(rows)) < 0.93 / (1 + (70 / np.maximum(gap, 1)) ** 1.6))
    )
    human |= gap > HOUR
    due = (position > 0) & (position % COMPACT_AFTER == 0)
    reset = due & (gap <= 5 * MINUTE)

    prompts = np.flatnonzero(human & (position > 10) & ~reset & (gap <= 5 * MINUTE))
    upset = rng.choice(prompts, SWITCHES + PREFIX_CHANGES, replace=False)
    switched = (
        pd.Series(np.isin(np.arange(len(rows)), upset[:SWITCHES]))
        .groupby(rows["session"])
        .cumsum()
    )
    missed = gap > 5 * MINUTE
    spare = int(missed.sum()) + len(upset) - round(MISSING * GAPS)
    # The post saw half of its 6 to 8 minute gaps hit. The other late hits go mostly to
    # the next shortest.
    for low, high, share in ((5, 6, 0.95), (6, 8, 0.5), (8, 30, None)):
        band = np.flatnonzero((gap > low * MINUTE) & (gap <= high * MINUTE))
        odds = gap[band] ** -4.0
        lucky = rng.choice(
            band, round(share * len(band)) if share else spare, False, odds / odds.sum()
        )
        missed[lucky], spare = False, spare - len(lucky)
    missed[upset] = True
    return rows.assign(
        first=position == 0,
        reset=reset,
        missed=missed,
        trigger=np.select(
            [reset | (~main & (position == 0)), human], ["other", "human"], "tool"
        ),
        model=np.array(MODELS)[np.where(main, switched % 2, 2)],
    )


def _with_tokens(rows: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Grow the contexts so that m and its structural part are the post's."""
    fresh = (rows["first"] | rows["reset"]).to_numpy()
    missed, run = rows["missed"].to_numpy(), np.cumsum(fresh) - 1
    opening = (
        OPENING_TOKENS * rng.uniform(0.9, 1.2, len(rows))
        + SUMMARY_TOKENS * rows["reset"].to_numpy()
    )
    grown = (
        pd.Series(np.where(fresh, 0, rng.lognormal(0, 1, len(rows))))
        .groupby(run)
        .cumsum()
        .to_numpy()
    )
    miss_share = (np.bincount(run, missed) / np.bincount(run))[run].clip(
        max=0.08
    ) - MISSING

    # The system prompt is still cached if any chain on the model sent it lately, and
    # its reply has begun.
    ordered = rows.sort_values("seconds", kind="stable")
    idle = ordered.groupby("model")["seconds"].diff().sort_index().to_numpy()
    shared = SHARED_TOKENS * (
        (idle <= 5 * MINUTE) & ((idle > 0.5) | ~rows["first"].to_numpy())
    )

    def tokens(dials: Floats) -> tuple[Floats, Floats]:
        context = opening[fresh][run] + grown * np.exp(dials[0] + dials[1] * miss_share)
        return context, np.where(fresh | missed, shared, np.roll(context, 1))

    def errors(dials: Floats) -> list[float]:
        context, read = tokens(dials)
        new = np.where(fresh, context - read, context - np.roll(context, 1))
        return [
            1 - read.sum() / context.sum() - MISS_RATE,
            new.sum() / context.sum() - STRUCTURAL,
        ]

    context, read = (
        np.round(part).astype(np.int64)
        for part in tokens(fsolve(errors, [6.5, 0.0]).round(4))
    )
    return rows.assign(read=read, write_5m=context - read)
