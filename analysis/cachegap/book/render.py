"""Jupyter Book turns the staged pages into HTML, and Chromium turns that into a PDF."""

import contextlib
import io
import os
import shutil
import subprocess
from pathlib import Path

from bs4 import BeautifulSoup

from cachegap.book import BuildError
from cachegap.errors import InputError

BROWSERS = (
    "chromium",
    "chromium-browser",
    "google-chrome",
    "chrome",
    "msedge",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
    r"C:\Program Files\Google\Chrome\Application\chrome.exe",
    r"C:\Program Files (x86)\Microsoft\Edge\Application\msedge.exe",
)
OFFLINE_FLAGS = (
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
)
_REDIRECT = """<!DOCTYPE html>
<html lang="en"><meta charset="utf-8"><title>cachegap</title>
<meta http-equiv="refresh" content="0; url=notebooks/index.html">
<a href="notebooks/index.html">Open the book</a></html>
"""


def html(pages: Path, site: Path, builder: str = "html") -> str:
    """Render `pages` into `site` and return Sphinx's warnings. Needs a process of its own."""
    from jupyter_book.sphinx import build_sphinx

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


def find_browser() -> str:
    chosen = os.environ.get("CACHEGAP_CHROMIUM")
    for name in [chosen] if chosen else BROWSERS:
        if found := shutil.which(name):
            return found
    raise InputError(
        "The PDF needs Chromium, Chrome or Edge. Put it on PATH, or its path in CACHEGAP_CHROMIUM."
    )


def pdf(single: Path, figures: Path, target: Path) -> None:
    """Print the book that the `singlehtml` builder wrote into `single`."""
    shutil.copytree(figures, single / "figures")
    # Sphinx writes the page into the root notebook's folder, but with paths that start at the root.
    whole = single / "whole.html"
    whole.write_text(
        _link_within((single / "notebooks/index.html").read_text(encoding="utf-8")), encoding="utf-8"
    )
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    command = [
        find_browser(),
        "--headless",
        "--disable-gpu",
        *OFFLINE_FLAGS,
        *(["--no-sandbox"] if is_root else []),  # Chromium will not start as root with one.
        f"--user-data-dir={single / 'profile'}",
        "--virtual-time-budget=60000",  # Lets MathJax finish.
        "--no-pdf-header-footer",
        "--generate-pdf-document-outline",
        f"--print-to-pdf={target}",
        whole.as_uri(),
    ]
    try:
        run = subprocess.run(command, capture_output=True, timeout=600, check=False)
    except subprocess.TimeoutExpired:
        raise BuildError("The browser did not print the PDF within ten minutes.") from None
    if not target.is_file():
        raise BuildError(f"The browser printed no PDF:\n{run.stderr.decode(errors='replace')[-2000:]}")


def _link_within(whole: str) -> str:
    """Point local links at places in the page itself. A link to a file would put its path in the PDF."""
    page = BeautifulSoup(whole, "html.parser")
    ids = {tag["id"] for tag in page.find_all(id=True)}
    for link in page.find_all("a", href=True):
        address = str(link["href"])
        if (anchor := address.rpartition("#")[2]) in ids and "://" not in address:
            link["href"] = f"#{anchor}"
        elif not address.startswith(("http://", "https://")):
            del link["href"]
    return str(page)
