"""Kaggle's Dogs vs. Cats, scored by the log loss of the probability of a dog."""

from leaflight.data.module import ImageDataModule
from leaflight.models.classifier import ImageClassifier

LABELS = {"task": "binary", "classes": ["cat", "dog"]}


class DogsVsCatsDataModule(ImageDataModule):
    """`train/cat.0.jpg` and `train/dog.0.jpg`, numbered photos in `test/`, and `sample_submission.csv`."""

    defaults = {**LABELS, "layout": "filenames", "mirror": True, "upside_down": False}


class DogsVsCatsClassifier(ImageClassifier):
    """The default backbone, kept at its best validation log loss."""

    defaults = {**LABELS, "monitor": "val_log_loss"}
