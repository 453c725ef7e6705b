"""A quick look at a few notebooks while writing: `python -m cachegap.book fitting --data month.parquet`."""

import argparse
import sys
from pathlib import Path

import cachegap
from cachegap.book import notebooks
from cachegap.book.build import build


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m cachegap.book", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NOTEBOOK", help="the notebooks to run (default: all)")
    parser.add_argument("--data", action="append", type=Path, help="default: the bundled month")
    parser.add_argument("-o", "--out", type=Path, default=Path("_build/draft"))
    parser.add_argument("--text", action="store_true", help="print the pages' text and write no site")
    options = parser.parse_args()
    try:
        data = cachegap.load(*options.data) if options.data else None
        if options.text:
            print(*notebooks.page_texts(data, only=options.names).values(), sep="\n\n\n")
        else:
            print(build(data, options.out, only=options.names))
    except cachegap.InputError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
