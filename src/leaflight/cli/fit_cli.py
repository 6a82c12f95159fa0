"""The LightningCLI of `leaflight fit`."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from pydoc import locate
from typing import Any

import yaml
from jsonargparse import Namespace
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import ProgressBar
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI, instantiate_class
from lightning.pytorch.loggers import CSVLogger

from leaflight.cli import COMMANDS
from leaflight.cli.arguments import without_subclasses
from leaflight.cli.display import EpochLines
from leaflight.data.module import ImageDataModule
from leaflight.errors import LeaflightError
from leaflight.models import hardware
from leaflight.models.classifier import ImageClassifier
from leaflight.options import require_range
from leaflight.tracking import Dashboard, ResilientLogger
from leaflight.training.config import OPTIMIZER_OPTIONS

LINKED = ("task", "classes")


class _Parser(LightningArgumentParser):
    def format_help(self, *arguments: Any) -> str:
        return without_subclasses(super().format_help(*arguments))


class FitCLI(LightningCLI):
    """Builds the data, and a model for its task and classes.

    Args:
        name: The command.
        arguments: Its command line, spelt out.
        check: Sees the options before anything is built from them.
    """

    def __init__(self, name: str, arguments: list[str], check: Callable[["FitCLI"], None]) -> None:
        self.check, self._has_built = check, False
        # Subclass mode allows class paths, but its help would hide the options of the usual classes.
        subclasses = not {"-h", "--help"} & set(arguments)
        super().__init__(
            ImageClassifier,
            ImageDataModule,
            args=arguments,
            run=False,
            parser_class=_Parser,
            subclass_mode_model=subclasses,
            subclass_mode_data=subclasses,
            seed_everything_default=0,
            save_config_callback=None,
            load_from_checkpoint_support=False,
            auto_configure_optimizers=False,
            trainer_defaults={"num_sanity_val_steps": 0, "enable_model_summary": False, "log_every_n_steps": 10},
            parser_kwargs={
                "prog": f"leaflight {name}",
                "usage": f"leaflight {name} DATA [options]   (--help lists them)",
                "description": f"{COMMANDS[name][1]} DATA is short for --data.root DATA.",
                "exit_on_error": False,
            },
        )

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.add_argument("--out", type=str | None, help="The run folder to write.")
        parser.add_argument("--wandb", type=str | None, help="Log to this W&B project, with the model and mistakes.")
        parser.add_argument(
            "--time",
            type=str | None,
            help="How long it may take, such as 90s, 5m or 8h. The best network, epochs and folds that fit are chosen.",
        )
        parser.add_argument("--folds", type=int | None, help="Cross-validate with this many folds, as an ensemble.")
        parser.add_argument(
            "--refit",
            type=bool | None,
            help="Then train the final model on the validation images too, as is the default for very few photos. "
            "Scores stay those of held-out images.",
        )
        parser.add_argument(
            "--ckpt_path",
            type=str | None,
            help="A run folder to resume, or a model.ckpt whose weights start a new run.",
        )
        parser.add_optimizer_args()
        parser.add_lr_scheduler_args()
        if self.subclass_mode_model:
            parser.set_defaults(
                model={"class_path": "leaflight.ImageClassifier"}, data={"class_path": "leaflight.ImageDataModule"}
            )
            for name in LINKED:
                parser.link_arguments(f"data.{name}", f"model.init_args.{name}", apply_on="instantiate")

    def before_instantiate_classes(self) -> None:
        _refuse_unusable(self.config)
        model, data, trainer = self.config.model, self.config.data, self.config.trainer
        for name in (*LINKED, "image_size"):
            # These reach the model from the data, so that is where a choice must be made.
            stated = model.init_args.get(name) or getattr(locate(model.class_path), "defaults", {}).get(name)
            if model.init_args.get(name) and data.init_args.get(name) not in (None, stated):
                raise LeaflightError(f"--model.{name} and --data.{name} differ. Give only one.")
            if name in data.init_args and data.init_args[name] is None:
                data.init_args[name] = stated
        if model.class_path.startswith("leaflight.") and data.init_args.get("image_size"):
            model.init_args.image_size = (
                None  # Its layers then wait, so a resumed run can take them from its checkpoint.
            )
        if trainer.precision is not None and "bfloat16" in model.init_args:
            model.init_args.bfloat16 = False  # The user's precision stands alone.
        if self.config.time and trainer.devices == "auto":
            trainer.devices = 1
        # A resumed command adds its callbacks to the stored ones a second time.
        listed = _as_list(trainer.callbacks)
        trainer.callbacks = [each for number, each in enumerate(listed) if each not in listed[:number]] or None
        self.check(self)

    @property
    def settings(self) -> dict[str, Any]:
        """The options that a run records."""
        dumped = yaml.safe_load(self.parser.dump(self.config, skip_unset=False))
        return {key: value for key, value in dumped.items() if key not in ("out", "ckpt_path", "wandb", "time")}

    def instantiate_trainer(self, **options: Any) -> Trainer:
        # A copy, since a Trainer adds its own progress bar and checkpoints to the list, which `build` reads later.
        return super().instantiate_trainer(**{"callbacks": _as_list(self.config_init.trainer.callbacks), **options})

    def build(self, fold: int, run_folder: Callback, out: Path) -> tuple[Trainer, ImageClassifier]:
        """The Trainer and the model of a fold, or of the final model."""
        if self._has_built:
            self.instantiate_classes()
        self._has_built = True
        options = self.config_init.trainer
        callbacks = [*_as_list(options.callbacks), run_folder]
        bar = options.enable_progress_bar
        if bar is None:
            bar = sys.stdout.isatty() or any(isinstance(callback, ProgressBar) for callback in callbacks)
        callbacks += [] if bar else [EpochLines()]
        loggers = [CSVLogger(out, name="logs")] if options.logger in (None, True) else _as_list(options.logger)
        if self.config.wandb:
            loggers.append(ResilientLogger(project=self.config.wandb, save_dir=out.absolute()))
            callbacks.append(Dashboard(photos=True, model=True))
        precision = options.precision
        if precision is None and hardware.needs_float16(self.trainer.strategy.root_device):
            precision = "16-mixed" if self.config.model.init_args.get("bfloat16") is None else None
        if optimizer := self.config_init.get("optimizer"):
            # As LightningCLI does it, but only once the Trainer asks, when the layers exist.
            scheduler = self.config_init.get("lr_scheduler")
            self.model.configure_optimizers = partial(_optimizers, self.model, optimizer, scheduler)
        extras = {"callbacks": callbacks, "enable_progress_bar": bar, "logger": loggers, "precision": precision}
        return self.instantiate_trainer(**extras), self.model


def _optimizers(model: LightningModule, optimizer_options: Any, scheduler_options: Any) -> Any:
    try:
        optimizer = instantiate_class(model.parameters(), optimizer_options)
        scheduler = instantiate_class(optimizer, scheduler_options) if scheduler_options else None
    except (ValueError, TypeError) as error:
        raise LeaflightError(f"The options of --optimizer or --lr_scheduler do not work: {error}") from error
    return LightningCLI.configure_optimizers(model, optimizer, scheduler)


def _refuse_unusable(config: Namespace) -> None:
    model, trainer = config.model.init_args, config.trainer
    if config.get("lr_scheduler") and not config.get("optimizer"):
        raise LeaflightError("--lr_scheduler needs an --optimizer too, such as --optimizer AdamW.")
    for name in OPTIMIZER_OPTIONS if config.get("optimizer") else ():
        if model.get(name) is not None:
            raise LeaflightError(f"--model.{name} is for the default optimiser. Give --optimizer.{name} instead.")
    if model.get("bfloat16") and trainer.precision is not None:
        raise LeaflightError("--model.bfloat16 and --trainer.precision both set the precision. Give only one.")
    for name, value in (("enable_checkpointing", False), ("barebones", True)):
        if trainer[name] is value:
            raise LeaflightError(f"--trainer.{name} cannot be {str(value).lower()}: a run's results need checkpoints.")
    for name in ("limit_test_batches", "limit_predict_batches"):
        if trainer[name] is not None:
            raise LeaflightError(f"--trainer.{name} does not apply to fit, which predicts every test image.")
    for name in ("accumulate_grad_batches", "check_val_every_n_epoch", "num_nodes"):
        require_range(f"--trainer.{name}", trainer[name], 1)
    for name in ("gradient_clip_val", "log_every_n_steps", "min_epochs", "min_steps"):
        require_range(f"--trainer.{name}", trainer[name], 0)
    require_range("--folds", config.folds, 1)


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value] if value else []
