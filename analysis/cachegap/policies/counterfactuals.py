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
    """`table` has m and f on each tier and, unless the tokens are modelled, as
    `recorded`. `saving` is the longer tier's over the shorter. The intervals of f and
    the saving include a model's error.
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
    short, long = (
        tier
        for tier in tiers.PAID
        if tier.seller == seller.replace("other", "anthropic")
    )
    compared = (RECORDED, PLAIN[short.name], PLAIN[long.name])[replay.is_model :]
    cost = np.column_stack([policy.cost(replay) for policy in compared])
    unread = np.column_stack(
        [replay.unread(policy.layout(replay)) for policy in compared]
    )
    m = bootstrap.ratio(unread, replay.turns.by_session(replay.turns.context)).clip(
        0, 1
    )
    f, saving = (
        bootstrap.ratio(cost, replay.plain),
        bootstrap.ratio(cost[:, -2] - cost[:, -1], cost[:, -2]),
    )
    if replay.is_model:
        f, saving = modelled.with_error(f, "cost_ratio"), modelled.with_error(saving)
    table = pd.concat([m.add_prefix("m_"), f.clip(lower=0).add_prefix("f_")], axis=1)
    on_sale = PLAIN[short.name].reach(replay)[0] != "not on sale"
    return TwoTiers(
        short,
        long,
        on_sale,
        table.set_axis([policy.name for policy in compared]),
        saving.clip(upper=1).iloc[0],
    )


def what_if(
    replay: Replay, read: float, write: float, lifetime: float
) -> dict[str, float]:
    """m and f on a tier of your own, with `read` and `write` as multiples of the input
    price and `lifetime` in seconds.

    A prompt that conversations share gets the nearest lifetime that is on sale.
    """
    turns, returns = replay.turns, replay.returns
    nearest = min(tiers.PAID, key=lambda tier: abs(tier.lifetime - lifetime))
    # An entry that lives a minute longer is like one that was renewed a minute later.
    alive, if_alive, if_expired = returns.outcomes(
        tiers.TIERS.index(nearest), pinged=lifetime - nearest.lifetime
    )
    reads = turns["read"].astype(float)
    reads[returns.rows] = alive * if_alive + (1 - alive) * if_expired
    plain = turns["uncached"] * turns.marks_breakpoints
    writes = turns.context - reads - plain
    price = turns.prices.rate("uncached")
    cost = price * (read * reads + write * writes + plain)
    return {
        "m": float(1 - reads.sum() / turns.context.sum()),
        "f": float(cost.sum() / replay.plain.sum()),
    }
