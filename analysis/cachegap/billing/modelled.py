"""Stand-in tokens for gaps that have none: typical ones, or the post's equal turns."""

from dataclasses import dataclass
from functools import cache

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
    return float(
        np.sqrt(((table[f"typical_{quantity}"] - table[quantity]) ** 2).mean())
    )


def with_error(estimates: pd.DataFrame, quantity: str = "saving") -> pd.DataFrame:
    """Widens intervals to include the model's `error`.

    A saving of 0 and a ratio of 1 are exact.
    """
    value = estimates["value"]
    reach = np.hypot(
        estimates["high"] - value, bootstrap.Z * error(quantity) * ~value.isin([0, 1])
    )
    return estimates.assign(low=value - reach, high=value + reach)


def requests(table: pd.DataFrame, tokens: Tokens) -> pd.DataFrame:
    """A request table on the 5-minute tier, made from a table of gaps.

    The gaps may have a `contributor` and a `tool`.

    Gaps carry no dates, so every chain starts at time zero.
    """
    begins = np.flatnonzero(firsts(table["chain_no"].to_numpy()))
    gap = np.insert(gaps.seconds(table), begins, 0.0)
    first = begins + np.arange(len(begins))
    chain = np.repeat(
        np.arange(len(first), dtype=np.int32), np.diff(first, append=len(gap))
    )
    position = np.arange(len(gap)) - first[chain]
    elapsed = np.cumsum(np.round(gap * 1e6).astype(np.int64))
    context, new = (
        np.interp(position, tokens.position, size)
        for size in (tokens.context, tokens.new)
    )
    alive = (position > 0) & (gap <= tiers.FIVE_MINUTES.lifetime + tokens.grace)
    old = np.minimum(context - new, np.roll(context, 1))
    read = (
        np.where(alive, old * (1 - tokens.changed), tokens.warm)
        .round()
        .astype(np.int64)
    )
    heads = table.iloc[begins]
    heads = heads.assign(
        **{
            n: text
            for n, text in (TEXT_DEFAULTS | {"tool": TOOL}).items()
            if n not in heads
        }
    )
    columns = {
        **{
            name: pd.Categorical(heads[name]).remove_unused_categories()[chain]
            for name in TEXT_DEFAULTS
        },
        **{name: np.zeros(len(gap), np.int64) for name in TOKENS},
        **{name: np.zeros(len(gap), bool) for name in FLAGS},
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
    might_be_claude = (
        heads["model"].astype(str).str.contains("claude|^unknown$", case=False)
    )
    tool = (
        heads["tool"]
        .astype(str)
        .mask((heads["tool"] == TEXT_DEFAULTS["tool"]) & might_be_claude, TOOL)
    )
    named = {
        "contributor": (heads["contributor"], TEXT_DEFAULTS["contributor"]),
        "tool": (tool, TOOL),
    }
    sessions = table["session_no"].to_numpy()
    every = range(sessions.max(initial=0) + 1)
    return table.assign(
        **{
            name: pd.Categorical(known.astype(str).reindex(every).fillna(usual))[
                sessions
            ]
            for name, (known, usual) in named.items()
        }
    )
