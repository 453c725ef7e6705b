"""The policies that are compared, and who can really set each one."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from cachegap import tiers
from cachegap.arrays import Floats
from cachegap.billing import modelled
from cachegap.policies import keepwarm
from cachegap.replay import AS_RECORDED, NO_CACHE, Layout, Pings, Replay
from cachegap.tiers import FIVE_MINUTES, ONE_HOUR, Tier

Rule = Callable[[Replay, Layout], Pings]
# The agents with a setting for Claude's lifetime; then those that set subagents' apart,
# or turn caching off.
SET_LIFETIME = ("api", "claude-code", "opencode", "pi", modelled.TOOL)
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

    def open_to(self, tool: str, seller: str) -> bool:
        """Whether an agent has the settings to follow this policy on a
        seller's models.
        """
        if seller == "other" or (seller == "openai" and tool != "api"):
            return False
        if self.main is None:
            return self is NONE and tool in SET_IN_FULL
        if self.rule is not None:
            return seller == self.main.seller and tool == self.pinger
        return seller == self.main.seller and tool in (
            SET_LIFETIME if self.main == self.subagents else SET_IN_FULL
        )

    def reach(self, replay: Replay) -> tuple[str, NDArray[np.bool_]]:
        """How real the policy is for this data, and the lanes that it is applied to.

        `settable`: the lanes whose agent has the setting. Failing any,
        `needs own code`: the lanes whose provider sells the tier. Failing any,
        `not on sale`: all lanes, as a what-if.
        """
        tools, sellers = replay.lanes["tool"], replay.lanes["seller"]
        settable = np.array(
            [self.open_to(*agent) for agent in zip(tools, sellers, strict=True)]
        )
        everything = np.ones(len(tools), bool)
        if self.main is None:
            return (
                (
                    "history"
                    if self is RECORDED
                    else "settable"
                    if settable.any()
                    else "needs own code"
                ),
                everything,
            )
        wanted = {self.main, self.subagents}
        sold = np.array([wanted <= {*r.lifetimes} for r in replay.lanes["rules"]])
        if (settable & sold).any():
            return "settable", settable & sold
        return ("needs own code", sold) if sold.any() else ("not on sale", everything)

    def states(self) -> tuple[int, int]:
        """What a layout holds for main chains and for subagents."""
        if self.main is None or self.subagents is None:
            return (AS_RECORDED if self is RECORDED else NO_CACHE,) * 2
        return tiers.TIERS.index(self.main), tiers.TIERS.index(self.subagents)

    def layout(self, replay: Replay) -> Layout:
        """Each lane's tier. A lane that the policy does not reach stays as recorded."""
        main, subagents = self.states()
        return np.where(
            self.reach(replay)[1],
            np.where(replay.lanes["subagent"], subagents, main),
            AS_RECORDED,
        )

    def cell_cost(self, replay: Replay) -> Floats:
        """Each cell's input bill."""
        layout = self.layout(replay)
        if self.rule is None:
            return replay.cell_cost(layout)
        pings = self.rule(replay, layout)
        reached = (layout != AS_RECORDED)[replay.pauses["lane"].to_numpy()]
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


def catalogue(replay: Replay, learner: Rule) -> list[Policy]:
    """Every policy that can be replayed on this data, the simplest first."""
    bases = [
        *PLAIN.values(),
        *(SPLIT if len(set(replay.lanes["subagent"])) == 2 else ()),
    ]
    pinged: list[tuple[Policy, str, Rule, str]] = [
        (PLAIN["5m"], "thermos", keepwarm.thermos, "claude-code"),
        (PLAIN["5m"], "aider", keepwarm.aider, "aider"),
        (PLAIN["5m"], "opencode", keepwarm.opencode, "opencode"),
        # pi's rule has a threshold in dollars, which bare gaps lack.
        *(
            [(PLAIN["5m"], "pi", keepwarm.pi, "pi")]
            if replay.lanes["priced"].any()
            else []
        ),
        *((PLAIN[name], "ski", keepwarm.ski_rental, "api") for name in ("5m", "1h")),
        *((base, "learnt", learner, "api") for base in bases),
    ]
    kept_warm = [
        replace(base, name=f"{base.name}+{name}", rule=rule, pinger=tool)
        for base, name, rule, tool in pinged
    ]
    return [NONE, *bases, *kept_warm]
