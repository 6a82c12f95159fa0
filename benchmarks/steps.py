"""What each step around training adds, on 1,000 leaf photos that are neither training nor test images.

    python benchmarks/steps.py DATA_FOLDER ALL_LEAVES --run FOLDS_RUN   # the steps after training, and the test scores
    python benchmarks/steps.py DATA_FOLDER ALL_LEAVES                   # the steps that train again, six times in all
    python benchmarks/steps.py DATA_FOLDER ALL_LEAVES --shuffled        # scores when there is nothing to learn

ALL_LEAVES is the full Plant Pathology 2021 set, and FOLDS_RUN a run of examples/plant_pathology_2021_folds.yaml.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from measuring import LEAFLIGHT, measure
from scoring import leaf_scores

import leaflight
from leaflight.data.imageset import ImageSet
from leaflight.evaluation.calibration import Calibration, soften
from leaflight.evaluation.predictions import Predictions
from leaflight.evaluation.scores import headlines
from leaflight.inference.predictor import Predictor


def other_leaves(data: Path, all_leaves: Path, predictor: Predictor) -> ImageSet:
    used = {path.name for path in (data / "plant2021").rglob("*.jpg")}
    manifest = leaflight.ImageDataModule(all_leaves).layout.train
    rows = np.flatnonzero([name not in used for name in manifest.ids])
    return ImageSet.load(manifest.take(np.random.default_rng(0).permutation(rows)[:1000]), predictor.preprocessing)


def show(name: str, *scored: dict) -> None:
    mean = pd.DataFrame(map(headlines, scored)).mean()
    print(f"| {name} | {mean['auc']:.4f} | {mean['f1_samples']:.4f} | {mean['log_loss']:.4f} |", flush=True)


def after_training(data: Path, all_leaves: Path, run: Path) -> None:
    predictor = leaflight.load(run)
    print(
        "Test answers:", leaf_scores(predictor.predict(data / "plant2021/test_images"), data / "answers/plant2021.csv")
    )
    images, labels = other_leaves(data, all_leaves, predictor), predictor.labels

    def mean_of(members: list[Predictions]) -> Predictions:
        probabilities = np.mean([member.probabilities for member in members], axis=0)
        return Predictions(labels, members[0].ids, probabilities, labels.decide(probabilities), members[0].targets)

    def each_fold(tta: bool) -> list[Predictions]:
        folds = leaflight.load(run, tta=tta)
        return [folds.predict_raw(images, fold) for fold in range(len(folds.models))]

    members = each_fold(tta=False)
    show("One fold (mean of the folds' scores)", *map(leaflight.score, members))
    show("The ensemble", leaflight.score(ensemble := mean_of(members)))
    held_out = Predictions.read(run / "validation.csv", labels)
    # The stored probabilities are calibrated; the stored temperature takes them back, up to the cross-fitting.
    raw = soften(labels, torch.from_numpy(held_out.probabilities), 1 / float(predictor.models[0].temperature)).numpy()
    held_out = Predictions(labels, held_out.ids, raw, labels.decide(raw), held_out.targets)
    for name, options in (("a temperature", (True, False)), ("thresholds", (False, True))):
        fitted = Calibration.fit(held_out, temperature=options[0], thresholds=options[1])
        show(f"The ensemble with {name}", leaflight.score(fitted.apply(ensemble)))
        print(f"temperature {fitted.temperature:.2f}, thresholds {fitted.thresholds.round(2)}", file=sys.stderr)
    viewed = each_fold(tta=True)
    show("The ensemble with test-time augmentation", leaflight.score(mean_of(viewed)))


def fit(data: Path, table: Path, run: Path, *options: object) -> Path:
    folder = ["--data.image_folder", (data / "plant2021/train_images").resolve()]
    measure(*LEAFLIGHT, "fit", table, "--out", run, *folder, *options)
    return run


def training_again(data: Path, all_leaves: Path, scratch: Path) -> None:
    table = data / "plant2021/train.csv"
    variants = {
        "Plain": [],
        "Weight averaging": ["--trainer.callbacks+=EMAWeightAveraging", "--trainer.callbacks.decay", "0.98"],
        "Distillation": ["--data.teacher", fit(data, table, scratch / "teacher", "--folds", 3)],
    }
    for name, options in variants.items():
        predictor = leaflight.load(fit(data, table, scratch / name, *options))
        show(name, leaflight.score(predictor.predict_set(other_leaves(data, all_leaves, predictor))))


def shuffled_labels(data: Path, scratch: Path) -> None:
    table = pd.read_csv(data / "plant2021/train.csv")
    (scratch / "table").mkdir()
    table.assign(labels=table["labels"].sample(frac=1, random_state=0).to_numpy()).to_csv(
        shuffled := scratch / "table/train.csv", index=False
    )
    options = ["--folds", 3, "--model.tune_thresholds", "true", "--data.image_size", 32]
    run = fit(data, shuffled, scratch / "shuffled", *options)
    found = Predictions.read(run / "validation.csv", leaflight.load(run).labels)
    show("Shuffled labels, as reported", leaflight.score(found))
    chance = [
        Predictions(found.labels, found.ids, found.probabilities, found.decisions, np.roll(found.truth, shift, axis=0))
        for shift in range(1, 51)
    ]
    show("Chance: the same predictions against other rows' labels", *map(leaflight.score, chance))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("all_leaves", type=Path)
    parser.add_argument("--run", type=Path)
    parser.add_argument("--shuffled", action="store_true")
    options = parser.parse_args()
    print("| Step | Mean AUC | F1 per image | Log loss |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        if options.run:
            after_training(options.data, options.all_leaves, options.run)
        elif options.shuffled:
            shuffled_labels(options.data, Path(scratch))
        else:
            training_again(options.data, options.all_leaves, Path(scratch))


if __name__ == "__main__":
    main()
