"""What broke the cache: for each changed prefix, the event and the part changed.

Events are judged on all the data, whatever days are billed. A read as long as the
conversation's first prompt shows that the tools and the system prompt were intact, so
the part is then `messages`. On best-effort caches the prompt must also have shrunk.
"""

from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cachegap.arrays import Mask
from cachegap.billing import blame, faults
from cachegap.billing.turns import Turns, extra_cost, previous

KIND = ["part", "event", "evidence"]
NAMES = [*KIND, "where"]
# Seconds. A prompt that was first sent more lately may not have been stored yet.
SLOW_START = 10
# The bill and the findings both ask, and blaming is their slowest step.
_attributed: WeakKeyDictionary[Turns, pd.DataFrame] = WeakKeyDictionary()


def attribute(turns: Turns) -> pd.DataFrame:
    """One row for each request that lost tokens to a changed prefix.

    `row` is its position in `turns`. The `evidence` "request" is a comparison of
    bodies, which also says `where`. Otherwise `event` is inferred, and None if nothing
    is to blame, and `part` is the provider's if `evidence` says so. `extra` is what the
    `tokens` cost beyond a read, at stand-in rates where the model has no price.
    """
    if turns not in _attributed:
        _attributed[turns] = _attribute(turns)
    return _attributed[turns].copy()


def _attribute(turns: Turns) -> pd.DataFrame:
    rows = np.flatnonzero(turns.broke)
    best_effort = ~turns.sold_by("anthropic")
    # Without a session, the request before may belong to another conversation.
    conversation = ~turns.first & ~turns.sessionless
    shrank = turns.context < previous(turns.context)
    event = _infer_events(turns, rows, conversation, shrank)

    part = (
        pd.Series(event).map(blame.PARTS).fillna("unknown").to_numpy(object, copy=True)
    )
    read_opening = turns["read"] >= blame.first_prompt(turns)
    in_messages = read_opening & conversation & (shrank | ~best_effort)
    part[in_messages[rows] & (event != "routing")] = "messages"
    inferred = (part != "unknown") | pd.notna(event)
    evidence = np.where(inferred, "inferred", "none").astype(object)
    for name, logged in blame.logged_parts(turns).items():
        part[logged[rows]] = name
        evidence[logged[rows]] = "provider"

    broken = pd.DataFrame({"row": rows, "part": part}).assign(
        event=pd.Series(event, dtype=object),
        evidence=evidence,
        where=None,
        tokens=turns.lost[rows],
        extra=extra_cost(turns, rows),
    )
    return _by_bodies(turns, broken) if faults.has_body(turns).any() else broken


def _infer_events(
    turns: Turns, rows: NDArray[np.intp], conversation: Mask, shrank: Mask
) -> NDArray[np.object_]:
    """The event behind each of the broken `rows`, as far as the counts show it."""
    missed = is_miss(turns)
    event = blame.culprits(turns, missed)[rows]
    event[faults.never_read(turns)[rows]] = "never_read"
    routed = faults.read_an_older_request(turns, missed)[rows]
    event[routed & (pd.isna(event) | (event == "new_turn"))] = "routing"

    best_effort = ~turns.sold_by("anthropic")
    # Within a turn an agent only appends, so a best-effort cache that misses now and
    # then lost the entry.
    mid_turn = blame.could_break(turns) & turns.equals("trigger", "tool")
    hits_less_misses = np.bincount(turns.user, mid_turn * np.where(missed, -1, 1))
    fallbacks = {
        "context_shrank": shrank,
        "unstored_tail": best_effort & ~missed,
        "routing": best_effort & mid_turn & (hits_less_misses > 0)[turns.user],
    }
    for name, evident in fallbacks.items():
        event[(evident & conversation)[rows] & pd.isna(event)] = name
    relabelled = turns.relabelled("prefix_version") | turns.relabelled("prefix")
    event[relabelled[rows]] = "prefix_version"
    return event


def _by_bodies(turns: Turns, broken: pd.DataFrame) -> pd.DataFrame:
    """`broken`, with what the bodies show in place of what was inferred."""
    broken = broken.set_index("row").astype(dict.fromkeys(NAMES, object))
    seen = faults.in_bodies(turns).query("not hidden").set_index("row")
    steady = faults.has_body(turns) & turns.broke
    steady[seen.index] = False
    unexplained = steady[broken.index] & (broken["event"] != "unstored_tail")
    broken.loc[unexplained, NAMES] = ["unknown", None, "none", None]
    broken.loc[seen.index, NAMES] = seen.assign(evidence="request")[NAMES]

    # The same prompt, sent in time, can miss only by reaching another cache.
    routed = steady & turns.linked
    # Other providers' caches lag now and then, so small losses must be common.
    if routed.sum() < faults.ROUTED_SHARE * turns.linked.sum():
        routed &= turns.sold_by("anthropic") | is_miss(turns)
    is_readable = faults.is_readable(turns)
    unmarked = steady & turns.first & turns.sold_by("anthropic") & ~is_readable
    if seen.empty:
        routed |= steady & turns.first & is_readable & (turns.idle > SLOW_START)
    for event, rows in (("routing", routed), ("no_breakpoint", unmarked)):
        if rows.sum() >= faults.STEADY_REQUESTS:
            broken.loc[rows[broken.index], ["event", "evidence"]] = [event, "request"]
    # A first request may match only an entry that has expired. It would have read a
    # fresh one, but for the fault that the other requests show.
    at_start = broken["event"].notna() & (broken["part"] != "messages")
    if at_start.any():
        usual = broken.loc[at_start, NAMES].value_counts(dropna=False).index[0]
        opening = (steady & turns.first)[broken.index] & broken["event"].isna()
        broken.loc[opening, NAMES] = list(usual)
    return broken.reset_index()


def hidden(turns: Turns, chosen: Mask) -> pd.DataFrame:
    """Like `attribute`, for faults of the `chosen` that have cost nothing yet."""
    behind = faults.in_bodies(turns).query("hidden").drop(columns="hidden")
    behind = behind[chosen[behind["row"]]]
    return behind.assign(evidence="request", tokens=0, extra=0.0)


def commonest(values: "pd.Series[str]") -> str | None:
    """The most frequent value, or None if all are missing."""
    return values.mode().iloc[0] if values.notna().any() else None


def summarise(turns: Turns, broken: pd.DataFrame, billed: Mask) -> pd.DataFrame:
    """Rows of `attribute` added up by kind, the costliest of priced models first."""
    if len(behind := hidden(turns, billed)):
        broken = pd.concat([broken, behind], ignore_index=True)
    priced = turns.prices.flag("priced", broken["row"].to_numpy())
    broken = broken.assign(requests=1, extra=broken["extra"].where(priced))
    kinds = broken.groupby(KIND, dropna=False)
    table = kinds[["requests", "tokens", "extra"]].sum(min_count=1)
    table = table.assign(where=kinds["where"].agg(commonest).to_numpy()).reset_index()
    for name in ("event", "where"):
        table[name] = table[name].astype(object).where(table[name].notna(), None)
    return table.sort_values(["extra", "tokens"], ascending=False, ignore_index=True)


def is_miss(turns: Turns) -> Mask:
    """Whether a request lost more than the last scrap of what was cached."""
    is_anthropic = turns.sold_by("anthropic")
    least = np.where(is_anthropic, blame.MISS_TOKENS, blame.BEST_EFFORT_MISS_TOKENS)
    return turns.lost > np.minimum(least, turns.reusable // 2)
