"""Fit every baseline on a DataModule's split, and rank them."""

import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from leaflight.analysis.baselines import estimators
from leaflight.analysis.baselines.feature_sets import describe, standardise
from leaflight.analysis.features import choose_network
from leaflight.data.batches import Batches
from leaflight.data.imageset import ImageSet
from leaflight.data.module import ImageDataModule
from leaflight.data.sampling import first_epoch
from leaflight.errors import LeaflightError
from leaflight.evaluation.predictions import Predictions
from leaflight.evaluation.scores import headlines, score
from leaflight.evaluation.uncertainty import score_with_uncertainty

Features = dict[str, np.ndarray]


@dataclass(frozen=True)
class Baseline:
    """One model's results, in the form that a network's have.

    Attributes:
        scores: What a run's `metrics.json` holds.
        validation: The held-out predictions, as in a run's `validation.csv`.
    """

    scores: dict[str, Any]
    validation: Predictions


@dataclass(frozen=True)
class Baselines:
    """Every baseline's results.

    Attributes:
        results: Each baseline by name, such as `logistic_all_pixels`, with the best `ranked_by` first.
        ranked_by: `accuracy`, or `f1_samples` for a multilabel task.
        note: Which network gave the pretrained features, or why there are none.
    """

    results: dict[str, Baseline]
    ranked_by: str
    note: str

    @property
    def table(self) -> pd.DataFrame:
        """A row for each baseline, with its validation scores, then its `ranked_by` on the other parts."""
        return pd.DataFrame(
            {
                "baseline": name,
                **headlines(result.scores),
                **{
                    f"{part}_{self.ranked_by}": result.scores[part][self.ranked_by]
                    for part in ("train", "test")
                    if part in result.scores
                },
                **{
                    f"{prefix}unseen_groups_{self.ranked_by}": (scores["unseen_groups"] or {}).get(self.ranked_by)
                    for prefix, scores in (("", result.scores), ("test_", result.scores.get("test", {})))
                    if "unseen_groups" in scores
                },
            }
            for name, result in self.results.items()
        )

    def __repr__(self) -> str:
        return f"{self.table.to_string(index=False, float_format='{:.4f}'.format)}\n{self.note}"


def baseline(
    data: ImageDataModule | str | os.PathLike[str],
    *,
    backbone: str | None = None,
    pretrained: bool = True,
    folds: int = 1,
) -> Baselines:
    """Score logistic regression and k-means on simple features, and the majority class, on the split of `fit`.

    Args:
        data: The data, or where it is. Its sampler, if it has one, resamples the training rows.
        backbone: The network that gives pretrained features: by default `fit`'s, or none for tiny images.
        pretrained: Whether to use such features at all. Without them nothing is downloaded.
        folds: Cross-validate on the folds of `fit --folds`.
    """
    if folds < 1:
        raise LeaflightError(f"--folds must be 1 or more, not {folds}.")
    data = data if isinstance(data, ImageDataModule) else ImageDataModule(data)
    # Splits and samplers come first, so that a mistake in them does not wait for the features.
    splits = [_Split(data.for_fold(fold, folds) if folds > 1 else data) for fold in range(folds)]
    network, note = choose_network(data.image_size, backbone, pretrained)
    described = {images: describe(images, network) for images in data.pool.sets}
    by_name: dict[str, list[dict[str, Predictions]]] = defaultdict(list)
    for split in splits:
        for name, predictions in split.fit_all(described):
            by_name[name].append(predictions)
    ranked_by = "accuracy" if data.labels.exclusive else "f1_samples"
    results = {name: _conclude(of_folds) for name, of_folds in by_name.items()}
    return Baselines(dict(sorted(results.items(), key=lambda item: -item[1].scores[ranked_by])), ranked_by, note)


class _Split:
    """One division of the data, and the training rows as its sampler leaves them."""

    def __init__(self, data: ImageDataModule) -> None:
        self.data, parts = data, data.parts
        self.parts = {name: images for name in ("train", "val", "test") if (images := getattr(parts, name))}
        self.targets = self.parts["train"].manifest.targets
        self.labels = data.labels.for_targets(self.targets)
        batches = Batches(parts.train, data.labels.loss_targets(self.targets))
        options = data.options.sampler_options or {}
        self.resampling = first_epoch(batches, data.labels, data.options.sampler, options, data.seed)

    def fit_all(self, described: dict[ImageSet, Features]) -> Iterator[tuple[str, dict[str, Predictions]]]:
        """Each baseline's name, and its predictions for each part."""
        features = {name: self._features_of(images, described) for name, images in self.parts.items()}
        nothing = {name: np.empty((len(images), 0)) for name, images in self.parts.items()}
        yield "majority", self._predict(estimators.majority(self.targets, self.labels), nothing)
        for kind in features["train"]:
            raw = {name: of_part[kind] for name, of_part in features.items()}
            scaled = standardise(raw, reduce=kind == "all_pixels", seed=self.data.seed)
            inputs, targets = self.resampling.mix(scaled["train"].__getitem__), self.targets[self.resampling.first]
            for fit in (estimators.logistic, estimators.kmeans):
                yield f"{fit.__name__}_{kind}", self._predict(fit(inputs, targets, self.labels, self.data.seed), scaled)

    def _features_of(self, images: ImageSet, described: dict[ImageSet, Features]) -> Features:
        """A part is either a set that the data gave as it is, or rows of the main one."""
        if images in described:
            return described[images]
        main = self.data.pool.main
        row_of = {image_id: row for row, image_id in enumerate(main.manifest.ids)}
        rows = [row_of[image_id] for image_id in images.manifest.ids]
        return {kind: values[rows] for kind, values in described[main].items()}

    def _predict(self, predict: estimators.Predict, features: dict[str, np.ndarray]) -> dict[str, Predictions]:
        found = {
            name: Predictions(
                self.labels,
                images.manifest.ids,
                *predict(features[name]),
                images.manifest.targets,
                np.full(len(images), self.data.fold),
            )
            for name, images in self.parts.items()
        }
        groups = self.data.parts.groups
        return {name: groups[name].onto(each) if name in groups else each for name, each in found.items()}


def _conclude(of_folds: list[dict[str, Predictions]]) -> Baseline:
    first = of_folds[0]
    validation = Predictions.concatenate([fold["val"] for fold in of_folds])
    scores = score_with_uncertainty(validation)
    scores["task"] = validation.labels.task
    scores["train"] = {**headlines(score(first["train"])), "images": len(first["train"])}
    if "test" in first:
        test = first["test"]
        if len(of_folds) > 1:  # The folds predict together, as a network's do.
            test = Predictions.blend([fold["test"] for fold in of_folds])
        scores["test"] = score_with_uncertainty(test)
    return Baseline(scores, validation)
