"""What the labels of logged API calls mean for their requests."""

import re
from typing import Any

from cachegap.schema import MISS_REASONS
from cachegap.sources.logs import otel
from cachegap.sources.logs.api_names import SESSIONS, Call
from cachegap.sources.logs.api_times import amount
from cachegap.sources.logs.request import (
    PRICING_TIERS,
    Request,
    as_label,
    pricing_region,
    pricing_tier,
)

# OpenAI's reasons for a miss, where they have another name than Anthropic's, or are an event.
REASONS = {name: name for name in MISS_REASONS} | {
    "input_changed": "messages_changed",
    "comparison_response_not_found": "previous_message_not_found",
}
REASON_EVENTS = {
    "reasoning_effort_changed": "effort_changed",
    "service_tier_changed": "speed_changed",
}
_UUID = re.compile(r"(?i)[\da-f]{8}(-?[\da-f]{4}){4}[\da-f]{8}")


def is_billed(call: Call) -> bool:
    """A `cache_hit` came from LiteLLM's own cache of responses, and never reached a provider."""
    is_call = (
        not call.is_span or call.event in otel.AGENT_EVENTS or otel.is_model_call(call)
    )
    return is_call and call.cache_hit != "True" and call.status != "failure"


def plain(call: Call, in_copilot: bool) -> Request:
    """With only the labels that identify a call that has no id."""
    chain = call.chain if call.aside is None else f"{call.chain or 'main'}/{call.aside}"
    tool = otel.AGENT_EVENTS.get(call.event, "api")
    request = Request(request="", tool=tool, time=None, chain=chain, model=call.model)
    if call.is_span:
        otel.describe(request, call, in_copilot)
    return request


def sessions(
    own: dict[str, list[Any]], size: int
) -> tuple[list[str | None], list[str | None]]:
    """The session that identifies each call without an id, and the one that it is in."""
    session, conversation, traces, others = (
        own.get(role) or [None] * size for role in SESSIONS
    )
    named = [one or two for one, two in zip(session, conversation, strict=True)]
    found = [one or two for one, two in zip(named, traces, strict=True)]
    # Without a session, LiteLLM makes up a trace for every call.
    ids = [
        trace
        for name, trace in zip(named, traces, strict=True)
        if trace and not name and _UUID.fullmatch(trace)
    ]
    made_up = set(ids) if len(set(ids)) == len(ids) else ()
    return found, [
        (name not in made_up and name) or other
        for name, other in zip(found, others, strict=True)
    ]


def describe(requests: list[Request], calls: list[Call]) -> None:
    """Add the user's labels, what decides the price, and the provider's word on a miss."""
    # Among names of the user's own, such as customers' plans, "priority" is one more of them.
    is_own_tier = {pricing_tier(call.tier) for call in calls} - {None, *PRICING_TIERS}
    for each, call in zip(requests, calls, strict=True):
        each.model = call.model or call.other_model
        if each.model and each.model in (
            call.asked_model or ""
        ):  # as Bedrock's id, which has the region
            each.model = call.asked_model
        each.contributor, each.outcome, each.prefix_version = (
            call.contributor,
            call.outcome,
            call.prefix_version,
        )
        each.prefix, each.prefix_tokens = call.prefix, amount(call.prefix_tokens)
        each.reset, each.ping = (
            call.reset == "True" or call.miss_reason == "context_compacted",
            call.ping == "True",
        )
        each.trigger = call.trigger if call.trigger in ("human", "tool") else None
        logged = (
            "fast" if call.is_fast == "True" else call.speed,
            "batch" if call.batch_id else call.service_tier,
        )
        each.tier = pricing_tier(*logged) or (
            as_label(call.tier) if is_own_tier or any(logged) else call.tier
        )
        each.region = pricing_region(call.region)
        each.provider = (
            "ollama"
            if call.server == "fp_ollama"
            else call.provider and call.provider.lower()
        )
        each.miss_reason, each.events = (
            REASONS.get(call.miss_reason),
            REASON_EVENTS.get(call.miss_reason),
        )
        if "embed" in (each.model or ""):
            each.chain, each.reset = f"{each.chain or 'main'}/embedding", True
