"""Every file that is no agent's log: gap files, tables, exports and logged API calls.

They take one path. `containers` opens a file as a sheet of named columns. `fields`
finds its entry in `formats`, and `usage` the entries in `shapes`. `requests` or `gaps`
then makes its rows, and `parts` joins these steps.
"""

from cachegap.sources.tables.parts import Part, from_frame, read, stacked
from cachegap.sources.tables.price_table import read_columns

__all__ = ["Part", "from_frame", "read", "read_columns", "stacked"]
