"""`leaflight baseline`."""

from pathlib import Path
from typing import Annotated

import pandas as pd

from leaflight import runs
from leaflight.analysis import baselines
from leaflight.cli.groups import AUGMENTATION, TRAINING_ONLY, Features
from leaflight.data.module import ImageDataModule
from leaflight.report.baselines import TABLE, write_baselines
from leaflight.spreadsheet import write_csv
from leaflight.training.run_folder import require_writable
from leaflight.training.summary import DataSummary


def baseline(
    data: Annotated[ImageDataModule, (*TRAINING_ONLY, *AUGMENTATION, "batch_size")],
    out: Path,
    folds: int = 1,
    model: Features = Features(),
) -> None:
    """Score simple scikit-learn models on the split that fit uses.

    Args:
        out: The folder to write.
        folds: Cross-validate on the folds of fit --folds.
    """
    out = out.expanduser()
    require_writable(out, data, resume=False)
    summary = DataSummary.of(data.for_fold(0, folds) if folds > 1 else data)
    print("\n".join(summary.lines), end="\n\n", flush=True)
    found = baselines.baseline(data, backbone=model.backbone, pretrained=model.pretrained, folds=folds)
    write_baselines(found, out, summary.lines)
    if summary.skipped:
        write_csv(pd.DataFrame(summary.skipped, columns=["id", "reason"]), out / runs.SKIPPED)
    print(f"{found}\n\nWritten to {out}: {runs.REPORT}, {TABLE} and a folder for each baseline")
