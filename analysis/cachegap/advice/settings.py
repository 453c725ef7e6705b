"""Each setting in words, and the steps that set it on a user's agent and host."""

import json
import re

from cachegap.advice.layout import lifetime_steps
from cachegap.billing import compaction, modelled
from cachegap.formatting import count, duration, listing
from cachegap.policies import Policy, keepwarm
from cachegap.policies.policy import SET_IN_FULL
from cachegap.policies.users import User
from cachegap.replay import PING_AT
from cachegap.tiers import ONE_HOUR, Tier

PINGS = {
    "ping": "one ping",
    "aider": f"aider's {keepwarm.AIDER_PINGS} pings",
    "opencode": "OpenCode's warming",
    "pi": "pi's idle warming",
    "ski": "pings up to the price of a miss",
}
PING_REQUEST = (
    '`"stream": false` and `"max_tokens": 0`. Use `"max_tokens": 1` if it has'
    " structured output or a forced tool_choice. A request with thinking.type"
    ' "enabled" cannot be a ping'
)
PINGS_ON = {
    "aider": "Start aider with `--cache-prompts --cache-keepalive-pings"
    f" {keepwarm.AIDER_PINGS}`.",
    "opencode": 'In OpenCode 2, set `"warming": true`.',
    "pi": 'Set `"cacheWarming": "idle"`. It does not warm Claude models that think on'
    " a token budget.",
}
PINGS_OFF = {"pi": 'Set `"cacheWarming": "off"`.'}
CACHE_OFF = {
    "claude-code": "Set `DISABLE_PROMPT_CACHING=1`.",
    "anthropic": "Send no breakpoints.",
    "openai": 'Send `"prompt_cache_options": {"mode": "explicit"}` and no breakpoints.',
}
COMPACT = {
    "claude-code": f'Put `{{"autoCompactWindow": {compaction.SIZE}}}` in'
    " ~/.claude/settings.json. A size that /autocompact saved there under"
    " modelSettings overrides it, and so does CLAUDE_CODE_AUTO_COMPACT_WINDOW.",
    "codex": f"Put `model_auto_compact_token_limit = {compaction.SIZE}` at the top of"
    " ~/.codex/config.toml.",
}
# The first versions with today's settings for the lifetime.
CLAUDE_CODE_KEYS, OPENCODE_KEYS = (2, 1, 242), (2,)
MAIN, SUBAGENTS = "the main conversation", "subagents"
Moves = dict[str, tuple[Tier | None, Tier | None]]


def compacting(tool: str) -> tuple[str, ...]:
    """The rule for compaction, and its setting in an agent."""
    return (
        "A trade against quality: have the agent summarise (compact) a conversation"
        f" at {count(compaction.SIZE, 'token')}.",
        COMPACT.get(tool, "Run the agent's compact command before that size."),
    )


def title(policy: Policy) -> str:
    """A noun phrase, such as "the 1-hour cache"."""
    words = "what was paid" if policy.name == "recorded" else _cache(policy.main)
    if policy.subagents != policy.main:
        words += f" ({_cache(policy.subagents).removeprefix('the ')} for subagents)"
    if policy.rule or policy.pinger:
        words += f" with {PINGS.get(policy.name.partition('+')[2], 'pings')}"
    return words


def _cache(tier: Tier | None) -> str:
    return f"the {tier.words} cache" if tier else "no cache"


def change(old: Policy, new: Policy, user: User) -> tuple[str, tuple[str, ...]]:
    """A label for a change of setting; and the change in words, then its steps.

    Only the parts that differ are named.
    """
    if new.main is None:
        step = CACHE_OFF.get(user.tool) or CACHE_OFF[user.seller]
        return "no cache", ("Turn caching off.", step)
    moves = _moves(old, new, user)
    clauses, labels = [], []
    for part, (before, after) in moves.items():
        verb = f"switch {part}" if part else "switch"
        clauses.append(f"{verb} from {_cache(before)} to {_cache(after)}")
        label = _cache(after).removeprefix("the ")
        labels.append(f"{label} for {part}" if part else label)
    steps = _lifetime(user, new, moves) if moves else []
    if old.main is None and user.tool != "api":
        unset = (
            "unset DISABLE_PROMPT_CACHING, and " if user.tool == "claude-code" else ""
        )
        steps.insert(0, f"First {unset}check that no gateway drops cache_control.")
    if new.pinger:
        clauses.append("keep the cache alive in pauses with pings (repeated requests)")
        labels.append("pings")
        steps.append(
            PINGS_ON.get(user.tool)
            or f"Once a main conversation has been idle for"
            f" {duration(PING_AT * new.main.lifetime)}, send its last request once"
            f" more, unchanged but for {PING_REQUEST}."
        )
    elif old.pinger:
        clauses.append("stop the pings that keep the cache alive")
        labels.append("no pings")
        steps.append(PINGS_OFF.get(user.tool, "Send no pings."))
    lead = listing(clauses)
    if user.tool == modelled.TOOL:
        lead = f"if the requests are to Claude, use {title(new)}"
    return ", ".join(labels), (f"{lead[0].upper()}{lead[1:]}.", *steps)


def _moves(old: Policy, new: Policy, user: User) -> Moves:
    """The tiers before and after, for each part that changes; "" is everything."""
    main, subagents = (old.main, new.main), (old.subagents, new.subagents)
    moves = {MAIN: main, SUBAGENTS: subagents}
    if main == subagents or user.tool not in SET_IN_FULL or not user.has_both_kinds:
        moves = {"": main}
    return {part: move for part, move in moves.items() if move[0] != move[1]}


def _version(user: User) -> tuple[int, ...]:
    """The agent's version at the user's last request; empty if it is not logged."""
    version = user.replay.turns.rows.iloc[user.latest].get("agent_version")
    return tuple(map(int, re.findall(r"\d+", str(version))[:3]))


def _lifetime(user: User, new: Policy, moves: Moves) -> list[str]:
    """The steps that set the lifetimes of `new` in the user's agent."""
    main, subagents = new.main, new.subagents
    assert main and subagents
    version = _version(user)
    if user.tool == "claude-code":
        keys = {}
        if SUBAGENTS not in moves or MAIN in moves:
            keys["promptCacheTtl"] = main.name
        if user.subagent.any() and (MAIN not in moves or SUBAGENTS in moves):
            keys["subagentPromptCacheTtl"] = subagents.name
        return _claude_code(version, new, keys)
    if user.tool == "pi":
        if main == ONE_HOUR:
            return ["Set `PI_CACHE_RETENTION=long`."]
        return ["Unset PI_CACHE_RETENTION."]
    if user.tool == "opencode":
        if version and version < OPENCODE_KEYS:
            control = json.dumps({"type": "ephemeral", "ttl": main.name})
            return [f"For each model, set options.cacheControl to `{control}`."]
        key = "providers.anthropic.settings.cache.ttl"
        return [f'In OpenCode 2, set {key} to "{main.name}".']
    steps = lifetime_steps(main, user.rules)
    if subagents != main:
        steps += [f"For subagents: {s}" for s in lifetime_steps(subagents, user.rules)]
    if user.tool == modelled.TOOL:
        agent = _claude_code((), new, {"promptCacheTtl": main.name})[0]
        return [f"In Claude Code: {agent}", f"In your own code: {' '.join(steps)}"]
    return steps


def _claude_code(
    version: tuple[int, ...], new: Policy, keys: dict[str, str]
) -> list[str]:
    """The steps that set `keys`, or their like in an older version of Claude Code."""
    put = f"`{json.dumps(keys)}` in ~/.claude/settings.json"
    needed = f"Claude Code {'.'.join(map(str, CLAUDE_CODE_KEYS))} or later"
    overrides = "FORCE_PROMPT_CACHING_5M and any CLAUDE_CODE_*_CACHE_TTL override that."
    if not version:
        return [f"Put {put} ({needed}).", overrides]
    if version >= CLAUDE_CODE_KEYS:
        return [f"Put {put}.", overrides]
    # Older versions have only variables, which cover subagents too.
    if new.subagents != new.main:
        return [f"Update to {needed}, and put {put}.", overrides]
    if new.main == ONE_HOUR:
        return ["Set `ENABLE_PROMPT_CACHING_1H=1`, and unset FORCE_PROMPT_CACHING_5M."]
    return ["Set `FORCE_PROMPT_CACHING_5M=1`."]
