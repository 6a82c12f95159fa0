"""`leaflight compare`."""

from pathlib import Path

from leaflight.runs import require_replaceable
from leaflight.spreadsheet import header_of, read_csv, write_csv


def compare(runs: list[str], out: Path | None = None) -> None:
    """Set runs side by side, and say which differences are beyond noise.

    Args:
        out: A CSV file for the table.
    """
    from leaflight.evaluation import comparison  # It imports torch, which the help need not wait for.

    if out := out and out.expanduser():
        require_replaceable(out, "a comparison", _is_comparison)
    table = comparison.compare(*runs)
    print(table.to_string())
    if out:
        write_csv(table.reset_index(names="setting", allow_duplicates=True), out)


def _is_comparison(path: Path) -> bool:
    return header_of(path)[0] == "setting" and {"accuracy", "log_loss"} <= set(read_csv(path).iloc[:, 0])
