"""`cachegap fit`: groups of gaps side by side, on the screen or in a file."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cachegap import bootstrap, formatting, gaps, mixtures, typeset
from cachegap.errors import InputError, TooLittleData
from cachegap.formatting import UNKNOWN, duration
from cachegap.mixtures.fitting import LIFETIMES, SHARES, counted, describe, spelt
from cachegap.reports import output
from cachegap.schema import ReadOptions
from cachegap.sources import files, load
from cachegap.table import Data

TABLES = (".csv", ".tex", ".md")
FIGURES = (".pdf", ".png", ".svg")


@dataclass(frozen=True)
class Request:
    """What is to be fitted to each group."""

    families: list[str]
    components: int
    t_max: float
    intervals: bool


@dataclass(frozen=True, eq=False)
class Group:
    """Some gaps and, once fitted, each family's fit or a note on why it has none."""

    name: str
    gaps: pd.DataFrame
    synthetic: bool
    fits: dict[str, mixtures.Fit] = field(default_factory=dict)
    estimates: dict[str, pd.DataFrame] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def label(self) -> str:
        return f"{self.name} (synthetic)" if self.synthetic else self.name


def split(data: Data, by: str | None, options: ReadOptions) -> list[Group]:
    """The gaps of each file, contributor or tool, or else all of them as one group."""
    whole = _whole(data)
    if by is None:
        return [whole]
    if by == "file":
        return list(_files(data.paths or (), options))
    owners = data.requests.groupby("session_no")[by].first().astype(str)
    owner = whole.gaps["session_no"].map(owners).fillna("gap files")
    parts = dict(list(whole.gaps.groupby(owner)))
    return [
        Group(name, parts.get(name, whole.gaps[:0]), data.synthetic)
        for name in sorted({*owners, *parts})
    ]


def _whole(data: Data) -> Group:
    table = gaps.measure(data)
    gaps.seconds(table)  # Refuses data that has no gaps at all.
    return Group("all gaps", table, data.synthetic)


def _files(paths: Sequence[Path], options: ReadOptions) -> Iterator[Group]:
    """A group for each path. A folder's name may be private, so it gets a number."""
    names = ["folder" if path.expanduser().is_dir() else path.name for path in paths]
    uses = Counter(names)
    for number, (path, name) in enumerate(zip(paths, names, strict=True), start=1):
        data = load(path, options=options)
        distinct = name if uses[name] == 1 else f"{name} ({number})"
        yield Group(distinct, gaps.measure(data), data.synthetic)


def fit_group(group: Group, request: Request) -> Group:
    fits = {}
    estimates = {}
    notes = []
    for name in request.families:
        try:
            fit = mixtures.fit(group.gaps, name, request.components, request.t_max)
        except TooLittleData as reason:
            notes.append(f"No {request.components}-component {name}. {reason}")
            continue
        fits[name] = fit
        if request.intervals:
            estimates[name] = fit.intervals()
        else:
            estimates[name] = pd.DataFrame({"value": describe(fit)})
    sessions = group.gaps["session_no"].nunique()
    if request.intervals and sessions == 1:
        notes.append(
            "With one session, intervals resample single gaps, and may be too narrow."
        )
    elif request.intervals and sessions < bootstrap.MIN_SESSIONS:
        notes.append(f"Intervals need {bootstrap.MIN_SESSIONS} sessions.")
    return replace(group, fits=fits, estimates=estimates, notes=notes)


def _column(group: Group, intervals: bool) -> dict[str, str]:
    """A group's cells, by the name of their row."""
    if group.gaps.empty:
        return {"gaps": "0"}
    summary = gaps.summarise(group.gaps)
    cells = {
        "gaps": f"{summary.gaps:,}",
        "gaps of zero": f"{summary.zero_gaps:,}",
        "median": duration(summary.median),
        "95th percentile": duration(summary.p95),
        "longest": duration(summary.longest),
    }
    shares = counted(*gaps.read(group.gaps))
    estimates = {"counted": spelt(shares if intervals else shares[["value"]])}
    for name, fit in group.fits.items():
        estimates[name] = spelt(group.estimates[name])
        estimates[name]["BIC"] = formatting.number(fit.bic, 0)
    for share in SHARES.values():
        for name, column in estimates.items():
            cells[f"{share}, {name}"] = column.pop(share)
    for name, column in estimates.items():
        cells |= {f"{name} {row}": cell for row, cell in column.items()}
    return cells


def _table(groups: list[Group], request: Request) -> pd.DataFrame:
    columns = [_column(group, request.intervals) for group in groups]
    # The fullest column sets the order of the rows.
    fullest_first = sorted(columns, key=len, reverse=True)
    rows = []
    for name in dict.fromkeys(name for column in fullest_first for name in column):
        # An interval goes below its estimate, so that two groups fit across a page.
        cells = [column.get(name, UNKNOWN).partition("(") for column in columns]
        rows.append([name, *(estimate.strip() for estimate, _, _ in cells)])
        intervals = [bracket + rest for _, bracket, rest in cells]
        if any(intervals):
            rows.append(["", *intervals])
    return pd.DataFrame(rows, columns=["", *(group.label for group in groups)])


def _legend(groups: list[Group], request: Request) -> list[str]:
    """How to read the table, and then each group's notes."""
    scales = {
        f"the {name}'s {fit.family.scale_is}": None
        for group in groups
        for name, fit in group.fits.items()
    }
    window = "all" if np.isinf(request.t_max) else f"up to {duration(request.t_max)}"
    legend = (
        f"Gaps fitted: {window}. A scale is {formatting.listing(list(scales))}."
        " Within a column, the fit with the lowest BIC is best."
    )
    lines = [legend] if scales else []
    if request.intervals:
        lines.append("In brackets are 95% intervals.")
    for group in groups:
        prefix = f"{group.name}: " if len(groups) > 1 else ""
        lines += [prefix + note for note in group.notes]
    return lines


def show(data: Data, groups: list[Group], request: Request) -> None:
    """Prints the table, in as many blocks as the screen's width calls for."""
    cells = _table(groups, request)
    # Each column has margins of four spaces.
    names_width, *widths = (
        max(map(len, [str(label), *column])) + 4 for label, column in cells.items()
    )
    abreast = max(1, (output.WIDTH - names_width) // max(widths))
    numbers = list(range(1, len(groups) + 1))
    blocks = (
        output.table(cells.iloc[:, [0, *numbers[start : start + abreast]]])
        for start in range(0, len(groups), abreast)
    )
    output.show(*blocks, output.prose(*_legend(groups, request), *output.remarks(data)))


def show_json(
    data: Data, groups: list[Group], request: Request, by: str | None
) -> None:
    whole = fit_group(_whole(data), request) if by else groups[0]
    report = _group_json(whole, request)
    report |= {"t_max": request.t_max, "components": request.components}
    if by:
        report["groups"] = [
            {by: group.name, "synthetic": group.synthetic} | _group_json(group, request)
            for group in groups
        ]
    output.as_json(report, data)


def _group_json(group: Group, request: Request) -> dict[str, Any]:
    report: dict[str, Any] = {key.name: None for key in fields(gaps.Summary)}
    report |= vars(gaps.summarise(group.gaps)) if len(group.gaps) else {"gaps": 0}
    for name in request.families:
        fit = group.fits.get(name)
        key = f"double_{name}".replace("-", "_")
        report[key] = fit and _fit_json(fit)
        if fit and request.intervals:
            report[key]["intervals"] = group.estimates[name].to_dict("index")
    return report | {"notes": group.notes}


def _fit_json(fit: mixtures.Fit) -> dict[str, Any]:
    scales = "medians" if fit.family.scale_is == "median" else "scales"
    report: dict[str, Any] = {"weights": fit.weights, scales: fit.scales}
    if fit.family.has_width:
        report["sigmas"] = fit.widths
    for share, lifetime in zip(SHARES, LIFETIMES, strict=True):
        report[f"share_{share}"] = fit.survival(lifetime)
        report[f"counted_{share}"] = np.mean(fit.seconds > lifetime)
    return report | {"bic": fit.bic}


def check_destinations(destinations: Sequence[Path], inputs: Sequence[Path]) -> None:
    """Refuses a bad name before any file is written."""
    for path in destinations:
        if path.suffix.lower() not in TABLES + FIGURES:
            raise InputError(
                f"{path} must end in one of {', '.join(TABLES)} for the table, or"
                f" {', '.join(FIGURES)} for the figure."
            )
        if not path.parent.is_dir():
            raise InputError(f"There is no folder {path.parent}.")
        read = files.search(inputs).files.values() if path.exists() else ()
        if any(path.samefile(file.path) for file in read):
            raise InputError(f"{path} is among the data. Save under another name.")


def save(groups: list[Group], request: Request, path: Path) -> None:
    """Writes the table or the figure, as the file's ending says."""
    ending = path.suffix.lower()
    if ending in FIGURES:
        from cachegap.figures import survival  # Matplotlib is slow to import.

        curves = [(group.label, group.gaps, group.fits) for group in groups]
        survival.save(curves, path)
        return
    cells = _table(groups, request)
    caption = " ".join(["Gaps between requests.", *_legend(groups, request)])
    texts = {
        ".csv": typeset.as_csv(cells),
        ".tex": typeset.as_latex(cells, caption, f"tab:{path.stem}"),
        ".md": typeset.as_markdown(cells, caption),
    }
    path.write_text(texts[ending], encoding="utf-8")
