"""A small model of a provider's prompt cache, by Anthropic's documented rules.

A prompt is a sequence of blocks. The cache stores it only where a breakpoint is set; a
lookup walks a bounded number of blocks back from each one; short prefixes are not
cached; an entry is usable once the reply has begun, and lives for a lifetime from the
start of the last request that used it.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from cachegap.tiers import FIVE_MINUTES, MINIMUM_TOKENS

MAX_BREAKPOINTS = 4


class Prefix:
    """A prompt up to the end of one block.

    The same blocks in the same order give the same object.
    """

    def __init__(self, parent: "Prefix | None" = None, tokens: int = 0) -> None:
        self.parent = parent
        self.tokens: int = tokens + (parent.tokens if parent else 0)
        self._longer: dict[tuple[Hashable, int], Prefix] = {}

    def then(self, content: Hashable, tokens: int) -> "Prefix":
        """This prefix followed by one more block."""
        if (content, tokens) not in self._longer:
            self._longer[content, tokens] = Prefix(self, tokens)
        return self._longer[content, tokens]

    def backwards(self) -> Iterator["Prefix"]:
        prefix = self
        while prefix.parent is not None:
            yield prefix
            prefix = prefix.parent


class Usage(NamedTuple):
    uncached: int
    write: int
    read: int


@dataclass
class Cache:
    """One model's cache. `grace` draws how long an entry outstays its lifetime."""

    lifetime: float = FIVE_MINUTES.lifetime
    minimum_tokens: int = MINIMUM_TOKENS
    lookback: int = 20
    grace: Callable[[], float] = lambda: 0.0
    _alive: dict[Prefix, tuple[float, float]] = field(default_factory=dict)

    def send(
        self,
        time: float,
        prompt: Prefix,
        breakpoints: Sequence[Prefix] | None = None,
        first_token_after: float = 0.0,
    ) -> Usage:
        """Bill one request; call in time order.

        By default the one breakpoint ends the prompt.
        """
        marks = [prompt] if breakpoints is None else breakpoints
        if len(marks) > MAX_BREAKPOINTS:
            raise ValueError(f"A request takes at most {MAX_BREAKPOINTS} breakpoints.")
        marks = [mark for mark in marks if mark.tokens >= self.minimum_tokens]
        nearest = (
            next(
                (
                    at
                    for at in islice(mark.backwards(), self.lookback)
                    if self._holds(at, time)
                ),
                None,
            )
            for mark in marks
        )
        found = [prefix for prefix in nearest if prefix]
        expires = time + self.lifetime + self.grace()
        for prefix in (*found, *marks):
            ready, until = self._alive.get(prefix, (0.0, -float("inf")))
            usable = time + first_token_after
            self._alive[prefix] = (
                min(ready, usable) if until >= time else usable,
                expires,
            )
        read = max((prefix.tokens for prefix in found), default=0)
        cached = max((mark.tokens for mark in marks), default=0)
        return Usage(prompt.tokens - cached, cached - read, read)

    def _holds(self, prefix: Prefix, time: float) -> bool:
        ready, until = self._alive.get(prefix, (0.0, -float("inf")))
        return ready <= time <= until
