"""A drawn figure as files, stamped with its data's label and the same on every run."""

import html
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import matplotlib as mpl
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

from cachegap import __version__, export
from cachegap.book import markup

IMAGE_FORMATS = ("svg", "pdf", "png")
STAMP_MARGIN_INCHES = 0.05
PNG_DPI = 200
_CREATOR = f"cachegap {__version__}"
_SAVING = {
    "svg.hashsalt": "cachegap",  # Without it, SVG ids are random.
    "figure.constrained_layout.use": False,  # Or each format would redo the layout.
    "pdf.fonttype": 42,  # Publishers refuse Type 3 fonts.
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
        return markup.title(self.markdown) or self.name

    def picture(self) -> str:
        address = f"../figures/{self.name}.svg"
        return (
            f'<a class="enlarge" href="{address}"><img src="{address}"'
            f' alt="{html.escape(self.alt)}"></a>'
        )

    def downloads(self, *more: str) -> str:
        formats = (*IMAGE_FORMATS, "csv") if self.has_csv else IMAGE_FORMATS
        return markup.downloads(f"figures/{self.name}", formats, *more)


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
        with mpl.rc_context(self.look | _SAVING):
            self._freeze_layout()
            frame = self._stamp()
            for extension in formats:
                image = io.BytesIO()
                self.figure.savefig(
                    image,
                    format=extension,
                    metadata=self._metadata(extension),
                    bbox_inches=frame,
                    dpi=PNG_DPI,
                )
                yield image.getvalue()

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
            corners = axes.get_position(original=True).get_points()
            axes.set_position(Bbox(corners.round(4)))

    def _stamp(self) -> Bbox:
        """Write the label below all that is drawn. Returns the whole, in inches."""
        figure = self.figure
        width, height = figure.get_size_inches()
        # Seaborn's grids put titles and legends outside the canvas.
        drawn = Bbox.union([figure.bbox_inches, figure.get_tightbbox()])
        stamp = figure.text(
            (drawn.x1 - STAMP_MARGIN_INCHES) / width,
            drawn.y0 / height,
            f"{self.caption.label} · {_CREATOR}",
            ha="right",
            va="top",
            size=7,
            color="#666",
            parse_math=False,
        )
        words = stamp.get_window_extent().transformed(figure.dpi_scale_trans.inverted())
        whole = Bbox.union([drawn, words.padded(STAMP_MARGIN_INCHES)])
        return Bbox(whole.get_points().round(2))

    def _metadata(self, extension: str) -> dict[str, str | None]:
        about = f"{self.caption.label}, fingerprint {self.caption.fingerprint}"
        particular: dict[str, dict[str, str | None]] = {
            "svg": {"Creator": _CREATOR, "Description": about, "Date": None},
            "pdf": {"Creator": _CREATOR, "Subject": about, "CreationDate": None},
            "png": {"Software": _CREATOR, "Description": about},
        }
        return {"Title": self.caption.title, **particular[extension]}
