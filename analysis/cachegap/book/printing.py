"""The whole book as a PDF, printed by Chromium."""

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


def find_browser() -> str:
    chosen = os.environ.get("CACHEGAP_CHROMIUM")
    for name in [chosen] if chosen else BROWSERS:
        if found := shutil.which(name):
            return found
    raise InputError(
        "The PDF needs Chromium, Chrome or Edge. Put it on PATH, or its path in CACHEGAP_CHROMIUM."
    )


def write(single: Path, figures: Path, target: Path) -> None:
    """Print the book that the `singlehtml` builder wrote into `single`."""
    shutil.copytree(figures, single / "figures")
    # Sphinx writes the page into the root notebook's folder, but with paths that start at the root.
    whole = single / "whole.html"
    page = BeautifulSoup((single / "notebooks/index.html").read_text(encoding="utf-8"), "html.parser")
    _add_contents(page)
    _link_within(page)
    whole.write_text(str(page), encoding="utf-8")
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


def _link_within(page: BeautifulSoup) -> None:
    """Point local links at places in the page itself. A link to a file would put its path in the PDF."""
    ids = {tag["id"] for tag in page.find_all(id=True)}
    for link in page.find_all("a", href=True):
        address = str(link["href"])
        if (anchor := address.rpartition("#")[2]) in ids and "://" not in address:
            link["href"] = f"#{anchor}"
        elif not address.startswith(("http://", "https://")):
            del link["href"]


def _add_contents(page: BeautifulSoup) -> None:
    """A linked list of the chapters, under the book's title."""
    contents = page.new_tag("div", attrs={"class": "contents-list"})
    for number, chapter in enumerate(page.select(".toctree-wrapper > section > h2")):
        chapter["id"] = f"chapter-{number}"
        link = page.new_tag("a", href=f"#chapter-{number}")
        link.string = chapter.get_text().rstrip("#")
        contents.append(link)
        link.wrap(page.new_tag("p"))
    page.select("article h1")[0].insert_after(contents)
