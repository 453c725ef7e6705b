"""A table of the book, and its files."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from cachegap import typeset
from cachegap.book import markup


@dataclass(frozen=True, eq=False)
class Table:
    """`markdown` is the caption, and `label` names the data in plain text."""

    name: str
    markdown: str
    label: str
    frame: pd.DataFrame

    def downloads(self) -> str:
        return markup.downloads(f"tables/{self.name}", ("csv", "tex", "md"))

    def save(self, folder: Path) -> None:
        caption = f"{markup.caption_text(self.markdown)} (Data: {self.label})".strip()
        files = {
            "csv": typeset.as_csv(self.frame.assign(data_label=self.label)),
            "tex": typeset.as_latex(self.frame, caption, f"tab:{self.name}"),
            "md": typeset.as_markdown(self.frame, caption),
        }
        folder.mkdir(parents=True, exist_ok=True)
        for extension, text in files.items():
            (folder / f"{self.name}.{extension}").write_bytes(text.encode())
