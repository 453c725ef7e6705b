"""An application's layout in words: what is shared, where the breakpoints go, and the
fields to send.
"""

import json
from typing import Any

from cachegap import tiers
from cachegap.billing.on_sale import Rules
from cachegap.formatting import count, duration, listing, number
from cachegap.policies.layouts import Application, Breakpoints, Choice
from cachegap.tiers import Tier

RULES = {
    "anthropic": "Anthropic's rules",
    "openai": "OpenAI's rules (since GPT-5.6)",
    "other": "an automatic 5-minute cache",
}
PLACES = ("of what all requests share", "of each prefix", "of the latest message")
DOUBTS = {
    "mingled": (
        "Requests are taken to stand alone. If some continue others, log a session"
        " column."
    ),
    "unlabelled": (
        "Prefixes of several lengths were read. Without a prefix column, these figures"
        " are rough."
    ),
    "together": (
        "Requests that start together each pay for a write. Let the first begin its"
        " reply."
    ),
}


def words(layout: Breakpoints) -> str:
    """An instruction, as in "cache the prefix for 1 h and the conversation
    for 5 min".
    """
    if layout.shared is None or layout.shared == tiers.AUTOMATIC:
        return "leave caching to the provider" if layout.shared else "cache nothing"
    # Neighbouring layers on one lifetime are named together.
    first = ("what all share", "the prefix", "everything")[
        layout.count(layout.shared) - 1
    ]
    second = "the rest" if layout.prefix == layout.conversation else "each prefix"
    names = (
        {layout.conversation: "the conversation"}
        | {layout.prefix: second}
        | {layout.shared: first}
    )
    parts = [
        f"{name} for {duration(tier.lifetime)}"
        for tier, name in reversed(names.items())
        if tier
    ]
    return f"cache {'only ' * (not layout.conversation)}{listing(parts)}"


def _field(name: str, **value: str) -> str:
    return f'`"{name}": {json.dumps(value)}`'


def lifetime_steps(tier: Tier, rules: Rules) -> list[str]:
    """The fields that put a whole request on one lifetime, in the host's API."""
    if rules.api == "responses":
        options = _field("prompt_cache_options", ttl=tier.name)
        return [f"In the Responses API, send {options}."]
    if rules.api == "converse":
        ttl = {"ttl": tier.name} if len(rules.lifetimes) > 1 else {}
        point = _field("cachePoint", type="default", **ttl)
        return [f"In the Converse API, make every breakpoint {point}."]
    control = _field("cache_control", type="ephemeral", ttl=tier.name)
    return [f"Make every breakpoint {control}."]


def steps(choice: Choice) -> tuple[str, ...]:
    """The best layout as an instruction, and the request fields that give it."""
    best, (shared, prefix) = choice.best, choice.ends
    if choice.seller == "other":
        return (
            (
                "These models cache by themselves. Put what requests share first, and"
                " keep it unchanged."
            ),
        )
    # Where only the prefixes are known, a breakpoint after any common opening is free
    # and may help.
    cacheable = (
        (shared or prefix) >= choice.minimum,
        prefix >= choice.minimum and prefix > shared,
        True,
    )
    marks: dict[str, list[str]] = {}
    for place, tier, there in zip(PLACES, best, cacheable, strict=True):
        if tier and there:
            openai = '`"prompt_cache_breakpoint": {"mode": "explicit"}`'
            marks.setdefault(
                openai
                if choice.seller == "openai"
                else _field("cache_control", type="ephemeral", ttl=tier.name),
                [],
            ).append(place)
    found = [
        f"Put {field} on the last block {listing(at)}." for field, at in marks.items()
    ]
    if not best.conversation:
        found.append(
            f"Set no {'later ' * bool(marks)}breakpoint: too little would be read"
            " again."
        )
    if choice.seller == "openai":
        ttl = f', "ttl": "{best.shared.name}"' if best.shared else ""
        found.insert(
            0,
            'In the Responses API, send `"prompt_cache_options": {"mode":'
            f' "explicit"{ttl}}}`.',
        )
    elif marks:
        found.append(
            "In Bedrock's Converse API, follow those blocks with a cachePoint of that"
            " ttl."
        )
    return f"{words(best).capitalize()}.", *found


def remarks(choice: Choice) -> list[str]:
    """A prefix that is too short to cache, and the same traffic under other sellers'
    rules.
    """
    found = [
        f"Under {RULES[each.seller]}, the ratio would be {number(each.ratio())}"
        + ("." if each.seller == "other" else f": {words(each.best)}.")
        for each in choice.elsewhere
    ]
    if short := max((end for end in choice.ends if end < choice.minimum), default=0):
        found.append(
            f"{count(short)} tokens are too few to cache: the minimum is"
            f" {count(choice.minimum)}."
        )
    return found


def sentences(found: Application) -> list[str]:
    """What is shared, and the cost ratio of the best layout: both answers, where the
    log leaves it open.
    """

    def answer(choice: Choice) -> str:
        how = f": {words(choice.best)}"
        if choice.seller == "other":
            how = f" under {RULES['other']}"
        elif found.decides and choice.best == found.advised.best:
            how = ""
        return f"the cost ratio against no caching is {number(choice.ratio())}{how}."

    (shared, prefix), most = found.choice.ends, found.if_shared
    known = [f"all requests share {count(shared, 'token')}"] * bool(shared)
    known += [f"a typical prefix has {count(prefix, 'token')}"] * (prefix > shared)
    lines = [f"{listing(known).capitalize()}."] * bool(known)
    if most is None:
        lines.append(f"At best, {answer(found.choice)}")
    else:
        question = "whether all requests begin alike; --shared-tokens N settles it"
        supposed = (
            f"the shortest {'prefix' if prefix else 'prompt'}"
            f" ({count(most.ends[0], 'token')})"
        )
        if most.ends[0] == shared:
            question = "how long each prefix is; a prefix_tokens column settles it"
            supposed = "each one's shortest prompt"
        answers = [
            f"If {supposed} is shared, {answer(most)}",
            f"If nothing more is shared, {answer(found.choice)}",
        ]
        # The other sellers' ratios, which come next, belong to the answer that is
        # advised.
        lines += [
            f"Nothing shows {question}.",
            *(reversed(answers) if found.advised is most else answers),
        ]
    return (
        lines
        + remarks(found.advised)
        + [DOUBTS[doubt] for doubt in DOUBTS if doubt in found.doubts]
    )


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
        "minimum_tokens": choice.minimum,
        "steps": steps(choice) if with_steps else (),
        "policies": [
            {"name": each.name, "cost_ratio": choice.ratio(each)}
            for each in choice.costs
        ],
        "other_providers": [
            {
                "rules": each.seller.replace("other", "automatic"),
                "layout": each.best.name,
                "cost_ratio": each.ratio(),
            }
            for each in choice.elsewhere
        ],
    }
