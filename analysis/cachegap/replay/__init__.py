"""What the same requests would have cost under other caching rules."""

from cachegap.replay.engine import (
    AS_RECORDED,
    NO_CACHE,
    PING_AT,
    WAITS,
    Layout,
    Pings,
    Replay,
)

__all__ = ["AS_RECORDED", "NO_CACHE", "PING_AT", "WAITS", "Layout", "Pings", "Replay"]
