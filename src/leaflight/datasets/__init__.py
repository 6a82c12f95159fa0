"""A DataModule and a classifier for each of four Kaggle data sets. They state a layout and defaults, and no more."""

from leaflight.datasets.digits import DigitsClassifier, DigitsDataModule
from leaflight.datasets.dogs_vs_cats import DogsVsCatsClassifier, DogsVsCatsDataModule
from leaflight.datasets.plant_pathology import (
    PlantPathology2020Classifier,
    PlantPathology2020DataModule,
    PlantPathology2021Classifier,
    PlantPathology2021DataModule,
)

__all__ = [
    "DigitsClassifier",
    "DigitsDataModule",
    "DogsVsCatsClassifier",
    "DogsVsCatsDataModule",
    "PlantPathology2020Classifier",
    "PlantPathology2020DataModule",
    "PlantPathology2021Classifier",
    "PlantPathology2021DataModule",
]
