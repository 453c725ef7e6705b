"""Choose a policy on the earlier sessions, score it on the later ones, and say what to do."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cachegap import bootstrap, keepwarm, policies, words
from cachegap.learner import Learner
from cachegap.policies import CURRENT, Policy
from cachegap.replay import WAITS, Floats, Replay

MIN_SESSIONS = 16
# A saving smaller than this share of the bill is within the replay's own error.
MIN_SAVING = 0.01
# Of the policies this close to the cheapest, the simplest is chosen.
TIE = 0.005


@dataclass(frozen=True, eq=False)
class Advice:
    """`table` has a row per policy: its cost ratio over all sessions, and its `saving` as a share of
    the later sessions' input bill, each with an interval. `costs` is the bill by session and policy.
    """

    table: pd.DataFrame
    costs: pd.DataFrame
    actual: float
    oracle: float
    oracle_saving: float
    candidate: str
    recommended: str
    change: bool
    sentences: tuple[str, ...]
    settings: tuple[str, ...]

    @property
    def policies(self) -> pd.DataFrame:
        return self.table[_is_real(self.table)]

    @property
    def what_if(self) -> pd.DataFrame:
        return self.table[~_is_real(self.table)]


def _is_real(table: pd.DataFrame) -> "pd.Series[bool]":
    """The policies on sale, and the two tiers that the book is about even where they are not."""
    return (table["reach"] != "not on sale") | table["name"].isin(["5m", "1h"])


def advise(replay: Replay, resamples: int = bootstrap.RESAMPLES, learner: Learner | None = None) -> Advice:
    learner = learner or Learner()
    catalogue = {policy.name: policy for policy in policies.catalogue(replay, learner)}
    costs = pd.DataFrame({name: policy.cost(replay) for name, policy in catalogue.items()})
    half = len(costs) // 2
    earlier, later = costs.iloc[:half], costs.iloc[half:]
    paid = later[[CURRENT.name]].to_numpy()

    table = bootstrap.ratio(costs.to_numpy(), replay.plain[:, None], resamples).rename(
        columns={"value": "cost_ratio"}
    )
    table["low"] = table["low"].clip(lower=0)
    saving = bootstrap.ratio(paid - later.to_numpy(), paid, resamples)
    table[["saving", "saving_low", "saving_high"]] = saving.clip(upper=1).to_numpy()
    table.insert(0, "name", list(catalogue))
    table.insert(1, "policy", [policy.words for policy in catalogue.values()])
    table["reach"] = [policy.reach(replay)[0] for policy in catalogue.values()]
    table = table.set_index("name", drop=False).rename_axis(None)

    settable = earlier.loc[:, (table["reach"] == "settable").to_numpy()].sum()
    candidate = str((settable <= (1 + TIE) * settable.min()).idxmax())
    change, verdict = _verdict(replay, table, candidate, float(paid.sum()))

    real = table.index[_is_real(table)]
    perfect = _perfect_costs(replay, [catalogue[name] for name in real], costs[real])
    return Advice(
        table=table,
        costs=costs,
        actual=float(table["cost_ratio"][CURRENT.name]),
        oracle=float(perfect.sum(axis=0).min() / replay.plain.sum()),
        oracle_saving=float(1 - perfect[half:].sum(axis=0).min() / paid.sum()),
        candidate=candidate,
        recommended=candidate if change else _name_of_current(table, costs),
        change=change,
        sentences=(_what_caching_saved(replay, table), *verdict),
        settings=_settings(replay, catalogue[candidate], learner) if change else (),
    )


def _perfect_costs(replay: Replay, compared: list[Policy], costs: pd.DataFrame) -> Floats:
    """By session, each policy's bill, and that of each of their layouts with an oracle's pings."""
    layouts = np.unique([policy.layout(replay) for policy in compared], axis=0)
    return np.column_stack(
        [costs, *(replay.cost(layout, keepwarm.oracle(replay, layout)) for layout in layouts)]
    )


def _name_of_current(table: pd.DataFrame, costs: pd.DataFrame) -> str:
    """The policy in use under its own name, if the data was all on one."""
    for name in ("5m", "1h", "30m", "12h", "main-1h", "subagents-1h", "none"):
        settable = name in costs and table["reach"][name] == "settable"
        if settable and np.allclose(costs[name], costs[CURRENT.name], rtol=1e-9, atol=0):
            return name
    return CURRENT.name


def _priced_share(replay: Replay, first_session: int = 0) -> float:
    """The part of the bill that is in real dollars."""
    turns = replay.turns
    rows = slice(int(np.searchsorted(turns.session, first_session)), None)
    return float(turns.cost[rows] @ turns.prices.flag("priced", rows) / turns.cost[rows].sum())


def _what_caching_saved(replay: Replay, table: pd.DataFrame) -> str:
    turns, ratio = replay.turns, float(table["cost_ratio"][CURRENT.name])
    if abs(ratio - 1) < 1e-9:
        return "Caching saved nothing: no input was read from a cache at a discount."
    share = words.percent(abs(1 - ratio))
    effect = f"saved {share} of the input bill" if ratio < 1 else f"added {share} to the input bill"
    if replay.is_model:
        return f"With no token counts, this is the equal-turn model on the 5-minute tier: caching {effect}."
    priced = turns.prices.flag("priced")
    if not priced.any():
        return f"Caching {effect}, at standard multipliers; no model has a known price."
    paid, plain = turns.cost @ priced, (turns.context * turns.prices.rate("uncached")) @ priced
    scope = "" if priced.all() else ", for the models that have one"
    amounts = f"{words.dollars(paid)} in place of {words.dollars(plain)}"
    return f"Caching {effect}: {amounts} at API list prices{scope}."


def _verdict(
    replay: Replay, table: pd.DataFrame, candidate: str, paid: float
) -> tuple[bool, tuple[str, ...]]:
    sessions = replay.turns.sessions
    if (table["reach"] == "settable").sum() == 1:
        return False, (
            "Change nothing: these agents and models have no cache setting that cachegap knows of.",
        )
    if sessions < MIN_SESSIONS:
        have = words.count(sessions, "session")
        return False, (
            f"Change nothing: with {have}, the data is too thin. Choosing and testing takes {MIN_SESSIONS}.",
        )
    earlier, later = (words.count(n, "session") for n in (sessions // 2, sessions - sessions // 2))
    if candidate == CURRENT.name:
        return False, (
            f"Change nothing: on the earlier {earlier}, no setting open to you "
            f"beat the one in use by {words.percent(TIE)}.",
        )

    saving, low, high = table.loc[candidate, ["saving", "saving_low", "saving_high"]].to_numpy(float)
    best = f"“{table['policy'][candidate]}”"
    effect = f"{'saved' if saving >= 0 else 'added'} {words.percent(abs(saving))}"
    interval = f"95% interval of the saving: {words.percent(low)} to {words.percent(high)}"
    scored = f"It was chosen on the earlier {earlier}, and on the later {later} would have {effect}"
    scored += f" {'of' if saving >= 0 else 'to'} the input bill ({interval})"
    if priced := paid * _priced_share(replay, sessions // 2):
        amounts = [words.dollars(priced * share) for share in (abs(saving), low, high)]
        scored += f", or {amounts[0]} ({amounts[1]} to {amounts[2]})"
    if low > 0 and saving >= MIN_SAVING:
        return True, (f"The best change is to {best}.", f"{scored}.")
    if high < 0:
        why = "lost money when it was tested"
    elif low > 0:
        why = f"saves under {words.percent(MIN_SAVING, 0)}, which is within the replay's error"
    else:
        why = "has a saving whose interval includes zero"
    return False, (f"Change nothing: the best candidate, {best}, {why}.", f"{scored}.")


def _settings(replay: Replay, policy: Policy, learner: Learner) -> tuple[str, ...]:
    tools = set(replay.lanes["tool"][policy.reach(replay)[1]])
    counts = ""
    if policy.rule is learner:
        every = np.ones(len(replay.pauses), bool)
        limits = pd.Series(learner.limits(replay, policy.layout(replay), every, every))
        usual = limits.groupby(replay.pauses["wait"]).median()
        waits = {
            "tool": "waiting on a tool",
            "person": "waiting on a person",
            "parent": "a subagent has finished",
        }
        counts = ", at most " + words.listing(
            [f"{words.count(round(usual[no]), 'time')} when {waits[WAITS[no]]}" for no in usual.index]
        )
    steps = [f"{policy.settings[tool]}{counts}." for tool in sorted(tools)]
    turns = replay.turns
    if policy.main and 2 * (turns.context @ turns.cache_off) > turns.context.sum():
        steps.insert(0, "Turn caching on: look for DISABLE_PROMPT_CACHING, or a gateway that drops it.")
    return tuple(steps)
