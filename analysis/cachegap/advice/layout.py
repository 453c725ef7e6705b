"""An application's layout in words, and the fields to send to its host."""

import json
from itertools import groupby
from typing import Any

from cachegap.billing.on_sale import Rules
from cachegap.formatting import count, dollars, duration, listing, percent
from cachegap.policies.layouts import Application, Breakpoints, Choice
from cachegap.tiers import STORED, Tier

# A name for each run of neighbouring layers.
LAYERS = {
    (0,): "what all requests share",
    (1,): "each prefix",
    (2,): "the conversation",
    (0, 1): "the prefix",
    (1, 2): "the rest",
    (0, 1, 2): "everything",
}
PLACES = ("of what all requests share", "of each prefix", "of the latest message")
DOUBTS = {
    "mingled": "Requests are taken to stand alone. If some continue others, log a"
    " session column.",
    "unlabelled": "Prefixes of several lengths were read. Without a prefix column,"
    " these figures are rough.",
    "together": "Requests that start together each pay for a write. Let the first"
    " begin its reply.",
}


def words(layout: Breakpoints) -> str:
    """An instruction, such as "cache only the prefix for 1 h"."""
    if layout.shared is None:
        return "cache nothing"
    parts = []
    for tier, run in groupby(range(3), key=layout.__getitem__):
        layers = LAYERS[tuple(run)]
        if tier == STORED:
            return f"keep {layers} in an explicit cache"
        if tier and tier.seller == "other":
            return "rely on the provider's free cache"
        if tier:
            parts.append(f"{layers} for {duration(tier.lifetime)}")
    verb = "cache" if layout.conversation else "cache only"
    return f"{verb} {listing(parts)}"


def _field(name: str, value: str | dict[str, str]) -> str:
    return f'`"{name}": {json.dumps(value)}`'


def _mark(tier: Tier, rules: Rules) -> str:
    """The field that makes a breakpoint."""
    # Where there is no choice, a ttl can be an error.
    ttl = {"ttl": tier.name} if len(rules.lifetimes) > 1 else {}
    if rules.api == "responses":
        return _field("prompt_cache_breakpoint", {"mode": "explicit"} | ttl)
    if rules.api == "converse":
        return _field("cachePoint", {"type": "default"} | ttl)
    return _field("cache_control", {"type": "ephemeral"} | ttl)


def _options(**options: str) -> str:
    return f"In the Responses API, send {_field('prompt_cache_options', options)}."


def lifetime_steps(tier: Tier, rules: Rules) -> list[str]:
    """The fields that put a whole request on one lifetime."""
    if rules.api == "responses":
        return [_options(ttl=tier.name)]
    return [f"Make every cache breakpoint {_mark(tier, rules)}."]


def steps(choice: Choice) -> tuple[str, ...]:
    """The best layout as an instruction, and the request fields that give it."""
    if choice.best.shared == STORED:
        fields = _stored_steps(choice)
    elif choice.rules.api in ("messages", "converse", "responses"):
        fields = _breakpoint_steps(choice)
    else:
        fields = _automatic_steps(choice.rules)
    return f"{words(choice.best).capitalize()}.", *fields


def _breakpoint_steps(choice: Choice) -> list[str]:
    best, rules = choice.best, choice.rules
    shared, prefix = choice.ends
    is_openai = rules.api == "responses"
    needs_mark = (
        # Where only the prefixes are known, marking any common opening is free.
        (shared or prefix) >= rules.minimum,
        prefix >= rules.minimum and prefix > shared,
        # Only OpenAI's implicit breakpoint looks back to the previous turn's.
        not is_openai,
    )
    marks: dict[str, list[str]] = {}
    for place, tier, needed in zip(PLACES, best, needs_mark, strict=True):
        if tier and needed:
            marks.setdefault(_mark(tier, rules), []).append(place)
    beside = "in a block of its own after" if rules.api == "converse" else "on"
    lines = [
        f"Put {mark} {beside} the last block {listing(places)}."
        for mark, places in marks.items()
    ]
    if is_openai and marks:
        lines.append("Send that text in a developer message, and not as instructions.")
    if is_openai and best.conversation:
        lines.insert(0, _options(mode="implicit", ttl=best.conversation.name))
    elif is_openai:
        lines.insert(0, _options(mode="explicit"))
    if not best.conversation:
        lines.append("Mark nothing else." if marks else "Set no cache breakpoints.")
    return lines


def _automatic_steps(rules: Rules) -> list[str]:
    lines = ["Put what requests share first, and keep it unchanged."]
    if rules.retention:
        lines.append(
            f"Send {_field('prompt_cache_retention', rules.retention)}, if your rules"
            " on keeping data allow it."
        )
    if rules.api == "keyed":
        lines.append(
            f"Send one key, such as {_field('prompt_cache_key', 'my-app')}, with every"
            " request. Above 15 requests a minute, spread conversations over more keys."
        )
    return lines


def _stored_steps(choice: Choice) -> list[str]:
    shared, prefix = choice.ends
    has_tenants = choice.best.prefix and prefix > shared
    stored = "each prefix" if has_tenants else "what all requests share"
    return [
        f"Create a cachedContents entry for {stored},"
        f" with {_field('ttl', '3600s')}. Set that ttl again every 50 minutes.",
        f"Send its name as {_field('cachedContent', 'NAME')}, with only the rest of"
        " the prompt.",
        f"Storage costs {dollars(choice.rules.storage)} an hour for a million tokens,"
        " used or not. That is counted here.",
    ]


def too_short(choice: Choice) -> list[str]:
    """A sentence if the model will not cache a shared layer by itself."""
    least = choice.rules.minimum
    short = max((end for end in choice.ends if end < least), default=0)
    if not short:
        return []
    return [
        f"A prefix of {count(short, 'token')} is too short to cache: this model's"
        f" minimum is {count(least)}."
    ]


def caveats(choice: Choice) -> list[str]:
    """Where the host may do better or worse than the figures."""
    rules = choice.rules
    tier = choice.best.conversation
    if rules.maximum < float("inf"):
        return [
            f"This model caches at most {count(rules.maximum, 'token')}, so mark"
            " no place beyond that."
        ]
    if tier and tier.seller == "other":
        return [
            "The free cache promises nothing. It is taken to last"
            f" {duration(tier.lifetime)} after each use."
        ]
    if rules.api == "converse" and not tier:
        return ["Bedrock may cache more by itself, which is not counted here."]
    return []


def sentences(application: Application) -> list[str]:
    """What is shared, and the best layout: both answers, if the log leaves it open."""

    logged, advised, if_shared = (
        application.choice,
        application.advised,
        application.if_shared,
    )

    def answer(choice: Choice) -> str:
        saving = percent(max(1 - choice.ratio(), 0), 0)
        is_said = application.decides and choice.best == advised.best
        how = "" if is_said else f" ({words(choice.best)})"
        return f"input can cost {saving} less than with no cache{how}."

    shared, prefix = logged.ends
    lines = []
    if shared:
        lines.append(f"All requests share {count(shared, 'token')}.")
    if prefix > shared:
        lines.append(f"A typical prefix has {count(prefix, 'token')}.")
    if if_shared is None:
        if logged.ratio() < 1:
            lines.append(f"For this traffic, {answer(logged)}")
    else:
        question = "whether all requests begin alike; --shared-tokens N settles it"
        supposed = f"the first {count(if_shared.ends[0], 'token')} are"
        if if_shared.ends[0] == shared:
            question = "how long each prefix is; a prefix_tokens column settles it"
            supposed = "each one's shortest prompt is"
        lines += [
            f"Nothing shows {question}.",
            f"If {supposed} shared, {answer(if_shared)}",
            f"If nothing more is shared, {answer(logged)}",
        ]
    if not application.settable and "unknown" not in application.doubts:
        lines += _automatic_steps(advised.rules)
    doubts = [DOUBTS[doubt] for doubt in DOUBTS if doubt in application.doubts]
    return lines + too_short(advised) + caveats(advised) + doubts


def summary(choice: Choice, with_steps: bool = True) -> dict[str, Any]:
    """What `--json` says of a choice."""
    return {
        "rules": choice.seller.replace("other", "automatic"),
        "recommended": choice.best.name,
        "cost_ratio": choice.ratio(),
        "breakpoints": {
            layer: tier and tier.name for layer, tier in choice.best._asdict().items()
        },
        "shared_tokens": choice.ends[0],
        "prefix_tokens": choice.ends[1],
        "minimum_tokens": choice.rules.minimum,
        "steps": steps(choice) if with_steps else (),
        "policies": [
            {"name": layout.name, "cost_ratio": choice.ratio(layout)}
            for layout in choice.costs
        ],
        "other_providers": [
            {
                "rules": other.seller.replace("other", "automatic"),
                "layout": other.best.name,
                "cost_ratio": other.ratio(),
            }
            for other in choice.elsewhere
        ],
    }
