"""Faults that need no statistics: those seen in the bodies, or plain in the counts."""

import numpy as np
import pandas as pd

from cachegap.arrays import Mask, divide
from cachegap.billing.turns import CHANGED, Turns, previous

COLUMNS = ["row", "part", "event", "where", "hidden"]
DTYPES = {"row": int, "hidden": bool}
# A fault is steady if it shows in at least this many requests.
STEADY_REQUESTS = 5
# Two caches that are dealt requests at random miss half of the time.
ROUTED_SHARE = 1 / 3
# In short conversations many of those misses are first visits, and read no older entry.
OLDER_READ_SHARE = 1 / 5
# One read of a shared prompt may be a retry of the whole request.
STEADY_READS = 2
# Even a clock lets two requests of the same second share a prompt.
NEARLY_ALL = 0.9


def has_body(turns: Turns) -> Mask:
    """Whether a request's body was compared with earlier ones."""
    return turns.label("faults") >= 0


def has_breakpoint(turns: Turns, layer: str) -> Mask:
    """Whether the "prefix" or the "conversation" is cached. Only Claude needs marks."""
    is_marked = turns.rows["breakpoints"].str.contains(layer, na=False).to_numpy(bool)
    return is_marked | ~turns.sold_by("anthropic")


def is_readable(turns: Turns) -> Mask:
    """Whether other conversations have read the shared prompt that a request sends."""
    shared = turns.shared
    # The first request of a prefix can read only what its whole group shares.
    layer = np.where(np.isinf(shared.prefix_idle), -1 - shared.group, shared.prefix)
    was_read = pd.Series(turns.opens & (turns["read"] > 0) & (turns.lost == 0))
    reads = was_read.groupby(layer).transform("sum").to_numpy()
    return (reads >= STEADY_READS) & has_breakpoint(turns, "prefix")


def never_asked(turns: Turns) -> Mask:
    """Whether a request to Claude was long enough to cache, but had no breakpoint."""
    if "breakpoints" not in turns.rows:
        return np.zeros(len(turns), bool)
    unmarked = turns.equals("breakpoints", "none") & turns.sold_by("anthropic")
    return unmarked & turns.long_enough & turns.cache_off


def in_bodies(turns: Turns) -> pd.DataFrame:
    """Each difference of a request that lost tokens. All but its first are `hidden`.

    Where Claude was not asked to cache, all are hidden.
    """
    broke = turns.broke & has_body(turns)
    chosen = turns.has_fault & (broke | never_asked(turns))
    if not chosen.any():
        return pd.DataFrame(columns=COLUMNS).astype(DTYPES)
    # Anthropic takes Claude Code's billing header out. It is to blame only where it is
    # the one difference, and most such requests miss.
    labels = turns.rows["faults"].astype(str)
    only_header = labels.str.fullmatch(r"[^+]*:header:[^+]*").to_numpy(bool)
    is_kept = _is_steady(turns, broke, among=only_header, share=0.5)
    listed = []
    for row in np.flatnonzero(chosen):
        seen = [fault.split(":") for fault in labels.iloc[row].split("+")]
        seen = [fault for fault in seen if fault[1] != "header" or is_kept[row]]
        for rank, (part, event, place, offset) in enumerate(seen):
            where = f"{place}, offset {offset}" if int(offset) else place
            is_hidden = rank > 0 or not broke[row]
            listed.append((row, part, event.replace("header", "id"), where, is_hidden))
    return pd.DataFrame(listed, columns=COLUMNS).astype(DTYPES)


def never_read(turns: Turns) -> Mask:
    """The requests of someone whose calls write to the cache, and hardly ever read."""
    in_vain = turns.wrote & (turns["read"] == 0)
    could_read = turns.wrote | turns.long_enough
    return _is_steady(turns, in_vain, among=could_read, share=NEARLY_ALL)


def read_an_older_request(turns: Turns, missed: Mask) -> Mask:
    """Whether a request is one of many that read just what an older one had cached.

    That is what several caches do, when a conversation's requests are dealt among them.
    """
    live = turns.linked & (turns.cause == CHANGED)
    read = turns["read"].astype(np.int64)
    # Other providers' caches often lag by a request, so a small loss says nothing.
    lost = np.where(turns.sold_by("anthropic"), turns.lost > 0, missed)
    # A change near the start makes every request read the same few tokens.
    suspect = lost & (read > 0) & (read != previous(read))
    if not _is_steady(turns, suspect, live, OLDER_READ_SHARE).any():
        return np.zeros(len(turns), bool)
    # With the chain in the high bits, one search matches sizes within each chain.
    chain = turns["chain_no"].astype(np.int64) << 32
    is_older = np.isin(chain + read, chain + turns.stored)
    routed = _is_steady(turns, suspect & is_older, live, OLDER_READ_SHARE)
    # A conversation's first visit to each cache finds nothing of its own.
    in_routed_chain = turns.any_in("chain_no", routed)
    return routed | (in_routed_chain & live & lost & ~is_older)


def _is_steady(turns: Turns, holds: Mask, among: Mask, share: float) -> Mask:
    """`holds`, but only for users who show it in a `share` of the requests `among`."""
    times = np.bincount(turns.user, holds & among)
    is_often = divide(times, np.bincount(turns.user, among)) >= share
    is_steady = is_often & (times >= STEADY_REQUESTS)
    return holds & among & is_steady[turns.user]
