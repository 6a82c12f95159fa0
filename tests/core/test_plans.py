"""Which network the data gets by default, and which run `--time` plans."""

import json
import logging

import numpy as np
import pytest
import torch
import yaml
from lightning import Callback
from sklearn.datasets import load_digits
from torch import nn

import leaflight
from leaflight import ImageClassifier, ImageDataModule, LeaflightError
from leaflight.models import plans
from leaflight.training import budget
from leaflight.training.budget import Budget
from leaflight.training.speeds import Speeds
from tests import fake_data, textures, weights

QUIET = {"enable_progress_bar": False, "enable_model_summary": False, "accelerator": "cpu"}
CONVNEXT = "test_convnext.r160_in1k"


@pytest.fixture(autouse=True)
def small_limits(monkeypatch, tmp_path):
    weights.use_stand_ins(monkeypatch, tmp_path / "hub")
    monkeypatch.setattr(plans, "FEW_IMAGES", 40)
    monkeypatch.setattr(plans, "MANY_IMAGES", 100)


def scenes(count, side, *, tinted=False, **options):
    """Photos whose class is their tint, or else cannot be seen."""
    labels = np.arange(count) % 3
    images = np.stack([np.asarray(textures.texture(seed, (side, side))) for seed in range(count)])
    images = images // 4 + 190 * np.eye(3, dtype=np.uint8)[labels][:, None, None] if tinted else images
    return ImageDataModule(images, labels, group_duplicates=False, **options)


def marks(side):
    digits = load_digits()
    images = np.pad(np.kron(digits.images[:90] * 15, np.ones((2, 2))), [(0, 0), *[((side - 16) // 2,) * 2] * 2])
    return ImageDataModule(images.astype(np.uint8), np.arange(90) % 3)


def plan_for(data, kind=ImageClassifier, **options):
    model = kind(data.task, data.classes, **options)
    model.recommended_epochs(data)
    return model.recipe.backbone, model.recipe.backbone_options or {}


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda: scenes(30, 80), ("dinov2", {})),
        (lambda: scenes(60, 80), ("dinov2", {"side": 168})),
        (lambda: scenes(60, 80, image_size=112), ("dinov2", {})),
        (lambda: scenes(120, 80), (CONVNEXT, {})),
        (lambda: scenes(120, 80, tinted=True), ("dinov2", {"side": 168})),
        (lambda: scenes(30, 32), ("dinov2", {})),
        (lambda: scenes(60, 32), (CONVNEXT, {"side": 128})),
        (lambda: scenes(60, 32, image_size=32), (CONVNEXT, {"side": 128})),
        (lambda: scenes(60, 80, image_size=32), ("small_cnn", {})),
        (lambda: scenes(60, 32, tinted=True), ("small_cnn", {})),
        (lambda: scenes(60, 16), ("small_cnn", {})),
        (lambda: marks(28), ("small_cnn", {})),
    ],
)
def test_the_network_follows_from_the_images(make, expected):
    assert plan_for(make()) == expected


class OwnHead(ImageClassifier):
    def configure_head(self, features):
        return nn.Sequential(nn.Linear(features, 3))


class OwnOptimiser(ImageClassifier):
    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), 1e-3)


class OwnLoss(ImageClassifier):
    def configure_loss(self):
        return nn.CrossEntropyLoss()


@pytest.mark.parametrize(
    "options", [{"lr": 1e-3}, {"freeze": 2}, {"pretrained": False}, {"kind": OwnHead}, {"kind": OwnOptimiser}]
)
def test_what_was_written_for_one_network_keeps_that_one(options):
    assert plan_for(scenes(30, 80), **options) == (CONVNEXT, {})
    assert plan_for(scenes(30, 32), **options) == ("small_cnn", {})


def test_other_options_and_hooks_leave_the_choice_open():
    assert plan_for(scenes(30, 80), OwnLoss, weight_decay=0.1, tta=True)[0] == "dinov2"


def test_tiny_photos_train_with_no_network_and_say_so(monkeypatch, tmp_path, caplog):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "empty"))
    monkeypatch.setattr(logging.getLogger("leaflight"), "propagate", True)
    assert plan_for(scenes(60, 32)) == ("small_cnn", {})
    assert "will be a weaker one" in caplog.text


def test_enlarged_tiny_photos_open_and_export(cli, tmp_path):
    data = scenes(60, 32)
    leaflight.fit(ImageClassifier(data.task, data.classes), data, tmp_path / "run", max_epochs=1, **QUIET)
    model = leaflight.load(tmp_path / "run").models[0]
    assert (model.image_size, model.working_side) == (32, 128)
    cli("export", "--ckpt_path", tmp_path / "run", "--out", tmp_path / "model.onnx")


@pytest.mark.parametrize(
    ("text", "seconds"), [("90s", 90), ("5m", 300), ("8h", 28800), ("1h30m", 5400), ("1.5 H", 5400), ("2 min", 120)]
)
def test_a_time_is_read_as_people_type_it(text, seconds):
    assert Budget.of(text).seconds == seconds


@pytest.mark.parametrize("text", ["90", "", "0s", "-5m", "5 months", "00:05:00", "1,5h", float("nan"), 0])
def test_an_unclear_time_is_refused(text):
    with pytest.raises(LeaflightError, match="90s, 5m or 8h"):
        Budget.of(text)


@pytest.fixture
def steady_machine(monkeypatch):
    """One on which time stands still but for training, whose cost follows from the network."""

    def measure(model, plan, data, trainer, out):
        options = plan.options if plan else {}
        cost = (options.get("side", 224) / 224) ** 2 * (4 if options.get("size") == "base" else 1)
        is_head, is_dinov2 = options.get("tuning") == "head", plan and plan.backbone == "dinov2"
        step = 0 if is_head else cost * (8 if is_dinov2 else 30)
        return Speeds(0, cost, cost * (not is_head) / 3, step, 0, is_dinov2, is_dinov2, 0, 1 if is_head else 3)

    monkeypatch.setattr(budget, "measure", measure)
    monkeypatch.setattr(Budget, "spent", 0.0)


def scheduled(data, seconds, tmp_path, folds=None, trainer_options=None, **options):
    model = ImageClassifier(data.task, data.classes, **options)
    trainer = budget.Trainer(**QUIET, **(trainer_options or {}))
    return budget.schedule_for(
        Budget(seconds), model, data.for_model(model), trainer, tmp_path, folds=folds, refit=False
    )


@pytest.mark.usefixtures("steady_machine")
@pytest.mark.parametrize(("count", "side"), [(30, 80), (60, 80), (120, 80), (60, 32), (60, 16)])
def test_more_time_buys_more_and_never_too_much(count, side, tmp_path):
    data, expected, last = scenes(count, side), [], None
    data.parts  # noqa: B018 - split once
    for seconds in (110, 200, 400, 900, 3000, 100_000):
        last = scheduled(data, seconds, tmp_path)
        expected.append(Budget.of(last.lines[0].split("about ")[1].split()[0]).seconds)
        assert expected[-1] <= seconds + 60 * (seconds >= 200)  # Longer times are rounded up to minutes.
    assert expected == sorted(expected) and expected[0] < expected[-1] / 4 and last.folds == 5


@pytest.mark.usefixtures("steady_machine")
def test_what_the_user_gave_stands(tmp_path):
    found = scheduled(scenes(60, 80), 1e6, tmp_path, 2, {"max_epochs": 7}, backbone="small_cnn")
    assert (found.plan, found.epochs, found.folds) == (None, 7, 2)
    assert scheduled(scenes(60, 80, val_share=0.3), 1e6, tmp_path).folds == 1
    with pytest.raises(LeaflightError, match="too short"):
        scheduled(scenes(60, 80, image_size=224), 60, tmp_path)


@pytest.mark.usefixtures("steady_machine")
def test_the_time_that_a_refusal_names_is_enough(tmp_path):
    with pytest.raises(LeaflightError, match="too short") as refusal:
        scheduled(data := scenes(60, 80), 5, tmp_path)
    enough = Budget.of(str(refusal.value).split("Give --time ")[1].split()[0])
    assert scheduled(data, enough.seconds, tmp_path).plan.options["tuning"] == "head"


def test_the_command_says_what_it_chose_and_the_config_repeats_it(cli, photos, tmp_path, capsys):
    first, second = tmp_path / "first", tmp_path / "second"
    cli("fit", photos, "--out", first, "--time", "8h", "--trainer.max_epochs", 2)
    assert "2 epochs in each of 5 folds" in (first / "report.html").read_text(encoding="utf-8")
    assert "Out of fold" in capsys.readouterr().out
    cli("fit", "--config", first / "config.yaml", "--out", second)
    assert (first / "validation.csv").read_text() == (second / "validation.csv").read_text()


def test_a_planned_network_is_recorded_and_resumed(tmp_path):
    class Stop(Callback):
        def on_fit_end(self, trainer, pl_module):
            raise RuntimeError("stopped")

    data, out = scenes(60, 80, tinted=True), tmp_path / "run"
    model = ImageClassifier(data.task, data.classes)
    with pytest.raises(RuntimeError, match="stopped"):
        leaflight.fit(model, data, out, time="8h", folds=2, callbacks=[Stop()], **QUIET)
    config = yaml.safe_load((out / "config.yaml").read_text())
    assert config["model"]["init_args"]["backbone_options"] == {"size": "base"}
    leaflight.fit(model, data, out, time="1s", resume=True, **QUIET)
    assert [each.backbone.saved_options["size"] for each in leaflight.load(out).models] == ["base"] * 2
    assert json.loads((out / "metrics.json").read_text())["epochs"] == [config["trainer"]["max_epochs"]] * 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--time", "0.01s"], "too short"),
        (["--time", "5"], "with its unit"),
        (["--time", "5m", "--trainer.max_steps", 3], "max_steps"),
        (["--time", "5m", "--trainer.max_time", "00:00:01:00"], "max_time"),
        (["--time", "5m", "--trainer.devices", 2, "--trainer.accelerator", "cpu"], "one CPU or GPU"),
    ],
)
def test_a_refusal_leaves_nothing_behind(cli, photos, tmp_path, options, message):
    with pytest.raises(SystemExit, match=message):
        cli("fit", photos, "--out", tmp_path / "run", *options)
    assert not (tmp_path / "run").exists()


def test_too_little_time_to_decode_is_refused_before_decoding(tmp_path, monkeypatch):
    monkeypatch.setattr(budget, "DECODING_SAMPLE", 4)
    clock = iter(range(10**6))
    monkeypatch.setattr(budget, "time", type("Slow", (), {"monotonic": staticmethod(lambda: 60 * next(clock))}))
    data = ImageDataModule(fake_data.class_folders(tmp_path / "photos"))
    with pytest.raises(LeaflightError, match="decoding the 60 images takes about 15m"):
        budget._require_time_to_decode(Budget(300, started=0), data)
    assert "pool" not in vars(data)


@pytest.mark.parametrize(
    ("count", "options", "is_refitted"),
    [(18, {}, True), (18, {"refit": False}, False), (18, {"max_epochs": 1}, False), (36, {}, False)],
)
def test_very_few_images_a_class_all_train(count, options, is_refitted, tmp_path):
    data = scenes(count, 80, tinted=True)
    scores = leaflight.fit(ImageClassifier(data.task, data.classes), data, tmp_path / "run", **options, **QUIET).scores
    assert scores.get("refit", {}).get("images") == (count if is_refitted else None)
    assert scores["images"] == len(data.parts.val)


def test_an_option_of_dinov2_selects_it():
    assert plan_for(scenes(60, 32), backbone_options={"tuning": "head"}) == ("dinov2", {"tuning": "head"})


def test_one_timing_serves_every_size_of_dinov2(monkeypatch, tmp_path):
    timed, measure = [], budget.measure
    monkeypatch.setattr(budget, "measure", lambda model, plan, *rest: timed.append(plan) or measure(model, plan, *rest))
    assert scheduled(scenes(60, 80), 1e6, tmp_path).plan.options == {"size": "base"}
    assert [plan.options for plan in timed] == [{"side": 168}]
