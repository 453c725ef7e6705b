"""A seller's two lifetimes, replayed side by side."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cachegap import bootstrap, tiers
from cachegap.billing import modelled
from cachegap.policies.policy import PLAIN, RECORDED
from cachegap.replay import Replay


@dataclass(frozen=True, eq=False)
class TwoTiers:
    """What the same requests cost on a `short` and on a `long` lifetime.

    `table` has m and f on each tier and, unless the tokens are modelled, as `recorded`.
    `saving` is the longer tier's over the shorter. The intervals of f and the saving
    include a model's error.
    """

    short: tiers.Tier
    long: tiers.Tier
    on_sale: bool
    table: pd.DataFrame
    saving: "pd.Series[float]"


def two_tiers(replay: Replay, seller: str = "anthropic") -> TwoTiers:
    """A seller's two lifetimes, over all sessions.

    Anthropic's stand in where there is no choice.
    """
    if seller == "other":
        seller = "anthropic"
    short, long = (tier for tier in tiers.PAID if tier.seller == seller)
    compared = [PLAIN[short.name], PLAIN[long.name]]
    if not replay.is_model:
        compared.insert(0, RECORDED)
    cost = np.column_stack([policy.cost(replay) for policy in compared])
    unread = [replay.unread(policy.layout(replay)) for policy in compared]
    tokens = replay.turns.by_session(replay.turns.context)
    on_short, on_long = cost.T[-2:]

    m = bootstrap.ratio(np.column_stack(unread), tokens).clip(0, 1)
    f = bootstrap.ratio(cost, replay.plain)
    saving = bootstrap.ratio(on_short - on_long, on_short)
    if replay.is_model:
        f = modelled.with_error(f, "cost_ratio")
        saving = modelled.with_error(saving)
    table = pd.concat([m.add_prefix("m_"), f.clip(lower=0).add_prefix("f_")], axis=1)
    table = table.set_axis([policy.name for policy in compared])
    on_sale = PLAIN[short.name].reach(replay)[0] != "not on sale"
    return TwoTiers(short, long, on_sale, table, saving.clip(upper=1).iloc[0])


def what_if(
    replay: Replay, read: float, write: float, lifetime: float
) -> dict[str, float]:
    """m and f on a tier of your own.

    `read` and `write` are multiples of the input price, and `lifetime` is in seconds.
    A prompt that conversations share gets the nearest lifetime that is on sale.
    """
    turns = replay.turns
    nearest = min(tiers.PAID, key=lambda tier: abs(tier.lifetime - lifetime))
    # An entry that lives a minute longer is like one that was renewed a minute later.
    alive, if_alive, if_expired = replay.returns.outcomes(
        tiers.TIERS.index(nearest), pinged=lifetime - nearest.lifetime
    )
    reads = turns["read"].astype(float)
    reads[replay.returns.rows] = alive * if_alive + (1 - alive) * if_expired
    plain = turns["uncached"] * turns.marks_breakpoints
    writes = turns.context - reads - plain
    price = turns.prices.rate("uncached")
    cost = price * (read * reads + write * writes + plain)
    return {
        "m": float(1 - reads.sum() / turns.context.sum()),
        "f": float(cost.sum() / replay.plain.sum()),
    }
