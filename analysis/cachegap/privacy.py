"""Data made fit for a book, which may be published. The numbers stay as they are."""

import re
from collections import Counter
from dataclasses import replace

import pandas as pd

from cachegap.formatting import count
from cachegap.table import Data
from cachegap.table.pseudonyms import hidden, mapped, public_label

_PLACE = re.compile(r".*(?:[/\\][^:]*|\.\w{1,8}): |.*?: ", re.DOTALL)
_QUOTED = re.compile(r"""(?<!\w)('(\\.|[^'])*'|"(\\.|[^"])*")""")


def shareable(data: Data) -> Data:
    """The same requests with only the labels that an archive would keep readable."""
    if data.shareable:
        return data
    chosen = set(data.names.values())

    def person(name: str) -> str:
        return name if name in chosen else public_label("contributor", name)

    def clean(rows: pd.DataFrame) -> pd.DataFrame:
        return hidden(rows).assign(contributor=mapped(rows["contributor"], person))

    warnings = Counter(map(_without_place, data.warnings))
    return replace(
        data,
        requests=clean(data.requests),
        totals=clean(data.totals),
        warnings=tuple(
            f"In {count(files, 'file')}: {warning}"
            for warning, files in warnings.items()
        ),
        gap_files=(),
        individuals=frozenset(),
        paths=None,
        shareable=True,
    )


def _without_place(warning: str) -> str:
    if warning.startswith("Passed over"):  # its reason may quote anything in the file
        return "nothing could be read."
    warning = _QUOTED.sub("“…”", _PLACE.sub("", warning, count=1))
    return re.sub(r"\S*(@|\\|/(?!A\b))\S*", "…", warning)
