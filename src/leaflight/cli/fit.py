"""`leaflight fit` and `leaflight demo`."""

import argparse
import itertools
import shlex
import shutil
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout
from jsonargparse import Namespace
from lightning import Callback, Trainer
from lightning.pytorch.callbacks import ProgressBar
from lightning.pytorch.cli import LightningArgumentParser
from lightning.pytorch.loggers import CSVLogger
from lightning.pytorch.utilities import rank_zero_only

from leaflight import runs
from leaflight.cli.display import EpochLines, print_scores
from leaflight.cli.parsing import Command
from leaflight.data.module import ImageDataModule
from leaflight.datasets.demo import write_demo_table
from leaflight.errors import LeaflightError
from leaflight.inference.loading import load_weights
from leaflight.models import checkpoint as stored
from leaflight.models.classifier import ImageClassifier
from leaflight.storage import refuse_inside
from leaflight.training.folds import train_run
from leaflight.training.results import Results


def demo(arguments: list[str]) -> None:
    """Run `fit` on a pixel table of scikit-learn's digits."""
    names = itertools.chain(["demo"], (f"demo-{number}" for number in itertools.count(2)))
    unused = next(path for name in names if not (path := Path("runs", name)).exists())
    fit([str(write_demo_table()), "--out", str(unused), *arguments], name="demo")


def fit(arguments: list[str], name: str = "fit") -> None:
    """Train, or resume, a run."""
    # Lightning would otherwise finish the step and exit with 0.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    earlier = _earlier_run(arguments)
    stored_config = ["--config", str(earlier / runs.CONFIG)] if earlier and (earlier / runs.CONFIG).is_file() else []
    command = Command(name, [*stored_config, *arguments], _add_options)
    command.config.out = command.config.out or (str(earlier) if earlier else None)
    root, out = (Path(path).expanduser() for path in command.required("data.init_args.root", "out"))
    refuse_inside(out, root)
    is_first_process = rank_zero_only.rank == 0  # type: ignore[attr-defined]
    try:
        with _claimed(out, earlier, command.config.folds) if is_first_process else nullcontext():
            results = _train(command, out, resume=earlier is not None)
    except (KeyboardInterrupt, SystemExit) as stop:
        if is_first_process:
            print("Interrupted. Resume with:", shlex.join(["leaflight", "fit", *arguments, "--ckpt_path", str(out)]))
        sys.exit(getattr(stop, "code", None) or 130)
    if is_first_process:
        print_scores("Validation" if command.config.folds == 1 else "Out of fold", results.scores)
        if "test" in results.scores:
            print_scores("Test", results.scores["test"])
        files = (runs.REPORT, runs.MODEL, runs.METRICS, runs.VALIDATION, runs.SUBMISSION, runs.SKIPPED, runs.CONFIG)
        print(f"\nWritten to {out}: {', '.join(file for file in files if (out / file).exists())}")


def _add_options(parser: LightningArgumentParser) -> None:
    parser.add_argument("--out", type=str | None, help="The run folder to write.")
    parser.add_argument("--wandb", type=str | None, help="Log to this Weights & Biases project.")
    parser.add_argument("--folds", type=int, default=1, help="Cross-validate with this many folds, as an ensemble.")
    parser.add_argument(
        "--ckpt_path", type=str | None, help="A run folder to resume, or a model.ckpt whose weights start a new run."
    )


def _train(command: Command, out: Path, *, resume: bool) -> Results:
    config, start = command.config, None
    # If it names `out` itself, the run was stopped before it had written anything, and simply starts.
    if config.ckpt_path and not resume and Path(config.ckpt_path).resolve() != out.resolve():
        start = stored.read(runs.checkpoints(Path(config.ckpt_path))[0])
        for name in ("backbone", "backbone_options", "image_size"):
            if config.model.init_args.get(name, "") is None:
                config.model.init_args[name] = start["hyper_parameters"][name]
    _settle(config)
    data = command.build_data()
    _pass_to_model(config.model.init_args, data)
    given = yaml.safe_load(command.parser.dump(config, skip_unset=False))
    given = {key: value for key, value in given.items() if key not in ("out", "ckpt_path", "wandb")}

    def build(run_folder: Callback) -> tuple[Trainer, ImageClassifier]:
        trainer, model = command.build(lambda options: _trainer_extras(options, run_folder, out, config.wandb))
        if start:
            load_weights(model, start)
        return trainer, model

    return train_run(build, data, out, config.folds, resume=resume, config=given)


def _trainer_extras(options: Namespace, run_folder: Callback, out: Path, wandb: str | None) -> dict[str, Any]:
    callbacks = [*_as_list(options.callbacks), run_folder]
    bar = options.enable_progress_bar
    if bar is None:
        bar = sys.stdout.isatty() or any(isinstance(callback, ProgressBar) for callback in callbacks)
    loggers = [CSVLogger(out, name="logs")] if options.logger in (None, True) else _as_list(options.logger)
    if wandb:
        from leaflight.tracking import wandb_logger  # Only on request, as it imports wandb.

        loggers.append(wandb_logger(wandb, out))
    return {
        "callbacks": callbacks if bar else [*callbacks, EpochLines()],
        "enable_progress_bar": bar,
        "logger": loggers,
    }


def _earlier_run(arguments: list[str]) -> Path | None:
    """The run that `--ckpt_path` resumes. Its settings are read first, so that the command line still beats them."""
    parser = argparse.ArgumentParser(prog="leaflight fit", add_help=False, allow_abbrev=False)
    parser.add_argument("--ckpt_path", type=Path)
    path = parser.parse_known_args(arguments)[0].ckpt_path
    run = path.parent if path and path.name == runs.LAST else path
    return run if run and runs.read_marker(run) else None


@contextmanager
def _claimed(out: Path, earlier: Path | None, folds: int) -> Iterator[None]:
    """Hold the run folder against other runs. A run that resumes elsewhere starts from a copy."""
    in_place = earlier is not None and earlier.resolve() == out.resolve()
    runs.refuse_occupied(out, resume=in_place)
    if earlier and (earlier_folds := runs.read_marker(earlier)["folds"]) != folds:
        raise LeaflightError(f"{earlier} was started with --folds {earlier_folds}, and cannot resume with {folds}.")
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
            if earlier and not in_place:
                results = shutil.ignore_patterns("*.csv", "*.html", ".*", runs.METRICS, "logs", "wandb")
                shutil.copytree(earlier, out, ignore=results, dirs_exist_ok=True)
            yield
    finally:
        (out / ".lock").unlink(missing_ok=True)
        if is_new and not any(out.iterdir()):
            out.rmdir()  # A mistake in the data leaves nothing behind.


def _pass_to_model(options: Namespace, data: ImageDataModule) -> None:
    """Give the model the data's task, classes and size; any that were set for the model go the other way first."""
    shared = [name for name in ("task", "classes", "image_size") if name in options]
    for name in shared:
        if data.options[name] is None:
            data.options[name] = options[name]
    for name in shared:
        options[name] = getattr(data, name)


def _settle(config: Namespace) -> None:
    if config.get("lr_scheduler") and not config.get("optimizer"):
        raise LeaflightError("--lr_scheduler needs an --optimizer too, such as --optimizer AdamW.")
    options = config.trainer
    options.enable_checkpointing = None  # A run's results come from its checkpoints.
    if options.precision is not None and "bfloat16" in config.model.init_args:
        config.model.init_args.bfloat16 = False  # The user's precision stands alone.
    # A resumed command adds its callbacks to the stored ones a second time.
    listed = _as_list(options.callbacks)
    options.callbacks = [callback for number, callback in enumerate(listed) if callback not in listed[:number]] or None


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value] if value else []
