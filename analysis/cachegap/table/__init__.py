"""The request table: each request once, under the right person.

`assembly` leads a row through the other modules: `stacking`, `identity`, `matching`,
`people`, `totals` and `copies`. `stored` is the table as an archive.
"""

from collections.abc import Sequence

import pandas as pd

from cachegap.table.assembly import assemble
from cachegap.table.data import Data, Source

__all__ = ["Data", "Source", "assemble", "combine"]


def combine(
    requests: Sequence[pd.DataFrame],
    gaps: Sequence[pd.DataFrame] = (),
    skipped_lines: int = 0,
    warnings: Sequence[str] = (),
) -> Data:
    """One `Data` from DataFrames, whose columns are understood as a file's are.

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
