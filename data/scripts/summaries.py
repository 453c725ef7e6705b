"""Measures the summaries in `data/`, which hold parameters, shares and scores, and no
requests.
"""

from collections.abc import Iterable
from pathlib import Path

import click
import pandas as pd

from cachegap import export
from cachegap.errors import TooLittleData
from cachegap.research import ensemble
from cachegap.schema import ReadOptions
from cachegap.sources import load
from cachegap.study import Study

from . import checks, diagnosis, gap_models, lifetimes

MIN_CONTRIBUTORS = 3
REPLICATED = ("backtest", "pings", "compaction", "bare_gaps")
PATH = click.Path(exists=True, path_type=Path)
Tables = Iterable[tuple[str, pd.DataFrame]]


def of_ensemble(study: Study) -> Tables:
    """Every summary of many people's requests, by file name.

    Those that the others read come first.
    """
    if study.data.requests["contributor"].nunique() < MIN_CONTRIBUTORS:
        raise TooLittleData(f"An ensemble needs {MIN_CONTRIBUTORS} contributors.")
    yield from checks.summaries(study)
    yield "sample", _sample(study)
    yield "lifetimes", lifetimes.hits(study.turns)
    yield "grace", lifetimes.grace(study.turns)
    measured = ensemble.measure(study)
    yield from (("members", measured.members), ("survival", measured.survival))
    yield from gap_models.by_member(study)


def of_replication(study: Study, learnt_on: Study) -> Tables:
    """The summaries of other people, scored with constants from `learnt_on` alone."""
    checked = checks.by_member(study, learnt_on.turns)
    yield from ((name, checked[name]) for name in REPLICATED if name in checked)
    yield "sample", _sample(study)
    yield "lifetimes", lifetimes.hits(study.turns)
    yield "members", ensemble.measure(study).members


def _sample(study: Study) -> pd.DataFrame:
    rows = study.data.requests
    shares = rows["contributor"].value_counts(normalize=True)
    size = {
        "requests": len(rows),
        "sessions": study.sessions,
        "contributors": len(shares),
    }
    spread = {"agents": rows["tool"].nunique(), "largest_share": shares.max()}
    days = {
        "first_day": rows["time"].min().date(),
        "last_day": rows["time"].max().date(),
    }
    return pd.DataFrame([size | spread | days])


def of_conversations(path: Path, months: list[Path]) -> Tables:
    """The summaries of the independent sample of conversations, beside those of single
    months.
    """
    yield from gap_models.samples([Study(load(month)) for month in months], path)


@click.command()
@click.argument("data", nargs=-1, required=True, type=PATH)
@click.option("-o", "out", required=True, type=click.Path(path_type=Path))
@click.option("--replication", type=PATH, help="Requests of people not in DATA.")
@click.option(
    "--conversations", type=PATH, help="Conversations with reads from hashes."
)
@click.option(
    "--month", type=PATH, multiple=True, help="A month to set beside those. Repeat it."
)
@click.option("--trace", type=PATH, help="A serving trace, timed in milliseconds.")
@click.option("--diagnosed", type=PATH, help="Logs with the provider's reasons.")
@click.option("--logs", type=PATH, multiple=True, help="Logs without them. Repeat it.")
def main(
    data: list[Path],
    out: Path,
    replication: Path | None,
    conversations: Path | None,
    month: list[Path],
    trace: Path | None,
    diagnosed: Path | None,
    logs: list[Path],
) -> None:
    """Write the summaries of the ensemble DATA, and of the other samples given, under a
    folder.
    """

    def write(folder: str, tables: Tables) -> None:
        (out / folder).mkdir(parents=True, exist_ok=True)
        for name, table in tables:
            (out / folder / f"{name}.csv").write_text(
                export.to_csv(table, digits=5), "utf-8", newline=""
            )

    study = Study(load(*data))
    write("ensemble", of_ensemble(study))
    if replication:
        write("replication", of_replication(Study(load(replication)), study))
    if conversations:
        write("ensemble", of_conversations(conversations, month))
    if trace:
        turns = Study(load(trace, options=ReadOptions(unit="ms"))).turns
        write("ensemble", [("trace", lifetimes.reuse(turns))])
    if diagnosed and logs:
        samples = (Study(load(*paths)).turns for paths in ([diagnosed], logs))
        write("breaks", diagnosis.measure(*samples).items())


if __name__ == "__main__":
    main()
