import json

import numpy as np
import pandas as pd
import pytest
import timm
from sklearn.metrics import f1_score

import leaflight
from leaflight import ImageDataModule
from leaflight.analysis.baselines import estimators
from leaflight.labels import LabelSpace
from tests import fake_data
from tests.browser import open_in_browser
from tests.doc_blocks import blocks

SIMPLE = {"majority"} | {
    f"{model}_{features}"
    for model in ("logistic", "kmeans")
    for features in ("mean_pixel", "channel_means", "all_pixels")
}


def test_baselines_have_the_split_and_the_files_of_a_run(trained, cli, tmp_path):
    task, data, run = trained
    cli("baseline", data, "--out", tmp_path)

    table, of_run = pd.read_csv(tmp_path / "baselines.csv", index_col="baseline"), pd.read_csv(run / "validation.csv")
    ranked = table["f1_samples" if task == "multilabel" else "accuracy"]
    assert set(table.index) == SIMPLE
    assert ranked.is_monotonic_decreasing
    assert ranked["logistic_all_pixels"] > 0.9 > 0.6 > ranked["majority"]
    for name in SIMPLE:
        rows = pd.read_csv(tmp_path / name / "validation.csv")
        scores = json.loads((tmp_path / name / "metrics.json").read_text())
        assert list(rows) == list(of_run)
        assert rows[["id", "fold", "truth"]].equals(of_run[["id", "fold", "truth"]])
        truth = rows["truth"].str.get_dummies()
        predicted = rows["prediction"].str.get_dummies().reindex(columns=truth.columns, fill_value=0)
        assert scores["f1_macro"] == pytest.approx(f1_score(truth, predicted, average="macro"))
    shared = leaflight.compare(run, tmp_path / "majority").loc["images shared with the first"]
    assert shared.iloc[1].split(":")[0] == str(len(of_run))


def test_clusters_are_matched_to_classes_and_the_majority_is_the_commonest(uneven):
    results = leaflight.baseline(uneven()).results
    assert results["kmeans_channel_means"].scores["accuracy"] == 1
    assert results["majority"].scores["accuracy"] == pytest.approx(8 / 14)
    np.testing.assert_allclose(results["majority"].validation.probabilities[0], [32 / 56, 16 / 56, 8 / 56])


@pytest.mark.parametrize("sampler", [None, "smote"])
def test_held_out_images_shape_no_model(sampler):
    pixels, labels = np.random.default_rng(0).integers(0, 100, (60, 8, 8, 3), np.uint8), ["a"] * 45 + ["b"] * 15
    options = {"sampler": sampler, "group_duplicates": False}
    before = leaflight.baseline(ImageDataModule(pixels, labels, **options)).results
    # Every validation image but the first is changed, so the first's prediction must stay.
    pixels[[int(image_id) - 1 for image_id in before["majority"].validation.ids[1:]]] += 150
    after = leaflight.baseline(ImageDataModule(pixels, labels, **options)).results
    for name in SIMPLE:
        old, new = (results[name].validation.probabilities for results in (before, after))
        np.testing.assert_allclose(old[0], new[0], atol=1e-6)
        assert not (name.startswith("logistic") and np.allclose(old, new))


@pytest.mark.parametrize("sampler", ["oversample", "smote"])
def test_the_sampler_resamples_training_rows(uneven, sampler):
    # The classes are equally bright, so the mean pixel leaves only their shares to learn.
    plain, even = (leaflight.baseline(uneven("binary", sampler=name)).results for name in (None, sampler))
    assert plain["logistic_mean_pixel"].validation.probabilities[:, 1].mean() < 0.25
    assert even["logistic_mean_pixel"].validation.probabilities[:, 1].mean() > 0.35
    assert list(even["majority"].validation.ids) == list(plain["majority"].validation.ids)


def test_folds_hold_out_each_image_once_beside_a_test_share(uneven):
    data = uneven(test_share=0.2)
    result = leaflight.baseline(data, folds=2).results["logistic_channel_means"]
    held_out = [data.for_fold(fold, 2).parts.val.manifest.ids for fold in range(2)]
    assert list(result.validation.ids) == [*held_out[0], *held_out[1]]
    assert result.scores["accuracy"] == result.scores["test"]["accuracy"] == 1


def test_a_given_validation_folder_is_scored(tmp_path):
    fake_data.class_folders(tmp_path / "train")
    fake_data.class_folders(tmp_path / "val", {"red": 2, "green": 3, "blue": 4}, seed=1)
    scores = leaflight.baseline(tmp_path).results["logistic_channel_means"].scores
    assert (scores["images"], scores["accuracy"]) == (9, 1)


@pytest.mark.parametrize("task", ["multiclass", "multilabel"])
@pytest.mark.parametrize("fit", [estimators.logistic, estimators.kmeans])
def test_a_class_without_training_rows_keeps_its_column(task, fit):
    features, targets = np.repeat([[-1.0], [1.0]], 5, axis=0), np.eye(3, dtype=bool)[[0] * 5 + [2] * 5]
    probabilities, decisions = fit(features, targets, LabelSpace(task, ("a", "b", "c")), 0)(features)
    assert not probabilities[:, 1].any()
    np.testing.assert_array_equal(decisions, targets)


def test_pretrained_rows_appear_only_with_published_weights(uneven, monkeypatch):
    asked, create = [], timm.create_model

    def create_offline(name, pretrained, **options):
        asked.append((name, pretrained))
        return create("test_resnet", pretrained=False, **options)

    monkeypatch.setattr(timm, "create_model", create_offline)
    photos = uneven(image_size=72)
    assert set(leaflight.baseline(photos, pretrained=False).results) == SIMPLE
    assert "small_cnn has no published weights" in leaflight.baseline(photos, backbone="small_cnn").note
    assert not asked
    results = leaflight.baseline(photos).results
    assert asked == [("convnext_tiny.fb_in22k", True)]
    assert set(results) - SIMPLE == {"logistic_pretrained", "kmeans_pretrained"}
    assert results["logistic_pretrained"].scores["accuracy"] == 1


def test_nothing_is_overwritten_or_written_into_the_data(photos, cli, tmp_path):
    (tmp_path / "report.html").write_text("mine")
    for out, message in ((tmp_path, "already holds files"), (photos / "baselines", "inside the data")):
        with pytest.raises(SystemExit, match=message):
            cli("baseline", photos, "--out", out)
    assert (tmp_path / "report.html").read_text() == "mine"


def test_the_report_opens_in_a_browser_with_names_as_text(cli, tmp_path):
    data = fake_data.class_folders(tmp_path / "data", {"a&lt;b": 10, "plain": 10})
    cli("baseline", data, "--out", tmp_path / "out")
    page = open_in_browser(tmp_path / "out" / "report.html")
    assert page.count('aria-label="Predicted probabilities"') == page.count('class="matrix"') == len(SIMPLE)
    assert "<th>a&amp;lt;b</th>" in page


def test_a_runs_config_gives_its_split(photos, cli, tmp_path):
    split = ["--seed_everything", 3, "--data.val_share", 0.3]
    smote = ["--data.sampler", "smote", "--data.sampler_options.neighbours", 2]
    cli("fit", photos, "--out", tmp_path / "run", "--trainer.max_epochs", 1, "--model.backbone", "mlp", *split, *smote)
    cli("baseline", "--config", tmp_path / "run" / "config.yaml", "--out", tmp_path / "out")
    of_run, of_baseline = (pd.read_csv(tmp_path / folder / "validation.csv") for folder in ("run", "out/majority"))
    assert of_baseline["id"].equals(of_run["id"])


def test_the_guides_code_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fake_data.class_folders(tmp_path / "photos")
    exec(*blocks("baselines.md"), {})
    assert set(pd.read_csv("baselines/baselines.csv")["baseline"]) == SIMPLE
