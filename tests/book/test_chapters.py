"""On other data the prose stays true and free of NaN, and no two pages disagree."""

import re

import agreement
import pandas as pd
import pytest

import cachegap
import odd_data
from books import ROOT, page_texts
from cachegap.book import contents
from cachegap.study import Study
from cachegap.table import assemble

USE_DATA = [
    path.stem
    for path in ROOT.glob("notebooks/*.md")
    if "page.start" in path.read_text("utf-8")
]


def texts_of(rows, tmp_path, only=USE_DATA, **options):
    rows.to_parquet(tmp_path / "data.parquet")
    return checked(
        page_texts(cachegap.load(tmp_path / "data.parquet"), only=only, **options)
    )


def checked(texts):
    for name, text in texts.items():
        assert not re.findall(r"\b(?:nan|NaN|inf|NaT)\b|(?<![.:]\s)\bNone\b", text), (
            name
        )
        sentences = [
            paragraph
            for paragraph in text.split("\n\n")
            if paragraph.rstrip().endswith(".")
        ]
        assert not [sentence for sentence in sentences if "n/a" in sentence], name
    return {name: " ".join(text.split()) for name, text in texts.items()}


EXPECTED = {
    "one gap": ("fitting", "A fit needs 50 gaps"),
    "equal gaps": ("fitting", "too few different values"),
    "zero gaps": ("gaps", "300 zero gaps"),
    "no session column": ("miss-rate", "runs of 91 gaps"),
    "none past the lifetime": ("miss-rate", "A negative saving is an extra cost"),
    "one timestamp": ("gaps", "there are no gaps"),
    "rounded to seconds": ("fitting", "The lognormal fit is within"),
    "rounded to minutes": ("fitting", "collapses one component"),
    "one request": ("causes", "No token was cached once"),
    "one session": ("advice", "only 1 session"),
    "no cache": ("miss-rate", "Nothing was read from a cache"),
    "never read": ("miss-rate", "caching added"),
    "clock jump": ("gaps", "8,121 gaps"),
    "automatic cache": ("miss-rate", "This is a what-if"),
    "team without tokens": (
        "ensemble",
        "No member has enough requests with a known price",
    ),
}


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", EXPECTED)
def test_every_chapter_runs_on_odd_data(name, tmp_path):
    chapter, phrase = EXPECTED[name]
    texts = texts_of(odd_data.ODD[name](), tmp_path)
    assert phrase in texts[chapter]
    agreement.check(texts)


def test_figures_can_be_drawn_from_next_to_nothing(tmp_path):
    texts = texts_of(odd_data.month().head(3), tmp_path, figures=tmp_path)
    assert "2 gaps in 1 session" in texts["gaps"]


def test_bare_gaps_get_no_table_of_causes(tmp_path):
    texts = texts_of(
        odd_data.gaps(odd_data.spread(2000), 30), tmp_path, only=["causes"]
    )
    assert (
        "Unread input by cause" not in texts["causes"]
        and "token counts" in texts["causes"]
    )


def test_bare_gaps_say_that_their_tokens_are_made_up(tmp_path):
    chapters = ["miss-rate", "advice", "keep-warm"]
    texts = texts_of(odd_data.gaps(odd_data.spread(2000), 30), tmp_path, only=chapters)
    for name, text in texts.items():
        assert re.search("no token counts.{0,40}typical tokens", text), name
        assert not re.search(r"\$\d[\d,]*\.\d\d in place of", text)


def hour_month():
    """The synthetic month's requests, as an ideal 1-hour cache would have
    served them.
    """
    rows = odd_data.month()
    context, chains = (
        rows["read"] + rows["write_5m"],
        rows.groupby(["session", "chain"], observed=True),
    )
    paused = (
        chains["time"].diff().dt.total_seconds().between(300, 3600) & ~rows["reset"]
    )
    read = rows["read"].mask(paused, context.shift(fill_value=0).clip(upper=context))
    return rows.assign(read=read, write_1h=context - read).drop(columns="write_5m")


@pytest.fixture(params=["made up", "real"])
def rows_of(request):
    """A month on each lifetime, and a team."""
    if request.param == "made up":
        return lambda kind: {
            "5m": odd_data.month,
            "1h": hour_month,
            "team": odd_data.team,
        }[kind]()
    folder = request.getfixturevalue("shared") / "data"
    return lambda kind: pd.read_parquet(
        folder / f"{'ensemble' if kind == 'team' else 'month-' + kind}.parquet"
    )


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("kind", ["5m", "1h", "team"])
def test_every_page_states_a_quantity_alike(rows_of, kind, tmp_path):
    rows = rows_of(kind)
    texts = texts_of(rows, tmp_path)
    assert {name: set(pages) for name, pages in agreement.check(texts).items()} == {
        name: set(pages) for name, pages in agreement.PLACES.items()
    }
    agreement.check_baselines(texts)
    read, sent = (
        rows["read"].sum(),
        rows.filter(regex="^(uncached|read|write.*)$").sum().sum(),
    )
    assert f"The miss rate is {1 - read / sent:.2%}" in texts["miss-rate"]
    assert texts["index"].index(" was spent from ") < texts["index"].index(
        "Caching nearly always pays"
    )
    assert not [name for name, text in texts.items() if "Synthetic month" in text]
    if kind == "team":
        assert "This chapter describes the data in use" in texts["ensemble"]
    else:
        assert (
            f"this data is the {'5-minute' if kind == '5m' else '1-hour'} one"
            in texts["miss-rate"]
        )


def test_bare_gaps_from_the_hour_agree_and_claim_no_bill(rows_of, tmp_path):
    gaps = Study(assemble([rows_of("1h")])).gaps
    texts = texts_of(
        pd.DataFrame({"session": gaps["session_no"], "gap_seconds": gaps["gap"]}),
        tmp_path,
    )
    found = agreement.check(texts)
    assert len(found[agreement.HOUR]) == 3 and not found["miss rate"]
    agreement.check_baselines(texts)
    advised = re.search(r"1\. Use the (\S+) lifetime", texts["index"])
    assert not advised or (advised[1] == "1-hour") == (
        found[agreement.HOUR]["miss-rate"][0] > 0
    )
    for name in ("miss-rate", "advice", "keep-warm", "rule-of-thumb"):
        assert re.search("no token counts.{0,40}typical tokens", texts[name]), name
    claims = (
        r"as recorded|tier that was used|commonest tier|against what was paid\.|The"
        r" bill is \S+ a month"
    )
    assert not re.findall(claims, " ".join(texts.values()))


def test_the_check_of_agreement_finds_a_flipped_sign():
    texts = dict.fromkeys(USE_DATA, "the hour's saving is 2.3%") | {
        "miss-rate": "the hour's saving is −2.3%"
    }
    with pytest.raises(AssertionError, match="hour's saving"):
        agreement.check(texts)


@pytest.mark.parametrize("path", contents.chapters(ROOT), ids=lambda path: path.stem)
def test_visible_code_fits_the_page(path):
    cells = [cell for cell in contents.read(path).cells if cell.cell_type == "code"]
    shown = [
        cell.source
        for cell in cells
        if "hide-input" not in cell.metadata.get("tags", ())
    ]
    assert [line for line in "\n".join(shown).splitlines() if len(line) > 88] == []


def test_an_applications_chapters_know_its_shared_prompt(shared):
    """The expected values are from a separate simulation of the same requests."""
    chapters = ["causes", "keep-warm", "miss-rate", "rule-of-thumb", "explore"]
    data = cachegap.load(shared / "apps/quiet-on-5m.csv")
    texts = checked(page_texts(data, only=[*chapters, "renewal"]))

    def stated(chapter, pattern):
        value = re.search(pattern.format(agreement.N), texts[chapter])[1]
        return float(value.replace("−", "-"))

    assert stated("causes", r"new tokens \${}") == pytest.approx(5.32, rel=0.1)
    assert stated("causes", r"expiry \${}") == pytest.approx(27.35, rel=0.1)
    pings = {"aider's 6 pings": -8.3, "OpenCode's warming": -17.8, "one ping": 5.9}
    for rule, saving in pings.items():
        row = rf"5-minute cache with {rule} {{}}%"
        assert stated("keep-warm", row) == pytest.approx(saving, abs=2)
    assert stated("miss-rate", "Another {} requests? came late") == 0
    for chapter in ("miss-rate", "rule-of-thumb", "explore"):
        assert stated(chapter, "hour's saving is {}%") == pytest.approx(29.8, abs=1)
    assert "the rule picks" not in texts["rule-of-thumb"]
    assert "the model puts" not in texts["renewal"]


def test_the_chapter_on_prefixes_lists_a_logs_planted_faults(shared):
    data = cachegap.load(shared / "bodies/two-faults.jsonl.gz")
    text = checked(page_texts(data, only=["prefix"]))["prefix"]
    table = text.partition("The faults that the requests show")[2]
    assert re.search(r"order tools\[0\].*date or time.*system\[0\]", table)
    assert "two-faults" not in text
