"""The run folder: what its files are called, and the format that they follow."""

import json
from pathlib import Path

from leaflight.errors import LeaflightError
from leaflight.storage import write_text

FORMAT_VERSION = 1
MARKER = "run.json"
MODEL = "model.ckpt"
LAST = "last.ckpt"
CONFIG = "config.yaml"
METRICS = "metrics.json"
VALIDATION = "validation.csv"
SUBMISSION = "submission.csv"
SKIPPED = "skipped.csv"
HISTORY = "history.csv"
REPORT = "report.html"


def fold_folder(run: Path, fold: int) -> Path:
    return run / f"fold_{fold}"


def mark(run: Path, *, folds: int, finished: bool) -> None:
    """Record that this is a run folder. `finished` is written last of all, so it vouches for the other files."""
    write_text(run / MARKER, json.dumps({"format_version": FORMAT_VERSION, "folds": folds, "finished": finished}))


def read_marker(run: Path) -> dict[str, int]:
    """A run's `format_version`, `folds` and `finished`; empty for any other folder."""
    path = run / MARKER
    if not path.is_file():
        return {}
    try:
        marker = json.loads(path.read_text())
        version = marker["format_version"]
    except (ValueError, KeyError, TypeError) as error:
        raise LeaflightError(f"{path} is damaged, or is not leaflight's.") from error
    if version > FORMAT_VERSION:
        raise LeaflightError(
            f"{run} has format {version}, and this leaflight reads up to {FORMAT_VERSION}. Upgrade it."
        )
    return marker


def checkpoints(source: Path) -> list[Path]:
    """The checkpoints that predict for a run folder, or the one that is named."""
    if source.is_file():
        return [source]
    if not source.is_dir():
        raise LeaflightError(f"There is no run folder or checkpoint at {source}.")
    marker = read_marker(source)
    if marker.get("folds", 1) > 1:
        if not marker["finished"]:
            raise LeaflightError(
                f"The folds of {source} are not finished. Resume with: leaflight fit --ckpt_path {source}"
            )
        return [fold_folder(source, fold) / MODEL for fold in range(marker["folds"])]
    if not (source / MODEL).is_file():
        raise LeaflightError(f"{source} holds no {MODEL}: it is not a run folder, or no epoch has finished.")
    return [source / MODEL]


def refuse_occupied(run: Path, *, resume: bool) -> None:
    """Stop before anything is overwritten. A run that failed before its first checkpoint holds nothing to lose."""
    if run.is_file():
        raise LeaflightError(f"{run} is a file. Choose a folder for --out.")
    if not run.is_dir():
        return
    if read_marker(run):
        if not resume and (any(run.rglob("*.ckpt")) or (run / METRICS).exists()):
            raise LeaflightError(f"{run} holds an earlier run. Choose another --out, or resume with --ckpt_path {run}.")
    elif any(not (path.name.startswith(".") or path.is_dir()) for path in run.iterdir()):
        raise LeaflightError(f"{run} already holds files. Choose a new or empty folder for --out.")
