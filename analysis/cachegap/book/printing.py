"""The whole book as a PDF, printed by Chromium."""

import os
import re
import shutil
import subprocess
import tempfile
from copy import copy
from pathlib import Path
from urllib.parse import urljoin

from bs4 import BeautifulSoup, Tag
from pypdf import PdfReader, PdfWriter

from cachegap import __version__
from cachegap.book import MATHJAX, BuildError
from cachegap.book.contents import edition
from cachegap.errors import InputError

FIRST_PAGE = "notebooks/index.html"
HEADINGS = "section :is(h1, h2)"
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
        if path := shutil.which(name):
            return path
    raise InputError(
        "The PDF needs Chromium, Chrome or Edge. Put it on PATH, or its path in"
        " CACHEGAP_CHROMIUM."
    )


def write(site: Path, target: Path, source: Path) -> None:
    """Print the pages of `site` as one document, with contents and bookmarks."""
    title, author, date = edition(source)
    with tempfile.TemporaryDirectory(prefix="cachegap-") as folder:
        book = _join(site, f"{author} · Version {__version__} · {date}")
        # Only a first printing can tell on which page each chapter begins.
        numbers = _sheets(_print(book, Path(folder)))
        for link in book.select(".contents-list a"):
            link["data-sheet"] = str(numbers[str(link["href"])[1:]] + 1)
        printed = _print(book, Path(folder))
        pdf = PdfWriter(clone_from=printed)
        numbers = _sheets(printed)
        chapter = None
        for heading in book.select(HEADINGS):
            parent = chapter if heading.name == "h2" else None
            bookmark = pdf.add_outline_item(
                title=heading.get_text(),
                page_number=numbers[str(heading["id"])],
                parent=parent,
                is_open=False,
            )
            if parent is None:
                chapter = bookmark
        subject = f"Version {__version__}"
        pdf.add_metadata({"/Title": title, "/Author": author, "/Subject": subject})
        pdf.write(target)


def _join(site: Path, byline: str) -> BeautifulSoup:
    """Every page's article, in the menu's order, under the first page's styles."""
    book = _read(site, FIRST_PAGE)
    contents = book.new_tag("div", attrs={"class": "contents-list"})
    whole = book.new_tag("article", attrs={"class": "bd-article whole-book"})
    title = copy(book.select("article h1")[0])
    whole.extend([title, book.new_tag("p", string=byline), contents])
    for entry in book.select(".bd-links :is(.caption, .toctree-l1 > a)"):
        contents.append(entry)
        if entry.name == "a":
            address = urljoin(FIRST_PAGE, str(entry["href"])).rstrip("#")
            whole.append(_chapter(site, address))
            entry["href"] = f"#{_anchor(address)}"
    for number, heading in enumerate(whole.select(HEADINGS)):
        heading["id"] = f"heading-{number}"
        # Only linked places enter the PDF.
        whole.append(book.new_tag("a", href=f"#heading-{number}"))
    for mark in whole.select(".headerlink"):
        mark.decompose()
    head = book.select("head")[0]
    for tag in head.select("[src], [href]"):
        which = "src" if tag.has_attr("src") else "href"
        tag[which] = urljoin((site / FIRST_PAGE).as_uri(), str(tag[which]))
    if not head.select(f"script[src*='{MATHJAX}']"):
        head.append(book.new_tag("script", src=(site / "_static" / MATHJAX).as_uri()))
    body = book.select("body")[0]
    body.clear()
    body.append(whole)
    return book


def _chapter(site: Path, address: str) -> Tag:
    """A page's article, with ids that no other has.

    Its links to files are removed, as they would put their paths in the PDF.
    """
    article = _read(site, address).select("article")[0]
    for tag in article.select("[id]"):
        tag["id"] = _anchor(f"{address}#{tag['id']}")
    for link in article.select("a[href]:not([href*='://'])"):
        link["href"] = f"#{_anchor(urljoin(address, str(link['href'])))}"
        if link.has_attr("download") or "enlarge" in link.get_attribute_list("class"):
            del link["href"]
    for image in article.select("img"):
        image.attrs = {"src": urljoin((site / address).as_uri(), str(image["src"]))}
    article.name = "div"
    article.attrs = {"class": "chapter", "id": _anchor(address)}
    return article


def _anchor(address: str) -> str:
    return re.sub(r"\W", "-", address)


def _read(site: Path, address: str) -> BeautifulSoup:
    return BeautifulSoup((site / address).read_text(encoding="utf-8"), "html.parser")


def _sheets(pdf: PdfReader) -> dict[str, int]:
    """The page, counted from 0, of each place that a link leads to."""
    places = pdf.named_destinations.items()
    return {
        name.lstrip("/"): pdf.get_destination_page_number(place) or 0
        for name, place in places
    }


def _print(book: BeautifulSoup, folder: Path) -> PdfReader:
    page = folder / "book.html"
    target = folder / "book.pdf"
    page.write_text(str(book), encoding="utf-8")
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    sandbox = ["--no-sandbox"] if is_root else []  # Root cannot start one.
    command = [
        find_browser(),
        "--headless",
        "--disable-gpu",
        *OFFLINE_FLAGS,
        *sandbox,
        f"--user-data-dir={folder / 'profile'}",
        "--virtual-time-budget=60000",  # Lets MathJax finish.
        "--no-pdf-header-footer",
        f"--print-to-pdf={target}",
        page.as_uri(),
    ]
    target.unlink(missing_ok=True)
    try:
        run = subprocess.run(command, capture_output=True, timeout=600, check=False)
    except subprocess.TimeoutExpired:
        raise BuildError(
            "The browser did not print the PDF within ten minutes."
        ) from None
    if not target.is_file():
        last_words = run.stderr.decode(errors="replace")[-2000:]
        raise BuildError(f"The browser printed no PDF:\n{last_words}")
    return PdfReader(target)
