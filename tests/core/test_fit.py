"""`leaflight fit` on awkward sets, with options, and with users' mistakes."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
import yaml

import leaflight
from leaflight.models.checkpoint import Record
from leaflight.spreadsheet import read_csv
from tests import fake_data
from tests.browser import open_in_browser


@pytest.fixture
def fit(cli, tmp_path):
    def run(data, *options, out="run", epochs=2):
        cli("fit", data, "--out", tmp_path / out, "--trainer.max_epochs", epochs, *options)
        return tmp_path / out

    return run


def scores_of(run):
    return json.loads((run / "metrics.json").read_text())


def test_the_demo_learns_digits(cli, tmp_path):
    cli("demo", "--out", tmp_path / "demo", "--trainer.max_epochs", 6)
    assert scores_of(tmp_path / "demo")["accuracy"] > 0.97


def test_help_needs_no_torch():
    code = (
        "import sys; from leaflight.cli import main\ntry: main(['--help'])\nfinally: assert 'torch' not in sys.modules"
    )
    assert "predict" in subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout


@pytest.mark.parametrize("flag", ["--help", "--print_config"])
def test_a_command_shows_its_options(cli, capsys, flag):
    with pytest.raises(SystemExit) as stop:
        cli("fit", flag)
    shown = capsys.readouterr().out
    assert not stop.value.code and all(name in shown for name in ("backbone", "image_size", "max_epochs", "folds"))


def test_fit_says_what_it_found_and_leaves_the_data_alone(fit, photos, capsys):
    before = sorted(photos.rglob("*"))
    fit(photos)
    said = capsys.readouterr().out
    assert all(words in said for words in ("multiclass", "blue (20)", "48 training, 12 validation", "report.html"))
    assert sorted(photos.rglob("*")) == before


def test_options_beat_automatic_choices(fit, photos):
    options = ["--data.image_size", 12, "--data.batch_size", 5, "--trainer.precision", 32]
    options += [
        "--optimizer",
        "SGD",
        "--optimizer.lr",
        0.3,
        "--lr_scheduler",
        "ExponentialLR",
        "--lr_scheduler.gamma",
        0.5,
    ]
    last = torch.load(fit(photos, *options) / "last.ckpt")
    assert last["global_step"] == 2 * (48 // 5) and Record.of(last).spec.preprocessing.size == 12
    assert last["hyper_parameters"]["bfloat16"] is False
    assert last["optimizer_states"][0]["param_groups"][0]["lr"] == pytest.approx(0.3 / 4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--model.backbone", "resnet81"], "Did you mean resnet18"),
        (["--model.backbone", "resnet10t"], "pretrained weights of 'resnet10t' cannot be had"),
        (["--data.val_share", 1.5], "val_share"),
        (["--data.batch_size", 0], "batch_size"),
        (["--folds", 0], "--folds"),
        (["--model.monitor", "nonsense"], "val_accuracy"),
        (["--lr_scheduler", "ConstantLR"], "needs an --optimizer"),
        (["--optimizer", "SGD", "--optimizer.lr", 1e30], "not finite"),
        (["--trainer.accelerator", "abacus"], "abacus"),
        (["--ckpt_path", "nowhere"], "no run folder or checkpoint"),
    ],
)
def test_a_mistake_gets_one_message(fit, photos, options, message):
    with pytest.raises(SystemExit, match=message):
        fit(photos, *options)


def test_out_is_never_overwritten_nor_inside_the_data(fit, photos, tmp_path):
    before = (fit(photos) / "model.ckpt").read_bytes()
    with pytest.raises(SystemExit, match="earlier run"):
        fit(photos)
    assert (tmp_path / "run/model.ckpt").read_bytes() == before
    with pytest.raises(SystemExit, match="inside the data"):
        fit(photos, out=photos / "run")
    (tmp_path / "file").touch()
    with pytest.raises(SystemExit, match="Cannot write"):
        fit(photos, out="file/run")


def test_one_broken_image_is_left_out_and_many_stop_the_run(fit, tmp_path):
    data = fake_data.class_folders(tmp_path / "data")
    (data / "red/3.png").write_bytes(b"")
    assert read_csv(fit(data) / "skipped.csv")["id"].tolist() == ["red/3.png"]
    (data / "blue/5.png").write_bytes((data / "blue/5.png").read_bytes()[:200])
    with pytest.raises(SystemExit, match=r"(?s)blue/5\.png.*red/3\.png"):
        fit(data, out="second")
    assert not (tmp_path / "second/model.ckpt").exists()


@pytest.mark.parametrize(
    ("counts", "batch_size"),
    [({"a": 12, "b": 1, "c": 2, "d": 12}, 8), ({"a": 3, "b": 3}, 64), ({"a": 10, "b": 11}, 16), ({"a": 2, "b": 1}, 4)],
    ids=["classes of one and two", "smaller than a batch", "last batch of one", "three images"],
)
def test_awkward_sets_train(fit, tmp_path, counts, batch_size):
    epochs = 60 // max(1, sum(counts.values()) // batch_size)  # Batch norm's statistics need that many steps.
    run = fit(
        fake_data.class_folders(tmp_path / "data", counts, size=8), "--data.batch_size", batch_size, epochs=epochs
    )
    scores, table = scores_of(run), read_csv(run / "validation.csv")
    assert list(scores["per_class"]) == list(counts)
    assert table["truth"].tolist() == table["id"].str[0].tolist()
    assert scores["accuracy"] == scores["f1_macro"] == 1


def test_one_class_is_an_error(fit, tmp_path):
    with pytest.raises(SystemExit, match="class"):
        fit(fake_data.class_folders(tmp_path / "data", {"only": 9}))
    assert not (tmp_path / "run").exists()


def test_given_sets_are_respected_and_leaks_are_named(fit, cli, tmp_path, capsys):
    data = tmp_path / "data"
    fake_data.class_folders(data / "train")
    fake_data.class_folders(data / "val", {"red": 4, "green": 4}, seed=1)
    fake_data.class_folders(data / "test", {"red": 5, "green": 5}, seed=2)
    shutil.copy(data / "train/red/0.png", data / "val/red/copy.png")
    scores = scores_of(fit(data, epochs=15))
    assert "1 training copies of held-out images: train/red/0.png" in capsys.readouterr().out
    assert (scores["images"], scores["accuracy"], scores["test"]["images"], scores["test"]["auc"]) == (9, 1, 10, 1)
    for command, images in (("validate", 9), ("test", 10)):
        cli(command, data, "--ckpt_path", tmp_path / "run")
        assert f"{images} images" in capsys.readouterr().out


def test_other_data_is_read_with_the_checkpoints_classes(fit, cli, photos, tmp_path):
    run = fit(photos, "--data.test_share", 0.2, epochs=15)
    fewer = fake_data.class_folders(tmp_path / "fewer", {"red": 6}, seed=5)
    for data, images in ((fewer, 6), (photos, 12)):
        cli("test", data, "--ckpt_path", run, "--out", tmp_path / "scores.json")
        scores = json.loads((tmp_path / "scores.json").read_text())
        assert (scores["images"], scores["accuracy"]) == (images, 1)
    other = fake_data.class_folders(tmp_path / "other", {"red": 6, "mauve": 6}, seed=5)
    with pytest.raises(SystemExit, match="mauve"):
        cli("test", other, "--ckpt_path", run)
    with pytest.raises(SystemExit, match="mauve"):
        fit(other, "--ckpt_path", run / "model.ckpt", out="next")


def test_weights_that_saw_the_validation_images_are_refused(fit, photos):
    weights = fit(photos) / "model.ckpt"
    assert (fit(photos, "--ckpt_path", weights, out="same") / "metrics.json").exists()
    with pytest.raises(SystemExit, match="now held out"):
        fit(photos, "--ckpt_path", weights, "--seed_everything", 1, out="other")


def test_folds_hold_out_every_image_once_and_keep_copies_together(fit, cli, tmp_path):
    data = fake_data.class_folders(tmp_path / "data")
    for index in range(8):
        shutil.copy(data / f"red/{index}.png", data / f"red/copy{index}.png")
    run = fit(data, "--folds", 3)
    table, scores = read_csv(run / "validation.csv"), scores_of(run)
    assert len(table) == table["id"].nunique() == 68 and set(table["fold"]) == {"0", "1", "2"}
    assert (table.groupby(table["id"].str.replace("copy", ""))["fold"].nunique() == 1).all()
    assert len(scores["folds"]) == 3 and scores["fold_std"]["log_loss"] > 0
    members = [leaflight.load(run / f"fold_{k}").predict(data).filter(like="prob_") for k in range(3)]
    np.testing.assert_allclose(leaflight.load(run).predict(data).filter(like="prob_"), sum(members) / 3, atol=1e-6)
    cli("validate", data, "--ckpt_path", run, "--out", tmp_path / "again.json")
    assert json.loads((tmp_path / "again.json").read_text())["log_loss"] == pytest.approx(scores["log_loss"])

    student = leaflight.ImageDataModule(data, teacher=str(run), batch_size=-1)
    loader = student.train_dataloader()
    taught = table.set_index("id").loc[[student.parts.train.manifest.ids[row] for row in loader.sampler]]
    expected = 0.7 * pd.get_dummies(taught["truth"]).to_numpy() + 0.3 * taught.filter(like="prob_").astype(float)
    np.testing.assert_allclose(next(iter(loader))[1], expected, atol=1e-6)


def test_compare_tells_a_real_difference_from_none(fit, photos):
    first, same, poor = fit(photos, out="a", epochs=12), fit(photos, out="b", epochs=12), fit(photos, out="c", epochs=1)
    table = leaflight.compare(first, same, poor)
    assert table.loc["trainer.max_epochs"].tolist() == ["12", "12", "1"] and "data.image_size" not in table.index
    assert "within noise" in table.loc["log_loss against the first", str(same)]
    assert "worse, beyond noise" in table.loc["log_loss against the first", str(poor)]


def test_early_stopping_and_weight_averaging_work_through_lightning(fit, photos):
    stopping = {"class_path": "EarlyStopping", "init_args": {"monitor": "val_loss", "min_delta": 9.0, "patience": 2}}
    run = fit(
        photos, f"--trainer.callbacks+={json.dumps(stopping)}", "--trainer.callbacks+=EMAWeightAveraging", epochs=9
    )
    history = pd.read_csv(run / "history.csv")
    assert len(history) == 3
    assert scores_of(run)["log_loss"] == pytest.approx(history["val_log_loss"].min(), abs=0.02)
    assert len(yaml.safe_load((run / "config.yaml").read_text())["trainer"]["callbacks"]) == 2


def test_the_report_treats_names_as_text_at_200_classes(fit, tmp_path):
    names = [f"<img src=x onerror=\"document.title='run'+{number}\">&" for number in range(200)]
    pixels = np.random.default_rng(0).integers(256, size=(1000, 64))
    pd.DataFrame(pixels).add_prefix("pixel").assign(label=names * 5).to_csv(tmp_path / "train.csv", index=False)
    report = fit(tmp_path / "train.csv", "--data.label_separator", "none", epochs=1) / "report.html"
    page = open_in_browser(report)
    assert '<img src="x"' not in page and "&lt;img src=x" in page and "<title>Training run" in page
    assert "Most often taken for" in page and report.stat().st_size < 1e6
