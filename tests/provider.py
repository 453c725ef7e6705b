"""Simulated providers, written from their guides, and a user who follows our steps.

Nothing here comes from the package. A prompt is a list of blocks, and a provider sees
only those and the fields that the steps spell out.
"""

import json
import math
import re
from dataclasses import dataclass, field

SECONDS = {"5m": 300, "30m": 1800, "1h": 3600, "12h": 43200}
WRITE = {"5m": 1.25, "30m": 1.25, "1h": 2.0, "12h": 2.5}
MARKS = {"cache_control", "cachePoint", "prompt_cache_breakpoint"}
PLACES = {"all requests share": 0, "each prefix": 1, "latest message": -1}


class Refused(Exception):
    """The provider would answer with an error."""


@dataclass
class Request:
    at: float
    # The prompt up to each block's end: a name for that text, and its length.
    ends: list[tuple[tuple, int]]
    marks: dict[int, dict]
    fields: dict
    in_instructions: bool


def follow(steps, requests, shared):
    """The requests of an `applications.App`, with exactly the fields in `steps`."""
    fields, placed = {}, []
    for step in steps:
        places = [block for words, block in PLACES.items() if words in step]
        for code in re.findall(r'`(".*?)`', step):
            sent = json.loads(f"{{{code}}}")
            if sent.keys() & MARKS:
                placed += [(block, sent) for block in places]
            else:
                fields |= sent
        if "cachedContents" in step:
            (fields["stored block"],) = places
    in_instructions = not any("developer message" in step for step in steps)
    history = {}
    for row in requests.itertuples():
        opening = [((), shared), ((row.prefix,), row.prefix_tokens)]
        ends = history.setdefault(row.session, opening)
        ends.append(((row.session, len(ends)), row.size))
        marks = {block % len(ends): mark for block, mark in placed}
        yield Request(row.at, list(ends), marks, fields, in_instructions)


@dataclass
class Provider:
    """`charge` is in tokens at the input price."""

    minimum: int
    ttls: tuple[str, ...] = ()
    read: float = 0.1
    expires: dict = field(default_factory=dict)

    def holds(self, end, at):
        return self.expires.get(end, -1) >= at

    def keep(self, end, until):
        self.expires[end] = max(self.expires.get(end, -1), until)

    def values(self, request, name):
        if any(mark.keys() != {name} for mark in request.marks.values()):
            raise Refused("an unknown field")
        return {block: mark[name] for block, mark in sorted(request.marks.items())}

    def bill(self, request, ttls, looked_at):
        """Reads the longest live entry, and writes from there to each breakpoint."""
        ends = request.ends
        live = [ends[no][1] for no in looked_at if self.holds(ends[no], request.at)]
        done = max(live, default=0)
        cost = done * self.read
        for block, ttl in ttls.items():
            if ends[block][1] >= self.minimum:
                cost += max(ends[block][1] - done, 0) * self.write(ttl)
                done = max(done, ends[block][1])
                self.keep(ends[block], request.at + SECONDS[ttl])
        return cost + ends[-1][1] - done

    def write(self, ttl):
        return WRITE[ttl]


class Anthropic(Provider):
    mark, kind = "cache_control", "ephemeral"

    def charge(self, request):
        marks = self.values(request, self.mark)
        if request.fields or any(m["type"] != self.kind for m in marks.values()):
            raise Refused("an unknown field")
        if any("ttl" in m and m["ttl"] not in self.ttls for m in marks.values()):
            raise Refused("a ttl that this model does not take")
        ttls = {block: mark.get("ttl", "5m") for block, mark in marks.items()}
        lifetimes = [SECONDS[ttl] for ttl in ttls.values()]
        if lifetimes != sorted(lifetimes, reverse=True):
            raise Refused("a longer lifetime after a shorter")
        back = [no for block in ttls for no in range(max(block - 19, 0), block + 1)]
        return self.bill(request, ttls, back)


class Bedrock(Anthropic):
    mark, kind = "cachePoint", "default"


class Nova(Bedrock):
    def write(self, ttl):
        return 1.0

    def charge(self, request):
        # Whatever follows the first 20,000 tokens is plain input.
        size = request.ends[-1][1]
        request.ends = [(name, min(end, 20_000)) for name, end in request.ends]
        return super().charge(request) + size - request.ends[-1][1]


class OpenAI(Provider):
    """Since GPT-5.6."""

    def charge(self, request):
        marks = self.values(request, "prompt_cache_breakpoint")
        if request.fields.keys() - {"prompt_cache_options", "prompt_cache_key"}:
            raise Refused("an unknown field")
        if request.in_instructions and marks.keys() & {0, 1}:
            raise Refused("a breakpoint in instructions")
        options = request.fields.get("prompt_cache_options", {})
        usual = options.get("ttl", "30m")
        ttls = {block: mark.get("ttl", usual) for block, mark in marks.items()}
        looked_at, last = list(ttls), len(request.ends) - 1
        if options.get("mode", "implicit") == "implicit":
            ttls.setdefault(last, usual)
            looked_at += range(max(last - 20, 1), last + 1)
        if {usual, *ttls.values()} - set(self.ttls):
            raise Refused("a ttl that this model does not take")
        # A read on 30 minutes does not restart the clock of a 12-hour entry within it.
        live = [no for no in looked_at if self.holds(request.ends[no], request.at)]
        hit = max(live, default=-1)
        if hit >= 0 and ttls.get(hit, ttls.get(last)) == "30m":
            ttls |= {block: "30m" for block in ttls if block < hit}
        return self.bill(request, ttls, looked_at)


class Automatic(Provider):
    """OpenAI before GPT-5.6, with zero data retention, and Gemini's implicit cache."""

    def charge(self, request):
        retention = request.fields.get("prompt_cache_retention")
        if request.marks or retention not in (None, *self.ttls):
            raise Refused("an unknown field")
        ends = [end for end in request.ends if end[1] >= self.minimum]
        live = [end[1] for end in ends if self.holds(end, request.at)]
        read = max(live, default=0) // 128 * 128
        for end in ends:
            self.keep(end, request.at + (1800 if retention == "24h" else 300))
        return read * self.read + request.ends[-1][1] - read


@dataclass
class Gemini(Automatic):
    # An hour's storage of a token, over its input price.
    storage: float = 0.0
    seconds: float = 0.0

    def charge(self, request):
        if "cachedContent" not in request.fields:
            return super().charge(request)
        end = request.ends[request.fields["stored block"]]
        if end[1] < self.minimum or int(request.fields["ttl"].rstrip("s")) < 50 * 60:
            raise Refused("a cache that is too small, or that lapsed")
        cost = end[1] * self.read + request.ends[-1][1] - end[1]
        if not self.holds(end, request.at):
            self.keep(end, math.inf)
            cost += end[1] * (1 + self.storage * self.seconds / 3600)
        return cost
