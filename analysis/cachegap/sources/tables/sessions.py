"""What a conversation is, in a file that has no column for it."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cachegap.sources.tables.fields import Fields
from cachegap.sources.tables.sheet import Rows
from cachegap.sources.tables.times import FIRST_REAL_TIME
from cachegap.sources.tables.tokens import total_input
from cachegap.table.hashing import hash_texts, mix


def columns(fields: Fields, rows: Rows, is_call: np.ndarray) -> Rows:
    trace = fields.first("trace")  # which is no session if each call has its own
    if trace and len(trace.text.filter(is_call).unique()) < is_call.sum():
        return {"session": trace.text}
    has_own_clock = not (rows["time"] > FIRST_REAL_TIME).any()
    whole = np.asarray(rows["record"]).sum()  # which tells this file from others
    file = str(whole)
    if fields["document"]:
        session = fields.text("document")
    elif rows.keys() & {"hash_ids", "prefix", "prefix_tokens"}:
        # These columns say all that the requests share, so none continues another.
        return {"session": _one_each(rows)}
    elif has_own_clock:
        session = pa.repeat(file, len(is_call))
    else:
        if is_call.sum() > 1 and len(fields.sheet.columns) > 1 and "chain" not in rows:
            fields.sheet.warn(
                "nothing names the session, so all its requests are one conversation "
                "(see --column session=NAME)."
            )
        return {}
    if not has_own_clock:
        return {"session": session}
    own = {"session": session, "record": rows["record"] + whole}
    if "hash_ids" in rows:  # its blocks are no other file's
        own["hash_ids"] = pc.replace_substring_regex(
            rows["hash_ids"], r"(\S+)", rf"{file[:9]}-\1"
        )
    return own


def _one_each(rows: Rows) -> pa.Array:
    """A name for each row, which is the same in any container."""
    content = mix(rows["time"].view(np.uint64)) + total_input(rows).astype(np.uint64)
    for role in rows.keys() & {"prefix", "hash_ids"}:
        content += hash_texts(rows[role].cast(pa.string()).fill_null(""))
    twin = pd.Series(content).groupby(content).cumcount().to_numpy(np.uint64)
    return pa.array(mix(content) + twin).cast(pa.string())
