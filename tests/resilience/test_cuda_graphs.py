"""A replayed pass must train exactly as the pass that it recorded."""

import copy

import pytest
import torch
from lightning import Callback, Trainer
from torch.utils.data import DataLoader, TensorDataset

from leaflight import ImageClassifier

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")

NETWORKS = [
    "convnext_atto",
    "densenet121",
    "efficientnet_b0",
    "mobilenetv3_small_050",
    "regnety_002",
    "resnet18",
    "vit_tiny_patch16_224",
    "small_cnn",
    "mlp",
    "notebook_cnn",
]


@pytest.fixture
def replays(monkeypatch):
    counted, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: (counted.append(1), replay(graph)))
    yield counted
    torch.use_deterministic_algorithms(False)


def trained(graphs, backbone="resnet18", model_class=ImageClassifier, rows=64, **options):
    torch.manual_seed(0)
    data = TensorDataset(torch.randint(256, (rows, 3, 96, 96), dtype=torch.uint8), torch.randint(3, (rows,)))
    model = model_class("multiclass", list("abc"), backbone, pretrained=False, image_size=96, cuda_graphs=graphs)
    options = {"accelerator": "cuda", "devices": 1, "max_epochs": 2, "barebones": True, **copy.deepcopy(options)}
    Trainer(deterministic="warn", **options).fit(model, DataLoader(data, batch_size=8))
    return copy.deepcopy(model).state_dict()


@pytest.mark.parametrize("backbone", NETWORKS)
def test_graphs_give_the_same_weights(backbone, replays):
    plain = trained(False, backbone)
    assert not replays
    torch.testing.assert_close(trained(True, backbone), plain, rtol=1e-3, atol=1e-4)
    assert len(replays) == 2 * 14


class TwoPasses(ImageClassifier):
    def training_step(self, batch, batch_idx):
        return self.step(batch, "train") + self.step([batch[0].flip(3), batch[1]], "train")


class KeptGradients(ImageClassifier):
    def optimizer_zero_grad(self, epoch, batch_idx, optimizer):
        optimizer.zero_grad(set_to_none=False)


class FreezeLater(Callback):
    def on_train_epoch_end(self, trainer, pl_module):
        pl_module.backbone.network.layer1.eval().requires_grad_(False)


class HookLater(Callback):
    def on_train_epoch_end(self, trainer, pl_module):
        pl_module.backbone.network.layer4.register_forward_hook(halved)


def halved(module, inputs, output):
    return output / 2


@pytest.mark.parametrize(
    "options",
    [
        {"model_class": TwoPasses},
        {"model_class": KeptGradients},
        {"callbacks": [FreezeLater()]},
        {"callbacks": [HookLater()]},
        {"accumulate_grad_batches": 2},
        {"precision": "16-mixed"},
        {"gradient_clip_val": 0.1},
        {"rows": 68},
    ],
    ids=["two passes", "kept", "frozen", "hooked", "accumulated", "float16", "clipped", "short batch"],
)
def test_unusual_steps_train_alike(options, replays):
    torch.testing.assert_close(trained(True, **options), trained(False, **options), rtol=1e-3, atol=1e-4)
    assert bool(replays) == ("accumulate_grad_batches" not in options)
