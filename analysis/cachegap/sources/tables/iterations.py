"""Replies of Claude in which several models ran, as one request for each run."""

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cachegap.errors import InputError
from cachegap.schema import TOKENS
from cachegap.sources.logs.anthropic import Iteration, with_iterations
from cachegap.sources.logs.request import Request
from cachegap.sources.tables.sheet import Sheet, mask

_SEVERAL_RUNS = r"\},\s*\{|compaction|advisor"
_OF_A_RUN = (*TOKENS, "chain", "model", "tier", "trigger", "reset")


def with_runs(sheet: Sheet, table: pa.Table, logged: pa.Array) -> pa.Table:
    """`logged` has each row's `usage.iterations`, as JSON."""
    has_runs = mask(pc.match_substring_regex(logged, _SEVERAL_RUNS))
    replies = zip(
        table.filter(has_runs).to_pylist(), logged.filter(has_runs), strict=True
    )
    runs = []
    for row, text in replies:
        try:
            iterations = msgspec.json.decode(text.as_py(), type=list[Iteration])
        except msgspec.DecodeError as error:
            raise InputError(
                f"{sheet.path}: `iterations` is damaged: {error}."
            ) from None
        took = (row.get("end") or row["time"]) - row["time"]
        given = {name: row[name] for name in _OF_A_RUN if name in row}
        # The runs' times count from 1, as 0 would stand for "not logged".
        whole = Request(
            request="", tool="", time=1, end=1 + took.total_seconds(), **given
        )
        for run in with_iterations(whole, iterations):
            later = np.timedelta64(round(1e6 * ((run.time or 1) - 1)), "us").item()
            own = {name: getattr(run, name) for name in _OF_A_RUN}
            own["request"] = row.get("request") and row["request"] + run.request
            runs.append(row | own | {"time": row["time"] + later})
    if not runs:
        return table
    records = pa.array([run.pop("record") for run in runs], pa.uint64())
    more = pa.Table.from_pylist(runs).append_column("record", records)
    return pa.concat_tables(
        [table.filter(~has_runs), more], promote_options="permissive"
    )
