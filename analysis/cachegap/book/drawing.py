"""A drawn figure as files: stamped with its data's label, and the same bytes every
time.
"""

import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

from cachegap import __version__, export
from cachegap.book import markup

IMAGE_FORMATS = ("svg", "pdf", "png")
STAMP_INCHES = 0.17
PNG_DPI = 200
_CREATOR = f"cachegap {__version__}"
# Without the salt, SVG ids are random. With the layout on, each format would redo it.
# Publishers refuse Type 3 fonts.
_SAVING = {
    "svg.hashsalt": "cachegap",
    "figure.constrained_layout.use": False,
    "pdf.fonttype": 42,
}


@dataclass(frozen=True)
class Caption:
    """What the book says about a figure.

    `markdown` is one paragraph; the rest is plain text.
    """

    name: str
    markdown: str
    alt: str
    label: str
    fingerprint: str
    has_csv: bool = False

    @property
    def title(self) -> str:
        """The caption's bold lead, or else its first sentence."""
        lead = re.match(r"\*\*(.+?)\*\*|.+?(?=\. |$)", self.markdown)
        # Of the caption's own math, only the delimiters go; an escaped dollar is still
        # an entity here.
        return markup.plain(lead[0].replace("$", "") if lead else self.name).rstrip(".")


def _look() -> dict[str, Any]:
    return {
        key: value
        for key, value in dict.items(mpl.rcParams)
        if not key.startswith(("backend", "interactive"))
    }


@dataclass(frozen=True)
class Drawing:
    """A figure that is not yet laid out, with the settings it was drawn under.

    Any process can save it.
    """

    figure: Figure
    caption: Caption
    data: pd.DataFrame | None
    look: Any = field(default_factory=_look)

    def images(self, *formats: str) -> Iterator[bytes]:
        """Lay the figure out once, then yield it in each format."""
        figure = self.figure
        width, height = figure.get_size_inches()
        with mpl.rc_context(self.look | _SAVING):
            self._freeze_layout()
            # Below the canvas, where no legend or axis label can collide with it.
            place = (1 - 0.05 / width, -0.6 * STAMP_INCHES / height)
            words = f"{self.caption.label} · {_CREATOR}"
            stamp = figure.text(
                *place,
                words,
                ha="right",
                va="center",
                size=7,
                c="#666",
                parse_math=False,
            )
            frame: dict[str, Any] = {
                "bbox_inches": Bbox([[0, -STAMP_INCHES], [width, height]]),
                "dpi": PNG_DPI,
            }
            for extension in formats:
                image = io.BytesIO()
                figure.savefig(
                    image, format=extension, metadata=self._metadata(extension), **frame
                )
                yield image.getvalue()
            stamp.remove()

    def save(self, folder: Path, formats: Sequence[str] = IMAGE_FORMATS) -> None:
        """Write NAME.svg and so on, and NAME.csv if the figure came with data."""
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / self.caption.name
        for extension, image in zip(formats, self.images(*formats), strict=True):
            path.with_suffix(f".{extension}").write_bytes(image)
        if self.data is not None:
            labelled = self.data.assign(data_label=self.caption.label)
            path.with_suffix(".csv").write_bytes(export.to_csv(labelled).encode())

    def _freeze_layout(self) -> None:
        if engine := self.figure.get_layout_engine():
            engine.execute(self.figure)
        self.figure.set_layout_engine(None)
        # The layout solver's last digits vary from run to run, and SVG ids are hashes
        # of them.
        for axes in self.figure.axes:
            axes.set_position(
                Bbox(np.round(axes.get_position(original=True).get_points(), 4))
            )

    def _metadata(self, extension: str) -> dict[str, str | None]:
        about = f"{self.caption.label}, fingerprint {self.caption.fingerprint}"
        particular: dict[str, dict[str, str | None]] = {
            "svg": {"Creator": _CREATOR, "Description": about, "Date": None},
            "pdf": {"Creator": _CREATOR, "Subject": about, "CreationDate": None},
            "png": {"Software": _CREATOR, "Description": about},
        }
        return {"Title": self.caption.title, **particular[extension]}
