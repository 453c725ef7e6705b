"""A quick look at notebooks while writing: prints their text, and saves their figures,
tables and recorded quantities.
"""

from pathlib import Path

import click

import cachegap
from cachegap.book import build, page


@click.command(help=__doc__)
@click.argument("notebooks", nargs=-1, required=True)
@click.option("--data", type=Path, multiple=True, help="Default: the bundled month.")
@click.option("--out", "-o", type=Path, default="_build/draft")
@click.option("--figures/--no-figures", default=True, help="Save the files in OUT.")
@click.option("--html", is_flag=True, help="Build the site in OUT/html instead.")
def draft(
    notebooks: tuple[str, ...],
    data: tuple[Path, ...],
    out: Path,
    figures: bool,
    html: bool,
) -> None:
    try:
        read = cachegap.load(*data) if data else None
        if html:
            print(build.build(read, out / "html", only=notebooks))
        else:
            folder = out.resolve() if figures else None
            chapters = build.draft(page.study_of(read), only=notebooks, out=folder)
            print(*(chapter.text for chapter in chapters.values()), sep="\n\n\n")
    except cachegap.InputError as error:
        raise SystemExit(str(error)) from None


if __name__ == "__main__":
    draft()
