"""What a finished run holds, and what can be done with it, for every task."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from PIL import Image
from sklearn import metrics

import leaflight
from leaflight.spreadsheet import read_csv
from tests.browser import open_in_browser


def scores_of(run):
    return json.loads((run / "metrics.json").read_text())


def test_metrics_can_be_recomputed_from_the_validation_file(trained):
    task, _, run = trained
    scores, table = scores_of(run), read_csv(run / "validation.csv")
    classes = list(scores["per_class"])
    assert list(table) == ["id", "fold", "truth", "prediction", *(f"prob_{name}" for name in classes)]
    truth, predicted = (
        table[column].str.get_dummies("|").reindex(columns=classes, fill_value=0).to_numpy()
        for column in ("truth", "prediction")
    )
    probabilities = table.iloc[:, 4:].astype(float).to_numpy()
    assert scores["accuracy"] == pytest.approx(metrics.accuracy_score(truth, predicted))
    assert scores["auc"] == pytest.approx(metrics.roc_auc_score(truth, probabilities), abs=1e-6)
    assert scores["f1_macro"] == pytest.approx(metrics.f1_score(truth, predicted, average="macro"))
    assert ("f1_samples" in scores) == (task == "multilabel")
    assert scores["auc"] > 0.95


def test_the_submission_follows_the_sample_and_is_right(trained):
    task, data, run = trained
    sample, submission = pd.read_csv(data / "sample_submission.csv"), pd.read_csv(run / "submission.csv")
    assert list(submission) == list(sample) and submission.iloc[:, 0].equals(sample.iloc[:, 0])
    if task == "binary":
        assert (submission["label"].round() == submission["id"] % 2).all()
    elif task == "multiclass":
        assert submission.iloc[:, 1:].to_numpy().argmax(axis=1).tolist() == [0, 1, 2, 3]
    else:
        assert submission["labels"][[2, 6]].tolist() == ["healthy", "frog_eye_leaf_spot scab"]


def test_raw_files_predict_as_their_cached_pixels_did(trained, cli, tmp_path):
    _, data, run = trained
    held_out = read_csv(run / "validation.csv")
    cli("predict", data, "--ckpt_path", run / "model.ckpt", "--out", tmp_path / "all.csv")
    table = read_csv(tmp_path / "all.csv")
    columns = list(held_out.columns[4:])
    assert list(table) == ["id", "prediction", *columns, "error"]
    rows = [table.index[table["id"].str.removesuffix(".jpg").str.endswith(f"/{name}")][0] for name in stems(held_out)]
    np.testing.assert_allclose(table.loc[rows, columns].astype(float), held_out[columns].astype(float), atol=1e-4)


def stems(table):
    return table["id"].str.removesuffix(".jpg").str.split("/").str[-1]


def test_validate_repeats_the_runs_scores_whatever_the_seed(trained, cli, tmp_path):
    _, data, run = trained
    cli("validate", data, "--ckpt_path", run, "--seed_everything", 99, "--out", tmp_path / "scores.json")
    again = json.loads((tmp_path / "scores.json").read_text())
    for name in ("images", "accuracy", "log_loss"):
        assert again[name] == pytest.approx(scores_of(run)[name], abs=1e-6)


def test_test_refuses_images_that_the_run_has_seen(trained, cli):
    _, data, run = trained
    with pytest.raises(SystemExit, match="seen every labelled image"):
        cli("test", data, "--ckpt_path", run)


def test_the_config_repeats_the_run(trained, cli, tmp_path):
    _, _, run = trained
    config = yaml.safe_load((run / "config.yaml").read_text())
    assert config["model"]["init_args"]["backbone"] == "small_cnn" and config["model"]["init_args"]["lr"] > 0
    assert config["data"]["init_args"]["image_size"] == 16
    cli("fit", "--config", run / "config.yaml", "--out", tmp_path / "again")
    assert (tmp_path / "again/validation.csv").read_text() == (run / "validation.csv").read_text()


def test_decoded_images_with_labels_are_predicted_with_their_truth(trained):
    _, data, run = trained
    predictions = leaflight.load(run).predict_set(leaflight.ImageDataModule(data).parts.val)
    assert leaflight.score(predictions)["auc"] == pytest.approx(scores_of(run)["auc"])


def test_paths_pictures_and_arrays_predict_alike(trained):
    _, data, run = trained
    path = next(data.rglob("*.jpg"))
    predictor, picture = leaflight.load(run), Image.open(path)
    forms = [path, [str(path)], picture, np.array(picture), np.array(picture)[None], [picture]]
    found = [predictor.predict(form).filter(like="prob_").to_numpy() for form in forms]
    np.testing.assert_allclose(np.concatenate(found), np.concatenate(found[:1] * len(forms)), atol=1e-6)


def test_predict_gives_an_unreadable_image_its_error_and_exits_1(trained, cli, tmp_path):
    _, data, run = trained
    (tmp_path / "new/deep").mkdir(parents=True)
    shutil.copy(next(data.rglob("*.jpg")), tmp_path / "new/deep/good.jpg")
    (tmp_path / "new/=bad.jpg").write_bytes(b"not a picture")
    with pytest.raises(SystemExit, match=r"=bad\.jpg"):
        cli(
            "predict",
            tmp_path / "new",
            "--ckpt_path",
            run,
            "--out",
            tmp_path / "p.csv",
            "--heat_maps",
            tmp_path / "maps",
        )
    table = read_csv(tmp_path / "p.csv").set_index("id")
    assert table.loc["=bad.jpg", "error"] and not table.loc["=bad.jpg", "prediction"]
    assert table.loc["deep/good.jpg", "prediction"] and not table.loc["deep/good.jpg", "error"]
    assert "\n=bad" not in (tmp_path / "p.csv").read_text()
    assert Image.open(tmp_path / "maps/deep%2Fgood.jpg.png").size == (32, 16)


def test_checkpoints_load_weights_only_and_through_lightning(trained):
    _, _, run = trained
    torch.load(run / "last.ckpt", weights_only=True)
    model = leaflight.ImageClassifier.load_from_checkpoint(run / "model.ckpt", map_location="cpu", weights_only=True)
    images = torch.randint(256, (3, 3, 16, 16), dtype=torch.uint8)
    torch.testing.assert_close(model.eval().probabilities(images), leaflight.load(run).cpu()(images))


def test_the_report_opens_in_a_browser(trained):
    _, _, run = trained
    page = open_in_browser(run / "report.html")
    assert "not trained on" in page and page.count("<svg") == 7
    assert all(name in page for name in scores_of(run)["per_class"])
    assert "http://" not in page and "https://" not in page
