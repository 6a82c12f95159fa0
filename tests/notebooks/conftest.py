import numpy as np
import pytest

from leaflight import ImageDataModule
from tests.fake_data import picture

ROWS = {
    "binary": [[0]] * 50 + [[1]] * 10,
    "multiclass": [[0]] * 40 + [[1]] * 20 + [[2]] * 10,
    "multilabel": [[0]] * 35 + [[1]] * 15 + [[0, 1]] * 10 + [[1, 2]] * 10,
}


@pytest.fixture
def uneven():
    """Makes a DataModule of 8-pixel images, whose last class is rare, for a task."""

    def make(task="multiclass", **options):
        random = np.random.default_rng(0)
        pixels = np.stack([picture(classes, random, 8) for classes in ROWS[task]])
        names = [["abc"[number] for number in classes] for classes in ROWS[task]]
        labels = names if task == "multilabel" else [row[0] for row in names]
        return ImageDataModule(pixels, labels, task=task, **{"augment": "none", "group_duplicates": False, **options})

    return make
