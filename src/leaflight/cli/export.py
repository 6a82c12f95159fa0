"""`leaflight export`."""

import argparse
import logging
from pathlib import Path
from pydoc import ErrorDuringImport, locate

from leaflight.cli import COMMANDS
from leaflight.errors import LeaflightError


def export(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="leaflight export", description=COMMANDS["export"][1], allow_abbrev=False)
    parser.add_argument("--ckpt_path", required=True, help="The run folder or checkpoint file.")
    parser.add_argument("--out", required=True, type=Path, help="The .onnx file to write.")
    parser.add_argument(
        "--model",
        default="leaflight.ImageClassifier",
        help="The module.Class that was trained, if it has its own code.",
    )
    parser.add_argument(
        "--model.tta", dest="tta", type=str.lower, choices=["true", "false"], help="As in the run by default."
    )
    given = parser.parse_args(arguments)

    from leaflight import exporting
    from leaflight.cli.parsing import quieten
    from leaflight.models.classifier import ImageClassifier

    quieten()
    for name in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(name).setLevel(logging.ERROR)
    try:
        model_class = locate(given.model)
    except ErrorDuringImport as error:
        raise LeaflightError(f"--model {given.model} cannot be imported: {error}") from error
    if not (isinstance(model_class, type) and issubclass(model_class, ImageClassifier)):
        raise LeaflightError(f"--model {given.model} is not an ImageClassifier that Python can import.")
    options = {"tta": given.tta == "true"} if given.tta else {}
    difference = exporting.export(given.ckpt_path, given.out, model_class, **options)
    size = given.out.expanduser().stat().st_size
    print(f"Written to {given.out} ({size / 1e6:,.1f} MB). onnxruntime and PyTorch differ by at most {difference:.1g}.")
