"""The chapters on other kinds of data, run without images or HTML.

Tests read the recorded quantities, the tables and the figures' data, and no sentence.
"""

import re
import shutil

import agreement
import pytest

import applications
import bodies
import cachegap
import odd_data
from books import ROOT
from cachegap.book import contents, page, pages, running
from cachegap.book.tables import Table

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

USE_DATA = [
    path.stem
    for path in contents.chapters(ROOT)
    if "page.start" in path.read_text(encoding="utf-8")
]
# The chapter on replay spends seconds on a simulation that is the same for all data.
QUICK = [name for name in USE_DATA if name != "replay"]
ON_GAPS = ["gaps", "fitting", "renewal", "assumptions", "explore"]
ON_TOKENS = ["index", "miss-rate", "appendix", "bill", "causes", "advice"]
NEED_TOKENS = {"miss_rate", "saved_by_caching", "requests_missed", "bill_dollars"}
# These print a frame with an endless first gap, or with NaN for a doubtful fit.
SHOW_RAW_FRAMES = {"start", "fitting"}
NOT_A_NUMBER = r"\b(?:nan|NaN|inf|NaT)\b|<NA>|(?<![.:]\s)\bNone\b"


class Book:
    """The chapters named in `only`, run on the file at `path`."""

    def __init__(self, path, only=QUICK, source=ROOT):
        drawings = []
        study = page.study_of(cachegap.load(path))
        chapters = running.run(study, drawings.append, source, only)
        self.recorded = {name: chapters[name].recorded for name in only}
        self.quantities = {
            name: value
            for quantities in self.recorded.values()
            for name, value in quantities.items()
        }
        self.figures = {drawing.caption.name: drawing for drawing in drawings}
        self.tables = {
            table.name: table for _, table in pages.exhibits(chapters, Table)
        }
        agreement.check(self.recorded)
        holes = [hole for name in only for hole in holes_in(name, chapters[name])]
        assert not holes, "\n".join(holes)


def holes_in(name, chapter):
    """What the cells show in place of a number. Only a table may say "n/a"."""
    shown = [
        pages.block_of(output[0]) if isinstance(output, tuple) else output
        for outputs in chapter.outputs.values()
        for output in outputs
    ]
    if name in SHOW_RAW_FRAMES:
        shown = [block for block in shown if 'class="dataframe"' not in str(block)]
    return [
        f"{name}: {part!r}"
        for part in pages.Chapter(shown).text.split("\n\n")
        if re.search(NOT_A_NUMBER, part) or re.search(r"(?s)n/a.*\.\s*$", part)
    ]


@pytest.fixture
def saved(tmp_path):
    def save(rows):
        rows.to_parquet(tmp_path / "data.parquet")
        return tmp_path / "data.parquet"

    return save


def few_sessions(rows):
    return rows[rows["session"].isin(rows["session"].unique()[:15])]


def on_the_hour(rows):
    """The requests as an ideal 1-hour cache would have served them."""
    context = rows["read"] + rows["write_5m"]
    gaps = rows.groupby(["session", "chain"], observed=True)["time"].diff()
    paused = gaps.dt.total_seconds().between(300, 3600) & ~rows["reset"]
    read = rows["read"].mask(paused, context.shift(fill_value=0).clip(upper=context))
    return rows.assign(read=read, write_1h=context - read).drop(columns="write_5m")


def assert_agrees_with_both_commands(book, cli, path, on_one_page=frozenset()):
    commands = {
        "bill --json": agreement.of_bill(cli, path),
        "advise --json": agreement.of_advice(cli, path),
    }
    assert agreement.check(book.recorded) >= agreement.ON_SEVERAL_PAGES - on_one_page
    compared = agreement.check(book.recorded | commands)
    assert compared >= agreement.ON_A_PAGE_AND_IN_THE_BILL


def test_a_team_on_the_hour(saved, cli):
    rows = on_the_hour(few_sessions(odd_data.team()))
    path = saved(rows)
    book = Book(path)
    assert_agrees_with_both_commands(book, cli, path)
    written, read = rows["write_1h"].sum(), rows["read"].sum()
    assert book.quantities["miss_rate"] == pytest.approx(written / (written + read))
    assert len(book.tables["advised-settings"].frame) == 3
    labels = [table.label for table in book.tables.values()]
    labels += [drawing.caption.label for drawing in book.figures.values()]
    assert not [label for label in labels if "Synthetic month" in label]


def test_a_real_month(shared, cli):
    path = shared / "data/month-1h.parquet"
    only = [*ON_TOKENS, "gaps", "fitting", "renewal", "conclusion"]
    book = Book(path, [*only, "rule-of-thumb", "keep-warm"])
    assert_agrees_with_both_commands(book, cli, path)


def test_bare_gaps_agree_with_the_advice_and_claim_no_bill(saved, cli):
    gaps = odd_data.spread(1000)
    path = saved(odd_data.gaps(gaps, 20))
    book = Book(path)
    advised = {"advise --json": agreement.of_advice(cli, path)}
    assert {"hour_saving", "saving_1h"} <= agreement.check(book.recorded | advised)
    assert book.quantities["gaps_over_5m"] == pytest.approx((gaps > 300).mean())
    assert not NEED_TOKENS & book.quantities.keys()
    assert not {"unread-by-cause", "bill-by-model"} & book.tables.keys()


def test_an_application_against_a_separate_cache(saved, cli):
    app = applications.App(per_day=60, days=3, tenants=1, tenant_tokens=0)
    requests = app.requests()
    served = {tier: app.serve(requests, (tier,) * 3) for tier in ("5m", "1h")}
    cost = {
        tier: (rows["uncached"] + 0.1 * rows["read"] + write * rows[f"write_{tier}"])
        for (tier, rows), write in zip(served.items(), (1.25, 2), strict=True)
    }
    path = saved(applications.table(served["5m"]))
    book = Book(path)
    # These gaps have one time scale, so the renewal model has no fit to check.
    assert_agrees_with_both_commands(book, cli, path, {"hour_saving_what_if"})
    truth = 1 - cost["1h"].sum() / cost["5m"].sum()
    assert book.recorded["explore"]["hour_saving"] == pytest.approx(truth, abs=0.01)


def test_an_applications_causes_and_pings(shared):
    """The expected values are from a separate simulation of the same requests."""
    book = Book(shared / "apps/quiet-on-5m.csv", ["causes", "keep-warm"])
    assert book.quantities["new_token_dollars"] == pytest.approx(5.32, rel=0.1)
    assert book.quantities["expiry_dollars"] == pytest.approx(27.35, rel=0.1)
    rules = book.tables["keep-warm-rules"].frame.drop_duplicates("Pings")
    printed = rules.set_index("Pings")["Saving"].str.replace("−", "-").str.rstrip("%")
    savings = printed[["aider", "OpenCode", "one ping"]].astype(float)
    assert savings.tolist() == pytest.approx([-8.3, -17.8, 5.9], abs=2)


def test_request_bodies_show_their_planted_faults(tmp_path, cli):
    faults = [bodies.shuffled_tools, bodies.clock_last]
    calls = bodies.planted(bodies.traffic(0, sessions=8), faults)
    path = bodies.save(tmp_path / "bodies.jsonl", calls, "messages")
    book = Book(path, [*ON_TOKENS, "prefix", "keep-warm"])
    places = book.tables["faults-in-requests"].frame["where"]
    assert [place.partition("[")[0] for place in places] == ["tools", "system"]
    assert not {"settings", "keep-warm-rules"} & book.tables.keys()
    advised = {"advise --json": agreement.of_advice(cli, path)}
    assert "if_fixed" in agreement.check(book.recorded | advised)
    shown = "".join(table.frame.to_csv() for table in book.tables.values())
    assert bodies.SECRET not in shown


# The chapters that each kind of data could trip, and what they must then record.
THIN_OR_ODD = {
    "one gap": (QUICK, {"gaps_over_5m": 0}),
    "one request": (USE_DATA, {"miss_rate": 1}),
    "one timestamp": (["index", "gaps", "advice"], {}),
    "zero gaps": (ON_GAPS, {"gaps_over_5m": 0}),
    "equal gaps": (ON_GAPS, {"gaps_over_5m": 0}),
    "rounded to minutes": (["gaps", "fitting"], {}),
    "no cache": (ON_TOKENS, {"miss_rate": 1}),
    "never read": (ON_TOKENS, {"miss_rate": 1, "saved_by_caching": -0.25}),
    "automatic cache": ([*ON_TOKENS, "keep-warm", "rule-of-thumb"], {}),
    "team without tokens": (["index", "ensemble", "advice"], {}),
}


@pytest.mark.parametrize("kind", THIN_OR_ODD)
def test_thin_or_odd_data(kind, saved):
    only, expected = THIN_OR_ODD[kind]
    book = Book(saved(odd_data.ODD[kind]().head(600)), only)
    assert {name: book.quantities[name] for name in expected} == pytest.approx(expected)


def test_a_changed_price_reaches_the_replay_of_the_renewal_model(saved, tmp_path):
    """The saving falls in a straight line with the price of the hour's writes."""
    source = tmp_path / "source"
    shutil.copytree(ROOT / "notebooks", source / "notebooks")
    for name in ("_toc.yml", "CITATION.cff"):
        shutil.copy(ROOT / name, source)
    notebook = source / "notebooks/renewal.md"
    text = notebook.read_text(encoding="utf-8")
    path = saved(few_sessions(odd_data.month()))

    def replayed(write_1h):
        prices = f'W = {{"5m": 1.25, "1h": {write_1h}}}'
        changed = re.sub(r"^W = \{.*?\}", prices, text, count=1, flags=re.MULTILINE)
        notebook.write_text(changed, encoding="utf-8")
        return Book(path, ["renewal"], source).quantities["hour_saving_what_if"]

    at_2, at_3, at_4 = map(replayed, (2, 3, 4))
    assert at_2 - at_3 == pytest.approx(at_3 - at_4)
    assert at_2 - at_3 > 0.05
