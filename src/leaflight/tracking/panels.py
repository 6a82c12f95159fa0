"""Scores, charts and tables for W&B. Its own chart helpers are not used, as they reject multilabel targets."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import wandb

from leaflight.evaluation import curves
from leaflight.evaluation.predictions import Mistake, Predictions
from leaflight.evaluation.scores import confusion, headlines
from leaflight.spreadsheet import escape

# W&B cuts a chart's table off at 10,000 rows.
MOST_CURVES = 50
MOST_POINTS = 150
MOST_CELLS = 2500


@dataclass(frozen=True)
class Chart:
    """One of W&B's preset charts. The dashboard fills it, and a workspace lays it out.

    Attributes:
        key: The name that it is logged under.
        preset: W&B's name for the kind of chart.
        fields: The table's column for each of the preset's fields.
        strings: The titles.
    """

    key: str
    preset: str
    fields: dict[str, str]
    strings: dict[str, str]

    def of(self, rows: Iterable[Sequence[Any]]) -> dict[str, Any]:
        """What to log for these rows, whose cells are in the order of `fields`."""
        return {self.key: wandb.plot_table(self.preset, table(self.fields.values(), rows), self.fields, self.strings)}


AUC_BY_LABEL = Chart("auc_by_label", "wandb/bar/v0", {"label": "class", "value": "auc"}, {"title": "ROC AUC by label"})
ROC = Chart(
    "roc",
    "wandb/area-under-curve/v0",
    {"class": "class", "x": "fpr", "y": "tpr"},
    {"title": "ROC", "x-axis-title": "False positive rate", "y-axis-title": "True positive rate"},
)
PRECISION_RECALL = Chart(
    "precision_recall",
    "wandb/area-under-curve/v0",
    {"class": "class", "x": "recall", "y": "precision"},
    {"title": "Precision and recall", "x-axis-title": "Recall", "y-axis-title": "Precision"},
)
CONFUSION = Chart(
    "confusion",
    "wandb/confusion_matrix/v1",
    {name: name for name in ("Actual", "Predicted", "nPredictions")},
    {"title": "Confusion matrix"},
)
CHARTS = (AUC_BY_LABEL, ROC, PRECISION_RECALL, CONFUSION)


def table(columns: Iterable[str], rows: Iterable[Sequence[Any]]) -> wandb.Table:
    """A table whose text stays text when it is downloaded into a spreadsheet."""
    cells: list[Any] = [[escape(cell) if isinstance(cell, str) else cell for cell in row] for row in rows]
    return wandb.Table(columns=list(columns), data=cells)


def score_panels(scores: dict[str, Any]) -> dict[str, Any]:
    """The headline numbers and their intervals, of the test images and of unseen groups too if there are any."""
    parts = {"final": scores, "final_test": scores.get("test", {})}
    parts |= {f"{part}_unseen_groups": found.get("unseen_groups") or {} for part, found in parts.items()}
    panels: dict[str, Any] = {}
    for part, found in parts.items():
        counts = {name: found[name] for name in ("groups", "images_in_trained_groups") if name in found}
        panels |= {f"{part}/{name}": value for name, value in (headlines(found) | counts).items()}
        for name, bounds in found.get("intervals", {}).items():
            panels |= (
                {f"{part}_interval/{name}_low": bounds[0], f"{part}_interval/{name}_high": bounds[1]} if bounds else {}
            )
    return panels


def class_panels(predictions: Predictions, per_class: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """Each class's scores and curves, and the confusion matrix. Of many classes, the weakest get curves."""
    classes = predictions.labels.classes
    aucs = {column: row["auc"] for column, row in enumerate(per_class.values()) if row["auc"] is not None}
    weakest = sorted(sorted(aucs, key=aucs.__getitem__)[:MOST_CURVES])

    def points(curve: Callable[[Predictions, int], curves.Curve]) -> list[tuple[str, float, float]]:
        return [(classes[column], x, y) for column in weakest for x, y in _thinned(curve(predictions, column))]

    score_rows = ([name, *row.values()] for name, row in per_class.items())
    return {
        "per_class": table(["class", *per_class[classes[0]]], score_rows),
        **AUC_BY_LABEL.of((classes[column], auc) for column, auc in aucs.items()),
        **ROC.of(points(curves.roc)),
        **PRECISION_RECALL.of(points(curves.precision_recall)),
        **CONFUSION.of(_confusion_cells(predictions)),
    }


def mistake_panels(mistakes: list[Mistake]) -> dict[str, Any]:
    """The table of the worst mistakes."""
    columns = ["id", "image", "heat_map", "truth", "prediction", "suspect", "probability"]
    rows = (
        [
            one.id,
            wandb.Image(one.pixels),
            wandb.Image(one.heat),
            one.truth,
            one.prediction,
            one.suspect,
            one.probability,
        ]
        for one in mistakes
    )
    return {"mistakes": table(columns, rows)}


def _thinned(curve: curves.Curve) -> list[list[float]]:
    """Points at even distances along the curve. Even steps by index would skip the steep start of a rare class."""
    points = np.column_stack(curve)
    if len(points) <= MOST_POINTS:
        return points.tolist()
    travelled = np.abs(np.diff(points, axis=0, prepend=points[:1])).sum(axis=1).cumsum(dtype=np.float64)
    return points[np.unique(travelled.searchsorted(np.linspace(0, travelled[-1], MOST_POINTS)))].tolist()


def _confusion_cells(predictions: Predictions) -> list[tuple[str, str, int]]:
    """The fullest cells. In a multilabel task each label has two rows: where it is absent, and where it is present."""
    counts, actual = confusion(predictions), predictions.labels.classes
    predicted = actual
    if counts.ndim == 3:
        predicted = ("absent", "present")
        counts, actual = counts.reshape(-1, 2), tuple(f"{name}: {state}" for name in actual for state in predicted)
    fullest = np.sort(np.argsort(-counts, axis=None, kind="stable")[:MOST_CELLS])
    cells = np.column_stack(np.unravel_index(fullest, counts.shape))
    return [(actual[row], predicted[column], int(counts[row, column])) for row, column in cells]
