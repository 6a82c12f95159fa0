"""Scores against the test answers. They come from scikit-learn, not from leaflight."""

from pathlib import Path

import pandas as pd
from sklearn import metrics


def read_table(path: Path) -> pd.DataFrame:
    """A table from `predict`, in which a class may be called `007` or `NA`."""
    return pd.read_csv(path, dtype={"id": str, "truth": str, "prediction": str}, keep_default_na=False)


def folder_scores(predictions: pd.DataFrame, images: list[Path]) -> dict[str, float]:
    """The accuracy of a table from `predict` on images in class folders, whose ids end in CLASS/FILE."""
    predicted = dict(zip((Path(name).parts[-2:] for name in predictions["id"]), predictions["prediction"], strict=True))
    truth = [image.parent.name for image in images]
    return {"accuracy": metrics.accuracy_score(truth, [predicted[image.parts[-2:]] for image in images])}


def leaf_scores(predictions: pd.DataFrame, answers: Path) -> dict[str, float]:
    """Mean AUC and F1 per image of a table from `predict`."""
    truth = pd.read_csv(answers, index_col="image")["labels"].str.get_dummies(" ")
    predictions = predictions.set_index("id").loc[truth.index]
    predicted = predictions["prediction"].str.get_dummies("|").reindex(columns=truth.columns, fill_value=0)
    return {
        "auc": metrics.roc_auc_score(truth, predictions["prob_" + truth.columns]),
        "f1_samples": metrics.f1_score(truth, predicted, average="samples"),
    }


def submission_scores(run: Path, source: Path, answers: Path) -> dict[str, float]:
    """The accuracy of a run's submission, and its log loss if it holds probabilities."""
    sample, submission = pd.read_csv(source / "sample_submission.csv"), pd.read_csv(run / "submission.csv")
    if list(submission) != list(sample) or not submission.iloc[:, 0].equals(sample.iloc[:, 0]):
        raise SystemExit(f"The submission for {source} does not follow its sample.")
    truth, given = pd.read_csv(answers, index_col=0).iloc[:, 0][submission.iloc[:, 0]], submission.iloc[:, 1]
    found = {"accuracy": metrics.accuracy_score(truth, given.round())}
    return {**found, "log_loss": metrics.log_loss(truth, given)} if given.dtype.kind == "f" else found


def validation_scores(run: Path) -> dict[str, float]:
    table = read_table(run / "validation.csv")
    return {"accuracy": metrics.accuracy_score(table["truth"], table["prediction"])}
