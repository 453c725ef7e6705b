"""How a module describes an agent: where its logs are, and how they are read."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cachegap.sources.logs.log import Log
from cachegap.sources.logs.request import Request


@dataclass(frozen=True, eq=False)
class Agent:
    """`read` gets every log in which `recognises` accepts an early record.

    For a SQLite file, that record is `{"sqlite": {table: columns}}`.
    """

    tool: str
    recognises: Callable[[dict[str, Any]], bool]
    read: Callable[[Log], Iterable[Request]]
    # The agent's own folders, relative to the home.
    folders: tuple[str, ...]
    # Glob patterns in such a folder. A match that is a folder is searched whole.
    logs: tuple[str, ...]
    # Patterns for the names of files among the logs that hold no requests.
    side_files: tuple[str, ...] = ()
    # Folders whose files may look like logs. They are left out wherever they are.
    side_folders: tuple[str, ...] = ()
    # For each environment variable, the agent's folder relative to its value.
    moved_by: Mapping[str, str] = field(default_factory=dict)
    # Gives further places from the user's settings, given the agent's folder.
    elsewhere: Callable[[Path], Iterable[str | Path | None]] = lambda folder: ()
    # The ending of folders whose subfolders are each one log of many JSON files.
    folder_logs: str | None = None
    # Whether its places also hold telemetry, which is read as a table.
    has_telemetry: bool = False
