"""The DataLoader that brings whole batches to a Trainer's device."""

from typing import Any

import torch
from lightning import Trainer
from torch.utils.data import DataLoader

from leaflight.data.batches import Batches, already_collated


def batch_loader(
    batches: Batches,
    size: int,
    trainer: Trainer | None,
    workers: int,
    seed: int,
    *,
    repeated: bool = False,
    **arguments: Any,
) -> DataLoader[Any]:
    """A loader with these further `arguments`. Images that are `repeated` each epoch stay on a GPU that has room."""
    # Workers cannot read a GPU, and the thread that would pin their batches can abort a CUDA graph's recording.
    pinned = trainer is not None and trainer.strategy.root_device.type == "cuda" and not workers
    if trainer and pinned and repeated and trainer.state.fn == "fit" and not trainer.state.stopped:
        pinned = not batches.keep_on(trainer.strategy.root_device)
    return DataLoader(
        batches,
        batch_size=size,
        collate_fn=already_collated,
        # Its own generator leaves the global one alone, which a resumed epoch must find in the same state.
        generator=torch.Generator().manual_seed(seed),
        num_workers=workers,
        pin_memory=pinned,
        **arguments,
    )
