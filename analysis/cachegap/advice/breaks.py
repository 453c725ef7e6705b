"""The misses that are worth telling someone about, and when a remedy is warranted."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cachegap.advice.remedies import CURES, LOG_BODIES, REMEDIES, WORDS, cure
from cachegap.arrays import Floats, Mask
from cachegap.billing import breaks, faults, misses
from cachegap.billing.period import Period
from cachegap.billing.turns import Turns
from cachegap.formatting import count, dollars, percent, short
from cachegap.resources import published

# Fewer misses may be an accident, and one session may be an odd one.
LEAST_MISSES, LEAST_SESSIONS = 3, 2
# What has not happened for so long has stopped.
RECENT = pd.Timedelta(days=14)
# Shares of the input bill: one worth a new habit, and one worth telling with no remedy,
# which is about twice what the typical user loses.
WORTH_A_REMEDY, LARGE = 0.005, 0.10
LEAST_DOLLARS = 0.10
# A plain fault has stopped if it is not in this last share of someone's requests.
LAST_SHARE = 0.25
BEHIND_ANOTHER = "Another fault hides this one, so mend both, or little is gained."
BEFORE_CACHING = "Mend that before you turn caching on, or it may raise your bill."
WHY_DROPPED = "Claude Code cuts it from 1 hour when a subscription passes its limit."


@dataclass(frozen=True, eq=False)
class Finding:
    """One person's misses on one agent, from one cause, in a period.

    `event` is None if the cause is unknown. `cost` is the dollars paid beyond the price
    of a hit (NaN if no model has a price), and `rows` are positions in the turns. A
    fault is `plain` if the bodies or a steady signature show it, without statistics.
    """

    contributor: str
    agent: str
    event: str | None
    misses: int
    cost: float
    rows: NDArray[np.intp]
    lead: str
    steps: tuple[str, ...]
    plain: bool = False

    @property
    def is_fault(self) -> bool:
        """Whether it is plain and has a cure, which comes before any other advice."""
        return self.plain and bool(self.steps)


def findings(turns: Turns, period: Period | None = None) -> list[Finding]:
    """The misses worth telling: plain faults first, and then the costliest.

    The evidence is all of `turns`, and the cost is that of the period.
    """
    in_period = (period or Period()).covers(turns.rows)
    input_bill = np.bincount(turns.user, turns.cost * in_period).astype(float)
    broken = breaks.attribute(turns)
    lost = misses.explain(turns, broken)
    is_plain = _is_plain(turns, lost)
    chosen = (is_plain | faults.never_asked(turns)) & in_period
    others = lost[(breaks.is_miss(turns) & ~is_plain)[lost.index]]
    told = [
        *_plain_findings(turns, broken, chosen, input_bill),
        *_inferred_findings(turns, others, in_period, input_bill),
    ]
    return sorted(told, key=lambda f: (not f.plain, -np.nan_to_num(f.cost)))


def _inferred_findings(
    turns: Turns, lost: pd.DataFrame, in_period: Mask, input_bill: Floats
) -> Iterator[Finding]:
    """One for each user and event whose misses are large, or have a remedy."""
    # Advice on the layout covers these.
    lost = lost[lost["event"] != "no_breakpoint"]
    lost = lost[(lost["cause"] == "changed prefix") | lost["event"].notna()]
    if lost.empty:
        return
    # That a prompt was typed says when the cache missed, and not why.
    events = lost["event"].fillna("").replace("new_turn", "")
    present = _on_present_setup(turns)
    for (_, name), evidence in lost.groupby([turns.user[lost.index], events]):
        billed = evidence[in_period[evidence.index]]
        if billed.empty:
            continue
        event = str(name) or None
        rows = billed.index.to_numpy()
        person, agent = billed.iloc[0][["contributor", "tool"]]
        cost = billed["extra"][turns.prices.flag("priced", rows)].sum(min_count=1)
        share = billed["extra"].sum() / (input_bill[turns.user[rows[0]]] or np.inf)

        repeated = len(evidence) >= LEAST_MISSES
        proven = repeated and evidence["session"].nunique() >= LEAST_SESSIONS
        ongoing = present[evidence.index].any()
        remedy = REMEDIES.get((agent, str(name))) if proven and ongoing else None
        # A dropped lifetime is logged, so it needs no repeating to be believed.
        notable = event == "lifetime_dropped" or (repeated and share >= LARGE)
        if not (remedy or notable) or share < WORTH_A_REMEDY or cost < LEAST_DOLLARS:
            continue

        lead = [_what_happened(event, len(rows), cost, share)]
        if event is None:
            lead += _what_next(turns, billed, share)
        if event == "lifetime_dropped":
            lead.append(WHY_DROPPED)
        if not ongoing:
            lead.append("It has not happened lately on the version and model in use.")
        steps = (f"{remedy.step} See {remedy.source}",) if remedy else ()
        yield Finding(
            person, agent, event, len(rows), cost, rows, " ".join(lead), steps
        )


def _is_plain(turns: Turns, lost: pd.DataFrame) -> Mask:
    """Whether a request's fault shows without statistics, and has a cure."""
    is_plain = faults.read_an_older_request(turns, breaks.is_miss(turns))
    is_plain[lost.index[lost["evidence"] == "request"]] = True
    is_plain[lost.index[lost["event"] == "never_read"]] = True
    is_plain[lost.index[~lost["event"].isin(CURES)]] = False
    return is_plain


def _plain_findings(
    turns: Turns, broken: pd.DataFrame, chosen: Mask, input_bill: Floats
) -> Iterator[Finding]:
    """One for each fault of the `chosen` requests, with those that hide behind it."""
    if not chosen.any():
        return
    broken = broken[chosen[broken["row"]]]
    extra = np.bincount(turns.user[broken["row"]], broken["extra"], len(input_bill))
    matters = (extra >= WORTH_A_REMEDY * input_bill)[turns.user]
    never_asked = faults.never_asked(turns)
    every = pd.concat([broken, breaks.hidden(turns, chosen)], ignore_index=True)
    every = every[(matters | never_asked)[every["row"]]]
    is_late = turns.rows["time"].groupby(turns.user).rank(pct=True) > 1 - LAST_SHARE

    kinds = every.groupby([turns.user[every["row"]], "part", "event"])
    for (_, part, name), fault in kinds:
        event = str(name)
        rows = fault["row"].to_numpy()
        missed = rows[fault["tokens"] > 0]
        cost = fault["extra"][turns.prices.flag("priced", rows)].sum(min_count=1)
        share = fault["extra"].sum() / input_bill[turns.user[rows[0]]]
        has_stopped = not is_late[rows].any()
        # A new version of the prompt breaks the cache once, and needs no cure.
        if share < LARGE and (has_stopped or len(rows) < LEAST_MISSES):
            continue

        lead = [_what_happened(event, len(missed), cost, share)]
        if len(missed) < len(rows) / 2:
            why = BEFORE_CACHING if never_asked[rows].all() else BEHIND_ANOTHER
            lead = [f"In {count(len(rows), 'request')}, {WORDS[event]}.", why]
        if event == "never_read":
            lead.insert(0, "Calls write to the cache, and hardly any reads it.")
        if event == "routing" and (fault["evidence"] == "request").any():
            lead.append("The prompts were steady, so it is not their fault.")
        if has_stopped:
            lead.append("It has not happened lately, so it may be mended already.")
        if where := breaks.commonest(fault["where"]):
            lead += _place(turns, fault, where)
        person, agent = turns.rows.iloc[rows[0]][["contributor", "tool"]]
        steps = cure(event, str(part), where)
        yield Finding(
            person,
            agent,
            event,
            len(missed),
            cost,
            missed,
            " ".join(lead),
            steps,
            plain=True,
        )


def _place(turns: Turns, fault: pd.DataFrame, where: str) -> list[str]:
    """Where a fault usually is, and two requests that show it."""
    rows = fault["row"][fault["where"] == where]
    pairs = turns.rows.reindex(index=rows, columns=["compare"])["compare"].dropna()
    example = [f"To see it, compare {short(pair, 200)}." for pair in pairs.head(1)]
    return [f"It is at {where}.", *example]


def _on_present_setup(turns: Turns) -> Mask:
    """Whether a request is recent, and on a version and model of the latest session."""
    labels = {name: turns.label(name) for name in ("model", "agent_version")}
    setups = pd.DataFrame(labels).assign(user=turns.user)
    setup = setups.groupby(list(setups)).ngroup().to_numpy()
    time = turns.rows["time"]
    latest = time.groupby(turns.user).transform("idxmax").to_numpy(np.intp)
    ends_chain = np.roll(turns.first, -1)
    in_use = ends_chain & (turns.session == turns.session[latest])
    recent = time.array[latest] - time.array <= RECENT
    return np.isin(setup, setup[in_use]) & recent


def _what_happened(event: str | None, times: int, cost: float, share: float) -> str:
    why = f"after {WORDS[event]}" if event else "before it expired, for no known reason"
    amount = "" if np.isnan(cost) else f"{dollars(cost)}, or "
    return (
        f"The cache missed {count(times, 'time')} {why}."
        f" That cost {amount}{percent(share)} of the input bill."
    )


def _what_next(turns: Turns, billed: pd.DataFrame, share: float) -> list[str]:
    """How to look into misses without a known reason."""
    if not turns.equals("tool", "api")[billed.index].all():
        return [_beside_others(share), _where_to_look(billed)]
    return [] if faults.has_body(turns)[billed.index].all() else [LOG_BODIES]


def _beside_others(share: float) -> str:
    """How a loss of `share` of the input bill compares with the public ensemble's."""
    others = published("ensemble/members")["cost of changed prefix"].dropna()
    return (
        f"Among {len(others)} public users of coding agents, misses before expiry"
        f" typically take {percent(others.median())}, and"
        f" {(others > share).sum() or 'none'} lost more than this."
    )


def _where_to_look(billed: pd.DataFrame) -> str:
    session = billed.groupby("session", observed=True)["extra"].sum().idxmax()
    return (
        f"To look into it, add `--session {shlex.quote(short(session, 200))}` to"
        " `cachegap bill`, and ask what changed just before each miss: a hook, a plugin"
        " or a gateway may be rewriting the prompt."
    )
