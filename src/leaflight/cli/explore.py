"""`leaflight explore`."""

from pathlib import Path
from typing import Annotated

from leaflight import runs
from leaflight.cli.groups import SAMPLING, SPLIT, TRAINING_ONLY, Features
from leaflight.data.module import ImageDataModule
from leaflight.report import exploration


def explore(
    data: Annotated[ImageDataModule, (*TRAINING_ONLY, *SPLIT, *SAMPLING, "batch_size")],
    out: Path,
    against: str | None = None,
    model: Features = Features(),
) -> None:
    """Report on the data: counts, colours, duplicates and probable label errors.

    Args:
        out: The folder for the report and its tables.
        against: The class whose colours are set against the rest: `healthy`, or else the commonest.
    """
    print(exploration.explore(data, out, backbone=model.backbone, pretrained=model.pretrained, against=against))
    print(f"The report is {out / runs.REPORT}")
