"""Write a run as one ONNX file that needs nothing of leaflight."""

import json
import os
from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from lightning import Fabric
from onnx_ir.passes.common import ClearMetadataAndDocStringPass
from onnxscript import opset18 as op
from torch import Tensor, nn
from torch.nn import functional as F

from leaflight.errors import LeaflightError
from leaflight.inference.predictor import Predictor, load
from leaflight.models.callbacks.own_inputs import EXTRA_INPUTS
from leaflight.models.classifier import ImageClassifier
from leaflight.runs import require_replaceable
from leaflight.storage import atomic_write

INPUT, OUTPUT = "pixels", "probabilities"
OPSET = 18
TOLERANCE = 1e-4
# One protobuf message holds 2 GiB, and the graph needs a little of that.
MOST_BYTES = 2_100_000_000


def export(
    run: str | os.PathLike[str],
    out: str | os.PathLike[str],
    model_class: type[ImageClassifier] = ImageClassifier,
    **options: Any,
) -> float:
    """Write an ONNX file that turns uint8 RGB pixels, N x H x W x 3, into the run's final probabilities.

    The file appears only once onnxruntime has given the same probabilities as PyTorch.

    Args:
        run: A run folder, whose folds are exported as their ensemble, or a checkpoint file.
        out: The file, whose name ends in `.onnx`.
        model_class: The subclass that was trained, if it changes how the network is built or run.
        options: Options of `ImageClassifier` to change, such as `tta=False`, or `leaflight.load`'s `data`.

    Returns:
        The largest difference in probability between onnxruntime and PyTorch.
    """
    path = Path(out).expanduser()
    if path.suffix.lower() != ".onnx" or path.is_dir():
        raise LeaflightError(f"--out must be a file whose name ends in .onnx, not {path}.")
    require_replaceable(path, "an export", _is_export)
    predictor = load(run, model_class, fabric=Fabric(accelerator="cpu", devices=1), **options)
    for model in predictor.models:
        model.recipe = replace(model.recipe, bfloat16=False)
    _refuse_unexportable(predictor)
    network, pixels = _FromPixels(predictor).eval(), _probe_pixels(predictor.preprocessing.size)
    program = _convert(network, pixels[:2])
    # The exporter notes each node's source file and line, which would publish the user's paths.
    ClearMetadataAndDocStringPass()(program.model)
    program.model.metadata_props.update({key: json.dumps(value) for key, value in _metadata(predictor).items()})
    with atomic_write(path) as partial:
        partial.write_bytes(program.model_proto.SerializeToString())
        return _checked_difference(partial, network, pixels)


class _FromPixels(nn.Module):
    def __init__(self, predictor: Predictor) -> None:
        super().__init__()
        self.predictor = predictor

    def forward(self, pixels: Tensor) -> Tensor:
        return self.predictor(pixels.permute(0, 3, 1, 2).float() / 255)


def _is_export(path: Path) -> bool:
    return any(entry.key == "leaflight_version" for entry in onnx.load(path, load_external_data=False).metadata_props)


def _refuse_unexportable(predictor: Predictor) -> None:
    predictor.require_pixels_suffice()
    if EXTRA_INPUTS in predictor.models[0].data_spec.own_inputs:
        raise LeaflightError("The model takes further inputs beside the images, and an export has only the pixels.")
    with torch.no_grad():
        predictor(torch.zeros(1, 3, *[predictor.preprocessing.size] * 2))  # The exporter would bury its errors.
    if isolate := asdict(predictor.preprocessing).get("isolate"):
        raise LeaflightError(
            f"The run was trained with --data.isolate {isolate}, a step that an ONNX file cannot hold, and without it "
            "the model would see the wrong pixels. Predict with leaflight, or train without that option."
        )
    if (size := sum(weights.nbytes for weights in predictor.state_dict().values())) > MOST_BYTES:
        raise LeaflightError(
            f"The weights take {size / 1e9:.1f} GB, and one ONNX file holds {MOST_BYTES / 1e9:.1f}. "
            "Export one fold's model.ckpt, or train a smaller backbone."
        )


def _convert(network: nn.Module, example: Tensor) -> torch.onnx.ONNXProgram:
    try:
        program = torch.onnx.export(
            network,
            (example,),
            input_names=[INPUT],
            output_names=[OUTPUT],
            dynamic_shapes=({0: "batch"},),
            opset_version=OPSET,
            custom_translation_table={torch.ops.aten.sigmoid.default: _exact_sigmoid},
            verbose=False,
        )
    except torch.onnx.OnnxExporterError as error:
        reason = str(error.__cause__ or error).strip().partition("\n")[0]
        raise LeaflightError(f"PyTorch cannot export this model to ONNX: {reason}") from error
    assert program is not None
    return program


def _exact_sigmoid(self: Any) -> Any:
    """onnxruntime's sigmoid is coarse near 0 and 1, where a temperature above 1 magnifies its error.

    The logits have the name of the operator's own argument, by which torch 2.9 matches a translation.
    """
    one: Any = op.Constant(value_float=1.0)
    return op.Reciprocal(op.Add(op.Exp(op.Neg(self)), op.CastLike(one, self)))


def _metadata(predictor: Predictor) -> dict[str, Any]:
    labels = predictor.labels
    return {
        "task": labels.task,
        "classes": labels.classes,
        "thresholds": predictor.thresholds.tolist(),
        "allow_empty": labels.allow_empty,
        "preprocessing": {**asdict(predictor.preprocessing), "filter": "bicubic", "reducing_gap": 3},
        "tta": predictor.models[0].recipe.tta,
        "models": len(predictor.models),
        "leaflight_version": version("leaflight"),
    }


def _probe_pixels(size: int) -> Tensor:
    """Pictures from flat colour to fine grain. Noise alone looks alike to a network, and would test one answer."""
    random = torch.Generator().manual_seed(0)
    grains = [torch.rand(1, 3, side, side, generator=random) for side in (1, 2, 4, 16, size)]
    pictures = torch.cat([F.interpolate(grain, size=size, mode="bilinear") for grain in grains])
    return (pictures * 255).byte().permute(0, 2, 3, 1).contiguous()


def _checked_difference(path: Path, network: nn.Module, pixels: Tensor) -> float:
    with torch.no_grad():
        expected = network(pixels).numpy()
    try:
        session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
        # Neither batch has the size that was traced.
        found = np.concatenate([session.run(None, {INPUT: batch.numpy()})[0] for batch in (pixels[:1], pixels[1:])])
    except Exception as error:  # onnxruntime's errors share no base class.
        raise LeaflightError(f"onnxruntime cannot run the exported model, so nothing was written: {error}") from error
    difference = float(np.abs(found - expected).max())
    if not difference <= TOLERANCE:
        raise LeaflightError(
            f"onnxruntime's probabilities differ from PyTorch's by {difference:.2g}, so nothing was written."
        )
    return difference
