"""Which files the given paths stand for."""

import os
import re
import stat
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cachegap.errors import InputError
from cachegap.schema import BOOK_MANIFEST
from cachegap.sources import tables
from cachegap.sources.logs.format import Agent
from cachegap.sources.logs.registry import FORMATS

AGENTS = [known.agent for known in FORMATS if known.agent]
ONE_LOG = [known.one_log for known in FORMATS if known.one_log]
PASSED_OVER = {"node_modules", *(name for agent in AGENTS for name in agent.not_logs)}
LOG_SUFFIXES = {".jsonl", ".ndjson", ".json", ".log", ".txt", ".db", ".sqlite"}
SUFFIXES = LOG_SUFFIXES.union(tables.SUFFIXES)
_IN_HOME = re.compile(
    "|".join(
        re.escape(f"/{folder}/{re.split('[/*]', pattern)[0]}")
        for agent in AGENTS
        for folder in agent.folders
        for pattern in agent.logs
    )
)

Identity = tuple[int, int] | Path  # on the disk, so that two names for a file are one


@dataclass(frozen=True)
class File:
    path: Path
    size: int
    folder: (
        Path | None
    )  # the given folder that it was found in; None if it was named itself
    agents: bool  # whether it lies where an agent keeps its logs

    def may_be(self, suffixes: Container[str]) -> bool:
        """A search goes by names, so as not to open everything; `a.jsonl.1.gz` counts as `.jsonl`."""
        endings = self.path.name.lower().split(".")[1:]
        return any(f".{ending}" in suffixes for ending in endings) or self.folder in (
            None,
            self.path,
        )

    def may_be_log(self) -> bool:
        return self.may_be(LOG_SUFFIXES) or self.path.is_dir()

    def home(self) -> Path | None:
        """The home folder that it lies in as an agent's log."""
        path = os.path.abspath(self.path).replace(os.sep, "/")
        place = _IN_HOME.search(path)
        return Path(path[: place.start()]) if place else None


@dataclass
class Search:
    files: dict[Identity, File] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    visited: set[Identity] = field(default_factory=set)

    def add(self, path: Path, folder: Path | None, agents: bool = False) -> None:
        try:
            status = path.stat()
            identity = (
                (status.st_dev, status.st_ino) if status.st_ino else path.resolve()
            )
            if not stat.S_ISDIR(status.st_mode):
                file = File(path, status.st_size, folder, agents)
                is_new = folder is None or identity not in self.files
                if is_new and stat.S_ISREG(status.st_mode) and file.may_be(SUFFIXES):
                    self.files[identity] = file
            elif any(path.absolute().match(pattern) for pattern in ONE_LOG):
                size = sum(entry.stat().st_size for entry in os.scandir(path))
                self.files[identity] = File(path, size, folder or path, agents=True)
            elif (
                folder not in (None, path)
                and path.is_symlink()
                and holds(path, path.parent)
            ):
                self.warnings.append(
                    f"{path}: not followed, as it links to a folder that holds it"
                )
            elif identity not in self.visited:
                self.visited.add(identity)
                self.add_folder(path, folder or path, agents)
        except OSError as error:
            self.warnings.append(f"{path}: {error.strerror}")
        except RecursionError:
            self.warnings.append(f"{path}: folders are nested too deeply")

    def add_folder(self, path: Path, folder: Path, agents: bool) -> None:
        if not agents and (places := log_places(path)) is not None:
            for place in places:
                self.add(place, folder, agents=True)
            return
        names = set(os.listdir(path))
        if BOOK_MANIFEST in names:  # its figures' CSV files would pass for gap files
            if path == folder:
                self.warnings.append(f"{path}: not searched, as it holds a built book")
            return
        copies = {f"{name}.zst" for name in names}  # the plain file is the current one
        for name in sorted(names - copies - PASSED_OVER):
            if not name.startswith("."):
                self.add(path / name, folder, agents)


def holds(outer: Path, inner: Path) -> bool:
    return inner.resolve().is_relative_to(outer.resolve())


def search(paths: Sequence[str | Path]) -> Search:
    """The files under the paths or, given none, the user's agent logs."""
    found = Search()
    for given in paths:
        path = Path(os.path.expanduser(given))
        if not os.path.lexists(path):
            raise InputError(f"{path} does not exist.")
        if os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path)):
            raise InputError(f"{path} is not a regular file. Save it to one first.")
        found.add(
            path,
            None,
            agents=os.path.isdir(path) and inside_logs(Path(os.path.abspath(path))),
        )
    if not paths:
        for place in own_places():
            found.add(place, place, agents=True)
    return found


def own_places() -> Iterator[Path]:
    for agent in AGENTS:
        for folder in moved(agent) or [Path.home() / name for name in agent.folders]:
            yield from places(agent, folder)
            others = (
                Path(os.path.expanduser(other))
                for other in agent.elsewhere(folder)
                if other
            )
            yield from filter(os.path.lexists, others)


def moved(agent: Agent) -> list[Path]:
    """The agent's folder, if the environment names one."""
    values = (
        (os.environ.get(variable), rest) for variable, rest in agent.moved_by.items()
    )
    return [Path(os.path.expanduser(value), rest) for value, rest in values if value]


def places(agent: Agent, folder: Path) -> Iterable[Path]:
    if not os.path.isdir(folder):
        return []
    if not os.access(folder, os.R_OK | os.X_OK):
        return [folder]  # to be reported
    return sorted(place for pattern in agent.logs for place in folder.glob(pattern))


def is_folder_of(agent: Agent, folder: Path) -> bool:
    full = Path(os.path.abspath(folder))  # not resolved: `~/.claude` is often a link
    return any(map(full.match, agent.folders)) or full in map(
        Path.absolute, moved(agent)
    )


def log_places(folder: Path) -> list[Path] | None:
    """Where the logs are if this is a home or an agent's folder, which hold much else. Otherwise None."""
    found: list[Path] = []
    for agent in AGENTS:
        if is_folder_of(agent, folder):
            return list(places(agent, folder))
        found += (
            place for name in agent.folders for place in places(agent, folder / name)
        )
    return found if found or folder.resolve() == Path.home().resolve() else None


def inside_logs(path: Path) -> bool:
    roots = [
        (agent, parent)
        for agent in AGENTS
        for parent in path.parents
        if is_folder_of(agent, parent)
    ]
    return any(
        path.is_relative_to(root / pattern.split("/")[0])
        for agent, root in roots
        for pattern in agent.logs
    )
