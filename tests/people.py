"""Made-up people, billed request by request by a cache that shares no code with the
package.
"""

from dataclasses import dataclass

import numpy as np

LIFETIME = {"5m": 300, "1h": 3600, "30m": 1800, "12h": 43_200}
WRITE = {"5m": 1.25, "1h": 2.0, "30m": 1.25, "12h": 2.5}


@dataclass(frozen=True)
class Person:
    """After one request in `every`, a pause of about `pause` seconds.

    Compaction restarts at `opening` plus `summary` tokens once the context reaches
    `window`, and `regrowth` tokens are then read again.
    """

    pause: float
    every: float = 12
    turns: int = 60
    growth: int = 1200
    subagents: float = 0
    window: int = 10**6
    prefix: int = 18_000
    opening: int = 30_000
    summary: int = 12_000
    regrowth: int = 16_500
    tool: str = "claude-code"
    model: str = "claude-opus-4-8"


def work(person, sessions, seed, days=30):
    """Each request's time, session, chain and growth, in order of time."""
    rng, found = np.random.default_rng(seed), []
    for no, at in enumerate(np.sort(rng.uniform(0, days * 86_400, sessions))):
        for turn in range(2 + int(rng.gamma(3, person.turns / 3))):
            long = rng.random() < 1 / person.every
            at += person.pause * rng.lognormal(0, 0.8) if long else rng.exponential(10)
            found.append((at, no, "main", int(rng.exponential(person.growth))))
            for _ in range(12 * (rng.random() < person.subagents)):
                at += rng.exponential(8)
                found.append((at, no, f"helper {turn}", int(rng.exponential(3000))))
    return sorted(found)


def serve(person, requests, setting):
    """The log, and the bill in plain input tokens.

    `setting` gives the lifetime by session and chain.
    """
    sizes, owed, entries, rows, bill = {}, {}, {}, [], 0.0
    for at, session, chain, growth in requests:
        key, shared, tier = (session, chain), chain == "main", setting(session, chain)
        old, again = sizes.get(key, 0), min(owed.get(key, 0), person.regrowth // 5)
        size, owed[key] = (
            (old or person.opening) + growth + again,
            owed.get(key, 0) - again,
        )
        alive = at <= entries.get(key, -1)
        if reset := size >= person.window:
            bill += old * (0.1 if alive else WRITE[tier]) + 5 * person.summary
            size, owed[key] = person.opening + person.summary, person.regrowth
        read = (
            old
            if alive and not reset
            else person.prefix * (at <= entries.get(shared, -1))
        )
        sizes[key], entries[key], entries[shared] = (
            size,
            at + LIFETIME[tier],
            at + LIFETIME[tier],
        )
        bill += 0.1 * read + WRITE[tier] * (size - read)
        row = {
            "at": at,
            "session": f"s{session}",
            "chain": chain,
            "reset": reset,
            "read": read,
        }
        rows.append(
            row
            | {f"write_{tier}": size - read, "tool": person.tool, "model": person.model}
        )
    return rows, bill


def lifetimes(name):
    """The `setting` that a policy's name stands for."""
    main, subagents = {"main-1h": ("1h", "5m"), "subagents-1h": ("5m", "1h")}.get(
        name, (name, name)
    )
    return lambda session, chain: main if chain == "main" else subagents
