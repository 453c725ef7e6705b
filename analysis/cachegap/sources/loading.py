"""Read what the search found: logs first, and as tables whatever no log format claims."""

from __future__ import annotations

import importlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice, takewhile
from pathlib import Path
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cachegap.errors import InputError
from cachegap.schema import TOKENS, ReadOptions
from cachegap.sources import Refusal, files, tables
from cachegap.sources.logs import workers
from cachegap.sources.logs.cache import Cache
from cachegap.sources.logs.log import Log
from cachegap.sources.logs.reading import Batch, Reading
from cachegap.sources.unpacking import MB

if TYPE_CHECKING:
    from pandas import DataFrame

    from cachegap.table import Data

LONG_READ = 512 * MB
MAX_CAUSES = 5  # in one message
STRAYS = (
    ".json",
    ".jsonl",
    ".txt",
)  # beside requests, such files are mostly settings, history and notes
BARE_NUMBERS = (
    "passed over, as bare numbers among requests. If they are gaps, name the file"
)

Readings = Mapping[files.File, Reading]


def load(
    paths: Sequence[str | Path],
    options: ReadOptions,
    progress: bool,
    preload: Iterable[str],
) -> Data:
    check_zone(options.timezone)
    found = files.search(paths)
    readings = read_logs(
        list(found.files.values()), options, progress, ["cachegap.table", *preload]
    )
    from cachegap.table import assemble

    logs = {file: reading for file, reading in readings.items() if reading.is_log}
    parts = [
        *(
            trouble(file.path, reading.warnings, reading.skipped_lines)
            for file, reading in logs.items()
        ),
        *read_others(readings, options),
    ]
    data = assemble(
        [
            *by_person(logs, bool(paths)),
            *(part.requests for part in parts if part.requests is not None),
        ],
        [part.gaps for part in parts if part.gaps is not None],
        sum(part.skipped_lines for part in parts),
        found.warnings + [warning for part in parts for warning in part.warnings],
    )
    if data.requests.empty and data.totals.empty and data.bare_gaps.empty:
        raise InputError(nothing_usable(paths, data, bool(logs)))
    gap_files = (
        str(part.path) for part in parts if part.gaps is not None and len(part.gaps)
    )
    return replace(data, gap_files=tuple(gap_files))


def read_logs(
    found: list[files.File], options: ReadOptions, progress: bool, preload: list[str]
) -> Readings:
    """What each file gives as a log: from the cache, or read while the modules in `preload` are imported."""
    cache = Cache(options)
    known = {
        file: cache.recall(file.path) if file.may_be_log() else Reading()
        for file in found
    }
    sizes = {file.path: file.size for file in found if known[file] is None}
    with (
        progress_bar(sum(sizes.values()), progress) as advance,
        workers.started(sizes, cache, advance) as wait,
    ):
        for module in preload:
            importlib.import_module(module)
        fresh = wait()
    if any(reading.lasting for reading in fresh.values()):
        cache.prune()
    return {file: known[file] or fresh[file.path] for file in found}


def by_person(logs: Readings, named: bool) -> Iterator[DataFrame]:
    """The requests. Each of several homes is a person, called by a hash of its place among them."""
    from cachegap.sources.logs.frame import to_frame
    from cachegap.table.pseudonyms import pseudonym

    homes: dict[Path | None, list[Batch]] = defaultdict(list)
    for file, reading in logs.items():
        if reading.batches:
            homes[file.home() if named else None] += reading.batches
            reading.batches.clear()
    people = [home.parts for home in homes if home]
    shared = len(
        list(takewhile(lambda names: len(set(names)) == 1, zip(*people, strict=False)))
    )
    for home, batches in homes.items():
        rows = to_frame(batches)
        if len(people) > 1 and home and home != Path.home():
            rows["contributor"] = pseudonym(
                "home:" + "/".join(home.parts[shared:]), "p"
            )
        yield rows


def trouble(
    path: Path | None, problems: list[str], skipped_lines: int = 0
) -> tables.Part:
    warnings = tuple(f"{path}: {problem}" for problem in problems)
    return tables.Part(skipped_lines=skipped_lines, warnings=warnings)


def read_others(readings: Readings, options: ReadOptions) -> Iterator[tables.Part]:
    """Each file that is not a log, as a table or as a warning. One that was named must be a table."""
    agent_folders = {
        file.folder for file, reading in readings.items() if reading.by_agent
    } - {None}
    folders: dict[Path | None, list[files.File]] = defaultdict(list)
    for file, probe in readings.items():
        if probe.is_log:
            continue
        is_stray = file.folder in agent_folders and file.may_be(STRAYS)
        if (
            is_stray
            and not file.agents
            and (table := request_table(file.path, options))
        ):
            yield table
        elif is_stray or file.agents:
            damaged = probe.skipped_lines if file.may_be((".json", ".jsonl")) else 0
            lost = ["damaged, and nothing in it could be read"] if damaged else []
            yield trouble(file.path, probe.warnings + lost, damaged)
        elif file.may_be(tables.SUFFIXES):
            folders[file.folder].append(file)
        else:
            yield trouble(file.path, probe.warnings)
    with_logs = {file.folder for file, reading in readings.items() if reading.is_log}
    for folder, group in folders.items():
        yield from read_tables(group, folder in with_logs, options)


def read_tables(
    group: list[files.File], has_logs: bool, options: ReadOptions
) -> Iterator[tables.Part]:
    """The files that were named, or those of one folder."""
    parts = []
    for part in tables.read_many([file.path for file in group], options):
        if isinstance(part, InputError) and not group[0].folder:
            raise part
        parts.append(
            tables.Part(warnings=(f"Passed over: {part}",))
            if isinstance(part, InputError)
            else part
        )
    has_requests = has_logs or any(part.requests is not None for part in parts)
    strays = {
        file.path
        for file in group
        if has_requests and file.folder and file.may_be(STRAYS)
    }
    for part in parts:
        is_stray = part.gaps is not None and part.path in strays
        yield trouble(part.path, [BARE_NUMBERS]) if is_stray else part


def request_table(path: Path, options: ReadOptions) -> tables.Part | None:
    """A file beside an agent's logs, unless it is one document or has only times, as the agent's own do."""
    records = list(islice(Log(path).sample(), 2))
    has_time = bool(records) and isinstance(records[0].get("time"), str | int | float)
    try:
        part = (
            tables.read(path, options)
            if has_time or len(records) != 1
            else tables.Part()
        )
    except InputError as error:
        if isinstance(error, Refusal):
            raise
        return tables.Part(warnings=(f"Passed over: {error}",)) if has_time else None
    has_tokens = (
        part.requests is not None and part.requests.filter(TOKENS).to_numpy().any()
    )
    return part if has_time or has_tokens else None


def check_zone(name: str | None) -> None:
    try:
        if name:
            ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InputError(
            f"{name!r} is not a time zone. Use a name such as Europe/Paris."
        ) from None


@contextmanager
def progress_bar(total: int, wanted: bool) -> Iterator[Callable[[int], object]]:
    if not wanted or total < LONG_READ:
        yield lambda size: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(
        console=Console(stderr=True), redirect_stdout=False, refresh_per_second=4
    ) as bar:
        task = bar.add_task("Reading logs", total=total)
        yield lambda size: bar.advance(task, size)
        bar.update(task, completed=total)


def nothing_usable(paths: Sequence[str | Path], data: Data, has_logs: bool) -> str:
    place = ", ".join(map(str, paths)) or f"the agent logs under {Path.home()}"
    causes = list(data.warnings[:MAX_CAUSES])
    if data.skipped_lines:
        causes.append(f"Damaged records skipped: {data.skipped_lines:,}.")
    if not causes:
        causes.append(
            "The logs there hold no reply from a model."
            if has_logs
            else (
                "Name a home folder, an agent's log folder, a log, a table, an archive"
                " or a gap file."
            )
        )
    return "\n".join([f"Found no requests or gaps in {place}.", *causes])
