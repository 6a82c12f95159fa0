"""A run's scores and held-out predictions on disk."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from leaflight import runs
from leaflight.errors import LeaflightError
from leaflight.evaluation.predictions import Predictions
from leaflight.labels import LabelSpace
from leaflight.spreadsheet import read_csv, write_csv
from leaflight.storage import write_text


def write_scores(run: Path, scores: dict[str, Any], validation: Predictions) -> None:
    """Write `metrics.json` and `validation.csv`, and `groups.csv` if any of the images are related."""
    write_csv(validation.to_frame(), run / runs.VALIDATION)
    if validation.has_groups:
        write_csv(pd.DataFrame({"id": list(validation.ids), "group": validation.groups}), run / runs.GROUPS)
    write_text(run / runs.METRICS, json.dumps(scores, indent=2, ensure_ascii=False))


def read_validation(run: Path, labels: LabelSpace) -> Predictions:
    """A run's held-out predictions, with their groups."""
    validation = Predictions.read(run / runs.VALIDATION, labels)
    if not (path := run / runs.GROUPS).is_file():
        return validation
    table = read_csv(path)
    if list(table) != ["id", "group"] or list(table["id"]) != validation.ids:
        raise LeaflightError(f"{path} does not give a group for each row of {runs.VALIDATION}, in its order.")
    return replace(validation, groups=table["group"].to_numpy())
