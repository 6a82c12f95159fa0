"""The report of a training run."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from leaflight.evaluation import curves
from leaflight.evaluation.predictions import Mistake, Predictions
from leaflight.evaluation.scores import HEADLINES, confusion
from leaflight.report.charts import COLOURS, Chart, line_chart
from leaflight.report.page import write_page
from leaflight.report.verdict import kept_sentence, verdict

MOST_MATRIX_CLASSES = 24
MOST_CONFUSED_PAIRS = 20


def write_run_report(
    path: Path,
    scores: dict[str, Any],
    validation: Predictions,
    training: Predictions | None,
    histories: list[pd.DataFrame],
    mistakes: list[Mistake],
    data_lines: list[str],
    own: dict[str, Any],
) -> None:
    """Write `report.html`. `training` is a sample of training rows, `histories` has each fold's epochs,
    and `own` the user's metrics.
    """
    shown = {"Validation": validation, "Training sample": training}
    write_page(
        path,
        "run.html",
        sentences=verdict(scores, validation),
        scores=scores,
        own=own,
        kept=kept_sentence(scores),
        titles={name: title for name, title in HEADLINES.items() if name in scores["intervals"]},
        learning_curves=learning_curves(histories),
        class_curves=class_curves(validation, scores["per_class"]),
        confusions={name: confusion_view(each) for name, each in shown.items() if each},
        mistakes=mistakes,
        data_lines=data_lines,
    )


def learning_curves(histories: list[pd.DataFrame]) -> list[Chart]:
    """Training and validation scores by epoch, averaged over folds."""
    history = pd.concat(histories).groupby("epoch").mean()
    return [
        line_chart(
            title,
            "Epoch",
            title,
            {
                label: (history.index, history[f"{stage}_{name}"])
                for stage, label in (("train", "training, as augmented"), ("val", "validation"))
                if f"{stage}_{name}" in history
            },
        )
        for name, title in (("loss", "Loss"), ("accuracy", "Accuracy"), ("auc", "Mean ROC AUC"))
        if f"train_{name}" in history or f"val_{name}" in history
    ]


def class_curves(predictions: Predictions, per_class: dict[str, dict[str, Any]]) -> list[Chart]:
    """ROC and precision-recall curves, the reliability diagram and histograms. Of many classes, the weakest."""
    aucs = {column: row["auc"] for column, row in enumerate(per_class.values()) if row["auc"] is not None}
    shown = {predictions.labels.classes[c]: c for c in sorted(sorted(aucs, key=aucs.__getitem__)[: len(COLOURS)])}
    which = f", {len(shown)} weakest classes" if len(shown) < len(aucs) else ""
    probabilities, truth = predictions.probabilities, predictions.truth
    roc = {name: curves.roc(predictions, column) for name, column in shown.items()}
    precision_recall = {name: curves.precision_recall(predictions, column) for name, column in shown.items()}
    reliability = {"all classes": curves.reliability(predictions)}
    histograms = {
        "class present": curves.histogram(probabilities[truth]),
        "class absent": curves.histogram(probabilities[~truth]),
    }
    return [
        line_chart(f"ROC{which}", "False positive rate", "True positive rate", roc, diagonal=True),
        line_chart(f"Precision and recall{which}", "Recall", "Precision", precision_recall),
        line_chart("Reliability", "Predicted probability", "Share that was right", reliability, diagonal=True),
        line_chart("Predicted probabilities", "Probability", "Share", histograms),
    ]


def confusion_view(predictions: Predictions) -> dict[str, Any]:
    """What the `confusion` macro shows: a matrix, counts by label, or for many classes the commonest confusions."""
    counts, classes = confusion(predictions), predictions.labels.classes
    view = {"images": len(predictions), "classes": classes}
    if counts.ndim == 3:
        return {**view, "kind": "labels", "rows": counts.reshape(-1, 4).tolist()}
    if len(classes) <= MOST_MATRIX_CLASSES:
        return {**view, "kind": "matrix", "rows": counts.tolist()}
    np.fill_diagonal(counts, 0)
    pairs = sorted(np.argwhere(counts).tolist(), key=lambda pair: -counts[tuple(pair)])[:MOST_CONFUSED_PAIRS]
    return {**view, "kind": "pairs", "rows": [(classes[a], classes[b], counts[a, b]) for a, b in pairs]}
