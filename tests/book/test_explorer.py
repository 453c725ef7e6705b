"""The explorer in Chromium: its shared case against the package, and how it behaves
under the hand.
"""

import math
from importlib.resources import files
from string import Template

import pytest

from cachegap.policies import planning

SLIDE = """(slider, value) => {
  slider.value = value;
  for (const kind of ["input", "change"])
    slider.dispatchEvent(new Event(kind, { bubbles: true }));
}"""
PLACES = """() => [...document.querySelectorAll("input")].map((input) => {
  const box = input.getBoundingClientRect();
  return [box.x, box.y + scrollY, box.width];
})"""


@pytest.fixture
def tab(browser, tmp_path):
    widget = Template(
        files("cachegap.book").joinpath("explorer.html").read_text(encoding="utf-8")
    )
    html = '<meta charset="utf-8">' + widget.safe_substitute(
        weight=0.07, fast=11, slow=1500, requests=91
    )
    for name in ("explorer.html", "other.html"):
        (tmp_path / name).write_text(html, encoding="utf-8")
    tab = browser.new_page(viewport={"width": 330, "height": 740}, offline=True)
    tab.goto((tmp_path / "explorer.html").as_uri())
    yield tab
    tab.close()


def slide(tab, **values):
    for name, value in values.items():
        tab.eval_on_selector(f"input[name={name}]", SLIDE, math.log(value))


@pytest.mark.parametrize(
    ("rate", "turns", "pause"), [(6, 1, 60), (2, 4, 200), (0.5, 3, 30)]
)
def test_the_shared_case_agrees_with_plan(tab, rate, turns, pause):
    tab.select_option("select", "shared")
    slide(tab, rate=rate, turns=turns, pause=pause)
    choice = planning.plan(
        planning.Described(rate / 3600, 8000, turns, 500, pause), "claude-sonnet-4-6"
    )
    ratios = {layout.name: choice.ratio(layout) for layout in choice.costs}
    shown = tab.eval_on_selector_all(
        "[data-f]", "(rows) => rows.map((row) => +row.dataset.f)"
    )
    assert shown == pytest.approx([ratios["5m"], ratios["1h"], min(ratios.values())])


def test_sliders_and_result_survive_back(tab):
    def seen():
        return tab.inner_text(".explorer"), tab.eval_on_selector_all(
            "input", "(all) => all.map((one) => one.value)"
        )

    start = seen()
    tab.select_option("select", "shared")
    slide(tab, rate=1, write1=2.5)
    moved = seen()
    tab.goto(tab.url.replace("explorer.html", "other.html"))
    tab.go_back()
    text, values = seen()
    assert text == moved[0] != start[0]
    assert [*map(float, values)] == pytest.approx([*map(float, moved[1])])


@pytest.mark.parametrize("case", ["session", "shared"])
def test_no_slider_moves_while_another_is_dragged(tab, case):
    tab.select_option("select", case)
    places = tab.evaluate(PLACES)
    for slider in tab.locator("input:visible").all():
        for end in ("min", "max"):
            slider.evaluate(SLIDE, slider.get_attribute(end))
            assert tab.evaluate(PLACES) == places
