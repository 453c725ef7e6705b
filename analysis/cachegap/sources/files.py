"""Which files the given paths stand for."""

import os
import re
import stat
from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path

from cachegap.errors import InputError
from cachegap.schema import BOOK_MANIFEST
from cachegap.sources import places
from cachegap.sources.logs.format import Agent
from cachegap.sources.logs.reading import unreadable
from cachegap.sources.logs.registry import AGENTS

TABLES = ("csv", "tsv", "xlsx", "parquet")  # the kinds that no agent writes
DATABASES = ("db", "sqlite")
KINDS = ("jsonl", "ndjson", "json", "log", "txt", *DATABASES, *TABLES)
# A kind, then any number or date that rotation added, then any compression. A backup,
# such as `a.csv.bak` or `a.csv~`, does not match.
_DATA_NAME = re.compile(
    rf"\.({'|'.join(KINDS)})([-._](superseded-)?\d[-._:\dTZ]*)?(\.gz|\.zst)?$",
    re.IGNORECASE,
)
# What systems and programs leave beside data. Nobody means these, so none is reported.
_LITTER = re.compile(
    r"^(\.git|\.DS_Store|Thumbs\.db)$|^(~\$|\._)|\.lock$|-(wal|shm|journal)$"
)
SIDE_FOLDERS = {name for agent in AGENTS for name in agent.side_folders}
FOLDER_LOGS = {f"{agent.folder_logs}/*": agent for agent in AGENTS if agent.folder_logs}


@dataclass(frozen=True, eq=False)
class File:
    path: Path
    size: int
    folder: Path | None  # the given folder that held it; None if it was named itself
    agent: Agent | None  # the agent among whose logs it lies

    @property
    def kind(self) -> str | None:
        return kind_of(self.path.name)


def kind_of(name: str) -> str | None:
    """Which of `KINDS` a file is by its name."""
    ending = _DATA_NAME.search(name)
    return ending[1].lower() if ending else None


@dataclass
class Search:
    """Goes by names, so as not to open everything. A named file may have any name."""

    # By their identity on the disk, so that two names for a file are one.
    files: dict[object, File] = field(default_factory=dict)
    visited: set[object] = field(default_factory=set)
    passed_over: list[Path] = field(default_factory=list)

    def add(self, path: Path, folder: Path | None, agent: Agent | None) -> None:
        status = path.stat()
        identity = (status.st_dev, status.st_ino) if status.st_ino else path.resolve()
        if stat.S_ISREG(status.st_mode):
            if folder is None or identity not in self.files:
                self.files[identity] = File(path, status.st_size, folder, agent)
        elif not stat.S_ISDIR(status.st_mode):
            if folder is None:
                raise InputError(f"{path} is not a regular file. Save it to one first.")
            self.passed_over.append(path)
        elif pattern := next(filter(path.absolute().match, FOLDER_LOGS), None):
            size = sum(entry.stat().st_size for entry in os.scandir(path))
            self.files[identity] = File(
                path, size, folder or path, FOLDER_LOGS[pattern]
            )
        elif identity not in self.visited:
            self.visited.add(identity)
            self.add_folder(path, folder or path, agent)

    def add_folder(self, path: Path, folder: Path, agent: Agent | None) -> None:
        if not agent and self.add_places(path, folder):
            return
        names = set(os.listdir(path))
        if BOOK_MANIFEST in names:  # its figures' CSV files would pass for gap files
            self.passed_over.append(path)
            return
        # Codex leaves a compressed copy beside a log that it has taken up again.
        copies = {f"{name}.zst" for name in names}
        for name in sorted(names - SIDE_FOLDERS):
            if _LITTER.search(name) or (agent and is_side_file(name, agent)):
                continue
            if name not in copies and is_wanted(path / name):
                self.add(path / name, folder, agent)
            # Among an agent's logs, what is not JSON is a note or an attachment.
            elif not agent or (".json" in name and name not in copies):
                self.passed_over.append(path / name)

    def add_places(self, path: Path, folder: Path) -> bool:
        """Add just the logs, if this is a home or an agent's folder. Says if it is."""
        if owner := places.owner(path):
            logs = places.of_agent(owner, path)
        else:
            logs = places.in_home(path)
            if path.resolve() != Path.home().resolve():
                if not logs:
                    return False
                self.passed_over += map(
                    path.joinpath, filter(kind_of, os.listdir(path))
                )
        for place, agent in logs:
            self.add(place, folder, agent)
        return True


def is_side_file(name: str, agent: Agent) -> bool:
    return any(fnmatch(name, pattern) for pattern in agent.side_files)


def is_wanted(path: Path) -> bool:
    """Whether an entry of a folder is data, or a folder to search."""
    if path.name.startswith(".") or path.name == "node_modules":
        return False
    if kind_of(path.name):
        return True
    links_up = path.is_symlink() and os.path.isdir(path) and holds(path, path.parent)
    return os.path.isdir(path) and not links_up


def holds(outer: Path, inner: Path) -> bool:
    return inner.resolve().is_relative_to(outer.resolve())


def search(paths: Sequence[str | Path]) -> Search:
    """The files under the paths or, given none, the user's agent logs."""
    result = Search()
    try:
        for given in paths:
            path = Path(os.path.expanduser(given))
            if not os.path.lexists(path):
                raise InputError(f"{path} does not exist.")
            result.add(path, None, places.keeper(path) if path.is_dir() else None)
        if not paths:
            for place, agent in places.own():
                result.add(place, place, agent)
    except OSError as error:
        raise unreadable(error.filename, error.strerror) from None
    except RecursionError:
        raise InputError("The folders are nested too deeply to search.") from None
    return result
