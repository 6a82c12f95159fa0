import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, softmax
from sklearn import metrics

from leaflight.errors import LeaflightError
from leaflight.evaluation.calibration import Calibration, cross_fit
from leaflight.evaluation.predictions import Predictions
from leaflight.evaluation.scores import confusion, headlines, score
from leaflight.evaluation.submission import fill_submission
from leaflight.evaluation.uncertainty import score_with_uncertainty
from leaflight.labels import LabelSpace

TASKS = ["binary", "multiclass", "multilabel"]
BOTH = {"temperature": True, "thresholds": True}


def predictions_of(labels, probabilities, truth=None):
    probabilities = np.asarray(probabilities, np.float32)
    ids = [str(row) for row in range(len(probabilities))]
    return Predictions(labels, ids, probabilities, labels.decide(probabilities), truth)


def simulated(task, rows=80, seed=0, sharpness=1.0, bias=0.0, shuffled=False):
    """Truth is drawn from the probabilities, so that they are calibrated until `sharpness` or `bias` spoils them."""
    random = np.random.default_rng(seed)
    labels = LabelSpace(task, ("a", "b") if task == "binary" else ("a", "b", "c", "d"))
    logits = random.normal(0, 2, (rows, len(labels.classes))).round(1)
    if labels.exclusive:
        truth, probabilities = random.multinomial(1, softmax(logits, axis=1)) > 0, softmax(logits * sharpness, axis=1)
    else:
        truth, probabilities = random.random(logits.shape) < expit(logits), expit(logits * sharpness + bias)
    return predictions_of(labels, probabilities, random.permutation(truth) if shuffled else truth)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(task=st.sampled_from(TASKS), seed=st.integers(0, 10_000))
def test_scores_equal_scikit_learns(task, seed):
    found = simulated(task, seed=seed)
    truth, decisions, probabilities = found.truth, found.decisions, found.probabilities
    expected = {
        "accuracy": metrics.accuracy_score(truth, decisions),
        "auc": metrics.roc_auc_score(truth, probabilities),
        "f1_macro": metrics.f1_score(truth, decisions, average="macro"),
    }
    if task == "multilabel":
        expected["f1_samples"] = metrics.f1_score(truth, decisions, average="samples", zero_division=0)
        expected["log_loss"] = metrics.log_loss(truth.ravel(), probabilities.ravel())
        matrix = metrics.multilabel_confusion_matrix(truth, decisions)
    else:
        expected["log_loss"] = metrics.log_loss(truth.argmax(axis=1), probabilities)
        matrix = metrics.confusion_matrix(truth.argmax(axis=1), decisions.argmax(axis=1))
    assert headlines(score(found)) == pytest.approx(expected, abs=1e-5)
    assert (confusion(found) == matrix).all()


@pytest.mark.parametrize("task", ["multiclass", "multilabel"])
def test_an_absent_class_drags_no_mean(task):
    truth = np.eye(3, dtype=bool)[[0, 2, 0, 2]]
    scores = score_with_uncertainty(predictions_of(LabelSpace(task, ("a", "b", "c")), truth * 0.85 + 0.05, truth))
    assert scores["auc"] == scores["f1_macro"] == 1
    assert scores["per_class"]["b"]["auc"] is None
    assert scores["intervals"]["accuracy"] == pytest.approx((0.51, 1), abs=0.01)  # Four right answers prove little.


@pytest.mark.parametrize("allow_empty", [False, True])
def test_a_multilabel_prediction_is_empty_only_if_a_training_image_was(allow_empty):
    labels = LabelSpace("multilabel", ("a", "b"), allow_empty)
    assert labels.decode(labels.decide(np.array([[0.1, 0.3], [0.6, 0.9]]))) == ["" if allow_empty else "b", "a|b"]


@pytest.mark.parametrize("task", TASKS)
def test_calibration_undoes_overconfidence(task):
    raw = simulated(task, rows=2000, sharpness=2)
    assert Calibration.fit(raw, **BOTH).temperature == pytest.approx(2, rel=0.2)
    assert score(cross_fit(raw, **BOTH))["log_loss"] < score(raw)["log_loss"] - 0.03


def test_thresholds_correct_a_shy_model():
    raw = simulated("multilabel", rows=2000, bias=-1.5)
    tuned = cross_fit(raw, temperature=False, thresholds=True)
    assert score(tuned)["f1_samples"] > score(raw)["f1_samples"] + 0.03


@pytest.mark.parametrize("task", TASKS)
def test_calibration_leaves_small_and_separated_sets_alone(task):
    small = simulated(task, rows=9, sharpness=3)
    large = simulated(task, rows=500, sharpness=40)
    for raw in (small, predictions_of(large.labels, large.probabilities, large.decisions)):
        fitted = Calibration.fit(raw, **BOTH)
        assert fitted.temperature == 1 and (fitted.thresholds == 0.5).all()


@pytest.mark.parametrize("rows", [30, 400, 4000])
def test_a_timid_model_without_mistakes_is_sharpened_only_as_far_as_the_rows_can_vouch(rows):
    labels, truth = LabelSpace("multiclass", tuple("abcd")), np.eye(4, dtype=bool)[np.arange(rows) % 4]
    raw = predictions_of(labels, 0.025 + 0.9 * truth, truth)
    doubt = (1 - Calibration.fit(raw, **BOTH).apply(raw).probabilities.max(axis=1)).sum()
    assert doubt == pytest.approx(0.075 * rows) if rows == 30 else 10 <= doubt < 20


def test_no_row_is_calibrated_with_its_own_truth():
    raw = simulated("multilabel", rows=600, sharpness=2)
    folds = np.arange(600) % 3
    results = []
    for truth in (raw.truth, np.where(folds[:, None] == 0, ~raw.truth, raw.truth)):
        results.append(
            cross_fit(Predictions(raw.labels, raw.ids, raw.probabilities, raw.decisions, truth, folds), **BOTH)
        )
    same = (results[0].probabilities == results[1].probabilities).all(axis=1)
    assert same[folds == 0].all() and not same[folds != 0].all()


def test_tuning_finds_nothing_in_shuffled_labels():
    tuned = cross_fit(simulated("multilabel", rows=1500, shuffled=True), **BOTH)
    chance = predictions_of(tuned.labels, tuned.probabilities, np.roll(tuned.truth, 1, axis=0))
    chance.decisions[:] = tuned.decisions
    assert score(tuned)["auc"] == pytest.approx(0.5, abs=0.03)
    assert score(tuned)["f1_samples"] == pytest.approx(score(chance)["f1_samples"], abs=0.03)


@pytest.mark.parametrize(
    ("task", "classes", "sample", "expected"),
    [
        ("binary", ("cat", "dog"), {"label": "0.5"}, {"label": ["0.25", "0.875"]}),
        ("binary", ("cat", "dog"), {"label": "0"}, {"label": ["0", "1"]}),
        ("binary", ("cat", "dog"), {"label": "cat"}, {"label": ["cat", "dog"]}),
        ("multiclass", ("3", "7"), {"Label": "0"}, {"Label": ["3", "7"]}),
        ("multiclass", ("a", "b"), {"B": "0", "a": "0"}, {"B": ["0.25", "0.875"], "a": ["0.75", "0.125"]}),
        ("multilabel", ("a", "b"), {"labels": "a"}, {"labels": ["a", "b"]}),
    ],
)
def test_a_submission_takes_the_form_and_order_of_its_sample(task, classes, sample, expected):
    found = predictions_of(LabelSpace(task, classes), [[0.125, 0.875], [0.75, 0.25]])
    filled = fill_submission(pd.DataFrame({"id": ["1", "0"], **sample}), found)
    assert list(filled) == ["id", *sample]
    assert filled.to_dict("list") == {"id": ["1", "0"], **expected}


def test_a_sample_with_other_columns_is_refused():
    with pytest.raises(LeaflightError, match="neither one label column"):
        fill_submission(pd.DataFrame({"id": ["0"], "x": "0", "y": "0"}), simulated("binary"))
