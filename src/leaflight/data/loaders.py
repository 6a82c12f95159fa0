"""Read chosen rows of any DataLoader, the user's own too, and put the shares of several processes together."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, DistributedSampler, IterableDataset

from leaflight.errors import LeaflightError

# For a loader whose batch sampler does not state one.
BATCH_SIZE = 32


def first_loader(loaders: Any) -> Any:
    """Lightning takes one loader, or several in a list or a mapping."""
    if isinstance(loaders, dict):
        return next(iter(loaders.values()))
    is_several = isinstance(loaders, list | tuple) and loaders and isinstance(loaders[0], DataLoader)
    return loaders[0] if is_several else loaders


def rows_of(loader: Any) -> list[int] | None:
    """The rows of its data set that a loader reads on all processes together; None if it has no row numbers."""
    if not isinstance(loader, DataLoader) or isinstance(loader.dataset, IterableDataset) or not loader.batch_sampler:
        return None
    sampler: Any = getattr(loader.batch_sampler, "sampler", None)
    if isinstance(sampler, DistributedSampler):
        shared: Any = sampler.dataset  # Lightning shards a sampler of the user's as a data set of its rows.
        numbers = range(len(shared))
        sampler = numbers if shared is loader.dataset else [shared[number] for number in numbers]
    rows = (row for batch in loader.batch_sampler for row in batch) if sampler is None else sampler
    return sorted(set(map(int, rows)))


def select(loader: DataLoader[Any], rows: Sequence[int], *, num_workers: int | None = None) -> DataLoader[Any]:
    """A loader like this one, of these rows in this order."""
    return DataLoader(
        loader.dataset,
        loader.batch_size or getattr(loader.batch_sampler, "batch_size", BATCH_SIZE),
        sampler=rows,
        collate_fn=loader.collate_fn,
        num_workers=loader.num_workers if num_workers is None else num_workers,
        worker_init_fn=loader.worker_init_fn,
        generator=torch.Generator(),  # A loader would otherwise draw its seed from the user's.
    )


def first_batch(loader: Iterable[Any]) -> Any:
    """A batch to look at, which the loader's own workers do not lose."""
    if not isinstance(loader, DataLoader):
        return next(iter(loader))
    if rows := rows_of(loader):
        return next(iter(select(loader, rows[:2], num_workers=0)))
    return next(iter(DataLoader(loader.dataset, loader.batch_size, collate_fn=loader.collate_fn)))


def gather_rows(share: Tensor, strategy: Any) -> Tensor:
    """Every process's rows on the CPU, taken from each in turn, which is how a `DistributedSampler` dealt them out."""
    if strategy is None or strategy.world_size == 1:
        return share.cpu()
    # Tensors of one shape are all that XLA can gather.
    counts = strategy.all_gather(torch.tensor([len(share)], device=strategy.root_device)).flatten().cpu()
    padded = torch.cat([share, share.new_zeros(int(counts.max()) - len(share), *share.shape[1:])])
    rows = strategy.all_gather(padded.to(strategy.root_device)).cpu().transpose(0, 1)
    return rows[torch.arange(len(padded))[:, None] < counts]


@torch.no_grad()
def map_batches(
    function: Callable[[Any], list[Tensor]], loader: Any, rows: Sequence[int] | None, strategy: Any = None
) -> list[Tensor]:
    """Apply a function to the batches of some rows of a loader, or of all of it, and join what it returns.

    With a Trainer's or a Fabric's strategy, each process does a share, and all get the whole result in float32.
    """
    rank, processes = (strategy.global_rank, strategy.world_size) if strategy else (0, 1)
    is_xla = strategy is not None and strategy.root_device.type == "xla"
    batches: Iterable[Any] = loader
    if rows is not None:
        # Every process needs a row, and XLA compiles once for each shape, so the last batch is filled up.
        multiple = processes * (select(loader, rows).batch_size or 1 if is_xla else 1)
        batches = select(loader, np.resize(rows, -(-len(rows) // multiple) * multiple)[rank::processes].tolist())
    # Until it is read, XLA would add each batch's work to one graph.
    outputs = [[each.float().cpu() if is_xla else each.float() for each in function(batch)] for batch in batches]
    count = None if rows is None else len(rows)
    joined = [gather_rows(torch.cat(column), strategy)[:count] for column in zip(*outputs, strict=True)]
    if not joined[0].isfinite().all():
        raise LeaflightError("The model's output is not a number. Its weights are damaged, or its precision too low.")
    return joined
