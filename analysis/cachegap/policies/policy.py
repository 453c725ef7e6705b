"""The policies that are compared, and who can really set each one."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from cachegap import tiers
from cachegap.arrays import Floats, Mask
from cachegap.billing import modelled
from cachegap.billing.on_sale import Rules
from cachegap.policies import keepwarm
from cachegap.replay import AS_RECORDED, NO_CACHE, Layout, Pings, Replay
from cachegap.tiers import FIVE_MINUTES, ONE_HOUR, Tier

Rule = Callable[[Replay, Layout], Pings]
# The agents with a setting for Claude's lifetime.
SET_LIFETIME = ("api", "claude-code", "opencode", "pi", modelled.TOOL)
# Those that can also set subagents' lifetime apart, or turn caching off.
SET_IN_FULL = ("api", "claude-code")


@dataclass(frozen=True, eq=False)
class Policy:
    """A tier for main chains and one for subagents.

    `rule` adds pings, which the agent `pinger` can send.
    """

    name: str
    main: Tier | None = None
    subagents: Tier | None = None
    rule: Rule | None = None
    pinger: str = ""

    def open_to(self, tool: str, rules: Rules) -> bool:
        """Whether an agent has the settings to follow this policy on some models."""
        if rules.seller == "other" or (rules.seller == "openai" and tool != "api"):
            return False
        if self.main is None:
            return self is NONE and tool in SET_IN_FULL
        if self.rule is not None:
            return self.sold(rules) and tool == self.pinger
        able = SET_LIFETIME if self.main == self.subagents else SET_IN_FULL
        return self.sold(rules) and tool in able

    def sold(self, rules: Rules) -> bool:
        """Whether a host sells the policy's lifetimes for a model."""
        return {self.main, self.subagents} <= {*rules.lifetimes, None}

    def reach(self, replay: Replay) -> tuple[str, Mask]:
        """How real the policy is for this data, and the lanes that it is applied to.

        `settable`: the lanes whose agent has the setting. Failing any,
        `needs own code`: the lanes whose provider sells the tier. Failing any,
        `not on sale`: all lanes, as a what-if.
        """
        lanes = list(zip(replay.lanes["tool"], replay.lanes["rules"], strict=True))
        settable = np.array([self.open_to(*lane) for lane in lanes])
        sold = np.array([self.sold(rules) for _, rules in lanes])
        if settable.any():
            return "settable", settable if self.main else sold
        return ("needs own code", sold) if sold.any() else ("not on sale", ~sold)

    def states(self) -> tuple[int, int]:
        """What a layout holds for main chains and for subagents."""
        if self.main is None or self.subagents is None:
            return (AS_RECORDED if self is RECORDED else NO_CACHE,) * 2
        return tiers.TIERS.index(self.main), tiers.TIERS.index(self.subagents)

    def layout(self, replay: Replay) -> Layout:
        """Each lane's tier. A lane that the policy does not reach stays as recorded."""
        main, subagents = self.states()
        _, reached = self.reach(replay)
        wanted = np.where(replay.lanes["subagent"], subagents, main)
        return np.where(reached, wanted, AS_RECORDED)

    def cell_cost(self, replay: Replay) -> Floats:
        """Each cell's input bill."""
        layout = self.layout(replay)
        if self.rule is None:
            return replay.cell_cost(layout)
        pings = self.rule(replay, layout)
        reached = layout[replay.pauses["lane"]] != AS_RECORDED
        return replay.cell_cost(layout, replace(pings, limit=pings.limit * reached))

    def cost(self, replay: Replay) -> Floats:
        """Each session's input bill."""
        return replay.by_session(self.cell_cost(replay))


# The name of whatever setting the latest sessions had.
CURRENT = "current"
RECORDED = Policy("recorded")
NONE = Policy("none")
PLAIN = {tier.name: Policy(tier.name, tier, tier) for tier in tiers.PAID}
SPLIT = (
    Policy("main-1h", ONE_HOUR, FIVE_MINUTES),
    Policy("subagents-1h", FIVE_MINUTES, ONE_HOUR),
)


def catalogue(replay: Replay) -> list[Policy]:
    """Every policy that can be replayed on this data, the simplest first."""
    split = SPLIT if len(set(replay.lanes["subagent"])) == 2 else ()
    short, long = PLAIN["5m"], PLAIN["1h"]
    policies = [NONE, *PLAIN.values(), *split]

    def add(bases: list[Policy], name: str, rule: Rule, pinger: str) -> None:
        for base in bases:
            full_name = f"{base.name}+{name}"
            policies.append(replace(base, name=full_name, rule=rule, pinger=pinger))

    add([short, long, *split[:1]], "ping", keepwarm.one_ping, pinger="api")
    add([short, long], "ski", keepwarm.ski_rental, pinger="own code")
    add([short], "aider", keepwarm.aider, pinger="aider")
    add([short], "opencode", keepwarm.opencode, pinger="opencode")
    # pi's rule has a threshold in dollars, which bare gaps lack.
    if replay.lanes["priced"].any():
        add([short], "pi", keepwarm.pi, pinger="pi")
    return policies
