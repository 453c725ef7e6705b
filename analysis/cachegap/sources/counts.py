"""Disjoint counts of tokens, from however a table or an API log splits them.

Each count is read, or is shown to repeat one that is, or the file is refused.
"""

import re
import shlex
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cachegap.schema import WRITES
from cachegap.sources.tables.headers import INPUTS, Named, normalised

_SAME_AS = dict.fromkeys(INPUTS, "input") | {"thoughts": "reasoning"}
_CACHED = ("read", "write", *WRITES)
# Names that show what an input count means. Those of Anthropic and Bedrock say that it leaves out the cached
# tokens, but only in a response's `usage`, since gateways give them to their own counts too.
_ANTHROPIC = r"cache_(read|creation)_input_|cache_creation\.|cache(Read|Write)Input"
_CLAUDE_CODE = (  # its telemetry has Anthropic's counts too
    r"attributes\.cache_(read|creation)_tokens "
)
_WHOLE = r"(?i)prompt|total|gen_ai"
_PART = r"details|(input|usage)_cached|cached_(input|content)|cache_write_input"
_EITHER_WAY = (
    "Pass --input-includes-cached or --input-excludes-cached, or split the file by"
    " provider."
)


class Count(NamedTuple):
    """A column of numbers. Its role is "unknown" if its name does not say what they count."""

    role: str
    column: Named
    values: np.ndarray


class Signs(NamedTuple):
    """Whether an input count includes the cached tokens: the share of its rows that show each sign."""

    against: Any  # it is less than they are, or other counts have them apart
    against_reads: Any  # it cannot even hold the reads
    holds: Any  # it holds what the next request read, or the uncached tokens and the cached ones
    has_total: Any
    named_part: Any  # the cached tokens are called a part of it
    named_whole: Any
    named_anthropic: Any
    is_anthropic: Any

    def included(self, chosen: bool | None, is_doubted: bool) -> str:
        """ "all", "reads", "none" or "unclear": by proof, else by the option, else by the names."""
        if self.named_part and not self.against_reads and not self.is_anthropic:
            return (
                "reads" if self.against else "all"
            )  # older LiteLLM leaves the writes out
        # A total of input and output alone is a weak sign, as wrappers add up whatever they are given.
        seems = self.holds >= 1 / 3 or (
            self.has_total and not self.against and not self.is_anthropic
        )
        # A few rows are no proof against the names, since their counts may be corrupt.
        if (
            self.against
            > (0 if self.is_anthropic else 0.1 if self.named_anthropic else 0.5)
            and not seems
        ):
            return "none"
        if chosen is not None:
            return "all" if chosen else "none"
        if seems and self.against < 0.01:
            return "all"
        if self.is_anthropic:
            return "unclear" if self.against or self.has_total else "none"
        return "all" if self.named_whole and not is_doubted else "unclear"


class Tally:
    """The counts of a file's rows. Of two for one role, the first that is not zero is read.

    `model` has each row's place in `models`, and `file` its file, if several are read together.
    """

    def __init__(
        self,
        counts: Sequence[Count],
        models: Sequence[Any],
        model: np.ndarray,
        file: Any = 0,
    ) -> None:
        # A gateway passes on counts as they came, so they mean one thing only for one maker's models.
        names = [re.sub(r"^.*/|[\W\d].*", "", name or "") for name in models]
        makers, maker = np.unique(names, return_inverse=True)
        self.counts, self.group, self.none = (
            counts,
            file * len(makers) + maker[model],
            np.zeros(len(model), bool),
        )
        self.n = n = defaultdict[str, np.ndarray](
            lambda: np.zeros(len(model), np.int64)
        )
        for role, _, values in reversed(counts):
            role = _SAME_AS.get(role, role)
            n[role] = np.where(values > 0, values, n[role])
        self.written = np.maximum(n["write"], sum(n[role] for role in WRITES))
        self.cached, given = (
            n["read"] + self.written,
            np.where(n["input"] > 0, n["input"], n["uncached"]),
        )
        # Google counts the input from tools apart. Codex's telemetry means the total by that name.
        self.given = given + n["tool_input"] * (n["tool_input"] != given + n["output"])
        beyond = (n["total"] - self.given - n["output"]) * (n["total"] > 0)
        # Gemini's OpenAI-style responses show their thinking in the total alone.
        thinking = np.where(
            n["reasoning"] > 0,
            n["reasoning"],
            beyond.clip(0) * (makers == "gemini")[maker[model]],
        )
        self.apart = thinking * ~self._adds_up(
            beyond
        )  # reasoning that the total has beside the output
        self.beyond = beyond - self.apart
        for count in counts:
            self._check(count)
        self._find_inputs()

    def _adds_up(self, beyond: np.ndarray) -> np.ndarray:
        """Whether a total differs from input plus output only by cached tokens."""
        return _among(
            beyond, 0, self.cached, -self.cached, self.n["read"], self.written
        )

    def _check(self, count: Count) -> None:
        """A total must add up, and a count that is not read must repeat one that is."""
        (role, column, values), n, given = count, self.n, self.given
        cure, is_there = f"Pass {_ignore(column)} to leave it out.", values > 0
        if role == "total":
            problem = (
                "is not the sum of the counts beside it. Name any that is missing with"
                " --column."
            )
            column.refuse(is_there & ~self._adds_up(self.beyond), f"{problem} {cure}")
        if role == "write":
            column.refuse(
                is_there & (n[role] < self.written),
                f"is less than the writes by lifetime. {cure}",
            )
        taken = (
            0
            if role == "unknown"
            else given
            if role == "uncached"
            else n[_SAME_AS.get(role, role)]
        )
        if not (is_odd := is_there & (values != taken)).any():
            return
        inputs = (given, given - n["read"], given - self.cached, given + self.cached)
        outputs = (
            n["output"],
            n["output"] + n["reasoning"],
            n["output"] - n["reasoning"],
        )
        if role != "uncached" and "cach" in column.header.lower():
            known = [self.written, self.cached, *(n[name] for name in _CACHED)]
        else:
            known = [
                n["reasoning"],
                *inputs,
                *outputs,
                *(one + two for one in inputs for two in outputs),
            ]
        is_odd &= ~_among(values, *known) | (
            "audio" in column.header.lower()
        )  # which has its own price
        refuse_unknown(column, is_odd & (role == "unknown"))
        column.refuse(is_odd, f"does not agree with the other counts. {cure}")

    def _has(self, roles: Sequence[str], pattern: str = "") -> np.ndarray:
        """Marks the rows with a count that has one of these roles, and such a name."""
        found = (
            values > 0
            for role, column, values in self.counts
            if role in roles
            and re.search(pattern, f"{column.header} {normalised(column.header)}")
        )
        return np.logical_or.reduce([self.none, *found])

    def _find_inputs(self) -> None:
        """Each row's input count, as a place in `counts` or -1, and whether it is Anthropic's own."""
        self.source, self.is_anthropic, self.uncached = (
            self.none - 1,
            self.none,
            self.n["uncached"],
        )
        for place, (role, column, values) in enumerate(self.counts):
            parent = column.header.rpartition(".")[0]
            is_usage = parent.lower().endswith("usage") and not re.search(
                _WHOLE, column.header
            )
            if role in INPUTS:
                is_anthropic = (
                    self._has(_CACHED, rf"^{re.escape(parent)}\.({_ANTHROPIC})")
                    & is_usage
                )
                is_anthropic |= self._has(
                    _CACHED, _CLAUDE_CODE
                ) & column.header.endswith("s.input_tokens")
                is_read = (self.source < 0) & ((values > 0) | (self.given == 0))
                is_read |= is_anthropic & (self.given == 0)
                self.source[is_read], self.is_anthropic = (
                    place,
                    self.is_anthropic | (is_read & is_anthropic),
                )
                # A framework may keep Anthropic's counts beside its own.
                self.uncached = np.where(
                    ~is_read & is_anthropic & (values > 0), values, self.uncached
                )

    def by_names(self, is_hour: Any = False) -> dict[str, np.ndarray]:
        """The tokens, if the names have their usual meaning. `is_hour` marks rows that asked for an hour."""
        n, given, cached = self.n, self.given, self.cached
        excludes = self.is_anthropic | (n["input"] == 0) | (given < cached)
        # Anthropic's writes last five minutes unless they say otherwise.
        is_brief = self.is_anthropic & self._has(["write"], r"usage\.cache_creation")
        lifetime = np.where(
            is_hour, WRITES.index("write_1h"), np.where(is_brief, 0, len(WRITES) - 1)
        )
        rest = self.written - sum(n[role] for role in WRITES)
        thoughts = np.where(n["total"] > 0, self.apart, n["reasoning"]) * self._has(
            ["thoughts"]
        )
        tokens = {
            role: n[role] + rest * (lifetime == place)
            for place, role in enumerate(WRITES)
        }
        return tokens | {
            "uncached": given - cached * ~excludes,
            "read": n["read"],
            "output": n["output"] + thoughts,
        }

    def settled(self, chain: np.ndarray, time: np.ndarray) -> dict[str, np.ndarray]:
        """`uncached` and `output`, by what all the rows show. `chain` numbers their conversations."""
        n, given = self.n, self.given
        shown = self.group[(n["reasoning"] > n["output"]) | (self.apart > 0)]
        is_apart = (np.isin(self.group, shown) | self._has(["thoughts"])) & (
            n["total"] == 0
        )
        included = self._included(self._signs(chain, time))
        uncached = (
            given
            - n["read"] * (included == "reads")
            - self.cached * ((included == "all") & (given >= self.cached))
        )
        return {
            "uncached": np.where(self.uncached > 0, self.uncached, uncached),
            "output": n["output"] + self.apart + n["reasoning"] * is_apart,
        }

    def _signs(self, chain: np.ndarray, time: np.ndarray) -> Signs:
        given, cached, read = self.given, self.cached, self.n["read"]
        is_beside = (self.uncached == given) | (self.beyond == cached)
        order, before = np.lexsort([time, chain]), np.arange(len(chain))
        before[order[1:]] = order[:-1]
        follows = (
            (chain[before] == chain) & (time[before] < time) & (cached[before] <= read)
        )
        holds = (follows & (read <= given[before]) & (given[before] < 1.1 * read)) | (
            self.uncached == given - cached
        )
        against, named_part = is_beside | (given < cached), self._has(["read"], _PART)
        return Signs(
            against,
            is_beside | (given < read),
            holds & ~against,
            self.n["total"] > 0,
            named_part,
            self._has(_CACHED, _PART)
            | self._has(["prompt", "total_input"])
            | self._has(["input"], _WHOLE),
            self._has(["read"], "cache_read_input"),
            self.is_anthropic,
        )

    def _included(self, signs: Signs) -> np.ndarray:
        """What each row's input count includes, by the rows that have its names and its maker."""
        included = np.full(len(self.none), "none", "U7")
        for place, (role, column, _) in enumerate(self.counts):
            rows = (self.source == place) & (self.cached > 0)
            if role == "total_input":
                column.refuse(
                    rows & (self.given < self.cached),
                    "is less than the row's cached tokens.",
                )
                included[rows] = "all"
            elif rows.any():
                pool = np.unique(
                    (2 * self.group + self.is_anthropic)[rows], return_inverse=True
                )[1]
                shares = zip(
                    *(
                        np.bincount(pool, sign[rows]) / np.bincount(pool)
                        for sign in signs
                    ),
                    strict=True,
                )
                chosen, doubts = (
                    column.options.input_includes_cached,
                    rows & signs.against & ~self.is_anthropic,
                )
                included[rows] = np.array(
                    [Signs(*each).included(chosen, doubts.any()) for each in shares]
                )[pool]
                if (
                    is_open := rows & (included == "unclear") & (self.uncached == 0)
                ).any():
                    other = column.place(int((is_open & ~signs.against).argmax()))
                    column.refuse(
                        doubts,
                        f"cannot count the cached tokens, though on {other} it may."
                        f" {_EITHER_WAY}",
                    )
                    column.refuse(
                        is_open,
                        f"may or may not count the cached tokens. {_EITHER_WAY}",
                    )
        return included


def refuse_unknown(column: Named, rows: np.ndarray) -> None:
    """Refuse a file for these rows of a count that cannot be placed."""
    cure = (
        "--column ROLE=NAME with that name and the role read, write, uncached or output"
    )
    column.refuse(
        rows,
        f"looks like a count of tokens, of no known kind. Pass {_ignore(column)} or"
        f" {cure}.",
    )


def are_sums(
    ids: Sequence[Any], parents: Sequence[Any], inputs: np.ndarray
) -> np.ndarray:
    """Marks the rows of a trace that only add up the input of their children."""
    below: dict[Any, int] = defaultdict(int)
    for parent, count in zip(parents, inputs.tolist(), strict=True):
        below[parent] += count
    return np.array([below.get(each, -1) if each else -1 for each in ids]) == inputs


def _among(values: np.ndarray, *others: Any) -> np.ndarray:
    return np.logical_or.reduce([values == other for other in others])


def _ignore(column: Named) -> str:
    return f"--ignore {shlex.quote(column.header[:200])}"
