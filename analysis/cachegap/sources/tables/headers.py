"""What the name of a column or a logged field means. Light: log workers import it."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Protocol

from cachegap.errors import InputError
from cachegap.schema import COLUMNS, LABELS, TOKENS, ReadOptions

SECONDS_IN = {
    spelling: seconds
    for spellings, seconds in (
        ("ns nanos nanosecond nanoseconds", 1e-9),
        ("us μs micros microsecond microseconds", 1e-6),
        ("ms msec msecs millis millisecond milliseconds", 1e-3),
        ("s sec secs second seconds", 1.0),
        ("m min mins minute minutes", 60.0),
        ("h hr hrs hour hours", 3600.0),
        ("d day days", 86400.0),
        ("week weeks", 604800.0),
    )
    for spelling in spellings.split()
}

# Roles beyond the table's own columns. `input` may or may not count the cached tokens; `prompt` usually
# does, and `total_input` always. `write` is all writes. `reasoning` is usually a part of the output, and
# `thoughts` never. `total` is all of a row's tokens. `date` goes with a time of day, and `unit` with a gap.
INPUTS = ("total_input", "prompt", "input")
COUNTS = (*TOKENS, *INPUTS, "write", "reasoning", "thoughts", "total")
MODIFIERS = ("speed", "service_tier", "is_batch", "is_fast", "window")
_OTHERS = ("lifetime", "parent", "gap", "date", "unit", "sums", "synthetic")
ROLES = tuple(dict.fromkeys((*COLUMNS, *LABELS, *COUNTS, *MODIFIERS, *_OTHERS)))

# Vendors' exports, each known by one header: the headers that mean something there and nowhere else.
EXPORTS: dict[str, dict[str, str]] = {
    "usage_input_tokens_no_cache": {
        "usage_type": "service_tier",
        "context_window": "window",
    },  # Claude Console
    "num_model_requests": {
        "batch": "is_batch",
        "num_model_requests": "sums",
    },  # OpenAI's dashboard
    "input_w_cache_write": {
        "input_w_cache_write": "write",
        "input_w_o_cache_write": "uncached",
    },  # Cursor
    "model_permaslug": {"variant": "service_tier"},  # OpenRouter
}
# Who billed a row, by a header and what stands under it.
PROVIDERS = (
    ("model_permaslug", "", "openrouter"),
    ("id", r"^gen-\d", "openrouter"),  # whose own `provider` is the host that it chose
    ("input_w_cache_write", "", "cursor"),
    ("system_fingerprint", "^fp_ollama$", "ollama"),
)

_OF_INPUT, _INPUT = r"(total_)?(input_|prompt_)?", r"(_input|_prompt|_content)?"
_WRITE = r"(cached?_)?(writes?|written|creation|created?)"
# Tried in order on a header's words, less the filler. Of two columns for one role, the earlier line wins.
# A `span` is the gap when there is no time.
_PATTERNS = [
    (role, re.compile(pattern))
    for role, pattern in (
        *zip(ROLES, ROLES, strict=True),
        (
            "time",
            r"((request|event)_)?(start(ed)?(_time|_at|_timestamp)?|sent_at|requested_at)",
        ),
        (
            "time",
            r"((request|event)_)?(time_?stamps?|ts|date_?time|times?|epoch(_time)?|unix_?time)",
        ),
        ("time", r"((request|event)_)?created(_at)?|when"),
        ("end", r"(end(ed)?|finish(ed)?|completed)(_time|_at|_timestamp)?"),
        ("date", r"day"),
        ("session", r"(session|conversation|thread|chat)(_id|_name|_no)?|sessions|sid"),
        ("chain", r"(chain|subagent)_id|subagent"),
        ("contributor", r"(contributor|user|developer)(_id|_?name)?"),
        ("request", r"(message|response|generation)_id"),
        ("request", r"request_id"),
        ("model", r"model_(name|id)"),
        ("model", r"model_(version|(perma)?slug)|(main|llm|ai)_model"),
        (
            "provider",
            r"((custom_)?llm_|model_|api_)?provider(_name|_id)?|gen_ai_(provider_name|system)",
        ),
        ("service_tier", r"service_tier_type|traffic_type"),
        ("is_fast", r"fast_mode"),
        ("lifetime", r"cache_(control_)?ttl"),
        ("parent", r"parent_(run|span|observation)_id"),
        ("region", r"inference_(geo|region)"),
        ("sums", r"((n|total|api)_)?(requests|calls)"),
        ("unit", r"(gap_)?units?"),
        (
            "gap",
            r"((request|time|idle)_)?gaps?(_(length|duration|time|size|between_requests))?",
        ),
        (
            "gap",
            r"inter_?(arrival|request)s?(_times?|_gaps?)?|(time_)?(since|between)_\w+",
        ),
        ("latency", r"response_time"),
        (
            "span",
            r"(time_)?(intervals?|deltas?|diff|dt|idle|waits?|pauses?|delays?)(_time)?",
        ),
        ("span", r"durations?|elapsed"),
        (
            "uncached",
            rf"{_OF_INPUT}(uncached|no[nt]?_?cached?|fresh|cache_miss){_INPUT}",
        ),
        ("read", rf"{_OF_INPUT}((cached?_)?reads?|cache_hits?|cached){_INPUT}"),
        *(
            (
                f"write_{t}",
                rf"{_OF_INPUT}({_WRITE}_)?(ephemeral_|ttl_)?{t}(_{_WRITE})?{_INPUT}",
            )
            for t in ("5m", "30m", "1h", "12h")
        ),
        ("write", rf"{_OF_INPUT}{_WRITE}{_INPUT}"),
        (
            "total_input",
            r"total_(input|prompt)|(input|prompt)_(total|len|length|eval)|context",
        ),
        ("input", r"in|request"),
        (
            "output",
            r"(total_)?(completion|output)(_total|_len|_length)?|out|response|candidates|generated",
        ),
        ("output", r"eval"),  # Ollama's eval_count
        ("reasoning", r"(output_|completion_)?(reasoning|thinking)(_output)?"),
    )
]
_FILLER = {"tokens", "token", "usage", "count", "num", "details", "utc", "iso", "local"}
_VAGUE = {
    "context",
    "total",
    "in",
    "out",
    "response",
    "generated",
    "candidates",
    "eval",
}
# Read under any parent, as `properties.model`.
_NESTED = {
    *COUNTS,
    *MODIFIERS[:-1],
    "session",
    "model",
    "region",
    "provider",
    "lifetime",
}

_USAGE = re.compile(
    r"(^|_)([mk]?tok(en)?s?|(un)?cach(e|ed|es|ing)|writes?|reads?|reasoning|thinking)(_|$)|tokens"
    r"|^(n_)?(in|out|hits|(input|output|prompt|completion)(_size|_[km])?)$"
)
_NO_COUNT = re.compile(
    r"(^|_)(costs?|prices?|pricing|usd|spend|savings?|discount|rate|ratio|pct|percent(age)?|share|per"
    r"|max(imum)?|(?<!\d_)min|(rate)?limits?|threshold|window|budget|remaining|ms|s|sec|seconds|latency|map|config|params"
    r"|diagnostics|context_management|retention|breakpoints|(access|auth|refresh)_token)(_|$)"
    r"|(^|_)(ids?|key|ttl|time|timeout|at|effort|status|level|version|bytes|chars|first_token)$"
)


class Named(Protocol):
    """A table's column or a log's field, as the rules for counts and times see it. `rows` are masks."""

    @property
    def header(self) -> str: ...
    @property
    def options(self) -> ReadOptions: ...
    def place(self, row: int) -> str: ...
    def refuse(self, rows: Any, problem: str) -> None: ...
    def warn(self, rows: Any, problem: str) -> None: ...


@lru_cache(maxsize=4096)
def normalised(header: str) -> str:
    """ "Cache Read (tokens)" and "cacheReadTokens" are both "cache_read_tokens"."""
    spaced = re.sub(
        r"(?<=[a-z])(?=[A-Z]|\d+[mh]\b)",
        " ",
        unicodedata.normalize("NFKC", header[:200]),
    )
    return "_".join(re.findall(r"[^\W_]+", spaced.casefold()))


def unit_of(header: str) -> float | None:
    """The seconds in the unit that a header names."""
    named = [word for word in normalised(header).split("_") if word in SECONDS_IN]
    return SECONDS_IN[named[-1]] if named else None


def requested(options: ReadOptions) -> dict[str, str]:
    """--column NAME or --column ROLE=NAME,ROLE=NAME, as names by role. A bare name has the role ""."""
    if options.column is None or "=" not in options.column:
        return {"": options.column} if options.column else {}
    pairs = (item.partition("=") for item in options.column.split(","))
    names = {normalised(role): name.strip() for role, _, name in pairs}
    if unknown := names.keys() - set(ROLES):
        raise InputError(
            f"--column: {min(unknown)[:80]!r} is not one of {', '.join(ROLES)}."
        )
    return names


def looks_counted(header: str) -> bool:
    """Whether a number under this name would be of tokens or of cache use."""
    name = normalised(header)
    return role_of(header) in COUNTS or bool(
        _USAGE.search(name) and not _NO_COUNT.search(name)
    )


def is_usage(headers: Sequence[str]) -> bool:
    """Whether these are the headers of a table of tokens used, and not of prices or settings."""
    counted = [header for header in headers if looks_counted(header)]
    is_timed = any(role_of(header) in ("time", "date") for header in headers)
    return bool(counted) and (
        is_timed or sum("token" in h.lower() and bool(role_of(h)) for h in counted) > 1
    )


def role_of(header: str) -> str | None:
    return (meaning(header) or (None,))[0]


@lru_cache(maxsize=4096)
def meaning(header: str) -> tuple[str, float] | None:
    """The column's role, and how far its name is from the role's own: 0 if it is the same."""
    name, parts = normalised(header), header[:200].split(".")
    for depth in range(len(parts)):
        if found := _meaning(
            normalised(".".join(parts[depth:])),
            "token" in name or (depth > 0 and "usage" in name),
        ):
            is_other = (found[0] in COUNTS and _NO_COUNT.search(name)) or (
                depth and found[0] not in _NESTED
            )
            return None if is_other else (found[0], 100 * depth + found[1])
    return None


def _meaning(name: str, says_tokens: bool) -> tuple[str, float] | None:
    name = re.sub(
        r"(?<=\d)_?([mh])(in|inute|r|our)?s?(?=_|$)", r"\1", name
    )  # "5 min" is 5m
    words = [word for word in name.split("_") if word not in _FILLER]
    if "_".join(words) in _VAGUE and not (says_tokens or name == "eval_count"):
        return None
    if name in ROLES:
        return name, 0
    if (
        name != "day"
        and len(rest := set(words) - {"in"}) == 1
        and rest <= SECONDS_IN.keys()
    ):
        return "span", len(_PATTERNS)
    filler = (
        name.count("_") + 1 - len(words)
    ) / 100  # `start_time` comes before `start_time_iso`
    whole = "_".join(words)
    for core in (
        whole,
        "_".join(word for word in words if word not in (*SECONDS_IN, "in")),
    ):
        for distance, (role, pattern) in enumerate(_PATTERNS, 1):
            # `user_tokens` is not the user, and the `M` in `Input (M)` is no unit of time.
            if pattern.fullmatch(core) and (
                core == whole if role in COUNTS else "token" not in name
            ):
                return role, distance + filler
    return None
