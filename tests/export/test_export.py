import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import tifffile
import torch
from lightning import Trainer
from PIL import ExifTags, Image
from torch import nn

import leaflight
from leaflight import ImageClassifier, ImageDataModule, LeaflightError, exporting
from leaflight.data.batches import as_tensor
from leaflight.data.preprocessing import Preprocessing
from tests import fake_data
from tests.doc_blocks import ROOT, blocks


class Linear(ImageClassifier):
    def configure_backbone(self):
        return nn.Flatten()


class Misreported(nn.Flatten):
    def forward(self, images):
        return super().forward(-images if torch.compiler.is_exporting() else images)


class Branching(nn.Flatten):
    def forward(self, images):
        return super().forward(images if images.sum() > 0 else -images)


def opened(path):
    session = onnxruntime.InferenceSession(path)
    about = {key: json.loads(value) for key, value in session.get_modelmeta().custom_metadata_map.items()}
    return lambda pixels: session.run(["probabilities"], {"pixels": pixels})[0], about


def one_step(path, photos, data_options=None, **options):
    data = ImageDataModule(photos, **(data_options or {}))
    trainer = Trainer(max_steps=1, accelerator="cpu", barebones=True)
    trainer.fit(ImageClassifier(data.task, data.classes, **options), datamodule=data)
    trainer.save_checkpoint(path, weights_only=True)
    return path


def test_every_task_gives_the_probabilities_of_predict(trained, cli, tmp_path, capsys):
    task, data, run = trained
    cli("export", "--ckpt_path", run, "--out", tmp_path / "model.onnx")
    assert "differ by at most" in capsys.readouterr().out
    assert [path.name for path in tmp_path.iterdir()] == ["model.onnx"]
    predictor, (infer, about) = leaflight.load(run).cpu(), opened(tmp_path / "model.onnx")
    paths = sorted(data.rglob("*.jpg"))[:7]
    expected = predictor.predict(paths).filter(like="prob_")
    np.testing.assert_allclose(infer(np.stack([predictor.preprocessing(path) for path in paths])), expected, atol=1e-5)
    assert (about["task"], [f"prob_{name}" for name in about["classes"]]) == (task, list(expected))
    written = (tmp_path / "model.onnx").read_bytes()
    for private in (ROOT, run.parent, sys.prefix, '.py"'):
        assert str(private).encode() not in written


def test_an_ensemble_with_views_thresholds_and_a_high_temperature(cli, tmp_path):
    data, run = fake_data.plant_2021(tmp_path / "data"), tmp_path / "run"
    model = ["--model", f"{__name__}.Linear"]
    cli("fit", data, "--out", run, "--folds", 2, "--trainer.max_epochs", 1, *model)
    for path in run.glob("fold_*/model.ckpt"):
        checkpoint = torch.load(path)
        # Logits far from 0 are where a coarse sigmoid would show.
        checkpoint["state_dict"]["head.weight"].normal_()
        checkpoint["state_dict"]["temperature"].fill_(2.8)
        checkpoint["state_dict"]["thresholds"].fill_(0.25)
        torch.save(checkpoint, path)
    with pytest.raises(SystemExit, match=r"--model module\.Class"):
        cli("export", "--ckpt_path", run, "--out", tmp_path / "model.onnx")
    cli("export", "--ckpt_path", run, "--out", tmp_path / "model.onnx", "--model.tta", "true", *model)

    infer, about = opened(tmp_path / "model.onnx")
    assert (about["thresholds"], about["tta"], about["models"]) == ([0.25] * 6, True, 2)
    pixels = np.random.default_rng(0).integers(0, 256, (9, 16, 16, 3), dtype=np.uint8)
    with torch.no_grad():
        np.testing.assert_allclose(infer(pixels), leaflight.load(run, Linear, tta=True)(as_tensor(pixels)), atol=1e-4)


def test_the_guide_gets_the_same_pixels_and_probabilities_without_leaflight(cli, photos, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (203, 317, 4), dtype=np.uint8))
    noise.save("clear.png")
    noise.convert("L").save("grey.jpg")
    noise.convert("RGB").save("photo.jpg")
    for turn in range(2, 9):
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = turn
        noise.convert("RGB").save(f"turned{turn}.jpg", exif=exif)
    cli(
        "fit",
        photos,
        "--out",
        "runs/photos",
        "--trainer.max_epochs",
        1,
        "--data.resize",
        "pad",
        "--data.background",
        "navy",
    )
    names = {}
    for code in blocks("export.md"):
        exec(code, names)
    assert (names["resize"], names["background"]) == ("pad", "navy")
    for names["resize"] in ("stretch", "pad", "crop"):
        for path in [*Path().glob("*.jpg"), Path("clear.png")]:
            np.testing.assert_array_equal(names["read"](path), Preprocessing(16, names["resize"], "navy")(path))

    script = f"""import sys; sys.modules.update(leaflight=None, torch=None)
{blocks("export.md")[-2]}
print(json.dumps([predict("photo.jpg")[0], predict("photo.jpg")[1].tolist()]))"""
    output = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stdout
    labels, probabilities = json.loads(output.splitlines()[-1])
    assert labels == list(names["table"]["prediction"])
    np.testing.assert_allclose([probabilities], names["table"].filter(like="prob_"), atol=1e-5)


@pytest.mark.parametrize(
    ("backbone", "cause"), [(Misreported(), "differ from PyTorch's"), (Branching(), "cannot export")]
)
def test_a_failed_export_leaves_the_earlier_file(photos, tmp_path, backbone, cause):
    checkpoint = one_step(tmp_path / "model.ckpt", photos, backbone=backbone, image_size=16)
    earlier = onnx.ModelProto(metadata_props=[{"key": "leaflight_version", "value": "0"}]).SerializeToString()
    (tmp_path / "model.onnx").write_bytes(earlier)
    with pytest.raises(LeaflightError, match=cause):
        leaflight.export(checkpoint, tmp_path / "model.onnx", backbone=backbone)
    assert (tmp_path / "model.onnx").read_bytes() == earlier
    assert len(list(tmp_path.iterdir())) == 2


def test_what_one_file_cannot_hold_is_refused(photos, tmp_path, monkeypatch):
    isolating = one_step(tmp_path / "isolating.ckpt", photos, data_options={"isolate": "edges"})
    with pytest.raises(LeaflightError, match=r"--data\.isolate edges"):
        leaflight.export(isolating, tmp_path / "model.onnx")
    monkeypatch.setattr(exporting, "MOST_BYTES", 1000)
    with pytest.raises(LeaflightError, match="one ONNX file holds"):
        leaflight.export(one_step(tmp_path / "model.ckpt", photos), tmp_path / "model.onnx")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--out", "model.ckpt"], r"ends in \.onnx"),
        (["--out", "model.onnx"], "no run folder or checkpoint"),
        (["--out", "model.onnx", "--model", "nowhere.Model"], "not an ImageClassifier"),
    ],
)
def test_bad_arguments(cli, tmp_path, arguments, cause):
    with pytest.raises(SystemExit, match=cause):
        cli("export", "--ckpt_path", tmp_path / "missing", *arguments)


@pytest.mark.parametrize(("count", "bands"), [(1, None), (5, [5, 3, 2])])
def test_the_guide_applies_the_scale_and_the_bands(tmp_path, monkeypatch, count, bands):
    monkeypatch.chdir(tmp_path)
    Image.new("RGB", (8, 8)).save("photo.jpg")
    images = np.random.default_rng(0).integers(2000, 3000, (10, count, 20, 24), np.uint16)
    for number, image in enumerate(images):
        (folder := tmp_path / "scans" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        tifffile.imwrite(folder / f"{number}.tif", image.squeeze(), imagej=True)
    checkpoint = one_step(tmp_path / "model.ckpt", tmp_path / "scans", {"bands": bands}, backbone="mlp")
    leaflight.export(checkpoint, "model.onnx")
    names, predictor, path = {}, leaflight.load(checkpoint), Path("scans/a/0.tif")
    for code in blocks("export.md")[-2:]:
        exec(code, names)
    assert names["about"]["preprocessing"]["value_range"] == pytest.approx([2000, 3000], abs=10)
    np.testing.assert_array_equal(names["read_deep"](path), predictor.preprocessing(path))
    expected = predictor.predict([path]).filter(like="prob_")
    np.testing.assert_allclose([names["predict"](path, names["read_deep"])[1]], expected, atol=1e-5)
