"""Where the agents keep their logs."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from cachegap.sources.logs.format import Agent
from cachegap.sources.logs.registry import AGENTS

Place = tuple[Path, Agent]  # a log or a folder of logs, and whose it is

# Such as "/.claude/projects".
_BELOW_HOME = re.compile(
    "|".join(
        re.escape(f"/{folder}/{re.split('[/*]', pattern)[0]}")
        for agent in AGENTS
        for folder in agent.folders
        for pattern in agent.logs
    )
)


def own() -> Iterator[Place]:
    """The places of the user who runs cachegap."""
    for agent in AGENTS:
        for folder in moved(agent) or [Path.home() / name for name in agent.folders]:
            yield from of_agent(agent, folder)
            for other in filter(None, agent.elsewhere(folder)):
                if os.path.lexists(path := os.path.expanduser(other)):
                    yield Path(path), agent


def in_home(home: Path) -> list[Place]:
    return [
        place
        for agent in AGENTS
        for name in agent.folders
        for place in of_agent(agent, home / name)
    ]


def of_agent(agent: Agent, folder: Path) -> list[Place]:
    """The places in the agent's own folder."""
    if not os.path.isdir(folder):
        return []
    os.listdir(folder)  # raises if it is unreadable, which `glob` would not
    return [
        (path, agent) for pattern in agent.logs for path in sorted(folder.glob(pattern))
    ]


def moved(agent: Agent) -> list[Path]:
    """The agent's folder, if the environment names one."""
    return [
        Path(os.path.expanduser(value), rest).absolute()
        for variable, rest in agent.moved_by.items()
        if (value := os.environ.get(variable))
    ]


def owner(folder: Path) -> Agent | None:
    """The agent whose own folder this is."""
    full = Path(os.path.abspath(folder))  # not resolved: `~/.claude` is often a link
    for agent in AGENTS:
        if any(map(full.match, agent.folders)) or full in moved(agent):
            return agent
    return None


def keeper(folder: Path) -> Agent | None:
    """The agent among whose logs this folder lies."""
    full = Path(os.path.abspath(folder))
    for parent in full.parents:
        agent = owner(parent)
        top = full.relative_to(parent).parts[0]
        if agent and any(pattern.split("/")[0] == top for pattern in agent.logs):
            return agent
    return None


def home_of(log: Path) -> str | None:
    """The home folder in which an agent keeps this log."""
    path = os.path.abspath(log).replace(os.sep, "/")
    place = _BELOW_HOME.search(path)
    return path[: place.start()] if place else None
