"""What `fit --ckpt_path` continues from, and holding the folder that it writes."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from leaflight import runs
from leaflight.cli import configs
from leaflight.cli.arguments import options_in
from leaflight.errors import LeaflightError
from leaflight.storage import write_text

# In the folder of a run that started from weights. It names them for those of its models that have yet to begin.
FIRST_WEIGHTS = ".first_weights"
# The checkpoint holds the optimiser, the first weights and the generators, and the epochs so far rest on the split.
KEPT_ON_RESUME = (
    *("optimizer", "lr_scheduler", "seed_everything", "model.pretrained"),
    *("data.seed", "data.val_share", "data.test_share", "data.group_"),
)


@dataclass(frozen=True)
class EarlierRun:
    """The run that `--ckpt_path` names by its folder or its `last.ckpt`."""

    folder: Path
    folds: int
    refit: bool
    is_finished: bool

    @classmethod
    def named_in(cls, arguments: list[str]) -> "EarlierRun | None":
        """Found before the rest is parsed, since its settings come first, so that the command line beats them."""
        if not (named := dict(options_in(arguments)).get("--ckpt_path")):
            return None
        path = Path(named).expanduser()
        folder = path.parent if path.name == runs.LAST else path
        marker = runs.read_marker(folder)
        return cls(folder, marker["folds"], bool(marker["refit"]), bool(marker["finished"])) if marker else None

    @property
    def config_arguments(self) -> list[str]:
        return ["--config", str(self.folder / runs.CONFIG)] if (self.folder / runs.CONFIG).is_file() else []

    @property
    def has_only_weights(self) -> bool:
        """Whether it is finished and has lost a `last.ckpt`, so that only its best weights can train on."""
        folders = runs.scored_folders(self.folder, self.folds, self.refit)
        return self.is_finished and not all((folder / runs.LAST).is_file() for folder in folders)

    @property
    def first_weights(self) -> list[Path]:
        """The checkpoints that it was started from, if any."""
        path = self.folder / FIRST_WEIGHTS
        return list(map(Path, json.loads(path.read_text()))) if path.is_file() else []

    def changes(self, settings: dict[str, Any]) -> dict[str, tuple[Any, Any]]:
        """Each option that is now set to another value than the run recorded, with both values."""
        if not self.config_arguments:
            return {}
        before = configs.flat(configs.read(self.folder / runs.CONFIG))
        return {
            name: (before.get(name), value)
            for name, value in configs.flat(settings).items()
            if value not in (None, before.get(name)) and (name in before or name.startswith(KEPT_ON_RESUME))
        }

    def require_resumable(self, settings: dict[str, Any]) -> None:
        """Refuse options that its checkpoints would overrule."""
        if settings["folds"] not in (None, self.folds):
            raise LeaflightError(
                f"{self.folder} was started with --folds {self.folds}, and cannot resume with {settings['folds']}."
            )
        for name, (before, now) in self.changes(settings).items() if any(self.folder.rglob(runs.LAST)) else ():
            if name.startswith(KEPT_ON_RESUME):
                raise LeaflightError(
                    f"{self.folder} was started with --{name.removesuffix('.class_path')} {before}, and cannot resume "
                    f"with {now}. To change it, start a new run from its {runs.MODEL}."
                )


@contextmanager
def claimed(out: Path, copied: EarlierRun | None, starts: list[Path], *, refit: bool) -> Iterator[None]:
    """Hold the run folder against other runs. A run that resumes elsewhere starts from a copy.

    `starts` are the checkpoints whose weights the run's models begin with.
    """
    is_new = not out.exists()
    try:
        out.mkdir(parents=True, exist_ok=True)
        lock = FileLock(out / ".lock", blocking=False).acquire()
    except Timeout as error:
        raise LeaflightError(f"Another run is writing {out}. Choose another --out.") from error
    except OSError as error:
        raise LeaflightError(f"Cannot write {out}: {error.strerror}.") from error
    try:
        with lock:
            if copied:
                _copy(copied, out, refit)
            if starts:
                write_text(out / FIRST_WEIGHTS, json.dumps([str(path.resolve()) for path in starts]))
            else:
                (out / FIRST_WEIGHTS).unlink(missing_ok=True)
            try:
                yield
            finally:
                if not (out / runs.MARKER).is_file():
                    (out / FIRST_WEIGHTS).unlink(missing_ok=True)
    except LeaflightError:
        if copied and is_new and not any(out.rglob(runs.HISTORY)):
            shutil.rmtree(out)  # Nothing but the copy is there, and it would block the corrected command.
        raise
    finally:
        (out / ".lock").unlink(missing_ok=True)
        if is_new and out.is_dir() and not any(out.iterdir()):
            out.rmdir()  # A mistake in the data leaves nothing behind.


def _copy(run: EarlierRun, out: Path, refit: bool) -> None:
    """The copy may gain or lose a final model, and keeps the scored ones either way."""
    sources, targets = runs.scored_folders(run.folder, run.folds, run.refit), runs.scored_folders(out, run.folds, refit)
    folders = dict(zip(sources, targets, strict=True))
    if run.refit and refit and (run.folder / runs.LAST).is_file():
        folders[run.folder] = out
    files = {source / name: target / name for source, target in folders.items() for name in (runs.MODEL, runs.LAST)}
    for source, target in {run.folder / runs.CONFIG: out / runs.CONFIG, **files}.items():
        if source.is_file():
            target.parent.mkdir(exist_ok=True)
            shutil.copyfile(source, target)
    runs.mark(out, folds=run.folds, refit=refit, finished=False)
