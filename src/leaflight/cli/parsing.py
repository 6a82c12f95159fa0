"""LightningCLI, set up for leaflight's commands."""

import logging
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from jsonargparse import Namespace
from lightning import Trainer
from lightning.pytorch.cli import LightningArgumentParser, LightningCLI
from lightning.pytorch.utilities.exceptions import MisconfigurationException
from lightning.pytorch.utilities.warnings import PossibleUserWarning

from leaflight.cli import COMMANDS
from leaflight.data.module import ImageDataModule
from leaflight.errors import LeaflightError
from leaflight.models.classifier import ImageClassifier


class Command(LightningCLI):
    """Parses a command's options as LightningCLI does, and leaves it to the command to build what it needs.

    Args:
        name: The command.
        arguments: Its command line. `DATA` stands for `--data.root DATA`.
        add_options: Adds the command's own options to the parser.
    """

    def __init__(self, name: str, arguments: list[str], add_options: Callable[[LightningArgumentParser], None]) -> None:
        quieten()
        self.name, self.arguments, self.add_options = name, _spell_out_data(arguments), add_options
        # Subclass mode allows class paths, but its help would hide the options of the usual classes.
        subclasses = not {"-h", "--help"} & set(arguments)
        super().__init__(
            ImageClassifier,
            ImageDataModule,
            subclass_mode_model=subclasses,
            subclass_mode_data=subclasses,
            run=False,
            seed_everything_default=0,
            save_config_callback=None,
            load_from_checkpoint_support=False,
            trainer_defaults={"num_sanity_val_steps": 0, "enable_model_summary": False},
            parser_kwargs={
                "prog": f"leaflight {name}",
                "usage": f"leaflight {name} DATA [options]   (--help lists them)",
                "description": f"{COMMANDS[name][1]} DATA is short for --data.root DATA.",
            },
        )

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        self.add_options(parser)
        if self.subclass_mode_model:
            parser.set_defaults(
                model={"class_path": "leaflight.ImageClassifier"}, data={"class_path": "leaflight.ImageDataModule"}
            )

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        self.config = parser.parse_args(self.arguments)

    def instantiate_classes(self) -> None:
        """Deferred: the model needs the data's classes first, and folds need a new model and Trainer each."""

    def build_data(self) -> ImageDataModule:
        with unwrapped_errors():
            return self.parser.instantiate(Namespace(data=self.config.data), instantiate_groups=False).data

    def build(self, trainer_extras: Callable[[Namespace], dict[str, Any]]) -> tuple[Trainer, ImageClassifier]:
        """A new Trainer and model. `trainer_extras` sees the Trainer's arguments, and returns those to replace."""
        self.trainer_extras = trainer_extras
        with unwrapped_errors():
            super().instantiate_classes()
        return self.trainer, self.model

    def instantiate_trainer(self, **kwargs: Any) -> Trainer:
        return super().instantiate_trainer(**self.trainer_extras(self.config_init.trainer), **kwargs)

    def required(self, *names: str) -> list[Any]:
        """The values of options that are not needed for `--print_config`, but are for a run."""
        for name in names:
            if self.config.get(name) is None:
                option = "DATA" if name.endswith("root") else f"--{name}"
                raise LeaflightError(f"{option} is missing. See leaflight {self.name} --help.")
        return [self.config[name] for name in names]


@contextmanager
def unwrapped_errors() -> Iterator[None]:
    """Make what a class says of its options a plain message, without the parser's wrapping."""
    try:
        yield
    except (ValueError, MisconfigurationException) as error:
        cause: BaseException | None = error
        while cause is not None and not isinstance(cause, LeaflightError):
            cause = cause.__cause__
        raise LeaflightError(str(cause or error)) from error


def quieten() -> None:
    """Leave out the libraries' advice that does not apply to leaflight's way of loading and logging."""
    for name in ("lightning", "lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    logging.getLogger("torch.utils.flop_counter").setLevel(logging.ERROR)
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    logging.getLogger("huggingface_hub").setLevel(os.environ["HF_HUB_VERBOSITY"].upper())
    if not sys.warnoptions:
        warnings.filterwarnings("ignore", category=PossibleUserWarning)
        warnings.filterwarnings("ignore", category=FutureWarning, module="lightning|torch|copyreg")
        warnings.filterwarnings("ignore", message=".*configure_optimizers` will be overridden")


def _spell_out_data(arguments: list[str]) -> list[str]:
    """Every option but a few takes one value, so DATA is the first word that no option claims."""
    claimed = False
    for position, word in enumerate(arguments):
        if not claimed and not word.startswith("-"):
            # Last, so that it beats any --config. With a dot before it, a path that reads as a number stays text.
            path = os.path.join(os.curdir, word)  # noqa: PTH118 - pathlib would drop the dot
            return [
                *arguments[:position],
                *arguments[position + 1 :],
                f"--data.root={word if word[:1] == '~' else path}",
            ]
        claimed = not claimed and "=" not in word and word not in ("--print_config", "--help", "-h")
    return arguments
