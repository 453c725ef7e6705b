"""Prose, tables and JSON on standard output."""

import re
import shutil
import sys
import textwrap
from typing import Any

import msgspec
import pandas as pd

from cachegap import export
from cachegap.formatting import count, printable
from cachegap.table import Data

WIDTH = 100


def as_json(report: dict[str, Any], data: Data | None = None) -> None:
    """Prints `report`, and what reading `data` had to say.

    NaN is written as null, and the bytes are UTF-8 whatever the console's encoding.
    """
    about: dict[str, Any] = {"warnings": data.warnings if data else ()}
    if data:
        about["sources"] = data.sources
        about["skipped_lines"] = data.skipped_lines
        about["synthetic"] = data.synthetic
    encoded = msgspec.json.encode(about | report, enc_hook=_plain)
    sys.stdout.buffer.write(msgspec.json.format(encoded) + b"\n")


def as_csv(rows: pd.DataFrame, data: Data, notes: list[str]) -> None:
    """Prints `rows`, and on standard error what must stand beside them."""
    labelled = rows.assign(data="synthetic") if data.synthetic else rows
    sys.stdout.buffer.write(export.to_csv(labelled, digits=12).encode())
    print(*map(printable, notes + remarks(data)), sep="\n", file=sys.stderr)


def _plain(value: Any) -> Any:
    """A pandas time or a NumPy number, as a value that JSON has."""
    return value.isoformat() if isinstance(value, pd.Timestamp) else value.item()


def prose(*paragraphs: str, hang: int = 0) -> str:
    """Wrap the paragraphs, and indent all lines but the very first by `hang`.

    What is in backticks is never broken, so that a setting can be copied.
    """
    wrapper = textwrap.TextWrapper(
        width=min(shutil.get_terminal_size((WIDTH, 0)).columns, WIDTH),
        subsequent_indent=" " * hang,
        break_long_words=False,
        break_on_hyphens=False,
    )
    lines = []
    for paragraph in map(printable, paragraphs):
        glued = re.sub("`.*?`", lambda code: code[0].replace(" ", "\0"), paragraph)
        lines += wrapper.wrap(glued)
        wrapper.initial_indent = wrapper.subsequent_indent
    return "\n".join(lines).replace("\0", " ")


def table(cells: pd.DataFrame, text_columns: int = 1, wrap: str | None = None) -> str:
    """Aligned columns of formatted cells.

    Only the column `wrap` is wrapped, so no figure loses a digit.
    """
    # Rich takes twenty times as long on a bill by session.
    from tabulate import tabulate

    if cells.empty:
        return ""
    cells = cells.map(printable)
    if wrap:
        # Tabulate pads each heading by two, and puts two spaces between columns.
        taken = sum(
            max(len(name) + 2, cells[name].str.len().max()) + 2
            for name in cells.columns.drop(wrap)
        )
        room = max(WIDTH - taken, WIDTH // 4)
        cells[wrap] = cells[wrap].str.wrap(room, break_on_hyphens=False)
    sides = [
        "left" if no < text_columns or name == wrap else "right"
        for no, name in enumerate(cells)
    ]
    rows = cells.to_numpy().tolist()
    return tabulate(rows, list(cells), colalign=sides, disable_numparse=True)


def show(*blocks: str) -> None:
    """Prints the blocks that are not empty, with a blank line between them."""
    print("\n\n".join(filter(None, blocks)))


def remarks(data: Data) -> list[str]:
    """What must stand beside any number from `data`, apart from its warnings."""
    notes = ["This data is synthetic."] if data.synthetic else []
    if data.skipped_lines:
        notes.append(f"Skipped {count(data.skipped_lines, 'damaged line')}.")
    return notes
