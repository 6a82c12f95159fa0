"""Kaggle's two Plant Pathology competitions on apple leaves (Thapa et al., Cornell)."""

from leaflight.data.module import ImageDataModule
from leaflight.models.classifier import ImageClassifier

LABELS_2020 = {"task": "multiclass", "classes": ["healthy", "multiple_diseases", "rust", "scab"]}
LABELS_2021 = {
    "task": "multilabel",
    "classes": ["complex", "frog_eye_leaf_spot", "healthy", "powdery_mildew", "rust", "scab"],
}
LEAF_TABLE = {"layout": "table", "mirror": True, "upside_down": True}


class PlantPathology2020DataModule(ImageDataModule):
    """`images/`, `train.csv` with a 0/1 column for each class, and `sample_submission.csv`."""

    defaults = {**LABELS_2020, **LEAF_TABLE, "id_column": "image_id", "label_columns": LABELS_2020["classes"]}


class PlantPathology2020Classifier(ImageClassifier):
    """The default backbone, kept at its best mean ROC AUC."""

    defaults = {**LABELS_2020, "monitor": "val_auc"}


class PlantPathology2021DataModule(ImageDataModule):
    """`train_images/`, `train.csv` with labels split by spaces, `test_images/` and `sample_submission.csv`."""

    defaults = {**LABELS_2021, **LEAF_TABLE, "id_column": "image", "label_columns": "labels", "label_separator": " "}


class PlantPathology2021Classifier(ImageClassifier):
    """The default backbone, kept at its best F1 per image."""

    defaults = {**LABELS_2021, "monitor": "val_f1_samples"}
