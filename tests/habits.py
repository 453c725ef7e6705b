"""Sessions of an agent with habits whose right setting is known."""

import numpy as np

import tiny
from cachegap.study import Study

LIFETIMES = {"5m": 300, "1h": 3600, "30m": 1800}


def habit(pause, tier="5m", sessions=30, start=0, step=2000, **common):
    """A session a day, of 30 turns in which every fifth gap lasts about `pause`
    seconds.

    `pause` and `tier` may be functions of the session's number.
    """
    rng, rows = np.random.default_rng(0), []
    for no in range(sessions):
        at = start + no * 86_400
        bought, long = (each(no) if callable(each) else each for each in (tier, pause))
        for turn in range(30):
            gap = long * rng.uniform(0.8, 1.2) if turn % 5 == 4 else 10
            at, context = at + gap, 20_000 + step * turn
            read = context - step if turn and gap <= LIFETIMES[bought] else 0
            row = {
                "at": at,
                "session": f"{start}-{no}",
                "read": read,
                f"write_{bought}": context - read,
            }
            rows.append(row | {"tool": "claude-code"} | common)
    return rows


def uncached(rows):
    """The same requests with caching off."""
    return [
        row | {"uncached": row["read"] + row["write_5m"], "read": 0, "write_5m": 0}
        for row in rows
    ]


def study(rows):
    return Study(tiny.data(*rows))


def bill(rows):
    return tiny.turns(*rows).cost.sum()
