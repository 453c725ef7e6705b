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
    return (
        f"{value:z,.{digits}f}".replace("-", "−") if math.isfinite(value) else UNKNOWN
    )


def points(share: float, digits: int = 1) -> str:
    """A difference of two shares, in percentage points."""
    return f"{number(100 * share, digits)} points"


def count(value: float, noun: str = "") -> str:
    """`count(2, "gap")` is "2 gaps"."""
    return f"{number(value, 0)} {noun}{'' if value == 1 or not noun else 's'}".strip()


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
    if seconds < 59.95:
        return f"{seconds:.{2 if seconds < 10 else 3}g} s"
    for big, big_name, small, small_name, limit in (
        (MINUTE, "min", 1.0, "s", HOUR),
        (HOUR, "h", MINUTE, "min", DAY),
        (DAY, "d", HOUR, "h", math.inf),
    ):
        rounded = round(seconds / small) * small
        if rounded < limit:
            whole, rest = divmod(rounded, big)
            return f"{whole:,.0f} {big_name}" + (
                f" {rest / small:.0f} {small_name}" if rest else ""
            )
    return UNKNOWN


def listing(items: list[str]) -> str:
    """Joins as in: a, b and c."""
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def saved_or_added(saving: float) -> str:
    """Goes before "the bill": saved 5.0% of, or added 5.0% to."""
    return (
        f"saved {percent(saving)} of" if saving >= 0 else f"added {percent(-saving)} to"
    )


def interval(low: float, high: float, spell: Callable[[float], str] = percent) -> str:
    return (
        f"{spell(low)} to {spell(high)}"
        if math.isfinite(low) and math.isfinite(high)
        else UNKNOWN
    )


def printable(text: object) -> str:
    """Users' text on one line, with no character that a terminal would obey."""
    return "".join(char if char.isprintable() else "?" for char in str(text))


def short(text: object, width: int = 70) -> str:
    """`printable`, and no longer than a label can be."""
    plain = printable(text)
    return plain if len(plain) <= width else plain[: width - 1] + "…"
