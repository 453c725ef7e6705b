"""Each policy in words, and the exact steps that set it in each agent."""

import json

import numpy as np
import pandas as pd

from cachegap.billing import compaction, modelled
from cachegap.formatting import count, duration, listing
from cachegap.policies import Policy, keepwarm
from cachegap.policies.decision import Decision
from cachegap.policies.learner import Learner
from cachegap.policies.policy import SET_IN_FULL
from cachegap.replay import PING_AT, WAITS, Replay
from cachegap.tiers import ONE_HOUR, Tier

PINGS = {
    "thermos": "claude-thermos",
    "aider": f"aider's {keepwarm.AIDER_PINGS} pings",
    "opencode": "OpenCode's warming",
    "pi": "pi's idle warming",
    "ski": "ski-rental pings",
    "learnt": "learnt pings",
}
PING_SETTINGS = {
    "claude-code": (
        "Run `uvx claude-thermos` in place of `claude`. It is a third party's local"
        " proxy."
    ),
    "aider": (
        "Start aider with `--cache-prompts --cache-keepalive-pings"
        f" {keepwarm.AIDER_PINGS}`."
    ),
    "opencode": (
        'In OpenCode 2, set `"warming": true`. The short reply to each ping is not'
        " counted here."
    ),
    "pi": (
        'In pi, set `"cacheWarming": "idle"`. It does not warm Claude models that think'
        " on a token budget."
    ),
}
PING_REQUESTS = {
    "anthropic": (
        '`"stream": false` and `"max_tokens": 0`. Use `"max_tokens": 1` if it has'
        " structured output or a forced tool_choice. A request with thinking.type"
        ' "enabled" cannot be a ping'
    ),
    "openai": '`"prewarm": true` in its prompt_cache_options',
}
WAITING = {
    "tool": "waiting on a tool",
    "person": "waiting on a person",
    "parent": "a subagent has finished",
}
CACHE_OFF = {
    ("claude-code", "anthropic"): "Set `DISABLE_PROMPT_CACHING=1`.",
    ("api", "anthropic"): "Send no cache_control (on Bedrock, no cachePoint).",
    (
        "api",
        "openai",
    ): 'Send `"prompt_cache_options": {"mode": "explicit"}`, and set no breakpoints.',
}
COMPACT = {
    "claude-code": (
        f'Put `{{"autoCompactWindow": {compaction.SIZE}}}` in ~/.claude/settings.json. '
        "Claude Code starts compacting about 33,000 tokens short of that."
    ),
    "codex": (
        f"Put `model_auto_compact_token_limit = {compaction.SIZE}` at the top of"
        " ~/.codex/config.toml."
    ),
}
AFRESH = (
    "Start afresh after a long break.",
    (
        f"After an hour away from over {count(compaction.LARGE, 'token')}, open a new"
        " session and say where the work stands."
    ),
)


def compacting(tool: str) -> tuple[str, ...]:
    """The rule for compaction, its setting in an agent, and its caveat."""
    return (
        f"Keep contexts under {count(compaction.SIZE, 'token')}.",
        COMPACT.get(
            tool,
            "Where there is no setting, run the agent's compact command before that"
            " size.",
        ),
        (
            "A summary forgets things, and the effect on the quality of the work is not"
            " measured."
        ),
    )


def title(policy: Policy) -> str:
    """A noun phrase, such as "the 1-hour lifetime"."""
    if policy.main is None or policy.subagents is None:
        return {"none": "no cache", "recorded": "what was paid"}[policy.name]
    words = f"the {policy.main.words} lifetime"
    if policy.subagents != policy.main:
        words += f" ({duration(policy.subagents.lifetime)} for subagents)"
    return (
        f"{words} with {PINGS[policy.name.partition('+')[2]]}" if policy.rule else words
    )


def steps(replay: Replay, decision: Decision) -> tuple[str, tuple[str, ...]]:
    """A decision in a word or two, and how to follow it.

    Subagents come in only if the data has some.
    """
    policy, user = decision.policy, decision.user
    if policy.main is None:
        return "no cache", ("Turn caching off.", CACHE_OFF[user.tool, decision.seller])
    subagents = (
        policy.subagents
        if user.tool in SET_IN_FULL and user.cells["subagent"].any()
        else None
    )
    found = _lifetime(user.tool, policy.main, subagents)
    label = f"{policy.main.words} cache"
    if subagents:
        label += (
            " (subagents"
            f" {'too' if subagents == policy.main else duration(subagents.lifetime)})"
        )
    if decision.in_use == "none" and user.tool != "api":
        variable = "unset DISABLE_PROMPT_CACHING, and " * (user.tool == "claude-code")
        found.insert(
            0, f"Turn caching on: {variable}check that no gateway drops cache_control."
        )
        label = f"turn on the {label}"
    if policy.rule:
        found.append(
            PING_SETTINGS.get(user.tool) or _own_pings(replay, decision, policy.main)
        )
        label += f" with {PINGS[policy.name.partition('+')[2]]}"
    elif user.tool == "pi":
        found.append('In pi, set `"cacheWarming": "off"`.')
    return label, (f"Use {title(policy)}.", *found)


def cache_control(tier: Tier) -> str:
    """Anthropic's field for a breakpoint."""
    return f'`"cache_control": {{"type": "ephemeral", "ttl": "{tier.name}"}}`'


def _lifetime(tool: str, main: Tier, subagents: Tier | None) -> list[str]:
    long = main == ONE_HOUR
    keys = {"promptCacheTtl": main.name} | (
        {"subagentPromptCacheTtl": subagents.name} if subagents else {}
    )
    older = "ENABLE_PROMPT_CACHING_1H" if long else "FORCE_PROMPT_CACHING_5M"
    overriding = [
        "CLAUDE_CODE_PROMPT_CACHE_TTL",
        "CLAUDE_CODE_SUBAGENT_PROMPT_CACHE_TTL",
    ]
    overriding += ["FORCE_PROMPT_CACHING_5M"] * (ONE_HOUR in (main, subagents))
    both = ", which covers subagents too" * (subagents not in (None, main))
    claude_code = [
        (
            f"Put `{json.dumps(keys)}` in ~/.claude/settings.json. "
            f"Before Claude Code 2.1.242, set `{older}=1` instead{both}."
        ),
        f"Unset {listing(overriding)}, which override that file.",
    ]
    split = (
        f', with "{subagents.name}" for subagents'
        if subagents and subagents != main
        else ""
    )
    api = (
        f"In Anthropic's API, send {cache_control(main)}{split} (on Bedrock, the same"
        " ttl in cachePoint)."
    )
    if main.seller == "openai":
        api = (
            'In the Responses API, send `"prompt_cache_options": {"ttl":'
            f' "{main.name}"}}`.'
        )
    control = 'set options.cacheControl to `{"type": "ephemeral", "ttl": "1h"}`'
    return {
        "claude-code": claude_code,
        "api": [api],
        modelled.TOOL: [*claude_code, api],
        "pi": [
            "Set `PI_CACHE_RETENTION=long`." if long else "Unset PI_CACHE_RETENTION."
        ],
        "opencode": [
            (
                "In OpenCode 2, set providers.anthropic.settings.cache.ttl to"
                f' "{main.name}".'
            ),
            (
                f"In OpenCode 1, {control if long else 'remove options.cacheControl'}"
                " for each model."
            ),
        ],
    }.get(tool, [])


def _own_pings(replay: Replay, decision: Decision, tier: Tier) -> str:
    policy, pauses = decision.policy, replay.pauses
    own = np.isin(replay.cell[pauses["row"]], decision.user.cells["cell"])
    layout = policy.layout(replay)
    if isinstance(policy.rule, Learner):
        limits = policy.rule.limits(replay, layout, own, own)
    else:
        limits = keepwarm.ski_rental(replay, layout).limit[own]
    usual = pd.Series(limits).groupby(pauses["wait"].to_numpy()[own]).median()
    counts = [
        count(round(usual[no]), "ping")
        + f" when {WAITING[WAITS[no]]}" * (len(usual) > 1)
        for no in usual.index
    ]
    return (
        "While idle, send the last request again every"
        f" {duration(PING_AT * tier.lifetime)}, unchanged but for"
        f" {PING_REQUESTS[tier.seller]}. Give up after {listing(counts)}."
    )
