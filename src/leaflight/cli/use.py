"""`leaflight validate`, `test` and `predict`."""

import json
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from pydoc import locate
from typing import Any, Literal

from lightning import Fabric
from lightning.pytorch.cli import LightningArgumentParser

from leaflight.cli.display import print_scores
from leaflight.cli.parsing import Command, unwrapped_errors
from leaflight.errors import LeaflightError, some
from leaflight.evaluation.uncertainty import score_with_uncertainty
from leaflight.inference.held_out import predict_held_out
from leaflight.inference.pictures import write_heat_maps
from leaflight.inference.predictor import Predictor, load
from leaflight.spreadsheet import write_csv
from leaflight.storage import refuse_inside, write_text


def validate(arguments: list[str]) -> None:
    _score("validate", "val", arguments)


def test(arguments: list[str]) -> None:
    _score("test", "test", arguments)


def predict(arguments: list[str]) -> None:
    """Write a row for every image, and exit with 1 if any could not be read."""

    def add_options(parser: LightningArgumentParser) -> None:
        _add_options(parser, "The CSV file to write.")
        parser.add_argument("--heat_maps", type=str | None, help="A folder for a Grad-CAM picture of each image.")

    command = Command("predict", arguments, add_options)
    root, out, _ = command.required("data.init_args.root", "out", "ckpt_path")
    heat_maps = command.config.heat_maps
    for target in filter(None, (out, heat_maps)):
        refuse_inside(Path(target), Path(root))
    if Path(out).is_dir():
        raise LeaflightError(f"--out must be a file, such as {Path(out, 'predictions.csv')}.")
    data = command.build_data()

    def work(predictor: Predictor) -> None:
        data.check_preprocessing(predictor.preprocessing)
        table = predictor.predict(data.root, data.layout_options)
        if not predictor.strategy.is_global_zero:
            return
        write_csv(table, Path(out))
        failed = table[table["error"] != ""]
        print(f"Predicted {len(table) - len(failed):,} images into {out}")
        if heat_maps:
            write_heat_maps(predictor, data.root, heat_maps, data.layout_options)
            print(f"Heat maps are in {heat_maps}")
        if len(failed):
            reasons = some(f"{row.id} ({row.error})" for row in failed.itertuples())
            sys.exit(f"leaflight: error: {len(failed):,} images cannot be read, and have only an `error`: {reasons}")

    _with_predictor(command, work)


def _score(name: str, part: Literal["val", "test"], arguments: list[str]) -> None:
    command = Command(name, arguments, partial(_add_options, out_help="A JSON file for the scores."))
    root, _ = command.required("data.init_args.root", "ckpt_path")
    if out := command.config.out:
        refuse_inside(Path(out), Path(root))
    data = command.build_data()

    def work(predictor: Predictor) -> None:
        scores = score_with_uncertainty(predict_held_out(predictor, data, part))
        if predictor.strategy.is_global_zero:
            for note in [*data.layout.notes, *(f"Left out {name}: {reason}" for name, reason in data.pool.failures)]:
                print(note)
            print_scores("Validation" if part == "val" else "Test", scores)
            if out:
                write_text(Path(out), json.dumps(scores, indent=2, ensure_ascii=False))

    _with_predictor(command, work)


def _add_options(parser: LightningArgumentParser, out_help: str) -> None:
    parser.add_argument("--ckpt_path", type=str | None, help="The run folder or checkpoint file.")
    parser.add_argument("--out", type=str | None, help=out_help)
    parser.add_argument(
        "--folds", type=int, default=1, help="Ignored; accepted so that a run's config.yaml can be given."
    )


def _with_predictor(command: Command, work: Callable[[Predictor], None]) -> None:
    """Load the run on the devices that `--trainer.*` names, and do the work in each of their processes."""
    trainer, model = command.config.trainer, command.config.model
    options: dict[str, Any] = {n: model.init_args[n] for n in ("tta", "bfloat16") if model.init_args.get(n) is not None}
    if trainer.precision is not None:
        options.setdefault("bfloat16", str(trainer.precision).startswith("bf16"))
    model_class: Any = locate(model.class_path)
    with unwrapped_errors():
        fabric = Fabric(
            accelerator=trainer.accelerator,
            devices=1 if trainer.devices == "auto" else trainer.devices,
            num_nodes=trainer.num_nodes,
        )
    fabric.launch(lambda fabric: work(load(command.config.ckpt_path, model_class, fabric=fabric, **options)))
