"""Default `leaflight fit` on each real data set: scores on the test answers, time and peak memory.

    python benchmarks/quality.py DATA_FOLDER [--only plant2021 demo]

DATA_FOLDER holds plant2021/, plant2020/, dogs-vs-cats/, digit-recognizer.zip and answers/. Scores come from
scikit-learn, not from leaflight. The exit status is 1 if a target is missed.
"""

import argparse
import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from measuring import hardware, run_cold
from sklearn import metrics

import leaflight

TARGETS = {
    "demo": {"accuracy": 0.97, "seconds": 45},
    "plant2021": {"auc": 0.975, "f1_samples": 0.88},
    "dogs-vs-cats": {"accuracy": 0.99, "log_loss": 0.035},
    "digits": {"accuracy": 0.994},
    "plant2020": {"valid": 1},
    "class-folders": {},
}


def leaf_scores(predictions: pd.DataFrame, answers: Path) -> dict[str, float]:
    """Mean AUC and F1 per image of a table from `predict`."""
    truth = pd.read_csv(answers, index_col="image")["labels"].str.get_dummies(" ")
    predictions = predictions.set_index("id").loc[truth.index]
    predicted = predictions["prediction"].str.get_dummies("|").reindex(columns=truth.columns, fill_value=0)
    return {
        "auc": metrics.roc_auc_score(truth, predictions["prob_" + truth.columns]),
        "f1_samples": metrics.f1_score(truth, predicted, average="samples"),
    }


def leaf_folders(data: Path, folder: Path) -> Path:
    """Ordinary class folders of 300 leaves with one label each, and 300 more as their test folder."""
    table = pd.read_csv(data / "plant2021/train.csv")
    for label, rows in table[~table["labels"].str.contains(" ")].groupby("labels"):
        for number, name in enumerate(rows["image"][:100]):
            target = folder / ("train", "test")[number % 2] / str(label)
            target.mkdir(parents=True, exist_ok=True)
            shutil.copy(data / "plant2021/train_images" / name, target)
    return folder


def measure(name: str, data: Path, scratch: Path) -> dict[str, float]:
    run, source = scratch / "run", data / name
    if name == "digits":
        shutil.unpack_archive(data / "digit-recognizer.zip", source := scratch / "data")
    elif name == "class-folders":
        source = leaf_folders(data, scratch / "data")
    seconds, gigabytes = run_cold(*(["demo"] if name == "demo" else ["fit", source]), "--out", run)
    return {**scores(name, data, source, run), "seconds": seconds, "gigabytes": gigabytes}


def scores(name: str, data: Path, source: Path, run: Path) -> dict[str, float]:
    if name == "demo":
        table = pd.read_csv(run / "validation.csv")
        return {"accuracy": metrics.accuracy_score(table["truth"], table["prediction"])}
    if name == "class-folders":
        return {"accuracy": json.loads((run / "metrics.json").read_text())["test"]["accuracy"]}
    sample, submission = pd.read_csv(source / "sample_submission.csv"), pd.read_csv(run / "submission.csv")
    if list(submission) != list(sample) or not submission.iloc[:, 0].equals(sample.iloc[:, 0]):
        raise SystemExit(f"The submission for {name} does not follow its sample.")
    if name == "plant2020":
        return {"valid": float(np.allclose(submission.iloc[:, 1:].sum(axis=1), 1, atol=1e-4))}
    answers = data / "answers" / f"{'digit-recognizer' if name == 'digits' else name}.csv"
    if name == "plant2021":
        return leaf_scores(leaflight.load(run).predict(source / "test_images"), answers)
    truth, given = pd.read_csv(answers, index_col=0).iloc[:, 0][submission.iloc[:, 0]], submission.iloc[:, 1]
    found = {"accuracy": metrics.accuracy_score(truth, given.round())}
    return found if name == "digits" else {**found, "log_loss": metrics.log_loss(truth, given)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=TARGETS, default=list(TARGETS))
    options = parser.parse_args()
    print(f"{hardware()}\n\n| Input | Scores | Targets | Met | Time | Peak memory |\n|---|---|---|---|---|---|")
    all_met = True
    for name in options.only:
        with tempfile.TemporaryDirectory() as scratch:
            found = measure(name, options.data, Path(scratch))
        met = all(
            found[key] <= target if key in ("log_loss", "seconds") else found[key] >= target
            for key, target in TARGETS[name].items()
        )
        all_met &= met
        cost = f"{found.pop('seconds'):.0f} s | {found.pop('gigabytes'):.1f} GB"
        shown, wanted = (
            ", ".join(f"{key} {value:.4g}" for key, value in row.items()) for row in (found, TARGETS[name])
        )
        print(f"| {name} | {shown} | {wanted} | {'yes' if met else 'NO'} | {cost} |", flush=True)
    sys.exit(not all_met)


if __name__ == "__main__":
    main()
