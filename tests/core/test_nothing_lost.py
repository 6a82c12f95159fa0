"""No command loses a result, and no option is ignored."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import timm
import torch
import yaml
from lightning import Callback, Trainer

import leaflight
from leaflight import ImageClassifier, ImageDataModule, LeaflightError, RunFolder, runs
from leaflight.evaluation.calibration import calibrated_log_loss
from leaflight.labels import LabelSpace
from tests import fake_data
from tests.resilience.processes import finish, start


@pytest.fixture(scope="module")
def finished(cli, photos, tmp_path_factory):
    run = tmp_path_factory.mktemp("finished") / "run"
    cli("fit", photos, "--out", run, "--trainer.max_epochs", 2, "--data.test_share", 0.2)
    return run


@pytest.fixture
def run(finished, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Path(shutil.copytree(finished, "run"))


@pytest.fixture
def unfinished(run):
    runs.mark(run, folds=1, finished=False)
    return run


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("deleted", [[], ["last.ckpt"]])
def test_a_finished_run_is_never_changed_and_trains_on_elsewhere(run, cli, photos, capsys, deleted):
    for name in deleted:
        (run / name).unlink()
    before = contents(run)
    cli("fit", photos, "--out", run, "--trainer.max_epochs", 2, "--ckpt_path", run)
    assert "is finished" in capsys.readouterr().out
    with pytest.raises(SystemExit, match=r"is finished.*new --out"):
        cli("fit", "--ckpt_path", run, "--trainer.max_epochs", 3)
    data, callback = ImageDataModule(photos), RunFolder(run, resume=True)
    with pytest.raises(LeaflightError, match="finished"):
        Trainer(callbacks=callback, logger=False).fit(ImageClassifier(data.task, data.classes), data)
    cli("fit", "--ckpt_path", run, "--out", "more", "--trainer.max_epochs", 3)
    assert contents(run) == before
    first, more = (torch.load(f"{name}/model.ckpt")["state_dict"]["head.weight"].flatten() for name in (run, "more"))
    assert torch.cosine_similarity(first, more, dim=0) > 0.5 and runs.read_marker(Path("more"))["finished"]


def test_an_unfinished_run_is_not_started_again_over_its_best_weights(unfinished, cli, photos):
    data = ImageDataModule(photos, test_share=0.2)
    with pytest.raises(LeaflightError, match=r"ckpt_path=callback\.resume_from"):
        trainer = Trainer(max_epochs=2, callbacks=RunFolder(unfinished, resume=True), logger=False)
        trainer.fit(ImageClassifier(data.task, data.classes), data)
    (unfinished / "last.ckpt").unlink()
    before = contents(unfinished)
    with pytest.raises(SystemExit, match=r"no last\.ckpt"):
        cli("fit", "--ckpt_path", unfinished)
    assert contents(unfinished) == before


def test_a_run_killed_between_its_two_checkpoints_gets_its_best_back(cli, photos, tmp_path):
    cli("fit", photos, "--out", tmp_path, "--trainer.max_epochs", 1)
    scores = (tmp_path / "metrics.json").read_text()
    runs.mark(tmp_path, folds=1, finished=False)
    (tmp_path / "model.ckpt").unlink()
    cli("fit", "--ckpt_path", tmp_path)
    assert (tmp_path / "metrics.json").read_text() == scores


@pytest.mark.parametrize("command", ["predict", "validate", "test", "compare"])
def test_out_replaces_only_the_same_commands_output(run, cli, photos, command):
    def write(name, out):
        cli(name, *([run, run] if name == "compare" else [photos, "--ckpt_path", run]), "--out", out)

    Path("labels.csv").write_text("id,label\n1,a\n")
    shutil.copy(run / "metrics.json", "metrics.json")
    write("test" if command == "validate" else "validate", "other")
    before = contents(Path())
    for target in (*(run / name for name in runs.FILES), "labels.csv", "metrics.json", "other"):
        with pytest.raises(SystemExit, match="Choose another name"):
            write(command, target)
    assert contents(Path()) == before
    for _ in range(2):
        write(command, run / "own")


@pytest.mark.parametrize("name", ["model.ckpt", "last.ckpt"])
@pytest.mark.parametrize("filler", [b"\xff", b"\x00", b"\x3c"])
def test_damage_inside_a_checkpoint_is_an_error(unfinished, cli, photos, name, filler):
    data = bytearray((unfinished / name).read_bytes())
    data[len(data) // 2 : len(data) // 2 + 4096] = filler * 4096
    (unfinished / name).write_bytes(data)
    command = ["predict", photos, "--out", "p.csv"] if name == "model.ckpt" else ["fit"]
    with pytest.raises(SystemExit, match=f"{name} is damaged"):
        cli(*command, "--ckpt_path", unfinished)


def test_confidence_does_not_move_the_score_that_picks_the_epoch():
    random, labels = torch.Generator().manual_seed(0), LabelSpace("multiclass", tuple("abc"))
    truth = torch.eye(3)[torch.randint(3, (300,), generator=random)]
    good, poor = (strength * truth + torch.randn(300, 3, generator=random) for strength in (1.5, 0.5))
    plain, bold, worse = (
        calibrated_log_loss(labels, logits, truth.bool().numpy()) for logits in (good, 9 * good, poor)
    )
    assert plain == pytest.approx(bold, abs=1e-3) and bold < worse


class Worsening(Callback):
    def on_validation_epoch_end(self, trainer, pl_module):
        pl_module.log("val_late_loss", float(trainer.current_epoch))


def test_only_epochs_at_the_final_size_can_be_kept(cli, photos, tmp_path, capsys):
    model = ["--model.backbone", "test_convnext", "--model.pretrained", False, "--model.progressive", True]
    watch = ["--model.monitor", "val_late_loss", f"--trainer.callbacks+={__name__}.Worsening"]
    data = ["--data.image_size", 128, "--data.batch_size", 1, "--trainer.limit_train_batches", 32]
    cli("fit", photos, "--out", tmp_path, *model, *watch, *data, "--trainer.max_epochs", 4)
    assert pd.read_csv(tmp_path / "history.csv")["image_size"].tolist() == [96, 96, 96, 128]
    assert "Kept epoch 4 of 4" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--model.lr 0.1 --optimizer SGD", r"--optimizer\.lr"),
        ("--model.weight_decay 0.1 --optimizer SGD", r"--optimizer\.weight_decay"),
        ("--optimizer SGD --optimizer.lr -1", "Invalid learning rate"),
        ("--model.lr -1", r"--model\.lr must be"),
        ("--model.lr abc", r"--model\.lr must be float, not abc"),
        ("--model.lrr 1", r"--model\.lrr is not an option of fit\. Did you mean --model\.lr"),
        ("--epochs 1", "--epochs is not an option"),
        ("--model.loss hinge", "'cross_entropy', 'focal', 'asymmetric', not hinge"),
        ("--model.freeze -1", r"--model\.freeze must be"),
        ("--model.monitor val_acuracy", "Did you mean val_accuracy"),
        ("--model.tune_thresholds true", "multilabel"),
        ("--model no.Class", "No module named 'no'"),
        ("--data.mixup -1", r"--data\.mixup must be"),
        ("--data.image_size 0", r"--data\.image_size must be"),
        ("--data.teacher_weight 0.5", "needs a --data.teacher"),
        ("--trainer.max_epochs 0", "No epoch"),
        ("--trainer.accumulate_grad_batches 0", "1 or more"),
        ("--trainer.enable_checkpointing false", "need checkpoints"),
        ("--trainer.callbacks+=EarlyStopping --trainer.callbacks.monitor loss", "EarlyStopping's monitor"),
        ("--optimizer SGD --lr_scheduler ReduceLROnPlateau --lr_scheduler.monitor x", "scheduler's monitor"),
    ],
)
def test_nonsense_is_refused_in_one_line_before_training(cli, photos, tmp_path, options, message):
    with pytest.raises(SystemExit, match=message) as refusal:
        cli("fit", photos, "--out", tmp_path / "run", *options.split())
    assert "\n" not in str(refusal.value) and not list(tmp_path.rglob("*.ckpt"))


@pytest.mark.parametrize(
    "option", ["--model.lr 0.1", "--optimizer SGD", "--seed_everything 3", "--model.monitor val_auc"]
)
def test_what_a_checkpoint_would_overrule_is_refused_on_resuming(unfinished, cli, option):
    config = (unfinished / "config.yaml").read_text()
    with pytest.raises(SystemExit, match="cannot resume with"):
        cli("fit", "--ckpt_path", unfinished, *option.split())
    assert (unfinished / "config.yaml").read_text() == config


def test_typed_options_beat_what_a_run_chose(run, cli):
    cli("fit", "--config", run / "config.yaml", "--out", "new", "--seed_everything", 5, "--optimizer", "SGD")
    config = yaml.safe_load(Path("new/config.yaml").read_text())
    assert (config["data"]["init_args"]["seed"], config["model"]["init_args"]["lr"]) == (5, None)
    assert set(pd.read_csv("new/validation.csv")["id"]) != set(pd.read_csv(run / "validation.csv")["id"])


@pytest.mark.parametrize("option", ["--trainer.callbacks+=Timer", "--model.lr=1", "--data.mixup=1", "--folds=2"])
def test_other_commands_refuse_training_options_but_take_a_runs_config(run, cli, photos, option):
    with pytest.raises(SystemExit, match="is not an option of validate"):
        cli("validate", photos, "--ckpt_path", run, option)
    cli("validate", "--config", run / "config.yaml", "--ckpt_path", run, "--out", "scores.json")
    assert json.loads(Path("scores.json").read_text())["images"] == 12


def test_a_precision_of_32_reaches_muon(cli, photos, tmp_path, monkeypatch):
    monkeypatch.setattr("leaflight.models.hardware.fast_at_bfloat16", lambda device: True)
    casts, create = [], torch.autocast.__init__

    def noted(autocast, device_type, dtype=None, **options):
        casts.append(dtype == torch.bfloat16)
        create(autocast, device_type, dtype, **options)

    monkeypatch.setattr(torch.autocast, "__init__", noted)
    for name, options in (("auto", []), ("32", ["--trainer.precision", 32])):
        casts.clear()
        cli(
            "fit", photos, "--out", tmp_path / name, "--trainer.max_epochs", 1, "--trainer.accelerator", "cpu", *options
        )
        assert any(casts) == (name == "auto")


def test_a_run_resumes_offline_with_awkward_names_under_another_code_page(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fake_data.class_folders(Path("data"), {"a": 8, "b": 8, "c": 8})
    names = {"a": "1e5", "b": "ржавчина", "c": "銹"}
    rows = [(path.relative_to("data").as_posix(), names[path.parent.name]) for path in Path("data").rglob("*.png")]
    pd.DataFrame(rows, columns=["image", "label"]).to_csv("data/train.csv", index=False)
    timm.models.save_for_hf(timm.create_model("test_resnet"), "weights", safe_serialization=True)
    options = ["--model.backbone", "local-dir:weights", "--optimizer", "Adam", "--data.layout", "table"]
    cli("fit", "data", "--out", "run", *options, "--trainer.max_epochs", 1)
    runs.mark(Path("run"), folds=1, finished=False)
    shutil.rmtree("weights")
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0", "PYTHONIOENCODING": "cp1252"}
    finish(start("fit", "--ckpt_path", "run", "--trainer.max_epochs", 2, environment=ascii_only))
    assert set(leaflight.load("run").labels.classes) == set(names.values())


def test_a_download_is_announced_before_it_is_awaited(photos, tmp_path):
    command = [sys.executable, "-m", "leaflight", "fit", photos, "--out", tmp_path, "--model.backbone", "resnet10t"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert "Downloading the weights of timm/resnet10t" in done.stdout and "local-dir:FOLDER" in done.stdout
    assert done.returncode == 1 and "Traceback" not in done.stderr
