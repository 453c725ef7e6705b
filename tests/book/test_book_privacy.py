"""A book of logs with planted secrets and hostile names can be published."""

import csv
import json
import re
import sys
import tempfile
from datetime import UTC, datetime, timedelta

import agreement
import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from click.testing import CliRunner

import cachegap
from books import ROOT, quantities
from cachegap.cli import app

SECRET = "xylophone"
DEPLOYMENT = f"{SECRET}-prod-eu"
MODEL = "=hostile<blink>**m**</blink> $\\oops$ {ref}`x` [l](x.md)"
LABEL = "=Team<blink>*R&D*</blink> $\\oops$ 50% {ref}`y`"
SESSIONS, TURNS = 12, 50


def log_lines(session, random):
    time, context = datetime(2026, 3, 2, 9, tzinfo=UTC) + timedelta(days=session), 0
    common = {
        "sessionId": f"{SECRET}-{session}",
        "cwd": f"/home/{SECRET}",
        "gitBranch": SECRET,
    }
    for turn in range(TURNS):
        gap = random.lognormal(6 if random.random() < 0.15 else 2, 1)
        time += timedelta(seconds=gap)
        read, context = context if gap < 300 else 0, context + 2000
        name = f"{SECRET}-{session}-{turn}"
        prompt = {"role": "user", "content": f"My password is {SECRET}."}
        yield {
            **common,
            "type": "user",
            "uuid": f"u{name}",
            "timestamp": time.isoformat(),
            "message": prompt,
        }
        reply = {
            "id": name,
            "role": "assistant",
            "model": DEPLOYMENT if session % 2 else "claude-sonnet-4-6",
            "content": [{"type": "text", "text": SECRET}],
            "stop_reason": "end_turn",
            "usage": {
                "input_tokens": 3,
                "cache_read_input_tokens": read,
                "cache_creation_input_tokens": context - read,
                "output_tokens": 90,
            },
        }
        ids = {"uuid": f"a{name}", "parentUuid": f"u{name}", "requestId": name}
        yield {
            **common,
            **ids,
            "type": "assistant",
            "timestamp": time.isoformat(),
            "message": reply,
        }


def write_logs(project, random):
    project.mkdir(parents=True)
    damaged = f'{{"type": "assistant", "usage": {SECRET}'
    for session in range(SESSIONS):
        lines = [*map(json.dumps, log_lines(session, random)), damaged, ""]
        path = project / f"{SECRET}-{session}.jsonl"
        path.write_text("\n".join(lines), encoding="utf-8")


def write_table(path, random):
    """A team's requests, with secrets for names and times that have no zone."""
    session, turn = np.divmod(np.arange(SESSIONS * TURNS), TURNS)
    seconds = random.lognormal(3, 2, len(turn)).round(3).cumsum()
    names = {
        "contributor": [f"ann@{SECRET}.com", f"bob@{SECRET}.com", f"/home/{SECRET}"],
        "prefix_version": [f"/srv/{SECRET}/v1.txt", f"C:\\{SECRET}\\v2"],
        "model": ["claude-sonnet-4-6", DEPLOYMENT, MODEL],
    }
    columns = {
        "time": pd.Timestamp("2026-04-01") + pd.to_timedelta(seconds, unit="s"),
        "session": [f"{SECRET}-table-{number}" for number in session],
        "read": 2000 * turn,
        "write_5m": 2000,
        "output": 90,
        SECRET: SECRET,
    }
    for name, values in names.items():
        columns[name] = np.take(values, session, mode="wrap")
    pd.DataFrame(columns).to_csv(path, index=False)


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp(SECRET), np.random.default_rng(0)
    write_logs(folder / ".claude" / "projects" / f"-home-{SECRET}", random)
    write_table(folder / f"{SECRET}.csv", random)
    return folder / ".claude", folder / f"{SECRET}.csv"


@pytest.fixture(scope="module")
def private(inputs, tmp_path_factory):
    folder = tmp_path_factory.mktemp(SECRET)
    prices, site = folder / "prices.csv", folder / "site"
    prices.write_text(f"model,input,output\n{DEPLOYMENT},3,15\n{SECRET}-unused,1,1\n")
    command = ["book", *inputs, "--prices", prices, "--label", LABEL, "-o", site]
    run = CliRunner().invoke(app, list(map(str, command)), catch_exceptions=False)
    assert run.exit_code == 0, run.output
    return site


def files_in(site, *patterns):
    found_by_pattern = [list(site.glob(pattern)) for pattern in patterns]
    assert all(found_by_pattern), patterns
    return [path for paths in found_by_pattern for path in paths]


def test_each_page_names_the_data_and_what_was_skipped_or_assumed(private):
    banners = {
        BeautifulSoup(path.read_bytes(), "html.parser").select_one(".data-banner")
        for path in private.glob("notebooks/*.html")
        if b'class="data-banner"' in path.read_bytes()
    }
    (banner,) = banners
    assert banner.strong.text == LABEL
    notes = " ".join(note.text for note in banner.select("li"))
    assert all(word in notes for word in (f"{SESSIONS} damaged", "UTC", "price"))
    for source in ROOT.glob("notebooks/*.md"):
        built = (private / f"notebooks/{source.stem}.html").read_bytes()
        uses_data = b"page.start" in source.read_bytes()
        assert (b'class="data-banner"' in built) == uses_data, source.name


def test_no_secret_or_local_path_reaches_the_site(private):
    forbidden = [
        SECRET,
        str(ROOT),
        sys.prefix + "/lib",
        tempfile.gettempdir() + "/cachegap-",
    ]
    executed = files_in(private, "notebooks/*.ipynb")
    assert all(b'"output_type"' in path.read_bytes() for path in executed)
    files = files_in(private, "**/*.*", "tables/*.tex")
    contents = {path: path.read_bytes() for path in files if path.is_file()}
    leaks = [
        (path.name, word)
        for path, content in contents.items()
        for word in forbidden
        if word.encode() in content
    ]
    assert leaks == []


def test_no_page_or_download_lists_the_requests(inputs, private):
    """A few extremes may be quoted, but not the requests' times or gaps in bulk."""
    times = cachegap.load(*inputs).requests["time"]
    assert len(times) == 2 * SESSIONS * TURNS
    gaps = times.diff().dt.total_seconds().dropna()
    telltales = {*times.dt.strftime("%H:%M:%S"), *(f"{gap:.7g}" for gap in gaps)}
    for path in files_in(private, "*/*.csv", "notebooks/*.html", "notebooks/*.ipynb"):
        text = path.read_text(encoding="utf-8")
        numbers = re.findall(r"\d\d:\d\d:\d\d|\d+\.\d+", text)
        assert len(telltales.intersection(numbers)) < 0.1 * len(times), path.name


def test_hostile_names_add_no_markup_or_formula(private):
    for path in files_in(private, "**/*.html", "tables/*.md"):
        text = path.read_text(encoding="utf-8")
        assert not re.search(r"(?<!\\)<(blink|private)", text), path.name
    cells = set()
    for path in files_in(private, "figures/*.csv", "tables/*.csv"):
        cells.update(*csv.reader(path.read_text(encoding="utf-8").splitlines()))
    assert f"'{LABEL}" in cells
    assert [cell for cell in cells if cell.startswith("=")] == []


def test_the_pages_agree_on_mixed_data_with_a_price_file(private):
    assert agreement.check(quantities(private)) >= {"miss_rate", "hour_saving"}
