"""Stand-ins for published weights, so that the default plans can be tested with no network."""

import huggingface_hub.constants
import timm
import torch
from safetensors.torch import save_file
from timm.models import generate_default_cfgs, register_model
from timm.models.vision_transformer import _create_vision_transformer

from leaflight.models import dinov2

WIDTH = 24
default_cfgs = generate_default_cfgs(
    {"narrow_dinov2.random": {"hf_hub_id": "tests/narrow_dinov2", "input_size": (3, 56, 56), "fixed_input_size": True}}
)


@register_model
def narrow_dinov2(pretrained=False, **options):
    """As deep as DINOv2 and of its kind, but with a 250th of its weights."""
    shape = {"patch_size": 14, "embed_dim": WIDTH, "depth": 12, "num_heads": 2, "init_values": 0.3}
    return _create_vision_transformer("narrow_dinov2", pretrained=pretrained, **{**shape, **options})


def publish(name, cache, **options):
    """Put seeded weights for a network of timm's registry into a hub cache."""
    repository = cache / f"models--{timm.get_pretrained_cfg(name).hf_hub_id.replace('/', '--')}"
    (folder := repository / "snapshots" / ("0" * 40)).mkdir(parents=True)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(folder.name)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        save_file(timm.create_model(name, **options).state_dict(), folder / "model.safetensors")
    return folder


def use_stand_ins(monkeypatch, cache):
    """Have `dinov2` and the default ConvNeXt be narrow networks whose weights are at hand."""
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(cache))
    monkeypatch.setattr(dinov2, "timm_name", lambda size: "narrow_dinov2.random")
    monkeypatch.setattr("leaflight.models.backbones.PHOTO_BACKBONE", "test_convnext.r160_in1k")
    publish("test_convnext.r160_in1k", cache)
    return publish("narrow_dinov2.random", cache, num_classes=0)
