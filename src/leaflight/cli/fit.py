"""`leaflight fit` and `leaflight demo`."""

import inspect
import itertools
import shlex
import signal
import sys
from contextlib import nullcontext
from functools import partial
from pathlib import Path

from lightning import Trainer
from lightning.pytorch.utilities import rank_zero_only
from lightning.pytorch.utilities.exceptions import MisconfigurationException

from leaflight import runs
from leaflight.cli import configs
from leaflight.cli.arguments import names_in, plain_errors, spelt_out
from leaflight.cli.display import print_scores
from leaflight.cli.fit_cli import FitCLI
from leaflight.cli.resuming import EarlierRun, claimed
from leaflight.data.module import ImageDataModule
from leaflight.datasets.demo import write_demo_table
from leaflight.errors import LeaflightError, some
from leaflight.inference.loading import load_weights
from leaflight.models import checkpoint as stored
from leaflight.models.classifier import ImageClassifier
from leaflight.storage import refuse_inside
from leaflight.training.budget import Budget
from leaflight.training.folds import train_run
from leaflight.training.results import Results
from leaflight.training.run_folder import RunFolder


class _AlreadyFinished(Exception):
    """The same command was given again for a run that it has finished."""


def demo(arguments: list[str], started: float) -> None:
    """Run `fit` on a pixel table of scikit-learn's digits."""
    names = itertools.chain(["demo"], (f"demo-{number}" for number in itertools.count(2)))
    unused = next(path for name in names if not (path := Path("runs", name)).exists())
    fit([str(write_demo_table()), "--out", str(unused), *arguments], started, name="demo")


def fit(arguments: list[str], started: float, name: str = "fit") -> None:
    """Train, or resume, a run. `--time` counts from when the command `started`, by `time.monotonic`."""
    # Lightning would otherwise finish the step and exit with 0.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    earlier = EarlierRun.named_in(arguments)
    words = [*(earlier.config_arguments if earlier else []), *arguments]
    try:
        with plain_errors(name, _option_names):
            cli = FitCLI(name, spelt_out(words, configs.for_fit(names_in(arguments))), partial(_check, earlier))
        out = Path(cli.config.out)
        results = _train(cli, out, earlier, arguments, started)
    except _AlreadyFinished as finished:
        print(finished)
        return
    except MisconfigurationException as error:
        raise LeaflightError(str(error)) from error
    if _is_first_process():
        print_scores("Out of fold" if isinstance(results.scores["epochs"], list) else "Validation", results.scores)
        if "test" in results.scores:
            print_scores("Test", results.scores["test"])
        if "refit" in results.scores:
            print(f"\n{results.scores['refit']['note']}")
        files = (runs.REPORT, runs.MODEL, runs.METRICS, runs.VALIDATION, runs.SUBMISSION, runs.SKIPPED, runs.CONFIG)
        print(f"\nWritten to {out}: {', '.join(file for file in files if (out / file).exists())}")


def _check(earlier: EarlierRun | None, cli: FitCLI) -> None:
    """Settle `--out`, and refuse what can be refused before the data is read."""
    if not (named := cli.config.out or (earlier and earlier.folder)):
        raise LeaflightError("--out is missing. See leaflight fit --help.")
    out = Path(named).expanduser()
    cli.config.out = str(out)
    if root := cli.config.data.init_args.get("root"):
        refuse_inside(out, Path(root).expanduser())
    if not _is_first_process():
        return
    in_place = earlier is not None and earlier.folder.resolve() == out.resolve()
    if earlier and in_place and earlier.is_finished:
        advice = f"{out} is finished, and is left as it is. To train on from it, give a new --out."
        if changed := [f"--{name}" for name in earlier.changes(cli.settings) if name != "data.root"]:
            raise LeaflightError(f"{advice} That is also where {some(changed)} can change.")
        raise _AlreadyFinished(advice)
    runs.refuse_occupied(out, resume=in_place)
    if earlier and not earlier.has_only_weights:
        earlier.require_resumable(cli.settings)


def _train(cli: FitCLI, out: Path, earlier: EarlierRun | None, arguments: list[str], started: float) -> Results:
    budget = None if cli.config.time is None else Budget.of(cli.config.time, started)
    resume = earlier is not None and not earlier.has_only_weights
    folds, refit = cli.config.folds, cli.config.refit
    starts = earlier.first_weights if earlier and resume else _first_weights(cli.config.ckpt_path, earlier, out)

    def build(fold: int, run_folder: RunFolder) -> tuple[Trainer, ImageClassifier]:
        with plain_errors("fit"):
            trainer, model = cli.build(fold, run_folder, out)
        if starts and not run_folder.resume_from:
            if not (start := starts[fold % len(starts)]).is_file():
                raise LeaflightError(f"The run was started from {start}, which its next model needs and which is gone.")
            load_weights(model, stored.read(start))
        return trainer, model

    copied = earlier if earlier and resume and earlier.folder.resolve() != out.resolve() else None
    try:
        with claimed(out, copied, starts, refit=bool(refit)) if _is_first_process() else nullcontext():
            return train_run(
                build, cli.datamodule, out, folds, refit=refit, resume=resume, budget=budget, config=cli.settings
            )
    except (KeyboardInterrupt, SystemExit) as stop:
        if _is_first_process():
            print("Interrupted. Resume with:", shlex.join(["leaflight", "fit", *arguments, "--ckpt_path", str(out)]))
        sys.exit(getattr(stop, "code", None) or 130)


def _first_weights(named: str | None, earlier: EarlierRun | None, out: Path) -> list[Path]:
    """The checkpoints whose weights start a new run: one, or one for each fold."""
    source = earlier.folder if earlier else Path(named).expanduser() if named else None
    # If it is `out` itself, the run was stopped before it had written anything, and simply starts.
    if source is None or source.resolve() == out.resolve():
        return []
    # A final model has seen the images that a new run would be scored on.
    return runs.checkpoints(source, scored=True)


def _is_first_process() -> bool:
    return rank_zero_only.rank == 0  # type: ignore[attr-defined]


def _option_names() -> list[str]:
    groups = {"model": ImageClassifier, "data": ImageDataModule, "trainer": Trainer}
    names = [f"--{group}.{name}" for group, kind in groups.items() for name in inspect.signature(kind).parameters]
    return [
        *names,
        "--out",
        "--wandb",
        "--time",
        "--folds",
        "--refit",
        "--ckpt_path",
        "--config",
        "--optimizer",
        "--seed_everything",
    ]
