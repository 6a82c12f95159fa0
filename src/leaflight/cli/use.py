"""`leaflight validate`, `test` and `predict`."""

import json
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from lightning import Fabric

from leaflight import runs
from leaflight.cli.arguments import plain_errors
from leaflight.cli.display import print_scores
from leaflight.cli.groups import AUGMENTATION, SAMPLING, SPLIT, TRAINING_ONLY, TrainedModel
from leaflight.data.module import ImageDataModule
from leaflight.errors import LeaflightError, some
from leaflight.inference.held_out import predict_held_out
from leaflight.inference.pictures import write_heat_maps
from leaflight.inference.predictor import Predictor, load
from leaflight.runs import require_replaceable
from leaflight.spreadsheet import header_of, write_csv
from leaflight.storage import refuse_inside, write_text

# A checkpoint knows its images by their pixels, so no option has to repeat the split.
Data = Annotated[ImageDataModule, (*TRAINING_ONLY, *AUGMENTATION, *SPLIT, *SAMPLING, "seed")]


@dataclass(frozen=True)
class Model(TrainedModel):
    """The model in a run.

    Args:
        bfloat16: Run the backbone in bfloat16. By default it does where the hardware is fast at that.
    """

    bfloat16: bool | None = None


@dataclass(frozen=True)
class Devices:
    """Where to predict, as for Lightning's Trainer.

    Args:
        accelerator: `cpu`, `cuda`, `mps` or `tpu`.
        devices: How many on each machine, or which; one by default.
        num_nodes: How many machines.
        precision: `32` matches an export closely.
    """

    accelerator: str = "auto"
    devices: int | list[int] | str = "auto"
    num_nodes: int = 1
    precision: int | str | None = None


def validate(
    data: Data, ckpt_path: Path, out: Path | None = None, model: Model = Model(), trainer: Devices = Devices()
) -> None:
    """Score a run on its validation images.

    Args:
        ckpt_path: The run folder or checkpoint file.
        out: A JSON file for the scores.
    """
    _score("val", data, ckpt_path, out, model, trainer)


def test(
    data: Data, ckpt_path: Path, out: Path | None = None, model: Model = Model(), trainer: Devices = Devices()
) -> None:
    """Score a run on labelled images that it has never seen.

    Args:
        ckpt_path: The run folder or checkpoint file.
        out: A JSON file for the scores.
    """
    _score("test", data, ckpt_path, out, model, trainer)


def predict(
    data: Data,
    ckpt_path: Path,
    out: Path,
    heat_maps: Path | None = None,
    model: Model = Model(),
    trainer: Devices = Devices(),
) -> None:
    """Write a row for every image of a file, a folder or a table, and exit with 1 if any cannot be read.

    Args:
        ckpt_path: The run folder or checkpoint file.
        out: The CSV file to write.
        heat_maps: A folder for a Grad-CAM picture of each image.
    """
    out, heat_maps = out.expanduser(), heat_maps and heat_maps.expanduser()
    if out.is_dir():
        raise LeaflightError(f"--out must be a file, such as {out / 'predictions.csv'}.")
    for target in filter(None, (out, heat_maps)):
        _refuse_inside(target, data)
    require_replaceable(out, "a table of predictions", _holds_predictions)

    def work(predictor: Predictor) -> None:
        data.check_preprocessing(predictor.preprocessing)
        data.options.check_labels(predictor.labels)
        table = predictor.predict(data.root, data.layout_options)
        if not predictor.strategy.is_global_zero:
            return
        write_csv(table, out)
        failed = table[table["error"] != ""]
        print(f"Predicted {len(table) - len(failed):,} images into {out}")
        if heat_maps:
            write_heat_maps(Predictor(predictor.models, data=data), data.root, heat_maps, data.layout_options)
            print(f"Heat maps are in {heat_maps}")
        if len(failed):
            reasons = some(f"{row.id} ({row.error})" for row in failed.itertuples())
            sys.exit(f"leaflight: error: {len(failed):,} images cannot be read, and have only an `error`: {reasons}")

    _with_predictor(work, data, ckpt_path, model, trainer)


def _score(
    part: Literal["val", "test"], data: ImageDataModule, run: Path, out: Path | None, model: Model, devices: Devices
) -> None:
    from leaflight.training.results import full_scores  # It brings the report with it, which `predict` never needs.

    title = "Validation" if part == "val" else "Test"
    if out := out and out.expanduser():
        _refuse_inside(out, data)
        require_replaceable(out, f"a file of {title.lower()} scores", lambda path: _holds_scores(path, part))

    def work(predictor: Predictor) -> None:
        read = data.for_model(predictor.models[0])
        notes = [*read.layout.notes, *(f"Left out {name}: {reason}" for name, reason in read.pool.failures)]
        scores = {**full_scores(predict_held_out(predictor, read, part), predictor.models[0]), "part": part}
        if predictor.strategy.is_global_zero:
            for note in notes:
                print(note)
            print_scores(title, scores)
            if part == "val" and runs.read_marker(run.expanduser()).get("refit"):
                print(
                    "\nThese scores are not those of the run's final model, which was trained on its validation images."
                )
            if out:
                write_text(out, json.dumps(scores, indent=2, ensure_ascii=False))

    _with_predictor(work, data, run, model, devices, scored=part == "val")


def _with_predictor(
    work: Callable[[Predictor], None],
    data: ImageDataModule,
    run: Path,
    model: Model,
    devices: Devices,
    *,
    scored: bool = False,
) -> None:
    """Load the run on its devices, and do the work in each of their processes."""
    precision: Any = devices.precision
    bfloat16 = model.bfloat16
    if precision is not None:
        is_bfloat16 = str(precision).startswith("bf16")
        # The model's own bfloat16 spares its head and its temperature.
        precision, bfloat16 = None if is_bfloat16 else precision, is_bfloat16
    with plain_errors("this command"):
        count = 1 if devices.devices == "auto" else devices.devices
        fabric = Fabric(
            accelerator=devices.accelerator, devices=count, num_nodes=devices.num_nodes, precision=precision
        )
    options = {"data": data, "tta": model.tta, "bfloat16": bfloat16, "scored": scored}
    fabric.launch(lambda fabric: work(load(run, model.model_class, fabric=fabric, **options)))  # type: ignore[arg-type]


def _refuse_inside(target: Path, data: ImageDataModule) -> None:
    if data.root:
        refuse_inside(target, data.root)


def _holds_predictions(path: Path) -> bool:
    first, second, *probabilities, last = header_of(path)
    return (first, second, last) == ("id", "prediction", "error") and all(c.startswith("prob_") for c in probabilities)


def _holds_scores(path: Path, part: str) -> bool:
    scores = json.loads(path.read_bytes())
    # A run's metrics.json has the task too.
    return {"per_class", "intervals"} <= scores.keys() and "task" not in scores and scores.get("part", part) == part
