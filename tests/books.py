"""Fixtures for the tests of the book: the whole site, built once; small books; and a
browser.
"""

import gc
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from filelock import FileLock

ROOT = Path(__file__).resolve().parents[1]
gc.set_threshold(200_000)  # As the command does.

FRONT = """---
jupytext:
  text_representation: {extension: .md, format_name: myst}
kernelspec: {display_name: Python 3, language: python, name: python3}
---

# TITLE

```{code-cell}
:tags: [hide-input]
DATA = "/a/path/that/a/reader/saved"
```

```{code-cell}
:tags: [hide-input]
import matplotlib.pyplot as plt
import pandas as pd

from cachegap.book import page

study = page.start(DATA)
```
"""


def small_book(folder: Path, **notebooks: list[str]) -> Path:
    """A book with the real settings, whose notebooks hold the given cells.

    The first is `index`.

    A cell that starts with "## " is Markdown.
    """
    for name in ("CITATION.cff", "book/figures.md", "book/references.bib"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(ROOT / name, folder / name)
    settings = yaml.safe_load((ROOT / "_config.yml").read_text(encoding="utf-8"))
    settings["sphinx"]["config"]["moved_pages"] = {}  # Their new pages are not here.
    (folder / "_config.yml").write_text(yaml.safe_dump(settings), encoding="utf-8")
    shutil.copytree(ROOT / "book/_static", folder / "book/_static", dirs_exist_ok=True)
    (folder / "notebooks").mkdir(exist_ok=True)
    for name, cells in notebooks.items():
        body = "".join(
            f"\n{c}\n" if c.startswith("## ") else f"\n```{{code-cell}}\n{c}\n```\n"
            for c in cells
        )
        (folder / f"notebooks/{name}.md").write_text(
            FRONT.replace("TITLE", name) + body, encoding="utf-8"
        )
    chapters = [{"file": f"notebooks/{name}"} for name in list(notebooks)[1:]] + [
        {"file": "book/figures"}
    ]
    contents = {
        "format": "jb-book",
        "root": "notebooks/index",
        "parts": [{"caption": "All", "numbered": 1, "chapters": chapters}],
    }
    (folder / "_toc.yml").write_text(yaml.safe_dump(contents), encoding="utf-8")
    return folder


def figure_cell(name: str, title: str = "Squares of $x$") -> str:
    return f"""fig, ax = page.subplots()
rows = pd.DataFrame(dict(x=[1, 2, 3], y=[1, 4, 9]))
ax.plot(rows["x"], rows["y"])
ax.xaxis.set_major_formatter(lambda value, _: f"{{value:g}} s")
page.figure({name!r}, "**{title}.** They grow.", alt="A rising line", data=rows)"""


def quantities(site: Path) -> dict[str, dict[str, float]]:
    """What each page of a built book recorded."""
    return json.loads((site / "quantities.json").read_text(encoding="utf-8"))


@pytest.fixture(scope="session")
def site(tmp_path_factory, worker_id, scratch_home):
    """The book on the bundled month, as the command builds it.

    Its standard error is in ../stderr.txt.
    """
    base = tmp_path_factory.getbasetemp()
    folder = (base if worker_id == "master" else base.parent) / "whole-book"
    folder.mkdir(exist_ok=True)
    with FileLock(folder / "lock"):
        if not (folder / "stderr.txt").exists():
            command = [
                sys.executable,
                "-c",
                "from cachegap.cli import app; app()",
                "book",
                "-o",
                "site",
            ]
            run = subprocess.run(command, cwd=folder, capture_output=True, check=False)
            (folder / "stderr.txt").write_bytes(run.stderr)
    assert (folder / "site/index.html").exists(), (folder / "stderr.txt").read_text(
        encoding="utf-8"
    )
    return folder / "site"


@pytest.fixture(scope="session")
def chromium():
    from cachegap.book import printing
    from cachegap.errors import InputError

    try:
        return printing.find_browser()
    except InputError:
        pytest.skip("no Chromium on PATH or in CACHEGAP_CHROMIUM")


@pytest.fixture(scope="module")
def browser(chromium):
    from playwright.sync_api import sync_playwright

    from cachegap.book import printing

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=chromium, args=printing.OFFLINE_FLAGS
        )
