"""The pages as a reader meets them: opened from disk, in Chromium."""

import math
from urllib.parse import urldefrag, urlparse
from urllib.request import url2pathname

import pytest
from playwright.sync_api import expect
from pypdf import PdfReader

from books import small_book
from cachegap import theory
from cachegap.book.build import PDF, build
from cachegap.schema import BOOK_MANIFEST

PHONE, LAPTOP = {"width": 360, "height": 740}, {"width": 1280, "height": 720}
HOSTILE = (
    "<img src=x onerror=alert(1)> **b** _i_ `c` [l](x.md) {ref}`x` {{ y }} $a$ $$b$$"
    ' \\(c\\) \\begin{align}d\\end{align} &amp; a--b "q" | # www.example.org'
)
INSPECT = r"""async () => {
  if (window.MathJax?.startup) await MathJax.startup.promise;
  await Promise.allSettled(document.getAnimations().map((move) => move.finished));
  await new Promise((drawn) =>
    requestAnimationFrame(() => requestAnimationFrame(drawn)));
  const all = (selector) => [...document.querySelectorAll(selector)];
  const prose = document.querySelector("article").cloneNode(true);
  for (const node of prose.querySelectorAll("pre, code, script, style, mjx-container"))
    node.remove();
  const TeX = /\\[a-zA-Z(\[]+|\$\$|\$[a-zA-Z]|[_^]\{|\{(cite|ref|numref|eq)\b/g;
  const spills = (box) =>
    box.getBoundingClientRect().left + box.scrollWidth > innerWidth + 1;
  const { left, right } = document.querySelector("article").getBoundingClientRect();
  const isCut = (part) => {
    const box = part.getBoundingClientRect();
    return box.width && (box.left < left - 1 || box.right > right + 1);
  };
  return {
    ids: all("[id]").map((node) => node.id),
    links: all("a[href]").map((link) => link.href),
    faults: {
      rawTeX: prose.textContent.match(TeX) ?? [],
      badTeX: all("mjx-container:has([data-mjx-error], [fill=red])")
        .map((math) => math.textContent),
      noAlt: all("img").filter((image) => !image.alt.trim()).map((image) => image.src),
      notShown: all("img").filter((image) => !image.naturalWidth)
        .map((image) => image.src),
      cutCells: all("article :is(th, td)").filter(isCut)
        .map((cell) => cell.textContent),
      cutMath: all("article mjx-container > svg > g").filter(isCut)
        .map((math) => math.closest("[id]").id),
      tooWide: all("html, article").filter(spills).map((box) => box.scrollWidth),
    },
  };
}"""


def visit(browser, path):
    """A tab on a phone, and the list that gathers whatever goes wrong in it."""
    tab, trouble = (
        browser.new_page(viewport=PHONE, offline=True, reduced_motion="reduce"),
        [],
    )
    tab.on(
        "console",
        lambda message: message.type == "error" and trouble.append(message.text),
    )
    tab.on("pageerror", lambda error: trouble.append(str(error)))
    tab.on(
        "request",
        lambda request: (
            request.url.startswith(("file:", "data:")) or trouble.append(request.url)
        ),
    )
    tab.goto(path.as_uri())
    return tab, trouble


def faults_in(browser, site):
    faults, pages = [], {}
    paths = sorted([*site.glob("notebooks/*.html"), *site.glob("book/**/*.html")])
    # One tab for all, so that the scripts are compiled once.
    tab, trouble = visit(browser, paths[0])
    for path in paths:
        trouble.clear()
        tab.set_viewport_size(PHONE)
        tab.goto(path.as_uri())
        pages[path] = tab.evaluate(INSPECT)
        tab.set_viewport_size(LAPTOP)
        found = [
            *pages[path]["faults"].items(),
            *tab.evaluate(INSPECT)["faults"].items(),
        ]
        found.append(("console or network", [*trouble]))
        faults += [(path.name, kind, what) for kind, what in found if what]
    tab.close()
    for path, seen in pages.items():
        for address, anchor in {
            urldefrag(link) for link in seen["links"] if link.startswith("file:")
        }:
            target = type(path)(url2pathname(urlparse(address).path))
            if not target.is_file() or (anchor and anchor not in pages[target]["ids"]):
                faults.append((path.name, "broken link", f"{target.name}#{anchor}"))
    return faults


@pytest.fixture(scope="module")
def odd(tmp_path_factory, chromium):
    """A small book with the explorer, hostile text, and one page of
    deliberate faults.
    """
    folder = tmp_path_factory.mktemp("odd")
    faulty = (
        '<div style="width: 900px"><img src="absent.png"><a'
        ' href="index.html#absent">x</a><table style="width:'
        ' 900px"><tr><td>cut</td></tr></table>\n\n$$x$$\n\n</div>\n\n$\\nonsense$ and'
        " \\alpha"
    )
    source = small_book(
        folder / "source",
        index=["page.explorer(weight=0.07, fast_s=11, slow_s=1500, requests=91)"],
        hostile=[
            f"name = {HOSTILE!r}",
            'page.say(f"{page.text(name)} costs $f$.")',
            "page.table(pd.DataFrame({name: [name]}), page.text(name))",
            (
                "plt.plot([1, 2])\npage.figure('odd', page.text(name), alt=name,"
                " source=name, data=pd.DataFrame({'series': ['=1+1']}))"
            ),
        ],
        faulty=[f"page.say({faulty!r})"],
        wide=[
            (
                "page.table(pd.DataFrame({f'Column {no}': ['$1,234,567.00'] for no in"
                " range(12)}))"
            ),
            "## A formula\n\n$$ "
            + " + ".join(["\\frac{a}{b}"] * 30)
            + " $$ (eq-long)\n\n[Back](hostile.md)",
        ],
    )
    # The PDF of an earlier build is printed again, though nothing asks for one.
    (folder / "site").mkdir()
    (folder / "site" / PDF).write_text("stale")
    (folder / "site" / BOOK_MANIFEST).write_text(PDF)
    return build(None, folder / "site", source=source).parent


def test_every_page_is_sound(browser, site):
    assert faults_in(browser, site) == []


def test_the_inspection_finds_planted_faults(browser, odd):
    faults = faults_in(browser, odd)
    assert [fault for fault in faults if fault[0] == "wide.html"] == []
    found = {kind for name, kind, _ in faults if name == "faulty.html"}
    assert found == {
        "console or network",
        "broken link",
        *["rawTeX", "badTeX", "noAlt", "notShown", "tooWide", "cutCells", "cutMath"],
    }


def test_the_front_door_and_the_search_work_from_disk(browser, site):
    tab, trouble = visit(browser, site / "index.html")
    tab.wait_for_url("**/notebooks/index.html")
    for word, chapter in {
        "lifetime": "replay",
        "likelihood": "fitting",
        "ping": "keep-warm",
    }.items():
        tab.goto((site / "search.html").as_uri() + f"?q={word}")
        assert f"{chapter}.html" in tab.locator(
            "#search-results li a"
        ).first.get_attribute("href")
    assert trouble == []


def test_a_figure_enlarges_on_a_tap_and_files_download_from_disk(browser, odd):
    tab, trouble = visit(browser, odd / "notebooks/hostile.html")
    tab.locator("figure img").click()
    assert tab.locator("dialog[open] img").bounding_box()["width"] > 2 * PHONE["width"]
    tab.get_by_role("button", name="Close").click()
    for words, name in {
        "PNG": "figures/odd.png",
        "as a notebook": "notebooks/hostile.ipynb",
    }.items():
        with tab.expect_download() as download:
            tab.get_by_role("link", name=words).click()
        assert download.value.suggested_filename == (odd / name).name
        assert download.value.path().read_bytes() == (odd / name).read_bytes()
    assert trouble == []


def test_the_menu_the_code_and_the_citation_open_on_a_phone(browser, odd):
    tab, trouble = visit(browser, odd / "notebooks/index.html")
    tab.locator(".primary-toggle:visible").click()
    tab.locator("a:visible", has_text="hostile").and_(
        tab.locator(".bd-links a")
    ).click()
    tab.wait_for_url("**/hostile.html")
    code = tab.locator("details.code").first
    expect(code.locator("pre").first).to_be_hidden()
    code.locator("summary").click()
    expect(code.locator("pre").first).to_be_visible()
    tab.get_by_role("link", name="Cite").click()
    expect(tab.locator("#cite-odd pre").first).to_be_in_viewport()
    assert trouble == []


def test_hostile_text_stays_text(browser, odd):
    tab, trouble = visit(browser, odd / "notebooks/hostile.html")
    tab.evaluate("MathJax.startup.promise")
    for selector in (
        "article p:has(mjx-container)",
        ".table-caption",
        "th",
        "td",
        "figure .caption-text",
    ):
        assert tab.inner_text(selector).startswith(HOSTILE), selector
    assert tab.get_attribute("figure img", "alt") == HOSTILE
    assert tab.locator("mjx-container").count() == 1
    assert "\n'=1+1" in (odd / "figures/odd.csv").read_text(encoding="utf-8")
    assert trouble == []


@pytest.mark.parametrize(
    ("moves", "verdict"),
    [
        ({}, "long tier wins"),
        ({"slow": 20000, "weight": 0.02, "read": 0.05}, "short tier wins"),
        ({"requests": 1}, "Neither"),
        (
            {
                "fast": 200,
                "ttl0": 90,
                "ttl1": 1800,
                "write0": 1.1,
                "write1": 2.5,
                "requests": 40,
            },
            "long tier wins",
        ),
    ],
)
def test_the_explorer_agrees_with_the_package(browser, odd, moves, verdict):
    tab, trouble = visit(browser, odd / "notebooks/index.html")
    for name, value in moves.items():
        tab.eval_on_selector(
            f"input[name={name}]",
            "(slider, value) => { slider.value = value; slider.dispatchEvent(new"
            " Event('input')); }",
            math.log(value),
        )
    prices = {"read": 0.1, "write0": 1.25, "ttl0": 300, "write1": 2, "ttl1": 3600}
    at = {"weight": 0.07, "fast": 11, "slow": 1500, "requests": 91} | prices | moves
    for tier, row in enumerate(tab.locator(".explorer .tier").element_handles()):
        p = theory.miss_probability(
            at[f"ttl{tier}"], at["weight"], at["slow"], at["fast"]
        )
        f = theory.cost_ratio(
            theory.miss_rate(p, at["requests"]), at[f"write{tier}"], at["read"]
        )
        assert float(row.get_attribute("data-f")) == pytest.approx(f, rel=1e-9)
        assert f"f = {f:.3f}" in row.inner_text()
    assert verdict in tab.inner_text(".explorer .verdict")
    assert trouble == []


def test_the_pdf_holds_every_page_with_math_set_and_no_local_path(odd):
    text = " ".join(
        " ".join(sheet.extract_text() for sheet in PdfReader(odd / PDF).pages).split()
    )
    assert "The long tier wins" in text and "Figure index" in text and "Fig. 1" in text
    assert "\\(f\\)" not in text and "page.start" not in text
    assert b"file:" not in (odd / PDF).read_bytes()


def test_the_contents_bookmarks_and_links_of_the_pdf_lead_to_the_right_pages(odd):
    pdf = PdfReader(odd / PDF)
    sheets = [" ".join(sheet.extract_text().split()) for sheet in pdf.pages]
    chapters = {
        mark.title: pdf.get_destination_page_number(mark)
        for mark in pdf.outline
        if not isinstance(mark, list)
    }
    *ours, figure_index = chapters
    assert ours == ["index", "1. hostile", "2. faulty", "3. wide"]
    assert figure_index.startswith("4. ")
    for title, number in chapters.items():
        assert (
            sheets[number].startswith(f"{number + 1} {title}")
            and f"{title} {number + 1}" in sheets[0]
        )
    (back,) = (
        link.get_object()["/Dest"] for link in pdf.pages[chapters["3. wide"]]["/Annots"]
    )
    assert (
        pdf.get_destination_page_number(pdf.named_destinations[back])
        == chapters["1. hostile"]
    )
