"""`leaflight fit` and `leaflight demo`."""

import argparse
import itertools
import shlex
import shutil
import signal
import sys
from pathlib import Path
from typing import Any

import yaml
from jsonargparse import Namespace
from lightning import Callback, Trainer
from lightning.pytorch.cli import LightningArgumentParser
from lightning.pytorch.loggers import CSVLogger
from lightning.pytorch.utilities import rank_zero_only

from leaflight import runs
from leaflight.cli.display import EpochLines, print_scores
from leaflight.cli.parsing import Command
from leaflight.data.module import ImageDataModule
from leaflight.datasets.demo import write_demo_table
from leaflight.errors import LeaflightError
from leaflight.models import checkpoint as stored
from leaflight.models.classifier import ImageClassifier
from leaflight.storage import refuse_inside
from leaflight.training.folds import train_run


def demo(arguments: list[str]) -> None:
    """Run `fit` on a pixel table of scikit-learn's digits."""
    names = itertools.chain(["demo"], (f"demo-{number}" for number in itertools.count(2)))
    unused = next(path for name in names if not (path := Path("runs", name)).exists())
    fit([str(write_demo_table()), "--out", str(unused), *arguments], name="demo")


def fit(arguments: list[str], name: str = "fit") -> None:
    """Train, or resume, a run."""
    earlier = _earlier_run(arguments)
    stored_config = ["--config", str(earlier / runs.CONFIG)] if earlier and (earlier / runs.CONFIG).is_file() else []
    command = Command(name, [*stored_config, *arguments], _add_options)
    config = command.config
    config.out = config.out or (str(earlier) if earlier else None)
    root, out = command.required("data.init_args.root", "out")
    out = Path(out).expanduser()
    refuse_inside(out, Path(root))
    if config.get("lr_scheduler") and not config.get("optimizer"):
        raise LeaflightError("--lr_scheduler needs an --optimizer too, such as --optimizer AdamW.")
    resume = earlier is not None
    weights = Path(config.ckpt_path) if config.ckpt_path and not resume else None
    if weights and not weights.exists() and weights == out:
        weights = None  # The run was stopped before it had made its folder.
    if rank_zero_only.rank == 0:  # type: ignore[attr-defined]
        _prepare_folder(out, earlier, config.folds)

    data = command.build_data()
    _pass_to_model(config.model.init_args, data)
    _settle_trainer(config)
    given = yaml.safe_load(command.parser.dump(config, skip_none=False))
    given = {key: value for key, value in given.items() if key not in ("out", "ckpt_path", "wandb")}

    def build(run_folder: Callback) -> tuple[Trainer, ImageClassifier]:
        command.build_model_and_trainer()
        model, options = command.model, command.config_init.trainer
        if weights:
            checkpoint = stored.read(runs.checkpoints(weights)[0])
            model.on_load_checkpoint(checkpoint)
            model.load_state_dict(checkpoint["state_dict"])
        bar = sys.stdout.isatty() if options.enable_progress_bar is None else options.enable_progress_bar
        callbacks = [*(options.callbacks or []), run_folder, *([] if bar else [EpochLines()])]
        logger = CSVLogger(out, name="logs") if options.logger in (None, True) else options.logger
        if config.wandb:
            from leaflight.tracking import wandb_logger  # Only on request, as it imports wandb.

            logger = [
                *(logger if isinstance(logger, list) else [logger] if logger else []),
                wandb_logger(config.wandb, out),
            ]
        return command.instantiate_trainer(callbacks=callbacks, enable_progress_bar=bar, logger=logger), model

    # Lightning would otherwise finish the step and exit with 0.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        results = train_run(build, data, out, config.folds, resume=resume, config=given)
    except (KeyboardInterrupt, SystemExit) as stop:
        if rank_zero_only.rank == 0:  # type: ignore[attr-defined]
            again = [] if runs.read_marker(out) else [*arguments]
            print(f"Interrupted. Resume with: {shlex.join(['leaflight', 'fit', *again, '--ckpt_path', str(out)])}")
        sys.exit(getattr(stop, "code", None) or 130)
    if rank_zero_only.rank == 0:  # type: ignore[attr-defined]
        print_scores("Validation" if config.folds == 1 else "Out of fold", results.scores)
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


def _earlier_run(arguments: list[str]) -> Path | None:
    """The run that `--ckpt_path` resumes. Its settings are read first, so that the command line still beats them."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--ckpt_path", type=Path)
    path = parser.parse_known_args(arguments)[0].ckpt_path
    if path is None:
        return None
    run = path.parent if path.name == runs.LAST else path
    return run if run.is_dir() and (runs.read_marker(run) or not any(run.rglob("*.ckpt"))) else None


def _prepare_folder(out: Path, earlier: Path | None, folds: int) -> None:
    in_place = earlier is not None and earlier.resolve() == out.resolve()
    runs.refuse_occupied(out, resume=in_place)
    if earlier is None:
        return
    if (earlier_folds := runs.read_marker(earlier).get("folds", folds)) != folds:
        raise LeaflightError(f"{earlier} was started with --folds {earlier_folds}, and cannot resume with {folds}.")
    if not in_place:
        results = shutil.ignore_patterns("*.csv", "*.html", runs.METRICS, "logs")
        shutil.copytree(earlier, out, ignore=results, dirs_exist_ok=True)


def _pass_to_model(options: Namespace, data: ImageDataModule) -> None:
    """Give the model the data's task, classes and size; any that were set for the model go the other way first."""
    shared = [name for name in ("task", "classes", "image_size") if name in options]
    for name in shared:
        if data.options[name] is None:
            data.options[name] = options[name]
    for name in shared:
        options[name] = getattr(data, name)


def _settle_trainer(config: Namespace) -> None:
    options: Any = config.trainer
    if options.fast_dev_run or options.enable_checkpointing is False:
        options.enable_checkpointing = None
    if options.precision is not None and config.model.init_args.get("bfloat16", False) is None:
        config.model.init_args.bfloat16 = False  # The user's precision stands alone.
    if options.callbacks is not None:
        # A resumed command adds its callbacks to the stored ones a second time.
        listed = options.callbacks if isinstance(options.callbacks, list) else [options.callbacks]
        options.callbacks = [callback for number, callback in enumerate(listed) if callback not in listed[:number]]
