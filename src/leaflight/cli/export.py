"""`leaflight export`."""

from pathlib import Path

from leaflight import exporting
from leaflight.cli.groups import TrainedModel
from leaflight.data.module import ImageDataModule


def export(
    ckpt_path: Path, out: Path, model: TrainedModel = TrainedModel(), data: ImageDataModule | None = None
) -> None:
    """Write a run as one ONNX file.

    Args:
        ckpt_path: The run folder or checkpoint file.
        out: The .onnx file to write.
        data: The DataModule's class, if its hooks change batches.
    """
    difference = exporting.export(ckpt_path, out, model.model_class, data=data, tta=model.tta)
    size = out.expanduser().stat().st_size
    print(f"Written to {out} ({size / 1e6:,.1f} MB). onnxruntime and PyTorch differ by at most {difference:.1g}.")
