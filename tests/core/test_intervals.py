import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

import leaflight
from benchmarks.intervals import CASES, PATIENTS, Case, simulate
from leaflight import runs
from leaflight.cli.display import print_scores
from leaflight.errors import LeaflightError
from leaflight.evaluation.calibration import cross_fit
from leaflight.evaluation.influence import influences
from leaflight.evaluation.run_files import write_scores
from leaflight.evaluation.scores import headlines, score
from leaflight.evaluation.uncertainty import intervals, noise_margins, score_with_uncertainty
from leaflight.report.run import write_run_report
from leaflight.tracking.panels import score_panels
from tests.fake_data import save

HARD_CASES = [
    *("20 patients of 10", "20 patients, all right or all wrong", "20 patients of unequal sizes", "5 patients of 40"),
    *("2 of 200 positive", "10 of 200 positive", "5 of 200 positive, AUC 0.994", "100 images, seldom a mistake"),
    "20 patients, 4 labels",
]


def drawn(case, seed=0):
    found = case.draw(np.random.default_rng(seed))
    return replace(found, ids=[f"{row}.png" for row in range(len(found))], folds=np.zeros(len(found), int))


def as_run(folder, found):
    write_scores(folder, {**score_with_uncertainty(found), "task": found.labels.task}, found)
    (folder / runs.CONFIG).write_text("folds: 1")
    runs.mark(folder, folds=1, finished=True)
    return folder


def report_of(found, tmp_path):
    scores = {**score_with_uncertainty(found), "best_epoch": 1, "epochs": 1, "monitor": "val_loss"}
    scores["test"] = score_with_uncertainty(found)
    write_run_report(tmp_path / "report.html", scores, found, None, [pd.DataFrame({"epoch": [1]})], [], [], {})
    return (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("title", HARD_CASES)
def test_intervals_hold_the_true_score(title):
    assert simulate(CASES[title], 150, cells=200_000)["cover"].min() >= 0.92


def test_intervals_of_ordinary_data_are_about_as_narrow_as_a_bootstraps():
    widths = simulate(CASES["800 images, 2 classes"], 10, with_bootstrap=True, cells=0)["width"]
    assert (widths["leaflight"] / widths["bootstrap"]).between(0.95, 1.2).all()


@pytest.mark.parametrize("title", ["20 patients of 10", "200 images, 5 classes", "300 images, 6 rare labels"])
def test_intervals_are_built_around_the_reported_scores(title):
    found = drawn(CASES[title])
    values = {name: each.value for name, each in influences(found).items()}
    assert values == pytest.approx(headlines(score(found)), abs=1e-5)


def test_the_f1_of_many_small_classes_and_that_of_large_ones_lie_in_its_interval():
    case = CASES["300 classes of 1"]
    found = drawn(case)
    low, high = intervals(found)["f1_macro"]
    assert low < score(found)["f1_macro"] < case.true_scores()["f1_macro"] < high < low + 0.25


@pytest.mark.parametrize("groups", [0, 30])
def test_no_mistakes_claim_no_certainty(groups):
    found = drawn(Case((15, 15), 9, multilabel_groups=groups))
    scores = score_with_uncertainty(replace(found, probabilities=found.truth.astype(np.float32)))
    assert scores["accuracy"] == scores["auc"] == scores["f1_macro"] == 1
    assert all(scores["intervals"][name][0] < 0.95 for name in ("accuracy", "auc", "f1_macro"))
    assert scores["intervals"]["log_loss"][1] > 0.1


def test_unrelated_images_keep_wilsons_interval_and_write_no_groups(tmp_path):
    found = drawn(CASES["200 images, 5 classes"])
    scores = score_with_uncertainty(found)
    wilson = binomtest(round(scores["accuracy"] * 200), 200).proportion_ci(method="wilson")
    assert scores["intervals"]["accuracy"] == pytest.approx(tuple(wilson))
    assert scores == score_with_uncertainty(replace(found, groups=None)) and "groups" not in scores
    assert not (as_run(tmp_path, found) / runs.GROUPS).exists()


def test_copies_do_not_narrow_an_interval():
    single = drawn(Case((30, 30), 1.2))
    once, copied = intervals(single), intervals(single.take(np.arange(60).repeat(5)))
    assert copied["accuracy"] == pytest.approx(once.pop("accuracy"), abs=0.02)
    np.testing.assert_allclose([copied[name] for name in once], list(once.values()), atol=0.005)


def test_one_positive_gives_no_interval_for_auc():
    found = intervals(drawn(CASES["1 of 200 positive"]))
    assert found["auc"] is None and found["accuracy"]


@pytest.mark.parametrize("counts", [(1, 0), (1, 1)])
def test_one_or_two_groups_give_no_interval_and_every_reader_copes(counts, tmp_path, capsys):
    found = drawn(replace(PATIENTS, counts=(1, 1)))
    found = cross_fit(found.take(np.arange(10 * sum(counts))), temperature=True, thresholds=False)
    scores = score_with_uncertainty(found)
    assert set(scores["intervals"].values()) == {None} and scores["groups"] == sum(counts)
    print_scores("Test", scores)
    assert "too few for an interval" in capsys.readouterr().out
    assert "too few groups for an interval" in report_of(found, tmp_path)
    assert not any("interval" in name for name in score_panels(scores))
    run = as_run(tmp_path / "run", found)
    assert "too few to judge" in leaflight.compare(run, run).iloc[:, 1]["accuracy against the first"]


def test_groups_that_were_trained_on_are_counted_and_the_rest_scored(tmp_path, capsys):
    found = drawn(PATIENTS)
    found = replace(found, trained_groups=found.groups % 4 > 0)
    scores = json.loads(json.dumps(score_with_uncertainty(found)))
    expected = (found.decisions == found.truth)[~found.trained_groups].mean()
    unseen = scores["unseen_groups"]
    assert (scores["images_in_trained_groups"], unseen["images"], unseen["groups"]) == (150, 50, 5)
    assert unseen["accuracy"] == score_panels(scores)["final_unseen_groups/accuracy"] == pytest.approx(expected)
    print_scores("Test", scores)
    printed, report = capsys.readouterr().out, report_of(found, tmp_path)
    assert "150 of the 200 images share a group" in printed and "unseen groups only, 50 images in 5 groups" in printed
    assert f"accuracy is {expected:.1%}" in report and "200 test images share" in report
    assert "not trained on" not in report


def test_an_ensemble_was_trained_on_the_groups_of_all_its_folds():
    found = drawn(PATIENTS)
    folds = [replace(found, trained_groups=found.groups == fold) for fold in range(2)]
    assert score_with_uncertainty(found.blend(folds))["images_in_trained_groups"] == 20


def test_it_is_said_when_no_group_is_unseen(tmp_path):
    found = replace(drawn(PATIENTS), trained_groups=np.ones(200, bool))
    assert score_with_uncertainty(found)["unseen_groups"] is None
    assert "no unseen groups" in report_of(found, tmp_path)


@pytest.mark.parametrize("title", ["20 patients of 10", "5 patients of 40", "5 of 200 positive"])
def test_equally_good_models_seldom_differ_beyond_noise(title):
    alarms = []
    for seed in range(150):
        first, second = drawn(CASES[title], 2 * seed), drawn(CASES[title], 2 * seed + 1)
        before, after = influences(first), influences(second)
        margins = noise_margins(first, second)
        alarms.append([abs(after[name].value - before[name].value) > margins[name] for name in margins])
    assert np.mean(alarms, axis=0).max() <= 0.08


def test_compare_judges_by_the_groups_of_either_run(tmp_path):
    first = drawn(replace(PATIENTS, skill=9))
    flipped = np.isin(first.groups, [0, 19])[:, None]
    worse = replace(first, decisions=first.decisions ^ flipped)
    plain = as_run(tmp_path / "plain", replace(first, groups=None))

    def judgement(name, found):
        return leaflight.compare(plain, as_run(tmp_path / name, found)).iloc[:, 1]["accuracy against the first"]

    assert judgement("images", replace(worse, groups=None)) == "-0.1000 (worse, beyond noise)"
    assert judgement("patients", worse) == "-0.1000 (within noise)"
    (tmp_path / "patients" / runs.GROUPS).write_text("id,group\n0.png,a\n")
    with pytest.raises(LeaflightError, match=r"groups\.csv does not give a group for each row"):
        leaflight.compare(plain, tmp_path / "patients")


def test_no_image_is_calibrated_with_the_truth_of_its_group():
    raw = drawn(replace(PATIENTS, counts=(100, 100), size=4))
    raw = replace(raw, probabilities=raw.probabilities**4 / (raw.probabilities**4).sum(axis=1, keepdims=True))
    own = raw.groups == 0
    swapped = replace(raw, targets=raw.truth ^ own[:, None])
    labels = replace(raw.labels, prior_shift=(0.0, 1.0))
    first, second = (
        cross_fit(replace(each, labels=labels), temperature=True, thresholds=False) for each in (raw, swapped)
    )
    same = (first.probabilities == second.probabilities).all(axis=1)
    assert same[own].all() and not same.all()


def test_a_run_its_validation_and_baselines_all_score_by_patient(cli, tmp_path, capsys):
    """The data's own split shares 8 of the validation set's 12 patients with training."""
    random, data = np.random.default_rng(0), tmp_path / "data"
    rows = [("train", patient, shot) for patient in range(20) for shot in range(3)]
    rows += [("val", patient, shot) for patient in range(12, 24) for shot in (3, 4)]
    for _, patient, shot in rows:
        save(data / f"{patient}x{shot}.png", [patient % 2], random)
    table = [(f"{patient}x{shot}.png", "ab"[patient % 2], f"P{patient}", part) for part, patient, shot in rows]
    pd.DataFrame(table, columns=["image", "label", "patient_id", "split"]).to_csv(data / "labels.csv", index=False)
    cli("fit", data, "--out", tmp_path / "run", "--trainer.max_epochs", 1)
    assert "16 of the 24 images share a group" in capsys.readouterr().out
    cli("validate", data, "--ckpt_path", tmp_path / "run", "--out", tmp_path / "scores.json")
    cli("baseline", data, "--out", tmp_path / "baselines")
    for path in ("run/metrics.json", "scores.json", "baselines/majority/metrics.json"):
        scores = json.loads((tmp_path / path).read_text())
        assert (scores["groups"], scores["images_in_trained_groups"], scores["unseen_groups"]["groups"]) == (12, 16, 4)
    assert "unseen_groups_accuracy" in pd.read_csv(tmp_path / "baselines" / "baselines.csv")
    compared = leaflight.compare(tmp_path / "run", tmp_path / "baselines" / "majority")
    assert compared.iloc[:, 1]["groups shared with the first"] == "12"
