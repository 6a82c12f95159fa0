"""The decisions that other devices need, checked on a CPU. None of this shows that those devices work."""

from types import SimpleNamespace

import pytest
import torch
from torch import nn

from leaflight import LeaflightError
from leaflight.data.warp import gather_warp, to_device
from leaflight.models import hardware
from leaflight.models.callbacks import graphs

CUDA, MPS = torch.device("cuda", 7), torch.device("mps")


def test_mps_gets_neither_channels_last_nor_copies_that_do_not_wait():
    values = SimpleNamespace(to=lambda device, non_blocking: non_blocking)
    assert (to_device(values, MPS), to_device(values, CUDA)) == (False, True)
    assert (hardware.memory_format(MPS), hardware.memory_format(CUDA)) == (torch.contiguous_format, torch.channels_last)


@pytest.mark.parametrize(("capability", "float16"), [((6, 0), None), ((7, 5), True), ((8, 0), False)])
def test_a_t4_gets_float16_and_a_p100_a_clear_error(monkeypatch, capability, float16):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda device: "Tesla")
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_80", "sm_100a", "compute_120"])
    if float16 is None:
        with pytest.raises(LeaflightError, match="no kernels for the Tesla"):
            hardware.require_kernels(CUDA)
    else:
        hardware.require_kernels(CUDA)
        assert hardware.needs_float16(CUDA) == float16


def test_the_gathering_warp_finds_its_pixels_when_all_floats_are_bfloat16():
    rows = (torch.arange(64) / 64).view(1, 1, 64, 1).expand(1, 1, 64, 64)
    images, identity = torch.cat([rows, rows.mT], dim=1).bfloat16(), torch.eye(2, 3)[None].bfloat16()
    torch.set_default_dtype(torch.bfloat16)
    try:
        assert (gather_warp(images, identity, "border") - images).abs().max() < 0.02
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize("workers", [0, 2])
def test_no_graph_is_recorded_beside_a_thread_that_pins_memory(workers):
    loader, strategy = SimpleNamespace(pin_memory=True, num_workers=workers), graphs.SingleDeviceStrategy(CUDA)
    trainer = SimpleNamespace(strategy=strategy, train_dataloader=loader, val_dataloaders=None)
    model = SimpleNamespace(automatic_optimization=True, backbone=SimpleNamespace(replayable=True))
    callback = graphs.CudaGraphs()
    callback.on_train_start(trainer, model)
    model.backbone, model.backbone_pass, trainer.accumulate_grad_batches = nn.ReLU(), SimpleNamespace(replay=None), 1
    callback.on_train_batch_start(trainer, model, None, 0)
    assert (model.backbone_pass.replay is None) == bool(workers)


def test_only_plain_first_passes_are_replayed(monkeypatch):
    replays = []
    monkeypatch.setattr(graphs, "_has_room", lambda device: True)
    monkeypatch.setattr(graphs, "_record", lambda *arguments: lambda images, *weights: replays.append(1))
    backbone, passes, images = nn.Sequential(nn.Linear(2, 2)), graphs.GraphedPasses(), torch.ones(1, 2)

    def step(count=1):
        passes.start_step(backbone, look_again=False)
        for _ in range(count):
            passes(backbone, images)
        return len(replays)

    assert [step(), step(), step(), step(2)] == [0, 0, 1, 2]
    with backbone[0].register_forward_hook(lambda *arguments: None):
        assert step() == 2
    assert step() == 3
