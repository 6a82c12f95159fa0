"""What each sampler and loss does for one label of a multilabel set, once that label is cut to 2% of the rows.

    python benchmarks/imbalance.py DATA HELD_OUT [--label rust] [--seeds "[0, 1]"] [--methods "[plain, focal]"]

HELD_OUT is a labelled set with the same classes. Its images whose names occur in DATA are not used. Every method gets
the same number of steps, however long its sampler makes an epoch, and is scored with its last weights at 0.5.
"""

import logging
from pathlib import Path

import numpy as np
import pandas as pd
from jsonargparse import auto_cli
from lightning import Trainer, seed_everything
from sklearn.metrics import average_precision_score, precision_recall_fscore_support

from leaflight import ImageClassifier, ImageDataModule, score
from leaflight.data.imageset import ImageSet
from leaflight.evaluation.predictions import Predictions
from leaflight.inference.predictor import Predictor

RARE_SHARE = 0.02
# Each method's options for the data, and for the model.
METHODS = {
    "plain": ({}, {}),
    "balanced": ({"sampler": "balanced"}, {}),
    "oversample": ({"sampler": "oversample"}, {}),
    "oversample_quarter": ({"sampler": "oversample", "sampler_options": {"ratio": 0.25}}, {}),
    "undersample": ({"sampler": "undersample"}, {}),
    "class_weights": ({}, {"class_weights": "balanced"}),
    "focal": ({}, {"loss": "focal"}),
    "asymmetric": ({}, {"loss": "asymmetric"}),
    "label_smoothing": ({}, {"label_smoothing": 0.1}),
    "mixup": ({"mixup": 0.2}, {}),
    "cutmix": ({"cutmix": 1.0}, {}),
}


def cut_to_rare(present: np.ndarray, seed: int) -> np.ndarray:
    """The rows that remain when all but a few of those with the label are dropped."""
    kept = round((~present).sum() * RARE_SHARE / (1 - RARE_SHARE))
    return np.union1d(np.flatnonzero(~present), np.random.default_rng(seed).permutation(np.flatnonzero(present))[:kept])


def measure(predictions: Predictions, column: int) -> dict[str, float]:
    """Scores as if the label were as rare here as in training. Weights do that without losing any of its images."""
    present = predictions.truth[:, column]
    weights = np.where(present, RARE_SHARE / present.mean(), (1 - RARE_SHARE) / (1 - present.mean()))
    precision, recall, f1, _ = precision_recall_fscore_support(
        present, predictions.decisions[:, column], average="binary", sample_weight=weights, zero_division=0
    )
    others = score(predictions.take(np.flatnonzero(~present)))
    return {
        "recall": recall,
        "precision": precision,
        "f1": f1,
        "average_precision": average_precision_score(
            present, predictions.probabilities[:, column], sample_weight=weights
        ),
        "others_f1": others["f1_macro"],
        "log_loss": np.average(
            predictions.labels.log_losses(predictions.probabilities, predictions.truth), weights=weights
        ),
    }


def main(
    data: Path,
    held_out: Path,
    label: str = "rust",
    methods: tuple[str, ...] = tuple(METHODS),
    seeds: tuple[int, ...] = (0, 1),
    backbone: str = "resnet18.tv_in1k",
    image_size: int = 96,
    steps: int = 200,
    scored_images: int = 2000,
) -> None:
    logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
    source = ImageDataModule(data, image_size=image_size)
    images, column = source.pool.main, source.classes.index(label)
    known = {Path(path).name for part in (source.layout.train, source.layout.test) if part for path in part.sources}
    others = ImageDataModule(held_out, classes=source.classes).layout.train
    unseen = [row for row, path in enumerate(others.sources) if Path(path).name not in known]
    scored = ImageSet.load(others.take(unseen[:scored_images]), source.preprocessing)
    print(f"Scoring on {len(scored):,} images, {scored.manifest.targets[:, column].sum()} of them with {label}")

    results = []
    for seed in seeds:
        rows = cut_to_rare(images.manifest.targets[:, column], seed)
        pixels, targets = images.pixels(rows), images.manifest.targets[rows].astype(int)
        print(f"Seed {seed}: {len(rows):,} images, {targets[:, column].sum()} of them with {label}")
        labels = {"task": source.task, "classes": source.classes}
        shared = {**labels, "batch_size": 32, "mirror": True, "upside_down": True, "group_duplicates": False}
        for method in methods:
            data_options, model_options = METHODS[method]
            seed_everything(seed, verbose=False)
            module = ImageDataModule(
                pixels, targets, image_size=image_size, **shared, **{"sampler": "none", **data_options}
            )
            model = ImageClassifier(**labels, backbone=backbone, **model_options)
            silent = dict.fromkeys(("logger", "enable_checkpointing", "enable_progress_bar"), False)
            Trainer(max_steps=steps, limit_val_batches=0, enable_model_summary=False, **silent).fit(model, module)
            results.append({"method": method, **measure(Predictor([model]).eval().predict_set(scored), column)})
            print(seed, method, np.round(list(results[-1].values())[1:], 3), flush=True)
    print(pd.DataFrame(results).groupby("method", sort=False).mean().round(3).to_string())


if __name__ == "__main__":
    auto_cli(main)
