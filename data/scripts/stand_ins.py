"""Measures and checks the two models that stand in for data: tokens for bare gaps, and
compaction.
"""

import numpy as np
import pandas as pd

from cachegap import tiers
from cachegap.billing import compaction, modelled
from cachegap.billing.turns import Turns, previous
from cachegap.policies import PLAIN
from cachegap.replay import Replay, expiry
from cachegap.research.ensemble import COMPACTION_SIZES

# Positions in a chain are grouped by doubling, up to this band. Few users have longer
# chains.
LAST_BAND = 8
# An agent reads again what it forgot within so many requests. A tool needs so many
# compactions for a row.
FOLLOWED, ENOUGH = 40, 10


def _position(begins: np.ndarray) -> np.ndarray:
    return np.arange(len(begins)) - np.flatnonzero(begins)[np.cumsum(begins) - 1]


def typical_tokens(turns: Turns) -> pd.DataFrame:
    """A table for `modelled.Tokens.of`.

    New tokens are the median user's, since a few huge ones skew them.
    """
    position = _position(turns.first)
    rows = pd.DataFrame(
        {
            "position": position,
            "context": turns.context,
            "new": turns.context - turns["read"] - turns.lost,
        }
    )
    band = np.log2(position + 1).astype(int).clip(max=LAST_BAND)
    table = rows.groupby(band).mean()
    live, opening = turns.linked & ~turns.past_lifetime, turns["read"][turns.first]
    return table.assign(
        context=table["context"].cummax(),
        new=rows["new"]
        .groupby([band, turns["contributor"]])
        .mean()
        .groupby(level=0)
        .median(),
        warm=np.median(opening[opening > 0]) if opening.any() else 0.0,
        changed=turns.lost[live].sum() / turns.reusable[live].sum(),
        grace=expiry.USUAL["anthropic"].grace,
    )


def from_gaps(replay: Replay, gaps: pd.DataFrame, others: Turns) -> pd.DataFrame:
    """The hour's saving and the 5-minute cost ratio: by `replay`, and from its `gaps`
    alone with equal turns and with the typical tokens of `others`.
    """
    models = {
        "equal_": modelled.EQUAL_TURNS,
        "typical_": modelled.Tokens.of(typical_tokens(others)),
    }
    replays = {"": replay} | {
        name: Replay(Turns.of(modelled.requests(gaps, each)))
        for name, each in models.items()
    }
    row: dict[str, float] = {}
    for prefix, each in replays.items():
        short, long = (PLAIN[name].cost(each).sum() for name in ("5m", "1h"))
        row |= {
            f"{prefix}saving": 1 - long / short,
            f"{prefix}cost_ratio": short / each.plain.sum(),
        }
    return pd.DataFrame([row])


def compactions(turns: Turns) -> pd.DataFrame:
    """Each real compaction of a main chain, at its `row`, and the `followed` requests
    after it.

    `growth` is the user's usual pace late in a context, and `regrowth` what those
    requests added beyond it. `sent` sums their contexts and the restart's, and `new`
    the tokens that they had to write.
    """
    main, step = turns.in_main_chain, turns.context - previous(turns.context)
    begins = turns.first | turns["reset"]
    position, grew = _position(begins), main & turns.linked & (step >= 0)
    user = pd.Series(turns["contributor"].astype(np.int64) * 1000 + turns["tool"])
    growth = (
        pd.Series(step)
        .where(grew & (position > FOLLOWED))
        .groupby(user)
        .transform("mean")
    )
    opening = (
        pd.Series(turns.context)
        .where(main & turns.first)
        .groupby(user)
        .transform("median")
    )
    # A /clear leaves no summary.
    at = np.flatnonzero(
        main
        & turns["reset"]
        & ~turns.first
        & (step < 0)
        & (turns.context > opening)
        & growth.notna()
    )
    after = {
        "followed": grew,
        "regrowth": (step - growth) * grew,
        "sent": turns.context * (grew | begins),
        "new": step * grew,
    }
    sums = (
        pd.DataFrame(after)[position <= FOLLOWED]
        .groupby(np.cumsum(begins)[position <= FOLLOWED])
        .sum()
    )
    found = sums.loc[np.cumsum(begins)[at]].reset_index(drop=True)
    return found.assign(
        row=at,
        tool=turns.rows["tool"].astype(str).to_numpy()[at],
        growth=growth.to_numpy()[at],
        summary=turns.context[at] - opening.to_numpy()[at],
        kept=turns["read"][at],
        new=found["new"] + turns.context[at] - turns["read"][at],
    )


def restarts(turns: Turns) -> pd.DataFrame:
    """The table that `compaction.restarts` reads: means, by tool and for all."""
    seen = compactions(turns)
    by_tool = pd.concat([seen, seen.assign(tool="all")]).groupby("tool")
    table = (
        by_tool[["summary", "kept", "regrowth"]]
        .mean()
        .assign(compactions=by_tool.size())
    )
    return table[
        (table["compactions"] >= ENOUGH) | (table.index == "all")
    ].reset_index()


def compaction_check(turns: Turns, others: Turns) -> pd.DataFrame:
    """The cost of a user's real compactions and the requests that `followed`, in input
    tokens at 5-minute prices: as `seen`, and as `modelled` from `others`. Then the
    share of the input bill that compacting at each of `COMPACTION_SIZES` would save.
    """
    seen, usual = compactions(turns), restarts(others)
    model, steps = (
        compaction.restarts(turns, seen["row"].to_numpy(), usual),
        seen["followed"],
    )
    grown = seen["growth"] * steps
    sent = (steps + 1) * (model["restart"] + grown / 2) + steps * model["regrowth"]
    new = model["restart"] - model["kept"] + model["regrowth"] + grown
    tokens = {
        "seen": (seen["sent"].sum(), seen["new"].sum()),
        "modelled": (sent.sum(), new.sum()),
    }
    rates = np.array([tiers.READ, tiers.FIVE_MINUTES.write - tiers.READ])
    row = {"compactions": len(seen)} | {
        name: rates @ each for name, each in tokens.items()
    }
    saved = {
        str(size): compaction.saving(turns, size, usual=usual).sum() / turns.cost.sum()
        for size in COMPACTION_SIZES
    }
    return pd.DataFrame([row | saved])
