"""The table's column names and the reading options. Light: log workers import it."""

from dataclasses import dataclass

WRITES = ("write_5m", "write_30m", "write_1h", "write_12h", "write_unknown")
INPUT = ("uncached", "read", *WRITES)
TOKENS = (*INPUT, "output")

# Each text column, with the value that stands for "not logged".
TEXT_DEFAULTS = {
    "contributor": "you",
    "tool": "api",
    "session": "all",
    "chain": "main",
    "model": "unknown",
    "trigger": "other",
}
# Labels are columns that the table has only if the data does.
# These are the user's own, to group by.
GROUP_LABELS = ("prefix", "prefix_version", "tier", "outcome")
GROUPINGS = (
    *("day", "month", "model", "project", "session", "subagent"),
    *("tool", "contributor", "trigger", *GROUP_LABELS),
)
TEXT_LABELS = (
    *GROUP_LABELS,
    "project",  # the folder or product that the work was for
    "provider",  # who billed the request, where that is not the model's maker
    "region",  # where it was served, if that has a price of its own
    "agent_version",
    "miss_reason",  # the provider's own, one of MISS_REASONS
    "events",  # the EVENTS since the previous request, in that order, joined by "+"
    "hash_ids",  # the ids of the prompt's blocks, joined by spaces
    # From a request's body. "none" says that it was looked at, and has none.
    "faults",  # each difference from an earlier request: "part:event:place:offset+..."
    "breakpoints",  # such as "conversation 5m+prefix 1h"
    "compare",  # the file's name and the lines of the two requests; never archived
)
TEXTS = (*TEXT_DEFAULTS, *TEXT_LABELS)
NUMBER_LABELS = (
    "latency",
    "prefix_tokens",
    "shared_tokens",  # with which all requests begin
    "resent_tokens",  # which the conversation's previous request had too, faults apart
)
LABELS = (*TEXT_LABELS, *NUMBER_LABELS)
FLAGS = (
    "reset",
    "ping",
    "output_partial",
    "cache_unlogged",  # the source has no cache counts, so all input shows as uncached
    "named",  # the contributor chose to appear under this name
    "weak_id",  # the id is missing, or may be another request's too
    "secondhand",  # telemetry or a bare time, which gives way to a fuller record
    "stale",  # from an older archive, or an export that lost its ids
)
MISS_REASONS = (
    *("tools_changed", "system_changed", "messages_changed", "model_changed"),
    *("previous_message_not_found", "unavailable"),
)
EVENTS = (
    *("tool_loaded", "tools_changed", "mcp_changed", "system_changed", "mode_changed"),
    *("effort_changed", "speed_changed", "upgrade", "resume", "rewind", "image"),
    *("retry", "command", "new_turn", "new_day", "remote_control", "many_blocks"),
    "hook_context",
)
AGENTS = ("claude-code", "codex", "copilot", "gemini", "opencode", "pi")
# The values of `tool` that name a public program, and so stay readable in archives.
TOOLS = (*AGENTS, "tracelab", "api", "aider")
COLUMNS = (
    *("contributor", "tool", "session", "chain", "request", "time", "end", "model"),
    *(*TOKENS, *FLAGS, "trigger"),
)

# An id of fewer characters may be a counter, as in "chatcmpl-417".
LONG_ID = 16

# What is past these is damage, and not data.
MAX_TOKENS = 10**11
MAX_SECONDS = 100 * 365 * 86400
LAST_YEAR = 2200

# Keys of a Parquet file's metadata.
ARCHIVE_KEY = b"cachegap.archive"
SYNTHETIC_KEY = b"cachegap.synthetic"
ARCHIVE_VERSION = 3

# Lists the files of a built book, and so marks its folder.
BOOK_MANIFEST = ".cachegap-files"


@dataclass(frozen=True)
class ReadOptions:
    """What settles a file that could be read in more than one way."""

    column: str | None = None
    unit: str | None = None
    day_first: bool | None = None
    decimal: str | None = None
    timezone: str | None = None
    input_includes_cached: bool | None = None
    ignore: str | None = None
    cache: bool = True

    def ignores(self, name: str) -> bool:
        """Whether `ignore` names this field, an object around it, or its last parts."""
        path = f".{name.strip().casefold()}."
        return any(
            f".{part.strip().casefold()}." in path
            for part in (self.ignore or "").split(",")
            if part
        )
