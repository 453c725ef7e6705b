"""How a module describes an agent: where its logs are, and how they are read.

The rules for a reader:

- Give `request` an id that is unique, and the same in every copy of the log. Join the
  time, model and counts if the log has none. Archives store its hash, so keep it
  stable.
- Give `time` the start of the request, and not the time at which the reply was logged.
- Keep the token counts disjoint, and count reasoning as output. A write whose lifetime
  is not logged is `write_unknown`.
- Give a subagent its parent's `session` and its own `chain`.
- Put no prompt text and no path in any field.
- Depend only on the log, since what it gave is remembered until it changes.
- Raise `InputError` for a count that is not understood. Name the file, the field and
  the cure.
- Declare only the fields that are needed, each with a default, and do not import
  pandas. Readers run in worker processes, which must start quickly.
- Give the line's class an `is_own` method, so that a file of two formats is refused.

`Log.records` decompresses, and saves what it can from damaged lines. It drops a
mistyped field, but skips the record if the field's path has `usage` or `token`.
`conversation` helps with events, and with files that join several sessions. Afterwards,
requests without tokens or a time are dropped, and those with one id count once.
"""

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
