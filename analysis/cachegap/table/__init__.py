"""The request table: its column types, each request once, and names that are safe to share."""

from collections.abc import Sequence

import pandas as pd

from cachegap.table.assembly import Data, Source, assemble, by_column

__all__ = ["Data", "Source", "assemble", "by_column", "combine"]


def combine(
    requests: Sequence[pd.DataFrame],
    gaps: Sequence[pd.DataFrame] = (),
    skipped_lines: int = 0,
    warnings: Sequence[str] = (),
) -> Data:
    """One `Data` from DataFrames, whose columns are understood as `load` understands those of a file.

    Each request counts once, however many of the frames hold it.
    """
    from cachegap.sources.tables import from_frame, stacked

    parts = [from_frame(frame) for frame in requests if len(frame)]
    request_frames, gap_frames = stacked(parts)
    return assemble(
        request_frames,
        [*gaps, *gap_frames],
        skipped_lines + sum(part.skipped_lines for part in parts),
        [*warnings, *(warning for part in parts for warning in part.warnings)],
    )
