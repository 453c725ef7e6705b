"""The advice's sentences on what was spent, and on why to change or keep a setting."""

import numpy as np

from cachegap import bootstrap
from cachegap.advice.settings import title
from cachegap.advice.spending import MONTH_DAYS, Ledger, Spent
from cachegap.billing import modelled
from cachegap.formatting import DAY, count, dollars, duration, percent, saved_or_added
from cachegap.policies import NONE, PLAIN, Policy
from cachegap.policies.comparison import Comparison
from cachegap.policies.decision import NEGLIGIBLE, Decision, Switch

# A lead that holds in fewer of the resamples is a toss-up.
CLEARLY = 0.9
TOSS_UP = " (a toss-up)"
NO_SETTING: dict[str | None, str] = {
    "mending": "Mend the misses first, and then ask again about breakpoints.",
    None: "There is no setting here for how long the cache lasts.",
    "tokens": "Advice on settings needs each request's token counts. `cachegap bill`"
    " prices any totals.",
    "cache counts": "Advice on settings needs the cache counts. Export them too or, if"
    " caching was never on, give `--shared-tokens N`.",
    "provider": "The provider is not known, and settings depend on it. Give the"
    " model's API name with `--model NAME`.",
    "sessions": "Advice on settings needs to tell conversations apart. Add a session"
    " column.",
}


def dates(spent: Spent) -> str:
    """When something was spent, as in "on 2026-09-14"."""
    # Times that count from the start of a trace are read as from 1970.
    if spent.since.year == 1970:
        return "in this trace"
    if spent.since == spent.until:
        return f"on {spent.since}"
    return f"from {spent.since} to {spent.until}"


def spending(comparison: Comparison, ledger: Ledger) -> str:
    """What was spent and when, the hit rate, and what caching saved."""
    if comparison.replay.is_model:
        saving = percent(1 - comparison.actual)
        typical = f" With typical ones, Claude's 5-minute cache would save {saving}."
        applies = not all(user.lacks for user in comparison.users)
        return "The requests have no token counts." + (typical if applies else "")
    whole, month = ledger.spent(), ledger.month()
    priced = np.isfinite(whole.paid)
    lines = [f"{dollars(whole.paid)} was spent {dates(whole)}."]
    if not priced:
        lines = [f"The requests {dates(whole)} have no known price."]
    if all(user.lacks == "cache counts" for user in comparison.users):
        lines.append("That assumes no caching, since the data has no cache counts.")
    elif comparison.replay.turns.cache_off.all():
        lines.append("Caching was off.")
    else:
        hits = percent(whole.hit_rate)
        lines.append(f"The cache supplied {hits} of the input (the hit rate).")
        uncached = dollars(whole.paid + whole.saved)
        lines.append(
            f"With no cache, the bill would have been {uncached}."
            if priced
            else f"Caching {saved_or_added(1 - comparison.actual)} the input bill."
        )
    monthly = dollars(month.monthly(month.paid))
    if whole.days > MONTH_DAYS and np.isfinite(month.paid):
        lines.append(f"The last 30 days, from {month.since}, cost {monthly}.")
    elif whole.days < MONTH_DAYS and priced:
        length = count(whole.days, "day")
        if whole.days < 2 and not whole.days.is_integer():
            length = duration(whole.days * DAY)
        lines.append(f"At this rate ({length} seen), 30 days would cost {monthly}.")
    return " ".join(lines)


def is_toss_up(decision: Decision, better: Policy, worse: Policy) -> bool:
    """Whether a lead rests on a few sessions, or is within the error of bare gaps."""
    error = modelled.error() if decision.user.replay.is_model else 0
    unsure = decision.confidence(better, worse) < CLEARLY
    return unsure or decision.saving(better, worse) < error


def _basis(decision: Decision) -> str:
    """How many sessions a decision rests on, as the opening of a sentence."""
    sessions = len(decision.costs[decision.present.name])
    if sessions < bootstrap.MIN_SESSIONS:
        return f"Judging by only {count(sessions, 'session')}"
    return f"Over all {sessions:,} sessions"


def reason_to_change(decision: Decision) -> str:
    """Why the chosen setting is cheaper, and by how much."""
    old, new = decision.present, decision.chosen
    before, after = old.main, new.main
    if before == after:  # then it is the subagents' lifetime that changes
        before, after = old.subagents, new.subagents
    if after is None:
        why = "Too little is read back to repay the price of writing to the cache."
    elif before is None:
        why = "Requests repeat earlier ones, and a cache makes that part much cheaper."
    elif new.pinger or after.lifetime > before.lifetime:
        why = (
            f"Pauses of over {duration(before.lifetime)} empty the cache, and refilling"
            " it costs more than keeping it would."
        )
    else:
        why = "Keeping the cache longer costs extra, and too few pauses repay that."
    lower = percent(decision.saving(new, old))
    now = title(old) if decision.user.replay.is_model else "the present setting"
    return (
        f"{why} {_basis(decision)}, input would have cost {lower} less than on {now}."
    )


def to_keep(decision: Decision) -> tuple[str, str]:
    """The verdict to keep the present setting, and why."""
    present, chosen, rival = decision.present, decision.chosen, decision.rival
    extra = -decision.saving(rival, present)
    if chosen is not present:
        why = (
            f"{title(chosen)} would have saved"
            f" {percent(decision.saving(chosen, present))} of the input bill, but"
            " next to nothing lately."
        )
    elif extra < NEGLIGIBLE:
        why = f"it is a toss-up with {title(rival)}: they differ by under 1%."
    else:
        why = f"{title(rival)} would have added {percent(extra)} to the input bill."
        if is_toss_up(decision, present, rival):
            why += " That is too close to call: a toss-up."
    lead = f"Keep {title(present)}." if present.main else "Leave caching off."
    if decision.user.tool == modelled.TOOL:
        lead = f"If the requests are to Claude, use {title(present)}."
    return lead, f"{_basis(decision)}, {why}"


def switched(switch: Switch) -> str:
    """When a setting changed, and what that has saved."""
    before = title(PLAIN.get(switch.before, NONE))
    after = title(PLAIN.get(switch.after, NONE))
    amount = dollars(abs(switch.dollars))
    if np.isnan(switch.dollars):
        amount = f"{percent(abs(switch.saving))} of the input bill"
    return (
        f"On {switch.since} {'subagents' if switch.subagents else 'the setting'} went"
        f" from {before} to {after}. In {count(switch.sessions, 'session')} since, that"
        f" has {'saved' if switch.saving > 0 else 'cost'} {amount}."
    )
