"""What broke the cache: for each changed prefix, the part of the prompt, the event, and
the evidence.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cachegap.billing.turns import CHANGED, Turns, extra_cost, previous
from cachegap.schema import TEXT_DEFAULTS

KIND = ["part", "event", "evidence"]
REASON_PARTS = {
    "tools_changed": "tools",
    "system_changed": "system",
    "messages_changed": "messages",
}
# Events that providers document as breaking a cache, or that were measured to, and the
# part that each changes. Of several events before one miss, the first that is blamed
# here takes it.
KNOWN = {
    "upgrade": "unknown",
    "resume": "system",
    "tool_loaded": "tools",
    "lifetime_changed": "tools",
    "speed_changed": "system",
    "effort_changed": "unknown",
    "remote_control": "tools",
    "tools_changed": "tools",
    "mcp_changed": "tools",
    "system_changed": "system",
    "mode_changed": "system",
    "many_blocks": "unknown",
    "image": "messages",
    "thinking_dropped": "messages",
}
SUSPECTS = {"rewind": "messages"} | dict.fromkeys(
    ("command", "retry", "new_day", "new_turn"), "unknown"
)
PARTS = KNOWN | SUSPECTS | {"routing": "unknown", "unstored_tail": "unknown"}
DROPS_THINKING = r"claude-3|haiku-4|sonnet-4(?![-.][6-9])|opus-4(?![-.][5-9])"

# At five times the usual rate, four in five of the misses after an event are its doing.
BLAME = 5
# A smaller loss is no miss. Best-effort caches often lag some thousands of tokens
# behind.
MISS_TOKENS, BEST_EFFORT_MISS_TOKENS = 1024, 4096


def attribute(turns: Turns) -> pd.DataFrame:
    """One row for each request that lost tokens to a changed prefix.

    `row` is its position in `turns`. `part` is the provider's if `evidence` says so;
    `event` is always inferred, and None if nothing is to blame. `extra` is what the
    `tokens` cost beyond a read, at stand-in rates where the model has no price.
    """
    at = np.flatnonzero((turns.cause == CHANGED) & (turns.lost > 0))
    event, usual = _blame(turns, at)
    missed, best_effort = is_miss(turns)[at], ~turns.sold_by("anthropic")[at]
    # Without a session, the request before may belong to another conversation.
    conversation = ~turns.equals("session", TEXT_DEFAULTS["session"])[at]
    shrank = turns.context[at] < turns.context[at - 1]
    # Within a turn an agent only appends, so a best-effort cache that misses now and
    # then lost the entry.
    routed = best_effort & turns.equals("trigger", "tool")[at] & (usual < 0.5)
    for name, evident in (
        ("context_shrank", shrank),
        ("unstored_tail", best_effort & ~missed),
        ("routing", routed),
    ):
        event[evident & conversation & pd.isna(event)] = name
    event[(turns.relabelled("prefix_version") | turns.relabelled("prefix"))[at]] = (
        "prefix_version"
    )

    part = pd.Series(event).map(PARTS).fillna("unknown").to_numpy(object, copy=True)
    # The first prompt holds the tools and the system prompt, so a longer read shows
    # that both are intact.
    starts = np.flatnonzero(~turns.linked)
    deep = turns["read"][at] >= turns.context[starts[np.searchsorted(starts, at) - 1]]
    part[deep & conversation & (shrank | ~best_effort)] = "messages"
    evidence = np.where(
        (part != "unknown") | pd.notna(event), "inferred", "none"
    ).astype(object)
    for reason, named in REASON_PARTS.items() if "miss_reason" in turns.rows else ():
        given = turns.equals("miss_reason", reason)[at]
        part[given], evidence[given] = named, "provider"
    found = {
        "row": at,
        "part": part,
        "event": pd.Series(event, dtype=object),
        "evidence": evidence,
    }
    return pd.DataFrame(
        found | {"tokens": turns.lost[at], "extra": extra_cost(turns, at)}
    )


def summarise(turns: Turns, found: pd.DataFrame) -> pd.DataFrame:
    """Rows of `attribute` added up by part, event and evidence, the costliest first.

    `extra` covers priced models only, and `tool` is the agent that lost most of the
    tokens.
    """
    priced = found["extra"].where(turns.prices.flag("priced", found["row"].to_numpy()))
    sums = ["requests", "tokens", "extra"]
    found = found.assign(
        requests=1, extra=priced, tool=turns.rows["tool"].array[found["row"].to_numpy()]
    )
    by_tool = (
        found.groupby([*KIND, "tool"], dropna=False)[sums]
        .sum(min_count=1)
        .reset_index()
    )
    groups = by_tool.sort_values("tokens", kind="stable").groupby(KIND, dropna=False)
    table = (
        groups[sums]
        .sum(min_count=1)
        .assign(tool=groups["tool"].last().array)
        .reset_index()
    )
    table["event"] = table["event"].astype(object).where(table["event"].notna(), None)
    return table.sort_values(
        ["extra", "tokens"], ascending=False, kind="stable", ignore_index=True
    )


def is_miss(turns: Turns) -> NDArray[np.bool_]:
    """Whether a request lost more than the last scrap of what was cached."""
    least = np.where(turns.sold_by("anthropic"), MISS_TOKENS, BEST_EFFORT_MISS_TOKENS)
    return np.asarray(turns.lost > np.minimum(least, turns.reusable // 2))


def events(turns: Turns) -> dict[str, NDArray[np.bool_]]:
    """For each event in order of precedence, the requests within the lifetime that came
    straight after it.
    """
    new_turn = turns.equals("trigger", "human")
    anthropic = turns.sold_by("anthropic")
    drops = np.asarray(turns.rows["model"].cat.categories.str.contains(DROPS_THINKING))[
        turns["model"]
    ]
    # Other providers' models show it by a prompt that grew by less than the last reply.
    drops |= ~anthropic & (turns.context < previous(turns.context + turns["output"]))
    none = np.zeros(len(turns), bool)
    after = {
        "upgrade": turns.relabelled("agent_version"),
        "lifetime_changed": anthropic & (turns.tier != turns.tier_before),
        "speed_changed": turns.changes("tier") if "tier" in turns.rows else none,
        "thinking_dropped": new_turn & drops & (turns["read"] > 0),
        "new_turn": new_turn,
    }
    if "events" in turns.rows:
        at = np.flatnonzero(turns["events"] >= 0)
        logged = pd.Series(
            turns.rows["events"].cat.categories, dtype=str
        ).str.get_dummies("+")
        for name in logged.columns.intersection(list(PARTS)):
            after.setdefault(name, none.copy())[at] |= logged[name].to_numpy(bool)[
                turns["events"][at]
            ]
    live = could_break(turns)
    return {name: after[name] & live for name in PARTS if name in after}


def could_break(turns: Turns) -> NDArray[np.bool_]:
    """Whether a request had a live entry to read, so that any loss is a
    changed prefix.
    """
    return np.asarray((turns.cause == CHANGED) & ~turns.cache_off)


def _blame(
    turns: Turns, at: NDArray[np.intp]
) -> tuple[NDArray[np.object_], NDArray[np.float64]]:
    """The event to blame at each of `at`, and how often that person's agent misses
    after no event.
    """
    user = pd.factorize(turns["contributor"].astype(np.int64) * 2**20 + turns["tool"])[
        0
    ]
    after, missed, unexplained = events(turns), is_miss(turns), could_break(turns)

    def count(requests: NDArray[np.bool_]) -> NDArray[np.intp]:
        return np.bincount(user[requests], minlength=user.max(initial=0) + 1)

    quiet = unexplained & ~np.logical_or.reduce(list(after.values()))
    # 1% until the data says otherwise.
    usual = (count(quiet & missed) + 0.2) / (count(quiet) + 20)
    event = np.full(len(at), None, object)
    for name, requests in after.items():
        requests = requests & unexplained
        # The constants keep one coincidence from convicting an event that is not
        # already known.
        blamed = count(requests & missed) + (name in KNOWN) >= BLAME * (
            count(requests) * usual + 0.25
        )
        guilty = requests & blamed[user]
        event[(guilty & missed)[at]] = name
        unexplained &= ~guilty
    return event, usual[user[at]]
