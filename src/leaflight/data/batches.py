"""Batches made by indexing an `ImageSet`, and the order of their rows."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, Protocol, runtime_checkable

import numpy as np
import torch
from torch import Tensor
from torch.utils import data

from leaflight.data.imageset import ImageSet
from leaflight.errors import LeaflightError

MOST_KEPT_SHARE = 1 / 10
# More than the largest image, and little beside the rest of a process.
UPLOAD_BYTES = 2**26


@runtime_checkable
class Sampler(Protocol):
    """Chooses the training rows of one epoch. This is what an entry point in `leaflight.samplers` returns."""

    def __call__(self, targets: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """Row numbers in any order, repeats allowed, and equally many on every call.

        Args:
            targets: The training rows' classes, as a boolean N x C matrix.
            random: The only source of chance to use, so that every process and a resumed run draw the same rows.
        """
        ...


def as_tensor(pixels: np.ndarray) -> Tensor:
    """N x H x W x 3 pixels as an N x 3 x H x W view, which is PyTorch's channels-last format."""
    return torch.from_numpy(pixels).permute(0, 3, 1, 2)


class Batches(data.Dataset[Any]):
    """Uint8 images, targets as PyTorch's losses take them, and any further inputs. A batch is fetched in one step."""

    def __init__(self, images: ImageSet, targets: np.ndarray | None, extras: Tensor | None = None) -> None:
        self.images, self.extras = images, extras
        self.targets = np.full(len(images), -1) if targets is None else targets
        self._kept: Tensor | None = None

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, row: int) -> tuple[Tensor, ...]:
        return self.__getitems__([row])[0]

    def __getitems__(self, rows: Sequence[int]) -> "Samples":
        numbers = np.asarray(rows)
        if self._kept is None:
            images = as_tensor(self.pixels(numbers))
        else:
            index = torch.from_numpy(numbers).to(self._kept.device, non_blocking=True)
            images = self._kept.index_select(0, index).permute(0, 3, 1, 2)
        extras = [] if self.extras is None else [self.extras[numbers]]
        return Samples([images, torch.from_numpy(self.targets[numbers]), *extras])

    def keep_on(self, device: torch.device) -> bool:
        """Hold every image on a CUDA GPU if it has memory to spare, so that no batch has to be copied there."""
        shape = (len(self), *[self.images.preprocessing.size] * 2, 3)
        if math.prod(shape) > MOST_KEPT_SHARE * torch.cuda.mem_get_info(device)[0]:
            return False
        self._kept = torch.empty(shape, dtype=torch.uint8, device=device)
        for rows in np.array_split(np.arange(len(self)), math.ceil(math.prod(shape) / UPLOAD_BYTES)):
            self._kept[rows[0] : rows[-1] + 1] = torch.from_numpy(self.pixels(rows))
        return True

    def pixels(self, rows: np.ndarray) -> np.ndarray:
        return self.images.pixels(rows)


class Samples(Sequence[Any]):
    """A batch that also reads as a list of samples, which is what any other `collate_fn` expects."""

    def __init__(self, batch: list[Tensor]) -> None:
        self.batch = batch

    def __len__(self) -> int:
        return len(self.batch[0])

    def __getitem__(self, row: Any) -> Any:
        return tuple(item[row] for item in self.batch)


def already_collated(samples: Any) -> list[Tensor]:
    return samples.batch


class EpochOrder(data.DistributedSampler[int]):
    """This process's share of an epoch's rows, which depend only on the seed and the epoch.

    Lightning calls `set_epoch`, and leaves a `DistributedSampler` in place on several devices.
    """

    def __init__(self, targets: np.ndarray, sampler: Sampler | None, seed: int, rank: int, processes: int) -> None:
        self.targets, self.choose, self.seed, self.epoch = targets, sampler, seed, 0
        super().__init__(self._rows(), num_replicas=processes, rank=rank, seed=seed)  # type: ignore[arg-type]

    @property
    def first_targets(self) -> np.ndarray:
        """The classes of the first epoch's rows, on all processes together."""
        return self.targets[np.asarray(self.dataset)]

    def __iter__(self) -> Iterator[int]:
        return iter(np.resize(self._rows(), self.total_size)[self.rank :: self.num_replicas].tolist())

    def _rows(self) -> np.ndarray:
        random = np.random.default_rng([self.seed, self.epoch])
        count = len(self.targets)
        rows = np.arange(count) if self.choose is None else np.asarray(self.choose(self.targets, random))
        if rows.ndim != 1 or rows.dtype.kind not in "iu" or not rows.size or rows.min() < 0 or rows.max() >= count:
            raise LeaflightError(
                f"A sampler must give numbers of training rows, from 0 to {count - 1:,}, "
                f"but this one gave {np.array2string(rows, threshold=10)}."
            )
        return random.permutation(rows)
