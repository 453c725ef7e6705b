"""Stand-in tokens for gaps that have none: typical ones, or the post's equal turns."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from cachegap import bootstrap, gaps, tiers
from cachegap.arrays import Floats, firsts
from cachegap.resources import published
from cachegap.schema import FLAGS, TEXT_DEFAULTS, TOKENS

# The agent of gaps that name none.
TOOL = "gaps"


@dataclass(frozen=True, eq=False)
class Tokens:
    """The `context` and its `new` tokens at some values of `position` in a chain.

    Other positions are interpolated.

    A request reads all that is not new but a share `changed`, or only the `warm` prefix
    if its entry has expired, which it does `grace` seconds late.
    """

    position: Floats
    context: Floats
    new: Floats
    warm: float = 0.0
    changed: float = 0.0
    grace: float = 0.0

    @classmethod
    def of(cls, table: pd.DataFrame) -> "Tokens":
        """From a table with a column for each field."""
        position, context, new = table[["position", "context", "new"]].to_numpy(float).T
        return cls(position, context, new, *table[["warm", "changed", "grace"]].iloc[0])


# Every ratio is the same for any turn size.
EQUAL_TURNS = Tokens(
    np.array([0, 1e9]), np.array([1000, 1000 * (1e9 + 1)]), np.array([1000, 1000])
)


@cache
def typical() -> Tokens:
    """Claude Code's tokens in the public ensemble."""
    return Tokens.of(published("ensemble/typical_tokens"))


@cache
def error(quantity: str = "saving") -> float:
    """The error (root mean square) of typical tokens in a `saving` or `cost_ratio`.

    The saving is that of the 1-hour lifetime.
    """
    table = published("ensemble/bare_gaps")
    errors = table[f"typical_{quantity}"] - table[quantity]
    return float(np.sqrt((errors**2).mean()))


def with_error(estimates: pd.DataFrame, quantity: str = "saving") -> pd.DataFrame:
    """Widens intervals to include the model's `error`.

    A saving of 0 and a ratio of 1 are exact.
    """
    value = estimates["value"]
    model_reach = np.where(value.isin([0, 1]), 0, bootstrap.Z * error(quantity))
    reach = np.hypot(estimates["high"] - value, model_reach)
    return estimates.assign(low=value - reach, high=value + reach)


def requests(table: pd.DataFrame, tokens: Tokens) -> pd.DataFrame:
    """A request table on the 5-minute tier, made from a table of gaps.

    The gaps may have a `contributor` and a `tool`. They carry no dates, so every chain
    starts at time zero.
    """
    # A chain has one more request than it has gaps.
    begins = np.flatnonzero(firsts(table["chain_no"].to_numpy()))
    gap = np.insert(gaps.seconds(table), begins, 0.0)
    first = begins + np.arange(len(begins))
    lengths = np.diff(first, append=len(gap))
    chain = np.repeat(np.arange(len(first), dtype=np.int32), lengths)
    position = np.arange(len(gap)) - first[chain]
    elapsed = np.cumsum(np.round(gap * 1e6).astype(np.int64))

    context = np.interp(position, tokens.position, tokens.context)
    new = np.interp(position, tokens.position, tokens.new)
    old = np.minimum(context - new, np.roll(context, 1))
    alive = (position > 0) & (gap <= tiers.FIVE_MINUTES.lifetime + tokens.grace)
    read = np.where(alive, old * (1 - tokens.changed), tokens.warm)
    read = read.round().astype(np.int64)

    heads = table.iloc[begins]
    columns: dict[str, Any] = {}
    for name, default in (TEXT_DEFAULTS | {"tool": TOOL}).items():
        if name not in heads:
            heads = heads.assign(**{name: default})
        columns[name] = pd.Categorical(heads[name]).remove_unused_categories()[chain]
    columns |= {name: np.zeros(len(gap), np.int64) for name in TOKENS}
    columns |= {name: np.zeros(len(gap), bool) for name in FLAGS}
    columns |= {
        "trigger": pd.Categorical([TEXT_DEFAULTS["trigger"]])[np.zeros_like(chain)],
        "time": pd.to_datetime(elapsed - elapsed[first][chain], unit="us", utc=True),
        "modelled": True,
        "read": read,
        "write_5m": context.round().astype(np.int64) - read,
        "session_no": heads["session_no"].to_numpy()[chain],
        "chain_no": chain,
    }
    return pd.DataFrame(columns, copy=False)


def with_agents(table: pd.DataFrame, timed: pd.DataFrame) -> pd.DataFrame:
    """The gaps, with each session's `contributor` and `tool` if `timed` names them."""
    heads = timed[firsts(timed["session_no"].to_numpy())].set_index("session_no")
    heads = heads[["contributor", "tool", "model"]].astype(str)
    might_be_claude = heads["model"].str.contains("claude|^unknown$", case=False)
    names_no_agent = heads["tool"] == TEXT_DEFAULTS["tool"]
    heads.loc[names_no_agent & might_be_claude, "tool"] = TOOL

    sessions = table["session_no"].to_numpy()
    heads = heads.reindex(range(sessions.max(initial=0) + 1))
    contributor = heads["contributor"].fillna(TEXT_DEFAULTS["contributor"])
    return table.assign(
        contributor=pd.Categorical(contributor)[sessions],
        tool=pd.Categorical(heads["tool"].fillna(TOOL))[sessions],
    )
