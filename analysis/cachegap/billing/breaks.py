"""What broke the cache: for each changed prefix, the event and the part changed.

Events are judged on all the data, whatever days are billed. A read as long as the
conversation's first prompt shows that the tools and the system prompt were intact, so
the part is then `messages`. On best-effort caches the prompt must also have shrunk.
"""

import math

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cachegap.arrays import Mask
from cachegap.billing import faults
from cachegap.billing.turns import CHANGED, Turns, extra_cost, previous

KIND = ["part", "event", "evidence"]
NAMES = [*KIND, "where"]
LOGGED_PARTS = ("tools", "system", "messages")
# The part of the prompt that each event would change.
PARTS = {
    event: part
    for part, names in {
        "system": "resume speed_changed system_changed mode_changed",
        "tools": "tool_loaded lifetime_changed remote_control"
        " tools_changed mcp_changed",
        "messages": "hook_context many_blocks image rewind thinking_dropped",
        "unknown": "upgrade effort_changed command retry new_day new_turn",
    }.items()
    for event in names.split()
}
# These come with every typed prompt, so only other triggers can be their comparison.
OF_EVERY_PROMPT = ["thinking_dropped", "new_turn"]
DROPS_THINKING = r"claude-3|haiku-4|sonnet-4(?![-.][6-9])|opus-4(?![-.][5-9])"
# At five times the usual rate, four in five of the misses after an event are its doing.
TIMES_USUAL = 5
# How often chance alone may convict any of the events that are tried.
FALSE_ALARMS = 0.05
# A smaller loss is no miss. Best-effort caches often lag by some thousands of tokens.
MISS_TOKENS, BEST_EFFORT_MISS_TOKENS = 1024, 4096
# Seconds. A prompt that was first sent more lately may not have been stored yet.
SLOW_START = 10


def attribute(turns: Turns) -> pd.DataFrame:
    """One row for each request that lost tokens to a changed prefix.

    `row` is its position in `turns`. The `evidence` "request" is a comparison of
    bodies, which also says `where`. Otherwise `event` is inferred, and None if nothing
    is to blame, and `part` is the provider's if `evidence` says so. `extra` is what the
    `tokens` cost beyond a read, at stand-in rates where the model has no price.
    """
    at = np.flatnonzero((turns.cause == CHANGED) & (turns.lost > 0))
    missed, best_effort = is_miss(turns), ~turns.sold_by("anthropic")
    event = _blame(turns, missed)[at]
    # Without a session, the request before may belong to another conversation.
    conversation = ~turns.first & ~turns.sessionless
    shrank = turns.context < previous(turns.context)
    # Within a turn an agent only appends, so a best-effort cache that misses now and
    # then lost the entry.
    mid_turn = could_break(turns) & turns.equals("trigger", "tool")
    balance = np.bincount(turns.user, mid_turn * np.where(missed, -1, 1))
    routed = faults.read_an_older_request(turns, missed)
    event[routed[at] & (event == "new_turn")] = None
    event[faults.never_read(turns)[at]] = "never_read"
    event[routed[at] & pd.isna(event)] = "routing"
    for name, evident in {
        "context_shrank": shrank,
        "unstored_tail": best_effort & ~missed,
        "routing": best_effort & mid_turn & (balance > 0)[turns.user],
    }.items():
        event[(evident & conversation)[at] & pd.isna(event)] = name
    relabelled = turns.relabelled("prefix_version") | turns.relabelled("prefix")
    event[relabelled[at]] = "prefix_version"

    part = pd.Series(event).map(PARTS).fillna("unknown").to_numpy(object, copy=True)
    deep = turns["read"] >= _first_prompt(turns)
    deep[at[event == "routing"]] = False
    part[(deep & conversation & (shrank | ~best_effort))[at]] = "messages"
    inferred = (part != "unknown") | pd.notna(event)
    evidence = np.where(inferred, "inferred", "none").astype(object)
    for name, logged in _logged_parts(turns).items():
        part[logged[at]], evidence[logged[at]] = name, "provider"
    broken = pd.DataFrame({"row": at, "part": part}).assign(
        event=pd.Series(event, dtype=object),
        evidence=evidence,
        where=None,
        tokens=turns.lost[at],
        extra=extra_cost(turns, at),
    )
    return _by_bodies(turns, broken) if faults.has_body(turns).any() else broken


def _by_bodies(turns: Turns, broken: pd.DataFrame) -> pd.DataFrame:
    """`broken`, with what the bodies show in place of what was inferred."""
    broken = broken.set_index("row").astype(dict.fromkeys(NAMES, object))
    seen = faults.in_bodies(turns).query("not hidden").set_index("row")
    steady = faults.has_body(turns) & (turns.cause == CHANGED) & (turns.lost > 0)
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
    least = np.where(turns.sold_by("anthropic"), MISS_TOKENS, BEST_EFFORT_MISS_TOKENS)
    return np.asarray(turns.lost > np.minimum(least, turns.reusable // 2))


def could_break(turns: Turns) -> Mask:
    """Whether a request had a live entry to read, so that any loss is a break."""
    return np.asarray((turns.cause == CHANGED) & ~turns.cache_off)


def events(turns: Turns) -> dict[str, Mask]:
    """For each event, the requests within the lifetime that came straight after it."""
    typed, anthropic = turns.equals("trigger", "human"), turns.sold_by("anthropic")
    drops = turns.rows["model"].str.contains(DROPS_THINKING).to_numpy(bool)
    # Other providers' models show it by a prompt that grew by less than the last reply.
    shorter = turns.context < previous(turns.context + turns["output"])
    # Dropping thinking leaves the first prompt as it was.
    intact = turns["read"] > np.maximum(_first_prompt(turns) - MISS_TOKENS, 0)
    after = {
        "upgrade": turns.relabelled("agent_version"),
        "lifetime_changed": anthropic & (turns.tier != turns.tier_before),
        "thinking_dropped": typed & intact & (drops | (shorter & ~anthropic)),
        "new_turn": typed,
    }
    if "tier" in turns.rows:
        after["speed_changed"] = turns.changes("tier")
    if "events" in turns.rows:
        labels = pd.Series(turns.rows["events"].cat.categories, dtype=str)
        for name, has in labels.str.get_dummies("+").items():
            logged = np.isin(turns["events"], np.flatnonzero(has))
            after[str(name)] = logged | after.get(str(name), False)
    live = could_break(turns)
    return {name: after[name] & live for name in PARTS if name in after}


def _first_prompt(turns: Turns) -> NDArray[np.int64]:
    """The size of the conversation's first prompt, which holds tools and system."""
    return np.asarray(turns.context[~turns.linked][np.cumsum(~turns.linked) - 1])


def _logged_parts(turns: Turns) -> dict[str, Mask]:
    """For each part, the requests of which the provider said that it changed."""
    parts = LOGGED_PARTS if "miss_reason" in turns.rows else ()
    return {part: turns.equals("miss_reason", f"{part}_changed") for part in parts}


def _blame(turns: Turns, missed: Mask) -> NDArray[np.object_]:
    """The event to blame for each miss, judged on that person's use of that agent."""
    after = pd.DataFrame(events(turns))
    for part, logged in _logged_parts(turns).items():
        others = [name for name in after if PARTS[str(name)] not in (part, "unknown")]
        after.loc[logged, others] = False
    event = np.full(len(turns), None, object)
    requests = pd.DataFrame({"user": turns.user, "trigger": turns["trigger"]})
    unexplained = could_break(turns).copy()
    for suspects, alike in (
        (after.drop(columns=OF_EVERY_PROMPT), ["user", "trigger"]),
        *((after[[name]], ["user"]) for name in OF_EVERY_PROMPT),
    ):
        if not suspects[missed].any(axis=None):
            continue
        for _, group in requests[unexplained].groupby(alike):
            at = group.index.to_numpy()
            while name := _culprit(suspects.iloc[at], missed[at]):
                guilty = suspects[name].to_numpy()[at]
                event[at[guilty & missed[at]]] = name
                unexplained[at[guilty]] = False
                at = at[~guilty]
    return event


def _culprit(after: pd.DataFrame, missed: Mask) -> str | None:
    """The event whose misses chance explains least, if it cannot explain them."""
    requests, misses = len(missed), int(missed.sum())
    tried, chances = after.sum(), {}
    for name, own in after[missed].sum().items():
        followed = tried[str(name)]
        usual = (misses - own) / max(requests - followed, 1)
        if own and own / followed >= TIMES_USUAL * usual:
            chances[str(name)] = _chance(own, followed, misses, requests)
    best = min(chances, key=chances.__getitem__, default=None)
    return best if best and chances[best] * (tried > 0).sum() < FALSE_ALARMS else None


def _chance(own: int, drawn: int, misses: int, requests: int) -> float:
    """How often requests drawn at random hold `own` misses or more (Fisher's test).

    SciPy has this, but importing its statistics would double a small bill's time.
    """

    def log_ways(n: int, k: int) -> float:
        return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)

    hits, all_ways = requests - misses, log_ways(requests, drawn)
    return sum(
        math.exp(log_ways(misses, k) + log_ways(hits, drawn - k) - all_ways)
        for k in range(own, min(drawn, misses) + 1)
    )
