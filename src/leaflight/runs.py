"""The run folder: what its files are called, and the format that they follow."""

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from leaflight.errors import LeaflightError
from leaflight.storage import write_text

FORMAT_VERSION = 2
MARKER = "run.json"
MODEL = "model.ckpt"
LAST = "last.ckpt"
CONFIG = "config.yaml"
METRICS = "metrics.json"
VALIDATION = "validation.csv"
GROUPS = "groups.csv"
SUBMISSION = "submission.csv"
SKIPPED = "skipped.csv"
HISTORY = "history.csv"
REPORT = "report.html"
FILES = (MARKER, MODEL, LAST, CONFIG, METRICS, VALIDATION, GROUPS, SUBMISSION, SKIPPED, HISTORY, REPORT)


def fold_folder(run: Path, fold: int) -> Path:
    return run / f"fold_{fold}"


def scored_folders(run: Path, folds: int, refit: bool) -> list[Path]:
    """Where the models are that a run's scores come from. With `refit`, the final model has the run folder itself."""
    return [fold_folder(run, fold) for fold in range(folds)] if folds > 1 or refit else [run]


def mark(run: Path, *, folds: int, finished: bool, refit: bool = False) -> None:
    """Record that this is a run folder. `finished` is written last of all, so it vouches for the other files."""
    marker = {"format_version": FORMAT_VERSION, "folds": folds, "refit": refit, "finished": finished}
    write_text(run / MARKER, json.dumps(marker))


def read_marker(run: Path) -> dict[str, int]:
    """A run's `format_version`, `folds`, `refit` and `finished`; empty for any other folder."""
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
    return {"refit": False, **marker}


def checkpoints(source: Path, *, scored: bool = False) -> list[Path]:
    """The checkpoints that predict for a run folder, or that it was `scored` with; or else the one that is named."""
    if source.is_file():
        return [source]
    if not source.is_dir():
        raise LeaflightError(f"There is no run folder or checkpoint at {source}.")
    marker = read_marker(source)
    if marker.get("refit"):
        if not marker["finished"]:
            raise LeaflightError(
                f"The final model of {source} is not finished. Resume with: leaflight fit --ckpt_path {source}"
            )
        if scored:
            return [folder / MODEL for folder in scored_folders(source, marker["folds"], refit=True)]
    elif marker.get("folds", 1) > 1:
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
    if marker := read_marker(run):
        if marker["finished"]:
            raise LeaflightError(
                f"{run} holds an earlier run that is finished, and so is never changed. Choose another folder; "
                f"to train on from it, give --ckpt_path {run} with a new --out."
            )
        if not resume and (any(run.rglob("*.ckpt")) or (run / METRICS).exists()):
            raise LeaflightError(f"{run} holds an earlier run. Choose another --out, or resume with --ckpt_path {run}.")
    elif any(not (path.name.startswith(".") or path.is_dir()) for path in run.iterdir()):
        raise LeaflightError(f"{run} already holds files. Choose a new or empty folder for --out.")


def require_replaceable(path: Path, kind: str, is_kind: Callable[[Path], bool]) -> None:
    """Refuse to write over anything but an empty file or an earlier output of the same kind, or as a run's own file."""
    target = path.resolve()
    if target.name.lower() in FILES and any((folder / MARKER).is_file() for folder in _run_folders_of(target)):
        raise LeaflightError(f"{path} is one of a run's own files. Choose another name.")
    if not target.exists():
        return
    if not target.is_file():
        raise LeaflightError(f"{path} is a folder or a device, and {kind} is a file. Choose another name.")
    with suppress(Exception):  # Whatever cannot be read as this kind is of another.
        if not target.stat().st_size or is_kind(target):
            return
    raise LeaflightError(f"{path} exists and is not {kind} from leaflight, so it is kept. Choose another name.")


def _run_folders_of(file: Path) -> list[Path]:
    return [file.parent, file.parent.parent] if file.parent.name.startswith("fold_") else [file.parent]
