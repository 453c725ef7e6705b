"""The usage and diagnostics of Anthropic's Messages API, as Claude Code logs them."""

from collections.abc import Sequence

from msgspec import structs

from cachegap.schema import MISS_REASONS, TOKENS
from cachegap.sources.logs.request import (
    Count,
    Record,
    Request,
    pricing_region,
    pricing_tier,
)

OWN_TURNS = ("message", "fallback_message")
NO_TOKENS = dict.fromkeys(TOKENS, 0)
ONLY_AT_THE_START = dict.fromkeys(("latency", "miss_reason", "events"))


class Reason(Record):
    type: str | None = None


class Diagnostics(Record):
    """A message's `diagnostics`."""

    cache_miss_reason: Reason | None = None

    @property
    def miss_reason(self) -> str | None:
        """The value for the request table's column."""
        reason = self.cache_miss_reason and self.cache_miss_reason.type
        return reason if reason in MISS_REASONS else None


class Lifetimes(Record):
    ephemeral_5m_input_tokens: Count | None = 0
    ephemeral_30m_input_tokens: Count | None = 0
    ephemeral_1h_input_tokens: Count | None = 0


class Details(Record):
    cached_tokens: Count | None = 0


class Counts(Record):
    input_tokens: Count | None = 0
    cache_creation_input_tokens: Count | None = 0
    cache_read_input_tokens: Count | None = 0
    cache_creation: Lifetimes | None = None
    output_tokens: Count | None = 0
    # These two are OpenAI's, which a gateway may pass on.
    prompt_tokens_details: Details | None = None
    input_tokens_details: Details | None = None

    def fill(self, request: Request) -> Request:
        request.uncached = self.input_tokens or 0
        request.read = self.cache_read_input_tokens or 0
        if not request.read and (
            details := self.prompt_tokens_details or self.input_tokens_details
        ):
            request.set_inclusive_input(request.uncached, details.cached_tokens or 0)
        request.output = self.output_tokens or 0
        written = self.cache_creation_input_tokens or 0
        if split := self.cache_creation:
            request.write_30m = split.ephemeral_30m_input_tokens or 0
            request.write_1h = split.ephemeral_1h_input_tokens or 0
            written = max(
                written - request.write_30m - request.write_1h,
                split.ephemeral_5m_input_tokens or 0,
            )
        # Usage without a split dates from when five minutes was the only lifetime.
        request.write_5m = written
        return request


class Iteration(Counts):
    """One run of a model within a reply."""

    type: str = "message"
    model: str | None = None


class Usage(Counts):
    """A message's `usage`."""

    speed: str | None = None
    service_tier: str | None = None
    inference_geo: str | None = None
    iterations: list[Iteration] | None = None

    def billed(self, request: Request) -> list[Request]:
        """All that the reply was billed for. `request` has labels, but no tokens."""
        request.tier = pricing_tier(self.speed, self.service_tier)
        request.region = pricing_region(self.inference_geo)
        return with_iterations(self.fill(request), self.iterations or ())


def with_iterations(whole: Request, iterations: Sequence[Iteration]) -> list[Request]:
    """A reply as one request for each run of a model. The first has the reply's id.

    The top-level counts add up the conversation's own runs, and leave out those of an
    advisor, a compaction, or a model that declined.
    """
    if not iterations or (len(iterations) == 1 and iterations[0].type in OWN_TURNS):
        return [whole]
    # The runs are not timed, so they share the reply's duration evenly.
    step = max(((whole.end or 0) - (whole.time or 0)) / len(iterations), 0.001)
    own: list[Request] = []
    aside: list[Request] = []
    reset = whole.reset
    fallback = next(
        (run.model for run in iterations if run.type == "fallback_message"), None
    )
    for place, iteration in enumerate(iterations):
        kind = iteration.type
        if kind == "message" and fallback and iteration.model != fallback:
            # A model that declines before any output is seldom billed.
            if not iteration.output_tokens:
                continue
            kind = "declined"
        run = iteration.fill(structs.replace(whole, **NO_TOKENS, **ONLY_AT_THE_START))
        run.request = f"{whole.request}/{place}"
        run.model = iteration.model or whole.model
        run.time = whole.time and whole.time + place * step
        if kind in OWN_TURNS:
            run.trigger, run.reset, reset = "tool", reset, False
            own.append(run)
        else:
            run.chain = f"{whole.chain or 'main'}/{kind.removesuffix('_message')}"
            run.trigger, run.reset = None, kind != "advisor_message"
            if run.tier == "fast" and run.model != whole.model:
                run.tier = None
            reset |= kind == "compaction"
            aside.append(run)
    if len(own) < 2 or sum(run.context for run in own) < whole.context:
        whole.reset = own[0].reset if own else whole.reset
        return [whole, *aside]
    first = {name: getattr(own[0], name) for name in (*TOKENS, "model", "reset")}
    return [structs.replace(whole, **first), *own[1:], *aside]
