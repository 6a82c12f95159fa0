import json
import shutil

import numpy as np
import pytest
import torch
import transformers
import yaml
from leaflight_huggingface import HuggingFaceBackbone
from PIL import Image

import leaflight
from leaflight.cli import main
from leaflight.contracts import check_backbone

TINY = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
PATCHES = {**TINY, "image_size": 16, "patch_size": 8}
CONFIGS = {
    "dinov2": transformers.Dinov2Config(**PATCHES),
    "vit": transformers.ViTConfig(**PATCHES),
    "resnet": transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1]),
    "clip": transformers.CLIPConfig(text_config=TINY, vision_config=PATCHES),
}


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("LEAFLIGHT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)


def publish(folder, kind="dinov2"):
    model = transformers.AutoModel.from_config(CONFIGS[kind])
    model.save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(
        json.dumps({"image_mean": [0.1, 0.2, 0.3], "image_std": [0.4] * 3})
    )
    return model


def test_keeps_the_contract(tmp_path):
    publish(tmp_path)
    check_backbone("huggingface", {"model": str(tmp_path)})


@pytest.mark.parametrize("kind", CONFIGS)
def test_has_the_published_weights_at_another_size_and_rebuilds_from_its_saved_options(tmp_path, kind):
    published = publish(tmp_path / "hub", kind)
    backbone = HuggingFaceBackbone(image_size=32, pretrained=True, model=str(tmp_path / "hub"))
    assert all(module.training for module in backbone.modules())
    for ours, theirs in zip(
        backbone.parameters(), getattr(published, "vision_model", published).parameters(), strict=True
    ):
        assert torch.equal(ours, theirs)
    assert backbone.mean == [0.1, 0.2, 0.3]

    shutil.rmtree(tmp_path / "hub")
    rebuilt = HuggingFaceBackbone(image_size=32, pretrained=False, **backbone.saved_options)
    rebuilt.load_state_dict(backbone.state_dict())
    images = torch.randn(2, 3, 32, 32)
    assert torch.equal(rebuilt.eval()(images), backbone.eval()(images))


def test_trains_from_yaml_and_predicts_once_the_model_is_gone(tmp_path):
    publish(tmp_path / "hub")
    random = np.random.default_rng(0)
    for channel, name in enumerate(["red", "green"]):
        (tmp_path / "data" / name).mkdir(parents=True)
        for number in range(20):
            pixels = random.integers(0, 100, (16, 16, 3)) + 150 * np.eye(3, dtype=int)[channel]
            Image.fromarray(pixels.astype(np.uint8)).save(tmp_path / "data" / name / f"{number}.png")
    options = {"model": str(tmp_path / "hub"), "pooling": "mean"}
    model = {"backbone": "huggingface", "backbone_options": options, "lr": 0.003}
    (tmp_path / "config.yaml").write_text(yaml.safe_dump({"model": {"init_args": model}, "trainer": {"max_epochs": 6}}))
    main(["fit", str(tmp_path / "data"), "--config", str(tmp_path / "config.yaml"), "--out", str(tmp_path / "run")])

    shutil.rmtree(tmp_path / "hub")
    predictor = leaflight.load(tmp_path / "run")
    assert predictor.models[0].head.in_features == TINY["hidden_size"]
    table = predictor.predict(tmp_path / "data")
    assert table["prediction"].tolist() == table["id"].str.split("/").str[0].tolist()


def test_a_model_with_code_of_its_own_is_refused(tmp_path):
    (tmp_path / "config.json").write_text(
        json.dumps({"model_type": "homemade", "auto_map": {"AutoConfig": "own.Config"}})
    )
    with pytest.raises(leaflight.LeaflightError, match=r"cannot be loaded.*custom code"):
        HuggingFaceBackbone(image_size=16, pretrained=True, model=str(tmp_path))


def test_bad_options_are_named(tmp_path):
    with pytest.raises(leaflight.LeaflightError, match="pooling must be one of"):
        HuggingFaceBackbone(image_size=16, pretrained=False, pooling="max")
    with pytest.raises(leaflight.LeaflightError, match="nowhere' cannot be loaded"):
        HuggingFaceBackbone(image_size=16, pretrained=True, model=str(tmp_path / "nowhere"))
    transformers.BertConfig(**TINY).save_pretrained(tmp_path)
    with pytest.raises(leaflight.LeaflightError, match="not a vision model"):
        HuggingFaceBackbone(image_size=16, pretrained=False, model=str(tmp_path), mean=[0.5] * 3, std=[0.5] * 3)
