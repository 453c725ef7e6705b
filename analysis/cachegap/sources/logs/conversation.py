"""What readers keep track of while they follow a conversation."""

from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from typing import TypeVar

from cachegap.sources.logs.request import event_label

T = TypeVar("T")


class Events(set[str]):
    """The `schema.EVENTS` in one chain since its last request."""

    def __init__(self) -> None:
        self.settings: dict[str, object] = {}
        self.started = False

    def setting(self, event: str, value: object) -> None:
        """A logged value. It is the event if it differs from the last one."""
        if value and self.settings.setdefault(event, value) != value:
            self.settings[event] = value
            self.add(event)

    def take(self) -> str | None:
        """The `events` of the request that begins now. A chain's first has none."""
        label = event_label(self) if self and self.started else None
        self.started = True
        self.clear()
        return label


def sessions(
    records: Iterable[T], opens: Callable[[T], str | None]
) -> Iterator[Iterator[T]]:
    """The records of each session in a file. `opens` gives the id in a header."""
    current = None

    def session(record: T) -> str | None:
        nonlocal current
        current = opens(record) or current
        return current

    return (run for _, run in groupby(records, session))
