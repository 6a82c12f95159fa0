"""What default oversampling does to a rare class's probabilities, and what the correction for it costs in recall.

    python benchmarks/oversampling.py DATA CLASS [--share 0.04] [--epochs 3] [--backbone NAME] [--image_size N]

DATA is any labelled set. Up to 2,000 images without CLASS are given to a run, with a small share of CLASS.
A task with one class an image becomes CLASS against the rest. The other images are scored, weighted to that share.
"""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from jsonargparse import auto_cli
from lightning import Trainer, seed_everything
from sklearn.metrics import log_loss, precision_recall_fscore_support

from leaflight import ImageClassifier, ImageDataModule, RunFolder
from leaflight.evaluation.calibration import soften
from leaflight.inference.predictor import Predictor

MOST_COMMON_IMAGES = 2000


def measure(probabilities: np.ndarray, decisions: np.ndarray, present: np.ndarray, share: float) -> dict[str, float]:
    weights = np.where(present, share / present.sum(), (1 - share) / (~present).sum())
    _, recall, f1, _ = precision_recall_fscore_support(
        present, decisions, average="binary", sample_weight=weights, zero_division=0
    )
    loss = log_loss(present, probabilities.astype(float), sample_weight=weights)
    return {"mean_probability": weights @ probabilities, "log_loss": loss, "recall": recall, "f1": f1}


def main(
    data: Path,
    rare: str,
    share: float = 0.04,
    epochs: int | None = None,
    seeds: tuple[int, ...] = (0, 1, 2),
    backbone: str | None = None,
    image_size: int | None = None,
) -> None:
    source = ImageDataModule(data, image_size=image_size)
    images, column = source.pool.main, source.classes.index(rare)
    present = images.manifest.targets[:, column]
    targets, options = images.manifest.targets.astype(int), {"task": source.task, "classes": source.classes}
    if source.labels.exclusive:
        targets, options, column = present.astype(int), {}, 1
    results = []
    for seed in seeds:
        order = np.random.default_rng(seed).permutation(len(images))
        common = order[~present[order]][: min(MOST_COMMON_IMAGES, (~present).sum() * 3 // 4)]
        given = np.union1d(common, order[present[order]][: round(len(common) * share / (1 - share))])
        scored = np.sort(order[~np.isin(order, given)][:3000])
        seed_everything(seed, verbose=False)
        module = ImageDataModule(
            images.pixels(given), targets[given], image_size=source.image_size, group_duplicates=False, **options
        )
        model = ImageClassifier(task=module.task, classes=module.classes, backbone=backbone)
        with tempfile.TemporaryDirectory() as out:
            silent = dict.fromkeys(("logger", "enable_progress_bar", "enable_model_summary"), False)
            trainer = Trainer(max_epochs=epochs or model.recommended_epochs(module), callbacks=RunFolder(out), **silent)
            trainer.fit(model, module)
        unlabelled = images.take(scored)
        unlabelled.manifest = replace(unlabelled.manifest, targets=None)
        raw, labels = Predictor([model]).eval().predict_raw(unlabelled, 0).probabilities, model.labels
        for method, correction in {"none": 0.0, "full": 1.0, "fitted": labels.correction}.items():
            final = soften(replace(labels, correction=correction), torch.from_numpy(raw), model.temperature).numpy()
            scores = measure(final[:, column], labels.decide(final)[:, column], present[scored], share)
            results.append({"method": method, "correction": correction, **scores})
    print(pd.DataFrame(results).groupby("method", sort=False).mean().round(3).to_string())


if __name__ == "__main__":
    auto_cli(main)
