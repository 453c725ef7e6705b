"""Where the book states each quantity, and a check that its pages agree."""

import re

import pytest

N = r"(<?−?[\d,]+\.?\d*)"
HOUR = "the hour's saving"
PLACES = {
    HOUR: {
        "miss-rate": rf"the hour's saving is {N}%",
        "rule-of-thumb": rf"the hour's saving is {N}%",
        "renewal": rf"the hour's saving at \S+ against {N}% by replay",
    },
    "miss rate": {
        "miss-rate": rf"The miss rate is {N}%",
        "appendix": rf"Miss rate m {N}%",
        "causes": rf"add up to .m. = {N}%",
        "conclusion": rf"Miss rate m 4\.83% {N}% \S+% \S+% Its",
        "bill": rf"total [^%]*? {N}%",
    },
    "saved by caching": {
        "miss-rate": rf"caching saved {N}% of",
        "conclusion": rf"saved around 85% {N}% \S+% \S+% Weight",
    },
    "requests that miss": {
        "miss-rate": rf"continue a context, {N}% missed",
        "conclusion": rf"Requests that miss 3\.24% {N}% \S+% Hits",
    },
    "gaps over 5 minutes": {
        "gaps": rf"outlasts 5 minutes is {N}%",
        "fitting": rf"over 1 h counted {N}%",
        "conclusion": rf"Gaps over 5 minutes 4\.46% {N}% \S+% \S+% Requests",
    },
    **{
        f"{name} policy": dict.fromkeys(
            ("advice", "keep-warm"), rf"the {name} (?:lifetime|cache) {N}%"
        )
        for name in ("5-minute", "1-hour")
    },
}
OTHER_NAMES = r"1-hour tier's saving|double (?:exponential|lognormal)|cost of the hour"


def stated(texts):
    """Each quantity's value and rounding, in percent, on each page that states it."""
    found = {}
    for quantity, places in PLACES.items():
        matches = {
            page: re.search(pattern, texts[page]) for page, pattern in places.items()
        }
        found[quantity] = {
            page: _value(match[1]) for page, match in matches.items() if match
        }
    return found


def _value(printed):
    digits = printed.lstrip("<").replace("−", "-").replace(",", "")
    step = 10.0 ** -len(digits.partition(".")[2])
    return float(digits), step if printed.startswith("<") else step / 2


def check(texts):
    """Asserts that no two pages disagree, and returns the pages that state each
    quantity.
    """
    found = stated(texts)
    for quantity, pages in found.items():
        lows, highs = (
            [value + side * reach for value, reach in pages.values()]
            for side in (-1, 1)
        )
        assert max(lows, default=0) <= min(highs, default=0) + 1e-9, (quantity, pages)
    assert not re.findall(OTHER_NAMES, " ".join(texts.values()))
    return found


def check_baselines(texts):
    """The hour's saving follows, with its sign, from both other ways in which the book
    compares lifetimes.
    """
    found = stated(texts)
    saving = found[HOUR]["miss-rate"][0] / 100
    short, long = (
        1 - found[f"{name} policy"]["advice"][0] / 100
        for name in ("5-minute", "1-hour")
    )
    assert 1 - long / short == pytest.approx(saving, abs=0.002)
    short, long = (
        float(re.search(rf"{name} (\d\.\d+)", texts["miss-rate"])[1])
        for name in ("minute", "hour")
    )
    assert 1 - long / short == pytest.approx(saving, abs=0.008)
    baseline = re.search(
        r"would have saved on this data, against (.*?)\.", texts["keep-warm"]
    )[1]
    assert f"as a share of the input bill, against {baseline}." in texts["advice"]
