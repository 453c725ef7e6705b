"""How a module describes a log format."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cachegap.sources.logs.log import Log
from cachegap.sources.logs.request import Request


@dataclass(frozen=True)
class Agent:
    """Where an agent keeps its logs."""

    folders: tuple[str, ...]  # its own folder, relative to the home
    logs: tuple[
        str, ...
    ]  # glob patterns in that folder; a match that is a folder is searched whole
    not_logs: tuple[str, ...] = ()  # folders in there whose files may look like logs
    moved_by: Mapping[str, str] = field(
        default_factory=dict
    )  # variable -> the folder, relative to its value
    elsewhere: Callable[[Path], Iterable[str | Path | None]] = (
        lambda folder: ()
    )  # from the user's settings


@dataclass(frozen=True)
class Format:
    """`read` gets every log in which `recognises` accepts an early record.

    For a SQLite file, that record is `{"sqlite": {table: columns}}`.
    """

    recognises: Callable[[dict[str, Any]], bool]
    read: Callable[[Log], Iterable[Request]]
    agent: Agent | None = None
    one_log: str | None = (
        None  # a pattern for folders whose JSON files together are one log
    )
    # Values of a record's `type` that give the format away when it is joined to another log. "" is none.
    marks: tuple[str, ...] = ("",)
