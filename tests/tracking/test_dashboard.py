import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import wandb
from lightning import Callback, Trainer
from lightning.pytorch.loggers import WandbLogger
from sklearn.metrics import auc, roc_auc_score
from torch.utils.data import DataLoader, TensorDataset

import leaflight
from leaflight import ImageClassifier, ImageDataModule, RunFolder
from leaflight.evaluation.predictions import Predictions
from leaflight.evaluation.scores import score
from leaflight.labels import LabelSpace
from leaflight.tracking import Dashboard, panels
from tests import fake_data
from tests.tracking.recorded import recorded_runs


class StopOnce(Callback):
    """Interrupts the second epoch of the second fold, the first time that it comes."""

    def on_train_epoch_start(self, trainer, pl_module):
        if (trainer.datamodule.fold, trainer.current_epoch) == (1, 1) and not Path("stopped").exists():
            Path("stopped").touch()
            raise SystemExit(143)


def downloaded(run):
    (files,) = run.models
    for name, path in files.items():
        Path("download", name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, Path("download", name))
    return leaflight.load("download")


def test_the_command_logs_what_the_run_folder_holds(cli):
    cli("fit", fake_data.plant_2021(Path("data")), "--out", "run", "--wandb", "leaves", "--trainer.max_epochs", 2)
    (run,) = recorded_runs("run")
    scores, validation = json.loads(Path("run/metrics.json").read_text()), pd.read_csv("run/validation.csv")
    assert (run.project, run.name, run.exit_code, wandb.run) == ("leaves", "run", 0, None)
    assert (run.config["backbone"], run.config["data"]["batch_size"]) == ("small_cnn", 32)
    assert run.series("val_loss") == pytest.approx(pd.read_csv("run/history.csv")["val_loss"].tolist())
    assert max(run.series("lr")) == run.config["lr"]
    assert [speed > 1 for speed in run.series("images_per_second")] == [True, True]
    assert run.series("final/f1_samples") == [scores["f1_samples"]]

    aucs = {name: row["auc"] for name, row in scores["per_class"].items()}
    assert dict(run.table("auc_by_label_table").to_numpy()) == aucs
    areas = {name: auc(curve["fpr"], curve["tpr"]) for name, curve in run.table("roc_table").groupby("class")}
    assert areas == pytest.approx(aucs, abs=1e-6)
    assert set(run.table("precision_recall_table")["class"]) == set(aucs)
    cells = run.table("confusion_table").groupby("Actual")["nPredictions"].sum()
    assert cells["rust: present"] == scores["per_class"]["rust"]["support"]
    mistakes = run.table("mistakes")
    assert set(mistakes["id"]) == set(validation.query("truth != prediction")["id"]) != set()
    assert {"image", "heat_map"} < set(mistakes)
    assert downloaded(run).predict("photos/red").equals(leaflight.load("run").predict("photos/red"))
    assert list(Path("run/logs").rglob("metrics.csv"))


def test_folds_are_grouped_under_a_summary_and_resume_their_runs(cli):
    options = ["--folds", 2, "--wandb", "leaves", "--trainer.max_epochs", 2]
    with pytest.raises(SystemExit):
        cli("fit", "photos", "--out", "run", *options, "--trainer.callbacks", f"{__name__}.StopOnce")
    _, first, stopped = recorded_runs("run")
    assert (first.exit_code, stopped.exit_code) == (0, 1)
    cli("fit", "--ckpt_path", "run", "--wandb", "leaves")
    *_, summary, _, resumed = runs = recorded_runs("run")
    assert resumed.resume and summary.resume
    assert (resumed.id, set(stopped.series("epoch")), set(resumed.series("epoch"))) == (stopped.id, {0}, {1})
    assert len({run.id for run in runs}) == 3
    assert {run.group for run in runs} == {f"run-{summary.id}"}
    assert (first.name, resumed.job_type, summary.job_type) == ("run/fold_0", "fold", "summary")
    assert [run.table("confusion_table")["nPredictions"].sum() for run in (first, resumed, summary)] == [30, 30, 60]
    assert len(downloaded(summary).models) == 2


def test_cross_validate_with_a_stock_logger():
    data = ImageDataModule("photos")
    logger = WandbLogger(project="leaves", group="mine")
    leaflight.cross_validate(ImageClassifier(data.task, data.classes), data, "run", 2, max_epochs=1, logger=logger)
    found = [(run.group, run.job_type) for run in recorded_runs(".")]
    assert found == [("mine", "summary"), ("mine", "fold"), ("mine", "fold")]


def test_a_stock_logger_gets_scores_and_charts_but_no_photos_or_weights_and_is_left_as_it_is():
    data, logger = ImageDataModule("photos"), WandbLogger(project="leaves")
    Trainer(max_epochs=2, logger=logger).fit(ImageClassifier(data.task, data.classes), datamodule=data)
    wandb.finish()
    (run,) = recorded_runs(".")
    assert run.series("final/log_loss") == pytest.approx(run.series("val_log_loss")[-1:], rel=1e-4)
    assert all(len(run.table(f"{chart.key}_table")) for chart in panels.CHARTS)
    assert not run.models and not run.series("mistakes.path") and not list(run.files.rglob("*.png"))
    assert type(logger) is WandbLogger


@pytest.mark.parametrize(
    ("log_model", "asked", "tables", "models"),
    [(False, {}, 0, 0), (True, {}, 0, 1), (False, {"photos": True}, 1, 0), (False, {"model": True}, 0, 1)],
)
def test_a_run_folder_sends_only_what_is_asked_for(log_model, asked, tables, models):
    data, callbacks = ImageDataModule("photos"), [RunFolder("run"), *([Dashboard(**asked)] if asked else [])]
    trainer = Trainer(max_epochs=1, logger=WandbLogger(log_model=log_model), callbacks=callbacks)
    trainer.fit(ImageClassifier(data.task, data.classes), datamodule=data)
    wandb.finish()
    (run,) = recorded_runs(".")
    assert (len(run.series("mistakes.path")), len(run.models), len(run.series("final/auc"))) == (tables, models, 1)
    if models:
        assert downloaded(run).labels == data.labels


def test_plain_loaders_a_logger_of_ones_own_and_names_that_look_like_formulas():
    class Doubling(WandbLogger):
        def log_metrics(self, metrics, step=None):
            super().log_metrics({**metrics, "doubled": 2 * step}, step)

    loader = DataLoader(TensorDataset(torch.rand(12, 1, 8, 8), torch.arange(12) % 2), batch_size=4)
    model = ImageClassifier("binary", ["007", "=1+1"], image_size=8)
    Trainer(max_epochs=1, logger=Doubling(offline=True)).fit(model, loader, loader)
    wandb.finish()
    (run,) = recorded_runs(".")
    assert run.series("final/log_loss") == pytest.approx(run.series("val_log_loss"), abs=1e-2)
    assert list(run.table("per_class")["class"]) == ["007", "'=1+1"]
    assert run.series("doubled")


def test_charts_of_many_classes_fit_in_a_table_and_keep_their_shape():
    random, labels = np.random.default_rng(0), LabelSpace("multiclass", tuple(map(str, range(120))))
    truth = np.eye(120, dtype=bool)[np.arange(2400) % 120]
    probabilities = torch.from_numpy(random.normal(2 * truth)).softmax(dim=1).numpy()
    predictions = Predictions(labels, [""] * 2400, probabilities, labels.decide(probabilities), truth)
    logged = panels.class_panels(predictions, score(predictions)["per_class"])
    assert all(0 < len(logged[chart.key].table.data) <= wandb.Table.MAX_ROWS for chart in panels.CHARTS)
    for name, curve in logged["roc"].table.get_dataframe().groupby("class"):
        exact = roc_auc_score(truth[:, int(name)], probabilities[:, int(name)])
        assert auc(curve["fpr"], curve["tpr"]) == pytest.approx(exact, abs=0.005)
    assert sum(count for *_, count in logged["confusion"].table.data) == 2400
