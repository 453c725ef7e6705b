"""Logs and tables undo `strftime` on every spelling."""

import random
from datetime import UTC, datetime, timedelta, timezone

import pytest

from cachegap.errors import InputError
from cachegap.sources import load
from sample_logs import save

SPELLINGS = [
    "%m/%d/%Y %I:%M:%S %p",
    "%m/%d/%y, %I:%M:%S\u202f%p",
    "%d/%m/%Y %H:%M:%S",
    "%d.%m.%Y %H:%M:%S",
    "%Y/%m/%d %H:%M:%S,000",
    "%Y-%m-%d %H:%M:%S UTC",
    "%Y-%m-%d %H:%M:%S.000000000 %z CET",
    "[%d/%b/%Y:%H:%M:%S %z]",
    "%a, %d %b %Y %H:%M:%S GMT",
    "%a %b %d %Y %H:%M:%S GMT%z (Central European Time)",
    "%B %d, %Y at %I:%M:%S %p",
    "%a %b %d %H:%M:%S UTC %Y",
    "%d-%b-%y %H:%M:%S",
    "%Y%m%dT%H%M%SZ",
]


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_logs_and_tables_undo_strftime(tmp_path, spelling):
    dice, zone = (
        random.Random(1),
        (timezone(timedelta(hours=-3.5)) if "%z" in spelling else UTC),
    )
    moments = [
        datetime(2026, 1, 1, tzinfo=zone) + timedelta(0, dice.randrange(10**8))
        for _ in range(200)
    ]
    texts = [moment.strftime(spelling) for moment in moments]
    texts[100:] = [  # without leading zeros
        text.replace("/0", "/").replace(" 0", " ").removeprefix("0")
        for text in texts[100:]
    ]
    (path := tmp_path / "times.tsv").write_text(
        "\n".join(["time\tn", *(f"{t}\t1" for t in texts)]), "utf-8"
    )
    assert load(path).requests["time"].tolist() == sorted(moments)
    assert logged(tmp_path, *texts) == sorted(moments)


def logged(folder, *times):
    calls = [
        {"time": time, "id": f"{n}", "usage": {"input_tokens": 1}}
        for n, time in enumerate(times)
    ]
    return load(save(folder / "log.jsonl", calls)).requests["time"].tolist()


@pytest.mark.parametrize(
    "text",
    [
        "01/02/2026 10:00",
        "2026-02-30 10:00",
        "2026-01-13 10:00 CST",
        "2026-01-13 10:61",
        "2026-13-01 1:00",
    ],
)
def test_a_stamp_is_never_guessed(tmp_path, text):
    with pytest.raises(InputError, match=text):
        logged(tmp_path, text)


@pytest.mark.parametrize("text", ["13/02/26 1:00", "02/13/26 1:00", "01.02.26 1:00"])
def test_a_day_past_twelve_or_dots_settle_the_order(tmp_path, text):
    assert logged(tmp_path, text)[0].month == 2
