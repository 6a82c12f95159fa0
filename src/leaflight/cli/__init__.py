"""The `leaflight` program. This file imports little, so that `--help` is instant."""

import argparse
import gc
import io
import logging
import os
import sys
import time
import warnings
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version
from types import ModuleType

from leaflight.errors import LeaflightError
from leaflight.process import keep_freed_memory, spare_timm_wandb

# Each command is the function of its name in a module of this package.
COMMANDS = {
    "demo": ("fit", "Train on scikit-learn's handwritten digits, with no download."),
    "fit": ("fit", "Train on labelled images, and write a run folder."),
    "validate": ("use", "Score a run on its validation images."),
    "test": ("use", "Score a run on labelled images that it has never seen."),
    "predict": ("use", "Write predictions for an image, a folder or a table."),
    "explore": ("explore", "Report on the data: counts, colours, duplicates and probable label errors."),
    "baseline": ("baseline", "Score simple scikit-learn models on the split that fit uses."),
    "compare": ("compare", "Set runs side by side, and say which differences are beyond noise."),
    "export": ("export", "Write a run as one ONNX file."),
    "cache": ("housekeeping", "Show or clear the cache of decoded images."),
    "plugins": ("housekeeping", "List the installed backbones and samplers."),
}


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command. A user's mistake ends in one message and a non-zero exit."""
    started, arguments = time.monotonic(), list(sys.argv[1:] if arguments is None else arguments)
    parser = argparse.ArgumentParser(
        prog="leaflight",
        description="Labelled images in; a strong model, honest scores and a report out.",
        epilog="`leaflight COMMAND --help` lists a command's options.",
    )
    parser.add_argument("--version", action="version", version=version("leaflight"))
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, (_, summary) in COMMANDS.items():
        commands.add_parser(name, help=summary)
    command = parser.parse_args(arguments[:1] or ["--help"]).command
    _set_up_process()
    try:
        module = _imported(f"leaflight.cli.{COMMANDS[command][0]}")
        _quieten()
        if COMMANDS[command][0] == "fit":
            getattr(module, command)(arguments[1:], started)
        else:
            _imported("leaflight.cli.parsing").run(getattr(module, command), arguments[1:])
    except (LeaflightError, OSError) as error:
        sys.exit(f"leaflight: error: {error}")
    except KeyboardInterrupt:
        print("leaflight: interrupted.", file=sys.stderr)
        sys.exit(130)
    except (RuntimeError, MemoryError) as error:
        if isinstance(error, RuntimeError) and not any(s in str(error) for s in ("out of memory", "allocate memory")):
            raise
        sys.exit("leaflight: error: Out of memory. Lower --data.batch_size, or else --data.image_size.")


def _set_up_process() -> None:
    keep_freed_memory()
    spare_timm_wandb()
    # Images are already shared among threads, and OpenCV's own would only contend with those.
    os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A console's code page may lack a name's letters.
    log = logging.getLogger("leaflight")
    log.handlers, log.propagate = [logging.StreamHandler(sys.stdout)], False
    log.setLevel(logging.INFO)


def _quieten() -> None:
    """Leave out the libraries' advice that does not apply to leaflight's way of loading and logging."""
    for name in ("lightning", "lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    for name in ("torch.utils.flop_counter", "torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(name).setLevel(logging.ERROR)
    logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # An unreadable file is listed with its reason.
    if not sys.warnoptions:
        warnings.filterwarnings("ignore", category=FutureWarning, module="lightning|torch|copyreg")
        warnings.filterwarnings("ignore", message="LightningCLI's args parameter|You're using the WeightAveraging")
        if "lightning" in sys.modules:
            from lightning.pytorch.utilities.warnings import PossibleUserWarning

            warnings.filterwarnings("ignore", category=PossibleUserWarning)


def _imported(name: str) -> ModuleType:
    """torch's imports make a million lasting objects, which the garbage collector would walk again and again."""
    if "torch" in sys.modules:
        return import_module(name)
    gc.disable()
    try:
        return import_module(name)
    finally:
        gc.freeze()
        gc.enable()
