"""Which event to blame for a miss: one that misses follow too often for chance."""

import math

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cachegap.arrays import Mask
from cachegap.billing.turns import CHANGED, Turns, previous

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


def could_break(turns: Turns) -> Mask:
    """Whether a request had a live entry to read, so that any loss is a break."""
    return (turns.cause == CHANGED) & ~turns.cache_off


def events(turns: Turns) -> dict[str, Mask]:
    """For each event, the requests within the lifetime that came straight after it."""
    typed = turns.equals("trigger", "human")
    anthropic = turns.sold_by("anthropic")
    drops = turns.rows["model"].str.contains(DROPS_THINKING).to_numpy(bool)
    # Other providers' models show it by a prompt that grew by less than the last reply.
    shorter = turns.context < previous(turns.context + turns["output"])
    # Dropping thinking leaves the first prompt as it was.
    intact = turns["read"] > np.maximum(first_prompt(turns) - MISS_TOKENS, 0)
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


def first_prompt(turns: Turns) -> NDArray[np.int64]:
    """The size of the conversation's first prompt, which holds tools and system."""
    return turns.context[~turns.linked][np.cumsum(~turns.linked) - 1]


def logged_parts(turns: Turns) -> dict[str, Mask]:
    """For each part, the requests of which the provider said that it changed."""
    parts = LOGGED_PARTS if "miss_reason" in turns.rows else ()
    return {part: turns.equals("miss_reason", f"{part}_changed") for part in parts}


def culprits(turns: Turns, missed: Mask) -> NDArray[np.object_]:
    """The event to blame for each miss, judged on that person's use of that agent."""
    after = pd.DataFrame(events(turns))
    for part, logged in logged_parts(turns).items():
        others = [name for name in after if PARTS[str(name)] not in (part, "unknown")]
        after.loc[logged, others] = False
    event = np.full(len(turns), None, object)
    requests = pd.DataFrame({"user": turns.user, "trigger": turns["trigger"]})
    unexplained = could_break(turns)
    rounds = [(after.drop(columns=OF_EVERY_PROMPT), ["user", "trigger"])]
    rounds += [(after[[name]], ["user"]) for name in OF_EVERY_PROMPT]
    for suspects, alike in rounds:
        if not suspects[missed].any(axis=None):
            continue
        for _, group in requests[unexplained].groupby(alike):
            rows = group.index.to_numpy()
            while name := _culprit(suspects.iloc[rows], missed[rows]):
                guilty = suspects[name].to_numpy()[rows]
                event[rows[guilty & missed[rows]]] = name
                unexplained[rows[guilty]] = False
                rows = rows[~guilty]
    return event


def _culprit(after: pd.DataFrame, missed: Mask) -> str | None:
    """The event whose misses chance explains least, if it cannot explain them."""
    requests, misses = len(missed), int(missed.sum())
    tried = after.sum()
    chances = {}
    for name, caught in after[missed].sum().items():
        drawn = tried[str(name)]
        usual = (misses - caught) / max(requests - drawn, 1)
        if caught and caught / drawn >= TIMES_USUAL * usual:
            chances[str(name)] = _chance(caught, drawn, misses, requests)
    best = min(chances, key=chances.__getitem__, default=None)
    return best if best and chances[best] * (tried > 0).sum() < FALSE_ALARMS else None


def _chance(caught: int, drawn: int, misses: int, requests: int) -> float:
    """How often requests drawn at random hold `caught` misses or more: Fisher's test.

    SciPy has this, but importing its statistics would double a small bill's time.
    """

    def log_ways(n: int, k: int) -> float:
        return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)

    hits = requests - misses
    all_ways = log_ways(requests, drawn)
    return sum(
        math.exp(log_ways(misses, k) + log_ways(hits, drawn - k) - all_ways)
        for k in range(caught, min(drawn, misses) + 1)
    )
