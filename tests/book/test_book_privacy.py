"""A book of logs with planted secrets and a hostile model name can be published."""

import json
import re
import sys
import tempfile
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup

import cachegap
from books import ROOT
from cachegap.book.build import build

SECRET = "xylophone"
DEPLOYMENT = f"{SECRET}-prod-eu"
MODEL = "=hostile<blink>**m**</blink> $\\oops$ {ref}`x` [l](x.md)"


def log_lines(session, random):
    time, context = datetime(2026, 3, 2, 9, tzinfo=UTC) + timedelta(days=session), 0
    common = {
        "sessionId": f"{SECRET}-{session}",
        "cwd": f"/home/{SECRET}",
        "gitBranch": SECRET,
    }
    for turn in range(60):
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


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp(SECRET)
    project = folder / ".claude" / "projects" / f"-home-{SECRET}"
    project.mkdir(parents=True)
    random = np.random.default_rng(0)
    for session in range(24):
        lines = [
            *map(json.dumps, log_lines(session, random)),
            f'{{"type": "assistant", "usage": {SECRET}',
        ]
        (project / f"{SECRET}-{session}.jsonl").write_text(
            "\n".join(lines) + "\n", encoding="utf-8"
        )
    data = cachegap.load(folder)
    assert len(data.requests) == 24 * 60
    labels = {
        "contributor": [f"ann@{SECRET}.com", f"bob@{SECRET}.com", f"/home/{SECRET}"],
        "prefix_version": [f"/srv/{SECRET}/v1.txt", f"C:\\{SECRET}\\v2"],
        "model": ["claude-sonnet-4-6", DEPLOYMENT, MODEL],
    }
    sessions = data.requests["session_no"]
    columns = {
        name: pd.Categorical.from_codes(sessions % len(values), values)
        for name, values in labels.items()
    }
    warnings = (
        *data.warnings,
        f"{project / SECRET}.csv: the column '{SECRET}' was read as UTC.",
    )
    return replace(data, requests=data.requests.assign(**columns), warnings=warnings)


@pytest.fixture(scope="module")
def private(data, tmp_path_factory):
    prices = tmp_path_factory.mktemp(SECRET) / "prices.csv"
    prices.write_text(f"model,input,output\n{DEPLOYMENT},3,15\n{SECRET}-unused,1,1\n")
    return build(data, prices.parent / "site", prices).parent


def test_each_page_that_uses_the_data_says_what_was_skipped_or_assumed(private):
    pages = [
        BeautifulSoup(path.read_bytes(), "html.parser")
        for path in private.glob("notebooks/*.html")
    ]
    using = [page for page in pages if "page.start" in page.text]
    assert len(using) > 10
    for banner in (page.select_one(".data-banner").text for page in using):
        assert all(
            part in banner
            for part in ("24 damaged lines", "read as UTC", "1 row for models")
        )


def test_no_secret_or_local_path_reaches_the_site(private):
    forbidden = [
        SECRET,
        str(ROOT),
        sys.prefix + "/lib",
        tempfile.gettempdir() + "/cachegap-",
    ]
    leaks = [
        (path.name, word)
        for path in private.rglob("*")
        if path.is_file()
        for word in forbidden
        if word.encode() in path.read_bytes()
    ]
    assert leaks == []


def test_no_page_or_download_lists_the_requests(data, private):
    """A few extremes may be quoted, but not the requests' times or gaps in bulk."""
    times = data.requests["time"]
    gaps = times.diff().dt.total_seconds().dropna()
    telltales = {*times.dt.strftime("%H:%M:%S"), *(f"{gap:.7g}" for gap in gaps)}
    for path in [*private.glob("figures/*.csv"), *private.glob("notebooks/*.html")]:
        numbers = re.findall(
            r"\d\d:\d\d:\d\d|\d+\.\d+", path.read_text(encoding="utf-8")
        )
        assert len(telltales.intersection(numbers)) < 0.1 * len(times), path.name


def test_a_hostile_model_name_adds_no_markup_or_formula(private):
    assert [
        path.name
        for path in private.rglob("*.html")
        if re.search("<blink|<private", path.read_text("utf-8"))
    ] == []
    for path in private.glob("figures/*.csv"):
        cells = (
            path.read_text(encoding="utf-8")
            .replace("\n", ",")
            .replace('"', "")
            .split(",")
        )
        assert not any(cell.startswith("=") for cell in cells), path.name
