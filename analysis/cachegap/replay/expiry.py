"""How long an entry really lives: hits by gap, and the replay's curve of expiry."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cachegap import bootstrap, gaps, tiers
from cachegap.arrays import Floats
from cachegap.billing.turns import Turns

BAND_EDGES = (60.0, 300.0, 360.0, 600.0, 1800.0, 3600.0)


def hits_by_gap(
    turns: Turns, edges: tuple[float, ...] = BAND_EDGES, unit: str = "session_no"
) -> pd.DataFrame:
    """Hits among requests that continue a context, by the entry's tier and the gap."""
    band = np.searchsorted(edges, turns.gap)
    tables = []
    names = np.array([tier.name for tier in tiers.TIERS])
    for name in dict.fromkeys(names.tolist()):
        chosen = turns.linked & (names == name)[turns.tier_before]
        if not chosen.any():
            continue
        units, bands = turns[unit][chosen], band[chosen]
        trials = bootstrap.tally(units, bands, len(edges) + 1)
        hits = bootstrap.tally(units, bands, len(edges) + 1, turns.hit[chosen])
        counted = {
            "tier": name,
            "band": gaps.band_names(edges),
            "from": (0.0, *edges),
            "to": (*edges, np.inf),
            "gaps": trials.sum(axis=0).astype(int),
            "hits": hits.sum(axis=0).astype(int),
        }
        tables.append(pd.DataFrame(counted).join(bootstrap.share(hits, trials)))
    if not tables:
        return pd.DataFrame(columns=["tier", "from", "gaps", "value"])
    table = pd.concat(tables)
    return table[table["gaps"] > 0].reset_index(drop=True)


@dataclass(frozen=True)
class SoftExpiry:
    """How long an entry outstays its lifetime.

    The extra time is exponential with mean `grace`, but a share `floor` stays for good.
    """

    grace: float
    floor: float

    def alive(self, overdue: Floats) -> Floats:
        """The chance that an entry still exists `overdue` seconds past its lifetime."""
        in_grace = np.exp(-overdue.clip(0) / self.grace)
        return self.floor + (1 - self.floor) * in_grace


# Fitted once to the public ensemble, and rounded. Fitting each user's own moved the
# hour's saving by 0.2 points.
USUAL = {
    "anthropic": SoftExpiry(25, 0.02),
    "openai": SoftExpiry(450, 0.06),
    "other": SoftExpiry(1000, 0.0),
}
