"""How long entries last in real logs, and how soon the blocks of a real trace are sent
again.
"""

import numpy as np
import pandas as pd

from cachegap.arrays import microseconds
from cachegap.billing.shared_prompt import last_use
from cachegap.billing.turns import Turns
from cachegap.replay import blocks, expiry
from cachegap.tiers import FIVE_MINUTES, TIERS

SENT = (1, 2, 3, 5, 10, 100)


def hits(turns: Turns) -> pd.DataFrame:
    """Hits by tier and gap, with intervals over contributors."""
    return expiry.hits_by_gap(turns, unit="contributor")


def grace(turns: Turns) -> pd.DataFrame:
    """Gaps of 5 to 10 minutes on the 5-minute tier, and their hits: by contributor, by
    the band's start, and by whether the reply before them ended within the lifetime.
    """
    quiet = (turns.rows["time"] - turns.rows["end"].shift()).dt.total_seconds()
    late = pd.DataFrame(
        {
            "contributor": turns.rows["contributor"],
            "from": np.where(turns.gap <= 360, 300, 360),
            "ended_within": quiet <= FIVE_MINUTES.lifetime,
            "hit": turns.hit,
        }
    )
    short = turns.tier_before == TIERS.index(FIVE_MINUTES)
    late = late[turns.linked & short & turns.past_lifetime & (turns.gap <= 600)]
    return (
        late.groupby(list(late)[:3])["hit"].agg(gaps="size", hits="sum").reset_index()
    )


def reuse(trace: Turns) -> pd.DataFrame:
    """A trace's blocks by how often each was `sent`, at least: their `share` of all
    sendings, and how many of those were `cold` on the 5-minute tier, as seen and if the
    same sendings had come `at_random`.
    """
    time = microseconds(trace.rows["time"])
    rows = np.argsort(time, kind="stable")
    block, count, _ = blocks.sendings(trace, rows)
    idle, _ = last_use(block, np.repeat(time[rows], count), np.arange(len(block)))
    n, span = np.bincount(block)[block], np.ptp(time) / 1e6
    # Of n times drawn evenly over the span, the first is cold, and each later one after
    # a long spacing.
    at_random = (1 + (n - 1) * max(1 - FIVE_MINUTES.lifetime / span, 0) ** n) / n
    band = pd.Series(np.array(SENT)[np.searchsorted(SENT, n, "right") - 1], name="sent")
    each = pd.DataFrame({"cold": idle > FIVE_MINUTES.lifetime, "at_random": at_random})
    table = each.groupby(band).mean().assign(share=band.value_counts(normalize=True))
    return table.assign(requests=len(trace), seconds=span).reset_index()
