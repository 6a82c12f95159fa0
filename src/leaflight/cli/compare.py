"""`leaflight compare`."""

import argparse
from pathlib import Path

from leaflight.cli import COMMANDS


def compare(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="leaflight compare", description=COMMANDS["compare"][1])
    parser.add_argument("runs", nargs="+", metavar="RUN", help="Run folders. Each is tested against the first.")
    parser.add_argument("--out", type=Path, help="A CSV file for the table.")
    options = parser.parse_args(arguments)

    from leaflight.evaluation import comparison
    from leaflight.spreadsheet import write_csv

    table = comparison.compare(*options.runs)
    print(table.to_string())
    if options.out:
        write_csv(table.reset_index(names="setting", allow_duplicates=True), options.out)
