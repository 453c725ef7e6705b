"""Jupyter Book turns the staged pages into HTML."""

import contextlib
import io
import os
from pathlib import Path

from cachegap.book import BuildError

_REDIRECT = """<!DOCTYPE html>
<html lang="en"><meta charset="utf-8"><title>cachegap</title>
<meta http-equiv="refresh" content="0; url=notebooks/index.html">
<a href="notebooks/index.html">Open the book</a></html>
"""


def html(pages: Path, site: Path, builder: str = "html") -> str:
    """Render `pages` into `site` and return Sphinx's warnings. Needs a process of its own."""
    from jupyter_book.sphinx import build_sphinx
    from sphinx.util.console import nocolor

    nocolor()
    overrides = {"external_toc_path": (pages / "_toc.yml").as_posix(), "latex_individualpages": False}
    with contextlib.redirect_stderr(io.StringIO()) as log:
        status = build_sphinx(
            pages,
            site,
            noconfig=True,
            path_config=pages / "_config.yml",
            confoverrides=overrides,
            doctreedir=pages.parent / f"doctrees-{builder}",
            builder=builder,
            quiet=True,
        )
    warnings = log.getvalue().replace(f"{pages}{os.sep}", "")
    if status:
        raise BuildError(f"Jupyter Book could not render the pages:\n{warnings}")
    if builder == "html":
        (site / "index.html").write_text(_REDIRECT, encoding="utf-8")
    return warnings
