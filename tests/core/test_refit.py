"""`--refit`: the final model trains on the validation images too, and no score comes from images that it saw."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from lightning import Callback
from lightning.pytorch.callbacks import EarlyStopping
from torch.utils.data import DataLoader

import leaflight
from leaflight import ImageClassifier, ImageDataModule, LeaflightError, runs
from leaflight.data.provenance import fingerprints
from leaflight.models import checkpoint as stored
from tests import fake_data

SHORT = ["--trainer.max_epochs", 3, "--data.batch_size", 8]
QUIET = {"enable_progress_bar": False, "enable_model_summary": False, "accelerator": "cpu"}


def metrics(run):
    return json.loads((run / "metrics.json").read_text(encoding="utf-8"))


def record(folder):
    return stored.Record.of(stored.read(folder / "model.ckpt"))


def assert_same_run(first, second):
    for name in ("validation.csv", "metrics.json", "history.csv"):
        assert (first / name).read_text() == (second / name).read_text(), name
    weights = [stored.read(run / "model.ckpt")["state_dict"] for run in (first, second)]
    assert all(torch.equal(weights[0][name], weights[1][name]) for name in weights[0] if name != "_extra_state")


@pytest.fixture(scope="module")
def refitted(cli, photos, tmp_path_factory):
    run = tmp_path_factory.mktemp("refitted")
    cli("fit", "--refit", photos, "--out", run, *SHORT, "--data.test_share", 0.2)
    return run


def test_the_final_model_saw_all_but_the_test_images(refitted, photos):
    parts = ImageDataModule(photos, test_share=0.2).parts
    final, scored = record(refitted).provenance, record(refitted / "fold_0").provenance
    assert set(final.trained_on) == {*fingerprints(parts.train), *fingerprints(parts.val)}
    assert not len(final.validated_on) and set(scored.trained_on) == set(fingerprints(parts.train))
    assert runs.checkpoints(refitted) == [refitted / "model.ckpt"]
    scores = metrics(refitted)
    assert (scores["refit"]["images"], scores["refit"]["epochs"]) == (48, scores["best_epoch"])
    assert "so they cannot score it" in scores["refit"]["note"]
    assert "so they cannot score it" in (refitted / "report.html").read_text(encoding="utf-8")


def test_the_scores_are_those_of_a_run_without_it(cli, refitted, photos, tmp_path):
    cli("fit", photos, "--out", plain := tmp_path / "plain", *SHORT, "--data.test_share", 0.2)
    assert (plain / "validation.csv").read_text() == (refitted / "validation.csv").read_text()
    assert metrics(plain)["test"]["log_loss"] != metrics(refitted)["test"]["log_loss"]
    assert leaflight.compare(plain, refitted).loc["refit"].tolist() == ["False", "True"]

    cli("fit", "--ckpt_path", plain, "--out", tmp_path / "later", "--refit")
    assert_same_run(tmp_path / "later", refitted)
    cli("fit", "--ckpt_path", refitted, "--refit", "false", "--out", tmp_path / "without")
    assert metrics(tmp_path / "without") == metrics(plain)


def test_commands_never_score_it_on_its_training_images(cli, refitted, photos, tmp_path):
    cli("test", "--config", refitted / "config.yaml", "--ckpt_path", refitted, "--out", tmp_path / "test.json")
    cli("validate", photos, "--ckpt_path", refitted, "--out", tmp_path / "val.json")
    for name, scores in (("test", metrics(refitted)["test"]), ("val", metrics(refitted))):
        again = json.loads((tmp_path / f"{name}.json").read_text())
        assert again["images"] == 12 and again["log_loss"] == pytest.approx(scores["log_loss"], abs=1e-6)
    with pytest.raises(SystemExit, match="trained on the validation images too"):
        cli("validate", photos, "--ckpt_path", refitted / "model.ckpt")
    with pytest.raises(SystemExit, match="now held out for validation"):
        cli("fit", photos, "--ckpt_path", refitted / "model.ckpt", "--out", tmp_path / "on", "--data.test_share", 0.2)
    others = fake_data.class_folders(tmp_path / "others", seed=1)
    assert len(leaflight.predict_held_out(leaflight.load(refitted), ImageDataModule(others), "val")) == 60


def test_the_config_repeats_it(cli, refitted, tmp_path, capsys):
    cli("fit", "--config", refitted / "config.yaml", "--out", tmp_path)
    assert_same_run(tmp_path, refitted)
    assert metrics(refitted)["refit"]["note"] in capsys.readouterr().out


def test_it_takes_the_folds_calibration_and_writes_the_submission(cli, tmp_path):
    data, run = fake_data.plant_2020(tmp_path / "data"), tmp_path / "run"
    cli("fit", data, "--out", run, "--refit", "--folds", 2, *SHORT, "--data.sampler", "balanced")
    (final,), (fold,) = leaflight.load(run).models, leaflight.load(run / "fold_1").models
    assert final.temperature == fold.temperature != 1 and final.labels.correction == fold.labels.correction
    assert final.labels.prior_shift == fold.labels.prior_shift != ()
    assert metrics(run)["images"] == metrics(run)["refit"]["images"] == len(final.provenance.trained_on) == 52
    predicted = leaflight.load(run).predict([data / "images" / f"Test_{number}.jpg" for number in range(4)])
    submitted = pd.read_csv(run / "submission.csv")[fake_data.LEAF_2020]
    np.testing.assert_allclose(submitted, predicted.filter(like="prob_"), atol=1e-5)
    with pytest.raises(SystemExit, match="seen every labelled image"):
        cli("test", data, "--ckpt_path", run)


def test_a_given_validation_folder_joins_in_without_its_copies_of_test_images(cli, tmp_path):
    for seed, (part, count) in enumerate({"train": 12, "val": 5, "test": 4}.items()):
        fake_data.class_folders(tmp_path / "data" / part, {"red": count, "green": count}, seed=seed)
    shutil.copy(tmp_path / "data/test/red/0.png", tmp_path / "data/val/red/copy.png")
    cli("fit", tmp_path / "data", "--out", run := tmp_path / "run", "--refit", *SHORT, "--data.num_workers", 1)
    assert (metrics(run)["images"], metrics(run)["refit"]["images"], metrics(run)["test"]["images"]) == (11, 34, 8)
    assert pd.read_csv(run / "skipped.csv")["id"].tolist() == ["val/red/copy.png"]
    data = ImageDataModule(tmp_path / "data")
    assert len(leaflight.predict_held_out(leaflight.load(run), data, "test")) == 8
    train = data.for_refit().parts.train
    colours = train.pixels(range(len(train))).mean(axis=(1, 2))
    assert (train.manifest.targets[:, data.classes.index("red")] == (colours[:, 0] > colours[:, 1])).all()


class Crash(Callback):
    """Fails once, in the last epoch of the scored or the final model."""

    in_final = None

    def on_train_batch_start(self, trainer, pl_module, batch, batch_idx):
        left = trainer.max_epochs - trainer.current_epoch
        if (trainer.datamodule.is_refit, left, batch_idx) == (Crash.in_final, 1, 1):
            Crash.in_final = None
            raise KeyboardInterrupt


@pytest.mark.parametrize("in_final", [False, True], ids=["scored", "final"])
@pytest.mark.parametrize("start", ["afresh", "folds", "weights"])
def test_a_stopped_run_resumes_to_the_same_result(cli, refitted, photos, tmp_path, monkeypatch, in_final, start):
    command = ["fit", photos, "--refit", *SHORT, "--data.test_share", 0.2, f"--trainer.callbacks+={__name__}.Crash"]
    command += {"afresh": [], "folds": ["--folds", 2], "weights": ["--ckpt_path", refitted / "fold_0"]}[start]
    cli(*command, "--out", tmp_path / "unbroken")
    monkeypatch.setattr(Crash, "in_final", in_final)
    with pytest.raises(SystemExit):
        cli(*command, "--out", run := tmp_path / "run")
    with pytest.raises(LeaflightError, match="not finished"):
        leaflight.load(run)
    with pytest.raises(SystemExit, match="started with --refit"):
        cli("fit", "--ckpt_path", run, "--refit=false")
    cli("fit", "--ckpt_path", run)
    assert_same_run(run, tmp_path / "unbroken")
    assert {path.name for path in run.rglob("*.ckpt")} == {"model.ckpt", "last.ckpt"}


def fit(data, out, **options):
    model = ImageClassifier(
        data.task, data.classes, monitor=options.pop("monitor", None), mode=options.pop("mode", None)
    )
    return leaflight.fit(model, data, out, refit=True, **{"max_epochs": 2, **QUIET, **options})


def test_early_stopping_sets_its_epochs(photos, tmp_path):
    stopping = EarlyStopping("val_loss", mode="max", patience=2)
    data = ImageDataModule(photos, batch_size=8)
    scores = fit(data, tmp_path, max_epochs=9, callbacks=[stopping], monitor="val_loss", mode="max").scores
    assert scores["refit"]["epochs"] == scores["best_epoch"] == len(pd.read_csv(tmp_path / "history.csv"))
    assert scores["best_epoch"] < scores["epochs"] < 9


def test_a_plateau_scheduler_cannot_follow_validation(cli, photos, tmp_path):
    command = ["fit", photos, "--out", tmp_path, "--refit", *SHORT, "--optimizer", "Adam"]
    command += ["--lr_scheduler", "ReduceLROnPlateau", "--lr_scheduler.monitor"]
    with pytest.raises(SystemExit, match="no scheduler can follow val_loss"):
        cli(*command, "val_loss")
    assert not list(tmp_path.rglob("*.ckpt"))
    cli(*command, "train_loss")
    assert metrics(tmp_path)["refit"]["images"] == 60


class OwnHooks(ImageDataModule):
    def setup(self, stage=None):
        super().setup(stage)
        self.rows = self.dataset(self.parts.train)

    def train_dataloader(self):
        return DataLoader(self.rows, batch_size=8, shuffle=True)

    def on_after_batch_transfer(self, batch, dataloader_idx):
        x, y = batch
        return (x + 0.01 * torch.randn_like(x) if self.trainer.training else x), y


class Swapped(ImageDataModule):
    def on_after_batch_transfer(self, batch, dataloader_idx):
        return batch[0].roll(1, dims=1), batch[1]


class FixedRows(OwnHooks):
    def train_dataloader(self):
        return DataLoader(self.dataset(self.pool.main.take(range(0, 60, 2))), batch_size=8)


def test_a_subclass_keeps_its_hooks_or_is_refused(photos, tmp_path):
    assert fit(OwnHooks(photos), tmp_path / "own").scores["refit"]["images"] == 60
    assert set(leaflight.load(tmp_path / "own").predict(photos / "red")["prediction"]) == {"red"}

    fit(Swapped(photos, batch_size=8), tmp_path / "swapped")
    assert set(leaflight.load(tmp_path / "swapped", data=Swapped()).predict(photos / "red")["prediction"]) == {"red"}
    with pytest.raises(LeaflightError, match="own on_after_batch_transfer"):
        leaflight.load(tmp_path / "swapped").predict(photos)

    with pytest.raises(LeaflightError, match="FixedRows would not train on them"):
        fit(FixedRows(photos), tmp_path / "fixed")
    assert not list((tmp_path / "fixed").rglob("*.ckpt"))
