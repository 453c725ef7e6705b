"""Checks of the replay and the advice against truth that they did not see."""

import numpy as np
import pandas as pd

from cachegap import advice, bootstrap, policies, tiers, traffic
from cachegap.learner import Learner
from cachegap.replay import Floats, Pings, Replay
from cachegap.tiers import FIVE_MINUTES, ONE_HOUR
from cachegap.turns import Turns

# The tier that was recorded, the tier to replay, and the pings a pause.
CROSSINGS = (
    (FIVE_MINUTES, ONE_HOUR, 0),
    (ONE_HOUR, FIVE_MINUTES, 0),
    (FIVE_MINUTES, FIVE_MINUTES, 4),
    (ONE_HOUR, FIVE_MINUTES, 4),
)
LEARNERS = {
    "one rule for all pauses": ((), False),
    "by wait": (("wait",), False),
    "by wait, shrunk": (("wait",), True),
    "by wait and context, shrunk": (("wait", "context"), True),
    "by wait and hour, shrunk": (("wait", "hour"), True),
    "by all three, shrunk": (("wait", "context", "hour"), True),
}


def cross_check(seed: int, sessions: int = 90) -> pd.DataFrame:
    """Serve traffic under one policy and replay it as another, beside really serving it under that other."""
    requests = traffic.schedule(seed, sessions)
    policies_served = dict.fromkeys([(FIVE_MINUTES, 0), *((tier, pings) for _, tier, pings in CROSSINGS)])
    served = {
        policy: Turns.of(traffic.serve(requests, *policy, seed=seed + no))
        for no, policy in enumerate(policies_served)
    }
    replays = {tier: Replay(served[tier, 0]) for tier in (FIVE_MINUTES, ONE_HOUR)}
    rows = []
    for recorded, tier, pings in CROSSINGS:
        replay = replays[recorded]
        cost = replay.cost(
            policies.PLAIN[tier.name].layout(replay), Pings(np.full(len(replay.pauses), pings))
        )
        bills = (
            np.array([replay.turns.cost.sum(), cost.sum(), served[tier, pings].cost.sum()])
            / replay.plain.sum()
        )
        rows.append((recorded.name, tier.name + (f" + {pings} pings" if pings else ""), *bills))
    table = pd.DataFrame(rows, columns=["recorded_on", "replayed_as", "recorded", "replayed", "truth"])
    return table.assign(error=table["replayed"] / table["truth"] - 1)


def coverage(top: Floats, bottom: Floats, sessions: int, trials: int = 200) -> Floats:
    """How often the interval from a random sample of sessions holds the ratio of them all, by column."""
    truth = top.sum(axis=0) / bottom.sum(axis=0)
    samples = np.random.default_rng(1).integers(len(top), size=(trials, sessions))
    found = (bootstrap.ratio(top[sample], bottom[sample]) for sample in samples)
    return np.asarray(np.mean([(each["low"] <= truth) & (truth <= each["high"]) for each in found], axis=0))


def coverage_by_size(
    replay: Replay, sizes: tuple[int, ...] = (8, 20, 45, 90), trials: int = 400
) -> pd.DataFrame:
    """Coverage of the 1-hour tier's cost ratio, and of its saving over the 5-minute tier."""
    short, long = (policies.PLAIN[name].cost(replay) for name in ("5m", "1h"))
    top, bottom = np.column_stack([long, short - long]), np.column_stack([replay.plain, short])
    rows = [(size, trials, *coverage(top, bottom, size, trials)) for size in sizes]
    return pd.DataFrame(rows, columns=["sessions", "trials", "cost_ratio", "saving"])


def predict_miss_rate(turns: Turns, others: Replay) -> float:
    """m from gaps, context sizes and tiers alone. The expiry curve and the share of a live context that
    is read come from `others`, as does the prefix that a cold request finds cached."""
    known, read = others.turns, np.zeros(len(turns))
    overdue = turns.gap - tiers.LIFETIMES[turns.tier_before]
    for seller, curve in others.expiry.items():
        ours, theirs = (each.sold_by(seller) for each in (turns, known))
        live = theirs & known.linked & (known.gap <= tiers.LIFETIMES[known.tier_before])
        kept = known["read"][live].sum() / max(known.context[np.roll(live, -1)].sum(), 1)
        shared = np.minimum(np.median(known["read"][theirs & ~known.linked]), turns.context)
        alive = turns.linked * np.where(overdue > 0, curve.alive(overdue) if curve else 0, 1)
        again = np.minimum(np.roll(turns.context, 1), turns.context)
        read[ours] = (alive * kept * again + ~turns.linked * shared)[ours]
    return float(1 - read.sum() / turns.context.sum())


def backtest(replay: Replay, priors: dict[str, Floats]) -> dict[str, float | str]:
    """Savings on the later half of the sessions, from choices made on the earlier half alone.

    `advice` is what `advise` says when shown only the earlier half, and `ungated` the cheapest settable
    policy there with no test of significance. Each learner picks its tier there too.
    """
    turns, half = replay.turns, replay.turns.sessions // 2
    learner = Learner(priors=priors)
    whole = advice.advise(replay, learner=learner)
    advised = advice.advise(Replay(turns.where(turns.session < half)), learner=learner)
    paid = whole.costs[policies.CURRENT.name].iloc[half:].sum()

    def saving(cost: "Floats | pd.Series[float]") -> float:
        return float(1 - np.asarray(cost)[half:].sum() / paid)

    name = advised.recommended if advised.change else policies.CURRENT.name
    result: dict[str, float | str] = {
        "advised": name,
        "advice": saving(whole.costs[name]),
        "ungated": saving(whole.costs[whole.candidate]),
        "oracle": whole.oracle_saving,
    }
    for variant, (given, shrink) in LEARNERS.items():
        listed = policies.catalogue(replay, Learner(given, shrink, priors))
        real = [
            each
            for each in listed
            if each.name.endswith("+learnt") and each.reach(replay)[0] != "not on sale"
        ]
        costs = [each.cost(replay) for each in real]
        result[variant] = saving(min(costs, key=lambda cost: cost[:half].sum())) if costs else np.nan
    return result
