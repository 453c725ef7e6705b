"""A drawn figure as files: stamped with its data's label, and the same bytes every time."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

from cachegap import __version__, export
from cachegap.book import FORMATS
from cachegap.figures import style

STAMP_INCHES = 0.17
PNG_DPI = 200
_CREATOR = f"cachegap {__version__}"


@dataclass(frozen=True)
class Drawing:
    """A figure that is not yet laid out, with the numbers that it shows."""

    name: str
    figure: Figure
    numbers: pd.DataFrame
    label: str

    def images(self, *formats: str) -> Iterator[bytes]:
        """Lay the figure out once, then yield it in each format."""
        figure = self.figure
        width, height = figure.get_size_inches()
        # Without the salt, SVG ids are random; with the default layout on, each format would redo it.
        with mpl.rc_context({"svg.hashsalt": "cachegap", "figure.constrained_layout.use": False}):
            self._freeze_layout()
            # Below the canvas, where no legend or axis label can collide with it.
            figure.text(
                1 - 0.05 / width,
                -0.6 * STAMP_INCHES / height,
                f"{self.label} · {_CREATOR}",
                ha="right",
                va="center",
                size=7,
                color="#666666",
                parse_math=False,
            )
            with_stamp = Bbox([[0, -STAMP_INCHES], [width, height]])
            for extension in formats:
                image = io.BytesIO()
                figure.savefig(
                    image,
                    format=extension,
                    dpi=PNG_DPI,
                    facecolor="white",
                    bbox_inches=with_stamp,
                    metadata=self._metadata(extension),
                )
                yield image.getvalue()

    def save(self, folder: Path) -> None:
        """Write NAME.svg, .pdf, .png and .csv. May run in a fresh process."""
        style.use()
        rows = self.numbers if len(self.numbers) else self.numbers.reindex([0])
        csv = export.to_csv(rows.assign(data_label=self.label)).encode()
        for extension, content in zip(FORMATS, [*self.images(*FORMATS[:-1]), csv], strict=True):
            (folder / f"{self.name}.{extension}").write_bytes(content)

    def _freeze_layout(self) -> None:
        if engine := self.figure.get_layout_engine():
            engine.execute(self.figure)
        self.figure.set_layout_engine(None)
        # The layout solver's last digits vary from run to run, and SVG ids are hashes of them.
        for axes in self.figure.axes:
            axes.set_position(Bbox(np.round(axes.get_position(original=True).get_points(), 4)))

    def _metadata(self, extension: str) -> dict[str, str | None]:
        particular: dict[str, dict[str, str | None]] = {
            "svg": {"Creator": _CREATOR, "Description": self.label, "Date": None},
            "pdf": {"Creator": _CREATOR, "Subject": self.label, "CreationDate": None},
            "png": {"Software": _CREATOR, "Description": self.label},
        }
        return {"Title": self.name, **particular[extension]}
