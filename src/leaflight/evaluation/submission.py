"""Fill in a competition's sample submission."""

import numpy as np
import pandas as pd

from leaflight.errors import LeaflightError, some
from leaflight.evaluation.predictions import Predictions
from leaflight.labels import SEPARATOR


def fill_submission(sample: pd.DataFrame, predictions: Predictions) -> pd.DataFrame:
    """The sample's columns, ids and order, with predictions in place of its values.

    The sample shows what is wanted: a column for each class takes probabilities; in a binary task, a column of
    fractions takes the probability of the second class; any other column takes class names or numbers. A row with no
    prediction keeps the sample's values.
    """
    labels = predictions.labels
    id_column, *columns = sample.columns
    by_name = {name.strip().casefold(): column for column, name in enumerate(labels.classes)}
    class_columns = [by_name.get(column.strip().casefold()) for column in columns]
    if columns and None not in class_columns:
        values = [predictions.probabilities[:, column] for column in class_columns]
    elif len(columns) == 1:
        values = [_single_column(sample[columns[0]].str.strip(), predictions)]
    else:
        raise LeaflightError(
            f"The sample submission's columns ({some(columns)}) are neither one label column "
            f"nor the classes ({some(labels.classes)})."
        )
    rows = {image_id: row for row, image_id in enumerate(predictions.ids)}
    submission = sample.copy()
    for column, predicted in zip(columns, values, strict=True):
        submission[column] = [
            str(predicted[rows[image_id]]) if image_id in rows else given
            for image_id, given in zip(sample[id_column], sample[column], strict=True)
        ]
    return submission


def _single_column(examples: pd.Series, predictions: Predictions) -> np.ndarray:
    labels = predictions.labels
    if not labels.exclusive:
        spare = " " if all(" " not in name for name in labels.classes) else SEPARATOR
        separator = next((mark for mark in "|;," if examples.str.contains(mark, regex=False).any()), spare)
        return np.array([names.replace(SEPARATOR, separator) for names in labels.decode(predictions.decisions)])
    if not examples.isin(labels.classes).all():
        if labels.task == "binary" and examples.str.fullmatch(r"[01]?\.\d+").any():
            return predictions.probabilities[:, 1]
        if examples.str.fullmatch(r"\d+").all() and not all(name.isdigit() for name in labels.classes):
            return predictions.decisions.argmax(axis=1)
    return np.array(labels.decode(predictions.decisions))
