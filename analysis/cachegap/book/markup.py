"""Conversions between plain text, Markdown and HTML."""

import itertools
import re
import string
import unicodedata
from collections.abc import Iterable

import pandas as pd
from bs4 import BeautifulSoup
from markdown_it import MarkdownIt

from cachegap import typeset

# Entities mean nothing to Markdown. MathJax reads the finished page, but pairs no
# delimiters across elements, so the two characters that can open math each get an
# element of their own.
_ENTITIES = {
    ord(mark): f"<span>&#{ord(mark)};</span>" if mark in "$\\" else f"&#{ord(mark)};"
    for mark in string.punctuation
}
_FORMAT_NAMES = {"tex": "LaTeX", "md": "Markdown"}


def one_line(value: object) -> str:
    """`value` as text without line breaks, control characters or lone surrogates."""
    kept = (
        " " if unicodedata.category(mark) in ("Cc", "Cs", "Zl", "Zp") else mark
        for mark in str(value)
    )
    return re.sub(" +", " ", "".join(kept)).strip()


def text(value: object) -> str:
    """`value` as text that Markdown, MyST, HTML and TeX all leave alone."""
    return one_line(value).translate(_ENTITIES)


def dedent(markdown: str) -> str:
    """Remove the margin, even if an f-string has put in lines that lack it."""
    margin = re.search(r"\n( *)\S", markdown)
    return (markdown.replace("\n" + margin[1], "\n") if margin else markdown).strip()


def plain(markdown: str) -> str:
    """What a reader sees of `markdown`, with each image's alt text in its place."""
    page = BeautifulSoup(MarkdownIt().enable("table").render(markdown), "html.parser")
    for image in page.find_all("img"):
        image.replace_with(str(image.get("alt", "")))
    return page.get_text().strip()


def caption_text(markdown: str) -> str:
    """A caption as plain text, without the delimiters of its math."""
    # A dollar that came through `text` is still an entity here, and so stays.
    return plain(markdown.replace("$", ""))


def title(caption: str) -> str:
    """The bold lead of a Markdown caption, or else its first sentence."""
    lead = re.match(r"\*\*.+?\*\*|.+?(?=\. |$)", caption)
    return caption_text(lead[0]).rstrip(".") if lead else ""


def downloads(path: str, formats: Iterable[str], *more: str) -> str:
    """Links to the files `path.FORMAT`, from a page that is one folder deep."""
    links = [
        f'<a href="../{path}.{extension}" download>'
        f"{_FORMAT_NAMES.get(extension, extension.upper())}</a>"
        for extension in formats
    ]
    return f'<p class="downloads">{" ".join([*links, *more])}</p>'


def fence(body: str, info: str) -> str:
    """A fenced block that nothing in `body` can close."""
    ticks = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", body))])
    return f"{ticks}{info}\n{body}\n{ticks}"


def html_table(frame: pd.DataFrame) -> str:
    """Each cell as plain text, with columns of numbers aligned to the right."""
    cells = frame.astype(object).map(one_line).rename(columns=one_line)
    html = cells.to_html(
        index=False, border=0, justify="left", classes="mathjax_ignore"
    )
    table = BeautifulSoup(html, "html.parser")
    sides = typeset.alignments(cells)
    for cell, side in zip(table.find_all(["th", "td"]), itertools.cycle(sides)):
        cell["style"] = f"text-align: {side}"
    return re.sub(r"\s+", " ", str(table)).replace("</tr> ", "</tr>\n")
