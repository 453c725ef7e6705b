"""The request table's column names and the reading options. Light: log workers import it."""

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
TOOLS = ("claude-code", "codex", "copilot", "gemini", "opencode", "pi", "aider")
TEXT_LABELS = ("prefix_version", "tier", "outcome")
LABELS = (*TEXT_LABELS, "latency")
FLAGS = ("reset", "ping", "output_partial")
COLUMNS = (
    *("contributor", "tool", "session", "chain", "request", "time", "end", "model"),
    *(*TOKENS, *FLAGS, "trigger"),
)

# What is past these is damage, and not data.
MAX_TOKENS = 10**11
MAX_SECONDS = 100 * 365 * 86400
LAST_YEAR = 2200

# Keys of a Parquet file's metadata.
ARCHIVE_KEY = b"cachegap.archive"
SYNTHETIC_KEY = b"cachegap.synthetic"
ARCHIVE_VERSION = 1

# Lists the files of a built book, and so marks its folder.
BOOK_MANIFEST = ".cachegap-files"


@dataclass(frozen=True)
class ReadOptions:
    """What settles a table or gap file that could be read in more than one way."""

    column: str | None = None
    unit: str | None = None
    day_first: bool | None = None
    decimal: str | None = None
    timezone: str | None = None
