"""The limit: the network and its optimiser alone, on tensors that are ready, with leaflight's own fast settings."""

import timm
import torch
from jsonargparse import auto_cli
from torch.nn import functional as F

from contenders.common import BATCH, DEVICE, SIZE, Clock
from leaflight.models import hardware
from leaflight.process import keep_freed_memory

CLASSES = 6


def train(backbone: str, graphed: bool = False) -> None:
    """With `graphed`, the whole step is one CUDA graph."""
    keep_freed_memory()
    model = timm.create_model(backbone, pretrained=True, num_classes=CLASSES)
    model.to(DEVICE, memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4, fused=True, capturable=graphed)
    images = torch.randn(BATCH, 3, SIZE, SIZE, device=DEVICE).contiguous(memory_format=torch.channels_last)
    targets = torch.rand(BATCH, CLASSES, device=DEVICE).round()

    def step() -> None:
        optimizer.zero_grad()
        with hardware.mixed_precision(images, bfloat16=None):
            logits = model(images)
        F.binary_cross_entropy_with_logits(logits.float(), targets).backward()
        optimizer.step()

    if graphed:
        step()
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            step()
    clock = Clock(epochs=0)
    while True:
        graph.replay() if graphed else step()
        clock.step()


if __name__ == "__main__":
    auto_cli({"train": train}, as_positional=False)
