"""The way from paths to the request table.

1. `files.search` lists the files that the paths stand for.
2. `read_logs` gives each to the reader of the agent that wrote it, if one did.
3. `read_others` reads the rest: an archive as it was stored, and any other as a table.
4. `table.assemble` stacks their rows, and counts each request once.

pandas is imported only once the logs are being read, so its modules are imported late.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cachegap.errors import InputError, NoData, Unclear
from cachegap.schema import TOKENS, ReadOptions
from cachegap.sources import files, places
from cachegap.sources.files import File
from cachegap.sources.logs import pi, workers
from cachegap.sources.logs.cache import Cache
from cachegap.sources.logs.reading import Reading, unreadable

if TYPE_CHECKING:
    from pandas import DataFrame

    from cachegap.sources.tables import Part
    from cachegap.table import Data

MAX_NAMED = 5  # files or causes, in one message


@dataclass
class Gathered:
    """What the files have given so far. Each frame numbers its files in `file`."""

    requests: list[DataFrame] = field(default_factory=list)
    gaps: list[DataFrame] = field(default_factory=list)
    file_count: int = 0
    skipped_lines: int = 0
    warnings: list[str] = field(default_factory=list)
    passed_over: list[Path] = field(default_factory=list)
    gap_files: list[str] = field(default_factory=list)


def load(
    inputs: Sequence[str | Path | DataFrame],
    options: ReadOptions,
    progress: bool,
    preload: Iterable[str],
) -> Data:
    check_zone(options.timezone)
    # Known by their columns, since pandas is not imported yet.
    frames: list[Any] = [given for given in inputs if hasattr(given, "columns")]
    paths = [given for given in inputs if not hasattr(given, "columns")]
    search = files.search(paths) if paths or not frames else files.Search()
    readings = read_logs(list(search.files.values()), options, progress, preload)

    gathered = Gathered(passed_over=search.passed_over)
    logs = {file: reading for file, reading in readings.items() if reading.tool}
    add_logs(gathered, logs, by_home=bool(paths))
    parts = read_others(gathered, readings, options)
    add_tables(gathered, [*parts, *read_frames(frames, options)])
    if gathered.passed_over:
        gathered.warnings.append(passed_over_warning(gathered.passed_over))

    from cachegap.table import assemble

    data = assemble(
        gathered.requests, gathered.gaps, gathered.skipped_lines, gathered.warnings
    )
    if data.requests.empty and data.totals.empty and data.bare_gaps.empty:
        names = [*map(str, paths), *("the DataFrame" for _ in frames)]
        raise InputError(nothing_usable(names, data, bool(logs)))
    return replace(
        data,
        gap_files=tuple(gathered.gap_files),
        paths=None if frames else tuple(map(Path, paths)),
    )


def read_logs(
    candidates: list[File], options: ReadOptions, progress: bool, preload: Iterable[str]
) -> dict[File, Reading]:
    """What each file gives as an agent's log, from the read cache or afresh."""
    cache = Cache(options)
    known = {
        file: Reading() if file.kind in files.TABLES else cache.recall(file.path)
        for file in candidates
    }
    sizes = {file.path: file.size for file in candidates if not known[file]}
    fresh = workers.read(sizes, cache, progress, ["cachegap.table", *preload])
    cache.prune()
    return {file: known[file] or fresh[file.path] for file in candidates}


def add_logs(gathered: Gathered, logs: dict[File, Reading], by_home: bool) -> None:
    """Add a frame of requests for each home. Each of several homes is a person."""
    from cachegap.sources.logs.frame import to_frame

    homes: dict[str | None, dict[int, Reading]] = defaultdict(dict)
    for number, (file, reading) in enumerate(logs.items()):
        gathered.skipped_lines += reading.skipped_lines
        gathered.warnings += (f"{file.path}: {text}" for text in reading.warnings)
        if reading.count:
            homes[places.home_of(file.path) if by_home else None][number] = reading
        elif not file.agent:  # among an agent's logs, empty sessions are common
            gathered.passed_over.append(file.path)
    gathered.file_count = len(logs)
    repeated = repeated_sums(gathered, logs)
    is_team = len(homes.keys() - {None}) > 1
    for home, readings in homes.items():
        frame = to_frame(readings)
        if repeated:
            frame = frame[~frame["request"].isin(repeated)].reset_index(drop=True)
        if is_team and home and Path(home) != Path.home():
            from cachegap.table.people import stand_in

            frame["contributor"] = stand_in(frame)
        gathered.requests.append(frame)


def repeated_sums(gathered: Gathered, logs: dict[File, Reading]) -> set[str]:
    """The ids of requests that only add up subagents whose own logs were read."""
    present = {pi.log_key(file.path) for file in logs if logs[file].tool == "pi"}
    repeated = set()
    for file, reading in logs.items():
        for request, keys in reading.sums_of_logs.items():
            if present.isdisjoint(keys):
                continue
            repeated.add(request)
            if not present.issuperset(keys):
                gathered.warnings.append(
                    f"{file.path}: subagents without their logs are left out"
                )
    return repeated


def read_others(
    gathered: Gathered, readings: dict[File, Reading], options: ReadOptions
) -> list[Part]:
    """Read the files that are no agent's log. All questions are asked at once."""
    parts: dict[File, Part] = {}
    questions: list[Unclear] = []
    for file, probe in readings.items():
        if probe.tool or add_archive(gathered, file):
            continue
        try:
            parts[file] = read_table(file, probe, options)
        except Unclear as question:
            questions.append(question)
        except NoData:
            if not file.folder:
                raise
            if file.agent and file.kind in ("json", "jsonl"):
                gathered.skipped_lines += probe.skipped_lines
            # An agent makes a log before it has a line, or a database before a table.
            if not file.agent or (file.size and not probe.is_database):
                gathered.passed_over.append(file.path)
    if questions:
        raise Unclear.joined(questions)
    with_logs = {file.folder for file in readings if readings[file].tool}
    for file in strays(parts, with_logs):
        del parts[file]
        gathered.passed_over.append(file.path)
    gathered.gap_files = [str(file.path) for file in parts if parts[file].gaps]
    return list(parts.values())


def add_archive(gathered: Gathered, file: File) -> bool:
    """Add the file if it is an archive, and say whether it is."""
    if file.agent or not is_parquet(file):
        return False
    from cachegap.table import stored

    frame = stored.read(file.path)
    if frame is not None:
        gathered.requests.append(frame.assign(file=gathered.file_count))
        gathered.file_count += 1
    return frame is not None


def is_parquet(file: File) -> bool:
    if file.kind:
        return file.kind == "parquet"
    with file.path.open("rb") as opened:
        return opened.read(4) == b"PAR1"


def read_table(file: File, probe: Reading, options: ReadOptions) -> Part:
    """Raises `NoData` for what is known to be no table, as `tables.read` does."""
    if file.kind in files.DATABASES and file.size and not probe.is_database:
        raise unreadable(file.path, "it is not a SQLite database")
    if probe.is_database:
        raise NoData(f"{file.path} is not the database of an agent.")
    # A new kind of side file must not be billed, nor stop the bill with a question.
    if file.agent and not file.agent.has_telemetry:
        raise NoData(f"{file.path} lies among an agent's logs, and is not one.")
    from cachegap.sources import tables

    part = tables.read(file.path, options)
    return as_telemetry(part, file.agent.tool) if file.agent else part


def as_telemetry(part: Part, tool: str) -> Part:
    """Marks the calls as the agent's, so that they give way to its own log of them."""
    import pyarrow as pa

    if not (table := part.requests):
        return part
    columns = dict(zip(table.column_names, table.columns, strict=True))
    columns["tool"] = pa.repeat(tool, len(table))
    columns["secondhand"] = pa.repeat(True, len(table))
    return replace(part, requests=pa.table(columns))


def strays(parts: dict[File, Part], with_logs: set[Path | None]) -> list[File]:
    """The text and JSON files in folders that only look like data.

    These are bare numbers beside requests, such as `pid.txt`, and bare times beside an
    agent's logs, such as its history of prompts.
    """
    with_requests = with_logs | {file.folder for file in parts if parts[file].requests}
    return [
        file
        for file, part in parts.items()
        if file.folder
        and file.kind not in files.TABLES
        and file.folder in (with_logs if part.requests else with_requests)
        and not has_tokens(part)
    ]


def has_tokens(part: Part) -> bool:
    if part.requests is None:
        return False
    names = set(TOKENS).intersection(part.requests.column_names)
    return any((part.requests[name].to_numpy() > 0).any() for name in names)


def read_frames(frames: list[DataFrame], options: ReadOptions) -> list[Part]:
    if not frames:
        return []
    from cachegap.sources import tables

    return [tables.from_frame(frame, options) for frame in frames]


def add_tables(gathered: Gathered, parts: list[Part]) -> None:
    if not parts:
        return
    from cachegap.sources import tables

    requests, gaps = tables.stacked(parts, first_file=gathered.file_count)
    gathered.requests += requests
    gathered.gaps += gaps
    for part in parts:
        gathered.skipped_lines += part.skipped_lines
        gathered.warnings += part.warnings


def check_zone(name: str | None) -> None:
    try:
        if name:
            ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InputError(
            f"{name!r} is not a time zone. Use a name such as Europe/Paris."
        ) from None


def passed_over_warning(paths: list[Path]) -> str:
    """One line for all, which begins with those that are likeliest to be data."""
    paths = sorted(paths, key=lambda path: (not files.kind_of(path.name), path))
    names = ", ".join(map(str, paths[:MAX_NAMED]))
    if len(paths) > MAX_NAMED:
        names += f" and {len(paths) - MAX_NAMED:,} more"
    return f"Passed over {names}. To have one read, name it."


def nothing_usable(names: list[str], data: Data, has_logs: bool) -> str:
    place = ", ".join(names) or f"the agent logs under {Path.home()}"
    lines = [f"Found no requests or gaps in {place}.", *data.warnings[-MAX_NAMED:]]
    if data.skipped_lines:
        lines.append(f"Damaged records skipped: {data.skipped_lines:,}.")
    elif has_logs:
        lines.append("The logs there hold no reply from a model.")
    elif not data.warnings:
        lines.append("Name a home folder, a log, a table, an archive or a gap file.")
    return "\n".join(lines)
