"""Numbers as the book and the commands spell them."""

import math
from collections.abc import Callable

MINUTE, HOUR, DAY = 60.0, 3600.0, 86400.0
UNKNOWN = "n/a"


def percent(share: float, digits: int = 1) -> str:
    if not math.isfinite(share):
        return UNKNOWN
    # A share that is small but real must not read as zero.
    if 0 < share < 0.5 * 10 ** -(digits + 2):
        return f"<{10**-digits:.{digits}f}%"
    return f"{share:z.{digits}%}".replace("-", "−")


def number(value: float, digits: int = 3) -> str:
    if not math.isfinite(value):
        return UNKNOWN
    return f"{value:z,.{digits}f}".replace("-", "−")


def points(share: float, digits: int = 1) -> str:
    """A difference of two shares, in percentage points."""
    return f"{number(100 * share, digits)} points"


def count(value: float, noun: str = "") -> str:
    """`count(2, "gap")` is "2 gaps"."""
    if noun and value != 1:
        noun += "s"
    return f"{number(value, 0)} {noun}".strip()


def dollars(value: float) -> str:
    if not math.isfinite(value):
        return UNKNOWN
    if 0 < value < 0.005:
        return "<$0.01"
    return f"{'−' if value <= -0.005 else ''}${abs(value):,.2f}"


def duration(seconds: float) -> str:
    """The two leading units: "4 min 16 s", "2 d 17 h"."""
    if not math.isfinite(seconds):
        return UNKNOWN
    if seconds < 59.95:  # Any more would round to "60 s".
        return f"{seconds:.{2 if seconds < 10 else 3}g} s"
    for big, big_name, small, small_name, limit in (
        (MINUTE, "min", 1.0, "s", HOUR),
        (HOUR, "h", MINUTE, "min", DAY),
        (DAY, "d", HOUR, "h", math.inf),
    ):
        rounded = round(seconds / small) * small
        if rounded < limit:
            whole, rest = divmod(rounded, big)
            words = f"{whole:,.0f} {big_name}"
            return f"{words} {rest / small:.0f} {small_name}" if rest else words
    return UNKNOWN


def listing(items: list[str]) -> str:
    """Join the items as in "a, b and c"."""
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def saved_or_added(saving: float) -> str:
    """The words before "the bill": "saved 5.0% of", or "added 5.0% to"."""
    if saving >= 0:
        return f"saved {percent(saving)} of"
    return f"added {percent(-saving)} to"


def interval(low: float, high: float, spell: Callable[[float], str] = percent) -> str:
    if math.isfinite(low) and math.isfinite(high):
        return f"{spell(low)} to {spell(high)}"
    return UNKNOWN


def printable(text: object) -> str:
    """Users' text on one line, with no character that a terminal would obey."""
    return "".join(char if char.isprintable() else "?" for char in str(text))


def short(text: object, width: int = 70) -> str:
    """The text made `printable`, and cut to `width` characters."""
    plain = printable(text)
    return plain if len(plain) <= width else plain[: width - 1] + "…"
