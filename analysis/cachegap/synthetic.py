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

# The post's statistics.
GAPS = 8121
SESSIONS = 89
P95 = 256.0
LONGEST = 2 * DAY + 17 * HOUR
OVER_5M = 0.0446
MISSING = 0.0324  # The share of gaps that end in a miss.
MISS_RATE = 0.0483
STRUCTURAL = 0.0177  # The part of the miss rate that is new tokens.

SEED = 0
FIRST_MONDAY = pd.Timestamp("2026-08-31", tz="UTC")
WORK_DAYS = [day for day in range(26) if day % 7 < 5]
# Main chains switch between the first two. Subagents use the third.
MODELS = ("claude-opus-4-8", "claude-sonnet-4-6", "claude-haiku-4-5")
FAN_OUTS = 10  # Sessions that launch subagents.
WORKERS = 3  # Subagents in each of those.
WORKER_GAPS = 9
NIGHTS = 17
BY_DAY = GAPS - NIGHTS - 2  # Gaps that span neither a night nor one of two weekends.
SWITCHES = 3
PREFIX_CHANGES = 9
SHARED_TOKENS = 8_000
OPENING_TOKENS = 19_000
SUMMARY_TOKENS = 12_000
COMPACT_AFTER = 150  # Requests.
LIFETIME = 5 * MINUTE


@cache
def month() -> Data:
    """The book's default data: a synthetic month with the first post's statistics."""
    rng = np.random.default_rng(SEED)
    rows = _chains(rng)
    rows = _on_calendar(rows, rng)
    rows = _with_misses(rows, rng)
    rows = _with_tokens(rows, rng)
    # A reply ends before its chain's next request. The last is given a gap of 9 s.
    next_gap = rows["gap"].shift(-1, fill_value=0).replace(0, 9)
    latency = np.minimum(rng.lognormal(1.4, 0.5, len(rows)), 0.9 * next_gap).round(3)
    time = FIRST_MONDAY + _to_timedelta(rows["seconds"])
    began = rows.groupby("session")["seconds"].transform("min")
    table = rows[["chain", "model", "trigger", "reset", "read", "write_5m"]].assign(
        tool="claude-code",
        session=rows["session"].map("s{:02}".format),
        request=[f"synthetic-{no}" for no in range(len(rows))],
        time=time,
        output=rng.lognormal(5.4, 0.9, len(rows)).astype(int) + 1,
        latency=latency,
        # The two versions differ in name only, so a sound comparison finds no change.
        prefix_version=np.where(began < 14 * DAY, "v1", "v2"),
        outcome=np.where(rng.random(len(rows)) < 0.97, "ok", "error"),
        end=time + _to_timedelta(latency),
    )
    return replace(assemble([table]), synthetic=True)


def _to_timedelta(seconds: Any) -> Any:
    return pd.to_timedelta((seconds * 1000).round(), unit="ms")


def _normal_score(rank: Any) -> Floats:
    return ndtri(np.add(rank, 1) / (GAPS + 1))


def _sorted_gaps(rng: np.random.Generator) -> Floats:
    """Smooth quantiles through the published points, then nights and two weekends."""
    p95_rank = round(0.95 * (GAPS - 1))
    last_short = GAPS - round(OVER_5M * GAPS) - 1
    seconds_by_rank = {
        0: 0.7,
        0.1 * GAPS: 3.2,
        0.5 * GAPS: 9.5,
        0.8 * GAPS: 32,
        0.9 * GAPS: 100,
        p95_rank: P95,
        last_short + 0.5: LIFETIME,
        0.978 * GAPS: 560,
        0.9945 * GAPS: HOUR,
        BY_DAY - 1: 5.5 * HOUR,
    }
    ranks, seconds = zip(*seconds_by_rank.items(), strict=True)
    log_quantile = PchipInterpolator(_normal_score(ranks), np.log(seconds))

    rank = np.sort(rng.uniform(0, BY_DAY - 1, BY_DAY))
    # Sampling noise stays, but the published ranks are pinned.
    pinned = [0, p95_rank, last_short, last_short + 1, BY_DAY - 1]
    rank = np.interp(rank, rank[pinned], pinned)
    daytime = np.exp(log_quantile(_normal_score(rank)))
    nights = np.sort(rng.normal(17, 1.6, NIGHTS).clip(14, 22)) * HOUR
    return np.concatenate([daytime, nights, [LONGEST - 2 * HOUR, LONGEST]]).round(3)


def _chains(rng: np.random.Generator) -> pd.DataFrame:
    """Deal the gaps out to main chains and subagents."""
    pool, breaks = np.split(_sorted_gaps(rng), [BY_DAY])
    rng.shuffle(pool)
    quick = np.flatnonzero(pool < 30)[: FAN_OUTS * WORKERS * WORKER_GAPS]
    workers = pool[quick].reshape(FAN_OUTS, WORKERS, -1)
    pool = np.delete(pool, quick)

    # Every session has three gaps, and a random share of the rest.
    weight = rng.lognormal(0, 0.85, SESSIONS)
    lengths = 3 + rng.multinomial(len(pool) - 3 * SESSIONS, weight / weight.sum())
    mains = np.split(pool, np.cumsum(lengths)[:-1])
    longer = np.argsort(lengths, kind="stable")[SESSIONS // 2 :]
    resumed = rng.choice(longer, len(breaks), replace=False)
    for session, pause in zip(resumed, breaks, strict=True):
        position = rng.integers(5, len(mains[session]) - 5)
        mains[session] = np.insert(mains[session], position, pause)

    chains = [_chain(session, "main", gaps, 0) for session, gaps in enumerate(mains)]
    for no, session in enumerate(rng.choice(longer, FAN_OUTS, replace=False)):
        # Subagents work during the main chain's longest wait of under 20 minutes.
        main = mains[session]
        waits = np.where(main < 20 * MINUTE, main, 0)
        launch = main[: waits.argmax()].sum() + 5
        stagger = 0.3 if no % 2 else 25.0
        for k, gaps in enumerate(workers[no]):
            chains.append(_chain(session, f"agent-{k}", gaps, launch + k * stagger))
    return pd.concat(chains, ignore_index=True)


def _chain(session: int, name: str, gaps: Floats, start: float) -> pd.DataFrame:
    """A row for each request of one chain. The first has gap 0."""
    gap = np.append(0, gaps)
    seconds = start + gap.cumsum()
    return pd.DataFrame(
        {"session": session, "chain": name, "gap": gap, "seconds": seconds}
    )


def _on_calendar(rows: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Start each session where the fewest requests fall outside working hours."""
    starts = []
    for _, seconds in rows.groupby("session")["seconds"]:
        days = rng.choice(WORK_DAYS, 400)
        hours = rng.uniform(8, 18, 400).round(4)
        tries = days * DAY + hours * HOUR
        day, clock = np.divmod(tries[:, None] + seconds.to_numpy()[::4], DAY)
        off_hours = ~np.isin(day, WORK_DAYS) | (clock < 8 * HOUR) | (clock > 19 * HOUR)
        starts.append(tries[off_hours.sum(axis=1).argmin()])
    return rows.assign(seconds=rows["seconds"] + np.array(starts)[rows["session"]])


def _with_misses(rows: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Choose each request's trigger and model, and which compact or miss the cache."""
    gap = rows["gap"].to_numpy()
    main = rows["chain"] == "main"
    position = rows.groupby(["session", "chain"]).cumcount()
    first = position == 0
    expired = gap > LIFETIME
    reset = ~first & ~expired & (position % COMPACT_AFTER == 0)
    # The longer a gap, the likelier that a person ended it.
    human_chance = 0.93 / (1 + (70 / np.maximum(gap, 1)) ** 1.6)
    human = main & (first | (rng.random(len(rows)) < human_chance))
    human |= gap > HOUR

    # A few prompts miss a live cache, as they switch the model or change the prefix.
    prompts = np.flatnonzero(human & (position > 10) & ~reset & ~expired)
    broken = rng.choice(prompts, SWITCHES + PREFIX_CHANGES, replace=False)
    switches = pd.Series(rows.index.isin(broken[:SWITCHES]))
    main_model = switches.groupby(rows["session"]).cumsum() % 2

    missed = expired | rows.index.isin(broken)
    surplus = missed.sum() - round(MISSING * GAPS)
    # The post saw half of its 6 to 8 minute gaps hit. The other late hits go mostly to
    # the next shortest.
    for low, high, share in ((5, 6, 0.95), (6, 8, 0.5), (8, 30, None)):
        band = np.flatnonzero((gap > low * MINUTE) & (gap <= high * MINUTE))
        hits = round(share * len(band)) if share else surplus
        odds = gap[band] ** -4.0
        missed[rng.choice(band, hits, replace=False, p=odds / odds.sum())] = False
        surplus -= hits
    return rows.assign(
        first=first,
        reset=reset,
        missed=missed,
        trigger=np.select([reset | (first & ~main), human], ["other", "human"], "tool"),
        model=np.take(MODELS, main_model.where(main, 2)),
    )


def _with_tokens(rows: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Grow the contexts so that m and its structural part are the post's."""
    fresh = rows["first"] | rows["reset"]
    missed = rows["missed"]
    run = fresh.cumsum() - 1  # A run of requests grows one context.
    opening = OPENING_TOKENS * rng.uniform(0.9, 1.2, len(rows))
    opening += SUMMARY_TOKENS * rows["reset"].to_numpy()
    added = pd.Series(rng.lognormal(0, 1, len(rows))).mask(fresh, 0)
    grown = added.groupby(run).cumsum()
    excess_misses = missed.groupby(run).transform("mean").clip(upper=0.08) - MISSING

    # The system prompt is still cached if any chain on the model sent it lately, and
    # its reply has begun.
    ordered = rows.sort_values("seconds", kind="stable")
    idle = ordered.groupby("model")["seconds"].diff().sort_index()
    is_cached = (idle <= LIFETIME) & ((idle > 0.5) | ~rows["first"])
    shared = np.where(is_cached, SHARED_TOKENS, 0)

    def tokens(dials: Floats) -> tuple[Floats, Floats]:
        """Contexts and reads, if a run's log growth is linear in its misses."""
        level, slope = dials
        context = opening[fresh][run] + grown * np.exp(level + slope * excess_misses)
        return context, np.where(fresh | missed, shared, np.roll(context, 1))

    def errors(dials: Floats) -> list[float]:
        context, read = tokens(dials)
        new = context - np.where(fresh, read, np.roll(context, 1))
        return [
            1 - read.sum() / context.sum() - MISS_RATE,
            new.sum() / context.sum() - STRUCTURAL,
        ]

    dials = fsolve(errors, [6.5, 0.0]).round(4)
    context, read = np.round(tokens(dials)).astype(np.int64)
    return rows.assign(read=read, write_5m=context - read)
