"""The policies that are compared, and who can really set each one."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from cachegap import equal_turns, keepwarm, tiers
from cachegap.keepwarm import Layout
from cachegap.replay import AS_RECORDED, NO_CACHE, Floats, Pings, Replay
from cachegap.tiers import FIVE_MINUTES, ONE_HOUR, THIRTY_MINUTES, TWELVE_HOURS, Tier

Rule = Callable[[Replay, Layout], Pings]
PING_REQUEST = {
    "anthropic": "repeat the last request with max_tokens: 0",
    "openai": "repeat the last request with prompt_cache_options.prewarm: true",
}


@dataclass(frozen=True, eq=False)
class Policy:
    """`settings` says, for each agent that can follow the policy, what to set."""

    name: str
    words: str
    main: Tier | None
    subagents: Tier | None
    settings: dict[str, str]
    rule: Rule | None = None

    def reach(self, replay: Replay) -> tuple[str, np.ndarray]:
        """How real the policy is for this data, and the lanes that it is applied to.

        `settable`: the lanes whose agent has the setting. Failing any, `needs own code`: the lanes whose
        provider sells the tier. Failing any, `not on sale`: all lanes, as a what-if.
        """
        lanes = replay.lanes
        everything = np.ones(len(lanes), bool)
        sold = lanes["seller"] == (self.main or FIVE_MINUTES).seller
        settable = sold & np.isin(lanes["tool"], list(self.settings))
        if self.main is None:
            return "settable" if settable.all() or self is CURRENT else "needs own code", everything
        if settable.any():
            return "settable", settable
        return ("needs own code", sold) if sold.any() else ("not on sale", everything)

    def layout(self, replay: Replay) -> Layout:
        if self.main is None or self.subagents is None:
            return np.full(len(replay.lanes), AS_RECORDED if self is CURRENT else NO_CACHE)
        tier = np.where(
            replay.lanes["subagent"], tiers.TIERS.index(self.subagents), tiers.TIERS.index(self.main)
        )
        return np.where(self.reach(replay)[1], tier, AS_RECORDED)

    def cost(self, replay: Replay) -> Floats:
        """Each session's input bill."""
        layout = self.layout(replay)
        if self.rule is None:
            return replay.cost(layout)
        pings = self.rule(replay, layout)
        reached = layout[replay.pauses["lane"].to_numpy()] < AS_RECORDED
        return replay.cost(layout, replace(pings, limit=pings.limit * reached))


def _anthropic(main: Tier, subagents: Tier) -> dict[str, str]:
    def control(tier: Tier) -> str:
        return f'"cache_control": {{"type": "ephemeral", "ttl": "{tier.name}"}}'

    keys = f'"promptCacheTtl": "{main.name}", "subagentPromptCacheTtl": "{subagents.name}"'
    settings = {
        "claude-code": f"Claude Code (2.1.242 or later): put {{{keys}}} in ~/.claude/settings.json",
        "api": f"Anthropic API: send {control(main)}",
    }
    if main != subagents:
        return settings | {
            "api": f"{settings['api']} on the main chain and {control(subagents)} on subagents"
        }
    return settings | {
        "pi": "pi: set PI_CACHE_RETENTION=long" if main == ONE_HOUR else "pi: unset PI_CACHE_RETENTION",
        equal_turns.TOOL: ". ".join(settings.values()),
    }


def _plain(tier: Tier) -> Policy:
    openai = {"api": f'OpenAI Responses API: send "prompt_cache_options": {{"ttl": "{tier.name}"}}'}
    settings = _anthropic(tier, tier) if tier.seller == "anthropic" else openai
    return Policy(tier.name, f"{tier.words} tier", tier, tier, settings)


def _split(name: str, main: Tier, subagents: Tier) -> Policy:
    return Policy(
        name, f"main {main.name}, subagents {subagents.name}", main, subagents, _anthropic(main, subagents)
    )


def _kept_warm(base: Policy, name: str, words: str, rule: Rule, tool: str, setting: str) -> Policy:
    steps = "; then ".join(filter(None, [base.settings.get(tool), setting]))
    return Policy(
        f"{base.name}+{name}", f"{base.words} + {words}", base.main, base.subagents, {tool: steps}, rule
    )


CURRENT = Policy("current", "as recorded", None, None, {})
NONE = Policy(
    "none",
    "no cache",
    None,
    None,
    {
        "claude-code": "Claude Code: set DISABLE_PROMPT_CACHING=1",
        "api": "Anthropic API: send no cache_control",
    },
)
PLAIN = {tier.name: _plain(tier) for tier in (FIVE_MINUTES, ONE_HOUR, THIRTY_MINUTES, TWELVE_HOURS)}
SPLIT = (_split("main-1h", ONE_HOUR, FIVE_MINUTES), _split("subagents-1h", FIVE_MINUTES, ONE_HOUR))


def catalogue(replay: Replay, learner: Rule) -> list[Policy]:
    """Simplest first, so that a tie goes to the simpler policy."""
    split = SPLIT if len(set(replay.lanes["subagent"])) == 2 else ()
    bases, short = [*PLAIN.values(), *split], PLAIN["5m"]
    fixed = [
        _kept_warm(
            short,
            "thermos",
            "claude-thermos",
            keepwarm.thermos,
            "claude-code",
            "start it as uvx claude-thermos",
        ),
        _kept_warm(
            short,
            "aider",
            f"aider's {keepwarm.AIDER_PINGS} pings",
            keepwarm.aider,
            "aider",
            f"aider: pass --cache-prompts --cache-keepalive-pings {keepwarm.AIDER_PINGS}",
        ),
    ]
    # pi's rule has a threshold in dollars, which bare gaps lack.
    if replay.turns.prices.cards["priced"].any():
        fixed.append(
            _kept_warm(short, "pi", "pi's idle warming", keepwarm.pi, "pi", 'set "cacheWarming": "idle"')
        )
    for base in bases:
        assert base.main is not None
        ping = f"while idle, {PING_REQUEST[base.main.seller]} at 90% of the lifetime"
        if base in (short, PLAIN["1h"]):
            until = f"{ping}, until the pings have cost as much as a miss"
            fixed.append(_kept_warm(base, "ski", "ski-rental pings", keepwarm.ski_rental, "api", until))
        fixed.append(_kept_warm(base, "learnt", "learnt pings", learner, "api", ping))
    return [CURRENT, NONE, *bases, *fixed]
