"""The Sphinx extension that `_config.yml` loads.

It turns notebooks' outputs into pages, for either build.
"""

import json
import re
import shutil
from collections import Counter
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

from docutils import nodes
from sphinx.application import Sphinx
from sphinx.util.docutils import SphinxDirective

from cachegap.book import MATHJAX, citations, downloads, pages, publish
from cachegap.book.drawing import Caption

_FIGURE_LINK = re.compile(r"\[([^\[\]]*)\]\([\w./-]*#fig-([a-z0-9-]+)\)")
_ARRAY_TYPE = re.compile(
    r"~?(numpy\.)?ndarray\[tuple\[.*?\], \S*dtype\[.*?\]\]"
    r"|[~\w.]*Buffer \|.*?bytes \| str\]"
)


class BookFigure(SphinxDirective):
    """A numbered figure.

    Sphinx never opens its file, so it can render while figures are being saved.
    """

    required_arguments = 1
    has_content = True

    def run(self) -> list[nodes.Node]:
        name = self.arguments[0]
        caption, messages = self.state.inline_text(" ".join(self.content), self.lineno)
        about = _figures(self.config)[name]
        links = about.downloads(f'<a href="../book/figures.html#cite-{name}">Cite</a>')
        figure = nodes.figure(
            "",
            nodes.raw("", about.picture(), format="html"),
            nodes.caption("", "", *caption),
            nodes.legend("", nodes.raw("", links, format="html")),
            classes=["book-figure"],
        )
        self.options["name"] = f"fig-{name}"
        self.add_name(figure)
        return [figure, *messages]


class FoldedCode(SphinxDirective):
    has_content = True

    def run(self) -> list[nodes.Node]:
        return [Fold(code="\n".join(self.content))]


class Fold(nodes.General, nodes.Element):
    """Code behind a toggle. It has no text nodes, so the search does not index it."""


def _figures(config: Any) -> dict[str, Caption]:
    drawn = pages.exhibits(config.executed_notebooks, Caption)
    return {figure.name: figure for _, figure in drawn}


def _write_fold(writer: Any, fold: Fold) -> None:
    code = writer.highlighter.highlight_block(fold["code"], "ipython3")
    writer.body.append(f'<details class="code"><summary>code</summary>{code}</details>')
    raise nodes.SkipNode


def _run_notebooks(app: Sphinx, before: dict[str, int]) -> None:
    """Run the notebooks for a plain `jupyter-book build`.

    `cachegap book` has run them already.
    """
    source, out = Path(app.srcdir), Path(app.outdir)
    if not app.config.executed_notebooks:
        from cachegap.book import page, running

        study = page.study_of(None)
        figures = out / "figures"
        chapters = running.run(study, lambda drawing: drawing.save(figures), source)
        app.config.executed_notebooks = chapters
        app.connect("build-finished", lambda *_: downloads.write(chapters, source, out))
        # Last of all, so that `cachegap book` may later replace what this build wrote.
        app.connect("build-finished", lambda *_: publish.claim(out, before), 1000)


def _read_page(app: Sphinx, name: str, text: list[str]) -> None:
    notebooks = app.config.executed_notebooks
    if (chapter := name.removeprefix("notebooks/")) in notebooks:
        text[0] = pages.myst(chapter, notebooks[chapter].blocks)
    elif name == "book/figures":
        text[0] += "\n" + "\n\n".join(citations.index(notebooks, Path(app.srcdir)))
    # MyST finds `#fig-NAME` on any page. A link to a figure that thin data left out
    # becomes text.
    drawn = _figures(app.config)
    text[0] = _FIGURE_LINK.sub(
        lambda link: f"[{link[1]}](#fig-{link[2]})" if link[2] in drawn else link[1],
        text[0],
    )


def _count_words(app: Sphinx, page: nodes.document) -> None:
    """Note how much of the page each word makes up, to rank search results."""
    words = re.findall(r"[a-z]{3,}", page.astext().lower())
    common = Counter(words).most_common(200)
    # In thousandths. The added length keeps very short pages from leading.
    app.config.word_shares[app.env.docname] = {
        word: round(1000 * n / (len(words) + 300)) for word, n in common
    }


def _index_address(app: Sphinx, page: nodes.document) -> None:
    """Let the search find a page by the words in its file's name."""
    words = Path(app.env.docname).name.replace("-", ",")
    page.append(nodes.meta(name="keywords", content=words))


def _tidy_signature(app: Sphinx, *details: Any) -> tuple[str, ...]:
    """Shorten NumPy's array types, which would fill three lines of the reference."""
    return tuple(
        part and _ARRAY_TYPE.sub("array", part).replace("<factory>", "...")
        for part in details[-2:]  # The parameters, and the return type.
    )


def _choose_scripts(
    app: Sphinx, name: str, template: str, context: dict[str, Any], doctree: object
) -> None:
    if name == "search":
        shares = json.dumps(app.config.word_shares, sort_keys=True)
        app.add_js_file(None, body=f"var Scorer = scorer({shares});", priority=900)
    # Thebe is off, yet its scripts are emitted twice and throw an error on every page.
    scripts = context["script_files"]
    scripts[:] = [
        script
        for script in scripts
        if "thebe" not in f"{script.filename}{script.attributes}".lower()
    ]


def _copy_mathjax(app: Sphinx, error: Exception | None) -> None:
    """Copy the one MathJax file that has its fonts inside.

    The package's own extension would copy ten times as much.
    """
    if error is None:
        script = distribution("sphinx-mathjax-offline").locate_file(
            f"sphinx-mathjax-offline/static/mathjax/{MATHJAX}"
        )
        shutil.copyfile(str(script), Path(app.outdir, "_static", MATHJAX))


def _keep_addresses(app: Sphinx, error: Exception | None) -> None:
    """Lead from each of `moved_pages` to its new page, and to the same `#fig-NAME`."""
    for old, new in app.config.moved_pages.items():
        address = app.builder.get_relative_uri(old, new)
        path = Path(app.outdir, f"{old}.html")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(
            f'<!doctype html><title>Moved</title><a href="{address}">This page has'
            f' moved.</a><script>location.replace("{address}" + location.hash)</script>'
        )


def setup(app: Sphinx) -> dict[str, bool]:
    app.add_directive("book-figure", BookFigure)
    app.add_directive("folded-code", FoldedCode)
    app.add_node(Fold, html=(_write_fold, None))
    app.add_config_value("executed_notebooks", {}, "")
    app.add_config_value("word_shares", {}, "")
    app.add_config_value("moved_pages", {}, "")
    before = publish.change_times(Path(app.outdir))
    app.connect("builder-inited", lambda app: _run_notebooks(app, before))
    # Outputs may have changed.
    app.connect("env-get-outdated", lambda app, env, *_: env.found_docs)
    app.connect("doctree-read", _count_words)
    app.connect("doctree-read", _index_address)
    app.connect("source-read", _read_page)
    app.setup_extension("sphinx.ext.autodoc")
    app.connect("autodoc-process-signature", _tidy_signature)
    app.connect("html-page-context", _choose_scripts, priority=400)
    app.connect("build-finished", _copy_mathjax)
    app.connect("build-finished", _keep_addresses)
    return {"parallel_read_safe": False, "parallel_write_safe": True}
