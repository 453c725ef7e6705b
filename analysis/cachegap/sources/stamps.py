"""Dates and times in any spelling, for tables and API logs alike.

A stamp's *shape* is its text with every digit as 0. A file has few shapes, so each is matched once, and
says where the year, the month and the rest stand. That is what keeps odd spellings fast.
"""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from zoneinfo import ZoneInfo

import numpy as np

from cachegap.errors import InputError
from cachegap.sources.tables.headers import Named

_TO_SHAPE = bytes.maketrans(b"123456789", b"000000000")
_MONTHS = (
    "",
    "jan",
    "feb",
    "mar",
    "apr",
    "may",
    "jun",
    "jul",
    "aug",
    "sep",
    "oct",
    "nov",
    "dec",
)
_MONTH = rf"(?P<name>{'|'.join(_MONTHS[1:])})[a-z]*\.?"
_WEEKDAY, _DAY = r"([a-z]+,? )?", r"(?P<day>00?)(st|nd|rd|th|\.)?"
# A zone's name counts only after its offset: "CST" is three zones.
_ZONE = (
    r" ?(?P<utc>z|utc|gmt)?((?P<sign>[-+])(?P<hours>00?):?(?P<minutes>00)?( [a-z]+|"
    r" ?[(\[].*[)\]])?)?"
)
_FRACTION = r"([.,](?P<fraction>0{1,6})0*)?"
_HALF = r"( ?(?P<half>[ap])\.?m\.?)?"
_CLOCK = (
    r"([ t,:]+| at"
    rf" )(?P<hour>00?):(?P<minute>00)(:(?P<second>00){_FRACTION})?{_HALF}{_ZONE}"
)
_SPELLINGS = (
    rf"(?P<year>0000)[-/.](?P<month>00?)[-/.]{_DAY}({_CLOCK})?",
    rf"(?P<month>00?)(?P<mark>[-/.])(?P<day>00?)[-/.](?P<year>0000|00)({_CLOCK})?",  # or the day first
    rf"{_WEEKDAY}{_DAY}[ /-]{_MONTH},?[ /-](?P<year>0000|00)({_CLOCK})?",
    rf"{_WEEKDAY}{_MONTH} {_DAY},?[ -](?P<year>0000)({_CLOCK})?",
    rf"{_WEEKDAY}{_MONTH} +{_DAY}{_CLOCK} (?P<year>0000)",  # as `date` prints it
    rf"(?P<year>0000)(?P<month>00)(?P<day>00)t?(?P<hour>00)(?P<minute>00)(?P<second>00){_FRACTION}{_ZONE}",
)
_NO_TIME = np.datetime64("NaT", "us")


@lru_cache(maxsize=4096)
def _parts(shape: bytes) -> dict[str, tuple[int, str]]:
    """Where each part of a stamp starts, and its text. Empty for a shape that is no date."""
    text = shape.lower().decode("latin-1")
    found = (
        re.fullmatch(rf"\s*\[?{spelling}\]?\s*", text)
        for spelling in _SPELLINGS
        if len(text) < 100
    )
    if not (match := next(filter(None, found), None)):
        return {}
    return {
        name: (match.start(name), part)
        for name, part in match.groupdict().items()
        if part
    }


class Stamps:
    """The parts of many stamps, each as an array."""

    def __init__(self, texts: Sequence[str]) -> None:
        ended = "".join([text.replace("\0", "") + "\0" for text in texts])
        data = unicodedata.normalize("NFKC", ended).encode(errors="replace")
        shapes = data.translate(_TO_SHAPE).split(b"\0")[:-1]
        places = {shape: place for place, shape in enumerate(dict.fromkeys(shapes))}
        self.shape = np.fromiter(map(places.__getitem__, shapes), np.intp)
        self.parts, self.bytes = (
            list(map(_parts, places)),
            np.frombuffer(data, np.uint8),
        )
        self.starts = np.flatnonzero(np.r_[True, self.bytes == 0])[:-1]

    def has(self, name: str, pattern: str = "") -> np.ndarray:
        """Whether each stamp has this part."""
        found = [
            name in parts and re.match(pattern, parts[name][1]) is not None
            for parts in self.parts
        ]
        return np.array(found, bool)[self.shape]

    def number(self, name: str, width: int = 0) -> np.ndarray:
        """The part's value, or 0. With a `width`, zeros are added at its end."""
        found = [parts.get(name, (0, "")) for parts in self.parts]
        start, length = np.array([(start, len(text)) for start, text in found]).T[
            :, self.shape
        ]
        value = np.zeros(len(start), np.int64)
        for place in range(length.max()):
            digit = self.bytes.take(self.starts + start + place, mode="clip") - ord("0")
            value = np.where(place < length, 10 * value + digit, value)
        return value * 10 ** (width - length) if width else value

    def days(self, column: Named) -> np.ndarray:
        """NaT where there is no such day. One date that shows the order of day and month settles all."""
        named = np.array(
            [_MONTHS.index(parts.get("name", (0, ""))[1]) for parts in self.parts]
        )
        year, month, day = (
            self.number("year"),
            self.number("month") + named[self.shape],
            self.number("day"),
        )
        either_way, day_first = self.has("mark"), column.options.day_first
        if day_first is None:
            day_first = bool(
                (month[either_way] > 12).any() or self.has("mark", r"\.").any()
            )
            if not day_first and not (day[either_way] > 12).any():
                problem = (
                    "may have the day or the month first. Pass --day-first or"
                    " --month-first."
                )
                column.refuse(either_way & (day != month), problem)
        month, day = np.where(either_way & day_first, (day, month), (month, day))
        months = (
            12 * (year + 2000 * self.has("year", "00$") - 1970) + month - 1
        ).astype("M8[M]")
        days = months + (day - 1).astype("m8[D]")
        return np.where(
            (month >= 1) & (month <= 12) & (days.astype("M8[M]") == months),
            days,
            _NO_TIME,
        )


def read(column: Named, texts: Sequence[str]) -> np.ndarray:
    """Moments in UTC. NaT for a text that is no real date and time."""
    stamps = Stamps(texts)
    if not any(stamps.parts):
        return np.full(len(texts), _NO_TIME)
    hour, minute, second = map(stamps.number, ("hour", "minute", "second"))
    hour += 12 * (stamps.has("half", "p") & (hour < 12)) - 12 * (
        stamps.has("half", "a") & (hour == 12)
    )
    ahead = (60 * stamps.number("hours") + stamps.number("minutes")) * (
        1 - 2 * stamps.has("sign", "-")
    )
    clock = (3600 * hour + 60 * (minute - ahead) + second) * 10**6 + stamps.number(
        "fraction", 6
    )
    moments = stamps.days(column) + clock.astype("m8[us]")
    moments[(hour > 23) | (minute > 59) | (second > 59)] = _NO_TIME
    is_zoned = stamps.has("utc") | stamps.has("sign")
    return np.where(
        is_zoned, moments, from_local(column, np.where(is_zoned, _NO_TIME, moments))
    )


def from_local(column: Named, local: np.ndarray) -> np.ndarray:
    """Moments that name no zone, in UTC."""
    name = "UTC" if "utc" in column.header.lower() else column.options.timezone
    is_dated = (local > np.datetime64("1970")) & (local < np.datetime64("9999"))
    if name is None:
        column.warn(is_dated, "no time zone, so read as UTC (see --timezone).")
        return local
    try:
        zone = ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise InputError(
            f"--timezone {name} is not a time zone, such as Europe/Berlin ."
        ) from None
    # Clocks change on a quarter of an hour. Around a change, `fold` picks the earlier or the later offset.
    quarters, quarter = np.unique(
        np.where(is_dated, local.view(np.int64) // 900_000_000, 0), return_inverse=True
    )
    starts = (900 * quarters).astype("M8[s]").tolist()
    earlier, later = (
        np.array(
            [zone.utcoffset(start.replace(fold=fold)) for start in starts], "m8[us]"
        )[quarter]
        for fold in (0, 1)
    )
    column.refuse(earlier < later, f"never happened in {name}. Check --timezone.")
    column.warn(earlier > later, f"this hour came twice in {name}; read as the first.")
    return local - earlier
