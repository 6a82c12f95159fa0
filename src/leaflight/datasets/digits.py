"""Kaggle's Digit Recognizer: MNIST as a pixel table, scored by accuracy."""

from leaflight.data.module import ImageDataModule
from leaflight.models.classifier import ImageClassifier

LABELS = {"task": "multiclass", "classes": [str(digit) for digit in range(10)]}


class DigitsDataModule(ImageDataModule):
    """`train.csv` with `label,pixel0..pixel783`, `test.csv` without the label, and `sample_submission.csv`."""

    defaults = {**LABELS, "layout": "pixels", "mirror": False, "upside_down": False}


class DigitsClassifier(ImageClassifier):
    """The small convolutional network, kept at its best validation accuracy."""

    defaults = {**LABELS, "backbone": "small_cnn", "monitor": "val_accuracy"}
