"""The explorer in Chromium: its shared case against the package, and how it behaves
under the hand.
"""

import json
import math

import pytest

import cachegap
from cachegap.book import page, passages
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
def open_on(browser, tmp_path, monkeypatch):
    tab = browser.new_page(viewport={"width": 330, "height": 740}, offline=True)

    def save(output, raw):
        for name in ("explorer.html", "other.html"):
            html = '<meta charset="utf-8">' + output["text/html"]
            (tmp_path / name).write_text(html, encoding="utf-8")

    def open_on(case):
        page.explorer(weight=0.07, fast_s=11, slow_s=1500, requests=91, shared=case)
        tab.goto((tmp_path / "explorer.html").as_uri())
        return tab

    monkeypatch.setattr(page, "display", save)
    yield open_on
    tab.close()


@pytest.fixture
def tab(open_on):
    return open_on(None)


def ratios_shown(tab):
    return tab.eval_on_selector_all(
        "[data-f]", "(rows) => rows.map((row) => +row.dataset.f)"
    )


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
    assert ratios_shown(tab) == pytest.approx(
        [ratios["5m"], ratios["1h"], min(ratios.values())]
    )


def test_tenants_agree_with_plan(tab):
    tab.select_option("select", "shared")
    slide(tab, turns=3, tenants=4, own=6000)
    traffic = planning.Described(6 / 3600, 8000, 3, tenants=4, tenant_tokens=6000)
    choice = planning.plan(traffic, "claude-sonnet-4-6")
    ratios = {layout.name: choice.ratio(layout) for layout in choice.costs}
    names = ("5m", "1h", "prefix 1h, conversation 5m")
    assert ratios_shown(tab) == pytest.approx([ratios[name] for name in names])


def test_it_opens_on_an_applications_own_case(open_on, shared):
    log = shared / "apps/quiet-on-5m.csv"
    truth = json.loads(log.with_name("expected.json").read_text())[log.name]
    tab = open_on(passages.shared_case(page.study_of(cachegap.load(log))))
    names = ("5m", "1h", "prefix 1h, conversation 5m")
    assert ratios_shown(tab) == pytest.approx([truth[n] for n in names], abs=0.02)
    assert "long tier wins" in tab.inner_text(".verdict")


def test_an_agents_month_is_no_shared_case():
    assert passages.shared_case(page.study_of(None)) is None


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
